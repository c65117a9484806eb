"""The Gauss-Newton equations that update the poses of all frames together.

The equations are summed separately over each block of the head, a cube of about 25 mm. The scatter
between blocks gives the poses' standard errors, and blocks that do not move with the head can be
given less weight.

Such blocks are common. Every frame is reconstructed with the attenuation map of the head's first
position, whose outline and air cavities leave artefacts that stay put. The neck, the jaw and
anything fixed to the scanner lag behind the head as well.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.interpolation import move_points, sample
from petsubspace.imaging.lattice import Lattice, extent
from petsubspace.motion.predictors import Prediction
from petsubspace.motion.sample_grid import SampleGrid

# A pose's true variance over the computed one, which takes the other frames as exact.
_VARIANCE_FACTOR = 2.0

_WINDOW = np.full(3, 1.5)  # grid steps; the SD of the Gaussian over which gradients are averaged
_NODE_STEP = np.full(3, 2.0)  # grid steps; those averages are smooth, so fewer are computed

_REACH = 15.0  # mm; the SD of the Gaussian over which neighbouring blocks share their evidence
_USUAL_LAG = 0.2  # the prior SD of a lag, which decides where the head hardly moved
# mm. A change of contrast looks like shifts of half a millimetre. On a path not much longer,
# they would pass for lags, and leaving out those blocks would make a still head drift.
_SHORT_PATH = 2.0


class Solution(NamedTuple):
    """The update of every pose, and its uncertainty.

    Attributes:
        steps: (frames, 6), in the grid's scaled parameters.
        errors: A frame's standard errors in mm, were the other frames exact, (frames, 6).
        covariance: Of each shift, and of each rotation, between frames, (2, frames, frames).
        inflation: How many times the steps' variance exceeds what independent noise would give.
    """

    steps: Floats
    errors: Floats
    covariance: Floats
    inflation: float


@dataclass(frozen=True, eq=False)
class Equations:
    """The gradient and the curvature of the squared residuals, block by block.

    Spatial gradients are those of the prediction, not of the noisy frame. Otherwise interpolation,
    which smooths noise, would pull a frame towards half-voxel positions.

    Attributes:
        model: The prediction of the frames.
        scores: The cost's gradient by each pose, (blocks, frames, 6).
        grams: Products of the derivatives of the model's maps, (blocks, terms * 6, terms * 6).
    """

    model: Prediction
    scores: Floats
    grams: Floats

    @classmethod
    def of(
        cls, model: Prediction, values: Floats, seen: Floats, grid: SampleGrid, edges: Floats
    ) -> Self:
        """Sum the equations over each block.

        Args:
            model: The prediction of the frames.
            values: The aligned frames (frames, points), which are overwritten.
            seen: How well each saw each point, from 0 to 1.
            grid: The points.
            edges: A filter (3, 3, points) for the gradients of the model's maps.
        """
        count, terms = model.curves.shape
        weights, coverage = model.weights * grid.interior(seen.max(0)), seen.mean(0)
        for position in range(count):
            values[position] -= model.frame(position)
        values *= seen
        gradients = (np.einsum("ijp,jp->ip", edges, grid.gradient(each)) for each in model.maps)
        shared = np.vstack([model.maps, *map(grid.jacobian, gradients)])
        slopes = shared[terms:] * weights
        shared *= coverage
        by_term, products = (
            np.array([rows[:, block] @ slopes[:, block].T for block in grid.blocks], float)
            for rows in (values, shared)
        )
        overlap, grams = products[:, :terms], products[:, terms:]
        scaled_curves = model.curves / model.variance[:, None]
        scores = np.einsum("btki,tk->bti", by_term.reshape(-1, count, terms, 6), scaled_curves)
        return cls(model, scores - model.gradient_bias(overlap.reshape(-1, terms, terms, 6)), grams)

    def solve(self, weights: Floats) -> Solution:
        """Solve for the steps, with each block weighted by its entry in ``weights`` (blocks,)."""
        curves = self.model.curves
        count, terms = curves.shape
        gram = np.tensordot(weights, self.grams, 1).reshape(terms, 6, terms, 6)
        hessian = np.einsum("tk,kilj,sl->tisj", curves, gram, curves, optimize=True)
        hessian *= self.model.precision()[:, None, :, None]
        own = np.arange(count)
        size = np.einsum("titi->t", hessian)
        if not size.any():
            raise NoResultError(
                "The frames show too little detail of a head to estimate its motion."
            )
        # A little damping keeps a direction that the images do not fix, if any, from running off.
        hessian[own, :, own] += (1e-6 * size + 1e-12 * size.max())[:, None, None] * np.eye(6)
        scores = self.scores * weights[:, None, None]
        factor = linalg.cho_factor(hessian.reshape(6 * count, -1), check_finite=False)
        steps = linalg.cho_solve(factor, -scores.sum(0).ravel(), check_finite=False)

        # A sandwich estimate, with blocks as the samples, allows for correlated noise and misfit.
        nominal = np.linalg.inv(hessian[own, :, own])
        influence = np.einsum("tij,btj->bti", nominal, scores - scores.mean(0))
        errors = np.sqrt((influence**2).sum(0)) + 1e-6
        # The covariance is pooled over the three shifts, and over the three rotations, so that
        # it does not depend on how the head is tilted.
        coupling = np.einsum("tisi->its", hessian).reshape(2, 3, count, count).sum(1)
        variance = _VARIANCE_FACTOR * (errors.T**2).reshape(2, 3, count).mean(1)
        scale = np.sqrt(np.einsum("itt->it", coupling) * variance)
        covariance = np.linalg.inv(coupling / scale[:, :, None] / scale[:, None])
        inflation = float(np.median(errors**2 / np.einsum("tii->ti", nominal)))
        return Solution(steps.reshape(count, 6), errors, covariance, inflation)

    def lags(self, solution: Solution, path: Floats, places: Floats) -> Floats:
        """Find each block's lag (blocks,): the share of the head's path that it did not travel.

        It is estimated from all frames together, so it shows long before any one frame looks wrong.

        Args:
            solution: The steps that are about to be taken.
            path: The present poses (frames, 6) in scaled parameters, less their mean.
            places: The blocks' centres (blocks, 3), in mm.
        """
        curves = self.model.curves
        moved = self.model.precision() @ (curves[:, :, None] * path[:, None]).reshape(len(path), -1)
        by_term = (moved @ self.grams).reshape(-1, *curves.shape, 6)
        # How the scores change if the frames step along the path.
        response = np.einsum("btki,tk->bti", by_term, curves).reshape(len(places), -1)
        gradient = self.scores.reshape(len(places), -1) @ path.ravel()
        gradient += response @ solution.steps.ravel()
        near = np.exp(-cdist(places, places, "sqeuclidean") / (2 * _REACH**2))
        prior = solution.inflation / _USUAL_LAG**2
        lag = near @ gradient / (near @ response @ path.ravel() + prior)
        squared_length = (path**2).sum(1).mean()
        return lag * squared_length / (squared_length + _SHORT_PATH**2)


def edge_filter(model: Prediction, values: Floats, seen: Floats, grid: SampleGrid) -> Floats:
    """Build a local Wiener filter (3, 3, points) for the gradients of the model's maps.

    The prediction is made from noisy frames, so it has gradients where the head has none, and along
    edges as well as across them. Such gradients add only noise to a pose. They matter most for
    turns, which slide the head's strongest edges along themselves.

    Around each point, the gradients' power in each direction is compared with that of the noise.
    A direction with twice the noise's power is halved, and weaker ones fade quickly.

    Args:
        model: A factor model of the frames.
        values: The aligned frames (frames, points).
        seen: How well each saw each point, from 0 to 1.
        grid: The points.
    """
    nodes = Lattice.over(*extent(grid.mask), _NODE_STEP)
    inside = grid.interior(np.ones(len(grid), np.float32))

    def local_power(images: Floats) -> Floats:
        images = images.astype(np.float32)
        gradients = np.array([grid.gradient(image) * inside for image in images])
        products = np.einsum("kip,kjp->ijp", gradients, gradients).reshape(9, -1)
        means = [nodes.gaussian_means(grid.to_volume(each), _WINDOW) for each in products]
        return np.stack(means, -1, dtype=float).reshape(-1, 3, 3)

    # Both are scaled to a noise variance of 1. Alternating signs cancel the model's slow misfit.
    signal = model.maps * (1 + model.power[:, None]) / np.sqrt(model.power.sum())
    noise = np.zeros(len(grid))
    for position, scale in enumerate(np.sqrt(model.variance * len(values))):
        noise = seen[position] * (values[position] - model.frame(position)) / scale - noise
    ratio = local_power(noise[None]) @ np.linalg.inv(local_power(signal) + 1e-6 * np.eye(3))
    gains = np.linalg.inv(np.eye(3) + 4 * ratio @ ratio).reshape(*nodes.shape, 9)
    places = move_points(np.linalg.inv(nodes.to_voxels), grid.indices)
    return sample(gains, places).reshape(3, 3, -1)
