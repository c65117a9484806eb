"""A stage's failure as data, since Nipype passes on only the text of a traceback."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from traceback import format_exception
from typing import Any, Self

from petsubspace import errors
from petsubspace.dataset import files
from petsubspace.dataset.text import read_json
from petsubspace.errors import AppError, BadInputError, NoResultError, StorageError

FILE = "failure.json"


@dataclass(frozen=True)
class Failure:
    """``kind`` is the name of one of our errors, or else "storage", "memory" or "bug"."""

    kind: str
    arguments: list[str]
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        traceback = "".join(format_exception(error))
        if isinstance(error, AppError | NoResultError):
            ours = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
            return cls(ours.__name__, list(map(str, error.args)), traceback)
        if isinstance(error, MemoryError | BrokenExecutor):
            return cls("memory", [], traceback)
        if isinstance(error, OSError) and error.errno:
            return cls("storage", [str(error)], traceback)
        return cls("bug", [f"{type(error).__name__}: {error}"], traceback)

    @classmethod
    def recorded_in(cls, folder: Path) -> Self | None:
        """That of a stage of the graph that ran in this folder, if one failed."""
        return next((cls(**read_json(path)) for path in folder.glob(f"*/{FILE}")), None)

    def explained(self, subject: str, crash_file: Path) -> AppError:
        """The error to tell the user of, with its exit code. The traceback is saved."""
        with suppress(OSError):  # a full disk may be the cause
            files.write_text(crash_file, self.traceback)
        cause = " ".join(self.arguments).strip()
        match self.kind:
            case "NoResultError":
                return BadInputError(subject, cause)
            case "storage":
                return StorageError(f"{subject}: reading or writing failed: {cause}")
            case "memory":
                return AppError(
                    f"{subject}: a worker was killed or ran out of memory. Run the same command "
                    "again, with more memory or fewer --nprocs."
                )
            case "bug":
                return AppError(
                    f"{subject}: petsubspace met a fault of its own, {cause} (the traceback is in "
                    f"{crash_file})"
                )
        return getattr(errors, self.kind)(*self.arguments)


def records_failure(run: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Make an interface's ``_run_interface`` leave its `Failure` in its working folder."""

    @wraps(run)
    def recording(interface: Any, runtime: Any) -> Any:
        try:
            return run(interface, runtime)
        except Exception as error:
            files.write_json(Path(runtime.cwd, FILE), asdict(Failure.of(error)))
            raise

    return recording
