import shutil
import subprocess

import nibabel as nb
import pytest

from petsubspace.cli.demo import main as demo
from petsubspace.cli.main import main
from petsubspace.cli.parser import build_parser
from petsubspace.simulate.curves import Tissue
from studies import COMMAND, TIMING, contents, edit_json, read_json, read_tsv, small_scan


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--t-star", "20"], 64, "needs a unit"),
        (["--source", "tacs"], 64, "needs --derivatives"),
        (["--t-star", "30min", "--t-end", "20min"], 64, "--t-end must come after"),
        (["--ref-region", "Thalamus", "--k2prime", "0.1"], 64, "needs a unit"),
        (["--ref-region", "Thalamus", "--k2prime", "0.1/s"], 64, "Check its unit"),
        (["--ref-region", "thalamsu"], 65, "It has Thalamus"),
        (["--regions", "nowhere.tsv"], 66, "nowhere.tsv"),
        (["--nprocs", "0"], 64, "--nprocs"),
        (["--no-such-flag"], 64, "--no-such-flag"),
        (["--participant-label", "99"], 18, "99"),
        (["-d", "nowhere"], 66, "nowhere"),
        (["--mem", "100M"], 65, "GB of memory"),
        (["--hmc-method", "spectral"], 66, "no blood"),
    ],
)
def test_each_mistake_has_its_code_and_no_traceback(study, capsys, options, code, words):
    study.add_header()
    assert study.run(*options) == code
    printed = capsys.readouterr().err
    assert words in printed
    assert "Traceback" not in printed


def test_levels_and_folders(study):
    assert study.run(level="session") == 17
    assert study.run() == 18
    study.add_header()
    assert study.run(level="group") == 66
    assert main([str(study.root / "absent"), str(study.out), "participant"]) == 66


def test_inputs_and_other_tools_folders_are_never_written(study):
    study.add_curves()
    (study.root / "file").touch()
    (study.root / "loose/sub-01").mkdir(parents=True)
    before = contents(study.root)
    for output in ("bids", "bids/sub-01", "bids/derivatives", "derived", "loose", "file/below"):
        assert main([str(study.bids), str(study.root / output), "participant"]) == 73
    assert study.run("-w", study.bids / "work") == 73
    assert demo([str(study.bids)]) == 73
    assert contents(study.root) == before
    study.out = study.bids / "derivatives/petsubspace"
    assert study.run(*study.from_curves) == 0
    other = shutil.copytree(study.bids, study.root / "other")
    edit_json(other / "dataset_description.json", Name="Another study")
    assert main([str(other), str(study.out), "participant"]) == 73


def test_all_problems_are_told_first_and_the_good_scan_runs(study):
    for subject in range(1, 5):
        study.add_curves(f"sub-0{subject}")
    edit_json(study.path("sub-01", "pet.json"), FrameDuration=TIMING.end)
    study.path("sub-02", "pet.json").write_text("{")
    study.path("sub-03", "PET.nii").touch()
    study.path("sub-03", "pet.json").unlink()
    run = subprocess.run(
        COMMAND + study.arguments(*study.from_curves), capture_output=True, text=True
    )
    assert run.returncode == 1
    before_work = run.stderr.partition("1 scan(s) to run")[0]
    assert all(name in before_work for name in ("01_pet.json", "02_pet.json", "03_PET.nii"))
    assert "Traceback" not in run.stderr
    assert "look like end times" in (study.out / "sub-01.html").read_text()
    assert study.run(level="group") == 0
    scans = read_tsv(study.out / "group/scans.tsv")
    assert list(scans.sort_values("scan")["status"]) == ["failed"] * 3 + ["complete"]


def test_a_truncated_image_is_named_and_the_other_scan_runs(study, capsys):
    path = study.add_image("sub-01")
    path.write_bytes(path.read_bytes()[:100_000])
    assert study.run("--skip-bids-validation") == 65
    study.add_image("sub-02")
    options = ["--skip-bids-validation", "--hmc-method", "none", "--nprocs", "1"]
    assert study.run(*options, "--stop-on-first-crash") == 1
    assert not (study.out / "sub-02/pet").exists()
    assert study.run(*options) == 1
    assert f"{path}: is truncated" in capsys.readouterr().err
    assert study.result("sub-02", "desc-hmc_pet.nii.gz").exists()


def test_a_trapped_tracer_gets_ki_and_no_volume(study, capsys):
    trapped = {f"r{k3}": Tissue(0.1, 0.13, k3) for k3 in (0.03, 0.05, 0.07, 0.09)}
    study.add_curves(tissues=trapped)
    study.add_blood()
    assert study.run(*study.from_curves) == study.run(level="group") == 0
    assert "WARNING" not in capsys.readouterr().err
    sidecar = read_json(study.result("sub-01", "model-subspace_inputintegral.json"))
    assert (sidecar["Verdict"], sidecar["ErrorBound"]) == ("failed", None)
    tables = study.out.rglob("*_kinpar.json")
    assert sorted(read_json(path)["Measures"] for path in tables) == [["Ki"], ["Kirel"]]
    row = read_tsv(study.out / "group/scans.tsv").iloc[0]
    assert row["included"] == 1
    assert row.isna()["verdict"]


def test_a_late_second_run_gets_motion_correction_but_no_volume(study):
    path = study.add_image("sub-01_run-2")
    late, sidecar = nb.load(path).slicer[..., 11:], study.path("sub-01_run-2", "pet.json")
    late.to_filename(path)
    timing = read_json(sidecar)
    start = [time - timing["FrameTimesStart"][11] for time in timing["FrameTimesStart"][11:]]
    edit_json(sidecar, FrameTimesStart=start, FrameDuration=timing["FrameDuration"][11:])
    assert study.run("--skip-bids-validation") == 0
    assert study.result("sub-01_run-2", "desc-hmc_pet.nii.gz").exists()
    assert not list(study.out.rglob("*_mimap.*"))


def test_samples_in_a_wrong_unit_cost_only_what_needs_blood(study, capsys):
    study.add_curves(Units="Bq/mL")
    study.add_blood()
    assert study.run(*study.from_curves, "--calibrate", "samples") == 0
    assert "No plasma samples to calibrate with" in capsys.readouterr().err
    (table,) = study.out.rglob("*_kinpar.tsv")
    assert read_json(table.with_suffix(".json"))["Measures"] == ["VTrel"]


@pytest.mark.parametrize(("calibration", "words"), [("samples", "no _blood"), ("dose", "weight")])
def test_a_calibration_that_lacks_its_data_costs_only_its_values(study, capsys, calibration, words):
    study.add_curves()
    assert study.run(*study.from_curves, "--calibrate", calibration) == 0
    assert words in capsys.readouterr().err
    sidecar = read_json(study.result("sub-01", "seg-rois_model-subspace_kinpar.json"))
    assert (sidecar["Measures"], sidecar["Calibration"]) == (["VTrel"], "none")


def test_three_frames_are_corrected_though_they_give_no_estimate(study):
    path = study.add_image()
    nb.load(path).slicer[..., 11:14].to_filename(path)
    study.add_sidecar(timing=small_scan().timing[11:14])
    assert study.run("--skip-bids-validation") == study.run(level="group") == 0
    assert study.result("sub-01", "desc-hmc_pet.nii.gz").exists()
    row = read_tsv(study.out / "group/scans.tsv").iloc[0]
    assert row.isna()["verdict"]
    assert "No SUV results" in row["reason"]
    assert (
        read_json(study.result("sub-01", "model-subspace_inputintegral.json"))["Verdict"]
        == "failed"
    )


def test_the_demo_checks_its_nprocs_and_gives_it_to_both_levels(tmp_path, monkeypatch):
    assert demo([str(tmp_path / "demo"), "--nprocs", "0"]) == 64
    assert not (tmp_path / "demo").exists()
    runs = []
    monkeypatch.setattr("petsubspace.cli.demo.run_app", runs.append)
    for name in ("write_study", "write_trapped_study"):
        monkeypatch.setattr(f"petsubspace.simulate.study.{name}", lambda *_: None)
    demo([str(tmp_path / "demo"), "--nprocs", "3"])
    assert [build_parser().parse_args(run).nprocs for run in runs] == ["3", "3"]
