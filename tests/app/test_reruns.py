"""Finished, changed, interrupted and concurrent runs."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import petsubspace
from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import read_result
from petsubspace.dataset.writing import output_folder, outputs
from studies import COMMAND, TISSUES, contents, edit_json, edit_tsv, read_json, read_tsv


def stamps(study):
    return {path: path.stat().st_mtime_ns for path in study.out.glob("sub-*/pet/*")}


def test_a_scan_is_redone_when_and_only_when_something_changed(study, monkeypatch):
    curves, blood = study.add_curves(), study.add_blood()
    options = [*study.from_curves, "-w", study.root / "work"]

    def redone(*more):
        before = stamps(study)
        assert study.run(*options, *more) == 0
        return stamps(study) != before

    assert redone()
    os.utime(curves)
    assert not redone("--nprocs", "1")
    edit_tsv(curves, lambda table: table.drop(columns="cortex"))
    assert redone()
    edit_json(study.path("sub-01", "pet.json"), TracerName="renamed")
    assert redone()
    study.result("sub-01", "seg-rois_model-MA1_kinpar.tsv").unlink()
    assert redone()
    monkeypatch.setattr(petsubspace, "__version__", "99")
    assert redone()
    assert redone("--ref-region", "cerebellum")
    assert study.run(level="group") == 0

    notes = study.result("sub-01", "notes.txt")
    notes.write_text("the user's own")
    blood.unlink()
    blood.symlink_to("dropped")
    assert not redone("--ref-region", "cerebellum")
    blood.unlink()
    assert redone()
    models = {path.name.split("model-")[1][:8] for path in study.out.glob("sub-*/*/*model-*")}
    assert models == {"subspace"}
    assert not list(study.out.glob("group*/*.tsv")) + list(study.out.glob("group.html"))
    assert notes.exists()


def test_a_kinetic_option_redoes_only_the_fits_and_lists_what_it_removes(study, capsys):
    study.add_curves()
    study.add_blood()
    assert study.run(*study.from_curves, "--ref-region", "cerebellum") == 0
    before = stamps(study)
    capsys.readouterr()
    assert study.run(*study.from_curves) == 0
    redone = {path.name for path, stamp in stamps(study).items() if before[path] != stamp}
    assert redone
    assert {name.split("_")[-1].split(".")[0] for name in redone} <= {
        "kinpar",
        "stability",
        "tstar",
    }
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "were removed" in line]
    assert "seg-rois_model-MRTM2_kinpar.tsv" in line


def test_group_files_that_a_rerun_withdraws_are_listed_and_a_learnt_model_stays(study, capsys):
    study.add_curves()
    assert study.run(*study.from_curves) == study.run(level="group") == 0
    files.write_json(learnt := study.out / "group/inputmodel.json", {})
    listed = read_json(study.out / "group/record.json")["Files"]
    edit_json(study.out / "group/record.json", Files=listed | {"group/inputmodel.json": 3})
    capsys.readouterr()
    assert study.run(*study.from_curves, "--t-end", "60min") == 0
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "group's results" in line]
    assert "group/regions.tsv" in line
    assert learnt.exists()


def test_swapped_tables_are_redone_in_a_shared_work_folder(study):
    def level():
        assert study.run(*study.from_curves, "-w", study.root / "work") == 0
        return read_tsv(study.result("sub-01", "seg-rois_tacs.tsv"))["cortex"].iloc[-1]

    curves = study.add_curves()
    swapped = curves.read_text().replace("cortex", "?").replace("putamen", "cortex")
    (other := study.root / "other").write_text(swapped.replace("?", "putamen"))
    shutil.copystat(curves, other)
    assert curves.stat().st_size == other.stat().st_size
    before = level()
    other.replace(curves)
    assert level() == pytest.approx(read_tsv(curves)["cortex"].iloc[-1]) != before


def test_a_typo_or_a_removed_input_keeps_results_and_a_changed_one_makes_them_stale(study):
    def status():
        assert study.run(level="group") == 0
        return list(read_tsv(study.out / "group/scans.tsv")["status"])

    curves = study.add_curves()
    assert study.run(*study.from_curves) == 0
    next(study.out.glob("sub-01/figures/*")).unlink()
    assert study.run("--reports-only") == 0
    assert status() == ["complete"]
    before, made = contents(study.out), stamps(study)
    assert study.run(*study.from_curves, "--ref-region", "typo") == 65
    assert contents(study.out) == before
    curves.unlink()
    assert study.run(*study.from_curves, "--t-end", "60min") == 66
    assert contents(study.out) == before

    curves.write_text("frame_start;frame_end;cortex")
    assert status() == ["stale"]  # the group level looks for itself
    assert study.run(*study.from_curves) == 65
    assert stamps(study) == made
    assert "stale" in (study.out / "sub-01.html").read_text()
    assert status() == ["stale"]
    assert not (study.out / "group/regions.tsv").exists()
    study.add_curves()
    assert study.run(*study.from_curves) == 0
    assert not (study.out / "group/scans.tsv").exists()
    assert status() == ["complete"]


@pytest.mark.parametrize("where", ["elsewhere", "at the same place"])
def test_another_study_of_the_same_name_is_refused_but_a_moved_one_is_not(study, where):
    study.add_curves()
    assert study.run(*study.from_curves) == 0
    before = contents(study.out / "sub-01")
    if where == "elsewhere":
        study.bids = study.bids.rename(study.root / "moved")
        assert study.run(*study.from_curves) == 0
        study.bids = study.bids.rename(study.root / "other")
        study.add_curves(seed=1)
    else:
        study.add_curves(seed=1, InjectedRadioactivity=370)
    assert study.run(*study.from_curves) == 73
    assert contents(study.out / "sub-01") == before


def test_another_study_is_refused_however_few_of_its_names_are_ours(study, monkeypatch):
    monkeypatch.setattr(output_folder, "_MOST_COMPARED", 1)
    for scan in ("sub-01", "sub-02"):
        study.add_curves(scan)
    assert study.run(*study.from_curves) == 0
    first, last = (path.parts[-3] for path in study.out.glob("sub-*/log/*_record.json"))
    shutil.rmtree(study.bids / first)
    study.add_curves(last, seed=1, InjectedRadioactivity=370)
    assert study.run(*study.from_curves) == 73


def test_a_blood_sidecar_that_was_dropped_costs_no_result(study):
    study.add_curves()
    sidecar = study.add_blood().with_suffix(".json")
    assert study.run(*study.from_curves) == 0
    before = contents(study.out)
    sidecar.unlink()
    sidecar.symlink_to("dropped")
    assert study.run(*study.from_curves) == 0
    assert study.run(*study.from_curves, "--t-end", "60min") == 66
    assert contents(study.out) == before


def test_a_corrected_weight_makes_results_stale_and_a_new_column_does_not(study):
    def status(row):
        table.write_text(f"participant_id\tweight\tgroup\nsub-01\t{row}\n")
        return read_result(study.out, ScanName("sub-01"), {"raw": study.bids}).status

    study.add_curves()
    (table := study.bids / "participants.tsv").write_text("participant_id\tweight\nsub-01\t80\n")
    assert study.run(*study.from_curves) == 0
    assert [status("80kg\tcontrol"), status("60\tcontrol")] == ["complete", "stale"]
    assert study.run(*study.from_curves) == 0
    assert status("60\tpatient") == "complete"


def test_shared_files_name_no_folder_of_this_machine(study):
    for scan in ("sub-01", "sub-02"):
        study.add_curves(scan)
    study.path("sub-02", "pet.json").write_text("{")
    (study.root / "frames.tsv").write_text("scan\tframe_start\nsub-01\t1800\n")
    assert study.run(*study.from_curves, "--exclude-frames", study.root / "frames.tsv") == 1
    assert study.run(level="group") == 0
    for name, path in files.listing(study.out).items():
        assert bytes(study.root) not in path.read_bytes(), name


def test_a_calling_program_is_left_as_it_was(study):
    study.add_curves()
    child = multiprocessing.Process(target=time.sleep, args=[60], daemon=True)
    child.start()
    before = dict(os.environ), signal.getsignal(signal.SIGTERM), Path.cwd()
    assert study.run(*study.from_curves) == 0
    assert child.is_alive()
    assert (dict(os.environ), signal.getsignal(signal.SIGTERM), Path.cwd()) == before
    child.kill()


def test_a_second_group_run_leaves_nothing_of_the_first(study):
    for scan in ("sub-01_ses-a", "sub-01_ses-b"):
        study.add_curves(scan)
    assert study.run(*study.from_curves) == study.run("--group-by", "session", level="group") == 0
    assert list(study.out.glob("group/**/contrasts*"))
    shutil.rmtree(study.bids / "sub-01/ses-b")
    assert study.run(level="group") == 0
    assert not list(study.out.glob("group/**/contrasts*"))
    assert list(read_tsv(study.out / "group/scans.tsv")["status"]) == ["complete", "removed"]
    assert len(read_tsv(study.out / "group/regions.tsv")) == len(TISSUES)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_same_command_finishes_a_killed_run(study, how):
    for subject in range(3):
        study.add_curves(f"sub-{subject}", seed=subject)
    options = [*study.from_curves, "--nprocs", "1"]
    assert study.run(*options) == 0
    expected = contents(study.out)
    shutil.rmtree(study.out)

    options += ["-w", study.root / "work"]
    run = psutil.Popen(COMMAND + study.arguments(*options), stderr=subprocess.DEVNULL)
    while not list(study.root.glob("work/*/sub-1_*/input")):
        assert run.poll() is None
        time.sleep(0.01)
    workers = run.children()
    run.send_signal(how)
    assert run.wait() != 0
    deadline = time.monotonic() + 60
    while any(is_working(worker) for worker in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert contents(study.out).items() <= expected.items()
    assert study.run(*options) == 0
    assert contents(study.out) == expected


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def fill_the_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fill_the_work_disk():
    """So full that Nipype cannot save the failure either."""
    Path("result_input.pklz.tmp").symlink_to("/dev/full")
    fill_the_disk()


@pytest.mark.parametrize(
    ("mishap", "code", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 1, "a worker was killed"),
        (lambda: np.ones(2) + np.ones(3), 1, "a fault of its own, ValueError"),
        (fill_the_disk, 74, "No space left on device"),
        (fill_the_work_disk, 74, "No space left on device"),
    ],
    ids=["killed worker", "bug", "full disk", "full work disk"],
)
def test_a_mishap_ends_in_a_message_and_spares_the_next_scan(
    study, monkeypatch, capsys, mishap, code, words
):
    write = outputs.write_estimate

    def unlucky(writer, *rest):
        return mishap() if writer.scan.stem == "sub-01" else write(writer, *rest)

    monkeypatch.setattr(outputs, "write_estimate", unlucky)  # forked workers inherit it
    for scan in ("sub-01", "sub-02"):
        study.add_curves(scan)
    assert study.run(*study.from_curves, "--nprocs", "1") == code
    assert words in capsys.readouterr().err
    assert {path.parts[-3] for path in stamps(study)} == {"sub-02"}
    assert read_json(study.out / "sub-01/log/sub-01_record.json")["Status"] == "failed"
    monkeypatch.undo()
    assert study.run(*study.from_curves) == 0
    assert {path.parts[-3] for path in stamps(study)} == {"sub-01", "sub-02"}


def test_eight_jobs_that_share_their_folders_give_one_jobs_result(study):
    for subject in range(8):
        study.add_curves(f"sub-{subject}", seed=subject)
    assert study.run(*study.from_curves) == 0
    expected = contents(study.out)
    shutil.rmtree(study.out)
    command = COMMAND + study.arguments(*study.from_curves, "-w", study.root / "work")
    jobs = [subprocess.Popen([*command, "--participant-label", str(n)]) for n in range(8)]
    assert [job.wait() for job in jobs] == [0] * 8
    assert contents(study.out) == expected


def test_a_second_job_on_one_subject_waits_and_finds_it_finished(study):
    study.add_curves()
    assert study.run(*study.from_curves) == 0
    command = COMMAND + study.arguments(*study.from_curves, "-w", study.root / "work")
    with output_folder.holding(study.out, ["sub-01"]):
        job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "being run by another job" in job.stderr.readline()
    assert "1 already finished" in job.communicate()[1]
    assert job.returncode == 0


def test_lost_volumes_never_give_way_to_equal_weights(study, capsys):
    study.add_curves()
    volumes = {"name": list(TISSUES), "volume-mm3": [9, 50, 30, 1, 1]}
    files.write_table(morph := study.path("sub-01", "seg-rois_morph.tsv", study.derived), volumes)
    assert study.run(*study.from_curves) == 0
    before = stamps(study)
    morph.unlink()
    capsys.readouterr()
    assert study.run(*study.from_curves) == 0
    assert morph.name in capsys.readouterr().err
    assert study.run(*study.from_curves, "--t-end", "60min") == 66
    assert f"{morph.name}: is gone" in capsys.readouterr().err
    assert stamps(study) == before


def test_links_that_a_user_added_stay_and_absolute_ones_become_relative(study):
    study.add_curves()
    assert study.run(*study.from_curves) == 0
    path = study.out / "dataset_description.json"
    added = {"atlas": "https://example.org/atlas", "old": (study.out.parent / "old").as_uri()}
    edit_json(path, DatasetLinks=read_json(path)["DatasetLinks"] | added)
    assert study.run(*study.from_curves) == 0
    links = read_json(path)["DatasetLinks"]
    assert (links["atlas"], links["old"]) == (added["atlas"], "../old")
