"""The default temporal model: a few curves learnt from the data, shared by all voxels."""

import numpy as np
from scipy import linalg

from petsubspace.arrays import Floats
from petsubspace.motion.frames import Band
from petsubspace.motion.grid import Grid
from petsubspace.motion.groupwise import Prediction

MOST_TERMS = 4  # delivery, binding, blood, and one to spare; a term that is not needed fades

_TAIL = 8.0  # degrees of freedom of Student's t: vessels and hot spots are far from Gaussian
_LEAST_NOISE = 1e-4  # share of a frame's variance, so that noise-free frames have finite weight
_FACTOR_STEPS = 15


class LowRank:
    """Robust factor analysis of the voxels' curves.

    A point's curve is a mix of a few common curves, plus noise of each frame's own level. Its
    residual in a frame is then, up to a known factor, the error of predicting that frame from
    the others. Smooth background is removed first: a regional change of contrast lives there,
    and would read as a shift.
    """

    band = Band(spacing=3.0, smoothing=4.5, background=20.0, margin=6.0)
    spacing = 3.5

    def __init__(self) -> None:
        self._last: tuple[Grid, Prediction] | None = None
        self._terms = MOST_TERMS

    def predict(self, values: Floats, seen: Floats, grid: Grid) -> Prediction:
        count = len(values)
        self._terms = terms = min(MOST_TERMS, max((count - 1) // 2, 1))
        last = self._last[1] if self._last and self._last[0] is grid else None
        covariance = _covariance(values, seen, last)
        curves, variance = _factors(covariance, terms, last.variance if last else None)

        whitened = (curves / variance[:, None]).astype(np.float32)
        outer = (whitened[:, :, None] * curves[:, None].astype(np.float32)).reshape(count, -1)
        normal = (seen.T @ outer).reshape(-1, terms, terms) + np.eye(terms, dtype=np.float32)
        known = seen * values
        projection = known.T @ whitened
        maps = np.linalg.solve(normal, projection[..., None])[..., 0]

        known *= values
        distance = (1 / variance).astype(np.float32) @ known - (projection * maps).sum(1)
        weights = (_TAIL + seen.sum(0)) / (_TAIL + np.maximum(distance, 0))
        precision = np.linalg.inv(curves @ curves.T + np.diag(variance))
        prediction = Prediction(
            curves, maps.T.copy(), variance, precision, weights / weights.mean()
        )
        self._last = grid, prediction
        return prediction

    def describe(self) -> tuple[str, dict[str, object]]:
        phrase = f"a robust rank-{self._terms} factor model of the other frames"
        return phrase, {"Rank": self._terms}


def _covariance(values: Floats, seen: Floats, last: Prediction | None) -> Floats:
    """Second moments between frames, over the points that nearly all of them saw."""
    coverage = seen.mean(0)
    weights = (coverage / coverage.max()) ** 4 * (last.weights if last else 1)
    filled = values * np.sqrt(seen)
    if last:
        for position, curve in enumerate(last.curves.astype(np.float32)):
            filled[position] += (1 - np.sqrt(seen[position])) * (curve @ last.maps)
    filled *= np.sqrt(weights / weights.sum())
    return (filled @ filled.T).astype(float)


def _factors(covariance: Floats, terms: int, variance: Floats | None) -> tuple[Floats, Floats]:
    """Maximum-likelihood curves (frames, terms) and noise variances, by fixed-point steps."""
    total = np.diag(covariance)
    floor = _LEAST_NOISE * total
    if variance is None:
        variance = 1 / np.diag(np.linalg.inv(covariance + np.diag(floor)))
    largest = (len(total) - terms, len(total) - 1)
    for _ in range(_FACTOR_STEPS):
        scale = np.sqrt(variance)
        power, axes = linalg.eigh(covariance / np.outer(scale, scale), subset_by_index=largest)
        curves = scale[:, None] * axes * np.sqrt(np.maximum(power - 1, 1e-6))
        variance, before = np.maximum(total - (curves**2).sum(1), floor), variance
        if np.allclose(variance, before, rtol=1e-3, atol=0):
            break
    return curves, variance
