import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.linear_model import Lasso, LassoLars

from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.solvers import basis_pursuit as pursuit
from petsubspace.kinetics.solvers.basis import RATES, reference_basis, spectral_basis
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time

TIME = fine_time(JIAO_FRAMES)
PLASMA = Plasma(TIME, FengInput(delay=0)(TIME))
WEIGHTS = JIAO_FRAMES.weights


def frames_of(*rates):
    return JIAO_FRAMES.average(TIME, Tissue(*rates).curve(TIME, PLASMA.activity))


BASIS = reference_basis(frames_of(0.4, 0.1), JIAO_FRAMES)
CLEAN = np.array([frames_of(0.4, 0.1, k3, 0.1) for k3 in np.linspace(0.01, 0.4, 20)])
NOISY = add_noise(CLEAN, JIAO_FRAMES, 0.15, np.random.default_rng(0))


def fit_with(model, curve, basis, seen=slice(None)):
    """The fitted curve by another library's solver, on the same normalised problem."""
    root = np.sqrt(WEIGHTS)
    design = basis * root[:, None] / np.linalg.norm(basis * root[:, None], axis=0)
    target = (curve * root)[seen]
    size = np.linalg.norm(target)
    return design @ model.fit(design[seen], target / size).coef_ * size / root


@pytest.mark.parametrize("mu", [1e-3, pursuit.DEFAULT_MU, 0.1])
def test_agrees_with_the_lasso_path_on_a_kinetic_basis(mu):
    ours = pursuit.basis_pursuit(NOISY, BASIS, WEIGHTS, mu) @ BASIS.T
    model = LassoLars(alpha=mu / len(WEIGHTS), fit_intercept=False)
    theirs = [fit_with(model, curve, BASIS) for curve in NOISY]
    np.testing.assert_allclose(ours, theirs, atol=2e-3 * NOISY.max())


@pytest.mark.parametrize("functions", [5, 40])
def test_agrees_with_lasso_on_any_basis_and_leaves_missing_frames_out(functions):
    rng = np.random.default_rng(functions)
    basis, curves = rng.normal(size=(26, functions)), rng.normal(size=(8, 26))
    curves[4:, ::4] = np.nan
    ours = pursuit.basis_pursuit(curves, basis, WEIGHTS, 0.02) @ basis.T
    for fit, curve in zip(ours, curves, strict=True):
        seen = np.isfinite(curve)
        model = Lasso(alpha=0.02 / seen.sum(), fit_intercept=False, tol=1e-12, max_iter=100_000)
        np.testing.assert_allclose(fit, fit_with(model, curve, basis, seen), atol=1e-6)


def test_spectral_analysis_agrees_with_non_negative_least_squares():
    basis, root = spectral_basis(PLASMA, JIAO_FRAMES), np.sqrt(WEIGHTS)
    coefficients = pursuit.basis_pursuit(NOISY, basis, WEIGHTS, 0, positive=True)
    theirs = [basis @ nnls(basis * root[:, None], curve * root)[0] for curve in NOISY]
    assert (coefficients >= 0).all()
    np.testing.assert_allclose(coefficients @ basis.T, theirs, atol=1e-4 * NOISY.max())


def test_units_do_not_matter_and_an_empty_curve_fits_zero():
    plain = pursuit.basis_pursuit(NOISY, BASIS, WEIGHTS, 0.01)
    scaled = pursuit.basis_pursuit(NOISY * 1e3, BASIS * 1e3, WEIGHTS / 7, 0.01)
    np.testing.assert_allclose(plain @ BASIS.T, scaled @ BASIS.T, atol=1e-6)
    assert not pursuit.basis_pursuit(np.zeros((1, 26)), BASIS, WEIGHTS, 0.01).any()


def test_a_constant_input_gives_the_analytic_basis():
    timing = FrameTiming.from_durations([30, 60, 300, 900])
    lost = np.exp(-np.outer(timing.start, RATES)) - np.exp(-np.outer(timing.end, RATES))
    expected = (1 - lost / np.outer(timing.duration, RATES)) / RATES
    constant = Plasma(np.array([0.0, 2000.0]), np.ones(2))
    for basis in (reference_basis(np.ones(4), timing), spectral_basis(constant, timing)):
        np.testing.assert_allclose(basis[:, 0], 1)
        np.testing.assert_allclose(basis[:, 1:], expected, rtol=2e-3)


def test_the_reference_basis_spans_two_tissue_curves():
    fits = pursuit.basis_pursuit(CLEAN, BASIS, WEIGHTS, 1e-5) @ BASIS.T
    np.testing.assert_allclose(fits, CLEAN, atol=0.01 * CLEAN.max())


def test_both_ways_of_choosing_mu_land_near_the_default():
    for losses in (
        np.array(
            [
                np.mean(
                    WEIGHTS
                    * (pursuit.basis_pursuit(NOISY, BASIS, WEIGHTS, mu) @ BASIS.T - CLEAN) ** 2
                )
                for mu in pursuit.MU_GRID
            ]
        ),
        pursuit.cross_validation_losses(NOISY, BASIS, WEIGHTS),
    ):
        assert 0.2 < pursuit.MU_GRID[losses.argmin()] / pursuit.DEFAULT_MU < 5
