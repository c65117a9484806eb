"""Find the head and the frames that show it, and align them roughly.

Each frame is registered to a running mean of its neighbours in time, also across a break between
runs. Neighbouring frames have much the same contrast, so this needs no model of the kinetics. The
result is the start for every method of motion estimation.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion import result
from petsubspace.motion.band import Band, FilteredFrames, Spectra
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

_Sampler = Callable[[Floats], tuple[Floats, Floats]]  # a frame's values and weights at a transform


class RoughStart:
    """The frames that show the head, aligned to within a millimetre or two.

    Args:
        spectra: Of the frames that may take part.
        timing: Of all frames.
        start: Transforms (all frames, 4, 4) that already align them, if there are any.

    Attributes:
        indices: The places in the series of the frames that show the head.
        frames: Smoothed copies of them.
        transforms: From the reference space to each, (frames, 4, 4).
        activity: Each one's total activity, relative to the brightest.
        counts: Each one's relative number of counts.
        grid: Points in the head, as far apart as suits the smoothed copies.
    """

    def __init__(self, spectra: Spectra, timing: FrameTiming, start: Floats | None) -> None:
        self.spectra, self.timing = spectra, timing
        activity = np.array([spectra.total(index) for index in spectra.usable])
        active = activity > _FAINTEST * activity.max(initial=0)
        self._take(spectra.usable[active])
        self.activity = activity[active] / activity.max()
        self.counts = self.activity * timing[self.indices].weights
        unmoved = np.tile(np.eye(4), (len(self.indices), 1, 1))
        self.transforms = unmoved if start is None else start[self.indices]

        # Half-way through the counts, the tracer has left the vessels and not yet the brain.
        anchor = int(np.searchsorted(self.counts.cumsum(), self.counts.sum() / 2))
        view = self.frames.view(anchor if start is None else 0)
        head = rigid_head_mask(self.frames.sample(anchor, self.transforms[anchor], view)[0], view)
        grid = grid_in(head, view.affine, _BAND.spacing)
        shown = self._align_to_neighbours(grid, anchor, search=start is None)

        self._take(self.indices[shown])
        self.activity, self.counts = self.activity[shown], self.counts[shown]
        self.transforms = self.transforms[shown]
        if start is None:
            first = self.frames.runs == self.frames.runs[0]
            middle = result.median_pose(grid.parameters(self.transforms[first]), self.counts[first])
            self.transforms @= np.linalg.inv(grid.compose(np.eye(4), middle))
        view = self.frames.view(0)
        self._head, self._affine = rigid_head_mask(self._mean_image(view), view), view.affine
        self.grid = self.grid_at(_BAND.spacing)

    def grid_at(self, spacing: float) -> SampleGrid:
        """Points in the head, about ``spacing`` mm apart."""
        return grid_in(self._head, self._affine, spacing)

    def filtered(self, band: Band, grid: SampleGrid) -> FilteredFrames:
        """Filter the same frames by another ``band``, keeping only the box around ``grid``."""
        corners = rigid.move(self.transforms, grid.corners())
        return FilteredFrames(self.spectra, self.indices, band, around=corners)

    def _take(self, indices: Ints) -> None:
        """Go on with these frames alone."""
        if len(indices) < 2:
            raise NoResultError(
                "Fewer than two frames after the injection show a head, so motion cannot be "
                "estimated."
            )
        self.indices, self.frames = indices, FilteredFrames(self.spectra, indices, _BAND)

    def _mean_image(self, view: SampleGrid) -> Floats:
        """Average the aligned frames, each scaled to the same activity and weighted by counts."""
        total, weight = np.zeros((2, len(view)))
        for position, share in enumerate(self.counts):
            values, seen = self.frames.sample(position, self.transforms[position], view)
            total += share / self.activity[position] * seen * values
            weight += share * seen
        return total / np.maximum(weight, 0.05 * weight.max())

    def _align_to_neighbours(self, grid: SampleGrid, anchor: int, search: bool) -> Bools:
        """Work outwards in time from one frame, and find which frames resemble their neighbours.

        Args:
            grid: Points in the head.
            anchor: The position of the frame from which to start.
            search: Whether to fit each transform first, in place, to the running mean.
        """
        frames, transforms = self.frames, self.transforms
        alike = np.arange(len(frames)) == anchor
        memory = 0.5 ** (1 / max(_HALF_LIFE * len(frames), 1))
        for direction, stop in ((1, len(frames)), (-1, -1)):
            values, weight = _normalised(frames, anchor, grid, transforms[anchor])
            total, last = values * weight, anchor
            for position in range(anchor + direction, stop, direction):
                sample = partial(_normalised, frames, position, grid)
                template = total / np.maximum(weight, np.float32(1e-12))
                known = grid.interior(np.minimum(4 * weight / weight.max(), 1))
                if search:
                    starts = [transforms[last]]
                    if frames.runs[position] != frames.runs[last]:
                        starts.extend(_starts_after_break(frames, position, grid))
                    transforms[position] = _register(sample, starts, grid, template, known)
                values, seen = sample(transforms[position])
                if _correlation(values, template, seen * known) > limits.LEAST_FRAME_LIKENESS:
                    share = seen * np.float32(self.counts[position] / self.counts[anchor])
                    total, weight = memory * total + share * values, memory * weight + share
                    alike[position], last = True, position
        return alike


def _starts_after_break(frames: FilteredFrames, position: int, grid: SampleGrid) -> Floats:
    """Return starting transforms that put the grid on a frame's head, wherever that lies."""
    view = frames.view(position)
    head = rigid_head_mask(frames.sample(position, np.eye(4), view)[0], view)
    centre = view.points[view.from_volume(head)].mean(0)
    return rigid.from_parameters([[*centre - grid.centre, *turn] for turn in _TURNS], grid.centre)


def _normalised(
    frames: FilteredFrames, position: int, grid: SampleGrid, transform: Floats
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
    sample: _Sampler, starts: list[Floats], grid: SampleGrid, template: Floats, known: Floats
) -> Floats:
    """Register one frame to ``template`` from each start, and return the best transform.

    The search is Gauss-Newton on the squared difference, with a free gain and offset.
    """
    design = np.vstack([grid.jacobian(grid.gradient(template)), template, np.ones_like(template)])

    def descend(transform: Floats) -> Floats:
        for _ in range(_MOST_STEPS):
            values, seen = sample(transform)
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
        values, seen = sample(transform)
        # A sliver of overlap can correlate by chance.
        return _correlation(values, template, seen * known) * min(2 * seen @ known / known.sum(), 1)

    found = [descend(start) for start in starts]
    return max(found, key=similarity) if len(found) > 1 else found[0]
