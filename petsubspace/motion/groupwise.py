"""The groupwise loop: a temporal model predicts every frame, and frames move to meet it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import linalg

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.motion.frames import Band, Frames
from petsubspace.motion.grid import Grid

MOST_ROUNDS = 20

_LONGEST_STEP = 2.0  # mm; the linear model of the images holds no further
_SETTLED = 0.02  # mm; a step is negligible below this,
_SETTLED_SHARE = 0.2  # or below this share of the frame's standard error
_BLOCK = 25.0  # mm; noise is independent between cubes of this size


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model of the aligned frames: ``curves`` (frames, terms) times ``maps`` (terms, points).

    ``variance`` is each frame's noise, and ``weights`` say how much each point counts.
    ``precision`` (frames, frames) is the inverse covariance of a point's curve. Its off-diagonal
    part tells the loop how a frame's prediction follows when the other frames move.
    """

    curves: Floats
    maps: Floats
    variance: Floats
    precision: Floats
    weights: Floats


class Predictor(Protocol):
    """A temporal model, with the detail that it works on and the spacing of its points in mm."""

    band: Band
    spacing: float

    def predict(self, values: Floats, seen: Floats, grid: Grid) -> Prediction:
        """Fit the aligned frames (frames, points), each value counting as far as it was seen."""

    def describe(self) -> tuple[str, dict[str, object]]:
        """A phrase that names the model as it last ran, and its settings."""


@dataclass(frozen=True, eq=False)
class Alignment:
    """Transforms, and standard errors (frames, 6) of the grid's scaled parameters in mm."""

    transforms: Floats
    errors: Floats
    converged: Bools
    rounds: int


def align_to_model(
    frames: Frames,
    grid: Grid,
    transforms: Floats,
    predictor: Predictor,
    progress: Callable[[str], None],
) -> Alignment:
    """Alternate between fitting the model and one Gauss-Newton step for all frames together."""
    blocks = grid.blocks(_BLOCK)
    for rounds in range(1, MOST_ROUNDS + 1):
        steps, errors = _gauss_newton(frames, grid, transforms, predictor, blocks)
        # Moving all frames alike changes nothing but the reference space.
        steps -= np.average(steps, axis=0, weights=1 / (errors**2).sum(1))
        lengths = np.linalg.norm(steps, axis=1)
        transforms = grid.stepped(
            transforms, steps / np.maximum(lengths / _LONGEST_STEP, 1)[:, None]
        )
        converged = lengths < np.maximum(_SETTLED, _SETTLED_SHARE * np.linalg.norm(errors, axis=1))
        progress(f"round {rounds}: {converged.sum()} of {len(frames)} frames have settled")
        if converged.all():
            break
    return Alignment(transforms, errors, converged, rounds)


def relative_residuals(
    frames: Frames, grid: Grid, transforms: Floats, predictor: Predictor
) -> Floats:
    """Each frame's RMS distance from its prediction over its own RMS: (unmoved, aligned)."""
    values, seen = frames.sample_all(transforms, grid)
    model = predictor.predict(values, seen, grid)
    # Dividing a residual by this takes the frame out of its own prediction.
    unexplained = model.variance * np.diag(model.precision)
    before, after = np.empty((2, len(frames)))
    for position, aligned in enumerate(values):
        own_fit = model.curves[position] @ model.maps
        predicted = aligned - (aligned - own_fit) / unexplained[position]
        raw, raw_seen = frames.sample(position, np.eye(4), grid)
        weights = raw_seen * seen[position] * (model.weights > 0)
        size = max(weights @ aligned**2, np.finfo(float).tiny)
        before[position] = np.sqrt(weights @ (raw - predicted) ** 2 / size)
        after[position] = np.sqrt(weights @ (aligned - predicted) ** 2 / size)
    return np.array([before, after])


def _gauss_newton(
    frames: Frames, grid: Grid, transforms: Floats, predictor: Predictor, blocks: list[Ints]
) -> tuple[Floats, Floats]:
    """Steps and standard errors (frames, 6).

    The slope is that of the prediction, not of the noisy frame, so the smoothing of noise by
    interpolation does not pull a frame towards half-voxel positions.
    """
    values, seen = frames.sample_all(transforms, grid)
    model = predictor.predict(values, seen, grid)
    count, terms = model.curves.shape
    slopes = np.vstack([grid.jacobian(image) for image in model.maps])
    weighted = slopes * (model.weights * grid.interior(seen.max(0)))
    for position, curve in enumerate(model.curves.astype(np.float32)):
        values[position] -= curve @ model.maps
    values *= seen

    by_term = np.array([values[:, block] @ weighted[:, block].T for block in blocks])
    scaled_curves = model.curves / model.variance[:, None]
    scores = np.einsum("btki,tk->bti", by_term.reshape(-1, count, terms, 6), scaled_curves)

    gram = ((weighted * seen.mean(0)) @ slopes.T).reshape(terms, 6, terms, 6).astype(float)
    hessian = np.einsum("tk,kilj,sl->tisj", model.curves, gram, model.curves, optimize=True)
    hessian *= model.precision[:, None, :, None]
    own = np.arange(count)
    hessian[own, :, own] += 1e-9 * np.einsum("titi->", hessian) / count * np.eye(6)
    own_inverse = np.linalg.inv(hessian[own, :, own])
    factor = linalg.cho_factor(hessian.reshape(6 * count, -1), overwrite_a=True)
    steps = -linalg.cho_solve(factor, scores.sum(0).ravel()).reshape(count, 6)

    # The scatter between blocks allows for correlated noise and for misfit alike.
    pulls = np.einsum("tij,btj->bti", own_inverse, scores - scores.mean(0))
    return steps, np.sqrt((pulls**2).sum(0)) + 1e-6
