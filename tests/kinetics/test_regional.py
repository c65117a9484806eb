import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import kinetic_truth as truth
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.regional import DOSE_SPREAD, MODEL_ERROR, fit_volumes
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time

TISSUES = [Tissue(0.45, 0.11), Tissue(0.2, 0.045), Tissue(0.5, 0.06), Tissue(0.5, 0.035)]
V_T = np.array([tissue.v_t for tissue in TISSUES])
TIME = fine_time(JIAO_FRAMES)
PLASMA = Plasma(TIME, FengInput()(TIME))
CLEAN = JIAO_FRAMES.average(TIME, np.array([t.curve(TIME, PLASMA.activity) for t in TISSUES]))
CURVES = add_noise(CLEAN, JIAO_FRAMES, 0.004, np.random.default_rng(0))
FIRST_ONLY = np.array([1.0, 0, 0, 0])


@pytest.fixture(scope="module")
def estimate():
    return estimate_input(CURVES, JIAO_FRAMES)


def test_relative_volumes_have_a_weighted_mean_of_one_and_hold_the_truth(estimate):
    weights = np.array([5.0, 3, 1, 1])
    found = fit_volumes(CURVES, JIAO_FRAMES, estimate).relative_to(weights)
    assert np.average(found.value, weights=weights) == pytest.approx(1)
    assert (np.abs(found.value - V_T / np.average(V_T, weights=weights)) < 1.96 * found.se).all()
    assert (found.percent_se < 7).all()


def test_with_a_known_input_a_ratio_has_the_errors_of_its_two_curves(estimate):
    integral = PLASMA.integral(JIAO_FRAMES.mid[estimate.first_frame :])
    known = replace(estimate, integral=integral, draws=integral[None])
    found = fit_volumes(CLEAN, JIAO_FRAMES, known).relative_to(FIRST_ONLY)
    np.testing.assert_allclose(found.percent_se[1:], 100 * MODEL_ERROR * np.sqrt(2), rtol=0.01)


def test_a_copy_of_the_reference_has_a_ratio_of_one_without_error(estimate):
    curves = np.vstack([CURVES, CURVES[0] * (1 + 1e-10)])
    found = fit_volumes(curves, JIAO_FRAMES, estimate).relative_to(np.r_[FIRST_ONLY, 0])
    assert (found.value[[0, -1]] == 1).all()
    assert (found.se[[0, -1]] == 0).all()


def test_memory_is_linear_in_the_number_of_regions(estimate):
    curves = CURVES[np.arange(10_000) % 4] * np.linspace(1, 2, 10_000)[:, None]
    volumes = fit_volumes(curves, JIAO_FRAMES, replace(estimate, draws=estimate.draws[:20]))
    tracemalloc.start()
    found = volumes.relative_to(np.ones(len(curves)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(found.se).all()
    assert peak < 20e6  # one array of regions by regions would take 800 MB


def test_order_unit_and_repeats_change_no_error(estimate):
    order = [3, 1, 0, 2, 3]
    plain = fit_volumes(CURVES, JIAO_FRAMES, estimate).relative_to(np.ones(4))
    other = fit_volumes(1e3 * CURVES[order], JIAO_FRAMES, estimate)
    np.testing.assert_allclose(other.relative_to(np.array([0.5, 1, 1, 1, 0.5])).se, plain.se[order])


def test_rows_without_a_fit_are_nan_and_leave_the_mean(estimate):
    curves = np.vstack([CURVES, 0 * CURVES[0], np.nan * CURVES[0], -CURVES[0]])
    volumes = fit_volumes(curves, JIAO_FRAMES, estimate)
    found = volumes.relative_to(np.ones(7))
    assert np.isnan([found.value[4:], found.se[4:]]).all()
    assert found.value[:4].mean() == pytest.approx(1)
    assert np.isnan(volumes.relative_to(np.eye(7)[4]).value).all()


@pytest.mark.parametrize("frames", [23, 26], ids=["60 min", "90 min"])
def test_per_dose_is_the_volume_times_the_mean_plasma_suv_at_any_scan_length(frames):
    curves, timing = CURVES[:, :frames], JIAO_FRAMES[:frames]
    found = fit_volumes(curves, timing, estimate_input(curves, timing)).per_dose(5.0)
    suv = PLASMA.integral(np.array([3600.0])) / 3600 / 5.0
    np.testing.assert_allclose(found.value, V_T * suv, rtol=0.05)
    assert (found.percent_se > 100 * DOSE_SPREAD).all()


def test_a_scale_needs_what_sets_it(estimate):
    volumes = fit_volumes(CURVES, JIAO_FRAMES, estimate)
    with pytest.raises(ValueError, match="with blood"):
        volumes.calibrated()
    with pytest.raises(ValueError, match="positive"):
        volumes.per_dose(0)
    with pytest.raises(ValueError, match="failed"):
        fit_volumes(CURVES, JIAO_FRAMES, estimate_input(0 * CURVES, JIAO_FRAMES))


def test_a_curve_that_runs_away_does_not_move_the_mean_of_the_brain():
    sound = truth.curves_of(truth.ONE_TISSUE)
    estimate = estimate_input(sound, truth.TIMING)
    # It follows the plasma's area, with a wobble and next to no washout.
    runaway = np.r_[sound[0, : estimate.first_frame], estimate.integral * sound[0].max() * 3]
    runaway *= 1 - 2e-6 * truth.TIMING.mid + 0.03 * (np.arange(len(runaway)) % 2)
    plain, other = (
        truth.fit("subspace", truth.evidence_of(curves, estimate=estimate), sound).measures["VTrel"]
        for curves in (sound, np.vstack([sound, runaway]))
    )
    assert (
        fit_volumes(runaway[None], truth.TIMING, estimate).value
        > 10 * fit_volumes(sound, truth.TIMING, estimate).value.mean()
    )
    np.testing.assert_allclose(other.value, plain.value)


@pytest.mark.parametrize(
    ("model", "measure", "tissues"),
    [("subspace", "VTrel", truth.ONE_TISSUE), ("subspacePatlak", "Kirel", truth.TRAPPED)],
)
def test_relative_values_are_scaled_by_the_whole_brains_region(model, measure, tissues):
    curves = truth.curves_of(tissues)
    plain = truth.evidence_of(curves, estimate=estimate_input(curves, truth.TIMING))
    before, after = (
        truth.fit(model, scan).measures[measure].value
        for scan in (plain, replace(plain, whole_brain=curves[0]))
    )
    assert after == pytest.approx(before / before[0], rel=0.01)
    assert after[0] == pytest.approx(1)
