"""A run's raw frames, their resampling to the reference space, and their mean image there."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numba
import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import interpolation, rigid
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

_MOST_THREADS = 4  # each holds about three frames of its own
_FILL_SD = 0.6  # voxels; this Gaussian reaches two voxels, as a cubic spline does
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Run:
    """Frames that were acquired without leaving the scanner.

    Attributes:
        series: Activity (x, y, z, frames).
        affine: From its voxels to RAS millimetres, (4, 4).
        timing: Its frames, in seconds since the injection.
    """

    series: Floats
    affine: Floats
    timing: FrameTiming

    def __post_init__(self) -> None:
        if self.series.ndim != 4 or self.series.shape[3] != len(self.timing):
            raise ValueError(
                f"A series of shape {self.series.shape} does not have {len(self.timing)} frames."
            )

    def without_padding(self) -> Self:
        """Crop the outer planes that are always empty, whose edge would look like anatomy."""
        series, shift = self.series, np.eye(4)
        for axis in range(3):
            planes = np.moveaxis(series, axis, 0)
            first, spare = _empty_at_start(planes), _empty_at_start(planes[::-1])
            series = np.moveaxis(planes[first : len(planes) - spare], 0, axis)
            shift[axis, 3] = first
        thickness = (series.shape[:3] * rigid.voxel_sizes(self.affine)).min()
        if thickness < limits.THINNEST_MOVING_IMAGE:
            raise NoResultError(
                f"The image is {thickness:.0f} mm thick, too little to estimate motion."
            )
        return replace(self, series=series, affine=self.affine @ shift)


def map_frames(work: Callable[[int], Result], frames: Iterable[int], threads: int) -> list[Result]:
    """Apply ``work`` to each of the ``frames``, on up to so many ``threads``, keeping the order."""
    if threads <= 1:
        return [work(frame) for frame in frames]
    with ThreadPoolExecutor(min(threads, _MOST_THREADS)) as pool:
        return list(pool.map(work, frames))


def _empty_at_start(planes: Floats) -> int:
    return next((i for i, plane in enumerate(planes) if (np.abs(plane) > 0).any()), 0)


def resample_series(
    series: Floats, affine: Floats, transforms: Floats, *, threads: int = 1
) -> None:
    """Move every frame to the reference space, in place, by cubic B-splines.

    A voxel becomes NaN if it lay outside the frame's field of view, or if the raw voxel nearest
    to it was not finite. An identity changes nothing.

    Args:
        series: Floating-point activity (x, y, z, frames), which is overwritten.
        affine: From its voxels to RAS millimetres, (4, 4).
        transforms: From the reference space to each raw frame, (frames, 4, 4).
        threads: How many frames are worked on at once.
    """
    if not np.issubdtype(series.dtype, np.floating):
        raise TypeError(
            f"A series of {series.dtype} cannot hold interpolated values or NaN, so it cannot be "
            "resampled in place. Convert it first, with series.astype('float32')."
        )
    frames = list(np.moveaxis(series, 3, 0))
    _resample(frames, np.linalg.inv(affine) @ transforms @ affine, series, threads)


def resample_runs(runs: Sequence[Run], transforms: Floats, *, threads: int = 1) -> Floats:
    """As ``resample_series``, into a new float32 series on the first run's grid."""
    frames = [frame for run in runs for frame in np.moveaxis(run.series, 3, 0)]
    affines = np.array([run.affine for run in runs for _ in run.timing.start])
    series = np.empty((*frames[0].shape, len(frames)), np.float32, order="F")
    _resample(frames, np.linalg.inv(affines) @ transforms @ affines[0], series, threads)
    return series


def _resample(frames: list[Floats], to_voxels: Floats, out: Floats, threads: int) -> None:
    shape = out.shape[:3]
    k, j = np.indices(shape[:0:-1]).reshape(2, -1)
    rows = np.column_stack([0 * j, j, k, np.full_like(j, shape[0])])

    def resample(index: int) -> None:
        frame, matrix = frames[index], to_voxels[index]
        if frame.shape == shape and np.allclose(matrix, np.eye(4), rtol=0, atol=1e-9):
            out[..., index] = frame
            return
        invalid = ~np.isfinite(frame)
        any_invalid = invalid.any()
        coefficients = interpolation.prefilter(fill_invalid(frame) if any_invalid else frame)
        moved = interpolation.interpolate(coefficients, matrix, rows).reshape(shape, order="F")
        if any_invalid:
            _blank_invalid(moved.T, np.ascontiguousarray(invalid.T), matrix)
        out[..., index] = moved

    map_frames(resample, range(len(frames)), threads)


def reference_image(series: Floats, timing: FrameTiming) -> Floats:
    """Average the corrected frames after the injection, weighted by their precision.

    A voxel that some frames missed is the mean of the rest, scaled up or down by how bright those
    frames are, so that the edge of the field of view leaves no step. It is 0 if no frame saw it.

    Args:
        series: Corrected activity (x, y, z, frames), NaN where unseen.
        timing: Its frames.
    """
    weights = timing.weights * (timing.end > 0 if timing.end[-1] > 0 else 1)
    total = np.zeros(series.shape[:3], np.float32, order="F")
    share = np.zeros_like(total)
    whole = 0.0
    for index in np.flatnonzero(weights):
        frame = series[..., index]
        seen = np.isfinite(frame)
        weighted = np.where(seen, frame, 0) * np.float32(weights[index] / weights.sum())
        brightness = abs(float(weighted.sum(dtype=float)))
        total += weighted
        share += seen * np.float32(brightness)
        whole += brightness
    # A voxel seen only in faint frames would have its noise blown up.
    return total / np.maximum(share / np.float32(whole), np.float32(0.2)) if whole else total


def fill_invalid(frame: Floats) -> Floats:
    """Replace each voxel that is not finite by a mean of valid ones nearby, or else by 0."""
    valid = np.isfinite(frame.T)  # transposed, as a frame is stored
    known = np.where(valid, frame.T, 0)
    total, weight = (blur(np.asarray(each, np.float32), _FILL_SD) for each in (known, valid))
    return np.divide(total, weight, out=known, where=~valid & (weight > 0)).T


@numba.njit(cache=True, nogil=True)
def _blank_invalid(moved: Floats, invalid: Bools, matrix: Floats) -> None:
    """Set to NaN each voxel that ``matrix`` takes into an ``invalid`` one. Both are (z, y, x).

    SciPy's `affine_transform` takes five times as long.
    """
    for k, j, i in np.ndindex(moved.shape):
        x = int(matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 2] * k + matrix[0, 3] + 0.5)
        y = int(matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 2] * k + matrix[1, 3] + 0.5)
        z = int(matrix[2, 0] * i + matrix[2, 1] * j + matrix[2, 2] * k + matrix[2, 3] + 0.5)
        inside = 0 <= z < len(invalid) and 0 <= y < invalid.shape[1] and 0 <= x < invalid.shape[2]
        if inside and invalid[z, y, x]:
            moved[k, j, i] = np.nan
