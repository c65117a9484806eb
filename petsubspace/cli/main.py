"""The ``petsubspace`` command."""

import atexit
import gc
import logging
import signal
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from petsubspace.cli import environment
from petsubspace.cli.console import Console, LogFile, logging_to
from petsubspace.errors import AppError, OutputError, StorageError
from petsubspace.settings import Settings

_INTERRUPTED = 130
logger = logging.getLogger("petsubspace")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the app, and return its exit code. A calling program is left as it was found.

    Args:
        argv: The command's arguments, without its name. The default is ``sys.argv[1:]``.
    """
    if argv is None:  # the program ends with us, and need not first take its libraries apart
        atexit.register(gc.freeze)
    console = Console()
    with environment.bounded(), _interruptible(), logging_to(console):
        # Imports wait until the environment is set, and so that --help is quick.
        from petsubspace.cli.parser import build_parser

        try:
            arguments = build_parser().parse_args(argv)
            console.verbose = arguments.verbose > 0
            from petsubspace.cli.arguments import make_settings

            return _run(make_settings(arguments))
        except AppError as error:
            logger.error("%s", error, exc_info=console.verbose)
            return error.exit_code
        except OSError as error:
            logger.error("Reading or writing failed: %s", error, exc_info=console.verbose)
            return StorageError.exit_code
        except KeyboardInterrupt:
            logger.error("Interrupted. The same command finishes the job.")
            return _INTERRUPTED
        except Exception as error:
            logger.error("Unexpected %r. Add -v to see where.", error, exc_info=console.verbose)
            return AppError.exit_code


def _run(settings: Settings) -> int:
    with _work_folder(settings.execution.work_dir) as work_dir:
        environment.keep_caches_in(work_dir)
        from petsubspace.dataset.writing import output_folder

        output_folder.claim(settings)
        log_dir = output_folder.start_run_log(settings)
        folders = {**settings.datasets, "output": settings.output_dir, "work": work_dir}
        with logging_to(LogFile(log_dir / "log.txt", folders)):
            if settings.level == "group":
                from petsubspace.workflows.group import run_group

                print(run_group(settings, work_dir))
                return 0
            from petsubspace.workflows.participant import run_participant

            return run_participant(settings, work_dir, log_dir)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Schedulers ask before they kill. Only a program's main thread can be asked."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        undo.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
        logging.raiseExceptions = False  # a full disk is reported once, not for every line
        yield


@contextmanager
def _work_folder(chosen: Path | None) -> Iterator[Path]:
    try:
        if chosen:
            chosen.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(
            prefix="petsubspace-", dir=chosen, ignore_cleanup_errors=True
        )
    except OSError as error:
        raise OutputError(f"No work folder can be written ({error}). Name one with -w.") from error
    with temporary as folder:
        yield chosen or Path(folder)
