"""DVR and BP_ND: what the models that compare with a reference tissue share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import UNPHYSICAL, Fit, Measure
from petsubspace.kinetics.models.shared.arterial_input import ArterialInput
from petsubspace.kinetics.models.shared.reference_input import ReferenceInput
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import auto_t_star

Blood = TypeVar("Blood", bound=ArterialInput)

# Curves that differ by less than this share of the peak are one curve, written twice.
SAME_CURVE = 1e-6

UNDETERMINED = "The binding is not determined: its error is over half of 1 + BP_ND."
NO_REFERENCE = "The reference region has no V_T to compare with."


def exact_for_reference(ratio: Measure, curves: Curves, reference: Curves) -> Measure:
    """A ``ratio`` (n,), made exactly 1 where one of the n ``curves`` is the ``reference``."""
    if curves.noise.of_voxels:
        return ratio
    same = np.abs(curves.values - reference.values).max(1) <= SAME_CURVE * reference.values.max()
    return Measure(np.where(same, 1.0, ratio.value), np.where(same, 0.0, ratio.se))


def binding(fit: Fit, ratio: Measure, tissue: ReferenceInput) -> Fit:
    """A reference model's fit with ``BPND``, and the errors of what the model assumes.

    Args:
        fit: Of n curves.
        ratio: (n,): their DVR, with the error of their noise alone.
        tissue: The reference that they were fitted with.
    """
    assert tissue.draws is not None
    low, high = multilinear.volumes(fit.curves, tissue.draws, fit.window, fit.weights)
    se = np.hypot(ratio.se, (high - low) / 2)
    ratio = Measure(ratio.value, np.hypot(se, _unsettled(fit, ratio.value, tissue)))
    failures = {
        UNPHYSICAL: ~(ratio.value > 0),
        UNDETERMINED: ~(ratio.se < multilinear.MAX_RELATIVE_SE * ratio.value),
    }
    fit = fit.giving({"BPND": ratio}, failures)
    exact = exact_for_reference(fit.measures["BPND"], fit.curves, tissue.reference)
    return fit.adding({"BPND": exact.plus(-1)})


def _unsettled(fit: Fit, ratio: Floats, tissue: ReferenceInput) -> Floats | float:
    """A fit of the whole scan assumes one tissue. This is the error that a second one adds.

    The late frames need no such assumption, so the distance from their DVR estimates the bias. As
    in Akaike's criterion, twice its variance goes to noise. A voxel is too noisy to tell.
    """
    if fit.curves.noise.of_voxels or not fit.window.all():
        return 0.0
    timing = fit.curves.timing
    late = fit.curves.window(auto_t_star(timing))
    settled = multilinear.fit(fit.curves, tissue.area[late], late, timing.duration[late]).measures[
        "VT"
    ]
    return np.sqrt(np.fmax((settled.value - ratio) ** 2 - 2 * settled.se**2, 0))


def with_ratios(
    solve: Callable[[Curves, Blood], Fit],
) -> Callable[[Curves, Blood], Fit]:
    """A model's ``solve`` for V_T, made to give DVR and BP_ND too where there is a reference."""

    def solve_both(curves: Curves, blood: Blood) -> Fit:
        fit = solve(curves, blood)
        if blood.reference is None or "VT" not in fit.measures:
            return fit
        level = solve(blood.reference, blood).measures["VT"]
        ratio = fit.measures["VT"].times(1 / level.value[0], level.se[0] / level.value[0] ** 2)
        ratio = exact_for_reference(ratio, curves, blood.reference).where(np.isfinite(ratio.value))
        lacking = {NO_REFERENCE: np.isnan(level.value) & ~np.isnan(fit.measures["VT"].value)}
        return fit.adding({"DVR": ratio, "BPND": ratio.plus(-1)}, lacking)

    return solve_both
