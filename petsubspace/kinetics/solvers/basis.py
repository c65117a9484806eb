"""Convolve an input with decaying exponentials, and average the result over frames.

Any compartment model's tissue curve is a sum of such convolutions. They are the basis functions of
spectral analysis and of Jiao's basis pursuit, and the tables from which the compartment models and
SRTM2 read their curves.
"""

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Floats
from petsubspace.kinetics.curves import TimeActivity
from petsubspace.kinetics.timing import FrameTiming

# Under this much decay in one step, a series replaces a difference that would lose its digits.
SMALL_DECAY = 1e-4

# Per second: from a tracer that is all but trapped to one that clears in ten seconds.
RATES = np.geomspace(1e-5, 1e-1, 20)


def convolve(time: Floats, supply: Floats, rates: ArrayLike) -> Floats:
    """Solve ``level' = supply - rate * level``, from a level of zero at the first sample.

    The result is exact for a supply that is linear between samples, however fast the rate.

    Args:
        time: (samples,), in order and at any spacing. A time given twice makes a step.
        supply: (..., samples).
        rates: (..., k), per unit of ``time``. A rate of zero gives the supply's area.

    Returns:
        The levels, as (..., k, samples).

    >>> convolve(np.array([0.0, 1.0, 50.0]), np.ones(3), [0.0, 1.0]).round(3)
    array([[ 0.   ,  1.   , 50.   ],
           [ 0.   ,  0.632,  1.   ]])
    """
    span = np.diff(time, prepend=time[0])
    decay = np.asarray(rates, float)[..., None] * span
    small = np.abs(decay) < SMALL_DECAY
    lost, divisor = -np.expm1(-decay), np.where(small, 1, decay)
    # What is left, at a step's end, of a supply that is 1 throughout, or that rises from 0 to 1.
    rising = np.where(small, 1 / 2 - decay / 6, (1 - lost / divisor) / divisor)
    steady = 1 - rising * decay
    supply = np.asarray(supply, float)[..., None, :]
    before = np.roll(supply, 1, -1)
    return _accumulate(span * (before * steady + (supply - before) * rising), 1 - lost)


def _accumulate(gain: Floats, kept: Floats) -> Floats:
    """Turn ``gain`` into ``level[i] = kept[i] * level[i - 1] + gain[i]``, along the last axis.

    Steps are joined in pairs, so that Python loops over the logarithm of their number.
    """
    if gain.shape[-1] > 1:
        first, second = slice(0, -1, 2), slice(1, None, 2)
        joined = gain[..., second] + kept[..., second] * gain[..., first]
        gain[..., second] = _accumulate(joined, kept[..., first] * kept[..., second])
        gain[..., 2::2] += kept[..., 2::2] * gain[..., 1:-1:2]
    return gain


def reference_basis(reference: Floats, timing: FrameTiming) -> Floats:
    """Jiao's basis (frames, 1 + rates), from a ``reference`` curve (frames,) over ``timing``.

    The first column is the reference curve itself.
    """
    return np.column_stack([reference, fed_by_tissue(reference, timing, RATES).T])


def spectral_basis(plasma: TimeActivity, timing: FrameTiming) -> Floats:
    """The basis (frames, 1 + rates) of spectral analysis over ``timing``; ``plasma`` is first."""
    return np.column_stack([frame_means(plasma, timing), fed_by(plasma, timing, RATES).T])


def frame_means(curve: TimeActivity, timing: FrameTiming) -> Floats:
    """The mean (frames,) of a sampled ``curve`` over each frame of ``timing``, in its unit."""
    return (curve.integral(timing.end) - curve.integral(timing.start)) / timing.duration


def fed_by(curve: TimeActivity, timing: FrameTiming, rates: Floats) -> Floats:
    """Convolve a sampled curve with ``exp(-rate * t)``, and average it over each frame.

    Args:
        curve: Sampled at seconds since injection.
        timing: The frames.
        rates: (rates,), in 1/s, and positive.

    Returns:
        (rates, frames), in the curve's unit times seconds.
    """
    edges = np.array([timing.start, timing.end])
    time = np.union1d(edges, curve.time[curve.time < timing.end[-1]])
    supply = np.interp(time, curve.time, curve.activity, left=0)
    levels = convolve(time, supply, np.append(0, rates))[:, np.searchsorted(time, edges)]
    # What came in during a frame and is not there at its end was washed out, at rate times level.
    gains = levels[:, 1] - levels[:, 0]
    return (gains[0] - gains[1:]) / np.outer(rates, timing.duration)


def fed_by_tissue(tissue: Floats, timing: FrameTiming, rates: Floats) -> Floats:
    """As `fed_by`, for a curve that is known by its frame means (frames,).

    It is taken as constant within a frame, which keeps each frame's area, and as a straight line
    across a gap and up from the injection.
    """
    inset = timing.duration * 1e-6
    knots = np.column_stack([timing.start + inset, timing.end - inset]).ravel()
    values = np.repeat(tissue, 2)
    if timing.start[0] > 0:
        knots, values = np.r_[0, knots], np.r_[0, values]
    return fed_by(TimeActivity(np.maximum.accumulate(knots), values), timing, rates)
