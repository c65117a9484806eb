"""BP_ND by the multilinear reference tissue model, with k2' fixed.

It is MA1 over the whole scan, with the plasma's area that the reference tissue implies.
"""

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Citation, Model
from petsubspace.kinetics.models.shared.reference_input import ReferenceInput, whole_scan_input
from petsubspace.kinetics.solvers import multilinear


def _solve(curves: Curves, tissue: ReferenceInput) -> Fit:
    fit = multilinear.fit(curves, tissue.area, tissue.window(curves), tissue.frames.weights)
    return tissue.binding(fit, fit.measures["VT"])


MODEL = Model(
    name="MRTM2",
    needs=("reference",),
    gives=("BPND",),
    citation=Citation(
        "Ichise et al., 2003",
        "Ichise M, Liow JS, Lu JQ, et al. Linearized reference tissue parametric imaging methods. "
        "J Cereb Blood Flow Metab 2003;23:1096-1112.",
    ),
    methods="BP_ND was fitted by MRTM2 ({citation}) from {start} to {end} min.",
    by_default=lambda evidence: evidence.reversible,
    check=whole_scan_input,
    solve=_solve,
)
