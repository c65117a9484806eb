"""Correct the runs of one injection for motion, and join them into one series."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.motion.estimate import estimate_runs
from petsubspace.motion.resample import Run, resample_runs, resample_series
from petsubspace.motion.result import Motion


def correct_motion(
    runs: Sequence[Run], *, threads: int = 1, **options: Any
) -> tuple[Floats, Motion]:
    """Estimate the head's motion over all runs together, and resample each frame once.

    Args:
        runs: One or more, in order of time, on one clock and with one decay reference. Their
            grids may differ, and the head may lie differently in each.
        threads: How many frames are worked on at once. It changes no number.
        **options: Those of ``estimate.estimate_runs``, such as ``method`` and ``excluded``.

    Returns:
        The corrected float32 series (x, y, z, frames) on the first run's grid, and the motion of
        all its frames. A single float32 run is corrected in place, so that memory holds no
        second copy.
    """
    motion = estimate_runs(runs, threads=threads, **options)
    if len(runs) > 1:
        return resample_runs(runs, motion.transforms, threads=threads), motion
    series = np.asarray(runs[0].series, np.float32)
    resample_series(series, runs[0].affine, motion.transforms, threads=threads)
    return series, motion
