import numpy as np
import pytest

from petsubspace.kinetics.curves import Curves, Noise
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming

TIMING = FrameTiming.from_durations([300] * 18)
WINDOW = TIMING.start >= 600
INTEGRAL = TIMING.mid**0.3
UPTAKE, BRAIN_WASHOUT = 1e-3, 1e-3


def tissue(washout):
    """The curve that obeys MA1's equation exactly."""
    system = np.eye(len(TIMING)) + washout * TIMING.integration_matrix
    return np.linalg.solve(system, UPTAKE * INTEGRAL)


def fit_noisy(washout, noise):
    clean = tissue(washout)
    sd = noise * clean.mean()
    values = clean + np.random.default_rng(0).normal(0, sd, (4000, len(TIMING)))
    known = Noise(True, lambda gradient: sd**2 * (gradient**2).sum(1), tissue(BRAIN_WASHOUT))
    curves = Curves(values, TIMING, np.ones(len(TIMING), bool), known)
    return multilinear.fit(curves, INTEGRAL[WINDOW], WINDOW, TIMING.duration[WINDOW])


def test_the_mean_of_a_noisy_slow_nucleus_is_right_and_its_voxels_keep_their_values():
    washout = BRAIN_WASHOUT / 5
    found = fit_noisy(washout, 0.3).measures["VT"]
    assert np.mean(found.se > found.value / 2) > 0.05
    assert np.isnan(found.value).mean() < 0.02
    assert np.nanmean(found.value) == pytest.approx(UPTAKE / washout, rel=0.05)


def test_a_voxel_that_shows_no_washout_has_no_value_and_says_why():
    assert set(fit_noisy(0, 0.02).reasons) == {multilinear.NO_WASHOUT}
