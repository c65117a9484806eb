"""Filtered, reduced copies of the frames, which is all that the estimation ever samples."""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Floats, Ints
from petsubspace.motion import rigid, spline
from petsubspace.motion.grid import Grid
from petsubspace.motion.resample import fill_invalid
from petsubspace.motion.threads import map_frames

_FWHM_PER_SIGMA = 2.3548
_MOST_THREADS = 4  # each holds a few full-size frames if there are invalid voxels


@dataclass(frozen=True)
class Band:
    """The detail that is kept, in mm.

    Frames are smoothed by a Gaussian of FWHM ``smoothing`` and stored every ``spacing``. What
    survives further smoothing by ``background`` is subtracted, unless that is 0. Near the edge
    of the field of view a filter has to guess, so trust grows from 0 to 1 over ``margin``.
    """

    spacing: float
    smoothing: float
    background: float = 0.0
    margin: float = 4.0


class Frames:
    """Some frames of a series, limited to a band and ready to be sampled at any pose.

    Filtering, reduction and the spline's prefilter are one product in the cosine transform. The
    stored samples are symmetric about the image's centre, so flips and axis order do not matter.
    """

    def __init__(
        self, series: Floats, affine: Floats, indices: Ints, band: Band, threads: int = 1
    ) -> None:
        self.band, self.threads = band, threads
        native = np.array(series.shape[:3])
        self.extent = native * rigid.voxel_sizes(affine)
        self.shape = np.minimum(native, np.ceil(self.extent / band.spacing - 1e-3).astype(int))
        self.affine = affine @ rescaling(native / self.shape)
        self._forward = [_analysis(*sizes) for sizes in zip(native, self.shape, strict=True)]
        self._backward = [_synthesis(size) for size in self.shape]
        smooth = self._gaussian(band.smoothing)
        gain = smooth * (1 - self._gaussian(band.background)) if band.background else smooth
        near = self._gaussian(band.smoothing + band.margin)

        def reduce(index: int) -> tuple[Floats, Floats | None]:
            frame = series[..., index]
            invalid = ~np.isfinite(frame)
            if not invalid.any():
                return self._filter(frame, gain), None
            return self._filter(fill_invalid(frame, invalid), gain), self._filter(invalid, near)

        self._stored = map_frames(reduce, indices, min(threads, _MOST_THREADS))
        self.means = np.array([stored.mean(dtype=float) for stored, _ in self._stored])

    def __len__(self) -> int:
        return len(self._stored)

    def keep(self, positions: Ints) -> None:
        """Forget all but these frames."""
        self._stored = [self._stored[position] for position in positions]
        self.means = self.means[positions]

    def sample(self, position: int, transform: Floats, grid: Grid) -> tuple[Floats, Floats]:
        """One frame's values at the grid's points, and how well it saw each, from 0 to 1."""
        coefficients, invalid = self._stored[position]
        to_voxels = np.linalg.inv(self.affine) @ transform @ grid.affine
        values = np.empty(len(grid), np.float32)
        spline.interpolate(coefficients, to_voxels, grid.runs, values)
        outside = np.isnan(values)
        values[outside] = 0

        # Trust fades smoothly, since points that drop in and out would keep the loop unsettled.
        to_centred = (to_voxels[:3] * (self.extent / self.shape)[:, None]).astype(np.float32)
        to_centred[:, 3] -= self.extent * (1 - 1 / self.shape) / 2
        offsets = np.abs(to_centred[:, :3] @ grid.indices + to_centred[:, 3:])
        depth = (np.float32(self.extent[:, None] / 2) - offsets).min(0)
        seen = np.clip(depth / np.float32(self.band.margin), 0, 1) ** 2
        if invalid is not None:
            share = np.empty_like(values)
            spline.interpolate(invalid, to_voxels, grid.runs, share)
            seen *= np.clip(1 - 3 * share, 0, 1)
        seen[outside] = 0
        return values, seen

    def sample_all(self, transforms: Floats, grid: Grid) -> tuple[Floats, Floats]:
        """The same for every frame, as two arrays (frames, points)."""
        values, seen = np.empty((2, len(self), len(grid)), np.float32)

        def fill(position: int) -> None:
            values[position], seen[position] = self.sample(position, transforms[position], grid)

        map_frames(fill, range(len(self)), self.threads)
        return values, seen

    def _gaussian(self, fwhm: float) -> Floats:
        """A Gaussian's gain on each cosine, as (z, y, x)."""
        x, y, z = (
            np.exp(-0.5 * (np.pi * np.arange(size) / length * fwhm / _FWHM_PER_SIGMA) ** 2)
            for size, length in zip(self.shape, self.extent, strict=True)
        )
        return (z[:, None, None] * y[:, None] * x).astype(np.float32)

    def _filter(self, frame: np.ndarray, gain: Floats) -> Floats:
        spectrum = _along_axes(self._forward, np.ascontiguousarray(frame.T, np.float32))
        return _along_axes(self._backward, spectrum * gain).T


def rescaling(factors: Floats) -> Floats:
    """From the indices of voxels this many times larger, over the same extent, to the old ones."""
    matrix = np.diag([*factors, 1.0])
    matrix[:3, 3] = (factors - 1) / 2
    return matrix


def _cosines(count: int, positions: Floats, size: int) -> Floats:
    return np.cos(np.pi * np.outer(np.arange(count), positions + 0.5) / size)


def _analysis(native: int, reduced: int) -> Floats:
    """The matrix from samples to the amplitudes of their lowest cosines."""
    matrix = _cosines(reduced, np.arange(float(native)), native) * 2 / native
    matrix[0] /= 2
    return matrix.astype(np.float32)


def _synthesis(size: int) -> Floats:
    """The matrix from amplitudes to padded spline coefficients."""
    spline_gain = (2 + np.cos(np.pi * np.arange(size) / size)) / 3
    positions = np.arange(-spline.PAD, size + spline.PAD, dtype=float)
    return (_cosines(size, positions, size).T / spline_gain).astype(np.float32)


def _along_axes(matrices: list[Floats], volume: Floats) -> Floats:
    """Apply one matrix along each of x, y and z of a volume that is stored as (z, y, x)."""
    x, y, z = matrices
    planes = y @ (volume.reshape(-1, x.shape[1]) @ x.T).reshape(*volume.shape[:2], -1)
    return (z @ planes.reshape(len(planes), -1)).reshape(len(z), len(y), len(x))
