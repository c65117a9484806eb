"""What a scan's page leads with, and the verdict that it shares with the console and the group."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import Result, read_result
from petsubspace.dataset.writing.record import record_path
from petsubspace.group.verdict import judge, verdicts
from petsubspace.reports.participant import write_participant_page
from studies import TISSUES, Study, edit_json, edit_tsv, read_tsv

WITH_BLOOD, WITHOUT, REFUSED = map(ScanName, ["sub-01", "sub-02", "sub-03"])


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("pages"))
    for scan in (WITH_BLOOD, WITHOUT, REFUSED):
        study.add_curves(scan.stem)
    study.add_blood(WITH_BLOOD.stem)
    edit_tsv(study.add_blood(REFUSED.stem), lambda table: table.assign(plasma_radioactivity=0))
    assert study.run(*study.from_curves, "--models", "2TCM") == 0
    return study


def lead(page):
    box = re.search(r"Main outcome: (.*?)</p>", page.read_text())[1]
    return re.sub(r"<.*?>", "", box)


def verdict_on(result, model="MA1"):
    return next(each for each in judge(result) if each["Model"] == model)


def test_each_scan_leads_with_its_best_outcome(done):
    assert lead(done.out / "sub-01.html") == "VT (MA1) reliable"
    assert lead(done.out / "sub-02.html") == "Relative VT (estimated input) reliable"
    assert (done.out / "sub-01.html").read_text().count('class="badge reliable"') == 1


def test_refused_blood_is_never_green(done):
    assert lead(done.out / "sub-03.html") == "Relative VT (estimated input) uncertain"
    assert "No blood-based results" in verdicts(read_result(done.out, REFUSED))[0]["Reasons"][0]
    assert 'class="badge reliable"' not in (done.out / "sub-03.html").read_text()


def test_the_user_chooses_the_outcome_without_a_new_fit(done, tmp_path, capsys):
    study = Study(tmp_path)
    shutil.copytree(done.root, tmp_path, dirs_exist_ok=True)
    assert study.run(*study.from_curves, "--models", "2TCM", "--outcome", "2TCM") == 0
    console = capsys.readouterr().err
    assert "0 scan(s) to run" in console
    assert "Main outcome of 1 scan(s): V_T (2TCM)" in console
    assert lead(study.out / "sub-01.html").startswith("VT (2TCM)")
    assert "has no 2TCM result" in (study.out / "sub-02.html").read_text()
    assert study.run("--outcome", "2TCM", level="group") == 0
    scans = read_tsv(study.out / "group/scans.tsv")
    assert list(scans["outcome"]) == ["VT (2TCM)", "VTrel (subspace)", "VTrel (subspace)"]
    assert list(scans["outcome_verdict"])[1:] == ["reliable", "uncertain"]
    assert list(scans["outcome_reasons"].notna())[1:] == [False, True]


def test_the_record_stores_the_verdict_on_every_outcome(done):
    result = read_result(done.out, WITH_BLOOD)
    assert result.record["Outcomes"] == judge(result)
    assert {each["Model"] for each in judge(result)} == {"MA1", "Logan", "2TCM", "subspace"}


def test_the_estimated_input_is_folded_away_only_beside_a_line(done):
    folded = ["Show the estimate" in (done.out / f"sub-0{n}.html").read_text() for n in (1, 2)]
    assert folded == [True, False]


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda v: v.assign(**{"VT-se-abs": 0.2 * v.iloc[:, 0]}), "error is over 10%"),
        (lambda v: v.assign(VT=1.3 * v.iloc[:, 0]), "have not settled"),
        (lambda v: v.assign(VT=v.iloc[:, 0] * [1, 1, 1, np.nan, np.nan]), "regions have a value"),
    ],
)
def test_an_outcome_is_uncertain_for_a_reason_of_its_own(done, change, doubt, monkeypatch):
    result = read_result(done.out, WITH_BLOOD)
    tables = [replace(table, values=change(table.values)) for table in result.parameters()]
    monkeypatch.setattr(Result, "parameters", lambda _: tables)
    verdict = verdict_on(result)
    assert verdict["Verdict"] == "uncertain"
    assert [doubt in line for line in verdict["Reasons"]] == [True]


@pytest.mark.parametrize(
    ("kind", "scope", "doubted"),
    [
        ("warning", "SRTM2", []),
        ("warning", "reference", []),
        ("warning", "MA1", ["MA1"]),
        ("warning", "blood", ["MA1", "Logan"]),
        ("warning", "estimate", ["subspace"]),
        ("warning", "scan", ["MA1", "Logan", "subspace"]),
        ("withheld", "blood", []),  # as for an outlier that was left out
    ],
)
def test_a_finding_counts_by_its_kind_and_scope_and_not_by_its_words(done, kind, scope, doubted):
    finding = {"kind": kind, "scope": scope, "sentence": "No blood-based results."}
    result = replace(read_result(done.out, WITH_BLOOD), record={"Findings": [finding]})
    models = ("MA1", "Logan", "subspace")
    assert [m for m in models if verdict_on(result, m)["Verdict"] == "uncertain"] == doubted


def test_every_region_is_drawn_and_has_its_rate_constants(done):
    figure = (done.out / "sub-01/figures/sub-01_desc-fits_pet.svg").read_text()
    assert all(f">{name}</text>" in figure for name in TISSUES)
    table = (done.out / "sub-01.html").read_text().split("Further parameters of 2TCM")[1]
    for name, tissue in TISSUES.items():
        shown = re.search(rf"<td>{name}</td><td>([\d.]+)", table)[1]
        assert float(shown) == pytest.approx(tissue.k1, rel=0.1)


def test_the_three_times_are_shown(done, tmp_path):
    shutil.copytree(done.out, tmp_path, dirs_exist_ok=True)
    edit_json(record_path(tmp_path, WITHOUT), Clock={"Dose measured": "At <noon>."})
    assert "At &lt;noon&gt;." in write_participant_page(tmp_path, "sub-02").read_text()
