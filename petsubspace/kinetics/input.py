"""Estimate the integrated plasma input from tissue curves, and judge how far to trust it.

The input's shape comes from the curves alone (`blind.shape`, or `blind.published` for the paper's
estimator), or from a population input model (`lines.model`). Plasma samples or the image's vessels
can give it a scale. `blind.verdict` then bounds the errors that it causes in V_T.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blind.input_estimate import InputEstimate, Shape
from petsubspace.kinetics.blind.published import published_integral
from petsubspace.kinetics.blind.shape import DRAWS, describe_samples, late_samples, plasma_areas
from petsubspace.kinetics.blind.verdict import find_doubts, judge
from petsubspace.kinetics.curves import Curves, ImageBlood, Plasma
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.lines.model import InputModel
from petsubspace.kinetics.lines.record import ScanSigns
from petsubspace.kinetics.timing import FrameTiming, auto_t_star, first_fitted_frame, latest_t_star
from petsubspace.settings import OPTIONS

PUBLISHED_T_STAR = 20 * 60.0
# Before this share of the scan the bolus is still mixing, and no smooth curve describes its area.
# The plasma itself is smooth only from twice that time, so earlier samples need an input model.
EARLIEST_SHARE = 0.05

METHODS = {
    "robust": (
        "From {minutes:.1f} min on, the integrated plasma input was taken as a power of the "
        "brain's integrated activity. All powers from 0 to 1 were weighted by how near they lie "
        "to the activity subspaces (Qiu et al., 2009) of {count} tissue curves."
    ),
    "published": (
        "The shape of the integrated plasma input was estimated over the frames from {minutes:.1f} "
        "min on, by intersecting the activity subspaces of {count} tissue curves and refining by "
        "iterative least squares (Qiu et al., 2009). Its errors are its distances from the "
        "posterior of the robust estimator."
    ),
}


def estimate_input(
    curves: Floats,
    timing: FrameTiming,
    *,
    volumes: Floats | None = None,
    t_star: float | None = None,
    infusion: bool = False,
    kinetics: str = "auto",
    dose_per_weight: float | None = None,
    **options: Any,
) -> InputEstimate:
    """Estimate the plasma input's area over the late frames, up to a scale.

    Args:
        curves: Decay-corrected brain regions or clusters, (n, frames), in any unit. Repeated and
            empty curves, and those that hold NaN, are left out.
        timing: The frames, in seconds since injection.
        volumes: (n,): the size of each region, which weights it.
        t_star: Seconds from which frames are fitted. None takes `auto_t_star`, or the
            paper's 20 min for ``published``.
        infusion: Whether a constant infusion followed the bolus.
        kinetics: "reversible" overrules curves that seem to show no washout.
        dose_per_weight: Injected activity per gram in the curves' unit times mL, for ``model``.
        **options: Any of the following.

    Keyword Args:
        estimator: "robust", which is the default, or "published".
        samples: A `Plasma` of parent tracer, in the curves' unit. Those drawn after the bolus has
            passed inform the shape and set ``scale``.
        voxels: Curves (voxels, frames) on which ``published`` refines, in place of ``curves``.
        model: A population input model, learnt from arterial lines in other scans of this tracer.
        image: Whole blood in the image's vessels, for ``model`` to set ``scale`` by.
        seed: Seeds the random draws, which give the errors.

    Returns:
        The estimate. Curves that allow none give a ``failed`` verdict with its reasons.

    Raises:
        NoResultError: None of ``samples`` was drawn at a useful time.
    """
    brain = Curves(np.asarray(curves, float), timing, np.ones(len(timing), bool))
    volumes = np.ones(len(curves)) if volumes is None else np.asarray(volumes, float)
    if volumes.shape != (len(curves),):
        raise ValueError(f"There are {len(curves)} curves, but {volumes.size} volumes.")
    scan = Evidence(
        brain, volumes, t_star, infusion, kinetics=kinetics, dose_per_weight=dose_per_weight
    )
    return estimate_from(scan, **options)


def estimate_from(
    scan: Evidence,
    *,
    estimator: str = "robust",
    samples: Plasma | None = None,
    voxels: Floats | None = None,
    model: InputModel | None = None,
    image: ImageBlood | None = None,
    seed: int = 0,
    draws: int = DRAWS,
) -> InputEstimate:
    """Estimate the input from a scan's usable frames. See `estimate_input` for the arguments.

    The number of ``draws`` affects only the errors, so one is enough where those are not needed.
    """
    estimator = OPTIONS["estimator"].read(estimator)
    faults, timing, rng = scan.volume_faults, scan.used.timing, np.random.default_rng(seed)
    if faults and not (model and scan.trapped and not scan.screening.scan_faults):
        return InputEstimate.failed(estimator, faults)
    t_star, end = _t_star(estimator, scan.t_star, timing), float(timing.end[-1])
    try:
        first = first_fitted_frame(timing, t_star)
    except NoResultError as error:
        return InputEstimate.failed(estimator, [*faults, str(error)])

    samples = samples and late_samples(samples, end, 0 if model else 2 * EARLIEST_SHARE * end)
    tissues, moments, logs, read_image = scan.tissues, timing.mid[first:], None, False
    method = METHODS[estimator].format(count=len(tissues.curves), minutes=timing.start[first] / 60)
    shape: Shape
    if model:
        covariates = ScanSigns(tissues.mean, timing, scan.dose_per_weight, image)
        model = model.without_brain() if scan.screening.area_faults else model
        logs, read_image, doubts = model.predict(covariates, samples, draws, rng)
        areas, shape = tail.area(logs, moments), "learnt" if model.subjects else "measured"
        method = method if estimator == "published" else ""
    elif tissues.has_contrast:
        areas, measured = plasma_areas(tissues, moments, samples, draws, rng)
        shape, doubts = "measured" if measured else "assumed", []
    else:
        reason = "Only one distinct curve is usable, and the input is found by comparing tissues."
        return InputEstimate.failed(estimator, [reason])

    scaled_by = tuple(name for name, used in [("image", read_image), ("samples", samples)] if used)
    lengths = np.linalg.norm(areas, axis=1)
    integrals = areas / lengths[:, None]
    if faults:
        estimate = InputEstimate.failed(estimator, faults + doubts)
    else:
        if estimator == "published":
            integrals[0] = published_integral(tissues, first, voxels)
            shape = "measured"
            doubts.append("The published estimator can err widely unseen. Use --estimator robust.")
        # A refit for the time stability keeps only its values.
        found = () if scan.whole else find_doubts(tissues, integrals[0], scan.infusion)
        scales = lengths if scaled_by else None
        estimate = judge(tissues, integrals, scales, [*found, *doubts], estimator, t_star, shape)
    sentences = [
        method,
        model and model.description,
        read_image and "Whole blood in the image's vessels set its scale.",
        samples and describe_samples(samples),
    ]
    description = " ".join(sentence for sentence in sentences if sentence)
    return replace(estimate, description=description, scaled_by=scaled_by, plasma_logs=logs)


def _t_star(estimator: str, asked: float | None, timing: FrameTiming) -> float:
    """Choose t* in seconds. The robust estimator postpones one that is before 5% of the scan."""
    if estimator == "published":
        return min(PUBLISHED_T_STAR, latest_t_star(timing)) if asked is None else asked
    if asked is None:
        return auto_t_star(timing)
    return float(max(asked, min(EARLIEST_SHARE * timing.end[-1], latest_t_star(timing))))
