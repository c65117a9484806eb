import numpy as np
import pytest

from petsubspace.kinetics.blind.agreement import pm
from petsubspace.kinetics.blind.published import intersect, published_integral, refine
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.tissues import Tissues
from petsubspace.simulate.curves import QIU_FRAMES, FengInput, Tissue, add_noise, fine_time

TISSUES = [Tissue(0.5, 0.08), Tissue(0.55, 0.02), Tissue(0.3, 0.04)]


def one_tissue_scan(timing):
    time = fine_time(timing)
    plasma = FengInput()(time)
    curves = timing.average(time, np.array([tissue.curve(time, plasma) for tissue in TISSUES]))
    return curves, Plasma(time, plasma).integral(timing.mid)


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("seed", range(3))
def test_the_closed_form_is_the_grid_search_of_equation_9(seed):
    curves = add_noise(
        one_tissue_scan(QIU_FRAMES)[0][:2], QIU_FRAMES, 0.04, np.random.default_rng(seed)
    )
    activity, area = curves[:, -6:], QIU_FRAMES.integrate(curves)[:, -6:]
    angles = np.arange(0, np.pi, 0.001)  # the other half turn only changes the sign
    circle = np.c_[np.cos(angles), np.sin(angles)]
    first, second = (
        circle @ np.linalg.svd([c, a])[2][:2] for c, a in zip(activity, area, strict=True)
    )
    i, j = np.unravel_index(np.abs(first @ second.T).argmax(), (len(angles),) * 2)
    searched = unit(sum(line * np.sign(line.sum()) for line in (first[i], second[j])))

    # The ridge of the correlation is so flat that the grid's best lies some steps along it.
    np.testing.assert_allclose(intersect(activity, area, np.ones(2)), searched, atol=2e-3)


@pytest.mark.parametrize("t_star", [300, 1200])
def test_noise_free_one_tissue_curves_give_back_the_input_and_the_ratios(t_star):
    timing = FrameTiming.from_durations(np.full(180, 30))
    curves, integral = one_tissue_scan(timing)
    estimate = estimate_input(curves, timing, estimator="published", t_star=t_star)
    volumes = fit_ma1(curves, timing, estimate.integral, estimate.first_frame).value

    np.testing.assert_allclose(estimate.integral, unit(integral[estimate.first_frame :]), rtol=1e-3)
    truth = np.array([tissue.v_t for tissue in TISSUES])
    np.testing.assert_allclose(volumes / volumes[0], truth / truth[0], rtol=1e-3)


def test_refinement_moves_a_wrong_start_towards_the_truth():
    curves, integral = one_tissue_scan(QIU_FRAMES)
    truth, start = unit(integral[-6:]), unit(integral[-6:] * [0.96, 1.03, 0.98, 1.02, 1, 1])
    refined = refine(start, curves[:, -6:], QIU_FRAMES.integrate(curves)[:, -6:], np.ones(3))
    assert np.linalg.norm(refined - truth) < 0.3 * np.linalg.norm(start - truth)


def test_curves_that_imply_a_falling_integral_take_no_part():
    curves, integral = one_tissue_scan(QIU_FRAMES)
    spiked = np.vstack([curves, curves[1]])
    spiked[-1, -3] *= 1.4
    with_spike, without = (
        refine(unit(integral[-6:]), c[:, -6:], QIU_FRAMES.integrate(c)[:, -6:], np.ones(len(c)))
        for c in (spiked, curves)
    )
    np.testing.assert_allclose(with_spike, without)
    assert (np.diff(without) > 0).all()


def test_voxels_refine_the_estimate_in_any_order_and_unseen_ones_are_left_out():
    curves, rng = one_tissue_scan(QIU_FRAMES)[0], np.random.default_rng(0)
    voxels = add_noise(np.repeat(curves, 100, 0), QIU_FRAMES, 0.02, rng)
    shuffled = rng.permutation(np.vstack([voxels, np.full(len(QIU_FRAMES), np.nan)]))
    plain, refined, again = (
        published_integral(Tissues(curves, QIU_FRAMES, np.ones(3)), 12, rows)
        for rows in (None, voxels, shuffled)
    )
    np.testing.assert_allclose(refined, again)
    assert 1e-4 < np.linalg.norm(refined - plain) < 0.1


def test_pm_is_the_mean_relative_error_of_the_pairs_that_exist():
    assert pm([2.2, 3.0, np.nan, 1.0], [2.0, 4.0, 1.0, 0.0]) == pytest.approx(0.175)
    assert np.isnan(pm([np.nan], [1.0]))
