"""From parsed arguments to checked settings."""

import argparse
import logging
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from petsubspace.cli.environment import allocated_cpus, allocated_memory
from petsubspace.dataset.files import read_json, read_text
from petsubspace.dataset.names import ANATOMY_ENTITIES, PET_ENTITIES
from petsubspace.errors import (
    BadInputError,
    MissingInputError,
    OutputError,
    UsageError,
)
from petsubspace.options import Options
from petsubspace.settings import Analysis, Execution, Filter, Group, Inputs, Selection, Settings

_FILTER_SECTIONS = {"pet": PET_ENTITIES, "t1w": ANATOMY_ENTITIES}
# PETPrep's filter files often repeat what the section's name already says.
_IMPLIED = {
    "pet": {"datatype": "pet", "suffix": "pet"},
    "t1w": {"datatype": "anat", "suffix": "T1w"},
}
logger = logging.getLogger(__name__)


def make_settings(arguments: argparse.Namespace) -> Settings:
    """Read and check every option. Raises AppError."""
    inputs = Inputs(**_given(Inputs, arguments))
    settings = Settings(
        bids_dir=arguments.bids_dir.resolve(),
        output_dir=arguments.output_dir.resolve(),
        level=arguments.analysis_level,
        derivatives=_derivatives(inputs.derivatives),
        selection=_selection(inputs),
        analysis=Analysis(**_given(Analysis, arguments)),
        group=Group(**_given(Group, arguments)),
        execution=_execution(arguments),
    )
    _protect_inputs(settings)
    return settings


def _given(options: type[Options], arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in options.declared()}


def _derivatives(entries: tuple[str, ...]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for entry in entries:
        named = None if Path(entry).is_dir() else re.fullmatch(r"([^=/]+)=(.+)", entry)
        path = Path(named[2] if named else entry).expanduser().resolve()
        name = re.sub(r"[^\w.+-]", "_", named[1] if named else path.name)
        if name == "raw" or found.get(name, path) != path:
            raise UsageError(f"--derivatives: the name {name!r} is taken. Write OTHER={path}.")
        if path not in found.values():
            found[name] = path
    return found


def _selection(inputs: Inputs) -> Selection:
    # The label options are declared in the order of the entities.
    given = (labels for name, labels in vars(inputs).items() if name.endswith("_label"))
    labels = {entity: own for entity, own in zip(PET_ENTITIES, given, strict=True) if own}
    if (path := inputs.bids_filter_file) is None:
        return Selection(labels)
    try:
        content = read_json(path)
    except MissingInputError:
        raise
    except BadInputError as error:
        raise UsageError(str(error)) from error
    if unknown := content.keys() - _FILTER_SECTIONS.keys():
        raise UsageError(f"{path}: unknown key {', '.join(sorted(unknown))}. Use pet or t1w.")
    return Selection(labels, *(_filter(content, section, path) for section in _FILTER_SECTIONS))


def _filter(content: dict[str, Any], section: str, path: Path) -> Filter:
    entities, stated = _FILTER_SECTIONS[section], content.get(section, {})
    if not isinstance(stated, dict):
        raise UsageError(f'{path}: "{section}" must hold entities and their labels, in braces.')
    found = {}
    for entity, value in stated.items():
        labels = value if isinstance(value, list) else [value]
        if labels == [_IMPLIED[section].get(entity, "")]:
            continue
        if entity not in entities:
            raise UsageError(
                f'{path}: unknown key {entity} under "{section}". Use {", ".join(entities)}.'
            )
        prefix = f"{entities[entity]}-"
        found[entity] = tuple(None if x is None else str(x).removeprefix(prefix) for x in labels)
    return found


def _execution(arguments: argparse.Namespace) -> Execution:
    asked = Execution(**_given(Execution, arguments), verbosity=arguments.verbose)
    plugin, plugin_args = _plugin(asked.use_plugin)
    nprocs, threads, memory = asked.nprocs, asked.omp_nthreads, asked.mem
    if plugin in (None, "MultiProc", "Linear"):
        nprocs = 1 if plugin == "Linear" else nprocs or plugin_args.get("n_procs", 0)
        plugin, cpus = None if plugin == "Linear" else plugin, allocated_cpus()
        if max(nprocs, threads or 0) > cpus:
            logger.warning("This job has %d CPU(s), so no more are used.", cpus)
        nprocs = min(nprocs or cpus, cpus)
        threads = threads and min(threads, nprocs)
        memory = memory or plugin_args.get("memory_gb", float("inf")) * 2**30
        memory = min(memory, allocated_memory())
        # MultiProc would take the whole machine's, and not the job's.
        plugin_args |= {"n_procs": nprocs, "memory_gb": memory / 2**30}
    elif arguments.work_dir is None:
        raise UsageError(f"The {plugin} plugin needs --work-dir on storage that all nodes share.")
    return replace(
        asked,
        nprocs=nprocs or 1,
        omp_nthreads=threads,
        mem=memory or sys.float_info.max,
        work_dir=asked.work_dir and asked.work_dir.resolve(),
        plugin=plugin,
        plugin_args=plugin_args,
    )


def _plugin(path: Path | None) -> tuple[str | None, dict[str, Any]]:
    if path is None:
        return None, {}
    try:
        content = yaml.safe_load(read_text(path))
        return str(content["plugin"]), dict(content.get("plugin_args") or {})
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: must be YAML with plugin and, if any, plugin_args.") from error


def _protect_inputs(settings: Settings) -> None:
    output, work = settings.output_dir, settings.execution.work_dir
    for root in settings.datasets.values():
        if output.is_relative_to(root) and root / "derivatives" not in output.parents:
            raise OutputError(
                f"The output folder {output} is, or lies in, the input {root}. "
                f"Choose one elsewhere, or {settings.bids_dir / 'derivatives/petsubspace'}."
            )
        inside = work is not None and work.is_relative_to(root)
        if inside and not (work and output.is_relative_to(root) and work.is_relative_to(output)):
            raise OutputError(f"The work folder {work} lies in the input {root}. Choose another.")
