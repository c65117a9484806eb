"""From the fitted blood to a model's input, if the samples cover the scan.

Times are seconds since injection. Samples that cannot give a curve raise NoResultError, whose
message follows a file's name.
"""

import numpy as np
from scipy.ndimage import median_filter

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.activity import ActivityFit
from petsubspace.kinetics.blood.parent_fraction import FractionFit
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.quality import limits

MARGIN = 120.0  # seconds after the scan, which leave room to shift the curve by the blood's delay
_FIRST_PASS, _SETTLED = 120.0, 600.0
_NEARLY_NO_PARENT = 0.05
ERROR_MODES = 6  # these hold over 95% of the variance of V_T


def measured_fractions(time: Floats, fraction: Floats) -> Samples:
    """The assays in a table's ``time`` (s) and ``fraction`` (rows,), if they can be a parent's."""
    # Tables often open with zeros from before the tracer's arrival, which measure nothing.
    fraction = np.where((time <= _FIRST_PASS) & (fraction == 0), np.nan, fraction)
    if not np.isfinite(fraction[time > 0]).any():
        raise NoResultError(
            "holds no metabolite_parent_fraction.",
            "If the tracer has no metabolites in plasma, use --no-metabolites.",
        )
    measured = Samples.merged(time, fraction)
    share = measured.value
    if ((share == 0) & (np.r_[1, share[:-1]] > _NEARLY_NO_PARENT)).any():
        raise NoResultError("has a parent fraction that drops to 0.", "Write n/a for none.")
    early, late = np.array_split(share, 2)
    if len(late) and np.median(late) - np.median(early) > limits.MOST_FRACTION_RISE:
        raise NoResultError(
            "has a metabolite_parent_fraction that rises overall.",
            "It must be the share of unchanged tracer, not of metabolites, in one unit throughout.",
        )
    return measured


def reached(measured: Floats, moments: Floats) -> Bools:
    """Which ``moments`` (s) lie near enough to the times (s) of the ``measured`` fractions."""
    near = moments <= limits.BLOOD_REACH * measured[-1]
    for start, end in _long_gaps(measured):
        near &= (moments <= 1.1 * start) | (moments >= end / 1.1)
    return near


def require_cover(samples: Samples, scan_end: float) -> None:
    """Raise NoResultError unless ``samples`` follow the tracer from arrival to ``scan_end`` (s)."""
    time, activity = from_injection(samples)
    if time[-1] < limits.LEAST_BLOOD_COVER * scan_end:
        raise NoResultError(
            f"gives parent plasma only until {time[-1]:g} s of a {scan_end:g} s scan, too early "
            "to extrapolate.",
            "Plasma and parent fraction must reach the scan's last part, with times in seconds.",
        )
    if activity.max() <= 0:
        raise NoResultError("holds no positive plasma activity.")
    risen = np.argmax(activity > activity.max() / 5)
    if time[risen] < -limits.EARLIEST_BLOOD:
        raise NoResultError(
            f"has tracer in the blood {-time[risen]:g} s before the injection.",
            "Check InjectionStart and that the blood is timed from TimeZero, or use --blood-delay.",
        )
    # Under a constant infusion there is no peak to miss: the curve goes on rising.
    sudden = activity[risen] > limits.NEAR_PEAK * activity.max()
    if risen and sudden and time[risen] - time[risen - 1] > limits.LONGEST_STEP_TO_PEAK:
        raise NoResultError(
            f"misses the peak: its first sample with tracer is at {time[risen]:g} s.",
            "Add the early samples; late ones alone serve --calibrate samples.",
        )
    require_no_long_gap(time, "plasma sample")


def require_no_jump(plasma: Samples) -> None:
    """Raise NoResultError if ``plasma`` steps to another level, as when its unit changes."""
    late = (plasma.time > limits.JUMPS_FROM) & (plasma.value > 0)
    time, level = plasma.time[late][1:-1], median_filter(plasma.value[late], 3)[1:-1]
    spacing, change = time[1:] / time[:-1], level[1:] / level[:-1]
    up, down = limits.LARGEST_JUMPS
    sudden = (change > np.maximum(up, 2 * spacing)) | (change < np.minimum(down, spacing**-4))
    if sudden.any():
        step = sudden.argmax()
        raise NoResultError(
            f"has plasma that jumps by a factor of {change[step]:.3g} between {time[step]:g} and "
            f"{time[step + 1]:g} s after the injection.",
            "Check the values, units and times there.",
        )


def require_no_long_gap(time: Floats, what: str) -> None:
    """Raise NoResultError if the ``time`` (s) of the samples of ``what`` leaves a long gap."""
    if len(gaps := _long_gaps(time)):
        start, end = gaps[0]
        raise NoResultError(f"has no {what} between {start:g} and {end:g} s, too long to bridge.")


def from_injection(samples: Samples) -> Samples:
    """The ``samples`` of an activity, with a zero at the injection if they begin later."""
    time, activity = samples
    return Samples(np.r_[0, time], np.r_[0, activity]) if time[0] > 0 else samples


def parent_plasma(activity: ActivityFit, fraction: FractionFit, scan_end: float) -> Plasma:
    """Fitted plasma times the fitted parent fraction, with the errors of both.

    Args:
        activity: Its unit is the result's.
        fraction: Of the same injection.
        scan_end: In seconds. The curve is given at every second at first, and then at every tenth.
    """
    knots, total = activity.plasma.time, from_injection(activity.plasma)
    time = np.r_[np.ceil(max(total.time[0], -MARGIN)) : _SETTLED, _SETTLED : scan_end + MARGIN : 10]
    time = time[time < scan_end + MARGIN]
    level, share = total.through(time), fraction.at(time)
    relative = np.array([np.interp(time, knots, mode) for mode in activity.errors])
    errors = level * np.r_[relative * share, fraction.errors_at(time)]

    parent, span = level * share, np.gradient(time)
    if not parent.any():
        raise NoResultError("holds no parent tracer in plasma.")
    if (error := np.linalg.norm(errors @ span) / (parent @ span)) > limits.MOST_AREA_ERROR:
        worst = time[np.linalg.norm(errors * np.maximum(time, 1), axis=0).argmax()]
        raise NoResultError(
            f"leaves the area of the input open by {error:.0%}. The samples around {worst:g} s "
            "are too few, or contradict each other."
        )
    # V_T feels the area of the peak and the level of the tail, so the modes are ranked by both.
    felt = np.array(
        [np.cumsum(errors * span, 1) / (parent @ span), errors / (parent + parent[-1] / 10)]
    )
    ranked = np.linalg.eigh((felt * span @ felt.mT).sum(0))[1][:, ::-1]
    return Plasma(time, parent, ranked[:, :ERROR_MODES].T @ errors)


def _long_gaps(time: Floats) -> Floats:
    """The start and end (gaps, 2) of each gap, from the injection on, that no curve can bridge."""
    time = np.union1d(0, time[time > 0])
    longest = np.maximum(time[:-1] + limits.FREE_BLOOD_GAP, limits.BLOOD_GAP_FACTOR * time[:-1])
    return np.c_[time[:-1], time[1:]][time[1:] > longest]
