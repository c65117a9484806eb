"""Samples of blood, and the smooth curves of plasma and whole blood that are fitted to them.

The log of plasma, and the log of its ratio to whole blood, are smoothing splines in the log of
time. They are written as a Gaussian process, which gives each sample's leave-one-out residual, the
curves' errors, and the sizes of the noise and of the bends. SciPy's splines give none of these.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage, optimize
from scipy.interpolate import PchipInterpolator

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.kinetics.quality import limits


class Samples(NamedTuple):
    """Activities, ratios or fractions (samples,), at rising times in seconds since injection."""

    time: Floats
    value: Floats

    @classmethod
    def merged(cls, time: Floats, values: Floats) -> "Samples":
        """Sort ``values`` (rows,) by ``time`` (s), drop NaN, and average those of one time."""
        measured = np.isfinite(time + values)
        moments, which = np.unique(time[measured], return_inverse=True)
        return cls(moments, np.bincount(which, values[measured]) / np.bincount(which))

    def late_fall(self) -> float:
        """The rate (1/s) at which the values fall in their last half, or NaN if it has too few."""
        time, value = self.time[self.value > 0], self.value[self.value > 0]
        if len(time) < 2 or time[0] > 0.75 * time[-1] or time[-1] <= 0:
            return np.nan
        late = np.linspace(max(time[-1] / 2, time[0]), time[-1], 50)
        return float(-np.polyfit(late, np.interp(late, time, np.log(value)), 1)[0])

    def through(self, moments: Floats) -> Floats:
        """Interpolate at ``moments`` (s) by a monotone cubic, and extrapolate by `late_fall`."""
        if len(self.time) == 1:
            return np.full(len(moments), self.value[0])
        inside = PchipInterpolator(*self)(np.clip(moments, self.time[0], self.time[-1]))
        beyond = np.maximum(moments - self.time[-1], 0)
        return inside * np.exp(-np.fmax(self.late_fall(), 0) * beyond)


# The prior SD, in log activity, of each source of variance. The samples then refine each of them.
_USUAL = {
    "bends of plasma around its peak": 5.0,
    "bends of plasma at any time": 0.4,
    "bends of the ratio": 0.25,
    "drift of the ratio, as tracer enters the cells": 0.8,
    "drawing a sample, which its plasma and whole blood share": 0.02,
    "counting a tube": 0.025,
    "an autosampler's count": 0.04,
}
_SPREAD = 0.75  # of the log of a size, about its usual value
# An autosampler's calibration is this uncertain, and is all but free if tubes were drawn beside it.
_CALIBRATION, _CROSS_CALIBRATION = 0.05, 0.3
_MOST_TUBES = 100
_ARRIVED, _RISEN = 0.05, 0.2  # shares of the peak
_FIRST_PASS, _LATEST_ARRIVAL = 300.0, 900.0  # seconds
# A sample counts for little once it is off by more than so many standard errors and this log.
_OUTLIER_ERRORS, _OUTLIER_LOG = 4.0, 0.3


class ActivityFit(NamedTuple):
    """Curves at knots that are dense enough to interpolate.

    Attributes:
        plasma: Total plasma.
        ratio: Plasma over whole blood.
        errors: (modes, knots): independent relative errors of ``plasma``.
        outliers: (2, rows): the samples of plasma and of whole blood that the fit left out.
    """

    plasma: Samples
    ratio: Samples
    errors: Floats
    outliers: Bools


def fit_activity(time: Floats, counted: Floats, continuous: Bools, end: float) -> ActivityFit:
    """Fit the samples of one injection.

    Args:
        time: (rows,), in seconds since injection, in any order.
        counted: (2, rows): plasma and whole blood in one unit, NaN where not measured. Some plasma
            after the injection must be positive.
        continuous: (rows,): which rows are an autosampler's.
        end: The time (s) that the curves must reach.
    """
    bins = _bins(time, continuous, np.isfinite(counted[0]))
    when, by_machine = _medians(time, bins), _medians(continuous * 1.0, bins) > 0
    values = np.array([_medians(column, bins) for column in counted])
    paired = (values > 0).all(0)
    ratio = np.median(values[0, paired] / values[1, paired]) if paired.any() else 1.0
    values[1] *= ratio
    rough = np.where(np.isnan(values[0]), values[1], values[0])
    arrival, peak, height = _landmarks(Samples.merged(when, rough))

    # No curve rises, far above its peak, before that peak.
    after = (when > arrival) & np.isfinite(rough)
    outliers = after & ((values <= 0) | ((when < peak) & (values > limits.OUTLIER_FACTOR * height)))
    kind, row = np.nonzero(after & (values > 0) & ~outliers)
    logs = np.log(values[kind, row] / height)
    tail = np.geomspace(peak - arrival, max(end, when[after].max()) - arrival, 30) + arrival
    knots, at = np.unique(np.r_[when[row], when[after], tail].round(3), return_inverse=True)
    # The curves' values at the knots, plasma's and then the ratio's, give each sample's.
    reading = np.eye(len(knots))[at[: len(row)]]
    reading = np.c_[reading, -kind[:, None] * reading]
    first_pair = when[paired].min() if paired.any() else arrival
    curves = _curve_covariances(knots - arrival, peak - arrival, first_pair - arrival)

    # On the rise, a second between filling two tubes moves their ratio far.
    rising = np.where(when[row] < peak, np.maximum(np.exp(-logs), 1), 1)
    manual, together = ~by_machine[row], row[:, None] == np.unique(row)
    fixed, *parts = (reading @ each @ reading.T for each in curves)
    beside = (when[row][manual] < when[row][~manual].max(initial=0)).sum() > 2
    calibration = _CROSS_CALIBRATION if beside else _CALIBRATION * manual.any()
    fixed += calibration**2 * np.outer(~manual, ~manual)
    parts += [
        manual * (row[:, None] == row),
        np.diag(manual * rising**2),
        np.diag(~manual * rising),
    ]

    usual, ways = np.array(list(_USUAL.values())), np.c_[np.eye(len(row)), together]
    # An uneven injection can put a whole sample of the first pass well off the curve.
    whole = np.r_[np.bincount(row)[row] == 1, together.any(0)]
    uneven = whole & ((when[row] < min(peak, _FIRST_PASS) + 60) @ ways > 0)
    least = np.where(uneven, np.log(limits.OUTLIER_FACTOR), _OUTLIER_LOG)
    extra = _outlier_variances(logs, fixed + np.tensordot(usual**2, parts, 1), ways, least)
    fixed += (ways * extra) @ ways.T
    variances = _likeliest(logs, fixed, np.array(parts), usual) ** 2
    prior = np.tensordot(np.r_[1, variances][: len(curves)], curves, 1)
    seen = fixed + np.tensordot(variances, parts, 1)
    gain = linalg.solve(seen, reading @ prior, assume_a="pos").T
    plasma, relative = np.split(np.exp(gain @ logs), 2)
    sizes, modes = np.linalg.eigh((prior - gain @ reading @ prior)[: len(knots), : len(knots)])

    outliers &= ~by_machine  # whose late counts may well be negative
    outliers[kind, row] = ways @ extra > np.log(limits.OUTLIER_FACTOR) ** 2
    before = Samples.merged(when[when <= arrival], rough[when <= arrival])
    start = np.where(before.value < _RISEN * height, before.value, 0).clip(0)
    return ActivityFit(
        Samples(np.r_[before.time, knots], np.r_[start, height * plasma]),
        Samples(knots, ratio * relative),
        np.pad((modes * np.sqrt(sizes.clip(0))).T, [(0, 0), (len(start), 0)]),
        outliers[:, bins] & np.isfinite(counted),
    )


def _bins(time: Floats, continuous: Bools, with_plasma: Bools) -> Ints:
    """Labels (rows,) that join an autosampler's counts over 2 s plus 3% of their time.

    Very many tubes are joined too, since the fit takes time as the cube of what is left.
    """
    joined = continuous | (len(np.unique(time[~continuous])) > _MOST_TUBES)
    stretch = np.floor(np.sign(time) * np.log1p(0.015 * np.abs(time)) / 0.03)
    keys = np.c_[np.where(joined, stretch, time), continuous, with_plasma]
    return np.unique(keys, axis=0, return_inverse=True)[1]


def _medians(values: Floats, bins: Ints) -> Floats:
    known, found = np.isfinite(values), np.full(bins.max() + 1, np.nan)
    if known.any():
        labels = np.unique(bins[known])
        found[labels] = ndimage.median(values[known], bins[known], labels)
    return found


def _landmarks(rough: Samples) -> tuple[float, float, float]:
    """The last time before the tracer's arrival, and the time and height of its peak."""
    arrived = np.maximum.accumulate(rough.value > _RISEN * rough.value.max())
    missing = (rough.value <= 0) & (arrived | (rough.time > _LATEST_ARRIVAL))
    rough = Samples(rough.time[~missing], rough.value[~missing])
    level = ndimage.median_filter(rough.value, 3, mode="nearest")
    height = level.max() if level.max() > 0 else rough.value.max()
    risen = np.argmax(level > _RISEN * height)
    quiet = rough.time[:risen][(level < _ARRIVED * height)[:risen]]
    arrival = quiet[-1] if len(quiet) else min(rough.time[0] - 1, 0)
    return arrival, max(rough.time[level.argmax()], arrival + 1), height


def _curve_covariances(age: Floats, peak: float, first_pair: float) -> list[Floats]:
    """Prior covariances of log plasma and of the log ratio, at ``age`` seconds since arrival.

    The first holds the trends that are not smoothed away: plasma may follow any power of time times
    an exponential. The others are the bends and the drift, in the order of `_USUAL`.
    """

    def walk(axis: Floats, order: int, weights: Floats | float = 1.0) -> Floats:
        """Random steps (order 0) or bends (order 1) at each knot, counted back from the last."""
        widths = np.diff(axis, prepend=axis[0]) + np.diff(axis, append=axis[-1])
        ahead = axis - axis[:, None]
        effects = (ahead > 0) * ahead**order * np.sqrt(widths / 2) * weights
        return effects @ effects.T

    # The ratio's trend is not carried back to a peak that only an autosampler saw: the slope of two
    # noisy samples made V_T less repeatable.
    fast, slow = np.log(age + 5), np.log(np.maximum(age, first_pair) + 300)
    trends = np.array([fast - fast[-1], age / age[-1] - 1, 0.3 * (slow - slow[-1])])
    near_peak = 1 / (1 + (age / (min(peak, _FIRST_PASS) + 60)) ** 1.5)
    none = np.zeros((len(age), len(age)))
    return [
        linalg.block_diag(25 + trends[:2].T @ trends[:2], 25 + np.outer(trends[2], trends[2])),
        linalg.block_diag(walk(fast, 1, near_peak), none),
        linalg.block_diag(walk(fast, 1), none),
        linalg.block_diag(none, walk(slow, 1)),
        linalg.block_diag(none, walk(fast, 0, 200 / (age + 200))),
    ]


def _outlier_variances(logs: Floats, covariance: Floats, ways: Floats, least: Floats) -> Floats:
    """The extra variance (ways,) that lets the curves pass by each outlier, found worst first.

    Args:
        logs: (counts,), of the activities.
        covariance: (counts, counts), of the logs if none is an outlier.
        ways: (counts, ways): what can be wrong, which is one count or both counts of one sample.
        least: (ways,): an error below this log is never an outlier.
    """
    extra = np.zeros(ways.shape[1])
    for _ in logs:
        solved = linalg.solve(covariance + (ways * extra) @ ways.T, ways, assume_a="pos")
        precision = np.vecdot(solved.T, ways.T)
        off = logs @ solved / precision  # from what all the other samples predict
        excess = off**2 - np.maximum(_OUTLIER_ERRORS**2 / precision, least**2)
        if excess.max() <= 0:
            break
        worst = np.argmax(off**2 * precision * (excess > 0))
        extra[worst] += off[worst] ** 2
    return extra


def _likeliest(logs: Floats, fixed: Floats, parts: Floats, usual: Floats) -> Floats:
    """The standard deviation (parts,) of each part of the covariance that suits the logs best."""

    def cost(changes: Floats) -> tuple[float, Floats]:
        variances = (usual * np.exp(changes)) ** 2
        factor = linalg.cho_factor(fixed + np.tensordot(variances, parts, 1))
        inverse = linalg.cho_solve(factor, np.eye(len(logs)))
        pull = inverse @ logs
        slopes = variances * np.tensordot(parts, inverse - np.outer(pull, pull))
        value = logs @ pull / 2 + np.log(np.diag(factor[0])).sum()
        return value + changes @ changes / 2 / _SPREAD**2, slopes + changes / _SPREAD**2

    bounds = [(-4, 4)] * len(usual)
    return usual * np.exp(optimize.minimize(cost, 0 * usual, jac=True, bounds=bounds).x)
