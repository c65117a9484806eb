"""Advice that names options or fields works when it is followed, and the console stays short."""

import re

import numpy as np

from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import read_result
from petsubspace.group.verdict import verdicts
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate import study as simulated
from petsubspace.simulate.curves import Tissue
from studies import TIMING, edit_json, edit_tsv

SCAN = ScanName("sub-01")
SLOW = {
    "cerebellum": Tissue(0.4, 0.04),
    "cortex": Tissue(0.4, 0.028),
    "thalamus": Tissue(0.45, 0.016),
    "midbrain": Tissue(0.35, 0.009),
}


def main_outcome(study):
    return verdicts(read_result(study.out, SCAN))[0]


def test_leaving_out_the_frames_after_a_jump_keeps_a_slow_tracers_binding(study):
    factor = np.where(TIMING.start >= 2400, 0.7, 1)
    edit_tsv(
        study.add_curves(tissues=SLOW),
        lambda table: table.assign(**{name: table[name] * factor for name in SLOW}),
    )
    options = [*study.from_curves, "--ref-region", "cerebellum"]
    assert study.run(*options) == 0
    advice = re.findall(r"(--[\w-]+) (\w+)", main_outcome(study)["Reasons"][0])
    assert study.run(*options, *np.ravel(advice)) == 0
    found = main_outcome(study)
    assert (found["Measure"], found["Verdict"]) == ("BPND", "reliable")


def test_a_reference_region_mends_a_wide_error_of_the_estimated_input(study):
    study.add_curves(tissues=SLOW)
    assert study.run(*study.from_curves) == 0
    assert "--ref-region" in " ".join(main_outcome(study)["Reasons"])
    assert study.run(*study.from_curves, "--ref-region", "cerebellum") == 0
    assert main_outcome(study)["Verdict"] == "reliable"


def add_static(study, scan):
    """A late scan, as a converter leaves it: timed from zero, and without a weight."""
    sidecar = {"Units": "BQML", "DecayCorrection": "START", "RadionuclideTotalDose": 2e8}
    sidecar |= {"FrameTimesStart": [0], "FrameDuration": [1200]}
    files.write_json(study.path(scan, "pet.json"), sidecar)
    timing = FrameTiming.from_durations([1200], np.inf)
    curves = {"cortex": np.array([3000.0]), "pons": np.array([2000.0])}
    table = simulated.write_curves(study.derived, ScanName(scan), curves, timing, "rois")
    table.with_suffix(".json").unlink(missing_ok=True)


def test_all_that_suv_lacks_is_asked_for_at_once(study, capsys):
    add_static(study, SCAN.stem)
    assert study.run(*study.from_curves) == 0
    console = capsys.readouterr().err
    known = {"BodyWeight": 80, "InjectionStart": -3600, "InjectedRadioactivityTime": -3600}
    known["TracerRadionuclide"] = "F18"
    edit_json(study.path(SCAN.stem, "pet.json"), **{k: known[k] for k in known if k in console})
    assert study.run(*study.from_curves) == 0
    suv = read_result(study.out, SCAN).parameters()[0].values["SUV"]
    np.testing.assert_allclose(suv["cortex"], 3000 / 2500 * 2 ** (3600 / 6586.2), rtol=1e-3)


def test_many_scans_are_counted_and_not_listed(study, capsys):
    for number in range(6):
        add_static(study, f"sub-{number}")
    assert study.run(*study.from_curves) == 0
    warnings = [line for line in capsys.readouterr().err.splitlines() if "No SUV" in line]
    assert warnings
    assert all("sub-3 and 2 more" in line for line in warnings)
