"""The words of the pages: the names of measures, models and units, and methods paragraphs."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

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


_REFERENCES = tomllib.loads(Path(__file__).with_name("references.toml").read_text("utf-8"))


def cited_in(methods: str) -> list[str]:
    """The references of a methods paragraph, in alphabetical order."""
    return sorted(
        reference
        for words, reference in _REFERENCES.items()
        if re.search(words.replace(" ", "[^()]*"), methods)
    )


_SENTENCE_END = re.compile(r"(?<=[.])\s+(?=[A-Z])")
_FIGURE = re.compile(r"((?<![\w.])[-+]?\d+(?:\.\d+)?(?!\w|\.\d))")


def shared_methods(scans: Sequence[Sequence[str]]) -> str:
    """The scans' own methods as one text, in which a figure that varies is given as its range.

    >>> shared_methods([["From 5 min on. Blood was used."], ["From 8 min on."]])
    'From [5, 8] min on. Blood was used (1 of 2 scans).'
    >>> shared_methods([["A delay of +3 s."], ["A delay of -1 s."]])
    'A delay of [-1, +3] s.'
    """
    alike = defaultdict[tuple[str, ...], list[list[str]]](list)
    for methods in scans:
        split = map(_FIGURE.split, _SENTENCE_END.split(" ".join(methods)))
        for words, pieces in {tuple(pieces[::2]): pieces for pieces in split if pieces[0]}.items():
            alike[words].append(pieces)
    sentences = []
    for found in alike.values():
        text = "".join(
            own[0] if len(set(own)) == 1 else f"[{min(own, key=float)}, {max(own, key=float)}]"
            for own in zip(*found, strict=True)
        )
        some = f"{text.removesuffix('.')} ({len(found)} of {len(scans)} scans)."
        sentences.append(text if len(found) == len(scans) else some)
    return " ".join(sentences)
