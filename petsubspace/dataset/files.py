"""Writing files so that each appears whole or not at all."""

import json
import math
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PARTIAL = ".part"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes ``path``'s place if the block ends well."""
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
    """Remove what killed runs left of a file. Only its one writer may call this."""
    for leftover in path.parent.glob(f".*{PARTIAL}"):
        if leftover.name.startswith(f".{path.name}."):
            leftover.unlink(missing_ok=True)


def listing(folder: Path) -> dict[str, Path]:
    """Every file below a folder, by its name from there."""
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
    return json.dumps(_plain(content), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json_text(content))


def write_table(path: Path, table: pd.DataFrame) -> None:
    finite = table.replace([np.inf, -np.inf], np.nan)
    write_text(
        path,
        finite.to_csv(
            sep="\t", index=False, na_rep="n/a", float_format="%.9g", lineterminator="\n"
        ),
    )


def _plain(value: Any) -> Any:
    """A value in JSON's own types. JSON has no NaN, so that becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
