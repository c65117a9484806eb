"""The manual, the parser and the numerical layers stay in step."""

import json
import re
from importlib import import_module
from pathlib import Path

import pytest
import yaml

import petsubspace
from petsubspace.cli.parser import build_parser, descriptor_text
from petsubspace.errors import EXIT_CODES
from studies import TISSUES, Study

ROOT = Path(__file__).parents[2]
FLAGS = [action for action in build_parser()._actions if action.option_strings]


def test_every_flag_choice_and_exit_code_is_in_the_manual():
    usage = (ROOT / "docs/usage.md").read_text()
    for action in FLAGS:
        for word in (
            next(f for f in action.option_strings if f[1] == "-"),
            *(action.choices or ()),
        ):
            assert re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", usage), word
    assert all(f"| {code} |" in usage for code in EXIT_CODES)


def test_the_usage_page_names_no_flag_that_is_gone():
    known = {flag for action in FLAGS for flag in action.option_strings}
    assert set(re.findall(r"`(--[\w-]+)", (ROOT / "docs/usage.md").read_text())) <= known


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    "code", re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/api.md").read_text()), ids=len
)
def test_the_api_examples_run_and_print(code, tmp_path, monkeypatch, capsys):
    study, scan = Study(tmp_path / "demo"), "sub-01_ses-test"
    tissues = dict(zip(["Cerebellum-Cortex", *"abcd"], TISSUES.values(), strict=True))
    study.add_curves(scan, tissues, seg="atlasMerged")
    study.add_blood(scan)
    study.derived.rename(study.root / "petsubspace")
    if "nii.gz" in code:
        study.add_image(scan)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("name", petsubspace.__all__)
def test_every_exported_name_is_documented(name):
    assert name == "MODELS" or getattr(petsubspace, name).__doc__
    assert f"`{name}`" in (ROOT / "docs/api.md").read_text()


@pytest.mark.parametrize(
    ("module", "names"),
    {
        "kinetics.input": "estimate_input",
        "kinetics.regional": "fit_volumes",
        "kinetics.series": "analyse_series",
        "kinetics.timing": "FrameTiming",
        "kinetics.graphical": "fit_ma1 fit_logan reference_washout fit_mrtm2",
        "motion.estimate": "estimate_motion",
        "motion.resample": "resample_series",
        "simulate.curves": "FengInput Tissue fine_time",
        "simulate.phantom": "simulate_scan",
    }.items(),
)
def test_released_imports_stay_where_they_were(module, names):
    found = import_module(f"petsubspace.{module}")
    assert {getattr(found, name).__module__ for name in names.split()} == {found.__name__}


def test_the_descriptor_covers_every_option():
    descriptor = json.loads(descriptor_text(build_parser()))
    described = {entry.get("command-line-flag") for entry in descriptor["inputs"]}
    left_out = [a.dest for a in FLAGS if not described & set(a.option_strings)]
    assert left_out == ["help", "version", "bids_exec_spec"]
    assert all(entry["value-key"] in descriptor["command-line"] for entry in descriptor["inputs"])


def test_the_citation_and_changelog_name_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == petsubspace.__version__
    assert f"## {petsubspace.__version__}" in (ROOT / "CHANGELOG.md").read_text()
