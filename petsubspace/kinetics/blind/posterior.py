"""The shapes of the plasma's area that a scan's curves leave plausible.

The prior is ``simulate.family``. Its posterior has no closed form, since every tissue's rate
constants, the mixing of tissues and the faults of the scan must be integrated out. So it was
fitted once to that family's scans (neural posterior estimation), by ``benchmarks/input_train.py``.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind.network import FREEDOM, Parameters, predict
from petsubspace.kinetics.blind.summary import summarise
from petsubspace.kinetics.timing import FrameTiming


class Posterior(NamedTuple):
    shapes: Floats  # (draws, terms), equally likely and in random order; their mean is exact
    drug: float  # the probability that tracer was displaced in mid-scan, from a prior of 1 in 9


def infer(
    curves: Floats,
    timing: FrameTiming,
    volumes: Floats,
    infusion: bool,
    count: int,
    rng: np.random.Generator,
) -> Posterior:
    """The posterior, with ``count`` draws or a few more.

    It is the mixture of several networks' that were fitted apart. On a scan unlike the family's
    these tend to disagree, which widens it.
    """
    summary = summarise(curves[None], timing, volumes[None], np.array([infusion]))
    shapes, log_odds = [], []
    for member in _members():
        centre, log_precision, coupling, drug = (part[0] for part in predict(member, summary))
        log_odds.append(drug)
        scores = rng.standard_t(FREEDOM, (-(-count // (2 * len(_members()))), len(centre)))
        steps = (scores * np.exp(-log_precision)) @ np.linalg.inv(coupling).T
        standard = centre + np.vstack([steps, -steps])
        shapes.append(standard @ member["shape_matrix"] + member["shape_offset"])
    return Posterior(rng.permutation(np.vstack(shapes)), float(expit(np.mean(log_odds))))


@cache
def _members() -> list[Parameters]:
    with (files(__package__) / "posterior.npz").open("rb") as stream:
        stacked = dict(np.load(stream))
    count = len(stacked["shape_offset"])
    return [{name: values[index] for name, values in stacked.items()} for index in range(count)]
