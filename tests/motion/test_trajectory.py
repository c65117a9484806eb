import numpy as np

from petsubspace.motion import result

ERROR = 0.2
COVARIANCE = np.tile(np.eye(30) * ERROR**2, (2, 1, 1))
TIMES, ONE_RUN = np.arange(30.0), np.zeros(30, int)
NOISE = np.random.default_rng(0).normal(0, ERROR, (30, 6))


def test_rest_is_denoised_and_a_jump_is_kept_whole():
    path = np.outer(np.arange(30) >= 20, [2, 0, 0, 0, -1, 0])
    assert (
        np.abs(result.smooth_poses(path + NOISE, COVARIANCE, TIMES, ONE_RUN) - path).max() < ERROR
    )


def test_a_restless_head_is_left_as_measured():
    measured = np.random.default_rng(1).normal(0, 3, (30, 6))
    assert (
        np.abs(result.smooth_poses(measured, COVARIANCE, TIMES, ONE_RUN) - measured).max()
        < ERROR / 4
    )


def test_the_typical_pose_is_where_most_counts_are():
    poses = np.outer([0, 0, 0, 10, 10], np.ones(6))
    np.testing.assert_allclose(result.median_pose(poses, np.array([1, 1, 1, 5, 5])), 10, atol=0.1)


def test_a_steady_drift_is_followed_to_its_ends():
    path = np.outer(TIMES / 10, [1, 0, -1, 0, 0.5, 0])
    assert (
        np.abs(result.smooth_poses(path + NOISE, COVARIANCE, TIMES, ONE_RUN) - path).max() < ERROR
    )


def test_a_small_step_between_runs_is_not_smoothed_away():
    second = np.arange(30) >= 15
    path = np.outer(second, [ERROR, 0, 0, 0, 0, 0])
    pooled = result.smooth_poses(path, COVARIANCE, TIMES, second.astype(int))
    np.testing.assert_allclose(pooled, path, atol=1e-6)


def test_two_frames_keep_a_clear_step():
    measured, covariance = np.outer([0, 1], np.ones(6)), np.tile(np.eye(2) / 400, (2, 1, 1))
    pooled = result.smooth_poses(measured, covariance, TIMES[:2], ONE_RUN[:2])
    np.testing.assert_allclose(pooled, measured, atol=0.01)


def test_an_error_that_some_frames_share_is_not_taken_for_a_jump():
    early = np.arange(30) < 6
    measured = NOISE + np.outer(early, [0.6, -0.6, 0.6, 0.6, 0, -0.6])
    shared = COVARIANCE + 0.6**2 * np.outer(early, early)
    assert np.abs(result.smooth_poses(measured, COVARIANCE, TIMES, ONE_RUN)).max() > 0.5
    assert np.abs(result.smooth_poses(measured, shared, TIMES, ONE_RUN)).max() < 0.3
