"""Clusters of voxels whose kinetics differ."""

import numpy as np
from scipy.cluster.vq import vq

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.kinetics.voxels.denoise import Denoised
from petsubspace.kinetics.voxels.grids import SAMPLE_VOXELS, chunks, thin_out, to_rows

PUBLISHED_CLUSTERS = 2
PUBLISHED_LATENT = 2  # the paper gives none; level and washout are how a tissue's curves vary

MIN_CLUSTERS = 3
MAX_CLUSTERS = 12
# A split must explain this share of the brain's variation in shape.
MIN_GAIN = 0.01
# A cluster holds at least this share of the brain, about a pallidum, so that its mean is smooth.
MIN_SHARE = 0.002
# A dimmer voxel than this share of the mean is mostly fluid, and its shape mostly noise.
DIM = 0.3
# How much a curve's level counts beside its shape: enough to part pure tissue from its rim.
LEVEL_WEIGHT = 0.1
LLOYD_ROUNDS = 10


def kinetic_clusters(denoised: Denoised) -> Ints:
    """A cluster index for each voxel, by k-means on the shapes of the denoised curves.

    The cluster that gains most is split, until no split gains enough. Nothing is random.
    """
    features = _features(denoised)
    sample = features[to_rows(thin_out(denoised.mask, SAMPLE_VOXELS), denoised.mask)]
    centres, labels = sample.mean(0, keepdims=True), np.zeros(len(sample), int)
    total, smallest = ((sample - centres) ** 2).sum(), MIN_SHARE * len(sample)
    while len(centres) < MAX_CLUSTERS:
        splits = [_split(sample[labels == index], smallest) for index in range(len(centres))]
        best = int(np.argmax([gain for gain, _ in splits]))
        gain, halves = splits[best]
        if gain <= (MIN_GAIN * total if len(centres) >= MIN_CLUSTERS else 0):
            break
        grown, grown_labels = _lloyd(sample, np.vstack([np.delete(centres, best, 0), halves]))
        if len(grown) <= len(centres):
            break
        centres, labels = grown, grown_labels
    return vq(features, centres.astype(features.dtype), check_finite=False)[0]


def published_clusters(series: Floats, mask: Bools, seed: int) -> Ints:
    """A cluster index for each voxel, by a mixture of probabilistic PCA on the raw curves."""
    from petsubspace.kinetics.voxels.mixture import MixturePPCA  # scikit-learn is slow to import

    sample = series[thin_out(mask, SAMPLE_VOXELS)]
    sample = sample[np.argsort(sample.sum(1))]  # so that the seed means the same in any axis order
    latent = min(PUBLISHED_LATENT, series.shape[-1] - 1)
    model = MixturePPCA(PUBLISHED_CLUSTERS, n_latent=latent, random_state=seed).fit(sample)
    return np.concatenate([model.predict(series[where]) for _, where in chunks(mask)])


def _features(denoised: Denoised) -> Floats:
    typical = np.linalg.norm(denoised.components.mean)
    lengths = np.linalg.norm(denoised.coefficients, axis=1, keepdims=True)
    along = (denoised.components.mean / typical).astype(np.float32)
    level = denoised.coefficients @ along
    lengths = np.maximum(lengths, np.float32(DIM * typical))
    features = (denoised.coefficients - level[:, None] * along) / lengths
    return features + np.float32(LEVEL_WEIGHT) * np.log(lengths / np.float32(typical)) * along


def _split(points: Floats, smallest: float) -> tuple[float, Floats]:
    """The best cut across the points' main axis: the squares it explains, and the two means."""
    if len(points) < 2 * max(smallest, 1):
        return 0.0, points[:0]
    centred = points - points.mean(0)
    position = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    order, below = np.argsort(position), np.arange(1, len(points))
    gains = np.cumsum(position[order], dtype=float)[:-1] ** 2 * (1 / below + 1 / below[::-1])
    gains[np.minimum(below, below[::-1]) < smallest] = 0
    halves = np.split(points[order], [gains.argmax() + 1])
    return float(gains.max()), np.array([half.mean(0) for half in halves])


def _lloyd(points: Floats, centres: Floats) -> tuple[Floats, Ints]:
    for _ in range(LLOYD_ROUNDS):
        labels = vq(points, centres.astype(points.dtype), check_finite=False)[0]
        sizes = np.bincount(labels)
        sums = np.transpose([np.bincount(labels, column) for column in points.T])
        centres = sums[sizes > 0] / sizes[sizes > 0, None]
    return centres, (np.cumsum(sizes > 0) - 1)[labels]
