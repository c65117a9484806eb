"""The frame schedule, and all that follows from it alone.

`FrameTiming` integrates curves, averages them over frames, and gives the frames' weights and decay
factors. The functions choose t*, the time from which the graphical models fit, and estimate the
error that a late start or a break in the scan adds to V_T.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.kinetics.quality import limits

ROUNDING = 1.0  # seconds: sidecars often give times in whole seconds

MIN_FITTED_FRAMES = 4  # two more than MA1 has parameters
# Real tissue releases some tracer slowly, so V_T creeps up with t*. From this share of the scan on
# it is within 5% of its value from mid-scan, and a later start would only add noise.
AUTO_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class FrameTiming:
    """Frame starts and durations in seconds since injection, and the nuclide's half-life.

    A frame's value is the mean of the decay-corrected activity over the frame. The half-life
    only weights frames; leave it infinite if it is unknown.

    >>> timing = FrameTiming.from_durations([60, 60, 120])
    >>> timing.mid
    array([ 30.,  90., 180.])
    >>> timing.integrate([1.0, 2.0, 2.0])
    array([ 30., 120., 300.])
    """

    start: Floats
    duration: Floats
    half_life: float = math.inf

    def __post_init__(self) -> None:
        start, duration = np.array(self.start, float), np.array(self.duration, float)
        if start.ndim != 1 or start.shape != duration.shape:
            raise ValueError("start and duration must be lists of one length")
        if not (np.isfinite(start + duration).all() and (duration > 0).all()):
            raise ValueError("frame times must be finite, and durations positive")
        if (np.diff(start) <= 0).any():
            raise ValueError("frames must be in order of time")
        if overlapping(start, duration).any():
            raise ValueError("frames must not overlap")
        object.__setattr__(self, "start", start)
        object.__setattr__(self, "duration", duration)

    @classmethod
    def from_durations(cls, duration: ArrayLike, half_life: float = math.inf) -> Self:
        """Frames from the injection on. ``duration`` (frames,) and ``half_life`` are in s."""
        duration = np.asarray(duration, float)
        return cls(np.cumsum(duration) - duration, duration, half_life)

    @classmethod
    def join(cls, runs: Sequence[Self]) -> Self:
        """The frames of ``runs`` that share a clock, given in order of time."""
        start, duration = np.hstack([[run.start, run.duration] for run in runs])
        return cls(start, duration, runs[0].half_life)

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, frames: slice | Bools | Ints) -> Self:
        return type(self)(self.start[frames], self.duration[frames], self.half_life)

    @property
    def end(self) -> Floats:
        return self.start + self.duration

    @property
    def mid(self) -> Floats:
        return self.start + self.duration / 2

    @property
    def gaps(self) -> Floats:
        """Seconds between the end of each frame and the start of the next."""
        return np.maximum(self.start[1:] - self.end[:-1], 0)

    @property
    def late_duration(self) -> Floats:
        """Each frame's duration if it ends in the second half of the scan, and else zero."""
        return self.duration * (self.end > self.end[-1] / 2)

    @property
    def decay_rate(self) -> float:
        return math.log(2) / self.half_life

    @property
    def weights(self) -> Floats:
        """Each frame's precision at equal activity (Qiu's eq. 17), with a mean of 1."""
        precision = self.duration * np.exp(-self.decay_rate * self.mid)
        return precision / precision.mean()

    @cached_property
    def integration_matrix(self) -> Floats:
        """M such that ``M @ curve`` is the curve's area from injection to each mid-frame.

        Frames count by their duration. A gap is bridged by the line between its neighbours,
        and the time before a late first frame by a line from zero.
        """
        matrix = np.tril(np.tile(self.duration, (len(self), 1))) - np.diag(self.duration / 2)
        matrix[:, 0] += max(self.start[0], 0) ** 2 / (2 * max(self.mid[0], 1e-9))
        for before in np.flatnonzero(self.gaps):
            gap = self.gaps[before]
            share = (self.duration[before] + gap) / 2 / (self.mid[before + 1] - self.mid[before])
            matrix[before + 1 :, before] += gap * (1 - share)
            matrix[before + 1 :, before + 1] += gap * share
        return matrix

    def integrate(self, curves: ArrayLike) -> Floats:
        """The area of ``curves`` (..., frames) up to each mid-frame, in their unit times s."""
        return np.asarray(curves) @ self.integration_matrix.T

    def average(self, time: Floats, curves: Floats, delay: float | Floats = 0.0) -> Floats:
        """Frame means of ``curves`` (..., samples), finely sampled at ``time`` in seconds.

        The curves arrive ``delay`` seconds later. Several delays give (..., delays, frames).
        """
        slices = np.diff(time) * (curves[..., 1:] + curves[..., :-1]) / 2
        area = np.concatenate([np.zeros_like(curves[..., :1]), slices.cumsum(-1)], -1)

        def area_at(moments: Floats) -> Floats:
            position = np.interp(moments - np.expand_dims(delay, -1), time, np.arange(len(time)))
            left = np.minimum(position.astype(int), len(time) - 2)
            return area[..., left] + (position - left) * slices[..., left]

        return (area_at(self.end) - area_at(self.start)) / self.duration

    def decay_factors(self) -> Floats:
        """What each frame is multiplied by to correct it for decay since the injection."""
        if not self.decay_rate:
            return np.ones(len(self))
        decayed = self.decay_rate * self.duration
        return np.exp(self.decay_rate * self.start) * decayed / -np.expm1(-decayed)


def overlapping(start: Floats, duration: Floats) -> Bools:
    """Which frames (frames - 1,) run into the next by more than rounding explains.

    ``start`` and ``duration`` are (frames,), in seconds.
    """
    return duration[:-1] - np.diff(start) > np.minimum(ROUNDING, duration[:-1] / 2)


def auto_t_star(timing: FrameTiming) -> float:
    """t* in seconds: the start of the frame of ``timing`` that begins nearest to 40% of it.

    It is never after mid-scan, and leaves four frames. It is rounded down to the minute where
    that picks the same frames, so that schedules which differ by seconds share it.

    >>> auto_t_star(FrameTiming.from_durations([20] + [300] * 18))
    2100.0
    """
    allowed = timing.start[timing.start <= latest_t_star(timing)]
    first = int(np.abs(allowed - AUTO_SHARE * timing.end[-1]).argmin())
    rounded = (allowed[first] + ROUNDING) // 60 * 60
    return float(rounded if first_frame_at(rounded, timing) == first else allowed[first])


def latest_t_star(timing: FrameTiming) -> float:
    """The last start in ``timing``, in seconds, that leaves enough frames and half the scan."""
    by_mid_scan = int(np.searchsorted(timing.start, timing.end[-1] / 2, "right")) - 1
    return float(timing.start[max(min(by_mid_scan, len(timing) - MIN_FITTED_FRAMES), 0)])


def first_frame_at(t_star: float, timing: FrameTiming) -> int:
    """The first frame of ``timing`` from ``t_star`` seconds on, give or take their rounding."""
    return int(np.searchsorted(timing.start, t_star - ROUNDING))


def first_fitted_frame(timing: FrameTiming, t_star: float | None = None) -> int:
    """The first frame of ``timing`` in a fit from ``t_star`` seconds, or from the automatic t*.

    Raises:
        NoResultError: Too few frames are left.
    """
    t_star = auto_t_star(timing) if t_star is None else t_star
    first = first_frame_at(t_star, timing)
    if len(timing) - first < MIN_FITTED_FRAMES:
        raise NoResultError(
            f"The fit needs {MIN_FITTED_FRAMES} frames after t* ({t_star / 60:g} min), "
            f"and the scan has {len(timing) - first}."
        )
    return first


def unseen_error(curves: Floats, timing: FrameTiming) -> Floats:
    """The relative standard error of V_T that comes from a late start and from gaps in the scan.

    The area under a curve is interpolated across the times that were not recorded. A share of the
    interpolated area is counted as its error.

    Args:
        curves: (..., frames), decay corrected, in any unit.
        timing: The frames, in seconds since injection.

    Returns:
        Fractions (...), which are 0 for a scan that is unbroken from the injection on.
    """
    # Curves follow powers of time, so a straight line errs by the square of a gap in log time.
    length = np.diff(np.log(np.maximum(timing.mid, timing.duration / 2)))
    beside = np.r_[0, limits.ERROR_OF_BREAK * timing.gaps * length**2, 0]
    doubted = (beside[:-1] + beside[1:]) / 2
    doubted[0] += limits.ERROR_OF_LATE_START * max(timing.start[0], 0) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.abs(curves @ doubted / (curves @ timing.duration))
