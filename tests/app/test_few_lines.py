"""From three arterial lines to absolute V_T in a subject with late samples only."""

import shutil
from pathlib import Path

import numpy as np

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.stored_input_model import read_input_models
from petsubspace.simulate import study as simulated
from studies import PLASMA, TISSUES, contents, edit_json, read_json, read_tsv


def test_a_model_from_three_lines_calibrates_a_fourth_scan_and_no_other_tracer(study, capsys):
    for number in range(1, 5):
        study.add_curves(f"sub-0{number}", seed=number)
        late = np.array([1800.0, 3000, 4200]) if number == 4 else None
        simulated.write_blood(study.bids, ScanName(f"sub-0{number}"), PLASMA, late)
    assert study.run(*study.from_curves) == study.run(level="group") == 0
    model = shutil.copy(study.out / "group/inputmodel.json", study.root)
    options = [*study.from_curves, "--input-model", model, "--calibrate", "samples"]
    assert study.run(*options) == 0

    table = read_tsv(study.result("sub-04", "seg-rois_model-subspace_kinpar.tsv"))
    error = table["VT"] / [tissue.v_t for tissue in TISSUES.values()] - 1
    assert np.abs(error).max() < 0.1
    assert (np.abs(error) < 1.96 * table["VT-se"] / 100).all()
    for scan, seen in (("sub-01", True), ("sub-04", False)):
        sidecar = read_json(study.result(scan, "model-subspace_inputintegral.json"))
        assert sidecar["SeenByInputModel"] == seen
    assert study.run(level="group") == 0
    pooled = read_tsv(study.out / "group/regions.tsv").query(
        "model == 'subspace' & measure == 'VT'"
    )
    assert (pooled["scan"].nunique(), pooled["analysis"].nunique()) == (4, 1)

    before = contents(study.out)
    edit_json(study.path("sub-04", "pet.json"), TracerName="Another")
    capsys.readouterr()
    assert study.run(*options, "--participant-label", "04") == 65
    assert contents(study.out) == before
    assert study.run(*options) == 0
    assert capsys.readouterr().err.count("this scan is of Another") == 2
    assert "VT" not in read_tsv(study.result("sub-04", "seg-rois_model-subspace_kinpar.tsv"))


def add_lines(study, *numbers):
    for number in numbers:
        study.add_curves(f"sub-0{number}", seed=number)
        study.add_blood(f"sub-0{number}")


def test_a_model_that_results_rest_on_is_never_changed(study, capsys):
    first, second = study.out / "group/inputmodel.json", study.out / "group/inputmodel_2.json"
    add_lines(study, 1, 2, 3)
    assert study.run(*study.from_curves) == study.run(level="group") == 0
    learnt = first.read_bytes()
    add_lines(study, 4)
    assert study.run(*study.from_curves) == 0
    assert study.run(*study.from_curves, "--input-model", first, "--participant-label", "01") == 0

    assert study.run("--participant-label", "02", "03", "04", level="group") == 0
    assert first.read_bytes() == learnt  # though the scan that rests on it was not selected
    assert study.run(level="group") == 0
    once = contents(study.out / "group")
    assert study.run(level="group") == 0
    assert contents(study.out / "group") == once
    assert first.read_bytes() == learnt
    assert read_tsv(study.out / "group/scans.tsv")["included"].all()
    assert read_json(second)["Models"][0]["Subjects"] == 4
    assert "is in group/inputmodel_2.json" in capsys.readouterr().err

    learnt = second.read_bytes()
    assert study.run(*study.from_curves, "--input-model", second, "--participant-label", "01") == 0
    assert study.run("--participant-label", "01", "02", "03", level="group") == 0
    assert second.read_bytes() == learnt


def test_another_tracers_model_of_format_1_is_kept_beside_a_new_one(study):
    add_lines(study, 1, 2, 3)
    assert study.run(*study.from_curves) == study.run(level="group") == 0
    path = study.out / "group/inputmodel.json"
    shutil.copy(Path(__file__).parents[1] / "data/inputmodel-format-1.json", path)
    (old,) = read_input_models(path)
    # Release 0.3 listed the file in the group's record.
    listed = read_json(study.out / "group/record.json")["Files"] | {"group/inputmodel.json": 1}
    edit_json(study.out / "group/record.json", Files=listed)
    assert study.run(level="group") == 0
    new, kept = read_input_models(path)
    assert new.protocol.tracer != old.protocol.tracer
    assert (kept.protocol, kept.checksum) == (old.protocol, old.checksum)


def test_venous_samples_calibrate_once_three_subjects_have_both(study, capsys):
    def vein(number):
        table = study.path(f"sub-0{number}", "recording-manual_blood.tsv")
        rows = read_tsv(table).query("time in (900, 2700, 4500)").copy()
        rows["plasma_radioactivity"] *= 0.6 * (rows["time"] / 900) ** 0.2
        venous = table.with_name(table.name.replace("manual", "venous"))
        rows.to_csv(venous, sep="\t", index=False)
        shutil.copy(table.with_suffix(".json"), venous.with_suffix(".json"))
        return table

    def calibrated():
        assert study.run(*study.from_curves, "--participant-label", "01", "02", "03") == 0
        assert study.run(level="group") == 0
        model = shutil.copy(sorted(study.out.glob("group/inputmodel*.json"))[-1], study.root)
        options = "--input-model", model, "--calibrate", "samples", "--participant-label", "04"
        assert study.run(*study.from_curves, *options) == 0
        return read_tsv(study.result("sub-04", "seg-rois_model-subspace_kinpar.tsv"))

    add_lines(study, 1, 2, 3, 4)
    vein(1), vein(2), vein(4).unlink()
    assert "VT" not in calibrated()
    assert "three or more subjects had both" in capsys.readouterr().err
    vein(3)
    table = calibrated()
    error = table["VT"] / [tissue.v_t for tissue in TISSUES.values()] - 1
    assert np.abs(error).max() < 0.1
    assert (np.abs(error) < 1.96 * table["VT-se"] / 100).all()
    assert "samples were venous" in (study.out / "sub-04.html").read_text()
