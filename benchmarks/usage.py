"""Run the app as a user would, and measure what all its processes use."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

APP = [sys.executable, str(Path(__file__).parents[1] / "run.py")]


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    memory: float  # the peak of the summed resident sizes, in bytes


def run_app(*arguments: object, environment: Mapping[str, str] | None = None) -> Usage:
    """Every worker is a child that the app waits for, so the kernel's account includes it."""
    begun, peak = time.perf_counter(), 0
    app = subprocess.Popen(
        [*APP, *map(str, arguments)],
        env=os.environ | dict(environment or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    process = psutil.Process(app.pid)
    while not (ended := os.wait4(app.pid, os.WNOHANG))[0]:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    app.returncode = os.waitstatus_to_exitcode(ended[1])
    if app.returncode:
        raise subprocess.CalledProcessError(app.returncode, app.args)
    return Usage(time.perf_counter() - begun, ended[2].ru_utime + ended[2].ru_stime, peak)
