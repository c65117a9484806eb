"""A reference tissue as a model's input: its washout rate k2', and BP_ND with its errors.

If the reference has one compartment, its curve and k2' give the plasma's area up to a factor.
Fitting V_T with that area then gives DVR, which is 1 + BP_ND.

MRTM gives k2' from any one curve. But a curve that resembles the reference's can give a rate that
looks precise and is many times too small ("collapsed"), which inflates BP_ND. So `estimate_washout`
compares the rates of many curves.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import UNPHYSICAL, Fit, Measure
from petsubspace.kinetics.models.base import K2Prime, TabulatedInput, exact_for_reference
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming, auto_t_star

# A rate this precise moves BP_ND by a few percent, so no more curves need be pooled.
GOOD_ERROR = 0.1
# A rate less than two standard errors from zero is not a measurement.
MAX_ERROR = 0.5
# High-binding tissue gives a rate within this factor of other tissues', unless its fit has failed.
AGREEMENT = 1.5
# A tissue cannot fall faster than it washes out. So a rate that is this many times the
# reference's fastest fall has not collapsed, whatever tissues with little binding say.
BEYOND_FALL = 3.0
# Per second. Tissue that takes longer to clear would not reach equilibrium in any scan.
SLOWEST = 0.01 / 60
QUARTILES_PER_SD = 1.349

UNDETERMINED = "The binding is not determined: its error is over half of 1 + BP_ND."
_TWO_TISSUES = (
    "It assumes one compartment for each tissue, and its BP_ND differs from that of the late "
    "frames, which shows a second. refLogan does not assume that."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceInput(TabulatedInput):
    """A tissue without specific binding, and the plasma's area that its curve implies.

    Attributes:
        reference: Its curve over the usable frames.
        washout: Its rate k2', in 1/s.
        area_bounds: (2, fitted frames): the area for a k2' one standard error higher, and lower.
    """

    reference: Curves
    washout: float
    area_bounds: Floats

    def binding(self, fit: Fit, ratio: Measure) -> Fit:
        """Turn a model's DVR into ``BPND``, and add the errors of the model's assumptions.

        These are the error of k2', and the bias from assuming one compartment.

        Args:
            fit: Of n curves.
            ratio: (n,): their DVR, with the error of their noise alone.
        """
        low, high = multilinear.volumes(fit.curves, self.area_bounds, fit.window, fit.weights)
        se = np.hypot(ratio.se, (high - low) / 2)
        ratio = Measure(ratio.value, np.hypot(se, self._one_tissue_bias(fit, ratio.value)))
        failures = {UNPHYSICAL: ~(ratio.value > 0)}
        if not fit.curves.noise.variance:  # as in `multilinear.fit`, noise fails no denoised voxel
            failures[UNDETERMINED] = ~(ratio.se < multilinear.MAX_RELATIVE_SE * ratio.value)
        fit = fit.giving({"BPND": ratio}, failures)
        exact = exact_for_reference(fit.measures["BPND"], fit.curves, self.reference)
        return fit.adding({"BPND": exact.plus(-1)})

    def _one_tissue_bias(self, fit: Fit, ratio: Floats) -> Floats | float:
        """Estimate the bias of DVR in a fit of the whole scan, which assumes one compartment.

        A fit of the late frames does not assume that, so the difference between the two estimates
        the bias. As in Akaike's criterion, twice the late fit's variance is put down to noise. The
        result is 0 for voxels, which are too noisy to show it.
        """
        if fit.curves.noise.of_voxels or not fit.window.all():
            return 0.0
        settled = _late_dvr(fit.curves, self.area)
        return np.sqrt(np.fmax((settled.value - ratio) ** 2 - 2 * settled.se**2, 0))


class Washout(NamedTuple):
    """The reference's k2', its error, and how it was found."""

    rate: float  # 1/s
    error: float  # relative
    source: str  # the end of a sentence on where it came from
    rule: str = "estimated"  # equal for scans whose k2' was found alike


K2PrimeOption: TypeAlias = float | K2Prime | None


def whole_scan_input(evidence: Evidence, *, k2prime: K2PrimeOption = None) -> ReferenceInput:
    """Build the input of a model that fits all frames, and so assumes one compartment."""
    return _reference_input(evidence, evidence.used.timing, k2prime)


def late_input(evidence: Evidence, *, k2prime: K2PrimeOption = None) -> ReferenceInput:
    """Build the input of a model that fits the frames from t* on."""
    return _reference_input(evidence, evidence.late_frames, k2prime)


def _reference_input(scan: Evidence, frames: FrameTiming, k2prime: K2PrimeOption) -> ReferenceInput:
    """Build a model's input from the reference tissue's curve and its k2'.

    Args:
        scan: Its reference and its regions.
        frames: Those to be fitted.
        k2prime: As in `find_washout`.
    """
    scan.require_volume()
    reference = scan.require_reference()
    rate, error, source, rule = find_washout(scan, k2prime)
    rates = rate / np.array([[1], [1 - error], [1 + error]])
    areas = reference_integral(reference.values[0], reference.timing, rates)
    holds = _one_tissue_holds(scan, areas[0])
    return ReferenceInput(
        scan=scan,
        frames=frames,
        uses=("reference",),
        settings={
            "ReferenceWashout": rate,
            "ReferenceWashoutUnits": "1/s",
            "ReferenceWashoutRule": rule,
            "OneTissueHolds": holds,
        },
        objection="" if holds or len(frames) < len(reference.timing) else _TWO_TISSUES,
        description=f"The reference was {scan.reference_name}, with k2' fixed at "
        f"{60 * rate:.3g}/min, {source}.",
        area=areas[0, -len(frames) :],
        area_bounds=areas[1:, -len(frames) :],
        reference=reference,
        washout=rate,
    )


def reference_integral(reference_curve: Floats, timing: FrameTiming, washout: ArrayLike) -> Floats:
    """The plasma's area times the reference's V_T, if the reference has one tissue.

    Args:
        reference_curve: (frames,), decay corrected, in any unit.
        timing: The frames, in seconds since injection.
        washout: The reference's k2', in 1/s, or several (k, 1).

    Returns:
        (frames,) or (k, frames), up to each mid-frame, in the curve's unit times seconds.
    """
    return timing.integrate(reference_curve) + np.divide(reference_curve, washout)


def _late_dvr(curves: Curves, area: Floats) -> Measure:
    """Fit DVR from t* on, which holds for any number of compartments. ``area`` is (frames,)."""
    late = curves.window(auto_t_star(curves.timing))
    return multilinear.fit(curves, area[late], late, curves.timing.duration[late]).measures["VT"]


def _one_tissue_holds(evidence: Evidence, area: Floats) -> bool:
    """Whether a fit of all frames, which assumes one compartment, agrees with the late frames'."""
    timing = evidence.used.timing
    curves = Curves.of(evidence.screening.extremes[1:, : len(timing)], timing)
    whole = multilinear.volumes(curves, area, curves.usable, timing.weights)
    settled = _late_dvr(curves, area)
    allowed = limits.MOST_ONE_TISSUE_BIAS * np.abs(settled.value - 1) + 2 * settled.se
    return not (np.abs(whole - settled.value) > allowed).any()


def find_washout(evidence: Evidence, k2prime: K2PrimeOption = None) -> Washout:
    """Find the reference's k2': as given, from named regions, or from all regions.

    Args:
        evidence: The scan.
        k2prime: The rate in 1/s, or the regions to take it from. None takes it from all regions.
    """
    reference = evidence.require_reference().values[0]
    if isinstance(k2prime, float):
        return Washout(k2prime, 0.0, "as given", f"fixed at {60 * k2prime:.4g}/min")
    if k2prime is None:
        return estimate_washout(*evidence.used_regions, reference)
    if k2prime.curve is None:
        raise NoResultError("The regions that were to give k2' have no curve.")
    found = estimate_washout(evidence.over_used(k2prime.curve), np.ones(1), reference)
    rule = f"from {'+'.join(sorted(k2prime.names))}"
    return found._replace(source=f"by MRTM on {', '.join(k2prime.names)}", rule=rule)


def estimate_washout(curves: Curves, sizes: Floats, reference: Floats) -> Washout:
    """Estimate k2' by MRTM on the highest-binding curves, and check it against the others.

    Curves are pooled from the highest binding down until the rate is precise. If it is slow enough
    to have collapsed, and disagrees with the weighted median of all curves' rates, that median is
    used instead.

    Args:
        curves: n tissues, over usable frames only.
        sizes: (n,), which weight them in a pool.
        reference: (frames,).

    Raises:
        NoResultError: If no curve, nor pool of them, determines the rate.
    """
    if not (np.isfinite(reference).all() and reference @ curves.timing.late_duration):
        raise NoResultError("The reference region was not seen in every frame.")
    timing, seen = curves.timing, np.isfinite(curves.values).all(1) & (sizes > 0)
    late = timing.late_duration
    values, sizes = curves.values[seen], sizes[seen]
    ratio = values @ late / (reference @ late)
    order = np.argsort(-ratio)[: (ratio > 1).sum()]
    pools = np.cumsum(values[order] * sizes[order, None], 0) / np.cumsum(sizes[order])[:, None]

    pooled = None
    rates, errors = _mrtm(Curves.of(pools, timing), reference)
    if np.isfinite(errors).any():
        best = np.maximum(errors, GOOD_ERROR).argmin()
        pooled = Washout(rates[best], errors[best], "by MRTM on the highest-binding curves")
    median = _median(*_mrtm(Curves.of(values, timing), reference), ratio)
    if pooled and median and abs(np.log(pooled.rate / median.rate)) > np.log(AGREEMENT):
        sure = pooled.error <= GOOD_ERROR
        fast = pooled.rate > BEYOND_FALL * _fastest_fall(reference, timing)
        return pooled if sure and fast else median
    if found := pooled or median:
        return found
    raise NoResultError(
        "The reference region's washout rate cannot be told from these curves: no tissue's "
        "kinetics differ enough from the reference's.",
        "Give a rate with --k2prime.",
    )


def _fastest_fall(reference: Floats, timing: FrameTiming) -> float:
    """The reference's fastest rate of decline in 1/s, over any doubling of time after the bolus."""
    times = np.geomspace(limits.BOLUS_SECONDS, max(timing.mid[-1] / 2, limits.BOLUS_SECONDS), 8)
    before, after = np.interp([times, 2 * times], timing.mid, reference)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.max(np.log(before / after) / times))


def _median(rates: Floats, errors: Floats, ratio: Floats) -> Washout | None:
    """The weighted median of the curves' k2', or None if no curve gives one.

    It is taken over 1/k2', in which the reference models are linear. A collapsed rate is then a
    long time with a wide error, and gets little weight. High binding (``ratio``) gets much weight,
    since a tissue without binding differs from the reference only by blood volume and other flaws.
    """
    sound = np.isfinite(errors)
    if not sound.any():
        return None
    order = np.flatnonzero(sound)[np.argsort(-rates[sound])]
    times, errors = 1 / rates[order], errors[order]
    weights = (ratio[order] ** 2 / times / np.maximum(errors, GOOD_ERROR / 10)) ** 2
    shares = (np.cumsum(weights) - weights / 2) / weights.sum()
    low, middle, high = np.interp([0.25, 0.5, 0.75], shares, times)
    error = min(np.hypot((high - low) / QUARTILES_PER_SD / middle, errors.min()), MAX_ERROR)
    return Washout(1 / middle, error, "as the weighted median of the curves' rates by MRTM")


def _mrtm(curves: Curves, reference: Floats) -> tuple[Floats, Floats]:
    """Each curve's k2' and its relative error, which is infinite if the fit is not physical.

    Frames count alike, since the short early ones tell most about the rate.
    """
    columns = np.broadcast_arrays(curves.timing.integrate(reference), reference, -curves.area)
    design, spare = np.stack(columns, -1), len(reference) - len(columns)
    lengths = np.maximum(np.linalg.norm(design, axis=1, keepdims=True), np.finfo(float).tiny)
    solver = np.linalg.pinv(design / lengths) / lengths.mT
    slopes = solver @ curves.values[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = np.linalg.norm(curves.values - (design @ slopes)[..., 0], axis=1) / np.sqrt(spare)
        relative = solver / slopes
        errors = noise * np.linalg.norm(relative[:, 0] - relative[:, 1], axis=1)
        rates = slopes[:, 0, 0] / slopes[:, 1, 0]
    sound = (slopes > 0).all((1, 2)) & (rates > SLOWEST) & (errors < MAX_ERROR)
    return rates, np.where(sound, errors, np.inf)
