import numpy as np
import pytest
from scipy import ndimage

from petsubspace.imaging.interpolation import grid_points, sample, sample_with_slopes
from petsubspace.imaging.lattice import Lattice, sample_curves, thin_out
from petsubspace.imaging.smoothing import blur, transform_axes


@pytest.mark.parametrize("shape", [(7, 5, 6), (4, 1, 3)])
def test_sampling_is_scipys(shape):
    rng = np.random.default_rng(0)
    volume, points = rng.random((*shape, 2)), rng.uniform(-2, 9, (3, 200))
    expected = ndimage.map_coordinates(volume[..., 1], points, order=1, mode="nearest")
    assert sample(volume, points)[1] == pytest.approx(expected, abs=3e-3)


def test_the_slopes_of_a_ramp_are_its_own_and_end_at_its_edge():
    ramp = (np.indices((5, 5, 5)).T @ [2, -3, 5]).T[..., None]
    slopes = sample_with_slopes(ramp, np.array([[1.3, 2.6, 0.2], [9, 1, 1]]).T)[1][:, 0].T
    assert slopes == pytest.approx(np.array([[2, -3, 5], [0, -3, 5]]))


def test_blurring_is_scipys_away_from_the_edge():
    volume = np.pad(np.random.default_rng(0).random((5, 5, 5), np.float32), 12)
    expected = ndimage.gaussian_filter(volume, (1, 2, 1.5))
    assert blur(volume, (1, 2, 1.5)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("reach", [1, 4, 60])
def test_each_axis_is_multiplied_by_its_matrix_however_narrow(reach):
    rng = np.random.default_rng(reach)
    volumes = rng.random((2, 50, 41, 9))
    matrices = [
        np.triu(np.tril(rng.random((new, old)), reach), -reach)
        for new, old in [(90, 50), (33, 41), (9, 9)]  # the first ends in rows of zeros
    ]
    expected = np.einsum("nxyz,ax,by,cz->nabc", volumes, *matrices, optimize=True)
    assert transform_axes(volumes, matrices) == pytest.approx(expected)


def test_sampled_curves_are_those_of_the_voxels_that_are_kept():
    rng = np.random.default_rng(0)
    series, mask = rng.random((12, 11, 10, 3)), rng.random((12, 11, 10)) > 0.3
    expected = series[thin_out(mask, 100)]
    assert sorted(sample_curves(series, mask, 100).tolist()) == sorted(expected.tolist())


def test_a_downsampled_ramp_has_its_values_where_the_lattice_says():
    slopes = np.array([2, -3, 5])
    ramp = (np.indices((30, 30, 30)).T @ slopes).T.astype(np.float32)
    lattice = Lattice(np.array([8, 9.5, 10]), np.array([2.5, 2, 3]), (4, 5, 3))
    expected = np.tensordot(slopes, grid_points(lattice.shape, lattice.to_voxels), 1)
    assert lattice.gaussian_means(ramp, np.array([1, 1.5, 2])) == pytest.approx(expected, abs=0.01)
