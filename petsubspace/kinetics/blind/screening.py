"""What stands in the way of an estimate, or of trusting one, in plain words."""

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.timing import FrameTiming

MIN_FITTED_FRAMES = 4  # two more than MA1 has parameters
MIN_FRAMES = 8
MIN_SCAN_SECONDS = 30 * 60
# The bolus takes up to a minute to reach the head, so a start this late loses next to no area.
PROMPT_START_SECONDS = 90
# A later start is harmless too if the time unseen holds less than this share of the area.
MAX_UNSEEN_AREA = 0.005
# A straight line bridges a gap up to this long, if it is short beside the time since injection.
MAX_GAP_SECONDS = 15 * 60
HARMLESS_GAP_SECONDS = 60
# Tissue that ends within this share of its level at mid-scan shows no washout.
MIN_WASHOUT = 0.03
# Tissues whose late and early levels keep one ratio, within this spread, have the same kinetics.
MIN_EQUILIBRATION = 0.05
# Under an infusion, trapped tracer piles up about as fast as time passes: an exponent near 1.
MAX_INFUSED_EXPONENT = 0.55
# A change of slope between late frames, as a share of the level, that neither kinetics nor the
# noise of a whole-brain mean explains.
MAX_KINK = 0.06


def usable(curves: Floats, timing: FrameTiming, volumes: Floats) -> Bools:
    """The curves that were seen in every frame and hold tracer, both early and late."""
    seen = np.where(np.isfinite(curves).all(1, keepdims=True), curves, 0)
    late = timing.end > timing.end[-1] / 2
    return (seen @ timing.duration > 0) & (seen @ (timing.duration * late) > 0) & (volumes > 0)


def schedule_faults(timing: FrameTiming) -> list[str]:
    """Why these frames cannot give V_T, with or without blood."""
    faults = []
    if timing.end[-1] < MIN_SCAN_SECONDS:
        faults.append(
            f"The scan ends {timing.end[-1] / 60:.0f} min after the injection; "
            f"V_T needs at least {MIN_SCAN_SECONDS // 60} min."
        )
    if len(timing) < MIN_FRAMES:
        faults.append(f"The scan has {len(timing)} frames; V_T needs at least {MIN_FRAMES}.")
    bridgeable = np.clip(timing.end[:-1] / 2, HARMLESS_GAP_SECONDS, MAX_GAP_SECONDS)
    for before in np.flatnonzero(timing.gaps > bridgeable)[:1]:
        faults.append(
            f"Nothing was recorded for {timing.gaps[before] / 60:.0f} min, from "
            f"{timing.end[before] / 60:.0f} min on: too long a gap to integrate across."
        )
    return faults


def curve_faults(curves: Floats, timing: FrameTiming, volumes: Floats, infusion: bool) -> list[str]:
    """Why these usable curves cannot give V_T, with or without blood."""
    if not len(curves):
        return ["No curve holds any signal."]
    mean = np.average(curves, 0, volumes)
    unseen = mean[0] * timing.start[0] / (mean @ timing.duration)
    if timing.start[0] > PROMPT_START_SECONDS and unseen > MAX_UNSEEN_AREA:
        return [
            f"The scan begins {timing.start[0] / 60:.1f} min after the injection, when the uptake "
            "is well under way, so the area under the curves is unknown."
        ]
    if _looks_trapped(curves, timing, volumes, infusion):
        return [
            "The tracer does not leave the tissue during the scan. It seems to be trapped "
            "irreversibly, and then V_T has no meaning."
        ]
    return []


def has_contrast(curves: Floats) -> bool:
    """Whether there are two curves that are not multiples of each other."""
    directions = curves / np.linalg.norm(curves, axis=1, keepdims=True)
    return bool(np.ptp(directions, axis=0).max() > 1e-6)


def disturbances(curves: Floats, timing: FrameTiming, volumes: Floats) -> list[str]:
    """Signs that the kinetics did not stay the same throughout the scan."""
    late = timing.start >= timing.end[-1] / 5
    level = np.log(np.maximum(np.average(curves, 0, volumes)[late], 1e-30))
    if len(level) < MIN_FITTED_FRAMES:
        return []
    slopes = np.diff(level) / np.diff(timing.mid[late])
    kinks = np.abs(np.diff(slopes)) * np.minimum(timing.duration[late][1:-1], 300)
    if kinks.max() < MAX_KINK:
        return []
    return [
        f"The curves change abruptly near {timing.end[late][1 + kinks.argmax()] / 60:.0f} min, "
        "as after a drug, a movement or a fault in reconstruction."
    ]


def _looks_trapped(curves: Floats, timing: FrameTiming, volumes: Floats, infusion: bool) -> bool:
    edges = timing.end[-1] * np.array([0.1, 0.3, 0.7, 1.0])
    overlap = np.minimum(timing.end, edges[1:, None]) - np.maximum(timing.start, edges[:-1, None])
    shares = np.maximum(overlap, 0) + 1e-9
    levels = np.maximum(curves @ (shares / shares.sum(1, keepdims=True)).T, 1e-30)
    early, middle, late = np.average(levels, 0, volumes)
    if late < (1 - MIN_WASHOUT) * middle:
        return False
    if np.log(late / middle) / np.log(0.85 / 0.5) > MAX_INFUSED_EXPONENT:
        return True
    gain = np.log(levels[:, 2] / levels[:, 0])
    spread = np.sqrt(np.cov(gain, aweights=volumes, ddof=0))
    return not infusion and bool(spread < MIN_EQUILIBRATION * 1.5 or early <= 0)
