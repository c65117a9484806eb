"""Reduce a series of any length to a few principal components over time, the channels.

The registration works on these images in place of the frames.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from scipy import ndimage

from petsubspace.anatomy.field_of_view import padding
from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.head_outline import bright_level
from petsubspace.imaging.lattice import Lattice
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.timing import FrameTiming

CHANNELS = 3
FINEST_MM = 2.0  # smaller voxels are averaged
SAMPLE_MM = 6.0  # spacing of the voxels that the time courses are learnt from
MIN_SEEN_SHARE = 0.5  # of the scan's signal; a voxel that missed more is left out
AIR_LEVEL, BODY_SMOOTHING_MM = 0.1, 4.0


@dataclass(frozen=True, eq=False)
class Channels:
    """Principal components over time. The first is a weighted sum, about 1 in bright tissue."""

    images: Floats  # (channels, x, y, z), with the axes nearest to R, A and S; 0 where unseen
    seen: Floats  # (x, y, z), from 0 to 1
    affine: Floats

    @property
    def spacing(self) -> Floats:
        return voxel_sizes(self.affine)

    @cached_property
    def body(self) -> Bools:
        """Where there is more activity than scatter leaves in air."""
        return self.smoothed(BODY_SMOOTHING_MM)[0] > AIR_LEVEL

    def smoothed(self, sigma: float) -> Floats:
        """The images after a blur with an SD of ``sigma`` mm, which reaches into unseen voxels."""
        weight = blur(self.seen, sigma / self.spacing)
        return blur(self.images * self.seen, sigma / self.spacing) / np.maximum(weight, 0.01)

    @classmethod
    def of(cls, series: Floats, affine: Floats, timing: FrameTiming) -> Self:
        """Reduce a series.

        Args:
            series: (x, y, z, frames), in any unit, and NaN where a frame did not see a voxel.
            affine: Its voxel-to-RAS matrix, in mm.
            timing: Its frames.
        """
        turned, turned_affine = _to_ras(series, affine)
        x, y, z = np.maximum(np.rint(SAMPLE_MM / voxel_sizes(turned_affine)), 1).astype(int)
        mixing, typical = _components(turned[::x, ::y, ::z].reshape(-1, len(timing)), timing)
        mixed = _to_ras(_mix(series, mixing, typical), affine)[0]
        stack, affine = _coarsen(np.ascontiguousarray(np.moveaxis(mixed, 3, 0)), turned_affine)
        images, seen = stack[:-1] / np.maximum(stack[-1], 1e-3), stack[-1]
        # Smoothed, since the specks of a scan with few counts are far brighter than its tissue.
        images /= bright_level(blur(images[0], BODY_SMOOTHING_MM / voxel_sizes(affine)))
        # An image without air was masked with NaN, and the mask's edge is all the outline it has.
        if (seen < 0.5).any() and np.quantile(images[0, seen > 0.5], 0.02) > AIR_LEVEL:
            masked = ~ndimage.binary_fill_holes(seen > 0.5) & ~padding(images[0])
            seen = np.maximum(seen, masked)
        return cls(images, seen, affine)


def _to_ras(volume: Floats, affine: Floats) -> tuple[Floats, Floats]:
    """Reorient a volume to RAS, so that results do not depend on how it was stored."""
    turn = io_orientation(affine)
    return apply_orientation(volume, turn), affine @ inv_ornt_aff(turn, volume.shape)


def _components(curves: Floats, timing: FrameTiming) -> tuple[Floats, Floats]:
    """Find the noise-weighted principal components (channels, frames), and the typical curve."""
    curves = np.nan_to_num(curves[np.isfinite(curves).mean(1) > MIN_SEEN_SHARE]).astype(float)
    level = np.abs(curves).sum(0)
    if len(np.unique(np.maximum(curves @ timing.weights, 0))) < 2:
        raise NoResultError("The image holds no activity, or the same everywhere.")
    # A frame's variance is its activity over its weight; the floor is for empty frames.
    precision = np.sqrt(timing.weights / (level / level.max() + 0.05))
    scaled = curves * precision
    power, directions = np.linalg.eigh(scaled.T @ scaled)
    directions = directions.T[::-1][: min(CHANNELS, (power > 1e-8 * power[-1]).sum())]
    directions *= np.where(directions.sum(1, keepdims=True) < 0, -1, 1)
    return directions * precision, directions[0] / precision


def _mix(series: Floats, mixing: Floats, typical: Floats) -> Floats:
    """Project the series on the components, filling unseen frames from the typical curve.

    The result is (x, y, z, channels + 1). Its last volume says whether a voxel was seen.
    """
    mixed = np.ones((*series.shape[:3], len(mixing) + 1), np.float32, order="F")
    weights, share = mixing.astype(np.float32), mixing[0] * typical / (mixing[0] @ typical)
    for plane in range(series.shape[2]):
        curves = series[:, :, plane].T.reshape(len(typical), -1)
        values = np.vstack([weights @ curves, np.ones(curves.shape[1], np.float32)])
        incomplete = np.flatnonzero(np.isnan(values[0]))
        missing = np.isnan(curves[:, incomplete])
        known, seen = weights @ np.where(missing, 0, curves[:, incomplete]), 1 - share @ missing
        level = known[0] / np.maximum(seen, MIN_SEEN_SHARE) / (mixing[0] @ typical)
        filled = known + level * ((mixing * typical) @ missing)
        values[:, incomplete] = np.vstack([filled, np.ones(len(seen))]) * (seen > MIN_SEEN_SHARE)
        mixed[:, :, plane] = values.reshape(-1, *series.shape[1::-1]).T
    return mixed


def _coarsen(stack: Floats, affine: Floats) -> tuple[Floats, Floats]:
    """Downsample ``stack`` along the axes whose voxels are clearly smaller than `FINEST_MM`."""
    steps = FINEST_MM / voxel_sizes(affine)
    steps[steps < 1.2] = 1
    cells = Lattice.tiling(stack.shape[1:], steps)
    sigma = np.where(steps > 1, 0.4 * steps, 0)
    return cells.gaussian_means(stack, sigma), affine @ cells.to_voxels
