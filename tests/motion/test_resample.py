import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from petsubspace.imaging import rigid
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.resample import reference_image, resample_series

AFFINE = rigid.from_parameters([-20, 5, 3, 0.2, 0, 0.1], [0, 0, 0]) @ np.diag([-2, 2.5, 4, 1])


def random_series(frames=3):
    return np.asfortranarray(np.random.default_rng(0).normal(size=(14, 12, 10, frames)), np.float32)


def voxel_shift(*shift):
    return AFFINE @ rigid.from_parameters([*shift, 0, 0, 0], [0, 0, 0]) @ np.linalg.inv(AFFINE)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1, 1), min_size=9, max_size=9))
def test_parameters_survive_a_round_trip_and_shift_their_centre(numbers):
    parameters, centre = np.array(numbers[:6]), 50 * np.array(numbers[6:])
    matrix = rigid.from_parameters(parameters, centre)
    np.testing.assert_allclose(rigid.to_parameters(matrix, centre), parameters, atol=1e-9)
    np.testing.assert_allclose(rigid.move(matrix, [centre])[0], centre + parameters[:3], atol=1e-9)


@pytest.mark.parametrize("order", "FC")
def test_agrees_with_scipys_cubic_spline_for_any_number_of_threads(order):
    raw = random_series().copy(order)
    poses = np.random.default_rng(1).normal(size=(3, 6)) * [2, 2, 2, 0.1, 0.1, 0.1]
    transforms = rigid.from_parameters(poses, [-30, 20, 20])
    alone, shared = raw.copy(order), raw.copy(order)
    resample_series(alone, AFFINE, transforms)
    resample_series(shared, AFFINE, transforms, threads=3)
    np.testing.assert_array_equal(alone, shared)
    for index, transform in enumerate(transforms):
        matrix = np.linalg.inv(AFFINE) @ transform @ AFFINE
        expected = ndimage.affine_transform(raw[..., index], matrix, mode="reflect")
        seen = np.isfinite(alone[..., index])
        assert 0.5 < seen.mean() < 1
        np.testing.assert_allclose(alone[seen, index], expected[seen], atol=1e-4)


def test_only_what_left_the_field_of_view_is_lost():
    raw = random_series()
    series = raw.copy("F")
    shifts = np.array([np.eye(4), voxel_shift(0.4, -0.4, 0.4), voxel_shift(0, 0, 2)])
    resample_series(series, AFFINE, shifts)
    np.testing.assert_array_equal(series[..., 0], raw[..., 0])
    assert np.isfinite(series[..., 1]).all()
    np.testing.assert_allclose(series[:, :, :-2, 2], raw[:, :, 2:, 2], atol=1e-4)
    assert np.isnan(series[:, :, -2:, 2]).all()


@pytest.mark.parametrize("invalid", [np.nan, np.inf])
def test_an_invalid_voxel_neither_spreads_nor_counts_as_zero(invalid):
    series = np.full((12, 12, 12, 1), 7, np.float32, order="F")
    series[5, 5, 5] = invalid
    resample_series(series, AFFINE, voxel_shift(1.3, 0.2, 0)[None])
    assert np.argwhere(np.isnan(series[:-1, ..., 0])).tolist() == [[4, 5, 5]]
    np.testing.assert_allclose(series[np.isfinite(series)], 7, rtol=1e-5)


def test_the_reference_image_has_no_step_where_frames_are_missing():
    series = np.ones((40, 4, 4, 4), np.float32) * np.float32([100, 1, 5, 3])
    series[0, ..., 2] = series[1] = np.nan
    image = reference_image(series, FrameTiming(np.arange(-60, 180, 60), np.full(4, 60)))
    np.testing.assert_allclose(image[2:], 3, rtol=1e-5)
    np.testing.assert_allclose(image[0], 3, rtol=0.03)
    assert not image[1].any()


def test_integers_are_refused_and_left_whole():
    series = np.full((8, 8, 8, 1), 7, np.int16)
    with pytest.raises(TypeError, match="float32"):
        resample_series(series, AFFINE, voxel_shift(1.5, 0, 0)[None])
    assert (series == 7).all()


@pytest.mark.parametrize("shape", [(37, 9, 8), (1, 2, 20)])
@pytest.mark.parametrize("turn", [0.02, -0.02, 3.0])
def test_long_rows_and_thin_images_agree_with_scipy_up_to_their_faces(shape, turn):
    raw = np.random.default_rng(2).normal(size=shape).astype(np.float32)
    middle = (np.array(shape) - 1) / 2
    transform = rigid.from_parameters([0.3, 0.1, -0.6, 0.01, turn / 10, turn], middle)
    series = raw[..., None].copy()
    resample_series(series, np.eye(4), transform[None])
    places = rigid.move(transform, np.argwhere(np.ones(shape)))
    inside = (np.abs(places - middle) <= middle + 0.5).all(1)
    np.testing.assert_array_equal(np.isfinite(series).ravel(), inside)
    mirrored = np.pad(raw, 12, "symmetric")  # SciPy's own mirror is inexact on short lines
    expected = ndimage.map_coordinates(mirrored, places[inside].T + 12)
    np.testing.assert_allclose(series.ravel()[inside], expected, atol=1e-4)
