"""Planes through the head, in rows with outlines and colour bars, as one SVG figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import nibabel as nb
import numpy as np
from contourpy import contour_generator
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from petsubspace.arrays import Floats
from petsubspace.dataset.images import Grid
from petsubspace.imaging.smoothing import blur
from petsubspace.reports import plotting

Outline = tuple[np.ndarray, str]  # an image whose contour at 0.5 is drawn, and the line's colour

SAGITTAL, CORONAL, AXIAL = range(3)
_HALF_WIDTH = (88.0, 108.0, 88.0)  # mm about the centre: a head, with a margin
# Each plane's axis, and its place in mm from the brain's centre. The midline itself shows little
# but the fissure. The axial ones pass through the cerebellum, the nuclei and the ventricles.
_CUTS = ((SAGITTAL, 12.0), (CORONAL, 10.0), (AXIAL, -32.0), (AXIAL, -4.0), (AXIAL, 14.0))
_SIDES = ("PA", "LR", "LR")


@dataclass
class Picture:
    """One plane in colour, with the letters for its two sides."""

    colours: Floats  # (across, up, RGB)
    size: Floats  # mm
    sides: str = ""
    caption: str = ""
    outlines: Sequence[Outline] = ()


@dataclass(frozen=True, eq=False)
class Planes:
    """Indices and sizes are in RAS order, so the head's left is on the picture's left."""

    orientation: Floats
    voxel_size: Floats
    cuts: tuple[tuple[int, int], ...]  # each plane's axis and index
    window: tuple[slice, ...]
    sides_known: bool

    @classmethod
    def through_head(cls, volume: np.ndarray, grid: Grid, margin: float = 0.0) -> Self:
        """Planes about the middle of what is bright in a mask or an image without NaN.

        Their window is wider than usual by ``margin`` mm on every side.
        """
        orientation = nb.orientations.io_orientation(grid.affine)
        size = grid.voxel_size[np.argsort(orientation[:, 0])]
        step = np.maximum(4 // size, 1).astype(int)
        upright = nb.orientations.apply_orientation(volume, orientation)
        coarse = upright[:: step[0], :: step[1], :: step[2]].astype(np.float32)
        smooth = blur(coarse, 6 / (size * step))
        bright = smooth >= min(np.percentile(smooth, 99.5) / 2, smooth.max())
        middle = np.argwhere(bright).mean(0) * step
        window = tuple(
            slice(max(int(at - half), 0), int(at + half) + 1)
            for at, half in zip(middle, _HALF_WIDTH / size + np.rint(margin / size), strict=True)
        )
        cuts = tuple(
            (axis, int(np.clip(round(middle[axis] + mm / size[axis]), 0, upright.shape[axis] - 1)))
            for axis, mm in _CUTS
        )
        return cls(orientation, size, cuts, window, grid.sides_known)

    def upright(self, voxels: np.ndarray) -> np.ndarray:
        """A view of a volume or a series, in RAS order."""
        return nb.orientations.apply_orientation(voxels, self.orientation)

    def slabs(self, voxels: np.ndarray, reach: float) -> Iterator[np.ndarray]:
        """The slices within ``reach`` mm of each plane, as (slices, across, up, ...)."""
        for axis, index in self.cuts:
            half, box = int(reach / self.voxel_size[axis]), list(self.window)
            box[axis] = slice(max(index - half, 0), index + half + 1)
            yield np.moveaxis(self.upright(voxels)[*box], axis, 0)

    def cut(self, volume: np.ndarray) -> list[np.ndarray]:
        """Each plane of a volume, as (across, up)."""
        return [slab[0] for slab in self.slabs(volume, 0)]

    def pixel_size(self, axis: int) -> Floats:
        """In mm, for a plane across this ``axis``."""
        return np.delete(self.voxel_size, axis)

    def picture(
        self, axis: int, colours: Floats, outlines: Sequence[Outline], caption: str = ""
    ) -> Picture:
        """A plane across this ``axis``, with its true size and the letters for its sides."""
        sides = _SIDES[axis] if self.sides_known else "??"
        return Picture(colours, colours.shape[:2] * self.pixel_size(axis), sides, caption, outlines)


_WIDTH, _TITLE, _CAPTION, _BAR, _TALLEST = 1000, 26, 16, 78, 230  # pixels
_CENTRED: dict[str, Any] = {"ha": "center", "rotation_mode": "anchor"}
_NO_VALUE = 0.25  # grey


class Shades(NamedTuple):
    """How values become colours: a Matplotlib colour map, over a range."""

    name: str
    low: float
    high: float
    unit: str | None = None  # with a unit, the row gets a colour bar

    @classmethod
    def of_map(cls, values: Floats, unit: str, top: float = 99.5) -> "Shades":
        """For a parametric map, from zero or below up to the percentile ``top``."""
        known = values[np.isfinite(values)]
        low, high = np.percentile(known, [2, top]) if len(known) else (0, 1)
        return cls("inferno", min(low, 0), high, unit)

    def __call__(self, values: np.ndarray) -> Floats:
        """RGB from 0 to 1, on a new last axis."""
        colours = colormaps[self.name]((values - self.low) / ((self.high - self.low) or 1))[..., :3]
        return np.where(np.isnan(values)[..., None], _NO_VALUE, colours)


class Row(NamedTuple):
    """Pictures side by side, and the colour bar that they share."""

    title: str
    pictures: list[Picture]
    bar: Shades | None = None


def row(
    title: str, planes: Planes, volume: np.ndarray, shades: Shades, outlines: Sequence[Outline] = ()
) -> Row:
    """The planes of a volume.

    Args:
        title: Stands above them.
        planes: Where to cut.
        volume: NaN shows as grey.
        shades: Its colours.
        outlines: Masks on the same grid, each with its colour.
    """
    masks = [(planes.cut(mask), colour) for mask, colour in outlines]
    pictures = []
    for plane, pixels in enumerate(planes.cut(volume)):
        lines = [(cuts[plane], colour) for cuts, colour in masks]
        pictures.append(planes.picture(planes.cuts[plane][0], shades(pixels), lines))
    return Row(title, pictures, shades if shades.unit is not None else None)


@plotting.as_svg
def montage(rows: Sequence[Row]) -> Figure:
    """The rows one below the other, all on one scale."""
    sizes = [np.array([picture.size for picture in row.pictures]) for row in rows]
    width, heights = max(size[:, 0].sum() for size in sizes), [size[:, 1].max() for size in sizes]
    bar = _BAR if any(row.bar for row in rows) else 0
    zoom = min((_WIDTH - bar) / width, _TALLEST / max(heights))
    gap = _TITLE + _CAPTION if rows[0].pictures[0].caption else _TITLE
    ends = np.cumsum(zoom * np.array(heights) + gap) - gap
    figure, axes = plotting.sheet(zoom * width + bar, ends[-1])
    for row, size, bottom in zip(rows, sizes, ends, strict=True):
        top, edges = bottom - zoom * size[:, 1].max(), zoom * np.r_[0, size[:, 0].cumsum()]
        axes.text(0, top - 6, row.title, weight="bold")
        axes.fill_between(edges[[0, -1]], top, bottom, color="black", linewidth=0, zorder=0)
        for picture, left in zip(row.pictures, edges, strict=False):
            _draw(axes, picture, zoom, left, top, bottom)
        axes.vlines(edges[1:-1], top, bottom, "white", linewidth=3, zorder=2.5)
        if row.bar:
            _colour_bar(axes, row.bar, edges[-1] + 10, top + 6, bottom - 6)
    return figure


def _draw(axes: Axes, picture: Picture, zoom: float, left: float, top: float, end: float) -> None:
    """Draw a picture midway between the ``top`` and the ``end`` of its row."""
    width, height = zoom * picture.size
    bottom = (top + end + height) / 2
    _image(axes, picture.colours, (left, left + width, bottom, bottom - height))
    for mask, colour in picture.outlines:
        if min(mask.shape) > 1:  # Matplotlib's contour takes five times as long as its library's
            lines = contour_generator(z=mask.T, line_type="ChunkCombinedNan").lines(0.5)[0][0]
            if lines is not None:
                across, up = ((lines + 0.5) / mask.shape * [width, height]).T
                axes.plot(left + across, bottom - up, color=colour, linewidth=1)
    for share, letter in zip((0.04, 0.96), picture.sides, strict=False):
        axes.text(left + share * width, top + 15, letter, color="white", ha="center")
    if picture.caption:
        axes.text(left, end + 13, picture.caption, size=11)


def _colour_bar(axes: Axes, shades: Shades, left: float, top: float, bottom: float) -> None:
    span = shades.low, shades.high
    _image(axes, shades(np.linspace(*span, 128)[None]), (left, left + 11, bottom, top))
    for value in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*span):
        if shades.low <= value <= shades.high:
            place = np.interp(value, span, (bottom, top))
            axes.text(left + 15, place, f"{value:zg}", va="center")
    axes.text(left + _BAR - 14, (top + bottom) / 2, shades.unit or "", rotation=90, **_CENTRED)


def _image(axes: Axes, colours: Floats, extent: tuple[float, float, float, float]) -> None:
    pixels = np.uint8(255 * np.rot90(colours) + 0.5)
    axes.imshow(pixels, extent=extent, interpolation="none", aspect="auto")
