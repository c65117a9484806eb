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
from petsubspace.kinetics.solvers.basis import RateTable, fed_by_tissue
from petsubspace.kinetics.solvers.least_squares import influence, regress

# k2a per second, from a tissue that keeps its tracer for hours to one that clears in seconds.
LOG_RATES = np.linspace(np.log(0.001 / 60), np.log(5 / 60), 80)
# Gauss-Newton steps from the best of those rates.
STEPS = 3

AT_LIMIT = "The washout rate lies outside the range that the scan can measure."


def _table(tissue: ReferenceInput) -> RateTable:
    """The model's curve for an R1 of 1, at each k2a."""
    curve, rates = tissue.reference.values[0], np.exp(LOG_RATES)
    shapes = curve + (tissue.washout - rates)[:, None] * fed_by_tissue(curve, tissue.frames, rates)
    return RateTable(LOG_RATES, shapes)


def _solve(curves: Curves, tissue: ReferenceInput) -> Fit:
    """Pick each curve's best k2a from the table, and refine it by Gauss-Newton steps."""
    table, values = _table(tissue), np.where(np.isfinite(curves.values), curves.values, np.nan)
    likeness = values @ table.curves.T / np.linalg.norm(table.curves, axis=1)
    log_rate = np.clip(table.log_rates[likeness.argmax(1)], *table.limits)
    spacing = table.log_rates[1] - table.log_rates[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(STEPS):
            delivery, change = regress(values, *table.at(log_rate))
            step = np.clip(change / delivery, -spacing / 2, spacing / 2)
            log_rate = np.clip(log_rate + step, *table.limits)
        shape, slope = table.at(log_rate)
        delivery = np.vecdot(values, shape) / np.vecdot(shape, shape)
        ratio = delivery * tissue.washout / np.exp(log_rate)
        of_delivery, of_log_rate = influence(shape, slope), influence(slope, shape)
        of_ratio = (ratio / delivery)[:, None] * (of_delivery - of_log_rate)

    # Frames count alike, as they did in finding k2'.
    weights = np.ones(len(curves.timing))
    fit = Fit(curves, curves.usable, weights, delivery[:, None] * shape, 2)
    fit = fit.giving({}, {AT_LIMIT: np.isin(log_rate, table.limits)})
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
