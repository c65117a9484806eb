"""The two-tissue compartment model, with a blood volume. For a trapped tracer, k4 is zero."""

from functools import partial

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared import compartments
from petsubspace.kinetics.models.shared.compartments import CompartmentInput


def _reversible(amplitudes: Floats, rates: Floats) -> dict[str, Floats]:
    """Convert the two exponentials' amplitudes and rates, each (2, n), to V_T and K1 to k4."""
    k1 = amplitudes.sum(0)
    k2 = (amplitudes * rates).sum(0) / k1
    k4 = rates.prod(0) / k2
    k3 = amplitudes.prod(0) * (rates[1] - rates[0]) ** 2 / k1**2 / k2
    # With one tissue empty, its rate could be anything, and so could k4.
    k4 = np.where(amplitudes.all(0), k4, np.nan)
    return {"VT": (amplitudes / rates).sum(0), "K1": k1, "k2": k2, "k3": k3, "k4": k4}


def _trapped(amplitudes: Floats, rates: Floats) -> dict[str, Floats]:
    """Convert amplitudes and rates (2, n), whose first rate is zero, to Ki and K1 to k3."""
    k1 = amplitudes.sum(0)
    k3, k2 = amplitudes * rates[1] / k1
    return {"Ki": amplitudes[0], "K1": k1, "k2": k2, "k3": k3}


def _solve(curves: Curves, blood: CompartmentInput) -> Fit:
    return compartments.fit(curves, blood, 2, _trapped if blood.trapped else _reversible)


MODEL = Model(
    name="2TCM",
    needs=("blood",),
    gives=("VT", "VTfP", "Ki", "K1", "k2", "k3", "k4", "VB", "DVR", "BPND"),
    methods="A two-tissue compartment model with a blood volume (Gunn et al., 2001) was fitted "
    "from {start} to {end} min, with the arterial input, from several starts.",
    maps=False,
    check=partial(compartments.compartment_input, True),
    solve=_solve,
)
