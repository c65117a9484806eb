"""The shapes of the plasma's area that a scan's curves leave plausible.

The prior is ``simulate.family``. Its posterior has no closed form, since every tissue's rate
constants, the mixing of tissues and the faults of the scan must be integrated out. So it was
fitted once to that family's scans (neural posterior estimation), by ``benchmarks/input_train.py``.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind.network import FREEDOM, Parameters, predict
from petsubspace.kinetics.blind.summary import summarise
from petsubspace.kinetics.timing import FrameTiming


def draw_shapes(
    curves: Floats,
    timing: FrameTiming,
    volumes: Floats,
    infusion: bool,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """``count`` or a few more equally likely shapes, in random order, whose mean is exact.

    They come from several networks that were fitted apart. On a scan unlike the family's these
    tend to disagree, which widens the posterior.
    """
    summary = summarise(curves[None], timing, volumes[None], np.array([infusion]))
    shapes = []
    for member in _members():
        centre, log_precision, coupling = (part[0] for part in predict(member, summary))
        scores = rng.standard_t(FREEDOM, (-(-count // (2 * len(_members()))), len(centre)))
        steps = (scores * np.exp(-log_precision)) @ np.linalg.inv(coupling).T
        standard = centre + np.vstack([steps, -steps])
        shapes.append(standard @ member["shape_matrix"] + member["shape_offset"])
    return rng.permutation(np.vstack(shapes))


@cache
def _members() -> list[Parameters]:
    with (files(__package__) / "posterior.npz").open("rb") as stream:
        stacked = dict(np.load(stream))
    count = len(stacked["shape_offset"])
    return [{name: values[index] for name, values in stacked.items()} for index in range(count)]
