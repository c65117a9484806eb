import json
import pickle

import numpy as np
import pytest

from petsubspace.imaging import rigid
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.estimate import estimate_motion
from petsubspace.simulate.phantom import simulate_scan

# Ten frames keep these tests quick. The first is empty, and the second is mostly blood.
TIMING = FrameTiming.from_durations([15, 20, 45, 100, 180, 300, 600, 900, 1200, 1200], 1221.8)
CORNERS = np.array([[60, 70, 50], [-60, 70, -50], [60, -70, -50], [-60, -70, 50]])


def estimate(scan, **options):
    return estimate_motion(scan.series, scan.affine, scan.timing, **options)


def errors(scan, motion):
    return scan.registration_errors(motion.transforms)[1:]


def apart(first, second):
    return rigid.mean_distance(first, second, CORNERS).max()


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(TIMING, motion="large", seed=1)


@pytest.fixture(scope="module")
def found(scan):
    return estimate(scan)


def test_large_motion_is_found_to_a_tenth_of_a_voxel(scan, found):
    assert scan.registration_errors(np.eye(4)).mean() > 7
    assert errors(scan, found).mean() < 0.3
    assert found.estimated.tolist() == found.converged.tolist() == [False] + [True] * 9
    np.testing.assert_array_equal(found.transforms[0], found.transforms[1])


def test_the_record_lets_a_user_judge_the_result(scan, found):
    assert np.isnan([found.residual_before[0], found.framewise_displacement[0]]).all()
    assert (found.residual_after[1:] < found.residual_before[1:]).all()
    assert 0.5 < np.median(errors(scan, found) / found.standard_error[1:]) < 2.5
    assert json.loads(json.dumps(found.settings))["Method"] == "low-rank"
    assert pickle.loads(pickle.dumps(found)).description == found.description


def test_a_jump_of_20_mm_and_15_degrees_is_found_and_flagged():
    jump = np.outer(np.arange(10) >= 7, [12, -10, 12.5, *np.radians([10, -5, 10])])
    scan = simulate_scan(TIMING, motion=rigid.from_parameters(jump, [0, 0, 0]))
    motion = estimate(scan)
    assert errors(scan, motion).max() < 0.7
    assert np.flatnonzero(motion.within_frame_risk).tolist() == [6, 7]
    assert np.flatnonzero(motion.attenuation_risk).tolist() == [7, 8, 9]
    assert motion.framewise_displacement[7] == pytest.approx(34.5 + 50 * np.radians(25), abs=4)
    assert motion.displacement[:7].max() < 0.5


@pytest.mark.parametrize(
    "case",
    [
        {"shape": (48, 56, 20)},
        {"shape": (48, 56, 24), "voxel_size": (4, 4, 6.5)},
        {"shape": (90, 56, 76), "centre": (0, 0, -60), "body": True},
        {"tracer": "irreversible"},
        {"within_frame": 4},
        {"noise": 0},
    ],
    ids=["cut", "thick slices", "shoulders", "irreversible", "blurred", "noise-free"],
)
def test_harder_scans(case):
    scan = simulate_scan(TIMING, motion="small", seed=2, **case)
    assert errors(scan, estimate(scan)).mean() < 0.45


@pytest.mark.parametrize("displacement_time", [None, 2000])
def test_a_change_of_contrast_is_not_read_as_motion(displacement_time):
    motion = estimate(simulate_scan(TIMING, displacement_time=displacement_time, seed=3))
    assert motion.displacement.max() < 0.5


@pytest.mark.parametrize("method", ["low-rank", "basis-pursuit"])
def test_a_faint_first_pass_stays_with_its_neighbours(method):
    timing = FrameTiming.from_durations([20, 20, 20, 60, 120, 300, 600, 900, 1200, 1200], 1221.8)
    scan = simulate_scan(timing, seed=3, subject=7)
    assert estimate(scan, method=method, pool=False).step[1] > 1
    motion = estimate(scan, method=method)
    assert motion.estimated[0]
    assert motion.step[1] < 0.5 < motion.standard_error[0]


def test_a_noisy_scan_is_compared_by_coarser_detail_and_keeps_its_jump(found):
    jump = np.outer(np.arange(10) >= 7, [3, -2, 3, *np.radians([2, 0, -2])])
    scan = simulate_scan(TIMING, motion=rigid.from_parameters(jump, [0, 0, 0]), noise=1.0)
    motion = estimate(scan)
    assert motion.settings["BackgroundFWHM"] > 2 * found.settings["BackgroundFWHM"]
    assert errors(scan, motion).max() < 1.2
    assert not (errors(scan, motion) > 3 * motion.standard_error[1:]).any()


def test_threads_change_nothing(scan, found):
    np.testing.assert_array_equal(estimate(scan, threads=3).transforms, found.transforms)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_scale_axis_order_and_flips_change_nothing(scan, found, scale):
    series = scan.series[::-1, :, ::-1].transpose(2, 0, 1, 3) * np.float32(scale)
    old_indices = np.array([[0, -1, 0, 47], [0, 0, 1, 0], [-1, 0, 0, 39], [0, 0, 0, 1]])
    motion = estimate_motion(series, scan.affine @ old_indices, scan.timing)
    assert apart(motion.transforms, found.transforms) < 0.002


def test_an_oblique_affine_turns_the_result_with_it(scan, found):
    tilt = rigid.from_parameters([30, -10, 5, 0.3, -0.1, 0.2], [0, 0, 0])
    motion = estimate_motion(scan.series, tilt @ scan.affine, scan.timing)
    back = np.linalg.inv(tilt) @ motion.transforms @ tilt
    # The neck is cut off at another angle, so the reference pose and the frames' noise differ.
    assert apart(back[5], found.transforms[5]) < 0.1
    relative = (each @ np.linalg.inv(each[5]) for each in (back, found.transforms))
    distances = rigid.mean_distance(*relative, CORNERS)
    assert (distances < np.maximum(0.1, found.standard_error / 2))[1:].all()


def test_frames_before_the_injection_change_nothing(scan, found):
    blank = np.random.default_rng(0).normal(size=(*scan.labels.shape, 2)).astype(np.float32)
    timing = FrameTiming(np.r_[-60, -30, TIMING.start], np.r_[30, 30, TIMING.duration], 1221.8)
    motion = estimate_motion(np.concatenate([blank, scan.series], 3), scan.affine, timing)
    assert not motion.estimated[:3].any()
    assert apart(motion.transforms[2:], found.transforms) < 0.001


@pytest.mark.parametrize("kind", ["zero", "nan", "noise", "speckle"])
def test_a_frame_without_signal_borrows_from_a_neighbour(scan, kind):
    rng, series = np.random.default_rng(0), scan.series.copy("F")
    shape = scan.labels.shape
    series[..., 4] = {
        "zero": 0,
        "nan": np.nan,
        "noise": rng.normal(0.1, 5, shape),
        "speckle": 50 * rng.poisson(0.02, shape),
    }[kind]
    motion = estimate_motion(series, scan.affine, scan.timing)
    assert np.flatnonzero(~motion.estimated).tolist() == [0, 4]
    np.testing.assert_array_equal(motion.transforms[4], motion.transforms[3])
    assert errors(scan, motion)[motion.estimated[1:]].mean() < 0.3


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_slices_without_data_do_not_hold_the_head_still(scan, filler):
    series = scan.series.copy("F")
    series[:, :, 29:] = filler
    series[20, 30, 15, 3], series[25, 25, 20, 7] = np.nan, np.inf
    assert errors(scan, estimate_motion(series, scan.affine, scan.timing)).mean() < 0.4


def test_a_hot_marker_fixed_to_the_scanner_is_ignored(scan):
    series = scan.series.copy("F")
    series[42:44, 27:29, 22:24] += 100 * series.max()
    assert errors(scan, estimate_motion(series, scan.affine, scan.timing)).mean() < 0.4


@pytest.mark.parametrize("frames", [[6, 7], [7, 8, 9], [3, 4, 8, 9]])
def test_few_frames_late_starts_and_gaps(scan, frames):
    timing = scan.timing[np.array(frames)]
    motion = estimate_motion(scan.series[..., frames], scan.affine, timing)
    in_head = np.linalg.inv(scan.poses[frames]) @ motion.transforms
    assert apart(in_head, in_head[0]) < 1.2


def test_basis_pursuit_meets_the_papers_two_millimetres(scan):
    assert errors(scan, estimate(scan, method="basis-pursuit")).mean() < 1.2


def test_basis_pursuit_states_the_drift_that_it_takes_for_kinetics():
    slide = np.outer(np.linspace(0, 1, 10) ** 2, [5, -2, 3, 0.03, 0, -0.04])
    scan = simulate_scan(TIMING, motion=rigid.from_parameters(slide, [0, 0, 0]))
    motion = estimate(scan, method="basis-pursuit")
    assert (errors(scan, motion) < 3 * motion.standard_error[1:] + 0.3).all()


def test_basis_pursuit_keeps_the_space_of_its_start_and_reference_region(scan):
    cerebellum = scan.labels == scan.label_names.index("cerebellum") + 1
    motion = estimate(scan, method="basis-pursuit", reference=cerebellum, start=scan.poses)
    assert motion.settings["ReferenceTissue"] == "given"
    assert rigid.mean_distance(motion.transforms, scan.poses, CORNERS)[1:].mean() < 1.5


def test_spectral_analysis(scan):
    assert errors(scan, estimate(scan, method="spectral", plasma=scan.plasma)).mean() < 0.8


def test_mutual_information_refines_a_wrong_start(scan):
    frames = np.array([5, 6])
    start = scan.poses[frames] @ rigid.from_parameters([[0] * 6, [2, 0, -1, 0, 0, 0.02]], [0, 0, 0])
    motion = estimate_motion(
        scan.series[..., frames], scan.affine, scan.timing[frames], method="frame", start=start
    )
    assert apart(*np.linalg.inv(scan.poses[frames]) @ motion.transforms) < 0.6
    assert "not normalised" in motion.description


def test_a_dim_head_is_followed_above_a_bright_still_body():
    view = {"shape": (90, 56, 76), "centre": (0, 0, -60), "motion": "small", "noise": 0.02}
    scan, alone = simulate_scan(TIMING, body=True, **view), simulate_scan(TIMING, **view)
    series = scan.series - 0.9 * alone.series
    assert errors(scan, estimate_motion(series, scan.affine, scan.timing)).mean() < 1


def test_a_thin_slab_is_refused(scan):
    with pytest.raises(ValueError, match="20 mm thick"):
        estimate_motion(scan.series[:, :, 18:23], scan.affine, scan.timing)


def test_none_moves_nothing(scan):
    assert (estimate(scan, method="none").transforms == np.eye(4)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "is not one of"),
        ({"method": "spectral"}, "needs a measured plasma"),
        ({"reference": np.ones((2, 2, 2), bool)}, "not on the grid"),
        ({"method": "basis-pursuit", "reference": np.zeros((48, 56, 40), bool)}, "outside"),
    ],
)
def test_unusable_options_are_refused(scan, options, message):
    with pytest.raises(ValueError, match=message):
        estimate(scan, **options)


@pytest.mark.parametrize("kind", ["zero", "nan", "flat", "noise"])
def test_a_series_without_a_head_is_refused(kind):
    noise = np.random.default_rng(0).normal(1, 1, (40, 40, 30, 10))
    series = np.zeros(noise.shape, np.float32)
    series[:] = {"zero": 0, "nan": np.nan, "flat": 1, "noise": noise}[kind]
    with pytest.raises(ValueError, match="motion"):
        estimate_motion(series, np.diag([4, 4, 4, 1.0]), TIMING)


def test_a_part_that_stays_behind_does_not_hold_the_head_back():
    """As the attenuation map's air cavities do."""
    slide = np.outer(np.linspace(0, 1, 10) ** 2, [5, -2, 3, 0.03, 0, -0.04])
    moving = simulate_scan(TIMING, motion=rigid.from_parameters(slide, [0, 0, 0]))
    series, front_and_low = moving.series.copy("F"), np.s_[:, 28:, :17]
    series[front_and_low] = simulate_scan(TIMING).series[front_and_low]
    motion = estimate_motion(series, moving.affine, TIMING)
    assert errors(moving, motion).max() < 0.7
    # The parts disagree on how far the head went, and the last frame's stated error says so.
    assert motion.standard_error[-1] > 2 * estimate(moving).standard_error[-1]


def test_rounding_and_an_invalid_edge_of_the_grid_hardly_move_the_result(scan, found):
    rounded = scan.series * np.random.default_rng(0).normal(1, 1e-6, scan.series.shape)
    edged = scan.series.copy()
    edged[0] = np.nan
    for series, share in ((np.float32(rounded), 0.01), (edged, 0.5)):
        motion = estimate_motion(series, scan.affine, scan.timing)
        distances = rigid.mean_distance(motion.transforms, found.transforms, CORNERS)
        assert (distances < share * found.standard_error)[1:].all()
