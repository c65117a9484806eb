"""Running scans through one of Nipype's scheduler plugins, with each stage as a job."""

import shutil
from collections.abc import Generator
from pathlib import Path

from nipype.pipeline import plugins
from nipype.pipeline.engine import Node, Workflow
from nipype.pipeline.plugins.base import DistributedPluginBase

from petsubspace.errors import UsageError
from petsubspace.interfaces.failure import Failure
from petsubspace.settings import Execution, Settings
from petsubspace.workflows.plan import Job
from petsubspace.workflows.scan_workflow import LAST_NODE, announce, configure, init_job_wf


def run_on_cluster(
    jobs: list[Job], settings: Settings, graph_dir: Path
) -> Generator[tuple[Job, Failure | None], None, None]:
    """Each job that ended, with its failure if it failed."""
    execution = settings.execution
    graph, by_name, done = Workflow(graph_dir.name), {}, []
    configure(graph, graph_dir.parent, execution.verbosity)
    graph.config["execution"]["stop_on_first_crash"] = str(execution.stop_on_first_crash)
    for job in jobs:
        workflow = init_job_wf(job, settings.output_dir, graph_dir, execution.omp_nthreads or 1)
        crashes = graph_dir / workflow.name / "crashes"
        shutil.rmtree(crashes, ignore_errors=True)
        for name in workflow.list_node_names():
            workflow.get_node(name).config = {"execution": {"crashdump_dir": str(crashes)}}
        by_name[workflow.name] = job
        graph.add_nodes([workflow])

    def status(node: Node, state: str) -> None:
        job = by_name[node.fullname.split(".")[1]]
        if state == "start":
            announce(job, node)
        elif state == "end" and node.name == LAST_NODE:
            done.append(job)

    def crash_of(name: str) -> Failure | None:
        for crash in (graph_dir / name).glob("crashes/*.txt"):
            # A job that the scheduler ended has had no chance to say why.
            return Failure.recorded_in(graph_dir / name) or Failure("memory", [], crash.read_text())
        return None

    arguments = {**execution.plugin_args, "status_callback": status}
    try:
        graph.run(plugin_class(execution)(plugin_args=arguments))
    except RuntimeError:
        if not any(map(crash_of, by_name)):
            raise
    for name, job in by_name.items():
        if (crash := crash_of(name)) or job in done:
            yield job, crash


def plugin_class(execution: Execution) -> type[DistributedPluginBase]:
    found = getattr(plugins, f"{execution.plugin}Plugin", None)
    if found is None or not issubclass(found, DistributedPluginBase):
        raise UsageError(
            f"--use-plugin: {execution.plugin} is not a Nipype plugin that reports on its jobs. "
            "Use MultiProc, SLURM, SGE, PBS, LSF, Condor or OAR."
        )
    return found
