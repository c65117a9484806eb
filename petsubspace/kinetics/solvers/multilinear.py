"""The equation behind MA1, MRTM2 and both of Logan's plots.

Once a tissue is in step with its input, ``activity = uptake * integral - washout * area``, where
``integral`` is the input's area, ``area`` is the tissue's own, and V_T is uptake over washout.
"""

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import UNPHYSICAL, Fit, Measure
from petsubspace.kinetics.solvers.least_squares import influence, regress, slopes_from_sums
from petsubspace.kinetics.timing import unseen_error

# A voxel's V_T has two relative errors that its residuals do not show. The first is from blood.
VOXEL_ERROR = 0.015
# The second is that blur mixes a slow tissue with its faster neighbours, and one washout time
# then underestimates V_T. It is this much for each multiple by which that time passes the brain's.
MIXING_ERROR = 0.04
# A value less than two standard errors from zero says too little of the curve's washout.
MAX_RELATIVE_SE = 0.5

NO_WASHOUT = "The curve shows too little washout to fit."
NOT_POSITIVE = "Logan's plot needs a positive activity in every fitted frame."


def _solve(activity: Floats, area: Floats, integral: Floats) -> tuple[Floats, Floats]:
    """Uptake and washout (...), both in 1/s, by least squares.

    Args:
        activity: (..., frames), times the root of any weights.
        area: Its area, likewise. The three broadcast against each other.
        integral: The input's area, likewise.
    """
    uptake, slope = regress(activity, integral, area)
    return uptake, -slope


def volumes(curves: Curves, integrals: Floats, window: Bools, weights: Floats) -> Floats:
    """V_T (draws, n) for each of many ``integrals`` (draws, window). Arguments as in `fit`."""
    activity, area = _activity_and_area(curves, window)
    weighted = integrals * weights
    uptake, slope = slopes_from_sums(
        np.vecdot(weighted, integrals)[..., None],
        weighted @ area.T,
        area**2 @ weights,
        weighted @ activity.T,
        (area * activity) @ weights,
    )
    return -uptake / np.where(slope == 0, np.nan, slope)


def fit(curves: Curves, integral: Floats, window: Bools, weights: Floats) -> Fit:
    """Fit by least squares in the activity.

    The error carries every frame's noise through the area too, which the usual formula for a
    regression misses.

    Args:
        curves: Every frame of them counts towards the area.
        integral: (window,): the input's area up to each mid-frame, in their unit times seconds.
        window: (frames,): the frames to follow.
        weights: (window,).

    Returns:
        A fit with the measure ``VT``, which may be negative: see `physical`.
    """
    activity, area = _activity_and_area(curves, window)
    root = np.sqrt(weights)
    uptake, washout = _solve(activity * root, area * root, integral * root)
    if variance := curves.noise.variance:
        pull = influence(area * root, integral * root) * root
        washout = _safe_divisor(washout, variance(_gradient(curves, window, pull, washout)))
        uptake = (
            (activity + washout[:, None] * area) @ (weights * integral) / (weights @ integral**2)
        )
    washout = np.where(washout == 0, np.nan, washout)
    result = Fit(curves, window, weights, np.outer(uptake, integral) - washout[:, None] * area, 2)

    # Only the part of the integral that the fitted curve lacks informs V_T.
    pull = influence(integral * root, result.fitted * root) * root
    gradient = _gradient(curves, window, pull, washout) / washout[:, None]
    volume, se = uptake / washout, result.error(gradient)
    se = np.hypot(se, volume * unseen_error(curves.values, curves.timing))
    failures = {UNPHYSICAL: ~np.isfinite(volume + se)}
    if (typical := curves.noise.typical) is not None:
        brain = _activity_and_area(Curves.of(typical, curves.timing), window)
        slowness = _solve(brain[0] * root, brain[1] * root, integral * root)[1] / washout
        unseen = np.hypot(VOXEL_ERROR, MIXING_ERROR * np.fmax(slowness - 1, 0))
        se = np.hypot(se, unseen * volume)
        # Noise alone fails no voxel. The highest values have the largest errors, so to drop
        # them would bias every mean over the map.
        failures[NO_WASHOUT] = ~((washout > 0) & (unseen < MAX_RELATIVE_SE))
    return result.giving({"VT": Measure(volume, se)}, failures)


def _safe_divisor(estimate: Floats, variance: Floats) -> Floats:
    """Raise a noisy ``estimate`` of a positive number just so far that its inverse is unbiased.

    On average, the inverse of an estimate is too large by the square of its relative error, and
    it has no bound near zero. The result is larger by that same share, and is never negative.
    """
    return (estimate + np.sqrt(estimate**2 + 4 * variance)) / 2


def _gradient(curves: Curves, window: Bools, pull: Floats, washout: Floats) -> Floats:
    """The derivative of ``pull @ (activity + washout * area)`` by each frame, as (n, frames)."""
    gradient = washout[:, None] * (pull @ curves.timing.integration_matrix[window])
    gradient[:, window] += pull
    return gradient


def logan(curves: Curves, integral: Floats, window: Bools, weights: Floats) -> Fit:
    """As `fit`, by the slope of Logan's plot, which noise in the curves pulls down.

    Both axes hold the same noise, so the plot's scatter understates the error. The error is that
    of `fit`, which solves the same equation.
    """
    multilinear = fit(curves, integral, window, weights)
    activity, area = _activity_and_area(curves, window)
    root = np.sqrt(weights)
    per_activity = root / np.where(activity > 0, activity, np.nan)
    slope, _ = regress(area * per_activity, integral * per_activity, root)
    # The plot's own intercept may be near zero, and the curve that it implies would swing widely.
    shape = np.outer(slope, integral) - area
    with np.errstate(divide="ignore", invalid="ignore"):
        fitted = shape * ((shape * activity) @ weights / (shape**2 @ weights))[:, None]
    failures = {NOT_POSITIVE: ~(activity.min(1) > 0), **multilinear.failures}
    volume = Measure(slope, multilinear.measures["VT"].se).where(np.isfinite(slope))
    return Fit(curves, window, weights, fitted, 2).giving({"VT": volume}, failures)


def implied_integrals(tissue: Curves, integrals: Floats, window: Bools, weights: Floats) -> Floats:
    """Derive the input's area at every frame (..., frames) from one tissue's curve.

    The ``tissue``, which has one row, is fitted with each of ``integrals`` (..., window), and the
    equation is then solved for the input. With the result, the tissue has that fit's V_T over any
    window. The other arguments are as in `fit`.
    """
    root = np.sqrt(weights)
    activity, area = _activity_and_area(tissue, window)
    uptake, washout = _solve(activity[0] * root, area[0] * root, integrals * root)
    return (tissue.values[0] + washout[..., None] * tissue.area[0]) / uptake[..., None]


def physical(result: Fit) -> Fit:
    """Mark the curves whose V_T is not positive as failed."""
    return result.giving(result.measures, {UNPHYSICAL: result.measures["VT"].value <= 0})


def _activity_and_area(curves: Curves, window: Bools) -> tuple[Floats, Floats]:
    """The curves and their areas within ``window``; NaN for a curve whose area is not known."""
    with np.errstate(invalid="ignore"):
        area = curves.values @ curves.timing.integration_matrix[window].T
    whole = np.isfinite(area[:, -1:])
    return np.where(whole, curves.values[:, window], np.nan), np.where(whole, area, np.nan)
