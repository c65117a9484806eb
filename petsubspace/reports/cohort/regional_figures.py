"""Figures of regional values: summaries, contrasts, test-retest, occupancy and stability."""

from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from petsubspace.arrays import Floats
from petsubspace.group.factors import SESSION
from petsubspace.group.occupancy import LASSEN
from petsubspace.group.significant_clusters import ALPHA
from petsubspace.reports import plotting, wording
from petsubspace.reports.cohort.contents import View
from petsubspace.reports.plotting import BLUE, CYCLE, GREY, RED, RULE, shortened

MOST_REGIONS, MOST_PANELS, MOST_SUBJECTS = 40, 12, 50
_MOST_DOTS, _NORMAL_REACH = 1500, 1.96
_ROW, _MARGINS = 17, 76  # pixels
_SYMBOLS = list(product("os^", CYCLE))
_VARIED = {"stability": ("scan_end", "Length of the scan (min)"), "tstar": ("t_star", "t* (min)")}
_BAND = np.array([0.1, 0.5, 0.9])


@plotting.as_svg
def summary(view: View) -> Figure:
    sessions = list(view.rows.groupby(SESSION, sort=False))[: len(CYCLE)]
    figure, (axes,), y = _by_region(view.rows, 1, max(_ROW, 7 * len(sessions)))
    for at, (session, own) in enumerate(sessions):
        place = own["region"].map(y) + 0.7 * ((at + 0.5) / len(sessions) - 0.5)
        label = f"{session or 'all'} (n = {own['n'].max():.0f})"
        values = own["mean"].to_numpy()[:, None] + np.outer(own["sd"].fillna(0), [0, -1, 1])
        _intervals(axes, place, values, CYCLE[at], label)
    axes.set(xlabel=view.axis)
    return figure


@plotting.as_svg
def contrast(view: View, values: pd.DataFrame) -> Figure:
    """The subjects' values beside their difference, for the regions with the lowest p."""
    rows = view.rows.sort_values("p", kind="stable").head(MOST_REGIONS).sort_index()
    figure, (left, right), y = _by_region(rows, 2, 24)
    paired = view.keys["test"] == "paired"
    values = values[values.index.isin(y, "region")].dropna(how="any" if paired else "all")
    values = values.groupby(["region", values.iloc[:, 0].isna()]).head(MOST_SUBJECTS)
    places = values.index.get_level_values("region").map(y).to_numpy(float)[:, None] + [-0.22, 0.22]
    if paired:
        joins = LineCollection(list(np.dstack([values, places])), colors=GREY, linewidths=0.5)
        left.add_collection(joins)
    for level, place in zip(view.levels, places.T, strict=True):
        left.plot(values[level], place, "o", markersize=3, label=f" {level}")  # _ first hides it
    left.set(xlabel=view.axis)

    names, label = ["difference", "ci_low", "ci_high"], f"Difference in {view.axis}"
    if view.in_percent:
        names = ["percent_change", "percent_low", "percent_high"]
        label = f"Change from {shortened(view.levels[0])} (%)"
    rest = "not significant" if rows["p"].notna().any() else "not tested"
    for found, own in rows.groupby(rows["p_fdr"] < ALPHA):
        colour, key = (RED, "FDR under 5%") if found else (GREY, rest)
        _intervals(right, own["region"].map(y), own[names].to_numpy(), colour, key)
    right.axvline(0, **RULE)
    right.set(xlabel=label)
    return figure


@plotting.as_svg
def retest(view: View) -> Figure:
    rows = view.rows.dropna(subset="absolute_difference")
    figure, (spread, icc), y = _by_region(rows, 2)
    name, label = "variability", "Variability (%)"
    if not view.in_percent:
        name, label = "absolute_difference", f"Mean absolute difference in {view.axis}"
    place = rows["region"].map(y)
    spread.hlines(place, 0, rows[name], BLUE, linewidth=8)
    _intervals(icc, place, rows[["icc", "icc_low", "icc_high"]].to_numpy(), BLUE)
    if "icc_without_outliers" in rows:
        for axes, column in ((spread, name), (icc, "icc")):
            without = rows[f"{column}_without_outliers"]
            axes.plot(without, place, "D", color=RED, label="without the flagged subjects")
    spread.set(xlabel=label, xlim=(0, None))
    icc.set(xlabel="ICC, with its 95% interval", xlim=(-1.05, 1.05))
    icc.axvline(0, **RULE)
    return figure


@plotting.as_svg
def retest_pairs(view: View, values: pd.DataFrame, flagged: pd.Series) -> Figure:
    figure, axes = plotting.panels(2, height=340)
    values = values.dropna()
    values = values[(values != 0).any(axis=1)]  # the reference region's own BP_ND
    subjects = values.index.get_level_values("participant_id")
    values.index = pd.Index(np.where(subjects.isin(flagged), subjects, ""))
    agreement_panels(axes, values, view.axis, view.in_percent)
    return figure


def agreement_panels(
    axes: list[Axes], values: pd.DataFrame, title: str, percent: bool = True
) -> None:
    """A scatter plot and a Bland-Altman plot of two columns.

    The index gives the label of each dot that is to stand out, and is empty for the rest.
    """
    (first, second), (x, y) = map(shortened, values), values.to_numpy().T
    mean = (x + y) / 2
    change, unit, digits = (100 * (y - x) / abs(mean), "%", 1) if percent else (y - x, "", 3)
    dots = pd.DataFrame({"x": x, "y": y, "mean": mean, "change": change}, values.index)
    for mark, own in dots.sample(min(len(x), _MOST_DOTS), random_state=0).groupby(level=0):
        style = {"markersize": 4, "label": mark} if mark else {"markersize": 3, "color": GREY}
        axes[0].plot(own["x"], own["y"], "o", **style)
        axes[1].plot(own["mean"], own["change"], "o", **style)
    axes[0].plot([x.min(), x.max()], [x.min(), x.max()], **RULE)
    axes[0].set(title=title, xlabel=first, ylabel=second)

    bias, reach = dots["change"].mean(), _NORMAL_REACH * np.nan_to_num(dots["change"].std())
    axes[1].axhline(bias, color=GREY, linewidth=1)
    axes[1].axhline(bias - reach, **RULE)
    axes[1].axhline(bias + reach, **RULE)
    title = f"Mean difference {bias:z.{digits}f}{unit}, 95% limits ±{reach:.{digits}f}{unit}"
    axes[1].set(title=title, xlabel="Mean of the two")
    axes[1].set(ylabel=f"{second} minus {first}{' (%)' * percent}")


@plotting.as_svg
def lassen(view: View, points: pd.DataFrame) -> Figure:
    """A panel for each subject, all on the same axes, with a symbol for each region."""
    rows = view.rows.head(MOST_PANELS)
    points = points.assign(fall=points["value_a"] - points["value_b"])
    ranked = points.groupby("region")["value_a"].mean().sort_values(ascending=False).index
    named = ranked[np.unique(np.linspace(0, len(ranked) - 1, len(_SYMBOLS)).round().astype(int))]
    columns = min(len(rows), 3 if len(rows) < 10 else 4)
    figure, panels = plotting.panels(len(rows), columns, width=min(600 * columns, 1000), height=250)
    name, (base, drug) = wording.measure(view.keys["measure"]), map(shortened, view.levels)
    for axes, (_, row) in zip(panels, rows.iterrows(), strict=True):
        own = points[points["participant_id"] == row["participant_id"]].set_index("region")
        own, share = own[["value_a", "fall"]], "no fit"
        rest = own.drop(named, errors="ignore").head(_MOST_DOTS // MOST_PANELS)
        axes.plot(*rest.to_numpy().T, ".", color=GREY)
        for (region, point), (marker, colour) in zip(
            own.reindex(named).iterrows(), _SYMBOLS, strict=False
        ):
            axes.plot(*point, marker, color=colour, markersize=5, label=f" {region}")
        if np.isfinite(row["occupancy"]):
            x, y = (row["VND"], 0.0) if row["method"] == LASSEN else (0.0, 0.0)
            x, y = own.mean() if np.isnan(x) else (x, y)
            ends, share = (
                np.array([min(own["value_a"].min(), x), own["value_a"].max()]),
                f"{row['occupancy']:.0%}",
            )
            axes.plot(ends, y + row["occupancy"] * (ends - x), color=GREY)
        axes.axhline(0, **RULE)
        axes.set(title=f"{shortened(row['participant_id'], 20)}: {share}")
        axes.set(xlabel=f"{name}, {base}", ylabel=f"{base} minus {drug}")
    corners = np.array([axes.axis() for axes in panels])
    for axes in panels:
        axes.axis(np.where([True, False] * 2, corners.min(0), corners.max(0)))
    return figure


@plotting.as_svg
def stability(views: list[View]) -> Figure:
    """A panel for each view, whose table varies either the scan's length or t*."""
    columns = min(len(views), 2)
    figure, panels = plotting.panels(len(views), columns, width=500 * columns)
    colours = dict(zip(pd.concat(view.rows[SESSION] for view in views).unique(), cycle(CYCLE)))
    for axes, view in zip(panels, views, strict=True):
        varied, across = _VARIED[view.table]
        for session, rows in list(view.rows.groupby(SESSION, sort=False))[: len(CYCLE)]:
            spread = rows.groupby(varied)[view.change[0]].quantile(_BAND).unstack()
            minutes, (low, middle, high) = spread.index / 60, spread.to_numpy().T
            axes.fill_between(minutes, low, high, color=colours[session], alpha=0.15, linewidth=0)
            axes.plot(minutes, middle, "o-", color=colours[session], label=session)
        axes.axhline(0, **RULE)
        axes.set(title=shortened(view.title, 58), xlabel=across)
        axes.set(ylabel="Change (%)" if view.in_percent else "Difference")
    return figure


def _by_region(
    rows: pd.DataFrame, count: int, row: float = _ROW
) -> tuple[Figure, list[Axes], dict[str, int]]:
    """Panels side by side that list the first regions, and each region's place in them."""
    regions = rows["region"].unique()[:MOST_REGIONS]
    names = [shortened(region) for region in regions]
    left = 30 + plotting.LETTER * max(map(len, names), default=0)
    figure, panels = plotting.panels(
        count,
        width=1000 if count > 1 else 720,
        height=_MARGINS + row * max(len(names), 1),
        left=left,
    )
    for axes in panels:
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
    return figure, panels, {region: at for at, region in enumerate(regions)}


def _intervals(axes: Axes, y: pd.Series, values: Floats, colour: str, label: str = "") -> None:
    """``values`` (n, 3) are each estimate with the two ends of its interval."""
    axes.hlines(y, values[:, 1], values[:, 2], colour)
    axes.plot(values[:, 0], y, "o", color=colour, label=label)
