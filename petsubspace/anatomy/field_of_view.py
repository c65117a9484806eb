"""The field of view: zeros that only pad an image, and the share of each region that is in view."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging.head_outline import THRESHOLD, bright_level
from petsubspace.kinetics.quality import limits


def padding(image: Floats) -> Bools:
    """Find the zeros with which reslicing filled the grid beyond the scanner's field of view.

    They lie beyond a plane that cuts through the body. Zeros in the air, or around a brain that was
    stripped of its skull, show where the body ends, and are no padding.

    Args:
        image: (x, y, z), in any unit.

    Returns:
        The padding, (x, y, z).
    """
    zero, body = image == 0, image > THRESHOLD * bright_level(image)
    found = np.zeros_like(zero)
    abrupt = np.argwhere(body & ndimage.binary_dilation(zero)).astype(np.float32)
    least = limits.LEAST_SHARE_OF_A_FLAT_CUT * max(len(abrupt), body.sum() ** (2 / 3))
    if len(abrupt) <= least:
        return found
    # QJ jitters the points, since those of a single slice have no hull.
    hull = ConvexHull(np.argwhere(~zero & ~ndimage.binary_erosion(~zero)), qhull_options="QJ")
    planes = np.unique(hull.equations.round(3), axis=0).astype(np.float32)
    on_plane = np.array([abrupt @ plane[:3] + plane[3] > -0.9 for plane in planes])
    zeros = np.argwhere(zero)
    while (counts := on_plane.sum(1)).max() > least:
        plane = planes[counts.argmax()]
        found[zero] |= zeros @ plane[:3] + plane[3] > -1.5
        on_plane = on_plane[:, ~on_plane[counts.argmax()]]
    return found


def missing_part(image: Floats, brain: Bools) -> Bools:
    """Find where a brain lies in the zeros around an image, as after a mask that cut into it.

    Only the labels can tell such a cut, of any shape, from the brain's own edge. If the image was
    smoothed afterwards, it fades towards the zeros, and the cut lay at half its level.

    Args:
        image: (x, y, z), in any unit.
        brain: Where the labels put brain tissue, (x, y, z).

    Returns:
        The zeros and their fading rim, (x, y, z).
    """
    # Few counts leave zeros too, but scattered ones.
    zero = ndimage.maximum_filter(ndimage.minimum_filter(image == 0, 3), 3)
    if not (ndimage.maximum_filter(zero, 3) & brain).any():
        return np.zeros_like(brain)
    depth = np.ceil(ndimage.distance_transform_edt(ndimage.binary_fill_holes(~zero))).astype(int)
    known = brain & np.isfinite(image) & (depth > 0)
    if not known.any():
        return depth == 0
    layers = np.unique(depth[known])
    levels = ndimage.median(image[known], depth[known], layers)
    typical = np.median(image[known])
    fades = levels[0] < THRESHOLD * typical
    return depth < (layers[np.argmax(levels > typical / 2)] if fades else 1)


def region_coverage(labels: Ints, seen: Bools, indices: Sequence[int], volumes: Floats) -> Floats:
    """Compute the share of each region that lies in the field of view.

    Args:
        labels: On the scan's grid, (x, y, z).
        seen: The voxels that have values, (x, y, z).
        indices: The regions' labels, (regions,).
        volumes: Of the whole regions, (regions,), in any unit.

    Returns:
        Shares from 0 to 1, (regions,).
    """
    placed, held = (_counts(part, indices) for part in (labels, labels[seen]))
    # Resampling and warping change a region's volume too, so only one at a face of the grid is
    # taken for cut. The others tell how many voxels a unit of volume comes to.
    is_cut = placed > _counts(labels[1:-1, 1:-1, 1:-1], indices)
    is_intact = ~is_cut & (placed > 0) if placed[~is_cut].any() else is_cut
    whole = np.where(
        is_cut, volumes * placed[is_intact].sum() / max(volumes[is_intact].sum(), 1), 0
    )
    return held / np.fmax(whole, placed).clip(1)


def _counts(labels: Ints, indices: Sequence[int]) -> Floats:
    counts = dict(zip(*np.unique(labels[labels != 0], return_counts=True), strict=True))
    return np.array([counts.get(index, 0) for index in indices], float)
