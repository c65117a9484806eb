"""Parent plasma: the fraction of unchanged tracer, and its product with the plasma.

Times are seconds since injection. Samples that cannot give a curve raise NoResultError, whose
message follows a file's name.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import leastsq
from scipy.special import expit

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.samples import ActivityFit, Samples
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.quality import limits

INTERPOLATE = "interpolate"

# Each falls from 1, given the time over its own time constant, a share, and a positive shape.
CURVES: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "hill": lambda t, rest, shape: rest + (1 - rest) / (1 + t**shape),
    "sigmoid": lambda t, rest, shape: rest + (1 - rest) * (1 + t**3) ** (-shape / 3),
    "power": lambda t, rest, shape: (1 + t**shape) ** (1 - 1 / rest),
    "exponentials": lambda t, rest, shape: (
        (1 - rest) * np.exp(-t) + rest * np.exp(-t / 10 / shape**3)
    ),
}
# Real fractions often depart from every one of them. A name with this ending lets the curve do so.
ADJUSTED = "+spline"
DEFAULT_CURVE = "hill+spline"
_IN_WORDS = {
    "hill": "a Hill function",
    "sigmoid": "a sigmoid",
    "power": "a power function",
    "exponentials": "two exponentials",
    DEFAULT_CURVE: "a Hill function plus a spline for what that missed",
}
_DEPARTURE, _BUMP_WIDTH = 0.06, 0.7  # the width is in the log of time
_BUMPS = np.log(120) + _BUMP_WIDTH * np.arange(1, 8)

# A point of the search is the fraction at the injection, the log of the time constant (s), the
# logit of the share, the log of the shape, and the height of each bump. Each is counted in spreads
# from its usual value, a wide prior that steadies what few samples leave open.
_USUAL, _SPREAD = np.array([0.99, np.log(900), 0.0, 0.5]), np.array([0.02, 1.0, 2.0, 0.6])
_STARTS = np.array([*product([0, -10, -20], np.arange(-3, 3.1, 0.5), range(-2, 3), [-1, 1])])
# An assay's error is a steady part and one that grows as the nuclide decays. These, and the
# departure, are multiples of sqrt(f (1 - f)), as for counts that are split in two.
_STEADY_ERROR, _COUNTING_ERROR = 0.02, 0.01
_FREEDOM = 8.0  # of Student's t, whose tails let the curve pass by an outlier
_FAR = 0.15  # no assay is off by as much
_MOST_ASSAYS = 200  # a table with more was filled in, and is thinned
_STEP = 1e-5

MARGIN = 120.0  # seconds after the scan, which leave room to shift the curve by the blood's delay
_FIRST_PASS, _SETTLED = 120.0, 600.0
_NEARLY_NO_PARENT = 0.05
ERROR_MODES = 6  # these hold over 95% of the variance of V_T


@dataclass(frozen=True, eq=False)
class FractionFit:
    """A curve of the parent fraction.

    Attributes:
        description: What was done to the samples, for a methods paragraph.
        curve: From a point and times (moments,) in seconds to the fractions (moments,).
        point: (parameters,).
        errors: (modes, parameters): independent errors of ``point``.
    """

    description: str
    curve: Callable[[Floats, Floats], Floats]
    point: Floats
    errors: Floats

    def at(self, moments: Floats) -> Floats:
        """The fractions (moments,) at ``moments``, in seconds since injection."""
        return self.curve(self.point, moments).clip(0, 1)

    def errors_at(self, moments: Floats) -> Floats:
        """Independent errors (modes, moments) of the fractions at ``moments`` (s)."""
        moved = np.array([self.curve(self.point + _STEP * mode, moments) for mode in self.errors])
        return (moved - self.curve(self.point, moments)) / _STEP


def outlying_fractions(time: Floats, fraction: Floats, decay_rate: float) -> Bools:
    """Which rows (rows,) hold a fraction that is impossible, or far from the curve of the others.

    Args:
        time: (rows,), in seconds since injection.
        fraction: (rows,). NaN is no outlier.
        decay_rate: The nuclide's, in 1/s.
    """
    outliers = (fraction < -_FAR / 3) | (fraction > 1 + _FAR)
    measured = Samples.merged(time, np.where(outliers | (fraction == 0), np.nan, fraction))
    if len(measured.time) > len(_USUAL):
        curve = fit_fraction(measured, "hill", decay_rate).at(time)
        low, high = np.sort([curve, fraction], 0)
        outliers |= (high > limits.OUTLIER_FACTOR * low + _FAR / 3) & (fraction != 0)
    return outliers


def fit_fraction(measured: Samples, name: str, decay_rate: float) -> FractionFit:
    """Fit one of `CURVES` in a way that resists outliers, or interpolate.

    Args:
        measured: Fractions from 0 to 1.
        name: A key of `CURVES`, `DEFAULT_CURVE` or `INTERPOLATE`.
        decay_rate: The nuclide's, in 1/s.
    """
    time, share = (each[:: 1 + len(each) // _MOST_ASSAYS] for each in measured)
    level = np.clip(median_filter(share, 3, mode="nearest"), 0, 1)
    noise = _binomial_sd(level) * np.hypot(
        _STEADY_ERROR, _COUNTING_ERROR * np.exp(decay_rate * time / 2)
    )
    if name == INTERPOLATE or len(time) < len(_USUAL) or (share == 1).all():

        def through(values: Floats, moments: Floats) -> Floats:
            if time[0] > 0:  # all is parent at the injection, unless it was measured then
                return Samples(np.r_[0, time], np.r_[1, values]).through(moments)
            return Samples(time, values).through(moments)

        return FractionFit("interpolated", through, share, np.diag(noise * (share != 1)))

    falling = CURVES[name.removesuffix(ADJUSTED)]
    bumps = _BUMPS if name.endswith(ADJUSTED) else _BUMPS[:0]

    def curve(point: Floats, moments: Floats) -> Floats:
        parameters = (_USUAL + _SPREAD * point[..., :4]).clip(-20, 20)
        start, log_time, logit, log_shape = parameters.T[..., None]
        moments = np.maximum(moments, 0)
        with np.errstate(over="ignore"):
            plain = start * falling(moments / np.exp(log_time), expit(logit), np.exp(log_shape))
        shapes = np.exp(-(((np.log(moments + 120) - bumps[:, None]) / _BUMP_WIDTH) ** 2))
        return plain + _DEPARTURE * _binomial_sd(plain) * (point[..., 4:] @ shapes)

    def residuals(point: Floats) -> Floats:
        off = _student((curve(point, time) - share) / noise, _FREEDOM)
        # The lungs hold some tracers back at first, and their fraction starts far below 1.
        return np.concatenate([off, _student(point[..., :1], 3), point[..., 1:]], -1)

    def slopes(point: Floats) -> Floats:
        return (residuals(point + _STEP * np.eye(len(point))) - residuals(point)).T / _STEP

    starts = np.pad(_STARTS, [(0, 0), (0, len(bumps))])
    point, scale = starts[(residuals(starts) ** 2).sum(1).argmin()], 1.0
    for _ in range(2):
        noise = noise * np.sqrt(max(scale, 1))  # or a noisy assay would be all outliers
        point = leastsq(residuals, point, Dfun=slopes, full_output=True, ftol=1e-6)[0]
        left, jacobian = residuals(point)[: len(time)], slopes(point)
        covariance = np.linalg.inv(jacobian.T @ jacobian)
        spare = 1 - np.vecdot(jacobian @ covariance, jacobian)[: len(time)]
        # The residuals set the size of the noise, with the assumed size worth two more samples.
        scale = (np.minimum(left**2, _FREEDOM).sum() + 2) / (spare.sum() + 2)
    errors = np.linalg.cholesky(scale * covariance).T
    return FractionFit(f"fitted by {_IN_WORDS[name]}", curve, point, errors)


def _student(off: Floats, freedom: float) -> Floats:
    """Residuals whose sum of squares is minus twice the log likelihood under Student's t."""
    return np.sign(off) * np.sqrt((freedom + 1) * np.log1p(off**2 / freedom))


def _binomial_sd(fraction: Floats) -> Floats:
    """The binomial SD of a fraction, with a floor so that 0 and 1 are not taken as exact."""
    return np.sqrt(np.abs(fraction * (1 - fraction)) + 0.01)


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
