"""Compare the blood-free input with measured blood, in a scan that has both.

The score is Qiu's PM: the mean relative difference between V_T by the two inputs, after each
input's integral is scaled to unit length. So it judges the input's shape, and not its scale.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Floats
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models.patlak import plausible_input
from petsubspace.kinetics.models.shared.arterial_input import volume_input
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming


def pm(volumes: ArrayLike, true_volumes: ArrayLike) -> float:
    """Qiu's eq. 18: the mean relative error, as a fraction, over the pairs that both exist.

    ``volumes`` and ``true_volumes`` have one shape and unit.

    >>> round(pm([1.1, 1.6, float("nan")], [1.0, 2.0, 3.0]), 3)
    0.15
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.abs(np.divide(volumes, true_volumes) - 1)
    errors = errors[np.isfinite(errors)]
    return float(errors.mean()) if errors.size else np.nan


@dataclass(frozen=True, eq=False)
class Agreement:
    """Measured blood beside the blood-free estimate.

    Attributes:
        timing: The fitted frames.
        area: Of the plasma up to the middle of each, in the curves' unit times seconds.
        delay: Seconds added to the blood's times; NaN if none could be told.
        pm: Qiu's PM of the estimate over the brain's curves; NaN if there is no estimate.
    """

    timing: FrameTiming
    area: Floats
    delay: float
    pm: float


def agreement(evidence: Evidence) -> Agreement:
    """Score the estimate in ``evidence`` against its measured blood, or raise NoResultError."""
    estimate, brain = evidence.sound_estimate, evidence.used
    frames = brain.timing[estimate.first_frame :] if estimate else evidence.late_frames
    trapped = estimate is None and evidence.trapped
    blood = plausible_input(evidence) if trapped else volume_input(evidence, frames)
    area = blood.integral(frames.mid)
    if estimate is None:
        return Agreement(frames, area, evidence.delay, np.nan)
    integrals = np.array([estimate.integral, area / np.linalg.norm(area)])
    volumes = multilinear.volumes(brain, integrals, blood.window(brain), frames.duration)
    return Agreement(frames, area, evidence.delay, pm(*np.where(volumes > 0, volumes, np.nan)))
