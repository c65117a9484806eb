"""Which of a scan's frames the fits use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import Finding, NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.quality.broken_frames import broken_frames, describe_broken, find_jump
from petsubspace.kinetics.quality.screening import change_warning


class FrameChoice(NamedTuple):
    """The frames to fit, and why the others are left out.

    Attributes:
        brain: The brain's mean curve, whose usable frames are the chosen ones.
        reasons: By frame, for those that are left out.
        gaps: How many of those lie within the fitted part of the scan.
        findings: On broken frames, and on a lasting jump of the activity.
    """

    brain: Curves
    reasons: dict[int, str]
    gaps: int
    findings: list[Finding]


def choose_frames(
    mean: Floats, acquisition: Acquisition, excluded: Sequence[float], t_end: float | None
) -> FrameChoice:
    """Leave out the frames that the user names, and those that are plainly broken.

    Args:
        mean: (frames,): the brain's decay-corrected mean curve.
        acquisition: Its frames.
        excluded: The starts of the frames to leave out, in seconds from TimeZero.
        t_end: Seconds after the injection. No frame that ends later is used.
    """
    timing = acquisition.timing
    brain, starts = Curves.of(mean, timing), acquisition.starts
    named = np.isclose(starts, np.c_[list(excluded)], atol=1e-3).sum(0) > 0
    late = ~brain.window(end=t_end or np.inf)
    # Frames after --t-end still show whether those before it are broken.
    broken = {n: why for n, why in broken_frames(brain.without(named)).items() if not late[n]}
    reasons = {
        **dict.fromkeys(np.flatnonzero(named).tolist(), "it is listed in --exclude-frames"),
        **dict.fromkeys(np.flatnonzero(late).tolist(), "it ends after --t-end"),
        **dict.fromkeys(np.flatnonzero(~brain.usable).tolist(), "it ends before the injection"),
        **broken,
    }
    brain = brain.without(np.isin(np.arange(len(timing)), list(reasons)))
    if not brain.usable.any():
        raise NoResultError(f"No frame is left to fit. The first is left out since {reasons[0]}.")
    findings = [Finding("withheld", "scan", line) for line in describe_broken(broken, starts)]
    if jump := find_jump(brain):
        findings.append(change_warning(timing.end[jump[0]]))
    return FrameChoice(brain, reasons, int(np.sum(named & ~late)) + len(broken), findings)
