"""Screen the brain's curves before any fit: is the scan sound, and is the tracer trapped?

Faults come in levels, and each level includes the ones before. Value faults rule out even SUV. Scan
faults rule out every kinetic model. Area faults rule out models that integrate the curves. Volume
faults keep V_T and BP_ND from being fitted by default.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import Finding, NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.quality.broken_frames import broken_frames, order_faults
from petsubspace.kinetics.timing import FrameTiming, unseen_error
from petsubspace.kinetics.tissues import Tissues, log_slope, retention

Kinetics: TypeAlias = Literal["reversible", "irreversible", "unclear"]

SETTLED = 0.25  # the share of the scan after which free tracer is in equilibrium between tissues
TRAPS = (
    "The region does not wash out, so it has no V_T or BP_ND. Use --models Patlak or refPatlak, or "
    "--kinetics reversible to fit it anyway."
)


def change_warning(seconds: float) -> Finding:
    """The warning for curves that leave their smooth course ``seconds`` after the injection."""
    sentence = (
        f"The curves leave their course near {seconds / 60:.0f} min, as after a movement, a drug "
        "or a fault in the reconstruction. The models assume that nothing changes."
    )
    mend = f"To leave out the later frames, run this scan with --t-end {np.ceil(seconds):.0f}s"
    if seconds < limits.SHORTEST_FOR_VOLUME:
        mend = "If the fits confirm it, leave this scan out"
    elif seconds < limits.ABOUT_AN_HOUR:  # so short a scan may not show washout
        mend += ", and with --kinetics reversible if the tracer washes out"
    return Finding("warning", "scan", sentence, f"{mend}.")


def trapping_rows(curves: Curves, clearing: Floats) -> Bools:
    """Which curves keep their tracer while the rest of the brain clears, as with FDOPA.

    Late in the scan ``activity = a * area of clearing + b * clearing - washout * own area``, and a
    washout of zero is Patlak's equation with a reference tissue.

    Args:
        curves: n regions or voxels, over usable frames only.
        clearing: (frames,): the tissue that clears first, in the same unit.

    Returns:
        (n,).
    """
    timing = curves.timing
    window = curves.window(SETTLED * timing.end[-1])
    root = np.sqrt(timing.duration[window])
    supply = np.c_[timing.integrate(clearing), clearing][window] * root[:, None]
    solver = np.linalg.pinv(supply)
    beyond = (np.eye(len(root)) - supply @ solver) * root  # what Patlak's equation leaves
    with np.errstate(divide="ignore", invalid="ignore"):
        late = curves.values[:, window]
        trapped, free = (late * root @ solver.T * supply[-1]).T
        built_up = trapped / (trapped + free) > limits.TRAPPED_SHARE
        area = curves.area[:, window] @ beyond.T
        pull = -area / np.vecdot(area, area)[:, None]
        washout = np.vecdot(pull, late @ beyond.T)
        residual = (late @ beyond.T + washout[:, None] * area) / root
        gradient = np.zeros(curves.values.shape)
        gradient[:, window] = pull * root
        error = Fit(curves, window, root**2, late - residual, 3).error(gradient)
    return built_up & ((washout + 2 * error) * timing.end[-1] * limits.SLOWEST_WASHOUT_IN_SCANS < 1)


@dataclass(frozen=True, eq=False)
class Screening:
    """The findings about one scan. Each list of faults holds sentences, or none for a sound scan.

    Attributes:
        curves: (n, frames), of the brain, in any unit. Those that are empty, repeated or hold NaN
            are ignored.
        timing: Their frames, in seconds since injection.
        volumes: (n,), which weight them.
        infusion: Whether a constant infusion followed the bolus.
        given: "reversible" or "irreversible" overrules what the curves suggest.
    """

    curves: Floats
    timing: FrameTiming
    volumes: Floats
    infusion: bool = False
    given: str = "auto"

    @cached_property
    def extremes(self) -> Floats:
        """As `Tissues.extremes` gives them, and empty if no curve is usable."""
        tissues = Tissues.among(self.curves, self.timing, self.volumes)
        return tissues.extremes if len(tissues.curves) else tissues.curves

    @cached_property
    def dynamic(self) -> bool:
        """Whether the scan follows the tracer from the injection, and is not static or late."""
        return self._timed_as_dynamic and not self.mistimed

    @property
    def _timed_as_dynamic(self) -> bool:
        prompt = self.timing.start[0] <= limits.LATEST_DYNAMIC_START
        return bool(prompt and len(self.timing) >= limits.FEWEST_DYNAMIC_FRAMES)

    @cached_property
    def mistimed(self) -> bool:
        """Whether frames that are timed from the injection on show no uptake."""
        timing = self.timing
        if not (self._timed_as_dynamic and len(self.extremes)):
            return False
        brain, first = self.extremes[1], timing.duration[0]
        if first <= limits.LONG_FIRST_FRAME:
            stop = np.searchsorted(timing.start, timing.start[0] + limits.TREND_SECONDS)
            off = _distance_from_trend(brain, timing, 2, max(stop, 5))
            return bool(np.abs(off).max() < limits.ON_TREND)
        hidden = first > limits.VERY_LONG_FIRST_FRAME and timing.end[-1] > limits.LONGEST_LATE_SCAN
        off = _distance_from_trend(brain, timing, 1, 4)[0]
        on_trend = -limits.BELOW_TREND_AFTER_INJECTION < off < limits.ON_TREND
        return bool(on_trend and not hidden and self.given == "auto")

    @cached_property
    def inferred(self) -> Kinetics:
        """Whether the brain's late curves show the tracer to be reversible or trapped."""
        timing, length = self.timing, self.timing.end[-1]
        if not (self.dynamic and len(self.extremes)) or length < limits.SHORTEST_FOR_VOLUME:
            return "unclear"
        brain, retained = self.extremes[1], retention(self.extremes[:2], timing)
        if self.infusion:
            holds = (retained > limits.MOST_RETAINED_IF_INFUSED).any()
            return "irreversible" if holds else "reversible"
        if length < limits.SHORTEST_FOR_TRAPPING:
            return "reversible" if retained[0] < limits.MOST_RETAINED_IF_SHORT else "unclear"
        slope = log_slope(brain, timing, 0.5)
        stays_high = timing.mid[brain.argmax()] < SETTLED * length and brain[-1] > brain.max() / 2
        rising = limits.RISING_SLOPE if length < limits.ABOUT_AN_HOUR else 0.0
        if slope > (limits.PLATEAU_SLOPE if stays_high else rising):
            return "irreversible"
        return "unclear" if (retained > limits.MOST_RETAINED).any() else "reversible"

    @property
    def kinetics(self) -> str:
        """The kind of tracer: as the user gave it, or else as inferred."""
        return self.inferred if self.given == "auto" else self.given

    @cached_property
    def value_faults(self) -> list[str]:
        """Faults that rule out every outcome, even SUV."""
        if not len(self.extremes):
            return ["No curve holds a signal and has a value in every frame."]
        brain, timing = self.extremes[1], self.timing
        twice = _corrected_twice(brain, timing, self.infusion) if self.dynamic else []
        return order_faults(brain, timing) or twice

    @cached_property
    def scan_error(self) -> NoResultError | None:
        """The fault that rules out every kinetic model, with its mend, or None."""
        if self.value_faults:
            return NoResultError(self.value_faults[0])
        if self.mistimed:
            mend = "Check InjectionStart."
            if self.timing.duration[0] > limits.LONG_FIRST_FRAME:
                mend += " If it is right, say what kind of tracer this is with --kinetics."
            return NoResultError(
                "The first frames already hold as much tracer as those that follow, so the "
                "injection came earlier than the timing says.",
                mend,
            )
        if not (broken := broken_frames(Curves.of(self.extremes[1], self.timing))):
            return None
        return NoResultError(
            f"The frame that starts at {self.timing.start[min(broken)] / 60:.0f} min must be left "
            f"out, because {broken[min(broken)]}."
        )

    @property
    def scan_faults(self) -> list[str]:
        """`scan_error` as text."""
        return [str(self.scan_error)] if self.scan_error else []

    @cached_property
    def area_faults(self) -> list[str]:
        """Faults that rule out every model that needs the area under the curves."""
        timing = self.timing
        if self.scan_faults or unseen_error(self.extremes[1], timing) < limits.LARGEST_UNSEEN_ERROR:
            return self.scan_faults
        unseen = np.r_[timing.start[0], timing.gaps] / 60
        longest = int(np.argmax(unseen / np.maximum(timing.mid, timing.duration / 2)))
        cause = f"Nothing was recorded for {unseen[longest]:.0f} min, from "
        cause += f"{timing.end[longest - 1] / 60:.0f} min on" if longest else "the injection on"
        return [f"{cause}, so the area under the curves is too uncertain."]

    @cached_property
    def volume_faults(self) -> list[str]:
        """Why V_T and BP_ND are no default results."""
        timing = self.timing
        if len(timing) < limits.FEWEST_DYNAMIC_FRAMES:
            fewest = limits.FEWEST_DYNAMIC_FRAMES
            return [f"V_T needs at least {fewest} frames, and the scan has {len(timing)}."]
        if self.area_faults or self.kinetics == "reversible":
            return self.area_faults
        if self.given == "irreversible":
            return ["The tracer is trapped, as --kinetics says, so V_T has no meaning here."]
        if self.kinetics == "unclear":
            return [
                f"A scan of {timing.end[-1] / 60:.0f} min does not show whether this tracer washes "
                "out or is trapped. Say which with --kinetics, or name a model with --models."
            ]
        hint = "" if self.infusion else " ModeOfAdministration must name any infusion."
        return [
            "The brain shows no washout, so the tracer was taken as trapped, and V_T has no "
            f"meaning. If it is only slow, use --kinetics reversible.{hint}"
        ]


def _distance_from_trend(mean: Floats, timing: FrameTiming, first: int, stop: int) -> Floats:
    """How far, in log activity, the frames before ``first`` lie from the trend up to ``stop``."""
    if (mean[:stop] <= 0).any():
        return np.full(first, -np.inf)
    time, level = timing.mid[:stop], np.log(mean[:stop])
    trend = np.polyfit(time[first:], level[first:], 1, w=np.sqrt(timing.duration[first:stop]))
    return level[:first] - np.polyval(trend, time[:first])


def _corrected_twice(mean: Floats, timing: FrameTiming, infusion: bool) -> list[str]:
    """Return a sentence if the late curve rises as a second decay correction would make it."""
    middle, late = (log_slope(mean, timing, *part) for part in ((0.15, 0.5), (0.5, 1)))
    from_decay = timing.decay_rate * timing.end[-1] * 0.75
    steeper = middle + limits.STEEPER_IF_CORRECTED_TWICE
    if not max(steeper, from_decay / 4, 0.5 if infusion else 0.1) < late < 1.25 * from_decay:
        return []
    return [
        "The brain's activity rises ever faster late in the scan, at nearly the rate at which the "
        "nuclide decays. The data seem to have been corrected for decay twice."
    ]
