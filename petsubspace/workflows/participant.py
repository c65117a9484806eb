"""The participant level: check every scan, run those that need it, report and sum up."""

import logging
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from petsubspace.dataset import derivatives, validator
from petsubspace.dataset.discovery import Discovery, discover
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.starting_data import group_runs
from petsubspace.dataset.writing import input_state, output_folder, record
from petsubspace.errors import (
    AppError,
    BadInputError,
    MissingInputError,
    NotApplicableError,
    NothingMatchedError,
    StorageError,
)
from petsubspace.reports.participant import write_participant_page
from petsubspace.settings import Settings
from petsubspace.workflows.plan import Job, Plan, make_plan
from petsubspace.workflows.running import run_locally, run_on_cluster
from petsubspace.workflows.scan_workflow import work_name
from petsubspace.workflows.summing_up import few_of, log_by_scan, sum_up

logger = logging.getLogger(__name__)


def run_participant(settings: Settings, work_dir: Path, log_dir: Path) -> int:
    """Run the participant level, and return the exit code."""
    found, output = discover(settings.bids_dir, settings.selection), settings.output_dir
    if found.without_pet:
        logger.warning("Skipped %s: no PET.", few_of(list(found.without_pet)))
    if not found.scans and not found.misnamed:
        raise NothingMatchedError(f"No PET scan in {settings.bids_dir} matches the selection.")
    if settings.execution.reports_only:
        if not _write_pages(found.scans, output, settings.execution.outcome):
            raise MissingInputError(output, "holds no results to report on.")
        return 0

    with output_folder.holding(output, {name.subject for name in found.scans}):
        return _process(found, settings, work_dir, log_dir)


def _process(found: Discovery, settings: Settings, work_dir: Path, log_dir: Path) -> int:
    output = settings.output_dir
    group_files = record.read_record(output / record.GROUP_RECORD).get("Files", {})
    plan = make_plan(group_runs(found.scans, settings), settings)
    refusals = [*found.misnamed, *plan.refused.values()]
    _announce(refusals, plan, settings)
    _record_problems(plan.refused, settings)
    failures: list[AppError] = [e for e in refusals if not isinstance(e, NotApplicableError)]
    done: list[Job] = []
    usable = len(plan.finished) + len(plan.pending)
    if plan.pending and not (failures and settings.execution.stop_on_first_crash):
        _validate(plan.pending, settings, work_dir)
        done, crashed = _run_scans(plan.pending, settings, work_dir, log_dir)
        _record_problems(crashed, settings)
        failures += crashed.values()
        usable -= len(crashed)
    pages = _write_pages(found.scans, output, settings.execution.outcome)
    _list_withdrawn([name for name in group_files if not (output / name).exists()])
    sum_up(plan, done, len(failures), pages, settings)
    return _exit_code(failures if usable else failures or refusals, usable > 0)


def _run_scans(
    jobs: list[Job], settings: Settings, work_dir: Path, log_dir: Path
) -> tuple[list[Job], dict[ScanName, AppError]]:
    """Run the scans here or on a cluster, and return those that are done and those that failed.

    The work folder keeps only what an unfinished scan can use again.
    """
    local, graph_dir = settings.execution.plugin is None, work_dir / "petsubspace_wf"
    run = run_locally if local else run_on_cluster
    done: list[Job] = []
    failed: dict[ScanName, AppError] = {}
    logger.debug("Running %d scan(s)", len(jobs), extra={"progress": (0, len(jobs))})
    with closing(run(jobs, settings, graph_dir)) as outcomes:
        for job, crash in outcomes:
            progress = {"progress": (len(done) + len(failed) + 1, len(jobs))}
            if crash:
                logger.debug("%s", crash.traceback)
                failed[job.name] = crash.explained(job.name.stem, log_dir / f"crash_{job.name}.txt")
                logger.error("%s", failed[job.name], extra=progress)
                if local and settings.execution.stop_on_first_crash:
                    break
                continue
            done.append(job)
            logger.info("%s: done (%d of %d)", job.name, *progress["progress"], extra=progress)
            spent = list(graph_dir.glob(f"{work_name(job.name.stem, settings.output_dir)}_*"))
            if all(other in done for other in jobs if other.name.subject == job.name.subject):
                spent.append(graph_dir / work_name(job.name.subject, settings.output_dir))
            for folder in spent:
                shutil.rmtree(folder, ignore_errors=True)
    return done, failed


def _announce(refusals: list[BadInputError], plan: Plan, settings: Settings) -> None:
    # A fault of the options, or one that many scans' files have, is told once.
    alike = defaultdict[tuple[bool, str], dict[str, None]](dict)
    for error in refusals:
        cause = f"{error.cause} {error.mend}".strip()
        alike[isinstance(error, NotApplicableError), cause][str(error.path)] = None
    for (skipped, cause), (first, *others) in alike.items():
        if others:
            cause += f" The same holds for {few_of([Path(path).name for path in others])}."
        if skipped:
            logger.warning("Skipped %s: %s", first, cause)
        else:
            logger.error("%s: %s", first, cause)
    if plan.used:
        for warning in derivatives.unused_datasets(settings.derivatives, plan.used):
            logger.warning("%s", warning)
    logger.info("%d scan(s) to run, %d already finished.", len(plan.pending), len(plan.finished))
    lines = []
    for job in plan.pending:
        if "Version" in job.earlier and (changed := input_state.changes(job.earlier, job.header)):
            lines.append((logging.INFO, job.name, record.stale_reason(changed)))
        if job.kept:
            kept = ", ".join(job.kept)
            lines.append((logging.INFO, job.name, f"keeping the finished stages ({kept})."))
    log_by_scan(lines)


def _list_withdrawn(names: list[str]) -> None:
    if shown := [name for name in names if "/figures/" not in name and not name.endswith(".json")]:
        logger.warning(
            "The group's results no longer hold and were removed; run the group level again: %s",
            ", ".join(shown),
        )


def _record_problems(problems: Mapping[ScanName, AppError], settings: Settings) -> None:
    for name, error in problems.items():
        status = "skipped" if isinstance(error, NotApplicableError) else "failed"
        # Pages are shared, and should not carry the folders of this machine.
        reason = str(error)
        folders = [*settings.datasets.values(), settings.output_dir]
        folders += [Path(error.path).parent] if isinstance(error, BadInputError) else []
        for root in filter(Path.is_absolute, folders):
            reason = reason.replace(f"{root}/", "").replace(str(root), root.name)
        earlier = record.record_failure(
            settings.output_dir, name, status, reason, settings.datasets
        )
        if earlier == "complete":
            logger.warning("%s keeps the results of an earlier run, with that run's options.", name)
        elif earlier:
            logger.warning(
                "%s keeps its earlier files, but they are stale: the group level leaves them out.",
                name,
            )


def _validate(jobs: list[Job], settings: Settings, work_dir: Path) -> None:
    """A change of options alone gives the validator nothing new to look at."""
    output = settings.output_dir
    subjects = {
        job.name.subject
        for job in jobs
        if job.earlier.get("Inputs") != job.header["Inputs"]
        or validator.read_findings(output, job.name.subject) is None
    }
    if settings.execution.skip_bids_validation or not subjects:
        return
    findings = validator.validate(settings.bids_dir, subjects, work_dir)
    for subject in subjects:
        validator.save_findings(output, subject, findings)
    errors = Counter(finding["code"] for finding in findings if finding["severity"] == "error")
    logger.info(
        "The BIDS validator found %d error(s) and %d warning(s); they do not decide what runs. %s",
        errors.total(),
        len(findings) - errors.total(),
        ", ".join(f"{code} ({count})" for code, count in errors.most_common()),
    )


def _write_pages(scans: Iterable[ScanName], output: Path, outcome: str | None) -> list[Path]:
    subjects = sorted({scan.subject for scan in scans})
    return [
        write_participant_page(output, subject, outcome)
        for subject in subjects
        if record.recorded_scans(output, subject)
    ]


def _exit_code(errors: Sequence[AppError], some_usable: bool) -> int:
    codes = {error.exit_code for error in errors}
    if StorageError.exit_code in codes:
        return StorageError.exit_code
    return AppError.exit_code if codes and some_usable else min(codes, default=0)
