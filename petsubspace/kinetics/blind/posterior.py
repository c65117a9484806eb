"""The shapes of the plasma's area that the curves leave plausible."""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind import shape
from petsubspace.kinetics.timing import FrameTiming


def draw_shapes(
    curves: Floats, timing: FrameTiming, volumes: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """Equally likely shapes, as (count, shape.TERMS)."""
    shapes = rng.standard_t(5, (count, shape.TERMS)) * [0.35, 0.3, 0.15, 0.05] + [-1.25, 0, 0, 0]
    shapes = np.minimum(shapes, 0.5)
    fitted = timing.end > timing.end[-1] / 4
    root = np.sqrt(timing.duration[fitted])
    activity, area = curves[:, fitted] * root, timing.integrate(curves)[:, fitted] * root
    integrals = shape.area(shapes, timing.mid[fitted] / timing.end[-1]) * root
    pp, pa, pc = (integrals**2).sum(1)[:, None], integrals @ area.T, integrals @ activity.T
    aa, ac, cc = (area**2).sum(1), (area * activity).sum(1), (activity**2).sum(1)
    misfit = 1 - (ac**2 / aa + (pc - pa * ac / aa) ** 2 / (pp - pa**2 / aa)) / cc
    weights = (np.average(misfit, 1, volumes) + 1e-6) ** -3.0
    return shapes[rng.choice(count, count, p=weights / weights.sum())]
