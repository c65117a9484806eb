import numpy as np

from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue
from petsubspace.simulate.family import ONE_TISSUE_K4, _washed_out, draw_cohort


def test_convolution_on_an_uneven_grid_matches_that_on_a_fine_one():
    fine, uneven = np.arange(0, 5401.0), 5400 * np.linspace(0, 1, 400) ** 2.5
    rates = np.array([[0.01, 0.1, 2.0]])
    found = _washed_out(uneven / 60, FengInput()(uneven)[None], rates)[0]
    for curve, rate in zip(found, rates[0], strict=True):
        expected = np.interp(uneven, fine, Tissue(1, rate).curve(fine, FengInput()(fine)))
        np.testing.assert_allclose(curve, expected, atol=0.005 * expected.max())


def test_ma1_with_the_true_plasma_finds_the_stated_volumes_of_one_tissue_tracers():
    cohort = draw_cohort(100, np.random.default_rng(0), JIAO_FRAMES)
    ratios = []
    for row in np.flatnonzero(cohort.k4 == ONE_TISSUE_K4):
        integral = np.interp(JIAO_FRAMES.mid[17:], cohort.time, cohort.plasma_area[row])
        ratios.append(fit_ma1(cohort.clean[row], JIAO_FRAMES, integral, 17).value / cohort.v_t[row])
    assert 0.98 < np.median(ratios) < 1.06  # blood in the tissue adds a little


def test_the_family_spans_fast_clearance_to_infusion_and_repeats_with_its_seed():
    cohort, again = (draw_cohort(300, np.random.default_rng(1)) for _ in range(2))
    exponents = cohort.time[-1] * cohort.plasma[:, -1] / cohort.plasma_area[:, -1]
    assert exponents.min() < 0.05
    assert exponents[cohort.infused].mean() > 0.6
    assert np.isfinite(cohort.curves).all()
    np.testing.assert_array_equal(cohort.curves, again.curves)
