"""Draw the brain mask, the atlas's regions and the reference regions on a scan's own grid.

The mask and the atlas come from the template, through the registration. Two reference regions that
FreeSurfer's labels lack are cut out of those that it has: the pons and eroded white matter.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from petsubspace.anatomy.template import Template, Tissue, Tissues, tissue_of, tissues_of
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging.interpolation import grid_points, move_points, sample
from petsubspace.imaging.rigid import move, voxel_sizes
from petsubspace.imaging.smoothing import smooth

# How far the mask and the atlas reach beyond the template's brain, to take in its blurred rim.
MASK_MARGIN_MM, ATLAS_MARGIN_MM = 2.4, 1.2
# A voxel that is a third fluid is left out of the tissues, since most brains are older, and have
# wider sulci, than the template's.
FLUID_WEIGHT = 2.0

BRAIN_STEM = 16  # FreeSurfer's index
# In the template, the pons lies between two planes across the brain stem, through the notches
# above and below its belly. Along this axis they are at these heights, in mm.
STEM_AXIS, PONS_HEIGHTS = np.array([0, 0.33, 0.94]), (-56.0, -26.5)
# White matter is kept where it gives this share of a voxel's value at this resolution in mm.
EROSION_SHARE, EROSION_FWHM = 0.7, 8.0


def place_atlas(
    template_to_pet: Warp,
    template: Template,
    shape: Sequence[int],
    affine: Floats,
    surplus: tuple[Floats, Floats] | None = None,
) -> tuple[Bools, Ints]:
    """Bring the brain mask and the built-in atlas to a PET grid.

    The atlas was drawn in an earlier MNI space, and is off by a millimetre or two. So a voxel's
    tissue comes from the template, and its name from the nearest region of that tissue.

    Args:
        template_to_pet: From the registration.
        template: The template that was registered.
        shape: Of the grid, (x, y, z).
        affine: Its voxel-to-RAS matrix, in mm.
        surplus: From the registration. It moves the tissues' borders to those that the scan shows.

    Returns:
        The brain with its ventricles and sulci (x, y, z), and the labels (x, y, z): the indices
        of ``template.names``, with 0 outside the regions.
    """
    tissues = tissues_of(template)
    voxels = template_to_pet.resampler(tissues.affine, shape, affine).voxels
    outside = sample(tissues.outside[..., None], voxels)[0]
    labelled = outside < ATLAS_MARGIN_MM
    voxels = voxels[:, labelled]
    shares = sample(tissues.fractions, voxels)
    if surplus:
        to_surplus = np.linalg.inv(surplus[1]) @ affine
        shares += sample(surplus[0], grid_points(shape, to_surplus)[:, labelled])
    shares[[Tissue.VENTRICLE, Tissue.FLUID]] *= FLUID_WEIGHT
    labels = np.zeros(shape, np.int16)
    labels[labelled] = nearest_regions(shares.argmax(0), voxels, tissues.labels)
    return outside < MASK_MARGIN_MM, labels


def nearest_regions(kinds: Ints, voxels: Floats, atlas: Ints) -> Ints:
    """Label each point by the nearest region of its own tissue, or by 0 if it is not brain.

    Args:
        kinds: Each point's `Tissue`, (n,).
        voxels: Their places (3, n) in the atlas's grid.
        atlas: FreeSurfer's indices, (x, y, z).
    """
    last = np.subtract(atlas.shape, 1)[:, None]
    found = atlas[*np.rint(voxels).astype(int).clip(0, last)] * (kinds < Tissue.FLUID)
    # Most points lie in a region of their own tissue, and need no search.
    is_astray = tissue_of(found) != kinds
    places = np.argwhere(atlas)
    regions = atlas[*places.T]
    for kind in range(Tissue.FLUID):
        members, astray = tissue_of(regions) == kind, is_astray & (kinds == kind)
        tree = KDTree(places[members], leafsize=32, compact_nodes=False, balanced_tree=False)
        found[astray] = regions[members][tree.query(voxels[:, astray].T)[1]]
    return found


def locate_in_image(
    chosen: Bools, to_template: Warp, shape: Sequence[int], affine: Floats
) -> tuple[Ints, Bools]:
    """Find where voxels of the template's tissue grid lie in an image.

    Args:
        chosen: The n voxels, as a mask on that grid.
        to_template: The warp that takes the image to the template.
        shape: Of the image, (x, y, z).
        affine: Its voxel-to-RAS matrix, in mm.

    Returns:
        The indices (n, 3) of the image's nearest voxels, and whether each is inside it, (n,).
    """
    points = to_template.map(move_points(Tissues.affine, np.array(np.nonzero(chosen), np.float32)))
    voxels = np.rint(move_points(np.linalg.inv(affine), points)).astype(int).T
    return voxels, np.asarray(((voxels >= 0) & (voxels < shape)).all(1))


def whole_volumes(
    labels: Ints, affine: Floats, pet_to_template: Warp, template: Template
) -> Floats:
    """Estimate the volume of each atlas region, including any part beyond the PET's grid.

    Args:
        labels: The atlas on that grid, (x, y, z).
        affine: Its voxel-to-RAS matrix, in mm.
        pet_to_template: From the registration.
        template: The template that was registered.

    Returns:
        Volumes in mm3, (largest index + 1,), at the place of each region's index.
    """
    atlas, count = tissues_of(template).labels, max(template.names) + 1
    _, inside = locate_in_image(atlas > 0, pet_to_template, labels.shape, affine)
    placed = np.bincount(labels[labels > 0], minlength=count) * abs(np.linalg.det(affine))
    missed = np.bincount(atlas[atlas > 0][~inside], minlength=count)
    return placed + missed * placed.sum() / max(inside.sum(), 1)


def eroded(white: Bools, affine: Floats) -> Bools:
    """Erode the white-matter mask ``white`` (x, y, z), whose voxel-to-RAS matrix is ``affine``."""
    return white & (smooth(white, EROSION_FWHM, voxel_sizes(affine)) > EROSION_SHARE)


def pons(
    stem: Bools, seen: Bools, affine: Floats, to_template: Warp, template: Template
) -> tuple[Bools, float]:
    """Cut the pons out of a brain stem.

    Args:
        stem: On the PET's grid, (x, y, z).
        seen: The voxels that the scan saw, (x, y, z).
        affine: The grid's voxel-to-RAS matrix, in mm.
        to_template: The warp that takes the PET's images to the template.
        template: The template that was registered.

    Returns:
        The pons (x, y, z), and the share of the whole pons that the scan saw.
    """
    points = move(template.affine, np.argwhere(template.labels == BRAIN_STEM))
    heights = points @ STEM_AXIS
    voxels = move(np.linalg.inv(affine), to_template.map(points.T).T)
    # The warp is nearly affine over so small a part.
    *slopes, offset = np.linalg.lstsq(np.c_[voxels, np.ones(len(voxels))], heights)[0]
    found = stem.copy()
    found[stem] = np.digitize(np.argwhere(stem) @ slopes + offset, PONS_HEIGHTS) == 1
    whole = np.rint(voxels[np.digitize(heights, PONS_HEIGHTS) == 1]).astype(int)
    in_grid = ((whole >= 0) & (whole < stem.shape)).all(1)
    return found, float(seen[*whole[in_grid].T].sum() / len(whole))
