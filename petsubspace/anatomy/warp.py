"""Nonlinear transforms between two spaces, and resampling through them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging import rigid
from petsubspace.imaging.interpolation import grid_points, interleave, move_points, sample

# A warp that covers an image has nodes this many mm apart, unless it would then have too many.
_SPACING, _MOST_NODES = 2.5, 2_000_000


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes images from a source space to a target space.

    As in ITK, it does so by saying where each point of the target lies in the source.

    Attributes:
        displacements: (x, y, z, 3), the RAS mm from a point of the target to its place in the
            source. They are interpolated linearly.
        affine: The voxel-to-RAS matrix of their grid, in the target space.
    """

    displacements: Floats
    affine: Floats

    def map(self, points: Floats) -> Floats:
        """Where ``points`` (3, ...) of the target lie in the source, both in RAS mm."""
        return points + sample(self.displacements, move_points(np.linalg.inv(self.affine), points))

    def followed_by(self, matrix: Floats, shape: Sequence[int], affine: Floats) -> "Warp":
        """Compose this warp with an affine transform of its target space.

        The result lies on an upright grid around an image, since ITK reads no sheared grid.

        Args:
            matrix: From this warp's target space to the new one, (4, 4) in mm.
            shape: Of an image in the new space, (x, y, z).
            affine: That image's voxel-to-RAS matrix, in mm.
        """
        corners = rigid.move(affine, list(product(*((-0.5, size - 0.5) for size in shape))))
        sides = np.ptp(corners, axis=0)
        spacing = max(_SPACING, np.cbrt(sides.prod() / _MOST_NODES))
        counts = np.ceil(sides / spacing - 1e-3).astype(int) + 1
        box = np.diag([spacing] * 3 + [1.0])
        box[:3, 3] = corners.mean(0) - spacing * (counts - 1) / 2
        points = grid_points(counts, box)
        return Warp(interleave(self.map(move_points(np.linalg.inv(matrix), points)) - points), box)

    def preceded_by(self, matrix: Floats, shape: Sequence[int], affine: Floats) -> "Warp":
        """Compose this warp with an affine transform of its source space.

        Args:
            matrix: From this warp's source space to the new one, (4, 4) in mm.
            shape: Of the grid in the target space on which the result lies, (x, y, z).
            affine: That grid's voxel-to-RAS matrix, in mm.
        """
        points = grid_points(shape, affine)
        return Warp(interleave(move_points(matrix, self.map(points)) - points), affine)

    def resampler(self, source_affine: Floats, shape: Sequence[int], affine: Floats) -> "Resampler":
        """Prepare to resample images with ``source_affine`` onto a grid in the target space."""
        points = self.map(grid_points(shape, affine))
        return Resampler(move_points(np.linalg.inv(source_affine), points))


@dataclass(frozen=True, eq=False)
class Resampler:
    """Resamples any number of images that share a grid, each with one interpolation."""

    voxels: Floats  # (3, x, y, z): each output voxel's place in the input array

    def volume(self, image: Floats) -> Floats:
        """Interpolate ``image`` (x, y, z) linearly. It is NaN where most of the weight is."""
        known = np.isfinite(image)
        total, weight = sample(np.stack([np.where(known, image, 0), known], -1), self.voxels)
        return total / np.where(self._inside(image) & (weight >= 0.5), weight, np.nan)

    def labels(self, image: Ints | Bools) -> np.ndarray:
        """Take the nearest voxel of ``image`` (x, y, z), and 0 outside it."""
        inside = self._inside(image)
        result = np.zeros(inside.shape, image.dtype)
        result[inside] = image[*np.rint(self.voxels[:, inside]).astype(int)]
        return result

    def _inside(self, image: np.ndarray) -> Bools:
        ends = np.reshape(image.shape, (3, 1, 1, 1)).astype(np.float32) - 0.5
        return np.asarray(((self.voxels >= -0.5) & (self.voxels < ends)).all(0))


IDENTITY = Warp(np.zeros((2, 2, 2, 3), np.float32), np.eye(4))
