"""Less data never earns a better verdict, for a tracer whose V_T has not settled by 90 min."""

import shutil

import numpy as np
import pytest

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import read_result
from petsubspace.group.verdict import verdicts
from petsubspace.simulate import study as simulated
from petsubspace.simulate.curves import Tissue
from studies import PLASMA, Study

SLOW = {
    f"region {number}": Tissue(k1, k1 / 3, k3, 0.011)
    for number, (k1, k3) in enumerate([(0.42, 0.015), (0.4, 0.02), (0.2, 0.015), (0.48, 0.03)])
}
SCAN = ScanName("sub-01")
WORST_FIRST = ["failed", "uncertain", "reliable"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Three scans with their lines, and the input model that was learnt from them."""
    study = Study(tmp_path_factory.mktemp("unsettled"))
    for number in (1, 2, 3):
        study.add_curves(f"sub-0{number}", SLOW, seed=number)
        study.add_blood(f"sub-0{number}")
    assert study.run(*study.from_curves) == study.run(level="group") == 0
    return study


def by_measure(study):
    """The verdict on each measure, by the best model that gives it."""
    return {each["Measure"]: each for each in reversed(verdicts(read_result(study.out, SCAN)))}


def judged(study, *options, samples=None):
    study.add_curves(SCAN.stem, SLOW, seed=1)
    if samples is None or len(samples):
        simulated.write_blood(study.bids, SCAN, PLASMA, samples)
    assert study.run(*study.from_curves, *options) == 0
    return by_measure(study)


@pytest.mark.parametrize(
    ("options", "samples"),
    [
        ([], []),
        (["--calibrate", "samples"], np.array([1800.0, 3000, 4200])),
        (["--t-end", "60min"], None),
        (["--t-end", "35min", "--kinetics", "reversible"], None),  # too short to be checked
        (["--t-star", "50min"], None),  # which leaves a shorter scan too few frames
    ],
)
def test_no_measure_gets_a_better_verdict(whole, study, options, samples):
    before = by_measure(whole)
    assert "not settled" in before["VT"]["Reasons"][0]
    for measure, after in judged(study, *options, samples=samples).items():
        assert WORST_FIRST.index(after["Verdict"]) <= WORST_FIRST.index(before[measure]["Verdict"])


def test_three_samples_and_an_input_model_show_the_drift_that_the_line_shows(whole, study):
    model = shutil.copy(whole.out / "group/inputmodel.json", study.root)
    options = ["--calibrate", "samples", "--input-model", model]
    found = judged(study, *options, samples=np.array([1800.0, 3000, 4200]))["VT"]
    assert (found["Model"], found["Verdict"]) == ("subspace", "uncertain")
    with_line = by_measure(whole)["VT"]["ChangeIfShorter"]
    assert found["ChangeIfShorter"] == pytest.approx(with_line, abs=0.01)
