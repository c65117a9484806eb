"""Ki without an arterial line.

After t* every curve of a trapped tracer lies in the plane that the plasma and its area span. Many
plausible plasma curves are weighed by how near their planes lie to the brain's curves. Noise often
leaves that open, and the spread that remains becomes part of the error. An input model, or the
image's own blood, can then give the brain's mean Ki in absolute units.
"""

from dataclasses import dataclass, replace

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import COVERAGE, COVERAGE_Z, Fit, Measure
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.models.base import Model, TabulatedInput
from petsubspace.kinetics.quality.limits import PLAUSIBLE_UPTAKE
from petsubspace.kinetics.solvers import net_uptake

CANDIDATES = 1000
# In the middle of the window, the plasma falls as this power of time, and its area rises as that
# one. Each is a median and the spread of its logarithm.
FALL, RISE = (0.7, 0.45), (0.35, 0.4)
# An infusion holds the plasma level, give or take this power of time.
INFUSED_FALL, INFUSED_RISE = 0.3, (0.8, 0.25)
# Regions share most of their noise, so all of them count as no more than this many residuals.
MOST_RESIDUALS = 8
# No tissue obeys Patlak's equation more closely than this, relative to its activity.
LEAST_MISFIT = 0.002


@dataclass(frozen=True, eq=False, kw_only=True)
class TrappedInput(TabulatedInput):
    """The likeliest plasma, on the scale that gives the brain a mean Ki of 1.

    Attributes:
        plasma: (fitted frames,).
        input_variance: (fitted frames, fitted frames): the matrix M for which ``c @ M @ c`` is
            the variance of curve c's relative Ki over the plasma curves that the scan allows.
        brain_uptake: The brain's mean Ki per minute and its error, if the plasma has a scale.
    """

    plasma: Floats
    input_variance: Floats
    brain_uptake: tuple[float, float] | None = None


def _check(evidence: Evidence) -> TrappedInput:
    """Average the candidate plasma curves, weighted by how well each fits the brain's curves."""
    evidence.require_sound()
    frames = evidence.late_frames
    window, weights = slice(-len(frames), None), frames.duration
    curves, sizes = evidence.tissues.curves[:, window], evidence.tissues.volumes
    brain = evidence.mean_curve.values[0, window]
    if whole := evidence.whole_brain_curve:
        brain = whole.values[0, window]
    elif evidence.voxels and evidence.voxels.can_give(denoised=True):
        brain = evidence.voxels.mean_curve()[window]

    areas, plasmas = _candidates(frames.mid, evidence.infusion)
    of_uptake, of_volume = net_uptake.solvers(areas, plasmas, weights)
    # The curves enter only through their products, so their number costs nothing.
    products = (curves.T * np.sqrt(sizes)) @ curves
    left = np.eye(len(frames)) - areas[..., None] * of_uptake[:, None]
    left -= plasmas[..., None] * of_volume[:, None]
    misfit = np.vecdot(left @ products, left) @ weights / (products.diagonal() @ weights)
    misfit += LEAST_MISFIT**2
    shares = (misfit.min() / misfit) ** (min(2 * (len(frames) - 2), MOST_RESIDUALS) / 2)
    shares *= (of_uptake @ brain > 0) & (of_volume @ brain > 0)
    if not shares.any():
        raise NoResultError("No plausible plasma curve explains the brain's late activity.")
    shares /= shares.sum()

    area, plasma = shares @ areas, shares @ plasmas
    solver = net_uptake.solvers(area, plasma, weights)[0]
    kept = shares > 0
    others = of_uptake[kept] / (of_uptake[kept] @ brain)[:, None] - solver / (solver @ brain)
    source = TrappedInput(
        scan=evidence,
        frames=frames,
        area=area * (solver @ brain),
        plasma=plasma,
        input_variance=(others.T * shares[kept]) @ others,
    )
    return _calibrated(source, brain)


def _calibrated(source: TrappedInput, brain: Floats) -> TrappedInput:
    """Give ``source`` an absolute scale, if blood gave the scan's estimate a plausible one.

    ``brain`` is the brain's mean curve over the fitted frames.
    """
    estimate, frames = source.scan.estimate, source.frames
    if estimate is None or estimate.plasma_logs is None or not estimate.scaled_by:
        return source
    areas, plasmas = (read(estimate.plasma_logs, frames.mid) for read in (tail.area, tail.activity))
    # The brain's Ki per minute, by the estimate and then by each of its draws.
    uptakes = net_uptake.solvers(areas / 60, plasmas, frames.duration)[0] @ brain
    if not PLAUSIBLE_UPTAKE[0] < uptakes[0] < PLAUSIBLE_UPTAKE[1]:
        refusal = "No calibrated Ki, since the brain's is not plausible. Check the blood's unit."
        return replace(source, omissions=(refusal,))
    error = np.quantile(np.abs(uptakes - uptakes[0]), COVERAGE) / COVERAGE_Z
    return replace(
        source,
        brain_uptake=(uptakes[0], error),
        uses=("blood",) if "samples" in estimate.scaled_by else (),
        settings={
            "Calibration": estimate.calibration,
            "InputModel": estimate.input_model,
            "SeenByInputModel": estimate.seen_by_model,
        },
        choices=estimate.choices,
        description=f"The brain's mean Ki gave it a scale. {estimate.description}",
    )


def _candidates(times: Floats, infusion: bool) -> tuple[Floats, Floats]:
    """Areas and plasma curves (candidates, times), each between a power law and an exponential."""
    rng, size = np.random.default_rng(0), (CANDIDATES, 1, 1)
    median, spread = INFUSED_RISE if infusion else RISE
    rise, bend = rng.lognormal(np.log(median), spread, size), rng.uniform(size=size)
    fall = rng.normal(size=size)
    fall = INFUSED_FALL * fall if infusion else FALL[0] * np.exp(FALL[1] * fall)
    # (times, steps): from the middle of the window, where the plasma is 1, to each of the times.
    time = np.linspace(1, times / np.sqrt(times[0] * times[-1]), 12, axis=1)
    plasmas = np.exp(-fall * ((1 - bend) * np.log(time) + bend * (time - 1)))
    return 1 / rise[..., 0] + np.trapezoid(plasmas, time), plasmas[..., -1]


def _solve(curves: Curves, source: TrappedInput) -> Fit:
    window = source.window(curves)
    fit = net_uptake.fit(curves, source.area, source.plasma, window, source.frames.duration)
    late, uptake = curves.values[:, window], fit.measures["Ki"]
    with np.errstate(invalid="ignore"):
        se = np.sqrt(uptake.se**2 + np.abs(np.vecdot(late @ source.input_variance, late)))
    measures = {"Kirel": Measure(uptake.value, se)}
    if source.brain_uptake:
        measures["Ki"] = measures["Kirel"].times(*source.brain_uptake)
    return fit.giving(measures)


MODEL = Model(
    name="subspacePatlak",
    needs=(),
    gives=("Kirel", "Ki"),
    methods="Relative Ki was fitted without blood by Patlak's method (Patlak et al., 1983) from "
    "{start} to {end} min. The late plasma's shape was the mean of plausible shapes, weighted by "
    "how well each explained the brain's curves.",
    by_default=lambda evidence: evidence.trapped,
    check=_check,
    solve=_solve,
)
