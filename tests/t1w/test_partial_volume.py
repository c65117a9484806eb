import numpy as np
import pytest
from scipy import ndimage

from petsubspace.anatomy.partial_volume import correct_partial_volume
from petsubspace.imaging.interpolation import grid_points

FWHM, SHAPE, AFFINE = 6.0, (40, 40, 40), np.diag([2.0, 2, 2, 1])
LEVELS = {1: 8.0, 2: 2.0, 70_000: 20.0}  # a thin cortex, white matter and a small nucleus


def head(shape, affine):
    """Labels, and the distance from the middle."""
    points = grid_points(shape, affine) - 39.2
    radius, nucleus = np.linalg.norm(points, axis=0), np.linalg.norm(points - 9, axis=0) < 5
    return np.select([nucleus, radius < 6, radius < 23, radius < 26], [70_000, 0, 2, 1]), radius


def labels_on(shape, affine):
    return head(shape, affine)[0]


@pytest.fixture(scope="module")
def series():
    """Two frames, the second twice the first, with a bright scalp. SciPy blurs them."""
    fine = np.eye(4)
    fine[:3, 3] = -0.5
    labels, radius = head((80, 80, 80), fine)
    sharp = np.select([labels == index for index in LEVELS], list(LEVELS.values()))
    sharp[radius > 31] = 10
    image = ndimage.gaussian_filter(sharp, FWHM / 2.3548).reshape(40, 2, 40, 2, 40, 2)
    return image.mean((1, 3, 5))[..., None] * [1.0, 2]


def test_the_true_levels_come_back(series):
    truth = np.outer(list(LEVELS.values()), [1, 2])
    plain = ndimage.mean(series[..., 0], labels_on(SHAPE, AFFINE), list(LEVELS))
    assert (np.abs(plain / truth[:, 0] - 1) > 0.2).all()
    found = correct_partial_volume(series, AFFINE, labels_on, [*LEVELS, 5], FWHM)
    np.testing.assert_allclose(found[:3], truth, rtol=0.04)
    assert np.isnan(found[3]).all()


def test_unseen_voxels_do_not_count_as_zero(series):
    cut = series.copy()
    cut[:, :, :14, 1] = np.nan
    found = correct_partial_volume(cut, AFFINE, labels_on, list(LEVELS), FWHM)
    np.testing.assert_allclose(found[:, 1], 2 * found[:, 0], rtol=0.02)


def test_a_part_of_a_uniform_region_has_its_level(series):
    labels, radius = head(SHAPE, AFFINE)
    rim = (labels == 2) & (radius > 20)
    assert series[rim, 0].mean() > 1.4 * LEVELS[2]
    found = correct_partial_volume(series, AFFINE, labels_on, [2], FWHM, [rim, rim & False])
    np.testing.assert_allclose(found[1], found[0], rtol=0.03)
    assert np.isnan(found[2]).all()
