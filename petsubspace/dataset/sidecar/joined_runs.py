"""The runs of one injection as one scan: on one clock, in one unit, corrected to one time."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset.sidecar import decay
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.sidecar.frame_times import DAY, time_of_day
from petsubspace.errors import NoResultError
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming, overlapping


def join_acquisitions(runs: Sequence[Acquisition]) -> tuple[Acquisition, Floats]:
    """Put runs on the first one's clock, unit and decay reference.

    Args:
        runs: In order of time, each as its own raw sidecar describes it.

    Returns:
        The acquisition of the joined, decay-corrected data, and for each of its frames the factor
        that takes the stored values there.

    Raises:
        NoResultError: If the runs overlap, are separate injections, or cannot be put on one scale.
    """
    first, offsets = runs[0], clock_offsets(runs)
    stated = (run.injection + at for run, at in zip(runs, offsets, strict=True) if _is_timed(run))
    injection = next(stated, first.injection)
    parts, factors = [], []
    for number, (run, offset) in enumerate(zip(runs, offsets, strict=True), 1):
        parts.append(replace(run.timing, start=run.starts + offset - injection))
        factors.append(run.decay_factors * _scale(runs, run, offset, number))
    gaps = (max(after.start[0] - before.end[-1], 0) for before, after in pairwise(parts))
    breaks = ", ".join(f"{gap:g} s" for gap in gaps)
    notes = [*first.notes, f"{len(runs)} runs were combined, across breaks of {breaks}."]
    notes += [f"In a later run: {n}" for run in runs[1:] for n in run.decay_notes]
    joined = replace(
        first,
        timing=FrameTiming.join(parts),
        injection=injection,
        decay_corrected=True,
        metadata={k: v for k, v in first.metadata.items() if k not in decay.SCANNER_FIELDS},
        notes=tuple(dict.fromkeys(notes)),
    )
    return joined, np.concatenate(factors)


def joined_table_factors(curves: Floats, runs: Sequence[Acquisition]) -> Floats:
    """Find the factor for each frame that puts a table of joined runs on one scale.

    ``curves`` (regions, frames) were joined by another tool. Some versions of PETPrep put the runs
    on one scale and others do not. The choice that makes the curves continuous across each break is
    taken. Raises NoResultError if neither does.
    """
    joined, factors = join_acquisitions(runs)
    own = np.concatenate([run.decay_factors for run in runs])
    level = np.nan_to_num(curves).mean(0) * own
    between, first = factors / own, 0
    wanted = np.ones(len(factors))
    for before, run in pairwise(runs):
        first += len(before.timing)
        step = math.log(between[first] / between[first - 1])
        if abs(step) > limits.SAME_RUN_SCALE:
            frames = slice(first - min(len(before.timing), 3), first + min(len(run.timing), 3))
            missing = -_jump(joined.timing.mid[frames], level[frames], first - frames.start)
            allowed = max(abs(step) / 3, limits.SAME_RUN_SCALE)
            if not min(abs(missing), abs(missing - step)) < allowed:
                raise NoResultError(
                    "the runs differ in unit or decay correction, and the table that combines "
                    "them does not show whether that was put right.",
                    "Give a table for each run, with --combine-runs.",
                )
            wanted[first:] *= math.exp(step) if abs(missing - step) < abs(missing) else 1
    return wanted * own


def _jump(time: Floats, level: Floats, at: int) -> float:
    """The logarithm of the factor by which an exponential curve jumps before one of its frames."""
    design = np.c_[np.arange(len(time)) >= at, np.ones(len(time)), time - time[at]][level > 0]
    solution, _, rank, _ = np.linalg.lstsq(design, np.log(level[level > 0]))
    return float(solution[0]) if rank == 3 else math.nan


def clock_offsets(runs: Sequence[Acquisition]) -> list[float]:
    """Each run's TimeZero, in seconds after the first run's."""
    offsets = [0.0]
    for number, (before, run) in enumerate(pairwise(runs), 2):
        _require_one_tracer(runs[0], run, number)
        offset = _offset(runs[0], run, number)
        start = np.array([before.starts[-1] + offsets[-1], run.starts[0] + offset])
        duration = np.array([before.timing.duration[-1], run.timing.duration[0]])
        if overlapping(start, duration).any():
            raise NoResultError(
                f"run {number} starts {start[0] + duration[0] - start[1]:g} s before the run "
                "before it ends, so they overlap or are separate injections.",
                "If they are one, give each run its TimeZero, and its InjectionStart in seconds "
                "from that.",
            )
        offsets.append(offset)
    return offsets


def _offset(first: Acquisition, run: Acquisition, number: int) -> float:
    """A run's TimeZero in seconds after the first run's, by clock time or by InjectionStart."""
    by_injection = first.injection - run.injection if _is_timed(run) else None
    apart = time_of_day(run.metadata) - time_of_day(first.metadata)
    if math.isnan(apart):
        return by_injection or 0.0
    by_clock = (apart + DAY / 2) % DAY - DAY / 2
    if by_injection is None or abs(by_clock - by_injection) <= limits.SAME_INJECTION_SECONDS:
        return by_clock
    if by_clock == 0 and run.starts[0] < first.starts[-1]:
        return by_injection  # the clock time was copied, or blanked to hide it
    if not _is_timed(first) and run.injection + by_clock < first.starts[-1]:
        return by_clock
    raise NoResultError(
        f"by their TimeZero and InjectionStart, run {number} was injected "
        f"{by_clock - by_injection:g} s after the first, so they are separate injections.",
        f"If they are one, that run's InjectionStart should be {first.injection - by_clock:g}.",
    )


def _is_timed(run: Acquisition) -> bool:
    return "InjectionStart" in run.metadata


def _require_one_tracer(first: Acquisition, run: Acquisition, number: int) -> None:
    for field in ("TracerRadionuclide", "TracerName"):
        stated = [str(one.metadata[field]) for one in (first, run) if field in one.metadata]
        if len({re.sub(r"\W", "", name).lower() for name in stated}) > 1:
            raise NoResultError(
                f"the {field} of run {number} is {stated[1]} and that of the first is "
                f"{stated[0]}, so they are separate injections."
            )


def _scale(runs: Sequence[Acquisition], run: Acquisition, offset: float, number: int) -> float:
    """The factor that takes a run to the first run's unit and decay reference."""
    first, one_unit = runs[0], len({each.unit for each in runs}) == 1
    try:
        size = 1.0 if one_unit else run.unit_size() / first.unit_size()
        return size * first.decay_from(run.corrected_to() + offset)
    except NoResultError as error:
        sentence = f"run {number} cannot be converted to a scale that all runs share: {error}"
        raise NoResultError(sentence) from error
