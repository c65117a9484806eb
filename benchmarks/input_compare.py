"""One scan's blood-free results against its blood, shared by the input benchmarks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blind.agreement import pm
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.graphical import fit_logan, fit_ma1, fit_mrtm2, reference_washout
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.regional import fit_volumes
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.settings import ESTIMATORS

SUVR_SECONDS = 1800
USELESS = 100  # no scan's error counts for more, so that one wild fit does not decide a mean
WRONG = 5  # the scale-free error, in percent, that a reliable verdict must rule out


@dataclass(frozen=True, eq=False)
class Scan:
    curves: Floats
    timing: FrameTiming
    volumes: Floats
    plasma: Plasma
    scored: Bools  # the curves that count
    dose: float | None = None  # per weight

    def estimate(self, estimator: str = "robust", **options: Any) -> InputEstimate:
        return estimate_input(
            self.curves,
            self.timing,
            estimator=estimator,
            volumes=self.volumes,
            dose_per_weight=self.dose,
            **options,
        )

    def true_integral(self, first: int) -> Floats:
        return self.plasma.integral(self.timing.mid[first:])

    def with_blood(self, first: int) -> Floats:
        return fit_ma1(
            self.curves[self.scored], self.timing, self.true_integral(first), first
        ).value

    def unit_volumes(self, integral: Floats) -> Floats:
        first, unit = len(self.timing) - len(integral), integral / np.linalg.norm(integral)
        return fit_ma1(self.curves[self.scored], self.timing, unit, first).value


def compare(scan: Scan) -> list[dict[str, object]]:
    """A row for each method. Those that estimate no input use the robust estimator's frames."""
    rows: list[dict[str, object]] = []
    estimates = {name: scan.estimate(name) for name in ESTIMATORS}
    for name, estimate in estimates.items():
        rows.append({"method": f"`{name}`", "verdict": estimate.verdict})
        if estimate.verdict != "failed":
            rows[-1] |= _input_errors(scan, estimate.integral)
            rows[-1] |= {"bound": 100 * estimate.error_bound, **_coverage(scan, estimate)}
            rows[-1] |= {"relative_bound": 100 * estimate.relative_bound}
    if estimates["robust"].verdict == "failed":
        return rows
    first = estimates["robust"].first_frame
    root = scan.timing.integrate(scan.curves[scan.scored].mean(0))[first:] ** 0.5
    rows.append({"method": "Root", **_input_errors(scan, root)})
    truth = scan.unit_volumes(scan.true_integral(first))
    baselines = {
        "Reference Logan": _logan_against_brain(scan, first),
        "Late SUVR": _late_uptake(scan),
        "MRTM2": _mrtm2(scan, truth),
    }
    for name, values in baselines.items():
        rows.append({"method": name, "scale_free": _scale_free(values, truth)})
    return rows


def summary(rows: pd.DataFrame) -> dict[str, str]:
    """Table cells for the rows of one method. Errors are in percent."""
    figures = ["pm", "scale_free", "bound", "relative_bound", "band", "se_holds"]
    rows = rows.reindex(columns=["verdict", *figures])
    judged, reliable = rows.dropna(subset="bound"), rows[rows["verdict"] == "reliable"]
    within = judged["scale_free"] <= judged["relative_bound"]
    cells = {
        "Results": f"{rows['scale_free'].count()} of {len(rows)}",
        "PM": f"{rows['pm'].clip(upper=USELESS).mean():.1f}",
        "Bound holds": f"{100 * (judged['pm'] <= judged['bound']).mean():.0f}",
        "Median bound": f"{judged['bound'].quantile():.1f}",
        "Scale-free": f"{rows['scale_free'].clip(upper=USELESS).mean():.2f}",
        "Relative bound holds": f"{100 * within.mean():.0f}",
        "Its median": f"{judged['relative_bound'].quantile():.1f}",
        "Band holds": f"{100 * judged['band'].mean():.0f}",
        "SE holds": f"{100 * judged['se_holds'].mean():.0f}",
        "Reliable (wrong)": f"{len(reliable)} ({(reliable['scale_free'] > WRONG).sum()})",
    }
    if judged.empty:
        cells["Reliable (wrong)"] = ""
    return {name: cell.replace("nan", "") for name, cell in cells.items()}


def _input_errors(scan: Scan, integral: Floats) -> dict[str, float]:
    found = scan.unit_volumes(integral)
    truth = scan.unit_volumes(scan.true_integral(len(scan.timing) - len(integral)))
    return {"pm": 100 * pm(found, truth), "scale_free": _scale_free(found, truth)}


def _coverage(scan: Scan, estimate: InputEstimate) -> dict[str, float]:
    """The shares of frames within the band, and of relative V_T within 1.96 standard errors."""
    integral = scan.true_integral(estimate.first_frame)
    integral /= np.linalg.norm(integral)
    volumes = scan.volumes[scan.scored]
    truth = scan.unit_volumes(integral)
    found = fit_volumes(scan.curves[scan.scored], scan.timing, estimate).relative_to(volumes)
    miss = np.abs(found.value - truth / np.average(truth, weights=volumes))
    return {
        "band": np.mean((estimate.low <= integral) & (integral <= estimate.high)),
        "se_holds": np.mean(miss <= 1.96 * found.se),
    }


def _scale_free(found: Floats, truth: Floats) -> float:
    if np.isnan(found / truth).all():
        return np.nan
    return 100 * pm(found / np.nanmedian(found / truth), truth)


def _logan_against_brain(scan: Scan, first: int) -> Floats:
    """The slope of Logan's plot with the whole brain as its reference, and without a k2' term."""
    brain = np.average(scan.curves, axis=0, weights=scan.volumes)
    area = scan.timing.integrate(brain)[first:]
    return fit_logan(scan.curves[scan.scored], scan.timing, area, first).value


def _late_uptake(scan: Scan) -> Floats:
    late = scan.timing.duration * (scan.timing.end > scan.timing.end[-1] - SUVR_SECONDS)
    return scan.curves[scan.scored] @ late


def _mrtm2(scan: Scan, truth: Floats) -> Floats:
    """DVR against the region of lowest V_T, which a user would know from the literature."""
    curves = scan.curves[scan.scored]
    lowest = np.argmin(np.where(truth > 0, truth, np.inf))
    try:
        washout = reference_washout(curves, scan.timing, curves[lowest], scan.volumes[scan.scored])
    except NoResultError:
        return np.full(len(curves), np.nan)
    return fit_mrtm2(curves, scan.timing, curves[lowest], washout).value + 1
