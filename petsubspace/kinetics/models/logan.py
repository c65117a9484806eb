"""V_T as the slope of Logan's plot, with measured plasma."""

from functools import partial

from petsubspace.kinetics.models.base import Citation, Model
from petsubspace.kinetics.models.shared.arterial_input import late_input, solve_graphically
from petsubspace.kinetics.solvers import multilinear

MODEL = Model(
    name="Logan",
    needs=("blood",),
    gives=("VT", "VTfP", "DVR", "BPND"),
    citation=Citation(
        "Logan et al., 1990",
        "Logan J, Fowler JS, Volkow ND, et al. Graphical analysis of reversible radioligand "
        "binding from time-activity measurements. J Cereb Blood Flow Metab 1990;10:740-747.",
    ),
    methods="V_T was fitted by Logan's plot ({citation}) from {start} to {end} min, with the "
    "arterial input.",
    by_default=lambda evidence: evidence.reversible,
    check=late_input,
    solve=partial(solve_graphically, multilinear.logan),
)
