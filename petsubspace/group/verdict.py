"""The verdict on each outcome of a scan, which its page, the console and the group all show.

An outcome is reliable if its stated error is small and it passes every check. A check that could
not be made has not been passed, so leaving data out cannot clear an outcome of a doubt.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.dataset import names
from petsubspace.dataset.files import read_json
from petsubspace.dataset.results import Parameters, Result
from petsubspace.group import measures
from petsubspace.kinetics.fit import EMPTY
from petsubspace.kinetics.models.base import SCALES
from petsubspace.kinetics.models.registry import MODELS, above_zero, estimates_input, is_main
from petsubspace.kinetics.quality import limits

_LIMIT = limits.LARGEST_RELIABLE_ERROR
_ONE_WINDOW = "Compare only scans with one window after the injection."
_ONE_END = "Scan for longer, or compare only scans that are fitted to one --t-end."
_LESS_NOISE = "Pool small regions with --regions, or choose a model with fewer parameters."


class Verdict(TypedDict):
    """The verdict on one outcome, as the scan's record stores it. Errors are shares of the value.

    Attributes:
        Verdict: "reliable", "uncertain" or "failed".
        Reasons: Why it is not reliable, each with what the user can do.
        StandardError: The median over the brain's regions.
        ErrorBound: On the mean error that an estimated input causes.
        ShorterScan: The end of a scan about a quarter shorter, in seconds since injection.
        ChangeIfShorter: The median size of the change over the brain's regions in that scan.
    """

    Model: str
    Measure: str
    Verdict: str
    Reasons: list[str]
    StandardError: float | None
    ErrorBound: float | None
    ShorterScan: float | None
    ChangeIfShorter: float | None


@dataclass
class Outcome:
    """One model's measure, with the first table that holds it, or else a map's sidecar."""

    model: str
    measure: str
    sidecar: dict[str, Any]
    table: Parameters | None = None
    forms: list[str] = field(default_factory=list)

    @property
    def scale(self) -> str:
        """What the values are relative to, as in `measures.scale`."""
        return measures.scale(self.model, self.measure)

    @cached_property
    def in_brain(self) -> pd.DataFrame:
        """The ``value`` and ``se`` of each brain region that the scan saw."""
        if self.table is None:
            return pd.DataFrame(columns=["value", "se"], dtype=float)
        empty = [name for name, why in self.sidecar.get("Unfitted", {}).items() if why == EMPTY]
        values = self.table.values[[self.measure, f"{self.measure}-se-abs"]]
        values = values.set_axis(["value", "se"], axis=1)
        return values.drop(index=[*self.sidecar.get("NotBrain", []), *empty])

    @property
    def scopes(self) -> set[str]:
        """Those of the findings that bear on it."""
        scopes = {"scan", "anatomy", self.model, *MODELS[self.model].needs}
        scopes.add("regions" if self.table else "maps")
        if estimates_input(self.model):
            scopes.add("estimate")
        if self.scale in ("reference", "dose"):
            scopes.add(self.scale)
        if self.scale == "absolute" and self.sidecar.get("Calibration") == "samples":
            scopes.add("blood")
        return scopes


def in_order(tables: list[Parameters]) -> list[Parameters]:
    """Uncorrected before corrected, composites before their labels, and the best model first."""

    def place(table: Parameters) -> tuple[Any, ...]:
        best = min(measures.rank(table.model, name) for name in table.measures)
        return table.pvc, not table.seg.endswith(MERGED), table.seg, best

    return sorted(tables, key=place)


def outcomes_of(result: Result) -> dict[tuple[str, str], Outcome]:
    """The outcomes in a scan's tables and maps, by model and measure."""
    found: dict[tuple[str, str], Outcome] = {}

    def add(outcome: Outcome, form: str) -> None:
        if is_main(*(kind := (outcome.model, outcome.measure))):
            found.setdefault(kind, outcome).forms.append(form)

    for table in in_order(result.parameters()):
        for measure in table.measures:
            form = "corrected regions" if table.pvc else "regions"
            add(Outcome(table.model, measure, table.sidecar, table), form)
    for path in result.find("_mimap.nii.gz"):
        entities = names.entities(path)
        add(Outcome(entities["model"], entities["meas"], read_json(names.sidecar_of(path))), "maps")
    return found


def verdicts(result: Result, leading: str | None = None) -> list[Verdict]:
    """The scan's verdicts, from its best outcome on, or from those of the ``leading`` model.

    They are those of its record. Earlier releases stored none, so their results are judged here.
    """
    if result.status != "complete":
        return []
    found = result.record["Outcomes"] if "Outcomes" in result.record else judge(result)
    return sorted(found, key=lambda each: measures.rank(each["Model"], each["Measure"], leading))


def judge(result: Result) -> list[Verdict]:
    """The verdict on each outcome of a complete scan, from the best on."""
    outcomes = outcomes_of(result)
    ranked = [outcomes[kind] for kind in sorted(outcomes, key=lambda kind: measures.rank(*kind))]
    found = [_judge_outcome(outcome, result) for outcome in ranked]
    # A lesser outcome leads because of a fault, which the user must not overlook.
    if found and found[0]["Verdict"] != "failed" and (refusals := _refusals(result, ranked)):
        found[0]["Verdict"] = "uncertain"
        found[0]["Reasons"] += refusals
    return found


def _refusals(result: Result, outcomes: list[Outcome]) -> list[str]:
    """Why the scan's blood gave no outcome: as it was read, or by every model that needs it."""
    if any("blood" in outcome.scopes for outcome in outcomes):
        return []
    scope = "models" if result.find("_desc-input_blood.tsv") else "blood"
    return [str(f) for f in result.findings if f.kind == "withheld" and f.scope == scope]


def _judge_outcome(outcome: Outcome, result: Result) -> Verdict:
    end, change = _change_when_shorter(outcome, result)
    verdict = Verdict(
        Model=outcome.model,
        Measure=outcome.measure,
        Verdict="failed",
        Reasons=["No brain region has a value. The remarks in the table of regions say why."],
        StandardError=_standard_error(outcome),
        ErrorBound=_error_bound(outcome),
        ShorterScan=end,
        ChangeIfShorter=change,
    )
    if outcome.table and outcome.in_brain["value"].isna().all():
        return verdict
    warnings = (f for f in result.findings if f.kind == "warning" and f.scope in outcome.scopes)
    reasons = [*map(str, warnings), *_failed_checks(outcome, verdict)]
    reasons = reasons or _checks_not_made(outcome, verdict, result)
    return verdict | {"Verdict": "uncertain" if reasons else "reliable", "Reasons": reasons}


def _failed_checks(outcome: Outcome, figures: Verdict) -> Iterator[str]:
    """The sentences hold no figure of the scan's, so that a cohort's reasons can be counted."""
    if outcome.in_brain["value"].notna().mean() < limits.LEAST_FITTED_REGION_SHARE:
        yield (
            f"Under {limits.LEAST_FITTED_REGION_SHARE:.0%} of the brain's regions have a value. "
            "Read the remarks in the table of regions, and choose a model that suits them."
        )
    if max(figures["StandardError"] or 0, figures["ErrorBound"] or 0) > _LIMIT:
        mend = SCALES[outcome.scale]["mend"] if estimates_input(outcome.model) else _LESS_NOISE
        yield f"The error is over {_LIMIT:.0%}. {mend}"
    if (figures["ChangeIfShorter"] or 0) > _LIMIT:
        mend = _ONE_WINDOW if measures.is_static(outcome.model) else _ONE_END
        yield f"The values have not settled: a shorter scan differs by over {_LIMIT:.0%}. {mend}"


def _checks_not_made(outcome: Outcome, figures: Verdict, result: Result) -> list[str]:
    if figures["ChangeIfShorter"] is not None and figures["StandardError"] is not None:
        return []
    if outcome.table is None:
        return ["Maps alone cannot be checked. Give labels with -d, for regional values."]
    if measures.is_static(outcome.model):
        return [f"The scan cannot show how the uptake depends on time. {_ONE_WINDOW}"]
    if result.record.get("FormatVersion") == 1:
        return ["The release that made it did not check it. Run the participant level again."]
    return [
        "Whether the values have settled could not be checked. That takes a scan of "
        f"{limits.SHORTEST_FOR_VOLUME / limits.SHORTER_SCAN_SHARE / 60:.0f} min or more from the "
        "injection on. If it is that long, give an earlier --t-star."
    ]


def _standard_error(outcome: Outcome) -> float | None:
    values, errors = outcome.in_brain.to_numpy().T
    shares = np.ma.divide(errors, np.abs(above_zero(outcome.measure, values))).filled(0)
    return float(np.median(shares[shares > 0])) if (shares > 0).any() else None


def _error_bound(outcome: Outcome) -> float | None:
    key = "AbsoluteErrorBound" if outcome.scale == "absolute" else "RelativeErrorBound"
    return outcome.sidecar.get(key)


def _change_when_shorter(outcome: Outcome, result: Result) -> tuple[float | None, float | None]:
    """A shorter length in seconds, and the median share by which the brain's values then differ."""
    table = outcome.table
    if not table or (rows := result.stability.get(table.beside("stability.tsv").name)) is None:
        return None, None
    rows = rows[(rows["model"] == outcome.model) & (rows["measure"] == outcome.measure)]
    ends, values = rows["scan_end"].to_numpy(), rows["value"].to_numpy()
    end = ends[ends <= limits.SHORTER_SCAN_SHARE * ends.max(initial=0)].max(initial=0)
    whole = outcome.in_brain["value"].reindex(rows["name"]).to_numpy()
    changes = np.ma.divide(values - whole, above_zero(outcome.measure, whole))
    changes = np.ma.masked_invalid(changes[ends == end])
    return (float(end), float(np.ma.median(np.abs(changes)))) if changes.count() else (None, None)
