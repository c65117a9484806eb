"""The manual, the parser and the numerical layers stay in step."""

import json
import re
from pathlib import Path

import pytest
import yaml

import petsubspace
from petsubspace import settings
from petsubspace.cli.boutiques import descriptor_text
from petsubspace.cli.parser import build_parser
from petsubspace.errors import EXIT_CODES
from petsubspace.kinetics.input import ESTIMATORS
from petsubspace.motion.estimate import METHODS

ROOT = Path(__file__).parents[2]
FLAGS = [action for action in build_parser()._actions if action.option_strings]


def test_every_flag_choice_and_exit_code_is_in_the_manual():
    usage = (ROOT / "docs/usage.md").read_text()
    for action in FLAGS:
        for word in (
            next(f for f in action.option_strings if f[1] == "-"),
            *(action.choices or ()),
        ):
            assert re.search(rf"(?<![\w-]){word}(?![\w-])", usage), word
    assert all(f"| {code} |" in usage for code in EXIT_CODES)


def test_the_usage_page_names_no_flag_that_is_gone():
    known = {flag for action in FLAGS for flag in action.option_strings}
    assert set(re.findall(r"`(--[\w-]+)", (ROOT / "docs/usage.md").read_text())) <= known


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    "code", re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/api.md").read_text())
)
def test_the_api_examples_run_and_print(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out


def test_the_parser_offers_what_the_numerical_layers_have():
    assert (settings.HMC_METHODS, settings.ESTIMATORS) == (METHODS, ESTIMATORS)


def test_the_descriptor_covers_every_option():
    descriptor = json.loads(descriptor_text(build_parser()))
    described = {entry.get("command-line-flag") for entry in descriptor["inputs"]}
    left_out = [a.dest for a in FLAGS if not described & set(a.option_strings)]
    assert left_out == ["help", "version", "bids_exec_spec"]
    assert all(entry["value-key"] in descriptor["command-line"] for entry in descriptor["inputs"])


def test_the_citation_and_changelog_name_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == petsubspace.__version__
    assert f"## {petsubspace.__version__}" in (ROOT / "CHANGELOG.md").read_text()
