"""Find whether the data are decay corrected, and to what time, and check the sidecar's fields.

Up to four fields bear on it: BIDS' ImageDecayCorrected and ImageDecayCorrectionTime, DICOM's
DecayCorrection, and the factors that the scanner applied. Times are seconds from TimeZero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset.files import word_in
from petsubspace.dataset.sidecar.frame_times import as_seconds, moment
from petsubspace.errors import NoResultError
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING, FrameTiming

TIME = "ImageDecayCorrectionTime"
FACTOR_FIELDS = ("DecayCorrectionFactor", "DecayFactor")
SCANNER_FIELDS = ("DecayCorrection", *FACTOR_FIELDS)

_ANSWERS = dict.fromkeys(("true", "1", "yes", "start", "admin"), True)
_ANSWERS |= dict.fromkeys(("false", "0", "no", "none"), False)


class Reference(NamedTuple):
    """The time to which the data are decay corrected, after any correction by this app.

    ``time`` is None if it is not known. ``notes`` say what was assumed. ``fault`` describes a
    contradiction that leaves the curves' shape sound, and their scale in doubt.
    """

    time: float | None
    notes: tuple[str, ...] = ()
    fault: str | None = None


def stated_flag(metadata: dict[str, Any]) -> bool | None:
    """Whether the sidecar calls the data decay corrected, in BIDS' field or else in DICOM's."""
    field = "ImageDecayCorrected" if "ImageDecayCorrected" in metadata else "DecayCorrection"
    return _ANSWERS.get(word_in(metadata, field))


def is_corrected(metadata: dict[str, Any]) -> bool | None:
    """Whether the stored data are corrected. Raises NoResultError if the two flags disagree."""
    flag, scanners = stated_flag(metadata), word_in(metadata, "DecayCorrection")
    if flag is not None and _ANSWERS.get(scanners, flag) != flag:
        raise NoResultError(
            f"ImageDecayCorrected is {str(flag).lower()}, but the scanner's DecayCorrection is "
            f"{scanners.upper()}.",
            "Find out whether the data are decay corrected, and correct or remove the field that "
            "is wrong.",
        )
    return flag


def early_administration(metadata: dict[str, Any]) -> float | None:
    """The injection, if the data are corrected to it and it came well before TimeZero."""
    time = moment(metadata, TIME) if word_in(metadata, "DecayCorrection") == "admin" else None
    return time if time and time < -limits.LATEST_START_WITHOUT_INJECTION_SECONDS else None


def find_reference(
    metadata: dict[str, Any], timing: FrameTiming, injection: float, corrected: bool
) -> Reference:
    """Find the decay reference time, and check it against the scanner's own record.

    Raises NoResultError for a contradiction that would change the shape of the curves.
    """
    field, implied = _by_factors(metadata, timing)
    if not corrected:
        if implied is not None and _shows_half_life(timing):
            raise NoResultError(
                f"says that the data are not decay corrected, but its {field} records a correction "
                "of every frame.",
                "Find out which is true, and correct or remove the field that is wrong.",
            )
        note = "The data were not decay corrected; they were corrected to the injection."
        return Reference(injection, (note,))

    # The scanner's own record: its factors, or else DICOM's DecayCorrection.
    word, source = word_in(metadata, "DecayCorrection"), f"its {field}"
    if implied is None:
        implied = {"admin": 0.0, "start": float(timing.start[0])}.get(word)
        source = f"its DecayCorrection ({word.upper()})"
    recorded = None if implied is None else implied + injection
    if (time := moment(metadata, TIME)) is not None:
        return Reference(time, fault=_contradiction(time, recorded, source, timing, injection))
    prompt = injection == 0 and abs(timing.start[0]) <= ROUNDING
    if prompt and _same_scale(recorded or 0.0, 0.0, timing):
        recorded, source = 0.0, "the start of both the scan and the injection"
    if recorded is None:
        return Reference(None)
    note = f"The sidecar has no {TIME}; {recorded:.0f} s was taken from {source}."
    return Reference(recorded, (note,))


def reference_fields(time: float, timing: FrameTiming, injection: float) -> dict[str, Any]:
    """Make the sidecar fields that state a decay reference ``time``.

    An unusual time gets the frames' factors too, since `find_reference` would doubt it otherwise.
    """
    if not _is_remote(time, timing, injection):
        return {TIME: time}
    factors = timing.decay_factors() * math.exp(-timing.decay_rate * (time - injection))
    return {TIME: time, FACTOR_FIELDS[0]: factors.tolist()}


def _by_factors(metadata: dict[str, Any], timing: FrameTiming) -> tuple[str, float | None]:
    """The field with the frames' decay factors, and their `_implied_time`.

    Factors that are all 1 are ignored.
    """
    for field in FACTOR_FIELDS:
        try:
            factors = as_seconds(metadata.get(field, []), field)
        except NoResultError:
            continue  # only a record, so it need not be readable
        if len(factors) == len(timing) and (factors > 0).all() and (factors != 1).any():
            return field, _implied_time(field, factors, timing)
    return "", None


def _implied_time(field: str, factors: Floats, timing: FrameTiming) -> float | None:
    """The time since injection to which the factors correct, if they correct to one time."""
    if not timing.decay_rate:
        return None
    agree, excess = limits.DECAY_RECORDS_AGREE, np.log(factors / timing.decay_factors())
    if np.median(np.abs(excess - np.median(excess))) < agree / 4:
        return float(-np.median(excess) / timing.decay_rate)
    if not _shows_half_life(timing):
        return None
    within_frames = timing.decay_factors() * np.exp(-timing.decay_rate * timing.start)
    if np.ptp(factors) > 0.005 and np.allclose(factors, within_frames, rtol=0.002):
        raise NoResultError(
            f"has a {field} that corrects each frame to its own start only.",
            "Correct all frames to one time, and update that field.",
        )
    line = np.polyfit(timing.mid, np.log(factors), 1)
    straight = np.allclose(np.polyval(line, timing.mid), np.log(factors), atol=agree)
    rises = straight and line[0] * np.ptp(timing.mid) > agree
    if rises and np.ptp(excess) > limits.DECAY_THAT_SHOWS_HALF_LIFE:
        raise NoResultError(
            f"has a {field} that doubles every {math.log(2) / line[0] / 60:.3g} min, but its "
            f"TracerRadionuclide has a half-life of {timing.half_life / 60:.3g} min. Either the "
            "frame times or the radionuclide are wrong, or the scanner corrected for another one."
        )
    return None


def _shows_half_life(timing: FrameTiming) -> bool:
    """Whether the scan is long enough for its decay factors to reveal the half-life."""
    return bool(timing.decay_rate * np.ptp(timing.mid) > limits.DECAY_THAT_SHOWS_HALF_LIFE)


def _same_scale(one: float, other: float, timing: FrameTiming) -> bool:
    """Whether two reference times give practically the same activity."""
    return timing.decay_rate * abs(one - other) <= limits.DECAY_RECORDS_AGREE


def _contradiction(
    time: float, recorded: float | None, source: str, timing: FrameTiming, injection: float
) -> str | None:
    """Describe how the stated ``time`` conflicts with the scanner's record, or lacks support."""
    stated = f"the PET sidecar's {TIME} is {time:g} s"
    if recorded is not None and not _same_scale(time, recorded, timing):
        return f"{stated}, but {source} corrects to {recorded:.0f} s. Correct the wrong one."
    if recorded is None and timing.decay_rate and _is_remote(time, timing, injection):
        return (
            f"{stated}, far from both the injection and the start of the scan. Correct it, or "
            f"confirm it with a {FACTOR_FIELDS[0]} for each frame."
        )
    return None


def _is_remote(time: float, timing: FrameTiming, injection: float) -> bool:
    """Whether ``time`` is far from TimeZero, the injection and the start of the scan."""
    usual = (0.0, injection, injection + timing.start[0])
    return max(min(usual) - time, time - max(usual)) > limits.REMOTEST_DECAY_REFERENCE_SECONDS
