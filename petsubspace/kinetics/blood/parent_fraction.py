"""The share of plasma's activity that is unchanged tracer, as a falling curve."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import leastsq
from scipy.special import expit

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.blood.samples import Samples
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
