"""The head's path through the scan: the result of motion estimation, its median and smoothing.

A pose is the six parameters of a rigid transform, with rotations scaled to mm as in `sample_grid`.
"""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.kinetics.quality import limits

_POWER_RADIUS = 50.0  # mm; the sphere on which Power et al. turn angles into distances

_DEGREES_OF_FREEDOM = 1.0  # of Student's t: a head mostly rests, and sometimes jumps
_USUAL_DRIFT = 3.0  # mm; the prior SD of each parameter's steady change over the whole scan
_LEAST_STEP = 1e-3  # mm; where the drift explains every step, their scale would fall to zero
_ITERATIONS = 20
_SAME_POSE = 0.1  # mm; keeps the median from sticking to one frame's noise


@dataclass(frozen=True, eq=False)
class Motion:
    """The head's motion. Every array has one entry, or row, for each frame.

    Attributes:
        transforms: 4x4 matrices, from a point of petref to that point in the raw frame.
        estimated: False where a frame has too little signal, and borrows a neighbour's transform.
        parameters: Shifts (mm) and the rotation vector (rad), about the head's centre.
        displacement: Mean distance over the head (mm) from where it lay early in its run.
        step: The same from where it lay in the frame before, and 0 for the first of a run.
        standard_error: How far the frame's own evidence may misplace the head (mm), before any
            pooling of neighbours. NaN for a borrowed frame, or a method without a model.
        residual_before: RMS difference between the unmoved frame and the model's prediction,
            over the frame's own RMS. NaN as above.
        residual_after: The same for the aligned frame.
        converged: Whether the frame's estimate had stopped changing. False if borrowed.
        rounds: How often the model was fitted.
        description: One sentence for a methods paragraph.
        settings: What shaped the result, for a sidecar.
    """

    transforms: Floats
    estimated: Bools
    parameters: Floats
    displacement: Floats
    step: Floats
    standard_error: Floats
    residual_before: Floats
    residual_after: Floats
    converged: Bools
    rounds: int
    description: str
    settings: dict[str, object]

    @property
    def framewise_displacement(self) -> Floats:
        """Power's framewise displacement in mm, which is NaN for the first frame."""
        changes = np.abs(np.diff(self.parameters, axis=0, prepend=np.nan))
        return changes[:, :3].sum(1) + _POWER_RADIUS * changes[:, 3:].sum(1)

    @property
    def within_frame_risk(self) -> Bools:
        """Frames next to a move so large that they may be blurred by it."""
        return self.estimated & (
            np.maximum(self.step, np.roll(self.step, -1)) > limits.BLURRING_MOVE
        )

    @property
    def attenuation_risk(self) -> Bools:
        """Frames too far from the early position for an attenuation map made then to fit."""
        return self.displacement > limits.ATTENUATION_MISMATCH


def median_pose(poses: Floats, weights: Floats) -> Floats:
    """Find the weighted geometric median (6,) of ``poses`` (frames, 6), by Weiszfeld's method."""
    middle = np.average(poses, axis=0, weights=weights)
    for _ in range(_ITERATIONS):
        distances = np.linalg.norm(poses - middle, axis=1)
        middle = np.average(poses, axis=0, weights=weights / (distances + _SAME_POSE))
    return middle


def smooth_poses(poses: Floats, covariance: Floats, times: Floats, runs: Ints) -> Floats:
    """Smooth the poses in time, each as far as its uncertainty allows.

    The model is a random walk around a steady drift. Its steps follow Student's t, on a scale that
    is estimated from this scan by variational EM. So a restless head is left as measured, a jump is
    kept whole, and a head at rest is not moved about by noise. A step's variance grows with the
    time that it took, so the short frames of the first pass are held together most firmly.

    Args:
        poses: Scaled parameters (frames, 6), in mm.
        covariance: Of each shift, and of each rotation, between frames, (2, frames, frames).
        times: The frames' middles (frames,), in seconds.
        runs: The run (frames,) of each frame. A step from one run to the next is free.
    """
    information = np.linalg.inv(covariance)
    evidence = information @ poses.T.reshape(2, 3, -1).mT
    step = np.diff(np.eye(len(poses)), axis=0)[np.diff(runs) == 0]
    if not len(step):
        return poses
    elapsed = step @ times / np.ptp(times)
    span = elapsed / np.median(elapsed)
    noise = 3 * (1 / np.einsum("itt->it", information)).sum(0)
    squares = (((step @ poses) ** 2).sum(1) + np.abs(step) @ noise) / span
    scale = np.median(squares) / 6
    for _ in range(_ITERATIONS):
        weights = (_DEGREES_OF_FREEDOM + 6) / (_DEGREES_OF_FREEDOM + squares / scale)
        scale = max(np.average(squares, weights=weights) / 6, _LEAST_STEP**2)
        precision = weights / (scale * span)
        drift = (precision * elapsed) @ step / (precision @ elapsed**2 + _USUAL_DRIFT**-2)
        detrended = step - np.outer(elapsed, drift)
        posterior = np.linalg.inv(information + step.T @ (detrended * precision[:, None]))
        path = (posterior @ evidence).mT.reshape(6, -1).T
        variance = 3 * (detrended @ posterior.sum(0) * detrended).sum(1)
        squares = (((detrended @ path) ** 2).sum(1) + variance) / span
    return path
