import numpy as np
from scipy import ndimage

from petsubspace.motion.equations import edge_filter
from petsubspace.motion.predictors import LowRank
from petsubspace.motion.sample_grid import SampleGrid


def test_only_the_gradient_across_a_real_edge_is_kept():
    grid = SampleGrid(np.ones((40, 20, 20), bool), np.diag([3.5, 3.5, 3.5, 1]))
    across = grid.indices[0] - 10
    noise = np.random.default_rng(0).normal(size=(12, *grid.mask.shape))
    noise = [grid.from_volume(ndimage.gaussian_filter(each, 0.6)) for each in noise]
    values = np.float32(noise + np.exp(-(across**2) / 4))
    seen = np.ones_like(values)
    edges = edge_filter(LowRank().predict(values, seen, grid), values, seen, grid)
    on_edge, far_off = (
        np.median(edges[..., part], -1).diagonal() for part in (np.abs(across) < 2, across > 12)
    )
    assert on_edge[0] > 0.8
    assert max(*on_edge[1:], *far_off) < 0.35
