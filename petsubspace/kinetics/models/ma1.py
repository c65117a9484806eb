"""V_T by the multilinear analysis MA1, with measured plasma."""

from functools import partial

from petsubspace.kinetics.models.base import Citation, Model
from petsubspace.kinetics.models.shared.arterial_input import late_input, solve_graphically
from petsubspace.kinetics.solvers import multilinear

MODEL = Model(
    name="MA1",
    needs=("blood",),
    gives=("VT", "VTfP", "DVR", "BPND"),
    citation=Citation(
        "Ichise et al., 2002",
        "Ichise M, Toyama H, Innis RB, Carson RE. Strategies to improve neuroreceptor parameter "
        "estimation by linear regression analysis. J Cereb Blood Flow Metab 2002;22:1271-1281.",
    ),
    methods="V_T was fitted by MA1 ({citation}) from {start} to {end} min, with the "
    "arterial input.",
    by_default=lambda evidence: evidence.reversible,
    check=late_input,
    solve=partial(solve_graphically, multilinear.fit),
)
