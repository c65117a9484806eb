"""Registration of a PET scan to the template, without an MRI and whatever the tracer.

After an affine search, the template is deformed until, filled with tracer and blurred, it matches
the scan. The blur comes after the deformation, as it does in a scanner. That is what lets a
ventricle that is thinner than the resolution in the template grow to its size in an old brain.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from petsubspace.anatomy.fitting.appearance import DEGREES_OF_FREEDOM, Appearance, View
from petsubspace.anatomy.fitting.channels import Channels
from petsubspace.anatomy.fitting.deformation import CosineBasis, strain_energy, warps
from petsubspace.anatomy.fitting.search import SIZE_ADVICE, find_affine
from petsubspace.anatomy.template import BRAIN, DEEP, Template, Tissue, Tissues, tissues_of
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.interpolation import grid_points, interleave, sample_with_slopes
from petsubspace.imaging.smoothing import blur, gaussian_matrix, transform_axes
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

# From coarse to fine: the mm between the points that are compared, and those of the finest detail.
AFFINE_ROUNDS = [CosineBasis(6, 50)] * 3
OVERSHOOT = 1.4  # stiffness lets a round correct only about half of an error in size
ROUNDS = [CosineBasis(5, 40), CosineBasis(5, 30), CosineBasis(4, 22), CosineBasis(4, 18)]
STEPS = 12  # of the optimiser in each round

# Stiffnesses, relative to the misfit of a voxel that is one SD off. A softer cortex follows noise,
# so that it lies differently once a lesion hides that noise.
SHEAR, BULK, DEEP_BULK = 2.0, 0.4, 2.0
# Ventricles differ between people far more than the rest, and push their surroundings aside.
VENTRICLE_SOFTENING, VENTRICLE_REACH_MM = 0.97, 7.0
TYPICAL_CURVATURE = 0.01  # of the misfit, per mm2; it only scales the optimiser's steps


def deform(
    channels: Channels, tissues: Tissues, to_pet: Floats
) -> tuple[Floats, Appearance, Floats]:
    """Refine an affine transform, and fit the deformation that follows it.

    Args:
        channels: The scan.
        tissues: The template.
        to_pet: A rough 4x4 matrix from the template's coordinates to the scan's, in mm.

    Returns:
        The cosine coefficients (3, x, y, z) of a displacement u in mm, the tissues' fit to the
        scan, and the refined ``to_pet``. The scan's point ``to_pet @ x`` is the template's
        ``x + u(x)``.
    """
    # The deformation is regularised towards the affine, so the search's random error in that
    # would persist. Move it into the affine first. Each round fits the tissues' levels, and then
    # takes the deformation further.
    coefficients: Floats = np.zeros((3, 1, 1, 1))
    for basis in AFFINE_ROUNDS + ROUNDS:
        coefficients = basis.widen(coefficients)
        view = View.of(channels, to_pet, basis)
        appearance = Appearance.fit(view, tissues, _voxels(basis, coefficients))
        coefficients = _improve(coefficients, appearance, tissues)
        if basis in AFFINE_ROUNDS:
            slopes = _affine_part(coefficients, appearance)
            to_pet = to_pet @ np.linalg.inv(np.eye(4) + OVERSHOOT * slopes)
            moved = grid_points(basis.shape, slopes @ basis.affine)
            coefficients -= basis.adjoint(moved) / np.prod(basis.shape)
    return coefficients, Appearance.fit(view, tissues, _voxels(basis, coefficients)), to_pet


def _affine_part(coefficients: Floats, appearance: Appearance) -> Floats:
    """Fit the 4x4 matrix that takes a point of the brain to its displacement, in mm."""
    basis, brain = appearance.view.basis, appearance.fractions[BRAIN].sum(0).ravel()
    points = np.vstack([grid_points(basis.shape, basis.affine).reshape(3, -1), np.ones(len(brain))])
    shifts = basis.field(coefficients).reshape(3, -1)
    slopes = np.linalg.solve(points * brain @ points.T, points * brain @ shifts.T).T
    return np.vstack([slopes, np.zeros(4)])


def _voxels(basis: CosineBasis, coefficients: Floats) -> Floats:
    """Return where each point of the basis's grid lies in the tissues' grid, (3, x, y, z)."""
    rest = grid_points(basis.shape, np.linalg.inv(Tissues.affine) @ basis.affine)
    return rest + basis.field(coefficients) / Tissues.spacing


def _improve(coefficients: Floats, appearance: Appearance, tissues: Tissues) -> Floats:
    """Lower the sum of misfit and elastic energy by L-BFGS, with the tissues' levels fixed."""
    basis, fractions = appearance.view.basis, appearance.fractions
    # A part of the blur has to come first, or the coarse grid would miss thin tissues.
    early = 0.45 * basis.spacing
    late = np.sqrt(appearance.view.resolution**2 - early**2)
    template = interleave(blur(appearance.template_image(tissues), early / tissues.spacing))
    scanner = [gaussian_matrix(size, late / basis.spacing) for size in basis.shape]
    rest = _voxels(basis, 0 * coefficients)

    around = blur(fractions[Tissue.VENTRICLE], VENTRICLE_REACH_MM / basis.spacing)
    shear = SHEAR * (1 - VENTRICLE_SOFTENING * np.minimum(10 * around, 1))
    is_fluid = np.minimum(2 * fractions[Tissue.VENTRICLE], 1)
    bulk = BULK * (1 - VENTRICLE_SOFTENING * is_fluid)
    bulk += DEEP_BULK * fractions[DEEP].sum(0) * (1 - is_fluid)
    units = (np.prod(basis.shape) * (TYPICAL_CURVATURE + basis.squared_frequency)) ** -0.5

    def cost(steps: Floats) -> tuple[float, Floats]:
        field = basis.field(steps.reshape(coefficients.shape) * units)
        values, slopes = sample_with_slopes(template, rest + field / tissues.spacing)
        residuals = transform_axes(values, scanner) - appearance.images
        misfit = 1 + np.einsum("c...,c...", residuals, residuals) / DEGREES_OF_FREEDOM
        energy = DEGREES_OF_FREEDOM / 2 * (appearance.weights * np.log(misfit)).sum(dtype=float)
        residuals *= appearance.weights / (misfit * tissues.spacing)
        pull = transform_axes(residuals, [matrix.T for matrix in scanner])
        forces = np.einsum("ac...,c...->a...", slopes, pull)
        energy += strain_energy(field, float(basis.spacing), shear, bulk, forces)
        return energy, (basis.adjoint(forces) * units).ravel()

    options = {"maxiter": STEPS, "maxcor": 6}
    best = minimize(
        cost, (coefficients / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return best.x.reshape(coefficients.shape) * units


DESCRIPTION = (
    "The PET was registered to the MNI152NLin2009cAsym template (Fonov et al., 2011) without an "
    "MRI. An affine transform was found by mutual information, and followed by an invertible "
    "elastic deformation, fitted so that the template's tissues, with levels estimated from the "
    "scan and blurred to PET resolution, matched the scan's principal components over time. Thick "
    "patches of raised or lowered uptake were modelled by a local gain, and counted little."
)


@dataclass(frozen=True, eq=False)
class Registration:
    """How a scan and the template correspond.

    Attributes:
        pet_to_template: Takes images from the PET's space to the template's.
        template_to_pet: Takes images from the template's space to the PET's.
        quality: The correlation between the scan's detail and the fitted template's.
        deficits: At the place of each region's index, the share of the fitted template's activity
            that the scan lacks there.
        settings: Figures for a sidecar.
        surplus: How much more of each tissue the scan shows than the template, as an image
            (x, y, z, tissues) and its voxel-to-RAS matrix in the PET's space.
        description: Sentences for a methods paragraph.
    """

    pet_to_template: Warp
    template_to_pet: Warp
    quality: float
    deficits: Floats
    settings: dict[str, Any]
    surplus: tuple[Floats, Floats] | None = None
    description: str = DESCRIPTION

    @property
    def warnings(self) -> list[str]:
        """What a user must know before trusting the regions."""
        found = []
        if self.quality < limits.WEAK_REGISTRATION_QUALITY:
            found.append(
                f"The image shows little of the brain's anatomy (registration quality "
                f"{self.quality:.2f}), so the template was placed mostly by the head's outline. "
                "Small regions may be several millimetres off. Use large ones, or give a sharp T1w."
            )
        if (coverage := self.settings["BrainCoverage"]) < limits.WHOLE_BRAIN_COVERAGE:
            found.append(
                f"The field of view holds {coverage:.0%} of the brain. The mask, and a region at "
                "its edge, stand for the part that was seen. Use regions that are in full view."
            )
        return found


def register_to_template(
    series: Floats, affine: Floats, timing: FrameTiming, template: Template
) -> Registration:
    """Find where each point of a brain scan lies in MNI152NLin2009cAsym.

    Args:
        series: (x, y, z, frames), corrected for motion, and NaN where a frame did not see a
            voxel. One frame is enough, from any time after the injection.
        affine: Its voxel-to-RAS matrix, in mm.
        timing: Its frames.
        template: From `petsubspace.dataset.labels.atlas.load_template`.

    Returns:
        The warps both ways, and how well the template fits.

    Raises:
        NoResultError: If the image shows no human brain that the template fits.
    """
    channels, tissues = Channels.of(series, affine, timing), tissues_of(template)
    to_pet, lead = find_affine(channels, tissues)
    coefficients, appearance, to_pet = deform(channels, tissues, to_pet)
    settings = _checked_figures(appearance, to_pet, lead)
    basis = CosineBasis(tissues.spacing, appearance.view.basis.wavelength)
    both = warps(to_pet, basis, coefficients, series.shape[:3], affine)
    quality, deficits = settings["RegistrationQuality"], appearance.deficits(tissues)
    surplus = interleave(appearance.surplus()), to_pet @ appearance.view.basis.affine
    return Registration(*both, quality, deficits, settings, surplus)


def _checked_figures(appearance: Appearance, to_pet: Floats, lead: float) -> dict[str, Any]:
    """Compute the figures for the sidecar, and refuse a brain of implausible size or coverage."""
    view, brain = appearance.view, appearance.fractions[: Tissue.FLUID].sum(0)
    litres = float(brain.sum() * np.linalg.det(to_pet @ view.basis.affine) / 1e6)
    coverage = float(np.average(view.seen, weights=brain))
    if coverage < limits.LEAST_BRAIN_COVERAGE:
        raise NoResultError(f"The image covers only {coverage:.0%} of the brain.")
    if not limits.BRAIN_LITRES[0] <= litres <= limits.BRAIN_LITRES[1]:
        raise NoResultError(
            f"The brain would hold {litres:.2f} litres, and an adult's holds about 1.3.",
            SIZE_ADVICE,
        )
    return {
        "RegistrationQuality": round(appearance.detail_correlation(), 3),
        "OrientationLead": round(lead, 3),
        "BrainCoverage": round(coverage, 3),
        "BrainVolumeLitres": round(litres, 2),
    }
