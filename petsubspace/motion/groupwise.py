"""Groupwise registration: a temporal model predicts each frame, which is moved to match it.

Fitting the model and updating the poses alternate until the poses stop changing. Each round's poses
are pooled in time. Pooling only at the end would come too late for a faint frame: by then it has
found a place where its noise happens to match, and it looks as certain there as anywhere.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging import rigid
from petsubspace.motion.band import Band, FilteredFrames
from petsubspace.motion.equations import Equations, edge_filter
from petsubspace.motion.predictors import LowRank, Predictor
from petsubspace.motion.result import smooth_poses
from petsubspace.motion.rough import RoughStart
from petsubspace.motion.sample_grid import SampleGrid

_MOST_ROUNDS = 20

# The rough start can miss half of a large move, which is beyond the reach of fine detail. So a few
# cheap rounds on coarse detail come first, on the rough start's own grid. They begin by doubting
# its noisy poses.
_COARSE = Band(spacing=6.0, smoothing=8.0, background=24.0, margin=6.0)
_DOUBTS = (120.0, 15.0, 0.0, 0.0, 0.0, 0.0)

_TOLERATED_LAG = 0.06  # a block with this lag counts by half
_SETTLED = 0.02  # mm; a shorter step is negligible
# So is a step below this share of the frame's standard error, times the root of the number of
# frames. The more frames there are, the more of them the smoothing in time averages over.
_SETTLED_SHARE = 0.06
_UNSETTLED = 3.0  # a frame whose step is so many times a negligible one has not converged


@dataclass(frozen=True, eq=False)
class Alignment:
    """A method's result for the frames that show the head.

    A method without a model has NaN for ``noise`` and ``errors``, and no ``residuals``.

    Attributes:
        transforms: From the reference space to each frame, (frames, 4, 4).
        noise: A frame's standard error in mm, were the other frames exact, (frames,).
        errors: The same with the lag of parts of the head, (frames,).
        converged: Whether each pose had stopped changing, (frames,).
        rounds: How often the model was fitted.
        description: The method, as in `Motion`.
        settings: Likewise.
        residuals: Before and after the correction, (2, frames).
    """

    transforms: Floats
    noise: Floats
    errors: Floats
    converged: Bools
    rounds: int
    description: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    residuals: Floats | None = None


def align_groupwise(
    rough: RoughStart, predictor: Predictor, pool: bool, progress: Callable[[str], None]
) -> Alignment:
    """Register all frames to the predictions of a temporal model.

    Args:
        rough: The frames, and where the search starts.
        predictor: The temporal model.
        pool: Whether the final poses are smoothed in time.
        progress: Called with a line for each round.
    """
    times = rough.timing.mid[rough.indices]
    frames = rough.filtered(_COARSE, rough.grid)
    coarse = _iterate(frames, rough.grid, rough.transforms, times, LowRank(), progress, _DOUBTS)
    start = coarse.transforms

    grid = rough.grid_at(predictor.band.spacing)
    frames = rough.filtered(predictor.band, grid)
    if isinstance(predictor, LowRank) and predictor.widen_band(frames, start, grid):
        frames = rough.filtered(predictor.band, grid)
    found = _iterate(frames, grid, start, times if pool else None, predictor, progress)
    if not predictor.robust:
        # A kinetic model takes part of a drift for kinetics, which its residuals cannot show.
        disagreement = rigid.mean_distance(found.transforms, start, rough.grid.points)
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
    residuals = _relative_residuals(rough, found.transforms, predictor)
    return replace(found, description=f"{sentence}.", settings=settings, residuals=residuals)


def _iterate(
    frames: FilteredFrames,
    grid: SampleGrid,
    transforms: Floats,
    times: Floats | None,
    predictor: Predictor,
    progress: Callable[[str], None],
    doubts: Sequence[float] = (0.0,) * _MOST_ROUNDS,
) -> Alignment:
    """Alternate between fitting the model and one Gauss-Newton step for all frames together.

    Args:
        frames: In the model's band.
        grid: The points at which they are compared.
        transforms: Where the search starts, (frames, 4, 4).
        times: The frames' middles in seconds, by which poses are pooled. With None, they are not.
        predictor: The temporal model.
        progress: Called with a line for each round.
        doubts: For each round at most, how many times a frame's variance is added to it alone
            before pooling. That doubts a brief excursion more than a move that lasts.
    """
    places = np.array([grid.points[block].mean(0) for block in grid.blocks])
    weights: Floats = np.ones(len(places))
    last_steps = np.zeros((len(frames), 6))
    edges: Floats = np.eye(3, dtype=np.float32)[..., None]
    for rounds, doubt in enumerate(doubts, 1):
        values, seen = frames.sample_all(transforms, grid)
        model = predictor.predict(values, seen, grid)
        if predictor.robust and rounds == 1:
            edges = edge_filter(model, values, seen, grid)
        equations = Equations.of(model, values, seen, grid, edges)
        del values, seen
        solution = equations.solve(weights)
        path = _path(transforms, solution.errors, frames.runs, grid)
        lags = equations.lags(solution, path, places)
        if predictor.robust:
            # A change of contrast gives lags of both signs, which must still cancel.
            weights = 1 / (1 + (lags / _TOLERATED_LAG) ** 2)
            solution = equations.solve(weights)
        steps, errors, covariance, _ = solution
        if times is not None:
            covariance += doubt * np.diag((errors**2).mean(1))
            poses = grid.parameters(grid.compose(transforms, steps))
            pooled = smooth_poses(poses, covariance, times, frames.runs)
            steps = grid.parameters(np.linalg.inv(transforms) @ grid.compose(np.eye(4), pooled))
        # What all frames share would only move the reference space.
        steps = steps - np.average(steps, axis=0, weights=1 / (errors**2).sum(1))
        # A frame that mostly predicts itself overshoots, and would swing ever wider.
        steps[(steps * last_steps).sum(1) < 0] /= 2
        transforms, last_steps = grid.compose(transforms, steps), steps
        noise = np.linalg.norm(errors, axis=1)
        negligible = np.maximum(_SETTLED, _SETTLED_SHARE * np.sqrt(len(frames)) * noise)
        sizes = np.linalg.norm(steps, axis=1) / negligible
        converged = sizes < _UNSETTLED
        progress(f"round {rounds}: {converged.sum()} of {len(frames)} frames have settled")
        if not doubt and np.mean(sizes**2) < 1:
            break
    # Where the parts of the head disagree on how far it went, the whole is in doubt by as much.
    variance = errors**2 + np.mean(lags**2) * path**2
    return Alignment(transforms, noise, np.sqrt(variance.sum(1)), converged, rounds)


def _relative_residuals(rough: RoughStart, transforms: Floats, predictor: Predictor) -> Floats:
    """Compute each frame's RMS difference from its prediction, relative to its own RMS.

    Args:
        rough: On its smooth copies, a residual shows misalignment and not mostly noise.
        transforms: Those that align them, (frames, 4, 4).
        predictor: The temporal model.

    Returns:
        (2, frames), for the unmoved frames and the aligned ones.
    """
    frames, grid = rough.frames, rough.grid
    values, seen = frames.sample_all(transforms, grid)
    model = predictor.predict(values, seen, grid)
    residuals = np.full((2, len(frames)), np.nan)
    for position, leverage in enumerate(model.leverage()):
        aligned = values[position]
        from_others = aligned - (aligned - model.frame(position)) / (1 - leverage)
        unmoved, unmoved_seen = frames.sample(position, np.eye(4), grid)
        weights = unmoved_seen * seen[position] * (model.weights > 0)
        if size := weights @ aligned**2:
            residuals[:, position] = (np.array([unmoved, aligned]) - from_others) ** 2 @ weights
            residuals[:, position] /= size
    return np.sqrt(residuals)


def _path(transforms: Floats, errors: Floats, runs: Ints, grid: SampleGrid) -> Floats:
    """Express each pose relative to the mean of its run, which has its own attenuation map."""
    path = grid.parameters(np.linalg.inv(transforms[np.searchsorted(runs, runs)]) @ transforms)
    weights = (runs[:, None] == runs) / (errors**2).sum(1)
    return path - weights @ path / weights.sum(1, keepdims=True)
