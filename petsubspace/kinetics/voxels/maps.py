"""The curves of a brain's voxels: their means over regions, and any model's maps of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.lattice import chunks, to_image
from petsubspace.kinetics.curves import Curves, Noise
from petsubspace.kinetics.fit import Measure
from petsubspace.kinetics.models.base import AnInput, Model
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
    wanted, order = np.unique(np.asarray(indices, int), return_inverse=True)
    count, frames = len(wanted), series.shape[-1]
    sums, sizes = np.zeros((count, frames)), np.zeros(count)
    complete = np.zeros(count)
    partial: list[list[Floats]] = [[] for _ in wanted]
    for _, where in chunks(np.isin(labels, wanted)):
        curves, region = series[where], np.searchsorted(wanted, labels[where])
        seen = np.isfinite(curves).mean(1)
        whole, usable = seen == 1, (seen < 1) & (seen >= MIN_SEEN_FRAMES)
        sizes += np.bincount(region, minlength=count)
        complete += np.bincount(region[whole], minlength=count)
        sums += np.transpose([np.bincount(region[whole], f, count) for f in curves[whole].T])
        for index in np.unique(region[usable]):
            partial[index].append(curves[usable & (region == index)])

    means = np.full((count, frames), np.nan)
    for index in np.flatnonzero(sizes):
        rest = np.concatenate([np.empty((0, frames), series.dtype), *partial[index]])
        if (complete[index] + np.isfinite(rest).sum(0)).min() >= MIN_SEEN_VOXELS * sizes[index]:
            means[index] = _filled_mean(sums[index], complete[index], rest)
    return means[order]


def _filled_mean(complete_sum: Floats, complete: float, partial: Floats) -> Floats:
    """Average complete and ``partial`` curves, whose gaps are filled by the scaled mean curve."""
    seen = np.isfinite(partial)
    values = np.where(seen, partial, 0)
    total, size = complete_sum + values.sum(0, float), complete + len(partial)
    mean = total / (complete + seen.sum(0))
    for _ in range(FILL_ROUNDS if len(partial) else 0):
        energy = seen @ mean**2
        level = np.divide(values @ mean, energy, out=np.ones(len(partial)), where=energy > 0)
        mean = total / np.maximum(size - level @ ~seen, 1)
    return mean


DENOISING = "Voxels were fitted after local low-rank denoising of their curves."


@dataclass(frozen=True, eq=False)
class Maps:
    """Images of a model's measures.

    Attributes:
        measures: Each float32 (x, y, z), and NaN outside the mask and where no fit exists.
        unfitted: How many voxels of the mask lack a value, for each reason.
    """

    measures: dict[str, Measure]
    unfitted: dict[str, int]

    def through(self, resample: Callable[[Floats], Floats]) -> "Maps":
        """Resample every image by the function ``resample``."""
        moved = {n: Measure(resample(m.value), resample(m.se)) for n, m in self.measures.items()}
        return Maps(moved, self.unfitted)


def fit_voxels(model: Model[AnInput], source: AnInput, voxels: Voxels) -> Maps:
    """Fit every voxel of a brain.

    Args:
        model: One whose ``maps`` is true.
        source: What its ``check`` made of the scan.
        voxels: Of the same scan.

    Raises:
        NoResultError: If the voxels cannot be denoised.
    """
    parts, reasons = defaultdict(list), Counter[str]()
    for curves in voxels.chunks(source.denoised):
        fit = model.fit(curves, source)
        reasons.update(filter(None, fit.reasons))
        for name, measure in fit.measures.items():
            parts[name].append(np.array([measure.value, measure.se], np.float32))
    images = {
        name: Measure(*(to_image(row, voxels.mask, np.nan, np.float32) for row in np.hstack(rows)))
        for name, rows in parts.items()
    }
    return Maps(images, dict(reasons))
