"""What the app tells the user about a scan, as data."""

from dataclasses import dataclass
from typing import Literal

from petsubspace.errors import BadInputError, NoResultError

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
