"""How a model's outcomes depend on the frames that are fitted: the scan's length, and t*."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import MIN_FITTED_FRAMES, FrameTiming, first_frame_at

STEP_SECONDS = 600.0
# Scans start up to this long after the injection, and a frame that ends so much later still counts.
SLACK_SECONDS = 60.0

# For each model's name and measure, the regions' values (n,) at each time in seconds.
Stability: TypeAlias = dict[tuple[str, str], dict[float, Floats]]


def time_stability(fits: Mapping[Model, Fit], evidence: Evidence) -> Stability:
    """Refit regions as if the scan had ended at 30, 40, 50 min and so on.

    All that a shorter scan would choose or estimate anew is chosen or estimated anew: t* and the
    SUV window unless they were given, k2', and the blood-free input.

    Args:
        fits: Each model's fit to the n regions of the whole scan.
        evidence: Of the whole scan, with a t* only if the user gave one.

    Returns:
        Values (n,) by rising length in seconds, and last the whole scan's. A length that gives no
        result is left out, and so is a measure that no shorter scan gives.
    """
    end = evidence.used.timing.end[-1]
    return _refits(fits, evidence, dict(_shorter(evidence)), dict.fromkeys(fits, end))


def t_star_stability(fits: Mapping[Model, Fit], evidence: Evidence) -> Stability:
    """Refit regions from 10, 20, 30 min and so on, by the models that begin at t*.

    The arguments are those of `time_stability`.

    Returns:
        Values (n,) by rising t* in seconds, and last those of the fit's own.
    """
    timing = evidence.used.timing
    starts = {
        model: fit.curves.timing.start[fit.window][0]
        for model, fit in fits.items()
        if not (model.static or fit.window[evidence.brain.usable].all())
    }
    # Of the times that choose the same frames, the last is the nearest to their start.
    times = {first_frame_at(time, timing): time for time in _steps(STEP_SECONDS, timing.end[-1])}
    later = {
        time: replace(evidence, t_star=time)
        for first, time in times.items()
        if first <= len(timing) - MIN_FITTED_FRAMES and set(starts.values()) - {timing.start[first]}
    }
    return _refits({model: fits[model] for model in starts}, evidence, later, starts)


def _steps(first: float, end: float) -> list[float]:
    """Times in seconds, ten minutes apart, from ``first`` to before ``end``."""
    return np.arange(first, end, STEP_SECONDS).tolist()


def _shorter(evidence: Evidence) -> Iterator[tuple[float, Evidence]]:
    """Yield each shorter scan length in seconds, with the evidence cut to that length."""
    ends, brain = evidence.used.timing.end, evidence.brain
    for length in _steps(limits.SHORTEST_FOR_VOLUME, ends[-1] - SLACK_SECONDS):
        last = length + SLACK_SECONDS
        # A length that adds no frame would repeat the one before.
        if ((ends > last - STEP_SECONDS) & (ends <= last)).any():
            yield length, replace(evidence, brain=brain.without(brain.timing.end > last))


def _as_calibrated(anew: InputEstimate, known: InputEstimate, timing: FrameTiming) -> InputEstimate:
    """Keep the plasma that an input model and blood gave the whole scan, as a line's is kept.

    The frames that are fitted are those of ``anew``. An absolute V_T then changes only because of
    those frames, and is checked just as it would be with the line.
    """
    if anew.verdict == "failed" or not known.scale or known.plasma_logs is None:
        return anew
    areas = tail.area(known.plasma_logs[:3], timing.mid[anew.first_frame :])
    scales = np.linalg.norm(areas, axis=1)
    shapes = areas / scales[:, None]
    return replace(
        anew, integral=shapes[0], draws=shapes[1:], scale=scales[0], scale_draws=scales[1:]
    )


def _refits(
    fits: Mapping[Model, Fit],
    evidence: Evidence,
    variants: Mapping[float, Evidence],
    own: Mapping[Model, float],
) -> Stability:
    """Refit the models to each variant of the scan, which is keyed by its time in seconds.

    For speed, refits use no voxels, and estimate the input without blood or an input model. The
    full scan is refitted in that way too, and its difference from the reported value is added to
    every variant. ``own`` holds the time of each model's reported values.
    """
    if not (evidence.dynamic and variants):
        return {}

    def values(variant: Evidence) -> Iterator[tuple[Model, str, Floats]]:
        variant = replace(variant, voxels=None, whole=evidence)
        if (known := evidence.estimate) and any("estimate" in model.needs for model in fits):
            # Its draws serve only the errors, which are not kept.
            anew = estimate_from(variant, estimator=known.estimator, draws=1)
            variant = replace(variant, estimate=_as_calibrated(anew, known, variant.used.timing))
        for model, fit in fits.items():
            with suppress(NoResultError):
                curves = replace(fit.curves, usable=variant.brain.usable)
                measures = model.fit(curves, model.check(variant)).measures
                yield from ((model, n, measures[n].value) for n in fit.measures if n in measures)

    added = {(m, name): fits[m].measures[name].value - plain for m, name, plain in values(evidence)}
    found: Stability = {(model.name, name): {} for model, name in added}
    for time, variant in variants.items():
        for model, name, value in values(variant):
            if (model, name) in added and time != own[model]:
                found[model.name, name][time] = value + added[model, name]
    return {
        (model.name, name): by_time | {float(own[model]): fits[model].measures[name].value}
        for model, name in added
        if (by_time := found[model.name, name])
    }
