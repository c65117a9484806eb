"""The standardised uptake value: activity over the injected dose per body weight."""

import numpy as np

from petsubspace.errors import NoResultError
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models.base import Citation, Model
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
    citation=Citation(
        "Thie, 2004",
        "Thie JA. Understanding the standardized uptake value, its methods, and implications for "
        "usage. J Nucl Med 2004;45:1431-1434.",
    ),
    methods="SUV ({citation}) is the activity over the injected dose per body weight.",
    static=True,
    by_default=lambda _: True,
    check=_check,
    solve=mean_ratio,
)
