"""The standardised uptake value ratio: activity over that of a reference region."""

from dataclasses import replace

from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Model, exact_for_reference
from petsubspace.kinetics.models.shared.uptake_window import WindowInput, mean_ratio, window_input


def _check(evidence: Evidence, *, suv_window: tuple[float, float] | None = None) -> WindowInput:
    reference = evidence.require_reference().values[0]
    source = window_input(evidence, suv_window, reference)
    if not reference[source.window(evidence.used)] @ source.seconds > 0:
        raise NoResultError("The reference region holds no activity in the window.")
    description = f"{source.description} The reference was {evidence.reference_name}."
    return replace(source, uses=("reference",), description=description)


def _solve(curves: Curves, source: WindowInput) -> Fit:
    fit, reference = mean_ratio(curves, source), Curves.of(source.divisor, curves.timing)
    return fit.giving({"SUVR": exact_for_reference(fit.measures["SUV"], curves, reference)})


MODEL = Model(
    name="SUVR",
    needs=("reference",),
    gives=("SUVR",),
    methods="SUVR is the SUV (Thie, 2004) over a reference region's.",
    static=True,
    by_default=lambda _: True,
    check=_check,
    solve=_solve,
)
