"""Find the head and the frames that show it, and align them roughly.

Each frame is registered to a running mean of its neighbours in time, also across a break between
runs. Neighbouring frames have much the same contrast, so this needs no model of the kinetics. The
result is the start for every method of motion estimation.
"""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.kinetics.quality import limits
from petsubspace.motion import result
from petsubspace.motion.band import Band, FilteredFrames, Spectra
from petsubspace.motion.raw_frames import RawFrames
from petsubspace.motion.sample_grid import SampleGrid, grid_in, rigid_head_mask

_BAND = Band(spacing=6.0, smoothing=10.0)
_FAINTEST = 1e-4  # of the brightest frame; below it lie only rounding errors

# The running mean fades by half over this share of the frames, or over one frame. If it followed
# many faint frames closely, their noise would add up to a drift.
_HALF_LIFE = 1 / 30
_MOST_STEPS = 30
_LONGEST_STEP = 10.0  # mm
_SETTLED = 0.2  # mm; the groupwise loop does the rest
# Where the search starts after a break: a head lies down with another nod, or turned to a side.
_TURNS = np.radians([[0, 0, 0], [25, 0, 0], [-25, 0, 0], [0, 0, 25], [0, 0, -25]])


@dataclass(frozen=True, eq=False)
class RoughStart:
    """The frames that show the head, aligned to within a millimetre or two.

    Attributes:
        source: All the raw frames.
        spectra: Their cosine amplitudes.
        indices: The places in the series of those that show the head.
        frames: Smoothed copies of them.
        transforms: From the reference space to each, (frames, 4, 4).
        activity: Each one's total activity, relative to the brightest.
        counts: Each one's relative number of counts.
        head: A mask (x, y, z) in the reference space.
        affine: The mask's voxel-to-RAS matrix, in mm.
    """

    source: RawFrames
    spectra: Spectra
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
        return FilteredFrames(self.spectra, self.indices, band, around=corners)


def rough_start(source: RawFrames, indices: Ints, start: Floats | None) -> RoughStart:
    """Align frames to within a millimetre or two.

    Args:
        source: The raw frames.
        indices: Those that may take part.
        start: Transforms (all frames, 4, 4) that already align them, if there are any.
    """
    spectra = Spectra(source, indices)
    activity = np.array([spectra.total(index) for index in indices])
    active = np.flatnonzero(activity > _FAINTEST * activity.max(initial=0))
    _require_frames(len(active))
    indices, activity = indices[active], activity[active] / activity.max()
    frames = FilteredFrames(spectra, indices, _BAND)
    counts = activity * source.timing[indices].weights

    # Half-way through the counts, the tracer has left the vessels and not yet the brain.
    anchor = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
    transforms = np.tile(np.eye(4), (len(frames), 1, 1)) if start is None else start[indices]
    view = frames.view(anchor if start is None else 0)
    image = view.to_volume(frames.sample(anchor, transforms[anchor], view)[0])
    grid = grid_in(rigid_head_mask(image, view.affine), view.affine, _BAND.spacing)
    alike = _align_to_neighbours(frames, grid, transforms, counts, anchor, search=start is None)

    shown = np.flatnonzero(alike)
    _require_frames(len(shown))
    frames = FilteredFrames(spectra, indices[shown], _BAND)
    transforms, activity, counts = transforms[shown], activity[shown], counts[shown]
    if start is None:
        first = frames.runs == frames.runs[0]
        middle = result.median_pose(grid.parameters(transforms[first]), counts[first])
        transforms = transforms @ np.linalg.inv(grid.compose(np.eye(4), middle))
    view = frames.view(0)
    head = rigid_head_mask(_mean_image(frames, view, transforms, activity, counts), view.affine)
    return RoughStart(
        source, spectra, indices[shown], frames, transforms, activity, counts, head, view.affine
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


def _align_to_neighbours(
    frames: FilteredFrames,
    grid: SampleGrid,
    transforms: Floats,
    counts: Floats,
    anchor: int,
    search: bool,
) -> Bools:
    """Work outwards in time from one frame, and find which frames resemble their neighbours.

    Args:
        frames: Smooth copies.
        grid: Points in the head.
        transforms: One for each frame, (frames, 4, 4).
        counts: Each frame's relative counts, (frames,).
        anchor: The position of the frame from which to start.
        search: Whether to fit each transform first, in place, to the running mean.
    """
    alike = np.arange(len(frames)) == anchor
    memory = 0.5 ** (1 / max(_HALF_LIFE * len(frames), 1))
    for direction, stop in ((1, len(frames)), (-1, -1)):
        values, weight = _normalised(frames, anchor, transforms[anchor], grid)
        total, last = values * weight, anchor
        for position in range(anchor + direction, stop, direction):
            template = total / np.maximum(weight, np.float32(1e-12))
            known = grid.interior(np.minimum(4 * weight / weight.max(), 1))
            if search:
                starts = transforms[last][None]
                if frames.runs[position] != frames.runs[last]:
                    starts = np.concatenate([starts, _starts_after_break(frames, position, grid)])
                transforms[position] = _register(frames, position, starts, grid, template, known)
            values, seen = _normalised(frames, position, transforms[position], grid)
            if _correlation(values, template, seen * known) > limits.LEAST_FRAME_LIKENESS:
                share = seen * np.float32(counts[position] / counts[anchor])
                total, weight = memory * total + share * values, memory * weight + share
                alike[position], last = True, position
    return alike


def _starts_after_break(frames: FilteredFrames, position: int, grid: SampleGrid) -> Floats:
    """Return starting transforms that put the grid on a frame's head, wherever that lies."""
    view = frames.view(position)
    image = view.to_volume(frames.sample(position, np.eye(4), view)[0])
    centre = view.points[view.from_volume(rigid_head_mask(image, view.affine))].mean(0)
    return rigid.from_parameters([[*centre - grid.centre, *turn] for turn in _TURNS], grid.centre)


def _normalised(
    frames: FilteredFrames, position: int, transform: Floats, grid: SampleGrid
) -> tuple[Floats, Floats]:
    """Sample a frame, and compress its values so that outlines count more than hot spots."""
    values, seen = frames.sample(position, transform, grid)
    level = np.abs(values) @ seen / max(seen.sum(), 1)
    return np.tanh(values / (2 * level)) if level else values, seen


def _correlation(first: Floats, second: Floats, weights: Floats) -> float:
    if np.count_nonzero(weights) < 2:
        return 0.0
    (a, shared), (_, b) = np.cov(first, second, aweights=weights, ddof=0)
    return shared / np.sqrt(a * b) if min(a, b) > 1e-8 else 0.0


def _register(
    frames: FilteredFrames,
    position: int,
    starts: Floats,
    grid: SampleGrid,
    template: Floats,
    known: Floats,
) -> Floats:
    """Register one frame to ``template`` from each start, and return the best transform.

    The search is Gauss-Newton on the squared difference, with a free gain and offset.
    """
    design = np.vstack([grid.jacobian(grid.gradient(template)), template, np.ones_like(template)])

    def descend(transform: Floats) -> Floats:
        for _ in range(_MOST_STEPS):
            values, seen = _normalised(frames, position, transform, grid)
            weighted = design * (seen * known)
            normal, projection = weighted @ design.T, weighted @ values
            fit = np.linalg.lstsq(normal.astype(float), projection.astype(float), rcond=1e-8)[0]
            if fit[6] <= 0:
                break
            step = -fit[:6] / fit[6]
            length = np.linalg.norm(step)
            transform = grid.compose(transform, step / max(length / _LONGEST_STEP, 1))
            if length < _SETTLED:
                break
        return transform

    def similarity(transform: Floats) -> float:
        values, seen = _normalised(frames, position, transform, grid)
        # A sliver of overlap can correlate by chance.
        return _correlation(values, template, seen * known) * min(2 * seen @ known / known.sum(), 1)

    found = [descend(start) for start in starts]
    return max(found, key=similarity) if len(found) > 1 else found[0]
