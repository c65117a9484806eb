"""The net uptake Ki of a trapped tracer, by Patlak's method with measured plasma."""

from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.shared.arterial_input import ArterialInput, arterial_input
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers import net_uptake
from petsubspace.kinetics.solvers.basis import frame_means


def _check(
    evidence: Evidence, *, vb: float | None = None, blood_delay: float | None = None
) -> ArterialInput:
    evidence.require_sound()
    return plausible_input(evidence, vb, blood_delay).described()


def plausible_input(
    evidence: Evidence, vb: float | None = None, delay: float | None = None
) -> ArterialInput:
    """Build the arterial input from t* on, and refuse it if the brain's Ki is implausible."""
    blood = arterial_input(evidence, evidence.late_frames, vb, delay)
    uptake = _solve(evidence.mean_curve, blood).measures["Ki"].value[0]
    if not limits.PLAUSIBLE_UPTAKE[0] < uptake < limits.PLAUSIBLE_UPTAKE[1]:
        raise NoResultError(
            "The blood gives the whole brain no plausible Ki.",
            "Check that the tracer is trapped, and the units of the blood and of the PET.",
        )
    return blood


def _solve(curves: Curves, blood: ArterialInput) -> Fit:
    frames = blood.frames
    per_minute, plasma = blood.integral(frames.mid) / 60, frame_means(blood.plasma, frames)
    return net_uptake.fit(curves, per_minute, plasma, blood.window(curves), frames.duration)


MODEL = Model(
    name="Patlak",
    needs=("blood",),
    gives=("Ki",),
    methods="Ki was fitted by Patlak's method (Patlak et al., 1983) from {start} to {end} min, "
    "with the arterial input.",
    by_default=lambda evidence: evidence.trapped,
    check=_check,
    solve=_solve,
)
