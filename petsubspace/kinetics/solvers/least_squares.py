"""Least squares for many small problems at once.

Linear fits on two regressors have a closed form, which gives NaN where the two are collinear.
Nonlinear fits with bounds use Levenberg and Marquardt's method. SciPy solves one problem in each
call, and its overhead would be nearly all of a regional table's time.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from petsubspace.arrays import Bools, Floats

# Two regressors whose squared sine is smaller are one regressor, to rounding.
COLLINEAR = 1e-12

MAX_ROUNDS = 300
# A search ends when the best step in sight would lower the sum of squares by under this share.
TOLERANCE = 1e-9
# Or when the residual is this small a share of the target, in sums of squares.
PERFECT = 1e-14
# Beyond this damping a step is lost in rounding, so the point is a minimum.
MAX_DAMPING = 1e8
RIDGE = 1e-12


def regress(target: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """The slopes of ``target`` on two regressors.

    Args:
        target: (..., frames), already multiplied by the root of any weights.
        first: Likewise. The three broadcast against each other.
        second: Likewise.

    Returns:
        The slope on each regressor, as (...).

    >>> regress(np.array([2.0, 5.0, 8.0]), np.arange(3.0), np.ones(3))
    (np.float64(3.0), np.float64(2.0))
    """
    pairs = (first, first), (first, second), (second, second), (first, target), (second, target)
    return slopes_from_sums(*(np.vecdot(*pair) for pair in pairs))


def slopes_from_sums(
    ff: Floats, fs: Floats, ss: Floats, ft: Floats, st: Floats
) -> tuple[Floats, Floats]:
    """As `regress`, from the sums of products of the first, the second and the target."""
    determinant = ff * ss - fs**2
    determinant = np.where(determinant > COLLINEAR * ff * ss, determinant, np.nan)
    return (ss * ft - fs * st) / determinant, (ff * st - fs * ft) / determinant


def influence(regressor: Floats, other: Floats) -> Floats:
    """The derivative of the slope on ``regressor`` with respect to each frame of the target.

    ``other`` is the fit's second regressor, and all arrays are (..., frames). The product of the
    result with a target is that slope.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        own = regressor - (np.vecdot(regressor, other) / np.vecdot(other, other))[..., None] * other
        return own / np.vecdot(own, own)[..., None]


class Minimum(NamedTuple):
    """The solutions of n nonlinear least-squares problems."""

    point: Floats  # (n, parameters)
    converged: Bools  # (n,)
    influence: Floats  # (n, parameters, frames): how the point moves with the target


def minimise(
    targets: Floats,
    model: Callable[[Floats], tuple[Floats, Floats]],
    starts: Floats,
    low: Floats,
    high: Floats,
) -> Minimum:
    """Fit ``model`` to each target from several starting points, and keep each one's best fit.

    Args:
        targets: (n, frames), finite.
        model: From points (m, parameters) to curves (m, frames) and their slopes
            (m, parameters, frames).
        starts: (n, starts, parameters), within the bounds.
        low: (parameters,): lower bounds.
        high: Upper bounds. Equal bounds fix a parameter.
    """
    count, tries, size = starts.shape
    points, targets = starts.reshape(-1, size).copy(), np.repeat(targets, tries, 0)
    curves, slopes = model(points)
    residual, damping = targets - curves, np.full(len(points), 1e-3)
    cost, floor = np.vecdot(residual, residual), PERFECT * np.vecdot(targets, targets)
    rows = np.arange(len(points))
    for _ in range(MAX_ROUNDS):
        pull = np.vecdot(slopes[rows], residual[rows, None])
        held = np.where(pull < 0, points[rows] <= low, points[rows] >= high)
        pull, free = pull * ~held, slopes[rows] * ~held[..., None]
        gain = np.vecdot(pull, _solve(free, pull[..., None], RIDGE)[..., 0])
        going = (gain > TOLERANCE * cost[rows] + floor[rows]) & (damping[rows] < MAX_DAMPING)
        rows, pull, free = rows[going], pull[going], free[going]
        if not len(rows):
            break
        step = _solve(free, pull[..., None], damping[rows, None, None])[..., 0]
        trial = np.clip(points[rows] + step, low, high)
        curves, trial_slopes = model(trial)
        left = targets[rows] - curves
        better = np.vecdot(left, left) < cost[rows]
        damping[rows] = np.maximum(damping[rows] * np.where(better, 0.3, 5), RIDGE)
        moved = rows[better]
        points[moved], slopes[moved] = trial[better], trial_slopes[better]
        residual[moved], cost[moved] = left[better], np.vecdot(left, left)[better]

    best = cost.reshape(count, tries).argmin(1) + tries * np.arange(count)
    free = slopes[best] * ((points[best] > low) & (points[best] < high))[..., None]
    return Minimum(points[best], ~np.isin(best, rows), _solve(free, free, RIDGE))


def _solve(slopes: Floats, right: Floats, damping: float | Floats) -> Floats:
    """The damped normal equations, scaled so that no parameter's unit matters."""
    lengths = np.linalg.norm(slopes, axis=-1, keepdims=True)
    lengths[lengths == 0] = 1
    unit = slopes / lengths
    matrix = unit @ unit.mT + damping * np.eye(slopes.shape[1])
    return np.linalg.solve(matrix, right / lengths) / lengths
