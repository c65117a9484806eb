"""How far to trust the outcome that leads a scan's page."""

from dataclasses import dataclass

import numpy as np

from petsubspace.dataset.results import Result
from petsubspace.dataset.text import numbers, read_table
from petsubspace.group import measures
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.quality import limits
from petsubspace.reports import wording
from petsubspace.reports.outcomes import Outcome


@dataclass(frozen=True)
class Verdict:
    """``word`` is reliable, uncertain or "blood refused", or empty if there is too little to go by.

    ``facts`` are shares, by their headings.
    """

    word: str
    doubts: list[str]
    facts: dict[str, float]


def judge(result: Result, outcomes: list[Outcome]) -> Verdict:
    """The verdict on the first outcome."""
    outcome, doubts, facts = outcomes[0], [], {}
    most, values = limits.LARGEST_RELIABLE_ERROR, outcome.in_brain["value"]
    if values.notna().sum() < limits.LEAST_FITTED_REGION_SHARE * len(values):
        doubts.append(f"{values.isna().sum()} of {len(values)} brain regions have no value.")
    if np.isfinite(error := outcome.error):
        facts["Median standard error"] = error
    if error > most:
        doubts.append(f"The standard error is over {most:.0%} in most regions.")
    others = MODELS.keys() - {outcome.model}
    if any(each.kind == "warning" and each.scope not in others for each in result.findings):
        doubts.append("The scan has warnings, which follow.")
    if measures.is_static(outcome.model):  # whether a ratio of uptake reflects binding is not known
        return Verdict("uncertain" if doubts else "", doubts, facts)

    if shorter := _change_when_shorter(result, outcome):
        minutes, change = shorter
        facts[f"Median change had the scan ended at {minutes:.0f} min"] = change
        if change > most:
            doubts.append("The values still depend on the scan's length.")
    tested = np.isfinite(error)
    if wording.estimates_input(outcome.model):
        tested = result.verdict == "reliable"
        if result.verdict == "uncertain":
            doubts += result.reasons
        absolute = measures.scale(outcome.model, outcome.measure) == "absolute"
        if bound := result.estimate.get("AbsoluteErrorBound" if absolute else "RelativeErrorBound"):
            facts["Error from the estimated input, at most (95% bound)"] = bound
    if _blood_was_refused(result, outcomes):
        doubts.insert(0, "The scan has arterial blood, but it gave no result. The reason follows.")
        return Verdict("blood refused", doubts, facts)
    return Verdict("uncertain" if doubts else "reliable" if tested else "", doubts, facts)


def _blood_was_refused(result: Result, outcomes: list[Outcome]) -> bool:
    """Either as it was read, or by every model that needs it."""
    if any(each.kind == "withheld" and each.scope == "blood" for each in result.findings):
        return True
    used = any(measures.uses_blood(outcome.model) for outcome in outcomes)
    return bool(result.find("_desc-input_blood.tsv")) and not used


def _change_when_shorter(result: Result, outcome: Outcome) -> tuple[float, float] | None:
    """A shorter length in minutes, and the median share by which the brain's values then differ."""
    table = outcome.table
    found = table and result.find(table.path.name.split("_model-")[0] + "_stability.tsv")
    if not found:
        return None
    rows, whole = read_table(found[0]), outcome.in_brain["value"]
    rows = rows[(rows["model"] == outcome.model) & (rows["measure"] == outcome.measure)]
    ends, values = (numbers(rows, column, found[0]) for column in ("scan_end", "value"))
    end = ends[ends <= limits.SHORTER_SCAN_SHARE * outcome.window[1]].max(initial=0)
    whole = whole.reindex(rows["name"]).to_numpy()
    changes = np.ma.masked_invalid(
        np.ma.divide(values - whole, wording.above_zero(outcome.measure, whole))[ends == end]
    )
    return (end / 60, float(np.ma.median(np.abs(changes)))) if changes.count() else None
