import numpy as np
import pytest
from scipy.signal import lsim

from petsubspace.kinetics.solvers.basis import convolve


@pytest.mark.parametrize("samples", [1, 2, 3, 16, 17, 100])
def test_a_ramp_gives_the_analytic_answer_on_any_grid(samples):
    time = np.r_[0, np.random.default_rng(samples).uniform(0, 9, samples - 1).cumsum()]
    rates = np.array([1e-3, 0.1, 50.0])[:, None]
    expected = time / rates + np.expm1(-rates * time) / rates**2
    np.testing.assert_allclose(convolve(time, time, rates[:, 0]), expected, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(convolve(time, time, [0.0, 1e-12]), [time**2 / 2] * 2, rtol=1e-7)


def test_each_supply_meets_its_own_rates_as_in_scipy():
    rng, time = np.random.default_rng(0), np.linspace(0, 30, 61)
    supply, rates = rng.uniform(size=(2, 61)), rng.uniform(0, 2, (2, 3))
    levels = convolve(time, supply, rates)
    for row, column in np.ndindex(rates.shape):
        expected = lsim(([1], [1, rates[row, column]]), supply[row], time)[1]
        np.testing.assert_allclose(levels[row, column], expected, atol=1e-10)
