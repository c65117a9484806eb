"""The groupwise loop: a temporal model predicts every frame, and frames move to meet it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.motion.band import Frames
from petsubspace.motion.equations import Equations, block_weights
from petsubspace.motion.predictors.prediction import Predictor
from petsubspace.motion.sample_grid import SampleGrid

MOST_ROUNDS = 20

_LONGEST_STEP = 2.0  # mm; the linear model of the images holds no further
_SETTLED = 0.02  # mm; a step is negligible below this,
# or below this share of the frame's standard error, times the root of the number of frames. The
# more frames a scan is cut into, the more of them share in each pose once poses are pooled.
_SETTLED_SHARE = 0.06
_UNSETTLED = 3.0  # times a negligible step; the loop ends when their RMS over frames is 1
_MOST_STRETCH = 2.0  # times the proposed step


@dataclass(frozen=True, eq=False)
class Alignment:
    """Transforms, and what the data say of the grid's six scaled parameters.

    ``errors`` (frames, 6) are a frame's standard errors in mm, were the others exact.
    ``information`` (6, frames, frames) is each parameter's inverse covariance between frames.
    A method without a model has NaN for both.
    """

    transforms: Floats
    errors: Floats
    information: Floats
    converged: Bools
    rounds: int


def align_to_model(
    frames: Frames,
    grid: SampleGrid,
    transforms: Floats,
    predictor: Predictor,
    progress: Callable[[str], None],
) -> Alignment:
    """Alternate between fitting the model and one Gauss-Newton step for all frames together.

    Args:
        frames: In the model's band.
        grid: The points at which they are compared.
        transforms: Where the search starts, (frames, 4, 4).
        predictor: The temporal model.
        progress: Called with a line for each round.
    """
    places = np.array([grid.points[block].mean(0) for block in grid.blocks])
    weights: Floats = np.ones(len(places))
    steps: Floats = np.zeros((len(frames), 6))
    earlier = steps
    for rounds in range(1, MOST_ROUNDS + 1):
        values, seen = frames.sample_all(transforms, grid)
        model = predictor.predict(values, seen, grid)
        equations = Equations.of(model, values, seen, grid)
        del values, seen
        solution = equations.solve(weights)
        if predictor.robust:
            path = _path(transforms, solution.errors, frames.runs, grid)
            weights = block_weights(equations, solution, path, places)
            solution = equations.solve(weights)
        proposed, errors, information, _ = solution
        # What all frames share would only move the reference space.
        proposed = proposed - np.average(proposed, axis=0, weights=1 / (errors**2).sum(1))
        steps, earlier = _rescaled(proposed, earlier, steps), proposed
        transforms = grid.stepped(transforms, steps)
        share = _SETTLED_SHARE * np.sqrt(len(frames))
        negligible = np.maximum(_SETTLED, share * np.linalg.norm(errors, axis=1))
        sizes = np.linalg.norm(proposed, axis=1) / negligible
        converged = sizes < _UNSETTLED
        progress(f"round {rounds}: {converged.sum()} of {len(frames)} frames have settled")
        if np.mean(sizes**2) < 1:
            break
    return Alignment(transforms, errors, information, converged, rounds)


def relative_residuals(
    frames: Frames, grid: SampleGrid, transforms: Floats, predictor: Predictor
) -> Floats:
    """Each frame's RMS distance from its prediction over its own RMS.

    Args:
        frames: In any band.
        grid: The points at which they are compared.
        transforms: Those that align them, (frames, 4, 4).
        predictor: The temporal model.

    Returns:
        (2, frames), for the unmoved frames and the aligned ones.
    """
    values, seen = frames.sample_all(transforms, grid)
    model = predictor.predict(values, seen, grid)
    residuals = np.full((2, len(frames)), np.nan)
    for position, own_share in enumerate(model.own_share()):
        aligned = values[position]
        from_others = aligned - (aligned - model.frame(position)) / (1 - own_share)
        unmoved, unmoved_seen = frames.sample(position, np.eye(4), grid)
        weights = unmoved_seen * seen[position] * (model.weights > 0)
        if size := weights @ aligned**2:
            residuals[:, position] = (np.array([unmoved, aligned]) - from_others) ** 2 @ weights
            residuals[:, position] /= size
    return np.sqrt(residuals)


def _path(transforms: Floats, errors: Floats, runs: Ints, grid: SampleGrid) -> Floats:
    """Each frame's scaled parameters from the mean pose of its run, whose own map corrected it."""
    path = grid.parameters(np.linalg.inv(transforms[np.searchsorted(runs, runs)]) @ transforms)
    weights = (runs[:, None] == runs) / (errors**2).sum(1)
    return path - weights @ path / weights.sum(1, keepdims=True)


def _rescaled(proposed: Floats, earlier: Floats, taken: Floats) -> Floats:
    """The proposed steps, corrected by how much of the ``earlier`` proposal the ``taken`` met.

    Noise in the maps makes the equations too stiff for a faint frame, and far from the optimum
    they can be too slack.
    """
    size = (taken**2).sum(1)
    met = (((earlier - proposed) * taken).sum(1) + _SETTLED**2) / (size + _SETTLED**2)
    too_long = np.linalg.norm(proposed, axis=1) / _LONGEST_STEP
    return proposed / np.maximum(np.maximum(met, too_long), 1 / _MOST_STRETCH)[:, None]
