"""Occupancy from regional values without and with a drug, by the Lassen plot.

The baseline stands on both axes of Lassen's plot, so its noise makes ordinary least squares
overstate the occupancy. The line ``drug = (1 - occupancy) * baseline + occupancy * VND`` is
therefore fitted by Fuller's (1987) method of moments, which takes that noise out of the baseline's
spread. Orthogonal regression would take true differences in V_ND for noise too.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError, NothingMatchedError
from petsubspace.group.cohort import brain_rows
from petsubspace.group.factors import Factor
from petsubspace.group.regional import Analysis
from petsubspace.kinetics.fit import COVERAGE_Z
from petsubspace.kinetics.quality import limits

_ROUNDING = 1e-6  # of the values; it keeps the weights finite where there is no error at all
_TOO_ALIKE = "The regions do not fix the line: at baseline they differ too little for their noise."


class Occupancy(NamedTuple):
    """Estimates with 95% intervals. V_ND is NaN unless it and the occupancy are clearly over 0."""

    occupancy: float
    occupancy_low: float
    occupancy_high: float
    VND: float = np.nan
    VND_low: float = np.nan
    VND_high: float = np.nan


def fit_occupancy(values: Floats, errors: Floats, binding: bool = False) -> Occupancy:
    """Fit one subject's regions.

    The intervals allow for a typical error that all of a scan's V_T, or all of its 1 + BP_ND,
    share.

    Args:
        values: (2, regions) absolute V_T in mL/cm^3, at baseline and with the drug.
        errors: (2, regions) their standard errors, in the same unit; NaN if unknown.
        binding: The values are BP_ND, so the line passes through the origin.

    Returns:
        The occupancy as a fraction, and V_ND in the unit of the values.

    Raises:
        NoResultError: There are too few regions, or at baseline they differ by less than their
            errors and do not fix the line.
    """
    count = values.shape[1]
    if (freedom := count - (1 if binding else 2)) < 1:
        raise NoResultError(
            f"It needs {count - freedom + 1} regions with values in both scans, and has {count}."
        )
    floor = (_ROUNDING * np.abs(values).max()) ** 2
    stated = np.nan_to_num(errors) ** 2 + floor
    # Noisy regions count less, but precise ones no more than the median: their V_ND differs too.
    weights = 1 / np.maximum(stated.sum(0), np.median(stated.sum(0)))
    weights /= weights.sum()
    of_mean = weights * (not binding)
    centre = values @ of_mean
    x, y = values - centre[:, None]
    total = weights @ x**2 + floor

    # Stated errors include what all regions share, which moves none of them off the line.
    slope = weights @ (x * y) / total
    misfit = weights @ (y - slope * x) ** 2 / (weights @ (stated[1] + slope**2 * stated[0]))
    noise = min(misfit * count / freedom, 1) * stated[0] * (1 - of_mean)
    spread = max(weights @ (x**2 - noise), total / 4)  # as in Fuller, it is kept away from zero
    slope = weights @ (x * y) / spread

    # The larger of the usual variance and a robust one, which does not trust the weights.
    residuals, reach = y - slope * x, stdtrit(freedom, 0.975)
    scatter = weights @ residuals**2 / freedom
    leverage = np.minimum(of_mean + weights * x**2 / total, 1 - _ROUNDING)
    pulls = weights * (x * residuals + slope * noise) / np.sqrt(1 - leverage)
    margin = reach * np.sqrt(max(pulls @ pulls, scatter * total)) / spread
    # A wide interval alone is no ground to refuse: it is widest where the drug did least, and the
    # cohort's mean would lose those subjects.
    if not (margin < 1 and spread > total / 4) and not total > weights @ stated[0]:
        raise NoResultError(_TOO_ALIKE)

    scale_error = limits.REFERENCE_SCALE_ERROR if binding else limits.BLOOD_SCALE_ERROR
    occupancy, shared = 1 - slope, COVERAGE_Z * scale_error
    if binding:
        levers = (1 + values) @ (weights * x) / spread
        whole = np.linalg.norm([margin, shared * slope * levers[0], shared * levers[1]])
        return Occupancy(occupancy, occupancy - whole, occupancy + whole)
    down, up = np.hypot(margin, slope * np.expm1(np.sqrt(2) * shared * np.array([1, -1])))
    found = Occupancy(occupancy, occupancy - down, occupancy + up)
    if not found.occupancy_low > _ROUNDING:
        return found
    vnd = (centre[1] - slope * centre[0]) / occupancy
    parts = reach * np.sqrt(scatter), margin * (centre[0] - vnd), shared * vnd * np.hypot(1, slope)
    margin = np.linalg.norm(parts) / occupancy
    # A line through the origin is what an error in one scan's blood gives, without any drug.
    return Occupancy(*found[:3], vnd, vnd - margin, vnd + margin) if vnd > margin else found


def _pooled(fits: list[Occupancy]) -> dict[str, float]:
    """The mean over subjects, with Student's 95% interval from their spread.

    Subjects count alike, since a lower occupancy has a wider interval and would count for less.
    """
    occupancy, vnd = map(_mean_with_interval, np.hsplit(np.array(fits), 2))
    mean = Occupancy(*occupancy, *(vnd if occupancy[1] > 0 else ()))
    each = pd.Series([fit.occupancy for fit in fits])
    return {"n": each.count(), "sd": each.std()} | mean._asdict()


def _mean_with_interval(estimates: Floats) -> Floats:
    """Of estimates with their intervals (n, 3). A single one keeps its own interval."""
    known = estimates[np.isfinite(estimates[:, 0])]
    if (count := len(known)) < 2:
        return known[0] if count else np.full(3, np.nan)
    margin = stdtrit(count - 1, 0.975) * known[:, 0].std(ddof=1) / np.sqrt(count)
    return known[:, 0].mean() + np.array([0, -margin, margin])


LASSEN, BINDING = "Lassen", "BPND"
# No relative V_T: a drug changes what it is relative to.
_METHODS = {"VT": LASSEN, "VTfP": LASSEN, "BPND": BINDING}
_WHITE = re.compile(r"white|\b(wm|cc|pons)\b|callosum|semiovale|brain ?stem")


def tables(
    regional: pd.DataFrame, sessions: tuple[str, str], factor: Factor
) -> dict[str, pd.DataFrame]:
    """By name, the tables of each subject's occupancy, of their mean, and of the plots' points.

    Without --occupancy-regions, the plots hold all grey matter.
    """
    rows, means, points, regions = [], [], [], factor.options.occupancy_regions
    regional = _named(brain_rows(regional), regions) if regions else _grey_matter(regional)
    for analysis in Analysis.each(regional[regional["measure"].isin(_METHODS)]):
        if not (pair := factor.sessions(analysis.fits, *sessions)):
            continue
        keys, method = analysis.keys | pair.levels, _METHODS[analysis.keys["measure"]]
        values, errors = (np.array(analysis.samples(pair, name)) for name in ("value", "se"))
        # The reference region's own BP_ND is zero by definition, and says nothing.
        used = np.isfinite(values).all(0) & values.any(0)
        fits = []
        for column, (subject, kept) in enumerate(zip(pair.subjects, used.T, strict=True)):
            own = values[:, kept, column]
            try:
                fit, reason = fit_occupancy(own, errors[:, kept, column], method == BINDING), ""
            except NoResultError as error:
                fit, reason = Occupancy(np.nan, np.nan, np.nan), str(error)
            if method == LASSEN and np.isnan(fit.VND) and not reason:
                reason = "No V_ND is given unless it and the occupancy are clearly above zero."
            fits.append(fit)
            row = {"participant_id": subject, "method": method, "regions": kept.sum()}
            rows.append(keys | row | fit._asdict() | {"reason": reason})
            where = {"analysis": keys["analysis"], "participant_id": subject}
            plotted = {"region": analysis.regions[kept], "value_a": own[0], "value_b": own[1]}
            points.append(pd.DataFrame(where | plotted))
        means.append(keys | {"method": method} | _pooled(fits))
    if not rows:
        factor.remark(
            "There is no occupancy. It needs a subject whose --occupancy-sessions were fitted "
            "alike, and give either absolute V_T (from arterial blood, or with --calibrate "
            "samples) or BP_ND (with --ref-region). Relative V_T cannot give it."
        )
        return {}
    table, pooled = pd.DataFrame(rows), pd.DataFrame(means)
    return {"occupancy": table, "occupancy_pooled": pooled, "occupancy_regions": pd.concat(points)}


def _named(regional: pd.DataFrame, regions: Sequence[str]) -> pd.DataFrame:
    """The rows of these regions, in the parcellations that hold the most of them."""
    spelt = regional["region"].str.casefold()
    if unknown := [name for name in regions if name.casefold() not in set(spelt)]:
        known = ", ".join(regional.sort_values("overlapping")["region"].unique()[:12])
        raise NothingMatchedError(
            f"--occupancy-regions: no scan has a brain region {unknown[0]!r}. The group level's "
            f"regions.tsv lists them: {known}, ..."
        )
    rows = regional[spelt.isin([name.casefold() for name in regions])]
    held = rows.groupby(["tracer", "seg"])["region"].transform("nunique")
    return rows[held == held.groupby(rows["tracer"]).transform("max")]


def _grey_matter(regional: pd.DataFrame) -> pd.DataFrame:
    """The regions that share a V_ND, without composites whose tissue would count twice."""
    other = [name for name in regional["region"].unique() if _is_white(name)]
    return regional[~regional["overlapping"].astype(bool) & ~regional["region"].isin(other)]


def _is_white(name: str) -> bool:
    """Whether a name is that of white matter, or of the brain stem, which is mostly white.

    >>> [_is_white(name) for name in ("Left-Cerebellum-White-Matter", "WM", "Pons", "Putamen")]
    [True, True, True, False]
    """
    return bool(_WHITE.search(re.sub(r"[\W_]+", " ", name).lower()))
