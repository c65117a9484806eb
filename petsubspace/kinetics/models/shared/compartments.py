"""Compartment models as sums of exponentials, fitted to many curves at once.

A curve is ``VB * blood + sum(amplitude * plasma (*) exp(-rate * t))``, with one term a tissue. A
point of the search is VB, then each amplitude (1/min), then the logarithm of each rate (1/min).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blood.delay import align
from petsubspace.kinetics.curves import Curves, TimeActivity
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit, Measure
from petsubspace.kinetics.models.shared.arterial_input import (
    ArterialInput,
    arterial_input,
    volume_input,
)
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers.basis import fed_by, frame_means
from petsubspace.kinetics.solvers.least_squares import Minimum, minimise
from petsubspace.kinetics.timing import FrameTiming

# Per minute. Tracer that leaves more slowly is trapped for the length of any scan, and tracer that
# leaves faster cannot be told from blood.
SLOWEST, FASTEST = 1e-3, 2.0
TRAPPED = 1e-6
LOG_RATES = np.arange(np.log(TRAPPED) - 0.15, np.log(FASTEST) + 0.3, 0.15)
START_RATES = np.geomspace(3e-3, 1.0, 9)
STARTS = 4
# Brain is about a twentieth blood. Left free, VB would take up errors in the input, and bend V_T.
MOST_BLOOD = 0.1
WEIGHTS: dict[str, Callable[[FrameTiming], Floats]] = {
    # Midway between equal weights, which give the first pass too much weight, and precision.
    "balanced": lambda frames: np.sqrt(frames.weights),
    "uniform": lambda frames: np.ones(len(frames)),
    "duration": lambda frames: frames.duration,
    "precision": lambda frames: frames.weights,
}

NOT_CONVERGED = "The fit did not converge."
NO_UPTAKE = "The curve shows no uptake into tissue."
OPEN = "The curve does not determine every parameter."


@dataclass(frozen=True, eq=False, kw_only=True)
class CompartmentInput(ArterialInput):
    """Measured blood, with the frame means that a compartment model is made of.

    Attributes:
        table: A spline over the log rate: the plasma convolved with that exponential, in its unit
            times minutes.
        vascular: (frames,): the mean of what the blood volume holds.
        weights: (frames,).
        trapped: Whether the slowest tissue keeps its tracer.
    """

    table: Callable[..., Floats]
    vascular: Floats
    weights: Floats
    trapped: bool

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The curves (n, frames) at ``points`` (n, parameters), and their slopes in each."""
        amplitudes, log_rates = np.split(points[:, 1:], 2, 1)
        shapes, slopes = self.table(log_rates), self.table(log_rates, 1)
        vessels = np.broadcast_to(self.vascular, (len(points), 1, len(self.vascular)))
        jacobian = np.hstack([vessels, shapes, amplitudes[..., None] * slopes])
        linear = slice(1 + amplitudes.shape[1])
        return (points[:, None, linear] @ jacobian[:, linear])[:, 0], jacobian

    def fit_tissue(self, solve: Callable[[Curves, Self], Fit], curves: Curves) -> Fit:
        """Subtract nothing, since a compartment model holds the blood volume itself."""
        return solve(curves, self)


def compartment_input(
    may_trap: bool,
    evidence: Evidence,
    *,
    vb: float | None = None,
    blood_delay: float | None = None,
    dispersion: float | None = None,
    weights: str = "balanced",
) -> CompartmentInput:
    """Measured blood for all usable frames, aligned with the whole brain's curve.

    Args:
        may_trap: Whether the model can hold a tracer for good.
        evidence: Of the scan.
        vb: A fixed blood volume, as a fraction.
        blood_delay: Seconds to add to the blood's times. No delay or dispersion is then fitted.
        dispersion: Seconds by which the blood was corrected already. No more is then fitted.
        weights: A key of `WEIGHTS`.
    """
    from scipy.interpolate import CubicSpline  # slow to import

    frames, trapped, sentences = evidence.used.timing, may_trap and evidence.trapped, []
    if trapped:
        evidence.require_sound()
        sentences.append("The tracer is trapped, so k4 was fixed at zero.")
    blood = (arterial_input if trapped else volume_input)(evidence, frames, vb, blood_delay)
    if evidence.whole_blood is None:
        sentences.append("Parent plasma stood in for whole blood, which was not measured.")
    delay, blur = 0.0, 0.0
    if not blood.delay_given:
        brain = evidence.mean_curve.values[0]
        delay, blur = align(blood.plasma, blood.vessels, brain, frames, dispersion is None)
    if blur >= 0.5:
        sentences.append(f"A dispersion of {blur:.0f} s, fitted to the whole brain, was undone.")
    blood = replace(blood, settings={**blood.settings, "FittedDispersion": blur})
    blood = blood.delayed(delay).described(*sentences, f"Frames had {weights} weights.")

    def sharpened(curve: TimeActivity) -> TimeActivity:
        slope = np.gradient(curve.activity, curve.time)
        return TimeActivity(curve.time, curve.activity + blur * slope)

    frame_weights = WEIGHTS[weights](frames)
    responses = fed_by(sharpened(blood.plasma), frames, np.exp(LOG_RATES) / 60) / 60
    return CompartmentInput(
        **vars(blood),
        table=CubicSpline(LOG_RATES, responses),
        vascular=frame_means(sharpened(blood.vessels), frames),
        weights=frame_weights / frame_weights.mean(),
        trapped=trapped,
    )


def fit(
    curves: Curves,
    blood: CompartmentInput,
    tissues: int,
    constants: Callable[[Floats, Floats], Mapping[str, Floats]],
) -> Fit:
    """Fit from the best few of a grid of starts, and keep the best result.

    Args:
        curves: Over the frames of ``blood``.
        blood: The input.
        tissues: 1 or 2.
        constants: Gives the model's own measures (n,), its outcome first, from amplitudes per
            volume of tissue and rates, each (tissues, n).
    """
    root = np.sqrt(blood.weights)
    values = np.where(np.isfinite(curves.values).all(1, keepdims=True), curves.values, 0)
    bounds = [0, 0, np.log(SLOWEST)], [MOST_BLOOD, np.inf, np.log(FASTEST)]
    low, high = np.repeat(bounds, [1, tissues, tissues], 1)
    if blood.vb is not None:
        low[0] = high[0] = blood.vb
    if blood.trapped:
        low[-tissues] = high[-tissues] = np.log(TRAPPED)

    def weighted(points: Floats) -> tuple[Floats, Floats]:
        predicted, jacobian = blood.predict(points)
        return predicted * root, jacobian * root

    starts = _starts(values * root, weighted, low, high)
    best = minimise(values * root, weighted, starts, low, high)
    fitted, _ = blood.predict(best.point)
    result = Fit(curves, curves.usable, blood.weights, fitted, (low < high).sum())

    def measure(points: Floats) -> dict[str, Floats]:
        amplitudes, log_rates = np.split(points.T[1:], 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            own = constants(amplitudes / (1 - points[:, 0]), np.exp(log_rates))
        return {**own, "VB": points[:, 0]}

    found = _with_errors(result, best, measure, root)
    outcome, *rates, _ = found
    errors = {name: np.abs(found[name].percent_se) / 100 for name in (outcome, *rates)}
    # A rate at a bound is not determined. That spoils the outcome only at the slow bound.
    amplitudes, log_rates = np.split(best.point[:, 1:], 2, 1)
    runaway = ((amplitudes > 0) & (log_rates <= low[-tissues:]) & (low < high)[-tissues:]).any(1)
    limited = ((low < high) & ((best.point <= low) | (best.point >= high))).any(1)
    known = {name: error < limits.UNDETERMINED_ERROR for name, error in errors.items()}
    known[outcome] &= ~runaway
    failures = {NO_UPTAKE: amplitudes.sum(1) <= 0, NOT_CONVERGED: ~best.converged}
    found |= {name: found[name].where(rows) for name, rows in known.items()}
    result = result.giving(found, failures)
    sure = ~limited & (np.max(list(errors.values()), 0) < limits.IDENTIFIABLE_ERROR)
    flag = {"Identifiable": np.where(result.failed, np.nan, sure)}
    return replace(result.adding({}, {OPEN: ~result.failed}), diagnostics=flag)


def _starts(
    targets: Floats, model: Callable[[Floats], tuple[Floats, Floats]], low: Floats, high: Floats
) -> Floats:
    """The best points (n, starts, parameters) of a grid of rates, with amplitudes to suit."""
    tissues = len(low) // 2
    rates = list(combinations(np.log(START_RATES), tissues))
    grid = np.unique(np.clip(rates, low[-tissues:], high[-tissues:]), axis=0)
    design = model(np.hstack([np.zeros((len(grid), 1 + tissues)), grid]))[1][:, :-tissues]
    linear = np.clip(targets @ np.linalg.pinv(design), low[:-tissues], high[:-tissues])
    best = np.argsort(((linear @ design - targets) ** 2).sum(-1).T, 1)[:, :STARTS]
    return np.concatenate([linear[best, np.arange(len(targets))[:, None]], grid[best]], -1)


def _with_errors(
    result: Fit, best: Minimum, measure: Callable[[Floats], dict[str, Floats]], root: Floats
) -> dict[str, Measure]:
    """Propagate the frames' noise to the parameters, and by finite differences to each measure."""
    step, centre = 1e-7, measure(best.point)
    moved = [measure(best.point + shift) for shift in step * np.eye(best.point.shape[1])]
    found = {}
    for name, value in centre.items():
        with np.errstate(invalid="ignore"):
            slopes = np.array([each[name] - value for each in moved]).T / step
            gradient = (slopes[:, None] @ best.influence)[:, 0] * root
            se = result.error(gradient)
        # A value that is held at its limit does not move with the noise, but is far from exact.
        found[name] = Measure(value, np.where(gradient.any(1), se, np.nan))
    return found
