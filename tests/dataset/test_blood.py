import re

import numpy as np
import pandas as pd
import pytest

from petsubspace.dataset import files
from petsubspace.errors import BadInputError
from petsubspace.kinetics.curves import Curves
from reading import blood_of, said
from studies import PLASMA, TIMING, TISSUES, edit_json, edit_tsv, read_tsv

WHOLE = "whole_blood_radioactivity"
PARENT, TOTAL = "metabolite_parent_fraction", "plasma_radioactivity"
LATE = TIMING.mid[-8:]


@pytest.fixture
def table(study):
    study.add_sidecar()
    return study.add_blood()


def area(study, *options, scan="sub-01"):
    return blood_of(study, *options, scan=scan).parent.integral(LATE)


def test_the_area_is_that_of_the_true_parent_curve(study, table):
    np.testing.assert_allclose(area(study), PLASMA.integral(LATE), rtol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
        lambda text: text + "\t\t\n9000\tNA\t\n",
        lambda text: text.replace("\n", "\t\n").replace("\t", " \t"),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        lambda text: "\n".join("\t".join(row.split("\t")[::-1]) for row in text.splitlines()),
        lambda text: text.replace("time", '"time"'),
        str.upper,
    ],
    ids=["windows", "empty cells", "padding", "unsorted", "column order", "quoted", "capitals"],
)
def test_files_as_people_save_them(study, table, change):
    clean = area(study)
    table.write_bytes(change(table.read_text()).encode())
    np.testing.assert_array_equal(area(study), clean)


def test_units_percent_and_minutes_are_converted(study, table):
    clean = area(study)
    edit_tsv(table, lambda rows: rows * [1 / 60, 1000 / 37, 100])
    edit_json(table.with_suffix(".json"), time={"Units": "min"}, **{TOTAL: {"Units": "nCi/cc"}})
    np.testing.assert_allclose(area(study), clean, rtol=1e-6)
    assert "percent" in said(blood_of(study), "assumed")


def test_blood_is_brought_to_the_images_clock_and_decay_reference(study, table):
    clean, decay = area(study), 0.5 ** (600 / TIMING.half_life)
    edit_tsv(
        table, lambda rows: rows.assign(time=rows["time"] + 600, **{TOTAL: rows[TOTAL] / decay})
    )
    study.add_sidecar(
        FrameTimesStart=TIMING.start + 600, InjectionStart=600, ImageDecayCorrectionTime=600
    )
    np.testing.assert_allclose(area(study), clean, rtol=1e-6)


def test_an_autosampler_supplies_the_peak(study, table):
    clean, rows = area(study), read_tsv(table)
    rows[WHOLE] = rows[TOTAL] / 1.3
    files.write_table(table, rows[rows["time"] >= 180])
    edit_json(table.with_suffix(".json"), whole_blood_radioactivity={"Units": "kBq/mL"})
    assert "misses the peak" in blood_of(study).refusal

    early = rows.loc[rows["time"] < 240, ["time", WHOLE]] * [1, 1000]
    files.write_table(study.path("sub-01", "recording-autosampler_blood.tsv"), early)
    inherited = {"whole_blood_radioactivity": {"Units": "Bq/ml"}}
    files.write_json(study.bids / "recording-autosampler_blood.json", inherited)
    np.testing.assert_allclose(area(study), clean, rtol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(**{TOTAL: rows[TOTAL].where(rows["time"] > 12, -0.05)}),
        lambda rows: rows.assign(**{PARENT: rows[PARENT] + 0.06 * (rows["time"] == 5400)}),
        lambda rows: rows.assign(**{PARENT: rows[PARENT].where(rows.index % 3 == 2)}),
        lambda rows: rows[rows["time"] <= 4500],
        lambda rows: rows.replace({"time": {2700: 270}}),
    ],
    ids=["negative", "wobble", "sparse fraction", "ends in the last fifth", "slipped time"],
)
def test_noisy_blood_is_accepted(study, table, change):
    clean = area(study)
    edit_tsv(table, change)
    np.testing.assert_allclose(area(study), clean, rtol=0.02)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[rows["time"] <= 3600], "only until 3600 s"),
        (lambda rows: rows.assign(time=rows["time"] / 60), "only until 90 s"),
        (lambda rows: rows.assign(**{PARENT: rows[PARENT].where(rows["time"] < 1000)}), "until"),
        (lambda rows: rows.assign(**{PARENT: 1 - rows[PARENT]}), "rises overall"),
        (lambda rows: rows.assign(**{PARENT: rows[PARENT] * (rows["time"] < 2000)}), "drops to 0"),
        (lambda rows: rows.assign(**{TOTAL: rows[TOTAL] * (rows["time"] < 3600)}), "until 2700"),
        (lambda rows: rows[~rows["time"].between(301, 5000)], "between 300 and 5400 s"),
        (lambda rows: rows.assign(**{PARENT: rows[PARENT][-2:]}), "between 0 and 4500 s"),
        (lambda rows: rows.drop(columns=PARENT), f"no {PARENT}"),
        (lambda rows: rows.drop(columns=TOTAL), "no plasma"),
        (lambda rows: rows.rename(columns={"time": "when"}), "no column time"),
        (lambda rows: rows.astype(str).replace(r"\.", ",", regex=True), "line 2.*decimal point"),
    ],
)
def test_unusable_blood_is_refused_with_its_file_and_cause(study, table, change, cause):
    edit_tsv(table, change)
    blood = blood_of(study)
    assert blood.parent is None
    assert re.search(f"manual_blood.tsv: .*{cause}", blood.refusal)
    finding = [each for each in blood.findings if each.kind == "withheld"][-1]
    assert finding.scope == "blood"
    assert str(finding) == f"No blood-based results. {blood.refusal}"


@pytest.mark.parametrize("factor", [1 / 37, 10, 1e3])
@pytest.mark.parametrize("start", [1000, 3000])
def test_a_tail_in_another_unit_is_refused(study, table, factor, start):
    edit_tsv(
        table, lambda rows: rows.assign(**{TOTAL: rows[TOTAL] * factor ** (rows["time"] > start)})
    )
    assert "jumps" in blood_of(study).refusal


def test_unknown_units_matter_beside_blood(study, table):
    study.add_sidecar(Units="counts")
    assert "'counts'" in blood_of(study).refusal
    study.add_sidecar()
    edit_json(table.with_suffix(".json"), **{TOTAL: None})
    assert f"no usable unit for {TOTAL}" in blood_of(study).refusal


def test_venous_blood_is_left_out_and_said_to_be(study, table):
    clean = area(study)
    venous = study.path("sub-01", "recording-manualvenous_blood.tsv")
    files.write_table(venous, read_tsv(table) * [1, 3, 1])
    np.testing.assert_array_equal(area(study), clean)
    assert "venous" in said(blood_of(study), "assumed")
    table.unlink()
    assert "must be arterial" in blood_of(study).refusal
    assert said(blood_of(study, excluded=[(2700.0, "")]), "assumed").count("as asked") == 1


@pytest.mark.parametrize(
    ("folder", "suffix", "column"),
    [
        ("", "inputfunction", "AIF"),
        ("Primary_Analysis", "inputfunction", "AIF"),
        ("", "bloodproc", "input_function"),
    ],
)
def test_a_processed_curve_wins_and_the_raw_samples_calibrate(study, table, folder, suffix, column):
    path = study.path("sub-01", f"{suffix}.tsv", study.derived / folder)
    curves = {"time": PLASMA.time, column: 2000 * PLASMA.activity, WHOLE: 3000 * PLASMA.activity}
    files.write_table(path, pd.DataFrame(curves))
    units = {"time": {"Units": ["s"]}, column: {"Units": ["Bq"]}, WHOLE: {"Units": ["Bq"]}}
    files.write_json(path.with_suffix(".json"), units)
    blood = blood_of(study, "-d", study.derived, parent_fraction="interpolate")
    np.testing.assert_allclose(blood.parent.integral(LATE), 2 * PLASMA.integral(LATE), 1e-6)
    np.testing.assert_allclose(blood.whole_blood.integral(LATE), 3 * PLASMA.integral(LATE), 1e-6)
    assert blood.samples.activity[-1] == pytest.approx(PLASMA.activity[5400], rel=0.005)


def test_an_excluded_value_leaves_a_processed_curve_as_it_is(study, table):
    path = study.path("sub-01", "inputfunction.tsv", study.derived)
    files.write_table(path, pd.DataFrame({"time": PLASMA.time, "AIF": PLASMA.activity}))
    files.write_json(path.with_suffix(".json"), {"AIF": {"Units": "kBq/mL"}})
    blood = blood_of(study, "-d", study.derived, excluded=[(2700.0, TOTAL)])
    np.testing.assert_allclose(blood.parent.integral(LATE), PLASMA.integral(LATE), 1e-6)
    assert 2700 not in blood.samples.time


def test_two_analyses_of_the_blood_are_no_silent_choice(study, table):
    for folder in ("first", "second"):
        study.path("sub-01", "inputfunction.tsv", study.derived / folder).touch()
    with pytest.raises(BadInputError, match=r"first.*second.*only the folder"):
        blood_of(study, "-d", study.derived)


@pytest.mark.parametrize("label", ["conventional", "intervention", "even"])
def test_a_label_that_only_holds_ven_is_arterial(study, table, label):
    clean = area(study)
    for path in (table, table.with_suffix(".json")):
        path.rename(path.with_name(path.name.replace("manual", label)))
    np.testing.assert_array_equal(area(study), clean)


def test_a_table_without_a_unit_has_that_of_the_samples_that_it_repeats(study, table):
    clean, rows = area(study), read_tsv(table)
    rows[WHOLE] = rows[TOTAL] / 1.3
    files.write_table(table, rows[rows["time"] >= 180])
    edit_json(table.with_suffix(".json"), **{WHOLE: {"Units": "kBq/mL"}})
    automatic = study.path("sub-01", "recording-autosampler_blood.tsv")
    files.write_table(automatic, rows[["time", WHOLE]])
    np.testing.assert_allclose(area(study), clean, rtol=0.005)
    assert "whose unit was taken" in said(blood_of(study), "assumed")

    files.write_table(automatic, rows[["time", WHOLE]] * [1, 1000])
    blood = blood_of(study)
    assert "autosampler_blood.tsv: has no usable unit" in blood.refusal
    assert blood.samples.time[0] == 180


def test_only_the_option_waives_the_parent_fraction(study, table):
    clean = area(study)
    told = blood_of(study, no_metabolites=True)
    np.testing.assert_array_equal(told.parent.integral(LATE), clean)
    assert "despite --no-metabolites" in said(told, "assumed")

    edit_tsv(
        table, lambda rows: rows.assign(**{TOTAL: rows[TOTAL] * rows.pop(PARENT)})[["time", TOTAL]]
    )
    edit_json(table.with_suffix(".json"), MetaboliteAvail=False)
    assert "--no-metabolites" in blood_of(study).refusal
    parent = blood_of(study, no_metabolites=True).parent
    np.testing.assert_allclose(parent.integral(LATE), clean, rtol=0.005)


def test_the_fitted_curves_follow_samples_without_noise(study, table):
    blood = blood_of(study, parent_fraction="exponentials")
    assert blood.measured.keys() == blood.fitted.keys() == {"plasma", "parent_fraction", "parent"}
    for name, points in blood.measured.items():
        fitted = np.interp(points.time, *blood.fitted[name])
        np.testing.assert_allclose(fitted, points.value, 0.01, 1e-9)


def test_blood_serves_every_reconstruction_but_not_two_runs(study):
    for scan in ("sub-01_rec-a", "sub-01_rec-b", "sub-02_run-1", "sub-02_run-2"):
        study.add_sidecar(scan)
    study.add_blood("sub-01_rec-a")
    study.add_blood("sub-02")
    np.testing.assert_array_equal(
        area(study, scan="sub-01_rec-a"), area(study, scan="sub-01_rec-b")
    )
    with pytest.raises(BadInputError, match="could belong to"):
        blood_of(study, scan="sub-02_run-2")


def test_one_late_sample_serves_calibration(study, table):
    edit_tsv(table, lambda rows: rows[rows["time"] == 3600])
    blood = blood_of(study)
    assert (blood.parent, blood.late_only) == (None, True)
    assert list(blood.samples.time) == [3600]
    assert blood.samples.activity[0] == pytest.approx(PLASMA.activity[3600])


def test_the_ratio_to_whole_blood_is_not_carried_far(study, table):
    rows = read_tsv(table)
    rows[WHOLE] = rows[TOTAL]
    files.write_table(table, rows.assign(**{TOTAL: rows[TOTAL].where(rows["time"] <= 300)}))
    edit_json(table.with_suffix(".json"), whole_blood_radioactivity={"Units": "kBq/mL"})
    assert "only until 450 s" in blood_of(study).refusal


def test_whole_blood_in_a_wrong_unit_is_not_used(study, table):
    edit_tsv(table, lambda rows: rows.assign(**{WHOLE: rows[TOTAL]}))
    edit_json(table.with_suffix(".json"), **{WHOLE: {"Units": "Bq/mL"}})
    blood = blood_of(study)
    assert (blood.refusal, blood.whole_blood) == (None, None)
    assert "Check their units" in said(blood, "warning")


@pytest.mark.parametrize("first", [0, 1800], ids=["curve", "late samples"])
def test_blood_that_the_brain_contradicts_is_withheld(study, table, first):
    edit_tsv(table, lambda rows: rows[rows["time"] >= first])
    tissue = TIMING.average(PLASMA.time, TISSUES["cortex"].curve(PLASMA.time, PLASMA.activity))
    assert blood_of(study, brain=Curves.of(tissue, TIMING)).samples
    checked = blood_of(study, brain=Curves.of(1000 * tissue, TIMING))
    assert (checked.parent, checked.samples) == (None, None)
    assert "units" in checked.samples_error.mend
