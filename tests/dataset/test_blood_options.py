"""What the user and the sidecars decide about a scan's blood, and other scans do not."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from petsubspace import load_scan
from petsubspace.dataset import files
from petsubspace.kinetics.solvers.basis import convolve
from reading import blood_of, said
from studies import PLASMA, TIMING, edit_json, edit_tsv, read_tsv

TOTAL, WHOLE = "plasma_radioactivity", "whole_blood_radioactivity"
FRACTION = "metabolite_parent_fraction"


def add_line(study, scan="sub-01", ratio=1.3, **changes):
    study.add_curves(scan, **changes)
    table = study.add_blood(scan)
    edit_tsv(table, lambda rows: rows.assign(**{WHOLE: rows[TOTAL] / ratio}))
    edit_json(table.with_suffix(".json"), **{WHOLE: {"Units": "kBq/mL"}})
    return table


@pytest.mark.parametrize(
    ("fields", "option", "undone"),
    [
        ({"DispersionConstant": 15}, None, True),
        ({"DispersionConstant": 3}, 15.0, True),
        ({"DispersionConstant": 15}, 0.0, False),
        ({"DispersionConstant": 15, "DispersionCorrected": True}, None, False),
        ({}, None, False),
    ],
)
def test_an_autosamplers_dispersion_is_undone_once(study, fields, option, undone):
    table = add_line(study)
    peak = blood_of(study).whole_blood.activity.max()
    edit_tsv(table, lambda rows: rows[rows["time"] >= 180])
    time = PLASMA.time[:175]
    true = PLASMA.activity[:175] / (0.2 + 0.8 * np.exp(-time / 1500)) / 1.3
    automatic = study.path("sub-01", "recording-autosampler_blood.tsv")
    files.write_table(
        automatic, pd.DataFrame({"time": time, WHOLE: convolve(time, true, [1 / 15])[0] / 15})
    )
    files.write_json(automatic.with_suffix(".json"), {WHOLE: {"Units": "kBq/mL"}} | fields)
    blood = blood_of(study, dispersion=option)
    assert blood.whole_blood.activity.max() / peak == pytest.approx(1 if undone else 0.77, abs=0.04)
    assert ("dispersion of 15 s" in blood.method) == undone
    assert blood.choices.get("Dispersion") == option


def test_whole_blood_that_was_drawn_at_other_times_than_plasma_is_used(study):
    table = add_line(study)
    together = blood_of(study).whole_blood.integral(TIMING.mid[4:])
    rows = read_tsv(table)
    time = rows["time"].rolling(2).mean()[1:]
    whole = np.interp(time, PLASMA.time, PLASMA.activity) / (0.2 + 0.8 * np.exp(-time / 1500)) / 1.3
    between = pd.DataFrame({"time": time, WHOLE: whole})
    files.write_table(table, pd.concat([rows.assign(**{WHOLE: np.nan}), between]))
    np.testing.assert_allclose(blood_of(study).whole_blood.integral(TIMING.mid[4:]), together, 0.04)


def test_samples_drawn_by_hand_are_not_sharpened(study):
    add_line(study)
    blood = blood_of(study, dispersion=10.0)
    np.testing.assert_array_equal(blood.parent.activity, blood_of(study).parent.activity)
    assert "--dispersion was not applied" in said(blood, "assumed")


@pytest.mark.parametrize("applied", [True, False])
def test_recovery_fractions_are_named_unless_they_were_applied(study, applied):
    table = add_line(study)
    edit_tsv(table, lambda rows: rows.assign(hplc_recovery_fractions=0.9))
    edit_json(table.with_suffix(".json"), MetaboliteRecoveryCorrectionApplied=applied)
    assert ("were not applied" in said(blood_of(study), "warning")) != applied


def test_an_excluded_sample_is_as_if_it_had_not_been_drawn(study):
    table = add_line(study)
    rows = read_tsv(table)
    files.write_table(table, rows[rows["time"] != 2700])
    without = blood_of(study).parent.activity
    rows.loc[rows["time"] == 2700, FRACTION] = 45  # which alone would cost the scan its blood
    files.write_table(table, rows)
    np.testing.assert_array_equal(blood_of(study, excluded=[(2700.4, "")]).parent.activity, without)
    assert "no sample at 2770 s" in blood_of(study, excluded=[(2770.0, "")]).refusal


def test_the_options_reach_the_results_and_their_sidecars(study):
    table = add_line(study)
    edit_tsv(table, lambda rows: rows.assign(**{WHOLE: rows[WHOLE] / rows[FRACTION]}))
    assert "--trust-blood" in load_scan(study.bids, "sub-01", study.derived).blood.refusal
    (excluded := study.bids.parent / "samples.tsv").write_text("scan\ttime\nsub-01\t2700\n")
    options = ["--trust-blood", "--exclude-samples", excluded, "--parent-fraction", "hill"]
    options += ["--vb", "0", "--blood-delay", "0s", "--weights", "uniform", "--models", "1TCM"]
    assert study.run(*study.from_curves, *options) == 0

    def sidecar(name):
        return json.loads(next(study.out.rglob(f"*{name}.json")).read_text())

    assert sidecar("desc-input_blood")["ExcludedSamples"] == [2700]
    assert "metabolites already" in sidecar("desc-input_blood")["OverruledDoubt"]
    shared = {"ParentFraction": "hill", "FixedBloodVolume": 0, "BloodDelay": 0}
    assert sidecar("model-MA1_kinpar")["Choices"].items() >= shared.items()
    assert (
        sidecar("model-1TCM_kinpar")["Choices"].items() >= (shared | {"Weights": "uniform"}).items()
    )
    written = read_tsv(next(study.out.rglob("*desc-input_blood.tsv")))
    area = np.trapezoid(
        written["parent"][written["time"] <= TIMING.end[-1]],
        written["time"][written["time"] <= TIMING.end[-1]],
    )
    assert area == pytest.approx(PLASMA.integral(TIMING.end[-1:])[0], rel=0.02)
    assert "fitted by a Hill function" in next(study.out.glob("sub-01*.html")).read_text()


def sidecar_of(study, name, scan="sub-01"):
    return json.loads(next(study.out.rglob(f"{scan}_*{name}.json")).read_text())


def volumes(study, scan="sub-01", model="MA1"):
    return read_tsv(next(study.out.rglob(f"{scan}_*model-{model}_kinpar.tsv")))["VT"].to_numpy()


def test_a_scans_volumes_are_the_same_alone_and_beside_any_other_blood(study):
    add_line(study)
    assert study.run(*study.from_curves) == 0
    alone = volumes(study), sidecar_of(study, "model-MA1_kinpar")["Choices"]
    dropped, emptied, mistimed, swapped = (add_line(study, f"sub-0{n}") for n in range(2, 6))
    dropped.unlink()
    emptied.write_text("")
    edit_tsv(mistimed, lambda rows: rows.assign(time=rows["time"] / 60))
    edit_tsv(swapped, lambda rows: rows.rename(columns={TOTAL: WHOLE, WHOLE: TOTAL}))
    shutil.rmtree(study.out)
    assert study.run(*study.from_curves, "--participant-label", "01") == 0
    np.testing.assert_array_equal(volumes(study), alone[0])
    assert sidecar_of(study, "model-MA1_kinpar")["Choices"] == alone[1]


def test_the_default_curve_has_one_name_however_it_was_asked_for_or_fitted(study):
    table = add_line(study)
    default, named = blood_of(study), blood_of(study, parent_fraction="hill+spline")
    np.testing.assert_array_equal(default.parent.activity, named.parent.activity)
    assayed = [300, 1200, 3600]  # too few to fit
    edit_tsv(
        table, lambda rows: rows.assign(**{FRACTION: rows[FRACTION][rows["time"].isin(assayed)]})
    )
    few = blood_of(study)
    assert "interpolated" in few.method
    assert default.choices == named.choices == few.choices == {"ParentFraction": "hill+spline"}


@pytest.mark.parametrize("first", [0, 1200], ids=["curve", "late samples"])
def test_parent_plasma_is_withheld_until_the_user_says_so(study, first):
    table = add_line(study)
    edit_tsv(table, lambda rows: rows[rows["time"] >= first])
    edit_tsv(table, lambda rows: rows.assign(**{TOTAL: rows[TOTAL] * rows[FRACTION]}))
    refused = load_scan(study.bids, "sub-01", study.derived).blood
    assert (refused.parent, refused.samples) == (None, None)
    assert "--parent-fraction none" in refused.samples_error.mend
    blood = load_scan(study.bids, "sub-01", study.derived, parent_fraction="none").blood
    true = np.interp(blood.samples.time, PLASMA.time, PLASMA.activity)
    np.testing.assert_allclose(blood.samples.activity, true, rtol=1e-3)
    if not first:
        late = TIMING.mid[-8:]
        np.testing.assert_allclose(blood.parent.integral(late), PLASMA.integral(late), 0.01)
        assert blood.choices == {"ParentFraction": "none"}


@pytest.mark.parametrize("delay", [-180, 290])
def test_a_given_delay_holds_in_every_stage(study, delay):
    table = add_line(study)
    edit_tsv(table, lambda rows: rows[rows["time"] <= 4500])  # the rest is extrapolated

    def results(seconds):
        options = f"--blood-delay={seconds}s", "--calibrate", "samples", "--models", "1TCM"
        assert study.run(*study.from_curves, *options) == 0
        stored = read_tsv(next(study.out.rglob("*desc-input_blood.tsv")))
        learnt = sidecar_of(study, "desc-blood_agreement")["MeasuredInput"]
        numbers = [np.ravel(each) for each in learnt.values() if np.array(each).dtype == float]
        assert numbers
        fits = [volumes(study, model=name) for name in ("MA1", "1TCM", "subspace")]
        return np.concatenate([stored["time"] + seconds, stored["parent"], *numbers, *fits])

    on_time = results(0)
    edit_tsv(table, lambda rows: rows.assign(time=rows["time"] - delay))
    assert load_scan(study.bids, "sub-01", study.derived).blood.refusal
    np.testing.assert_allclose(results(delay), on_time, rtol=1e-4, atol=1e-9)


def test_the_group_level_flags_columns_that_only_other_scans_show_to_be_swapped(study):
    for number, ratio in enumerate([0.6, 0.55, 1 / 0.6], 1):
        add_line(study, f"sub-0{number}", ratio)
    for table in study.bids.rglob("*_blood.tsv"):  # cells bind the tracer, not its metabolites
        edit_tsv(table, lambda rows: rows.assign(**{WHOLE: rows[WHOLE] * rows[FRACTION] ** 0.2}))
    assert study.run(*study.from_curves) == 0
    assert study.run(level="group") == 0
    assert read_tsv(study.out / "group/scans.tsv")["outlier_blood"].tolist() == [0, 0, 1]
    assert "may be swapped" in (study.out / "group.html").read_text()


@pytest.mark.parametrize("first", [0, 1200], ids=["curve", "late samples"])
def test_volumes_over_the_free_fraction_stand_beside_them(study, first):
    table = add_line(study)
    edit_tsv(table, lambda rows: rows[rows["time"] >= first])
    edit_json(table.with_suffix(".json"), PlasmaFreeFraction=5)
    assert study.run(*study.from_curves, "--calibrate", "samples", "--models", "1TCM") == 0
    for model in ["subspace"] if first else ["subspace", "MA1", "1TCM"]:
        fitted = read_tsv(next(study.out.rglob(f"*model-{model}_kinpar.tsv")))
        assert fitted["VT"].notna().any()
        np.testing.assert_allclose(fitted["VTfP"], 20 * fitted["VT"], rtol=1e-4)
        np.testing.assert_allclose(fitted["VTfP-se"], fitted["VT-se"], rtol=1e-4)


@pytest.mark.parametrize(
    ("stated", "fraction", "finding"),
    [("5 %", 0.05, ""), ([0.4], 0.004, "0.4%"), (0, None, "is 0"), ("low", None, "is low")],
)
def test_the_free_fraction_is_a_percentage(study, stated, fraction, finding):
    edit_json(add_line(study).with_suffix(".json"), PlasmaFreeFraction=stated)
    blood = blood_of(study)
    assert blood.parent
    assert blood.free_fraction == fraction
    assert finding in said(blood, "assumed" if fraction else "withheld")


@pytest.mark.parametrize(("percent", "flagged"), [(7.5, True), (5.2, False)])
def test_the_group_level_flags_a_free_fraction_that_differs(study, percent, flagged):
    for session, stated in (("base", 5), ("drug", percent)):
        table = add_line(study, f"sub-01_ses-{session}")
        edit_json(table.with_suffix(".json"), PlasmaFreeFraction=stated)
    assert study.run(*study.from_curves) == 0
    assert study.run("--occupancy-sessions", "base", "drug", level="group") == 0
    page = (study.out / "group.html").read_text()
    assert (f"5% in base, {percent}% in drug" in page) == flagged
    assert page.count("Occupancy from") >= 2  # from V_T, and from V_T over the free fraction
