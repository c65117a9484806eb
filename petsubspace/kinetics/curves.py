"""Time-activity curves: of regions or voxels with their frames, and of blood.

Sampled blood has its own times and is linear between samples. Blood from the image has one
value for each PET frame.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.timing import ROUNDING, FrameTiming


@dataclass(frozen=True, eq=False)
class Noise:
    """How to estimate the noise of curves. By default a fit estimates it from its residuals.

    Attributes:
        of_voxels: Whether the curves are a chunk of an image's voxels.
        variance: For denoised voxels, whose residuals no longer show their error: the variance
            (n,) of a function of each curve, from its gradient (n, frames).
        typical: With ``variance``, the mean curve (frames,) of the brain that they are part of.
    """

    of_voxels: bool = False
    variance: Callable[[Floats], Floats] | None = None
    typical: Floats | None = None


@dataclass(frozen=True, eq=False)
class Curves:
    """Decay-corrected activity, its timing, and the frames that fits may use.

    Attributes:
        values: (n, frames), in any unit. A row is a region or a voxel.
        timing: The frames, in seconds since injection.
        usable: (frames,). A frame that is False stays out of every fit, and integrals bridge it.
        noise: The noise model. It describes exactly these rows and frames, so `without`, `used`
            and `rows` drop it.

    >>> curves = Curves.of([[1.0, 99.0, 1.0]], FrameTiming.from_durations([60, 60, 60]))
    >>> curves.without([False, True, False]).used().area
    array([[ 30., 150.]])
    """

    values: Floats
    timing: FrameTiming
    usable: Bools
    noise: Noise = Noise()

    def __post_init__(self) -> None:
        shape, frames = self.values.shape, len(self.timing)
        if not shape[1:] == self.usable.shape == (frames,):
            raise ValueError(f"Curves of shape {shape} are not rows of {frames} frames.")

    @classmethod
    def of(cls, values: Floats, timing: FrameTiming) -> Self:
        """Make curves from ``values`` (n, frames) or (frames,).

        Frames that end before the injection are marked as not usable.
        """
        return cls(np.atleast_2d(np.asarray(values, float)), timing, timing.end > 0)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def area(self) -> Floats:
        """The area under each curve from the injection to each mid-frame, as (n, frames).

        Unusable frames are integrated too, so call `used` first to leave them out.
        """
        return self.timing.integrate(self.values)

    def window(self, start: float = -np.inf, end: float = np.inf) -> Bools:
        """The usable frames (frames,) from ``start`` to ``end`` seconds, give or take rounding."""
        inside = (self.timing.start >= start - ROUNDING) & (self.timing.end <= end + ROUNDING)
        return self.usable & inside

    def without(self, frames: Bools) -> "Curves":
        """The same curves, with the ``frames`` of a mask (frames,) no longer usable."""
        return Curves(self.values, self.timing, self.usable & ~np.asarray(frames))

    def used(self, end: float = np.inf) -> "Curves":
        """Only the usable frames that end by ``end`` seconds. What is left out becomes a gap."""
        kept = self.window(end=end)
        if kept.all():
            return self
        return Curves(self.values[:, kept], self.timing[kept], self.usable[kept])

    def rows(self, chosen: np.ndarray) -> "Curves":
        """The curves that are ``chosen``, by a mask (n,) or by their indices."""
        return Curves(self.values[chosen], self.timing, self.usable)


@dataclass(frozen=True, eq=False)
class TimeActivity:
    """A curve of straight lines between samples, such as that of whole blood.

    Attributes:
        time: (samples,), rising, in seconds since injection.
        activity: (samples,), in the unit of the tissue curves.
    """

    time: Floats
    activity: Floats

    def integral(self, moments: Floats) -> Floats:
        """The area from the first sample to each of ``moments`` (s), in activity times seconds."""
        time, level = self.time, self.activity
        twice = np.append(0, np.cumsum(np.diff(time) * (level[1:] + level[:-1])))
        last = np.maximum(np.searchsorted(time, moments) - 1, 0)
        rest = np.maximum(moments - time[last], 0) * (level[last] + np.interp(moments, time, level))
        return (twice[last] + rest) / 2

    def delayed(self, seconds: float) -> Self:
        """Shift the curve later by ``seconds``."""
        return replace(self, time=self.time + seconds)


@dataclass(frozen=True, eq=False)
class Plasma(TimeActivity):
    """Unchanged tracer in arterial plasma.

    Attributes:
        errors: (modes, samples), if they are known: independent ways in which ``activity`` may
            be off, each by one standard error.
    """

    errors: Floats | None = None


@dataclass(frozen=True, eq=False)
class ImageBlood:
    """Whole-blood activity, measured in the image's vessels.

    Arrays are (frames,), in the image's unit, and NaN where a frame did not see the vessels.

    Attributes:
        activity: Each frame's mean, decay corrected. Noise can make it negative.
        standard_error: Each frame's own error, from the scatter between vessels.
        scale_error: The relative SD of a factor that all frames share.
        spill_in: The change of the curve for one SD of the spill-in, which all frames share too.
    """

    activity: Floats
    standard_error: Floats
    scale_error: float
    spill_in: Floats

    def area_error(self, duration: Floats) -> float:
        """The relative standard error of the area under the curve.

        ``duration`` (frames,) is the number of seconds that each frame contributes, and 0 for a
        frame that is left out.
        """
        used = duration > 0
        seconds, area = duration[used], duration[used] @ self.activity[used]
        noise = (seconds * self.standard_error[used]) @ (seconds * self.standard_error[used])
        spill_in = seconds @ self.spill_in[used]
        return float((self.scale_error**2 + (noise + spill_in**2) / area**2) ** 0.5)
