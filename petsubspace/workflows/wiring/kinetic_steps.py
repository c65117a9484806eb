"""The steps from the choice of frames to the fits."""

from petsubspace.dataset.scan import Scan
from petsubspace.interfaces.frames import ChooseFrames
from petsubspace.interfaces.models import FitModels
from petsubspace.settings import Analysis
from petsubspace.workflows.step import Step
from petsubspace.workflows.wiring.blood_step import blood_step
from petsubspace.workflows.wiring.estimate_step import estimate_step
from petsubspace.workflows.wiring.stage_inputs import Inputs, composites, named, with_dose
from petsubspace.workflows.wiring.vessel_step import vessel_step


def kinetic_steps(scan: Scan, analysis: Analysis, data: Inputs, maps: Inputs) -> list[Step]:
    steps = [blood_step(scan, analysis, {"frames": data["frames"]})] if scan.blood else []
    shared = with_dose(scan, data) | {
        "blood": steps[0]["blood"] if steps else None,
        "t_star": analysis.t_star,
        "kinetics": analysis.kinetics,
        "seed": analysis.random_seed,
    }
    asked = {"kinetics": "reversible"} if "subspace" in analysis.models else {}
    blood = steps[0] if steps else None
    vessels = vessel_step(scan, analysis, shared, maps) if maps else None
    steps += [vessels] if vessels else []
    estimate = estimate_step(scan, analysis, shared | asked, blood, vessels)
    fitting = {
        "estimate": estimate["estimate"],
        "composites": composites(scan),
        "models": list(analysis.models),
        "reference": list(analysis.ref_region),
        "k2prime": None if analysis.k2prime_regions else analysis.k2prime,
        "k2prime_regions": list(analysis.k2prime_regions),
        "by_dose": analysis.calibrate == "dose",
        "suv_window": analysis.suv_window,
        "vb": analysis.vb,
        "blood_delay": analysis.blood_delay,
        "dispersion": analysis.dispersion,
        "weights": analysis.weights,
    }
    inputs = named(scan, "mask", "labels", "blood") | shared | maps | fitting
    return [*steps, estimate, Step("models", FitModels, inputs)]


def frames_step(scan: Scan, analysis: Analysis, data: Inputs) -> Step:
    choice = {"t_end": analysis.t_end, "excluded": list(scan.excluded)}
    return Step("frames", ChooseFrames, named(scan) | data | choice)
