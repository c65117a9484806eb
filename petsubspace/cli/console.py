"""Where log lines go: a terminal with one progress display, plain lines elsewhere, and a file."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

logger = logging.getLogger("petsubspace")


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Send the app's log to a handler, and then close that."""
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()


class LogFile(logging.FileHandler):
    """The file is shared with the results, so the ``folders`` appear by their names alone."""

    def __init__(self, path: Path, folders: Mapping[str, Path]) -> None:
        super().__init__(path, encoding="utf-8", errors="replace")
        self.setLevel(logging.INFO)
        self._folders = sorted(folders.items(), key=lambda item: -len(item[1].parts))

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for name, folder in self._folders:
            text = text.replace(str(folder), f"<{name}>")
        return text


class Console(logging.StreamHandler):
    """Standard error. On a terminal, lines about progress move a bar, unless it is ``verbose``.

    Records may carry ``progress`` (done, total), or ``activity`` if they say what is running.
    """

    verbose = False
    _bar: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if self.stream.isatty() and not self.verbose:
            self._draw(record)
        elif self.verbose or record.levelno > logging.DEBUG:
            super().emit(record)

    def _draw(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        progress, activity = (getattr(record, key, None) for key in ("progress", "activity"))
        if record.levelno > (logging.INFO if progress or activity else logging.DEBUG):
            tqdm.write(self.format(record), self.stream)
        if progress:
            done, total = progress
            if self._bar is None:
                layout = "{n}/{total} scans |{bar:20}| {elapsed} {desc}"
                self._bar = tqdm(total=total, bar_format=layout, leave=False, dynamic_ncols=True)
            self._bar.update(done - self._bar.n)
        elif activity and self._bar is not None:
            self._bar.set_description_str(record.getMessage())

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        super().close()
