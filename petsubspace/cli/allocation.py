"""The CPUs and memory that this job was given, which may be far less than the machine has."""

import os
import resource
from collections.abc import Mapping
from pathlib import Path

import joblib
import psutil


def allocated_cpus(environment: Mapping[str, str] = os.environ) -> int:
    cpus = joblib.cpu_count()  # heeds CPU affinity and cgroup quotas
    slurm = environment.get("SLURM_CPUS_PER_TASK") or environment.get("SLURM_CPUS_ON_NODE", "")
    return min(cpus, int(slurm)) if slurm.isdecimal() else cpus


def allocated_memory(environment: Mapping[str, str] = os.environ, root: Path = Path("/")) -> float:
    """Bytes: the least of the machine's memory and the limits of cgroups, SLURM and ulimit."""
    limits = [psutil.virtual_memory().total, *_cgroup_limits(root)]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for name, times in (("NODE", 1), ("CPU", allocated_cpus(environment))):
        megabytes = environment.get(f"SLURM_MEM_PER_{name}", "")
        limits.append(int(megabytes) * 2**20 * times if megabytes.isdecimal() else 0)
    return float(min(limit for limit in limits if limit > 0))


def _cgroup_limits(root: Path) -> list[int]:
    """Those of this process's memory cgroup and of all above it, in version 1 or 2."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    texts = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(name.lstrip("/"))
            paths = [mount / controllers / folder / file for folder in (group, *group.parents)]
            texts += [path.read_text().strip() for path in paths if os.access(path, os.R_OK)]
    return [int(text) for text in texts if text.isdecimal()]
