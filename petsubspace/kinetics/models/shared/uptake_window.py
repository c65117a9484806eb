"""Mean activity over a window of time, for SUV and SUVR. A static scan allows nothing else."""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import UNPHYSICAL, Fit, Measure
from petsubspace.kinetics.models.base import Input
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.quality.screening import Screening
from petsubspace.kinetics.solvers.least_squares import regress
from petsubspace.kinetics.timing import ROUNDING, FrameTiming

WINDOW_SECONDS = 20 * 60
# Noise is read from the scatter about a straight line, of at least this many frames if possible.
SCATTER_FRAMES = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowInput(Input):
    """The time window of SUV or SUVR, and the curve by which the mean activity is divided.

    Attributes:
        divisor: (usable frames,), in the curves' unit.
    """

    divisor: Floats

    @property
    def seconds(self) -> Floats:
        """How much of each of its frames lies in the window."""
        return _overlap(self.frames, self.span)


def lacks_uptake(scan: Screening) -> bool:
    """Whether a scan is timed from the injection, and yet does not show the tracer arrive.

    Frames that are too few for a trend show that only by a steep first step.

    Args:
        scan: The brain's curves (n, frames), in any unit, with their times since injection.
    """
    if len(scan.timing) >= limits.FEWEST_DYNAMIC_FRAMES or not len(scan.extremes):
        return scan.mistimed
    brain = scan.extremes[1]
    timed_from_zero = scan.timing.start[0] <= limits.EARLIEST_ARRIVAL_SECONDS
    return bool(timed_from_zero and brain[:2].max() < limits.LEAST_FIRST_RISE * brain[0])


def window_input(
    evidence: Evidence, asked: tuple[float, float] | None, divisor: Floats
) -> WindowInput:
    """Choose the window of SUV or SUVR, and build SUV's input.

    Unless one is asked for, it is all of a static or late scan, or the last 20 min of a dynamic
    one.

    Args:
        evidence: The scan.
        asked: Its start and end, in seconds since injection.
        divisor: (usable frames,): the dose per body weight, or a reference region's curve.
    """
    timing, untimed = evidence.used.timing, lacks_uptake(evidence.screening)
    if evidence.dynamic and (faults := evidence.screening.value_faults):
        raise NoResultError(" ".join(faults))
    if asked:
        timing = _frames_within(timing, asked, untimed)
    elif evidence.dynamic:
        latest = max(timing.end[-1] - WINDOW_SECONDS, timing.end[-1] / 2) + ROUNDING
        timing = timing[max(int(np.searchsorted(timing.start, latest, "right")) - 1, 0) :]
    start, end = float(timing.start[0]), float(timing.end[-1])
    if asked and len(timing) > 1:  # one frame stands for all of its time, whatever is asked
        start, end = max(start, asked[0]), min(end, asked[1])
    when = f"from {max(start, 0) / 60:.3g} to {end / 60:.3g} min after the injection"
    return WindowInput(
        scan=evidence,
        frames=timing,
        uses=("dose",),
        span=(start, end),
        divisor=divisor,
        description=f"Activity was averaged {'over the whole scan' if untimed else when}.",
        settings={"TStar": None, "TEnd": None} if untimed else {},
        denoised=False,
    )


def mean_ratio(curves: Curves, source: WindowInput) -> Fit:
    """Divide each curve's mean over the window by the mean of the source's ``divisor``.

    Args:
        curves: (n, usable frames), in the divisor's unit.
        source: The window. A frame counts by its seconds within that.

    Returns:
        A fit with the measure ``SUV`` (n,). Its error is NaN if the scan has under three frames.
    """
    timing, window = curves.timing, source.window(curves)
    weights, divisor = source.seconds, source.divisor
    values = np.where(np.isfinite(curves.values), curves.values, np.nan)
    total = divisor[window] @ weights
    value = values[:, window] @ weights / total

    first, last = np.flatnonzero(window)[[0, -1]]
    near = slice(max(min(first, last + 1 - SCATTER_FRAMES), 0), last + 1)
    root, se = np.sqrt(timing.duration[near]), np.full(len(curves), np.nan)
    if len(root) > 2:
        left = (values[:, near] - np.outer(value, divisor[near])) * root
        time = (timing.mid[near] - timing.mid[last]) * root
        slope, level = regress(left, time, root)
        left -= np.outer(slope, time) + np.outer(level, root)
        gain = (weights**2 / timing.duration[window]).sum()
        se = np.sqrt(np.vecdot(left, left) / (len(root) - 2) * gain) / total
    fit = Fit(curves, window, weights, np.outer(value, divisor[window]), 1)
    empty = np.isnan(value) | ~np.logical_or.reduce(values[:, window] != 0, 1)
    return fit.giving({"SUV": Measure(value, se)}, {UNPHYSICAL: empty})


def _overlap(timing: FrameTiming, span: tuple[float, float]) -> Floats:
    """The seconds (frames,) of each frame that lie within ``span``."""
    return np.clip(timing.end, *span) - np.clip(timing.start, *span)


def _frames_within(timing: FrameTiming, asked: tuple[float, float], untimed: bool) -> FrameTiming:
    """Select the frames in the window, or raise NoResultError if they cannot stand for it."""
    seconds = _overlap(timing, asked)
    inside = seconds > np.minimum(ROUNDING, timing.duration / 2)
    window = f"the window from {asked[0] / 60:g} to {asked[1] / 60:g} min"
    filled = seconds[inside].sum() >= limits.LEAST_WINDOW_COVER * (asked[1] - asked[0])
    if untimed and not (filled and inside.all()):
        raise NoResultError(
            f"The scan's time after the injection is not known, so {window} cannot be placed.",
            "Give InjectionStart and the frames' times, or leave out --suv-window.",
        )
    if not filled:
        raise NoResultError(
            f"The frames fill under half of {window}. The scan runs from "
            f"{timing.start[0] / 60:.3g} to {timing.end[-1] / 60:.3g} min after the injection."
        )
    return timing[inside]
