"""Kinetic bases: an input curve convolved with exponentials, and averaged over frames."""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.timing import FrameTiming

# Per second: from a tracer that is all but trapped to one that clears in ten seconds.
RATES = np.geomspace(1e-5, 1e-1, 20)

_STEP = 1.0  # s


def reference_basis(reference: Floats, timing: FrameTiming) -> Floats:
    """Jiao's basis (frames, 1 + rates) from a reference tissue's frame means.

    The first column is the reference curve itself. It is taken as constant within a frame, which
    keeps each frame's area, and as a straight line across a gap and up from the injection.
    """
    time = _fine_time(timing)
    inset = timing.duration * 1e-6
    knots = np.column_stack([timing.start + inset, timing.end - inset]).ravel()
    values = np.repeat(reference, 2)
    if timing.start[0] > 0:
        knots, values = np.r_[0, knots], np.r_[0, values]
    curve = Plasma(np.maximum.accumulate(knots), values)
    return np.column_stack([reference, timing.average(time, _convolved(curve, time)).T])


def spectral_basis(plasma: Plasma, timing: FrameTiming) -> Floats:
    """The basis (frames, 1 + rates) of spectral analysis. The first column is the plasma."""
    time = _fine_time(timing)
    blood = (plasma.integral(timing.end) - plasma.integral(timing.start)) / timing.duration
    return np.column_stack([blood, timing.average(time, _convolved(plasma, time)).T])


def _fine_time(timing: FrameTiming) -> Floats:
    return np.arange(min(timing.start[0], 0), timing.end[-1] + _STEP, _STEP)


def _convolved(curve: Plasma, time: Floats) -> Floats:
    """Exact for a curve that is constant over each step, as (rates, samples)."""
    areas = np.diff(curve.integral(time))
    kept = np.exp(-RATES * _STEP)
    lags = kept[:, None] ** np.arange(len(areas)) * ((1 - kept) / (RATES * _STEP))[:, None]
    size = 1 << (2 * len(areas)).bit_length()
    result = np.fft.irfft(np.fft.rfft(lags, size) * np.fft.rfft(areas, size))
    return np.pad(result[:, : len(areas)], ((0, 0), (1, 0)))
