"""A reference tissue as the input of a model."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.graphical import reference_integral
from petsubspace.kinetics.models.shared.model_input import TabulatedInput
from petsubspace.kinetics.models.shared.washout import Washout, estimate_washout
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming, auto_t_star

_TWO_TISSUES = (
    "It assumes one compartment for each tissue, and its BP_ND differs from that of the late "
    "frames, which shows a second. refLogan does not assume that."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReferenceInput(TabulatedInput):
    """A tissue without specific binding, and the plasma's area that its curve implies.

    Its two draws are the areas for a k2' that is one standard error higher and lower.

    Attributes:
        reference: Its curve over the usable frames.
        washout: Its rate k2', in 1/s.
    """

    reference: Curves
    washout: float


class K2Prime(NamedTuple):
    """Regions to take the reference's k2' from: their labels, and their mean curve (frames,)."""

    names: tuple[str, ...]
    curve: Floats | None


K2PrimeOption: TypeAlias = float | Floats | K2Prime | None


def reference_input(
    evidence: Evidence, frames: FrameTiming, k2prime: K2PrimeOption = None
) -> ReferenceInput:
    """The reference tissue with its k2', for a fit over the last ``frames`` of the scan.

    Args:
        evidence: The scan.
        frames: Those to be fitted.
        k2prime: As in `find_washout`.
    """
    evidence.require_volume()
    reference, (rate, error, source) = evidence.require_reference(), find_washout(evidence, k2prime)
    areas = np.array(
        [
            reference_integral(reference.values[0], reference.timing, rate / factor)
            for factor in (1, 1 - error, 1 + error)
        ]
    )
    holds = _one_tissue_holds(evidence, areas[0])
    return ReferenceInput(
        frames=frames,
        scale="reference",
        uses=("reference",),
        settings={
            "ReferenceWashout": rate,
            "ReferenceWashoutUnits": "1/s",
            "ReferenceWashoutRule": _washout_rule(k2prime),
            "OneTissueHolds": holds,
        },
        objection="" if holds or len(frames) < len(reference.timing) else _TWO_TISSUES,
        description=f"The reference was {evidence.reference_name}, with k2' fixed at "
        f"{60 * rate:.3g}/min, {source}.",
        area=areas[0, -len(frames) :],
        draws=areas[1:, -len(frames) :],
        reference=reference,
        clearing=evidence.clearing,
        washout=rate,
    )


def _one_tissue_holds(evidence: Evidence, area: Floats) -> bool:
    """Whether all frames give the binding that the late ones do, which assume no one tissue."""
    timing = evidence.used.timing
    curves = Curves.of(evidence.screening.extremes[1:, : len(timing)], timing)
    late = curves.window(auto_t_star(timing))
    whole = multilinear.volumes(curves, area, curves.usable, timing.weights)
    settled = multilinear.fit(curves, area[late], late, timing.duration[late]).measures["VT"]
    allowed = limits.MOST_ONE_TISSUE_BIAS * np.abs(settled.value - 1) + 2 * settled.se
    return not (np.abs(whole - settled.value) > allowed).any()


def find_washout(evidence: Evidence, k2prime: K2PrimeOption = None) -> Washout:
    """The reference's k2'.

    Args:
        evidence: The scan.
        k2prime: The rate in 1/s, or the curve (frames,) to take it from. None takes it from
            all regions.
    """
    reference, timing = evidence.require_reference().values[0], evidence.used.timing
    if isinstance(k2prime, float):
        return Washout(k2prime, 0.0, "as given")
    if k2prime is not None:
        names, curve = k2prime if isinstance(k2prime, K2Prime) else (("the given curve",), k2prime)
        if curve is None:
            raise NoResultError("The regions that were to give k2' have no curve.")
        named = Curves.of(curve[evidence.brain.usable], timing)
        found = estimate_washout(named, np.ones(1), reference)
        return found._replace(source=f"by MRTM on {', '.join(names)}")
    if evidence.regions is None or evidence.region_sizes is None:
        return estimate_washout(evidence.used, evidence.sizes, reference)
    regions = Curves.of(evidence.regions.values[:, evidence.brain.usable], timing)
    return estimate_washout(regions, evidence.region_sizes, reference)


def _washout_rule(k2prime: K2PrimeOption) -> str:
    """A text that is equal for scans whose k2' was found alike."""
    if isinstance(k2prime, float):
        return f"fixed at {60 * k2prime:.4g}/min"
    named = "+".join(sorted(k2prime.names)) if isinstance(k2prime, K2Prime) else "a given curve"
    return "estimated" if k2prime is None else f"from {named}"
