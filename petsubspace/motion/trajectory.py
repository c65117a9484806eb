"""The head's path through the scan: its typical pose, and what noise adds to it."""

from dataclasses import replace

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.motion.grid import Grid
from petsubspace.motion.groupwise import Alignment

_TAIL = 2.0  # degrees of freedom of Student's t: a head mostly rests, and sometimes jumps
_STEPS = 40


def typical(parameters: Floats, weights: Floats) -> Floats:
    """The weighted geometric median of poses (frames, 6), by Weiszfeld's iteration."""
    middle = np.average(parameters, axis=0, weights=weights)
    for _ in range(_STEPS):
        distances = np.linalg.norm(parameters - middle, axis=1)
        middle = np.average(parameters, axis=0, weights=weights / (distances + 0.1))
    return middle


def pooled(found: Alignment, grid: Grid, times: Floats) -> Alignment:
    """An alignment with its poses ``denoised``."""
    path = denoised(grid.parameters(found.transforms), found.errors, times)
    return replace(found, transforms=grid.stepped(np.eye(4), path))


def denoised(parameters: Floats, errors: Floats, times: Floats) -> Floats:
    """Poses (frames, 6) with their standard errors, shrunk towards their neighbours in time.

    The head's steps between frames are taken as heavy-tailed, with a scale that is estimated
    from this scan. So a restless head is left as measured, a jump is kept whole, and a pose
    moves only by about its own standard error.
    """
    spans = np.sqrt(np.diff(times))
    squares = (np.diff(parameters, axis=0) ** 2 + errors[1:] ** 2 + errors[:-1] ** 2).sum(1)
    scale = np.median(squares / spans) / 6
    for _ in range(_STEPS):
        stiffness = (_TAIL + 6) / (_TAIL + squares / (scale * spans))
        scale = (stiffness * squares / spans).sum() / (6 * stiffness.sum())
        path, squares = _smooth(parameters, errors**2, scale * spans / stiffness)
    return path


def _smooth(measured: Floats, noise: Floats, wander: Floats) -> tuple[Floats, Floats]:
    """A random walk's Kalman smoother: the path, and the expected square of each step."""
    mean, variance = measured.copy(), noise.copy()
    for t in range(1, len(mean)):
        expected = variance[t - 1] + wander[t - 1]
        gain = expected / (expected + noise[t])
        mean[t] = mean[t - 1] + gain * (measured[t] - mean[t - 1])
        variance[t] = gain * noise[t]
    squares = np.empty(len(wander))
    for t in reversed(range(len(wander))):
        gain = variance[t] / (variance[t] + wander[t])
        mean[t] += gain * (mean[t + 1] - mean[t])
        step_variance = gain * wander[t] + (1 - gain) ** 2 * variance[t + 1]
        squares[t] = ((mean[t + 1] - mean[t]) ** 2 + step_variance).sum()
        variance[t] = gain * wander[t] + gain**2 * variance[t + 1]
    return mean, squares
