import numpy as np
import pytest
from scipy import ndimage

from petsubspace.kinetics.voxels.brain_voxels import region_curves

RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 4, (30, 30, 20))
LEVELS = np.broadcast_to(np.linspace(1, 5, 20), LABELS.shape)
SHAPES = RNG.uniform(1, 2, (4, 10))
SERIES = (LEVELS[..., None] * SHAPES[LABELS]).astype(np.float32)


def test_complete_regions_are_plain_means_in_the_order_asked():
    series = RNG.normal(size=SERIES.shape).astype(np.float32)
    expected = [ndimage.mean(series[..., frame], LABELS, [3, 1]) for frame in range(10)]
    assert region_curves(series, LABELS, [3, 1]) == pytest.approx(np.transpose(expected))


def test_bright_voxels_that_leave_the_view_put_no_step_in_the_curve():
    series = SERIES.copy()
    series[:, :, 12:, 7:] = np.nan
    series[:, :, :3, 0] = np.inf
    expected = region_curves(SERIES, LABELS, [1, 2])
    assert region_curves(series, LABELS, [1, 2]) == pytest.approx(expected, rel=1e-3)


def test_empty_and_hardly_seen_regions_are_nan():
    series = SERIES.copy()
    series[(LABELS == 2) & (LEVELS > 1.5), 4] = np.nan
    curves = region_curves(series, LABELS, [1, 2, 9])
    assert np.isfinite(curves[0]).all()
    assert np.isnan(curves[1:]).all()
