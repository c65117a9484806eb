import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.signal import lfilter
from scipy.stats import linregress

from kinetic_truth import ONE_TISSUE, PLASMA, TIME, TIMING, curves_of, evidence_of, fit, values_of
from petsubspace.errors import NoResultError
from petsubspace.kinetics.models.base import K2Prime
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.models.shared.reference_input import find_washout
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import Tissue, add_noise

CURVES, WASHOUT = curves_of(ONE_TISSUE), ONE_TISSUE[0].k2 / 60
RATIOS = np.array([tissue.v_t / ONE_TISSUE[0].v_t for tissue in ONE_TISSUE])
NOISY = add_noise(CURVES, TIMING, 0.03, np.random.default_rng(0))


@pytest.mark.parametrize("name", ["MRTM2", "SRTM2", "refLogan"])
@pytest.mark.parametrize("k2prime", [None, WASHOUT, K2Prime(("high",), CURVES[2])])
def test_noise_free_curves_give_the_true_binding(name, k2prime):
    evidence = evidence_of(CURVES, reference=CURVES[0])
    found = values_of(fit(name, evidence, k2prime=k2prime))
    assert find_washout(evidence, k2prime).rate == pytest.approx(WASHOUT, rel=0.01)
    assert 1 + found["BPND"] == pytest.approx(RATIOS, rel=0.005)
    if name == "SRTM2":
        assert found["R1"] == pytest.approx([t.k1 / ONE_TISSUE[0].k1 for t in ONE_TISSUE], rel=0.01)


def test_srtm2_agrees_with_scipy():
    reference = ONE_TISSUE[0].curve(TIME, PLASMA.activity)

    def model(_, delivery, binding):
        rate = delivery * WASHOUT / (1 + binding)
        held = lfilter([0.5, np.exp(-rate) / 2], [1, -np.exp(-rate)], reference)
        return TIMING.average(TIME, delivery * (reference + (WASHOUT - rate) * held))

    found = values_of(
        fit("SRTM2", evidence_of(CURVES, reference=CURVES[0]), NOISY, k2prime=WASHOUT)
    )
    for row, curve in enumerate(NOISY):
        delivery, binding = curve_fit(model, None, curve, (1, 1))[0]
        assert found["R1"][row] == pytest.approx(delivery, rel=0.002)
        assert 1 + found["BPND"][row] == pytest.approx(1 + binding, rel=0.002)


def test_mrtm2_agrees_with_scipy():
    integral = TIMING.integrate(CURVES[0]) + CURVES[0] / WASHOUT

    def model(area, binding, tau):
        return ((1 + binding) * integral - area) / tau

    best = curve_fit(model, TIMING.integrate(NOISY[1]), NOISY[1], (2, 2000), TIMING.weights**-0.5)[
        0
    ]
    found = fit("MRTM2", evidence_of(CURVES, reference=CURVES[0]), NOISY[1], k2prime=WASHOUT)
    assert found.measures["BPND"].value == pytest.approx([best[0]], rel=1e-6)


def test_reference_logan_agrees_with_scipy():
    late, curve = TIMING.start >= 1800, NOISY[1]
    integral = TIMING.integrate(CURVES[0]) + CURVES[0] / WASHOUT
    line = linregress(integral[late] / curve[late], TIMING.integrate(curve)[late] / curve[late])
    evidence = evidence_of(CURVES, t_star=1800, reference=CURVES[0])
    assert fit("refLogan", evidence, curve, k2prime=WASHOUT).measures[
        "BPND"
    ].value == pytest.approx([line.slope - 1])


@pytest.mark.parametrize("seed", range(5))
def test_a_top_region_with_the_references_shape_does_not_collapse_the_washout(seed):
    """Its slow second tissue is all that sets it apart, and MRTM takes that for k2'."""
    lookalike = Tissue(0.35, 0.09, 0.008, 0.02)
    tissues = [ONE_TISSUE[0], lookalike, Tissue(0.3, 0.06), Tissue(0.2, 0.045), Tissue(0.6, 0.13)]
    curves = add_noise(curves_of(tissues), TIMING, 0.003, np.random.default_rng(seed))
    alone = evidence_of(curves, reference=curves[0])
    assert find_washout(alone, K2Prime(("alike",), curves[1])).rate < WASHOUT / 2
    assert find_washout(alone).rate == pytest.approx(WASHOUT, rel=0.2)


def test_an_uncertain_washout_widens_the_errors():
    found = evidence_of(NOISY, reference=CURVES[0])
    rates = None, float(find_washout(found).rate)
    vague, exact = (fit("MRTM2", found, k2prime=rate).measures["BPND"] for rate in rates)
    assert vague.value == pytest.approx(exact.value)
    assert vague.se[1] > 1.1 * exact.se[1]


@pytest.mark.parametrize("name", ["MRTM2", "SRTM2"])
def test_a_second_tissue_that_biases_the_binding_widens_its_error(name):
    tissue = Tissue(0.4, 0.15, 0.04, 0.03)
    evidence = evidence_of(CURVES, reference=CURVES[0])
    found = fit(name, evidence, curves_of([tissue]), k2prime=WASHOUT).measures["BPND"]
    miss = abs(1 + found.value[0] - tissue.v_t / ONE_TISSUE[0].v_t)
    assert 0.15 < miss < 1.96 * found.se[0]


@pytest.mark.parametrize("name", ["MRTM2", "SRTM2"])
def test_a_region_that_never_washes_out_gets_a_reason_and_no_binding(name):
    evidence = evidence_of(CURVES, reference=CURVES[0])
    result = fit(name, evidence, curves_of([Tissue(0.3, 0.0)]) * (1 + TIMING.mid / 2e4))
    assert np.isnan(result.measures["BPND"].value[0])
    assert result.reasons[0]


def test_one_tissue_models_object_to_curves_that_show_two():
    two = curves_of([Tissue(0.3, 0.1, k3, 0.02) for k3 in (0, 0.01, 0.015, 0.02)])
    for curves, holds in ((NOISY, True), (two, False)):
        scan = evidence_of(curves, reference=curves[0])
        assert bool(MODELS["MRTM2"].check(scan).objection) != holds
        late = MODELS["refLogan"].check(scan)
        assert (late.objection, late.settings["OneTissueHolds"]) == ("", holds)


def test_reference_patlak_gives_the_rate_of_trapping():
    rates = np.array([0, 0.01, 0.03])
    curves = curves_of([Tissue(0.1, 0.3, k3) for k3 in rates])
    found = values_of(fit("refPatlak", evidence_of(curves, reference=curves[0])))
    assert found["Kiref"] == pytest.approx(0.3 * rates / (0.3 + rates), rel=0.02)


def test_curves_of_one_shape_give_no_washout_and_point_to_the_option():
    copies = add_noise(CURVES[0] * [[1.2], [1.3]], TIMING, 0.02, np.random.default_rng(2))
    with pytest.raises(NoResultError, match="--k2prime"):
        fit("MRTM2", evidence_of(copies, reference=CURVES[0]))


def test_suv_and_suvr_are_means_over_the_last_twenty_minutes():
    evidence = evidence_of(CURVES, reference=CURVES[0], dose_per_weight=4.0)
    means = CURVES[:, TIMING.start >= 4200].mean(1)
    assert values_of(fit("SUV", evidence))["SUV"] == pytest.approx(means / 4)
    assert values_of(fit("SUVR", evidence))["SUVR"] == pytest.approx(means / means[0])


def test_a_given_window_weights_its_frames_by_duration():
    evidence = evidence_of(CURVES, dose_per_weight=4.0)
    assert values_of(fit("SUV", evidence, suv_window=(960, 1500)))["SUV"] == pytest.approx(
        CURVES[:, 17:20] @ [120, 120, 300] / 540 / 4
    )
    with pytest.raises(NoResultError, match="under half of the window"):
        fit("SUV", evidence_of(CURVES, dose_per_weight=4.0), suv_window=(5000, 7200))


def test_one_frame_gives_values_without_errors_and_a_late_scan_counts_whole():
    static = evidence_of([[2.0], [3.0]], FrameTiming([3000], [1200]), reference=np.array([2.0]))
    ratio = fit("SUVR", static).measures["SUVR"]
    np.testing.assert_equal([ratio.value, ratio.se], [[1, 1.5], [0, np.nan]])
    late = evidence_of(CURVES[:, -10:], TIMING[-10:], dose_per_weight=1.0)
    assert values_of(fit("SUV", late))["SUV"] == pytest.approx(CURVES[:, -10:].mean(1))


def test_frames_in_reverse_give_no_suv_but_a_long_break_does():
    with pytest.raises(NoResultError, match="reverse order"):
        fit("SUV", evidence_of(CURVES[:, ::-1], dose_per_weight=4.0))
    kept = (TIMING.end <= 1200) | (TIMING.start >= 4200)
    found = fit("SUV", evidence_of(CURVES[:, kept], TIMING[kept], dose_per_weight=4.0))
    assert found.measures["SUV"].value == pytest.approx(CURVES[:, -4:].mean(1) / 4)


def test_regions_with_little_binding_do_not_overrule_a_sound_washout():
    """In a short scan of a slow tracer, the blood in them passes for a fast washout."""
    tissues = [Tissue(0.5, 0.06), Tissue(0.5, 0.015), *[Tissue(0.45, 0.05)] * 9]
    curves, kept = curves_of(tissues), TIMING.end <= 2700
    curves[2:] = curves_of(tissues[2:], blood_volume=0.04)
    scan = evidence_of(curves[:, kept], TIMING[kept], reference=curves[0, kept])
    assert 60 * find_washout(scan).rate == pytest.approx(0.06, rel=0.05)
