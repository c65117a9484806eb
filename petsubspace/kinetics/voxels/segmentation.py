"""The brain mask, its clusters and their curves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.clusters import kinetic_clusters, published_clusters
from petsubspace.kinetics.voxels.denoise import Denoised, denoise
from petsubspace.kinetics.voxels.grids import to_image, to_rows
from petsubspace.kinetics.voxels.mask import brain_mask, published_mask
from petsubspace.kinetics.voxels.regions import region_curves

# Scalp, sinuses and leftover motion reach about one scanner resolution into the mask.
RIM_MM = 5.0
# A cluster's curve leaves out its rim and its voxels with gaps, if this share of it remains.
MIN_CLEAN_SHARE = 0.1
MIN_FRAMES = 4


@dataclass(frozen=True, eq=False)
class Segmentation:
    mask: Bools
    labels: Ints  # 0 outside the mask, else 1 to K in order of rising late activity
    curves: Floats  # (K, frames)
    volumes: Floats  # (K,), mm3
    description: str  # a sentence for a methods paragraph
    denoised: Denoised | None  # kept for the maps; the published method has none


def segment(
    series: Floats,
    voxel_size: ArrayLike,
    timing: FrameTiming,
    *,
    estimator: str = "robust",
    seed: int = 0,
) -> Segmentation:
    """Find the brain in ``series`` (x, y, z, frames), and cluster its voxels by kinetics."""
    voxel_size = np.asarray(voxel_size, float)
    if series.ndim != 4 or series.shape[-1] != len(timing):
        raise ValueError(f"A series of shape {series.shape} does not have {len(timing)} frames.")
    if len(timing) < MIN_FRAMES:
        raise ValueError(f"Kinetic clusters need at least {MIN_FRAMES} frames.")
    if estimator == "published":
        mask, denoised = published_mask(series), None
        index = published_clusters(series, mask, seed)
        averaged = np.ones(len(index), bool)
        description = (
            "Voxels whose sum over frames reached 5% of the largest were split into {} clusters "
            "by a mixture of probabilistic principal component analysers."
        )
    elif estimator == "robust":
        mask = brain_mask(series, voxel_size, timing)
        denoised = denoise(series, mask, voxel_size, timing)
        index = kinetic_clusters(denoised)
        averaged = _clean_voxels(denoised, voxel_size, index)
        description = (
            "A brain mask without scalp, neck or large vessels was drawn from the PET series, and "
            "its voxels were grouped into {} clusters by k-means on the shapes of their curves."
        )
    else:
        raise ValueError(f"The estimator must be 'robust' or 'published', not {estimator!r}.")

    _, index, sizes = np.unique(index, return_inverse=True, return_counts=True)
    members = to_image((index + 1) * averaged, mask, 0, np.int16)
    curves = region_curves(series, members, np.arange(len(sizes)) + 1)
    order = np.argsort(curves @ (timing.duration * (timing.end > timing.end[-1] / 2)))
    labels = to_image(np.argsort(order)[index] + 1, mask, 0, np.int16)
    volumes = sizes[order] * voxel_size.prod()
    return Segmentation(
        mask, labels, curves[order], volumes, description.format(len(sizes)), denoised
    )


def _clean_voxels(denoised: Denoised, voxel_size: Floats, index: Ints) -> Bools:
    reach = np.rint(RIM_MM / voxel_size - 1e-3).astype(int)
    inner = ndimage.minimum_filter(denoised.mask, 2 * reach + 1)
    clean = to_rows(inner, denoised.mask) & (denoised.gap_pattern < 0)
    too_few = np.bincount(index, clean) < MIN_CLEAN_SHARE * np.bincount(index)
    return clean | too_few[index]
