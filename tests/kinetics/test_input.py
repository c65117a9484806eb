import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petsubspace.kinetics.blind.agreement import pm
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.regional import fit_volumes
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.settings import ESTIMATORS
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time
from random_scans import random_schedule

BOLUS = FengInput()
REVERSIBLE = [
    Tissue(k1, k1 / 4, 0.15 * binding, 0.15)
    for k1, binding in [(0.45, 0), (0.42, 0.2), (0.18, 0.1), (0.5, 0.8), (0.4, 1.5), (0.48, 2.5)]
]
TRAPPED = [Tissue(0.1, 0.13, k3) for k3 in (0.03, 0.05, 0.07, 0.09)]
V_T = np.array([tissue.v_t for tissue in REVERSIBLE])


def scan(tissues=REVERSIBLE, supply=BOLUS, timing=JIAO_FRAMES, noise=0.003):
    time = fine_time(timing, 5)
    plasma = supply(time)
    curves = timing.average(time, np.array([tissue.curve(time, plasma) for tissue in tissues]))
    return add_noise(curves, timing, noise, np.random.default_rng(0)), Plasma(time, plasma)


CURVES, PLASMA = scan()


def error_of(integral, curves, timing, plasma):
    first = len(timing) - len(integral)
    found, truth = (
        fit_ma1(curves, timing, area / np.linalg.norm(area), first).value
        for area in (integral, plasma.integral(timing.mid[first:]))
    )
    return pm(found, truth)


def samples_at(*minutes):
    time = 60.0 * np.array(minutes)
    return Plasma(time, BOLUS(time))


def test_a_clean_scan_with_contrast_is_reliable_and_right():
    estimate = estimate_input(CURVES, JIAO_FRAMES)
    assert estimate.verdict == "reliable"
    assert error_of(estimate.integral, CURVES, JIAO_FRAMES, PLASMA) < estimate.error_bound
    relative = fit_volumes(CURVES, JIAO_FRAMES, estimate).relative_to(np.ones(6))
    assert pm(relative.value, V_T / V_T.mean()) < estimate.relative_bound <= 0.05
    assert estimate.absolute_bound is None
    assert JIAO_FRAMES.start[estimate.first_frame] == estimate.t_star <= JIAO_FRAMES.end[-1] / 2
    assert (np.diff(estimate.draws) > 0).all()
    assert (estimate.low <= estimate.integral).all()
    assert (estimate.integral <= estimate.high).all()
    np.testing.assert_allclose(np.linalg.norm(estimate.draws, axis=1), 1)


@pytest.mark.parametrize(
    "supply",
    [
        FengInput(amplitudes=(4, 0.8), rates=(2.5, 0.15, 0.04)),
        FengInput(amplitudes=(4, 5), rates=(2.5, 0.15, 0.008)),
        FengInput(k_bol=100),
    ],
    ids=["fast", "slow", "infusion"],
)
def test_the_curves_overrule_the_usual_shape(supply):
    curves, plasma = scan(supply=supply)
    estimate = estimate_input(curves, JIAO_FRAMES, infusion=np.isfinite(supply.k_bol))
    fixed = JIAO_FRAMES.mid[estimate.first_frame :] ** 0.3
    error, fixed_error = (
        error_of(p, curves, JIAO_FRAMES, plasma) for p in (estimate.integral, fixed)
    )
    assert error < min(estimate.error_bound, 0.6 * fixed_error)


def random_tracer(rng):
    """Plasma from gone in minutes to barely falling, and contrast from slight to high."""

    def between(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(high)))

    rates = (2.5, between(0.08, 0.3), between(0.003, 0.06))
    k2, k4, contrast = between(0.08, 0.3), between(0.03, 0.3), between(0.1, 0.7)
    flows, bindings = rng.lognormal(0, [[0.2], [contrast]], (2, 5))
    pairs = zip(flows, bindings * between(0.3, 1.5), strict=True)
    tissues = [Tissue(0.3 * flow, k2 * flow, k4 * binding, k4) for flow, binding in pairs]
    return tissues, FengInput(amplitudes=(4, between(0.3, 8)), rates=rates)


def test_the_bounds_hold_from_a_plasma_that_is_gone_to_one_that_barely_falls():
    rng, rows = np.random.default_rng(11), []
    for timing in (random_schedule(rng) for _ in range(60)):
        clean, plasma = scan(*random_tracer(rng), timing, noise=0)
        curves = add_noise(clean, timing, rng.uniform(0.002, 0.02), rng)
        estimate = estimate_input(curves, timing, kinetics="reversible")
        late = slice(estimate.first_frame, None)
        root = timing.integrate(curves.mean(0))[late] ** 0.5
        errors = [error_of(area, clean, timing, plasma) for area in (estimate.integral, root)]
        growth = np.polyfit(np.log(timing.mid[late]), np.log(plasma.integral(timing.mid[late])), 1)
        rows.append([*errors, estimate.error_bound, growth[0]])
    error, root_error, bound, growth = np.transpose(rows)
    for kind in (growth < 0.12, (growth > 0.12) & (growth < 0.45), growth > 0.45):
        assert kind.sum() > 5
        assert np.mean(error[kind] <= bound[kind]) >= 0.9
    assert error.mean() < 1.1 * root_error.mean()


def test_the_shape_is_said_to_be_assumed_unless_contrast_tells_it():
    alike = [Tissue(0.4, 0.1, 0.15 * binding, 0.15) for binding in (0.9, 0.95, 1, 1.05)]
    flat, apart = (estimate_input(curves, JIAO_FRAMES) for curves in (scan(alike)[0], CURVES))
    assert (flat.shape, apart.shape) == ("assumed", "measured")
    assert "assumed and not measured" in " ".join(flat.reasons)
    assert apart.error_bound < flat.error_bound


def test_rounding_does_not_change_the_answer():
    exact, rounded = (
        estimate_input(curves, JIAO_FRAMES, samples=samples_at(30, 60))
        for curves in (CURVES, CURVES.astype(np.float32))
    )
    np.testing.assert_allclose(rounded.draws, exact.draws, rtol=1e-4)
    assert rounded.scale == pytest.approx(exact.scale, rel=1e-4)


@pytest.mark.parametrize("metabolite", [0.01, 0.03])
def test_the_bounds_hold_when_all_tissues_share_what_the_curves_cannot_show(metabolite):
    time = fine_time(JIAO_FRAMES)
    entering = metabolite * JIAO_FRAMES.average(time, Tissue(1, 0.005).curve(time, BOLUS(time)))
    curves = scan([Tissue(0.3, 0.1, k3, 0.1) for k3 in (0.03, 0.05, 0.07, 0.1)])[0] + entering
    estimate = estimate_input(curves, JIAO_FRAMES, samples=samples_at(30, 60, 90))
    first = estimate.first_frame
    truth = fit_ma1(curves, JIAO_FRAMES, PLASMA.integral(JIAO_FRAMES.mid[first:]), first).value
    found = fit_volumes(curves, JIAO_FRAMES, estimate).calibrated().value
    assert error_of(estimate.integral, curves, JIAO_FRAMES, PLASMA) < estimate.error_bound
    assert pm(found, truth) < estimate.absolute_bound


def test_the_verdict_is_about_relative_values():
    alike = [Tissue(0.4, 0.1, 0.15 * binding, 0.15) for binding in (0.9, 0.95, 1, 1.05)]
    apart = [Tissue(0.4, k2) for k2 in (0.3, 0.1, 0.03, 0.016, 0.015)]
    flat, wide = (estimate_input(scan(tissues)[0], JIAO_FRAMES) for tissues in (alike, apart))
    assert flat.relative_bound < 0.02 < 0.2 < flat.error_bound
    assert flat.verdict == "reliable"
    assert flat.relative_bound < wide.relative_bound


def test_curves_that_were_not_corrected_for_decay_are_doubted():
    estimate = estimate_input(CURVES / JIAO_FRAMES.decay_factors(), JIAO_FRAMES)
    assert estimate.verdict == "uncertain"
    assert "as fast as the nuclide decays" in " ".join(estimate.reasons)


def test_the_published_estimator_s_misfit_is_that_of_its_own_integral(monkeypatch):
    def misfit_is_named():
        reasons = estimate_input(CURVES, JIAO_FRAMES, estimator="published").reasons
        return "misses the curves" in " ".join(reasons)

    def in_steps(tissues, first, _):
        area = PLASMA.integral(tissues.timing.mid[first:])
        area *= 1 + 0.1 * (np.arange(first, 26) % 2)
        return area / np.linalg.norm(area)

    assert not misfit_is_named()
    monkeypatch.setattr("petsubspace.kinetics.input.published_integral", in_steps)
    assert misfit_is_named()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(order=st.permutations(range(len(CURVES))), power=st.floats(-8, 8))
def test_order_unit_and_useless_rows_change_nothing(estimator, order, power):
    volumes = np.arange(1.0, 7)
    unseen = np.where(np.arange(len(JIAO_FRAMES)) == 20, np.nan, CURVES[0])
    spike = 1e3 * np.eye(len(JIAO_FRAMES))[-1]
    padded = np.vstack([CURVES[order], CURVES[2], 0 * CURVES[0], unseen, spike]) * 10**power
    plain = estimate_input(CURVES, JIAO_FRAMES, estimator=estimator, volumes=volumes)
    other = estimate_input(
        padded, JIAO_FRAMES, estimator=estimator, volumes=7 * np.r_[volumes[order], 3, 1, 1, 1]
    )
    np.testing.assert_allclose(other.integral, plain.integral, rtol=1e-6)
    assert other.error_bound == pytest.approx(plain.error_bound, rel=1e-5)


def test_the_seed_sets_the_draws_but_not_the_estimate():
    first, again, other = (estimate_input(CURVES, JIAO_FRAMES, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.draws, again.draws)
    assert not np.allclose(first.draws, other.draws)
    np.testing.assert_allclose(first.integral, other.integral)


def test_the_frame_schedule_hardly_matters():
    timing = FrameTiming.from_durations(np.full(360, 15))
    curves, plasma = scan(timing=timing)
    assert error_of(estimate_input(curves, timing).integral, curves, timing, plasma) < 0.05


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_given_t_star_is_kept(estimator):
    estimate = estimate_input(CURVES, JIAO_FRAMES, estimator=estimator, t_star=1600)
    assert (estimate.t_star, JIAO_FRAMES.start[estimate.first_frame]) == (1600, 1800)


def frames(kept):
    return CURVES[:, kept], JIAO_FRAMES[kept]


def with_frame(value):
    return np.where(np.arange(len(JIAO_FRAMES)) == 20, value, CURVES), JIAO_FRAMES


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("data", "words"),
    [
        ((scan(TRAPPED)[0], JIAO_FRAMES), "trapped"),
        ((CURVES[:, :5], FrameTiming.from_durations([900] * 5)), "the scan has 5"),
        ((0 * CURVES, JIAO_FRAMES), "No curve"),
        (with_frame(np.nan), "No curve"),
    ],
    ids=["trapped", "few", "empty", "unseen"],
)
def test_scans_without_a_volume_fail_with_their_reason(estimator, data, words):
    estimate = estimate_input(*data, estimator=estimator)
    assert estimate.verdict == "failed"
    assert words in " ".join(estimate.reasons)
    assert estimate.integral.size == 0


def test_trapping_fails_under_an_infusion_too():
    curves, _ = scan(TRAPPED, FengInput(k_bol=60))
    assert estimate_input(curves, JIAO_FRAMES, infusion=True).verdict == "failed"


def test_a_t_star_that_leaves_too_few_frames_fails():
    assert "has 2" in estimate_input(CURVES, JIAO_FRAMES, t_star=4200).reasons[0]


def test_one_curve_fails():
    assert "Only one" in estimate_input(CURVES[:1] * [[1], [2]], JIAO_FRAMES).reasons[0]


@pytest.mark.parametrize(
    "kept", [slice(3, None), np.arange(len(JIAO_FRAMES)) != 18], ids=["prompt start", "short gap"]
)
def test_small_losses_are_bridged(kept):
    assert error_of(estimate_input(*frames(kept)).integral, *frames(kept), PLASMA) < 0.05


@pytest.mark.parametrize("minute", [30, 40, 60])
@pytest.mark.parametrize("event", ["step", "drug"])
def test_a_change_in_mid_scan_is_never_reliable(event, minute):
    since = np.maximum(JIAO_FRAMES.mid / 60 - minute, 0)
    displaced = (1 - 4 / V_T[:, None]) * 0.7 * -np.expm1(-since / 10)
    lost = 0.15 * (since > 0) if event == "step" else displaced
    estimate = estimate_input(CURVES * (1 - lost), JIAO_FRAMES)
    assert estimate.verdict == "uncertain"
    assert "nothing changes" in estimate.reasons[0]


def test_a_late_arrival_is_doubted():
    curves, _ = scan(supply=FengInput(delay=480))
    assert "Check InjectionStart" in " ".join(estimate_input(curves, JIAO_FRAMES).reasons)


def test_a_region_that_traps_is_doubted():
    curves, _ = scan([*REVERSIBLE[:3], Tissue(0.4, 0.1, 0.08)])
    estimate = estimate_input(curves, JIAO_FRAMES, volumes=np.array([9, 9, 9, 0.5]))
    assert "still gaining" in " ".join(estimate.reasons)


def test_the_published_estimate_is_never_reliable_and_its_bound_holds():
    curves, _ = scan(noise=0.03)
    estimate = estimate_input(curves, JIAO_FRAMES, estimator="published")
    assert (estimate.verdict, estimate.t_star) == ("uncertain", 1200)
    assert error_of(estimate.integral, CURVES, JIAO_FRAMES, PLASMA) < estimate.error_bound


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"estimator": "best"}, "is not one of"),
        ({"volumes": np.ones(2)}, "2 volumes"),
        ({"samples": samples_at(2, 4)}, "No plasma sample"),
    ],
)
def test_wrong_arguments_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        estimate_input(CURVES, JIAO_FRAMES, **arguments)


@pytest.mark.parametrize("minutes", [(60,), (30, 60, 90), range(1, 200)])
def test_late_samples_give_absolute_volumes_within_their_errors(minutes):
    estimate = estimate_input(CURVES, JIAO_FRAMES, samples=samples_at(*minutes))
    found = fit_volumes(CURVES, JIAO_FRAMES, estimate).calibrated()
    assert pm(found.value, V_T) < min(0.2, estimate.absolute_bound)
    assert (np.abs(found.value - V_T) < 1.96 * found.se).all()
    assert (found.percent_se > 7).all()  # the assay's error never averages away


def test_samples_of_the_bolus_are_not_used():
    late = samples_at(60)
    both = Plasma(np.r_[120, late.time], np.r_[1e6, late.activity])
    scales = [estimate_input(CURVES, JIAO_FRAMES, samples=s).scale for s in (late, both)]
    assert scales[0] == scales[1]
