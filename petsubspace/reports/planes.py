"""Three planes through the head, shown the same way however the image is stored."""

from dataclasses import dataclass
from typing import Any, Self

import nibabel as nb
import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage

from petsubspace.arrays import Floats
from petsubspace.dataset.images import Grid

SAGITTAL, AXIAL = 0, 2
_HALF_WIDTH = (90.0, 110.0, 90.0)  # mm about the centre: a head, with a margin
_OFF_MIDLINE = 12.0  # mm; the midline itself shows little but the fissure
_SIDES = ("PA", "LR", "LR")


@dataclass(frozen=True, eq=False)
class Planes:
    """Indices and sizes are in RAS order, so the head's left is on the picture's left."""

    orientation: Floats
    voxel_size: Floats
    centre: tuple[int, ...]
    window: tuple[slice, ...]
    sides_known: bool

    @classmethod
    def through_head(cls, volume: np.ndarray, grid: Grid) -> Self:
        orientation = nb.orientations.io_orientation(grid.affine)
        size = grid.voxel_size[np.argsort(orientation[:, 0])]
        step = np.maximum(4 // size, 1).astype(int)
        upright = nb.orientations.apply_orientation(volume, orientation)
        coarse = upright[:: step[0], :: step[1], :: step[2]].astype(np.float32)
        smooth = ndimage.gaussian_filter(coarse, 6 / (size * step))
        bright = smooth >= min(np.percentile(smooth, 99.5) / 2, smooth.max())
        middle = np.argwhere(bright).mean(0) * step
        reach = _HALF_WIDTH / size
        window = [
            slice(max(int(at - half), 0), int(at + half) + 1)
            for at, half in zip(middle, reach, strict=True)
        ]
        middle[0] = min(middle[0] + _OFF_MIDLINE / size[0], upright.shape[0] - 1)
        return cls(orientation, size, tuple(map(round, middle)), tuple(window), grid.sides_known)

    def cut(self, voxels: np.ndarray) -> list[np.ndarray]:
        """The sagittal, coronal and axial planes of a volume, or of every frame of a series."""
        upright = nb.orientations.apply_orientation(voxels, self.orientation)
        return [
            upright[(*self.window[:axis], self.centre[axis], *self.window[axis + 1 :])].copy()
            for axis in range(3)
        ]

    def pixel_size(self, plane: int) -> Floats:
        return np.delete(self.voxel_size, plane)

    def show(self, axes: Axes, plane: int, pixels: np.ndarray, style: dict[str, Any]) -> Any:
        across, up = self.pixel_size(plane)
        axes.set(xticks=[], yticks=[], facecolor="black")
        if not axes.images:
            marks = _SIDES[plane] if self.sides_known else "??"
            for mark, x in zip(marks, (0.04, 0.96), strict=True):
                axes.text(x, 0.93, mark, color="white", ha="center", transform=axes.transAxes)
        return axes.imshow(
            pixels.T, origin="lower", aspect=up / across, interpolation="nearest", **style
        )


def outline(axes: Axes, pixels: np.ndarray, level: float, colour: str) -> None:
    if min(pixels.shape) > 1 and pixels.min() < level < pixels.max():
        axes.contour(pixels.T, [level], colors=colour, linewidths=0.8)
