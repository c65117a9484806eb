"""The figures of the cohort's page: regional values, agreement with blood, and maps."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from petsubspace.arrays import Floats
from petsubspace.dataset.images import read_grid, read_volume
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID, load_template
from petsubspace.dataset.names import ScanName
from petsubspace.group.agreement import estimated_and_measured
from petsubspace.group.factors import ALPHA, SESSION
from petsubspace.group.occupancy import LASSEN
from petsubspace.kinetics.fit import COVERAGE_Z
from petsubspace.reports import plotting, wording
from petsubspace.reports.cohort.contents import View
from petsubspace.reports.image_figures import greys
from petsubspace.reports.montage import Planes, Row, Shades, montage, row
from petsubspace.reports.plotting import BLACK, BLUE, CYCLE, GREY, ORANGE, RED, RULE, shortened
from petsubspace.reports.wording import counted

MOST_REGIONS, MOST_PANELS, MOST_SUBJECTS = 40, 12, 50
_MOST_DOTS = 1500
_ROW, _MARGINS = 17, 76  # pixels
_SYMBOLS = list(product("os^", CYCLE))
_VARIED = {"stability": ("scan_end", "Length of the scan (min)"), "tstar": ("t_star", "t* (min)")}
_BAND = np.array([0.1, 0.5, 0.9])


@plotting.as_svg
def summary(view: View) -> Figure:
    """Each region's mean and SD, by session and group."""
    cells = list(view.cells.items())[: len(CYCLE)]
    figure, (axes,), y = _by_region(view.rows, 1, max(_ROW, 7 * len(cells)))
    for at, (cell, own) in enumerate(cells):
        place = own["region"].map(y) + 0.7 * ((at + 0.5) / len(cells) - 0.5)
        label = f"{cell or 'all'} (n = {own['n'].max():.0f})"
        values = own["mean"].to_numpy()[:, None] + np.outer(own["sd"].fillna(0), [0, -1, 1])
        _intervals(axes, place, values, CYCLE[at], label)
    axes.set(xlabel=view.axis)
    return figure


@plotting.as_svg
def test(view: View) -> Figure:
    """The subjects' values beside the effect, for the regions with the lowest p."""
    rows = view.rows.sort_values("p", kind="stable").head(MOST_REGIONS).sort_index()
    levels = None if view.table == "slopes" else view.by_level()
    height = 24 if levels is None else 12 * max(levels.shape[1], 2)
    figure, (left, right), y = _by_region(rows, 2, height)
    names, label = [view.change[0], "ci_low", "ci_high"], f"Difference in {view.axis}"
    if levels is None:
        _scatter(left, view)
        label = f"Slope of {view.axis} per unit of {shortened(view.keys['factor'])}"
    else:
        _dots(left, view, levels[levels.index.isin(y, "region")], y)
    if view.table == "omnibus":
        names, label = ["F"] * 3, "Welch's F"
    elif view.in_percent:
        names = ["percent_change", "percent_low", "percent_high"]
        label = f"Change from {shortened(view.levels[0])} (%)"
    rest = "not significant" if rows["p"].notna().any() else "not tested"
    for found, own in rows.groupby(rows["p_fdr"] < ALPHA):
        colour, key = (RED, "FDR under 5%") if found else (GREY, rest)
        _intervals(right, own["region"].map(y), own[names].to_numpy(), colour, key)
    right.axvline(0, **RULE)
    right.set(xlabel=label)
    return figure


def _dots(axes: Axes, view: View, values: pd.DataFrame, y: dict[str, int]) -> None:
    """Each subject's value in each region's row, by level."""
    paired = view.keys["test"] == "paired"
    values = values.dropna(how="any" if paired else "all")
    values = values.groupby(["region", values.notna().idxmax(axis=1)]).head(MOST_SUBJECTS)
    offsets = np.linspace(-0.24, 0.24, values.shape[1])
    places = values.index.get_level_values("region").map(y).to_numpy(float)[:, None] + offsets
    if paired:
        joins = LineCollection(list(np.dstack([values, places])), colors=GREY, linewidths=0.5)
        axes.add_collection(joins)
    for level, place in zip(values, places.T, strict=True):
        axes.plot(values[level], place, "o", markersize=3, label=f" {level}")  # _ first hides it
    axes.set(xlabel=f"Change in {view.axis}" if view.keys.get("session_a") else view.axis)


def _scatter(axes: Axes, view: View) -> None:
    """Each subject's value against its quantity, in the region with the lowest p."""
    fit, scans = view.rows.sort_values("p").iloc[0], view.scans()
    own = scans[scans["region"] == fit["region"]].dropna(subset=["quantity", "value"])
    x, y = own.groupby("participant_id")[["quantity", "value"]].mean().to_numpy().T
    axes.clear()
    axes.plot(x, y, "o")
    axes.plot(np.sort(x), y.mean() + fit["slope"] * (np.sort(x) - x.mean()), color=BLACK)
    axes.set(title=shortened(fit["region"]), xlabel=shortened(fit["factor"]), ylabel=view.axis)


@plotting.as_svg
def models(rows: pd.DataFrame) -> Figure:
    """How often each model has a region's lowest AIC, and how often it is identifiable there."""
    count = rows["model"].nunique()
    figure, panels, y = _by_region(rows, 2, max(_ROW, 9 * count))
    labels = {"lowest_aic": "Has the lowest AIC", "identifiable": "Is identifiable"}
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        for at, (model, own) in enumerate(rows[rows["region"].isin(y)].groupby("model")):
            place = own["region"].map(y) + 0.8 * ((at + 0.5) / count - 0.5)
            axes.barh(place, 100 * own[name], 0.8 / count, label=model)
        axes.set(xlabel=f"{label} (% of scans)", xlim=(0, 100))
    return figure


@plotting.as_svg
def retest(view: View) -> Figure:
    """Each region's variability and ICC."""
    rows = view.rows.dropna(subset="absolute_difference")
    figure, (spread, icc), y = _by_region(rows, 2)
    name, label = "variability", "Variability (%)"
    if not view.in_percent:
        name, label = "absolute_difference", f"Mean absolute difference in {view.axis}"
    place = rows["region"].map(y)
    spread.hlines(place, 0, rows[name], BLUE, linewidth=8)
    _intervals(icc, place, rows[["icc", "icc_low", "icc_high"]].to_numpy(), BLUE)
    spread.set(xlabel=label, xlim=(0, None))
    icc.set(xlabel="ICC, with its 95% interval", xlim=(-1.05, 1.05))
    icc.axvline(0, **RULE)
    return figure


@plotting.as_svg
def retest_pairs(view: View) -> Figure:
    """The two sessions against each other, with the subjects of flagged scans in colour."""
    figure, axes = plotting.panels(2, height=340)
    values = view.by_level().dropna()
    values = values[(values != 0).any(axis=1)]  # the reference region's own BP_ND
    subjects = values.index.get_level_values("participant_id")
    marked = subjects.isin([ScanName(scan).subject for scan in view.flagged()])
    values.index = pd.Index(np.where(marked, subjects, ""))
    _agreement_panels(axes, values, view.axis, view.in_percent)
    return figure


def _agreement_panels(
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

    bias, reach = dots["change"].mean(), COVERAGE_Z * np.nan_to_num(dots["change"].std())
    axes[1].axhline(bias, color=GREY, linewidth=1)
    axes[1].axhline(bias - reach, **RULE)
    axes[1].axhline(bias + reach, **RULE)
    title = f"Mean difference {bias:z.{digits}f}{unit}, 95% limits ±{reach:.{digits}f}{unit}"
    axes[1].set(title=title, xlabel="Mean of the two")
    axes[1].set(ylabel=f"{second} minus {first}{' (%)' if percent else ''}")


@plotting.as_svg
def lassen(view: View, points: pd.DataFrame) -> Figure:
    """A panel for each subject, all on the same axes, with a symbol for each region."""
    rows = view.rows.head(MOST_PANELS)
    points = points.assign(fall=points["value_a"] - points["value_b"])
    ranked = points.groupby("region")["value_a"].mean().sort_values(ascending=False).index
    named = ranked[np.unique(np.linspace(0, len(ranked) - 1, len(_SYMBOLS)).round().astype(int))]
    columns = min(len(rows), 3 if len(rows) < 10 else 4)
    width = min(600 * columns, 1000)
    figure, panels = plotting.panels(len(rows), columns, width=width, shared=True)
    name, (base, drug) = wording.measure(view.keys["measure"]), map(shortened, view.levels)
    for axes, (_, fit) in zip(panels, rows.iterrows(), strict=True):
        own = points[points["participant_id"] == fit["participant_id"]].set_index("region")
        own, share = own[["value_a", "fall"]], "no fit"
        rest = own.drop(named, errors="ignore").head(_MOST_DOTS // MOST_PANELS)
        axes.plot(*rest.to_numpy().T, ".", color=GREY)
        for region, (marker, colour) in zip(named, _SYMBOLS, strict=False):
            if region in own.index:
                axes.plot(*own.loc[region], marker, color=colour, ms=5, label=f" {region}")
        if np.isfinite(fit["occupancy"]):
            x, y = (fit["VND"], 0.0) if fit["method"] == LASSEN else (0.0, 0.0)
            x, y = own.mean() if np.isnan(x) else (x, y)
            ends = np.array([min(own["value_a"].min(), x), own["value_a"].max()])
            share = f"{fit['occupancy']:.0%}"
            axes.plot(ends, y + fit["occupancy"] * (ends - x), color=GREY)
        axes.axhline(0, **RULE)
        axes.set(title=f"{shortened(fit['participant_id'], 20)}: {share}")
        axes.set(xlabel=f"{name}, {base}", ylabel=f"{base} minus {drug}")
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
    width, height = 1000 if count > 1 else 720, _MARGINS + row * max(len(names), 1)
    figure, panels = plotting.panels(count, width=width, height=height)
    for axes in panels:
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
    return figure, panels, {region: at for at, region in enumerate(regions)}


def _intervals(axes: Axes, y: pd.Series, values: Floats, colour: str, label: str = "") -> None:
    """``values`` (n, 3) are each estimate with the two ends of its interval."""
    axes.hlines(y, values[:, 1], values[:, 2], colour)
    axes.plot(values[:, 0], y, "o", color=colour, label=label)


METHODS = {
    "Model": "Input model",
    "Population": "Others' mean plasma",
    "Dose": "The dose",
    "Image": "The image's vessels",
    "Samples": "Three late samples",
    "ImageAndSamples": "Vessels and samples",
}
_ERRORS = {
    "CalibrationError": "By the source of the absolute scale",
    "VolumeError": "With three late samples",
    "ShapeError": "From the input's shape, without samples",
}


@plotting.as_svg
def agreement(pairs: pd.DataFrame) -> Figure:
    """Each blood-free measure against that from blood, and their Bland-Altman plot."""
    name, unit = ("V_T", "mL/cm³") if pairs["vt_relative"].notna().any() else ("Ki", "mL/cm³/min")
    relative, _ = estimated_and_measured(pairs, "relative")
    compared = {f"Relative {name}": (pairs["blood_relative"], relative)}
    ours, bloods = estimated_and_measured(pairs, "calibrated")
    if (known := ours.notna()).any():
        compared[f"{name} ({unit})"] = bloods[known], ours[known]
    figure, axes = plotting.panels(2 * len(compared), 2, height=300)
    for at, (name, values) in enumerate(compared.items()):
        both = pd.DataFrame(np.transpose(values), [""] * len(values[0]), ["Measured", "Estimated"])
        _agreement_panels(axes[2 * at :], both, f"{name}, by input")
    return figure


@plotting.as_svg
def input_model(model: Mapping[str, Any]) -> Figure:
    """Each scan's error when its subject was left out, beside those of simpler inputs."""
    validation, outcome = model["LeaveOneOut"], wording.measure(model.get("Outcome", "VT"))
    kinds = {title: validation[key] for key, title in _ERRORS.items() if validation.get(key)}
    figure, panels = plotting.panels(len(kinds), 2, height=170)
    for axes, (title, errors) in zip(panels, kinds.items(), strict=True):
        for y, values in enumerate(errors.values()):
            percent = 100 * np.array(values, float)
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(percent))
            axes.plot(percent, y + spread, "o", color=BLUE, alpha=0.7, label="a scan")
            axes.vlines(np.nanmean(percent), y - 0.35, y + 0.35, BLACK, label="mean")
        names = [METHODS.get(key, key) for key in errors]
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        axes.set(title=title, xlabel=f"Error of the whole brain's {outcome} (%)", xlim=(0, None))
    return figure


MOST_MEANS, _SCANS_IN_ROW = 6, 4


def mean_maps(view: View) -> str:
    """The mean of each session and group on one scale, and the SD if there is only one."""
    paths = {}
    for cell, own in list(view.cells.items())[:MOST_MEANS]:
        title = f"Mean of {counted(own['n'].item(), 'subject')}{f', {cell}' if cell else ''}"
        paths[title] = view.contents.files[f"{own['stem'].item()}_mean.nii.gz"]
    means = {title: read_volume(path) for title, path in paths.items()}
    values = np.array(list(means.values()))
    planes = Planes.through_head(np.isfinite(values).any(0), read_grid(next(iter(paths.values()))))
    shades = Shades.of_map(values, view.unit)
    rows = [row(title, planes, mean, shades) for title, mean in means.items()]
    if len(paths) == 1 and view.keys["n"] > 1:
        sd = read_volume(view.contents.files[f"{view.keys['stem']}_sd.nii.gz"])
        rows.append(row("SD over subjects", planes, sd, Shades.of_map(sd, view.unit)))
    return montage(rows)


def voxelwise(view: View) -> str:
    """The effect and t, with the significant voxels outlined, and cut through the peak."""
    stem = f"maps/{view.keys['maps']}"
    paths = [view.contents.files[f"{stem}_{name}.nii.gz"] for name in ("effect", "tmod", "pfwe")]
    (effect, t, p), grid = map(read_volume, paths), read_grid(paths[0])
    planes, significant = Planes.through_head(np.isfinite(t), grid), p <= np.float32(ALPHA)
    if significant.any():
        upright = planes.upright(np.abs(t))
        peak = np.unravel_index(np.nanargmax(upright), upright.shape)
        through = tuple((axis, int(index)) for axis, index in enumerate(peak))
        planes = replace(planes, cuts=(*through, planes.cuts[2], planes.cuts[-1]))
    # Black just outside and white just inside, so that one of them shows on any colour.
    rows, outlines = [], [(4.0 * significant, BLACK), (0.65 * significant, "white")]
    for title, volume, unit in (
        (f"Effect: {shortened(view.asks, 100)}", effect, view.unit),
        ("The t statistic that was tested", t, ""),
    ):
        reach = float(np.nanpercentile(np.abs(volume), 99.8))
        shades = Shades("RdBu_r", -reach, reach, unit)
        rows.append(row(title, planes, volume, shades, outlines))
    return montage(rows)


def registrations(quality: pd.Series, petrefs: Mapping[str, Path]) -> str:
    """Two planes of each scan in the template's space, under the outline of the template's brain.

    Both arguments are keyed by scan; ``quality`` gives the order.
    """
    brain, pictures = load_template().t1w[::2, ::2, ::2] > 0, []
    planes = Planes.through_head(brain, TEMPLATE_GRID)
    planes = replace(planes, cuts=(planes.cuts[0], planes.cuts[3]))
    for scan, value in quality.items():
        image = read_volume(petrefs[str(scan)])
        side, top = row("", planes, image, greys(image, brain), [(brain, ORANGE)]).pictures
        side.caption = " ".join(ScanName(str(scan)).entities.values())
        top.caption = f"quality {value:.2f}"
        pictures += [replace(side, sides=""), replace(top, sides="")]
    step = 2 * _SCANS_IN_ROW
    return montage([Row("", pictures[at : at + step]) for at in range(0, len(pictures), step)])
