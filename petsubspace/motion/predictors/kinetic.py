"""The published temporal models: basis pursuit on a reference tissue, and spectral analysis."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.solvers import basis_pursuit as pursuit
from petsubspace.kinetics.solvers.basis import RATES, reference_basis, spectral_basis
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.band import Band
from petsubspace.motion.predictors.prediction import Prediction
from petsubspace.motion.sample_grid import SampleGrid

_NOISE_ONLY = 0.1  # a point below this share of the bright ones holds mainly noise
_REFERENCE_SHARE = 0.1  # of the bright points
_VALIDATION_CURVES = 150
_CHUNK = 4096  # curves fitted at a time, which bounds the memory for long series
_TERMS = 8  # of the fitted series' singular vectors; the rest are far below the noise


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
        coefficients = np.zeros((len(grid), basis.shape[1]))
        for points in np.array_split(np.flatnonzero(fitted), len(grid) // _CHUNK + 1):
            coefficients[points] = pursuit.basis_pursuit(
                curves_at(points), basis, 1 / variance, self._mu, positive=self._positive
            )

        curves, maps = _compressed(basis, coefficients, variance)
        weights = (signal * grid.interior(fitted.astype(np.float32))).astype(np.float32)
        return Prediction(curves, maps, variance, weights)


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


def _compressed(basis: Floats, coefficients: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Reduce the fitted series to a few curves and maps, which are cheaper to differentiate."""
    scale = np.sqrt(variance)[:, None]
    frame_axes, triangle = np.linalg.qr(basis / scale)
    maps = triangle @ coefficients.T
    leading = np.linalg.eigh(maps @ maps.T)[1][:, -_TERMS:]
    return scale * frame_axes @ leading, (leading.T @ maps).astype(np.float32)
