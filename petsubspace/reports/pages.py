"""Rendering a template into one file that opens offline."""

import base64
import hashlib
import math
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from petsubspace import __version__
from petsubspace.dataset.files import is_missing
from petsubspace.group.analyses import describe_window
from petsubspace.reports.wording import SYMBOL, counted, tracer, unit

_DECIMALS = 12  # beyond these lies rounding error


def render(template: str, context: dict[str, Any]) -> str:
    """A page as HTML, from a template's file name and its variables."""
    # The page's policy lets this one script run, and no other that a name might smuggle in.
    script = (Path(__file__).parent / "templates/sort.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    common = {"version": __version__, "script": script, "script_digest": digest}
    return _ENVIRONMENT.get_template(template).render(context | common)


def _number(value: Any) -> float:
    return math.nan if is_missing(value) else float(value)


def _digits(value: Any, digits: int = 3) -> str:
    """So many significant digits, or all of those before the point.

    >>> _digits(0.5), _digits(1234.5), _digits(9.996, 2), _digits("n/a")
    ('0.500', '1234', '10', 'n/a')
    """
    number = round(_number(value), _DECIMALS)
    if not math.isfinite(number):
        return "n/a"
    if number.is_integer() or abs(number) >= 10 ** (digits - 1):
        return f"{number:z.0f}"
    return f"{number:#.{digits}g}".removesuffix(".")


def _p_value(value: Any) -> str:
    return "<0.001" if _number(value) < 0.001 else _digits(value, 2)


def _percent(value: Any) -> str:
    number = _number(value)
    return f"{100 * number:.1f}%" if math.isfinite(number) else "n/a"


def _symbols(text: str) -> Markup:
    """Text in which V_T and its like have their subscripts."""
    return Markup(SYMBOL.sub(r"\1<sub>\2</sub>", str(escape(text))))


def _data_uri(path: Path) -> str:
    kind = {".png": "png", ".svg": "svg+xml"}[path.suffix]
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


_ENVIRONMENT = Environment(
    loader=PackageLoader("petsubspace.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(
    digits=_digits,
    window=describe_window,
    symbols=_symbols,
    p_value=_p_value,
    percent=_percent,
    data_uri=_data_uri,
    url=quote,
    counted=counted,
    tracer=tracer,
    unit=unit,
)
