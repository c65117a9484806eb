"""The group level's tables on disk. What each column means stands in ``columns.toml``."""

import tomllib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.dataset import files, names
from petsubspace.dataset.files import unguarded

_MEANINGS = tomllib.loads(Path(__file__).with_name("columns.toml").read_text("utf-8"))
_FLAGS, _NUMBERS = _MEANINGS["flags"], _MEANINGS["numbers"]
COLUMNS = _MEANINGS["text"] | _FLAGS | _NUMBERS
DIFFERENCES = _MEANINGS["differences"]


def write_group_table(path: Path, table: pd.DataFrame, more: Mapping[str, Any]) -> None:
    """Write a table and its JSON dictionary. ``more`` explains the columns of participants.tsv."""
    meanings = {**COLUMNS, **_MEANINGS["tables"].get(path.stem, {}), **more}
    files.write_table(path, table.replace("", np.nan))
    files.write_json(names.sidecar_of(path), {column: meanings[column] for column in table})


def read_group_table(path: Path) -> pd.DataFrame:
    """What `write_group_table` wrote. Missing numbers are NaN, and missing text is empty."""
    kinds = defaultdict[str, type](lambda: object, dict.fromkeys(_NUMBERS, float))
    kinds |= dict.fromkeys(_FLAGS, bool)
    missing = {name: ["n/a"] for name in _NUMBERS}
    table = pd.read_csv(path, sep="\t", dtype=kinds, keep_default_na=False, na_values=missing)
    for name in table.columns.difference([*_NUMBERS, *_FLAGS]):
        codes, cells = pd.factorize(table[name])
        texts = ["" if cell == "n/a" else unguarded(cell) for cell in cells]
        table[name] = np.array(texts, object)[codes]
    if "choices" in table and "own_pvc" not in table:  # written by release 0.3
        table["own_pvc"] = table["pvc"].where(table["choices"].str.contains("PartialVolume"), "")
    return table.rename(columns=unguarded)
