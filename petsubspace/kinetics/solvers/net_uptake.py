"""Patlak's equation: late in a scan, ``activity = Ki * integral + volume * plasma``."""

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import UNPHYSICAL, Fit, Measure
from petsubspace.kinetics.solvers.least_squares import influence

# Noise can take a small Ki below zero, and to drop those would bias means. Beyond this many
# standard errors it is no longer noise.
NEGATIVE_ERRORS = 3.0

WASHES_OUT = "The curve falls faster than the plasma, so it shows no trapping."


def solvers(integral: Floats, plasma: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The linear weights (..., window) that give a curve's Ki and its volume as dot products.

    The arguments are as in `fit`, but may have leading axes.
    """
    root = np.sqrt(weights)
    integral, plasma = integral * root, plasma * root
    return influence(integral, plasma) * root, influence(plasma, integral) * root


def fit(curves: Curves, integral: Floats, plasma: Floats, window: Bools, weights: Floats) -> Fit:
    """Fit by least squares in the activity, which puts no noisy plasma under a fraction.

    Args:
        curves: Regions or voxels.
        integral: (window,): the plasma's area up to each mid-frame.
        plasma: (window,): its mean over each frame.
        window: (frames,): the frames to follow.
        weights: (window,).

    Returns:
        A fit with the measure ``Ki``, per unit of the time in ``integral``.
    """
    of_uptake, of_volume = solvers(integral, plasma, weights)
    activity = np.where(np.isfinite(curves.values), curves.values, np.nan)[:, window]
    uptake = activity @ of_uptake
    fitted = np.outer(uptake, integral) + np.outer(activity @ of_volume, plasma)
    result, gradient = Fit(curves, window, weights, fitted, 2), np.zeros(curves.values.shape)
    gradient[:, window] = of_uptake
    se = result.error(gradient)
    failures = {UNPHYSICAL: ~np.isfinite(uptake + se), WASHES_OUT: uptake < -NEGATIVE_ERRORS * se}
    return result.giving({"Ki": Measure(uptake, se)}, failures)
