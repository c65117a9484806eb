"""Only like is pooled or contrasted with like."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from petsubspace.dataset import files
from petsubspace.group.analyses import window_options
from petsubspace.settings import OPTIONS
from studies import TISSUES, edit_tsv

PAIRED = ("--group-by", "session", "--retest-sessions", "a", "b")


def add_pairs(cohort, **second):
    for subject in range(4):
        values = np.random.default_rng(subject).uniform(1, 2, (2, 3))
        cohort.add(f"sub-{subject}_ses-a", values[0])
        cohort.add(f"sub-{subject}_ses-b", values[1], **second)


def test_unlike_tracers_regions_and_methods_are_never_pooled(cohort):
    cohort.add("sub-1", 1)
    cohort.add("sub-2", 3, TracerName="[11C]-a", TEnd=5420, Calibration="dose")
    unlike = [
        {"TracerName": "B"},
        {"Estimator": "published"},
        {"seg": "other"},
        {"TStar": 900},
        {"TEnd": 3600},
        {"InputModel": "abc"},
        {"SoftwareVersion": "0.0.1"},
    ]
    for number, fields in enumerate(unlike, 3):
        cohort.add(f"sub-{number}", 10 * number, **fields)
    cohort.add("sub-1_rec-sharp", 100)
    summary = cohort.run()["summary"].query("region == 'one'").set_index("analysis")
    assert sorted(summary["mean"]) == [2, *range(30, 110, 10)]
    assert summary["mean"]["A_rois_subspace_VTrel"] == 2  # the largest keeps the plain name
    assert "--estimator robust" in cohort.remarks
    assert "--input-model" in cohort.remarks


def test_two_tasks_of_one_session_are_not_averaged(cohort):
    cohort.add("sub-1_task-rest", 1)
    cohort.add("sub-1_task-drug", 3)
    assert set(cohort.run()["summary"]["mean"]) == {1, 3}


def test_corrected_motion_is_not_contrasted_with_uncorrected(cohort):
    add_pairs(cohort, Source="raw")
    for subject in range(4):
        cohort.add(scan := f"sub-{subject}_ses-a", 1, Source="raw")
        path = cohort.study.result(scan, "desc-confounds_timeseries.json")
        files.write_json(path, {"MotionCorrectionMethod": "low-rank"})
    assert "contrasts" not in cohort.run(*PAIRED)
    assert "--hmc-method low-rank" in cohort.remarks


def test_one_lost_frame_is_harmless_unless_a_whole_session_lacks_it(cohort):
    add_pairs(cohort, TEnd=5100)
    assert "contrasts" not in cohort.run(*PAIRED)
    assert "retest" not in cohort
    assert "30 to 90 min against 30 to 85 min" in cohort.remarks
    add_pairs(cohort)
    cohort.add("sub-0_ses-b", 1, TEnd=5100)
    assert set(cohort.run(*PAIRED)["contrasts"]["n_a"]) == {4}
    assert not cohort.remarks


def test_format_1_fits_of_a_faulty_scan_are_left_out(cohort):
    fault = "The frame that starts at 40 min is empty."
    cohort.add("sub-1", 1, ("MA1", "VT"))
    cohort.add("sub-2", 3, ("MA1", "VT"), VerdictReasons=[fault])
    assert set(cohort.run()["regions"]["scan"]) == {"sub-1"}
    assert cohort["scans"]["reason"][1] == fault
    assert "Left out: sub-2" in cohort.page


def test_a_fit_that_its_model_allowed_counts_whatever_else_the_scan_lacks(cohort):
    cohort.add("sub-1", 1, ("1TCM", "K1"), Faults=["The scan ends after 6 min."])
    assert cohort.run()["scans"]["included"].item() == 1


def test_the_advised_options_make_a_cut_copy_equal_and_stale_results_are_left_out(cohort, study):
    study.add_curves("sub-1_ses-a")
    changed = study.add_curves("sub-1_ses-b")
    assert study.run(*study.from_curves, "--session-label", "a") == 0
    assert study.run(*study.from_curves, "--session-label", "b", "--t-end", "60min") == 0
    assert "retest" not in cohort.run(*PAIRED)
    options = re.search(r"again with (--t-star .*?)\.", cohort.remarks)[1].split()
    assert study.run(*study.from_curves, *options) == 0
    assert (cohort.run(*PAIRED)["contrasts"]["difference"].abs() < 1e-6).all()
    assert "window" not in cohort.remarks

    edit_tsv(changed, lambda table: table.assign(**{name: 2 * table[name] for name in TISSUES}))
    assert list(cohort.run()["scans"]["status"]) == ["complete", "stale"]
    assert set(cohort["regions"]["session"]) == {"a"}
    assert "Left out as stale: sub-1_ses-b" in cohort.page


def test_the_advised_window_ends_where_all_scans_have_a_frames_edge(tmp_path):
    regular = np.arange(0, 5401, 300.0)
    shifted = np.r_[regular[:8], 2340, 2616, 2916, 3216]  # as after a pause; 53.6 min in all
    files.write_json(fit := tmp_path / "kinpar.json", {"Kinetics": "reversible"})
    results = {
        name: SimpleNamespace(frames=(edges[:-1], edges[1:]), find=lambda _: [fit])
        for name, edges in (("whole", regular), ("short", shifted))
    }
    windows = {"t_star": [2100, 1200], "t_end": [5400, 3216]}
    fits = pd.DataFrame({"scan": list(results), "model": "refLogan", **windows})
    assert window_options(fits, results) == "--t-star 20min --t-end 50min --kinetics reversible"


def test_a_region_is_known_by_its_members(cohort):
    for subject, session in np.ndindex(4, 2):
        scan, members = f"sub-{subject}_ses-{'ab'[session]}", {"one": ["x", "y"], "two": ["z"]}
        members["one"] = ["x", "w"] if session and subject else members["one"][:: (-1) ** subject]
        cohort.add(scan, np.random.default_rng([subject, session]).random(3), seg="roisMerged")
        files.write_json(
            cohort.study.result(scan, "seg-roisMerged_tacs.json"), {"Members": members}
        )
    contrasts = cohort.run(*PAIRED)["contrasts"]
    assert dict(zip(contrasts["region"], contrasts["n_a"], strict=True)) == {"one": 1, "two": 4}
    assert "one has y; one (2) has w" in cohort.remarks


def test_a_reference_is_known_by_its_members(cohort):
    references = [("Base", "x y"), ("Base", "x y"), ("Other name", "x y"), ("Base", "z")]
    for subject, (name, members) in enumerate(references):
        fields = {"ReferenceRegion": [name], "ReferenceMembers": members.split()}
        cohort.add(f"sub-{subject}", 1 + subject, ("SUVR", "SUVR"), **fields)
    summary = cohort.run()["summary"].query("region == 'one'")
    assert summary.set_index("reference")["mean"].to_dict() == {"Base": 2, "Base (2)": 4}


def test_unlike_choices_are_kept_apart_and_their_option_is_named(cohort):
    cohort.add("sub-1", 1)
    cohort.add("sub-2", 3, Choices={})
    cohort.add("sub-3", 9, Choices={"Anatomy": "T1w", "BloodDelay": 0})
    assert set(cohort.run()["summary"]["mean"]) == {2, 9}
    assert "anatomy (none in sub-1, sub-2; T1w in sub-3)" in cohort.remarks
    assert "--anatomy pet" in cohort.remarks
    assert "the same --blood-delay" in cohort.remarks


def test_every_option_that_is_declared_to_keep_scans_apart_does_and_is_named(cohort):
    declared = [option for option in OPTIONS.values() if option.keeps_apart]
    declared.remove(OPTIONS["pvc"])  # its tables stand beside the uncorrected ones
    cohort.add("sub-1", 1)
    cohort.add("sub-2", 3, Choices={option.keeps_apart: 1 for option in declared})
    assert set(cohort.run()["summary"]["mean"]) == {1, 3}
    assert all(option.flag in cohort.remarks for option in declared)


def test_corrected_tables_stand_beside_the_uncorrected_ones(cohort):
    for subject in range(3):
        cohort.add(f"sub-{subject}", 1)
        cohort.add(f"sub-{subject}", 2, pvc="gtm", Choices={"PartialVolumeCorrection": "gtm"})
    means = cohort.run()["summary"].groupby("analysis")["mean"].mean().to_dict()
    assert means == {"A_rois_subspace_VTrel": 1, "A_rois_subspace_VTrel_gtm": 2}
    assert not cohort.remarks
    assert len(list(cohort.study.out.glob("group/figures/summary_*"))) == 2


@pytest.mark.parametrize(
    ("holds", "asked", "models", "leader"),
    [
        (True, False, 2, "MRTM2"),
        (False, False, 1, "reference Logan"),
        (False, True, 2, "reference Logan"),
    ],
)
def test_one_scan_that_rejects_one_tissue_decides_for_its_tracer(
    cohort, holds, asked, models, leader
):
    for subject in range(3):
        fields = {"OneTissueHolds": holds or subject > 0, "Requested": asked}
        for model in ("MRTM2", "refLogan"):
            cohort.add(f"sub-{subject}", 1, (model, "BPND"), **fields)
    assert cohort.run()["summary"]["model"].nunique() == models
    assert f"How far to trust BP<sub>ND</sub> ({leader})" in cohort.page
    assert ("the curves of sub-0 reject" in cohort.remarks) != holds


def test_samples_keep_relative_values_apart_only_if_one_session_has_them(cohort):
    add_pairs(cohort, Calibration="samples")
    assert "contrasts" not in cohort.run(*PAIRED)
    assert "--calibrate none" in cohort.remarks
    assert cohort["summary"]["analysis"].nunique() == 1
