"""The robust estimator: the plasma's area as a power of the area under the brain's mean curve.

A power of 0 is a plasma that has cleared completely, and a power of 1 is one that the brain follows
without lag. Every tracer lies between the two, so the prior on the power is flat. The tissue
curves, and any late plasma samples, turn it into a posterior. Its mean is the estimate, and its
draws give the errors.

The power may drift during the scan. With P the plasma's area, and A the brain's area over its value
in the middle of the late frames, ``d log P / d log A = power * A ** bend``. So every P is positive
and rising.
"""

import numpy as np
from scipy.special import exprel, ndtri, softmax

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.tissues import Tissues

POWERS = (np.arange(80) + 0.5) / 80
# The power is defined over the frames from this share of the scan on, which are usually fitted.
LATE = 0.4
# The subspaces are compared from this share on. Later they hardly differ, and earlier the tracer
# that tissue releases slowly has not yet shown, which makes the plasma seem to linger.
COMPARED_FROM = 0.2
# Regions share most of their noise and model error, so they are not independent evidence. The
# likelihood treats their mean misfit as if it came from only this many independent measurements.
RESIDUALS = 4
# No tissue obeys MA1 more closely than this share of its activity.
LEAST_MISFIT = 0.003
# Trial values of the tracer's mean residence time in the brain, in scan lengths. A scan cannot
# measure V_T if it is longer.
RESIDENCE_TIMES = np.geomspace(0.005, 5, 80)

DRAWS = 1000
# The steps of a low-discrepancy sequence, with which the bounds depend little on the seed.
LATTICE = np.array([(5**0.5 - 1) / 2, 2**0.5 - 1])
# The local power creeps up as tissue comes into step with plasma: a mean and a standard deviation.
BEND = (0.3, 0.5)
# The standard scores at which the bend's posterior is evaluated.
SCORES = np.linspace(-3, 3, 13)
# Late parent plasma is a few counts times a small parent fraction. Each sample has an error of
# its own, and all share that of the parent fraction's assay and the counter's calibration.
SAMPLE_ERROR, SHARED_ERROR = 0.08, 0.07

# Samples closer than this ratio of times share most of their error, and are averaged.
DISTINCT_TIMES = 1.2


def _power_weights(tissues: Tissues) -> Floats:
    """The posterior probability of each of ``POWERS``, given the tissue curves.

    A power gains weight where MA1 fits all curves better with the input that it implies.

    Returns:
        (powers,), summing to 1. They are nearly flat unless tissues differ much in their kinetics.
    """
    timing, volumes = tissues.timing, tissues.volumes
    # By full volume, the small nuclei that hold most of the contrast would count for nothing.
    shares = np.sqrt(volumes) / np.sqrt(volumes).sum()
    curves = tissues.curves / (tissues.curves @ timing.duration)[:, None]
    brain = shares @ curves
    area = timing.integrate(brain)
    # The plasma's area lies in the brain's own subspace, so one number sets each trial.
    trials = area + timing.end[-1] * RESIDENCE_TIMES[:, None] * brain
    powers = np.minimum.accumulate(_growth(trials, timing) / _growth(area, timing))
    misfit = shares @ _misfits(curves, timing, trials)
    # Short residence times make MA1 amplify noise, so their misfit is no evidence against them:
    # real inputs have lain there. A trial gains only by fitting better than the longest time.
    misfit = np.interp(-POWERS, -powers, np.minimum(misfit, misfit[-1]))
    weights = (misfit + LEAST_MISFIT**2) ** (-RESIDUALS / 2)
    # Tissue that is still filling rules out a plasma that is gone.
    slowest = Tissues(curves, timing, volumes).extremes[2]
    longest = timing.integrate(slowest) + timing.end[-1] * RESIDENCE_TIMES[-1] * slowest
    least = min(_growth(longest, timing) / _growth(area, timing), POWERS[-2])
    weights *= np.clip((POWERS - least) * len(POWERS), 0, 1)
    return weights / weights.sum()


def _growth(areas: Floats, timing: FrameTiming) -> Floats:
    """The slope of log ``areas`` (..., frames) against log time, late in the scan."""
    weights = _seconds_after(LATE, timing)
    late = weights > 0
    time = np.log(timing.mid[late])
    pull = weights[late] * (time - np.average(time, weights=weights[late]))
    return np.log(np.maximum(areas[..., late], np.finfo(float).tiny)) @ pull / (pull @ time)


def _misfits(curves: Floats, timing: FrameTiming, trials: Floats) -> Floats:
    """The share (n, trials) of each curve's sum of squares that MA1 leaves with each trial."""
    root = np.sqrt(_seconds_after(COMPARED_FROM, timing))
    activity, area, trials = (
        values * root / np.linalg.norm(values * root, axis=1, keepdims=True)
        for values in (curves, timing.integrate(curves), trials)
    )
    rest = activity - np.vecdot(activity, area)[:, None] * area
    explained = (rest @ trials.T) ** 2 / (1 + 1e-12 - (area @ trials.T) ** 2)
    return np.vecdot(rest, rest)[:, None] - explained


def _seconds_after(share: float, timing: FrameTiming) -> Floats:
    """How much of each frame lies after this share of the scan, or in the last two frames."""
    return np.clip(timing.end - min(share * timing.end[-1], timing.start[-2]), 0, timing.duration)


def plasma_areas(
    tissues: Tissues, moments: Floats, samples: Plasma | None, draws: int, rng: np.random.Generator
) -> tuple[Floats, bool]:
    """Compute the plasma's area at the posterior mean of power and bend, and at draws of them.

    Args:
        tissues: The brain's.
        moments: Seconds since injection.
        samples: Late parent plasma at distinct times. It weighs the shapes and sets the scale.
        draws: The number of draws.
        rng: Affects the draws, but not the estimate.

    Returns:
        The areas (1 + draws, moments), with the estimate first, and whether the scan determined
        their shape. With samples they are in the curves' unit times seconds, and else unscaled.
    """
    brain = _Brain(np.average(tissues.curves, 0, np.sqrt(tissues.volumes)), tissues.timing)
    bends = BEND[0] + BEND[1] * SCORES
    log_bends = np.tile(-(SCORES**2) / 2, (len(POWERS), 1))
    if samples:
        misfit = brain.log_scales(POWERS[:, None], bends, samples)
        misfit -= misfit.mean(-1, keepdims=True)
        # Student's t with four degrees of freedom, so that one bad sample does not decide.
        log_bends -= 2.5 * np.log1p((misfit / SAMPLE_ERROR) ** 2 / 4).sum(-1)
    weights = _power_weights(tissues) * softmax(log_bends).sum(1)
    weights /= weights.sum()
    given_power = softmax(log_bends, 1)
    centres = given_power @ bends
    spreads = np.sqrt(np.maximum(given_power @ bends**2 - centres**2, 0))

    # Even quantiles move smoothly with the curves, which a random choice among shapes would not.
    quantiles = (np.arange(draws) + 0.5) / draws
    power = np.interp(quantiles, np.r_[0, weights.cumsum()], np.linspace(0, 1, len(POWERS) + 1))
    scores, errors = ndtri((np.outer(LATTICE, np.arange(draws)) + rng.random((2, 1))) % 1)
    bend = np.interp(power, POWERS, centres) + np.interp(power, POWERS, spreads) * scores
    measured = bool(power.std() < limits.MEASURED_SHAPE_SPREAD * POWERS.std())
    power, bend = np.r_[weights @ POWERS, power], np.r_[weights @ centres, bend]
    log_areas = brain.log_areas(power, bend, moments)
    if samples:
        assay = np.r_[0, errors] * np.hypot(SHARED_ERROR, SAMPLE_ERROR / len(samples.time) ** 0.5)
        log_areas += (brain.log_scales(power, bend, samples).mean(-1) + assay)[:, None]
    return np.exp(log_areas), measured


class _Brain:
    """The brain's mean curve, and the inputs that are powers of its area."""

    def __init__(self, curve: Floats, timing: FrameTiming) -> None:
        floor = 1e-6 * curve.max()  # frames before the tracer's arrival hold only noise
        self.time, self.curve = timing.mid, np.maximum(curve, floor)
        self.area = np.maximum(timing.integrate(self.curve), floor)
        self.middle = np.interp((1 + LATE) / 2 * timing.end[-1], self.time, self.area)

    def log_areas(self, power: Floats, bend: Floats, moments: Floats) -> Floats:
        """The log of the plasma's area (..., moments), for ``power`` and ``bend`` (...)."""
        log_area = np.log(np.interp(moments, self.time, self.area) / self.middle)
        return power[..., None] * log_area * exprel(bend[..., None] * log_area)

    def log_scales(self, power: Floats, bend: Floats, samples: Plasma) -> Floats:
        """The log of the factor (..., samples) that scales each plasma curve to each sample."""
        curve, area = (np.interp(samples.time, self.time, each) for each in (self.curve, self.area))
        rate = power[..., None] * (area / self.middle) ** bend[..., None] * curve / area
        return np.log(samples.activity / rate) - self.log_areas(power, bend, samples.time)


def late_samples(samples: Plasma, end: float, start: float = 0.0) -> Plasma:
    """Select the samples that describe the plasma's tail, and average those close in time.

    Args:
        samples: Parent plasma, in any unit.
        end: Seconds from the injection to the end of the scan.
        start: Seconds before which samples are of no use, if that is after the bolus has mixed.

    Raises:
        NoResultError: None was drawn at a useful time.
    """
    time, activity = np.asarray(samples.time, float), np.asarray(samples.activity, float)
    start = max(start, limits.EARLIEST_SAMPLE_SECONDS)
    kept = (time >= start) & (time <= limits.LATEST_SAMPLE_SHARE * end)
    kept &= (activity > 0) & np.isfinite(activity)
    if not kept.any():
        raise NoResultError(
            f"No plasma sample with parent tracer in it was drawn between {start / 60:.0f} min "
            f"and the end of the scan ({end / 60:.0f} min)."
        )
    logs = np.log([time[kept], activity[kept]])
    group = np.unique((logs[0] - logs[0, 0]) // np.log(DISTINCT_TIMES), return_inverse=True)[1]
    return Plasma(*(np.exp(np.bincount(group, each) / np.bincount(group)) for each in logs))


def describe_samples(samples: Plasma) -> str:
    """A sentence for a methods paragraph, on when ``samples`` were drawn."""
    first, last = (f"{time / 60:.0f}" for time in samples.time[[0, -1]])
    when = f"at {first}" if first == last else f"from {first} to {last}"
    return f"Parent plasma, measured {when} min, informed the estimate and set its scale."
