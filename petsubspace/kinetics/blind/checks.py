"""Where the subspace model starts to hold, and signs that it does not."""

import numpy as np
from numpy.polynomial.polynomial import polyvander

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind import shape
from petsubspace.kinetics.blind.screening import retention
from petsubspace.kinetics.graphical import ma1_prediction
from petsubspace.kinetics.timing import FrameTiming

MIN_FITTED_FRAMES = 4  # two more than MA1 has parameters
# Over the simulated family MA1's bias and noise balance when it starts near this part of the scan.
EARLIEST_AUTO = 1 / 6
# The customary rule for t*: no fitted frame is further than this from the fit.
MAX_DEVIATION = 0.1
# A root mean square misfit above this is more than noise and the mixing of tissues explain.
MAX_MISFIT = 0.05
# A jump or bend counts if it strays from any smooth curve over this range, as a share of activity.
MIN_BREAK = 0.08
# It must also explain this share of what a smooth curve leaves unexplained.
MIN_BREAK_SHARE = 0.75


def first_frame_at(t_star: float, timing: FrameTiming) -> int:
    """The first frame that starts at t* or later, give or take the rounding of times."""
    return int(np.searchsorted(timing.start, t_star - 1))


def latest_first_frame(timing: FrameTiming) -> int:
    """The last start that leaves enough frames, and the second half of the scan, to fit."""
    by_mid_scan = int(np.searchsorted(timing.start, timing.end[-1] / 2, "right")) - 1
    return max(min(by_mid_scan, len(timing) - MIN_FITTED_FRAMES), 0)


def auto_first_frame(mean: Floats, timing: FrameTiming, input_shape: Floats) -> int:
    """The earliest frame from which MA1 follows the brain's ``mean`` curve."""
    latest = latest_first_frame(timing)
    for first in range(first_frame_at(EARLIEST_AUTO * timing.end[-1], timing), latest):
        integral = shape.area(input_shape, timing.mid[first:] / timing.end[-1])
        fitted = ma1_prediction(mean[None], timing, integral, first)[0]
        if (np.abs(fitted - mean[first:]) <= MAX_DEVIATION * fitted).all():
            return first
    return latest


def misfit(extremes: Floats, timing: FrameTiming, integral: Floats, first: int) -> list[str]:
    """A doubt if MA1 does not follow the curves of ``screening.extremes``."""
    activity, weights = extremes[:, first:], timing.duration[first:]
    residual = ma1_prediction(extremes, timing, integral, first) - activity
    worst = np.sqrt((residual**2 @ weights) / (activity**2 @ weights)).max()
    if worst <= MAX_MISFIT:
        return []
    return [
        f"The model misses the curves after t* by up to {worst:.0%}. Slow binding, metabolites, "
        "noise or motion can do that, and V_T then depends on t* and on the scan's length."
    ]


def lingering(extremes: Floats, timing: FrameTiming, infusion: bool) -> list[str]:
    """A doubt if, after a bolus, the tissue that clears last has not begun to."""
    if infusion or retention(extremes, timing)[-1] < 1:
        return []
    return [
        "Some tissue is still gaining tracer late in the scan. Its V_T is extrapolated, and has no "
        "meaning if the tracer is trapped there."
    ]


def breaks(extremes: Floats, timing: FrameTiming) -> list[str]:
    """A doubt if the brain's curve, or the contrast within it, jumps or bends downward."""
    late = (timing.start >= EARLIEST_AUTO * timing.end[-1]) & (extremes > 0).all(0)
    timing, (fastest, mean, slowest) = timing[late], np.log(extremes[:, late])
    if len(timing) < 6:  # a smooth curve and a break take four parameters
        return []
    root = np.sqrt(timing.weights)
    smooth = np.linalg.qr(polyvander(np.log(timing.mid / timing.mid[0]), 2) * root[:, None])[0]

    def rough(values: Floats) -> Floats:
        return values * root - (values * root) @ smooth @ smooth.T

    moments = timing.start[1:-1]
    since = timing.mid - moments[:, None]
    patterns = rough(np.vstack([since > 0, -np.maximum(since, 0)]))
    lengths = (patterns**2).sum(1)
    for curve in rough(np.array([mean, slowest - fastest])):
        sizes = patterns @ curve / lengths
        sizes[: len(moments)] = np.abs(sizes[: len(moments)])
        explained = np.where(
            sizes * np.ptp(patterns / root, axis=1) > MIN_BREAK, sizes**2 * lengths, 0
        )
        if explained.max() > MIN_BREAK_SHARE * (curve @ curve):
            minute = moments[explained.argmax() % len(moments)] / 60
            return [
                f"The curves change abruptly near {minute:.0f} min, as after a drug, a movement or "
                "a fault in the reconstruction. V_T assumes that nothing changes during the scan."
            ]
    return []
