"""What rules an estimate out before any is tried, in plain words."""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.timing import FrameTiming

MIN_FRAMES = 8
MIN_SCAN_SECONDS = 30 * 60
# The bolus takes up to a minute to reach the head, so a start this late loses next to no area.
PROMPT_START_SECONDS = 90
# A later start is harmless too if the time unseen holds less than this share of the area.
MAX_UNSEEN_AREA = 0.005
# A straight line bridges any gap up to the first length, and one up to the second if it is less
# than half the time since the injection.
GAP_SECONDS = (60, 15 * 60)
# After an injection the first frame lies far from the trend of the next ten minutes. Within this
# share of it, the tracer was there already.
ON_TREND, TREND_SECONDS = 0.1, 600
# Once the bolus has passed, no tissue loses this much of its activity from one frame to the next.
DROPOUT, BOLUS_SECONDS = 0.7, 300
# The early, middle and late parts of a scan, as fractions of it.
PHASES = np.array([0.1, 0.3, 0.7, 1.0])
# The most activity, late over middle, that a reversible tracer keeps in the tissue that clears
# first and in the whole brain. An infusion holds the level up, but only trapping keeps raising it.
MAX_RETENTION, MAX_INFUSED_RETENTION = (0.97, 1.02), (1.3, 1.4)
# The cosine to the median curve, below which a curve is noise, a spike or a vessel.
MIN_LIKENESS = 0.4
EXTREME_SHARE = 0.2  # of the brain, for the tissue that clears first or last


def usable(curves: Floats, timing: FrameTiming, volumes: Floats) -> tuple[Floats, Floats]:
    """The distinct curves that were always seen and look like tissue, sorted, and their volumes."""
    seen = np.where(np.isfinite(curves).all(1, keepdims=True), curves, 0)
    late = timing.duration * (timing.end > timing.end[-1] / 2)
    kept = (seen @ timing.duration > 0) & (seen @ late > 0) & (volumes > 0) & np.isfinite(volumes)
    distinct, index = np.unique(curves[kept], axis=0, return_inverse=True)
    sizes = np.zeros(len(distinct))
    np.maximum.at(sizes, index.ravel(), volumes[kept])
    if len(distinct) < 3:  # too few to tell which is odd
        return distinct, sizes
    directions = distinct * np.sqrt(timing.duration)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    typical = np.median(directions, 0)
    alike = directions @ typical >= MIN_LIKENESS * np.linalg.norm(typical)
    return distinct[alike], sizes[alike]


def has_contrast(curves: Floats) -> bool:
    """Whether there are two curves that are not multiples of each other."""
    directions = curves / np.linalg.norm(curves, axis=1, keepdims=True)
    return bool(np.ptp(directions, axis=0).max() > 1e-6)


def extremes(curves: Floats, timing: FrameTiming, volumes: Floats) -> Floats:
    """The mean curves of the tissue that clears first, of the brain, and of that which clears last.

    Small regions count by the root of their volume, since they hold most of the contrast.
    """
    early, _, late = _phase_means(curves, timing).T
    order = np.argsort(np.arctan2(late, early))
    shares = np.sqrt(volumes[order]) / np.sqrt(volumes).sum()
    before = np.cumsum(shares) - shares
    first = np.clip(EXTREME_SHARE - before, 0, shares)
    last = np.clip(before + shares - (1 - EXTREME_SHARE), 0, shares)
    return np.array([np.average(curves[order], 0, part) for part in (first, shares, last)])


def retention(curves: Floats, timing: FrameTiming) -> Floats:
    """Each curve's activity late in the scan over that in the middle."""
    _, middle, late = _phase_means(curves, timing).T
    return late / np.maximum(middle, np.finfo(float).eps * np.abs(late))


def schedule_faults(timing: FrameTiming) -> list[str]:
    """Why these frames cannot give V_T, with or without blood."""
    faults = []
    if timing.end[-1] < MIN_SCAN_SECONDS:
        faults.append(
            f"The scan ends {timing.end[-1] / 60:.1f} min after the injection; "
            f"V_T needs at least {MIN_SCAN_SECONDS // 60} min."
        )
    if len(timing) < MIN_FRAMES:
        faults.append(f"The scan has {len(timing)} frames; V_T needs at least {MIN_FRAMES}.")
    for before in np.flatnonzero(timing.gaps > np.clip(timing.end[:-1] / 2, *GAP_SECONDS))[:1]:
        faults.append(
            f"Nothing was recorded for {timing.gaps[before] / 60:.0f} min, from "
            f"{timing.end[before] / 60:.0f} min on: too long a gap to integrate across."
        )
    return faults


def curve_faults(curves: Floats, timing: FrameTiming, volumes: Floats, infusion: bool) -> list[str]:
    """Why these usable curves cannot give V_T, with or without blood."""
    if not len(curves):
        return ["No curve holds a signal and has a value in every frame."]
    tissues = extremes(curves, timing, volumes)
    mean = tissues[1]
    lost = (mean[1:] <= (1 - DROPOUT) * mean[:-1]) & (timing.start[1:] >= BOLUS_SECONDS)
    lost &= mean[:-1] > 0.05 * mean.max()
    if lost.any():
        return [
            f"The frame that starts at {timing.start[1 + lost.argmax()] / 60:.0f} min holds almost "
            "no signal, so the area under the curves is unknown. Leave that frame out."
        ]
    unseen = mean[0] * timing.start[0] / (mean @ timing.duration)
    if timing.start[0] > PROMPT_START_SECONDS and unseen > MAX_UNSEEN_AREA:
        return [
            f"The scan begins {timing.start[0] / 60:.1f} min after the injection, when the uptake "
            "is well under way, so the area under the curves is unknown."
        ]
    if _starts_on_trend(mean, timing):
        return [
            "The first frames already hold as much tracer as those that follow. The injection came "
            "earlier than the timing says, so the area under the curves is unknown."
        ]
    if (
        retention(tissues[:2], timing) > (MAX_INFUSED_RETENTION if infusion else MAX_RETENTION)
    ).any():
        hint = " (A bolus plus infusion looks alike; ModeOfAdministration must name both.)"
        unless = "" if infusion else hint
        return [
            "The brain shows no washout during the scan. The tracer is trapped irreversibly, or "
            f"too slow for a scan this short, so V_T has no meaning here.{unless}"
        ]
    return []


def _starts_on_trend(mean: Floats, timing: FrameTiming) -> bool:
    """Whether the first two frames continue the trend of those after them."""
    after = slice(2, max(5, int(np.searchsorted(timing.start, timing.start[0] + TREND_SECONDS))))
    if (mean[: after.stop] <= 0).any():
        return False
    level = np.log(mean[: after.stop])
    trend = np.polyfit(timing.mid[after], level[after], 1, w=np.sqrt(timing.duration[after]))
    return bool(np.abs(level[:2] - np.polyval(trend, timing.mid[:2])).max() < ON_TREND)


def _phase_means(curves: Floats, timing: FrameTiming) -> Floats:
    moments = timing.end[-1] * np.linspace(PHASES[:-1], PHASES[1:], 20, axis=1)
    shares = [np.interp(moments, timing.mid, frame).mean(1) for frame in np.eye(len(timing))]
    return curves @ np.array(shares)
