"""Where log lines go: a terminal with one progress display, plain lines elsewhere, and a file."""

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

logger = logging.getLogger("petsubspace")


def to_console(verbose: bool = False) -> AbstractContextManager[None]:
    """Lines about progress move a bar on a terminal. ``verbose`` shows them all as lines."""
    on_terminal = sys.stderr.isatty() and not verbose
    handler = _Terminal() if on_terminal else logging.StreamHandler(sys.stderr)
    handler.setLevel(logging.DEBUG if on_terminal or verbose else logging.INFO)
    return _attached(handler, {})


def to_file(path: Path, folders: Mapping[str, Path]) -> AbstractContextManager[None]:
    """The file is shared with the results, so these folders appear by their names alone."""
    handler = logging.FileHandler(path, encoding="utf-8", errors="replace")
    handler.setLevel(logging.INFO)
    return _attached(handler, folders)


@contextmanager
def _attached(handler: logging.Handler, hidden: Mapping[str, Path]) -> Iterator[None]:
    handler.setFormatter(_WithoutFolders(hidden))
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()


class _WithoutFolders(logging.Formatter):
    def __init__(self, folders: Mapping[str, Path]) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
        self._folders = sorted(folders.items(), key=lambda item: -len(item[1].parts))

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for name, folder in self._folders:
            text = text.replace(str(folder), f"<{name}>")
        return text


class _Terminal(logging.Handler):
    """Records may carry ``progress`` (done, total), or ``activity`` if they say what is running."""

    _bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        progress, activity = (getattr(record, key, None) for key in ("progress", "activity"))
        if record.levelno > (logging.INFO if progress or activity else logging.DEBUG):
            tqdm.write(self.format(record), sys.stderr)
        if progress:
            done, total = progress
            if self._bar is None:
                layout = "{n}/{total} scans |{bar:20}| {elapsed} {desc}"
                self._bar = tqdm(total=total, bar_format=layout, leave=False, dynamic_ncols=True)
            self._bar.update(done - self._bar.n)
            if done == total:
                self._bar.close()
        elif activity and self._bar is not None:
            self._bar.set_description_str(record.getMessage())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        super().close()
