"""Parse units, radionuclides and tracer names, in the many ways that people spell them."""

import math
import re

from petsubspace.dataset.files import quantity
from petsubspace.errors import NoResultError
from petsubspace.kinetics.quality import limits

_PREFIXES = {"": 1.0, "p": 1e-12, "n": 1e-9, "u": 1e-6, "m": 1e-3, "k": 1e3, "g": 1e9}
_BECQUERELS = {f"{prefix}ci": 3.7e10 * size for prefix, size in _PREFIXES.items()}
# Case cannot be trusted, but nobody measures PET in millibecquerels or megacuries.
_BECQUERELS |= {f"{prefix}bq": size for prefix, size in _PREFIXES.items()} | {"mbq": 1e6}
_VOLUMES = {"ml": 1.0, "cc": 1.0, "ccm": 1.0, "cm3": 1.0, "l": 1e3, "ul": 1e-3, "mm3": 1e-3}
_CONCENTRATION = re.compile(rf"({'|'.join(_BECQUERELS)})(?:per)?({'|'.join(_VOLUMES)})1?")

SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0}
SECONDS |= {"min": 60.0, "minute": 60.0, "minutes": 60.0, "h": 3600.0}
KILOGRAMS = {"kg": 1.0, "kgs": 1.0, "kilogram": 1.0, "kilograms": 1.0, "g": 1e-3, "grams": 1e-3}
KILOGRAMS |= {"lb": 0.45359237, "lbs": 0.45359237, "pounds": 0.45359237}

# Element symbol, element name, mass number and half-life in seconds.
_NUCLIDES = (
    ("c", "carbon", 11, 1221.8),
    ("n", "nitrogen", 13, 597.9),
    ("o", "oxygen", 15, 122.24),
    ("f", "fluorine", 18, 6586.2),
    ("cu", "copper", 62, 580.4),
    ("cu", "copper", 64, 45723.6),
    ("ga", "gallium", 68, 4062.6),
    ("br", "bromine", 76, 58320.0),
    ("rb", "rubidium", 82, 75.45),
    ("zr", "zirconium", 89, 282276.0),
    ("i", "iodine", 124, 360806.0),
)


def _plain(text: str) -> str:
    """Lower-case letters and digits, with superscripts and the micro sign spelled out."""
    spelled = text.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹\u00b5\u03bc", "0123456789uu")).lower()
    return re.sub(r"[^a-z0-9]", "", spelled.replace("becquerel", "bq"))


def becquerels(unit: str) -> float | None:
    """How many Bq one of this unit is, or None if it is no unit of activity.

    >>> becquerels("MBq"), becquerels("mCi")
    (1000000.0, 37000000.0)
    """
    return _BECQUERELS.get(_plain(unit))


def becquerels_per_ml(unit: str) -> float | None:
    """How many Bq/mL one of this unit is, or None if it is no activity concentration.

    >>> [becquerels_per_ml(unit) for unit in ("BQML", "kBq/cc", "nCi/mL", "SUV")]
    [1.0, 1000.0, 37.0, None]
    """
    match = _CONCENTRATION.fullmatch(_plain(unit))
    return _BECQUERELS[match[1]] / _VOLUMES[match[2]] if match else None


def standard_spelling(unit: str) -> str:
    """A unit of activity concentration as BIDS spells it. Any other stays as it is.

    >>> [standard_spelling(unit) for unit in ("BQML", "kbq/cc", "nCi/ml", "MBq/L", "SUV")]
    ['Bq/mL', 'kBq/mL', 'nCi/mL', 'kBq/mL', 'SUV']
    """
    size = becquerels_per_ml(unit) or 0.0
    usual = (f"{name}/mL" for name in ("Bq", "kBq", "MBq", "nCi", "uCi", "mCi"))
    return next((name for name in usual if math.isclose(becquerels_per_ml(name) or 1, size)), unit)


def is_suv(unit: str) -> bool:
    """Whether an image in this unit is already divided by the dose per body weight.

    >>> [is_suv(unit) for unit in ("g/mL", "GML", "SUVbw", "g/cm^3", "SUVR", "SUVlbm")]
    [True, True, True, True, False, False]
    """
    return bool(re.fullmatch(r"(suv(bw)?)?(g(ml|cc|cm3)1?)?(suv(bw)?)?", _plain(unit) or "none"))


def is_kinetic(unit: str) -> bool:
    """Whether this is the unit of a distribution volume or a rate, as in a parametric map.

    >>> [is_kinetic(unit) for unit in ("mL/cm^3", "mL/100g/min", "1/min", "g/mL", "counts/s")]
    [True, True, True, False, False]
    """
    return bool(re.fullmatch(r"ml(min1?)?(100)?(cm3|ccm?|ml|g)1?(min1?)?|1?min1?", _plain(unit)))


def kilograms(stated: object, unit: str | None = None) -> float:
    """A body weight such as 80 or "176 lb". Raises NoResultError if it cannot be one."""
    weight, own_unit = quantity(stated) or (math.nan, None)
    weight *= KILOGRAMS.get(str(own_unit or unit or "kg").strip().lower(), math.nan)
    if not limits.BODY_KILOGRAMS[0] <= weight <= limits.BODY_KILOGRAMS[1]:
        shown = stated if own_unit else f"{stated} {unit or 'kg'}"
        raise NoResultError(f"A body weight of {shown} is not plausible.")
    return weight


def nuclide_with(half_life: object) -> tuple[str, float] | None:
    """The name and half-life of the radionuclide that DICOM's half-life, in seconds, belongs to."""
    stated, _ = quantity(half_life) or (math.nan, None)
    near = (row for row in _NUCLIDES if math.isclose(row[3], stated, rel_tol=0.01))
    return next(((f"{row[0].title()}{row[2]}", row[3]) for row in near), None)


def nuclide(text: str) -> tuple[str, float] | None:
    """A radionuclide's usual name and its half-life in seconds, or None if it is not known.

    >>> {nuclide(name) for name in ("C11", "11C", "[11C]", "C-11", "^11^Carbon")}
    {('C11', 1221.8)}
    """
    for symbol, element, mass, seconds in _NUCLIDES:
        if re.fullmatch(rf"{mass}({symbol}|{element})|({symbol}|{element}){mass}", _plain(text)):
            return f"{symbol.title()}{mass}", seconds
    return None


def compound(tracer: str) -> str:
    """A tracer's name without its nuclide, in one spelling.

    >>> {compound(name) for name in ("MC1", "[11C]MC-1", "C-11 mc1", "11CMC1", "mc1 (11C)")}
    {'mc1'}
    """
    name = re.sub(r"^\W*(11\W?c|c\W?11|18\W?f|f\W?18)", "", tracer.casefold())
    return "".join(word for word in re.findall(r"[^\W_]+", name) if not nuclide(word))
