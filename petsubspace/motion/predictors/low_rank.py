"""The default temporal model: a few curves learnt from the data, shared by all voxels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.imaging.factors import factor_analysis, unpredictable_variance
from petsubspace.motion.band import FINEST_SPACING, Band, FilteredFrames
from petsubspace.motion.predictors.prediction import Prediction
from petsubspace.motion.sample_grid import SampleGrid

MOST_TERMS = 6  # three or four carry the kinetics; a term that is not needed fades by itself

_DEGREES_OF_FREEDOM = 3.0  # of Student's t: vessels and hot spots are far from Gaussian
_LEAST_NOISE = 1e-4  # share of a frame's variance, so that noise-free frames have finite weight
_LEAST_PRIOR_WEIGHT = 0.3  # for a term far above the noise
_WEAK_POWER = 0.5  # signal over noise at which a term's prior weight is half-way to its least
# The model's signal over noise, summed over frames and terms, below which its maps are too noisy.
_ENOUGH_POWER = 16.0
_POWER_GROWTH = 4 / 3  # that sum grows with about this power of the background's width
_WIDEST_BACKGROUND = 24.0  # mm; coarser detail is mostly regional contrast


@dataclass(frozen=True, eq=False)
class Factors(Prediction):
    """A factor model, in which the maps have a standard normal prior.

    A slow drift of the head can be mimicked by adding the spatial gradient of one map to another.
    The prior, by which the maps are uncorrelated, rules that out. But it is only roughly true of a
    head: scalp that fills while the cortex beside it clears looks like a shift. So the prior has
    its full weight only for weak terms, and for strong ones the fit to the data decides.
    """

    @cached_property
    def _duals(self) -> Floats:
        """The least-squares weights (frames, terms) that read each map from the frames."""
        return self.curves / self.variance[:, None] / self.power

    @cached_property
    def _prior_weight(self) -> Floats:
        return (_LEAST_PRIOR_WEIGHT * self.power + _WEAK_POWER) / (self.power + _WEAK_POWER)

    def leverage(self) -> Floats:
        return (self.curves * self._duals) @ (self.power / (1 + self.power))

    def precision(self) -> Floats:
        absorbed = self.power * (1 - self._prior_weight / (1 + self.power))
        return np.diag(1 / self.variance) - (self._duals * absorbed) @ self._duals.T

    def gradient_bias(self, overlap: Floats) -> Floats:
        """See `Prediction.gradient_bias`."""
        # The symmetric part is a boundary term of the mask, which no motion can change.
        from_prior = self._prior_weight[:, None, None] * (overlap - overlap.swapaxes(1, 2)) / 2
        pairs = (self._duals[:, :, None] * self.curves[:, None]).reshape(len(self.curves), -1)
        return pairs @ (overlap - from_prior).reshape(len(overlap), -1, 6)


class LowRank:
    """Robust factor analysis of the voxels' curves.

    A point's curve is a mix of a few common curves, plus noise of each frame's own level. Its
    residual in a frame is then, up to a known factor, the error of predicting that frame from
    the others. Smooth background is removed first: a regional change of contrast lives there,
    and would read as a shift.
    """

    band = Band(spacing=FINEST_SPACING, smoothing=4.5, background=6.0, margin=6.0)
    robust = True
    _terms = MOST_TERMS
    _last: tuple[SampleGrid, Factors] | None = None

    def widen_band(self, frames: FilteredFrames, transforms: Floats, grid: SampleGrid) -> bool:
        """Let coarser detail into `band` if the fine detail is too faint, and say whether it was.

        Fine detail is misled least by changes of contrast and by the attenuation map. But a scan
        with few counts or a poor resolution has little of it above the noise.

        Args:
            frames: In the present band.
            transforms: Those that align them roughly, (frames, 4, 4).
            grid: The points at which they are compared.
        """
        power = self.predict(*frames.sample_all(transforms, grid), grid).power.sum()
        if power >= _ENOUGH_POWER:
            return False
        width = self.band.background * (_ENOUGH_POWER / power) ** (1 / _POWER_GROWTH)
        self.band = replace(self.band, background=min(float(width), _WIDEST_BACKGROUND))
        self._last = None
        return True

    def predict(self, values: Floats, seen: Floats, grid: SampleGrid) -> Factors:
        """Fit the factor model, starting from the last round's. See `Predictor.predict`."""
        self._terms = min(MOST_TERMS, max((len(values) - 1) // 2, 1))
        last = self._last[1] if self._last and self._last[0] is grid else None
        covariance = _covariance(values, seen, last)
        total = np.diag(covariance)
        floor = _LEAST_NOISE * np.maximum(total, 1e-8 * total.max())
        start = last.variance if last else unpredictable_variance(covariance + np.diag(floor))
        curves, variance = factor_analysis(covariance, self._terms, start, floor)

        whitened = (curves / variance[:, None]).astype(np.float32)
        known = seen * values
        projection = whitened.T @ known
        maps = _posterior_maps(projection, whitened, curves.astype(np.float32), seen)
        known *= values
        distance = (1 / variance).astype(np.float32) @ known - (projection * maps).sum(0)
        weights = (_DEGREES_OF_FREEDOM + seen.sum(0)) / (
            _DEGREES_OF_FREEDOM + np.maximum(distance, 0)
        )
        self._last = grid, Factors(curves, maps, variance, weights / weights.mean())
        return self._last[1]

    def describe(self) -> tuple[str, dict[str, object]]:
        phrase = f"a robust rank-{self._terms} factor model of the other frames"
        return phrase, {"Rank": self._terms}


def _covariance(values: Floats, seen: Floats, last: Prediction | None) -> Floats:
    """Second moments between frames, mostly from the points that nearly all of them saw."""
    coverage = seen.mean(0)
    weights = (coverage / coverage.max()) ** 4 * (last.weights if last else 1)
    root = np.sqrt(weights / weights.sum())
    filled = np.empty_like(values)
    for position, share in enumerate(seen):
        guess = last.frame(position) if last else 0
        filled[position] = root * (guess + np.sqrt(share) * (values[position] - guess))
    return (filled @ filled.T).astype(float)


def _posterior_maps(projection: Floats, whitened: Floats, curves: Floats, seen: Floats) -> Floats:
    """The maps' posterior means, at each point from the frames that saw it."""
    terms = len(projection)
    maps = projection / (1 + (whitened * curves).sum(0))[:, None]
    partly = np.flatnonzero(seen.min(0) < 1)
    outer = (whitened[:, :, None] * curves[:, None]).reshape(len(seen), -1)
    normal = (seen[:, partly].T @ outer).reshape(-1, terms, terms) + np.eye(terms)
    maps[:, partly] = np.linalg.solve(normal, projection.T[partly, :, None])[..., 0].T
    return maps
