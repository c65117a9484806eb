"""Values measured in blood at some times, and a curve through them."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from petsubspace.arrays import Floats


class Samples(NamedTuple):
    """Activities, ratios or fractions (samples,), at rising times in seconds since injection."""

    time: Floats
    value: Floats

    @classmethod
    def merged(cls, time: Floats, values: Floats) -> "Samples":
        """Sort ``values`` (rows,) by ``time`` (s), drop NaN, and average those of one time."""
        measured = np.isfinite(time + values)
        moments, which = np.unique(time[measured], return_inverse=True)
        return cls(moments, np.bincount(which, values[measured]) / np.bincount(which))

    def late_fall(self) -> float:
        """The rate (1/s) at which the values fall in their last half, or NaN if it has too few."""
        time, value = self.time[self.value > 0], self.value[self.value > 0]
        if len(time) < 2 or time[0] > 0.75 * time[-1] or time[-1] <= 0:
            return np.nan
        late = np.linspace(max(time[-1] / 2, time[0]), time[-1], 50)
        return float(-np.polyfit(late, np.interp(late, time, np.log(value)), 1)[0])

    def through(self, moments: Floats) -> Floats:
        """Interpolate at ``moments`` (s) by a monotone cubic, and extrapolate by `late_fall`."""
        if len(self.time) == 1:
            return np.full(len(moments), self.value[0])
        inside = PchipInterpolator(*self)(np.clip(moments, self.time[0], self.time[-1]))
        beyond = np.maximum(moments - self.time[-1], 0)
        return inside * np.exp(-np.fmax(self.late_fall(), 0) * beyond)
