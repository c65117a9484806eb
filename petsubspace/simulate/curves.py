"""Plasma and tissue curves. Time is in seconds; rate constants are per minute, as published."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Floats
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.kinetics.timing import FrameTiming

CARBON_11_HALF_LIFE = 1221.8

JIAO_FRAMES = FrameTiming.from_durations(
    np.repeat([15, 60, 120, 300, 600], [8, 3, 5, 5, 5]), CARBON_11_HALF_LIFE
)
QIU_FRAMES = FrameTiming.from_durations(
    np.repeat([15, 60, 120, 300, 600, 1200], [4, 3, 3, 3, 3, 2]), CARBON_11_HALF_LIFE
)


def fine_time(timing: FrameTiming, step: float = 1.0) -> Floats:
    """Seconds (samples,), ``step`` apart, from the injection to the end of ``timing``."""
    return np.arange(0, timing.end[-1] + step, step)


@dataclass(frozen=True)
class FengInput:
    """Feng's bolus curve, followed by a constant infusion if ``k_bol`` (minutes) is finite."""

    slope: float = 250.0
    amplitudes: tuple[float, float] = (4.0, 1.5)
    rates: tuple[float, float, float] = (2.5, 0.15, 0.015)
    delay: float = 15.0
    k_bol: float = np.inf

    def __call__(self, time: Floats) -> Floats:
        minutes = np.maximum(time - self.delay, 0) / 60
        peak, middle, tail = np.exp(-np.outer(self.rates, minutes))
        bolus = self.slope * minutes * peak
        bolus += self.amplitudes[0] * (middle - peak) + self.amplitudes[1] * (tail - peak)
        return bolus + convolve(minutes, bolus, [0])[0] / self.k_bol


@dataclass(frozen=True)
class Tissue:
    """A two-tissue compartment model: one tissue if k3 is 0, irreversible if only k4 is."""

    k1: float
    k2: float
    k3: float = 0.0
    k4: float = 0.0

    @property
    def v_t(self) -> float:
        if not self.k3:
            return self.k1 / self.k2
        return self.k1 / self.k2 * (1 + self.k3 / self.k4) if self.k4 else np.inf

    def curve(self, time: Floats, plasma: Floats) -> Floats:
        """The tissue's activity at each ``time``, fed by ``plasma`` at those times."""
        if not self.k3:
            return self.k1 * convolve(time / 60, plasma, [self.k2])[0]
        slow, fast = np.sort(np.roots([1, -(self.k2 + self.k3 + self.k4), self.k2 * self.k4]))
        slow_share = (self.k3 + self.k4 - slow) / (fast - slow)
        shares = np.array([slow_share, 1 - slow_share])
        return self.k1 * shares @ convolve(time / 60, plasma, [slow, fast])


def add_noise(
    curves: ArrayLike, timing: FrameTiming, level: float, rng: np.random.Generator
) -> Floats:
    """Curves with the noise of Qiu's eq. 17.

    Args:
        curves: (n, frames), decay corrected, in any unit.
        timing: The frames, in seconds since injection.
        level: The noise's root sum of squares, as a share of each curve's.
        rng: Draws the noise.
    """
    clean = np.asarray(curves, float)
    variance = np.maximum(clean, 0) / timing.weights
    variance *= level**2 * (clean**2).sum(-1, keepdims=True) / variance.sum(-1, keepdims=True)
    return clean + np.sqrt(variance) * rng.standard_normal(clean.shape)
