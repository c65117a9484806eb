"""A family of plasma areas that are positive and rising whatever their parameters.

The area P is described by its local exponent ``g = d log P / d log t``, or ``t * plasma / P``:
0 once the plasma is clear, about 0.25 after a usual bolus, 1 for a constant plasma level. The log
of g is a polynomial in log t. Time is a fraction of the scan's length, at which P is 1.
"""

import numpy as np
from numpy.polynomial.legendre import legvander

from petsubspace.arrays import Floats

# Before this fraction of the scan the bolus is still mixing, and no smooth curve describes it.
EARLIEST = 0.05
TERMS = 4
NODES = np.geomspace(EARLIEST, 1, 61)
_BASIS = legvander(np.linspace(-1, 1, len(NODES)), TERMS - 1)


def area(shapes: Floats, fractions: Floats) -> Floats:
    """P at each of ``fractions``, for ``shapes`` (..., TERMS)."""
    exponent = np.exp(shapes @ _BASIS.T)
    rise = (exponent[..., 1:] + exponent[..., :-1]) / 2 * np.diff(np.log(NODES))
    log_area = np.concatenate([np.zeros_like(rise[..., :1]), rise.cumsum(-1)], -1)
    return np.exp((log_area - log_area[..., -1:]) @ _interpolation(fractions))


def plasma(shapes: Floats, fractions: Floats) -> Floats:
    """The slope of P at each of ``fractions``, per scan length."""
    exponent = np.exp(shapes @ _BASIS.T @ _interpolation(fractions))
    return exponent * area(shapes, fractions) / fractions


def fit_shapes(exponents: Floats) -> Floats:
    """The shapes closest to local exponents (..., NODES). Late times, being fitted, count more."""
    weights = np.sqrt(NODES)
    return (np.log(exponents) * weights) @ np.linalg.pinv(_BASIS * weights[:, None]).T


def _interpolation(fractions: Floats) -> Floats:
    return np.array([np.interp(np.log(fractions), np.log(NODES), e) for e in np.eye(len(NODES))])
