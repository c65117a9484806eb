import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import curve_fit
from scipy.stats import linregress

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.graphical import (
    fit_logan,
    fit_ma1,
    fit_mrtm2,
    ma1_volumes,
    reference_washout,
)
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time

TISSUES = [Tissue(0.4, 0.1), Tissue(0.5, 0.03), Tissue(0.45, 0.04), Tissue(0.15, 0.035)]
TRUE_VOLUMES = np.array([tissue.v_t for tissue in TISSUES])
FIRST = 16


def simulate(timing=JIAO_FRAMES):
    time = fine_time(timing)
    plasma = FengInput()(time)
    curves = timing.average(time, np.array([tissue.curve(time, plasma) for tissue in TISSUES]))
    return curves, np.interp(timing.mid, time, cumulative_trapezoid(plasma, time, initial=0))


CURVES, INTEGRAL = simulate()
NOISY = add_noise(CURVES, JIAO_FRAMES, 0.03, np.random.default_rng(0))


@pytest.mark.parametrize("fit", [fit_ma1, fit_logan])
def test_noise_free_curves_give_the_true_volume(fit):
    found = fit(CURVES, JIAO_FRAMES, INTEGRAL[FIRST:], FIRST)
    assert found.value == pytest.approx(TRUE_VOLUMES, rel=0.005)


def test_ma1_agrees_with_scipy():
    area = JIAO_FRAMES.integrate(NOISY[1])[FIRST:]

    def model(_, volume, tau):
        return (volume * INTEGRAL[FIRST:] - area) / tau

    sigma = JIAO_FRAMES.duration[FIRST:] ** -0.5
    best, _ = curve_fit(model, area, NOISY[1, FIRST:], (15, 2000), sigma)
    found = fit_ma1(NOISY, JIAO_FRAMES, INTEGRAL[FIRST:], FIRST)
    assert found.value[1] == pytest.approx(best[0], rel=1e-6)
    late = np.arange(len(JIAO_FRAMES)) >= FIRST
    curves = Curves.of(NOISY, JIAO_FRAMES)
    predicted = multilinear.fit(curves, INTEGRAL[late], late, JIAO_FRAMES.duration[late]).fitted
    assert predicted[1] == pytest.approx(model(None, *best), rel=1e-6)


def test_logan_agrees_with_scipy_on_even_frames():
    timing = FrameTiming.from_durations([120] * 45)
    curves, integral = simulate(timing)
    curve = add_noise(curves[1], timing, 0.02, np.random.default_rng(1))
    line = linregress((integral / curve)[10:], (timing.integrate(curve) / curve)[10:])
    found = fit_logan(curve[None], timing, integral[10:], 10)
    assert found.value[0] == pytest.approx(line.slope)


@pytest.mark.parametrize("tissue", range(1, len(TISSUES)))
def test_standard_errors_match_the_spread_over_noise_draws(tissue):
    repeats = np.tile(CURVES[tissue], (1000, 1))
    curves = add_noise(repeats, JIAO_FRAMES, 0.04, np.random.default_rng(3))
    for found in (
        fit_ma1(curves, JIAO_FRAMES, INTEGRAL[FIRST:], FIRST),
        fit_logan(curves, JIAO_FRAMES, INTEGRAL[FIRST:], FIRST),
        fit_mrtm2(curves, JIAO_FRAMES, CURVES[0], TISSUES[0].k2 / 60),
    ):
        assert np.sqrt(np.mean(found.se**2)) == pytest.approx(found.value.std(), rel=0.15)


def test_many_integrals_at_once_match_one_at_a_time():
    integrals = INTEGRAL[FIRST:] ** np.array([[1.0], [0.8], [1.3]])
    expected = [fit_ma1(NOISY, JIAO_FRAMES, row, FIRST).value for row in integrals]
    assert ma1_volumes(NOISY, JIAO_FRAMES, integrals, FIRST) == pytest.approx(np.array(expected))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fit", [fit_ma1, fit_logan])
def test_curves_without_a_fit_give_nan_and_spare_the_rest(fit):
    curves = CURVES.copy()
    curves[0], curves[1, 3], curves[2, -1] = 0, np.nan, np.inf
    found = fit(curves, JIAO_FRAMES, INTEGRAL[FIRST:], FIRST)
    assert np.isnan([found.value[:3], found.se[:3]]).all()
    assert found.value[3] == pytest.approx(TRUE_VOLUMES[3], rel=0.005)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_reference_fits_recover_the_washout_and_the_binding(scale):
    curves = scale * CURVES
    washout = reference_washout(curves, JIAO_FRAMES, curves[0])
    assert washout * 60 == pytest.approx(TISSUES[0].k2, rel=0.03)
    found = fit_mrtm2(curves, JIAO_FRAMES, curves[0], washout)
    assert found.value == pytest.approx(TRUE_VOLUMES / TRUE_VOLUMES[0] - 1, abs=0.02)


def test_washout_is_refused_without_kinetic_contrast():
    copies = add_noise(CURVES[0] * [[1.2], [1.3]], JIAO_FRAMES, 0.02, np.random.default_rng(2))
    with pytest.raises(ValueError, match="cannot be told"):
        reference_washout(copies, JIAO_FRAMES, CURVES[0])
