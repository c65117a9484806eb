"""Estimate rigid head motion between the frames of a dynamic series.

The frames that show the head are aligned roughly, and then by the chosen method. The others borrow
a neighbour's transform.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers.basis_pursuit import DEFAULT_MU
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.band import Spectra
from petsubspace.motion.groupwise import Alignment, align_groupwise
from petsubspace.motion.predictors import BasisPursuit, LowRank, Spectral
from petsubspace.motion.resample import Run
from petsubspace.motion.result import Motion, median_pose
from petsubspace.motion.rough import RoughStart
from petsubspace.settings import HMC_METHODS, OPTIONS

_EARLY_SECONDS = 120.0  # an attenuation map is made just before each run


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
    method = OPTIONS["hmc_method"].read(method)
    if method == "spectral" and plasma is None:
        raise ValueError("Motion correction by spectral analysis needs a measured plasma curve.")
    if reference is not None and reference.shape != runs[0].series.shape[:3]:
        raise ValueError("The reference region is not on the grid of the series.")
    timing = FrameTiming.join([run.timing for run in runs])
    usable = np.flatnonzero((timing.end > 0) & (True if excluded is None else ~excluded))
    if len(runs) == 1 and (method == "none" or len(usable) == 1):
        return _no_motion(len(timing))
    report = progress or (lambda line: None)
    # BLAS sums in an order that depends on its threads, so only whole frames run in parallel.
    with threadpool_limits(1):
        rough = RoughStart(Spectra(runs, usable, threads), timing, start)
        report(f"{len(rough.indices)} of {len(timing)} frames show the head")
        shown = timing[rough.indices]
        if method == "frame":
            from petsubspace.motion import mutual_information  # dipy takes a second to import

            found = mutual_information.align_to_brightest(rough, report)
        elif method == "basis-pursuit":
            pursuit = BasisPursuit(shown, reference, runs[0].affine, mu)
            found = align_groupwise(rough, pursuit, pool, report)
        elif method == "spectral" and plasma:
            found = align_groupwise(rough, Spectral(shown, plasma), pool, report)
        else:
            found = align_groupwise(rough, LowRank(), pool, report)
        motion = _summarise(found, rough, method)
        return _whole_runs(motion, rough) if method == "none" else motion


def _summarise(found: Alignment, rough: RoughStart, method: str) -> Motion:
    """Build the motion of all frames from what a ``method`` found for those that show the head.

    A frame that was not registered, or whose pose is too uncertain, takes the transform of the
    nearest frame in its run.
    """
    timing, run_of, grid = rough.timing, rough.spectra.run_of, rough.grid
    kept = np.flatnonzero(~(found.noise > limits.LARGEST_POSE_ERROR))
    nearest = kept[_nearest_in_run(rough.indices[kept], timing, run_of)]
    estimated = rough.indices[nearest] == np.arange(len(timing))
    transforms = found.transforms[nearest]
    unknown = np.full((2, len(rough.indices)), np.nan)
    before, after = unknown if found.residuals is None else found.residuals

    def for_all_frames(values: Floats) -> Floats:
        return np.where(estimated, values[nearest], np.nan)

    run_start = np.array([timing.start[estimated & (run_of == run)][0] for run in run_of])
    early = estimated & (timing.start < run_start + _EARLY_SECONDS)
    origins = _median_of_runs(rough, transforms, early)
    previous = np.maximum(np.arange(len(timing)) - 1, np.searchsorted(run_of, run_of))
    return Motion(
        transforms=transforms,
        estimated=estimated,
        parameters=rigid.to_parameters(transforms, grid.centre),
        displacement=rigid.mean_distance(transforms, origins, grid.points),
        step=rigid.mean_distance(transforms, transforms[previous], grid.points),
        standard_error=for_all_frames(found.errors),
        residual_before=for_all_frames(before),
        residual_after=for_all_frames(after),
        converged=estimated & found.converged[nearest],
        rounds=found.rounds,
        description=found.description,
        settings={"Method": method, **found.settings},
    )


def _whole_runs(motion: Motion, rough: RoughStart) -> Motion:
    """Reduce ``motion`` to one transform for each run, which is the identity for the first."""
    poses = _median_of_runs(rough, motion.transforms, motion.estimated)
    transforms = poses @ np.linalg.inv(poses[0])
    return replace(
        _no_motion(len(poses)),
        transforms=transforms,
        parameters=rigid.to_parameters(transforms, rough.grid.centre),
        description="Each later run was aligned rigidly to the first, and head motion within a "
        "run was not corrected.",
    )


def _no_motion(count: int) -> Motion:
    """Return the identity for each of ``count`` frames."""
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


def _nearest_in_run(indices: Ints, timing: FrameTiming, run_of: Ints) -> Ints:
    """For every frame, the place in ``indices`` of the nearest frame of its own run."""
    if not len(indices):
        raise NoResultError("No frame shows enough detail of a head to estimate its motion.")
    same_run = run_of[:, None] == run_of[indices]
    if len(unplaced := run_of[~same_run.any(1)]):
        raise NoResultError(
            f"Run {unplaced[0] + 1} of {run_of[-1] + 1} has no usable frame that shows the head "
            "of the other runs, so it cannot be aligned with them."
        )
    return np.where(same_run, np.abs(timing.mid[:, None] - timing.mid[indices]), np.inf).argmin(1)


def _median_of_runs(rough: RoughStart, transforms: Floats, chosen: Bools) -> Floats:
    """For every frame, the median transform of the ``chosen`` frames of its run, by counts."""
    run_of, poses = rough.spectra.run_of, rough.grid.parameters(transforms[rough.indices])
    of_runs = [(chosen & (run_of == run))[rough.indices] for run in np.unique(run_of)]
    typical = np.array([median_pose(poses[own], rough.counts[own]) for own in of_runs])
    return rough.grid.compose(np.eye(4), typical)[run_of]
