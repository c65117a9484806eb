"""Whether measured blood can be the input of this brain, or has a wrong unit, clock or correction.

Each check raises NoResultError with the likely cause. Times are seconds since injection, and rates
are per second. ``blood`` holds "parent", and any of "plasma", "whole_blood", "parent_fraction" and
"ratio", which is plasma over whole blood.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.delay import SPECTRUM, delayed_bases, spectral_amounts
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.curves import TimeActivity
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

_DELAYS, _FAR_DELAYS = np.arange(-60.0, 61.0, 15.0), np.arange(-600.0, 601.0, 15.0)
_FIRST_PASS, _MIXED = 150.0, 270.0  # by the second, tracer has entered the cells that take it up

_UNITS = "Check the units of the blood and of the PET."
_DECAY = "BIDS wants blood that is decay corrected once, to TimeZero."


def check_input(blood: Mapping[str, Samples], brain: Floats, timing: FrameTiming) -> None:
    """Refuse a complete input that cannot have given the brain's curve.

    Args:
        blood: Curves through the whole scan, in the unit of ``brain``.
        brain: (frames,), its mean, decay corrected. Give usable frames only.
        timing: Those frames, with the nuclide's half-life.
    """
    _check_columns(blood)
    time, activity = blood["parent"]
    root = np.sqrt(timing.duration / timing.duration.sum()) / np.maximum(brain, brain.max() / 5)

    def misfits(corrections: int, delays: Floats = _DELAYS) -> Floats:
        """At each delay, the least relative error with which any compartments give the curve.

        The blood is first decay corrected ``corrections`` times more.
        """
        plasma = TimeActivity(time, activity * np.exp(corrections * timing.decay_rate * time))
        bases = delayed_bases(plasma, plasma, timing, SPECTRUM, delays) * root[:, None]
        fitted = np.array([basis @ spectral_amounts(basis, brain * root) for basis in bases])
        return np.linalg.norm(fitted - brain * root, axis=1)

    misfit, good = misfits(0).min(), limits.GOOD_BLOOD_FIT
    _check_tails(blood, brain, timing, misfits(1).min() < misfit + limits.POOR_BLOOD_FIT)
    if misfit > good and (far := misfits(0, _FAR_DELAYS)).min() < limits.FAR_BETTER_FIT * misfit:
        if abs(delay := _FAR_DELAYS[far.argmin()]) > limits.LONGEST_BLOOD_DELAY:
            raise NoResultError(
                f"The tracer reaches the blood about {abs(delay):g} s "
                f"{'before' if delay > 0 else 'after'} the brain.",
                "Check that blood and frames are both timed from TimeZero, or use --blood-delay.",
            )
        misfit = far.min()
    _check_uptake(blood["parent"], brain, timing)
    if misfit > limits.POOR_BLOOD_FIT and misfits(-1).min() < limits.FAR_BETTER_FIT * misfit:
        raise NoResultError(
            "The brain's curve falls faster than this blood allows. The blood may be decay "
            "corrected twice, or the PET not at all; a drug given during the scan does the same.",
            _DECAY,
        )
    if misfit > limits.NO_BLOOD_FIT:
        raise NoResultError(
            f"No kinetics give the brain's curve from this blood: the best miss by {misfit:.0%}.",
            "Check the blood's times, and that it belongs to this scan.",
        )


def check_samples(blood: Mapping[str, Samples], brain: Floats, timing: FrameTiming) -> None:
    """As `check_input`, for samples as they were drawn, which may be few and late.

    One sample shows a wrong unit only. The other faults show in two that lie well apart.
    """
    _check_columns(blood)
    _check_tails(blood, brain, timing, True)
    _check_late_level(blood["parent"], brain, timing)


def summary(blood: Mapping[str, Samples], decay_rate: float) -> dict[str, Any]:
    """Sidecar fields by which the group level compares a scan's blood with that of the others.

    ``LateFall`` is the rate at which the curve ``LateFallOf`` falls in its last half, over the
    nuclide's ``decay_rate`` (1/s). So a missing decay correction adds 1, and a second takes 1 off.
    """
    fields: dict[str, Any] = {}
    if "ratio" in blood:
        fields["PlasmaOverWholeBlood"] = float(np.median(blood["ratio"].value))
    name = next(each for each in ("whole_blood", "plasma", "parent") if each in blood)
    if decay_rate and np.isfinite(fall := blood[name].late_fall()):
        fields |= {"LateFall": fall / decay_rate, "LateFallOf": name}
    return fields


def _check_columns(blood: Mapping[str, Samples]) -> None:
    """Refuse plasma that is corrected for metabolites already, or swapped with whole blood.

    Both show in plasma over whole blood, while metabolites replace the parent.
    """
    if "ratio" not in blood or "parent_fraction" not in blood:
        return
    time, ratio = blood["ratio"].time, np.log(blood["ratio"].value)
    mixed = time > _MIXED
    fraction = np.log(np.interp(time[mixed], *blood["parent_fraction"]).clip(1e-3))
    if len(fraction) < 2 or fraction[0] - fraction[-1] <= limits.METABOLISED:
        return
    follows = np.polyfit(fraction, ratio[mixed], 1)[0] > limits.FOLLOWS_FRACTION
    if follows and np.corrcoef(fraction, ratio[mixed])[0, 1] ** 2 > limits.FRACTION_EXPLAINS:
        raise NoResultError(
            "Plasma over whole blood falls with the parent fraction, so the plasma seems to be "
            "corrected for metabolites already.",
            "If it is, use --parent-fraction none.",
        )
    # Cells that bind a tracer do not hold its metabolites just as well.
    below = time[0] < _FIRST_PASS and np.quantile(ratio, 0.9) < -limits.CLEAR_RATIO
    if below and np.ptp(ratio[mixed]) < limits.STEADY_RATIO:
        raise NoResultError(
            "Plasma holds less than whole blood, from first to last.",
            "Check whether the two columns are swapped.",
        )


def _check_tails(
    blood: Mapping[str, Samples], brain: Floats, timing: FrameTiming, may_lack_correction: bool
) -> None:
    """Refuse blood whose late slope shows that it is decay corrected twice, or not at all.

    Total activities are judged where there are any, since the parent alone may truly vanish
    quickly. Even they may fall fast if the brain follows them, which it does not if the fall is the
    nuclide's. ``may_lack_correction`` is False if one more correction spoils the brain's fit.
    """
    decay, washout = timing.decay_rate, Samples(timing.mid, brain).late_fall()
    time, parent = blood["parent"]
    total = np.interp(time[-1], *blood.get("plasma", blood["parent"]))
    metabolised = parent[-1] * np.exp(limits.METABOLISED) < total
    totals = ["whole_blood", "plasma"] if metabolised else ["whole_blood"]
    lag = blood["parent"].late_fall() - washout
    lagging = may_lack_correction and lag > limits.BRAIN_LAG * decay
    for name in [each for each in totals if each in blood] or ["parent"]:
        fall, end = blood[name].late_fall(), blood[name].time[-1]
        if decay > limits.FAST_DECAY and end > 0:
            # Under a steady infusion it may truly grow, at most in proportion to time.
            twice = -fall > max(limits.FASTEST_BLOOD_RISE * decay, 1 / (0.75 * end))
            steepest = limits.STEEPEST_BLOOD_POWER / (0.75 * end)
            steep = fall > max(limits.FASTEST_BLOOD_FALL[name] * decay, steepest)
            never = steep and lagging and washout < limits.QUICK_WASHOUT * decay
        elif name == "whole_blood" and end > limits.LEVEL_BLOOD_FROM and washout > 0.4 * decay > 0:
            twice = -fall > decay / 2 and -lag > limits.BRAIN_LAG * decay
            # Whole blood that would fall steeply even with one more correction shows nothing.
            never = lagging and metabolised and max(decay, washout) < fall < 2 * decay
        else:
            continue
        if twice or never:
            raise NoResultError(
                f"Late in the scan {name.replace('_', ' ')} changes by {-6000 * fall:+.2g}% a "
                f"minute, and the nuclide by {-6000 * decay:+.2g}%. The blood is probably "
                f"{'decay corrected twice' if twice else 'not decay corrected'}.",
                _DECAY,
            )


def _check_uptake(parent: Samples, brain: Floats, timing: FrameTiming) -> None:
    """Refuse a wrong unit by the brain's first minutes, or by its last if those were not seen.

    Early on, the brain holds at least its own blood, and at most what its blood flow has brought.
    """
    supplied, held = TimeActivity(*parent).integral(timing.mid), timing.integrate(brain)
    first, last = limits.EARLY_UPTAKE_SECONDS
    early = (timing.mid > first) & (timing.mid < last) & (supplied > 0.01 * supplied[-1])
    if timing.start[0] > first or not early.any():
        _check_late_level(parent, brain, timing)
        return
    frame = np.flatnonzero(early)[-1]
    _require_between(held[frame] / supplied[frame], (limits.LEAST_EARLY_AREA, np.inf))
    if (uptake := brain[frame] / supplied[frame]) > limits.FASTEST_UPTAKE:
        raise NoResultError(
            f"With this blood the brain takes up {60 * uptake:.2g} mL/cm3/min, more than its "
            "blood flow can bring.",
            _UNITS,
        )


def _check_late_level(parent: Samples, brain: Floats, timing: FrameTiming) -> None:
    """Refuse a wrong unit by the ratio of brain to parent plasma in the scan's second half."""
    time, activity = parent
    late = (time >= min(time[-1], timing.end[-1]) / 2) & (activity > 0)
    if not late.any():
        raise NoResultError("The late blood samples hold no parent tracer.")
    ratio = np.median(np.interp(time[late], timing.mid, brain) / activity[late])
    _require_between(ratio, limits.BRAIN_OVER_LATE_PLASMA)


def _require_between(ratio: float, bounds: tuple[float, float]) -> None:
    if not bounds[0] < ratio < bounds[1]:
        sentence = f"The brain cannot hold {ratio:.2g} times the activity of the parent plasma."
        raise NoResultError(sentence, _UNITS)
