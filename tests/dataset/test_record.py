import os
from itertools import count
from pathlib import Path

import pytest

from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.writing import record
from petsubspace.errors import BadInputError
from studies import contents


def stage(folder, **texts):
    for name, text in texts.items():
        files.write_text(folder / "sub-01/pet" / name, text)
    return files.listing(folder)


def test_a_kill_at_any_moment_leaves_whole_files_and_is_made_good(tmp_path):
    old = stage(tmp_path / "old", kept="old", stale="old")
    new = stage(tmp_path / "new", kept="newer", added="newer")

    def publish(output, staged):
        record.publish(output, record.record_path(output, ScanName("sub-01")), staged, {})

    publish(tmp_path / "clean", new)
    for moment in count():
        output = tmp_path / f"out{moment}"
        publish(output, old)
        if not (child := os.fork()):
            die_at_step(moment)
            publish(output, new)
            os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
        visible = {path.name: path.read_text() for path in output.glob("sub-01/pet/[!.]*")}
        state = record.read_record(record.record_path(output, ScanName("sub-01")))
        assert set(visible.values()) <= {"old", "newer"}
        assert state["Status"] == "incomplete" or visible == {"kept": "old", "stale": "old"}
        publish(output, new)
        assert contents(output) == contents(tmp_path / "clean")
    assert moment == 8


def test_a_copy_that_fails_leaves_the_earlier_results_whole(tmp_path, monkeypatch):
    output = tmp_path / "out"
    path = record.record_path(output, ScanName("sub-01"))
    record.publish(output, path, stage(tmp_path / "old", kept="old"), {})
    before = contents(output)
    monkeypatch.setattr(os, "fsync", lambda _: Path("/dev/full").write_text("no room"))
    with pytest.raises(OSError, match="No space"):
        record.publish(output, path, stage(tmp_path / "new", kept="newer"), {})
    assert contents(output) == before


def die_at_step(moment):
    steps = count()

    def mortal(act):
        return lambda *arguments: os._exit(9) if next(steps) == moment else act(*arguments)

    os.replace, os.fsync = mortal(os.replace), mortal(os.fsync)


def test_only_our_own_files_are_removed(tmp_path):
    output = tmp_path / "out"
    path = record.record_path(output, ScanName("sub-01"))
    mine = stage(output, notes="the user's")
    (tmp_path / "outside").touch()
    files.write_json(path, {"Files": {"../outside": 0, str(tmp_path / "outside"): 0}})
    record.publish(output, path, {}, {})
    assert (tmp_path / "outside").exists()
    assert mine["sub-01/pet/notes"].exists()


def test_a_record_from_a_later_release_is_refused(tmp_path):
    files.write_json(tmp_path / "record.json", {"FormatVersion": record.FORMAT_VERSION + 1})
    with pytest.raises(BadInputError, match="Upgrade"):
        record.read_record(tmp_path / "record.json")


def test_an_outlier_that_an_earlier_release_left_out_is_no_warning():
    sentence = "blood.tsv: the plasma of line 11 does not fit the other samples, and was left out."
    found = record.findings_of({"Warnings": [sentence, "The brain's activity jumps."]})
    assert [each.kind for each in found] == ["withheld", "warning"]
