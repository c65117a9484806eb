"""The Nipype workflow of one scan: the whole of it, or what is left to do for the output folder."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from nipype.interfaces.base import DynamicTraitedSpec, traits
from nipype.interfaces.utility import IdentityInterface
from nipype.pipeline.engine import Node, Workflow

from petsubspace.dataset.files import read_json
from petsubspace.dataset.results import Result
from petsubspace.dataset.scan import find_scan
from petsubspace.dataset.writing import record
from petsubspace.dataset.writing.input_state import digest
from petsubspace.dataset.writing.writer import Writer
from petsubspace.group.verdict import judge
from petsubspace.interfaces.base import Stage, StageInputs
from petsubspace.interfaces.failure import FILE
from petsubspace.settings import Analysis
from petsubspace.workflows.plan import Job
from petsubspace.workflows.stages import Step, scan_steps

LAST_NODE = "publish"


def init_scan_wf(
    bids_dir: str | PathLike[str],
    scan: str,
    *derivatives: str | PathLike[str],
    name: str = "scan_wf",
    threads: int = 1,
    **options: Any,
) -> Workflow:
    """The app's whole analysis of one scan, to run alone or within another workflow.

    Its ``inputnode`` holds the files that the stages read, and its ``outputnode`` all that they
    make. A field is named by its stage and that stage's own name for it, as in ``motion_runs`` and
    ``models_tables``. The inputs begin as the dataset's files. Results stay in the work folder.

    Args:
        bids_dir: The raw dataset.
        scan: Its entities, such as ``sub-01_ses-test``. Without ``run``, its runs are combined.
        *derivatives: Datasets with labels, curves or processed blood.
        name: The workflow's.
        threads: For motion correction.
        **options: Fields of `settings.Analysis`, which are named as the command's options are.
            Times are in seconds.

    Raises:
        AppError: For options or files that the command would refuse. It names the cause.
    """
    analysis = Analysis(**options)
    steps = scan_steps(find_scan(bids_dir, scan, derivatives, analysis), analysis)
    workflow = _connect(steps, name, {}, threads=threads)
    read = [(step, key) for step in steps for key in step.files]
    made = [
        (step, key) for step in steps if step.published for key in step.stage.output_spec().get()
    ]
    inputnode, outputnode = (
        Node(IdentityInterface([f"{step.name}_{key}" for step, key in fields], False), end)
        for fields, end in ((read, "inputnode"), (made, "outputnode"))
    )
    for step, key in read:
        inputnode.set_input(f"{step.name}_{key}", step.values[key])
        workflow.connect(inputnode, f"{step.name}_{key}", workflow.get_node(step.name), key)
    for step, key in made:
        workflow.connect(workflow.get_node(step.name), key, outputnode, f"{step.name}_{key}")
    return workflow


def init_job_wf(job: Job, output_dir: Path, work_dir: Path, threads: int = 1) -> Workflow:
    """The stages that are left to run, and a last node that publishes their files together.

    A stage that is already finished has no node: its files are read from the output folder.
    What a subject's scans share lies beside their graphs in ``work_dir``.
    """

    def located(names: str | list[str]) -> Any:
        return output_dir / names if isinstance(names, str) else list(map(located, names))

    finished = {
        stage: {name: located(own) for name, own in job.earlier["Stages"][stage]["Outputs"].items()}
        for stage in job.kept
    }
    # Nipype's cache knows a file only by its size and time, so the name tells of their content.
    content = digest({key: job.header[key] for key in ("Version", "Inputs", "OptionFiles")})
    name = f"{work_name(job.name.stem, output_dir)}_{content[:8]}"
    for earlier in (work_dir / name).glob(f"*/{FILE}"):  # or it would be taken for this run's
        earlier.unlink()
    shared = work_dir / work_name(job.name.subject, output_dir)
    workflow = _connect(job.steps, name, finished, job.memory, threads=threads, shared=shared)
    # Nipype cannot see whether the output folder still holds the files, so this always runs.
    last = Node(Publish(job=job, output_dir=output_dir), LAST_NODE, overwrite=True)
    workflow.add_nodes([last])
    for step in (step for step in job.steps if step.published):
        workflow.connect(workflow.get_node(step.name), "manifest", last, step.name)
    return workflow


class Publish(Stage):
    """Replace a scan's earlier files by those of the stages that ran, and record its verdicts.

    Either all of the files take their places, or none does.
    """

    activity = "writing the results"

    class input_spec(DynamicTraitedSpec, StageInputs):
        """Each stage that ran also connects its manifest, to an input of its own name."""

        job = traits.Instance(Job, mandatory=True, nohash=True)
        output_dir = traits.Instance(Path, mandatory=True, nohash=True)

    def compute(self, writer: Writer) -> dict[str, Any]:
        job, output = self.inputs.job, self.inputs.output_dir
        stages: dict[str, Any] = {}
        staged: dict[str, Path] = {}
        for name, fingerprint in job.fingerprints.items():
            if name in job.kept:
                stages[name] = job.earlier["Stages"][name]
                continue
            manifest = Path(getattr(self.inputs, name))
            stages[name] = {"Fingerprint": fingerprint} | read_json(manifest)
            staged |= {f: manifest.parent / "derivatives" / f for f in stages[name]["Files"]}
        content = job.header | {"Stages": stages}
        findings = (f for part in (content, *stages.values()) for f in record.findings_of(part))
        content["Findings"] = list(map(asdict, dict.fromkeys(findings)))
        methods = (sentence for stage in stages.values() for sentence in stage["Methods"])
        content["Methods"] = list(dict.fromkeys(methods))
        kept = [output / f for name in job.kept for f in stages[name]["Files"]]
        result = Result(job.name, content, "complete", (*kept, *staged.values()))
        content["Outcomes"] = judge(result)
        record.publish(output, record.record_path(output, job.name), staged, content, job.kept)
        record.supersede_runs(output, job.name, content["Runs"])
        return {}


def work_name(name: str, output_dir: Path) -> str:
    """How a scan's or a subject's folders begin. Other output folders may share the work folder."""
    owner = digest({"results": output_dir / name})
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', name)}_{owner[:8]}"


def _connect(
    steps: Sequence[Step],
    name: str,
    finished: Mapping[str, Mapping[str, Any]],
    memory: float = 2**30,
    **running: Any,
) -> Workflow:
    """A node for each step. ``finished`` holds the outputs of earlier stages that need none.

    The ``running`` inputs change no result, and go to each stage that has them.
    """
    workflow = Workflow(name)
    for step in steps:
        own = {k: v for k, v in running.items() if k in step.stage.input_spec.class_traits()}
        stage = step.stage(**step.values, **own)
        node = Node(stage, step.name, mem_gb=memory / 2**30, n_procs=own.get("threads", 1))
        workflow.add_nodes([node])
        for field, (source, output) in step.links.items():
            if source not in finished:
                workflow.connect(workflow.get_node(source), output, node, field)
            elif output in finished[source]:
                node.set_input(field, finished[source][output])
    return workflow
