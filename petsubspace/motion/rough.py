"""A rough start: find the head and the frames that show it, and align each to its neighbours."""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.motion import result
from petsubspace.motion.band import Band, FilteredFrames
from petsubspace.motion.neighbours import align_to_neighbours
from petsubspace.motion.raw_frames import RawFrames
from petsubspace.motion.sample_grid import SampleGrid, grid_in, rigid_head_mask

_BAND = Band(spacing=6.0, smoothing=10.0)
_FAINTEST = 1e-4  # of the brightest frame; below it lie only rounding errors


@dataclass(frozen=True, eq=False)
class RoughStart:
    """The frames that show the head, aligned to within a millimetre or two.

    Attributes:
        source: All the raw frames.
        indices: The places in the series of those that show the head.
        frames: Smoothed copies of them.
        transforms: From the reference space to each, (frames, 4, 4).
        activity: Each one's total activity, relative to the brightest.
        counts: Each one's relative number of counts.
        head: A mask (x, y, z) in the reference space.
        affine: The mask's voxel-to-RAS matrix, in mm.
    """

    source: RawFrames
    indices: Ints
    frames: FilteredFrames
    transforms: Floats
    activity: Floats
    counts: Floats
    head: Bools
    affine: Floats

    def grid(self, spacing: float = _BAND.spacing) -> SampleGrid:
        """Points in the head, about ``spacing`` mm apart."""
        return grid_in(self.head, self.affine, spacing)

    def filtered(self, band: Band, grid: SampleGrid) -> FilteredFrames:
        """Filter the same frames by another ``band``, keeping only the box around ``grid``."""
        corners = rigid.move(self.transforms, grid.corners())
        return FilteredFrames(self.source, self.indices, band, around=corners)


def rough_start(source: RawFrames, indices: Ints, start: Floats | None) -> RoughStart:
    """Align frames to within a millimetre or two.

    Args:
        source: The raw frames.
        indices: Those that may take part.
        start: Transforms (all frames, 4, 4) that already align them, if there are any.
    """
    frames = FilteredFrames(source, indices, _BAND)
    activity = frames.totals()
    active = np.flatnonzero(activity > _FAINTEST * activity.max(initial=0))
    _require_frames(len(active))
    frames.keep(active)
    indices, activity = indices[active], activity[active] / activity.max()
    counts = activity * source.timing[indices].weights

    # Half-way through the counts, the tracer has left the vessels and not yet the brain.
    anchor = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    transforms = np.tile(np.eye(4), (len(frames), 1, 1)) if start is None else start[indices]
    view = frames.view(anchor if start is None else 0)
    image = view.to_volume(frames.sample(anchor, transforms[anchor], view)[0])
    grid = grid_in(rigid_head_mask(image, view.affine), view.affine, _BAND.spacing)
    alike = align_to_neighbours(frames, grid, transforms, counts, anchor, search=start is None)

    shown = np.flatnonzero(alike)
    _require_frames(len(shown))
    frames.keep(shown)
    transforms, activity, counts = transforms[shown], activity[shown], counts[shown]
    if start is None:
        first = frames.runs == frames.runs[0]
        middle = result.median_pose(grid.parameters(transforms[first]), counts[first])
        transforms = transforms @ np.linalg.inv(grid.compose(np.eye(4), middle))
    view = frames.view(0)
    head = rigid_head_mask(_mean_image(frames, view, transforms, activity, counts), view.affine)
    return RoughStart(
        source, indices[shown], frames, transforms, activity, counts, head, view.affine
    )


def _require_frames(count: int) -> None:
    if count < 2:
        raise NoResultError(
            "Fewer than two frames after the injection show a head, so motion cannot be estimated."
        )


def _mean_image(
    frames: FilteredFrames, view: SampleGrid, transforms: Floats, activity: Floats, counts: Floats
) -> Floats:
    """Average the aligned frames, each scaled to the same activity and weighted by its counts."""
    total, weight = np.zeros((2, len(view)))
    for position, share in enumerate(counts):
        values, seen = frames.sample(position, transforms[position], view)
        total += share / activity[position] * seen * values
        weight += share * seen
    return view.to_volume(total / np.maximum(weight, 0.05 * weight.max()))
