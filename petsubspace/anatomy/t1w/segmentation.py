"""The atlas's regions in a T1w: borders from the person's own image, names from the template."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from nibabel.affines import from_matvec
from scipy.interpolate import CubicSpline
from scipy.ndimage import affine_transform

from petsubspace.anatomy.labelling import locate_in_image, nearest_regions
from petsubspace.anatomy.registration import Registration, register_to_template
from petsubspace.anatomy.t1w.classification import NUCLEI, REACH_MM, brain_alone, classify
from petsubspace.anatomy.template import (
    OUTPUT_AFFINE,
    OUTPUT_SHAPE,
    Template,
    Tissue,
    Tissues,
    tissue_of,
    tissues_of,
)
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import blur, gaussian_matrix, transform_axes
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

VOXEL_MM, NEAR_ENOUGH = 1.0, 0.2  # other voxels are resampled to this size, in mm
# The first, rough registration is that of a PET image. It gets these voxels, blurred by this SD.
PET_VOXEL_MM, PET_BLUR_MM = 2.0, 2.2
# The mask is where the brain, blurred by this SD and by a voxel, exceeds this share. That closes
# the sulci, and takes in the cortex's blurred rim.
MASK_BLUR_MM, MASK_SHARE = 3.0, 0.25
DESCRIPTION = (
    "The T1-weighted image was registered to the MNI152NLin2009cAsym template (Fonov et al., 2011) "
    "by symmetric diffeomorphic normalisation (Avants et al., 2008) in DIPY."
)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A T1w's regions, and its registration to the template, in the T1w's own world.

    Attributes:
        labels: (x, y, z), the indices of the template's names, on a box around the brain.
        affine: That box's voxel-to-RAS matrix, in mm.
        registration: Its warps lead to and from the T1w.
        faults: By a nucleus's index, why its label cannot be right.
    """

    labels: Ints
    affine: Floats
    registration: Registration
    faults: dict[int, str]

    @property
    def volumes(self) -> Floats:
        """Each region's mm3, at the place of its index."""
        counts = np.bincount(self.labels.ravel(), minlength=len(self.registration.deficits))
        return counts * abs(np.linalg.det(self.affine))

    @property
    def mask(self) -> Bools:
        """The brain with its ventricles and sulci, (x, y, z)."""
        brain = (self.labels > 0).astype(np.float32)
        return blur(brain, np.hypot(MASK_BLUR_MM / voxel_sizes(self.affine), 1)) > MASK_SHARE

    def labels_on(self, to_pet: Floats, shape: Sequence[int], affine: Floats) -> Ints:
        """Give each voxel of a PET image the region that fills most of it.

        The region at its centre alone would often be a sliver. The arguments are those of
        `registration_of`, and the result has that ``shape``.
        """
        to_own = np.linalg.solve(to_pet @ self.affine, affine)
        # The centre comes first, so that it settles a tie between the voxel's eighths.
        shifts = [(0, 0, 0), *product((-0.25, 0.25), repeat=3)]
        matrices = [to_own @ from_matvec(np.eye(3), shift) for shift in shifts]
        votes = np.array([affine_transform(self.labels, m, 0, shape, order=0) for m in matrices])
        winner = np.argmax([(votes == vote).sum(0, np.int8) for vote in votes], 0)
        return np.choose(winner, votes)

    def registration_of(self, to_pet: Floats, shape: Sequence[int], affine: Floats) -> Registration:
        """The registration of a PET image of the same head.

        Args:
            to_pet: The rigid 4x4 matrix from the T1w's world to the PET's, in mm.
            shape: Of the PET's grid.
            affine: Its voxel-to-RAS matrix, in mm.
        """
        forward = self.registration.pet_to_template.preceded_by(to_pet, OUTPUT_SHAPE, OUTPUT_AFFINE)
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
    from petsubspace.anatomy.t1w.diffeomorphic import register_brain  # dipy is slow to import

    t1w, tissues = np.nan_to_num(np.asarray(t1w, np.float32)), tissues_of(template)
    as_pet, pet_affine = _resampled(t1w, affine, PET_VOXEL_MM)
    as_pet = blur(as_pet, PET_BLUR_MM / voxel_sizes(pet_affine))[..., None]
    rough = register_to_template(as_pet, pet_affine, FrameTiming.from_durations([1]), template)
    t1w, affine = _resampled(*_around_brain(t1w, affine, rough.pet_to_template, tissues), VOXEL_MM)
    brain = brain_alone(t1w, affine, rough.template_to_pet, template)
    there, back = register_brain(brain, affine, rough.pet_to_template, template)
    kinds, places = classify(t1w, affine, back, template)
    labels, solid = np.zeros(kinds.shape, np.int16), kinds != Tissue.FLUID
    labels[solid] = nearest_regions(kinds[solid], places[:, solid], tissues.labels)
    figures = rough.quality, np.zeros_like(rough.deficits), rough.settings
    found = Registration(there, back, *figures, description=DESCRIPTION)
    return Segmentation(labels, affine, found, nucleus_faults(labels, affine, there, tissues))


def nucleus_faults(
    labels: Ints, affine: Floats, to_template: Warp, tissues: Tissues
) -> dict[int, str]:
    """By index, the nuclei that lie in fluid or whose volume no brain has, each with that fault.

    Args:
        labels: The segmentation, (x, y, z).
        affine: Its voxel-to-RAS matrix, in mm.
        to_template: The warp that takes it to the template.
        tissues: The template's.
    """
    atlas, is_fluid, faults = tissues.labels, tissue_of(labels) >= Tissue.VENTRICLE, {}
    scale = (~is_fluid).sum() / (tissue_of(atlas) < Tissue.VENTRICLE).sum()
    for index in np.unique(atlas[np.isin(tissue_of(atlas), NUCLEI)]).tolist():
        voxels, inside = locate_in_image(atlas == index, to_template, labels.shape, affine)
        fluid = is_fluid[*voxels[inside].T].sum() / len(voxels)
        size = (labels == index).sum() / (scale * len(voxels))
        if fluid > limits.MOST_NUCLEUS_FLUID:
            faults[index] = f"was placed in fluid, with {fluid:.0%} of its volume"
        elif not limits.NUCLEUS_VOLUMES[0] <= size <= limits.NUCLEUS_VOLUMES[1]:
            faults[index] = f"came out at {size:.0%} of the usual volume"
    return faults


def _resampled(image: Floats, affine: Floats, size: float) -> tuple[Floats, Floats]:
    """On voxels of about ``size`` mm: by Gaussian means of smaller, and splines through larger."""
    steps = size / voxel_sizes(affine)
    steps[abs(1 / steps - 1) <= NEAR_ENOUGH] = 1
    first, matrices = np.minimum(steps - 1, 0) / 2, []
    for count, start, step in zip(image.shape, first, steps, strict=True):
        places = np.arange(start, count - 0.5, step)
        if step > 1:
            matrices.append(gaussian_matrix(count, 0.4 * step, places))
        else:
            weights = CubicSpline(np.arange(count), np.eye(count), bc_type="clamped")(places)
            matrices.append(weights.round(5).astype(np.float32))  # denormal numbers are slow
    return transform_axes(image, matrices), affine @ from_matvec(np.diag(steps), first)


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
