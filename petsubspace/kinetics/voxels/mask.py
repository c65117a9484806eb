"""Brain masks from the PET alone."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.head import depth_in, fill_cavities, find_head
from petsubspace.kinetics.voxels.phases import Phases, seen_enough

PUBLISHED_THRESHOLD = 0.05

# Lengths are in mm for a human head, and shrink with a smaller one.
SCALP_DEPTH = 9.0  # nothing this near the skin is brain, unless the skull was stripped
CORE_DEPTH = 25.0  # scalp and skull never reach this deep
CORE_RADIUS = 55.0  # nor do the neck and face come this near the centre
BRAIN_REACH = 115.0  # no brain lies farther from the centre
BRIDGE_RADIUS = 8.0  # scalp, spinal cord and carotids are thinner than twice this

# Of the brain's level. Under a half, so that the mask keeps the blurred rim of the cortex.
BRAIN_THRESHOLD = 0.33
# A curve is foreign if it is this many times farther from the core's shapes than they are.
FOREIGN_DISTANCE = 2.0
SHAPE_NEIGHBOURS = 5
# How strongly the phases' weights are held to the plain uptake image.
RIDGE = 0.02
# A third of blood raises a voxel's first pass, relative to its uptake, about this many times.
VESSEL_RATIO = 2.5


def published_mask(series: Floats) -> Bools:
    """Qiu's mask: voxels whose sum over frames is at least 5% of the largest."""
    total = series.sum(-1)
    total[~np.isfinite(total)] = 0
    if total.max() <= 0:
        raise ValueError("The image holds no activity.")
    return total >= PUBLISHED_THRESHOLD * total.max()


def brain_mask(series: Floats, voxel_size: Floats, timing: FrameTiming) -> Bools:
    """The brain, without scalp, skull, neck, shoulders or large vessels.

    The middle of the head is brain whatever the tracer. A weighted sum of the scan's phases is
    fitted to be even there, and zero in outer tissues with other kinetics. The mask is the body
    of that image which holds the middle.
    """
    phases = Phases.of(series, voxel_size, timing)
    found = find_head([phases.uptake, phases.images[..., -1]], phases.spacing)
    head, depth, distance, scale = found.body, found.depth, found.distance, found.scale
    core = head & (distance < CORE_RADIUS * scale) & (depth > CORE_DEPTH * scale)
    outer = head & ((depth < SCALP_DEPTH * scale) | (distance > BRAIN_REACH * scale))
    vessels = _vessels(phases, core)
    likeness = _brain_likeness(phases, core & ~vessels, outer)

    tissue = head & (likeness > BRAIN_THRESHOLD) & (distance < BRAIN_REACH * scale)
    body = _main_body(fill_cavities(tissue | core), core, phases.spacing, BRIDGE_RADIUS * scale)
    # Near the surface the likeness places the edge between the coarse nodes.
    field = np.where(body, np.maximum(likeness, 1.01 * BRAIN_THRESHOLD), likeness * ~tissue * head)
    field = np.clip(field, 0, 2 * BRAIN_THRESHOLD) * ~vessels
    mask = phases.lattice.spread(field.astype(np.float32), series.shape[:3]) > BRAIN_THRESHOLD
    mask &= seen_enough(series, timing)
    if not mask.any():
        raise ValueError("No brain was found in the image.")
    return mask


def _vessels(phases: Phases, core: Bools) -> Bools:
    if phases.first_pass is None:
        return np.zeros_like(core)
    first, uptake = phases.first_pass, phases.uptake
    ratio = first[core].sum() / uptake[core].sum()
    return (first > VESSEL_RATIO * ratio * uptake) & (first > np.quantile(first[core], 0.9))


def _brain_likeness(phases: Phases, core: Bools, outer: Bools) -> Floats:
    """The weighted sum of the phases that is nearest 1 in the core and 0 in foreign tissue."""
    level = phases.images[core].mean(0)
    if not (level > 0).all():
        raise ValueError("No brain was found in the image.")
    inside, outside = phases.images[core] / level, phases.images[outer] / level
    foreign = outside[_is_foreign(outside, inside)]
    plain = phases.uptake_weights * level / (phases.uptake_weights @ level)
    normal = inside.T @ inside / len(inside) + foreign.T @ foreign / max(len(outside), 1) * 4
    weights = np.linalg.solve(normal + RIDGE * np.eye(len(level)), 1 + RIDGE * plain)
    return phases.images @ (weights / level / np.median(inside @ weights))


def _is_foreign(curves: Floats, core: Floats) -> Bools:
    def shapes(rows: Floats) -> Floats:
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)

    tree, rank = KDTree(shapes(core)), [min(SHAPE_NEIGHBOURS, len(core))]
    usual = np.quantile(tree.query(tree.data, rank)[0], 0.95)
    limit = FOREIGN_DISTANCE * usual
    return tree.query(shapes(curves), rank, distance_upper_bound=limit)[0][:, 0] > limit


def _main_body(tissue: Bools, core: Bools, spacing: Floats, radius: float) -> Bools:
    """The tissue that is joined to the core by more than thin bridges."""
    parts = ndimage.label((depth_in(tissue, spacing) > radius) | core)[0]
    trunk = np.isin(parts, np.unique(parts[core]))
    # Half as far again brings back the gyri and poles that the erosion rounded off.
    return fill_cavities(tissue & (ndimage.distance_transform_edt(~trunk, spacing) <= 1.5 * radius))
