"""Judge a blood-free input: bound the errors that it causes in V_T, and give a verdict.

`judge` refits V_T with each draw of the input, and takes bounds from the differences. `find_doubts`
looks in the curves for signs that MA1's assumptions fail, which no draw would show. An estimate is
reliable if ratios of V_T are closely bounded and there is no such doubt.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import Finding
from petsubspace.kinetics.blind.input_estimate import InputEstimate, Shape
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.fit import COVERAGE
from petsubspace.kinetics.graphical import ma1_volumes
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.quality.broken_frames import find_jump
from petsubspace.kinetics.quality.screening import change_warning
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.tissues import Tissues, log_slope, retention

# All scans of one tracer err in the same direction, so a bound must reach the 95% band's edge.
BOUND_QUANTILE = (1 + COVERAGE) / 2
# Measured plasma is less smooth than any draw. That alone can move V_T, and its ratios, this much.
LEAST_BOUND, LEAST_RELATIVE_BOUND = 0.025, 0.01
# One curve whose V_T runs away must not set the bound for all.
MAX_CURVE_ERROR, MAX_RELATIVE_ERROR = 5.0, 0.5

# A drug takes about this long to displace a tracer.
DISPLACEMENT_SECONDS = 600.0


def judge(
    tissues: Tissues,
    integrals: Floats,
    scales: Floats | None,
    doubts: Sequence[Finding | str],
    estimator: str,
    t_star: float,
    shape: Shape,
) -> InputEstimate:
    """Bound the errors of an input by taking each of its draws in turn as the truth.

    Args:
        tissues: The brain's.
        integrals: (1 + draws, last frames): the estimate and then its draws, of unit length.
        scales: (1 + draws,): their true lengths, if blood tells them.
        doubts: What is amiss. A plain sentence bears on the estimate alone.
        estimator: Passed on to the result, as are ``t_star`` and ``shape``.
    """
    integral, draws = integrals[0], integrals[1:]
    first = len(tissues.timing) - len(integral)
    found = [Finding("warning", "estimate", d) if isinstance(d, str) else d for d in doubts]
    fits = ma1_volumes(tissues.curves, tissues.timing, integrals, first)
    fitted, volumes = fits[0] > 0, tissues.volumes
    if volumes @ fitted < volumes.sum() / 2 or integral.min() < -limits.NEGLIGIBLE_NEGATIVE_AREA:
        reason = "The estimate is not physical: the input's area, or most V_T, comes out negative."
        return InputEstimate.failed(estimator, [reason, *map(str, found)])

    ratios, volumes = fits[0, fitted] / fits[1:, fitted], volumes[fitted]
    bound = _bound(ratios, volumes, MAX_CURVE_ERROR, LEAST_BOUND)
    if bound > limits.USELESS_ERROR_BOUND:
        reason = "The estimate has run away: V_T could be wrong several times over."
        return InputEstimate.failed(estimator, [reason, *map(str, found)])
    common = np.median(np.nan_to_num(ratios), axis=1, keepdims=True)
    ratios_to_common = ratios / np.where(common > 0, common, np.nan)
    # Small regions count for more here: they hold the contrast, and so the relative error.
    relative = _bound(ratios_to_common, volumes**0.5, MAX_RELATIVE_ERROR, LEAST_RELATIVE_BOUND)
    remarks = [
        f"The input's uncertainty can change relative values by up to {relative:.1%} on average."
    ]
    if shape == "assumed":
        remarks.append(
            "The tissues differ too little to tell the input's shape, so it was assumed and not "
            "measured. The bounds cover any plasma from one that is gone to one that barely falls."
        )
    absolute = None
    if scales is not None:
        calibrated = ratios * scales[1:, None] / scales[0]
        absolute = _bound(calibrated, volumes, MAX_CURVE_ERROR, LEAST_BOUND)
        remarks.append(f"Calibrated V_T may be off by up to {absolute:.0%} on average.")
    close = relative <= limits.LARGEST_RELIABLE_ERROR
    low, high = np.quantile(draws, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=0)
    return InputEstimate(
        estimator=estimator,
        verdict="reliable" if close and not doubts else "uncertain",
        reasons=(*map(str, found), *remarks),
        doubts=tuple(found),
        t_star=t_star,
        first_frame=first,
        integral=integral,
        low=np.minimum(low, integral),
        high=np.maximum(high, integral),
        draws=draws,
        error_bound=bound,
        relative_bound=relative,
        absolute_bound=absolute,
        shape=shape,
        scale=None if scales is None else float(scales[0]),
        scale_draws=None if scales is None else scales[1:],
    )


def _bound(ratios: Floats, weights: Floats, most: float, least: float) -> float:
    """An upper bound, over draws, on the weighted mean distance of ``ratios`` (draws, n) from 1.

    Each curve's error is capped at ``most``, and ``least`` is added in quadrature.
    """
    errors = np.average(np.fmin(np.abs(ratios - 1), most), 1, weights)
    return float(np.hypot(np.quantile(errors, BOUND_QUANTILE), least))


def find_doubts(tissues: Tissues, integral: Floats, infusion: bool) -> Iterator[Finding]:
    """Yield a warning for each sign in the curves that V_T may be wrong, whatever the input.

    Args:
        tissues: The brain's.
        integral: (last frames,): the estimated area of the plasma, on any scale.
        infusion: Whether a constant infusion followed the bolus.
    """
    extremes, timing = tissues.extremes, tissues.timing
    brain = extremes[1]
    if (moment := _time_of_change(extremes, timing)) is not None:
        yield change_warning(moment)
    decay_slope = log_slope(np.exp(-timing.decay_rate * timing.mid), timing, 0.5)
    shows_decay = timing.end[-1] >= limits.HALF_LIVES_THAT_SHOW_DECAY * timing.half_life
    if shows_decay and log_slope(brain, timing, 0.5) <= 0.9 * decay_slope:
        yield Finding(
            "warning",
            "estimate",
            "The input falls as fast as the nuclide decays, so V_T and its ratios may be wrong.",
            "If the image is not corrected for decay, set ImageDecayCorrected to false.",
        )
    arrival = timing.start[np.argmax(brain > limits.ARRIVED_SHARE * brain.max())]
    if arrival > limits.LATEST_BRAIN_ARRIVAL_SECONDS:
        sentence = f"The tracer reaches the brain only {arrival / 60:.0f} min after the injection."
        yield Finding("warning", "scan", sentence, "Check InjectionStart.")
    if not infusion and retention(tissues.curves, timing).max() >= 1:
        yield Finding(
            "warning",
            "estimate",
            "Some tissue is still gaining tracer late in the scan, so its V_T is extrapolated.",
            "Scan for longer. If the tracer is trapped, use --kinetics irreversible for Ki.",
        )
    late = np.arange(len(timing)) >= len(timing) - len(integral)
    fit = multilinear.fit(Curves.of(extremes, timing), integral, late, timing.duration[late])
    misfit = np.sqrt((fit.residual**2 @ fit.weights) / (extremes[:, late] ** 2 @ fit.weights)).max()
    if not misfit <= limits.MAX_MA1_MISFIT:  # or NaN, where MA1 has no fit
        yield Finding(
            "warning",
            "estimate",
            f"With the estimated input, MA1 misses the curves after t* by up to {misfit:.0%}.",
            "Look at the fits. Leave out stray frames with --exclude-frames, or mend a trend with "
            "a later --t-star.",
        )


def _time_of_change(extremes: Floats, timing: FrameTiming) -> float | None:
    """The time in seconds at which the curves leave their smooth course, or None.

    A step up, a step down and a displacement are tried at each frame, on the brain's mean curve and
    on the contrast between its slowest and fastest tissue.
    """
    if jump := find_jump(Curves.of(extremes[1], timing)):  # as the choice of frames reports it
        return float(timing.end[jump[0]])
    earliest = max(limits.EARLIEST_CHANGE_SHARE * timing.end[-1], limits.STEADY_SECONDS)
    late = (timing.end > earliest) & (extremes > 0).all(0)
    if late.sum() < 6:  # a smooth curve and a change take four parameters
        return None
    timing, (fastest, mean, slowest) = timing[late], np.log(extremes[:, late])
    root = np.sqrt(timing.weights)
    time = timing.mid / timing.end[-1]  # smooth is a power of time times an exponential
    smooth = np.linalg.qr((np.array([time**0, time, np.log(time)]) * root).T)[0]

    def rough(values: Floats) -> Floats:
        return values * root - (values * root) @ smooth @ smooth.T

    moments = timing.start[2:-1]
    since = np.maximum(timing.mid - moments[:, None], 0)
    # A rise, a fall, and a displacement, from each moment on.
    step = np.sign(since)
    changes = rough(np.array([step, -step, np.expm1(-since / DISPLACEMENT_SECONDS)]))
    least = np.c_[[limits.MIN_JUMP_SIZE, limits.MIN_JUMP_SIZE, limits.MIN_DISPLACEMENT_SIZE]]
    lengths = (changes**2).sum(-1)
    for curve in rough(np.array([mean, slowest - fastest])):
        sizes = changes @ curve / lengths
        explained = np.where(sizes > least, sizes**2 * lengths, 0).max(0)
        if explained.max() > limits.MIN_CHANGE_EXPLAINS * (curve @ curve):
            return float(moments[explained.argmax()])
    return None
