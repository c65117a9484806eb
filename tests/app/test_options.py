"""An option is declared once, so the command, Python and the stages refuse the same things."""

from dataclasses import replace
from unicodedata import normalize

import pytest

from petsubspace import MODELS, init_scan_wf, load_scan
from petsubspace.errors import UsageError
from petsubspace.interfaces.models import FitModels
from petsubspace.settings import OPTIONS, Analysis
from petsubspace.workflows.stages import scan_steps
from studies import TISSUES, read_tsv

IMPOSSIBLE = [
    ("vb", "0.5", 0.5),
    ("vb", "-0.01", float("nan")),
    ("psf", "50", 50),
    ("blood_delay", "10min", 600),
    ("dispersion", "2min", 120),
    ("plasma_ratio", "110", 110),
    ("k2prime", "0.1/s", 0.1),
    ("weights", "heavy", "heavy"),
    ("models", "MA2", ["MA2"]),
    ("random_seed", "1.5", -1),
]


@pytest.mark.parametrize(("name", "text", "value"), IMPOSSIBLE)
def test_an_impossible_value_is_refused_everywhere(study, capsys, name, text, value):
    study.add_curves()
    flag = OPTIONS[name].flag
    assert study.run(*study.from_curves, f"{flag}={text}") == 64
    assert flag in capsys.readouterr().err
    with pytest.raises(UsageError, match=flag):
        init_scan_wf(study.bids, "sub-01", study.derived, source="tacs", **{name: value})
    if name in FitModels.options:
        with pytest.raises(UsageError, match=flag):
            FitModels(**{name: value})
    scan = load_scan(study.bids, "sub-01", study.derived)
    for model in (model for model in MODELS.values() if name in model.options):
        with pytest.raises(UsageError, match=flag):
            scan.fit(model.name, **{name: value})


def test_python_refuses_options_that_contradict_each_other(study):
    study.add_curves()
    with pytest.raises(UsageError, match="needs images"):
        init_scan_wf(study.bids, "sub-01", study.derived, source="tacs", pvc="gtm", psf=6)


def test_text_and_numbers_give_the_same_settings():
    text = Analysis(t_star="20min", k2prime=["0.12", "/min"], suv_window=["1min", "90s"], psf="6mm")
    assert text == Analysis(t_star=1200, k2prime=text.k2prime, suv_window=(60, 90), psf=6)
    assert text.k2prime == pytest.approx(0.002)
    assert Analysis(t_star="auto", k2prime=["b", "a"]) == Analysis(k2prime=("a", "b"))
    assert replace(text) == text


def test_every_option_is_taken_by_a_stage_or_chooses_the_files(study):
    study.add_header()
    study.add_blood()
    options = ["--pvc", "gtm", "--psf", "6"]
    steps = scan_steps(study.prepare(*options), study.settings(*options).analysis)
    assert OPTIONS.keys() - {name for step in steps for name in step.stage.options} == {
        *("combine_runs", "space", "seg", "regions", "brain_mask", "anatomy", "pvc"),
        *("exclude_frames", "exclude_samples"),
    }


def test_python_fits_as_the_command_does(study):
    study.add_curves()
    study.add_blood()
    flags = ["--t-end", "60min", "--vb", "0.04", "--parent-fraction", "power", "--models", "MRTM2"]
    reference = ["--ref-region", "cerebellum", "--k2prime", "putamen"]
    assert study.run(*study.from_curves, *flags, *reference) == 0
    options = {"t_end": 3600, "parent_fraction": "power", "ref_region": ["cerebellum"]}
    scan = load_scan(study.bids, "sub-01", study.derived, **options)
    for model, measure, own in (
        ("MA1", "VT", {"vb": 0.04}),
        ("MRTM2", "BPND", {"k2prime": "putamen"}),
    ):
        table = read_tsv(study.result("sub-01", f"seg-rois_model-{model}_kinpar.tsv"))
        fitted = scan.fit(model, **own).measures[measure].value
        assert list(fitted) == pytest.approx(list(table[measure]), rel=1e-5)


def test_a_regions_name_is_one_however_its_accents_are_encoded(study):
    composed, split = (normalize(form, "Hypothalamé") for form in ("NFC", "NFD"))
    study.add_curves(tissues=TISSUES | {normalize("NFD", "côte"): TISSUES["cortex"]})
    rows = f"name\tmember\n{composed}\tputamen\n{split}\t{normalize('NFC', 'côte')}\n"
    (study.root / "regions.tsv").write_text(rows)
    options = ["--regions", study.root / "regions.tsv", "--ref-region", split]
    assert study.run(*study.from_curves, *options) == 0
    table = read_tsv(
        study.result("sub-01", "seg-roisMerged_model-SUVR_kinpar.tsv"), index_col="name"
    )
    assert table["SUVR"].to_dict() == {composed: 1}


class Inherited(Analysis):
    pass


def test_options_are_checked_whether_or_not_their_class_documents_them():
    with pytest.raises(UsageError, match="--vb"):
        Inherited(vb=5)
