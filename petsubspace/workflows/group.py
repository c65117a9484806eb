"""The group level: tables, maps, figures and one page for the cohort."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from petsubspace import __version__
from petsubspace.dataset import files
from petsubspace.dataset.writing import record
from petsubspace.errors import MissingInputError, NothingMatchedError
from petsubspace.group import input_model, maps, occupancy, regional
from petsubspace.group.agreement import regional_agreement, scan_agreement
from petsubspace.group.analyses import named
from petsubspace.group.cohort import Cohort, load_cohort
from petsubspace.group.factors import Factor
from petsubspace.group.participants import Participants
from petsubspace.group.tables import write_group_table
from petsubspace.reports.cohort.contents import Contents
from petsubspace.reports.cohort.page import PAGE, draw_figures, render_group_page
from petsubspace.reports.cohort.paper import TABLE, paper_tables, write_paper_table
from petsubspace.reports.cohort.sentences import absences, attendance, cautions, headlines, verdicts
from petsubspace.reports.wording import shared_methods
from petsubspace.settings import Group, Settings

logger = logging.getLogger(__name__)

# Without another table the page only lacks a part, but without these it would be wrong.
_NEEDED = {"group/scans.tsv", "group/regions.tsv", "group/occupancy_pooled.tsv"}


def run_group(settings: Settings, work_dir: Path) -> Path:
    """Run the group level, and tell its main results. Returns the path of the page."""
    output = settings.output_dir
    if settings.execution.reports_only:
        contents = _published(output)
        files.update_text(output / PAGE, render_group_page(contents))
    else:
        # A folder of its own, since another job may share the work folder.
        with tempfile.TemporaryDirectory(dir=work_dir) as own:
            cohort, content = _analyse(settings, Path(own, "group"))
            _publish(cohort, content, Path(own), output)
        contents = _published(output)
    for line in (attendance(contents), *verdicts(contents), *headlines(contents)):
        logger.info("%s", line)
    for remark in (*absences(contents), *cautions(contents)):
        logger.warning("%s", remark)
    return output / PAGE


def _analyse(settings: Settings, folder: Path) -> tuple[Cohort, dict[str, Any]]:
    """Write the tables and maps to ``folder``. Returns the cohort, and the group's record."""
    output, options, seed = settings.output_dir, settings.group, settings.analysis.random_seed
    participants, cohort = Participants(settings.bids_dir), load_cohort(settings)
    _require_sessions(cohort.scans, options)
    sessions = Factor(options=options, results=cohort.results)
    factors = list(Factor.from_options(options, participants, cohort.results))
    values, images = cohort.regional, cohort.maps
    for factor in factors:
        values, images = (factor.with_values(own).fillna({"level": ""}) for own in (values, images))

    tables = _regional_tables(cohort, values, sessions)
    if "retest_outcomes" in tables:
        outliers = regional.retest_outliers(tables["retest_outcomes"], settings.execution.outcome)
        cohort.scans["outlier_retest"] = cohort.scans["scan"].isin(outliers).astype(int)
    remarks = cohort.remarks + sessions.remarks
    maps.write_mean_maps(images, folder / "maps")
    for factor in factors:
        tables |= regional.tests(values, factor)
        for name, table in maps.tests(images, factor, seed, folder / "maps").items():
            tables[name] = pd.concat([tables.get(name), table])
        remarks += factor.remarks
    for name, table in (("scans", cohort.scans), ("regions", values)):
        tables[name] = table.merge(participants.columns(), on="participant_id", how="left")
    for name, table in tables.items():
        if len(table):
            write_group_table(folder / f"{name}.tsv", table, participants.meanings())

    learnt = input_model.learn_from(cohort.results.values())
    model_file, about_models = input_model.store(learnt, output)
    records = {scan: result.record for scan, result in cohort.results.items()}
    included = cohort.scans["scan"][cohort.scans["included"] == 1]
    return cohort, {
        "Version": __version__,
        "Settings": {
            "group_by": options.group_by,
            "correlate": options.correlate,
            "covariates": options.covariates,
            "retest": options.retest_sessions,
            "occupancy": options.occupancy_sessions,
            "occupancy_regions": options.occupancy_regions,
            "permutations": options.permutations,
            "seed": seed,
            "smoothing": options.smooth_fwhm,
            "outcome": settings.execution.outcome,
        },
        "Scans": {scan: records.get(scan, {}).get("Fingerprint") for scan in cohort.scans["scan"]},
        "InputModel": model_file,
        "Methods": shared_methods([_methods(records[scan]) for scan in included]),
        "Remarks": list(dict.fromkeys(remarks + about_models)),
    }


def _require_sessions(scans: pd.DataFrame, options: Group) -> None:
    named = {*(options.retest_sessions or ()), *(options.occupancy_sessions or ())}
    if unknown := named - set(scans["session"]):
        known = ", ".join(sorted(set(scans["session"]) - {""})) or "none"
        raise NothingMatchedError(f"No scan has session {min(unknown)}. Sessions found: {known}.")


def _regional_tables(
    cohort: Cohort, values: pd.DataFrame, sessions: Factor
) -> dict[str, pd.DataFrame]:
    """Each table of regional statistics but the tests, by name. ``sessions`` takes any remarks."""
    pairs, options = regional_agreement(cohort.scans, values), sessions.options
    tables = {"agreement": scan_agreement(cohort.scans, pairs), "agreement_regions": pairs}
    if values.empty:
        sessions.remark("No scan has regional values, so there are no regional statistics.")
        return tables
    tables["summary"] = regional.summarise(values)
    tables["models"] = regional.compare_models(values)
    tables["stability"] = regional.stability(cohort.find("_stability.tsv"), values, "scan_end")
    tables["tstar"] = regional.stability(cohort.find("_tstar.tsv"), values, "t_star")
    if options.retest_sessions:
        tables |= regional.retest(values, options.retest_sessions, sessions)
    if options.occupancy_sessions:
        tables |= occupancy.tables(values, options.occupancy_sessions, sessions)
    return tables


def _methods(scan_record: dict[str, Any]) -> list[str]:
    software = f"Scans were analysed with petsubspace {scan_record.get('Version', '')}".strip()
    return [f"{software}.", *scan_record.get("Methods", [])]


def _publish(cohort: Cohort, content: dict[str, Any], staging: Path, output: Path) -> None:
    """Add the figures and the page to ``staging``, and replace the earlier results at once."""
    contents = Contents(files.listing(staging / "group"), content, output)
    if tables := paper_tables(contents):
        contents.files[TABLE] = staging / "group" / TABLE
        write_paper_table(contents.files[TABLE], tables)
    for name, svg in draw_figures(contents, cohort):
        contents.files[name] = staging / "group" / name
        files.write_text(contents.files[name], svg)
    files.write_text(staging / PAGE, render_group_page(contents))

    path, staged = output / record.GROUP_RECORD, files.listing(staging)
    earlier = record.read_record(path)
    record.publish(output, path, staged, content)
    removed = earlier.get("Files", {}).keys() - staged.keys()
    if gone := [name for name in sorted(removed) if not name.endswith(".json")]:
        gone.sort(key=lambda name: not name.endswith(".tsv"))
        logger.info("Removed, as this run did not make them again: %s.", named(gone, 4, ""))


def _published(output: Path) -> Contents:
    content = record.read_record(output / record.GROUP_RECORD)
    if content.get("Status") != "complete" or "Methods" not in content:
        raise MissingInputError(output, "holds no group results to report on. Run the group level.")
    lost = record.lost_files(output, content)
    if needed := _NEEDED.intersection(lost):
        raise MissingInputError(output / min(needed), "is gone or changed. Run the group level.")
    kept = content["Files"].keys() - lost - {PAGE}
    return Contents({name.removeprefix("group/"): output / name for name in kept}, content, output)
