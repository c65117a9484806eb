"""Sorting the selected scans into those to run, those already done and those refused."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from petsubspace.dataset import files
from petsubspace.dataset.files import require_file
from petsubspace.dataset.images import memory_needed
from petsubspace.dataset.labels.label_files import is_t1w
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.scan import Scan, prepare_scan
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.sidecar.dose import Dose, describe_clock
from petsubspace.dataset.stored_input_model import models_for, protocol_of
from petsubspace.dataset.user_tables import UserTables, read_user_tables
from petsubspace.dataset.writing import input_state, record
from petsubspace.errors import BadInputError, MissingInputError
from petsubspace.kinetics.quality.limits import FEWEST_DYNAMIC_FRAMES
from petsubspace.settings import Settings
from petsubspace.workflows.stages import Step, scan_steps

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Job:
    """What is left to do for one scan.

    Attributes:
        steps: Those to run, in order.
        fingerprints: Of every stage that is published, in order.
        earlier: The scan's record, if it has one.
        kept: The stages that are finished, and whose files are read from the output folder.
        header: The start of its new record.
        memory: The bytes that it needs.
        slow: Whether it is a dynamic series, whose stages take long enough to be logged.
    """

    name: ScanName
    steps: list[Step]
    fingerprints: dict[str, str]
    earlier: dict[str, Any]
    kept: list[str]
    header: dict[str, Any]
    memory: float
    slow: bool


@dataclass
class Plan:
    """What becomes of each selected scan, and every input that is ``used`` by one."""

    pending: list[Job] = field(default_factory=list)
    finished: list[ScanName] = field(default_factory=list)
    refused: dict[ScanName, BadInputError] = field(default_factory=dict)
    used: set[Path] = field(default_factory=set)


def make_plan(scans: dict[ScanName, list[Path]], settings: Settings) -> Plan:
    """Check each scan, which is given with the raw image or sidecar of each of its runs."""
    plan, tables, protocols = Plan(), read_user_tables(settings), []
    for name, runs in sorted(scans.items()):
        try:
            if scan := _add(plan, name, runs, settings, tables):
                protocols.append(protocol_of(scan.acquisition))
        except BadInputError as error:
            plan.refused[name] = error
    if (model := settings.analysis.input_model) and protocols:
        models_for(model, protocols)  # in a study of two tracers, the file may serve only one
    return plan


def _add(
    plan: Plan, name: ScanName, runs: list[Path], settings: Settings, tables: UserTables
) -> Scan | None:
    """A scan whose files are gone stays finished for as long as nothing else has changed."""
    output, scan, missing = settings.output_dir, None, None
    earlier = record.read_record(record.record_path(output, name))
    try:
        scan = prepare_scan(name, runs, settings, tables, earlier)
        used = list(scan.files.values())
        if not earlier.get("Stages"):  # refuse a scan that is too large before it is read for a sum
            _require_memory(scan, settings)
    except MissingInputError as error:
        used, missing = list(input_state.located_inputs(earlier, settings.datasets).values()), error
    t1w = scan.t1w if scan else []
    state = input_state.asked_state(list(map(ScanName.of, runs)), used, settings, earlier, t1w)
    whole = earlier.get("Status") == "complete" and not record.lost_files(output, earlier)
    if whole and not input_state.changes(earlier, state):
        if not state.items() <= earlier.items():  # or files that were copied are read on every run
            files.write_json(record.record_path(output, name), earlier | state)
        plan.finished.append(name)
    elif scan:
        plan.pending.append(_job(scan, state, earlier, settings))
    elif missing:
        raise missing
    plan.used.update(used)
    if deleted := [file.name for file in used if not os.path.lexists(file)]:
        logger.warning("%s keeps results from files that are gone: %s", name, ", ".join(deleted))
    return scan


def _require_memory(scan: Scan, settings: Settings) -> float:
    frames, runs = len(scan.acquisition.timing), len(scan.data.files)
    needed, available = memory_needed(scan.grid, frames, runs, scan.t1w), settings.execution.mem
    if needed > available:
        raise BadInputError(
            scan.source,
            f"needs {needed / 1e9:.1f} GB of memory, and this run has {available / 1e9:.1f} GB. "
            "Raise --mem or the job's memory, or crop the image to the head.",
        )
    return needed


def _job(scan: Scan, state: dict[str, Any], earlier: dict[str, Any], settings: Settings) -> Job:
    steps = scan_steps(scan, settings.analysis)
    checksums = {path: state["Inputs"][uri] for uri, path in scan.files.items()}
    prints = _fingerprints(steps, checksums, state["Version"])
    whole = record.whole_stages(settings.output_dir, earlier)
    kept = [name for name in prints if whole.get(name, {}).get("Fingerprint") == prints[name]]
    steps = _still_needed(steps, prints.keys() - kept)
    about = {
        "Findings": list(map(asdict, scan.findings)),
        "Clock": describe_clock(scan.acquisition, scan.dose),
    }
    header = state | {"Fingerprint": input_state.digest(prints | about)} | about
    memory, frames = _require_memory(scan, settings), len(scan.acquisition.timing)
    slow = scan.grid is not None and frames >= FEWEST_DYNAMIC_FRAMES
    return Job(scan.name, steps, prints, earlier, kept, header, memory, slow)


def _fingerprints(
    steps: Sequence[Step], checksums: Mapping[Path, str | None], version: str
) -> dict[str, str]:
    """For each published step, a digest of the version, its inputs' content and the steps before.

    They tell which stages of a stale scan still hold. Nipype's own hashes would last only as long
    as a work folder, and these are kept with the results.
    """
    found: dict[str, str] = {}

    def content(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(content, value))
        if isinstance(value, Path):
            return checksums.get(value) or input_state.checksum(value)
        if isinstance(value, Acquisition):
            return value.sidecar_fields(as_stored=True)
        return asdict(value) if isinstance(value, Dose) else value

    for step in steps:
        inputs = {name: content(value) for name, value in step.values.items()}
        inputs |= {name: [found[source], output] for name, (source, output) in step.links.items()}
        found[step.name] = input_state.digest({"version": version, "inputs": inputs})
    return {step.name: found[step.name] for step in steps if step.published}


def _still_needed(steps: list[Step], unfinished: set[str]) -> list[Step]:
    """The unfinished steps, and the unpublished ones that serve them. Their files must be there."""
    helpers, needed = {step.name for step in steps if not step.published}, set(unfinished)
    for step in reversed(steps):
        if step.name in needed:
            needed |= helpers & {link.step for link in step.links.values()}
            for path in (path for paths in step.files.values() for path in paths):
                _require(path)
    return [step for step in steps if step.name in needed]


def _require(path: Path) -> None:
    try:
        require_file(path)
    except MissingInputError as error:
        if not is_t1w(path):
            raise
        mend = "To replace the earlier results by those of the PET alone, give --anatomy pet."
        raise MissingInputError(path, error.cause, mend) from error
