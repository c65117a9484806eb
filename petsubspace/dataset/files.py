"""Reading JSON files and tables, and writing them so that each appears whole or not at all."""

import csv
import io
import json
import math
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.arrays import Bools, Floats
from petsubspace.dataset.names import sidecar_of
from petsubspace.errors import BadInputError, MissingInputError

PARTIAL = ".part"
_FLOATS = (float, np.floating)  # a union, made anew for each cell, slows a table by a third
# Text that a spreadsheet would run as a formula. A signed number is not.
FORMULA = re.compile(r"(?![+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$)[=+@-]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden file to write, which replaces ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Remove the temporary copies of ``path`` that killed runs left.

    No other process may be writing that file.
    """
    for leftover in path.parent.glob(f".*{PARTIAL}"):
        if leftover.name.startswith(f".{path.name}."):
            leftover.unlink(missing_ok=True)


def listing(folder: Path) -> dict[str, Path]:
    """Every file below a folder, keyed by its relative path."""
    found = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path for path in found}


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def update_text(path: Path, text: str) -> None:
    """Write only if the text is new, so that a run with nothing to do changes nothing."""
    if not path.exists() or path.read_bytes() != text.encode(errors="replace"):
        write_text(path, text)


def json_text(content: Mapping[str, Any]) -> str:
    return json.dumps(plain(content), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json_text(content))


def write_table(path: Path, table: pd.DataFrame | Mapping[str, Any]) -> None:
    write_text(path, table_text(table))


def table_text(columns: pd.DataFrame | Mapping[str, Any]) -> str:
    """Columns as TSV, with n/a for what is missing or infinite."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(_cell(name) for name in columns)
    writer.writerows(zip(*(_cells(values) for _, values in columns.items()), strict=True))
    return text.getvalue()


def _cells(values: Any) -> list[str]:
    if isinstance(values, pd.Series):  # a long table repeats most of its cells
        codes, distinct = values.factorize(use_na_sentinel=False)
        return np.array(_cells(distinct), object)[codes].tolist()
    return list(map(_cell, values.tolist() if hasattr(values, "tolist") else values))


def _cell(value: Any) -> str:
    if isinstance(value, _FLOATS):
        return f"{value:.9g}" if math.isfinite(value) else "n/a"
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula. The apostrophe is its mark for text.
        return f"'{value}" if FORMULA.match(value) else value
    return "n/a" if pd.isna(value) else str(value)


def plain(value: Any) -> Any:
    """A value in JSON's own types. JSON has no NaN, so that becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


_MOST_MEGABYTES = 64
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\+?\s*([a-z%\u00b5][a-z/]*)?\.?")
_SPELLINGS = dict.fromkeys(("yr", "yrs", "year", "years", "yo"), "y") | {"lbs": "lb", "kgs": "kg"}
MISSING = frozenset({"", "n/a", "na", "nan", "-nan", "#n/a", "null"})


def require_file(path: Path) -> None:
    """Raise MissingInputError unless ``path`` is a file whose content is present."""
    if path.is_symlink() and not path.exists():
        raise MissingInputError(
            path,
            "is a link without a target.",
            "In a DataLad dataset, fetch it with `datalad get`.",
        )
    if not path.is_file():
        raise MissingInputError(path, "is not an existing file.")


def read_text(path: Path) -> str:
    """Read a UTF-8 file of limited size, or raise BadInputError."""
    require_file(path)
    if path.stat().st_size > _MOST_MEGABYTES * 2**20:
        raise BadInputError(path, f"is larger than the limit of {_MOST_MEGABYTES} MB for text.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(path, "is not UTF-8 text.", "Save it as UTF-8.") from error
    except OSError as error:
        raise BadInputError(path, f"cannot be read: {error.strerror}.") from error


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds one JSON object, or raise BadInputError."""
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise BadInputError(path, f"is not valid JSON: {error}.") from error
    if not isinstance(content, dict):
        raise BadInputError(path, "must hold one JSON object, in braces.")
    return content


def read_sidecar(path: Path) -> dict[str, Any]:
    """The JSON file that has the name of this file. It is empty if there is none."""
    sidecar = sidecar_of(path)
    return read_json(sidecar) if sidecar.exists() else {}


def read_metadata(sidecars: Iterable[Path]) -> dict[str, Any]:
    """Sidecars merged so that later ones win. A field that says "n/a" counts as absent."""
    merged = {key: value for path in sidecars for key, value in read_json(path).items()}
    return {key: value for key, value in merged.items() if not is_missing(value)}


def is_missing(value: Any) -> bool:
    """Whether a value is None, or one of the usual spellings of "n/a"."""
    return value is None or (isinstance(value, str) and value.strip().lower() in MISSING)


def unwrap(value: Any) -> Any:
    """Take a single value out of its list, since R writes JSON scalars as lists of one."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def word_in(metadata: dict[str, Any], field: str) -> str:
    """A field's value as lower-case text, or "" if it is absent."""
    return str(unwrap(metadata.get(field, ""))).strip().lower()


def quantity(cell: object) -> tuple[float, str | None] | None:
    """A number and any unit, in one lower-case spelling. BIDS writes 89+ for the oldest ages.

    >>> quantity("77.5 Kg"), quantity("89+"), quantity("heavy")
    ((77.5, 'kg'), (89.0, None), None)
    """
    match = _QUANTITY.fullmatch(str(cell).strip().lower())
    return (float(match[1]), _SPELLINGS.get(match[2], match[2])) if match else None


def column_unit(metadata: dict[str, Any], column: str) -> str | None:
    """The Units that a table's sidecar gives for ``column``, or None."""
    entry = metadata.get(column)
    unit = unwrap(entry.get("Units")) if isinstance(entry, dict) else None
    return None if is_missing(unit) else str(unit)


def read_table(path: Path, required: Sequence[str] = ()) -> pd.DataFrame:
    """A table with every cell as text, indexed by line number. Empty rows are left out.

    It may be as a spreadsheet saved it. The header is the first line that names the ``required``
    columns, in any case, and it shows whether tabs, semicolons or commas part the cells.
    """
    text = read_text(path)
    lines = text.split("\n")
    first, separator = _header_line(lines, required, path)
    # The csv module reads a table of 100 regions in a quarter of the time that pandas takes.
    # An open quote swallows the empty row that is added here, or the lines up to the next quote.
    body = io.StringIO("\n".join([*lines[first:], separator]))
    try:
        cells = list(csv.reader(body, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise _stray_quote(lines, path) from error
    if '"' in text and any("\n" in cell and separator in cell for cell in chain(*cells)):
        raise _stray_quote(lines, path)
    grid = np.array(list(zip_longest(*cells, fillvalue="")), object).T
    grid = np.frompyfunc(str.strip, 1, 1)(grid)
    if "'" in text or separator == ";":
        grid = np.frompyfunc(_tidy, 2, 1)(grid, separator)
    filled = grid != ""
    if (overlong := filled[:, np.flatnonzero(filled[0])[-1] + 1 :].any(1)).any():
        raise BadInputError(
            path, f"line {first + overlong.argmax() + 1} has more cells than the header."
        )
    rows = np.flatnonzero(filled.any(1))[1:]
    grid, spelled = grid[:, filled.any(0)], {_key(name): name for name in required}
    header = [name if name in required else spelled.get(_key(name), name) for name in grid[0]]
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise BadInputError(path, f"has more than one column named {repeated[0]!r}.")
    return pd.DataFrame(grid[rows], index=first + 1 + rows, columns=header, dtype=object)


def _header_line(lines: list[str], required: Sequence[str], path: Path) -> tuple[int, str]:
    """Find the header's line number, counted from 0, and the separator that it uses."""
    wanted = set(map(_key, required))
    for number, line in enumerate(lines):
        for separator in "\t;," if required else "\t":
            if line.strip() and wanted <= set(map(_key, line.split(separator))):
                return number, separator
    if not (start := next(filter(str.strip, lines), "")):
        raise BadInputError(path, "is empty.")
    absent = [name for name in required if _key(name) not in map(_key, start.split("\t"))]
    raise BadInputError(path, f"has no column {' or '.join(absent)}. It begins {start[:80]!r}.")


def _stray_quote(lines: list[str], path: Path) -> BadInputError:
    line = next((n for n, text in enumerate(lines, 1) if text.count('"') % 2), 1)
    return BadInputError(
        path, f"line {line} has a quotation mark that is not closed.", "Remove it."
    )


def _key(column: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", column).lower()


def _tidy(cell: str, separator: str) -> str:
    """Undo a spreadsheet's formula guard, and its decimal comma if semicolons separate cells."""
    cell = unguarded(cell)
    return cell.replace(",", ".") if separator == ";" and _COMMA_NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running text as a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell


def parse_numbers(table: pd.DataFrame | np.ndarray) -> tuple[Floats, Bools]:
    """The cells of ``read_table`` as floats, and which cells hold text instead.

    Cells that are empty, infinite or text are NaN.
    """
    cells = np.asarray(table, object)
    try:  # three times as fast, if every cell is a number
        values = cells.astype(float)
    except ValueError:
        values = pd.to_numeric(cells.ravel(), errors="coerce").astype(float).reshape(cells.shape)
    text = np.isnan(values)
    text[text] = [not is_missing(cell) for cell in cells[text]]
    return np.where(np.isfinite(values), values, np.nan), text


def numbers(table: pd.DataFrame, columns: str | Sequence[str], path: Path) -> Floats:
    """One column of ``read_table`` as floats, or several as (rows, columns).

    Cells that are empty or infinite are NaN, and text is refused.
    """
    chosen = [columns] if isinstance(columns, str) else list(columns)
    cells = table.to_numpy(object)[:, list(map(table.columns.get_loc, chosen))]
    values, text = parse_numbers(cells)
    if text.any():
        row, column = np.argwhere(text)[0]
        raise BadInputError(
            path,
            f"line {table.index[row]}, column {chosen[column]!r}: {cells[row, column][:40]!r} is "
            "not a number.",
            "Write plain numbers with a decimal point, or n/a.",
        )
    return values[:, 0] if isinstance(columns, str) else values
