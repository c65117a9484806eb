"""Running the official BIDS validator. Its findings are reported, and decide nothing."""

import json
import os
import subprocess
import tempfile
from collections.abc import Collection
from importlib import resources
from pathlib import Path
from typing import Any

from deno import find_deno_bin

from petsubspace.dataset import files, names
from petsubspace.dataset.files import read_json

_TIME_LIMIT = 600.0
_NOT_RUN = "VALIDATOR_DID_NOT_FINISH"
# These hold for the part of the dataset that the validator is shown, not for the dataset.
_ARTEFACTS_OF_SELECTION = ("PARTICIPANT_ID_MISMATCH", "PHENOTYPE_SUBJECTS_MISSING")

Issue = dict[str, str]  # severity, code, detail and location


def validate(root: Path, subjects: Collection[str], scratch: Path) -> list[Issue]:
    """The findings on some subjects, in a time that does not depend on the others."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        view = Path(folder, "dataset")
        below = [inner for subject in subjects for inner in names.folders_of(root / subject)]
        for source in (root, *below):
            _link_files(source, view / source.relative_to(root))
        found = run_validator(view, Path(folder))
    return [finding for finding in found if finding["code"] not in _ARTEFACTS_OF_SELECTION]


def run_validator(dataset: Path, scratch: Path) -> list[Issue]:
    # The validator's own launcher lets it use the network, which it would for HED schemas.
    script = resources.files("bids_validator_deno") / "bids-validator.js"
    permissions = ["--allow-read", "--allow-env", "--no-prompt", "--no-remote", "--no-config"]
    options = [*permissions, "--no-code-cache", "--v8-flags=--single-threaded"]
    quiet = {"DENO_NO_UPDATE_CHECK": "1", "DENO_DIR": str(scratch / "deno"), "NO_COLOR": "1"}
    try:
        run = subprocess.run(
            [find_deno_bin(), "run", *options, str(script), "--json", str(dataset)],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            cwd=scratch,
            env=os.environ | quiet,
            timeout=_TIME_LIMIT,
        )
        issues = json.loads(run.stdout)["issues"]["issues"]
    except (OSError, ValueError, KeyError, subprocess.TimeoutExpired) as error:
        issues = [{"severity": "warning", "code": _NOT_RUN, "subCode": type(error).__name__}]
    return [_finding(issue) for issue in issues if issue.get("severity") != "ignore"]


def findings_path(output: Path, subject: str) -> Path:
    return output / subject / "log" / f"{subject}_validator.json"


def save_findings(output: Path, subject: str, findings: list[Issue]) -> None:
    """Keep those about one subject, or about the whole dataset, for the subject's report."""
    own = [
        finding
        for finding in findings
        if finding["location"].startswith(f"{subject}/")
        or not finding["location"].startswith("sub-")
    ]
    own.sort(key=lambda finding: list(finding.values()))
    files.write_json(findings_path(output, subject), {"Findings": own})


def read_findings(output: Path, subject: str) -> list[Issue] | None:
    path = findings_path(output, subject)
    return read_json(path)["Findings"] if path.exists() else None


def _link_files(source: Path, target: Path) -> None:
    target.mkdir()
    for path in source.iterdir():
        if not path.is_dir():
            (target / path.name).symlink_to(path)


def _finding(issue: dict[str, Any]) -> Issue:
    return {
        "severity": issue.get("severity", "error"),
        "code": issue["code"],
        "detail": issue.get("subCode") or "",
        "location": (issue.get("location") or "").lstrip("/"),
    }
