"""What participants.tsv adds: columns for the tables, groups and covariates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from petsubspace.dataset import names
from petsubspace.dataset.participants import read_covariate, read_keyed_table, read_levels
from petsubspace.dataset.text import read_metadata
from petsubspace.errors import UsageError
from petsubspace.group.tables import COLUMNS
from petsubspace.kinetics.quality import limits

_ID = "participant_id"


class Participants:
    """A participants table, or an empty one for a dataset that has none."""

    def __init__(self, path: Path | None = None) -> None:
        path = path if path and path.exists() else None
        self._path = path or Path("participants.tsv")
        self._table = read_keyed_table(path, _ID, "sub-") if path else pd.DataFrame({_ID: [""]})
        self._names = list(self._table.columns.drop(_ID))
        self._described = read_metadata(names.inherited(path, path.parent) if path else ())

    def columns(self) -> pd.DataFrame:
        """Every column as tidy text, under the name that it takes beside our own."""
        tidy = {participant_column(name): read_levels(self._table, name) for name in self._names}
        return self._table[[_ID]].assign(**tidy)

    def meanings(self) -> dict[str, Any]:
        """The `columns`' entries for a table's JSON dictionary."""
        fallback = {"Description": "From participants.tsv"}
        return {
            participant_column(name): self._described.get(name, fallback) for name in self._names
        }

    def levels(self, name: str) -> pd.Series:
        """Each subject's group, for those who have one."""
        self._require(name, "--group-by", "session")
        levels = read_levels(self._table, name).set_axis(self._table[_ID])
        return levels[levels != ""]

    def covariates(self, wanted: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
        """Numbers or categories by subject, with NaN where missing; and how doubts were settled."""
        columns, notes = {}, []
        for name in wanted:
            self._require(name, "--covariates")
            levels, about = read_levels(self._table, name), self._described.get(name)
            about = about if isinstance(about, dict) else {}
            # A number may have a few Levels too, such as the 89+ of an age.
            if (
                len(about.get("Levels") or ()) > levels[levels != ""].nunique() / 2
                and "Units" not in about
            ):
                columns[name] = levels
                continue
            columns[name] = values = read_covariate(self._table, name, self._path)
            if values.dtype == float and "Units" not in about and _may_be_codes(values):
                coded = values.nunique() <= values.count() / 2
                columns[name] = levels if coded else values
                notes.append(
                    f"The covariate {name} holds a few whole numbers, which were taken as "
                    f"{'categories' if coded else 'a quantity'}. To say which they are, give the "
                    "column Levels or Units in participants.json."
                )
        table = pd.DataFrame(columns, self._table.index).set_axis(self._table[_ID])
        return table.where(table != ""), notes

    def _require(self, name: str, option: str, *others: str) -> None:
        if name not in self._names:
            known = ", ".join([*others, *self._names])
            hint = f" Use {known}." if known else ""
            raise UsageError(f"{option}: participants.tsv has no column {name!r}.{hint}")


def _may_be_codes(values: pd.Series) -> bool:
    """Whole numbers that are small, or few and repeated. Two give the same test either way."""
    distinct = values.dropna().unique()
    few = len(distinct) <= min(limits.MOST_COVARIATE_CODES, values.count() / 2)
    small = (abs(distinct) <= limits.MOST_GROUPS).all()
    return bool(len(distinct) > 2 and (distinct % 1 == 0).all() and (few or small))


def participant_column(name: str) -> str:
    """The name that a column of participants.tsv takes beside our own."""
    return f"participant_{name}" if name in COLUMNS else name
