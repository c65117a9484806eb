import numpy as np
import pytest

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.quality.broken_frames import broken_frames, find_jump, mean_where_seen
from petsubspace.kinetics.quality.screening import change_warning
from petsubspace.kinetics.timing import FrameTiming
from random_scans import random_scan
from studies import PLASMA, TIME, TIMING, TISSUES

CURVE = TIMING.average(TIME, TISSUES["cortex"].curve(TIME, PLASMA.activity))


def found(curve):
    return broken_frames(Curves.of(curve, TIMING))


@pytest.mark.parametrize("frame", [10, 14, 20, 24, 25])
@pytest.mark.parametrize(
    ("factor", "words"), [(0, "empty"), (np.nan, "no values"), (2, "bright"), (0.5, "bright")]
)
def test_one_broken_frame_is_named_and_no_other(frame, factor, words):
    ((which, reason),) = found(np.where(np.arange(len(CURVE)) == frame, factor, 1) * CURVE).items()
    assert which == frame
    assert words in reason


def test_a_copied_frame_and_a_run_of_empty_ones():
    curve = CURVE.copy()
    curve[18], curve[-2:] = curve[17], 0
    assert list(found(curve)) == [18, 24, 25]


def test_the_estimate_warns_of_a_jump_as_the_choice_of_frames_does():
    fine = [tissue.curve(TIME, PLASMA.activity) for tissue in TISSUES.values()]
    curves = TIMING.average(TIME, np.array(fine))
    curves[:, 21:] *= 0.7
    doubts = estimate_input(curves, TIMING, kinetics="reversible").doubts
    assert [each for each in doubts if each.scope == "scan"] == [change_warning(TIMING.end[20])]


@pytest.mark.parametrize("factor", [0.2, 0.68, 1.46])
def test_frames_on_another_scale_are_left_out_only_after_a_break(factor):
    curve = np.where(np.arange(len(CURVE)) >= 21, factor, 1) * CURVE
    assert found(curve) == {}
    assert find_jump(Curves.of(curve, TIMING)) == (20, 21, pytest.approx(factor, rel=0.05))
    scanned = np.arange(len(CURVE)) != 20
    assert list(broken_frames(Curves.of(curve[scanned], TIMING[scanned]))) == [20, 21, 22, 23, 24]


def test_shuffled_frames_are_no_fault_of_single_ones():
    assert found(np.random.default_rng(0).permutation(CURVE)) == {}


def test_sound_scans_of_many_tracers_keep_all_their_frames():
    rng = np.random.default_rng(0)
    for curves, timing in (random_scan(rng) for _ in range(100)):
        brain = Curves.of(curves.mean(0), timing)
        assert not broken_frames(brain)
        assert not find_jump(brain)


def test_a_region_with_gaps_puts_no_step_in_the_mean():
    curves = np.array([[1, 1, np.nan, 1], [3, 3, np.nan, 3], [9, np.nan, np.nan, 9]])
    np.testing.assert_allclose(
        mean_where_seen(curves, np.array([1, 3, 1])), [2.5, 2.5, np.nan, 2.5]
    )


def test_overlapping_frames_are_refused_but_rounding_is_not():
    assert len(FrameTiming([0, 60], [60.5, 60])) == 2
    with pytest.raises(ValueError, match="overlap"):
        FrameTiming([0, 60], [70, 60])
