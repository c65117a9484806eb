"""Figures that show how the head moved, and what the correction did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from matplotlib.figure import Figure
from nibabel.orientations import apply_orientation

from petsubspace.arrays import Floats, Ints
from petsubspace.dataset.images import Grid
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.raw_frames import Run
from petsubspace.motion.result import Motion
from petsubspace.reports import plotting
from petsubspace.reports.montage import Picture, Planes, Row, Shades, montage
from petsubspace.reports.plotting import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, RED, SHADE, SKY

_SAGITTAL, _AXIAL = 0, 3  # among `Planes`' cuts
_SHOWN_FRAMES = 3
_SLAB = 5.0  # mm on each side of a plane; one slice of a late carbon-11 frame is mostly noise
_MARGIN = 25.0  # mm around the usual window, for the face and for a head that has moved
_SIGMAS = (2.0, 3.0, 4.0, 6.0)  # mm
_NOISE_LIMIT = 0.06  # RMS difference from the frame before, over the 98th percentile
_MM_PER_RADIAN = 60.0  # about the mean distance of brain tissue from its centre
_OUTLINE = 0.3  # of a frame's bright level
_GREY = Shades("gray", 0, 1)


@dataclass(frozen=True, eq=False)
class Preview:
    """Two slabs of every raw frame, kept before the series is corrected in place."""

    planes: Planes
    cuts: list[Floats]

    @classmethod
    def of(cls, runs: Sequence[Run], grid: Grid) -> Self:
        """A run on another grid than the first has no picture."""
        first = runs[0].series
        # Half-way through the frames the brain is still brighter than the face.
        planes = Planes.through_head(np.nan_to_num(first[..., first.shape[3] // 2]), grid)
        margins = np.rint(_MARGIN / planes.voxel_size).astype(int)
        wider = (
            slice(max(side.start - margin, 0), side.stop + margin)
            for side, margin in zip(planes.window, margins, strict=True)
        )
        planes = replace(planes, window=tuple(wider))
        cuts = [
            _slabs(planes, run.series)
            if run.series.shape[:3] == grid.shape
            else _slabs(planes, np.broadcast_to(np.float32(0), (*grid.shape, len(run.timing))))
            for run in runs
        ]
        return cls(planes, [np.concatenate(parts, -1) for parts in zip(*cuts, strict=True)])


@plotting.as_svg
def traces(motion: Motion, timing: FrameTiming) -> Figure:
    """The head's shift, rotation and displacement in each frame, and the misfit that is left."""
    frames = np.arange(1, len(timing) + 1)
    figure, panels = plotting.panels(4, 2, height=210)
    shift, turn, distance, residual = panels
    for axis, (name, colour) in enumerate(zip("xyz", (BLUE, ORANGE, GREEN), strict=True)):
        shift.plot(frames, motion.parameters[:, axis], color=colour, label=name)
        turn.plot(frames, np.degrees(motion.parameters[:, 3 + axis]), color=colour)
    distance.plot(frames, motion.displacement, color=BLACK, label="from the start")
    distance.plot(frames, motion.framewise_displacement, color=SKY, label="framewise")
    if (far := motion.attenuation_risk | motion.within_frame_risk).any():
        distance.plot(frames[far], motion.displacement[far], "o", color=RED, label="flagged")
    residual.plot(frames, motion.residual_before, color=GREY, label="uncorrected")
    residual.plot(frames, motion.residual_after, color=PINK, label="corrected")
    shift.set(title="Shift", ylabel="mm")
    turn.set(title="Rotation", ylabel="Degrees")
    distance.set(title="Distance", ylabel="mm", ylim=0)
    residual.set(title="Difference from the predicted frame", ylabel="Relative", ylim=0)
    for axes in panels:
        axes.locator_params(axis="x", integer=True)
    for axes in (distance, residual):
        axes.set_xlabel(f"Frame (the last ends {timing.end[-1] / 60:.0f} min after the injection)")
    if borrowed := [(frame - 0.5, 1.0) for frame in frames[~motion.estimated]]:
        for axes in (shift, turn):
            upright = axes.get_xaxis_transform()
            axes.broken_barh(borrowed, (0, 1), color=SHADE, transform=upright, label="borrowed")
    return figure


def before_after(motion: Motion, timing: FrameTiming, before: Preview, corrected: Floats) -> str:
    """The well-counted frames that moved most, and one line through the head in every frame."""
    planes = before.planes
    moved = np.linalg.norm(motion.parameters * np.repeat([1, _MM_PER_RADIAN], 3), axis=1)
    counted = motion.estimated & (timing.duration >= np.median(timing.duration))
    shown = np.sort(np.argsort(-moved * counted)[:_SHOWN_FRAMES])
    sizes = [planes.pixel_size(plane) for plane in (_SAGITTAL, _AXIAL)]
    after = _slabs(planes, corrected)
    sigma = _display_sigma(after[0], shown, sizes[0])
    views = {
        title: [_for_display(cut, sigma, size) for cut, size in zip(cuts, sizes, strict=True)]
        for title, cuts in (("Before", before.cuts), ("After", after))
    }
    typical = np.average(views["After"][0], -1, timing.duration * (motion.estimated + 1e-6))
    rows = []
    for title, (side, axial) in views.items():
        pictures = [
            Picture(
                _GREY(side[..., frame]),
                sizes[0],
                planes.sides(_SAGITTAL),
                f"Frame {frame + 1}, {timing.mid[frame] / 60:.3g} min",
                [(typical + 0.5 - _OUTLINE, ORANGE)],
            )
            for frame in shown
        ]
        line = axial[len(axial) * 2 // 5].T
        stretched = pictures[0].size / line.shape
        pictures.append(Picture(_GREY(line), stretched, caption="One line, frame by frame"))
        rows.append(Row(f"{title} correction", pictures))
    return montage(rows)


def _slabs(planes: Planes, series: Floats) -> list[Floats]:
    """The mean of a few slices about the sagittal and the axial plane, in every frame."""
    slabs, upright = [], apply_orientation(series, planes.orientation)
    for axis, index in (planes.cuts[_SAGITTAL], planes.cuts[_AXIAL]):
        half, box = int(_SLAB / planes.voxel_size[axis]), list(planes.window)
        box[axis] = slice(max(index - half, 0), index + half + 1)
        slabs.append(np.nan_to_num(upright[*box]).mean(axis))
    return slabs


def _display_sigma(aligned: Floats, shown: Ints, pixel_size: Floats) -> float:
    """The least smoothing at which the ``shown`` frames look like the ones before them."""
    for sigma in _SIGMAS:
        change = np.diff(_for_display(aligned, sigma, pixel_size))[..., np.maximum(shown - 1, 0)]
        if np.sqrt((change**2).mean()) < _NOISE_LIMIT:
            break
    return sigma


def _for_display(frames: Floats, sigma: float, pixel_size: Floats) -> Floats:
    smooth = blur(frames, [*sigma / pixel_size, 0])
    brightest = np.percentile(smooth, 98, axis=(0, 1))
    return smooth / np.where(brightest > 0, brightest, 1)
