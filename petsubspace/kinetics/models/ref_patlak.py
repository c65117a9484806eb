"""Net uptake by Patlak's method, with a reference tissue that traps nothing in place of plasma."""

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Input, Model, exact_for_reference
from petsubspace.kinetics.solvers import net_uptake


def _check(evidence: Evidence) -> Input:
    evidence.require_volume()
    frames, sentence = evidence.late_frames, f"The reference was {evidence.reference_name}."
    evidence.require_reference()
    return Input(scan=evidence, frames=frames, uses=("reference",), description=sentence)


def _solve(curves: Curves, source: Input) -> Fit:
    window, reference = source.window(curves), source.scan.require_reference()
    per_minute, level = reference.area[0, window] / 60, reference.values[0, window]
    fit = net_uptake.fit(curves, per_minute, level, window, source.frames.duration)
    uptake = exact_for_reference(fit.measures["Ki"].plus(1), curves, reference).plus(-1)
    return fit.giving({}).adding({"Kiref": uptake})


MODEL = Model(
    name="refPatlak",
    needs=("reference",),
    gives=("Kiref",),
    methods="Net uptake was fitted by the reference Patlak method (Patlak and Blasberg, 1985) from "
    "{start} to {end} min.",
    check=_check,
    solve=_solve,
)
