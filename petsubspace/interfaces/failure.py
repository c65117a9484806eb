"""A stage's failure as data, since Nipype passes on only the text of a traceback."""

import pickle
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path
from traceback import format_exception
from typing import NamedTuple, Self

from petsubspace.dataset import files
from petsubspace.errors import AppError, BadInputError, NoResultError, StorageError

FILE = "failure.pkl"


class Failure(NamedTuple):
    """What ended a scan's analysis, in a form that can pass between processes.

    Attributes:
        error: The exception. Of a bug, only its text, since not every exception can be pickled.
        traceback: Where it arose.
    """

    error: BaseException | str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        traceback = "".join(format_exception(error))
        of_storage = isinstance(error, OSError) and error.errno
        if of_storage or isinstance(error, AppError | NoResultError | MemoryError | BrokenExecutor):
            return cls(error, traceback)
        return cls(f"{type(error).__name__}: {error}".strip(), traceback)

    def record(self, folder: Path) -> None:
        """Leave it in the working folder of the stage that failed."""
        with files.atomic(folder / FILE) as partial:
            partial.write_bytes(pickle.dumps(self))

    @classmethod
    def recorded_in(cls, folder: Path) -> Self | None:
        """That of a stage of the graph that ran in this folder, if one failed."""
        return next((pickle.loads(path.read_bytes()) for path in folder.glob(f"*/{FILE}")), None)

    def explained(self, scan: str, crash_file: Path) -> AppError:
        """The error to tell the user of, with its exit code. The traceback is saved."""
        with suppress(OSError):  # a full disk may be the cause
            files.write_text(crash_file, self.traceback)
        match self.error:
            case AppError():
                return self.error
            case NoResultError():
                return BadInputError(scan, str(self.error))
            case OSError():
                return StorageError(f"{scan}: reading or writing failed: {self.error}")
            case MemoryError() | BrokenExecutor():
                return AppError(
                    f"{scan}: a worker was killed or ran out of memory. Run the same command "
                    "again, with more memory or fewer --nprocs."
                )
        return AppError(
            f"{scan}: petsubspace met a fault of its own, {self.error} (the traceback is in "
            f"{crash_file})"
        )
