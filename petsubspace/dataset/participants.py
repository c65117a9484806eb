"""Facts about participants: their table, and the body weight that it lists."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from petsubspace.dataset import names
from petsubspace.dataset.files import column_unit, is_missing, quantity, read_metadata, read_table
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.sidecar import units
from petsubspace.errors import BadInputError

_WEIGHT_COLUMNS = ("weight", "body_weight", "bodyweight", "weight_kg")
_NO_VALUE = re.compile(r"[-?.\u2013\u2014]+|-9{2,}(\.0*)?")
_ALL_NINES = re.compile(r"-9|9{3,}")
_JOINTS = re.compile(r"(?<=[^\W\d])([ _-](?=[^\W\d])|\.$)")  # between words, or a full stop
_KNOWN_UNITS = {*units.KILOGRAMS, "y", "mo", "months", "weeks", "days", "cm", "m", "mg", "ug"}


def read_keyed_table(path: Path, key: str, prefix: str) -> pd.DataFrame:
    """A participants or sessions table, whose ``key`` column is unique and spelled as the folders.

    People change an id's case and drop its prefix, and spreadsheets drop its leading zeros.
    """
    table = read_table(path, (key,))
    table, word = table[table[key] != ""], re.compile(rf"^{prefix[:-1]}", re.IGNORECASE)
    with_prefix = re.compile(rf"{word.pattern}\s*[-_ \u2010-\u2014]\s*", re.IGNORECASE)
    labels = [with_prefix.sub("", cell) for cell in table[key]]
    # A folder that a row names exactly is taken, so sub-1 beside sub-01 stays another person.
    free: dict[str, list[str]] = defaultdict(list)
    for label in {folder.name.removeprefix(prefix) for folder in path.parent.glob(f"{prefix}*/")}:
        free[_loosely(label)] += [] if label in labels else [label]

    def spelled(label: str) -> str:
        alike = free.get(_loosely(label)) or free.get(_loosely(word.sub("", label)), [])
        exists = (path.parent / (prefix + label)).is_dir()
        return prefix + (alike[0] if len(alike) == 1 and not exists else label)

    table = table.assign(**{key: list(map(spelled, labels))})
    table = table.drop_duplicates()
    if len(repeated := table[key][table[key].duplicated()]):
        raise BadInputError(path, f"has differing rows for {repeated.iloc[0]}. Keep one.")
    return table


def read_sessions(root: Path) -> pd.DataFrame:
    """Every subject's sessions table as one, whose ``session_id`` is as in sub-01_ses-a.

    Its index tells each row's line and file, for messages.
    """
    tables = [pd.DataFrame(columns=["session_id"])]
    for path in sorted(root.glob("sub-*/sub-*_sessions.tsv")):
        table = read_keyed_table(path, "session_id", "ses-")
        table["session_id"] = f"{path.parent.name}_" + table["session_id"]
        tables.append(table.set_axis([f"{line} of {path.name}" for line in table.index]))
    return pd.concat(tables).fillna("")


def _loosely(label: str) -> str:
    return label.lstrip("0").casefold()


def read_levels(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as categories, with "" where a cell is missing.

    Levels that differ only in case or spacing are one, under their commonest spelling. So are
    equal numbers, such as 1, 01 and 1.0, under their shortest.
    """
    cells = _stated(table[column]).reindex(table.index, fill_value="").str.split().str.join(" ")
    keys = cells.map(lambda cell: _JOINTS.sub("", normalize("NFKC", cell)).casefold())
    number = pd.to_numeric(cells, errors="coerce")
    keys = keys.where(number.isna(), number.map("{:.15g}".format))
    levels = keys.map(cells.groupby(keys).agg(lambda alike: alike.mode().iloc[0]))
    shortest = keys.map(cells.groupby(keys).agg(lambda alike: min(alike, key=len)))
    return levels.where(number.isna(), shortest)


def _stated(cells: pd.Series) -> pd.Series:
    """Without the marks for a missing value. Nines are one only far from the other numbers."""
    cells = cells[[not (is_missing(cell) or _NO_VALUE.fullmatch(cell)) for cell in cells]]
    number = pd.to_numeric(cells, errors="coerce")
    nines = number.map("{:g}".format).map(_ALL_NINES.fullmatch).astype(bool)
    low, high = number[~nines].min(), number[~nines].max()
    return cells[~(nines & (((number < 0) & (low >= 0)) | (number > 3 * high)))]


def read_covariate(table: pd.DataFrame, column: str, path: Path) -> pd.Series:
    """A column as floats if it holds numbers, such as 38 or 77.5kg, and else as `read_levels`.

    Raises BadInputError for text among numbers, or numbers in several units.
    """
    cells = _stated(table[column])
    found = {line: amount for line, cell in cells.items() if (amount := quantity(cell))}
    stated = Counter(unit for _, unit in found.values() if unit)
    coded = len(stated) > 1 and not stated.keys() <= _KNOWN_UNITS  # such as the stages 1a and 2b
    numeric = sum(bool(quantity(cell.replace(",", "."))) for cell in cells)
    if coded or numeric <= len(cells) / 2:
        return read_levels(table, column)
    usual = max(sorted(stated), key=stated.__getitem__, default=None)
    for line, cell in cells.items():
        if line not in found or found[line][1] not in (None, usual):
            raise BadInputError(
                path,
                f"line {line}, column {column!r}: {cell[:40]!r} is not a number like the "
                "others. Write plain numbers in one unit, with a decimal point, or n/a.",
            )
    values = {line: number for line, (number, _) in found.items()}
    return pd.Series(values, table.index, float, column)


def listed_weight(scan: ScanName, root: Path) -> dict[str, float]:
    """The kilograms that the sessions' or else the participants' table gives, by its name.

    Raises BadInputError if that cannot be read, and NoResultError if it is no body weight.
    """
    session = f"ses-{scan.entities.get('ses')}"
    for path, key, row in (
        (root / scan.subject / f"{scan.subject}_sessions.tsv", "session_id", session),
        (root / "participants.tsv", "participant_id", scan.subject),
    ):
        if not path.exists():
            continue
        table = read_keyed_table(path, key, row[:4])
        for column in table.columns[table.columns.str.lower().isin(_WEIGHT_COLUMNS)]:
            cells = _stated(table[column])
            for cell in cells[table[key][cells.index] == row]:
                unit = column_unit(read_metadata(names.inherited(path, root)), column)
                return {path.name: units.kilograms(cell, unit)}
    return {}
