"""A wide family of reversible tracers, plasma inputs and scans, with the faults of real curves.

It is the robust estimator's prior: what is drawn here is what that estimator believes possible.
The ranges span those of the brain tracers in common use, and describe no single one of them.
Inside this module time is in minutes, as rate constants are published.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.random import Generator
from scipy.integrate import cumulative_trapezoid

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE

FLUORINE_18_HALF_LIFE = 6586.2
TISSUES = 8
WHITE = 0  # the first tissue is white matter, and the others are grey
STEPS = 120
ONE_TISSUE_K4 = 1e3  # binding this quick cannot be told from free tracer


@dataclass(frozen=True, eq=False)
class Cohort:
    """Scans of different tracers that share a frame schedule and a number of curves."""

    timing: FrameTiming
    curves: Floats  # (scans, n, frames), as measured
    clean: Floats  # the same without noise, motion or spill-in
    volumes: Floats  # (scans, n): the size of each region
    v_t: Floats  # (scans, n)
    time: Floats  # (steps,), seconds
    plasma: Floats  # (scans, steps): parent tracer
    infused: Bools  # (scans,)
    k4: Floats  # (scans,): the tracer's typical rate of release, per minute

    @property
    def plasma_area(self) -> Floats:
        return cumulative_trapezoid(self.plasma, self.time, initial=0)


def draw_cohort(scans: int, rng: Generator, timing: FrameTiming | None = None) -> Cohort:
    """Draw ``scans`` scans, on ``timing`` or else on a schedule that is drawn too."""
    timing = draw_schedule(rng) if timing is None else timing
    time = timing.end[-1] / 60 * np.linspace(0, 1, STEPS) ** 2.5
    infused = rng.random(scans) < 0.12
    plasma, metabolites = _draw_plasma(time, infused, rng)
    blood = (plasma + metabolites) * rng.lognormal(-0.15, 0.2, (scans, 1))
    k4 = np.where(rng.random(scans) < 0.8, rng.lognormal(np.log(0.07), 0.85, scans), ONE_TISSUE_K4)
    tissues, v_t = _draw_tissues(time, plasma, metabolites, k4[:, None], rng)
    vessels = rng.lognormal(np.log(0.04), 0.3, (scans, 1)) * _vary(rng, v_t.shape, 0.3)
    tissues = (1 - vessels[..., None]) * tissues + vessels[..., None] * blood[:, None]
    mixing, volumes = _draw_regions(scans, rng)
    clean = mixing @ timing.average(time * 60, tissues)
    outside = _washed_out(time, blood, rng.uniform(0, 0.05, (scans, 1)))
    outside = timing.average(time * 60, np.concatenate([outside, blood[:, None]], 1))
    curves = _spoil(clean, outside, timing, volumes, rng)
    v_t = np.einsum("snt,st->sn", mixing, (1 - vessels) * v_t)
    volumes = np.where(rng.random((scans, 1)) < 0.3, 1.0, volumes)  # tables may lack them
    return Cohort(timing, curves, clean, volumes, v_t, time * 60, plasma, infused, k4)


def with_drug(cohort: Cohort, rng: Generator) -> Floats:
    """The cohort's curves if a drug, given in mid-scan, freed part of the bound tracer."""
    one, timing = (len(cohort.curves), 1, 1), cohort.timing
    since = np.maximum(timing.mid - rng.uniform(0.25, 0.75, one) * timing.end[-1], 0) / 60
    free = rng.uniform(0.4, 1, one) * (cohort.v_t.min(1, keepdims=True) / cohort.v_t)[..., None]
    freed = rng.uniform(0.3, 1, one) * -np.expm1(-since / _log_uniform(rng, 4, 40, one))
    return cohort.curves * (1 - (1 - free) * freed)


def draw_schedule(rng: Generator) -> FrameTiming:
    """Frames that lengthen with time, over 30 min to 3 h and mostly one to two hours."""
    length = 60 * np.clip(rng.lognormal(np.log(88), 0.3), 30, 180)
    growth, longest = rng.uniform(0.15, 0.5), rng.choice([180, 300, 300, 360, 600, 600, 1200])
    edges, shortest = [0.0], rng.choice([10, 15, 20, 30, 30, 60, 60, 180, 300])
    while edges[-1] < length:
        edges.append(edges[-1] + np.clip(growth * edges[-1], shortest, min(longest, length / 5)))
    half_life = CARBON_11_HALF_LIFE if length < 7500 and rng.random() < 0.7 else None
    durations = np.diff(edges) * length / edges[-1]
    return FrameTiming.from_durations(durations, half_life or FLUORINE_18_HALF_LIFE)


def _draw_plasma(time: Floats, infused: Bools, rng: Generator) -> tuple[Floats, Floats]:
    """Parent tracer and its metabolites: a first pass and three phases of clearance."""
    scans, one = len(infused), (len(infused), 1)
    since = np.maximum(time - rng.uniform(0.1, 0.8, (scans, 1)), 0)
    rates = rng.lognormal(np.log([3, 0.27, 0.06, 0.012]), [0.3, 0.6, 0.5, 0.7], (scans, 4))
    areas = rng.lognormal(np.log([1, 0.65, 0.22, 0.9]), [0, 0.5, 1.0, 0.55], (scans, 4))
    # A few tracers are cleared far faster or slower than most.
    areas[:, 2:] *= rng.lognormal(0, np.where(rng.random((scans, 1)) < 0.3, 0.9, 0.1))
    heights = areas * rates / -np.expm1(-90 * rates)
    decays = heights[..., None] * np.exp(-rates[..., None] * since[:, None])
    # Where tissues take tracer up at many rates, plasma falls as a power of time instead.
    power = (1 + since / rng.lognormal(0, 0.5, one)) ** -rng.normal(1.05, 0.2, one)
    power *= rng.lognormal(np.log(0.6), 0.4, one) * np.exp(-rng.exponential(0.003, one) * since)
    tail = np.where(rng.random(one) < 0.35, power, decays[:, 1:].sum(1))
    # The lungs hold some tracers back from the first pass, and release them over minutes.
    held = rng.random(one) < 0.1
    first_pass = decays[:, 0] * np.where(held, rng.uniform(0.1, 0.6, one), 1)
    tail *= 1 - 0.7 * held * np.exp(-since / rng.uniform(1, 8, one))
    bolus = (first_pass + tail) * -np.expm1(-10 * since)
    for _ in range(2):  # the injection takes from seconds to minutes
        rate = 1 / _log_uniform(rng, 0.05, 0.9, (scans, 1))
        bolus = rate * _washed_out(time, bolus, rate)[:, 0]
    knots = np.linspace(0, np.log1p(time[-1]), 7)
    ripple = np.exp(-0.5 * ((np.log1p(time) - knots[:, None]) / (0.6 * knots[1])) ** 2)
    bolus *= np.exp(rng.normal(0, 0.11, one) * rng.normal(size=(scans, 7)) @ ripple)
    k_bol = np.where(infused, rng.lognormal(np.log(100), 0.45, scans), np.inf)[:, None]
    plasma = bolus + cumulative_trapezoid(bolus, time, initial=0) / k_bol
    hill = (time / rng.lognormal(np.log(20), 0.7, (scans, 1))) ** rng.uniform(1, 2.2, (scans, 1))
    floor = rng.uniform(0.04, 0.4, (scans, 1))
    return plasma, plasma * (1 / (floor + (1 - floor) / (1 + hill)) - 1)


def _draw_tissues(
    time: Floats, plasma: Floats, metabolites: Floats, typical_k4: Floats, rng: Generator
) -> tuple[Floats, Floats]:
    """Pure tissues' curves (scans, TISSUES, steps) and their V_T."""
    one, each = (len(plasma), 1), (len(plasma), TISSUES)
    flow = _vary(rng, each, 0.25)
    flow[:, WHITE] = rng.uniform(0.28, 0.65, len(plasma))
    k1 = np.minimum(rng.lognormal(np.log(0.27), 0.6, one), 0.8) * flow
    free = _vary(rng, each, 0.2)
    free[:, WHITE] *= _vary(rng, one, 0.4)[:, 0]
    k2 = rng.lognormal(np.log(0.11), 0.75, one) * flow / free
    # Targets range from evenly spread, with no tissue free of them, to confined to a few nuclei.
    contrast = _log_uniform(rng, 0.1, 1.6, one)
    density = np.exp(contrast * np.sort(rng.normal(size=each)))
    density[:, WHITE] = np.where(rng.random(len(plasma)) < 0.7, density[:, 1], density[:, 4])
    binding = density * rng.lognormal(np.log(1.0), 0.8, one) / (1 + contrast**2)
    binding = np.minimum(binding, 15)
    k4 = np.maximum(typical_k4 * _vary(rng, each, 0.35), 0.008)
    total = k2 + k4 * (1 + binding)
    root = np.sqrt(total**2 - 4 * k2 * k4)
    slow, fast = 2 * k2 * k4 / (total + root), (total + root) / 2
    share = ((k4 * (1 + binding) - slow) / root)[..., None]
    curves = share * _washed_out(time, plasma, slow) + (1 - share) * _washed_out(time, plasma, fast)
    curves *= k1[..., None]
    v_t = k1 / k2 * (1 + binding)
    # Some tracers also bind slowly and without specificity, and some metabolites enter the brain.
    chance = np.where(typical_k4 < ONE_TISSUE_K4, 0.35, 0)
    sticky = np.where(rng.random(one) < chance, rng.uniform(0, 0.6, one), 0)
    sticky = sticky * k1 / k2 * _vary(rng, each, 0.4)
    rate = _log_uniform(rng, 0.008, 0.05, one)
    curves += (sticky * rate)[..., None] * _washed_out(time, plasma, rate)
    entry = np.where(rng.random(one) < 0.25, _log_uniform(rng, 0.001, 0.015, one), 0)
    curves += entry[..., None] * _washed_out(time, metabolites, entry + 0.02)
    return curves, v_t + sticky


def _draw_regions(scans: int, rng: Generator) -> tuple[Floats, Floats]:
    """Each region's share of each tissue (scans, n, TISSUES), and its volume."""
    count = rng.choice([2, 3, 4, 6, 6, 8, 8, 12, 12, 12, 24])
    # Regions lie mostly in one tissue. The highest-binding tissues are the small ones.
    order = np.argsort(rng.random((scans, TISSUES)))
    home = np.eye(TISSUES)[order[:, np.arange(count) % TISSUES]]
    bulk = np.ones((scans, 1, TISSUES))
    bulk[..., -3:] = _log_uniform(rng, 0.02, 1, (scans, 1, 1))
    bulk[..., WHITE] = 3
    neighbours = rng.gamma(0.6, size=home.shape) * bulk + 1e-12
    spill = rng.uniform(0, 1.1, (scans, 1, 1)) * rng.random((scans, count, 1))
    spill = np.where(rng.random((scans, 1, 1)) < 0.1, 0, np.minimum(spill, 0.9))
    mixing = (1 - spill) * home + spill * neighbours / neighbours.sum(-1, keepdims=True)
    volumes = (home * bulk).sum(-1) * rng.lognormal(0, 0.6, (scans, count))
    recovery = _vary(rng, (scans, count), 0.2)
    return mixing * recovery[..., None], volumes


def _spoil(
    clean: Floats, outside: Floats, timing: FrameTiming, volumes: Floats, rng: Generator
) -> Floats:
    """Add spill-in from scalp and vessels (``outside``), motion and two kinds of noise."""
    scans, count, frames = clean.shape
    one = (scans, 1, 1)
    mean = clean.mean(1, keepdims=True)
    curves = clean.copy()
    scalp = outside[:, :1] * mean.mean(-1, keepdims=True) / outside[:, :1].mean(-1, keepdims=True)
    for spilled, most in ((scalp, 0.04), (outside[:, 1:], 0.03)):
        share = _log_uniform(rng, 0.001, most, one) * rng.gamma(0.3, 3, (scans, count, 1))
        curves += share * spilled
    # Heavy-tailed steps make a drift with a few jumps. The first drift moves all regions alike.
    steps = rng.standard_t(3, (scans, 3, frames)) * np.sqrt(timing.duration / timing.end[-1] / 3)
    pattern = rng.normal(size=(scans, count, 3))
    pattern[..., 0] = 0.7
    fault = _log_uniform(rng, 0.001, 0.05, one)
    curves *= np.exp(fault * pattern @ steps.cumsum(-1))
    # Dead time and scatter are hardest to correct while the bolus passes.
    early = rng.normal(0, 0.02, (scans, count, 1)) + rng.normal(0, 0.04, one)
    curves *= 1 + early * rng.random(one) * np.exp(-timing.mid / 150)
    variance = np.maximum(mean, 0) / timing.weights
    variance *= (mean[..., -1:] ** 2) / variance[..., -1:]
    # The last frame's noise runs from that of large clusters to that of single voxels.
    noise = np.minimum(fault * rng.lognormal(0, 1, one), 0.12) * rng.standard_normal(clean.shape)
    noise *= (volumes / volumes.mean(1, keepdims=True))[..., None] ** -0.3
    noise *= _vary(rng, (scans, count), 0.6)[..., None]
    common = fault * rng.uniform(0, 0.5, one) * rng.standard_normal(mean.shape)
    return curves + np.sqrt(variance * np.maximum(clean, 0) / (mean + 1e-12)) * (noise + common)


@njit(cache=True, nogil=True)
def _washed_out(time: Floats, supply: Floats, rates: Floats) -> Floats:
    """``supply`` (scans, steps) convolved with each of ``exp(-rates * t)`` (scans, k).

    It is exact for a supply that is linear within each step, however fast the rate.
    """
    level = np.zeros((*rates.shape, len(time)))
    for scan, k in np.ndindex(rates.shape):
        for step in range(len(time) - 1):
            span = time[step + 1] - time[step]
            decay = max(span * rates[scan, k], 1e-5)
            kept = np.exp(-decay)
            mean_kept = (1 - kept) / decay
            before, after = supply[scan, step], supply[scan, step + 1]
            gain = before * (mean_kept - kept) + after * (1 - mean_kept)
            level[scan, k, step + 1] = level[scan, k, step] * kept + gain * span / decay
    return level


def _vary(rng: Generator, size: tuple[int, int], widest: float) -> Floats:
    """Factors near 1, whose spread is itself drawn for each scan, from none to ``widest``."""
    return np.exp(rng.uniform(0, widest, (size[0], 1)) * rng.normal(size=size))


def _log_uniform(rng: Generator, low: float, high: float, size: tuple[int, ...]) -> Floats:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))
