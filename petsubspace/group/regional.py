"""Summaries, tests, test-retest and stability of regional values, one analysis at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.arrays import Floats
from petsubspace.dataset import names
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import read_refits
from petsubspace.group import measures
from petsubspace.group.analyses import REGIONAL_KEYS
from petsubspace.group.cohort import brain_rows, pvc_label
from petsubspace.group.factors import LEVELS, SUBJECT, Comparison, Factor, in_cell_order
from petsubspace.group.stats import descriptive
from petsubspace.kinetics.quality import limits

HEAD = ["analysis", *REGIONAL_KEYS]
_RETEST_FIGURES = ["variability", "bias", "absolute_difference", "between_subjects", "icc"]


class Analysis:
    """The rows of one analysis in regions.tsv, for regions that are brain.

    Attributes:
        keys: Its name, and what its fits have in common.
        fits: A row for each scan.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows
        self.keys = rows.iloc[0][HEAD].to_dict()
        self.fits = rows.drop_duplicates("scan")
        self.regions = pd.Index(rows["region"].unique())

    @classmethod
    def each(cls, regional: pd.DataFrame) -> Iterator["Analysis"]:
        return (cls(rows) for _, rows in brain_rows(regional).groupby("analysis"))

    def samples(self, pair: Comparison, column: str = "value") -> list[Floats]:
        """Each subject's mean (regions, subjects): of any baseline, and then of the scans."""
        by_scan = self.rows.groupby(["scan", "region"])[column].mean().unstack()[self.regions]
        parts = [fits for fits in (pair.baseline, pair.scans) if fits is not None]
        means = [by_scan.loc[own["scan"]].groupby(own[SUBJECT].to_numpy()).mean() for own in parts]
        return [own.loc[pair.subjects].to_numpy(float).T for own in means]


def summarise(regional: pd.DataFrame) -> pd.DataFrame:
    """Each region's mean and spread over subjects, by session and by any ``level`` of a group."""
    keys = ["analysis", *regional.filter(["session", "level"]), "region"]
    subjects = brain_rows(regional).groupby([*keys, SUBJECT], sort=False)["value"].mean()
    summary = subjects.groupby(keys, sort=False).agg(
        n="count", mean="mean", sd="std", median="median", min="min", max="max"
    )
    return _with_keys(summary.reset_index(), regional)


def tests(regional: pd.DataFrame, factor: Factor) -> dict[str, pd.DataFrame]:
    """Every test of a factor in each region, as tables by their names."""
    tables = defaultdict(list)
    for analysis in Analysis.each(factor.with_occasions(regional)):
        caveat = measures.caveat(analysis.keys["model"], analysis.keys["measure"])
        for pair in factor.comparisons(analysis.fits):
            # Two levels have their means and their difference even where there is no test.
            if factor.can_test(pair) or "level_a" in pair.names:
                name, found = _test(pair, *analysis.samples(pair))
                head = analysis.keys | pair.names | {"region": analysis.regions}
                table = pd.DataFrame(head | found | {"caveat": caveat})
                tables[name].append(table[table.filter(["n", "n_a", "n_b"]).all(axis=1)])
    if not tables and len(regional):
        factor.remark(f"No test of {factor.name} could be made in any region.")
    return {name: pd.concat(parts) for name, parts in tables.items()}


def _test(pair: Comparison, *samples: Floats) -> tuple[str, dict[str, Floats]]:
    """The name of the table that a test goes into, and its columns."""
    test, design = pair.names["test"], pair.design
    if test == "paired":
        return "contrasts", descriptive.contrast(samples[1], design, baseline=samples[0])
    values = samples[0] if pair.baseline is None else samples[1] - samples[0]
    if test == "slope":
        return "slopes", descriptive.slope(values, design)
    if test == "omnibus":
        return "omnibus", descriptive.any_difference(values, design)
    found = descriptive.contrast(values, design)
    if pair.baseline is None:
        return "contrasts", found
    # A mean change may be near zero, so a percentage of it says nothing.
    return "interactions", {name: own for name, own in found.items() if "percent" not in name}


def retest(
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
    table = pd.concat(parts)
    groups = table.groupby([*HEAD, *LEVELS], sort=False)
    counts = groups.agg(n=("n", "max"), regions=("absolute_difference", "count"))
    medians = counts.join(groups[_RETEST_FIGURES].median()).reset_index()
    medians["outlying_scans"] = medians["analysis"].map(outliers)
    return {"retest": table, "retest_outcomes": medians}


def _outliers(pair: Comparison, *sessions: Floats) -> Iterator[str]:
    """The scans whose values lie far from their own retest's, and farther from the cohort's.

    Each of the two ``sessions`` is (regions, subjects). A distance is the mean absolute difference.
    """
    first, second = (pd.DataFrame(values, columns=pair.subjects) for values in sessions)
    apart, typical = (second - first).abs().mean(), pd.concat([first.T, second.T]).median()
    if len(pair.subjects) >= limits.FEWEST_PEERS and apart.median() > 0:
        for subject in apart.index[apart > limits.UNLIKE_RETEST_RATIO * apart.median()]:
            before, after = ((own[subject] - typical).abs().mean() for own in (first, second))
            odd = pair.scans if after > before else pair.baseline
            assert odd is not None
            yield from odd["scan"][odd[SUBJECT] == subject]


def retest_outliers(outcomes: pd.DataFrame, leading: str | None) -> list[str]:
    """The outlying scans of each tracer's best outcome that has enough pairs to tell."""
    rows = outcomes[outcomes["n"] >= limits.FEWEST_PEERS].to_dict("records")
    rows.sort(key=lambda row: not row["seg"].endswith(MERGED))
    rows.sort(key=lambda row: measures.rank(row["model"], row["measure"], leading))
    best = {row["tracer"]: row["outlying_scans"] for row in reversed(rows)}
    return " ".join(best.values()).split()


def compare_models(regional: pd.DataFrame) -> pd.DataFrame:
    """How often each compartment model has a region's lowest AIC, and is identifiable there.

    Only these models say whether they are identifiable, and only they share their frames' weights.
    A fit that failed is neither the best nor identifiable.
    """
    fit = ["scan", "seg", "pvc", "region"]
    rows = regional[regional["model"].isin(regional["model"][regional["identifiable"].notna()])]
    rows = brain_rows(rows).drop_duplicates([*fit, "model"])
    rivals = rows.groupby([*fit, "t_star", "t_end"])["aic"]
    best = (rows["aic"] == rivals.transform("min")).where(rivals.transform("size") > 1)
    rows = rows.assign(best=best.astype(float), identifiable=rows["identifiable"].fillna(0))
    groups = rows.groupby(["tracer", "seg", "pvc", "model", "region"], as_index=False, sort=False)
    return groups.agg(
        scans=("scan", "count"), lowest_aic=("best", "mean"), identifiable=("identifiable", "mean")
    )


def _with_keys(table: pd.DataFrame, regional: pd.DataFrame) -> pd.DataFrame:
    """A table with the keys of each row's analysis, by analysis, session and group."""
    table = in_cell_order(table).sort_values("analysis", kind="stable")
    return regional.drop_duplicates("analysis")[HEAD].merge(table, on="analysis", how="right")


_FIT = ["scan", "seg", "pvc", "model", "measure", "region"]


def stability(paths: Sequence[Path], regional: pd.DataFrame, varied: str) -> pd.DataFrame:
    """How each outcome would change if the scans were shorter, or were fitted from another t*.

    ``varied`` is the column of the scans' tables in which the refits differ: scan_end or t_star.
    """
    if not paths:
        return pd.DataFrame()
    whole = brain_rows(regional)[[*_FIT, "analysis", "participant_id", "session", "value"]]
    rows = pd.concat(_read_refits(path, varied) for path in paths).merge(whole, on=_FIT)
    rows = rows[rows["value"] != 0]  # the reference region's own BP_ND
    times = rows[varied]
    if varied == "scan_end":  # scans of one analysis end within minutes, and count as equally long
        full = rows.groupby(["analysis", "scan"])[varied].transform("max")
        times = times.where(times < full, full.groupby(rows["analysis"]).transform("median"))
    rows = rows.assign(
        **{varied: (times / 60).round() * 60},
        difference=rows["refitted"] - rows["value"],
        percent=100 * (rows["refitted"] - rows["value"]) / rows["value"].abs(),
    ).sort_values(varied, kind="stable")
    keys = ["analysis", "session", varied, "region"]
    subjects = rows.groupby([*keys, "participant_id"], sort=False)[["difference", "percent"]].mean()
    table = subjects.groupby(keys, sort=False).agg(
        n=("difference", "count"),
        difference=("difference", "mean"),
        percent_change=("percent", "mean"),
        percent_sd=("percent", "std"),
    )
    return _with_keys(table.reset_index(), regional)


def _read_refits(path: Path, varied: str) -> pd.DataFrame:
    entities = names.entities(path)
    pvc = pvc_label(entities.get("pvc"))
    where = {"scan": ScanName.of(path).stem, "seg": entities["seg"], "pvc": pvc}
    table = read_refits(path, varied).rename(columns={"name": "region", "value": "refitted"})
    return table.assign(**where)
