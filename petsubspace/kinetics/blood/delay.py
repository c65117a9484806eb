"""The delay and the dispersion between the blood samples and the tracer's arrival in the brain."""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.curves import TimeActivity
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.kinetics.solvers.least_squares import regress
from petsubspace.kinetics.timing import FrameTiming

# Seconds between the points at which the blood is read: around the bolus, and once that has mixed.
STEP, LATE_STEP, MIXED_SECONDS = 1.0, 5.0, 600.0
# For this long after the plasma's peak, or after an infusion's first minutes, one tissue describes
# any tracer.
EARLY_SECONDS, LATEST_PEAK = 240.0, 180.0
WASHOUT_RATES = np.append(0, np.geomspace(0.01, 2.0, 40)) / 60
PARAMETERS = 4  # delay, uptake, washout and blood volume
REACH = 20.0  # seconds by which the delay is refined
SPECTRUM = np.append(0, np.geomspace(0.003, 2.0, 25)) / 60
# The whole brain is seldom more blood than this, and the tube and the arm disperse by about so
# many seconds. The frames hardly tell the two apart, so these decide between them.
BRAIN_BLOOD, BRAIN_BLOOD_SPREAD, USUAL_DISPERSION = 0.05, 0.01, 15.0


def spectral_amounts(basis: Floats, curve: Floats) -> Floats:
    """The amounts (functions,), none negative, of ``basis`` (frames, functions) nearest ``curve``.

    Both are already multiplied by the root of any weights.
    """
    from scipy.optimize import nnls  # slow to import

    sizes = np.linalg.norm(basis, axis=0) + np.finfo(float).eps
    return nnls(basis / sizes, curve, maxiter=100 * len(sizes))[0] / sizes


def delayed_bases(
    plasma: TimeActivity, vessels: TimeActivity, timing: FrameTiming, rates: Floats, delays: Floats
) -> Floats:
    """The basis of spectral analysis at each of the rising ``delays``, in seconds.

    Returns:
        (delays, frames, 1 + rates): frame means of ``vessels``, and then of ``plasma`` convolved
        with an exponential decay at each of ``rates``, in 1/s.
    """
    first = np.floor(max(plasma.time[0], -MIXED_SECONDS))
    last = timing.end[-1] - delays[0] + LATE_STEP
    time: Floats = np.r_[first:MIXED_SECONDS:STEP, MIXED_SECONDS:last:LATE_STEP]
    supply, held = (np.interp(time, each.time, each.activity, left=0) for each in (plasma, vessels))
    curves = np.vstack([held, convolve(time, supply, rates)])
    return timing.average(time, curves, delays).transpose(1, 2, 0)


def estimate_delay(plasma: TimeActivity, brain_curve: Floats, timing: FrameTiming) -> float:
    """Seconds to add to the blood's times, or NaN if the early frames cannot tell.

    One tissue with a blood volume is fitted to the first minutes at every delay on a grid.

    Args:
        plasma: The input.
        brain_curve: (frames,), the brain's mean, in any unit.
        timing: The frames.
    """
    last = min(plasma.time[plasma.activity.argmax()], LATEST_PEAK) + EARLY_SECONDS
    early = np.isfinite(brain_curve) & (timing.mid < last)
    freedom = early.sum() - PARAMETERS
    if freedom < 1 or not (brain_curve[early] > 0).any():
        return np.nan
    timing, root = timing[early], np.sqrt(timing.duration[early])
    longest = limits.LONGEST_BLOOD_DELAY
    delays = np.arange(-longest, longest + STEP, STEP)
    means = delayed_bases(plasma, plasma, timing, WASHOUT_RATES, delays).mT * root
    misfit = _least_misfit(brain_curve[early] * root, means[:, :1], means[:, 1:]).min(1)
    # About the 95% limit of an F test, which widens when few frames are to spare.
    plausible = delays[misfit <= misfit.min() * (1 + (2 + 4 / freedom) ** 2 / freedom)]
    if np.ptp(plausible) > limits.WIDEST_DELAY_INTERVAL or np.abs(plausible).max() == longest:
        return np.nan
    return float(delays[misfit.argmin()])


def align(
    plasma: TimeActivity,
    vessels: TimeActivity,
    brain_curve: Floats,
    timing: FrameTiming,
    dispersed: bool,
) -> tuple[float, float]:
    """Refine the delay of blood that is nearly on the brain's clock, and find its dispersion.

    Only a compartment model feels these. Blood that is dispersed by a time constant makes its
    blood volume too high, by that constant times K1. Here any number of tissues follows the scan.

    Args:
        plasma: The input.
        vessels: What the blood volume holds.
        brain_curve: (frames,), the brain's mean, in their unit.
        timing: The frames.
        dispersed: Whether to look for a dispersion.

    Returns:
        The further seconds to add to the blood's times, and the time constant (s) to undo.
    """
    from scipy.interpolate import CubicSpline  # slow to import
    from scipy.optimize import least_squares

    delays, root = np.arange(-REACH, REACH + STEP, STEP), timing.weights**0.25
    root /= np.linalg.norm(brain_curve * root)
    bases = delayed_bases(plasma, vessels, timing, SPECTRUM, delays) * root[:, None]
    basis, target = CubicSpline(delays, bases), brain_curve * root

    def residuals(point: Floats, noise: float) -> Floats:
        delay, dispersion = point[0], point[1:].sum()
        design = basis(delay) - dispersion * basis(delay, 1)
        amounts = spectral_amounts(design, target)
        excess = max(amounts[0] - BRAIN_BLOOD, 0) / BRAIN_BLOOD_SPREAD
        priors = noise * np.array([excess, dispersion / USUAL_DISPERSION])
        return np.r_[design @ amounts - target, priors]

    search = {"x_scale": 5.0, "gtol": None, "ftol": 1e-4, "xtol": 1e-3}
    start = min(delays[1:-1:2], key=lambda delay: np.linalg.norm(residuals(np.r_[delay], 0)))
    best = least_squares(residuals, [start + 0.5], bounds=(-REACH, REACH), args=[0], **search)
    if dispersed:
        noise = np.sqrt(np.mean(best.fun**2))
        bounds = [-REACH, 0], [REACH, limits.MOST_DISPERSION]
        best = least_squares(residuals, [best.x[0], 1], bounds=bounds, args=[noise], **search)
    return float(best.x[0]), float(best.x[1:].sum())


def _least_misfit(target: Floats, blood: Floats, tissue: Floats) -> Floats:
    """The sum of squares left by the best mix of tissue and a blood volume that is not negative."""
    with np.errstate(divide="ignore", invalid="ignore"):
        volume = np.fmax(regress(target, blood, tissue)[0], 0)
        uptake = np.vecdot(tissue, target - volume[..., None] * blood) / np.vecdot(tissue, tissue)
        misfit = ((target - volume[..., None] * blood - uptake[..., None] * tissue) ** 2).sum(-1)
    return np.where(uptake > 0, misfit, target @ target)
