"""Brain masks that need no template: for animals, failed registrations and the published method."""

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.head_outline import depth_in, fill_cavities, find_head
from petsubspace.imaging.lattice import Lattice
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.timing import FrameTiming

PUBLISHED_THRESHOLD = 0.05
# A voxel needs this share of the scan's time, in each half of the scan, to be fitted.
MIN_SEEN_SHARE = 1 / 3

SPACING_MM = 4.0
MIN_NODES = 48  # along the longest axis, so that a small animal's head is resolved too
ARRIVAL_SHARE = 0.05  # of the largest total activity
# Seconds after the tracer arrives. Before them comes the first pass, which shows only vessels.
FIRST_PASS_END, UPTAKE_END = 60, 600

# Lengths are in mm for a human head, and shrink with a smaller one.
SCALP_DEPTH = 9.0  # nothing this near the skin is brain, unless the skull was stripped
CORE_DEPTH = 25.0  # scalp and skull never reach this deep
CORE_RADIUS = 55.0  # nor do the neck and face come this near the centre
BRAIN_REACH = 115.0  # no brain lies farther from the centre
BRIDGE_RADIUS = 8.0  # scalp, spinal cord and carotids are thinner than twice this
# Of the brain's level. Under a half, so that the mask keeps the blurred rim of the cortex.
BRAIN_THRESHOLD = 0.33
# Scalp, muscle and bone fill slowly: their late activity, relative to their uptake, is more than
# this many times the brain's.
EXTRACEREBRAL_RETENTION = 1.4
# An error in that tissue counts double, since the threshold is nearer to 0 than to 1.
EXTRACEREBRAL_WEIGHT = 2**2


def published_mask(series: Floats) -> Bools:
    """Qiu's mask of ``series`` (x, y, z, frames): voxels with 5% of the largest sum or more."""
    total = series.sum(-1)
    total[~np.isfinite(total)] = 0
    if total.max() <= 0:
        raise NoResultError("The image holds no activity.")
    return total >= PUBLISHED_THRESHOLD * total.max()


def rough_brain_mask(series: Floats, voxel_size: Floats, timing: FrameTiming) -> Bools:
    """Mask the brain as the bright body in the middle of a head of any size.

    Scalp or face stay in the mask if they are as bright as the brain, and fill as fast.

    Args:
        series: (x, y, z, frames), NaN where a frame did not see a voxel. One frame is enough.
        voxel_size: (3,) in mm.
        timing: The frames.

    Returns:
        The mask (x, y, z).
    """
    shape = np.array(series.shape[:3])
    step = min(SPACING_MM, (shape * voxel_size).max() / MIN_NODES) / voxel_size
    lattice = Lattice.over(0 * shape, shape - 1, step)
    spacing = lattice.step * voxel_size
    uptake, late = (_mean_image(series, weights, lattice) for weights in _phases(series, timing))
    head = find_head([uptake, late], spacing)
    depth, distance = head.depth / head.scale, head.distance / head.scale
    core = head.body & (distance < CORE_RADIUS) & (depth > CORE_DEPTH)
    if not core.any() or min(np.median(uptake[core]), np.median(late[core])) <= 0:
        raise NoResultError("No brain was found in the image.")
    far = head.body & (distance > BRAIN_REACH)
    images = np.stack([image / np.median(image[core]) for image in (uptake, late)], -1)
    core &= images[..., 0] > BRAIN_THRESHOLD
    score = _brain_score(images, core, head.body & (depth < SCALP_DEPTH) & ~far, far)

    tissue = fill_cavities(head.body & (score > 1) & ~far)
    brain = _main_body(tissue, core, spacing, BRIDGE_RADIUS * head.scale)
    # The score places the edge between the coarse nodes.
    field = np.where(brain, np.clip(score, 1.2, 2), np.clip(score, 0, 0.99) * ~tissue)
    mask = lattice.spread(field.astype(np.float32), series.shape[:3]) > 1
    mask &= seen_enough(series, timing)
    if not mask.any():
        raise NoResultError("No brain was found in the image.")
    return mask


def seen_enough(series: Floats, timing: FrameTiming) -> Bools:
    """Voxels with enough frames for a fit, early and late, that are not blanked to zero.

    Args:
        series: (x, y, z, frames), NaN where a frame did not see a voxel.
        timing: The frames.

    Returns:
        Those voxels, (x, y, z).
    """
    enough = np.asarray(series.any(-1))
    is_late = timing.end > timing.end[-1] / 2
    for half in (~is_late, is_late):
        missed = np.zeros_like(enough, np.float32)
        for frame in np.flatnonzero(half):
            unseen = ~np.isfinite(series[..., frame])
            missed += np.float32(timing.duration[frame]) * unseen
        enough &= missed <= (1 - MIN_SEEN_SHARE) * timing.duration[half].sum()
    return enough


def _phases(series: Floats, timing: FrameTiming) -> tuple[Floats, Floats]:
    """The frames' weights in an image of the uptake, and in one of the scan's second half."""
    totals = np.nansum(series[::2, ::2, ::2], (0, 1, 2))
    if not totals.max() > 0:
        raise NoResultError("The image holds no activity.")
    age = timing.mid - timing.start[np.argmax(totals > ARRIVAL_SHARE * totals.max())]
    is_uptake = (age > FIRST_PASS_END) & (age < UPTAKE_END)
    is_uptake = is_uptake if is_uptake.any() else age > 0
    return timing.weights * is_uptake, timing.weights * (timing.end > timing.end[-1] / 2)


def _mean_image(series: Floats, weights: Floats, lattice: Lattice) -> Floats:
    """Downsample the weighted mean of the frames to the lattice, ignoring unseen voxels."""
    total, weight = np.zeros((2, *lattice.shape))
    for frame in np.flatnonzero(weights):
        seen = np.isfinite(series[..., frame])
        total += weights[frame] * lattice.gather(np.where(seen, series[..., frame], 0))
        weight += weights[frame] * lattice.gather(seen.astype(np.float32))
    return blur(total / np.maximum(weight, 1e-6), 0.5)


def _brain_score(images: Floats, core: Bools, *outer_parts: Bools) -> Floats:
    """Combine the early and late images to be uniform in the core, and 0 in slowly filling tissue.

    The result is scaled so that the brain's edge is at 1.
    """
    inside, ridge = images[core], 0.02
    normal = inside.T @ inside / len(inside) + ridge * np.eye(2)
    for curves in (images[part] for part in outer_parts):
        extracerebral = curves[curves[:, 1] > EXTRACEREBRAL_RETENTION * curves[:, 0]]
        # A shell that is mostly like brain is brain: the skull was stripped, or is too dim.
        if len(extracerebral) > len(curves) / 2:
            normal += EXTRACEREBRAL_WEIGHT * extracerebral.T @ extracerebral / len(curves)
    weights = np.linalg.solve(normal, inside.mean(0) + np.array([ridge, 0]))
    return images @ (weights / np.median(inside @ weights) / BRAIN_THRESHOLD)


def _main_body(tissue: Bools, core: Bools, spacing: Floats, radius: float) -> Bools:
    """The tissue that is joined to the core by more than thin bridges."""
    core = core & tissue
    parts = ndimage.label((depth_in(tissue, spacing) > radius) | core)[0]
    trunk = np.isin(parts, np.unique(parts[core]))
    # Half as far again brings back the gyri and poles that the erosion rounded off.
    return fill_cavities(tissue & (ndimage.distance_transform_edt(~trunk, spacing) <= 1.5 * radius))
