"""Select the curves that look like brain tissue, and summarise how fast they clear."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.timing import FrameTiming

# The early, middle and late parts of a scan, as fractions of it.
PHASES = np.array([0.1, 0.3, 0.7, 1.0])
# The cosine to the median curve, below which a curve is noise, a spike or a vessel.
MIN_LIKENESS = 0.4
EXTREME_SHARE = 0.2  # of the brain, for the tissue that clears first or last


@dataclass(frozen=True, eq=False)
class Tissues:
    """The distinct, complete curves of a brain that look like tissue, in a fixed order.

    Attributes:
        curves: (n, frames), decay corrected, in any unit.
        timing: The frames, in seconds since injection.
        volumes: (n,), in any unit.
    """

    curves: Floats
    timing: FrameTiming
    volumes: Floats

    @classmethod
    def among(cls, curves: Floats, timing: FrameTiming, volumes: Floats) -> Self:
        """Select them from any ``curves``. The arguments are as the attributes.

        A curve is dropped if it is empty, has a missing frame, repeats another, or has a shape far
        from the median curve's.
        """
        seen = np.where(np.isfinite(curves).all(1, keepdims=True), curves, 0)
        active = (seen @ timing.duration > 0) & (seen @ timing.late_duration > 0)
        kept = active & (volumes > 0) & np.isfinite(volumes)
        distinct, index = np.unique(curves[kept], axis=0, return_inverse=True)
        sizes = np.zeros(len(distinct))
        np.maximum.at(sizes, index.ravel(), volumes[kept])
        if len(distinct) < 3:  # too few to tell which is odd
            return cls(distinct, timing, sizes)
        directions = distinct * np.sqrt(timing.duration)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        typical = np.median(directions, 0)
        alike = directions @ typical >= MIN_LIKENESS * np.linalg.norm(typical)
        return cls(distinct[alike], timing, sizes[alike])

    @property
    def mean(self) -> Floats:
        """The brain's curve (frames,)."""
        return np.average(self.curves, 0, self.volumes)

    @property
    def has_contrast(self) -> bool:
        """Whether two of the curves are not multiples of each other."""
        directions = self.curves / np.linalg.norm(self.curves, axis=1, keepdims=True)
        return bool(np.ptp(directions, axis=0).max() > 1e-6)

    @cached_property
    def extremes(self) -> Floats:
        """Mean curves (3, frames): of the tissue that clears first, the brain, and the last.

        Small regions count by the root of their volume, since they hold most of the contrast.
        """
        early, _, late = _phase_means(self.curves, self.timing).T
        order = np.argsort(np.arctan2(late, early))
        shares = np.sqrt(self.volumes[order]) / np.sqrt(self.volumes).sum()
        before = np.cumsum(shares) - shares
        first = np.clip(EXTREME_SHARE - before, 0, shares)
        last = np.clip(before + shares - (1 - EXTREME_SHARE), 0, shares)
        return np.array([np.average(self.curves[order], 0, part) for part in (first, shares, last)])


def retention(curves: Floats, timing: FrameTiming) -> Floats:
    """The ratio (n,) of each curve's mean in the last 30% of the scan to that from 30% to 70%."""
    _, middle, late = _phase_means(curves, timing).T
    return late / np.maximum(middle, np.finfo(float).eps * np.abs(late))


def log_slope(curve: Floats, timing: FrameTiming, since: float, until: float = 1.0) -> float:
    """The slope of log activity against log time.

    Args:
        curve: (frames,), in any unit.
        timing: The frames, in seconds since injection.
        since: The share of the scan from which it is taken.
        until: The share up to which it is.
    """
    moments = np.minimum(timing.end[-1] * np.linspace(since, until, 20), timing.mid[-1])
    level = np.interp(moments, timing.mid, np.log(np.maximum(curve, 1e-6 * np.abs(curve).max())))
    return float(np.polyfit(np.log(moments), level, 1)[0]) if np.ptp(moments) else 0.0


def _phase_means(curves: Floats, timing: FrameTiming) -> Floats:
    """Each curve's mean over the early, middle and late parts of the scan, as (n, 3)."""
    moments = timing.end[-1] * np.linspace(PHASES[:-1], PHASES[1:], 20, axis=1)
    position = np.interp(moments, timing.mid, np.arange(len(timing)))
    shares = np.maximum(1 - np.abs(position - np.arange(len(timing))[:, None, None]), 0)
    return curves @ shares.mean(-1)
