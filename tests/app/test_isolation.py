"""What Apptainer and clusters impose."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from nipype.pipeline.plugins import SLURMPlugin

import petsubspace
from petsubspace.cli.environment import allocated_cpus, allocated_memory
from petsubspace.errors import UsageError
from petsubspace.workflows.running import plugin_class
from studies import COMMAND, Study, read_json, require_program

NO_SUCH_USER = 54321
GIGABYTE = 2**30


@pytest.fixture
def shared_folder():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def as_a_stranger():
    """The start of a command that runs as a user who can write nothing of ours."""
    if os.geteuid():
        return []
    # It may still read, since the interpreter may live in root's home.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    user = [f"--reuid={NO_SUCH_USER}", f"--regid={NO_SUCH_USER}", "--clear-groups"]
    return [require_program("setpriv"), *user, *reading]


def test_both_levels_need_no_home_no_network_and_no_writable_install(shared_folder):
    study, install = Study(shared_folder), shared_folder / "install"
    study.add_image()
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(petsubspace.__file__).parent, install / "petsubspace", ignore=ignored)
    shutil.copy(COMMAND[1], install)
    for path in (install, *install.rglob("*"), *study.bids.rglob("*")):
        path.chmod(0o555)
    work, trace = shared_folder / "work", shared_folder / "trace"
    for folder in (study.out, work):
        folder.mkdir()
        folder.chmod(0o777)
    tracer = [require_program("strace"), "-f", "-A", "-y", "--seccomp-bpf", "-o", trace]
    tracer += ["-e", "trace=socket,connect,openat,mkdir,mkdirat"]
    for level in ("participant", "group"):
        app = [sys.executable, "-B", install / "run.py", *study.arguments("-w", work, level=level)]
        run = subprocess.run(
            [*tracer, *as_a_stranger(), *app], env={}, cwd=install, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        assert "Warning" not in run.stderr
    findings = read_json(study.out / "sub-01/log/sub-01_validator.json")["Findings"]
    assert "TOO_FEW_AUTHORS" in {finding["code"] for finding in findings}

    calls = trace.read_text()
    assert "bids-validator.js" in calls
    assert not re.findall(r".*connect\(.*AF_INET.*", calls)
    written = re.findall(r"openat\(.*O_(?:WRONLY|RDWR).*= \d+<([^>]+)>", calls)
    written += re.findall(r'mkdir\("(/[^"]+)".*= 0', calls)
    allowed = (str(study.out), str(work), "/dev/")  # /dev/shm holds the process pool's locks
    assert len(written) > 50
    assert [path for path in written if not path.startswith(allowed)] == []


def test_slurms_allocation_limits_cpus_and_memory():
    job = {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_CPU": "512"}
    assert (allocated_cpus(job), allocated_memory(job)) == (1, GIGABYTE / 2)
    assert allocated_memory({"SLURM_MEM_PER_NODE": "1024"}) == GIGABYTE
    assert allocated_memory({"SLURM_MEM_PER_NODE": "0"}) == allocated_memory({})


@pytest.mark.parametrize(
    ("line", "limit"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/memory.limit_in_bytes")],
)
def test_a_cgroup_above_the_process_limits_memory(tmp_path, line, limit):
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{limit}": str(GIGABYTE)}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text + "\n")
    assert allocated_memory({}, tmp_path) == GIGABYTE


def test_no_flag_takes_more_than_the_allocation(study, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1024")
    execution = study.settings("--nprocs", "8", "--omp-nthreads", "4", "--mem", "64G").execution
    assert (execution.nprocs, execution.omp_nthreads, execution.mem) == (1, 1, GIGABYTE)


def test_affinity_limits_cpus():
    script = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from petsubspace.cli.environment import allocated_cpus; print(allocated_cpus())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"1\n"


@pytest.mark.parametrize("loaded", ["", "import numpy"])
def test_libraries_run_on_one_thread_whatever_the_caller_has_set(study, loaded):
    script = f"""{loaded}
from petsubspace.cli import demo, main
def show(settings):
    import scipy.linalg, threadpoolctl
    print({{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}})
main._run = show
main.main({study.arguments()})
"""
    greedy = os.environ | {"OMP_NUM_THREADS": "8", "OPENBLAS_NUM_THREADS": "8"}
    assert subprocess.check_output([sys.executable, "-c", script], env=greedy) == b"{1}\n"


def test_a_plugin_file_reaches_nipypes_plugin(study):
    path = Path(COMMAND[1]).parent / "scripts/slurm_plugin.yml"
    execution = study.settings("--use-plugin", path, "-w", study.root / "work").execution
    plugin = plugin_class(execution)(plugin_args=dict(execution.plugin_args))
    assert isinstance(plugin, SLURMPlugin)
    assert plugin.max_jobs == 50
    with pytest.raises(UsageError, match="--work-dir"):
        study.settings("--use-plugin", path)
    with pytest.raises(UsageError, match="SLURMGraph"):
        plugin_class(replace(execution, plugin="SLURMGraph"))
