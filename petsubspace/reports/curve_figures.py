"""Figures of the brain's mean curve, of measured blood and of the estimated input."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from petsubspace.dataset.blood.measured import MeasuredBlood
from petsubspace.kinetics.blind.agreement import Agreement
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.curves import Curves, Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.reports import plotting
from petsubspace.reports.plotting import BLUE, GREEN, GREY, ORANGE, RED


@plotting.as_svg
def frames(brain: Curves, unit: str | None) -> Figure:
    """The brain's mean curve, with the frames that no fit uses marked."""
    minutes, curve, used = brain.timing.mid / 60, brain.values[0], brain.usable
    figure, (axes,) = plotting.panels(height=220, width=800)
    axes.set_title("The brain's mean curve")
    axes.set(xlabel=plotting.MINUTES, ylabel=plotting.activity(unit))
    axes.plot(minutes[used], curve[used], "o-", color=BLUE, lw=1, label="frames that are used")
    axes.plot(minutes[~used], np.nan_to_num(curve[~used]), "x", color=RED, ms=7, label="left out")
    return figure


@plotting.as_svg
def estimated_input(
    estimate: InputEstimate, timing: FrameTiming, blood: Agreement | None
) -> Figure:
    """The input's area over the fitted frames, as a share of its mean there."""
    minutes, mean = timing.mid[estimate.first_frame :] / 60, estimate.integral.mean()
    figure, (axes,) = plotting.panels(width=800)
    axes.set(title="Area under the plasma curve", xlabel=plotting.MINUTES, ylabel="Area / its mean")
    low, high = estimate.low / mean, estimate.high / mean
    axes.fill_between(minutes, low, high, color=BLUE, alpha=0.2, linewidth=0, label="95% band")
    axes.plot(minutes, estimate.integral / mean, color=BLUE, label="estimated")
    if blood:
        measured = blood.area / np.linalg.norm(blood.area) / mean
        axes.plot(minutes, measured, "o", color=RED, label="measured blood")
    return figure


_ACTIVITIES = {
    "whole_blood": ("whole blood", RED),
    "plasma": ("plasma", ORANGE),
    "parent": ("parent in plasma", BLUE),
}
_SHARES = {"parent_fraction": ("parent fraction", GREEN), "ratio": ("plasma / whole blood", GREY)}
PEAK_SECONDS = 300.0
_MOST_POINTS = 250
_DEEPEST = 1e-3  # of the peak, on a logarithmic axis


@plotting.as_svg
def recordings(blood: MeasuredBlood, unit: str | None) -> Figure:
    """Samples as dots, and the fitted curves as lines. A panel with nothing to show is left out."""
    dots, lines = dict(blood.measured), blood.fitted
    if "ratio" in lines:
        time = lines["ratio"].time
        plasma, whole = (np.interp(time, *dots[name]) for name in ("plasma", "whole_blood"))
        dots["ratio"] = Samples(time, plasma / np.where(whole > whole.max() / 1000, whole, np.nan))
    shown = dots | lines
    groups = [group for group in (_ACTIVITIES, _SHARES) if group.keys() & shown.keys()]
    figure, panels = plotting.panels(len(groups))
    for axes, group in zip(panels, groups, strict=True):
        for name, (label, colour) in group.items():
            _draw(axes, lines.get(name), "-", colour, label)
            _draw(axes, dots.get(name), "o", colour, None if name in lines else label)
        plotting.root_minutes(axes, 1.05 * axes.dataLim.x1)
        values = [shown[name].value for name in group if name in shown]
        if group is _ACTIVITIES:
            plotting.log_scale(axes)
            top, tail = axes.dataLim.y1, min(np.median(each[-3:]) for each in values)
            limits = np.clip(tail / 2, _DEEPEST * top, top / 100), 1.3 * top
            axes.set(title="Activity", ylabel=plotting.activity(unit), ylim=limits)
        else:
            top = np.max([np.quantile(each, 0.9) for each in values], initial=1)
            axes.set(title="Fractions and ratios", ylim=(0, 1.2 * top))
    return figure


@plotting.as_svg
def delay(plasma: Plasma, seconds: float, brain: Curves) -> Figure:
    """The arrival in the blood and in the brain, each over its own highest value."""
    title = f"The delay added to the blood's times is {seconds:+.1f} s"
    if np.isnan(seconds):
        title = "No delay could be estimated, so none was added to the blood's times"
    figure, (axes,) = plotting.panels(width=670, height=210)
    shown, early = plasma.time < PEAK_SECONDS + 120, brain.timing.mid < PEAK_SECONDS
    time, shares = plasma.time[shown], plasma.activity[shown] / (plasma.activity[shown].max() or 1)
    _draw(axes, Samples(time, shares), "--", GREY, "plasma as sampled")
    _draw(axes, Samples(time + np.nan_to_num(seconds), shares), "-", BLUE, "plasma as used")
    if early.any():
        curve = brain.values[0, early]
        _draw(axes, Samples(brain.timing.mid[early], curve / (curve.max() or 1)), "o", RED, "brain")
    axes.set(title=title, xlabel=plotting.MINUTES, ylabel="Share of the peak")
    axes.set_xlim(0, PEAK_SECONDS / 60)
    return figure


def _draw(axes: Axes, curve: Samples | None, style: str, color: str, label: str | None) -> None:
    """Against minutes, and densest around the peak if there are too many points to draw."""
    if curve is not None:
        count = len(curve.time)
        kept = np.unique(np.rint(np.linspace(0, 1, _MOST_POINTS) ** 3 * (count - 1)).astype(int))
        time, value = curve if count <= _MOST_POINTS else (each[kept] for each in curve)
        axes.plot(time / 60, value, style, color=color, label=label)
