"""Matplotlib figures in one style, saved as SVG whose text stays text. Sizes are in pixels."""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from petsubspace.reports.wording import SYMBOL

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#777777"
SKY, PINK, BLACK, SHADE = "#56b4e9", "#cc79a7", "#1c2128", "#e4e8ec"
CYCLE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK)


MINUTES = "Minutes since injection"
RULE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}  # for axhline and axvline

DPI = 72  # so that a point is a pixel
_LETTER = 6.8  # about the width of one, since the reader's browser chooses the font
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "petsubspace",  # an id then follows from what it names, on every run
    "text.parse_math": False,
    "path.simplify": False,
    "font.family": "DejaVu Sans",  # Matplotlib's own, and wider than the browser's
    "font.size": 12,
    "text.color": BLACK,
    "axes.prop_cycle": f"cycler(color={list(CYCLE)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 12,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.4,
    "legend.borderpad": 0,
}
_HUNDREDTHS = re.compile(r"(?<=\.\d)\d+")  # of a pixel, which would double a file's size
_P = ParamSpec("_P")


def as_svg(draw: Callable[_P, Figure]) -> Callable[_P, str]:
    """Make a function that returns a figure draw in our style, and return an SVG file's text.

    Whatever has a label goes into one legend above the figure, unless its panel has a legend.
    V_T and BP_ND get their subscripts.
    """

    @functools.wraps(draw)
    def drawn(*args: _P.args, **kwargs: _P.kwargs) -> str:
        with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
            figure, file = draw(*args, **kwargs), io.StringIO()
            if layout := figure.get_layout_engine():  # once, since savefig would draw twice for it
                layout.execute(figure)
                figure.set_layout_engine(None)
            _add_legend(figure)
            whole = figure.get_tightbbox().padded(2 / DPI)
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(file, format="svg", bbox_inches=whole, metadata=metadata)
        return _for_browsers(file.getvalue())

    return drawn


def panels(
    count: int = 1,
    columns: int | None = None,
    *,
    width: float = 1000,
    height: float = 240,
    shared: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A figure with panels, row by row. Call it from a function under `as_svg`.

    Args:
        count: How many panels.
        columns: How many stand in a row; by default, all.
        width: Of the whole figure.
        height: Of each row, with its titles and labels.
        shared: Whether all panels have the same limits.
    """
    columns = columns or count
    rows = math.ceil(count / columns)
    figure = Figure((width / DPI, rows * height / DPI), DPI, layout="tight")
    for place in range(1, count + 1):
        first = figure.axes[0] if shared and figure.axes else None
        axes = figure.add_subplot(rows, columns, place, sharex=first, sharey=first)
        axes.locator_params(nbins=5)
    return figure, figure.axes


def log_scale(axes: Axes) -> None:
    """A logarithmic y axis with plain numbers, since Matplotlib's own would need mathtext."""
    axes.set_yscale("log", nonpositive="mask")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=12))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def shortened(name: str, most: int = 36) -> str:
    """A user's name for something, cut to a number of letters."""
    return name if len(name) <= most else name[: most - 1] + "…"


def activity(unit: str | None) -> str:
    """The label of an axis of activity."""
    return f"Activity ({unit or 'as stored'})"


def _add_legend(figure: Figure) -> None:
    keys = {
        shortened(label, 72): handle
        for axes in figure.axes
        if axes.get_legend() is None
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if keys:
        room, widths = figure.bbox.width, [_LETTER * len(label) + 38 for label in keys]
        columns = len(keys) if sum(widths) < room else max(int(room / max(widths)), 1)
        figure.legend(keys.values(), keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)


def _for_browsers(svg: str) -> str:
    svg = re.sub(r"[\x00-\x08\x0b-\x1f]", "", svg[svg.index("<svg") :])  # XML cannot hold them
    svg = re.sub(r'(width|height)="([\d.]+)pt"', r'\1="\2"', svg, count=2)
    svg = re.sub(r"font-family: [^;\"]*", "font-family: Helvetica, Arial, sans-serif", svg)
    svg = re.sub(r' d="[^"]*"', lambda path: _HUNDREDTHS.sub("", path[0]), svg)
    return SYMBOL.sub(r'\1<tspan baseline-shift="-20%" font-size="75%">\2</tspan>', svg)
