"""The one-tissue compartment model, with a blood volume."""

from functools import partial

from petsubspace.arrays import Floats
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared import compartments


def _constants(amplitudes: Floats, rates: Floats) -> dict[str, Floats]:
    """Convert the exponential's amplitude and rate, each (1, n), to V_T, K1 and k2."""
    return {"VT": amplitudes[0] / rates[0], "K1": amplitudes[0], "k2": rates[0]}


MODEL = Model(
    name="1TCM",
    needs=("blood",),
    gives=("VT", "VTfP", "K1", "k2", "VB", "DVR", "BPND"),
    methods="A one-tissue compartment model with a blood volume (Gunn et al., 2001) was fitted "
    "from {start} to {end} min, with the arterial input.",
    maps=False,
    check=partial(compartments.compartment_input, False),
    solve=partial(compartments.fit, tissues=1, constants=_constants),
)
