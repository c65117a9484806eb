"""What participants.tsv and sessions.tsv add: columns for the tables, groups and quantities."""

from pathlib import Path
from typing import Any

import pandas as pd

from petsubspace.dataset import names
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.participants import (
    read_covariate,
    read_keyed_table,
    read_levels,
    read_sessions,
)
from petsubspace.errors import UsageError
from petsubspace.group.tables import COLUMNS
from petsubspace.kinetics.quality import limits

_ID, _VISIT = "participant_id", "session_id"


class Participants:
    """A participants table, or an empty one for a dataset that has none."""

    def __init__(self, bids_dir: Path) -> None:
        self._path = path = bids_dir / "participants.tsv"
        listed = path.exists()
        self._table = read_keyed_table(path, _ID, "sub-") if listed else pd.DataFrame({_ID: [""]})
        self._names = list(self._table.columns.drop(_ID))
        self._described = read_metadata(names.inherited(path, bids_dir) if listed else ())

    def columns(self) -> pd.DataFrame:
        """Every column as tidy text, under the name that it takes beside our own."""
        tidy = {participant_column(name): read_levels(self._table, name) for name in self._names}
        return self._table[[_ID]].assign(**tidy)

    def meanings(self) -> dict[str, Any]:
        """The `columns`' entries for a table's JSON dictionary."""
        fallback = {"Description": "From participants.tsv"}
        return {participant_column(own): self._described.get(own, fallback) for own in self._names}

    def groups(self, name: str) -> pd.Series:
        """Each subject's group, or NaN. Numbers are groups if they are few and repeated."""
        if name not in self._names:
            raise _no_column("--group-by", name, "participants.tsv", ["session", *self._names])
        levels, about = read_levels(self._table, name), self._described.get(name)
        levels = levels.where(levels != "").set_axis(self._table[_ID])
        counts = levels.value_counts()
        numbers = counts.index.str.match(r"[-+]?\.?\d[\d.,]*\s*[^\W\d]*$")
        few = len(counts) <= min(limits.MOST_COVARIATE_CODES, levels.count() / 2)
        few = few or (counts.index.str.fullmatch(r"\d").all() and counts.min() > 1)
        coded = _is_coded(about, len(counts))
        if len(counts) > 2 and numbers.mean() > 1 / 2 and not (few if coded is None else coded):
            raise UsageError(
                f"--group-by: {name} holds a quantity, with {len(counts)} different values. Use "
                f"--correlate {name} for the slope on it. If the numbers name groups, list them "
                "as its Levels in participants.json."
            )
        return levels

    def values(self, name: str, option: str) -> tuple[pd.Series, str]:
        """Numbers or categories for `of_scans`, with NaN where missing; and any doubt, in words."""
        table, path, key, described = self._table, self._path, _ID, self._described
        if name not in self._names:
            root = self._path.parent
            table, path, key = read_sessions(root), root / "sub-*_sessions.tsv", _VISIT
            sidecars = *root.glob("sessions.json"), *sorted(root.glob("sub-*/*_sessions.json"))
            described = read_metadata(sidecars)
            if name not in (known := [*self._names, *table.columns.drop(key)]):
                raise _no_column(option, name, "participants.tsv or sessions.tsv", known)
        levels, note = read_levels(table, name), ""
        coded = _is_coded(described.get(name), levels[levels != ""].nunique())
        coded = False if option == "--correlate" else coded
        values = levels if coded else read_covariate(table, name, path)
        if coded is None and values.dtype == float and _may_be_codes(values):
            coded = values.nunique() <= values.count() / 2
            values = levels if coded else values
            note = (
                f"The covariate {name} holds a few whole numbers, which were taken as "
                f"{'categories' if coded else 'a quantity'}. To say which they are, give the "
                f"column Levels or Units in {'participants' if key == _ID else 'sessions'}.json."
            )
        if option == "--correlate" and values.dtype != float and values.any():
            raise UsageError(f"--correlate: {name} holds no numbers. For groups, use --group-by.")
        return values.where(values != "").set_axis(table[key]), note


def of_scans(values: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """For each of the rows, the value of its subject or of its subject's session."""
    keys = rows[_ID] if values.index.name == _ID else rows[_ID] + "_ses-" + rows["session"]
    return keys.map(values)


def _no_column(option: str, name: str, files: str, known: list[str]) -> UsageError:
    hint = f" Use {', '.join(known)}." if known else ""
    return UsageError(f"{option}: there is no column {name!r} in {files}.{hint}")


def _is_coded(about: Any, distinct: int) -> bool | None:
    """Whether a column's entry in its JSON file says that it holds categories, if it says.

    A quantity may have a few Levels too, such as the 89+ of an age.
    """
    about = about if isinstance(about, dict) else {}
    levels = len(about.get("Levels") or ())
    if "Units" in about:
        return levels >= distinct
    return True if levels > distinct / 2 else None


def _may_be_codes(values: pd.Series) -> bool:
    """Whole numbers that are small, or few and repeated. Two give the same test either way."""
    distinct = values.dropna().unique()
    few = len(distinct) <= min(limits.MOST_COVARIATE_CODES, values.count() / 2)
    small = (abs(distinct) <= limits.MOST_GROUPS).all()
    return bool(len(distinct) > 2 and (distinct % 1 == 0).all() and (few or small))


def participant_column(name: str) -> str:
    """The name that a column of participants.tsv takes beside our own."""
    return f"participant_{name}" if name in COLUMNS else name
