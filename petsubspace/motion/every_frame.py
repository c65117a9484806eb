"""Extend the poses of the frames that were registered to all frames, and summarise the motion."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.kinetics.quality import limits
from petsubspace.motion import result
from petsubspace.motion.groupwise import Alignment
from petsubspace.motion.raw_frames import RawFrames
from petsubspace.motion.result import Motion
from petsubspace.motion.rough import RoughStart
from petsubspace.motion.sample_grid import SampleGrid

_EARLY_SECONDS = 120.0  # an attenuation map is made just before each run


class MethodResult(NamedTuple):
    """A method's result for the frames that show the head.

    ``residuals`` (2, frames) are those before and after the correction.
    """

    alignment: Alignment
    residuals: Floats
    description: str
    settings: dict[str, object]


def summarise(estimate: MethodResult, rough: RoughStart, method: str) -> Motion:
    """Build the motion of all frames from the result of a ``method``.

    A frame that was not registered, or whose pose is too uncertain, takes the transform of the
    nearest frame in its run.
    """
    found, residuals, description, settings = estimate
    timing, run_of = rough.source.timing, rough.source.run_of
    kept = np.flatnonzero(~(found.noise > limits.LARGEST_POSE_ERROR))
    nearest = kept[_nearest_in_run(rough.source, rough.indices[kept])]
    estimated = rough.indices[nearest] == np.arange(len(timing))
    transforms = found.transforms[nearest]

    def for_all_frames(values: Floats) -> Floats:
        return np.where(estimated, values[nearest], np.nan)

    grid = rough.grid()
    run_start = np.array([timing.start[estimated & (run_of == run)][0] for run in run_of])
    early = estimated & (timing.start < run_start + _EARLY_SECONDS)
    origins = _median_of_runs(transforms, rough.counts[nearest], early, run_of, grid)
    previous = np.maximum(np.arange(len(timing)) - 1, np.searchsorted(run_of, run_of))
    return Motion(
        transforms=transforms,
        estimated=estimated,
        parameters=rigid.to_parameters(transforms, grid.centre),
        displacement=rigid.mean_distance(transforms, origins, grid.points),
        step=rigid.mean_distance(transforms, transforms[previous], grid.points),
        standard_error=for_all_frames(found.errors),
        residual_before=for_all_frames(residuals[0]),
        residual_after=for_all_frames(residuals[1]),
        converged=estimated & found.converged[nearest],
        rounds=found.rounds,
        description=description,
        settings={"Method": method, **settings},
    )


def whole_runs(motion: Motion, rough: RoughStart) -> Motion:
    """Reduce ``motion`` to one transform for each run, which is the identity for the first."""
    grid, run_of = rough.grid(), rough.source.run_of
    counts = np.zeros(len(run_of))
    counts[rough.indices] = rough.counts
    poses = _median_of_runs(motion.transforms, counts, motion.estimated, run_of, grid)
    transforms = poses @ np.linalg.inv(poses[0])
    return replace(
        no_motion(len(run_of)),
        transforms=transforms,
        parameters=rigid.to_parameters(transforms, grid.centre),
        description="Each later run was aligned rigidly to the first, and head motion within a "
        "run was not corrected.",
    )


def no_motion(count: int) -> Motion:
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


def _nearest_in_run(source: RawFrames, indices: Ints) -> Ints:
    """For every frame, the place in ``indices`` of the nearest frame of its own run."""
    if not len(indices):
        raise NoResultError("No frame shows enough detail of a head to estimate its motion.")
    same_run = source.run_of[:, None] == source.run_of[indices]
    if len(unplaced := source.run_of[~same_run.any(1)]):
        raise NoResultError(
            f"Run {unplaced[0] + 1} of {len(source.runs)} has no usable frame that shows the head "
            "of the other runs, so it cannot be aligned with them."
        )
    mid = source.timing.mid
    return np.where(same_run, np.abs(mid[:, None] - mid[indices]), np.inf).argmin(1)


def _median_of_runs(
    transforms: Floats, weights: Floats, chosen: Bools, run_of: Ints, grid: SampleGrid
) -> Floats:
    """For every frame, the median transform of the ``chosen`` frames of its run."""
    poses = grid.parameters(transforms)
    of_runs = [chosen & (run_of == run) for run in np.unique(run_of)]
    typical = np.array([result.median_pose(poses[own], weights[own]) for own in of_runs])
    return grid.compose(np.eye(4), typical)[run_of]
