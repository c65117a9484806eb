"""The last lines of a participant run: what was withheld, what was made, and what to open."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from petsubspace.dataset import names
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import Result, read_result
from petsubspace.dataset.writing import input_state
from petsubspace.errors import NotApplicableError
from petsubspace.group.analyses import named
from petsubspace.group.verdict import verdicts
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.quality.limits import FEWEST_DYNAMIC_FRAMES
from petsubspace.reports import wording
from petsubspace.settings import Settings
from petsubspace.workflows.plan import Job, Plan

logger = logging.getLogger(__name__)

_MOST_NAMED = 4  # scans in one line


def sum_up(
    plan: Plan, done: list[Job], failures: int, pages: list[Path], settings: Settings
) -> None:
    """Tell on the console what became of the scans."""
    scans = sorted([*plan.finished, *(job.name for job in done)])
    results = [read_result(settings.output_dir, name) for name in scans]
    written = {file for result in results for file in result.record["Files"]}
    removals = []
    for job in done:
        gone = [Path(file).name for file in job.earlier.get("Files", ()) if file not in written]
        if removed := sorted(name for name in gone if not name.endswith((".json", ".svg", ".png"))):
            changed = ", ".join(input_state.changes(job.earlier, job.header))
            shown = ", ".join(name.removeprefix(f"{job.name}_") for name in removed)
            line = f"with the change of {changed}, these are not made and were removed: {shown}"
            removals.append((logging.WARNING, job.name, line))
    log_by_scan([*removals, *_findings(results)])
    logger.info(
        "%d scan(s) were analysed; %d skipped; %d could not be processed.",
        len(results),
        sum(isinstance(error, NotApplicableError) for error in plan.refused.values()),
        failures,
    )
    _main_outcomes(results, settings.execution.outcome)
    if made := _made(results):
        logger.info("Made, with the number of scans: %s.", "; ".join(made))
    if pages:
        more = f" and the {len(pages) - 1} beside it" if len(pages) > 1 else ""
        logger.info("Open %s%s", pages[0], more)
    if len(results) > 1:
        logger.info("For the cohort's tables, run the group level.")


def _main_outcomes(results: list[Result], leading: str | None) -> None:
    """Count the scans by their main outcome and its verdict, and give the commonest reason."""
    alike = defaultdict[tuple[str, str], list[list[str]]](list)
    for result in results:
        if found := verdicts(result, leading):
            name = wording.outcome(found[0]["Model"], found[0]["Measure"])
            alike[name, found[0]["Verdict"]].append(found[0]["Reasons"])
        else:
            alike["none", "failed"].append([])
    for (name, word), scans in sorted(alike.items()):
        line = f"Main outcome of {len(scans)} scan(s): {name}, {word}."
        if reasons := Counter(reason for own in scans for reason in own):
            reason, count = reasons.most_common(1)[0]
            line += f" {reason}" if count == len(scans) else f" In {count} of them: {reason}"
            line += " The pages give the rest." if len(reasons) > 1 else ""
        logger.info("%s", line)


def _findings(results: list[Result]) -> Iterator[tuple[int, ScanName, str]]:
    """What was withheld or doubted. What was assumed reaches only the log and the pages."""
    for result in results:
        for finding in result.findings:
            # A doubt about the estimate is a reason for its verdict, which is told if it leads.
            quiet = finding.kind == "assumed" or finding.doubts_estimate
            yield logging.DEBUG if quiet else logging.WARNING, result.name, str(finding)
        frames = len(result.frames[0]) if result.frames else 0
        static = frames < FEWEST_DYNAMIC_FRAMES and "run" not in result.name.entities
        if result.verdict == "failed" and not static:
            expected = result.never_had_volume and not result.faults
            line = " ".join(["No blood-free V_T.", *result.reasons])
            yield logging.INFO if expected else logging.WARNING, result.name, line


def log_by_scan(lines: Iterable[tuple[int, ScanName, str]]) -> None:
    """Log each sentence once at its level, with the scans of which it holds.

    A star stands for their names.
    """
    scans = defaultdict[tuple[int, str], dict[str, str]](dict)
    for level, scan, line in lines:
        scans[level, line.replace(f"{scan}_", "*_")][str(scan)] = line
    for (level, shared), own in scans.items():
        logger.log(level, "%s: %s", few_of(list(own)), shared if len(own) > 1 else own.popitem()[1])


def few_of(scans: list[str]) -> str:
    """The first few names. With --verbose, all are logged."""
    if len(scans) > _MOST_NAMED:
        logger.debug("The next message is about %s.", ", ".join(scans))
    return named(scans, _MOST_NAMED, " (--verbose names them)")


def _made(results: list[Result]) -> list[str]:
    corrected = sum(bool(result.sidecar("_timeseries.json").get("Rounds")) for result in results)
    kinds = [f"motion-corrected series ({corrected})"] if corrected else []
    for what, ending in (("regional tables", "_kinpar.tsv"), ("maps", "_mimap.nii.gz")):
        counts = Counter[str | None]()
        for result in results:
            counts.update({names.entities(path).get("model") for path in result.find(ending)})
        if models := [f"{model} ({counts[model]})" for model in MODELS if counts[model]]:
            kinds.append(f"{what} by {', '.join(models)}")
    return kinds
