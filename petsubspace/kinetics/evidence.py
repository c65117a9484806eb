"""The data of one scan that the kinetic models can use, and the checks that they share."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.blood.delay import estimate_delay
from petsubspace.kinetics.curves import Curves, Plasma, TimeActivity
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.quality.screening import Screening, trapping_rows
from petsubspace.kinetics.timing import FrameTiming, first_fitted_frame
from petsubspace.kinetics.tissues import Tissues
from petsubspace.settings import OPTIONS

if TYPE_CHECKING:  # it loads SciPy, which would slow --help
    from petsubspace.kinetics.voxels.brain_voxels import Voxels


# The fields that are options of the command too, and are checked as those are.
EVIDENCE_OPTIONS = ("t_star", "kinetics", "blood_delay")


@dataclass(frozen=True, eq=False)
class Evidence:
    """One scan's curves, blood and dose, from which each model builds its input.

    Times are seconds since injection, and all activities share one unit.

    Attributes:
        brain: Clusters or regions that make up the brain. Their timing and their usable frames
            hold for every curve of the scan.
        sizes: (n,): their volumes.
        t_star: From when the graphical models fit. None chooses it from the frame schedule.
        infusion: Whether a constant infusion followed the bolus.
        estimate: The blood-free input, from the usable frames of ``brain``.
        plasma: Parent tracer in arterial plasma, through the whole scan.
        whole_blood: All activity in arterial blood.
        free_fraction: The share of the parent in plasma that no protein binds, from 0 to 1.
        reference: (frames,): a tissue without specific binding.
        reference_names: The regions that it is the mean of.
        regions: The curves among which k2' is sought, if not ``brain``.
        region_sizes: Their volumes.
        whole_brain: (frames,): the region of that name, by which relative values are scaled.
        dose_per_weight: Injected activity per gram, in the curves' unit times mL.
        blood_delay: Seconds to add to the blood's times, in place of the fitted delay.
        kinetics: "reversible" or "irreversible" overrules what the curves suggest.
        voxels: For an image, those of the brain.
        whole: For a refit of a shortened scan, the full scan. Its blood delay and its screening
            are then used, and not found anew.
    """

    brain: Curves
    sizes: Floats
    t_star: float | None = None
    infusion: bool = False
    estimate: InputEstimate | None = None
    plasma: Plasma | None = None
    whole_blood: TimeActivity | None = None
    reference: Floats | None = None
    reference_names: tuple[str, ...] = ()
    regions: Curves | None = None
    region_sizes: Floats | None = None
    dose_per_weight: float | None = None
    kinetics: str = "auto"
    voxels: "Voxels | None" = None
    whole: "Evidence | None" = None
    blood_delay: float | None = None
    whole_brain: Floats | None = None
    free_fraction: float | None = None

    def __post_init__(self) -> None:
        for name in EVIDENCE_OPTIONS:
            object.__setattr__(self, name, OPTIONS[name].read(getattr(self, name)))

    @cached_property
    def used(self) -> Curves:
        """The brain's curves over the usable frames."""
        return self.brain.used()

    @cached_property
    def tissues(self) -> Tissues:
        """Those of the `used` curves that look like tissue."""
        return Tissues.among(self.used.values, self.used.timing, self.sizes)

    @cached_property
    def mean_curve(self) -> Curves:
        """The brain's mean over the usable frames, as one row."""
        values = self.used.values
        whole = np.isfinite(values).all(1) & values.any(1) & (self.sizes > 0)
        if not whole.any():
            raise NoResultError("No brain curve has a value in every frame.")
        return Curves.of(np.average(values[whole], 0, self.sizes[whole]), self.used.timing)

    @cached_property
    def reference_curve(self) -> Curves | None:
        """The reference over the usable frames, as one row."""
        return None if self.reference is None else self.over_used(self.reference)

    @cached_property
    def whole_brain_curve(self) -> Curves | None:
        """The whole brain's region over the usable frames, as one row, if all of them saw it."""
        if self.whole_brain is None or not np.isfinite(self.whole_brain[self.brain.usable]).all():
            return None
        return self.over_used(self.whole_brain)

    def over_used(self, values: Floats) -> Curves:
        """Other curves of this scan, (n, frames) or (frames,), over the usable frames."""
        return Curves.of(values[..., self.brain.usable], self.used.timing)

    @property
    def used_regions(self) -> tuple[Curves, Floats]:
        """The curves of ``regions``, or else of ``brain``, over the usable frames; and sizes."""
        if self.regions is None or self.region_sizes is None:
            return self.used, self.sizes
        return self.over_used(self.regions.values), self.region_sizes

    @property
    def late_frames(self) -> FrameTiming:
        """The usable frames from t* on."""
        return self.used.timing[first_fitted_frame(self.used.timing, self.t_star) :]

    @property
    def sound_estimate(self) -> InputEstimate | None:
        """The blood-free input, or None if there is none or its verdict is ``failed``."""
        return self.estimate if self.estimate and self.estimate.verdict != "failed" else None

    @property
    def reference_name(self) -> str:
        """The reference region's name, for sentences."""
        return ", ".join(self.reference_names) or "the given curve"

    @cached_property
    def screening(self) -> Screening:
        """What the brain's curves show of the scan's soundness and of the kind of tracer."""
        if self.whole:
            return self.whole.screening
        used = self.used
        return Screening(used.values, used.timing, self.sizes, self.infusion, self.kinetics)

    @property
    def dynamic(self) -> bool:
        """Whether the scan follows the tracer from the injection on."""
        return self.screening.dynamic

    @property
    def reversible(self) -> bool:
        """Whether V_T and BP_ND are the scan's default outcomes."""
        return self.screening.kinetics == "reversible" and self.dynamic

    @property
    def trapped(self) -> bool:
        """Whether the tracer is trapped, so that Ki is the scan's default outcome."""
        return self.screening.kinetics == "irreversible"

    @property
    def volume_faults(self) -> list[str]:
        """Sentences on why V_T and BP_ND are not fitted by default; empty if they are."""
        return self.screening.volume_faults

    @cached_property
    def clearing(self) -> Floats | None:
        """The curve (usable frames,) of the fastest-clearing tissue, if other tissue traps.

        A tracer such as FDOPA washes out of most of the brain and is trapped in a part. Models
        compare each curve with this one, to withhold V_T there. It is None for other tracers.
        """
        if self.kinetics != "auto" or self.whole or not self.reversible:
            return None
        (curves, sizes), clearing = self.used_regions, self.screening.extremes[0]
        share = np.average(trapping_rows(curves, clearing), weights=sizes)
        return clearing if share > limits.LEAST_TRAPPING_TISSUE else None

    @cached_property
    def delay(self) -> float:
        """Seconds to add to the blood's times; NaN if the early frames cannot tell."""
        if self.blood_delay is not None:
            return self.blood_delay
        if self.whole or self.plasma is None:
            return self.whole.delay if self.whole else np.nan
        return estimate_delay(self.plasma, self.mean_curve.values[0], self.used.timing)

    def require_sound(self) -> None:
        """Raise NoResultError if the scan has a fault that spoils every kinetic model."""
        if error := self.screening.scan_error:
            raise NoResultError(error.sentence, error.mend)

    def require_volume(self) -> None:
        """Raise NoResultError unless the area under the curves is known, as V_T needs."""
        self.require_sound()
        if faults := self.screening.area_faults:
            raise NoResultError(" ".join(faults))

    def require_reference(self) -> Curves:
        """The reference's curve over the usable frames, or NoResultError."""
        if (reference := self.reference_curve) is None:
            raise NoResultError("The scan has no reference region.", "Name one with --ref-region.")
        if not np.isfinite(reference.values).all():
            raise NoResultError("The reference region was not seen in every frame.")
        if not reference.values.any():
            raise NoResultError("The reference region holds no activity.")
        return reference
