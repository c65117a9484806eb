"""Learn a population input model from scans with arterial lines, and cross-validate it.

Three subjects determine a mean, a standard deviation only roughly, and a regression slope not at
all. So the model learns no slopes, and shrinks each standard deviation towards a prior value that
is the same for every tracer. Scans of one subject count as correlated.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.graphical import ma1_volumes
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.lines.model import (
    NAMES,
    SAMPLE_NOISE,
    USUAL_NOISES,
    InputModel,
    Venous,
    of_plasma,
    of_scan,
)
from petsubspace.kinetics.lines.record import Line
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.solvers import net_uptake
from petsubspace.kinetics.timing import first_fitted_frame

MIN_SUBJECTS = 3
SAME_SUBJECT = 0.5  # the correlation between two scans of one person
USUAL_SPREADS = np.array([0.13, 0.18, 0.07])  # in the order of ``model.SPREADS``
PRIOR_SCANS = 2  # the prior standard deviations weigh as much as this many scans
# Covariates end at this share of the shortest line, so that a scan a little shorter has them too.
HORIZON_SHARE = 0.9

SAMPLE_SHARES = np.array([1, 2, 3]) / 3  # of the scan
MAX_ERROR = 1.0  # errors are capped at this fraction, which a failed fit gets too


def learn(lines: Sequence[Line], subjects: Sequence[str]) -> InputModel:
    """Learn the population input model of one tracer from ``lines``.

    ``subjects`` names the subject of each line.
    """
    names = np.array(subjects)
    correlation = np.where(names[:, None] == names, SAME_SUBJECT, 0)
    np.fill_diagonal(correlation, 1)
    horizon = HORIZON_SHARE * min(line.signs.end for line in lines)
    differences = np.array(
        [of_scan(line.signs, horizon)[0] - of_plasma(line.logs, horizon) for line in lines]
    )
    offsets, noises = np.full((2, len(NAMES)), np.nan)
    for index, usual in enumerate(USUAL_NOISES.values()):
        known = np.isfinite(differences[:, index])
        if len(set(names[known])) >= min(len(set(names)), MIN_SUBJECTS):
            values, among = differences[known, index], correlation[np.ix_(known, known)]
            offsets[index] = _mean_weights(among) @ values
            noises[index] = usual * _shrunk_sd(values[:, None] / usual, among)

    times = np.geomspace(tail.EARLY_SECONDS, horizon, 8)
    tails = np.log([tail.activity(np.r_[0, line.logs[1:]], times) for line in lines])
    spreads = USUAL_SPREADS * _shrunk_sd(tails / np.linalg.norm(USUAL_SPREADS), correlation)
    mean_tail = _mean_tail(lines, _mean_weights(correlation))
    return InputModel(mean_tail, spreads, offsets, noises, horizon, len(set(names)))


def learn_venous(scans: Sequence[tuple[str, Mapping[str, list[float]]]]) -> Venous | None:
    """The relation of venous to arterial samples, or None if too few subjects have both.

    ``scans`` holds each scan's subject and its `record.venous_ratios`.
    """
    if (subjects := len({subject for subject, pairs in scans if pairs["Time"]})) < MIN_SUBJECTS:
        return None
    time, ratio = (np.hstack([pairs[key] for _, pairs in scans]) for key in ("Time", "Ratio"))
    scan = np.repeat(np.arange(len(scans)), [len(pairs["Time"]) for _, pairs in scans])
    logs, apart = np.log(ratio), np.log(time) - np.log(time).mean()
    slope = apart @ logs / (apart @ apart + 1)  # the 1 keeps it level if all have one time
    residual = logs - logs.mean() - slope * apart
    within = residual - np.bincount(scan, residual)[scan] / np.bincount(scan)[scan]
    own = within @ within / max(len(scan) - len(set(scan)), 1)
    total = max(residual.var(ddof=2), SAMPLE_NOISE**2)
    shared = max(total - own, 0) + total / subjects  # the line itself is uncertain too
    errors = max(own**0.5, SAMPLE_NOISE), shared**0.5
    return Venous(time.min(), time.max(), slope, np.mean(logs - slope * np.log(time)), *errors)


def _mean_tail(lines: Sequence[Line], shares: Floats) -> Floats:
    """Average the lines' tails through their increments, so no step arises where one ends."""
    changes = np.full((len(lines), max(len(line.logs) for line in lines) - 1), np.nan)
    for row, line in zip(changes, lines, strict=True):
        row[: len(line.logs) - 1] = np.diff(line.logs[1:], prepend=0)
    return np.cumsum(shares @ np.nan_to_num(changes) / (shares @ np.isfinite(changes)))


def _shrunk_sd(values: Floats, correlation: Floats) -> float:
    """The standard deviation between scans of ``values`` (scans, k), shrunk towards 1."""
    apart = values - _mean_weights(correlation) @ values
    squares = (apart * np.linalg.solve(correlation, apart)).sum(0).mean()
    return float(np.sqrt((PRIOR_SCANS + squares) / (PRIOR_SCANS + len(values) - 1)))


def _mean_weights(correlation: Floats) -> Floats:
    """The weights of the generalised least-squares mean, given the scans' correlation matrix."""
    weights = np.linalg.solve(correlation, np.ones(len(correlation)))
    return weights / weights.sum()


def leave_one_subject_out(
    lines: Sequence[Line], subjects: Sequence[str]
) -> dict[str, dict[str, list[float]]]:
    """Each scan's error in the whole brain's V_T or Ki, with a model of the other subjects' lines.

    Args:
        lines: Scans of one tracer.
        subjects: Whose each is.

    Returns:
        Sorted fractions, by kind and method. ``ShapeError`` is with no samples and inputs of unit
        length, and ``VolumeError`` is absolute, from three samples. In both, ``Population`` is the
        usual method: the other lines' mean curve, scaled by those samples. ``CalibrationError``
        is absolute, for each of ``Dose``, ``Image``, ``Samples`` and ``ImageAndSamples`` that the
        lines allow.
    """
    found: dict[str, dict[str, list[float]]] = {}
    for subject in dict.fromkeys(subjects):
        others = [index for index, name in enumerate(subjects) if name != subject]
        known = [lines[index] for index in others]
        model = learn(known, [subjects[index] for index in others])
        for line in (line for line, name in zip(lines, subjects, strict=True) if name == subject):
            for kind, inputs in _inputs(line, model, known).items():
                true, *values = _outcomes(line, [line.logs, *inputs.values()], kind == "ShapeError")
                for method, value in zip(inputs, values, strict=True):
                    error = round(float(np.fmin(abs(value / true - 1), MAX_ERROR)), 4)
                    found.setdefault(kind, {}).setdefault(method, []).append(error)
    return {kind: {name: sorted(each[name]) for name in each} for kind, each in found.items()}


def _inputs(line: Line, model: InputModel, known: list[Line]) -> dict[str, dict[str, Floats]]:
    """Predict one scan's plasma by each method, keyed by kind of error and then by method.

    ``model`` was learnt from the ``known`` lines. Each plasma is a ``logs`` array, as in `tail`.
    """
    times, rng = SAMPLE_SHARES * line.signs.end, np.random.default_rng(0)
    samples = Plasma(times, tail.activity(line.logs, times))
    shape, sampled, imaged, both = (
        model.predict(scan, given, 0, rng)
        for scan in (replace(line.signs, image=None), line.signs)
        for given in (None, samples)
    )
    others = np.array([np.r_[0, tail.extended(one.logs[1:], len(line.logs) - 1)] for one in known])
    early = np.exp(np.log(samples.activity / tail.activity(others, times)).mean(1))
    population = np.log(np.r_[early.mean(), early @ np.exp(others[:, 1:]) / early.sum()])

    def area_per_dose(logs: Floats, one: Line) -> float:
        area = tail.area(logs, np.array([model.horizon]))[0]
        return float(np.log(area / (one.signs.dose_per_weight or np.nan)))

    calibrated, by_dose = {}, shape.logs[0].copy()
    by_dose[0] += np.mean([area_per_dose(one.logs, one) for one in known])
    by_dose[0] -= area_per_dose(shape.logs[0], line)
    if np.isfinite(by_dose[0]):
        calibrated["Dose"] = by_dose
    calibrated["Samples"] = sampled.logs[0]
    if imaged.read_image:
        calibrated |= {"Image": imaged.logs[0], "ImageAndSamples": both.logs[0]}
    return {
        "ShapeError": {"Model": shape.logs[0], "Population": population},
        "VolumeError": {"Model": sampled.logs[0], "Population": population},
        "CalibrationError": calibrated,
    }


def _outcomes(line: Line, inputs: list[Floats], unit_length: bool) -> Floats:
    """The whole brain's V_T, or its Ki for a trapped tracer, with each of ``inputs``."""
    brain, timing = line.signs.brain, line.signs.timing
    first = first_fitted_frame(timing)
    areas, plasmas = (
        np.array([read(logs, timing.mid[first:]) for logs in inputs])
        for read in (tail.area, tail.activity)
    )
    if unit_length:
        areas /= np.linalg.norm(areas, axis=1, keepdims=True)
    if line.trapped:
        return net_uptake.solvers(areas, plasmas, timing.duration[first:])[0] @ brain[first:]
    return ma1_volumes(brain[None], timing, areas, first)[:, 0]
