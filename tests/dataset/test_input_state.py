"""What makes a scan's record stale, and what does not."""

import os
import shutil

import pytest

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.writing import input_state

SCAN = "sub-01_ses-a"


def recorded(study, *options):
    """The scan's state now, and a function that lists what has changed since."""
    settings = study.settings(*study.from_curves, *options)
    used = study.prepare(*study.from_curves, scan=SCAN).files.values()
    study.out.mkdir(exist_ok=True)
    state = input_state.asked_state([ScanName(SCAN)], used, settings, {})
    return lambda: input_state.changed_inputs(state, settings.datasets, study.out)


def test_files_of_one_size_and_time_that_swap_names_have_changed(study):
    own = study.add_curves(SCAN)
    (other := study.root / "other").write_text(own.read_text().replace("1", "2"))
    shutil.copystat(own, other)
    changed = recorded(study)
    other.replace(own)
    assert changed() == [own.name]


def test_an_untouched_file_is_not_read_and_a_touched_one_is_the_same(study, monkeypatch):
    curves, changed = study.add_curves(SCAN), recorded(study)
    with monkeypatch.context() as patch:
        patch.setattr(input_state, "checksum", pytest.fail)
        assert not changed()
    os.utime(curves, (0, 0))
    assert not changed()


def test_a_datalad_link_may_lose_its_content_but_not_name_another(study):
    curves = study.add_curves(SCAN)
    curves.symlink_to(content := curves.rename(study.root / "MD5E-old.tsv"))
    changed = recorded(study)
    content.unlink()
    assert not changed()
    curves.unlink()
    curves.symlink_to(study.root / "MD5E-new.tsv")
    assert changed() == [curves.name]


def test_blood_that_is_added_or_deleted_is_a_change_unless_it_is_another_scans(study):
    study.add_curves(SCAN)
    changed = recorded(study)
    study.add_blood("sub-01_ses-b")
    assert not changed()
    blood = study.add_blood(SCAN)
    assert blood.name in changed()
    changed = recorded(study)
    blood.unlink()
    assert changed() == [blood.name]


def test_a_new_sidecar_above_and_a_first_weight_are_changes(study):
    study.add_curves(SCAN)
    changed = recorded(study)
    (study.bids / "pet.json").write_text("{}")
    (study.bids / "participants.tsv").write_text("participant_id\tweight\nsub-01\t70\n")
    assert changed() == ["pet.json", "the body weight"]


def test_an_options_file_counts_but_not_its_rows_for_other_subjects(study):
    study.add_curves(SCAN)
    (regions := study.root / "regions.tsv").write_text("name\tmember\nA\tcortex\n")
    (frames := study.root / "frames.tsv").write_text("scan\tframe_start\nsub-01\t0\n")
    changed = recorded(study, "--regions", regions, "--exclude-frames", frames)
    frames.write_text("scan\tframe_start\nsub-02\t60\nsub-01\t0\n")
    assert not changed()
    frames.write_text("scan\tframe_start\nsub-01\t60\n")
    regions.write_text("name\tmember\nA\tputamen\n")
    assert changed() == ["regions.tsv", "frames.tsv"]
