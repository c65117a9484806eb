"""V_T by the multilinear analysis MA1, with measured plasma."""

from functools import partial

from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared.arterial_input import late_input, solve_graphically
from petsubspace.kinetics.solvers import multilinear

MODEL = Model(
    name="MA1",
    needs=("blood",),
    gives=("VT", "VTfP", "DVR", "BPND"),
    methods="V_T was fitted by MA1 (Ichise et al., 2002) from {start} to {end} min, with the "
    "arterial input.",
    by_default=lambda evidence: evidence.reversible,
    check=late_input,
    solve=partial(solve_graphically, multilinear.fit),
)
