"""BP_ND from Logan's plot, with a reference tissue and its k2' in place of the plasma."""

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared.reference_input import ReferenceInput, late_input
from petsubspace.kinetics.solvers import multilinear


def _solve(curves: Curves, tissue: ReferenceInput) -> Fit:
    fit = multilinear.logan(curves, tissue.area, tissue.window(curves), tissue.frames.duration)
    return tissue.binding(fit, fit.measures["VT"])


MODEL = Model(
    name="refLogan",
    needs=("reference",),
    gives=("BPND",),
    methods="BP_ND was fitted by the reference Logan plot (Logan et al., 1996) from {start} to "
    "{end} min.",
    by_default=lambda evidence: evidence.reversible,
    check=late_input,
    solve=_solve,
)
