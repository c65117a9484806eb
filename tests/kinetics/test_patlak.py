from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import curve_fit

from kinetic_truth import ONE_TISSUE, PLASMA, TIME, TIMING, TRAPPED, curves_of, evidence_of, fit
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.models.registry import choose_models
from petsubspace.kinetics.solvers.net_uptake import WASHES_OUT
from petsubspace.simulate.curves import FengInput, Tissue, add_noise

CURVES = curves_of(TRAPPED)
UPTAKE = np.array([t.k1 * t.k3 / (t.k2 + t.k3) for t in TRAPPED])


def test_noise_free_curves_give_the_true_uptake():
    found = fit("Patlak", evidence_of(CURVES, plasma=PLASMA)).measures["Ki"]
    assert found.value == pytest.approx(UPTAKE, rel=0.01)


def test_patlak_agrees_with_scipy():
    curve, late = add_noise(CURVES[0], TIMING, 0.05, np.random.default_rng(0)), TIMING.start >= 1800
    columns = np.array([PLASMA.integral(TIMING.mid) / 60, TIMING.average(TIME, PLASMA.activity)])
    best = curve_fit(lambda x, uptake, volume: [uptake, volume] @ x, columns[:, late], curve[late])[
        0
    ]
    found = fit("Patlak", evidence_of(CURVES, t_star=1800, plasma=PLASMA), curve)
    assert found.measures["Ki"].value == pytest.approx([best[0]], rel=1e-4)


def test_a_curve_that_outruns_the_plasma_has_no_uptake():
    falling = np.exp(-TIMING.mid / 1500) * TIMING.average(TIME, PLASMA.activity)
    assert fit("Patlak", evidence_of(CURVES, plasma=PLASMA), falling).reasons[0] == WASHES_OUT


@pytest.mark.parametrize("tail", [0.008, 0.015, 0.025])
def test_relative_uptake_needs_no_blood_and_beats_the_late_activity(tail):
    plasma = Plasma(TIME, FengInput(rates=(2.5, 0.15, tail))(TIME))
    curves, truth = curves_of(TRAPPED, plasma=plasma), UPTAKE / UPTAKE.mean()
    found, late = (
        fit("subspacePatlak", evidence_of(curves)).measures["Kirel"],
        curves[:, -4:].sum(1),
    )
    assert found.value.mean() == pytest.approx(1)
    assert found.value == pytest.approx(truth, rel=0.02)
    assert np.abs(found.value / truth - 1).max() < np.abs(late / late.mean() / truth - 1).max() / 2


def test_relative_uptake_lies_within_its_errors_for_any_plasma_and_tissue():
    rng, held = np.random.default_rng(1), []
    for _ in range(20):
        shape = FengInput(rates=(2.5, rng.uniform(0.1, 0.3), rng.uniform(0.005, 0.03)))
        tissues = [Tissue(*k) for k in rng.uniform([0.04, 0.1, 0.04], [0.12, 0.2, 0.1], (8, 3))]
        truth = np.array([t.k1 * t.k3 / (t.k2 + t.k3) for t in tissues])
        curves = add_noise(curves_of(tissues, plasma=Plasma(TIME, shape(TIME))), TIMING, 0.01, rng)
        found = fit("subspacePatlak", evidence_of(curves)).measures["Kirel"]
        held.append(np.abs(found.value - truth / truth.mean()) < 1.96 * found.se)
    assert 0.88 < np.mean(held) < 1


def test_an_infusion_gives_relative_uptake_too():
    curves = curves_of(TRAPPED, plasma=Plasma(TIME, FengInput(k_bol=60)(TIME)))
    found = fit("subspacePatlak", replace(evidence_of(curves), infusion=True)).measures["Kirel"]
    assert found.value == pytest.approx(UPTAKE / UPTAKE.mean(), rel=0.03)


def test_the_user_overrules_the_kind_of_tracer():
    for curves, kind, names in (
        (curves_of(ONE_TISSUE), "irreversible", {"subspacePatlak", "Patlak"}),
        (CURVES, "reversible", {"MA1", "Logan"}),
    ):
        scan = evidence_of(curves, plasma=PLASMA)
        assert not names & {model.name for model in choose_models(scan)}
        assert {model.name for model in choose_models(replace(scan, kinetics=kind))} == names


@pytest.mark.parametrize("minutes", [4, 10, 20])
def test_a_slow_tracer_does_not_pass_for_trapped_in_a_short_scan(minutes):
    slow = evidence_of(curves_of([Tissue(0.5, 0.01), Tissue(0.4, 0.02)]), plasma=PLASMA)
    short = replace(slow, brain=slow.brain.without(TIMING.end > 60 * minutes))
    assert not {"Patlak", "subspacePatlak"} & {model.name for model in choose_models(short)}


def test_a_late_window_with_blood_from_the_injection_gives_the_true_uptake():
    late = TIMING.start >= 2400
    cut = evidence_of(CURVES[:, late], TIMING[late], plasma=PLASMA)
    whole = evidence_of(CURVES, plasma=PLASMA)
    for evidence in (cut, replace(whole, brain=whole.brain.without(~late))):
        assert fit("Patlak", evidence).measures["Ki"].value == pytest.approx(UPTAKE, rel=0.01)
        with pytest.raises(NoResultError, match="for 40 min"):
            fit("2TCM", evidence)
