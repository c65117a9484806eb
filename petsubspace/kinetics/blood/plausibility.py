"""Whether measured blood can be the input of this brain, or has a wrong unit, clock or correction.

Each check raises NoResultError with the likely cause. Times are seconds since injection, and rates
are per second. ``blood`` holds "parent", and any of "plasma", "whole_blood", "parent_fraction" and
"ratio", which is plasma over whole blood.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.plasma import TimeActivity
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.kinetics.timing import FrameTiming

_WASHOUT_RATES = np.r_[0, np.geomspace(0.003, 3, 20)] / 60
_DELAYS, _FAR_DELAYS = np.arange(-60.0, 61.0, 15.0), np.arange(-600.0, 601.0, 15.0)
_FIRST_PASS, _MIXED = 150.0, 270.0  # by the second, tracer has entered the cells that take it up

_UNITS = "Check the units of the blood and of the PET."
_DECAY = "BIDS wants blood that is decay corrected once, to TimeZero."


class UsualBlood(NamedTuple):
    """What the study's scans of one tracer have in common. By default nothing is known.

    Attributes:
        side: 1 if plasma stays above whole blood, -1 if it stays below, and else 0.
        follows_fraction: Whether plasma over whole blood falls with the parent fraction.
        tail: The least and the greatest late fall (1/s) of whole blood that is like theirs.
    """

    side: int = 0
    follows_fraction: bool = False
    tail: tuple[float, float] | None = None

    @classmethod
    def of(cls, scans: Sequence[Mapping[str, Samples]], decay_rate: float) -> "UsualBlood | None":
        """From the blood of three or more ``scans``, and their nuclide's ``decay_rate`` (1/s)."""
        if len(scans) < 3:
            return None
        sides = [_side(blood["ratio"]) for blood in scans]
        side = next((each for each in (1, -1) if 3 * sides.count(each) >= 2 * len(sides)), 0)
        follows = 2 * sum(map(_follows_fraction, scans)) > len(scans)
        falls = np.array([blood["whole_blood"].late_fall() for blood in scans])
        if not (0 < decay_rate < limits.FAST_DECAY and np.isfinite(falls).all()):
            return cls(side, bool(follows))
        middle = np.median(falls)
        spread = 1.48 * np.median(np.abs(falls - middle))
        room = max(limits.UNLIKE_TAIL * decay_rate, limits.UNLIKE_TAIL_DEVIATIONS * spread)
        # Rounded, so that one more scan seldom makes the results of all the others stale.
        return cls(
            side, bool(follows), (round(float(middle - room), 5), round(float(middle + room), 5))
        )


def check_columns(blood: Mapping[str, Samples], usual: UsualBlood) -> list[str]:
    """Refuse plasma that is swapped with whole blood, or already corrected for metabolites.

    Args:
        blood: The fitted curves.
        usual: What the study's other scans show.

    Returns:
        A doubt, where the whole study looks corrected, so that the tracer may be the cause.
    """
    if "ratio" not in blood:
        return []
    ratio, side = blood["ratio"], _side(blood["ratio"])
    if _follows_fraction(blood):
        finding = (
            "Plasma over whole blood falls with the parent fraction, so the plasma seems to be "
            "corrected for metabolites already. If it is, remove the parent fraction from the "
            "table and use --no-metabolites."
        )
        if usual.follows_fraction:
            return [f"{finding} The study's other scans are alike, so it was used as it stands."]
        raise NoResultError(finding)
    # Cells that bind a tracer do not hold its metabolites just as well.
    late = _while_metabolised(blood)
    steady = late is not None and np.ptp(late[1]) < limits.STEADY_RATIO
    if side * usual.side < 0 or (side < 0 and steady and ratio.time[0] < _FIRST_PASS):
        evidence = "unlike in the study's other scans" if side * usual.side < 0 else "first to last"
        raise NoResultError(
            f"Plasma holds {'more' if side > 0 else 'less'} than whole blood, {evidence}. The two "
            "columns seem to be swapped."
        )
    return []


def check_input(
    blood: Mapping[str, Samples], brain: Floats, timing: FrameTiming, usual: UsualBlood
) -> None:
    """Refuse a complete input that cannot have given the brain's curve.

    Args:
        blood: Curves through the whole scan, in the unit of ``brain``.
        brain: (frames,), its mean, decay corrected. Give usable frames only.
        timing: Those frames, with the nuclide's half-life.
        usual: What the study's other scans show.
    """
    time, activity = blood["parent"]

    def misfits(corrections: int, delays: Floats = _DELAYS) -> Floats:
        factors = np.exp(corrections * timing.decay_rate * time)
        return _misfits(Samples(time, activity * factors), brain, timing, delays)

    misfit, good = misfits(0).min(), limits.GOOD_BLOOD_FIT
    _check_tails(blood, brain, timing, usual, misfits(1).min() < misfit + limits.POOR_BLOOD_FIT)
    if misfit > good and (far := misfits(0, _FAR_DELAYS)).min() < limits.FAR_BETTER_FIT * misfit:
        if abs(delay := _FAR_DELAYS[far.argmin()]) > limits.LONGEST_BLOOD_DELAY:
            raise NoResultError(
                f"The tracer reaches the blood about {abs(delay):g} s "
                f"{'before' if delay > 0 else 'after'} the brain. Check that the blood's times "
                "and the frames' both count from TimeZero."
            )
        misfit = far.min()
    _check_uptake(TimeActivity(time, activity), brain, timing)
    if misfit > limits.POOR_BLOOD_FIT and misfits(-1).min() < limits.FAR_BETTER_FIT * misfit:
        raise NoResultError(
            "The brain's curve falls faster than this blood allows. The blood may be decay "
            "corrected twice, or the PET not at all; a drug given during the scan does the "
            f"same. {_DECAY}"
        )
    if misfit > limits.NO_BLOOD_FIT:
        raise NoResultError(
            f"No kinetics give the brain's curve from this blood: the best miss it by "
            f"{misfit:.0%}. Check the blood's times, and that it belongs to this scan."
        )


def check_samples(
    blood: Mapping[str, Samples], brain: Floats, timing: FrameTiming, usual: UsualBlood
) -> None:
    """As `check_input`, for samples as they were drawn, which may be few and late.

    One sample shows a wrong unit only. The decay correction shows in two that lie well apart.
    """
    _check_tails(blood, brain, timing, usual, True)
    time, activity = blood["parent"]
    late = (time >= min(time[-1], timing.end[-1]) / 2) & (activity > 0)
    if not late.any():
        raise NoResultError("The late blood samples hold no parent tracer.")
    ratio = np.median(np.interp(time[late], timing.mid, brain) / activity[late])
    _require_between(ratio, limits.BRAIN_OVER_LATE_PLASMA)


def _while_metabolised(blood: Mapping[str, Samples]) -> Floats | None:
    """The logs (2, samples) of the parent fraction and of the ratio, if metabolites take over."""
    time, ratio = (each[blood["ratio"].time > _MIXED] for each in blood["ratio"])
    if len(time) < 2 or "parent_fraction" not in blood:
        return None
    logs = np.log([np.interp(time, *blood["parent_fraction"]).clip(1e-3), ratio])
    return logs if logs[0, 0] - logs[0, -1] > limits.METABOLISED else None


def _follows_fraction(blood: Mapping[str, Samples]) -> bool:
    late = _while_metabolised(blood)
    return late is not None and np.polyfit(late[0], late[1], 1)[0] > limits.FOLLOWS_FRACTION


def _side(ratio: Samples) -> int:
    low, high = np.log(np.quantile(ratio.value, [0.1, 0.9]))
    return int(low > limits.CLEAR_RATIO) - int(high < -limits.CLEAR_RATIO)


def _check_tails(
    blood: Mapping[str, Samples],
    brain: Floats,
    timing: FrameTiming,
    usual: UsualBlood,
    may_lack_correction: bool,
) -> None:
    """Totals are judged where there are any, since the parent alone may truly vanish quickly."""
    decay, washout = timing.decay_rate, Samples(timing.mid, brain).late_fall()
    falls = {name: blood[name].late_fall() for name in limits.FASTEST_BLOOD_FALL if name in blood}
    time, parent = blood["parent"]
    total = np.interp(time[-1], *blood.get("plasma", blood["parent"]))
    metabolised = parent[-1] * np.exp(limits.METABOLISED) < total
    totals = [name for name in ("whole_blood", "plasma" * bool(metabolised)) if name in falls]
    lagging = may_lack_correction and falls["parent"] - washout > limits.BRAIN_LAG * decay
    for name in (totals or ["parent"]) if decay else ():
        end = blood[name].time[-1]
        if decay > limits.FAST_DECAY:
            # Under a steady infusion it may truly grow, at most in proportion to time.
            least = -max(limits.FASTEST_BLOOD_RISE * decay, 1 / (0.75 * end))
            most = max(
                limits.FASTEST_BLOOD_FALL[name] * decay, limits.STEEPEST_BLOOD_POWER / (0.75 * end)
            )
            most = most if lagging and washout < limits.QUICK_WASHOUT * decay else np.inf
        elif name == "whole_blood" and usual.tail:
            least, most = usual.tail
        elif name == "whole_blood" and end > limits.LEVEL_BLOOD_FROM and washout > 0.4 * decay:
            least = -decay / 2 if falls["parent"] < washout - limits.BRAIN_LAG * decay else -np.inf
            # Whole blood that would fall steeply even with one more correction shows nothing.
            telling = lagging and metabolised and falls[name] < 2 * decay
            most = max(decay, washout) if telling else np.inf
        else:
            continue
        if falls[name] > most or falls[name] < least:
            cause = "not decay corrected" if falls[name] > most else "decay corrected twice"
            raise NoResultError(
                f"Late in the scan {name.replace('_', ' ')} changes by {-6000 * falls[name]:+.2g}% "
                f"a minute, and the nuclide by {-6000 * decay:+.2g}%. The blood is probably "
                f"{cause}. {_DECAY}"
            )


def _check_uptake(parent: TimeActivity, brain: Floats, timing: FrameTiming) -> None:
    supplied, held = parent.integral(timing.mid), timing.integrate(brain)
    first, last = limits.EARLY_UPTAKE_SECONDS
    if timing.start[0] > first:
        level = np.interp(timing.mid, parent.time, parent.activity)
        _require_between(brain.mean() / level.mean(), limits.BRAIN_OVER_LATE_PLASMA)
        return
    _require_between(held[-1] / supplied[-1], limits.BRAIN_OVER_PLASMA_AREA)
    for frame in np.flatnonzero((timing.mid > first) & (timing.mid < last))[-1:]:
        if supplied[frame] > 0.01 * supplied[-1]:  # or the tracer has not come yet
            _require_between(held[frame] / supplied[frame], (limits.LEAST_EARLY_AREA, np.inf))
            if (uptake := brain[frame] / supplied[frame]) > limits.FASTEST_UPTAKE:
                raise NoResultError(
                    f"With this blood the brain takes up {60 * uptake:.2g} mL/cm3/min, more than "
                    f"its blood flow can bring. {_UNITS}"
                )


def _require_between(ratio: float, bounds: tuple[float, float]) -> None:
    if not bounds[0] < ratio < bounds[1]:
        raise NoResultError(
            f"The brain holds {ratio:.2g} times the activity of the parent plasma, which is not "
            f"plausible. {_UNITS}"
        )


def _misfits(parent: Samples, brain: Floats, timing: FrameTiming, delays: Floats) -> Floats:
    """At each delay, the least relative error with which any compartments give the curve."""
    time = np.linspace(min(parent.time[0], _DELAYS[0]), timing.end[-1] - delays[0], 1500)
    supply = np.interp(time, *parent, left=0)
    responses = np.vstack([supply, convolve(time, supply, _WASHOUT_RATES)])
    weights = np.sqrt(timing.duration / timing.duration.sum()) / np.maximum(brain, brain.max() / 5)
    bases = (timing.average(time, responses, delays) * weights).transpose(1, 2, 0)
    bases /= np.linalg.norm(bases, axis=1, keepdims=True) + np.finfo(float).tiny
    return np.array(
        [nnls(each, brain * weights, maxiter=100 * len(responses))[1] for each in bases]
    )
