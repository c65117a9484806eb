"""The temporal models that predict a frame from the others."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.factors import factor_analysis, unpredictable_variance
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.solvers import basis_pursuit as pursuit
from petsubspace.kinetics.solvers.basis import RATES, reference_basis, spectral_basis
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.band import FINEST_SPACING, Band, FilteredFrames
from petsubspace.motion.sample_grid import SampleGrid


@dataclass(frozen=True, eq=False)
class Prediction:
    """The aligned frames, modelled as ``curves`` (frames, terms) times ``maps`` (terms, points).

    ``variance`` (frames,) is each frame's noise, and ``weights`` (points,) say how much each point
    counts. This class treats the prediction as a fixed target. A model whose prediction follows the
    frames as they move overrides the methods.
    """

    curves: Floats
    maps: Floats
    variance: Floats
    weights: Floats

    @cached_property
    def power(self) -> Floats:
        """Each term's signal over noise, summed over the frames, if its map has a variance of 1."""
        return (self.curves**2 / self.variance[:, None]).sum(0)

    def frame(self, position: int) -> Floats:
        """The predicted values (points,) of the frame at ``position``."""
        return self.curves[position].astype(np.float32) @ self.maps

    def leverage(self) -> Floats:
        """Return the weight (frames,) that each frame has in its own prediction."""
        return np.zeros(len(self.variance))

    def precision(self) -> Floats:
        """Return the derivative (frames, frames) of residual over variance, by each frame."""
        return np.diag(1 / self.variance)

    def gradient_bias(self, overlap: Floats) -> Floats:
        """Return the part (blocks, frames, 6) of the cost's gradient that is not due to motion.

        ``overlap`` (blocks, terms, terms, 6) is each map's product with each map's derivatives.
        """
        return np.zeros((len(overlap), len(self.variance), 6))


class Predictor(Protocol):
    """A temporal model, which predicts the aligned frames.

    Attributes:
        band: The spatial filter that the frames go through first.
        robust: Whether noise in the model's gradients, and parts of the image that do not follow
            the head, count less. In the published methods they do not.
    """

    band: Band
    robust: bool

    def predict(self, values: Floats, seen: Floats, grid: SampleGrid) -> Prediction:
        """Fit ``values`` (frames, points) on ``grid``. Each counts by ``seen``, from 0 to 1."""

    def describe(self) -> tuple[str, dict[str, object]]:
        """A phrase that names the model as it last ran, and its settings."""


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


_NOISE_ONLY = 0.1  # a point below this share of the bright ones holds mainly noise
_REFERENCE_SHARE = 0.1  # of the bright points
_VALIDATION_CURVES = 150
_CHUNK = 4096  # curves fitted at a time, which bounds the memory for long series


@dataclass(eq=False)
class _KineticModel(ABC):
    """Fits every point's curve on a kinetic basis, with a variance that follows the activity."""

    timing: FrameTiming

    band = Band(spacing=4.5, smoothing=6.0)
    robust = False
    # Spectral analysis is basis pursuit without a penalty, and with no negative coefficient.
    _mu, _positive, _cross_validate = 0.0, False, False

    @abstractmethod
    def _basis(self, values: Floats, seen: Floats, grid: SampleGrid, activity: Floats) -> Floats:
        """Return the basis functions (frames, functions) for this round's aligned frames."""

    def predict(self, values: Floats, seen: Floats, grid: SampleGrid) -> Prediction:
        """Fit every point's curve, as `Predictor.predict` describes."""
        frame_weights = self.timing.weights.astype(np.float32)
        activity = frame_weights @ (values * seen) / np.maximum(frame_weights @ seen, 1e-6)
        bright = np.quantile(activity, 0.9)
        fitted = (seen > 0.5).mean(0) > 0.5
        signal = fitted * np.clip(activity / (_NOISE_ONLY * bright) - 1, 0, 1)
        level = (values * seen) @ signal / np.maximum(seen @ signal, 1e-6)
        variance = np.maximum(level, 1e-3 * level.max()).astype(float) / self.timing.weights
        basis = self._basis(values, seen, grid, activity * fitted)

        def curves_at(points: Ints) -> Floats:
            return np.where(seen[:, points] > 0.5, values[:, points], np.nan).T

        if self._cross_validate:
            by_activity = np.flatnonzero(signal)[np.argsort(activity[signal > 0])]
            sample = by_activity[:: max(len(by_activity) // _VALIDATION_CURVES, 1)]
            losses = pursuit.cross_validation_losses(curves_at(sample), basis, 1 / variance)
            self._mu = float(pursuit.MU_GRID[losses.argmin()])
        maps = np.zeros((basis.shape[1], len(grid)), np.float32)
        for points in np.array_split(np.flatnonzero(fitted), len(grid) // _CHUNK + 1):
            maps[:, points] = pursuit.basis_pursuit(
                curves_at(points), basis, 1 / variance, self._mu, positive=self._positive
            ).T
        weights = (signal * grid.interior(fitted.astype(np.float32))).astype(np.float32)
        return Prediction(basis, maps, variance, weights)


@dataclass(eq=False)
class BasisPursuit(_KineticModel):
    """Basis pursuit on a reference tissue's curve: the GIR_BP of Jiao et al.

    The reference curve is taken afresh from each round's aligned frames. ``reference`` is a mask in
    the reference space, and ``affine`` is its grid's. Without one, the reference is the bright
    tissue that clears first.
    """

    reference: Bools | None
    affine: Floats
    mu: float | Literal["loocv"]

    def __post_init__(self) -> None:
        self._cross_validate = self.mu == "loocv"
        self._mu = pursuit.DEFAULT_MU if self.mu == "loocv" else float(self.mu)

    def describe(self) -> tuple[str, dict[str, object]]:
        given = self.reference is not None
        source = "the given reference region" if given else "the tissue that clears first"
        phrase = f"basis pursuit denoising (mu = {self._mu:.2g}) with {source} as its input"
        return phrase, {
            "Mu": self._mu,
            "MuChosenBy": "cross-validation" if self._cross_validate else "fixed",
            "BasisFunctions": len(RATES) + 1,
            "ReferenceTissue": "given" if given else "image",
        }

    def _basis(self, values: Floats, seen: Floats, grid: SampleGrid, activity: Floats) -> Floats:
        if self.reference is None:
            share = self._first_to_clear(values, seen, activity)
        else:
            to_mask = np.linalg.inv(self.affine) @ grid.affine
            volume = ndimage.affine_transform(
                self.reference, to_mask, output_shape=grid.mask.shape, order=1, output=np.float32
            )
            share = grid.from_volume(volume)
        coverage = seen @ share
        if not coverage.any():
            raise NoResultError("The reference region lies outside the imaged part of the head.")
        known = coverage > 0
        means = ((values * seen) @ share)[known] / coverage[known]
        curve = np.interp(self.timing.mid, self.timing.mid[known], means)
        return reference_basis(curve, self.timing)

    def _first_to_clear(self, values: Floats, seen: Floats, activity: Floats) -> Floats:
        """Select the bright points whose curves have the earliest mean time."""
        coverage = seen.mean(0)
        bright = (activity >= 0.5 * np.quantile(activity, 0.9)) & (coverage >= np.median(coverage))
        area = np.maximum(values[:, bright].T * self.timing.duration, 1e-12)
        mean_time = area @ self.timing.mid / area.sum(1)
        share = np.zeros(len(activity), np.float32)
        share[bright] = mean_time <= np.quantile(mean_time, _REFERENCE_SHARE)
        return share


@dataclass(eq=False)
class Spectral(_KineticModel):
    """Non-negative least squares on a basis from the measured plasma: Jiao et al.'s GIR_SA."""

    plasma: Plasma

    _positive = True

    def describe(self) -> tuple[str, dict[str, object]]:
        phrase = "spectral analysis with the measured plasma as its input"
        return phrase, {"BasisFunctions": len(RATES) + 1}

    def _basis(self, values: Floats, seen: Floats, grid: SampleGrid, activity: Floats) -> Floats:
        return spectral_basis(self.plasma, self.timing)
