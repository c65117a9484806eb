"""Tell the head's edges from noise in the gradients of the predicted frames.

The prediction is made from noisy frames, so it has gradients where the head has none, and along
edges as well as across them. Such gradients add only noise to a pose. They matter most for turns,
which slide the head's strongest edges along themselves.
"""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.imaging.lattice import Lattice, extent
from petsubspace.motion.predictors.prediction import Prediction
from petsubspace.motion.sample_grid import SampleGrid

_WINDOW = np.full(3, 1.5)  # grid steps; the SD of the Gaussian over which gradients are averaged
_NODE_STEP = np.full(3, 2.0)  # grid steps; those averages are smooth, so fewer are computed


def edge_filter(model: Prediction, values: Floats, seen: Floats, grid: SampleGrid) -> Floats:
    """Build a local Wiener filter (3, 3, points) for the gradients of the model's maps.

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
    gains = np.linalg.inv(np.eye(3) + 4 * ratio @ ratio).astype(np.float32)
    volumes = gains.reshape(-1, 9).T.reshape(9, *nodes.shape)
    at_points = [grid.from_volume(nodes.spread(each, grid.mask.shape)) for each in volumes]
    return np.reshape(at_points, (3, 3, -1))
