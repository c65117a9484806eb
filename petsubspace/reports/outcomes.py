"""A scan's outcomes as its page shows them: an overview, and the tables of regions."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.dataset import names
from petsubspace.dataset.results import Parameters, Result
from petsubspace.dataset.text import numbers, read_json, read_table
from petsubspace.group import measures
from petsubspace.kinetics.fit import EMPTY
from petsubspace.kinetics.models.base import GOODNESS
from petsubspace.reports import wording


@dataclass
class Outcome:
    """One model's measure, and the first of the tables that hold it, if any does."""

    model: str
    measure: str
    meaning: str
    unit: str
    window: tuple[float, float]
    table: Parameters | None = None
    forms: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return wording.outcome(self.model, self.measure)

    @property
    def caveat(self) -> str:
        return wording.caveat(self.model, self.measure)

    @cached_property
    def in_brain(self) -> pd.DataFrame:
        """The ``value`` and ``se`` of each brain region that the scan saw."""
        if self.table is None:
            return pd.DataFrame(columns=["value", "se"], dtype=float)
        sidecar, columns = self.table.sidecar, [self.measure, f"{self.measure}-se-abs"]
        empty = [name for name, why in sidecar.get("Unfitted", {}).items() if why == EMPTY]
        values = self.table.values[columns].set_axis(["value", "se"], axis=1)
        return values.drop(index=[*sidecar.get("NotBrain", []), *empty])

    @property
    def error(self) -> float:
        """The median standard error in the brain's regions, as a share of the value."""
        values, errors = self.in_brain.to_numpy().T
        shares = np.ma.divide(errors, np.abs(wording.above_zero(self.measure, values))).filled(0)
        return float(np.median(shares[shares > 0])) if (shares > 0).any() else np.nan


def in_order(tables: list[Parameters]) -> list[Parameters]:
    """Uncorrected before corrected, composites before their labels, and the best model first."""

    def place(table: Parameters) -> tuple[Any, ...]:
        best = min(measures.rank(table.model, name) for name in table.measures)
        return table.pvc, not table.seg.endswith("Merged"), table.seg, best

    return sorted(tables, key=place)


def overview(result: Result, tables: list[Parameters], leading: str | None) -> list[Outcome]:
    """The outcomes in tables and maps, from the best on, or from those of the ``leading`` model."""
    found: dict[tuple[str, str], Outcome] = {}

    def add(model: str, measure: str, about: Any, window: Any, form: str) -> Outcome:
        meaning, unit = about.get("Description", ""), wording.unit(about.get("Units"))
        outcome = found.setdefault((model, measure), Outcome(model, measure, meaning, unit, window))
        if form not in outcome.forms:
            outcome.forms.append(form)
        return outcome

    for table in tables:
        for measure in _main_measures(table):
            form = "corrected regions" if table.pvc else "regions"
            outcome = add(table.model, measure, table.sidecar.get(measure, {}), table.window, form)
            outcome.table = outcome.table or table
    for path in result.find("_mimap.nii.gz"):
        entities = names.entities(path)
        if wording.is_main(entities["model"], entities["meas"]):
            sidecar = read_json(names.sidecar_of(path))
            add(entities["model"], entities["meas"], sidecar, result.window(sidecar), "maps")
    return [
        found[key] for key in sorted(found, key=lambda key: measures.rank(key[0], key[1], leading))
    ]


def regional_tables(tables: list[Parameters], leading: str | None) -> list[dict[str, Any]]:
    """For each parcellation, the models' outcomes side by side, and each one's other parameters."""
    parts = []
    for (pvc, _), group in groupby(tables, lambda table: (table.pvc, table.seg)):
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
    main = (name for name in table.measures if wording.is_main(table.model, name))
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
