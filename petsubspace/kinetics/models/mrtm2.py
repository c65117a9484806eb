"""BP_ND by the multilinear reference tissue model, with k2' fixed.

It is MA1 over the whole scan, with the plasma's area that the reference tissue implies.
"""

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared.reference_input import ReferenceInput, whole_scan_input
from petsubspace.kinetics.solvers import multilinear


def _solve(curves: Curves, tissue: ReferenceInput) -> Fit:
    fit = multilinear.fit(curves, tissue.area, tissue.window(curves), tissue.frames.weights)
    return tissue.binding(fit, fit.measures["VT"])


MODEL = Model(
    name="MRTM2",
    needs=("reference",),
    gives=("BPND",),
    methods="BP_ND was fitted by MRTM2 (Ichise et al., 2003) from {start} to {end} min.",
    by_default=lambda evidence: evidence.reversible,
    check=whole_scan_input,
    solve=_solve,
)
