"""The tables of regions on a scan's page."""

from itertools import groupby
from typing import Any

import numpy as np

from petsubspace.dataset.results import Parameters
from petsubspace.dataset.text import numbers, read_table
from petsubspace.group import measures
from petsubspace.group.verdict import in_order
from petsubspace.kinetics.models.base import GOODNESS
from petsubspace.kinetics.models.registry import is_main
from petsubspace.reports import wording


def regional_tables(tables: list[Parameters], leading: str | None) -> list[dict[str, Any]]:
    """For each parcellation, the models' outcomes side by side, and each one's other parameters."""
    parts = []
    for (pvc, _), group in groupby(in_order(tables), lambda table: (table.pvc, table.seg)):
        own = sorted(group, key=lambda table: table.model != leading)
        outcomes = [_column(table, name) for table in own for name in _main_measures(table)]
        parts.append(
            {
                "pvc": pvc,
                "names": list(own[0].values.index),
                "outcomes": outcomes + _coverage(own[0]),
                "constants": {t.model: found for t in own if (found := _constants(t))},
                "remarks": _remarks(own),
            }
        )
    return parts


def _main_measures(table: Parameters) -> list[str]:
    main = (name for name in table.measures if is_main(table.model, name))
    return sorted(main, key=lambda name: measures.rank(table.model, name))


def _column(table: Parameters, name: str, under: str | None = None) -> dict[str, Any]:
    """A heading, the line under it, and each region's value and standard error."""
    if under is None:
        under = "" if table.model == name else wording.model(table.model)
    cells = table.values.reindex(columns=[name, f"{name}-se-abs"]).to_numpy().tolist()
    return {"heading": wording.measure(name), "under": under, "cells": cells}


def _constants(table: Parameters) -> list[dict[str, Any]]:
    """Rate constants and the like, with the goodness of their fit. DVR is only BP_ND plus one."""
    further = [name for name in table.measures if name not in ("DVR", *_main_measures(table))]
    shown = [*further, *(name for name in GOODNESS if name in table.values)] if further else []
    return [_column(table, n, wording.unit(table.sidecar.get(n, {}).get("Units"))) for n in shown]


def _coverage(table: Parameters) -> list[dict[str, Any]]:
    """A column of the share of each region that the scan saw, unless it saw all of each."""
    path = table.path.with_name(table.path.name.split("_model-")[0] + "_morph.tsv")
    if not path.exists() or "coverage" not in (morph := read_table(path)):
        return []
    percent = np.round(100 * numbers(morph, "coverage", path))
    column = {"heading": "In view", "under": "%", "cells": [(share, 0) for share in percent]}
    return [column] if (percent < 100).any() else []


def _remarks(tables: list[Parameters]) -> dict[str, str]:
    """Why a region lacks values. Models that give one reason share it."""
    reasons: dict[str, dict[str, list[str]]] = {}
    for table in tables:
        for name, why in table.sidecar.get("Unfitted", {}).items():
            reasons.setdefault(name, {}).setdefault(why, []).append(wording.model(table.model))
    remarks = {
        name: " ".join(
            why if len(models) == len(tables) else f"{', '.join(models)}: {why}"
            for why, models in own.items()
        )
        for name, own in reasons.items()
    }
    return remarks | dict.fromkeys(tables[0].sidecar.get("NotBrain", ()), "Not brain tissue.")
