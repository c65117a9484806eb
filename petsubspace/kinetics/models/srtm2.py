"""BP_ND and R1 by the simplified reference tissue model, with k2' fixed.

A tissue with the washout rate k2a follows ``R1 * (r + (k2' - k2a) * r (*) exp(-k2a * t))``, where
``r`` is the reference and ``(*)`` convolves. Its DVR is ``R1 * k2' / k2a``.
"""

import numpy as np

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Fit, Measure
from petsubspace.kinetics.models.base import Model, exact_for_reference
from petsubspace.kinetics.models.shared.reference_input import ReferenceInput, whole_scan_input
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.solvers.basis import fed_by_tissue
from petsubspace.kinetics.solvers.least_squares import influence, regress

# k2a per second, from a tissue that keeps its tracer for hours to one that clears in seconds.
LOG_RATES = np.linspace(np.log(0.001 / 60), np.log(5 / 60), 80)
LIMITS = LOG_RATES[[1, -2]]
# Gauss-Newton steps from the best of those rates.
STEPS = 3

AT_LIMIT = "The washout rate lies outside the range that the scan can measure."


def _solve(curves: Curves, tissue: ReferenceInput) -> Fit:
    """Pick each curve's best k2a from the table, and refine it by Gauss-Newton steps."""
    from scipy.interpolate import CubicSpline  # slow to import

    curve, rates = tissue.reference.values[0], np.exp(LOG_RATES)
    # The model's curve for an R1 of 1, at each k2a.
    shapes = curve + (tissue.washout - rates)[:, None] * fed_by_tissue(curve, tissue.frames, rates)
    table, spacing = CubicSpline(LOG_RATES, shapes), LOG_RATES[1] - LOG_RATES[0]
    values = np.where(np.isfinite(curves.values), curves.values, np.nan)
    likeness = values @ shapes.T / np.linalg.norm(shapes, axis=1)
    log_rate = np.clip(LOG_RATES[likeness.argmax(1)], *LIMITS)
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(STEPS):
            delivery, change = regress(values, table(log_rate), table(log_rate, 1))
            step = np.clip(change / delivery, -spacing / 2, spacing / 2)
            log_rate = np.clip(log_rate + step, *LIMITS)
        shape, slope = table(log_rate), table(log_rate, 1)
        delivery = np.vecdot(values, shape) / np.vecdot(shape, shape)
        ratio = delivery * tissue.washout / np.exp(log_rate)
        of_delivery, of_log_rate = influence(shape, slope), influence(slope, shape)
        of_ratio = (ratio / delivery)[:, None] * (of_delivery - of_log_rate)

    # Frames count alike, as they did in finding k2'.
    weights = np.ones(len(curves.timing))
    fit = Fit(curves, curves.usable, weights, delivery[:, None] * shape, 2)
    fit = fit.giving({}, {AT_LIMIT: np.isin(log_rate, LIMITS)})
    se = np.hypot(fit.error(of_ratio), multilinear.VOXEL_ERROR * ratio * curves.noise.of_voxels)
    fit = tissue.binding(fit, Measure(ratio, se))
    flow = Measure(delivery, fit.error(of_delivery)).where(~fit.failed)
    return fit.adding({"R1": exact_for_reference(flow, curves, tissue.reference)})


MODEL = Model(
    name="SRTM2",
    needs=("reference",),
    gives=("BPND", "R1"),
    methods="BP_ND and R1 were fitted by SRTM2 (Wu and Carson, 2002) from {start} to {end} min, "
    "with equal weights.",
    check=whole_scan_input,
    solve=_solve,
)
