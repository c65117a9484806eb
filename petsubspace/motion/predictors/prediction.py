"""The interface between groupwise registration and a temporal model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.motion.band import Band
from petsubspace.motion.sample_grid import SampleGrid


@dataclass(frozen=True, eq=False)
class Prediction:
    """The aligned frames, modelled as ``curves`` (frames, terms) times ``maps`` (terms, points).

    ``variance`` (frames,) is each frame's noise, and ``weights`` (points,) say how much each point
    counts. This class treats the prediction as a fixed target. A model whose prediction follows the
    frames as they move overrides the methods.
    """

    curves: Floats
    maps: Floats
    variance: Floats
    weights: Floats

    @cached_property
    def power(self) -> Floats:
        """Each term's signal over noise, summed over the frames, if its map has a variance of 1."""
        return (self.curves**2 / self.variance[:, None]).sum(0)

    def frame(self, position: int) -> Floats:
        """The predicted values (points,) of the frame at ``position``."""
        return self.curves[position].astype(np.float32) @ self.maps

    def leverage(self) -> Floats:
        """Return the weight (frames,) that each frame has in its own prediction."""
        return np.zeros(len(self.variance))

    def precision(self) -> Floats:
        """Return the derivative (frames, frames) of residual over variance, by each frame."""
        return np.diag(1 / self.variance)

    def gradient_bias(self, overlap: Floats) -> Floats:
        """Return the part (blocks, frames, 6) of the cost's gradient that is not due to motion.

        ``overlap`` (blocks, terms, terms, 6) is each map's product with each map's derivatives.
        """
        return np.zeros((len(overlap), len(self.variance), 6))


class Predictor(Protocol):
    """A temporal model, which predicts the aligned frames.

    Attributes:
        band: The spatial filter that the frames go through first.
        robust: Whether noise in the model's gradients, and parts of the image that do not follow
            the head, count less. In the published methods they do not.
    """

    band: Band
    robust: bool

    def predict(self, values: Floats, seen: Floats, grid: SampleGrid) -> Prediction:
        """Fit ``values`` (frames, points) on ``grid``. Each counts by ``seen``, from 0 to 1."""

    def describe(self) -> tuple[str, dict[str, object]]:
        """A phrase that names the model as it last ran, and its settings."""
