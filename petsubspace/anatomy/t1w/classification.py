"""The tissue of each voxel of a T1w, from its brightness and the template's prior.

A mixture model and a bias field are fitted in turn, and then the prior's place is refined. DIPY's
classifier takes neither an atlas nor a bias field.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from petsubspace.anatomy import tissues as grid
from petsubspace.anatomy.tissues import Tissue, Tissues
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.interpolation import grid_points, interleave, sample, sample_with_slopes
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.quality import limits

OUTSIDE = Tissue.FLUID + 1  # the one class of all that lies around the brain
BRAIN, FLUIDS = slice(Tissue.VENTRICLE), slice(Tissue.VENTRICLE, OUTSIDE)
WHITES = [Tissue.WHITE, Tissue.CEREBELLAR_WHITE, Tissue.BRAINSTEM, Tissue.DIENCEPHALON]
GREYS = [t for t in range(Tissue.VENTRICLE) if t not in (*WHITES, Tissue.PALLIDUM)]

FIT_MM = 2.0  # between the voxels that the model is fitted to
REACH_MM = 5.0  # how far beyond the template's brain the person's may lie
PRIOR_MM = 1.8  # SD of the warp's error
BIAS_MM = 20.0  # SD of the window in which the coil's gain is constant
ANY_LEVEL = 0.2  # the density added around the brain, where dura, fat and nerves have any level
# Grey matter is at least this thick, except where cortex has this prior, since that may be thin.
THINNEST_MM, CORTEX_PRIOR = 2.0, 0.1
STEPS = 8  # of the mixture, and then of the warp
# The warp's step, and the SDs in mm that smooth each step and then their sum, as in demons.
WARP_RATE, STEP_MM, FIELD_MM = 5.0, 3.0, 2.0
# A nucleus counts for this much against the tissues around it. Its mean suffers from a rim of
# another tissue that is taken in, and not from one of its own that is left out.
NUCLEUS_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class _Mixture:
    """The brightness of each class: a peak for each tissue, and a histogram for `OUTSIDE`."""

    means: Floats  # (tissues,)
    spread: float
    levels: Floats
    density: Floats  # of `OUTSIDE`, at those levels

    @classmethod
    def fit(cls, values: Floats, shares: Floats) -> Self:
        means = shares[:OUTSIDE] @ values / (shares[:OUTSIDE].sum(1) + 1e-6)
        # Left free, a shrunken hippocampus would learn the brightness of the fluid around it.
        means[BRAIN] = np.clip(means[BRAIN], means[Tissue.CORTEX], means[Tissue.WHITE])
        means[FLUIDS] = means[Tissue.VENTRICLE]
        spread = np.average((values - means[BRAIN, None]) ** 2, weights=shares[BRAIN]) ** 0.5
        density, edges = np.histogram(values, 40, (0, 2.5), weights=shares[OUTSIDE], density=True)
        return cls(means, max(float(spread), 0.01), (edges[1:] + edges[:-1]) / 2, density)

    def likelihood(self, values: Floats) -> Floats:
        """Densities (classes, n) of ``values`` (n,), by Student's t with 7 degrees of freedom."""
        peaks = np.empty((OUTSIDE + 1, len(values)), np.float32)
        for peak, mean in zip(peaks, self.means.tolist(), strict=False):
            peak[:] = 1 + np.square(values - mean) / (7 * self.spread**2)
            peak[:] = 0.385 / self.spread / np.square(np.square(peak))
        peaks[OUTSIDE] = np.interp(values, self.levels, self.density) + ANY_LEVEL
        return peaks


def classify(
    t1w: Floats, affine: Floats, template_to_t1w: Warp, tissues: Tissues
) -> tuple[Ints, Floats]:
    """Find the brain's tissues in a T1w.

    Args:
        t1w: (x, y, z), in any unit and without NaN.
        affine: Its voxel-to-RAS matrix, in mm.
        template_to_t1w: From the registration.
        tissues: The template's.

    Returns:
        Each voxel's `Tissue` (x, y, z), which is `Tissue.FLUID` for all that is not brain; and
        the places (3, n) of the n others in the template's tissue grid, in voxels.

    Raises:
        NoResultError: If white matter is not clearly brighter than cortex.
    """
    stride = np.maximum(np.rint(FIT_MM / voxel_sizes(affine)), 1).astype(int)
    coarse = t1w[:: stride[0], :: stride[1], :: stride[2]]
    coarse_affine = affine @ np.diag([*stride, 1])
    places = template_to_t1w.resampler(grid.AFFINE, coarse.shape, coarse_affine).voxels
    near = sample(tissues.outside[..., None], places)[0] < REACH_MM
    fractions = np.moveaxis(tissues.fractions, -1, 0)
    prior = np.concatenate([fractions[:OUTSIDE], fractions[OUTSIDE:].sum(0)[None]])
    prior = interleave(blur(prior, PRIOR_MM / grid.SPACING))
    spacing = voxel_sizes(coarse_affine)
    mixture, gain = _fit(coarse, spacing, near, sample(prior, places[:, near]))
    places = _refined(places, spacing, near, prior, mixture.likelihood((coarse / gain)[near]))

    near = near[np.ix_(*map(np.floor_divide, map(np.arange, t1w.shape), stride))]
    points = grid_points(t1w.shape, np.diag([*1 / stride, 1]))[:, near]
    fields = sample(interleave(np.concatenate([places, gain[None]])), points)
    scores = sample(prior, fields[:3])
    near_cortex = scores[Tissue.CORTEX] > CORTEX_PRIOR
    scores *= mixture.likelihood(t1w[near] / fields[3])
    scores[Tissue.THALAMUS : Tissue.HIPPOCAMPUS] *= NUCLEUS_WEIGHT
    kinds = np.full(t1w.shape, Tissue.FLUID, np.int8)
    kinds[near] = scores.argmax(0)
    # Where white matter meets fluid, and in the skull, a T1w has thin sheets that look grey.
    grey, thinnest = np.isin(kinds, GREYS), np.rint(THINNEST_MM / voxel_sizes(affine))
    thin = grey & ~ndimage.grey_opening(grey, np.maximum(thinnest, 1).astype(int))
    thin[near] &= ~near_cortex
    scores[GREYS] = 0
    kinds[thin] = scores[:, thin[near]].argmax(0)
    kinds[~_main_body(kinds < Tissue.VENTRICLE) & (kinds != Tissue.VENTRICLE)] = Tissue.FLUID
    return kinds, fields[:3, kinds[near] != Tissue.FLUID]


def _fit(image: Floats, spacing: Floats, near: Bools, prior: Floats) -> tuple[_Mixture, Floats]:
    """The mixture of the voxels ``near`` the brain, and the gain that they are divided by first."""
    values, shares = image[near], prior**4  # start from the voxels that the template is surest of
    gain = np.full(image.shape, np.average(values, weights=shares[BRAIN].sum(0)), np.float32)
    sums = np.zeros((2, *image.shape), np.float32)
    for _ in range(STEPS):
        mixture = _Mixture.fit(values / gain[near], shares)
        shares = prior * mixture.likelihood(values / gain[near])
        shares /= shares.sum(0)
        means = mixture.means[BRAIN]
        sums[:, near] = values * (means @ shares[BRAIN]), means**2 @ shares[BRAIN]
        gain = np.divide(*(blur(sums, BIAS_MM / spacing) + 1e-9))
    contrast = (mixture.means[Tissue.WHITE] - mixture.means[Tissue.CORTEX]) / mixture.spread
    if not contrast >= limits.LEAST_T1W_CONTRAST:
        raise NoResultError("Its white matter is not clearly brighter than its cortex.")
    return mixture, gain


def _refined(
    places: Floats, spacing: Floats, near: Bools, prior: Floats, likelihood: Floats
) -> Floats:
    """Move the prior a little, so that it explains the voxels better."""
    shifts, forces = np.zeros_like(places), np.zeros_like(places)
    likelihood = likelihood / likelihood.sum(0)
    for _ in range(STEPS):
        expected, slopes = sample_with_slopes(prior, (places + shifts)[:, near])
        evidence = np.einsum("kn,kn->n", expected, likelihood) + 0.01
        forces[:, near] = np.einsum("akn,kn->an", slopes, likelihood) / evidence
        shifts = blur(shifts + WARP_RATE * blur(forces, STEP_MM / spacing), FIELD_MM / spacing)
    return places + shifts


def _main_body(brain: Bools) -> Bools:
    """The brain without dura and marrow, which hang on it by thin bridges at most."""
    core = ndimage.binary_erosion(brain)
    parts = ndimage.label(core)[0]
    core = parts == np.bincount(parts[core], minlength=1).argmax()
    return ndimage.binary_dilation(core, iterations=3, mask=brain)
