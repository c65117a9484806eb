"""Matplotlib figures in one style, saved as SVG whose text stays text.

Sizes are in pixels. Layouts are fixed, since Matplotlib's automatic ones double a figure's time.
"""

import functools
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import LogLocator
from matplotlib.transforms import Bbox

from petsubspace.reports.wording import SYMBOL

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#777777"
SKY, PINK, BLACK, SHADE = "#56b4e9", "#cc79a7", "#1c2128", "#e4e8ec"
CYCLE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK)


MINUTES = "Minutes since injection"
RULE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}  # for axhline and axvline
LETTER = 6.8  # about the width of one, since the reader's browser chooses the font

_DPI = 72  # so that a point is a pixel
_LINE = 18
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


class Captions(Artist):
    """Many short texts (x, y, words) for a `canvas`, each of which begins at its point.

    Matplotlib's Text measures every letter, and so takes over ten times as long.
    """

    zorder = 3

    def __init__(self, texts: Iterable[tuple[float, float, str]], colour: str = BLACK) -> None:
        super().__init__()
        self._texts, self._colour = list(texts), colour

    def draw(self, renderer: Any) -> None:
        pen, font = renderer.new_gc(), FontProperties(size=11)
        pen.set_foreground(self._colour)
        height = renderer.get_canvas_width_height()[1]
        for x, y, words in self._texts:
            x, y = self.get_transform().transform((x, y))
            renderer.draw_text(pen, x, height - y, words, font, 0)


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
            width, height = figure.get_size_inches()
            whole = Bbox.from_bounds(0, 0, width, height + _add_legend(figure) / _DPI)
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
    left: float = 72,
) -> tuple[Figure, list[Axes]]:
    """A figure with panels, row by row. Call it from a function under `as_svg`.

    Args:
        count: How many panels. Each takes about 20 ms.
        columns: How many stand in a row; by default, all.
        width: Of the whole figure.
        height: Of each row, with its titles and labels.
        left: The room beside each panel for its ticks and its label.
    """
    columns = columns or count
    rows, right, top, bottom = math.ceil(count / columns), 14, 26, 44
    figure = Figure((width / _DPI, rows * height / _DPI), _DPI)
    across, up = width / columns - left - right, height - top - bottom
    for row, column in (divmod(index, columns) for index in range(count)):
        x, y = column * width / columns + left, (rows - 1 - row) * height + bottom
        axes = figure.add_axes((x / width, y / height / rows, across / width, up / height / rows))
        axes.locator_params(axis="x", nbins=min(max(int(across / 55), 3), 7))
        axes.locator_params(axis="y", nbins=4)
        axes.xaxis.set_label_coords(0.5, -24 / up)
        axes.yaxis.set_label_coords((20 - left) / across, 0.5)
    return figure, figure.axes


def canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure with one bare Axes, whose coordinates are pixels from the top left corner."""
    figure = Figure((width / _DPI, height / _DPI), _DPI)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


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
    return f"Activity ({unit or 'as stored'})"


def _add_legend(figure: Figure) -> float:
    """Returns the height that it takes."""
    keys = {
        shortened(label, 72): handle
        for axes in figure.axes
        if axes.get_legend() is None
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if not keys:
        return 0
    room, widths = figure.bbox.width - 60, [LETTER * len(label) + 38 for label in keys]
    columns = len(keys) if sum(widths) < room else max(int(room // max(widths)), 1)
    corner = (50 / figure.bbox.width, 1 - 8 / figure.bbox.height)
    figure.legend(keys.values(), keys, loc="lower left", bbox_to_anchor=corner, ncols=columns)
    return _LINE * math.ceil(len(keys) / columns)


def _for_browsers(svg: str) -> str:
    svg = re.sub(r"[\x00-\x08\x0b-\x1f]", "", svg[svg.index("<svg") :])  # XML cannot hold them
    svg = re.sub(r'(width|height)="([\d.]+)pt"', r'\1="\2"', svg, count=2)
    svg = re.sub(r"font-family: [^;\"]*", "font-family: Helvetica, Arial, sans-serif", svg)
    svg = re.sub(r' d="[^"]*"', lambda path: _HUNDREDTHS.sub("", path[0]), svg)
    return SYMBOL.sub(r'\1<tspan baseline-shift="-20%" font-size="75%">\2</tspan>', svg)
