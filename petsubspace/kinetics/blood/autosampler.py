"""Tubes are the standard, and an autosampler fills in between them.

Its counts are used as far as the tubes bear them out, and on the tubes' scale. That settles a
wrong calibration, a rinsed line, a pump that stops and a missing decay correction alike.
Times are seconds since injection.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.quality import limits

_FIRST_PASS = 230.0  # seconds. It is over at twice the time of the peak, or by then.
_SETTLING = 30.0  # seconds that a change in the line takes to pass the detector
_NEAR = 0.2  # the counts within this share of a tube's time are compared with it
# The errors of that comparison: of the tube, in the time that it stands for (s), and of a straight
# line between two tubes, for each squared log of their times' ratio.
_TUBE_ERROR, _TIME_ERROR, _BEND = 0.035, 15.0, 0.3
_SMOOTHING = 1.5  # seconds. The slope would otherwise multiply the noise of single counts.


def undispersed(time: Floats, activity: Floats, seconds: float) -> Floats:
    """The activities (rows,) before their convolution with an exponential.

    Args:
        time: (rows,), in seconds, in any order.
        activity: (rows,), as measured, in any unit. NaN stays NaN.
        seconds: The time constant.
    """
    known = Samples.merged(time, activity)
    if len(known.time) < 3:
        return activity
    steady = median_filter(known.value, 3, mode="nearest")  # against an outlying count
    step = np.quantile(np.diff(known.time), 0.25)
    steady = gaussian_filter1d(steady, _SMOOTHING / step, mode="nearest")
    return activity + seconds * np.interp(time, known.time, np.gradient(steady, known.time))


def far_below(counts: Samples, tubes: Samples) -> Bools:
    """Which of the ``counts`` after their peak are too far below the next ``tubes`` to be blood.

    Their neighbours count too, since the line empties and fills gradually.
    """
    # The lower of the next two, since one of them may be an outlier.
    lower = np.minimum(tubes.value, np.r_[tubes.value[1:], np.inf])
    floor = np.r_[lower, -np.inf][np.searchsorted(tubes.time, counts.time)]
    level, peak = _level_and_peak(counts)
    after = counts.time > peak
    low = counts.time[after & (level < floor / limits.MOST_AUTOSAMPLER_FACTOR)]
    first, last = (np.searchsorted(low, counts.time + side) for side in (-_SETTLING, _SETTLING))
    return after & (last > first)


def calibrate(counts: Samples, tubes: Samples) -> tuple[float, float]:
    """What the ``counts`` read over the ``tubes``, and the time up to which that holds.

    If the tubes beside them show one factor, it holds throughout. If their ratio drifts, it cannot
    be carried back to the peak. The counts are then taken as they are written, up to the last tube
    that agrees with them.

    Raises:
        NoResultError: The two contradict each other.
    """
    time, ratio, error = _comparisons(counts, tubes)
    if not len(time):
        return 1.0, np.inf
    if not _drifts(time, ratio, error):
        middle = np.quantile(ratio, 0.5, weights=error**-2, method="inverted_cdf")
        if middle**2 * np.sum(error**-2) < 2**2:  # the fit of the curves refines what is left
            return 1.0, np.inf
        if abs(middle) < np.log(limits.MOST_AUTOSAMPLER_FACTOR):
            return float(np.exp(middle)), np.inf
    agreeing = np.flatnonzero(np.abs(ratio) < limits.AUTOSAMPLER_AGREES)
    if len(agreeing) and 2 * len(agreeing) > agreeing[-1]:  # at least half of those up to the last
        return 1.0, float(time[agreeing[-1]])
    raise NoResultError(
        f"contradicts the tubes: the autosampler reads {np.exp(ratio[0]):.2g} times "
        f"their activity at {time[0]:.0f} s, and {np.exp(ratio[-1]):.2g} at {time[-1]:.0f} s.",
        "Check its unit and decay correction, and write n/a for its counts from when the pump "
        "stopped. If a tube is at fault, name it in --exclude-samples.",
    )


def _level_and_peak(counts: Samples) -> tuple[Floats, float]:
    """The running median of the counts, and the time at which it is highest."""
    level = median_filter(counts.value, 5, mode="nearest")
    return level, counts.time[level.argmax()]


def _comparisons(counts: Samples, tubes: Samples) -> Floats:
    """The time, the log of counts over tubes, and its error, at each tube and at the last count."""
    _, peak = _level_and_peak(counts)
    moments = np.union1d(tubes.time, counts.time[-1])
    known = (moments >= tubes.time.min(initial=np.inf)) & (moments <= tubes.time.max(initial=0))
    found, logs = [], np.log(tubes)
    for moment in moments[known & (moments > min(2 * peak, _FIRST_PASS))]:
        near = np.abs(counts.time - moment) <= _NEAR * moment
        if near.sum() < 4:
            continue
        since = counts.time[near] - moment
        (slope, level), spread = np.polyfit(since, counts.value[near], 1, cov=True)
        drawn = np.exp(np.interp(np.log(moment), *logs))
        before, after = tubes.time[tubes.time <= moment][-1], tubes.time[tubes.time >= moment][0]
        between = _BEND * np.log(moment / before) * np.log(after / moment)
        own = np.sqrt(spread[1, 1] + (slope * _TIME_ERROR) ** 2)
        if own < limits.AUTOSAMPLER_AGREES * level and between < limits.AUTOSAMPLER_AGREES:
            error = np.linalg.norm([_TUBE_ERROR, own / level, between])
            found.append([moment, np.log(level / drawn), error])
    return np.reshape(found, (-1, 3)).T


def _drifts(time: Floats, ratio: Floats, error: Floats) -> bool:
    """Whether a trend explains the log ``ratio`` clearly better than one factor does.

    A trend that starts from agreement at the injection has no more freedom than one factor, so it
    needs less evidence than one from any start.
    """

    def misfit(*terms: Floats) -> float:
        design = np.transpose(terms) / error[:, None]
        return np.sum((design @ np.linalg.lstsq(design, ratio / error)[0] - ratio / error) ** 2)

    steady, from_start, free = misfit(time**0), misfit(time), misfit(time**0, np.log(time))
    noise = max(1, min(free, from_start) / (len(time) - 2)) if len(time) > 3 else 1
    return max((steady - from_start) / 2**2, (steady - free) / 3**2) > noise
