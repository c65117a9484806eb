"""A plasma curve as an early area and a tail.

The peak differs with every injection, and only its area matters to V_T and Ki. The tail is the log
of the plasma over that area, at every minute after it. ``logs`` (..., 1 + minutes) hold the log of
the early area and then the tail. Times are seconds since injection.
"""

import numpy as np

from petsubspace.arrays import Floats

EARLY_SECONDS = 300.0
STEP = 60.0
# Correlation lengths, as ratios of times: of differences between people, and of sampling errors.
SMOOTH_FACTOR, ROUGH_FACTOR = 3.0, 1.35


def tail_times(end: float) -> Floats:
    """The time of each minute of a tail, up to the last that ``end`` rounds to."""
    return np.arange(EARLY_SECONDS, end + STEP / 2, STEP)


def activity(logs: Floats, moments: Floats) -> Floats:
    """The plasma of ``logs`` at ``moments`` after the early area, as (..., moments)."""
    return np.exp(logs[..., :1] + logs[..., 1:] @ _interpolation(moments, logs))


def area(logs: Floats, moments: Floats) -> Floats:
    """The plasma's area up to ``moments``, as (..., moments). It rises linearly until the tail."""
    plasma = np.exp(logs[..., 1:])
    areas = 1 + STEP * (plasma.cumsum(-1) - (plasma + plasma[..., :1]) / 2)
    beyond = np.maximum(moments - EARLY_SECONDS - STEP * (plasma.shape[-1] - 1), 0)
    areas = areas @ _interpolation(moments, logs) + plasma[..., -1:] * beyond
    return np.exp(logs[..., :1]) * areas * np.clip(moments / EARLY_SECONDS, 0, 1)


def covariance(spreads: Floats, times: Floats) -> Floats:
    """The covariance of the tail at ``times``, between scans.

    ``spreads`` (3,) are the standard deviations of a constant, a smooth and a rough component.
    """
    apart = np.abs(np.log(times[:, None] / times))
    smooth = np.exp(-0.5 * (apart / np.log(SMOOTH_FACTOR)) ** 2)
    return np.tensordot(spreads**2, [apart**0, smooth, np.exp(-apart / np.log(ROUGH_FACTOR))], 1)


def extended(tail: Floats, minutes: int) -> Floats:
    """Cut a ``tail`` to ``minutes`` values, or extrapolate it by the power law of its last half."""
    log_times = np.log(EARLY_SECONDS + STEP * np.arange(max(minutes, len(tail))))
    late = slice(len(tail) // 2, len(tail))
    slope = np.polyfit(log_times[late], tail[late], 1)[0]
    beyond = tail[-1] + slope * (log_times[len(tail) :] - log_times[len(tail) - 1])
    return np.concatenate([tail, beyond])[:minutes]


def _interpolation(moments: Floats, logs: Floats) -> Floats:
    """The matrix (minutes, moments) that interpolates a tail linearly at ``moments``."""
    minutes = logs.shape[-1] - 1
    position = np.clip((moments - EARLY_SECONDS) / STEP, 0, minutes - 1)
    return np.maximum(1 - np.abs(position - np.arange(minutes)[:, None]), 0)
