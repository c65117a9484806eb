from dataclasses import replace

import numpy as np
import pytest

from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.quality.broken_frames import order_faults
from petsubspace.kinetics.quality.screening import Screening
from petsubspace.kinetics.timing import FrameTiming, auto_t_star, first_fitted_frame
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, fine_time
from random_scans import random_scan, random_schedule


def curves_of(tissues, supply=None):
    time = fine_time(JIAO_FRAMES)
    plasma = (supply or FengInput())(time)
    return JIAO_FRAMES.average(time, np.array([tissue.curve(time, plasma) for tissue in tissues]))


def screen(curves, timing=JIAO_FRAMES, **known):
    return Screening(curves, timing, np.ones(len(curves)), **known)


SOUND = curves_of([Tissue(0.4, 0.1, k3, 0.1) for k3 in (0.02, 0.06, 0.15)])
FRAMES = np.arange(len(JIAO_FRAMES))


@pytest.mark.parametrize(
    ("curves", "words"),
    [
        (SOUND[:, ::-1], "reverse order"),
        (SOUND[:, np.random.default_rng(0).permutation(FRAMES)], "another order"),
        (SOUND * JIAO_FRAMES.decay_factors(), "twice"),
        (SOUND * np.where(FRAMES[-1] == FRAMES, 2, 1), "80 min must be left out"),
    ],
    ids=["reversed", "shuffled", "corrected twice", "doubled last frame"],
)
def test_the_likely_cause_is_named(curves, words):
    (fault,) = screen(curves).scan_faults
    assert words in fault
    assert screen(curves).volume_faults == [fault]


@pytest.mark.parametrize(("frames", "factor"), [([18, 22], 0), ([20], 2), ([25], 0)])
def test_broken_frames_are_not_taken_for_a_wrong_order(frames, factor):
    broken = SOUND.mean(0) * np.where(np.isin(FRAMES, frames), factor, 1)
    assert not order_faults(broken, JIAO_FRAMES)


@pytest.mark.parametrize(
    ("tissues", "supply"),
    [
        ([Tissue(0.1, 0.13, k3) for k3 in (0.04, 0.08)], None),
        ([Tissue(0.05, 0.15, k3, 0.002) for k3 in (0.03, 0.04)], FengInput(rates=(3, 0.3, 0.03))),
    ],
    ids=["rising", "early plateau"],
)
def test_a_trapped_tracer_spoils_only_volumes(tissues, supply):
    curves = curves_of(tissues, supply)
    assert screen(curves).kinetics == "irreversible"
    assert not screen(curves).area_faults
    assert "trapped" in screen(curves).volume_faults[0]
    assert not screen(curves, given="reversible").volume_faults


@pytest.mark.parametrize("minutes", [10, 30, 40])
def test_a_slow_tracer_in_a_short_scan_is_not_taken_for_trapped(minutes):
    slow, kept = (
        curves_of([Tissue(0.5, 0.012), Tissue(0.5, 0.008)]),
        JIAO_FRAMES.end <= 60 * minutes,
    )
    found = screen(slow[:, kept], JIAO_FRAMES[kept])
    assert (found.kinetics, found.area_faults) == ("unclear", [])
    assert "--kinetics" in found.volume_faults[0]


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        (0, 100, None),
        (2400, 3600, None),
        (0, 900, "from the injection"),
        (600, 3000, "min on, so"),
    ],
)
def test_unseen_time_withholds_volumes_only_if_it_matters(start, end, words):
    kept = (JIAO_FRAMES.mid < start) | (JIAO_FRAMES.mid > end)
    found = screen(SOUND[:, kept], JIAO_FRAMES[kept])
    assert not found.scan_faults
    assert words in found.area_faults[0] if words else not found.area_faults


@pytest.mark.parametrize("length", [60, 300])
def test_a_late_scan_that_is_timed_from_zero_is_not_dynamic(length):
    timing = FrameTiming.from_durations([length] * 14)
    found = screen(np.exp(-np.outer([1e-4, 2e-4], timing.mid)), timing)
    assert found.mistimed
    assert not found.dynamic


def test_sound_scans_of_many_kinds_are_seldom_faulted():
    rng = np.random.default_rng(3)
    found = [screen(*random_scan(rng)) for _ in range(100)]
    assert not any(each.kinetics == "irreversible" for each in found)
    faulted = [each for each in found if each.area_faults]
    assert len(faulted) <= 1  # a first frame of five minutes can hide the rise
    assert not any(replace(each, given="reversible").area_faults for each in faulted)


def test_the_automatic_window_holds_the_second_half_and_four_frames():
    rng = np.random.default_rng(0)
    for timing in (random_schedule(rng) for _ in range(200)):
        first = first_fitted_frame(timing)
        assert 0.2 < timing.start[first] / timing.end[-1] <= 0.5
        assert len(timing) - first >= 4


def test_schedules_that_differ_by_seconds_share_their_t_star():
    durations = FrameTiming.from_durations([30] * 6 + [180] * 6 + [360] * 12)
    shifted = [FrameTiming(durations.start + late, durations.duration) for late in range(0, 45, 4)]
    assert {auto_t_star(timing) for timing in shifted} == {39 * 60}
    assert {first_fitted_frame(timing) for timing in shifted} == {15}


def test_a_window_of_too_few_frames_is_refused():
    with pytest.raises(NoResultError, match="has 2"):
        first_fitted_frame(JIAO_FRAMES, 4200)


@pytest.mark.parametrize("requirement", [Evidence.require_sound, Evidence.require_volume])
def test_a_late_scan_timed_from_zero_is_refused_with_a_mend(requirement):
    timing = FrameTiming.from_durations([60] * 30)
    washing_out = np.exp(-np.outer([1e-4, 2e-4], timing.mid))
    with pytest.raises(NoResultError) as caught:
        requirement(Evidence(Curves.of(washing_out, timing), np.ones(2)))
    assert caught.value.sentence.endswith("the injection came earlier than the timing says.")
    assert caught.value.mend == "Check InjectionStart."
