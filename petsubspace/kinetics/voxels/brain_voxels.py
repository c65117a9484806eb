"""The voxels of a brain as curves, plain or denoised."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.lattice import chunks
from petsubspace.kinetics.curves import Curves, Noise
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.denoise import Denoised, denoise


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
