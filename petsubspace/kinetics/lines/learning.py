"""Learn a population input model from scans with arterial lines, and cross-validate it.

Three subjects determine a mean, a standard deviation only roughly, and a regression slope not at
all. So the model learns no slopes, and shrinks each standard deviation towards a prior value that
is the same for every tracer. Scans of one subject count as correlated.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.curves import Plasma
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
from petsubspace.kinetics.lines.record import Line, ScanSigns
from petsubspace.kinetics.solvers import net_uptake
from petsubspace.kinetics.timing import first_fitted_frame

MIN_SUBJECTS = 3
SAME_SUBJECT = 0.5  # the correlation between two scans of one person
USUAL_SPREADS = np.array([0.13, 0.18, 0.07])  # in the order of ``model.SPREADS``
PRIOR_SCANS = 2  # the prior standard deviations weigh as much as this many scans
# Covariates end at this share of the shortest line, so that a scan a little shorter has them too.
HORIZON_SHARE = 0.9

SAMPLE_SHARES = np.array([1, 2, 3]) / 3  # of the scan
# With more subjects than this, several are left out at a time, or the time would grow as the
# square of their number.
MOST_FOLDS = 25
MAX_ERROR = 1.0  # errors are capped at this fraction, which a failed fit gets too


def learn(lines: Sequence[Line], subjects: Sequence[str]) -> InputModel:
    """Learn the population input model of one tracer from ``lines``.

    ``subjects`` names the subject of each line.
    """
    names = np.array(subjects)
    horizon = HORIZON_SHARE * min(line.signs.end for line in lines)
    differences, tails = map(np.array, zip(*(_terms(line, horizon) for line in lines), strict=True))
    offsets, noises = np.full((2, len(NAMES)), np.nan)
    for index, usual in enumerate(USUAL_NOISES.values()):
        known = np.isfinite(differences[:, index])
        if len(set(names[known])) >= min(len(set(names)), MIN_SUBJECTS):
            values = differences[known, index]
            offsets[index] = _mean_weights(names[known]) @ values
            noises[index] = usual * _shrunk_sd(values[:, None] / usual, names[known])

    spreads = USUAL_SPREADS * _shrunk_sd(tails / np.linalg.norm(USUAL_SPREADS), names)
    mean_tail = _mean_tail(lines, _mean_weights(names))
    return InputModel(mean_tail, spreads, offsets, noises, horizon, len(set(names)))


@lru_cache(4096)  # each fold of the cross-validation asks for them again
def _terms(line: Line, horizon: float) -> tuple[Floats, Floats]:
    """A line's covariates less its plasma's, and the log of its tail at a few times."""
    level = tail.activity(np.r_[0, line.logs[1:]], np.geomspace(tail.EARLY_SECONDS, horizon, 8))
    return of_scan(line.signs, horizon)[0] - of_plasma(line.logs, horizon), np.log(level)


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


def _shrunk_sd(values: Floats, subjects: np.ndarray) -> float:
    """The standard deviation between scans of ``values`` (scans, k), shrunk towards 1."""
    apart = values - _mean_weights(subjects) @ values
    _, subject, scans = np.unique(subjects, return_inverse=True, return_counts=True)
    sums = np.array([np.bincount(subject, column) for column in apart.T])
    # The generalised sum of squares, which counts only once what a subject's scans share.
    shared = sums**2 @ (SAME_SUBJECT / (1 + SAME_SUBJECT * (scans - 1)))
    squares = np.mean((apart**2).sum(0) - shared) / (1 - SAME_SUBJECT)
    return float(np.sqrt((PRIOR_SCANS + squares) / (PRIOR_SCANS + len(values) - 1)))


def _mean_weights(subjects: np.ndarray) -> Floats:
    """The weights (scans,) of the generalised least-squares mean, given each scan's subject."""
    _, subject, scans = np.unique(subjects, return_inverse=True, return_counts=True)
    weights = 1 / (1 + SAME_SUBJECT * (scans[subject] - 1))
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
    names = np.array(subjects)
    folds = np.unique(names, return_inverse=True)[1] % MOST_FOLDS
    for fold in np.unique(folds):
        known, unseen = (list(compress(lines, rows)) for rows in (folds != fold, folds == fold))
        for line, kinds in _inputs(unseen, known, learn(known, names[folds != fold].tolist())):
            for kind, inputs in kinds.items():
                true, *values = _outcomes(line, [line.logs, *inputs.values()], kind == "ShapeError")
                for method, value in zip(inputs, values, strict=True):
                    error = round(float(np.fmin(abs(value / true - 1), MAX_ERROR)), 4)
                    found.setdefault(kind, {}).setdefault(method, []).append(error)
    return {kind: {name: sorted(each[name]) for name in each} for kind, each in found.items()}


def _inputs(
    unseen: list[Line], known: list[Line], model: InputModel
) -> Iterator[tuple[Line, dict[str, dict[str, Floats]]]]:
    """Each unseen scan with its plasma by each method, keyed by kind of error and then by method.

    ``model`` was learnt from the ``known`` lines. Each plasma is a ``logs`` array, as in `tail`.
    """

    def area_per_dose(logs: Floats, scan: ScanSigns) -> float:
        area = tail.area(logs, np.array([model.horizon]))[0]
        return float(np.log(area / (scan.dose_per_weight or np.nan)))

    usual_area = np.mean([area_per_dose(one.logs, one.signs) for one in known])
    minutes, rng = max(len(line.logs) for line in unseen) - 1, np.random.default_rng(0)
    tails = np.array([np.r_[0, tail.extended(one.logs[1:], minutes)] for one in known])
    for line in unseen:
        times, others = SAMPLE_SHARES * line.signs.end, tails[:, : len(line.logs)]
        samples = Plasma(times, tail.activity(line.logs, times))
        early = np.exp(np.log(samples.activity / tail.activity(others, times)).mean(1))
        population = np.log(np.r_[early.mean(), early @ np.exp(others[:, 1:]) / early.sum()])
        scan = replace(line.signs, image=None)
        shape, sampled = (model.predict(scan, given, 0, rng).logs[0] for given in (None, samples))
        by_dose = np.r_[shape[0] + usual_area - area_per_dose(shape, scan), shape[1:]]
        calibrated = {"Dose": by_dose} if np.isfinite(by_dose[0]) else {}
        calibrated["Samples"] = sampled
        for method, given in (("Image", None), ("ImageAndSamples", samples)):
            if line.signs.image and (found := model.predict(line.signs, given, 0, rng)).read_image:
                calibrated[method] = found.logs[0]
        shapes = {"Model": shape, "Population": population}
        volumes = {"Model": sampled, "Population": population}
        yield line, {"ShapeError": shapes, "VolumeError": volumes, "CalibrationError": calibrated}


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
