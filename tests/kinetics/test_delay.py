import numpy as np
import pytest

from petsubspace.kinetics.blood.delay import estimate_delay
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time

TIME = fine_time(JIAO_FRAMES)
BLOOD = FengInput(delay=30)(TIME)
TISSUE = 0.95 * Tissue(0.3, 0.15, 0.08, 0.04).curve(TIME, BLOOD) + 0.05 * BLOOD
CURVE = add_noise(JIAO_FRAMES.average(TIME, TISSUE), JIAO_FRAMES, 0.005, np.random.default_rng(0))


@pytest.mark.parametrize("late_by", [-20, 0, 7.5, 35])
def test_blood_that_is_late_is_moved_earlier(late_by):
    found = estimate_delay(Plasma(TIME + late_by, BLOOD), CURVE, JIAO_FRAMES)
    assert found == pytest.approx(-late_by, abs=1.5)


def test_long_first_frames_cannot_tell():
    timing = FrameTiming.from_durations([120] * 30)
    assert np.isnan(estimate_delay(Plasma(TIME, BLOOD), timing.average(TIME, TISSUE), timing))


def test_a_delay_beyond_the_search_is_not_reported_as_its_limit():
    assert np.isnan(estimate_delay(Plasma(TIME + 200, BLOOD), CURVE, JIAO_FRAMES))


def test_a_curve_of_noise_cannot_tell():
    noise = np.random.default_rng(1).normal(size=len(JIAO_FRAMES))
    assert np.isnan(estimate_delay(Plasma(TIME, BLOOD), noise, JIAO_FRAMES))
