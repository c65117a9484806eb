"""A subject's page, built from the files in the output folder alone."""

import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.dataset import files, names, validator
from petsubspace.dataset.files import numbers, read_table
from petsubspace.dataset.results import Parameters, Result, read_result
from petsubspace.dataset.writing import record
from petsubspace.group import measures
from petsubspace.group.verdict import in_order, outcomes_of, verdicts
from petsubspace.kinetics.models.base import GOODNESS
from petsubspace.kinetics.models.registry import is_main
from petsubspace.reports import wording
from petsubspace.reports.pages import render
from petsubspace.reports.wording import cited_in


def write_participant_page(output: Path, subject: str, leading: str | None = None) -> Path:
    """Write a subject's page. Each scan leads with the ``leading`` model, or else its best."""
    results = [read_result(output, name) for name in record.recorded_scans(output, subject)]
    scans = [_describe(result, leading) for result in results]
    issues = validator.read_findings(output, subject)
    context = {"subject": subject, "scans": scans, "leading": leading, "issues": issues}
    page = output / f"{subject}.html"
    files.remove_partials(page)
    files.update_text(page, render("participant.html", context))
    return page


def _describe(result: Result, leading: str | None) -> dict[str, Any]:
    # Models with one input each describe it, and the paragraph says that once.
    sentences = re.split(r"(?<=\.) (?=[A-Z])(?!Its? )", " ".join(result.record.get("Methods", [])))
    methods = " ".join(dict.fromkeys(sentences))
    found = _outcomes(result, leading)
    figures = result.find(".svg") + result.find(".png")
    findings = defaultdict(list)
    for finding in result.findings:
        if not (finding.doubts_estimate or (found and str(finding) in found[0]["Reasons"])):
            findings[finding.kind].append(str(finding))
    return {
        "result": result,
        "findings": findings,
        "has_line": found and measures.uses_blood(found[0]["Model"]),
        "left_out": _left_out(result),
        "figures": {names.entities(path)["desc"]: path for path in figures},
        "outcomes": found,
        "tables": _regional_tables(result.parameters(), leading),
        "methods": methods,
        "references": cited_in(methods),
    }


def _outcomes(result: Result, leading: str | None) -> list[dict[str, Any]]:
    """Each outcome's verdict, with its name, what its values rest on, and its files' details."""
    found, rows = outcomes_of(result), []
    for verdict in verdicts(result, leading):
        if own := found.get((verdict["Model"], verdict["Measure"])):  # its maps may be gone
            name = wording.outcome(own.model, own.measure)
            basis = "uptake" if measures.is_static(own.model) else own.scale
            rows.append(dict(verdict, name=name, basis=basis, sidecar=own.sidecar, forms=own.forms))
    return rows


def _left_out(result: Result) -> dict[str, list[int]]:
    """The frames that no fit used, by reason."""
    frames = defaultdict(list)
    for path in result.find("_desc-used_frames.tsv"):
        table = read_table(path)
        for row in np.flatnonzero(table["used"] == "0"):
            frames[table["reason"].iloc[row]].append(int(row) + 1)
    return frames


def _regional_tables(tables: list[Parameters], leading: str | None) -> list[dict[str, Any]]:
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
    path = table.beside("morph.tsv")
    if not path.exists() or "coverage" not in (morph := read_table(path)):
        return []
    percent = np.round(100 * numbers(morph, "coverage", path))
    column = {"heading": "In view", "under": "%", "cells": [(share, 0) for share in percent]}
    return [column] if (percent < 100).any() else []


def _remarks(tables: list[Parameters]) -> dict[str, str]:
    """Why a region lacks values. Models that give one reason share it."""
    reasons, remarks = defaultdict(list), defaultdict[str, str](str)
    for table in tables:
        for name, why in table.sidecar.get("Unfitted", {}).items():
            reasons[name, why].append(wording.model(table.model))
    for (name, why), models in reasons.items():
        remarks[name] += f"{why} " if len(models) == len(tables) else f"{', '.join(models)}: {why} "
    return remarks | dict.fromkeys(tables[0].sidecar.get("NotBrain", ()), "Not brain tissue.")
