"""Curves with known kinetics, and a short way to fit them."""

import numpy as np

from petsubspace.kinetics.curves import Curves, Plasma
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import FengInput, Tissue, fine_time

TIMING = FrameTiming.from_durations(np.repeat([15, 60, 120, 300], [8, 4, 7, 14]), 1221.8)
TIME = fine_time(TIMING)
PLASMA = Plasma(TIME, FengInput()(TIME))
# Metabolites make whole blood outlast the parent tracer.
BLOOD = Plasma(TIME, 0.8 * PLASMA.activity + 2 * -np.expm1(-np.maximum(TIME - 15, 0) / 600))

ONE_TISSUE = [Tissue(0.4, 0.1), Tissue(0.5, 0.03), Tissue(0.45, 0.04), Tissue(0.15, 0.035)]
TWO_TISSUES = [
    Tissue(0.3, 0.2, 0.06, 0.05),
    Tissue(0.12, 0.1, 0.08, 0.04),
    Tissue(0.5, 0.3, 0.1, 0.03),
]
TRAPPED = [Tissue(0.1, 0.14, 0.09), Tissue(0.05, 0.11, 0.05), Tissue(0.12, 0.2, 0.05)]


def curves_of(tissues, blood_volume=0.0, plasma=PLASMA, timing=TIMING):
    fine = np.array([tissue.curve(TIME, plasma.activity) for tissue in tissues])
    return timing.average(TIME, (1 - blood_volume) * fine + blood_volume * BLOOD.activity)


def evidence_of(curves, timing=TIMING, **known):
    return Evidence(Curves.of(curves, timing), np.ones(len(curves)), **known)


def fit(name, evidence, values=None, **options):
    """Fit the evidence's own brain curves, or these."""
    brain, model = evidence.brain, MODELS[name].with_options(**options)
    curves = brain if values is None else Curves(np.atleast_2d(values), brain.timing, brain.usable)
    return model.fit(curves, model.check(evidence))


def values_of(result):
    return {name: measure.value for name, measure in result.measures.items()}
