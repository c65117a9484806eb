"""Band-pass filter and downsample the frames, and sample them at any pose of the head.

Motion is estimated from these copies alone. They hold less noise than the raw frames, and take
little memory. The raw frames are read again only for the final resampling.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft

from petsubspace.arrays import Floats, Ints
from petsubspace.imaging import rigid
from petsubspace.imaging.interpolation import PAD, interpolate, move_points
from petsubspace.imaging.lattice import Lattice
from petsubspace.imaging.smoothing import FWHM_PER_SIGMA, transform_axes
from petsubspace.motion.resample import Run, fill_invalid, map_frames
from petsubspace.motion.sample_grid import SampleGrid

FINEST_SPACING = 3.5  # mm; finer detail is mostly noise

_ROOM = 12.0  # mm around the points of interest, for the moves that are still to come
_INVALID_COST = 3.0  # a point is unseen once a third of its surroundings are invalid


@dataclass(frozen=True)
class Band:
    """A spatial band-pass filter.

    Attributes:
        spacing: The voxel size of the filtered frames, and the distance between the points at
            which they are compared, in mm. It is at least `FINEST_SPACING`.
        smoothing: The FWHM of the Gaussian low-pass filter, in mm.
        background: A copy that is smoothed further by this FWHM is subtracted, unless it is 0.
        margin: A point's weight rises from 0 to 1 over so many mm from the edge of the field of
            view, where a filter lacks data.
    """

    spacing: float
    smoothing: float
    background: float = 0.0
    margin: float = 4.0


class Spectra:
    """The lowest cosine amplitudes of the raw frames, from which every band is made.

    A frame's ``index`` counts on through all the runs of one injection.

    Attributes:
        runs: Without their padding.
        usable: The indices of the frames that take part.
        threads: How many frames may be worked on at once.
        run_of: The run that each frame belongs to, by index.
        of_frame: The amplitudes (layers, z, y, x) of each usable frame, by index. The first layer
            is the frame's own. If it has invalid voxels, the second is that of their mask.
    """

    def __init__(self, runs: Sequence[Run], usable: Ints, threads: int) -> None:
        self.runs = [run.without_padding() for run in runs]
        self.usable, self.threads = usable, threads
        self.run_of = np.repeat(np.arange(len(runs)), [len(run.timing) for run in runs])
        self.of_frame = dict(zip(usable, map_frames(self._analyse, usable, threads), strict=True))

    def total(self, index: int) -> float:
        """Return a frame's activity, summed over the volume of its field of view."""
        run = self.runs[self.run_of[index]]
        volume = np.prod(run.series.shape[:3] * rigid.voxel_sizes(run.affine))
        return self.of_frame[index][0, 0, 0, 0] * volume

    def _analyse(self, index: int) -> Floats:
        run = self.run_of[index]
        frame = self.runs[run].series[..., index - np.searchsorted(self.run_of, run)]
        cells = _cells(self.runs[run], FINEST_SPACING)
        layers = frame.T[None]
        if (invalid := ~np.isfinite(frame)).any():
            layers = np.array([fill_invalid(frame).T, invalid.T])
        matrices = list(map(_analysis, frame.shape, cells.shape))[::-1]
        return transform_axes(np.ascontiguousarray(layers, np.float32), matrices)


def _cells(run: Run, spacing: float) -> Lattice:
    step = np.maximum(spacing / rigid.voxel_sizes(run.affine), 1)
    return Lattice.tiling(run.series.shape[:3], step)


class _BandFilter:
    """The filter for the frames of one run.

    Filtering, downsampling and the spline's prefilter are one product in the cosine transform. The
    coarse grid (``shape``, ``affine``) is symmetric about the image's centre, so flips and axis
    order do not matter. With ``around``, only the box around those world points is kept.
    """

    def __init__(self, run: Run, band: Band, around: Floats | None = None) -> None:
        self._band = band
        cells = _cells(run, band.spacing)
        self.shape, self.affine = np.array(cells.shape), run.affine @ cells.to_voxels
        self._extent = self.shape * rigid.voxel_sizes(self.affine)

        self._first, stop = np.zeros(3, int), self.shape
        if around is not None:
            voxels = rigid.move(np.linalg.inv(self.affine), around)
            reach = _ROOM / (self._extent / self.shape)
            self._first = np.clip(np.floor(voxels.min(0) - reach), 0, stop - 1).astype(int)
            stop = np.clip(np.ceil(voxels.max(0) + reach) + 1, self._first + 1, stop).astype(int)
        self._backward = [_synthesis(*a) for a in zip(self.shape, self._first, stop, strict=True)]
        smooth = self._gaussian(band.smoothing)
        gain = smooth * (1 - self._gaussian(band.background)) if band.background else smooth
        self._gains = np.array([gain, self._gaussian(band.smoothing + band.margin)])

    def reduce(self, amplitudes: Floats) -> Floats:
        """Filter the layers of a frame's `Spectra`, giving spline coefficients in their layout."""
        gains = self._gains[: len(amplitudes)]
        lowest = amplitudes[*map(slice, gains.shape)]
        return transform_axes(lowest * gains, self._backward[::-1])

    def sample(self, frame: Floats, transform: Floats, grid: SampleGrid) -> tuple[Floats, Floats]:
        """Interpolate a frame at the points of a grid, and weight each from 0 (unseen) to 1.

        Args:
            frame: From `reduce`.
            transform: From the reference space to the frame, (4, 4).
            grid: The points.
        """
        to_voxels = np.linalg.inv(self.affine) @ transform @ grid.affine
        seen = self._edge_weights(to_voxels, grid)
        to_voxels[:3, 3] -= self._first
        values, *invalid = (interpolate(layer.T, to_voxels, grid.runs) for layer in frame)
        if invalid:
            seen *= np.clip(1 - _INVALID_COST * invalid[0], 0, 1)
        outside = np.isnan(values)
        values[outside] = seen[outside] = 0
        return values, seen

    def _edge_weights(self, to_voxels: Floats, grid: SampleGrid) -> Floats:
        """Taper weights at the edge, since points that drop in and out prevent convergence."""
        to_centred = to_voxels[:3] * (self._extent / self.shape)[:, None]
        to_centred[:, 3] -= self._extent * (1 - 1 / self.shape) / 2
        half = (self._extent[:, None] / 2).astype(np.float32)
        depth = half - np.abs(move_points(to_centred, grid.indices))
        return np.clip(depth.min(0) / self._band.margin, 0, 1) ** 2

    def _gaussian(self, fwhm: float) -> Floats:
        """A Gaussian's gain on each cosine, as (z, y, x)."""
        x, y, z = (
            np.exp(-0.5 * (np.pi * np.arange(size) / length * fwhm / FWHM_PER_SIGMA) ** 2)
            for size, length in zip(self.shape, self._extent, strict=True)
        )
        return (z[:, None, None] * y[:, None] * x).astype(np.float32)


@cache
def _analysis(native: int, reduced: int) -> Floats:
    """The matrix from samples to the amplitudes of their lowest cosines, the first their mean."""
    return fft.dct(np.eye(native), axis=0, norm="forward")[:reduced].astype(np.float32)


def _synthesis(size: int, first: int, stop: int) -> Floats:
    """The matrix from amplitudes to padded spline coefficients, from ``first`` to ``stop``."""
    spline_gain = (2 + np.cos(np.pi * np.arange(size) / size)) / 3
    cosines = fft.idct(np.diag(1 / spline_gain), axis=0, norm="forward").astype(np.float32)
    return np.pad(cosines, [(PAD, PAD), (0, 0)], "symmetric")[first : stop + 2 * PAD]


class FilteredFrames:
    """Some frames of a scan, band-pass filtered and ready to be sampled at any pose.

    A frame's ``position`` is its place among these frames. ``runs`` says which run each belongs to.
    With ``around`` (frames, points, 3), only the box around those world points is kept.
    """

    def __init__(
        self, spectra: Spectra, indices: Ints, band: Band, around: Floats | None = None
    ) -> None:
        self._threads = spectra.threads
        self.runs = spectra.run_of[indices]
        self._filters = {}
        for run in np.unique(self.runs):
            points = None if around is None else around[self.runs == run].reshape(-1, 3)
            self._filters[run] = _BandFilter(spectra.runs[run], band, points)
        self._stored = [
            self._filters[spectra.run_of[i]].reduce(spectra.of_frame[i]) for i in indices
        ]

    def __len__(self) -> int:
        return len(self._stored)

    def view(self, position: int) -> SampleGrid:
        """Return a grid over the whole field of view of the frame at ``position``."""
        reduced = self._filters[self.runs[position]]
        return SampleGrid(np.ones(reduced.shape, bool), reduced.affine)

    def sample(self, position: int, transform: Floats, grid: SampleGrid) -> tuple[Floats, Floats]:
        """Return a frame's values (points,) on ``grid``, and weights from 0 (unseen) to 1.

        ``transform`` (4, 4) leads from the reference space to the frame at ``position``.
        """
        return self._filters[self.runs[position]].sample(self._stored[position], transform, grid)

    def sample_all(self, transforms: Floats, grid: SampleGrid) -> tuple[Floats, Floats]:
        """Sample every frame at its transform. Values and weights are (frames, points)."""
        values, seen = np.empty((2, len(self), len(grid)), np.float32)

        def fill(position: int) -> None:
            values[position], seen[position] = self.sample(position, transforms[position], grid)

        map_frames(fill, range(len(self)), self._threads)
        return values, seen
