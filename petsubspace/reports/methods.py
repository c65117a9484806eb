"""Methods paragraphs: one for many scans, and the papers that a paragraph cites."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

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
