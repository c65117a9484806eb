"""The uncorrected frames of a run, and work on several of them at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

_MOST_THREADS = 4  # each holds about three frames of its own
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
