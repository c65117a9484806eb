"""Summaries, test-retest figures and contrasts of regional values, one analysis at a time."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import pandas as pd

from petsubspace.errors import NothingMatchedError, UsageError
from petsubspace.group import statistics
from petsubspace.group.cohort import ANALYSIS_KEYS, Cohort, brain_rows, participant_column

RELATIVE_CAVEAT = (
    "Relative V_T cannot show a change that is common to the whole brain, and a large change in "
    "some regions shows as the opposite change in the others."
)
_CAVEATS = {
    "VTrel": RELATIVE_CAVEAT,
    **dict.fromkeys(
        ("DVR", "BPND"), "A change that the reference region shares cannot show in this measure."
    ),
    "VTdose": "This measure assumes that the input per dose and weight is alike at both levels.",
}
_MOST_LEVELS = 12
_TEST_COLUMNS = ["ci_low", "ci_high", "hedges_g", "t", "df", "p"]


def summarise(regional: pd.DataFrame) -> pd.DataFrame:
    """Sessions stay apart, since a second one may be a drug scan."""
    keys = ["analysis", "session", "region"]
    subjects = brain_rows(regional).groupby([*keys, "participant_id"], sort=False)["value"].mean()
    summary = subjects.groupby(keys, sort=False).agg(
        n="count", mean="mean", sd="std", median="median", min="min", max="max"
    )
    ordered = summary.reset_index().sort_values(keys[:2], kind="stable")
    return _with_keys(ordered, regional)


def repeatability(cohort: Cohort, sessions: tuple[str, str]) -> pd.DataFrame:
    if unknown := set(sessions) - set(cohort.scans["session"]):
        raise NothingMatchedError(f"--retest-sessions: no scan has session {min(unknown)}.")
    rows = [
        {"analysis": analysis, "level_a": sessions[0], "level_b": sessions[1], "region": region}
        | statistics.retest(first, second)
        for analysis, wide in _by_level(cohort.regional, "session")
        for region, first, second in _samples(wide, *sessions, paired=True)
    ]
    return _with_keys(pd.DataFrame(rows), cohort.regional)


def contrasts(cohort: Cohort, factor: str) -> pd.DataFrame:
    """Sessions are paired within subjects. For other factors a subject's scans are averaged."""
    paired = factor == "session"
    regional = cohort.regional if paired else _with_factor(cohort, factor)
    tables = []
    for analysis, wide in _by_level(regional, "session" if paired else "level"):
        for level_a, level_b in combinations(sorted(wide.index.unique(0)), 2):
            head = {"analysis": analysis, "factor": factor, "level_a": level_a, "level_b": level_b}
            head["test"] = "paired" if paired else "Welch"
            table = pd.DataFrame(
                head | {"region": region} | statistics.contrast(first, second, paired)
                for region, first, second in _samples(wide, level_a, level_b, paired)
            )
            if len(table):
                table = table.reindex(columns=table.columns.union(_TEST_COLUMNS, sort=False))
                table["p_fdr"] = statistics.false_discovery_rates(table["p"].to_numpy(float))
                tables.append(table)
    if not tables:
        return pd.DataFrame()
    found = _with_keys(pd.concat(tables), regional)
    return found.assign(caveat=found["measure"].map(_CAVEATS))


def _with_factor(cohort: Cohort, factor: str) -> pd.DataFrame:
    if factor == "participant_id" or participant_column(factor) not in cohort.participants:
        known = ", ".join(["session", *cohort.participant_columns])
        raise UsageError(f"--group-by: participants.tsv has no column {factor!r}. Use {known}.")
    levels = cohort.participants.set_index("participant_id")[participant_column(factor)]
    regional = cohort.regional.assign(level=cohort.regional["participant_id"].map(levels))
    if (count := regional["level"].nunique()) > _MOST_LEVELS:
        raise UsageError(f"--group-by: {factor} has {count} values, too many to be groups.")
    return regional


def _by_level(regional: pd.DataFrame, factor: str) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each analysis, with a row for each level and subject, and a column for each region."""
    known = brain_rows(regional[regional[factor].fillna("") != ""])
    for analysis, rows in known.groupby("analysis"):
        means = rows.groupby([factor, "participant_id", "region"])["value"].mean()
        yield analysis, means.unstack("region")[rows["region"].unique()]


def _samples(
    wide: pd.DataFrame, level_a: str, level_b: str, paired: bool
) -> Iterator[tuple[str, Any, Any]]:
    if not {level_a, level_b} <= set(wide.index.unique(0)):
        return
    first, second = wide.loc[level_a], wide.loc[level_b]
    if paired:
        first, second = first.align(second, join="inner", axis=0)
        first, second = first.where(second.notna()), second.where(first.notna())
    for region in wide:
        values = first[region].dropna().to_numpy(), second[region].dropna().to_numpy()
        if all(map(len, values)):
            yield region, *values


def _with_keys(table: pd.DataFrame, regional: pd.DataFrame) -> pd.DataFrame:
    if table.empty:
        return pd.DataFrame()
    keys = regional.drop_duplicates("analysis")[["analysis", *ANALYSIS_KEYS]]
    return keys.merge(table, on="analysis", how="right")
