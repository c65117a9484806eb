import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from petsubspace.kinetics.timing import FrameTiming

FRAMES = st.lists(st.tuples(st.integers(0, 90), st.integers(5, 600)), min_size=2, max_size=30)


@given(FRAMES)
@settings(derandomize=True, deadline=None, database=None)
def test_a_ramps_area_is_exact_across_gaps_and_a_late_start(frames):
    gap, duration = np.array(frames, float).T
    timing = FrameTiming(np.cumsum(gap + duration) - duration, duration)
    # The area to mid-frame is the mean of those to the frame's two ends.
    expected = (timing.start**2 + timing.end**2) / 4
    np.testing.assert_allclose(timing.integrate(timing.mid), expected)


def test_frame_means_of_a_parabola():
    timing, time = FrameTiming([10.5, 100, 400], [30, 200, 55.25]), np.arange(0, 500, 0.1)
    expected = (timing.end**3 - timing.start**3) / 3 / timing.duration
    np.testing.assert_allclose(timing.average(time, time**2), expected, rtol=1e-5)


def test_weights_halve_with_each_half_life():
    timing = FrameTiming([0, 1000], [100, 100], half_life=1000)
    np.testing.assert_allclose(timing.weights, [4 / 3, 2 / 3])


@pytest.mark.parametrize(
    ("start", "duration"),
    [([0, 1], [1]), ([1, 0], [1, 1]), ([0, 1], [1, 0]), ([0, np.nan], [1, 1])],
)
def test_impossible_frames_are_refused(start, duration):
    with pytest.raises(ValueError, match=r"frame|length"):
        FrameTiming(start, duration)
