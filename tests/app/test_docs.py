"""The manual, the parser and the numerical layers stay in step."""

import json
import re
import shlex
import signal
from importlib import import_module
from itertools import chain
from pathlib import Path

import pytest
import yaml

import petsubspace
from petsubspace.cli.parser import build_parser, descriptor_text
from petsubspace.errors import EXIT_CODES
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.settings import Analysis, Execution, Group, Inputs
from studies import TISSUES, Study

ROOT = Path(__file__).parents[2]
FLAGS = [action for action in build_parser()._actions if action.option_strings]
KNOWN_FLAGS = {flag for action in FLAGS for flag in action.option_strings}
DECLARED = Inputs.declared() | Analysis.declared() | Group.declared() | Execution.declared()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def table_rows(page, heading):
    """The cells of each row of those tables of a page whose first column has this heading."""
    text = (ROOT / "docs" / page).read_text()
    tables = re.findall(rf"(?m)^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", text)
    lines = "".join(tables).splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def documented_options():
    """For each flag in the tables of options, its row's choices and the words of its default."""
    found = {}
    for names, default, _ in table_rows("usage.md", "Option"):
        choices = re.search(r"\{(.*)\}", names)
        for flag in re.findall(r"`(-[\w-]+)", names):
            assert flag not in found, f"{flag} has two rows"
            found[flag] = choices and choices[1].split(","), default.strip("`").split()
    return found


def test_the_tables_of_options_have_every_flag_and_no_other():
    documented = documented_options()
    assert set(documented) <= KNOWN_FLAGS
    # A spelling that differs only in _ for - needs no entry of its own.
    assert {flag.replace("_", "-") for flag in KNOWN_FLAGS} == {
        flag.replace("_", "-") for flag in documented
    }


@pytest.mark.parametrize("option", DECLARED.values(), ids=list(DECLARED))
def test_an_options_row_has_its_declared_choices_and_default(option):
    choices, default = documented_options()[option.flag]
    declared = option.kind.parsing.get("choices")
    assert choices == (None if declared == list(MODELS) else declared)  # models have their own page
    if default:
        assert option.read(default if len(default) > 1 else default[0]) == option.default
    else:
        assert option.default is None or option.default is False or option.default == ()


def test_the_table_of_models_has_every_model():
    names = [re.findall(r"`(\w+)`", row[0]) for row in table_rows("models.md", "Model")]
    assert sorted(chain(*names)) == sorted(MODELS)


def test_the_table_of_exit_codes_has_every_code():
    codes = {int(row[0]) for row in table_rows("usage.md", "Code")}
    assert codes == {0, *EXIT_CODES, 128 + signal.SIGINT}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_are_accepted_and_it_names_no_flag_that_is_gone(page):
    text = page.read_text()
    for command in re.findall(r"(?m)^ *petsubspace (\S+ \S+ (?:participant|group)\b.*)", text):
        build_parser().parse_args(shlex.split(command, comments=True))
    if page.name != "validation.md":  # it names the benchmarks' flags too
        assert set(re.findall(r"`(--[\w-]+)", text)) <= KNOWN_FLAGS | {"--data-only"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}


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
