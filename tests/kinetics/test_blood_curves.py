"""The fits of blood samples, against known curves."""

import numpy as np
import pytest

from petsubspace.kinetics.blood.autosampler import undispersed
from petsubspace.kinetics.blood.parent_curve import (
    DEFAULT_CURVE,
    fit_fraction,
    parent_plasma,
    require_cover,
)
from petsubspace.kinetics.blood.samples import Samples, fit_activity
from petsubspace.kinetics.curves import TimeActivity
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, fine_time

DECAY, END, TIME = JIAO_FRAMES.decay_rate, 5400.0, fine_time(JIAO_FRAMES)
ASSAYED = 60 * np.array([2.0, 5, 10, 15, 20, 30, 45, 60, 75, 90])
DRAWN = np.r_[10:120:10, 150, 200, ASSAYED]
FALLS = {
    "hill": lambda t: 0.2 + 0.8 / (1 + (t / 900) ** 2),
    "sigmoid": lambda t: 0.15 + 0.85 * (1 + (t / 400) ** 3) ** -0.3,
    "power": lambda t: (1 + (t / 300) ** 2) ** -0.3,
    "exponentials": lambda t: 0.6 * np.exp(-t / 300) + 0.4 * np.exp(-t / 6000),
}


@pytest.mark.parametrize("name", FALLS)
def test_each_curve_finds_its_own_kind(name):
    found = fit_fraction(Samples(ASSAYED, FALLS[name](ASSAYED)), name, DECAY)
    np.testing.assert_allclose(found.at(TIME[120:]), FALLS[name](TIME[120:]), atol=0.006)


@pytest.mark.parametrize("name", FALLS)
def test_the_default_curve_follows_every_kind_of_fall(name):
    found = fit_fraction(Samples(ASSAYED, FALLS[name](ASSAYED)), DEFAULT_CURVE, DECAY)
    np.testing.assert_allclose(found.at(TIME[120:]), FALLS[name](TIME[120:]), atol=0.02)


def test_a_spline_follows_what_no_falling_curve_can():
    truth = (
        FALLS["hill"](ASSAYED)
        + 0.08 * np.exp(-(np.log(ASSAYED / 4500) ** 2) * 2)
        - 0.04 * np.exp(-(np.log(ASSAYED / 1500) ** 2) * 2)
    )
    measured = Samples(ASSAYED, truth)
    found = fit_fraction(measured, DEFAULT_CURVE, DECAY)
    np.testing.assert_allclose(found.at(ASSAYED), truth, atol=0.015)


def test_a_fraction_may_start_far_below_one():
    shares = 0.55 * FALLS["hill"](ASSAYED)
    found = fit_fraction(Samples(ASSAYED, shares), "hill", DECAY).at(ASSAYED)
    np.testing.assert_allclose(found, shares, atol=0.005)


def test_tubes_drawn_beside_an_autosampler_calibrate_it():
    time = np.r_[0:700.0, DRAWN[DRAWN > 170]]
    automatic, true = np.arange(len(time)) < 700, FengInput()(time)
    counted = np.where(automatic, [[np.nan], [0.8]], [[1.3], [1]]) * true
    found = fit_activity(time, counted, automatic, END)
    assert found.plasma.value.max() == pytest.approx(1.3 * true.max(), rel=0.02)


def test_a_thousand_uneven_tubes_are_fitted_at_few_knots():
    rng = np.random.default_rng(0)
    time = np.sort(END * rng.uniform(size=1000) ** 2)
    counted = [[1], [np.nan]] * FengInput()(time) * rng.normal(1, 0.03, 1000)
    found = fit_activity(time, counted, np.zeros(1000, bool), END).plasma
    assert len(found.time) < 200
    np.testing.assert_allclose(found.through(ASSAYED), FengInput()(ASSAYED), rtol=0.03)


def test_a_last_fraction_that_jumps_up_hardly_moves_the_curve():
    shares = FALLS["hill"](ASSAYED) + 0.15 * (ASSAYED == END)
    found = fit_fraction(Samples(ASSAYED, shares), "hill", DECAY).at(ASSAYED)
    np.testing.assert_allclose(found, FALLS["hill"](ASSAYED), atol=0.02)


def test_the_stated_error_of_the_area_matches_its_scatter():
    rng, fall, scores = np.random.default_rng(1), FALLS["hill"], []
    late = np.array([1800, END])
    true = np.diff(TimeActivity(TIME, FengInput()(TIME)).integral(late))[0]
    for _ in range(40):
        counts = FengInput()(DRAWN) / fall(DRAWN) * rng.lognormal(0, 0.04, (2, len(DRAWN)))
        activity = fit_activity(DRAWN, counts, DRAWN < 0, END)
        shares = Samples(ASSAYED, fall(ASSAYED) + rng.normal(0, 0.008 + ASSAYED / 4e5))
        parent = parent_plasma(activity, fit_fraction(shares, "hill", DECAY), END)
        area, *errors = (
            np.diff(TimeActivity(parent.time, each).integral(late))[0]
            for each in (parent.activity, *parent.errors)
        )
        scores.append((area - true) / np.linalg.norm(errors))
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_the_ratio_is_followed_over_time_and_no_one_sample_sets_the_peak():
    time = np.r_[0:170.0, 180, 240, ASSAYED[1:]]
    ratio, blood = 1.2 + 0.4 * time / END, FengInput()(time)
    plasma = np.where(time < 170, np.nan, ratio * blood * np.where(time == 180, 0.6, 1))
    found = fit_activity(time, np.array([plasma, blood]), time < 170, END)
    np.testing.assert_allclose(np.interp(time, *found.ratio), ratio, rtol=0.04)
    assert found.plasma.value.max() == pytest.approx(1.2 * blood.max(), rel=0.04)


def test_dispersion_is_undone():
    time = TIME[:300]
    true = FengInput()(time)
    blurred = convolve(time, true, [1 / 12])[0] / 12
    assert np.abs(blurred - true).max() > 0.4 * true.max()
    np.testing.assert_allclose(undispersed(time, blurred, 12), true, atol=0.07 * true.max())


def test_a_constant_infusion_has_no_peak_to_miss():
    time = np.arange(0, END + 1, 600)
    rising = Samples(time, TimeActivity(TIME, FengInput(amplitudes=(10, 10))(TIME)).integral(time))
    assert require_cover(rising, END) is None
