"""What the app tells the user: findings about a scan, and errors that are theirs to mend.

The latter carry the exit codes of the draft BIDS execution spec, and the first sentence of each
docstring describes its code.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


class NoResultError(ValueError):
    """These data cannot give that result. The message says why, in a sentence for the user.

    It is the only exception that counts as a finding. Any other from the numerical layers is a bug.
    ``mend`` says what the user can do about it.
    """

    def __init__(self, sentence: str, mend: str = "") -> None:
        super().__init__(sentence, mend)
        self.sentence, self.mend = sentence, mend

    def __str__(self) -> str:
        return f"{self.sentence} {self.mend}".strip()


class AppError(Exception):
    """Some scan failed. Like every error below, it is told in one message, without a traceback."""

    exit_code = 1


class UnknownLevelError(AppError):
    """The analysis level is neither participant nor group."""

    exit_code = 17


class NothingMatchedError(AppError):
    """Nothing matched the selection."""

    exit_code = 18


class UsageError(AppError, ValueError):
    """An option is outside its range, or contradicts another."""

    exit_code = 64


class OutputError(AppError):
    """The output or work folder cannot be used."""

    exit_code = 73


class StorageError(AppError):
    """Reading or writing failed."""

    exit_code = 74


class BadInputError(AppError):
    """A file cannot be used. The message names it, the cause and, if there is one, the mend."""

    exit_code = 65

    def __init__(self, path: Path | str, cause: str, mend: str = "") -> None:
        super().__init__(path, cause, mend)
        self.path, self.cause, self.mend = path, cause, mend

    def __str__(self) -> str:
        return f"{self.path}: {self.cause} {self.mend}".strip()

    @property
    def sentence(self) -> str:
        """The file and the cause, without the folders of this machine, since pages get shared."""
        return f"{Path(self.path).name}: {self.cause}"

    @property
    def brief(self) -> str:
        """`sentence` and the mend."""
        return f"{self.sentence} {self.mend}".strip()


class MissingInputError(BadInputError):
    """An input is missing."""

    exit_code = 66


class NotApplicableError(BadInputError):
    """A sound scan that this app has no use for, such as a static image. It is skipped."""


class NoDerivativeError(NotApplicableError, MissingInputError):
    """The derivative that a scan should start from was never made."""


@contextmanager
def blaming(path: Path, lead: str = "") -> Iterator[None]:
    """Turn a finding about some values into a fault of the file that they came from."""
    try:
        yield
    except NoResultError as error:
        raise BadInputError(path, lead + error.sentence, error.mend) from error


_CODED: tuple[type[AppError], ...] = (AppError, *AppError.__subclasses__(), MissingInputError)
EXIT_CODES = {error.exit_code: str(error.__doc__).partition(".")[0] for error in _CODED}

Kind = Literal["assumed", "withheld", "warning"]


@dataclass(frozen=True)
class Finding:
    """Something that was assumed, a result that is withheld, or a doubt about one that is given.

    Pages and verdicts go by ``kind`` and ``scope``, and never search the text.

    Attributes:
        kind: Assumptions are listed on the scan's page. The other two reach the console too.
        scope: The results that it bears on. "scan" is all of them. "blood", "dose", "reference" and
            "estimate" are those of the models that need this input, and "anatomy", "regions",
            "maps" and "pvc" are those parts. A model's name stands for that model alone, and
            "models" for several that were refused for one reason.
        sentence: What was found.
        mend: What the user can do about it, if anything.
    """

    kind: Kind
    scope: str
    sentence: str
    mend: str = ""

    def __str__(self) -> str:
        return f"{self.sentence} {self.mend}".strip()

    @property
    def doubts_estimate(self) -> bool:
        """Whether it is a warning that only the outcomes of the estimated input need show."""
        return (self.kind, self.scope) == ("warning", "estimate")

    @classmethod
    def from_error(cls, scope: str, what: str, why: BadInputError | NoResultError) -> "Finding":
        """The finding that ``what``, such as "No SUV.", is withheld because of an error."""
        return cls("withheld", scope, f"{what} {why.sentence}", why.mend)
