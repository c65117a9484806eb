"""What a PET sidecar says about time, decay and units."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset.files import column_unit, quantity, unwrap, word_in
from petsubspace.dataset.sidecar import decay, units
from petsubspace.dataset.sidecar.frame_times import FRAME_FIELDS, moment, read_timing
from petsubspace.errors import NoResultError, blaming
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING, FrameTiming

DOSE_TIME = "InjectedRadioactivityTime"  # ours: when the dose held, in seconds from TimeZero
WEIGHT = "body_weight"  # PETFit's name for it, in kg
# Ours. It warns whoever reads the curves or the series that we write, and has no raw sidecar.
_FAULT_FIELD = "AbsoluteScaleProblem"
# Fields that pass on to outputs. It is a list of what is safe, since converters leave names,
# dates and serial numbers in sidecars.
_CARRIED_FIELDS = (
    *("TracerName", "TracerRadionuclide", "Units", "ModeOfAdministration", "TaskName"),
    *("InjectedRadioactivity", "InjectedRadioactivityUnits", "TimeZero", "ScanStart"),
    *("RadionuclideTotalDose", "ConversionSoftware", DOSE_TIME),
    *("ReconFilterType", "ReconFilterSize"),
)
_HALF_LIFE = "RadionuclideHalfLife"
_VALUE_FIELDS = ("Units", "ImageDecayCorrected", decay.TIME, _FAULT_FIELD)


@dataclass(frozen=True, eq=False)
class Acquisition:
    """Times without a ``FrameTiming`` around them are seconds from TimeZero."""

    timing: FrameTiming  # of every frame, those before the injection too
    injection: float
    decay_corrected: bool  # as stored; ``decay_factors`` corrects the data if they are not
    decay_reference: float | None  # the time to which the data are then corrected
    metadata: dict[str, Any]  # with single values taken out of their lists
    notes: tuple[str, ...]  # what was assumed
    fault: str | None = None  # a contradiction that spoils absolute values, and no curve's shape
    decay_notes: tuple[str, ...] = ()  # those of the notes that are about the decay correction

    @property
    def timed(self) -> bool:
        """Whether the frames have times. A single volume without them gets a nominal second."""
        return all(field in self.metadata for field in FRAME_FIELDS)

    @property
    def starts(self) -> Floats:
        """Each frame's start as the sidecar counts it, in seconds from TimeZero."""
        return self.timing.start + self.injection

    @property
    def unit(self) -> str | None:
        stated = self.metadata.get("Units")
        return None if stated is None else units.standard_spelling(str(stated))

    @property
    def bolus_and_infusion(self) -> bool:
        """Both must be named, since a slow bolus is often called an infusion."""
        mode = str(self.metadata.get("ModeOfAdministration")).lower()
        return "bolus" in mode and "infusion" in mode

    @property
    def decay_factors(self) -> Floats:
        return np.ones(len(self.timing)) if self.decay_corrected else self.timing.decay_factors()

    def zero_empty_start(self, data: Floats) -> None:
        """Set opening frames that are NaN throughout to zero, in place. Time is the last axis.

        Some reconstructions divide by the counts, and there are none before the tracer arrives.
        """
        for index in np.flatnonzero(self.timing.end <= limits.LATEST_EMPTY_FRAME_SECONDS):
            if not np.isnan(data[..., index]).all():
                break
            data[..., index] = 0

    def require_resolution(self, psf: float | None) -> None:
        """Raise NoResultError if ``psf`` (mm) is sharper than the reconstruction's own filter.

        The sidecar may list several widths, one for each filter or for each axis.
        """
        if not psf or word_in(self.metadata, "ReconFilterType") == "none":
            return
        stated = map(quantity, np.array(self.metadata.get("ReconFilterSize"), object).ravel())
        widths = [size for size, unit in filter(None, stated) if unit in (None, "mm")]
        if (widest := max(widths, default=0)) > psf:
            raise NoResultError(
                f"The PET sidecar's ReconFilterSize is {widest:g} mm, so the image cannot be as "
                f"sharp as the {psf:g} mm of --psf.",
                "Give the resolution of the filtered image as --psf, or correct the sidecar.",
            )

    def frame_columns(self, timing: FrameTiming | None = None) -> dict[str, Floats]:
        """A table's columns for the times of all frames, or of those in ``timing``."""
        rows = timing or self.timing
        return {"frame_start": rows.start + self.injection, "frame_end": rows.end + self.injection}

    def sidecar_fields(self, as_stored: bool = False) -> dict[str, Any]:
        """A sidecar of the series or curves that we write, which are decay corrected.

        With ``as_stored`` it is one of the source, and reads back to this acquisition.
        """
        corrected = self.decay_corrected or not as_stored
        fields = {key: self.metadata.get(key) for key in _CARRIED_FIELDS}
        fields |= {
            "Units": self.unit,
            "InjectionStart": self.injection,
            "ImageDecayCorrected": corrected,
            _FAULT_FIELD: self.fault,
        }
        fields |= weight_fields(self.metadata.get(WEIGHT))
        if self.timed:
            fields["FrameTimesStart"] = self.starts.tolist()
            fields["FrameDuration"] = self.timing.duration.tolist()
        if corrected and self.decay_reference is not None:
            fields |= decay.reference_fields(self.decay_reference, self.timing, self.injection)
        return {key: value for key, value in fields.items() if value is not None}

    def unit_size(self) -> float:
        """The Bq/mL in one unit of the data. Raises NoResultError if that is no concentration."""
        unit = self.unit
        if (size := units.becquerels_per_ml(str(unit))) is None:
            raise NoResultError(
                f"the PET sidecar's Units ({unit!r}) is not an activity concentration like Bq/mL."
            )
        return size

    def corrected_to(self) -> float:
        """``decay_reference``. Raises NoResultError if it is not known, or is contradicted."""
        if self.decay_reference is None:
            raise NoResultError(self.fault or f"the PET sidecar lacks {decay.TIME}.")
        return self.decay_reference

    def decay_from(self, corrected_to: float) -> float:
        """The factor that takes activity, decay corrected to some time, to the data's reference."""
        elapsed = self.corrected_to() - corrected_to
        if abs(elapsed) > ROUNDING and math.isinf(self.timing.half_life):
            raise NoResultError(
                "the PET data are decay corrected to another time, and the PET sidecar names "
                "no known TracerRadionuclide."
            )
        return math.exp(-self.timing.decay_rate * elapsed)

    def from_becquerels(self, corrected_to: float) -> float:
        """The factor from Bq/mL, decay corrected to some time, to the scale of the PET data.

        Raises NoResultError if the sidecar does not say enough, or contradicts itself.
        """
        return self.decay_from(corrected_to) / self.unit_size()


def read_acquisition(
    metadata: dict[str, Any], frame_count: int | None, sidecar: Path
) -> Acquisition:
    """Interpret the merged sidecars of data with this many frames, if known. Errors name them."""
    with blaming(sidecar):
        return _interpret({key: unwrap(value) for key, value in metadata.items()}, frame_count)


def weight_fields(kilograms: float | None) -> dict[str, Any]:
    """The body weight under PETFit's name and under that of BIDS, if it is known."""
    if not kilograms:
        return {}
    return {WEIGHT: kilograms, "BodyWeight": kilograms, "BodyWeightUnits": "kg"}


def with_derivative(raw: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The raw metadata, with a derivative's last word on values, since it may have changed them."""
    stated = {key: unwrap(own[key]) for key in _VALUE_FIELDS if key in own}
    if unit := column_unit(own, "radioactivity"):
        stated["Units"] = unit
    # The scanner's record of its decay correction does not describe data that were corrected anew.
    redone = stated.get("ImageDecayCorrected") is True and decay.stated_flag(raw) is False
    moved = stated.get(decay.TIME, raw.get(decay.TIME)) != raw.get(decay.TIME)
    if redone or moved:
        raw = {key: value for key, value in raw.items() if key not in decay.SCANNER_FIELDS}
        stated |= {key: own[key] for key in decay.FACTOR_FIELDS if key in own}
    return raw | stated


def _interpret(metadata: dict[str, Any], frame_count: int | None) -> Acquisition:
    notes = []
    if "InjectionStart" not in metadata and (admin := decay.early_administration(metadata)):
        metadata = metadata | {"InjectionStart": admin}
        notes.append(f"InjectionStart is not given; {admin:g} s was taken from {decay.TIME}.")
    corrected, stated_injection = decay.is_corrected(metadata), moment(metadata, "InjectionStart")
    injection = stated_injection or 0.0
    stated = metadata.get("TracerRadionuclide")
    named, timed_as = units.nuclide(str(stated)), units.nuclide_with(metadata.get(_HALF_LIFE))
    nuclide, half_life = named or timed_as or (stated, math.inf)
    if nuclide is not None:
        metadata = metadata | {"TracerRadionuclide": nuclide}
    missing = [field for field in FRAME_FIELDS if field not in metadata]
    if missing and frame_count in (1, None):
        note = "The image has no frame times. Its tables give it one second from the injection."
        timing = FrameTiming(np.zeros(1), np.ones(1), half_life)
        return Acquisition(timing, injection, True, None, metadata, (note,))
    if corrected is None:
        missing.append("ImageDecayCorrected (true or false)")
    if corrected is False and math.isinf(half_life):
        missing.append("a known TracerRadionuclide (such as C11), to correct for decay")
    if missing:
        raise NoResultError(f"lacks {', '.join(missing)}. Add what is missing to the sidecar.")

    timing = read_timing(metadata, injection, half_life, frame_count)
    if stated_injection is None:
        notes.append("InjectionStart is not given; the injection was assumed to be at time zero.")
    if math.isinf(half_life):
        notes.append(
            f"TracerRadionuclide ({nuclide}) is not known, so frames were weighted by duration "
            "alone."
        )
    if len(gaps := timing.gaps[timing.gaps > ROUNDING]):
        notes.append(
            f"Curves were integrated across {len(gaps)} gap(s) between frames, "
            f"the longest of {gaps.max():g} s."
        )
    found = decay.find_reference(metadata, timing, injection, bool(corrected))
    fault = metadata.get(_FAULT_FIELD, found.fault)
    if named and timed_as and named != timed_as:
        fault = (
            f"the PET sidecar's TracerRadionuclide is {nuclide}, but its {_HALF_LIFE} is that of "
            f"{timed_as[0]}. Correct the wrong one."
        )
    reference = None if fault else found.time
    told = (*notes, *found.notes)
    return Acquisition(
        timing, injection, bool(corrected), reference, metadata, told, fault, found.notes
    )
