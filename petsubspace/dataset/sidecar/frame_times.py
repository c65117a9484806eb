"""Read a sidecar's times, and check its frames for common mistakes, such as a wrong unit."""

import math
import re
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING, FrameTiming, overlapping

FRAME_FIELDS = ("FrameTimesStart", "FrameDuration")
MAX_FRAMES = 2000  # memory and time grow with their square
DAY = 86400.0
_IN_SECONDS = "Give seconds from TimeZero."


def as_seconds(value: Any, field: str) -> Floats:
    """A JSON field as a flat array. Raises NoResultError if it holds anything but numbers."""
    try:
        seconds = np.array(value, float).ravel()
    except (TypeError, ValueError, OverflowError):
        seconds = np.array([np.nan])
    if not np.isfinite(seconds).all():
        kind = "clock times" if ":" in str(value) else "values that are not numbers"
        raise NoResultError(f"{field} holds {kind}.", _IN_SECONDS)
    return seconds


def moment(metadata: dict[str, Any], field: str) -> float | None:
    """A field that holds one time, or None if it is absent."""
    if field not in metadata:
        return None
    seconds = as_seconds(metadata[field], field)
    if len(seconds) != 1:
        raise NoResultError(f"{field} must be one number of seconds from TimeZero.")
    return float(seconds[0])


def time_of_day(metadata: dict[str, Any]) -> float:
    """TimeZero in seconds since midnight, or NaN. DICOM writes it without colons."""
    stated = str(metadata.get("TimeZero")).strip()
    match = re.fullmatch(r"(?:.*[T ])?(\d\d?):?(\d\d):?(\d\d(?:\.\d*)?)Z?", stated)
    return float(np.dot([*map(float, match.groups())], [3600, 60, 1])) if match else math.nan


def read_timing(
    metadata: dict[str, Any], injection: float, half_life: float, count: int | None
) -> FrameTiming:
    """The sidecar's frames, in seconds since injection.

    Args:
        metadata: The merged sidecars, which have both `FRAME_FIELDS`.
        injection: In seconds from TimeZero.
        half_life: The nuclide's, in seconds; infinite if it is not known.
        count: How many frames the data have, if that is known.

    Raises:
        NoResultError: These cannot be the frames of a scan.
    """
    stated, duration = (as_seconds(metadata[field], field) for field in FRAME_FIELDS)
    start, count = stated - injection, count or len(stated)
    if not len(start) == len(duration) == count > 0:
        raise NoResultError(
            f"FrameTimesStart has {len(start)} values and FrameDuration has {len(duration)}, but "
            f"the data have {count} frames.",
            "Give one value of each for every frame.",
        )
    latest = limits.LATEST_START_SECONDS
    scannable = limits.LATEST_START_HALF_LIVES * half_life if math.isfinite(half_life) else 0
    like_time_zero = stated[0] > latest and abs(stated[0] - time_of_day(metadata)) < 60
    if like_time_zero or start[0] > max(latest, scannable):
        raise NoResultError(
            f"the first frame starts at {stated[0]:g} s. That looks like a time of day, or a "
            "negative time that wrapped at midnight.",
            _IN_SECONDS,
        )
    if count > MAX_FRAMES:
        raise NoResultError(f"{count} frames are more than the limit of {MAX_FRAMES}.")
    if len(early := np.flatnonzero(np.diff(start) <= 0)):
        order = "in reversed order" if len(early) == count - 1 else "out of order"
        raise NoResultError(
            f"FrameTimesStart is {order}: frame {early[0] + 2} does not start after frame "
            f"{early[0] + 1}.",
            "Sort the frames and their times together.",
        )
    if (duration <= 0).any():
        raise NoResultError(f"FrameDuration is not positive for frame {np.argmin(duration) + 1}.")
    _check_spacing(start, duration)
    span, dynamic = start[-1] + duration[-1] - start[0], limits.SHORTEST_DYNAMIC_SECONDS
    static = count <= 2 or start[0] > dynamic
    shortest = limits.SHORTEST_STATIC_SECONDS if static else dynamic
    if span > DAY or (span < shortest and half_life > dynamic):
        unit = "milliseconds" if span > DAY else "minutes"
        raise NoResultError(
            f"the scan lasts {span:g} s, so its times look like {unit}.", _IN_SECONDS
        )
    if start[-1] + duration[-1] <= 0:
        raise NoResultError("InjectionStart is after the last frame.", _IN_SECONDS)
    return FrameTiming(start, duration, half_life)


def _check_spacing(start: Floats, duration: Floats) -> None:
    """Refuse durations that are end times or in another unit, overlaps, and a pattern of gaps.

    A break in the scan leaves one gap, whereas a pattern means that the times are wrong.
    """
    steps = np.diff(start)
    gaps = steps - duration[:-1]
    clash = overlapping(start, duration)
    ends = np.allclose(duration[1:-1] - duration[:-2], steps[1:], atol=ROUNDING)
    if clash.any() and ends and len(start) > 2:
        raise NoResultError(
            "the values of FrameDuration look like end times.", "Subtract each frame's start."
        )
    factor = limits.OTHER_TIME_UNIT_FACTOR
    if len(start) > 2 and not 1 / factor < np.median(steps / duration[:-1]) < factor:
        raise NoResultError(
            "FrameTimesStart and FrameDuration are in different units, such as minutes and "
            "seconds.",
            "Give both in seconds.",
        )
    if clash.any():
        frame = np.argmax(clash)
        raise NoResultError(
            f"frames {frame + 1} and {frame + 2} overlap by {-gaps[frame]:g} s.",
            "Check FrameTimesStart and FrameDuration.",
        )
    if (gaps > 2 * ROUNDING).sum() > 1:
        for kind, share in (("middle", 0.5), ("end", 1.0)):
            if np.allclose(gaps, share * np.diff(duration), rtol=0.05, atol=ROUNDING):
                raise NoResultError(
                    f"FrameTimesStart seems to hold the {kind} of each frame.", "Give its start."
                )
    wide = gaps > limits.MOST_DEAD_TIME * duration[:-1]
    lasting = wide @ duration[:-1] > duration[:-1].sum() / 2
    if len(duration) >= limits.FEWEST_FRAMES_FOR_GAP_PATTERN and lasting and wide.mean() > 0.5:
        raise NoResultError(
            f"FrameTimesStart and FrameDuration disagree: a gap follows {wide.sum()} of the "
            f"{len(duration)} frames, {gaps[wide].sum():g} s in all. Some versions of dcm2niix "
            "write wrong starts.",
            "Check both against the scanner's protocol.",
        )
