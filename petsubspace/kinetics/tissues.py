"""Select the curves that look like brain tissue, and summarise how fast they clear."""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.timing import FrameTiming

# The early, middle and late parts of a scan, as fractions of it.
PHASES = np.array([0.1, 0.3, 0.7, 1.0])
# The cosine to the median curve, below which a curve is noise, a spike or a vessel.
MIN_LIKENESS = 0.4
EXTREME_SHARE = 0.2  # of the brain, for the tissue that clears first or last


def usable(curves: Floats, timing: FrameTiming, volumes: Floats) -> tuple[Floats, Floats]:
    """Select the distinct, complete curves that look like tissue, in a fixed order.

    A curve is dropped if it is empty, has a missing frame, repeats another, or has a shape far from
    the median curve's.

    Args:
        curves: (n, frames), decay corrected, in any unit.
        timing: The frames, in seconds since injection.
        volumes: (n,), in any unit.

    Returns:
        The m curves (m, frames) that are kept, and their volumes (m,).
    """
    seen = np.where(np.isfinite(curves).all(1, keepdims=True), curves, 0)
    late = timing.late_duration
    kept = (seen @ timing.duration > 0) & (seen @ late > 0) & (volumes > 0) & np.isfinite(volumes)
    distinct, index = np.unique(curves[kept], axis=0, return_inverse=True)
    sizes = np.zeros(len(distinct))
    np.maximum.at(sizes, index.ravel(), volumes[kept])
    if len(distinct) < 3:  # too few to tell which is odd
        return distinct, sizes
    directions = distinct * np.sqrt(timing.duration)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    typical = np.median(directions, 0)
    alike = directions @ typical >= MIN_LIKENESS * np.linalg.norm(typical)
    return distinct[alike], sizes[alike]


def has_contrast(curves: Floats) -> bool:
    """Whether two of the ``curves`` (n, frames) are not multiples of each other."""
    directions = curves / np.linalg.norm(curves, axis=1, keepdims=True)
    return bool(np.ptp(directions, axis=0).max() > 1e-6)


def extremes(curves: Floats, timing: FrameTiming, volumes: Floats) -> Floats:
    """The mean curves of the tissue that clears first, of the brain, and of that which clears last.

    The arguments are as in `usable`, and the result is (3, frames).

    Small regions count by the root of their volume, since they hold most of the contrast.
    """
    early, _, late = _phase_means(curves, timing).T
    order = np.argsort(np.arctan2(late, early))
    shares = np.sqrt(volumes[order]) / np.sqrt(volumes).sum()
    before = np.cumsum(shares) - shares
    first = np.clip(EXTREME_SHARE - before, 0, shares)
    last = np.clip(before + shares - (1 - EXTREME_SHARE), 0, shares)
    return np.array([np.average(curves[order], 0, part) for part in (first, shares, last)])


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
