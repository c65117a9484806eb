"""The curves of a brain's voxels, plain or denoised, and their means over labelled regions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.lattice import chunks
from petsubspace.kinetics.curves import Curves, Noise
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.denoise import Denoised, denoise

# A voxel seen in fewer of the frames says too little about its own level.
MIN_SEEN_FRAMES = 0.5
# A frame that sees less of a region does not represent the whole of it.
MIN_SEEN_VOXELS = 0.25
# Each round shrinks the error by the unseen share, so a few are enough.
FILL_ROUNDS = 6


@dataclass(eq=False)
class Voxels:
    """The voxels of a brain, which are denoised once, when a model first asks for it.

    Attributes:
        series: (x, y, z, frames), with NaN where a frame did not see a voxel.
        mask: (x, y, z): the brain.
        voxel_size: (3,), in mm.
        timing: The frames.
        usable: (frames,): those that fits may use. None means all.
        denoised: Their denoised curves over the usable frames, if those are at hand.
    """

    series: Floats
    mask: Bools
    voxel_size: Floats
    timing: FrameTiming
    usable: Bools | None = None
    denoised: Denoised | None = None

    def chunks(self, denoised: bool) -> Iterator[Curves]:
        """Their curves, ``denoised`` or not, over the usable frames, a few thousand at a time."""
        frames = np.arange(len(self.timing)) if self.usable is None else np.flatnonzero(self.usable)
        timing, unbroken = self.timing[frames], (np.diff(frames) == 1).all()
        if not denoised:
            usable, noise = np.ones(len(frames), bool), Noise(of_voxels=True)
            for _, where in chunks(self.mask):
                yield Curves(self.series[where][:, frames].astype(float), timing, usable, noise)
            return
        if self.denoised is None:
            # A slice spares a copy of the series.
            series = self.series[..., slice(frames[0], frames[-1] + 1) if unbroken else frames]
            self.denoised = denoise(series, self.mask, np.asarray(self.voxel_size), timing)
        yield from self.denoised.chunks()

    def can_give(self, denoised: bool) -> bool:
        """Whether `chunks` will succeed. Denoising needs enough voxels that every frame saw."""
        try:
            return next(self.chunks(denoised), None) is not None
        except NoResultError:
            return False

    def mean_curve(self) -> Floats:
        """The mean (usable frames,) of their denoised curves."""
        return sum(chunk.values.sum(0) for chunk in self.chunks(True)) / self.mask.sum()


def region_curves(series: Floats, labels: Ints, indices: Sequence[int] | Ints) -> Floats:
    """Compute the mean curve of each label.

    Leaving out a voxel only from the frames that missed it would put steps in the curve. So the
    voxel's level is taken from the frames that saw it, and its gaps follow the region's curve.

    Args:
        series: (x, y, z, frames), NaN where a frame did not see a voxel.
        labels: (x, y, z).
        indices: The labels that are wanted, (regions,).

    Returns:
        (regions, frames), in the unit of ``series``. A region that is empty, or mostly unseen in
        some frame, gets a row of NaN.
    """
    means, inside = np.full((len(indices), series.shape[-1]), np.nan), np.argwhere(labels.T)
    present, ranks = np.unique(labels.T[*inside.T], return_inverse=True)
    for rank, rows in ndimage.value_indices(ranks).items() if len(ranks) else ():
        means[np.equal(indices, present[rank])] = _filled_mean(series[*inside[rows].T[::-1]])
    return means


def _filled_mean(curves: Floats) -> Floats | float:
    """Average ``curves`` (voxels, frames), whose gaps are filled by the scaled mean curve."""
    share = np.isfinite(curves).mean(1)
    whole, partial = curves[share == 1], curves[(share < 1) & (share >= MIN_SEEN_FRAMES)]
    seen = np.isfinite(partial)
    if (counts := len(whole) + seen.sum(0)).min() < MIN_SEEN_VOXELS * len(curves):
        return np.nan
    values = np.where(seen, partial, 0)
    total, size = whole.sum(0, float) + values.sum(0, float), len(whole) + len(partial)
    mean = total / counts
    for _ in range(FILL_ROUNDS if len(partial) else 0):
        energy = seen @ mean**2
        level = np.divide(values @ mean, energy, out=np.ones(len(seen)), where=energy > 0)
        mean = total / np.maximum(size - level @ ~seen, 1)
    return mean
