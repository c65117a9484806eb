"""What the registry of models says of each outcome, and what follows for a cohort."""

from petsubspace.kinetics.models.base import SCALES
from petsubspace.kinetics.models.registry import MODELS

ONE_TISSUE_MODELS = ("MRTM2", "SRTM2")  # reference models whose assumption the curves can reject


def is_known(model: str, measure: str) -> bool:
    """Whether this release has such a model and measure."""
    return model in MODELS and measure in MODELS[model].measures


def scale(model: str, measure: str) -> str:
    """One of absolute, reference, dose and brain: what the values are relative to, if anything."""
    return MODELS[model].measures[measure].scale


def unit(model: str, measure: str) -> str:
    """The measure's unit, which is 1 for a ratio."""
    return MODELS[model].measures[measure].unit


def caveat(model: str, measure: str) -> str:
    """What a contrast of this measure cannot show, or nothing."""
    return SCALES[scale(model, measure)]["caveat"]


def is_static(model: str) -> bool:
    """Whether the model fits no kinetics, as SUV does not."""
    return MODELS[model].static


def uses_blood(model: str) -> bool:
    """Whether the model needs measured arterial blood."""
    return "blood" in MODELS[model].needs


def uses_estimate(model: str) -> bool:
    """Whether the model uses the input that was estimated from the PET."""
    return "estimate" in MODELS[model].needs


def rank(model: str, measure: str, outcome: str | None = None) -> tuple[int, ...]:
    """Sorts the ``outcome`` model first, then kinetic outcomes, absolute ones, measured inputs."""
    places = list(MODELS).index(model), list(MODELS[model].measures).index(measure)
    kind = is_static(model), list(SCALES).index(scale(model, measure))
    return model != outcome, *kind, uses_estimate(model), not uses_blood(model), *places
