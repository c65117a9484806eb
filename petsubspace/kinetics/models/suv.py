"""The standardised uptake value: activity over the injected dose per body weight."""

import numpy as np

from petsubspace.errors import NoResultError
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared.uptake_window import WindowInput, mean_ratio, window_input


def _check(evidence: Evidence, *, suv_window: tuple[float, float] | None = None) -> WindowInput:
    if not evidence.dose_per_weight:
        raise NoResultError(
            "The dose per body weight is not known, or is in doubt.",
            "A reference region, named with --ref-region, gives SUVR without it.",
        )
    divisor = np.full(len(evidence.used.timing), evidence.dose_per_weight)
    return window_input(evidence, suv_window, divisor)


MODEL = Model(
    name="SUV",
    needs=("dose",),
    gives=("SUV",),
    methods="SUV (Thie, 2004) is the activity over the injected dose per body weight.",
    static=True,
    by_default=lambda _: True,
    check=_check,
    solve=mean_ratio,
)
