from dataclasses import astuple

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import cont2discrete, lfilter

from kinetic_truth import (
    BLOOD,
    ONE_TISSUE,
    PLASMA,
    TIME,
    TIMING,
    TRAPPED,
    TWO_TISSUES,
    curves_of,
    evidence_of,
    fit,
    values_of,
)
from petsubspace.kinetics.curves import Curves, Plasma, TimeActivity
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.settings import OPTIONS
from petsubspace.simulate.curves import Tissue, add_noise

CONSTANTS = ("K1", "k2", "k3", "k4")


def scan(curves, late=0.0, **known):
    plasma, blood = (Plasma(TIME + late, each.activity) for each in (PLASMA, BLOOD))
    return evidence_of(curves, plasma=plasma, whole_blood=blood, **known)


@pytest.mark.parametrize(
    ("name", "tissues"), [("1TCM", ONE_TISSUE), ("2TCM", TWO_TISSUES), ("2TCM", TRAPPED)]
)
@pytest.mark.parametrize("late", [0.0, 12.0])
def test_noise_free_curves_give_every_true_constant(name, tissues, late):
    result = fit(name, scan(curves_of(tissues, 0.04), late))
    found, truth = (
        values_of(result),
        dict(zip(CONSTANTS, np.transpose([*map(astuple, tissues)]), strict=True)),
    )
    truth |= {"VB": 0.04, "VT": [tissue.v_t for tissue in tissues]}
    truth["Ki"] = truth["K1"] * truth["k3"] / (truth["k2"] + truth["k3"])
    assert ("Ki" in found, "VT" in found) == (tissues is TRAPPED, tissues is not TRAPPED)
    for key, value in found.items():
        assert value == pytest.approx(truth[key], rel=0.005), key
    assert result.goodness["Identifiable"].all()


@pytest.mark.parametrize(("name", "tissue"), [("1TCM", ONE_TISSUE[1]), ("2TCM", TWO_TISSUES[0])])
def test_fits_agree_with_scipy_on_the_differential_equations(name, tissue):
    def model(volume, k1, k2, k3=0.0, k4=1.0):
        system = [k1, k1 * (k3 + k4)], [1, k2 + k3 + k4, k2 * k4]
        top, bottom, _ = cont2discrete(system, 1 / 60, "foh")
        fine = (1 - volume) * lfilter(top[0], bottom, PLASMA.activity) + volume * BLOOD.activity
        return TIMING.average(TIME + 3.0, fine)

    clean = curves_of([tissue], 0.04)
    curve = add_noise(clean[0], TIMING, 0.02, np.random.default_rng(4))
    start = [0.05, 0.2, 0.1, 0.05, 0.05][: 5 if name == "2TCM" else 3]
    best = least_squares(
        lambda p: (model(*p) - curve) * TIMING.weights**0.25, start, bounds=(0, 2)
    ).x
    chosen = MODELS[name].with_options(blood_delay=3.0)
    found = values_of(chosen.fit(Curves.of(curve, TIMING), chosen.check(scan(clean))))
    assert [found[key][0] for key in ("VB", *CONSTANTS)[: len(best)]] == pytest.approx(
        best, rel=0.003
    )


def test_the_search_finds_the_truth_from_anywhere_in_the_usual_range():
    rng = np.random.default_rng(5)
    low, high = np.log([[0.03, 0.05, 0.01, 0.015], [0.8, 0.5, 0.3, 0.15]])
    tissues = [Tissue(*constants) for constants in np.exp(rng.uniform(low, high, (60, 4)))]
    evidence = scan(curves_of(TWO_TISSUES, 0.04), kinetics="reversible")
    found = fit("2TCM", evidence, curves_of(tissues, 0.04))
    assert found.measures["VT"].value == pytest.approx([t.v_t for t in tissues], rel=0.01)


def test_aic_prefers_the_true_model_and_a_needless_tissue_is_flagged():
    evidence, rng = scan(curves_of(TWO_TISSUES, 0.04)), np.random.default_rng(6)
    for tissue, simple in ((ONE_TISSUE[0], True), (TWO_TISSUES[0], False)):
        curves = add_noise(curves_of([tissue], 0.04).repeat(40, 0), TIMING, 0.01, rng)
        one, two = (fit(name, evidence, curves).goodness for name in ("1TCM", "2TCM"))
        assert np.mean(~(two["AIC"] < one["AIC"])) == pytest.approx(int(simple), abs=0.3)
        assert np.nanmean(two["Identifiable"]) == pytest.approx(1 - simple, abs=0.1)


def test_a_tissue_that_keeps_its_tracer_has_no_volume_but_a_delivery():
    result = fit("2TCM", scan(curves_of(TWO_TISSUES, 0.04)), curves_of(TRAPPED[:1], 0.04))
    assert np.isnan(result.measures["VT"].value[0])
    assert result.measures["K1"].value[0] == pytest.approx(TRAPPED[0].k1, rel=0.1)
    assert (result.goodness["Identifiable"][0], bool(result.reasons[0])) == (0, True)


def test_a_blood_volume_at_its_limit_claims_no_error_and_is_not_identifiable():
    result = fit("1TCM", scan(curves_of(ONE_TISSUE, 0.04)), curves_of(ONE_TISSUE, 0.11))
    volume = result.measures["VB"]
    np.testing.assert_equal([volume.value[0], volume.se[0]], [0.1, np.nan])
    assert not result.goodness["Identifiable"].any()


def test_dispersed_blood_does_not_pass_for_blood_volume():
    curves = add_noise(curves_of(TWO_TISSUES, 0.045), TIMING, 0.003, np.random.default_rng(7))
    plasma, blood = (convolve(TIME, each.activity, [1 / 25])[0] / 25 for each in (PLASMA, BLOOD))
    evidence = evidence_of(
        curves, plasma=Plasma(TIME, plasma), whole_blood=TimeActivity(TIME, blood)
    )
    source = MODELS["2TCM"].check(evidence)
    found = values_of(MODELS["2TCM"].fit(evidence.brain, source))
    assert source.settings["FittedDispersion"] == pytest.approx(25, abs=5)
    assert found["VB"] == pytest.approx(0.045, abs=0.015)
    assert found["K1"] == pytest.approx([each.k1 for each in TWO_TISSUES], rel=0.05)
    assert fitted("2TCM", evidence, dispersion=0.0)[0]["VB"].max() > 0.08


def fitted(name, evidence, **options):
    model = MODELS[name].with_options(**options)
    source = model.check(evidence)
    return values_of(model.fit(evidence.brain, source)), source


@pytest.mark.parametrize(
    ("name", "tissues"),
    [
        ("MA1", ONE_TISSUE),
        ("Logan", ONE_TISSUE),
        ("1TCM", ONE_TISSUE),
        ("2TCM", TWO_TISSUES),
        ("Patlak", TRAPPED),
    ],
)
def test_a_fixed_blood_volume_and_delay_are_used_and_recorded(name, tissues):
    outcome = "Ki" if name == "Patlak" else "VT"
    bloodless = fitted(name, scan(curves_of(tissues)), vb=0.0, blood_delay=0.0)[0][outcome]
    found, source = fitted(name, scan(curves_of(tissues, 0.2), 90), vb=0.2, blood_delay=-90.0)
    assert found[outcome] == pytest.approx(bloodless, rel=0.002)
    assert source.settings["BloodDelay"] == -90
    assert "given delay of -90 s" in source.description
    assert "fixed at 20%" in source.description


@pytest.mark.parametrize(
    ("name", "weights"),
    [("uniform", 1.0), ("duration", TIMING.duration), ("precision", TIMING.weights)],
)
def test_named_weights_give_the_least_sum_of_squares_by_their_own_measure(name, weights):
    evidence = scan(curves_of(TWO_TISSUES, 0.04))  # one tissue cannot follow these

    def misfit(choice):
        model = MODELS["1TCM"].with_options(weights=choice, blood_delay=0.0)
        source = model.check(evidence)
        assert f"Frames had {choice} weights." in source.description
        return (model.fit(evidence.brain, source).residual ** 2 * weights).sum()

    assert min(OPTIONS["weights"].kind.names, key=misfit) == name


@pytest.mark.parametrize(
    ("name", "tissues"), [("MA1", TWO_TISSUES), ("2TCM", TWO_TISSUES), ("Patlak", TRAPPED)]
)
def test_the_error_holds_what_a_refit_with_each_error_of_the_input_shows(name, tissues):
    curves, outcome = curves_of(tissues[:1], 0.04), "Ki" if name == "Patlak" else "VT"
    errors = PLASMA.activity * np.array([0.02 * np.exp(-TIME / 300), 0.03 * TIME / TIME[-1]])
    model = MODELS[name].with_options(blood_delay=0.0)

    def measure(*plasma):
        evidence = evidence_of(curves, plasma=Plasma(TIME, *plasma), whole_blood=BLOOD)
        return model.fit(evidence.brain, model.check(evidence)).measures[outcome]

    exact = measure(PLASMA.activity)
    shifts = [measure(PLASMA.activity + each).value[0] - exact.value[0] for each in errors]
    expected = np.linalg.norm([exact.se[0], *shifts])
    assert measure(PLASMA.activity, errors).se[0] == pytest.approx(expected, rel=0.1)
    assert expected > 2 * exact.se[0]
