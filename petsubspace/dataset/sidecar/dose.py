"""The dose per body weight, and the three times that it rests on.

Those are when the dose was measured, when it was injected, and to when the image is corrected.
Times are seconds from TimeZero.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from petsubspace.dataset.files import quantity
from petsubspace.dataset.sidecar import decay, units
from petsubspace.dataset.sidecar.acquisition import DOSE_TIME, WEIGHT, Acquisition
from petsubspace.dataset.sidecar.frame_times import moment
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.models.shared.uptake_window import lacks_uptake
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.quality.screening import Screening

_DICOM_DOSE = "RadionuclideTotalDose"
_COPY_DICOM = ("dcm2niix", "pet2bids")
_INJECTION = (
    f"InjectionStart, in seconds from TimeZero (if it is negative, give {DOSE_TIME}, when the dose "
    "was measured, and TracerRadionuclide too)"
)


@dataclass(frozen=True)
class Dose:
    """What SUV divides by, or why that cannot be had.

    Attributes:
        per_weight: Injected activity per gram, in the PET's unit times mL; None if it is refused.
        refusal: Why, in a sentence.
        doubtful: Whether what is stated cannot be trusted. Many sound datasets state no dose.
        kilograms: The body weight.
        measured: When the dose was measured and how that is known, in a sentence.
        checks_clock: Whether the curves must bear out a scan that is timed from the injection.
        may_be_millicuries: Whether nothing confirms a number of MBq that is a usual one of mCi.
    """

    per_weight: float | None = None
    refusal: str = ""
    doubtful: bool = False
    kilograms: float | None = None
    measured: str = ""
    checks_clock: bool = False
    may_be_millicuries: bool = False

    def refused(self, reason: str, doubtful: bool = True) -> "Dose":
        return replace(self, per_weight=None, refusal=reason, doubtful=doubtful)

    def checked_against(self, brain: Curves) -> "Dose":
        """Refused unless it can have given ``brain``, the mean curve (1, usable frames)."""
        if self.checks_clock and lacks_uptake(Screening(brain.values, brain.timing, np.ones(1))):
            reason = (
                f"{self.refusal} The frames are timed from the injection, but they do not show the "
                f"tracer arrive. Converters time a late scan like that: give its {_INJECTION}. If "
                f'the times are right, confirm them with "{DOSE_TIME}": 0.'
            )
            return self.refused(reason.strip(), self.doubtful or not self.refusal)
        if self.per_weight is None:
            return self
        suv, weight = brain.values.max() / self.per_weight, self.kilograms or math.inf
        share = suv * min(limits.BRAIN_KILOGRAMS / weight, limits.BRAIN_SHARE_OF_BODY)
        found = f"The whole brain would reach an SUV of {suv:.3g}"
        if share > limits.MOST_DOSE_IN_BRAIN or suv < limits.LEAST_BRAIN_SUV:
            held = f" and hold {share:.0%} of the dose" if suv > 1 else ""
            return self.refused(
                f"{found}{held}, which it cannot. Check the units of the dose (mCi or MBq), the "
                "body weight and the PET."
            )
        if self.may_be_millicuries and suv > limits.SUV_LIKE_MILLICURIES:
            return self.refused(
                f"{found} from very few MBq, which look like mCi. Correct their unit, or confirm "
                f"the dose with {_DICOM_DOSE}, in Bq."
            )
        return self


def read_dose(acquisition: Acquisition, listed: dict[str, float] | None = None) -> Dose:
    """The dose that a sidecar states, with ``listed`` kilograms by the table that gives them."""
    metadata, dose = acquisition.metadata, Dose()
    if units.is_suv(str(acquisition.unit)):
        return Dose(1.0, measured="It is not needed, since the image is in SUV.")
    try:
        kilograms = _body_weight(metadata, listed or {})
        dose = Dose(
            kilograms=kilograms, checks_clock=acquisition.timed and DOSE_TIME not in metadata
        )
        stated, dicom = _stated_doses(metadata)
        becquerels = stated or dicom
        lacking = _lacking(acquisition, becquerels, kilograms)
        if lacking or not (becquerels and kilograms):
            reason = f"The PET sidecar lacks {'; '.join(lacking)}."
            return dose.refused(reason, doubtful=bool(becquerels and kilograms))
        time, source = _dose_time(acquisition, becquerels, dicom)
        dose = replace(dose, measured=f"{becquerels / 1e6:.4g} MBq at {time:g} s, {source}.")
        per_gram = becquerels / (1000 * kilograms)
        per_weight = per_gram * acquisition.from_becquerels(corrected_to=time)
        few = becquerels <= limits.MEGABECQUERELS_LIKE_MILLICURIES * 1e6
        return replace(dose, per_weight=per_weight, may_be_millicuries=few and not dicom)
    except NoResultError as error:
        return dose.refused(str(error)[0].upper() + str(error)[1:])


def describe_clock(acquisition: Acquisition, dose: Dose) -> dict[str, str]:
    """The three times, in a sentence each, for the report."""
    known, reference = "InjectionStart" in acquisition.metadata, acquisition.decay_reference
    corrected = "Not known." if reference is None else f"{reference:g} s from TimeZero."
    return {
        "Injection": f"{acquisition.injection:g} s from TimeZero{'' if known else ', assumed'}.",
        "Dose measured": dose.measured or f"Not used. {dose.refusal}",
        "Image corrected to": corrected,
    }


def _stated_doses(metadata: dict[str, Any]) -> tuple[float | None, float | None]:
    """BIDS' dose and the scanner's own, in Bq."""
    low, high = limits.DOSE_BECQUERELS
    amount, unit = quantity(metadata.get("InjectedRadioactivity")) or (None, None)
    size = units.becquerels(str(unit or metadata.get("InjectedRadioactivityUnits")))
    stated = amount * size if amount and size else None
    if stated and not low <= stated <= high:
        raise NoResultError(f"A dose of {stated / 1e6:g} MBq is not plausible. Check its unit.")
    dicom, _ = quantity(metadata.get(_DICOM_DOSE)) or (0.0, None)
    if not low <= dicom <= high:  # some converters write it in another unit than DICOM's
        return stated, None
    if stated and max(stated / dicom, dicom / stated) > limits.SAME_DOSE_FACTOR:
        raise NoResultError(
            f"InjectedRadioactivity is {stated / 1e6:.4g} MBq, but the scanner's {_DICOM_DOSE} is "
            f"{dicom / 1e6:.4g} MBq. Correct or remove the wrong one."
        )
    return stated, dicom


def _lacking(acquisition: Acquisition, dose: float | None, kilograms: float | None) -> list[str]:
    """Every field that SUV needs and the sidecar lacks, so that all can be added at once."""
    metadata = acquisition.metadata
    late = acquisition.timing.start[0] > limits.LATEST_START_WITHOUT_INJECTION_SECONDS
    undated = not acquisition.timed or late
    missing = {
        "FrameTimesStart and FrameDuration": not acquisition.timed,
        _INJECTION: undated and "InjectionStart" not in metadata,
        "InjectedRadioactivity, or its Units (such as MBq)": not dose,
        "BodyWeight, which may be a weight column in sessions.tsv or participants.tsv": (
            not kilograms
        ),
        "Units (such as Bq/mL)": acquisition.unit is None,
        "ImageDecayCorrected (true or false)": decay.is_corrected(metadata) is None,
        "ImageDecayCorrectionTime": acquisition.decay_reference is None and not acquisition.fault,
    }
    return [field for field, lacks in missing.items() if lacks]


def _dose_time(acquisition: Acquisition, dose: float, dicom: float | None) -> tuple[float, str]:
    """When the dose held, and how that is known.

    DICOM's holds at the injection. Where TimeZero comes later, people state theirs at either time.
    """
    metadata, injection = acquisition.metadata, acquisition.injection
    if (stated := moment(metadata, DOSE_TIME)) is not None:
        return stated, f"as {DOSE_TIME} states"
    decayed = acquisition.timing.decay_rate * -injection
    if injection >= 0 or 0 < decayed <= limits.DOSE_TIME_MATTERS:
        return injection, "the injection"
    converter = str(metadata.get("ConversionSoftware")).lower()
    if dicom:
        for time, source, lost in ((injection, "the injection", 0), (0.0, "TimeZero", decayed)):
            if abs(math.log(dicom / dose) - lost) < limits.DOSE_TIME_MATTERS:
                return time, f"{source}, as {_DICOM_DOSE} shows"
    elif any(name in converter for name in _COPY_DICOM):
        return injection, "the injection, since the converter copies DICOM's dose"
    raise NoResultError(
        f"The injection came {-injection:g} s before TimeZero, and the PET sidecar does not show "
        f'at which of them the dose holds. Add "{DOSE_TIME}": {injection:g} or 0.'
    )


def _body_weight(metadata: dict[str, Any], listed: dict[str, float]) -> float | None:
    """Kilograms, from every place that states them."""
    if WEIGHT in metadata:
        return units.kilograms(metadata[WEIGHT])
    weights = {
        f"the PET sidecar's {field}": units.kilograms(stated, metadata.get(f"{field}Units"))
        for field in ("BodyWeight", "PatientWeight")
        if (stated := metadata.get(field))
    } | listed
    if weights and max(weights.values()) > limits.SAME_WEIGHT_FACTOR * min(weights.values()):
        found = " and ".join(f"{weight:.4g} kg by {place}" for place, weight in weights.items())
        raise NoResultError(
            f"The body weight is {found}. Correct the wrong one, or give each session's weight in "
            "sessions.tsv."
        )
    return next(iter(weights.values()), None)
