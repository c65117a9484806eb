"""Denoise voxel curves by local principal component analysis along time.

First, every curve is projected on a few temporal components that the whole brain shares
(`Components`). Then the coefficients are filtered locally (`denoise`).

Near any point, a brain's curves vary in only one or two ways: more or less grey matter, more or
less of a nucleus. Each voxel keeps its own departure from its neighbourhood's mean curve along the
directions in which that neighbourhood varies more than noise would, and loses the rest. So an edge
or a lesion, which is such a direction, is not blurred.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.factors import factor_analysis, unpredictable_variance
from petsubspace.imaging.lattice import (
    Lattice,
    Where,
    chunks,
    extent,
    relative_size,
    sample_curves,
)
from petsubspace.kinetics.curves import Curves, Noise
from petsubspace.kinetics.solvers.basis import fed_by_tissue
from petsubspace.kinetics.timing import FrameTiming

# Grey and white matter, binding and blood: what the bulk of a brain shows above its noise.
DATA_COMPONENTS = 4
# Further components span any compartmental curve, so that a lesion is kept even if it is too small
# to shape the data's own components.
COMPONENTS = 8
WASHOUT_RATES = np.geomspace(0.002, 1.0, 16) / 60  # per second, of those compartmental curves
# No frame counts as more precise than this many times what its duration suggests.
MAX_EXTRA_PRECISION = 50
# Noise-free data are given this noise, as a share of the brightest frame.
MIN_NOISE = 1e-4
# A direction in which the sample shows no signal may still hold this much, in noise variances.
MIN_SIGNAL_VARIANCE = 0.01

# A neighbourhood's half-width: it holds a few tissues, and some dozens of independent samples.
WINDOW_MM = 8.0
# Fewer voxels than this along each half-width cannot show a covariance, however large they are.
MIN_WINDOW_VOXELS = 2.0
# Gaussian-smoothed noise has this many more independent samples of a variance than of a mean.
VARIANCE_SAMPLES_PER_MEAN_SAMPLE = 2**1.5
# A direction is kept once its variance passes the noise's limit by this share.
RAMP = 0.5
# The share of a Wiener filter's shrinkage that is applied. All of it would give the least error,
# but would pull small nuclei towards their surroundings.
SHRINKAGE = 0.5
MIN_LOCAL_NOISE = 0.05  # of the brain's noise variance
TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Components:
    """A brain's temporal components. A voxel's curve is about ``coefficients @ curves``."""

    noise: Floats  # (frames,): each frame's noise SD, over the brain
    axes: Floats  # (components, frames): orthonormal, once frames are divided by their noise
    mean: Floats  # (components,): the brain's coefficients
    signal: Floats  # (components, components): their covariance, less the noise

    @classmethod
    def of(cls, series: Floats, mask: Bools, timing: FrameTiming) -> Self:
        """Estimate the components from a sample of the brain. The arguments are as in `denoise`."""
        sample = sample_curves(series, mask)
        seen = np.isfinite(sample)
        sample = sample[seen.all(1)].astype(float)
        if len(sample) <= 2 * len(timing):
            raise NoResultError(
                f"Only {len(sample)} brain voxels hold a value in every frame, which is too few. "
                f"Frame {seen.sum(0).argmin() + 1} has the fewest."
            )
        mean, covariance = sample.mean(0), np.cov(sample.T)
        from_data = int(np.clip(len(timing) // 3, 1, DATA_COMPONENTS))
        noise = _frame_noise(mean, covariance, timing, from_data)
        white_mean, covariance = mean / noise, covariance / np.outer(noise, noise)

        axes = np.linalg.eigh(covariance + np.outer(white_mean, white_mean))[1].T[::-1][:from_data]
        others = fed_by_tissue(mean, timing, WASHOUT_RATES) / noise
        others /= np.linalg.norm(others, axis=1, keepdims=True)
        spare = np.linalg.svd(axes)[2][from_data:]
        count = min(COMPONENTS, 2 * len(timing) // 3) - from_data
        axes = np.vstack([axes, np.linalg.svd(others @ spare.T)[2][:count] @ spare])

        variances, directions = np.linalg.eigh(axes @ covariance @ axes.T)
        signal = directions * np.maximum(variances - 1, MIN_SIGNAL_VARIANCE) @ directions.T
        return cls(noise, axes, axes @ white_mean, signal)

    @cached_property
    def curves(self) -> Floats:
        """The components (components, frames), in the unit of the series."""
        return self.axes * self.noise

    def posterior(self, seen: Bools) -> Floats:
        """The coefficients' covariance (n, components, components), given the frames ``seen``.

        ``seen`` is (n, frames). Few of its rows differ, so each is solved once.
        """
        patterns, which = np.unique(seen, axis=0, return_inverse=True)
        information = (self.axes * patterns[:, None]) @ self.axes.T
        return np.linalg.inv(np.linalg.inv(self.signal) + information)[which]

    def project(self, curves: Floats) -> tuple[Floats, Floats, Bools]:
        """Project ``curves`` (n, frames) on the components. Gaps take their expected value.

        Returns:
            The coefficients (n, components), the residuals (n, frames) in noise SDs, and which
            frames saw each curve.
        """
        white = (curves / self.noise).astype(np.float32)
        seen = np.isfinite(white)
        gappy = np.flatnonzero(~seen.all(1))
        deviation = np.where(seen[gappy], white[gappy] - self.mean @ self.axes, 0) @ self.axes.T
        expected = self.mean + np.einsum("nij,nj->ni", self.posterior(seen[gappy]), deviation)
        white[gappy] = np.where(seen[gappy], white[gappy], expected @ self.axes)

        axes = self.axes.astype(np.float32)
        coefficients = white @ axes.T
        return coefficients, white - coefficients @ axes, seen


def _frame_noise(mean: Floats, covariance: Floats, timing: FrameTiming, factors: int) -> Floats:
    """Estimate each frame's noise SD by factor analysis, which holds for spatially smooth noise."""
    least = MIN_NOISE**2 * (mean**2 + np.diag(covariance)).max()
    covariance = covariance + least * np.eye(len(mean))
    variance = unpredictable_variance(covariance)
    typical = np.median(variance * timing.weights) / timing.weights
    floor = np.maximum(variance / 2, typical / MAX_EXTRA_PRECISION)
    return np.sqrt(factor_analysis(covariance, factors, np.maximum(variance, floor), floor)[1])


@dataclass(frozen=True, eq=False)
class Denoised:
    """The curves of a mask's voxels, in the order of `lattice.chunks`, and their errors."""

    mask: Bools
    timing: FrameTiming
    components: Components
    coefficients: Floats  # (voxels, components)
    lattice: Lattice
    errors: Floats  # (nodes, components**2): the covariance of the coefficients' errors
    typical_error: Floats  # (components, components): its mean over the mask
    seen: Bools  # (voxels, frames)

    def chunks(self) -> Iterator[Curves]:
        """The curves, a few thousand at a time, each lot with its noise."""
        curves, usable = self.components.curves, np.ones(len(self.timing), bool)
        for rows, where in chunks(self.mask):
            noise = Noise(True, partial(self._variance, rows, where), self.components.mean @ curves)
            yield Curves(self.coefficients[rows] @ curves, self.timing, usable, noise)

    def _variance(self, rows: slice, where: Where, gradient: Floats) -> Floats:
        """Propagate the errors to a measure, from its ``gradient`` (voxels, frames)."""
        gradient = (gradient @ self.components.curves.T).astype(np.float32)
        count = gradient.shape[1]
        errors = (self.lattice.windows(where) @ self.errors).reshape(-1, count, count)
        # Gaps add what the posterior lacks of that of a complete curve.
        seen, posterior = self.seen[rows], self.components.posterior
        gappy = ~seen.all(1)
        errors[gappy] += posterior(seen[gappy]) - posterior(np.ones_like(seen[:1]))
        pulled = np.einsum("nij,nj->ni", errors, gradient)
        # In single precision, the variance of a curve without washout overflows.
        return np.maximum(np.vecdot(pulled, gradient, dtype=float), 0)


def denoise(series: Floats, mask: Bools, voxel_size: Floats, timing: FrameTiming) -> Denoised:
    """Denoise a brain's curves, and fill the frames that did not see them.

    Args:
        series: (x, y, z, frames), in any unit, with NaN where a frame did not see a voxel.
        mask: (x, y, z): the brain.
        voxel_size: (3,), in mm.
        timing: The frames, in seconds since injection.
    """
    components = Components.of(series, mask, timing)
    count, size = len(components.axes), int(mask.sum())
    window = WINDOW_MM * relative_size(mask, voxel_size) / voxel_size
    lattice = Lattice.over(*extent(mask), np.maximum(window, MIN_WINDOW_VOXELS))
    sums = np.zeros((np.prod(lattice.shape), 3 + count + count**2 + len(timing)))
    coefficients, seen = np.empty((size, count), np.float32), np.empty((size, len(timing)), bool)
    centre = components.mean.astype(np.float32)
    for rows, where in chunks(mask):
        coefficients[rows], residuals, seen[rows] = components.project(series[where])
        sums += _window_sums(lattice.windows(where).T, coefficients[rows] - centre, residuals)

    filters, offsets, errors = _filters(sums, count)
    for rows, where in chunks(mask):
        windows = lattice.windows(where)
        local = (windows @ filters).reshape(-1, count, count)
        kept = np.einsum("nij,nj->ni", local, coefficients[rows] - centre)
        coefficients[rows] = centre + kept + windows @ offsets
    typical = (sums[:, 0] @ errors).reshape(count, count) / size
    return Denoised(mask, timing, components, coefficients, lattice, errors, typical, seen)


def _window_sums(windows: sparse.csc_array, coefficients: Floats, residuals: Floats) -> Floats:
    """Sum some voxels in each node's window, in the order in which `_filters` reads the columns."""
    ones, coefficients = np.ones(len(coefficients)), coefficients.astype(float)
    products = (coefficients[:, :, None] * coefficients[:, None]).reshape(len(ones), -1)
    parts = ones, (residuals**2).sum(1), coefficients, products, residuals
    return np.column_stack([*(windows @ part for part in parts), windows.power(2) @ ones])


def _filters(sums: Floats, count: int) -> list[Floats]:
    """Compute each node's filter matrix, offset and error covariance, all flattened."""
    weight, squared_residual, squared_weight = sums[:, 0].clip(TINY), sums[:, 1], sums[:, -1]
    first, second, residual = np.split(sums[:, 2:-1], [count, count + count**2], 1)
    mean = first / weight[:, None]
    covariance = second.reshape(-1, count, count) / weight[:, None, None]
    covariance -= mean[:, :, None] * mean[:, None]

    # The residuals are pure noise: they show its local level, and how far it is correlated.
    average = max(squared_residual.sum() / weight.sum(), TINY)
    noise = np.maximum(squared_residual / weight / average, MIN_LOCAL_NOISE)
    voxels = weight**2 / np.maximum(squared_weight, TINY**2)
    in_means = (residual**2).sum(1) / weight / noise / average
    voxels_per_sample = max(in_means.sum() / (weight / np.maximum(voxels, 1)).sum(), 1)
    mean_error = np.minimum(voxels_per_sample / np.maximum(voxels, 1), 1)
    samples = voxels / max(voxels_per_sample / VARIANCE_SAMPLES_PER_MEAN_SAMPLE, 1)
    aspect = (count / np.maximum(samples, 1))[:, None]

    variances, directions = np.linalg.eigh(covariance / noise[:, None, None])
    noise_limit = (1 + np.sqrt(aspect)) ** 2  # Marchenko and Pastur's
    gain = np.clip((variances / noise_limit - 1) / RAMP, 0, 1)
    gain *= 1 - SHRINKAGE / np.maximum(variances, 1)
    filters = directions * gain[:, None] @ directions.mT
    lost = np.eye(count) - filters
    errors = noise[:, None, None] * (filters + mean_error[:, None, None] * lost)
    offsets = np.einsum("nij,nj->ni", lost, mean)
    return [each.reshape(len(mean), -1).astype(np.float32) for each in (filters, offsets, errors)]
