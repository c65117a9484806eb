import numpy as np
import pandas as pd
import pingouin
import pytest
import statsmodels.api as sm
from scipy import stats

from petsubspace.errors import NoResultError
from petsubspace.group.occupancy import fit_occupancy
from petsubspace.group.stats import descriptive
from petsubspace.group.stats.linear import Design, LinearFit
from petsubspace.kinetics.quality import limits


@pytest.fixture(params=range(5))
def pairs(request):
    rng = np.random.default_rng(request.param)
    level = rng.normal(5, 1, rng.integers(4, 20))
    return level + rng.normal(0, 0.4, len(level)), level + rng.normal(0.3, 0.6, len(level))


def retest(first, second):
    return {
        key: value.item() for key, value in descriptive.retest(first[None], second[None]).items()
    }


def contrast(first, second, paired):
    groups = np.arange(len(first) + len(second)) >= len(first)
    design = Design.unpaired(groups, np.empty((len(groups), 0)))
    found = descriptive.contrast(np.r_[first, second][None], design)
    if paired:
        design = Design.paired(np.empty((len(first), 0)))
        found = descriptive.contrast(second[None], design, first[None])
    return {key: value.item() for key, value in found.items()}


def test_icc_agrees_with_pingouin(pairs):
    tidy = pd.DataFrame(np.transpose(pairs)).melt(ignore_index=False).reset_index()
    theirs = pingouin.intraclass_corr(tidy, "index", "variable", "value").iloc[1]
    ours = retest(np.r_[pairs[0], 9], np.r_[pairs[1], np.nan])
    assert ours["icc"] == pytest.approx(theirs["ICC"])
    assert [ours["icc_low"], ours["icc_high"]] == pytest.approx(theirs.iloc[-1], abs=0.006)


def test_variability_by_hand():
    found = retest(np.array([9.0, 12.0]), np.array([11.0, 8.0]))
    names = ("variability", "bias", "absolute_difference", "difference")
    assert [found[name] for name in names] == pytest.approx([30, -10, 3, -1])


@pytest.mark.parametrize("paired", [True, False])
def test_contrasts_agree_with_pingouin(pairs, paired):
    first, second = pairs if paired else (pairs[0], pairs[1][1:])
    theirs = pingouin.ttest(second, first, paired=paired, correction=True).iloc[0]
    ours = contrast(np.r_[first, np.nan], np.r_[second, np.nan], paired)
    assert [ours[key] for key in ("t", "df", "p")] == pytest.approx(list(theirs.iloc[[0, 1, 3]]))
    assert [ours["ci_low"], ours["ci_high"]] == pytest.approx(theirs.iloc[4], abs=0.006)
    if paired:
        effect = theirs["T"] / np.sqrt(len(first)) * (1 - 3 / (4 * len(first) - 5))
    else:
        effect = pingouin.compute_effsize(second, first, eftype="hedges")
    assert ours["hedges_g"] == pytest.approx(effect)


def test_adjusted_effects_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    values, covariates, second = (
        rng.normal(size=(4, 20)),
        rng.normal(size=(20, 2)),
        np.arange(20) > 7,
    )
    values[[1, 2, 2], [3, 3, 15]] = np.nan
    unpaired = LinearFit(values, Design.unpaired(second, covariates))
    paired = LinearFit(values, Design.paired(covariates))
    for row, own in enumerate(values):
        centred = sm.add_constant(covariates - covariates.mean(0))
        theirs = sm.OLS(own, np.c_[centred, second], missing="drop").fit()
        assert unpaired.effect[row] == pytest.approx(theirs.params[-1])
        theirs = sm.OLS(own, centred, missing="drop").fit()
        assert (paired.t[row], paired.df[row]) == pytest.approx(
            (theirs.tvalues[0], theirs.df_resid)
        )


def test_adjusted_contrasts_are_nominal_when_the_small_group_varies_more():
    rng = np.random.default_rng(0)
    second, age = np.arange(30) >= 8, rng.normal(size=(30, 1))
    age[second] += 1
    values = 10 + age.T + rng.normal(size=(8000, 30)) * np.where(second, 1, 3)
    p = descriptive.contrast(values, Design.unpaired(second, age))["p"]
    assert np.mean(p < 0.05) == pytest.approx(0.05, abs=0.01)


def test_a_covariate_that_tells_the_groups_apart_gives_no_effect():
    second = np.arange(10) > 4
    fit = LinearFit(np.arange(10.0)[None] ** 2, Design.unpaired(second, 3.0 * second[:, None]))
    assert np.isnan([fit.effect, fit.t]).all()


def test_slopes_agree_with_statsmodels_and_pingouin():
    rng = np.random.default_rng(0)
    score, age = rng.normal(0, 1e-5, 15), rng.normal(70, 8, 15)
    values = 1e4 * score + 0.01 * age + rng.normal(size=(3, 15)) * rng.uniform(0.1, 0.4, 15)
    values[1, 4] = np.nan
    ours = pd.DataFrame(descriptive.slope(values, Design.slope(score, age[:, None])))
    for own, row in zip(values, ours.itertuples(), strict=True):
        table = pd.DataFrame({"y": own, "age": age, "score": score}).dropna()
        terms = sm.add_constant(table[["age", "score"]])
        theirs = sm.OLS(table["y"], terms).fit(cov_type="HC2", use_t=True)
        assert (row.slope, row.t) == pytest.approx(
            (theirs.params["score"], theirs.tvalues["score"])
        )
        partial = pingouin.partial_corr(table, "score", "y", "age")
        assert row.partial_r == pytest.approx(partial["r"].item())

        # Bell and McCaffrey's degrees of freedom, from the eigenvalues that define them.
        weights = np.linalg.pinv(terms)
        residual = np.eye(len(table)) - terms.to_numpy() @ weights
        root = residual * weights[-1] / np.sqrt(residual.diagonal())
        lengths = np.linalg.eigvalsh(root.T @ root)
        df = lengths.sum() ** 2 / (lengths**2).sum()
        interval = stats.t.interval(0.95, df, theirs.params["score"], theirs.bse["score"])
        expected = df, 2 * stats.t.sf(abs(theirs.tvalues["score"]), df), *interval
        assert (row.df, row.p, row.ci_low, row.ci_high) == pytest.approx(expected)


def test_a_slope_on_two_values_has_welchs_t():
    values, second = np.random.default_rng(0).normal(size=(3, 14)), np.arange(14) > 4
    designs = (make(second * 1.0, np.empty((14, 0))) for make in (Design.slope, Design.unpaired))
    np.testing.assert_allclose(*(LinearFit(values, design).t for design in designs))


@pytest.mark.parametrize("sizes", [(5, 7, 9), (4, 6, 5, 12)])
def test_any_difference_agrees_with_pingouin(sizes):
    labels = np.repeat(range(len(sizes)), sizes)
    values = np.random.default_rng(0).normal(labels / 2, 1 + labels, (3, len(labels)))
    values[1, -1] = np.nan
    ours = descriptive.any_difference(values, Design.unpaired(labels, np.empty((len(labels), 0))))
    for row, own in enumerate(values):
        table = pd.DataFrame({"y": own, "group": labels}).dropna()
        theirs = pingouin.welch_anova(table, "y", "group").iloc[0]
        assert [ours[key][row] for key in ("df", "F", "p")] == pytest.approx(list(theirs.iloc[2:5]))


@pytest.mark.parametrize("paired", [True, False])
def test_the_ends_of_a_percent_change_are_the_ratios_that_the_test_just_rejects(pairs, paired):
    first, second = pairs
    ours = contrast(first, second, paired)
    reach = stats.t.ppf(0.975, ours["df"])
    for end, sign in (("percent_low", 1), ("percent_high", -1)):
        theirs = pingouin.ttest(second, (1 + ours[end] / 100) * first, paired, correction=True)
        assert theirs["T"].item() == pytest.approx(sign * reach)


def test_no_interval_loses_more_than_everything_and_the_intervals_hold():
    second = np.arange(12) > 5
    values = np.random.default_rng(0).lognormal(np.log(0.3) * second, 0.4, (4000, 12))
    found = descriptive.contrast(values, Design.unpaired(second, np.empty((12, 0))))
    assert np.mean(found["ci_low"] < -found["mean_a"]) > 0.5
    assert np.nanmin(found["percent_low"]) >= -100
    held = (found["percent_low"] < -70) & (found["percent_high"] > -70)
    assert held.mean() == pytest.approx(0.95, abs=0.025)


def test_false_discovery_rates_agree_with_pingouin():
    p_values = np.r_[np.nan, np.random.default_rng(0).random(20) ** 3]
    theirs = pingouin.multicomp(p_values, method="fdr_bh")[1]
    np.testing.assert_allclose(descriptive.false_discovery_rates(p_values), theirs)


@pytest.mark.parametrize("values", [np.ones(1), np.ones(5), np.zeros(5)])
@pytest.mark.parametrize("paired", [True, False])
def test_one_subject_or_constant_values_give_no_test(values, paired):
    rounded = values * (1 + 1e-12 * np.arange(len(values)))
    assert np.isnan(contrast(values, rounded, paired)["p"])
    assert np.isnan(retest(values, rounded)["icc"])


def test_only_values_far_from_enough_others_are_outliers():
    values = pd.Series([1.0, 1.1, 0.9, 1.0, 1.2, 0.1, 3.0, np.nan])
    peers = [pd.Series(np.zeros(len(values)))]
    found = descriptive.outlying(values, peers, 0.35, 5)
    assert list(found) == pytest.approx([0, 0, 0, 0, 0, -0.9, 2, 0])
    assert not descriptive.outlying(values[-4:], peers, 0, 5).any()


def test_occupancy_without_stated_errors_is_lassens():
    rng = np.random.default_rng(0)
    base = rng.uniform(3, 9, 12)
    drug = 2 + 0.4 * (base - 2) + rng.normal(0, 0.1, 12)
    slope, intercept = np.polyfit(base, base - drug, 1)
    fit = fit_occupancy(np.array([base, drug]), np.full((2, 12), np.nan))
    assert (fit.occupancy, fit.VND) == pytest.approx((slope, -intercept / slope))


def test_noise_at_baseline_does_not_bias_the_occupancy_and_its_interval_holds(monkeypatch):
    monkeypatch.setattr(limits, "BLOOD_SCALE_ERROR", 0)
    rng = np.random.default_rng(0)
    truth = 2 + np.outer([1, 0.6], np.linspace(1, 4, 40))
    noisy = truth * rng.normal(1, 0.08, (200, *truth.shape))
    fits = np.array([fit_occupancy(values, 0.08 * truth) for values in noisy])
    ordinary = np.mean([np.polyfit(base, base - drug, 1)[0] for base, drug in noisy])
    assert fits[:, 0].mean() == pytest.approx(0.4, abs=0.02)
    assert ordinary > 0.46
    assert np.mean((fits[:, 1] < 0.4) & (fits[:, 2] > 0.4)) > 0.91


def test_the_intervals_allow_for_an_error_in_each_scans_blood():
    rng = np.random.default_rng(0)
    truth = 2 + np.outer([1, 0.3], np.linspace(1, 8, 12))
    noisy = truth * rng.normal(1, 0.02, (300, *truth.shape)) * rng.lognormal(0, 0.15, (300, 2, 1))
    fits = np.array([fit_occupancy(values, 0.02 * values) for values in noisy])
    for true, low, high in ((0.7, *fits.T[1:3]), (2, *fits.T[4:])):
        assert np.mean(((low < true) & (true < high))[np.isfinite(low)]) == pytest.approx(
            0.95, abs=0.04
        )


@pytest.mark.parametrize(("most", "occupancy"), [(0.5, 0), (3, 0), (3, 0.7)])
def test_the_intervals_allow_for_an_error_in_each_scans_reference(most, occupancy):
    rng = np.random.default_rng(0)
    truth = 1 + np.outer([1, 1 - occupancy], np.linspace(0, most, 12))
    noisy = truth * rng.normal(1, 0.01, (300, *truth.shape)) * rng.normal(1, 0.04, (300, 2, 1))
    fits = np.array([fit_occupancy(values - 1, 0.01 * values, binding=True) for values in noisy])
    assert np.mean((fits[:, 1] < occupancy) & (occupancy < fits[:, 2])) == pytest.approx(
        0.95, abs=0.04
    )


def test_a_subject_is_not_lost_for_having_no_occupancy():
    rng, specific = np.random.default_rng(0), np.linspace(0.5, 1.2, 8)
    for occupancy in (0.9, 0):
        truth = 2 + np.outer([1, 1 - occupancy], specific)
        noisy = truth * rng.normal(1, [[0.02], [0.1]], (100, *truth.shape))
        fits = np.array([fit_occupancy(values, 0.02 * values) for values in noisy])
        assert fits[:, 0].mean() == pytest.approx(occupancy, abs=0.1)
    assert np.mean(fits[:, 1] < -1) > 0.3  # many of these have an interval that spans everything


@pytest.mark.parametrize("scale", [0.5, 0.9, 1.3])
def test_an_error_of_scale_alone_gives_no_non_displaceable_volume(scale):
    values = np.outer([1, scale], np.linspace(2, 6, 10))
    assert np.isnan(fit_occupancy(values, 0.02 * values).VND)


@pytest.mark.parametrize("sizes", [(2, 3), (2, 11), (3, 5), (3, 11), (4, 20)])
def test_every_contrast_that_is_made_holds_its_level(sizes):
    values, second = (
        np.random.default_rng(0).normal(9, 1, (20_000, sum(sizes))),
        np.repeat([False, True], sizes),
    )
    design = Design.unpaired(second, np.empty((len(second), 0)))
    p = descriptive.contrast(values, design)["p"]
    assert np.isnan(p).all() == (sizes[1] == 11)
    assert np.mean(p < 0.05) < 0.067


@pytest.mark.parametrize("base", [[2.0, 3], [2.0, 2, 2, 2], [2, 2.01, 2.02, 2.01]])
def test_too_few_or_too_alike_regions_give_no_occupancy(base):
    values = np.array([base, [1.5, 1.8, 1.4, 1.6][: len(base)]])
    with pytest.raises(NoResultError):
        fit_occupancy(values, 0.05 * values)
