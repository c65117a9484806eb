"""The atlas's regions in a T1w: borders from the person's own image, names from the template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from petsubspace.anatomy import tissues as grid
from petsubspace.anatomy.labelling import locate_in_image, nearest_regions
from petsubspace.anatomy.registration import Registration, register_to_template
from petsubspace.anatomy.t1w.classification import REACH_MM, classify
from petsubspace.anatomy.template import Template
from petsubspace.anatomy.tissues import Tissue, Tissues, tissues_of
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.interpolation import grid_points, interleave, move_points
from petsubspace.imaging.lattice import Lattice
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

FINEST_MM = 1.0  # smaller voxels are averaged
# The registration expects a PET image, so it gets voxels of this size, blurred by this SD.
PET_VOXEL_MM, PET_BLUR_MM = 2.0, 2.2
# The mask is where the brain, blurred by this SD and by a voxel, exceeds this share. That closes
# the sulci, and takes in the cortex's blurred rim.
MASK_BLUR_MM, MASK_SHARE = 3.0, 0.25
DESCRIPTION = (
    "The T1-weighted image was registered to the MNI152NLin2009cAsym template (Fonov et al., 2011) "
    "by an affine transform and an invertible elastic deformation."
)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A T1w's regions, and its registration to the template, in the T1w's own world.

    Attributes:
        labels: (x, y, z), the indices of the template's names, on a box around the brain.
        affine: That box's voxel-to-RAS matrix, in mm.
        registration: Its warps lead to and from the T1w.
    """

    labels: Ints
    affine: Floats
    registration: Registration

    @property
    def mask(self) -> Bools:
        """The brain with its ventricles and sulci, (x, y, z)."""
        brain = (self.labels > 0).astype(np.float32)
        return blur(brain, np.hypot(MASK_BLUR_MM / voxel_sizes(self.affine), 1)) > MASK_SHARE

    def registration_of(self, to_pet: Floats, shape: Sequence[int], affine: Floats) -> Registration:
        """The registration of a PET image of the same head.

        Args:
            to_pet: The rigid 4x4 matrix from the T1w's world to the PET's, in mm.
            shape: Of the PET's grid.
            affine: Its voxel-to-RAS matrix, in mm.
        """
        forward = self.registration.pet_to_template
        points = grid_points(forward.displacements.shape[:3], forward.affine)
        forward = Warp(
            interleave(move_points(to_pet, forward.map(points)) - points), forward.affine
        )
        back = self.registration.template_to_pet.followed_by(to_pet, shape, affine)
        return replace(self.registration, pet_to_template=forward, template_to_pet=back)


def segment_t1w(t1w: Floats, affine: Floats, template: Template) -> Segmentation:
    """Register a T1w to the template, and draw the atlas's regions on it.

    Args:
        t1w: (x, y, z), in any unit. It may be unevenly lit, hold a neck, or lack face or skull.
        affine: Its voxel-to-RAS matrix, in mm.
        template: From `petsubspace.dataset.labels.atlas.load_template`.

    Raises:
        NoResultError: If the image is not that of a whole brain with a T1w's contrast.
    """
    t1w, tissues = np.nan_to_num(np.asarray(t1w, np.float32)), tissues_of(template)
    as_pet, pet_affine = _coarsened(t1w, affine, PET_VOXEL_MM, PET_BLUR_MM)
    one_frame = FrameTiming.from_durations([1])
    found = register_to_template(as_pet[..., None], pet_affine, one_frame, template)
    t1w, affine = _around_brain(t1w, affine, found.pet_to_template, tissues)
    if voxel_sizes(affine).min() < 0.85 * FINEST_MM:
        t1w, affine = _coarsened(t1w, affine, FINEST_MM, 0.4 * FINEST_MM)
    kinds, places = classify(t1w, affine, found.template_to_pet, tissues)
    # Only voxels that differ in tissue or in their cell of the atlas need a search of their own.
    cells = kinds[kinds != Tissue.FLUID], *np.rint(places).astype(int)
    codes = np.ravel_multi_index(cells, (len(Tissue), *grid.SHAPE), mode="clip")
    _, first, copies = np.unique(codes, return_index=True, return_inverse=True)
    names = nearest_regions(cells[0][first], places[:, first], tissues.labels)
    labels = np.zeros(kinds.shape, np.int16)
    labels[kinds != Tissue.FLUID] = names[copies]
    return Segmentation(labels, affine, replace(found, description=DESCRIPTION))


def _coarsened(image: Floats, affine: Floats, size: float, sigma: float) -> tuple[Floats, Floats]:
    """Gaussian means with an SD of ``sigma``, on voxels of at least ``size``. Both are in mm."""
    spacing = voxel_sizes(affine)
    steps = np.maximum(size / spacing, 1)
    counts = np.ceil((np.array(image.shape) - 0.5) / steps).astype(int)
    lattice = Lattice(np.zeros(3), steps, tuple(counts))
    return lattice.gaussian_means(image, sigma / spacing), affine @ lattice.to_voxels


def _around_brain(
    t1w: Floats, affine: Floats, to_template: Warp, tissues: Tissues
) -> tuple[Floats, Floats]:
    near = tissues.outside < REACH_MM
    voxels, inside = locate_in_image(near, to_template, t1w.shape, affine)
    if (coverage := inside[tissues.labels[near] > 0].mean()) < limits.LEAST_T1W_COVERAGE:
        raise NoResultError(f"It covers only {coverage:.0%} of the brain.")
    first, last = voxels[inside].min(0), voxels[inside].max(0)
    box_affine = np.column_stack([affine[:, :3], affine @ [*first, 1]])
    return np.ascontiguousarray(t1w[*map(slice, first, last + 1)]), box_affine
