"""Figures that show how the head moved, and what the correction did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from matplotlib.figure import Figure

from petsubspace.arrays import Floats, Ints
from petsubspace.dataset.images import Grid
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.resample import Run
from petsubspace.motion.result import Motion
from petsubspace.reports import plotting
from petsubspace.reports.montage import AXIAL, SAGITTAL, Picture, Planes, Row, Shades, montage
from petsubspace.reports.plotting import BLACK, BLUE, GREEN, GREY, ORANGE, PINK, RED, SHADE, SKY

_SHOWN_FRAMES = 3
_SLAB = 5.0  # mm on each side of a plane; one slice of a late carbon-11 frame is mostly noise
_MARGIN = 25.0  # mm around the usual window, for the face and for a head that has moved
_LEAST_SIGMA, _MOST_SIGMA = 2.0, 6.0  # mm
_NOISE_LIMIT = 0.06  # RMS difference from the frame before, over the 98th percentile
_MM_PER_RADIAN = 60.0  # about the mean distance of brain tissue from its centre
_OUTLINE = 0.3  # of a frame's bright level
_GREY = Shades("gray", 0, 1)


@dataclass(frozen=True, eq=False)
class Preview:
    """A sagittal and an axial slab of every raw frame, kept before it is corrected in place."""

    planes: Planes
    cuts: list[Floats]

    @classmethod
    def of(cls, runs: Sequence[Run], grid: Grid) -> Self:
        """A run on another grid than the first has no picture."""
        # Half-way through the frames the brain is still brighter than the face.
        middle = np.nan_to_num(runs[0].series[..., len(runs[0].timing) // 2])
        planes = Planes.through_head(middle, grid, _MARGIN)
        planes = replace(planes, cuts=(planes.cuts[0], planes.cuts[3]))
        cuts = []
        for run in runs:
            blank = np.broadcast_to(np.float32(0), (*grid.shape, len(run.timing)))
            cuts.append(_slabs(planes, run.series if run.series.shape == blank.shape else blank))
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
    side_pixel, axial_pixel = planes.pixel_size(SAGITTAL), planes.pixel_size(AXIAL)
    after = _slabs(planes, corrected)
    sigma = _display_sigma(after[0], shown, side_pixel)
    weights = timing.duration * (motion.estimated + 1e-6)
    typical = np.average(_for_display(after[0], sigma, side_pixel), -1, weights)
    outlines = [(typical + 0.5 - _OUTLINE, ORANGE)]
    captions = {frame: f"Frame {frame + 1}, {timing.mid[frame] / 60:.3g} min" for frame in shown}
    rows = []
    for title, (side, axial) in (("Before correction", before.cuts), ("After correction", after)):
        side, axial = _for_display(side, sigma, side_pixel), _for_display(axial, sigma, axial_pixel)
        pictures = [
            planes.picture(SAGITTAL, _GREY(side[..., frame]), outlines, caption)
            for frame, caption in captions.items()
        ]
        line = _GREY(axial[len(axial) * 2 // 5].T)
        pictures.append(Picture(line, pictures[0].size, caption="One line, frame by frame"))
        rows.append(Row(title, pictures))
    return montage(rows)


def _slabs(planes: Planes, series: Floats) -> list[Floats]:
    """The mean of a few slices about the sagittal and the axial plane, in every frame."""
    return [np.nan_to_num(slab).mean(0) for slab in planes.slabs(series, _SLAB)]


def _display_sigma(aligned: Floats, shown: Ints, pixel_size: Floats) -> float:
    """The smoothing at which the ``shown`` frames look like the ones before them.

    Noise in a plane falls as one over the width of the smoothing.
    """
    change = np.diff(_for_display(aligned, _LEAST_SIGMA, pixel_size))[..., np.maximum(shown - 1, 0)]
    excess = np.sqrt((change**2).mean()) / _NOISE_LIMIT
    return np.clip(_LEAST_SIGMA * excess, _LEAST_SIGMA, _MOST_SIGMA)


def _for_display(frames: Floats, sigma: float, pixel_size: Floats) -> Floats:
    smooth = blur(frames, [*sigma / pixel_size, 0])
    brightest = np.percentile(smooth, 98, axis=(0, 1))
    return smooth / np.where(brightest > 0, brightest, 1)
