"""Figures of regional fits: curves with their residuals, graphical plots, and time stability."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.group import measures
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Input, Model, TabulatedInput
from petsubspace.kinetics.models.registry import above_zero
from petsubspace.kinetics.models.shared.arterial_input import ArterialInput
from petsubspace.kinetics.stability import Stability
from petsubspace.reports import curve_figures, plotting, wording
from petsubspace.reports.plotting import BLACK, CYCLE, GREY, SHADE

_COLUMNS, _MOST_REGIONS, _GRAPHICAL_REGIONS = 6, 600, 4
# Pixels: a panel's pitch and width, and the heights of its name, its curve and its residuals.
_PITCH, _WIDTH, _NAME, _CURVE, _STRIP = 166.0, 152.0, 24.0, 62.0, 30.0
_RESIDUAL_RANGES = (5, 10, 20, 50)  # %


class Fitted(NamedTuple):
    model: Model
    source: Input
    regions: Parcellation
    fit: Fit


def draw(fits: Sequence[Fitted], evidence: Evidence, unit: str | None) -> dict[str, str]:
    """The figures, by name, of fits to a scan's labels and then to any composites of those."""
    figures = {}
    settings = [each.source.settings for each in fits]
    delays = [own["BloodDelay"] for own in settings if "BloodDelay" in own]
    if evidence.plasma and delays and evidence.used.timing.start[0] < curve_figures.PEAK_SECONDS:
        figures["delay"] = curve_figures.delay(evidence.plasma, delays[0], evidence.mean_curve)
    kinetic = [each for each in fits if each.fit.parameters > 1 and not each.fit.failed.all()]
    parcellations = dict.fromkeys(each.regions for each in reversed(kinetic))
    for name, regions in zip(("fits", "labelfits"), parcellations, strict=False):
        own = [each for each in kinetic if each.regions is regions]
        own.sort(key=lambda each: min(measures.rank(each.model.name, m) for m in each.fit.measures))
        figures[name] = _every_region(own)
        if name == "fits" and (driven := next(filter(_has_graphical_plot, own), None)):
            figures["graphical"] = _graphical(driven)
    return figures


@plotting.as_svg
def _every_region(fits: Sequence[Fitted]) -> Figure:
    """A small panel for each region, with its curve, the fits and their residuals."""
    names, curves = fits[0].regions.names, fits[0].fit.curves
    rows = np.flatnonzero(np.nan_to_num(curves.values).max(1) > 0)
    count, rows = len(rows), rows[:: 1 + (len(rows) - 1) // _MOST_REGIONS]
    values, end = curves.values[rows], curves.timing.end[-1]
    down, across = np.divmod(np.arange(len(rows))[:, None], _COLUMNS)
    pitch = _NAME + _CURVE + _STRIP + 4
    left, floor = 4 + across * _PITCH, 22 + _NAME + _CURVE + down * pitch
    level = floor + 4 + _STRIP / 2
    figure, axes = plotting.sheet(1000, float(level.max()) + _STRIP / 2 + 2)

    def lines(x: np.ndarray, y: np.ndarray, **style: Any) -> None:
        """One line through all panels, which is lifted between them."""
        lifted = (np.insert(part, part.shape[-1], np.nan, -1) for part in np.broadcast_arrays(x, y))
        axes.plot(*(part.ravel() for part in lifted), **style)

    x = left + _WIDTH * curves.timing.mid.clip(0) / end
    zoom = _CURVE / np.nanmax(values, 1, keepdims=True)
    lines(left + np.array([0, 0, _WIDTH]), floor - np.array([_CURVE, 0, 0]), color=GREY, lw=0.7)
    edges = left + np.array([0, _WIDTH])
    lines(edges, level, color=SHADE, linewidth=_STRIP, solid_capstyle="butt")
    lines(edges, level, color="white", linewidth=1)
    kinds = (curves.usable, BLACK, "measured"), (~curves.usable, GREY, "left out")
    for frames, colour, label in kinds:
        if frames.any():  # a short round stroke takes a sixth of a marker's time
            dots = x[:, frames, None] + [0, 0.1], (floor - zoom * values.clip(0))[:, frames, None]
            lines(*dots, color=colour, linewidth=3, solid_capstyle="round")
            axes.plot([], "o", color=colour, label=label)

    predictions = np.array([each.fit.predicted[rows] for each in fits])
    sizes = [np.abs(values[:, each.fit.window]).mean(1, keepdims=True) for each in fits]
    with np.errstate(divide="ignore", invalid="ignore"):
        residuals = 100 * (values - predictions) / sizes
    usual = np.nanpercentile(np.abs(residuals), 90)
    reach = next((most for most in _RESIDUAL_RANGES if usual < most), _RESIDUAL_RANGES[-1])
    for each, colour, predicted, residual in zip(fits, cycle(CYCLE), predictions, residuals):
        window, label = each.fit.window, wording.fit(each.model.name)
        style = {"color": colour, "linewidth": 1, "zorder": 2.2 if each is fits[0] else 2.1}
        curve = floor - (zoom * predicted).clip(0, 1.1 * _CURVE)
        lines(x[:, window], curve[:, window], label=label, **style)
        misfit = level - _STRIP / 2 * (residual / reach).clip(-1, 1)
        lines(x[:, window], misfit[:, window], **style)

    for row, start, base in zip(rows, left.flat, (floor - _CURVE - 6).flat, strict=True):
        axes.text(start, base, plotting.shortened(names[row], 25), size=11)
    scales = (
        f"Each panel spans 0 to {end / 60:.0f} min, and zero to its curve's peak. "
        f"The grey strip spans residuals of ±{reach}%."
    )
    if count > len(rows):
        scales += f" {len(rows)} of {count} regions are drawn."
    axes.text(4, 16, scales, color=GREY, size=11)
    return figure


def _has_graphical_plot(fitted: Fitted) -> bool:
    volume = any(name.startswith("VT") for name in fitted.fit.measures)
    return isinstance(fitted.source, ArterialInput | TabulatedInput if volume else ArterialInput)


@plotting.as_svg
def _graphical(fitted: Fitted) -> Figure:
    """A few brain regions, from the lowest value to the highest."""
    source, curves = fitted.source, fitted.fit.curves.used()
    assert isinstance(source, ArterialInput | TabulatedInput)
    outcome = next(iter(fitted.fit.measures.values())).value
    rows = np.flatnonzero(np.isfinite(outcome) & (fitted.regions.brain_sizes > 0))
    picks = np.linspace(0, len(rows) - 1, min(len(rows), _GRAPHICAL_REGIONS)).round().astype(int)
    rows = rows[np.argsort(outcome[rows])][picks]
    mid, values = curves.timing.mid, curves.values[rows]
    figure, (axes,) = plotting.panels(height=280, width=800)
    with np.errstate(divide="ignore", invalid="ignore"):
        if isinstance(source, ArterialInput) and "Ki" in fitted.fit.measures:
            plasma = np.interp(mid, source.plasma.time, source.plasma.activity)
            axes.set(title="Patlak plot", ylabel="Tissue / plasma")
            axes.set_xlabel("∫ plasma / plasma (min)")
            x, y = np.broadcast_arrays(source.integral(mid) / plasma / 60, values / plasma)
        else:
            x, y = source.integral(mid) / values / 60, curves.area[rows] / values / 60
            known, unit = "measured blood", "min"
            if isinstance(source, TabulatedInput):
                x, known, unit = x / np.nanmax(x, initial=0), "estimated input", "arbitrary scale"
            axes.set(title=f"Logan plot, with the {known}", ylabel="∫ tissue / tissue (min)")
            axes.set_xlabel(f"∫ input / tissue ({unit})")
    window = source.window(curves)
    shown = ((values > 0.2 * values.max(1, keepdims=True)) | window) & np.isfinite(x + y)
    if (earlier := shown & ~window).any():
        axes.plot(x[earlier], y[earlier], "o", color=GREY, fillstyle="none", label="before t*")
    for row, colour, across, up, kept in zip(rows, CYCLE, x, y, shown & window, strict=False):
        across, up, name = across[kept], up[kept], plotting.shortened(fitted.regions.names[row], 24)
        axes.plot(across, up, "o", color=colour, label=name)
        if len(across) > 2 and np.ptp(across):
            line = np.polynomial.Polynomial.fit(across, up, 1)
            axes.plot(*line.linspace(2), color=colour, linewidth=1)
    return figure


@plotting.as_svg
def stability_figure(by_end: Stability, by_t_star: Stability, regions: Parcellation) -> Figure:
    """The median change of each model's best outcome over the brain's regions.

    Args:
        by_end: Values by the scan's length in seconds, with the whole scan's last.
        by_t_star: Values by t* in seconds, with the reported ones last. Either may be empty.
        regions: Those that the values belong to.
    """
    ranked = sorted(by_end | by_t_star, key=lambda outcome: measures.rank(*outcome))
    # Uptake ratios drift many times as much, and would flatten the kinetic outcomes.
    ranked = [each for each in ranked if not measures.is_static(each[0])] or ranked
    best = {model: next(each for each in ranked if each[0] == model) for model, _ in ranked}
    titles = (
        (by_end, "Had the scan been shorter", "Length of the scan (min)"),
        (by_t_star, "Had the fit begun at another time", "t* (min)"),
    )
    shown = [each for each in titles if each[0].keys() & set(best.values())]
    figure, panels = plotting.panels(len(shown), width=1000 if len(shown) > 1 else 800)
    for axes, (stability, title, label) in zip(panels, shown, strict=True):
        axes.set(title=title, xlabel=label, ylabel="Change (%)")
        axes.axhline(0, **plotting.RULE)
        for outcome, colour in zip(best.values(), cycle(CYCLE)):
            if outcome not in stability:
                continue
            values = np.array(list(stability[outcome].values()))[:, regions.brain]
            values = above_zero(outcome[1], values)
            changes = np.ma.masked_invalid(100 * (values / np.ma.masked_equal(values[-1], 0) - 1))
            name = wording.outcome(*outcome)
            if measures.scale(*outcome) == "brain":  # their rises and falls would cancel
                changes, name = np.ma.abs(changes), f"{name}, up or down"
            minutes = np.array(list(stability[outcome])) / 60
            order = [row for row in np.argsort(minutes) if changes[row].count()]
            if not order:
                continue
            low, middle, high = np.nanpercentile(changes[order].filled(np.nan), [10, 50, 90], 1)
            axes.plot(minutes[order], middle, "o-", color=colour, label=name)
            if outcome == ranked[0]:
                axes.fill_between(minutes[order], low, high, color=colour, alpha=0.2, linewidth=0)
    return figure
