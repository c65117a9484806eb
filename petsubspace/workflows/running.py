"""Running the scans' graphs: side by side on this machine, or through a scheduler."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeAlias

from nipype.pipeline import plugins
from nipype.pipeline.engine import Node, Workflow

from petsubspace.errors import UsageError
from petsubspace.interfaces.failure import Failure
from petsubspace.settings import Execution, Settings
from petsubspace.workflows.plan import Job
from petsubspace.workflows.scan_workflow import LAST_NODE, init_job_wf

# Each job that ended, with its failure if it failed.
Outcomes: TypeAlias = Generator[tuple[Job, Failure | None], None, None]

_MOST_USEFUL_THREADS = 8
_POLL_SECONDS = 0.25  # between looks for the workers' log lines
logger = logging.getLogger("petsubspace")


def run_locally(jobs: list[Job], settings: Settings, graph_dir: Path) -> Outcomes:
    """Run each job as one graph in a worker process. Closing this stops the workers.

    Nipype's MultiProc, which a plugin file can ask for, waits for ever for a killed worker.
    """
    execution = settings.execution
    threads = execution.omp_nthreads or min(execution.nprocs // len(jobs), _MOST_USEFUL_THREADS)
    threads = max(threads, 1)
    workers = min(max(execution.nprocs // threads, 1), len(jobs))
    waiting = deque(jobs)
    running: dict[Future[Failure | None], Job] = {}
    pool = _Pool(workers)
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                taken = sum(job.memory for job in running.values())
                if running and taken + waiting[0].memory > execution.mem:
                    break
                job = waiting.popleft()
                running[pool.executor.submit(_run, job, settings, graph_dir, threads)] = job
            ended = wait(running, _POLL_SECONDS, "FIRST_COMPLETED").done
            if any(future.exception() for future in ended):  # one death ends the whole pool
                ended = wait(running).done
                pool.close()
                pool = _Pool(workers)
            pool.pass_on_logs()
            for future in ended:
                error = future.exception()
                crash = Failure.of(error) if error else future.result()
                yield running.pop(future), crash
    finally:
        pool.close()


class _Pool:
    """Workers that log through this process, and live only while it holds their lifeline.

    An orphan would go on writing while the next run redoes its scan.
    """

    def __init__(self, workers: int) -> None:
        # Forked workers share the libraries that are already loaded.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._logs = context.SimpleQueue()
        self._far_end, self._lifeline = context.Pipe(duplex=False)
        start = (self._far_end, self._lifeline, self._logs, logger.level)
        self.executor = ProcessPoolExecutor(workers, context, _start_worker, start)

    def pass_on_logs(self) -> None:
        while not self._logs.empty():
            logger.handle(self._logs.get())

    def close(self) -> None:
        self._lifeline.close()
        self.executor.shutdown(cancel_futures=True)
        self._far_end.close()


class _ToParent(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        self.queue.put(record)  # type: ignore[attr-defined]


def _start_worker(far_end: Connection, lifeline: Connection, logs: Any, level: int) -> None:
    gc.freeze()  # or its collections would copy the pages that it shares with the main process
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    logger.handlers, logger.propagate = [_ToParent(logs)], False
    logger.setLevel(level)
    lifeline.close()

    def exit_when_cut() -> None:
        far_end.poll(None)
        os._exit(1)

    threading.Thread(target=exit_when_cut, daemon=True).start()


def _run(job: Job, settings: Settings, graph_dir: Path, threads: int) -> Failure | None:
    """Run a job's nodes in turn, in this process. Returns the failure of one that failed."""

    def status(node: Node, state: str) -> None:
        if state == "start":
            gc.collect(1)  # collections are rare, and the last stage's garbage may hold a series
            _announce(job, node)

    workflow = init_job_wf(job, settings.output_dir, graph_dir, threads)
    _configure(workflow, graph_dir, settings.execution.verbosity)
    try:
        workflow.run("Linear", {"status_callback": status})
    except Exception as error:
        return Failure.recorded_in(graph_dir / workflow.name) or Failure.of(error)
    return None


def run_on_cluster(jobs: list[Job], settings: Settings, graph_dir: Path) -> Outcomes:
    """Let one of Nipype's plugins submit each stage of each job."""
    execution = settings.execution
    graph, by_name = Workflow(graph_dir.name), {}
    ended: dict[Job, Failure | None] = {}
    _configure(graph, graph_dir.parent, execution.verbosity)
    graph.config["execution"]["stop_on_first_crash"] = str(execution.stop_on_first_crash)
    for job in jobs:
        workflow = init_job_wf(job, settings.output_dir, graph_dir, execution.omp_nthreads or 1)
        by_name[workflow.name] = job
        graph.add_nodes([workflow])

    def status(node: Node, state: str) -> None:
        job = by_name[node.fullname.split(".")[1]]
        if state == "start":
            _announce(job, node)
        elif state == "exception":
            # A job that the scheduler ended has had no chance to say why.
            killed = Failure(MemoryError(), f"Nipype's report on {node} is in {graph_dir}.")
            ended[job] = Failure.recorded_in(Path(node.output_dir()).parent) or killed
        elif node.name == LAST_NODE:
            ended[job] = None

    arguments = {**execution.plugin_args, "status_callback": status}
    try:
        graph.run(plugin_class(execution)(plugin_args=arguments))
    except RuntimeError:
        if not any(ended.values()):
            raise
    yield from ended.items()


def plugin_class(execution: Execution) -> type[plugins.base.DistributedPluginBase]:
    found = getattr(plugins, f"{execution.plugin}Plugin", None)
    if found is None or not issubclass(found, plugins.base.DistributedPluginBase):
        raise UsageError(
            f"--use-plugin: {execution.plugin} is not a Nipype plugin that reports on its jobs. "
            "Use MultiProc, SLURM, SGE, PBS, LSF, Condor or OAR."
        )
    return found


def _configure(workflow: Workflow, work_dir: Path, verbosity: int) -> None:
    """Keep a graph's files in the work folder, and Nipype quiet."""
    for name in ("nipype", "nipype.workflow", "nipype.interface", "nipype.utils"):
        logging.getLogger(name).setLevel("INFO" if verbosity > 1 else "CRITICAL")
    workflow.base_dir = str(work_dir)
    workflow.config["execution"] = {
        "create_report": "false",
        "remove_unnecessary_outputs": "false",
        "poll_sleep_duration": "0.5",
        "check_version": "false",
        "stop_on_first_crash": "true",
        "crashfile_format": "txt",
        "crashdump_dir": str(work_dir / workflow.name),
    }


def _announce(job: Job, node: Node) -> None:
    """Say what a node is about to do. Quick ones show on a terminal, but would clutter a log."""
    level = logging.INFO if job.slow else logging.DEBUG
    logger.log(level, "%s: %s", job.name, node.interface.activity, extra={"activity": True})
