"""Statistics of many regions at once. Values are (regions, subjects), with NaN where missing.

Too few subjects give NaN, and so does a value that is the same in every scan, such as the
reference region's own. Importing scipy.stats would take longer than all of this does.
"""

import numpy as np
from pandas import Series
from scipy import special

from petsubspace.arrays import Bools, Floats
from petsubspace.group.stats.linear import ROUNDING, Design, LinearFit, holds_level
from petsubspace.kinetics.quality import limits

_TAIL = 0.975
_MAD_TO_SD = 1.4826


@np.errstate(divide="ignore", invalid="ignore")
def retest(first: Floats, second: Floats) -> dict[str, Floats]:
    """How well two sessions agree.

    Args:
        first: (regions, subjects) in any unit.
        second: The same subjects' second session.

    Returns:
        Arrays (regions,), named as the columns of retest.tsv: differences in percent and in the
        values' unit, and ICC(A,1) with its 95% interval.
    """
    first, second = _in_pairs(first, second)
    difference, level = second - first, (first + second) / 2
    change = 100 * difference / np.abs(level)
    both = np.hstack([first, second])
    varies = np.sqrt(_variance(both)) > ROUNDING * _mean(np.abs(both))
    found = {
        "variability": _mean(np.abs(change)),
        "bias": _mean(change),
        "absolute_difference": _mean(np.abs(difference)),
        "difference": _mean(difference),
        "between_subjects": 100 * np.sqrt(_variance(level)) / np.abs(_mean(level)),
        **dict(zip(("icc", "icc_low", "icc_high"), _icc(level, difference), strict=True)),
    }
    found = {name: np.where(varies, values, np.nan) for name, values in found.items()}
    return {"n": _count(level), "mean": _mean(level)} | found


@np.errstate(divide="ignore", invalid="ignore")
def contrast(values: Floats, design: Design, baseline: Floats | None = None) -> dict[str, Floats]:
    """The second level minus the first, by the paired or Welch's t-test with any covariates.

    Args:
        values: (regions, subjects) in any unit: of two groups, or of the second session.
        design: Of those subjects.
        baseline: (regions, subjects) of the first session, for pairs.

    Returns:
        Arrays (regions,), named as the columns of contrasts.tsv. Where the groups' sizes allow no
        test that holds its level, there is a difference but no interval and no p.
    """
    if baseline is None:
        first, second = (values[:, members > 0] for members in design.groups)
        fit = LinearFit(values, design)
        of_mean = fit.squares[:, 0] / fit.freedom[:, 0] / _count(first)
        shared = -of_mean
    else:
        first, second = _in_pairs(baseline, values)
        fit = LinearFit(second - first, design)
        of_mean = _variance(first) / _count(first)
        shared = _mean(fit.residuals * first) / (_count(first) - 1)
    mean, freedom = _mean(first), fit.freedom.sum(1)
    sd = np.sqrt(fit.squares.sum(1) / freedom)
    found = _t_test(fit, sd > ROUNDING * _mean(np.abs(first)))  # pairs may be copies
    low, high = _fieller(fit, np.where(mean > 0, mean, np.nan), of_mean, shared, found["df"])
    low = np.where((second < 0).any(1), low, low.clip(-1))  # a positive value cannot lose more
    small_sample = np.where((freedom > 1.5) & (found["df"] > 0), 1 - 3 / (4 * freedom - 1), np.nan)
    return {
        **{"n_a": _count(first), "n_b": _count(second), "mean_a": mean, "mean_b": _mean(second)},
        **{"sd_a": np.sqrt(_variance(first)), "sd_b": np.sqrt(_variance(second))},
        "difference": fit.effect,
        **{end: found.pop(end) for end in ("ci_low", "ci_high")},
        "percent_change": np.where(mean > 0, 100 * fit.effect / mean, np.nan),
        **{"percent_low": 100 * low, "percent_high": 100 * high},
        "hedges_g": small_sample * fit.effect / sd,
        **found,
    }


@np.errstate(divide="ignore", invalid="ignore")
def slope(values: Floats, design: Design) -> dict[str, Floats]:
    """The columns (regions,) of slopes.tsv, for ``values`` (regions, subjects) in any unit."""
    fit = LinearFit(values, design)
    explained = fit.effect / np.sqrt((fit.weights**2).sum(1))
    r = explained / np.sqrt(explained**2 + fit.squares.sum(1))
    return {
        **{"n": _count(values), "mean": _mean(values), "sd": np.sqrt(_variance(values))},
        "slope": fit.effect,
        "partial_r": np.where(np.isfinite(fit.se), r, np.nan),
        **_t_test(fit),
    }


@np.errstate(divide="ignore", invalid="ignore")
def any_difference(values: Floats, design: Design) -> dict[str, Floats]:
    """The columns (regions,) of omnibus.tsv, for ``values`` (regions, subjects) in any unit.

    This is Welch's analysis of variance, in the form that Johansen (1980) gave it for a linear
    model, where each group's part of the effects' covariance tells how well that is known.
    """
    tests = len(design.groups) - 1
    fits = [LinearFit(values, design, test) for test in range(tests)]
    tested = np.isfinite([_t_test(fit)["p"] for fit in fits]).all(0)
    effects, weights = np.array([f.effect for f in fits]).T, np.array([f.weights for f in fits])
    variances = (fits[0].squares / fits[0].freedom)[..., None, None]
    products = np.einsum("isn,jsn,gn->sgij", weights, weights, design.groups)
    parts = np.nan_to_num(products * variances)
    precision = np.linalg.pinv(parts.sum(1), hermitian=True)
    shares = precision[:, None] @ parts
    traces = np.linalg.trace(shares @ shares) + np.linalg.trace(shares) ** 2
    doubt = np.where(tested, (traces / fits[0].freedom).sum(1) / 2, np.nan)
    wald = np.einsum("si,sij,sj->s", effects, precision, effects)
    f, df = wald / (tests + 2 * doubt * (tests - 1) / (tests + 2)), tests * (tests + 2) / 3 / doubt
    p = special.fdtrc(tests, df, f)
    return {"n": _count(values), "F": f, "df": df, "p": p, "p_fdr": false_discovery_rates(p)}


def _t_test(fit: LinearFit, wanted: Bools | bool = True) -> dict[str, Floats]:
    """The effect's 95% interval and p, where they are ``wanted`` and the test holds its level."""
    sizes = np.isfinite(fit.values) @ fit.design.groups.T
    tested = wanted & np.isfinite(fit.t) & holds_level(sizes)
    t, df = np.where(tested, [fit.t, fit.df], np.nan)
    margin, p = special.stdtrit(df, _TAIL) * fit.se, 2 * special.stdtr(df, -np.abs(t))
    interval = {"ci_low": fit.effect - margin, "ci_high": fit.effect + margin}
    return interval | {"t": t, "df": df, "p": p, "p_fdr": false_discovery_rates(p)}


def _fieller(fit: LinearFit, mean: Floats, variance: Floats, shared: Floats, df: Floats) -> Floats:
    """Fieller's (1954) 95% interval (2, regions) of the effect over a mean that has its own error.

    ``variance`` is the mean's, and ``shared`` its covariance with the effect. The interval excludes
    zero just where the effect's own does. It is NaN if the mean is not clearly above zero.
    """
    reach = special.stdtrit(df, _TAIL) ** 2
    a, b = mean**2 - reach * variance, fit.effect * mean - reach * shared
    root = np.sqrt((b**2 - a * (fit.effect**2 - reach * fit.se**2)).clip(0))
    return np.where(a > 0, [(b - root) / a, (b + root) / a], np.nan)


def false_discovery_rates(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment of ``p_values`` (tests,), over those that are not NaN."""
    falling = np.argsort(p_values)[: np.isfinite(p_values).sum()][::-1]
    scaled = p_values[falling] * len(falling) / np.arange(len(falling), 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[falling] = np.minimum.accumulate(scaled)
    return adjusted


def outlying(values: Series, peers: list[Series], least: float | Series, fewest: int) -> Series:
    """Each outlier's difference from the median of its peers, and 0 for all other values.

    Args:
        values: One for each scan, in any unit, with NaN where missing.
        peers: Scans are compared with those that are alike in all of these.
        least: An outlier differs by more than this, and has a high modified z-score.
        fewest: No outlier is told among fewer values.
    """
    difference = values - values.groupby(peers).transform("median")
    spread = _MAD_TO_SD * difference.abs().groupby(peers).transform("median")
    enough = values.groupby(peers).transform("count") >= fewest
    far = difference.abs() > np.maximum(least, limits.OUTLIER_Z * spread)
    return difference.where(enough & far, 0.0)


def _icc(level: Floats, difference: Floats) -> tuple[Floats, Floats, Floats]:
    """The estimate and its 95% interval, after McGraw and Wong (1996), for two sessions."""
    n = _count(level)
    subjects, error = 2 * _variance(level), _variance(difference) / 2
    sessions = n * _mean(difference) ** 2 / 2
    icc = (subjects - error) / (subjects + error + 2 * (sessions - error) / n)
    a = 2 * icc / (n * (1 - icc))
    b = 1 + a * (n - 1)
    freedom = (a * sessions + b * error) ** 2 / ((a * sessions) ** 2 + (b * error) ** 2 / (n - 1))
    upper, lower = special.fdtri(n - 1, freedom, _TAIL), special.fdtri(freedom, n - 1, _TAIL)
    ratios = np.array([1 / upper, lower])
    within = 2 * sessions + (n - 2) * error
    low, high = n * (ratios * subjects - error) / (within + n * ratios * subjects)
    return icc, low, high


def _in_pairs(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    lacking = np.isnan(first + second)
    return np.where(lacking, np.nan, first), np.where(lacking, np.nan, second)


def _count(values: Floats) -> np.ndarray:
    return (~np.isnan(values)).sum(1)


def _mean(values: Floats) -> Floats:
    return np.nansum(values, 1) / _count(values)


def _variance(values: Floats) -> Floats:
    return np.nansum((values - _mean(values)[:, None]) ** 2, 1) / (_count(values) - 1).clip(0)
