"""How well two sessions of one condition agree, and which scans are unlike their own retest."""

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.group import measures
from petsubspace.group.factors import LEVELS, SUBJECT, Comparison, Factor
from petsubspace.group.regional import HEAD, Analysis
from petsubspace.group.stats import descriptive
from petsubspace.group.tables import RETEST_FIGURES
from petsubspace.kinetics.quality import limits


def tables(
    regional: pd.DataFrame, sessions: tuple[str, str], factor: Factor
) -> dict[str, pd.DataFrame]:
    """Variability and ICC for each analysis and region, and their medians over regions, by name."""
    parts, outliers = [], {}
    for analysis in Analysis.each(regional):
        if pair := factor.sessions(analysis.fits, *sessions):
            values = analysis.samples(pair)
            found = analysis.keys | pair.levels | {"region": analysis.regions}
            parts.append(pd.DataFrame(found | descriptive.retest(*values)).query("n > 0"))
            outliers[analysis.keys["analysis"]] = " ".join(_outliers(pair, *values))
    if not any(map(len, parts)):
        factor.remark("No subject has results for both --retest-sessions that were fitted alike.")
        return {}
    retest = pd.concat(parts)
    groups = retest.groupby([*HEAD, *LEVELS], sort=False)
    counts = groups.agg(n=("n", "max"), regions=("absolute_difference", "count"))
    medians = counts.join(groups[list(RETEST_FIGURES)].median()).reset_index()
    medians["outlying_scans"] = medians["analysis"].map(outliers)
    return {"retest": retest, "retest_outcomes": medians}


def _outliers(pair: Comparison, first: np.ndarray, second: np.ndarray) -> list[str]:
    """The scans whose values lie far from their own retest's, and farther from the cohort's."""
    if len(pair.subjects) < limits.FEWEST_PEERS:
        return []
    ratio, later = descriptive.retest_distances(first, second)
    far = ratio > limits.UNLIKE_RETEST_RATIO
    assert pair.baseline is not None
    odd = (pair.baseline, far & ~later), (pair.scans, far & later)
    scans = pd.concat(rows[rows[SUBJECT].isin(pair.subjects[own])] for rows, own in odd)
    return list(scans["scan"])


def main_outliers(outcomes: pd.DataFrame, leading: str | None) -> list[str]:
    """The outlying scans of each tracer's best outcome that has enough pairs to tell."""
    rows = outcomes[outcomes["n"] >= limits.FEWEST_PEERS].to_dict("records")
    rows.sort(key=lambda row: not row["seg"].endswith(MERGED))
    rows.sort(key=lambda row: measures.rank(row["model"], row["measure"], leading))
    best = {row["tracer"]: row["outlying_scans"] for row in reversed(rows)}
    return " ".join(best.values()).split()
