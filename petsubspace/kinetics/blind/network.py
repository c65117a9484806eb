"""The small network that turns a scan's summary into a posterior over the input's shape.

It is written with array operators alone, so that the training can differentiate this same code.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind.summary import Summary

Parameters = Mapping[str, Floats]

# The posterior's tails: those of Student's t with this many degrees of freedom.
FREEDOM = 6


class Prediction(NamedTuple):
    """For each scan, the posterior of its shape y in standard coordinates, and the odds of a drug.

    Each element of ``exp(log_precision) * (coupling @ (y - centre))`` is an independent t variate.
    """

    centre: Floats  # (scans, terms)
    log_precision: Floats
    coupling: Floats  # (scans, terms, terms), lower triangular with a unit diagonal
    drug_log_odds: Floats  # (scans,)


def predict(parameters: Parameters, summary: Summary) -> Prediction:
    def linear(name: str, values: Floats) -> Floats:
        return values @ parameters[f"{name}_matrix"] + parameters[f"{name}_offset"]

    scan = linear("standard_scan", summary.scan)
    # Every curve passes through the same layers and is then averaged, so any number will do.
    curves = linear("standard_curve", summary.curves)
    curves = _bend(linear("curve", curves) + linear("context", scan)[:, None])
    curves = _bend(linear("curve_hidden", curves))
    pooled = (curves * summary.weights[..., None]).sum(1)
    hidden = _bend(linear("scan", scan) + linear("pooled", pooled))
    hidden = hidden + _bend(linear("first_hidden", hidden))
    hidden = hidden + _bend(linear("second_hidden", hidden))
    centre, log_precision = linear("centre", hidden), linear("precision", hidden)
    terms = centre.shape[-1]
    coupling = linear("coupling", hidden).reshape(-1, terms, terms)
    coupling = coupling * np.tri(terms, k=-1) + np.eye(terms)
    return Prediction(centre, log_precision, coupling, linear("drug", hidden)[:, 0])


def _bend(values: Floats) -> Floats:
    """A smooth rectifier."""
    return values * (0.5 + values / (2 + 2 * abs(values)))
