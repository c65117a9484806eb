"""The list of kinetic models, and the rules for which of them are fitted to a scan.

A new model needs a file of its own and an entry here. Results are shown in this list's order.
"""

from collections.abc import Collection
from importlib import import_module

from petsubspace.arrays import Floats
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models.base import Input, Model
from petsubspace.kinetics.quality.broken_frames import find_jump

_FILES = (
    *("subspace", "subspace_patlak"),
    *("ma1", "logan", "patlak", "one_tissue", "two_tissue"),
    *("mrtm2", "srtm2", "ref_logan", "ref_patlak", "suv", "suvr"),
)
_ALL: list[Model] = [import_module(f"{__package__}.{file}").MODEL for file in _FILES]
MODELS = {model.name: model for model in _ALL}


def is_main(model: str, measure: str) -> bool:
    """Whether a measure is an outcome, unlike a rate constant or DVR, which is BP_ND plus one."""
    return measure in (MODELS[model].gives[0], "VT", "VTfP", "VTdose", "Ki", "BPND")


def estimates_input(model: str) -> bool:
    """Whether the model takes its input from the PET alone."""
    return model in ("subspace", "subspacePatlak")


def above_zero(measure: str, values: Floats) -> Floats:
    """What a percentage is taken of. BP_ND may be zero, so it gives way to BP_ND + 1."""
    return values + 1 if measure == "BPND" else values


def choose_models(evidence: Evidence, requested: Collection[str] = ()) -> list[Model]:
    """Choose the models that suit a scan, and add those that are ``requested`` by name.

    A chosen model's `check` may still refuse the scan, with a reason for the user. A static scan
    that suits no model gets SUV, so that its refusal can say what is missing.
    """
    held = {
        "estimate": evidence.estimate,
        "blood": evidence.plasma,
        "reference": evidence.reference,
        "dose": evidence.dose_per_weight,
    }
    chosen = [
        model
        for model in MODELS.values()
        if model.name in requested
        or (all(held[need] is not None for need in model.needs) and model.by_default(evidence))
    ]
    return chosen if chosen or evidence.dynamic else [MODELS["SUV"]]


def objection_to(model: Model, source: Input, evidence: Evidence) -> str:
    """Say why ``model``, with the input ``source``, does not suit a scan; "" if it does.

    A model with an objection is fitted only if the user asked for it by name.
    """
    if source.objection:
        return source.objection
    # A jump that all of the brain shares cancels from a ratio.
    if {"blood", "dose"} & set(model.needs) and find_jump(evidence.mean_curve):
        return "The brain's activity jumps within the scan, which spoils absolute values."
    uptake = any(name.startswith("Ki") for name in model.measures)
    volume = {"VT", "BPND"} & model.measures.keys()
    if volume and not uptake and evidence.trapped:
        return "The tracer seems to be trapped, and V_T and BP_ND then have no meaning."
    if uptake and not volume and evidence.reversible and "reference" not in model.needs:
        return "The tracer washes out of most of the brain, and Ki has no meaning where it does."
    return ""
