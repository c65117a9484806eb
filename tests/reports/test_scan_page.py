"""What a scan's page leads with, and how it judges that."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import read_result
from petsubspace.dataset.writing.record import record_path
from petsubspace.reports import outcomes
from petsubspace.reports.participant import write_participant_page
from petsubspace.reports.verdict import judge
from studies import TISSUES, Study, edit_json, edit_tsv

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


def verdict_on(result, change=lambda values: values):
    tables = [replace(t, values=change(t.values)) for t in outcomes.in_order(result.parameters())]
    return judge(result, outcomes.overview(result, tables, None))


def test_each_scan_leads_with_its_best_outcome(done):
    assert lead(done.out / "sub-01.html") == "VT (MA1) reliable"
    assert lead(done.out / "sub-02.html").startswith("Relative VT (estimated input)")
    assert (done.out / "sub-01.html").read_text().count('class="badge reliable"') == 1


def test_refused_blood_is_never_green(done):
    assert lead(done.out / "sub-03.html") == "Relative VT (estimated input) blood refused"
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


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        (lambda v: v.assign(**{"VT-se-abs": 0.2 * v.iloc[:, 0]}), "standard error"),
        (lambda v: v.assign(VT=1.3 * v.iloc[:, 0]), "scan's length"),
        (lambda v: v.assign(VT=v.iloc[:, 0] * [1, 1, 1, np.nan, np.nan]), "2 of 5"),
    ],
)
def test_an_outcome_is_uncertain_for_a_reason_of_its_own(done, change, doubt):
    verdict = verdict_on(read_result(done.out, WITH_BLOOD), change)
    assert verdict.word == "uncertain"
    assert [doubt in line for line in verdict.doubts] == [True]


@pytest.mark.parametrize(
    ("kind", "scope", "word"),
    [
        ("warning", "SRTM2", "reliable"),
        ("warning", "MA1", "uncertain"),
        ("warning", "blood", "uncertain"),
        ("withheld", "dose", "reliable"),
        ("withheld", "blood", "blood refused"),
    ],
)
def test_a_finding_counts_by_its_kind_and_scope_and_not_by_its_words(done, kind, scope, word):
    finding = {"kind": kind, "scope": scope, "sentence": "No blood-based results."}
    result = replace(read_result(done.out, WITH_BLOOD), record={"Findings": [finding]})
    assert verdict_on(result).word == word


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
    assert "At &lt;noon&gt;." in write_participant_page(tmp_path, "sub-02").path.read_text()
