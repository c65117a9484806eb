"""Find broken frames, and frames stored out of order, from the brain's mean curve.

After the first pass that curve is smooth, whatever the tracer. A frame is broken if it is empty, a
copy of the one before, an outlier from its neighbours' trend, or on another scale after a break in
the scan. Broken frames are left out of every fit. Frames out of order rule out the whole scan.
"""

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING, FrameTiming


def mean_where_seen(curves: Floats, sizes: Floats) -> Floats:
    """Average ``curves`` (n, frames), weighted by ``sizes`` (n,), into one curve (frames,).

    A frame in which most of the brain has no value is NaN. Curves that lack any other frame are
    left out, since they would put steps in the mean.
    """
    known = np.isfinite(curves)
    share = sizes @ known
    seen = share >= limits.LEAST_SEEN_OF_BRAIN * share.max()
    weights = sizes * known[:, seen].all(1)
    if not weights.any():
        return np.full(len(seen), np.nan)
    mean = weights @ np.nan_to_num(curves, posinf=0, neginf=0) / weights.sum()
    return np.where(seen, mean, np.nan)


def broken_frames(brain: Curves) -> dict[int, str]:
    """The usable frames that no fit should use, each with its reason in a few words.

    Args:
        brain: One row, the mean of the brain, with NaN in a frame that has no values.

    >>> from petsubspace.kinetics.timing import FrameTiming
    >>> timing = FrameTiming.from_durations([120] * 12)
    >>> broken_frames(Curves.of([5, 9, 8, 0, 7, 6.5, np.nan, 6, 5.8, 5.6, 5.4, 10.4], timing))
    {3: 'it is empty', 6: 'it has no values', 11: 'it is 2.0 times as bright as expected'}
    """
    curve, timing = brain.values[0], brain.timing
    sound = brain.usable & ~np.isnan(curve)
    found = dict.fromkeys(np.flatnonzero(brain.usable & ~sound).tolist(), "it has no values")
    if not (curve[sound] > 0).any() or order_faults(curve[sound], timing[sound]):
        return found
    # The second brightest frame sets the level, since the brightest may be the broken one.
    level = np.sort(curve[sound])[-min(2, sound.sum())]
    last = arrival = int(np.argmax(sound & (curve >= limits.ARRIVED_IN_BRAIN * level)))
    for frame in np.flatnonzero(sound)[sound[: arrival + 1].sum() :].tolist():
        if curve[frame] <= limits.EMPTY_FRAME * min(curve[last], level):
            found[frame], sound[frame] = "it is empty", False
        elif curve[frame] == curve[last] and len(np.unique(curve[sound])) > 0.75 * sound.sum():
            found[frame], sound[frame] = "it is a copy of the frame before", False
        else:
            last = frame
    settled = timing.start >= timing.start[arrival] + limits.FIRST_PASS_SECONDS
    found |= _off_trend(curve, timing.mid, sound & settled & (curve > 0))
    found |= _on_another_scale(brain.without(np.isin(np.arange(len(curve)), list(found))))
    return dict(sorted(found.items()))


def describe_broken(broken: dict[int, str], starts: Floats) -> list[str]:
    """Sentences on the ``broken`` frames, whose ``starts`` (frames,) are the user's seconds.

    >>> describe_broken({1: "it is empty", 2: "it is empty"}, np.array([0, 60, 120]))
    ['Frame 2, which starts at 60 s, was left out of every fit, because it is empty. So was 3.']
    """
    sentences = []
    for why in dict.fromkeys(broken.values()):
        first, *others = (frame for frame in broken if broken[frame] == why)
        sentence = (
            f"Frame {first + 1}, which starts at {starts[first]:g} s, was left out of every fit, "
            f"because {why}."
        )
        if more := ", ".join(str(frame + 1) for frame in others):
            sentence += f" So {'were' if others[1:] else 'was'} {more}."
        sentences.append(sentence)
    return sentences


def find_jump(brain: Curves) -> tuple[int, int, float] | None:
    """Find a lasting step in the brain's mean curve, which is the one row of ``brain``.

    Return the usable frames before and after it and the step's factor, or None.
    """
    curve, time = brain.values[0], brain.timing.mid
    frames = np.flatnonzero(brain.usable & (curve > 0) & (time > limits.STEADY_SECONDS))
    spans = np.diff(time[frames])
    rates = np.diff(np.log(curve[frames])) / spans
    for at in range(2, len(rates) - 1):
        around = np.r_[rates[max(at - 3, 0) : at], rates[at + 1 : at + 4]]
        excess = rates[at] - np.clip(rates[at], around.min(), around.max())
        least = np.log(limits.LASTING_JUMP) / spans[at]
        if abs(excess) > max(least, limits.JUMP_ABOVE_SPREAD * np.ptp(around)):
            factor = np.exp((rates[at] - np.median(around)) * spans[at])
            return int(frames[at]), int(frames[at + 1]), float(factor)
    return None


def _on_another_scale(brain: Curves) -> dict[int, str]:
    """The frames after a jump across a break. Without a break, the head may only have moved."""
    if (jump := find_jump(brain)) is None:
        return {}
    before, after, factor = jump
    if brain.timing.gaps[before:after].sum() <= ROUNDING * (after - before):
        return {}
    reason = (
        f"the brain's activity jumps by a factor of {factor:.2f} across the break before it, as "
        "it does between runs that differ in decay correction"
    )
    return dict.fromkeys((after + np.flatnonzero(brain.usable[after:])).tolist(), reason)


def _off_trend(curve: Floats, time: Floats, sound: Bools) -> dict[int, str]:
    """Find outliers among the ``sound`` frames, worst first, by log-linear interpolation.

    If there are many, the curve is just noisy, and none is returned.
    """
    sound, found = sound.copy(), {}
    most = max(limits.MOST_ODD_FRAMES * len(curve), 1)
    while sound.sum() >= 4:
        level, mid = np.log(curve[sound]), time[sound]
        # The first has no settled frame before it. The last is judged by two before it.
        before, after = np.arange(len(level) - 1), np.r_[2 : len(level), len(level) - 4]
        share = (mid[1:] - mid[before]) / (mid[after] - mid[before])
        off = level[1:] - level[before] - share * (level[after] - level[before])
        beyond = np.sign(off) * (level[1:] - np.array([level[before], level[after]]))
        beyond[1, -1] = beyond[0, -1]
        nearest = np.argsort(np.abs(before[:, None] - before), kind="stable")
        noise = np.median(np.abs(off)[nearest[:, : limits.NEAREST_FRAMES]], axis=1)
        least = np.maximum(np.log(limits.FRAME_OFF_TREND), limits.FRAME_ABOVE_NOISE * noise)
        odd = (np.abs(off) > least) & (beyond > np.log(limits.FRAME_BEYOND_NEIGHBOURS)).all(0)
        odd[-1] &= not odd[-4:-1].any()  # a broken frame before it bends its trend
        if not odd.any():
            break
        worst = np.argmax(np.abs(off) * odd)
        frame = int(np.flatnonzero(sound)[worst + 1])
        found[frame] = f"it is {np.exp(off[worst]):.1f} times as bright as expected"
        sound[frame] = False
    return found if len(found) <= most else {}


def order_faults(mean: Floats, timing: FrameTiming) -> list[str]:
    """Return a sentence if the brain's ``mean`` curve (frames,) shows frames out of order.

    One broken frame, or several empty ones, does not trigger it. Call it before leaving any out.
    """
    if len(mean) < limits.FEWEST_DYNAMIC_FRAMES:
        return []
    brief = timing.end[0] < limits.BOLUS_SECONDS / 2
    starts_level = brief and abs(mean[0] - mean[1]) < 0.2 * mean[1]
    if starts_level and mean[0] > 0.02 * mean.max() and mean[-1] < mean[-4:-1].max() / 2:
        return [
            "The brain holds tracer from the first frame on and empties in the last ones, so the "
            "frames seem to be stored in reverse order."
        ]
    steps = np.diff(mean[mean > 0.01 * mean.max()]) / mean.max()
    late = timing.start[mean > 0.01 * mean.max()][1:] >= limits.BOLUS_SECONDS / 2
    directions = np.sign(steps[late & (np.abs(steps) > limits.LARGEST_LATE_STEP)])
    if (np.diff(directions) > 0).sum() < 2 and not _leaps(mean, timing):
        return []
    return [
        "The brain's activity falls and then jumps up again, so the frames seem to be stored in "
        "another order than their times, or tracer was injected twice."
    ]


def _leaps(mean: Floats, timing: FrameTiming) -> bool:
    """Whether the curve leaps up and stays there, once the uptake has ended."""
    earlier, before, leap, after = mean[:-3], mean[1:-2], mean[2:-1], mean[3:]
    ended = (timing.start[2:-1] >= limits.BOLUS_SECONDS) & (before < 1.1 * earlier)
    high = leap > limits.LARGEST_LASTING_LEAP * np.maximum(before, earlier)
    stays = after > limits.LARGEST_LASTING_LEAP * earlier
    return bool((ended & high & stays & (earlier > 0.05 * mean.max())).any())
