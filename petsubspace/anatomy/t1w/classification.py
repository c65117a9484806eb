"""The tissue of each voxel of a T1w, from its brightness and the template's prior.

A mixture model and a bias field are fitted in turn, which gives each tissue's brightness. DIPY's
classifier takes neither an atlas nor a bias field. Brightness then draws the borders that a T1w
shows well: those with fluid, and that between cortex and white matter. At a nucleus's border with
white matter it is weighed against the warped atlas, by the contrast that the image has there, since
the nuclei of an old brain are nearly as bright as white matter.
"""

import numpy as np
from scipy import ndimage

from petsubspace.anatomy.template import T1W_FLUID, T1W_WHITE, Template, Tissue, Tissues, tissues_of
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
STRIATUM = Tissue.CAUDATE, Tissue.PUTAMEN, Tissue.ACCUMBENS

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
# The second is lower since the cortex's mean is raised by the white matter that shares its voxels.
FLUID_BORDER, WHITE_BORDER = 0.5, 0.38
PRIOR_PULL = 0.05  # how far the prior can move the cortex's two borders on that scale
CORTEX_PRIOR = 0.05  # with less, a dark voxel in white matter is a lesion, and no cortex
# SDs in mm: of the blur that mixes tissues in a voxel, and of the window for a tissue's brightness.
MIXING_MM, LOCAL_MM = 1.0, 8.0
SCATTER = 0.1  # the SD of brightness within a tissue, from noise and its own structure
# How much the fluid around a voxel counts against a nucleus. That strips the fornix, the choroid
# plexus and the ventricle's wall from it, which would lower its value more the wider the ventricle.
WISP_WEIGHT = 0.65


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
    places = template_to_t1w.resampler(Tissues.affine, t1w.shape, affine).voxels
    near = sample(tissues_of(template).outside[..., None], places)[0] < RIM_MM
    values, prior = scaled[near], sample(_prior(template, 0), places[:, near])

    solid, ventricle = prior[BRAIN].sum(0), prior[Tissue.VENTRICLE]
    cortex = prior[Tissue.CORTEX] + prior[OUTSIDE]  # the brain's rim is cortex
    cortex /= cortex + prior[Tissue.WHITE] + 1e-6
    found = _likeliest(values, near, voxel_sizes(affine), prior[BRAIN], levels, cortex > 0.5)
    is_fluid = values < FLUID_BORDER * levels[found] - PRIOR_PULL * (found == Tissue.CORTEX) * solid
    grey = levels[Tissue.CORTEX]
    is_white = values > grey + WHITE_BORDER * (1 - grey) + PRIOR_PULL * (2 * cortex - 1)
    found[(found == Tissue.CORTEX) & (is_white | (cortex < CORTEX_PRIOR))] = Tissue.WHITE
    is_fluid |= is_white & (prior[OUTSIDE] > 0.5)  # arteries and fat
    found[is_fluid] = Tissue.FLUID
    found[is_fluid & (ventricle > ANY_FLUID)] = Tissue.VENTRICLE
    kinds = np.full(t1w.shape, Tissue.FLUID, np.int8)
    kinds[near] = found
    kinds[~_main_body(kinds < Tissue.VENTRICLE) & (kinds != Tissue.VENTRICLE)] = Tissue.FLUID
    return kinds, places


def _likeliest(
    values: Floats, near: Bools, spacing: Floats, prior: Floats, levels: Floats, by_cortex: Bools
) -> Ints:
    """Each voxel's tissue (n,), if it is not fluid. `Tissue.CORTEX` stands for white matter too.

    Args:
        values: The brightness (n,) of the voxels ``near`` (x, y, z), which are ``spacing`` apart.
        prior: The brain's tissues in the warped template, (tissues, n). To save memory, it is
            overwritten with their scores.
        levels: Each tissue's brightness.
        by_cortex: Where the template has more cortex than white matter, (n,).
    """

    def smoothed(field: Floats | Bools, millimetres: float) -> Floats:
        volume = np.zeros(near.shape, np.float32)
        volume[near] = field
        return blur(volume, millimetres / spacing)[near]

    def level(weights: Floats | Bools, millimetres: float) -> Floats:
        total, weight = smoothed(values * weights, millimetres), smoothed(weights, millimetres)
        return (total + 1e-6) / (weight + 1e-6)

    # White matter that is mixed with fluid looks grey, so a voxel beside fluid is judged by the
    # tissue behind it.
    pure = smoothed(values < FLUID_BORDER * levels[Tissue.CORTEX], MIXING_MM) < 0.05
    unmixed = np.where(pure, values, level(pure, MIXING_MM))
    white = level(pure * prior[Tissue.WHITE] ** 2, LOCAL_MM)
    fluid = np.ones_like(values)
    for kind, shares in enumerate(prior):
        # Smoothing removes the slivers that the warp draws along wide ventricles.
        score = smoothed(shares * (values > FLUID_BORDER * levels[kind]), FINE_MM)
        fluid -= score
        if kind in (Tissue.CEREBELLUM, *NUCLEI):
            own = level(pure * shares**2, LOCAL_MM)
            log_odds = np.maximum(white - own, 0) * ((white + own) / 2 - unmixed) / SCATTER**2
            # A dark voxel may be a lesion or cortex, so darkness only gives the striatum back a
            # little of what `_prior` took from it.
            score *= np.exp(np.minimum(log_odds, ~by_cortex if kind in STRIATUM else 0))
        shares[:] = score
    prior[Tissue.THALAMUS :] -= WISP_WEIGHT * fluid
    prior[Tissue.CORTEX] += prior[Tissue.WHITE]
    prior[Tissue.WHITE] = 0
    return np.asarray(prior.argmax(0))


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
    places = warp.resampler(Tissues.affine, image.shape, affine).voxels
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
        means, spread, likelihood = _mixture(values, shares, purity)
        shares = prior * likelihood
        shares /= shares.sum(0)
        weights = np.array([CORTEX_WEIGHT * shares[Tissue.CORTEX], purity * shares[WHITES].sum(0)])
        sums[:, near] = values * weights.sum(0), means[: Tissue.WHITE + 1] @ weights
        gain *= np.divide(*(blur(sums, BIAS_MM / voxel_sizes(affine)) + 1e-9))
    fluid, grey, white = means[[Tissue.FLUID, Tissue.CORTEX, Tissue.WHITE]].tolist()
    if not (white - grey >= limits.LEAST_T1W_CONTRAST * spread and grey > fluid):
        raise NoResultError("Its white matter is not clearly brighter than its cortex.")
    near[near] = shares[BRAIN].sum(0) > 0.5
    gain = sample(gain[..., None], grid_points(t1w.shape, np.diag([1 / STRIDE] * 3 + [1])))[0]
    return (t1w / gain - fluid) / (white - fluid), (means - fluid) / (white - fluid), near


def _mixture(values: Floats, shares: Floats, purity: Floats) -> tuple[Floats, float, Floats]:
    """Fit a peak of brightness for each tissue, and a histogram for `OUTSIDE`.

    Args:
        values: The voxels' brightness, (n,).
        shares: How much of each class they hold so far, (classes, n).
        purity: Low where a voxel lies on an edge, (n,).

    Returns:
        The peaks' means, their common SD, and the density (classes, n) of each value.
    """
    means = shares[:OUTSIDE] @ values / (shares[:OUTSIDE].sum(1) + 1e-9)
    # Mixed voxels would blur the levels. The cortex is too thin to have any others.
    thick = [*WHITES, *NUCLEI, Tissue.VENTRICLE, Tissue.FLUID]
    means[thick] = shares[thick] @ (values * purity) / (shares[thick] @ purity + 1e-9)
    # Left free, a shrunken hippocampus would learn the brightness of the fluid around it.
    means[BRAIN] = np.clip(means[BRAIN], means[Tissue.CORTEX], means[Tissue.WHITE])
    means[FLUIDS] = means[FLUIDS].min()
    squares = np.square(values - means[:, None])
    spread = max(float(np.average(squares[BRAIN], weights=shares[BRAIN])) ** 0.5, 0.01)
    # Student's t with 7 degrees of freedom
    peaks = 0.385 / spread / np.square(np.square(1 + squares / (7 * spread**2)))
    density, edges = np.histogram(values, 40, (0, 2.5), weights=shares[OUTSIDE], density=True)
    around = np.interp(values, (edges[1:] + edges[:-1]) / 2, density) + ANY_LEVEL
    return means, spread, np.vstack([peaks, around], dtype=np.float32)


def _prior(template: Template, error: float) -> Floats:
    """Each class's share (x, y, z, classes) of the tissue grid, blurred by ``error`` mm."""
    fractions = np.moveaxis(tissues_of(template).fractions, -1, 0)
    prior = np.concatenate([fractions[:OUTSIDE], fractions[OUTSIDE:].sum(0)[None]])
    # The atlas's striatum reaches into the capsules, which are bright in the template.
    to_grid = IDENTITY.resampler(template.affine, Tissues.shape, Tissues.affine)
    t1w = np.nan_to_num(to_grid.volume(template.t1w))
    for kind in STRIATUM:
        level = np.median(t1w[prior[kind] > 0.5])
        white = prior[kind] * np.clip((t1w - level) / (T1W_WHITE - level), 0, 1)
        prior[kind] -= white
        prior[Tissue.WHITE] += white
    return interleave(blur(prior, error / Tissues.spacing))


def _main_body(brain: Bools) -> Bools:
    """The brain without dura and marrow, which hang on it by thin bridges at most."""
    core = ndimage.binary_erosion(brain)
    parts = ndimage.label(core)[0]
    core = parts == np.bincount(parts[core], minlength=1).argmax()
    return ndimage.binary_dilation(core, iterations=3, mask=brain)
