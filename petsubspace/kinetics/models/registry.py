"""The list of kinetic models, and the rules for which of them are fitted to a scan.

A new model needs a file of its own and an entry here. Results are shown in this list's order.
"""

from collections.abc import Collection

from petsubspace.arrays import Floats
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models import (
    logan,
    ma1,
    mrtm2,
    one_tissue,
    patlak,
    ref_logan,
    ref_patlak,
    srtm2,
    subspace,
    subspace_patlak,
    suv,
    suvr,
    two_tissue,
)
from petsubspace.kinetics.models.base import Input, Model
from petsubspace.kinetics.quality.broken_frames import find_jump

_ALL: tuple[Model, ...] = (
    subspace.MODEL,
    subspace_patlak.MODEL,
    ma1.MODEL,
    logan.MODEL,
    patlak.MODEL,
    one_tissue.MODEL,
    two_tissue.MODEL,
    mrtm2.MODEL,
    srtm2.MODEL,
    ref_logan.MODEL,
    ref_patlak.MODEL,
    suv.MODEL,
    suvr.MODEL,
)
MODELS = {model.name: model for model in _ALL}


def is_main(model: str, measure: str) -> bool:
    """Whether a measure is an outcome, unlike a rate constant or DVR, which is BP_ND plus one."""
    return measure in (MODELS[model].gives[0], "VT", "VTfP", "VTdose", "Ki", "BPND")


def estimates_input(model: str) -> bool:
    """Whether the model takes its input from the PET alone."""
    return model in (subspace.MODEL.name, subspace_patlak.MODEL.name)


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
    return chosen if chosen or evidence.dynamic else [suv.MODEL]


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
