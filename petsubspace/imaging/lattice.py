"""Subsets of an image's voxels: chunks of a mask, even samples of it, and coarse grids.

Samples and grids are centred on the image or the mask, so that results do not depend on the
direction in which its axes were stored.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging.smoothing import gaussian_matrix, transform_axes

Where: TypeAlias = tuple[Ints, ...]  # one array of indices for each axis

# Small enough for a chunk's temporaries to stay in the processor's cache.
CHUNK_VOXELS = 8192
# Enough for means, covariances and cluster centres, whatever the voxel size.
SAMPLE_VOXELS = 20_000
SMALL_BRAIN_MM = 130.0
_ROUNDING = 1e-3  # keeps rounding in a header's voxel size from adding a node


def chunks(mask: Bools) -> Iterator[tuple[slice, Where]]:
    """Iterate over the voxels of ``mask`` (x, y, z), a few thousand at a time, in Fortran order.

    Each item is the chunk's slice of all the mask's voxels, and its indices in the image.
    """
    flat = np.flatnonzero(mask.ravel("F"))
    for start in range(0, len(flat), CHUNK_VOXELS):
        rows = slice(start, start + CHUNK_VOXELS)
        yield rows, np.unravel_index(flat[rows], mask.shape, order="F")


def to_rows(image: np.ndarray, mask: Bools) -> np.ndarray:
    """Extract the values (voxels,) of ``image`` inside ``mask``, in the order of `chunks`."""
    return image.T[mask.T]


def to_image(rows: np.ndarray, mask: Bools, outside: float, dtype: type) -> np.ndarray:
    """Undo `to_rows`: put ``rows`` inside ``mask``, and the value ``outside`` elsewhere."""
    image: np.ndarray = np.full(mask.shape, outside, dtype, order="F")
    image.T[mask.T] = rows
    return image


def extent(mask: Bools) -> tuple[Ints, Ints]:
    """Find the bounding box of ``mask`` (x, y, z), as its first and last indices (3,)."""
    held = [np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
    return np.array([line[0] for line in held]), np.array([line[-1] for line in held])


def relative_size(mask: Bools, voxel_size: Floats) -> float:
    """Divide the length of ``mask`` by that of a small adult brain, up to at most 1.

    Lengths that suit a human are scaled by this for an animal. ``voxel_size`` is in mm.
    """
    first, last = extent(mask)
    return min(1.0, float(((last - first + 1) * voxel_size).max()) / SMALL_BRAIN_MM)


def thin_out(mask: Bools, count: int) -> Bools:
    """Subsample ``mask`` (x, y, z) on a regular grid, keeping about ``count`` voxels or more."""
    stride = max(int((mask.sum() / count) ** (1 / 3)), 1)
    x, y, z = (
        np.abs(2 * np.arange(size) - centre) // 2 % stride == 0
        for size, centre in zip(mask.shape, np.add(*extent(mask)), strict=True)
    )
    return mask & x[:, None, None] & y[:, None] & z


def sample_curves(series: Floats, mask: Bools, count: int = SAMPLE_VOXELS) -> Floats:
    """The curves (voxels, frames) of ``series`` at the voxels that `thin_out` keeps."""
    # Frame by frame, as a series is stored, this takes under half the time.
    kept = np.nonzero(thin_out(mask, count).T)
    return np.stack([frame[kept] for frame in series.T], -1)


@dataclass(frozen=True, eq=False)
class Lattice:
    """A coarse grid of evenly spaced nodes over an image, to which it can be downsampled.

    A node's window is the weight that trilinear interpolation gives it: 1 at the node, and falling
    to 0 at its neighbours.
    """

    origin: Floats  # the first node, in voxels
    step: Floats  # in voxels
    shape: tuple[int, ...]

    @classmethod
    def over(cls, first: Ints, last: Ints, step: Floats) -> Self:
        """Nodes ``step`` (3,) voxels apart that cover the voxels ``first`` to ``last`` (3,)."""
        step = np.maximum(step, 1)
        gaps = np.maximum(np.ceil((last - first) / step - _ROUNDING), 1).astype(int)
        return cls((first + last - gaps * step) / 2, step, tuple(gaps + 1))

    @classmethod
    def tiling(cls, shape: tuple[int, ...], step: Floats) -> Self:
        """The centres of equal cells, of at most ``step`` (3,) voxels, that fill ``shape``."""
        cells = np.ceil(shape / step - _ROUNDING).astype(int)
        return cls((shape / cells - 1) / 2, shape / cells, tuple(cells))

    @property
    def to_voxels(self) -> Floats:
        """The 4x4 matrix from the nodes' indices to the voxels'."""
        matrix = np.diag([*self.step, 1.0])
        matrix[:3, 3] = self.origin
        return matrix

    def windows(self, where: Where) -> sparse.csr_array:
        """Trilinear weights (voxels, nodes) of the voxels ``where``, with nodes in C order."""
        node, weight = np.zeros((1, 1), np.int32), np.ones((1, 1), np.float32)
        for axis, index in enumerate(where):
            position = (index - self.origin[axis]) / self.step[axis]
            below = np.clip(position.astype(np.int32), 0, self.shape[axis] - 2)
            share = np.clip(position - below, 0, 1).astype(np.float32)
            node = node * int(self.shape[axis]) + below
            node = np.concatenate([node, node + 1])
            weight = np.concatenate([weight * (1 - share), weight * share])
        starts = np.arange(0, node.size + 1, len(node), dtype=np.int32)
        size = (node.shape[1], int(np.prod(self.shape)))
        return sparse.csr_array((weight.T.ravel(), node.T.ravel(), starts), size)

    def gaussian_means(self, volumes: Floats, sigma: Floats) -> Floats:
        """Downsample ``volumes`` (..., x, y, z) to the nodes, smoothed by ``sigma`` (3,) voxels."""
        nodes = (self.origin[i] + self.step[i] * np.arange(self.shape[i]) for i in range(3))
        return transform_axes(volumes, list(map(gaussian_matrix, volumes.shape[-3:], sigma, nodes)))

    def gather(self, image: Floats) -> Floats:
        """Sum ``image`` (x, y, z) over each node's window. The result has the lattice's shape."""
        tents = [self._tents(axis, size).T for axis, size in enumerate(image.shape)]
        # Transposed, a Fortran image is contracted without a copy.
        return transform_axes(image.T, tents[::-1]).T

    def spread(self, values: Floats, shape: tuple[int, ...]) -> Floats:
        """Interpolate the nodes' ``values`` linearly to an image of this ``shape``."""
        tents = [self._tents(axis, size) for axis, size in enumerate(shape)]
        return transform_axes(values.T, tents[::-1]).T

    def _tents(self, axis: int, size: int) -> Floats:
        position = (np.arange(size) - self.origin[axis]) / self.step[axis]
        distance = np.abs(position[:, None] - np.arange(self.shape[axis]))
        return np.maximum(1 - distance, 0).astype(np.float32)
