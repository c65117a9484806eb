"""Writing files so that each appears whole or not at all."""

import csv
import io
import json
import math
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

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
