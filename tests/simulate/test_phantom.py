import numpy as np
import pytest
from scipy import ndimage

from petsubspace.dataset.labels.atlas import load_template
from petsubspace.imaging import rigid
from petsubspace.simulate.curves import QIU_FRAMES
from petsubspace.simulate.phantom import random_poses, simulate_scan

WHOLE_HEAD = {"shape": (52, 62, 56), "noise": 0}


@pytest.fixture(scope="module")
def clean():
    return simulate_scan(noise=0)


def region(scan, name):
    return scan.series[scan.labels == scan.label_names.index(name) + 1].mean(0)


def test_a_logan_plot_with_the_true_plasma_gives_the_stated_v_t(clean):
    plasma_area = clean.plasma.integral(clean.timing.mid)
    for name in ("cerebellum", "striatum", "thalamus"):
        curve = region(clean, name)
        x, y = np.array([plasma_area, clean.timing.integrate(curve)])[:, -4:] / curve[-4:]
        assert np.polyfit(x, y, 1)[0] == pytest.approx(clean.region_v_t[name], rel=0.05)


def test_a_pose_takes_a_point_of_the_head_to_the_scanner():
    pose = rigid.from_parameters([6, -4, 3, 0.1, 0, -0.1], [0, 0, 0])
    moved = simulate_scan(QIU_FRAMES[9:10], **WHOLE_HEAD, motion=pose[None])
    still = simulate_scan(QIU_FRAMES[9:10], **WHOLE_HEAD)
    before, after = (
        rigid.move(scan.affine, [ndimage.center_of_mass(scan.series[..., 0])])
        for scan in (still, moved)
    )
    np.testing.assert_allclose(after, rigid.move(pose, before), atol=0.1)
    assert moved.registration_errors(moved.poses).max() < 1e-9


def test_noise_has_the_stated_level_and_follows_the_seed(clean):
    noisy, brain = simulate_scan(noise=0.2), clean.labels > 0
    frame = np.flatnonzero(clean.timing.duration == 300)[-1]
    spread = (noisy.series - clean.series)[brain, frame].std()
    assert spread / clean.series[brain, frame].mean() == pytest.approx(0.2, rel=0.25)
    np.testing.assert_array_equal(noisy.series, simulate_scan(noise=0.2).series)
    assert noisy.series.dtype == np.float32
    assert noisy.series.flags.f_contiguous


@pytest.mark.parametrize(("motion", "millimetres"), [("small", 5), ("large", 10)])
def test_jiaos_motion_levels(clean, motion, millimetres):
    rng, points = np.random.default_rng(0), rigid.move(clean.affine, np.argwhere(clean.labels))
    poses = np.concatenate([random_poses(motion, QIU_FRAMES, rng) for _ in range(10)])
    distance = rigid.mean_distance(poses, np.eye(4), points[::50]).mean()
    assert distance == pytest.approx(millimetres, rel=0.15)


def test_a_drug_displaces_only_specific_binding_and_only_afterwards(clean):
    drugged = simulate_scan(noise=0, displacement_time=2000)
    before = clean.timing.end <= 2000
    np.testing.assert_allclose(drugged.series[..., before], clean.series[..., before], atol=1e-4)
    assert region(drugged, "striatum")[-1] < 0.5 * region(clean, "striatum")[-1]
    assert region(drugged, "cerebellum")[-1] > 0.9 * region(clean, "cerebellum")[-1]


def test_motion_within_a_frame_blurs_it_in_place(clean):
    sharp, blurred = clean.series[..., 10], simulate_scan(noise=0, within_frame=10).series[..., 10]
    assert np.square(np.gradient(blurred)).sum() < 0.9 * np.square(np.gradient(sharp)).sum()
    assert ndimage.center_of_mass(blurred) == pytest.approx(ndimage.center_of_mass(sharp), abs=0.02)


def test_an_irreversible_tracer_has_no_v_t():
    assert np.isnan(list(simulate_scan(tracer="irreversible").region_v_t.values())).all()


def test_sessions_share_a_subjects_anatomy_and_kinetics(clean):
    first, second = (simulate_scan(subject=1, seed=seed) for seed in (1, 2))
    np.testing.assert_array_equal(first.v_t, second.v_t)
    assert not np.array_equal(first.series, second.series)
    assert 0.3 < (first.labels == clean.labels)[clean.labels > 0].mean() < 0.9


def test_a_tilted_head_still_maps_onto_the_templates_structures():
    scan, template = simulate_scan(QIU_FRAMES[:1], subject=1, tilt=(30, 0, 10)), load_template()
    voxels = np.argwhere(scan.labels == scan.label_names.index("thalamus") + 1)
    in_template = scan.to_template(rigid.move(scan.affine, voxels))
    i, j, k = rigid.move(np.linalg.inv(template.affine), in_template).round().astype(int).T
    names = [template.names.get(index, "") for index in template.labels[i, j, k]]
    assert np.mean(["Thalamus" in name for name in names]) > 0.75


def test_binding_is_scaled_in_the_named_region_alone(clean):
    lower = simulate_scan(noise=0, binding={"striatum": 0.5}).region_v_t
    assert 0.6 < lower["striatum"] / clean.region_v_t["striatum"] < 0.8
    assert lower["cerebellum"] == pytest.approx(clean.region_v_t["cerebellum"])
