"""Registration of a PET scan to the template, without an MRI and whatever the tracer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from petsubspace.anatomy.fitting.appearance import Appearance
from petsubspace.anatomy.fitting.channels import Channels
from petsubspace.anatomy.fitting.deformation import CosineBasis, warps
from petsubspace.anatomy.fitting.nonlinear import deform
from petsubspace.anatomy.fitting.search import SIZE_ADVICE, find_affine
from petsubspace.anatomy.template import Template, Tissue, tissues_of
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.interpolation import interleave
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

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
