"""The leading outcome as a paper prints it: rounded, with a row for each composite region."""

from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.dataset.writing.writer import column
from petsubspace.group.factors import level_name
from petsubspace.group.tables import write_group_table
from petsubspace.reports.cohort.contents import TESTS, Contents, View

TABLE = "table.tsv"
_MINUS = "\u2212"  # a spreadsheet would take text that begins with a hyphen for a formula


def paper_tables(contents: Contents) -> list[tuple[View, pd.DataFrame]]:
    """A table for each analysis of a tracer's leading outcome, whose index holds the regions.

    It has all of that analysis's tests side by side, or without any its means.
    """
    tested, tables = [view for name in TESTS for view in contents.views(name)], {}
    best: dict[str, View] = {}
    for view in contents.tests() or contents.featured("summary"):
        if view.outcome != best.setdefault(view.keys["tracer"], view).outcome:
            continue
        columns: dict[str, pd.Series] = {}
        own = [each for each in tested if each.keys["analysis"] == view.keys["analysis"]]
        for each in own:
            for heading, cells in _means(each).items():
                # Tests share a level's column, unless they have other subjects at that level.
                same = columns.get(heading, cells).equals(cells)
                columns[heading if same else f"{heading}, for {each.asks}"] = cells
        for each in own:
            columns |= _effects(each, f", {each.asks}" if len(own) > 1 else "")
        for cell, rows in () if own else view.cells.items():
            columns |= _mean_and_sd(rows, cell or "All")
        tables[view.keys["analysis"]] = view, pd.DataFrame(columns, view.rows["region"].unique())
    return list(tables.values())


def write_paper_table(path: Path, tables: list[tuple[View, pd.DataFrame]]) -> None:
    """Write the tables one below the other, and the JSON dictionary of their columns."""
    keys = [(view.title, view.unit or "1") for view, _ in tables]
    table = pd.concat([own for _, own in tables], keys=keys, names=["outcome", "unit", "region"])
    table = table.reset_index()
    write_group_table(path, table, {name: column(name) for name in table})


def _means(view: View) -> dict[str, pd.Series]:
    keys, columns = view.keys, dict[str, pd.Series]()
    where = f", session {view.occasion}" if view.occasion else ""
    if keys.get("session_a"):
        where = f", change from {keys['session_a']} to {keys['session_b']}"
    for level, ending in zip(view.levels, ("_a", "_b"), strict=False):
        columns |= _mean_and_sd(view.rows, level_name(keys["factor"], level) + where, ending)
    return _mean_and_sd(view.rows, f"All{where}") if view.table == "slopes" else columns


def _mean_and_sd(rows: pd.DataFrame, title: str, ending: str = "") -> dict[str, pd.Series]:
    rows = rows.set_index("region")
    mean, sd, count = (rows[name + ending] for name in ("mean", "sd", "n"))
    cells = _rounded(sd.fillna(mean / 10), mean, sd)
    # A region that some subjects lack says so.
    fewer = count.map(", n = {:.0f}".format).where(count < count.max(), "")
    return {f"{title} (n = {count.max():.0f}), mean (SD)": cells + fewer}


def _effects(view: View, ending: str) -> dict[str, pd.Series]:
    rows, columns = view.rows.set_index("region"), {}
    title = f"Slope on {view.keys['factor']}" if view.table == "slopes" else "Difference"
    effects = {title: ["slope" if "slope" in rows else "difference", "ci_low", "ci_high"]}
    if view.in_percent:
        effects["Change in %"] = ["percent_change", "percent_low", "percent_high"]
    for title, own in effects.items():
        if own[0] in rows:
            effect, low, high = (rows[name] for name in own)
            cells = _rounded((high - effect).fillna(effect), effect, low, high)
            columns[f"{title} (95% CI){ending}"] = cells
    p = rows["p_fdr"].map("{:.3f}".format, "ignore")
    return columns | {f"p (FDR){ending}": p.mask(rows["p_fdr"] < 0.001, "<0.001")}


def _rounded(spread: pd.Series, value: pd.Series, *bracketed: pd.Series) -> pd.Series:
    """As "1.23 (0.45)" or "1.23 (0.78 to 1.68)", with the decimals that give two digits of the
    median region's ``spread``.
    """
    typical = spread[spread.abs() > 0].abs().median()
    decimals = max(1 - int(np.floor(np.log10(typical))), 0) if typical > 0 else 2
    first, *more = (
        own.map(lambda x: f"{x:z.{decimals}f}".replace("-", _MINUS)) for own in (value, *bracketed)
    )
    whole = first + " (" + pd.concat(more, axis=1).agg(" to ".join, axis=1) + ")"
    return whole.where(bracketed[0].notna(), first).where(value.notna())
