"""Mean curves of labelled regions."""

from collections.abc import Sequence

import numpy as np

from petsubspace.arrays import Floats, Ints
from petsubspace.imaging.lattice import chunks

# A voxel seen in fewer of the frames says too little about its own level.
MIN_SEEN_FRAMES = 0.5
# A frame that sees less of a region does not represent the whole of it.
MIN_SEEN_VOXELS = 0.25
# Each round shrinks the error by the unseen share, so a few are enough.
FILL_ROUNDS = 6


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
