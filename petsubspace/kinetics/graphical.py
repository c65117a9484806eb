"""MA1, Logan's plot and MRTM2 on plain arrays.

MA1 and Logan weight the fitted frames by duration. MRTM2 spans the whole scan, over which decay
matters too, so it uses the frames' precision. A curve that cannot be fitted gives NaN.
"""

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import Measure
from petsubspace.kinetics.models.shared.reference_input import estimate_washout, reference_integral
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming


def fit_ma1(curves: Floats, timing: FrameTiming, integral: Floats, first_frame: int) -> Measure:
    """V_T by Ichise's MA1.

    Args:
        curves: (n, frames), decay corrected.
        timing: The frames.
        integral: The plasma's area up to the middle of each fitted frame, in the curves' unit
            times seconds.
        first_frame: It and all that follow are fitted.

    Returns:
        V_T and its standard error, each (n,).
    """
    return multilinear.fit(*_from_frame(curves, timing, integral, first_frame)).measures["VT"]


def fit_logan(curves: Floats, timing: FrameTiming, integral: Floats, first_frame: int) -> Measure:
    """V_T as the slope of Logan's plot, which noise pulls down. Arguments as in `fit_ma1`."""
    return multilinear.logan(*_from_frame(curves, timing, integral, first_frame)).measures["VT"]


def ma1_volumes(curves: Floats, timing: FrameTiming, integrals: Floats, first_frame: int) -> Floats:
    """V_T (draws, n) for many ``integrals`` (draws, fitted frames).

    The other arguments are as in `fit_ma1`.
    """
    return multilinear.volumes(*_from_frame(curves, timing, integrals, first_frame))


def fit_mrtm2(
    curves: Floats, timing: FrameTiming, reference_curve: Floats, washout: float
) -> Measure:
    """BP_ND by Ichise's MRTM2, over all frames.

    Args:
        curves: (n, frames), decay corrected.
        timing: The frames.
        reference_curve: (frames,), of a tissue without specific binding.
        washout: Its rate k2', in 1/s; see `reference_washout`.

    Returns:
        BP_ND and its standard error, each (n,).
    """
    integral = reference_integral(reference_curve, timing, washout)
    rows, _, window, _ = _from_frame(curves, timing, integral, 0)
    return multilinear.fit(rows, integral, window, timing.weights).measures["VT"].plus(-1)


def reference_washout(
    curves: Floats, timing: FrameTiming, reference_curve: Floats, volumes: Floats | None = None
) -> float:
    """The reference's washout rate k2' (1/s), by MRTM on the highest-binding curves.

    Args:
        curves: (n, frames), of brain tissue.
        timing: The frames.
        reference_curve: (frames,), of a tissue without specific binding.
        volumes: (n,), which weight the curves when they are pooled.

    Raises:
        NoResultError: If the curves do not determine it.
    """
    sizes = np.ones(len(curves)) if volumes is None else np.asarray(volumes, float)
    return float(estimate_washout(Curves.of(curves, timing), sizes, reference_curve).rate)


def _from_frame(
    curves: Floats, timing: FrameTiming, integral: Floats, first_frame: int
) -> tuple[Curves, Floats, Bools, Floats]:
    """Convert plain arrays to the curves, integral, window and weights that `multilinear` takes."""
    window = np.zeros(len(timing), bool)
    window[first_frame:] = True
    return Curves.of(curves, timing), np.asarray(integral, float), window, timing.duration[window]
