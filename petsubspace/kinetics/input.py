"""The integrated plasma input from tissue curves alone, with a verdict on how far to trust it."""

from dataclasses import replace

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind import calibration, screening, shape
from petsubspace.kinetics.blind.posterior import draw_shapes
from petsubspace.kinetics.blind.published import published_integral
from petsubspace.kinetics.estimate import InputEstimate
from petsubspace.kinetics.graphical import ma1_volumes
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.timing import FrameTiming

ESTIMATORS = ("robust", "published")
RELIABLE_BOUND = 0.10
PUBLISHED_T_STAR = 20 * 60
DRAWS = 1000
CANDIDATES = 20_000


def estimate_input(
    curves: Floats,
    timing: FrameTiming,
    *,
    estimator: str = "robust",
    volumes: Floats | None = None,
    t_star: float | None = None,
    samples: Plasma | None = None,
    voxels: Floats | None = None,
    infusion: bool = False,
    seed: int = 0,
) -> InputEstimate:
    """Estimate the plasma input's area over the late frames, up to a scale."""
    curves = np.asarray(curves, float)
    volumes = np.ones(len(curves)) if volumes is None else np.asarray(volumes, float)
    kept = screening.usable(curves, timing, volumes)
    curves, volumes = curves[kept], volumes[kept]
    faults = screening.schedule_faults(timing)
    faults = faults or screening.curve_faults(curves, timing, volumes, infusion)
    none = np.empty(0)
    failed = InputEstimate(
        estimator, "failed", tuple(faults), np.nan, 0, none, none, none, np.empty((0, 0)), np.nan
    )
    if faults:
        return replace(failed, volume_defined=False)
    end = timing.end[-1]
    wanted = PUBLISHED_T_STAR if t_star is None else max(t_star, shape.EARLIEST * end)
    first = min(int(np.searchsorted(timing.start, wanted - 1)), len(timing) - 4)
    if t_star is None:
        first = min(first, int(np.searchsorted(timing.start, end / 2, "right")) - 1)
    t_star = float(timing.start[first])
    if not screening.has_contrast(curves):
        reasons = ("Only one distinct curve is usable.",)
        return replace(failed, reasons=reasons, t_star=t_star, first_frame=first)
    rng = np.random.default_rng(seed)
    shapes = draw_shapes(curves, timing, volumes, CANDIDATES, rng)
    if samples is not None:
        samples = calibration.late_samples(samples, t_star, end)
        shapes = calibration.condition(shapes, samples, end, CANDIDATES, rng)
    shapes = np.vstack([shapes.mean(0), shapes[:DRAWS]])
    areas = shape.area(shapes, timing.mid[first:] / end)
    lengths = np.linalg.norm(areas, axis=1)
    areas /= lengths[:, None]
    if estimator == "published":
        areas[0] = published_integral(curves, timing, first, volumes, voxels)
    fits = ma1_volumes(curves, timing, areas, first)
    bound = float(np.quantile(np.nanmean(np.abs(fits[0] / fits[1:] - 1), 1), 0.95))
    doubts = screening.disturbances(curves, timing, volumes)
    if bound > RELIABLE_BOUND:
        doubts.append(f"The curves leave the input open by up to {bound:.0%}.")
    low, high = np.quantile(areas[1:], [0.025, 0.975], axis=0)
    estimate = InputEstimate(
        estimator,
        "uncertain" if doubts else "reliable",
        tuple(doubts),
        t_star,
        first,
        areas[0],
        np.minimum(low, areas[0]),
        np.maximum(high, areas[0]),
        areas[1:],
        bound,
        description="The integrated input was estimated from the tissue curves.",
    )
    if samples is None:
        return estimate
    scales = calibration.total_area(shapes, samples, end) * lengths
    errors = calibration.assay_errors(samples, DRAWS, rng)
    return replace(estimate, scale=float(scales[0]), scale_draws=scales[1:] * errors)
