"""The head's path through the scan: the result of motion estimation, and its typical pose."""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.kinetics.quality import limits

_POWER_RADIUS = 50.0  # mm; the sphere on which Power et al. turn angles into distances

_TAIL = 1.0  # degrees of freedom of Student's t: a head mostly rests, and sometimes jumps
_USUAL_DRIFT = 3.0  # mm; the prior SD of each parameter's steady change over the whole scan
_LEAST_STEP = 1e-3  # mm; where the drift explains every step, their scale would fall to zero
_STEPS = 20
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
        standard_error: How far noise alone may have put the head (mm), before any pooling of
            neighbours. NaN for a borrowed frame, or a method without a model.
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
        """Power's sum of absolute changes in the parameters (mm), and NaN for the first frame."""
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


def typical(poses: Floats, weights: Floats) -> Floats:
    """The geometric median (6,) of ``poses`` (frames, 6) with ``weights``, by Weiszfeld's steps."""
    middle = np.average(poses, axis=0, weights=weights)
    for _ in range(_STEPS):
        distances = np.linalg.norm(poses - middle, axis=1)
        middle = np.average(poses, axis=0, weights=weights / (distances + _SAME_POSE))
    return middle


def pooled(poses: Floats, information: Floats, times: Floats, runs: Ints) -> Floats:
    """Measured poses, each drawn towards its neighbours as far as the data allow.

    The head takes steps around a steady drift. They are heavy-tailed, on a scale that is estimated
    from this scan by variational EM. So a restless head is left as measured, a jump is kept whole,
    and a head at rest is not moved about by noise.

    Args:
        poses: Scaled parameters (frames, 6), in mm.
        information: Each parameter's inverse covariance, (6, frames, frames).
        times: The frames' middles (frames,), in seconds.
        runs: The run (frames,) of each frame. A step from one run to the next is free.
    """
    evidence = information @ poses.T[..., None]
    step = np.diff(np.eye(len(poses)), axis=0)[np.diff(runs) == 0]
    if not len(step):
        return poses
    elapsed = step @ times / np.ptp(times)
    noise = (1 / np.einsum("itt->it", information)).sum(0)
    squares = ((step @ poses) ** 2).sum(1) + np.abs(step) @ noise
    scale = np.median(squares) / 6
    for _ in range(_STEPS):
        calm = (_TAIL + 6) / (_TAIL + squares / scale)
        scale = max(np.average(squares, weights=calm) / 6, _LEAST_STEP**2)
        firm = calm / scale
        drift = (firm * elapsed) @ step / (firm @ elapsed**2 + _USUAL_DRIFT**-2)
        surprise = step - np.outer(elapsed, drift)
        covariance = np.linalg.inv(information + step.T @ (surprise * firm[:, None]))
        path = (covariance @ evidence)[..., 0].T
        doubt = (surprise @ covariance.sum(0) * surprise).sum(1)
        squares = ((surprise @ path) ** 2).sum(1) + doubt
    return path
