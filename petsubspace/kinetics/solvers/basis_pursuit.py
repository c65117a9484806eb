"""Weighted basis pursuit denoising (Jiao et al., section 2.2) of many curves at once.

The solver is compiled, in plain loops. SciPy's `nnls` on each curve took twenty times as long, and
the same steps as Numba's array expressions six times.
"""

import numba
import numpy as np

from petsubspace.arrays import Bools, Floats

# Chosen on a phantom, as in the paper's section 2.3: `python benchmarks/motion_mu.py`.
DEFAULT_MU = 0.0068
MU_GRID = np.geomspace(1e-4, 1, 25)

_RIDGE = 1e-11  # keeps the active functions solvable when they are nearly dependent
_TOLERANCE = 1e-9


def basis_pursuit(
    curves: Floats, basis: Floats, weights: Floats, mu: float, *, positive: bool = False
) -> Floats:
    """Coefficients (curves, functions), so that ``coefficients @ basis.T`` is the fit.

    ``curves`` is (curves, frames), ``basis`` is (frames, functions), and ``weights`` are the
    frames' inverse variances. Each weighted curve y and basis function is scaled to unit length,
    which frees ``mu`` from units. Then ``|y - basis @ c|**2 / 2 + mu * sum(abs(c))`` is minimised
    exactly. With ``positive`` and a ``mu`` of 0, that is spectral analysis. A frame that is NaN
    is left out of that curve's fit.
    """
    root = np.sqrt(weights)
    design = basis * root[:, None]
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    design = np.ascontiguousarray(design / lengths, float)
    scaled = np.ascontiguousarray(curves * root, float)
    sizes = np.sqrt(np.nansum(scaled**2, axis=1, keepdims=True))
    scaled /= np.where(sizes > 0, sizes, 1)
    coefficients = np.zeros((len(curves), basis.shape[1]))
    projections = np.nan_to_num(scaled) @ design
    _solve_all(projections, np.isnan(scaled), design, float(mu), positive, coefficients)
    return coefficients * sizes / lengths


def cross_validation_losses(curves: Floats, basis: Floats, weights: Floats) -> Floats:
    """For each of ``MU_GRID``, the mean squared error of predicting a frame from the others.

    The arguments are as in `basis_pursuit`.
    """
    frames = np.arange(curves.shape[1])
    without = np.repeat(curves[:, None].astype(float), len(frames), axis=1)
    without[:, frames, frames] = np.nan
    losses = []
    for mu in MU_GRID:
        coefficients = basis_pursuit(without.reshape(-1, len(frames)), basis, weights, mu)
        predicted = (coefficients.reshape(*curves.shape, -1) * basis).sum(-1)
        losses.append(np.nanmean(weights * (predicted - curves) ** 2))
    return np.array(losses)


@numba.njit(cache=True, nogil=True)
def _solve_all(
    projections: Floats, unseen: Bools, design: Floats, mu: float, positive: bool, out: Floats
) -> None:
    """Solve for each curve, taking its ``unseen`` frames out of the Gram matrix. Fills ``out``."""
    whole = design.T @ design
    for row in range(len(out)):
        gram = whole
        for frame in np.flatnonzero(unseen[row]):
            gram = gram - np.outer(design[frame], design[frame])
        _solve(gram, projections[row], mu, positive, out[row])


@numba.njit(cache=True, nogil=True)
def _solve(gram: Floats, projection: Floats, mu: float, positive: bool, x: Floats) -> None:
    """Lawson and Hanson's active-set method, on the paper's split of x into two signs."""
    size = len(x)
    active, signs = np.empty(size, np.int64), np.empty(size)
    system = np.empty((size, size + 1))
    count = 0
    for _ in range(10 * size):
        best, steepest = -1, mu + _TOLERANCE
        for i in range(size):
            slope = projection[i]
            for a in range(count):
                slope -= gram[active[a], i] * x[active[a]]
            if x[i] == 0 and (slope if positive else abs(slope)) > steepest:
                best, steepest, signs[count] = i, abs(slope), np.sign(slope)
        if best < 0:
            return
        active[count] = best
        count += 1
        while count:
            for a in range(count):
                for b in range(count):
                    system[a, b] = gram[active[a], active[b]]
                system[a, a] += _RIDGE
                system[a, count] = projection[active[a]] - mu * signs[a]
            _eliminate(system, count)
            # Walk towards the solution until a coefficient would change sign, and drop that one.
            reach, blocked = 1.0, -1
            for a in range(count):
                now, goal = x[active[a]], system[a, count]
                if goal * signs[a] < 0 and now / (now - goal) < reach:
                    reach, blocked = now / (now - goal), a
            for a in range(count):
                x[active[a]] += reach * (system[a, count] - x[active[a]])
            if blocked < 0:
                break
            x[active[blocked]] = 0
            count -= 1
            active[blocked], signs[blocked] = active[count], signs[count]


@numba.njit(cache=True, nogil=True)
def _eliminate(system: Floats, count: int) -> None:
    """Solve a positive definite system in place, by Gauss and Jordan's elimination.

    Column ``count`` holds the right-hand side, and then the solution.
    """
    for pivot in range(count):
        for column in range(pivot + 1, count + 1):
            scaled = system[pivot, column] / system[pivot, pivot]
            for row in range(count):
                system[row, column] -= system[row, pivot] * scaled
            system[pivot, column] = scaled
