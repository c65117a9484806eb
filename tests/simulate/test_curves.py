import numpy as np
import pytest
from scipy.integrate import odeint

from petsubspace.simulate.curves import QIU_FRAMES, FengInput, Tissue, add_noise, fine_time

TIME = fine_time(QIU_FRAMES)
PLASMA = FengInput()(TIME)


@pytest.mark.parametrize("rates", [(0.4, 0.1, 0, 0), (0.4, 0.1, 0.2, 0.05), (0.1, 0.13, 0.06, 0)])
def test_tissue_curves_solve_the_compartment_equations(rates):
    k1, k2, k3, k4 = np.divide(rates, 60)

    def slopes(amounts, time):
        free, bound = amounts
        binding = k3 * free - k4 * bound
        return k1 * np.interp(time, TIME, PLASMA) - k2 * free - binding, binding

    expected = odeint(slopes, [0, 0], TIME, hmax=5).sum(1)
    np.testing.assert_allclose(Tissue(*rates).curve(TIME, PLASMA), expected, atol=2e-3)


def test_noise_follows_eq_17_at_the_level_asked_for():
    clean = QIU_FRAMES.average(TIME, Tissue(0.4, 0.05).curve(TIME, PLASMA))
    noisy = add_noise(np.tile(clean, (5000, 1)), QIU_FRAMES, 0.03, np.random.default_rng(0))
    variance = noisy.var(0)
    assert np.sqrt(variance.sum() / (clean**2).sum()) == pytest.approx(0.03, rel=0.02)
    shape = clean * np.exp(QIU_FRAMES.decay_rate * QIU_FRAMES.mid) / QIU_FRAMES.duration
    np.testing.assert_allclose(variance / variance.sum(), shape / shape.sum(), rtol=0.1, atol=1e-9)
