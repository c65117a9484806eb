"""Summaries, contrasts and stability of regional values, one analysis at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.arrays import Floats
from petsubspace.dataset import names
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.text import numbers, read_table
from petsubspace.group import measures
from petsubspace.group.analyses import REGIONAL_KEYS
from petsubspace.group.cohort import brain_rows, pvc_label
from petsubspace.group.factors import Comparison, Factor, in_order
from petsubspace.group.stats import descriptive

HEAD = ["analysis", *REGIONAL_KEYS]


@dataclass(frozen=True, eq=False)
class Analysis:
    """The rows of one analysis in regions.tsv, for regions that are brain."""

    rows: pd.DataFrame

    @classmethod
    def each(cls, regional: pd.DataFrame) -> Iterator["Analysis"]:
        return (cls(rows) for _, rows in brain_rows(regional).groupby("analysis"))

    @cached_property
    def keys(self) -> dict[str, str]:
        return self.rows.iloc[0][HEAD].to_dict()

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A row for each scan."""
        return self.rows.drop_duplicates("scan")

    @cached_property
    def regions(self) -> pd.Index:
        return pd.Index(self.rows["region"].unique())

    def samples(self, pair: Comparison, column: str = "value") -> tuple[Floats, Floats]:
        """(regions, subjects) at each level, in the design's order: each subject's mean."""
        by_scan = self.rows.groupby(["scan", "region"])[column].mean().unstack()[self.regions]
        first, second = (
            by_scan.loc[fits["scan"]].groupby(fits["participant_id"].to_numpy(), sort=False).mean()
            for fits in (pair.first, pair.second)
        )
        if pair.paired:
            first, second = first.loc[pair.subjects], second.loc[pair.subjects]
        return first.to_numpy(float).T, second.to_numpy(float).T

    def points(self, pair: Comparison) -> pd.DataFrame:
        """A row for each subject and region, with its value in each of two sessions."""
        first, second = (values.T.ravel() for values in self.samples(pair))
        index = pd.MultiIndex.from_product([pair.subjects, self.regions])
        where = index.to_frame(False, ["participant_id", "region"]).to_dict("series")
        return pd.DataFrame(
            {"analysis": self.keys["analysis"], **where, "value_a": first, "value_b": second}
        )


def summarise(regional: pd.DataFrame) -> pd.DataFrame:
    """Each region's mean and spread over subjects, by session, since one may be a drug scan."""
    keys = ["analysis", "session", "region"]
    subjects = brain_rows(regional).groupby([*keys, "participant_id"], sort=False)["value"].mean()
    summary = subjects.groupby(keys, sort=False).agg(
        n="count", mean="mean", sd="std", median="median", min="min", max="max"
    )
    return _with_keys(summary.reset_index(), regional)


def contrasts(regional: pd.DataFrame, factor: Factor) -> pd.DataFrame:
    """Test each region for a difference between every two levels of a factor.

    Sessions are paired within subjects, and groups are compared within sessions.
    """
    tables = []
    for analysis in Analysis.each(factor.with_occasions(regional)):
        caveat = measures.caveat(analysis.keys["model"], analysis.keys["measure"])
        for pair in factor.comparisons(analysis.fits):
            head = analysis.keys | factor.describe(pair) | {"region": analysis.regions}
            found = descriptive.contrast(*analysis.samples(pair), pair.design)
            tables.append(pd.DataFrame(head | found | {"caveat": caveat}))
            if factor.holds_level(pair) and factor.covariates and np.isnan(found["p"]).all():
                factor.remark(
                    f"Some contrasts of {pair} have no p: there are too few subjects for the "
                    "covariates, or these tell the groups apart."
                )
    table = pd.concat(tables).query("n_a > 0 and n_b > 0") if tables else pd.DataFrame()
    if table.empty and len(regional):
        factor.remark(f"No two levels of {factor.name} can be compared.")
    return table


def _with_keys(table: pd.DataFrame, regional: pd.DataFrame) -> pd.DataFrame:
    """A table with the keys of each row's analysis, in the order of analyses and sessions."""
    place = {session: at for at, session in enumerate(in_order(table["session"].unique()))}
    table = table.assign(place=table["session"].map(place))
    table = table.sort_values(["analysis", "place"], kind="stable").drop(columns="place")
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
    table = read_table(path, ("model", "measure", "name", varied, "value"))
    entities = names.entities(path)
    times, values = np.transpose(numbers(table, [varied, "value"], path))
    where = {
        "scan": ScanName.of(path).stem,
        "seg": entities["seg"],
        "pvc": pvc_label(entities.get("pvc")),
    }
    what = {"model": table["model"], "measure": table["measure"], "region": table["name"]}
    return pd.DataFrame({**where, **what, varied: times, "refitted": values})
