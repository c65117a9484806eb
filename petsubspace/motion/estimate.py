"""Estimate rigid head motion between the frames of a dynamic series."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.basis_pursuit import DEFAULT_MU
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion import rigid, trajectory
from petsubspace.motion.frames import Frames
from petsubspace.motion.groupwise import Alignment, Predictor, align_to_model, relative_residuals
from petsubspace.motion.kinetic import BasisPursuit, Spectral
from petsubspace.motion.low_rank import LowRank
from petsubspace.motion.result import Motion
from petsubspace.motion.rough import RoughStart, rough_start

__all__ = ["METHODS", "Motion", "estimate_motion"]

METHODS = ("low-rank", "basis-pursuit", "spectral", "frame", "none")

_LARGEST_ERROR = 5.0  # mm; beyond it, a neighbour's pose is the better guess
_EARLY_SECONDS = 120.0


def estimate_motion(
    series: Floats,
    affine: Floats,
    timing: FrameTiming,
    *,
    method: str = METHODS[0],
    reference: Bools | None = None,
    start: Floats | None = None,
    plasma: Plasma | None = None,
    mu: float | Literal["loocv"] = DEFAULT_MU,
    threads: int = 1,
    progress: Callable[[str], None] | None = None,
) -> Motion:
    """Find each frame's rigid transform. The series (x, y, z, frames) is not changed.

    ``method`` is one of ``METHODS``. ``start`` holds earlier transforms to begin from, and their
    reference space is kept; otherwise that space is the head's typical pose. ``reference`` (a
    mask on the series' grid, in the reference space) and ``mu`` serve basis pursuit, and
    ``plasma`` serves spectral analysis. ``progress`` is called with a line for each round.
    """
    _check(series, timing, method, reference, plasma)
    if method == "none":
        return _no_motion(len(timing))
    report = progress or (lambda line: None)
    # BLAS sums in an order that depends on its threads, so only whole frames run in parallel.
    with threadpool_limits(1):
        rough = rough_start(series, affine, timing, start, threads)
        report(f"{len(rough.indices)} of {len(timing)} frames show the head")
        if method == "frame":
            from petsubspace.motion import mutual_information as comparator

            frames = Frames(series, affine, rough.indices, comparator.BAND, threads)
            found = comparator.align_to_brightest(frames, rough, report)
            residuals = np.full((2, len(frames)), np.nan)
            description, settings = comparator.DESCRIPTION, comparator.SETTINGS
        else:
            predictor: Predictor = LowRank()
            if method == "basis-pursuit":
                predictor = BasisPursuit(timing[rough.indices], reference, affine, mu)
            elif method == "spectral" and plasma:
                predictor = Spectral(timing[rough.indices], plasma)
            frames = Frames(series, affine, rough.indices, predictor.band, threads)
            grid = rough.grid(predictor.spacing)
            found = align_to_model(frames, grid, rough.transforms, predictor, report)
            if method == "low-rank":
                found = trajectory.pooled(found, grid, timing.mid[rough.indices])
            description, settings = _describe(predictor, pooled=method == "low-rank")
            residuals = relative_residuals(rough.frames, rough.grid(), found.transforms, predictor)
    return _motion(found, residuals, rough, timing, description, {"Method": method, **settings})


def _check(
    series: Floats, timing: FrameTiming, method: str, reference: Bools | None, plasma: Plasma | None
) -> None:
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}; choose from {', '.join(METHODS)}.")
    if series.ndim != 4 or series.shape[3] != len(timing):
        raise ValueError(f"A series of shape {series.shape} does not have {len(timing)} frames.")
    if method == "spectral" and plasma is None:
        raise ValueError("Motion correction by spectral analysis needs a measured plasma curve.")
    if reference is not None and reference.shape != series.shape[:3]:
        raise ValueError("The reference region is not on the grid of the series.")


def _describe(predictor: Predictor, pooled: bool) -> tuple[str, dict[str, object]]:
    model, settings = predictor.describe()
    sentence = (
        "Head motion was estimated by rigid groupwise registration, in which each frame was "
        f"matched by weighted least squares to its prediction from {model}"
    )
    if pooled:
        sentence += ", and noisy poses were shrunk towards their neighbours in time"
    return f"{sentence}.", {
        **settings,
        "SmoothingFWHM": predictor.band.smoothing,
        "BackgroundFWHM": predictor.band.background,
        "GridSpacing": predictor.spacing,
    }


def _motion(
    found: Alignment,
    residuals: Floats,
    rough: RoughStart,
    timing: FrameTiming,
    description: str,
    settings: dict[str, object],
) -> Motion:
    """Extend what was found to all frames, and measure it."""
    errors = np.linalg.norm(found.errors, axis=1)
    kept = ~(errors > _LARGEST_ERROR)
    if not kept.any():
        raise ValueError("No frame shows enough detail of a head to estimate its motion.")
    indices = rough.indices[kept]
    nearest = np.abs(timing.mid[:, None] - timing.mid[indices]).argmin(1)
    estimated = indices[nearest] == np.arange(len(timing))
    transforms = found.transforms[kept][nearest]

    def for_all_frames(values: Floats) -> Floats:
        return np.where(estimated, values[kept][nearest], np.nan)

    grid = rough.grid()
    early = timing.start[indices] < timing.start[indices[0]] + _EARLY_SECONDS
    early_poses = grid.parameters(transforms[indices[early]])
    origin = grid.stepped(np.eye(4), trajectory.typical(early_poses, rough.counts[kept][early]))
    previous = np.concatenate([transforms[:1], transforms[:-1]])
    return Motion(
        transforms=transforms,
        estimated=estimated,
        parameters=rigid.to_parameters(transforms, grid.centre),
        displacement=rigid.mean_distance(transforms, origin, grid.points),
        step=rigid.mean_distance(transforms, previous, grid.points),
        standard_error=for_all_frames(errors),
        residual_before=for_all_frames(residuals[0]),
        residual_after=for_all_frames(residuals[1]),
        converged=estimated & found.converged[kept][nearest],
        rounds=found.rounds,
        description=description,
        settings=settings,
    )


def _no_motion(count: int) -> Motion:
    return Motion(
        transforms=np.tile(np.eye(4), (count, 1, 1)),
        estimated=np.zeros(count, bool),
        parameters=np.zeros((count, 6)),
        displacement=np.zeros(count),
        step=np.zeros(count),
        standard_error=np.full(count, np.nan),
        residual_before=np.full(count, np.nan),
        residual_after=np.full(count, np.nan),
        converged=np.zeros(count, bool),
        rounds=0,
        description="Head motion was not corrected.",
        settings={"Method": "none"},
    )
