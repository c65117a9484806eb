"""What libraries read from the environment as they are imported, and the job's allocation."""

import gc
import os
import resource
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

import petsubspace

_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA")
# At Python's own 700, a sixth of the time of the imports goes into looking for garbage among them.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def bounded() -> Iterator[None]:
    """Keep libraries in bounds, even those that a caller has loaded, and then undo that."""
    before, thresholds = dict(os.environ), gc.get_threshold()
    keep_libraries_in_bounds()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        with threadpool_limits(1):
            yield
    finally:
        gc.set_threshold(*thresholds)
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def keep_libraries_in_bounds() -> None:
    """No usage reports, and no hidden threads: ours are counted, and sum in a fixed order."""
    os.environ.update({f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS})
    os.environ.update(VECLIB_MAXIMUM_THREADS="1", NIPYPE_NO_ET="1", NO_ET="1")


def keep_caches_in(work_dir: Path) -> None:
    """Compiled kernels stay beside their bytecode if the install is writable; the rest go here."""
    cache = work_dir / "cache"
    os.environ.update(
        XDG_CACHE_HOME=str(cache),
        MPLCONFIGDIR=str(cache / "matplotlib"),
        MPL_IGNORE_SYSTEM_FONTS="1",
        NIPYPE_CONFIG_DIR=str(cache / "nipype"),
    )
    os.environ.setdefault("HOME", str(cache))  # an unknown uid has none, and imports ask for it
    if compiled := os.environ.get("PETSUBSPACE_KERNELS"):
        # The container brings its kernels, but Numba reads only from a folder that it may write.
        os.environ["NUMBA_CACHE_DIR"] = str(cache / "numba")
        with suppress(OSError):  # an earlier run linked them; at worst they are compiled again
            shutil.copytree(compiled, cache / "numba", copy_function=os.symlink, dirs_exist_ok=True)
    elif not os.access(Path(petsubspace.__file__).parent, os.W_OK):
        os.environ.setdefault("NUMBA_CACHE_DIR", str(cache / "numba"))


def allocated_cpus(environment: Mapping[str, str] = os.environ) -> int:
    """Those that this job was given, which may be far fewer than the machine has."""
    import joblib  # it loads NumPy, which must wait for the environment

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
