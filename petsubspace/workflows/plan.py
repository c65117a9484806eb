"""Sorting the selected scans into those to run, those already done and those refused."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import petsubspace
from petsubspace.dataset import files
from petsubspace.dataset.blood.survey import BloodSurvey
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.scan import Scan, prepare_scan
from petsubspace.dataset.sidecar.dose import describe_clock
from petsubspace.dataset.stored_input_model import protocol_of, require_use_for
from petsubspace.dataset.text import require_file
from petsubspace.dataset.user_tables import read_user_tables
from petsubspace.dataset.voxel_data import memory_needed, require_memory
from petsubspace.dataset.writing import input_state, record
from petsubspace.errors import BadInputError
from petsubspace.settings import Settings
from petsubspace.workflows.step import Step, fingerprints
from petsubspace.workflows.wiring.scan_steps import scan_steps

_DECISIVE = ("Fingerprint", *input_state.DECISIVE)  # a record that has these right is current


@dataclass(frozen=True, eq=False)
class Job:
    """What is left to do for one scan."""

    name: ScanName
    steps: list[Step]  # those to run, in order
    fingerprints: dict[str, str]  # of every stage that is published, in order
    kept: dict[str, dict[str, Any]]  # the manifests of the finished stages
    header: dict[str, Any]  # for the record
    earlier_files: frozenset[str]
    new_inputs: bool
    memory: float  # bytes
    from_images: bool

    @property
    def digest(self) -> str:
        """Of the inputs' content. Nipype's cache knows a file only by its size and time."""
        content = files.json_text({key: self.header[key] for key in input_state.DECISIVE})
        return hashlib.sha256(content.encode(errors="replace")).hexdigest()


@dataclass
class Plan:
    pending: list[Job] = field(default_factory=list)
    finished: list[ScanName] = field(default_factory=list)
    refused: dict[ScanName, BadInputError] = field(default_factory=dict)
    used: set[Path] = field(default_factory=set)  # every input of a scan that was not refused


def make_plan(scans: dict[ScanName, list[Path]], settings: Settings) -> Plan:
    """Check each scan, which is given with the raw image or sidecar of each of its runs."""
    plan, tables, protocols = Plan(), read_user_tables(settings), []
    survey = BloodSurvey(settings, tables.samples)
    for name, runs in sorted(scans.items()):
        try:
            earlier = record.read_record(record.record_path(settings.output_dir, name))
            scan = prepare_scan(name, runs, settings, tables, earlier, survey)
            _add(plan, scan, earlier, settings)
        except BadInputError as error:
            plan.refused[name] = error
        else:
            protocols.append(protocol_of(scan.acquisition))
    if (model := settings.analysis.input_model) and protocols:
        require_use_for(model, protocols)
    return plan


def _add(plan: Plan, scan: Scan, earlier: dict[str, Any], settings: Settings) -> None:
    name, output = scan.name, settings.output_dir
    plan.used.update(scan.files.values())
    memory = memory_needed(scan.grid, len(scan.acquisition.timing), len(scan.data.files))
    if not earlier.get("Stages"):  # refuse a scan that is too large before it is read for a sum
        require_memory(scan.source, memory, settings.execution.mem)
    state = input_state.input_state(list(scan.data.runs), scan.files.values(), settings, earlier)
    known = {path: state["Inputs"][uri] for uri, path in scan.files.items()}
    steps = scan_steps(scan, settings.analysis)
    prints = fingerprints(steps, lambda path: known.get(path) or input_state.checksum(path))
    prints = {step.name: prints[step.name] for step in steps if step.published}
    whole = record.whole_stages(output, earlier)
    kept = {n: whole[n] for n in prints if whole.get(n, {}).get("Fingerprint") == prints[n]}
    header = _header(scan, settings, state, prints)
    decisive: tuple[str, ...] = _DECISIVE
    if scan.blood and not all(table.exists() for table in scan.blood.tables):
        # Blood that was dropped cannot be surveyed, which alters fingerprints but no result.
        decisive = ("Version", "Settings", *input_state.DECISIVE)
        intact = whole.keys() & prints.keys()
    else:
        intact = set(kept)
    unchanged = all(earlier.get(key) == header[key] for key in decisive)
    if earlier.get("Status") == "complete" and unchanged and len(intact) == len(prints):
        if not state.items() <= earlier.items():  # or files that were copied are read on every run
            files.write_json(record.record_path(output, name), earlier | state)
        plan.finished.append(name)
        return
    steps = _still_needed(steps, prints.keys() - kept.keys())
    require_memory(scan.source, memory, settings.execution.mem)
    before = frozenset(earlier.get("Files", ()))
    new, images = earlier.get("Inputs") != state["Inputs"], scan.grid is not None
    plan.pending.append(Job(name, steps, prints, kept, header, before, new, memory, images))


def _still_needed(steps: list[Step], unfinished: set[str]) -> list[Step]:
    """The unfinished steps, and the unpublished ones that serve them. Their files must be there."""
    helpers, needed = {step.name for step in steps if not step.published}, set(unfinished)
    for step in reversed(steps):
        if step.name in needed:
            needed |= helpers & {link.step for link in step.links.values()}
            for value in step.values.values():
                for item in value if isinstance(value, list) else [value]:
                    if isinstance(item, Path):
                        require_file(item)
    return [step for step in steps if step.name in needed]


def _header(
    scan: Scan, settings: Settings, state: dict[str, Any], prints: dict[str, str]
) -> dict[str, Any]:
    options = asdict(settings.analysis)
    sentences = {
        "Notes": list(scan.notes),
        "Omissions": list(scan.omissions),
        "Clock": describe_clock(scan.acquisition, scan.dose),
    }
    whole = files.json_text(prints | sentences).encode(errors="replace")
    return files.plain(
        {
            "Version": petsubspace.__version__,
            "Settings": {k: v.name if isinstance(v, Path) else v for k, v in options.items()},
            **state,
            "Fingerprint": hashlib.sha256(whole).hexdigest(),
            **sentences,
        }
    )
