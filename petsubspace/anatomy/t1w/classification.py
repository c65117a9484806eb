"""The tissue of each voxel of a T1w, from its brightness and the template's prior.

A mixture model and a bias field are fitted in turn, which gives each tissue's brightness. DIPY's
classifier takes neither an atlas nor a bias field. Brightness then draws the borders that a T1w
shows well: those with fluid, and that between cortex and white matter. The warped atlas draws the
others, since the nuclei of an old brain are nearly as bright as white matter.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from petsubspace.anatomy import tissues as grid
from petsubspace.anatomy.template import Template
from petsubspace.anatomy.tissues import T1W_FLUID, T1W_WHITE, Tissue, tissues_of
from petsubspace.anatomy.warp import IDENTITY, Warp
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.interpolation import grid_points, interleave, sample
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.quality import limits

OUTSIDE = Tissue.FLUID + 1  # the one class of all that lies around the brain
BRAIN, FLUIDS = slice(Tissue.VENTRICLE), slice(Tissue.VENTRICLE, OUTSIDE)
WHITES = [Tissue.WHITE, Tissue.CEREBELLAR_WHITE, Tissue.BRAINSTEM, Tissue.DIENCEPHALON]
NUCLEI = range(Tissue.THALAMUS, Tissue.VENTRICLE)

STRIDE = 2  # between the voxels that the model is fitted to
# How far beyond the template's brain the person's may lie, and the SD of the warp's error, in mm:
# after the first warp, and after the diffeomorphic one.
REACH_MM, ROUGH_MM = 7.0, 3.0
RIM_MM, FINE_MM = 2.0, 1.5
STEPS = 8  # of the mixture and the bias field
BIAS_MM = 30.0  # SD of the window that smooths each step's correction of the coil's gain
CORTEX_WEIGHT = 0.1  # in that correction, against white matter, whose voxels are purer
ANY_LEVEL = 0.2  # the density added around the brain, where dura, fat and nerves have any level
ANY_FLUID = 0.02  # the prior of fluid where the template has none
BRIGHTEST = 1.2  # on the scale from fluid, 0, to white matter, 1; fat and vessels are cut to this
# A border lies this share of the way from the darker tissue's brightness to the brighter one's.
# The cortex's mean is raised by the white matter that shares its voxels. A nucleus's value suffers
# from a rim of fluid that is taken in, and not from one of its own that is left out.
FLUID_BORDER, WHITE_BORDER, NUCLEUS_BORDER = 0.45, 0.38, 0.57
PRIOR_PULL = 0.1  # how far the prior can move the cortex's two borders on that scale
CORTEX_PRIOR = 0.05  # with less, a dark voxel in white matter is a lesion, and no cortex


@dataclass(frozen=True, eq=False)
class _Mixture:
    """The brightness of each class: a peak for each tissue, and a histogram for `OUTSIDE`."""

    means: Floats  # (tissues,)
    spread: float
    levels: Floats
    density: Floats  # of `OUTSIDE`, at those levels

    @classmethod
    def fit(cls, values: Floats, shares: Floats, purity: Floats) -> Self:
        """``shares`` is (classes, n), and ``purity`` (n,) is low where a voxel lies on an edge."""
        means = shares[:OUTSIDE] @ values / (shares[:OUTSIDE].sum(1) + 1e-9)
        # Mixed voxels would blur the levels. The cortex is too thin to have any others.
        thick = [*WHITES, *NUCLEI, Tissue.VENTRICLE, Tissue.FLUID]
        means[thick] = shares[thick] @ (values * purity) / (shares[thick] @ purity + 1e-9)
        # Left free, a shrunken hippocampus would learn the brightness of the fluid around it.
        means[BRAIN] = np.clip(means[BRAIN], means[Tissue.CORTEX], means[Tissue.WHITE])
        means[FLUIDS] = means[FLUIDS].min()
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


def brain_alone(t1w: Floats, affine: Floats, rough: Warp, template: Template) -> Floats:
    """Make a T1w look like the template: evenly lit, on its scale, and with fluid for a head.

    The arguments are those of `classify`, but the warp may be several millimetres off.
    """
    scaled, _, brain = _fit(t1w, affine, rough, template, ROUGH_MM)
    brain = ndimage.binary_dilation(ndimage.binary_fill_holes(_main_body(brain)))
    brain = brain[np.ix_(*(np.arange(size) // STRIDE for size in t1w.shape))]
    return T1W_FLUID + (T1W_WHITE - T1W_FLUID) * scaled.clip(0, BRIGHTEST) * brain


def classify(
    t1w: Floats, affine: Floats, template_to_t1w: Warp, template: Template
) -> tuple[Ints, Floats]:
    """Find the brain's tissues in a T1w.

    Args:
        t1w: (x, y, z), in any unit and without NaN, on voxels of about 1 mm.
        affine: Its voxel-to-RAS matrix, in mm.
        template_to_t1w: From the diffeomorphic registration.
        template: The template that was registered.

    Returns:
        Each voxel's `Tissue` (x, y, z), which is `Tissue.FLUID` for all that is not brain; and
        its place (3, x, y, z) in the template's tissue grid, in voxels.

    Raises:
        NoResultError: If white matter is not clearly brighter than cortex.
    """
    scaled, levels, _ = _fit(t1w, affine, template_to_t1w, template, FINE_MM)
    places = template_to_t1w.resampler(grid.AFFINE, t1w.shape, affine).voxels
    near = sample(tissues_of(template).outside[..., None], places)[0] < RIM_MM
    values, prior = scaled[near], sample(_prior(template, 0), places[:, near])

    borders = levels * np.where(np.isin(range(OUTSIDE), NUCLEI), NUCLEUS_BORDER, FLUID_BORDER)
    solid, ventricle = prior[BRAIN].sum(0), prior[Tissue.VENTRICLE]
    cortex = prior[Tissue.CORTEX] + prior[OUTSIDE]  # the brain's rim is cortex
    cortex /= cortex + prior[Tissue.WHITE] + 1e-6
    prior[Tissue.CORTEX] += prior[Tissue.WHITE]  # brightness parts these two below
    prior[Tissue.WHITE] = 0
    # Smoothing on the person's grid removes the slivers that the warp draws along wide ventricles.
    volume = np.zeros(t1w.shape, np.float32)
    for shares, border in zip(prior[BRAIN], borders, strict=False):
        volume[near] = shares * (values > border)
        shares[:] = blur(volume, FINE_MM / voxel_sizes(affine))[near]
    found = prior[BRAIN].argmax(0)
    is_fluid = values < borders[found] - PRIOR_PULL * (found == Tissue.CORTEX) * solid
    grey = levels[Tissue.CORTEX]
    is_white = values > grey + WHITE_BORDER * (1 - grey) + PRIOR_PULL * (cortex - 0.5)
    found[(found == Tissue.CORTEX) & (is_white | (cortex < CORTEX_PRIOR))] = Tissue.WHITE
    is_fluid |= is_white & (prior[OUTSIDE] > 0.5)  # arteries and fat
    found[is_fluid] = Tissue.FLUID
    found[is_fluid & (ventricle > ANY_FLUID)] = Tissue.VENTRICLE
    kinds = np.full(t1w.shape, Tissue.FLUID, np.int8)
    kinds[near] = found
    kinds[~_main_body(kinds < Tissue.VENTRICLE) & (kinds != Tissue.VENTRICLE)] = Tissue.FLUID
    return kinds, places


def _fit(
    t1w: Floats, affine: Floats, warp: Warp, template: Template, error: float
) -> tuple[Floats, Floats, Bools]:
    """Fit the mixture and the bias field, given a warp whose ``error`` has this SD in mm.

    Returns:
        The evenly lit T1w, on the scale from fluid, 0, to white matter, 1; each tissue's level on
        that scale; and which of the voxels that were fitted are brain.
    """
    image = blur(t1w, 0.3 * STRIDE)[::STRIDE, ::STRIDE, ::STRIDE]
    affine = affine @ np.diag([STRIDE] * 3 + [1])
    places = warp.resampler(grid.AFFINE, image.shape, affine).voxels
    near = sample(tissues_of(template).outside[..., None], places)[0] < REACH_MM
    prior = sample(_prior(template, error), places[:, near])
    prior[Tissue.FLUID] += ANY_FLUID
    shares = prior**4  # start from the voxels that the template is surest of
    gain = np.full(image.shape, np.average(image[near], weights=shares[Tissue.WHITE]), np.float32)
    slopes = np.square(np.gradient(image / gain)).sum(0)[near]
    purity = (1 + slopes / (np.quantile(slopes[prior[BRAIN].sum(0) > 0.5], 0.25) + 1e-6)) ** -2
    sums = np.zeros((2, *image.shape), np.float32)
    for _ in range(STEPS):
        values = (image / gain)[near]
        mixture = _Mixture.fit(values, shares, purity)
        shares = prior * mixture.likelihood(values)
        shares /= shares.sum(0)
        weights = np.array([CORTEX_WEIGHT * shares[Tissue.CORTEX], purity * shares[WHITES].sum(0)])
        sums[:, near] = values * weights.sum(0), mixture.means[: Tissue.WHITE + 1] @ weights
        gain *= np.divide(*(blur(sums, BIAS_MM / voxel_sizes(affine)) + 1e-9))
    fluid, grey, white = mixture.means[[Tissue.FLUID, Tissue.CORTEX, Tissue.WHITE]].tolist()
    if not (white - grey >= limits.LEAST_T1W_CONTRAST * mixture.spread and grey > fluid):
        raise NoResultError("Its white matter is not clearly brighter than its cortex.")
    near[near] = shares[BRAIN].sum(0) > 0.5
    gain = sample(gain[..., None], grid_points(t1w.shape, np.diag([1 / STRIDE] * 3 + [1])))[0]
    return (t1w / gain - fluid) / (white - fluid), (mixture.means - fluid) / (white - fluid), near


def _prior(template: Template, error: float) -> Floats:
    """Each class's share (x, y, z, classes) of the tissue grid, blurred by ``error`` mm."""
    fractions = np.moveaxis(tissues_of(template).fractions, -1, 0)
    prior = np.concatenate([fractions[:OUTSIDE], fractions[OUTSIDE:].sum(0)[None]])
    # The atlas's striatum reaches into the capsules, which are bright in the template.
    to_grid = IDENTITY.resampler(template.affine, grid.SHAPE, grid.AFFINE)
    t1w = np.nan_to_num(to_grid.volume(template.t1w))
    for kind in (Tissue.CAUDATE, Tissue.PUTAMEN, Tissue.ACCUMBENS):
        level = np.median(t1w[prior[kind] > 0.5])
        white = prior[kind] * np.clip((t1w - level) / (T1W_WHITE - level), 0, 1)
        prior[kind] -= white
        prior[Tissue.WHITE] += white
    return interleave(blur(prior, error / grid.SPACING))


def _main_body(brain: Bools) -> Bools:
    """The brain without dura and marrow, which hang on it by thin bridges at most."""
    core = ndimage.binary_erosion(brain)
    parts = ndimage.label(core)[0]
    core = parts == np.bincount(parts[core], minlength=1).argmax()
    return ndimage.binary_dilation(core, iterations=3, mask=brain)
