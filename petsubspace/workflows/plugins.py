"""Nipype's execution plugins, made to report each failure and to survive a killed worker."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from traceback import format_exception
from typing import Any

from nipype.pipeline import plugins
from nipype.pipeline.engine import Node
from nipype.pipeline.plugins.base import DistributedPluginBase, PluginBase

from petsubspace.errors import UsageError

CrashHandler = Callable[[Node, str], None]  # receives the node and its traceback


class LocalPlugin(plugins.MultiProcPlugin):
    """MultiProc, which as it stands waits for ever for a worker that was killed."""

    def __init__(self, plugin_args: dict[str, Any]) -> None:
        super().__init__(plugin_args)
        self._renew_pool()

    def stop(self) -> None:
        self.pool.shutdown(wait=False, cancel_futures=True)
        for worker in multiprocessing.active_children():
            worker.kill()
            worker.join()

    def _renew_pool(self) -> None:
        self.pool.shutdown()
        # Forked workers share the libraries that are already loaded.
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        workers = min(self.processors, self.plugin_args.get("most_workers", self.processors))
        self.pool: ProcessPoolExecutor = ProcessPoolExecutor(workers, context, _start_worker)

    def _submit_job(self, node: Node, updatehash: bool = False) -> int:
        try:
            return super()._submit_job(node, updatehash)
        except BrokenProcessPool:
            self._renew_pool()
            return super()._submit_job(node, updatehash)

    def _async_callback(self, args: Any) -> None:
        """Results are read from their futures instead."""

    def _get_result(self, taskid: int) -> dict[str, Any] | None:
        future = self._task_obj[taskid]
        if not future.done():
            return None
        if error := future.exception():
            return {"result": None, "traceback": format_exception(error)}
        return future.result()

    def _sort_jobs(self, jobids: Any, scheduler: str | None = None) -> list[int]:
        """Finish one scan before starting the next, so that work files do not pile up."""
        return sorted(jobids, key=lambda job: self.procs[job].fullname)


def make_plugin(name: str, arguments: dict[str, Any], on_crash: CrashHandler) -> PluginBase:
    base: Any = LocalPlugin if name == "MultiProc" else getattr(plugins, f"{name}Plugin", None)
    if base is None or not issubclass(base, DistributedPluginBase):
        raise UsageError(
            f"--use-plugin: {name} is not a Nipype plugin that reports on its jobs. "
            "Use MultiProc, SLURM, SGE, PBS, LSF, Condor or OAR."
        )

    class ReportingPlugin(base):
        def _report_crash(self, node: Node, result: dict[str, Any]) -> str:
            on_crash(node, "".join(result["traceback"]))
            return ""

    return ReportingPlugin(plugin_args=arguments)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process stops its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """An orphan would go on writing while the next run redoes its scan."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
