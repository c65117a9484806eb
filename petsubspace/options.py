"""How an option is declared, and the kinds of value that options take.

A kind reads the command line's text and Python's values alike, so both refuse the same things.
The options themselves stand in `settings`.
"""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache
from inspect import getsource, signature
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any
from unicodedata import normalize

from petsubspace.errors import UsageError

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))\s*(.*)")


@dataclass(frozen=True)
class Text:
    """A name or a label, with or without its BIDS ``prefix``. It is the base of the other kinds."""

    metavar: str = "NAME"
    prefix: str = ""

    def read(self, value: Any) -> Any:
        """The value as the app keeps it. Raises ValueError with the words that follow the flag."""
        if not isinstance(value, str):
            raise ValueError(f"{value!r} is not a name.")
        return value.removeprefix(self.prefix)

    @property
    def parsing(self) -> dict[str, Any]:
        """What argparse must know to collect the option's words."""
        return {"metavar": self.metavar}


class RegionName(Text):
    """The name of a region. Its accents are composed, as they are when a table is read."""

    def read(self, value: Any) -> str:
        return normalize("NFC", super().read(value))


class Switch(Text):
    """An option that takes no value on the command line."""

    def read(self, value: Any) -> bool:
        if value not in (True, False):
            raise ValueError(f"is True or False, and not {value!r}.")
        return bool(value)

    @property
    def parsing(self) -> dict[str, Any]:
        return {"action": "store_true"}


class File(Text):
    """The path of a file or a folder."""

    def read(self, value: Any) -> Path:
        return Path(value).absolute()


@dataclass(frozen=True, kw_only=True)
class Choice(Text):
    """One of some ``names``, or of those that a function gives."""

    names: Collection[str] | Callable[[], Collection[str]]

    def read(self, value: Any) -> str:
        if value not in (names := self.parsing["choices"]):
            raise ValueError(f"{value!r} is not one of {', '.join(names)}.")
        return value

    @property
    def parsing(self) -> dict[str, Any]:
        names = self.names() if callable(self.names) else self.names
        return {"metavar": self.metavar, "choices": list(names)}


@dataclass(frozen=True, kw_only=True)
class Number(Text):
    """A quantity within the range that is physically possible.

    Attributes:
        low, high: That range, in the first of ``units``.
        units: The size of each unit that text may have; "" allows a bare number. A Python number
            has the unit of size 1, in which the value is kept.
        example: For messages.
        whole: Whether it is a count.

    >>> Number(units={"s": 1, "min": 60}, example="20min").read("2min")
    120.0
    """

    low: float = 0.0
    high: float = math.inf
    units: Mapping[str, float] = field(default_factory=lambda: {"": 1})
    example: str
    whole: bool = False

    def read(self, value: Any) -> float:
        number = self._parse(value) if isinstance(value, str) else value
        if not isinstance(number, Real) or (self.whole and number % 1):
            raise ValueError(f"{value!r} is not a number such as {self.example}.")
        unit, size = next(iter(self.units.items()))
        if not (self.low * size <= float(number) <= self.high * size and math.isfinite(number)):
            upper = f"to {self.high:.10g}{unit}" if self.high < math.inf else "or more"
            raise ValueError(
                f"{value} is outside the possible range, {self.low:g}{unit} {upper}. "
                f"Check its unit, as in {self.example}."
            )
        return int(float(number)) if self.whole else float(number)

    def _parse(self, text: str) -> float | None:
        match = _QUANTITY.fullmatch(text.lower())
        if match and not match[2] and "" not in self.units:
            raise ValueError(f"{text} needs a unit, as in {self.example}.")
        size = match and self.units.get(match[2].replace(" ", ""))
        return float(match[1]) * size if match and size else None


@dataclass(frozen=True, kw_only=True)
class Several(Text):
    """A tuple of values of one kind: a pair if ``count`` is 2, or else any number of distinct ones.

    They are sorted unless their order has a meaning, so that equal requests give equal settings.
    """

    each: Text = field(default_factory=RegionName)
    count: int | None = None
    ordered: bool = False

    def read(self, value: Any) -> Any:
        given = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        values = tuple(dict.fromkeys(map(self.each.read, given)))
        if self.count and len(values) != self.count:
            raise ValueError(f"needs {self.count} different values.")
        return values if self.count or self.ordered else tuple(sorted(values))

    @property
    def parsing(self) -> dict[str, Any]:
        # A repeated flag adds to a list, and replaces a pair.
        action = "store" if self.count else "extend"
        return self.each.parsing | {"nargs": self.count or "+", "action": action}


@dataclass(frozen=True, kw_only=True)
class NumberOrNames(Several):
    """A quantity, or else the names of the regions to estimate it from."""

    number: Number

    def read(self, value: Any) -> Any:
        if isinstance(value, Real):
            return self.number.read(value)
        text = value if isinstance(value, str) else " ".join(value)
        match = _QUANTITY.fullmatch(text)
        if match and match[2].replace(" ", "") in ("", *self.number.units):
            return self.number.read(text)
        return super().read(value)


@dataclass(frozen=True)
class Option:
    """All that is known of one option.

    Attributes:
        kind: Reads and checks its value.
        default: Its value if it is not given. If that is None, "auto" asks for it too.
        aliases: Further flags.
        keeps_apart: If scans that differ in it must not be pooled, its key in a fit's ``Choices``.
        name: That of its field.
        help: What it does, from the docstring under that field.
    """

    kind: Text
    default: Any = None
    aliases: tuple[str, ...] = ()
    keeps_apart: str = ""
    name: str = ""
    help: str = ""

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def read(self, value: Any) -> Any:
        """The checked value, from text or a Python value. Raises UsageError."""
        automatic = isinstance(self.kind, Number) and isinstance(value, str) and value == "auto"
        if value is None or automatic:
            return self.default
        try:
            return self.kind.read(value)
        except (ValueError, TypeError) as error:
            raise UsageError(f"{self.flag} {error}") from None


def option(kind: Text, default: Any = None, **more: Any) -> Any:
    """Declare a field of an `Options` class. The arguments are the attributes of `Option`."""
    return field(default=default, metadata={"option": Option(kind, default, **more)})


@dataclass(frozen=True)
class Options:
    """A frozen dataclass whose declared fields are checked as it is made."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            object.__setattr__(self, name, declared.read(getattr(self, name)))

    @classmethod
    @cache
    def declared(cls) -> dict[str, Option]:
        """Its options by name. Python keeps no field's docstring, so the source gives them."""
        source: Any = ast.parse(getsource(cls)).body[0]
        helps = {
            ast.unparse(line.target): " ".join(ast.literal_eval(below.value).split())
            for line, below in pairwise(source.body)
            if isinstance(line, ast.AnnAssign) and isinstance(below, ast.Expr)
        }
        own = {each.name: each.metadata["option"] for each in fields(cls) if each.metadata}
        return {name: replace(own[name], name=name, help=helps.get(name, "")) for name in own}


def keywords_of(function: Callable[..., Any]) -> dict[str, Any]:
    """A function's keyword-only arguments with their defaults. They are how it asks for options."""
    parameters = signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
