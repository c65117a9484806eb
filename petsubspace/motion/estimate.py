"""Estimate rigid head motion between the frames of a dynamic series."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from petsubspace.arrays import Bools, Floats
from petsubspace.imaging import rigid
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.solvers.basis_pursuit import DEFAULT_MU
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.band import Band
from petsubspace.motion.every_frame import MethodResult, no_motion, summarise, whole_runs
from petsubspace.motion.groupwise import align_to_model, relative_residuals
from petsubspace.motion.predictors.kinetic import BasisPursuit, Spectral
from petsubspace.motion.predictors.low_rank import LowRank
from petsubspace.motion.predictors.prediction import Predictor
from petsubspace.motion.raw_frames import RawFrames, Run
from petsubspace.motion.result import Motion
from petsubspace.motion.rough import RoughStart, rough_start
from petsubspace.settings import HMC_METHODS

__all__ = ["Motion", "estimate_motion", "estimate_runs"]

# The rough start can miss half of a large move, which is beyond the reach of fine detail. So a few
# cheap rounds on coarse detail come first. They begin by doubting the rough start's noisy poses.
_COARSE = Band(spacing=6.0, smoothing=8.0, background=24.0, margin=6.0)
_DOUBTS = (120.0, 15.0, 0.0, 0.0, 0.0, 0.0)


def estimate_motion(series: Floats, affine: Floats, timing: FrameTiming, **options: Any) -> Motion:
    """Find the rigid transform of each frame of one series, which is not changed.

    Args:
        series: Activity (x, y, z, frames).
        affine: From its voxels to RAS millimetres, (4, 4).
        timing: Its frames.
        **options: Those of ``estimate_runs``, such as ``method`` and ``threads``.
    """
    return estimate_runs([Run(series, affine, timing)], **options)


def estimate_runs(
    runs: Sequence[Run],
    *,
    method: str = HMC_METHODS[0],
    excluded: Bools | None = None,
    reference: Bools | None = None,
    start: Floats | None = None,
    plasma: Plasma | None = None,
    mu: float | Literal["loocv"] = DEFAULT_MU,
    pool: bool = True,
    threads: int = 1,
    progress: Callable[[str], None] | None = None,
) -> Motion:
    """Find the rigid transform of each frame of one injection's runs, all in one estimate.

    Args:
        runs: One or more, in order of time. They are not changed.
        method: One of ``HMC_METHODS``. With "none", each later run is still aligned as a whole.
        excluded: Frames (frames,) that take no part, and borrow a neighbour's transform.
        reference: For basis pursuit, a mask in the reference space, on the first run's grid.
        start: Earlier transforms (frames, 4, 4) to begin from, whose reference space is kept.
            Otherwise that space is the head's typical pose in the first run.
        plasma: The measured input, for spectral analysis.
        mu: The weight of basis pursuit's penalty, or "loocv" to choose it from the data.
        pool: Whether uncertain poses are drawn towards their neighbours in time. Jiao et al.
            left every frame to itself.
        threads: How many frames are worked on at once. It changes no number.
        progress: Called with a line for each round.

    Returns:
        The motion of all frames. A scan with a single usable frame gets the identity.

    Raises:
        NoResultError: If the frames, or those of one run, do not show a head.
    """
    _check(runs[0], method, reference, plasma)
    timing = RawFrames(list(runs)).timing
    usable = np.flatnonzero((timing.end > 0) & (True if excluded is None else ~excluded))
    if len(runs) == 1 and (method == "none" or len(usable) == 1):
        return no_motion(len(timing))
    report = progress or (lambda line: None)
    # BLAS sums in an order that depends on its threads, so only whole frames run in parallel.
    with threadpool_limits(1):
        rough = rough_start(
            RawFrames([run.without_padding() for run in runs], threads), usable, start
        )
        report(f"{len(rough.indices)} of {len(timing)} frames show the head")
        shown = timing[rough.indices]
        if method == "frame":
            outcome = _frame_by_frame(rough, report)
        elif method == "basis-pursuit":
            pursuit = BasisPursuit(shown, reference, runs[0].affine, mu)
            outcome = _groupwise(rough, pursuit, pool, report)
        elif method == "spectral" and plasma:
            outcome = _groupwise(rough, Spectral(shown, plasma), pool, report)
        else:
            outcome = _groupwise(rough, LowRank(), pool, report)
        motion = summarise(outcome, rough, method)
        return whole_runs(motion, rough) if method == "none" else motion


def _check(first: Run, method: str, reference: Bools | None, plasma: Plasma | None) -> None:
    if method not in HMC_METHODS:
        raise ValueError(f"Unknown method {method!r}; choose from {', '.join(HMC_METHODS)}.")
    if method == "spectral" and plasma is None:
        raise ValueError("Motion correction by spectral analysis needs a measured plasma curve.")
    if reference is not None and reference.shape != first.series.shape[:3]:
        raise ValueError("The reference region is not on the grid of the series.")


def _frame_by_frame(rough: RoughStart, report: Callable[[str], None]) -> MethodResult:
    """Register each frame to the brightest, which gives no residuals from a model."""
    from petsubspace.motion import mutual_information  # dipy takes a second to import

    found = mutual_information.align_to_brightest(rough, report)
    residuals = np.full((2, len(rough.indices)), np.nan)
    return MethodResult(
        found, residuals, mutual_information.DESCRIPTION, mutual_information.SETTINGS
    )


def _groupwise(
    rough: RoughStart, predictor: Predictor, pool: bool, report: Callable[[str], None]
) -> MethodResult:
    """Register all frames to the predictions of a temporal model."""
    times = rough.source.timing.mid[rough.indices]
    grid = rough.grid(_COARSE.spacing)
    frames = rough.filtered(_COARSE, grid)
    coarse = align_to_model(frames, grid, rough.transforms, times, LowRank(), report, _DOUBTS)
    start = coarse.transforms

    grid = rough.grid(predictor.band.spacing)
    frames = rough.filtered(predictor.band, grid)
    if isinstance(predictor, LowRank) and predictor.widen_band(frames, start, grid):
        frames = rough.filtered(predictor.band, grid)
    found = align_to_model(frames, grid, start, times if pool else None, predictor, report)
    if not predictor.robust:
        # A kinetic model takes part of a drift for kinetics, which its residuals cannot show.
        disagreement = rigid.mean_distance(found.transforms, start, rough.grid().points)
        found = replace(found, errors=np.hypot(found.errors, disagreement))
    model, settings = predictor.describe()
    sentence = (
        "Head motion was estimated by model-driven rigid groupwise registration "
        "(Jiao et al., 2013), in which each frame was matched by weighted least squares to its "
        f"prediction from {model}"
    )
    if predictor.robust:
        sentence += ". Parts of the image that did not follow the head counted less"
    if pool:
        sentence += ". Uncertain poses were drawn towards their neighbours in time"
    settings |= {
        "SmoothingFWHM": predictor.band.smoothing,
        "BackgroundFWHM": predictor.band.background,
        "GridSpacing": predictor.band.spacing,
    }
    # On the smooth copies, a residual shows misalignment and not mostly noise.
    residuals = relative_residuals(rough.frames, rough.grid(), found.transforms, predictor)
    return MethodResult(found, residuals, f"{sentence}.", settings)
