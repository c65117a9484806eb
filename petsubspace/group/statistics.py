"""Statistics for one region, on one value a subject. Too few subjects give NaN."""

import warnings

import numpy as np
from scipy import stats

from petsubspace.arrays import Bools, Floats

_TAIL = 0.975
_OUTLIER_Z = 3.5  # Iglewicz and Hoaglin's limit for the modified z-score
_FEWEST_FOR_OUTLIERS = 5


def retest(first: Floats, second: Floats) -> dict[str, float]:
    """Variability in percent, and the ICC for absolute agreement of single scans, ICC(A,1)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        change = 200 * (second - first) / np.abs(first + second)
    found = {"n": len(first), "variability": np.abs(change).mean(), "bias": change.mean()}
    return found | dict(zip(("icc", "icc_low", "icc_high"), _icc(first, second), strict=True))


def contrast(first: Floats, second: Floats, paired: bool) -> dict[str, float]:
    """Second minus first, by the paired or Welch's t-test, with Hedges' g.

    For pairs, g is the mean difference over the SD of the differences.
    """
    found = {"n_a": len(first), "n_b": len(second), "mean_a": first.mean(), "mean_b": second.mean()}
    found["difference"] = found["mean_b"] - found["mean_a"]
    samples = [second - first] if paired else [first, second]
    freedom = sum(len(sample) - 1 for sample in samples)
    squares = sum(((sample - sample.mean()) ** 2).sum() for sample in samples)
    # A reference region's own DVR is 1 in every scan, but for rounding.
    varies = squares > 1e-16 * (first @ first + second @ second)
    if min(len(first), len(second)) < 2 or not varies:
        return found
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one constant group
        test = (
            stats.ttest_rel(second, first)
            if paired
            else stats.ttest_ind(second, first, equal_var=False)
        )
    interval = test.confidence_interval()
    small_sample = 1 - 3 / (4 * freedom - 1) if freedom > 1 else np.nan
    return found | {
        "ci_low": interval.low,
        "ci_high": interval.high,
        "hedges_g": small_sample * found["difference"] / np.sqrt(squares / freedom),
        "t": test.statistic,
        "df": test.df,
        "p": test.pvalue,
    }


def false_discovery_rates(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p, over the tests that could be made."""
    tested = np.isfinite(p_values)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[tested] = stats.false_discovery_control(p_values[tested])
    return adjusted


def high_outliers(values: Floats) -> Bools:
    known = values[np.isfinite(values)]
    if len(known) < _FEWEST_FOR_OUTLIERS:
        return np.zeros(len(values), bool)
    centre = np.median(known)
    # In a very even cohort, a value a third above the median is still no outlier.
    spread = max(stats.median_abs_deviation(known, scale="normal"), centre / 10)
    return values > centre + _OUTLIER_Z * spread


def _icc(first: Floats, second: Floats) -> tuple[float, float, float]:
    """The estimate and its 95% interval, after McGraw and Wong (1996), for two sessions."""
    n = len(first)
    if n < 2 or np.ptp([first, second]) <= 1e-8 * np.abs(first).max():
        return np.nan, np.nan, np.nan
    subjects = np.var(first + second, ddof=1) / 2
    error = np.var(second - first, ddof=1) / 2
    sessions = n * np.mean(second - first) ** 2 / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        icc = (subjects - error) / (subjects + error + 2 * (sessions - error) / n)
        a = 2 * icc / (n * (1 - icc))
        b = 1 + a * (n - 1)
        freedom = (a * sessions + b * error) ** 2 / (
            (a * sessions) ** 2 + (b * error) ** 2 / (n - 1)
        )
        ratios = np.array(
            [1 / stats.f.ppf(_TAIL, n - 1, freedom), stats.f.ppf(_TAIL, freedom, n - 1)]
        )
        within = 2 * sessions + (n - 2) * error
        low, high = n * (ratios * subjects - error) / (within + n * ratios * subjects)
    return icc, low, high
