"""Cluster the brain's voxels by their kinetics, and take each cluster's mean curve.

The activity-subspace method needs a few curves of low noise whose kinetics differ. By default they
come from k-means on the denoised curves, and the means leave out the mask's rim and vascular
voxels. The published method fits a mixture model to the raw curves.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import lattice
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.brain_voxels import region_curves
from petsubspace.kinetics.voxels.denoise import TINY, Denoised, denoise

PUBLISHED_CLUSTERS = 2
PUBLISHED_LATENT = 2  # the paper gives none; level and washout are how a tissue's curves vary

# A cluster's variances stay above this share of the data's, so that it cannot collapse.
LEAST_VARIANCE, MOST_STEPS = 1e-9, 200
# More or less tissue, and more or less binding: the two ways in which a brain's curves differ most.
FEATURES = 2
# The centres start on a square grid, with this many along each feature, that spans all but this
# share of the voxels at either end. So a small nucleus, far from the rest, starts with its own.
CENTRES_PER_FEATURE, OUTLYING = 3, 0.01
# A fixed start and a few rounds make the centres follow the data smoothly. Choosing among splits,
# or running until nothing moves, lets a few voxels at the mask's edge choose another minimum.
ROUNDS = 10
# The SD by which features of pure noise would be smoothed. It falls with the share of noise.
NOISE_SMOOTHING_MM = 7.0

# Scalp, sinuses and leftover motion reach about one scanner resolution into the mask.
RIM_MM = 5.0
# The first pass and the uptake end when these shares of the area under the brain's curve are in.
PHASE_ENDS = np.array([0.005, 0.1])
# A voxel is vascular if its first pass exceeds what its uptake predicts by three robust SDs.
VASCULAR_DEVIATIONS = 3 * 1.48
# Each kind of doubtful voxel is left out of the curves only if this share of the mask remains.
MIN_CLEAN_SHARE = 0.1
MIN_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The kinetic clusters of a brain."""

    mask: Bools
    labels: Ints  # 0 outside the mask, else 1 to K in order of rising late activity
    curves: Floats  # (K, frames): means, without the rim, vascular voxels and those with gaps
    volumes: Floats  # (K,): the mm3 that each curve is the mean of
    description: str  # a sentence for a methods paragraph
    denoised: Denoised | None  # kept for the maps; the published method has none


def segment(
    series: Floats,
    voxel_size: ArrayLike,
    timing: FrameTiming,
    mask: Bools,
    *,
    estimator: str = "robust",
    seed: int = 0,
) -> Segmentation:
    """Cluster the brain's voxels by their kinetics.

    Args:
        series: (x, y, z, frames), with NaN where a frame did not see a voxel.
        voxel_size: (3,), in mm.
        timing: The frames.
        mask: (x, y, z): the brain.
        estimator: "robust", or "published" for Qiu's own clusters.
        seed: Sets the published clusters' start.
    """
    voxel_size = np.asarray(voxel_size, float)
    if len(timing) < MIN_FRAMES:
        raise NoResultError(f"Kinetic clusters need at least {MIN_FRAMES} frames.")
    if estimator == "published":
        denoised = None
        index = _published_clusters(series, mask, seed)
        averaged = np.ones(len(index), bool)
        description = (
            "The voxels of the brain mask were split into "
            "{} clusters by a mixture of probabilistic principal component analysers (Tipping and "
            "Bishop, 1999), as in the activity-subspace method (Qiu et al., 2009)."
        )
    else:
        denoised = denoise(series, mask, voxel_size, timing)
        averaged = _clean_voxels(denoised, voxel_size, timing)
        index = _kmeans_clusters(denoised, averaged, voxel_size)
        description = (
            "The voxels of the brain mask were grouped into {} clusters by k-means on their "
            "denoised curves."
        )

    _, index = np.unique(index, return_inverse=True)
    sizes = np.bincount(index, averaged)
    members = lattice.to_image((index + 1) * averaged, mask, 0, np.int16)
    curves = region_curves(series, members, np.arange(len(sizes)) + 1)
    order = np.argsort(curves @ timing.late_duration)
    labels = lattice.to_image(np.argsort(order)[index] + 1, mask, 0, np.int16)
    volumes = sizes[order] * voxel_size.prod()
    return Segmentation(
        mask, labels, curves[order], volumes, description.format(len(sizes)), denoised
    )


def _kmeans_clusters(denoised: Denoised, typical: Bools, voxel_size: Floats) -> Ints:
    """Group voxels by k-means on their denoised curves. Nothing is random.

    Args:
        denoised: The curves of n voxels.
        typical: (n,): those that place the centres.
        voxel_size: (3,), in mm.

    Returns:
        (n,): each voxel's cluster.
    """
    # These are slow to import, and a table of curves does without them.
    from sklearn.cluster import KMeans
    from sklearn.metrics import pairwise_distances_argmin

    features = _features(denoised, typical, voxel_size)
    thinned = lattice.thin_out(denoised.mask, lattice.SAMPLE_VOXELS)
    sample = features[lattice.to_rows(thinned, denoised.mask) & typical]
    low, high = np.quantile(sample, [OUTLYING, 1 - OUTLYING], axis=0)
    start = np.array(list(product(*np.linspace(low, high, CENTRES_PER_FEATURE).T)))
    found = KMeans(len(start), init=start, n_init=1, max_iter=ROUNDS, tol=0).fit(sample)
    held = found.cluster_centers_[np.unique(found.labels_)]
    return pairwise_distances_argmin(features, held)


def _published_clusters(series: Floats, mask: Bools, seed: int) -> Ints:
    """Group voxels by a mixture of probabilistic PCA on their raw curves, as Qiu et al. do.

    Args:
        series: (x, y, z, frames), in any unit.
        mask: (x, y, z): the n voxels to group.
        seed: Sets the start.

    Returns:
        (n,): each voxel's cluster, in the order of `lattice.chunks`.
    """

    sample = lattice.sample_curves(series, mask)
    sample = sample[np.argsort(sample.sum(1))]  # so that the seed means the same in any axis order
    model = fit_mixture(sample, PUBLISHED_CLUSTERS, PUBLISHED_LATENT, seed)
    return np.concatenate([model.predict(series[where]) for _, where in lattice.chunks(mask)])


def fit_mixture(samples: Floats, clusters: int, rank: int, seed: int, tol: float = 1e-3) -> Any:
    """Fit a mixture of probabilistic principal component analysers (Tipping and Bishop, 1999).

    That is a Gaussian mixture whose covariances are ``W W' + noise * I``, with a W of low rank. So
    scikit-learn takes each step of expectation maximisation, and the lesser variances are then made
    equal, which is where Qiu's iterative updates of W and the noise converge.

    Args:
        samples: (samples, features).
        clusters: How many there are.
        rank: The number of each cluster's principal components, fewer than the features.
        seed: Sets the start, by k-means.
        tol: The fit ends once the mean log-likelihood changes by less.

    Returns:
        A fitted `GaussianMixture`.
    """
    from sklearn.mixture import GaussianMixture  # slow to import

    model = GaussianMixture(clusters, tol=tol, max_iter=1, warm_start=True, random_state=seed)
    model.reg_covar = LEAST_VARIANCE * (samples.var(0, float).mean() or 1)
    for _ in range(MOST_STEPS):
        with catch_warnings(action="ignore"):  # of course one step does not converge
            variances, axes = np.linalg.eigh(model.fit(samples.astype(float)).covariances_)
        variances[:, :-rank] = variances[:, :-rank].mean(1, keepdims=True)
        model.precisions_cholesky_ = np.linalg.cholesky(axes / variances[:, None] @ axes.mT)
        if model.converged_:
            break
    return model


def _features(denoised: Denoised, chosen: Bools, voxel_size: Floats) -> Floats:
    """Compute the principal components (n, features) on which the voxels are clustered.

    Each is smoothed by as much as it is noisy: voxels that were sorted by their own noise would
    bring it into the clusters' means. Each is then scaled, so that a small but real kinetic
    contrast counts as much as the large differences in level.
    """
    variances, axes = np.linalg.eigh(np.cov(denoised.coefficients[chosen].T))
    variances, axes = np.maximum(variances[-FEATURES:], TINY), axes[:, -FEATURES:]
    noise_share = np.minimum(np.diag(axes.T @ denoised.typical_error @ axes) / variances, 0.99)
    first, last = lattice.extent(denoised.mask)
    mask = denoised.mask[*map(slice, first, last + 1)]
    sigma = NOISE_SMOOTHING_MM * lattice.relative_size(mask, voxel_size) / voxel_size
    sigma *= np.sqrt(noise_share.max())
    weight, *sums = (
        lattice.to_rows(blur(lattice.to_image(rows, mask, 0, np.float32), sigma), mask)
        for rows in (np.ones(len(chosen)), *(denoised.coefficients @ axes).T)
    )
    features = np.transpose(sums / weight)
    return features * np.sqrt((1 - noise_share) / np.maximum(features[chosen].var(0), TINY))


def _clean_voxels(denoised: Denoised, voxel_size: Floats, timing: FrameTiming) -> Bools:
    """Choose the voxels to average: seen by every frame, inside the rim, and not vascular."""
    rim = RIM_MM * lattice.relative_size(denoised.mask, voxel_size)
    reach = np.rint(rim / voxel_size - 1e-3).astype(int)
    inner = lattice.to_rows(ndimage.minimum_filter(denoised.mask, 2 * reach + 1), denoised.mask)
    clean = np.ones_like(inner)
    for kept in (denoised.seen.all(1), inner, ~_is_vascular(denoised, timing)):
        if (clean & kept).mean() >= MIN_CLEAN_SHARE:
            clean &= kept
    return clean


def _is_vascular(denoised: Denoised, timing: FrameTiming) -> Bools:
    """Find the voxels whose first pass is too high for their later uptake."""
    curves = denoised.components.curves * timing.duration
    passed = np.cumsum(denoised.components.mean @ curves)
    ends = np.searchsorted(np.maximum.accumulate(passed), passed[-1] * PHASE_ENDS) + 1
    phases = np.split(curves, [ends[0], max(ends[1], ends[0] + 1)], 1)[:2]
    first, uptake = (denoised.coefficients @ phase.sum(1) for phase in phases)
    excess = first - uptake * first.sum() / uptake.sum()
    excess -= np.median(excess)
    return excess > VASCULAR_DEVIATIONS * np.median(np.abs(excess))
