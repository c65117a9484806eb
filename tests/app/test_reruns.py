"""Finished, changed, interrupted and concurrent runs."""

import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import petsubspace
from petsubspace.interfaces import blood_free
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
    models = {path.name.split("model-")[1][:8] for path in study.out.rglob("*model-*")}
    assert models == {"subspace"}
    assert not list(study.out.glob("group*/*.tsv")) + list(study.out.glob("group.html"))
    assert notes.exists()


def test_a_typo_or_a_removed_input_keeps_results_but_a_changed_input_withdraws_them(study):
    curves = study.add_curves()
    assert study.run(*study.from_curves) == 0
    next(study.out.rglob("*.png")).unlink()
    assert study.run("--reports-only") == study.run(level="group") == 0
    assert list(read_tsv(study.out / "group/scans.tsv")["status"]) == ["complete"]
    before = contents(study.out)
    assert study.run(*study.from_curves, "--ref-region", "typo") == 65
    assert contents(study.out) == before
    curves.unlink()
    assert study.run(*study.from_curves) == 66
    assert contents(study.out) == before
    curves.write_text("broken")
    assert study.run(*study.from_curves) == 65
    assert not stamps(study)
    assert study.run(level="group") == 0
    study.add_curves()
    assert study.run(*study.from_curves) == 0
    assert not (study.out / "group/scans.tsv").exists()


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
    while not list(study.root.glob("work/*/sub-1_*/EstimateInput")):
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
    Path("result_EstimateInput.pklz.tmp").symlink_to("/dev/full")
    fill_the_disk()


@pytest.mark.parametrize(
    ("mishap", "code", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 1, "a worker was killed"),
        (fill_the_disk, 74, "No space left on device"),
        (fill_the_work_disk, 74, "No space left on device"),
    ],
    ids=["killed worker", "full disk", "full work disk"],
)
def test_a_mishap_ends_in_a_message_and_spares_the_next_scan(
    study, monkeypatch, capsys, mishap, code, words
):
    write_input = blood_free.write_input

    def unlucky(writer, brain):
        return mishap() if writer.scan.name.stem == "sub-01" else write_input(writer, brain)

    monkeypatch.setattr(blood_free, "write_input", unlucky)  # forked workers inherit it
    for scan in ("sub-01", "sub-02"):
        study.add_curves(scan)
    assert study.run(*study.from_curves, "--nprocs", "1") == code
    assert words in capsys.readouterr().err
    assert {path.parts[-3] for path in stamps(study)} == {"sub-02"}
    assert read_json(study.out / "sub-01/log/sub-01_record.json")["Status"] == "failed"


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
