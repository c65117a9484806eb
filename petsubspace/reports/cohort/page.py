"""The cohort's page, and the figures that it shows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.dataset.derivatives import as_label
from petsubspace.dataset.names import ScanName
from petsubspace.group.cohort import Cohort
from petsubspace.group.factors import ALPHA, ASKED
from petsubspace.kinetics.quality import limits
from petsubspace.reports.cohort import figures, sentences
from petsubspace.reports.cohort.contents import TESTS, Contents, View
from petsubspace.reports.cohort.paper import TABLE, paper_tables
from petsubspace.reports.methods import cited_in
from petsubspace.reports.pages import render
from petsubspace.settings import TEMPLATE

PAGE = "group.html"
STABILITY, REGISTRATIONS = "figures/stability.svg", "figures/registrations.svg"
# These keep the page under 5 MB. The files hold every row.
_ROWS = {"occupancy": 500, "retest": 2000, "summary": 5000, "voxelwise": 100}
_ROWS |= dict(zip(TESTS, (1000, 4000, 4000, 2000), strict=True))
_MOST_SCANS, _MOST_REASONS, _MOST_CLUSTERS, _MOST_MAPS, _MOST_OVERLAYS = 1000, 200, 20, 4, 48
_PROTOCOL = ("TracerName", "Injection", "Curves")
_FLAGS = {
    "motion": "motion",
    "bound": "error bound",
    "profile": "regional pattern",
    "retest": "unlike its retest",
    "blood": "blood",
}


def draw_figures(contents: Contents, cohort: Cohort) -> Iterator[tuple[str, str]]:
    """The name and SVG text of each figure. Only the featured analyses get any."""
    for view in contents.featured("summary"):
        yield view.figure(), figures.summary(view)
    for view in contents.tests():
        yield view.figure(), figures.test(view, contents)
    for model in _models(contents):
        yield model["figure"], figures.models(model["rows"])
    for view in contents.featured("retest"):
        if view.rows["absolute_difference"].notna().any():
            values, flagged = contents.by_level(view), contents.flagged(view)
            yield view.figure(), figures.retest(view)
            yield view.figure("pairs"), figures.retest_pairs(view, values, flagged)
    for view in contents.featured("occupancy"):
        if len(points := contents.rows("occupancy_regions", view)):
            yield view.figure(), figures.lassen(view, points)
    if views := contents.featured("stability") + contents.featured("tstar"):
        yield STABILITY, figures.stability(sorted(views, key=lambda view: view.title))
    for tracer, pairs in _pairs(contents):
        yield _named("agreement", tracer), figures.agreement(pairs)
    for model in _input_models(contents):
        yield model["figure"], figures.input_model(model)
    for name, draw in (("mean", figures.mean_maps), ("voxelwise", figures.voxelwise)):
        for view in contents.featured(name)[:_MOST_MAPS]:
            yield view.figure(), draw(view, contents)
    quality = contents.table("scans").set_index("scan")["registration_quality"].dropna()
    images = {ScanName.of(p).stem: p for p in cohort.find(f"_space-{TEMPLATE}_petref.nii.gz")}
    if len(worst := quality[quality.index.isin(images)].nsmallest(_MOST_OVERLAYS)):
        yield REGISTRATIONS, figures.registrations(worst, images)


def render_group_page(contents: Contents, output: Path) -> str:
    """The page as HTML, with its figures embedded."""
    scans = [_scan(row, output) for row in contents.table("scans").to_dict("records")]
    scans.sort(key=lambda scan: (scan["included"], not scan["flags"]))
    statistics = " ".join(dict.fromkeys(sentences.statistical_methods(contents)))
    methods = [contents.record["Methods"], statistics]
    context = {
        "contents": contents,
        "attendance": sentences.attendance(contents),
        "verdicts": list(sentences.verdicts(contents)),
        "headlines": sentences.headlines(contents),
        "remarks": sentences.cautions(contents),
        "judged": [(own, list(sentences.judgement(own, contents))) for own in contents.leaders()],
        "methods": methods,
        "references": cited_in(" ".join(methods)),
        "left_out": sentences.absences(contents),
        "outliers": [scan for scan in scans if scan["flags"]],
        "scans": scans[:_MOST_SCANS],
        "all_scans": len(scans),
        "with_reasons": len(scans) <= _MOST_REASONS,
        "has": contents.table("scans").replace("", None).notna().any().to_dict(),
        "listed": {name: _listed(contents.views(name), rows) for name, rows in _ROWS.items()},
        "paper_tables": paper_tables(contents) if TABLE in contents.files else [],
        "models": list(_models(contents)),
        "agreement": _agreement(contents),
        "input_models": _input_models(contents),
        "clusters": lambda view: _clusters(contents, view),
        "stability": contents.files.get(STABILITY),
        "registrations": contents.files.get(REGISTRATIONS),
        "most_overlays": _MOST_OVERLAYS,
        "limits": limits,
        "tables": sorted(name for name in contents.files if name.endswith(".tsv")),
        "alpha": ALPHA,
        "figures": figures,
    }
    return render(PAGE, context)


def _scan(row: dict[str, Any], output: Path) -> dict[str, Any]:
    flags = [words for flag, words in _FLAGS.items() if row.get(f"outlier_{flag}")]
    return row | {"flags": flags, "has_page": (output / f"{row['participant_id']}.html").exists()}


def _listed(views: list[View], rows: int) -> list[View]:
    """The views whose tables the page has room for."""
    kept = []
    for view in views:
        if len(view.rows) <= rows:
            kept.append(view)
            rows -= len(view.rows) + 5
    return kept


def _pairs(contents: Contents) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each tracer's regional values with and without blood, from its labels."""
    pairs, tracers = contents.table("agreement_regions"), contents.table("scans").set_index("scan")
    if len(pairs):
        pairs = pairs[~pairs["seg"].str.endswith(MERGED)]
        yield from pairs.groupby(pairs["scan"].map(tracers["tracer"]))


def _agreement(contents: Contents) -> list[dict[str, Any]]:
    table, found = contents.table("agreement"), []
    for tracer, rows in table.groupby("tracer") if len(table) else ():
        checks = []
        for name, error, bound in (
            ("Relative values", "relative_error", "relative_error_bound"),
            ("Calibrated values", "absolute_error", "absolute_error_bound"),
            ("The input's shape (PM)", "pm", "error_bound"),
        ):
            errors, bounded = rows[error].dropna(), rows.dropna(subset=[error, bound])
            held = f"{(bounded[error] <= bounded[bound]).sum()} of {len(bounded)}"
            if len(errors):
                checks.append((name, errors, held if len(bounded) else "n/a"))
        figure = contents.files.get(_named("agreement", tracer))
        found.append({"tracer": tracer, "checks": checks, "figure": figure})
    return found


def _models(contents: Contents) -> Iterator[dict[str, Any]]:
    """Each tracer's rows of models.tsv, on merged and uncorrected regions if it has them."""
    table = contents.table("models")
    for tracer, own in table.groupby("tracer") if len(table) else ():
        parts = dict(list(own.groupby(["seg", "pvc"])))
        rows = parts[min(parts, key=lambda keys: not keys[0].endswith(MERGED))]
        yield {"tracer": tracer, "rows": rows, "figure": _named("models", tracer)}


def _input_models(contents: Contents) -> list[dict[str, Any]]:
    return [
        model | {"figure": _named("inputmodel", *(model[key] for key in _PROTOCOL))}
        for model in contents.input_models
    ]


def _clusters(contents: Contents, view: View) -> pd.DataFrame:
    rows = contents.rows("clusters", view)
    keys = list(rows.filter(ASKED))
    own = rows[(rows[keys] == [view.keys[key] for key in keys]).all(axis=1)] if len(rows) else rows
    return own.head(_MOST_CLUSTERS)


def _named(what: str, *labels: str) -> str:
    return f"figures/{'_'.join([what, *map(as_label, labels)])}.svg"
