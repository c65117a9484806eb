"""Blood curves: sampled activity, parent tracer in plasma, and whole blood from the image.

Sampled curves have their own times and are linear between samples. The image-derived curve has one
value for each PET frame.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from petsubspace.arrays import Floats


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
        time = np.union1d(self.time, moments)
        activity = np.interp(time, self.time, self.activity, left=0)
        slices = np.diff(time) * (activity[1:] + activity[:-1]) / 2
        return np.interp(moments, time, np.r_[0, np.cumsum(slices)])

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
