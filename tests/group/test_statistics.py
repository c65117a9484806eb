import numpy as np
import pandas as pd
import pingouin
import pytest

from petsubspace.group import statistics


@pytest.fixture(params=range(5))
def pairs(request):
    rng = np.random.default_rng(request.param)
    level = rng.normal(5, 1, rng.integers(4, 20))
    return level + rng.normal(0, 0.4, len(level)), level + rng.normal(0.3, 0.6, len(level))


def test_icc_agrees_with_pingouin(pairs):
    tidy = pd.DataFrame(np.transpose(pairs)).melt(ignore_index=False).reset_index()
    theirs = pingouin.intraclass_corr(tidy, "index", "variable", "value").iloc[1]
    ours = statistics.retest(*pairs)
    assert ours["icc"] == pytest.approx(theirs["ICC"])
    assert [ours["icc_low"], ours["icc_high"]] == pytest.approx(theirs.iloc[-1], abs=0.006)


def test_variability_by_hand():
    found = statistics.retest(np.array([9.0, 12.0]), np.array([11.0, 8.0]))
    assert (found["variability"], found["bias"]) == pytest.approx((30, -10))


@pytest.mark.parametrize("paired", [True, False])
def test_contrasts_agree_with_pingouin(pairs, paired):
    first, second = pairs if paired else (pairs[0], pairs[1][1:])
    theirs = pingouin.ttest(second, first, paired=paired, correction=True).iloc[0]
    ours = statistics.contrast(first, second, paired)
    assert [ours[key] for key in ("t", "df", "p")] == pytest.approx(list(theirs.iloc[[0, 1, 3]]))
    assert [ours["ci_low"], ours["ci_high"]] == pytest.approx(theirs.iloc[4], abs=0.006)
    if paired:
        effect = theirs["T"] / np.sqrt(len(first)) * (1 - 3 / (4 * len(first) - 5))
    else:
        effect = pingouin.compute_effsize(second, first, eftype="hedges")
    assert ours["hedges_g"] == pytest.approx(effect)


def test_false_discovery_rates_agree_with_pingouin():
    p_values = np.r_[np.random.default_rng(0).random(20) ** 3, np.nan]
    theirs = pingouin.multicomp(p_values, method="fdr_bh")[1]
    np.testing.assert_allclose(statistics.false_discovery_rates(p_values), theirs)


@pytest.mark.parametrize("values", [np.ones(1), np.ones(5)])
def test_one_subject_or_constant_values_give_no_test(values):
    assert "p" not in statistics.contrast(values, values + 1e-15, paired=True)
    assert np.isnan(statistics.retest(values, values)["icc"])


def test_only_values_far_above_the_rest_are_outliers():
    values = np.array([1.0, 1.1, 0.9, 1.0, 1.0, 0.1, 3.0, np.nan])
    assert list(np.flatnonzero(statistics.high_outliers(values))) == [6]
    assert not statistics.high_outliers(values[-4:]).any()
