"""A subject's page, built from the files in the output folder alone."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from petsubspace.dataset import files, names, validator
from petsubspace.dataset.results import Result, read_result
from petsubspace.dataset.text import read_table
from petsubspace.dataset.writing import record
from petsubspace.group import measures
from petsubspace.group.verdict import outcomes_of, verdicts
from petsubspace.reports import outcomes, wording
from petsubspace.reports.methods import cited_in
from petsubspace.reports.pages import render


def write_participant_page(output: Path, subject: str, leading: str | None = None) -> Path:
    """Write a subject's page. Each scan leads with the ``leading`` model, or else its best."""
    results = [read_result(output, name) for name in record.recorded_scans(output, subject)]
    scans = [_describe(result, leading) for result in results]
    findings = _grouped(validator.read_findings(output, subject))
    context = {"subject": subject, "scans": scans, "leading": leading, "findings": findings}
    page = output / f"{subject}.html"
    files.remove_partials(page)
    files.update_text(page, render("participant.html", context))
    return page


def _describe(result: Result, leading: str | None) -> dict[str, Any]:
    # Models with one input each describe it, and the paragraph says that once.
    sentences = re.split(r"(?<=\.) (?=[A-Z])(?!Its? )", " ".join(result.record.get("Methods", [])))
    methods = " ".join(dict.fromkeys(sentences))
    found = _outcomes(result, leading)
    figures = result.find(".svg") + result.find(".png")
    findings = defaultdict(list)
    for finding in result.findings:
        if not (finding.doubts_estimate or (found and str(finding) in found[0]["Reasons"])):
            findings[finding.kind].append(str(finding))
    return {
        "result": result,
        "findings": findings,
        "has_line": found and measures.uses_blood(found[0]["Model"]),
        "trapped": result.never_had_volume and result.estimate.get("Dynamic"),
        "motion": result.motion_summary(),
        "agreement": result.sidecar("_agreement.json"),
        "left_out": _left_out(result),
        "figures": {names.entities(path)["desc"]: path for path in figures},
        "outcomes": found,
        "tables": outcomes.regional_tables(result.parameters(), leading),
        "methods": methods,
        "references": cited_in(methods),
    }


def _outcomes(result: Result, leading: str | None) -> list[dict[str, Any]]:
    """Each outcome's verdict, with what the page says of the outcome."""
    found, rows = outcomes_of(result), []
    for verdict in verdicts(result, leading):
        kind = verdict["Model"], verdict["Measure"]
        if outcome := found.get(kind):  # its maps may have been removed
            about = outcome.sidecar.get(outcome.measure, outcome.sidecar)
            rows.append(
                {
                    **verdict,
                    "name": wording.outcome(*kind),
                    "caveat": wording.caveat(*kind),
                    "meaning": about.get("Description", ""),
                    "unit": wording.unit(about.get("Units")),
                    "window": result.window(outcome.sidecar),
                    "reference": " and ".join(outcome.sidecar.get("ReferenceRegion") or ()),
                    "forms": outcome.forms,
                }
            )
    return rows


def _left_out(result: Result) -> list[dict[str, Any]]:
    """The frames that no fit used, by reason."""
    frames = defaultdict(list)
    for path in result.find("_desc-used_frames.tsv"):
        table = read_table(path)
        for number, (used, reason) in enumerate(
            zip(table["used"], table["reason"], strict=True), 1
        ):
            if used == "0":
                frames[reason].append(number)
    return [{"reason": reason, "frames": numbers} for reason, numbers in frames.items()]


def _grouped(findings: list[validator.Finding] | None) -> list[dict[str, Any]] | None:
    """One row for each kind of finding, since a single sidecar can bring dozens."""
    if findings is None:
        return None
    kinds = defaultdict(list)
    for finding in findings:
        kinds[finding["severity"], finding["code"]].append(finding)
    return [
        {"severity": severity, "code": code, "count": len(found)}
        | {key: sorted({f[key] for f in found} - {""}) for key in ("detail", "location")}
        for (severity, code), found in sorted(kinds.items())
    ]
