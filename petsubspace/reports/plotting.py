"""Matplotlib figures in one style, saved as SVG whose text stays text. Sizes are in pixels.

The reader's browser chooses the font, so the size of a text can only be estimated. The margins are
set from that estimate. Matplotlib's own layout measures every text three times over, which took
half of a figure's time, and a quarter of a run on a table of curves.
"""

import functools
import io
import math
import re
from collections.abc import Callable
from typing import Any, ParamSpec

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import LogLocator
from matplotlib.transforms import IdentityTransform

from petsubspace.reports.wording import SYMBOL

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#777777"
SKY, PINK, BLACK, SHADE = "#56b4e9", "#cc79a7", "#1c2128", "#e4e8ec"
CYCLE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK)


MINUTES = "Minutes since injection"
RULE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}  # for axhline and axvline

_DPI = 72  # so that a point is a pixel
_FONT, _LINE, _TICK = 12, 18, 8  # the letters' size, a line of text, and a tick with its gap
_HEADROOM = 1000  # above a figure, for its legend. What stays empty is cut off.
_OWN = {"font.size": _FONT, "text.color": BLACK, "axes.prop_cycle": f"cycler(color={list(CYCLE)})"}
_STYLE: Any = ["petsubspace.reports.figures", _OWN]  # the first is the file figures.mplstyle
_P = ParamSpec("_P")


def as_svg(draw: Callable[_P, Figure]) -> Callable[_P, str]:
    """Make a function that returns a figure draw in our style, and return an SVG file's text.

    Whatever has a label goes into one legend above the figure, unless its panel has a legend.
    V_T and BP_ND get their subscripts.
    """

    @functools.wraps(draw)
    def drawn(*args: _P.args, **kwargs: _P.kwargs) -> str:
        with matplotlib.style.context(_STYLE, after_reset=True):
            figure = draw(*args, **kwargs)
            _set_margins(figure)
            _add_legend(figure)
            return _Renderer(figure).svg()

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
    figure = Figure((width / _DPI, rows * height / _DPI), _DPI, frameon=False)
    grid = figure.add_gridspec(rows, columns, left=0, right=1, bottom=0, top=1, wspace=0, hspace=0)
    for place in range(count):
        first = figure.axes[0] if shared and figure.axes else None
        figure.add_subplot(grid[place], sharex=first, sharey=first).locator_params(nbins=5)
    return figure, figure.axes


def sheet(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure to draw on in pixels, from its top left corner.

    Many small pictures belong on one sheet, since an Axes for each would take seconds.
    """
    figure = Figure((width / _DPI, height / _DPI), _DPI, frameon=False)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def log_scale(axes: Axes) -> None:
    """A logarithmic y axis with plain numbers, since Matplotlib's own would need mathtext."""
    axes.set_yscale("log", nonpositive="mask")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=12))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def root_minutes(axes: Axes, end: float) -> None:
    """Minutes up to ``end`` on a square-root x axis, which has room for a peak and its tail."""
    there_and_back = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
    axes.set_xscale("function", functions=there_and_back)
    axes.set_xticks([tick for tick in (0, 1, 3, 10, 30, 60, 120, 240) if tick <= end])
    axes.set(xlabel=f"{MINUTES} (square-root scale)", xlim=(0, end))


def shortened(name: str, most: int = 36) -> str:
    """A user's name for something, cut to a number of letters."""
    return name if len(name) <= most else name[: most - 1] + "…"


def activity(unit: str | None) -> str:
    """The label of an axis of activity."""
    return f"Activity ({unit or 'as stored'})"


def _text_width(text: str, size: float = _FONT) -> float:
    """Capitals are wider than other letters, and those of East Asian scripts are square."""
    return size * sum(1 if c > "\u2e80" else 0.72 if c.isupper() else 0.56 for c in text)


def _set_margins(figure: Figure) -> None:
    """Shrink each of the `panels` within its cell, to make room for its ticks, labels and title."""
    panels = [axes for axes in figure.axes if axes.axison]
    numbers = [
        max((_text_width(label.get_text()) for label in axes.get_yticklabels()), default=0)
        for axes in panels
    ]
    cells = np.array([axes.bbox.bounds for axes in panels])
    labelled = any(axes.get_ylabel() for axes in panels)
    for axes, (x, y, width, height) in zip(panels, cells, strict=True):
        beside = _TICK + np.max(numbers, where=cells[:, 0] == x, initial=0)  # alike in a column
        left, below = beside + _TICK + (_LINE if labelled else 0), _TICK + _LINE
        box = np.array([x + left, y + below + _LINE, width - left - _LINE, height - 4 * _LINE])
        axes.set_position(tuple(box / np.tile(figure.bbox.size, 2)))
        axes.yaxis.set_label_coords(-(beside + 4) / box[2], 0.5)
        axes.xaxis.set_label_coords(0.5, -below / box[3])


def _add_legend(figure: Figure) -> None:
    keys = {
        shortened(label, 72): handle
        for axes in figure.axes
        if axes.get_legend() is None
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if keys:
        room, widths = figure.bbox.width, [_text_width(label) + 38 for label in keys]
        columns = len(keys) if sum(widths) < room else max(int(room / max(widths)), 1)
        figure.legend(keys.values(), keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns)


class _Renderer(RendererSVG):
    """Draws a figure once, and notes how far its texts reach so that none is cut off."""

    def __init__(self, figure: Figure) -> None:
        self.figure, self.file = figure, io.StringIO()
        width, height = np.ceil(figure.bbox.size)
        self.corners = [(0.0, float(_HEADROOM)), (width, height + _HEADROOM)]
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        super().__init__(width, height + _HEADROOM, self.file, metadata=unsigned)

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        size = prop.get_size_in_points()
        return _text_width(s, size), size, size / 4

    def _get_font_height_metrics(self, prop: Any) -> Any:
        """Ascent, descent and line gap. Otherwise Matplotlib searches its fonts for every text."""
        return tuple(prop.get_size_in_points() * share for share in (0.76, 0.24, 0.2))

    def draw_path(self, gc: Any, path: Path, transform: Any, rgbFace: Any = None) -> None:
        """Round to tenths of a pixel. More digits would double a file's size."""
        rounded = Path(transform.transform(path.vertices).round(1), path.codes)
        super().draw_path(gc, rounded, IdentityTransform(), rgbFace)

    def draw_text(self, gc: Any, x: float, y: float, s: str, *args: Any, **kwargs: Any) -> None:
        super().draw_text(gc, x, y, s, *args, **kwargs)
        font, upright = args[:2]
        length = _text_width(s, font.get_size_in_points())
        far = (x - _FONT, y - length) if upright else (x + length, y - _FONT)
        self.corners += [(x, y + _FONT / 4), far]

    def svg(self) -> str:
        """The text of the figure's file."""
        self.figure.draw(self)
        self.finalize()
        left, top = np.floor(np.min(self.corners, 0)) - 2
        width, height = np.ceil(np.ptp(self.corners, 0)) + 5
        size = f'width="{width:g}" height="{height:g}" style="background: white"'
        view = f'viewBox="{left:g} {top:g} {width:g} {height:g}"'
        svg = self.file.getvalue()
        svg = re.sub(r'width=.*?viewBox=".*?"', f"{size} {view}", svg[svg.index("<svg") :], count=1)
        return re.sub(r"<text [^<]*", _for_browsers, svg)


def _for_browsers(element: re.Match[str]) -> str:
    text = re.sub(r"[\x00-\x08\x0b-\x1f]", "", element[0])  # XML cannot hold them
    text = re.sub(r"font-family: [^;\"]*", "font-family: Helvetica, Arial, sans-serif", text)
    return SYMBOL.sub(r'\1<tspan baseline-shift="-20%" font-size="75%">\2</tspan>', text)
