"""What measures, models and units are called where people read them."""

import re

from petsubspace.kinetics.models.base import QUANTITIES
from petsubspace.kinetics.models.registry import estimates_input

SYMBOL = re.compile(r"\b(V|BP|f)_(T|ND|P)\b")  # a letter, and its subscript
_MEASURES = {name: each.printed for name, each in QUANTITIES.items() if each.printed}
_ESTIMATED = "estimated input"
_MODELS = {
    "subspace": _ESTIMATED,
    "subspacePatlak": _ESTIMATED,
    "refLogan": "reference Logan",
    "refPatlak": "reference Patlak",
}


def measure(name: str) -> str:
    """A measure as it is printed, such as V_T for VT."""
    return _MEASURES.get(name, name)


def model(name: str) -> str:
    """A model as it is printed."""
    return _MODELS.get(name, name)


def fit(name: str) -> str:
    """What a model's curve through the tissue's is called."""
    return f"fit with the {_ESTIMATED}" if estimates_input(name) else f"{model(name)} fit"


def tracer(name: str) -> str:
    """A tracer's name, or a word for the lack of one."""
    return name or "(unnamed)"


def counted(count: float, noun: str) -> str:
    """A number with its noun, as in 1 scan and 2 scans."""
    return f"{count:.0f} {noun}{'' if count == 1 else 's'}"


def outcome(model_name: str, measure_name: str) -> str:
    """A measure with the method behind it.

    >>> outcome("MA1", "VT"), outcome("subspace", "VTrel"), outcome("SUV", "SUV")
    ('V_T (MA1)', 'Relative V_T (estimated input)', 'SUV')
    """
    name = measure(measure_name)
    return name if model_name == measure_name else f"{name} ({model(model_name)})"


def unit(stated: str | None) -> str:
    """A sidecar's unit, which is empty for a ratio."""
    return "" if stated in (None, "1") else str(stated).replace("^3", "³")
