"""The cohort's page, and the figures that it shows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.dataset.derivatives import as_label
from petsubspace.dataset.names import ScanName
from petsubspace.group.cohort import Cohort
from petsubspace.group.factors import ALPHA
from petsubspace.kinetics.quality import limits
from petsubspace.reports.cohort import figures, sentences
from petsubspace.reports.cohort.contents import TESTS, Contents, View
from petsubspace.reports.cohort.paper import TABLE, paper_tables
from petsubspace.reports.pages import render
from petsubspace.reports.wording import cited_in
from petsubspace.settings import TEMPLATE

PAGE = "group.html"
# These keep the page under 5 MB. The files hold every row.
_ROWS = {"occupancy": 500, "retest": 2000, "summary": 5000, "voxelwise": 100}
_ROWS |= dict(zip(TESTS, (1000, 4000, 4000, 2000), strict=True))
_MOST_MAPS, _MOST_OVERLAYS = 4, 48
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
        yield view.figure(), figures.test(view)
    for tracer, rows in _models(contents):
        yield _figure_name("models", tracer), figures.models(rows)
    for view in contents.featured("retest"):
        if view.rows["absolute_difference"].notna().any():
            yield view.figure(), figures.retest(view)
            yield view.figure("pairs"), figures.retest_pairs(view)
    for view in contents.featured("occupancy"):
        if len(points := view.rows_in("occupancy_regions")):
            yield view.figure(), figures.lassen(view, points)
    if views := contents.featured("stability") + contents.featured("tstar"):
        yield _figure_name("stability"), figures.stability(sorted(views, key=lambda v: v.title))
    scans, pairs = contents.scans.set_index("scan"), contents.table("agreement_regions")
    pairs = pairs[~pairs["seg"].str.endswith(MERGED)]
    for tracer, own in pairs.groupby(pairs["scan"].map(scans["tracer"])):
        yield _figure_name("agreement", tracer), figures.agreement(own)
    for model in contents.input_models:
        protocol = model["TracerName"], model["Injection"], model["Curves"]
        yield _figure_name("inputmodel", *protocol), figures.input_model(model)
    for name, draw in (("mean", figures.mean_maps), ("voxelwise", figures.voxelwise)):
        for view in contents.featured(name)[:_MOST_MAPS]:
            yield view.figure(), draw(view)
    quality = scans["registration_quality"].dropna()
    images = {ScanName.of(p).stem: p for p in cohort.find(f"_space-{TEMPLATE}_petref.nii.gz")}
    if len(worst := quality[quality.index.isin(images)].nsmallest(_MOST_OVERLAYS)):
        yield _figure_name("registrations"), figures.registrations(worst, images)


def render_group_page(contents: Contents) -> str:
    """The page as HTML, with its figures embedded."""
    scans = [_scan(row, contents.output) for row in contents.scans.to_dict("records")]
    scans.sort(key=lambda scan: (scan["included"], not scan["flags"]))
    statistics = render("group_statistics.txt", {"contents": contents}).splitlines()
    methods = [contents.record["Methods"], " ".join(dict.fromkeys(statistics))]
    context = {
        "contents": contents,
        "sentences": sentences,
        "figures": figures,
        "figure_name": _figure_name,
        "methods": methods,
        "references": cited_in(" ".join(methods)),
        "scans": scans,
        "has": contents.scans.replace("", None).notna().any().to_dict(),
        "listed": {name: _listed(contents.views(name), rows) for name, rows in _ROWS.items()},
        "paper_tables": paper_tables(contents) if TABLE in contents.files else [],
        "models": list(_models(contents)),
        "most_overlays": _MOST_OVERLAYS,
        "limits": limits,
        "alpha": ALPHA,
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


def _models(contents: Contents) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each tracer's rows of models.tsv, on merged and uncorrected regions if it has them."""
    for tracer, own in contents.table("models").groupby("tracer"):
        parts = dict(list(own.groupby(["seg", "pvc"])))
        yield tracer, parts[min(parts, key=lambda keys: not keys[0].endswith(MERGED))]


def _figure_name(what: str, *labels: str) -> str:
    """Of a figure that belongs to no single view."""
    return f"figures/{'_'.join([what, *map(as_label, labels)])}.svg"
