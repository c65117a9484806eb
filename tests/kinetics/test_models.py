"""What every model promises, whatever it fits."""

import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from kinetic_truth import (
    BLOOD,
    ONE_TISSUE,
    PLASMA,
    TIMING,
    TRAPPED,
    TWO_TISSUES,
    curves_of,
    evidence_of,
    fit,
    values_of,
)
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.fit import EMPTY, GAPPY
from petsubspace.kinetics.input import estimate_from, estimate_input
from petsubspace.kinetics.models.base import GOODNESS
from petsubspace.kinetics.models.registry import MODELS, choose_models
from petsubspace.kinetics.stability import t_star_stability, time_stability
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.brain_voxels import Voxels
from petsubspace.simulate.curves import Tissue, add_noise

pytestmark = pytest.mark.filterwarnings("error")


def estimate(scan):
    return estimate_input(scan.used.values, scan.used.timing, t_star=scan.t_star)


@cache
def scan_for(name, without=None):
    """A scan that has all that any model needs, with one frame spoilt and left out if asked."""
    tissues = TRAPPED if "Patlak" in name else TWO_TISSUES if name == "2TCM" else ONE_TISSUE
    curves = curves_of([ONE_TISSUE[0], *TRAPPED] if name == "refPatlak" else tissues)
    if without:
        curves[:, without] = np.nan
    known = {"plasma": PLASMA, "whole_blood": BLOOD, "reference": curves[0], "dose_per_weight": 5.0}
    evidence = evidence_of(curves, **known)
    evidence = replace(evidence, brain=evidence.brain.without(np.isnan(curves[0])))
    return replace(evidence, estimate=estimate(evidence))


def names(evidence, requested=()):
    return {model.name for model in choose_models(evidence, requested)}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_gives_what_its_model_declares(name):
    evidence, model = scan_for(name), MODELS[name]
    source, result = model.check(evidence), fit(name, evidence)
    assert list(result.measures) == [key for key in model.measures if key in result.measures]
    assert result.goodness.keys() <= GOODNESS.keys()
    followed = evidence.brain.window(source.start, source.end)
    assert np.array_equal(np.isfinite(result.predicted[1]), followed)
    misfit = result.predicted[:, followed] - evidence.brain.values[:, followed]
    assert np.abs(misfit).max() < (0.1 if "SUV" in name else 0.02) * evidence.brain.values.max()
    assert "{" not in model.describe(source)


@pytest.mark.parametrize("name", MODELS)
def test_a_curve_without_a_fit_has_a_reason_and_spares_the_rest(name):
    evidence = scan_for(name)
    curves = np.tile(evidence.brain.values[1], (5, 1))
    curves[0], curves[1], curves[2, -1], curves[3, -2] = 0, np.nan, np.nan, np.inf
    result = fit(name, evidence, curves)
    assert list(result.reasons) == [EMPTY, EMPTY, GAPPY, GAPPY, ""]
    for key, alone in values_of(fit(name, evidence, curves[4])).items():
        np.testing.assert_allclose(result.measures[key].value, [*[np.nan] * 4, *alone], atol=1e-6)
    assert np.isnan(result.goodness["RMSE"][:4]).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_frame_that_is_left_out_is_bridged(name):
    whole, bridged = (values_of(fit(name, scan_for(name, frame))) for frame in (None, 22))
    outcome = next(iter(whole))
    assert bridged[outcome] == pytest.approx(whole[outcome], rel=0.01, abs=0.005)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"subspace", "subspacePatlak"}))
def test_standard_errors_match_the_spread_over_noise_draws(name):
    evidence = scan_for(name)
    options = dict.fromkeys(MODELS[name].options.keys() & {"k2prime"}, ONE_TISSUE[0].k2 / 60)
    repeats = np.tile(evidence.brain.values[1], (300, 1))
    result = fit(
        name, evidence, add_noise(repeats, TIMING, 0.02, np.random.default_rng(1)), **options
    )
    for key in result.measures.keys() & {next(iter(result.measures)), "K1", "k2", "R1"}:
        value, se = result.measures[key].value, result.measures[key].se
        assert np.sqrt(np.mean(se**2)) == pytest.approx(value.std(), rel=0.3)


@pytest.mark.parametrize("name", [n for n, m in MODELS.items() if {"BPND", "SUVR"} & {*m.measures}])
def test_the_references_own_ratios_are_exact(name):
    curves = add_noise(scan_for(name).brain.values, TIMING, 0.01, np.random.default_rng(2))
    result = fit(name, replace(scan_for(name), reference=curves[0] * (1 + 1e-12)), curves)
    exact = {"BPND": 0, "DVR": 1, "SUVR": 1, "R1": 1}
    for key in exact.keys() & result.measures.keys():
        assert (result.measures[key].value[0], result.measures[key].se[0]) == (exact[key], 0)
        assert (result.measures[key].se[1:] > 0).all()


@pytest.mark.parametrize("name", ["MA1", "Logan", "1TCM"])
def test_blood_gives_the_true_volumes_and_their_ratios(name):
    found, volumes = values_of(fit(name, scan_for(name))), np.array([t.v_t for t in ONE_TISSUE])
    assert found["VT"] == pytest.approx(volumes, rel=0.003)
    assert found["DVR"] == pytest.approx(volumes / volumes[0], rel=0.003)
    assert found["BPND"] == pytest.approx(found["DVR"] - 1)


def test_models_are_chosen_by_what_the_scan_has_and_shows():
    reversible, trapped = scan_for("MA1"), scan_for("Patlak")
    assert names(reversible) == {"subspace", "MA1", "Logan", "MRTM2", "refLogan", "SUV", "SUVR"}
    assert names(trapped) == {"subspacePatlak", "Patlak", "SUV", "SUVR"}
    bare = evidence_of(reversible.brain.values)
    assert (names(bare), names(bare, ["2TCM"])) == (set(), {"2TCM"})
    late = curves_of(ONE_TISSUE)[:, -4:]
    assert names(evidence_of(late, TIMING[-4:], plasma=PLASMA, reference=late[0])) == {"SUVR"}
    assert names(evidence_of(late, TIMING[-4:])) == {"SUV"}


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if model.needs])
def test_a_model_refuses_a_scan_that_lacks_its_needs(name):
    with pytest.raises(NoResultError, match=r"has no|not known|not be estimated"):
        MODELS[name].check(evidence_of(scan_for(name).brain.values))


def test_a_model_loses_nothing_to_what_it_does_not_use():
    sound = scan_for("MA1")
    failed = replace(sound, estimate=InputEstimate.failed("robust", ["No contrast."]))
    late = replace(failed, t_star=TIMING.start[-2])
    for name, evidence in {"MA1": failed, "MRTM2": late, "1TCM": late, "SUVR": late}.items():
        np.testing.assert_equal(values_of(fit(name, evidence)), values_of(fit(name, sound)))
    with pytest.raises(NoResultError, match="needs 4 frames"):
        MODELS["MA1"].check(late)


@pytest.mark.parametrize("name", ["MA1", "Patlak", "1TCM", "2TCM"])
@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_blood_in_the_wrong_unit_is_refused(name, factor):
    with pytest.raises(NoResultError, match="units"):
        MODELS[name].check(
            replace(scan_for(name), plasma=Plasma(PLASMA.time, factor * PLASMA.activity))
        )


def test_each_shorter_length_equals_a_scan_that_ended_there():
    curves = curves_of(TWO_TISSUES)
    whole = evidence_of(curves, plasma=PLASMA, reference=curves[0])
    whole, chosen = replace(whole, estimate=estimate(whole)), ("subspace", "MA1", "MRTM2")
    found = time_stability({MODELS[name]: fit(name, whole) for name in chosen}, whole)
    assert list(found["MA1", "VT"]) == [1800, 2400, 3000, 3600, 4200, 4800, 5400]
    kept = TIMING.end <= 3600
    short = evidence_of(curves[:, kept], TIMING[kept], plasma=PLASMA, reference=curves[0, kept])
    short = replace(short, estimate=estimate(short))
    for name in chosen:
        for key, expected in values_of(fit(name, short)).items():
            assert found[name, key][3600] == pytest.approx(expected)
    errors = [abs(values[2] - TWO_TISSUES[2].v_t) for values in found["MA1", "VT"].values()]
    assert errors == sorted(errors, reverse=True)


def test_frames_that_end_between_the_lengths_give_shorter_scans_too():
    timing = FrameTiming.from_durations([30] * 10 + [120] * 5 + [600] * 7)  # to 25, 35 ... 85 min
    whole = evidence_of(curves_of(TWO_TISSUES, timing=timing), timing, plasma=PLASMA)
    found = time_stability({MODELS["MA1"]: fit("MA1", whole)}, whole)["MA1", "VT"]
    assert {3600, 4200, 4800, 5100} <= found.keys()
    assert found[4800] == pytest.approx(found[5100], rel=0.02)


def test_each_t_star_equals_a_fit_from_there():
    whole = evidence_of(curves_of(TWO_TISSUES), plasma=PLASMA, dose_per_weight=5.0)
    whole, chosen = replace(whole, estimate=estimate(whole)), ("subspace", "MA1", "1TCM", "SUV")
    found = t_star_stability({MODELS[name]: fit(name, whole) for name in chosen}, whole)
    assert found.keys() == {("subspace", "VTrel"), ("MA1", "VT")}
    assert list(found["MA1", "VT"]) == [600, 1200, 1800, 2400, 3000, 3600, 4200, 2100]
    later = replace(whole, t_star=3000)
    later = replace(later, estimate=estimate(later))
    for name, key in found:
        assert found[name, key][3000] == pytest.approx(values_of(fit(name, later))[key])


def test_the_reported_value_stands_at_each_models_own_t_star():
    whole = evidence_of(curves_of(TWO_TISSUES), plasma=PLASMA)
    whole = replace(whole, estimate=estimate_from(whole, estimator="published"))
    fits = {MODELS[name]: fit(name, whole) for name in ("subspace", "MA1")}
    found = t_star_stability(fits, whole)
    assert list(found["MA1", "VT"])[-1] == 2100
    assert list(found["subspace", "VTrel"]) == [600, 1800, 2400, 3000, 3600, 4200, 1200]


def test_a_delay_in_the_evidence_is_kept_as_given_by_a_compartment_model():
    source = MODELS["2TCM"].check(evidence_of(curves_of(TWO_TISSUES), plasma=PLASMA, blood_delay=7))
    assert source.settings["BloodDelay"] == 7
    assert "A given delay of 7 s" in source.description


def test_a_break_widens_the_error_by_what_it_may_change():
    curves, kept = curves_of(TWO_TISSUES), (TIMING.mid < 1200) | (TIMING.mid > 2400)
    broken, whole = (
        fit("MA1", evidence_of(curves[:, k], TIMING[k], plasma=PLASMA, t_star=2400)).measures["VT"]
        for k in (kept, slice(None))
    )
    assert (1.96 * whole.se < np.abs(broken.value - whole.value)).any()
    assert (1.96 * broken.se > np.abs(broken.value - whole.value)).all()


@pytest.mark.parametrize("name", ["subspace", "MA1", "Logan", "refLogan"])
def test_a_region_that_traps_has_no_volume_but_a_slow_one_has(name):
    tissues = [Tissue(0.05, 0.07), Tissue(0.04, 0.06), Tissue(0.05, 0.05), Tissue(0.05, 0.01)]
    curves = curves_of([*tissues, Tissue(0.05, 0.07, 0.025)])
    curves = add_noise(curves, TIMING, 0.01, np.random.default_rng(0))
    scan = evidence_of(curves, plasma=PLASMA, reference=curves[0])
    scan = replace(scan, estimate=estimate(scan))
    result = fit(name, scan)
    assert list(result.failed) == [False] * 4 + [True]
    assert "does not wash out" in result.reasons[-1]
    assert not fit(name, replace(scan, kinetics="reversible")).failed.any()


def test_samples_put_no_step_at_the_end_of_the_stability_curve():
    blind, times = scan_for("subspace"), np.array([1800.0, 3600.0, 5400.0])
    samples = Plasma(times, np.interp(times, PLASMA.time, PLASMA.activity))
    sampled = replace(blind, estimate=estimate_input(blind.used.values, TIMING, samples=samples))
    one, other = (
        time_stability({MODELS["subspace"]: fit("subspace", scan)}, scan)
        for scan in (blind, sampled)
    )
    assert one.keys() == other.keys()
    for key in one:
        assert one[key][5400] != pytest.approx(other[key][5400], rel=1e-6)
        step = other[key][5400] - other[key][4800]
        assert step == pytest.approx(one[key][5400] - one[key][4800], abs=1e-9)


def test_the_registry_loads_no_slow_library():
    code = "import sys, petsubspace.kinetics.models.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "numba", "dipy", "sklearn", "pandas"} & set(loaded)


@pytest.mark.parametrize("name", ["subspace", "subspacePatlak"])
def test_voxels_that_cannot_be_denoised_cost_no_regional_value(name):
    sound, mask = scan_for(name), np.ones((2, 2, 2), bool)
    few = Voxels(np.tile(sound.brain.values[0], (*mask.shape, 1)), mask, np.ones(3), TIMING)
    np.testing.assert_equal(
        values_of(fit(name, replace(sound, voxels=few))), values_of(fit(name, sound))
    )


@pytest.mark.parametrize("name", ["MRTM2", "SRTM2", "refLogan", "SUVR"])
@pytest.mark.parametrize("k2prime", [None, 0.1 / 60])
def test_an_empty_reference_is_refused(name, k2prime):
    with pytest.raises(NoResultError, match="holds no activity"):
        fit(
            name,
            replace(scan_for(name), reference=np.zeros(len(TIMING))),
            **dict.fromkeys(MODELS[name].options.keys() & {"k2prime"}, k2prime),
        )
