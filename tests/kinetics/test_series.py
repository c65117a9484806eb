import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.series import analyse_series
from petsubspace.kinetics.voxels.brain_voxels import Voxels, region_curves
from petsubspace.kinetics.voxels.denoise import Components
from petsubspace.kinetics.voxels.maps import fit_voxels
from petsubspace.kinetics.voxels.segmentation import segment
from petsubspace.simulate.curves import QIU_FRAMES, Tissue
from petsubspace.simulate.phantom import simulate_scan

VOXEL = np.array([3.5, 4.0, 3.0])
GRID = {"shape": (52, 54, 50), "voxel_size": tuple(VOXEL)}
FIRST = 12


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(**GRID)


@pytest.fixture(scope="module")
def clean():
    return simulate_scan(**GRID, noise=0)


@pytest.fixture(scope="module")
def analysis(scan):
    return analyse_series(scan.series, VOXEL, scan.timing)


def true_integral(scan):
    return scan.plasma.integral(scan.timing.mid[FIRST:])


def maps_of(model, scan, found, **known):
    voxels = Voxels(scan.series, found.mask, VOXEL, scan.timing, denoised=found.denoised)
    brain, t_star = Curves.of(found.curves, scan.timing), scan.timing.start[FIRST]
    evidence = Evidence(brain, found.volumes, t_star, plasma=scan.plasma, voxels=voxels, **known)
    return fit_voxels(MODELS[model], MODELS[model].check(evidence), voxels)


def ma1_map(scan, series):
    return maps_of("MA1", scan, analyse_series(series, VOXEL, scan.timing).segmentation).measures[
        "VT"
    ]


def test_the_relative_map_is_accurate_and_its_errors_hold(scan, analysis):
    brain, relative = scan.labels > 0, analysis.relative
    assert np.nanmean(relative.value) == pytest.approx(1, rel=1e-4)
    assert np.isnan(relative.value[~analysis.segmentation.mask]).all()
    assert relative.value.dtype == relative.se.dtype == np.float32
    value = np.nan_to_num(relative.value[brain])
    truth = scan.v_t[brain] * np.median(value / scan.v_t[brain])
    assert (np.quantile(np.abs(value / truth - 1), [0.5, 0.95]) < [0.05, 0.18]).all()
    assert 0.85 < np.mean(np.abs(value - truth) < 1.96 * relative.se[brain]) < 0.98


def test_the_scale_converts_to_the_unit_integral(scan, analysis):
    estimate, cortex = analysis.estimate, scan.labels == 1
    curve = region_curves(scan.series, scan.labels, [1])
    expected = fit_ma1(curve, scan.timing, estimate.integral, estimate.first_frame).value[0]
    found = np.nanmean(analysis.relative.value[cortex]) * analysis.unit_integral_scale
    assert found == pytest.approx(expected, rel=0.03)


def test_clusters_fill_the_mask_in_order_and_isolate_high_binding(scan, analysis):
    found = pickle.loads(pickle.dumps(analysis)).segmentation
    assert np.array_equal(found.labels > 0, found.mask)
    assert found.labels.max() == len(found.curves) == len(found.volumes) >= 3
    assert (np.diff(found.curves[:, -3:] @ scan.timing.duration[-3:]) > 0).all()
    assert scan.v_t[found.labels == found.labels.max()].mean() > 0.85 * scan.region_v_t["striatum"]


def test_sorting_voxels_does_not_bend_the_clusters_kinetics(scan, clean, analysis):
    labels = analysis.segmentation.labels
    indices = np.arange(labels.max()) + 1
    noisy, true = (
        fit_ma1(region_curves(s.series, labels, indices), s.timing, true_integral(s), FIRST).value
        for s in (scan, clean)
    )
    assert np.median(np.abs(noisy / true - 1)) < 0.03


def test_frame_noise_is_measured_although_neighbours_share_it(scan, clean, analysis):
    mask = analysis.segmentation.mask
    true = (scan.series - clean.series)[mask].std(0)
    assert Components.of(scan.series, mask, scan.timing).noise[2:] == pytest.approx(
        true[2:], rel=0.15
    )


def test_blood_maps_have_no_noise_bias(scan, clean, analysis):
    integral, regions = true_integral(scan), np.arange(len(scan.label_names)) + 1
    found = {
        name: maps_of(name, scan, analysis.segmentation).measures["VT"] for name in ("MA1", "Logan")
    }
    inside = (scan.labels > 0) & np.isfinite(found["Logan"].value)
    expected = fit_ma1(clean.series[inside], scan.timing, integral, FIRST).value
    for measure in found.values():
        bias = ndimage.mean(measure.value[inside] / expected - 1, scan.labels[inside], regions)
        assert np.abs(bias).max() < 0.05


def test_the_mrtm2_map_gives_the_true_binding(scan, analysis):
    found, names = analysis.segmentation, scan.label_names
    reference = region_curves(scan.series, scan.labels, [names.index("cerebellum") + 1])[0]
    binding = maps_of("MRTM2", scan, found, reference=reference).measures["BPND"].value
    for name in ("cortex", "striatum", "thalamus"):
        ratio = 1 + np.nanmean(binding[scan.labels == names.index(name) + 1])
        true = scan.region_v_t[name] / scan.region_v_t["cerebellum"]
        assert ratio == pytest.approx(true, rel=0.05)


@pytest.mark.parametrize("lesion", [Tissue(0.3, 0.015), Tissue(0.6, 0.2)])
def test_a_small_lesion_with_kinetics_of_its_own_survives(scan, clean, lesion):
    depth = ndimage.distance_transform_edt(scan.labels == scan.label_names.index("white") + 1)
    x, y, z = np.unravel_index(depth.argmax(), depth.shape)
    spot = np.s_[x - 1 : x + 2, y - 1 : y + 2, z - 1 : z + 2]
    curve = scan.timing.average(
        scan.plasma.time, lesion.curve(scan.plasma.time, scan.plasma.activity)
    )
    series = scan.series.copy()
    series[spot] += curve - clean.series[spot]
    found = np.nanmean(ma1_map(scan, series).value[spot])
    assert found == pytest.approx(lesion.v_t, rel=0.15)
    assert found != pytest.approx(scan.v_t[spot].mean(), rel=0.5)


def test_voxels_that_miss_a_frame_get_a_fit_with_a_wider_error(scan):
    series = scan.series.copy()
    series[:, :, 34:, -1] = np.nan
    top = scan.labels > 0
    top[:, :, :34] = False
    whole, gappy = ma1_map(scan, scan.series), ma1_map(scan, series)
    assert np.isfinite(gappy.value[top]).mean() > 0.98
    assert np.nanmedian(gappy.value[top] / whole.value[top]) == pytest.approx(1, abs=0.02)
    assert np.nanmedian(gappy.se[top] / whole.se[top]) > 1.05


def test_a_less_certain_input_widens_the_errors_and_moves_no_value(scan, analysis):
    estimate = analysis.estimate
    exact, vague = (
        maps_of("subspace", scan, analysis.segmentation, estimate=replace(estimate, draws=draws))
        for draws in estimate.integral ** np.array([[[1.0], [1.0]], [[0.7], [1.4]]])
    )
    exact, vague = exact.measures["VTrel"], vague.measures["VTrel"]
    np.testing.assert_array_equal(exact.value, vague.value)
    assert not (vague.se < exact.se).any()
    assert np.nanmean(vague.se / exact.se) > 1.01


def test_voxels_reach_back_before_the_automatic_t_star_but_not_before_a_given_one(scan, analysis):
    found, timing = analysis.segmentation, scan.timing
    voxels = Voxels(scan.series, found.mask, VOXEL, timing, denoised=found.denoised)
    evidence = Evidence(
        Curves.of(found.curves, timing), found.volumes, plasma=scan.plasma, voxels=voxels
    )
    source, brain = MODELS["MA1"].check(evidence), scan.labels > 0
    early, late = (
        fit_voxels(MODELS["MA1"], each, voxels).measures["VT"].value[brain] / scan.v_t[brain]
        for each in (source, replace(source, voxel_start=None))
    )
    assert np.nanmedian(early) == pytest.approx(np.nanmedian(late), rel=0.015)
    assert np.nanpercentile(np.abs(early - 1), 95) < np.nanpercentile(np.abs(late - 1), 95)
    assert MODELS["MA1"].check(replace(evidence, t_star=timing.start[-5])).voxel_start is None


def test_every_voxel_without_a_fit_is_counted(scan):
    series = scan.series.copy()
    series[22:28, 22:28, 22:28] = scan.timing.mid**2 * series.max() / scan.timing.mid[-1] ** 2 / 9
    found = segment(series, VOXEL, scan.timing, mask=scan.labels > 0)
    maps = maps_of("MA1", scan, found)
    assert np.isnan(maps.measures["VT"].value[23:27, 23:27, 23:27]).all()
    assert sum(maps.unfitted.values()) == np.isnan(maps.measures["VT"].value[found.mask]).sum()


def turned(series):
    return np.asfortranarray(1000 * series[::-1].transpose(2, 0, 1, 3)), VOXEL[[2, 0, 1]]


def test_maps_ignore_flips_axis_order_and_scale(scan, analysis):
    other = analyse_series(*turned(scan.series), scan.timing)
    for part in ("value", "se"):
        restored = getattr(other.relative, part).transpose(1, 2, 0)[::-1]
        np.testing.assert_allclose(restored, getattr(analysis.relative, part), rtol=1e-3)


def test_published_clusters_ignore_flips_axis_order_and_scale(scan):
    first = analyse_series(scan.series, VOXEL, scan.timing, estimator="published").segmentation
    other = analyse_series(*turned(scan.series), scan.timing, estimator="published").segmentation
    assert len(first.curves) == 2
    assert (other.labels.transpose(1, 2, 0)[::-1] != first.labels).mean() < 1e-4


def test_the_published_map_is_plain_ma1_on_raw_curves(scan, analysis):
    estimate = replace(analysis.estimate, estimator="published")
    found = maps_of("subspace", scan, analysis.segmentation, estimate=estimate).measures["VTrel"]
    fitted = np.isfinite(found.value)
    plain = fit_ma1(scan.series[fitted], scan.timing, estimate.integral, estimate.first_frame).value
    np.testing.assert_allclose(found.value[fitted], plain / plain.mean(), rtol=1e-4)


def test_a_failed_verdict_leaves_clusters_but_no_map(scan):
    found = analyse_series(scan.series[..., -5:], VOXEL, scan.timing[-5:])
    assert (found.estimate.verdict, found.relative) == ("failed", None)
    assert found.segmentation.mask[scan.labels > 0].mean() > 0.97


def test_unusable_series_are_refused(scan):
    with pytest.raises(ValueError, match="does not have 17 frames"):
        analyse_series(scan.series, VOXEL, QIU_FRAMES[1:])
    with pytest.raises(ValueError, match="at least 4 frames"):
        analyse_series(scan.series[..., -3:], VOXEL, QIU_FRAMES[-3:])
    blank = scan.series.copy()
    blank[..., 9] = np.nan
    with pytest.raises(ValueError, match="Frame 10 has the fewest"):
        analyse_series(blank, VOXEL, QIU_FRAMES)


def test_the_clusters_of_a_very_noisy_scan_do_not_follow_its_noise(clean):
    mask, timing = clean.labels > 0, clean.timing
    noise = np.random.default_rng(0).normal(size=clean.series.shape)
    level = clean.series[mask].mean()
    series = clean.series + noise * np.sqrt(np.abs(clean.series) * level / timing.weights)
    found = segment(series, VOXEL, timing, mask)
    indices = np.arange(len(found.curves)) + 1
    measured, true = (region_curves(s, found.labels, indices) for s in (series, clean.series))
    assert np.abs((measured - true) @ timing.duration / (true @ timing.duration)).max() < 0.07
