"""What ten times the scans, regions, frames or blood samples cost, on simulated curves.

python benchmarks/growth.py {command,python} ...

Each figure is the CPU time or the peak memory of the larger study over that of the smaller one.
It fails if any is over 12, which is linear growth and a margin for a busy machine.
"""

import argparse
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from printing import print_table
from tables import both_levels, write_study

from petsubspace import estimate_input, fit_volumes, load_scan
from petsubspace.kinetics.lines.learning import learn, leave_one_subject_out
from petsubspace.kinetics.lines.record import Line, ScanSigns

SMALL = {"scans": 6, "regions": 200, "frames": 36, "samples": 50}
LINES = 30
LINEAR = 12.0

Ratios = Iterator[tuple[str, dict[str, float]]]


def command(scratch: Path) -> Ratios:
    """Both levels, from a table of curves with blood. Start-up is part of every run."""

    def run(name: str, **size: int) -> np.ndarray:
        levels = both_levels(*write_study(scratch / name, **SMALL | size), scratch / name / "out")
        return np.array([(usage.cpu, usage.memory) for usage in levels]).ravel()

    columns = ("Participant CPU", "Participant memory", "Group CPU", "Group memory")
    few_scans = run("small")
    for what, size in SMALL.items():
        yield what, dict(zip(columns, run(what, **{what: 10 * size}) / few_scans, strict=True))


def python(scratch: Path) -> Ratios:
    """Reading and fitting one scan, and learning an input model from many. Nothing starts up."""

    def fit_scan(bids: Path, tables: Path) -> Line:
        scan = load_scan(bids, "sub-0_ses-a", tables)
        values, timing = scan.curves.values, scan.curves.timing
        fit_volumes(values, timing, estimate_input(values, timing))
        for model in ("MA1", "Logan", "2TCM"):
            scan.fit(model)
        scan.fit("SRTM2", reference=["r0"], k2prime=0.002)
        assert scan.blood.parent is not None
        return Line.of(ScanSigns.of(values, timing, np.ones(len(values))), scan.blood.parent)

    def learn_from(count: int) -> None:
        lines = [replace(line) for _ in range(count)]  # copies, so that none is found in a cache
        subjects = [str(number // 2) for number in range(count)]
        learn(lines, subjects)
        leave_one_subject_out(lines, subjects)

    def one_scan(name: str, **size: int) -> Callable[[], Line]:
        return partial(fit_scan, *write_study(scratch / name, **SMALL | {"scans": 1} | size))

    line = (small := one_scan("small"))()  # which also loads the libraries
    yield "scans", _over(*(partial(learn_from, count) for count in (10 * LINES, LINES)))
    for what in ("regions", "frames", "samples"):
        yield what, _over(one_scan(what, **{what: 10 * SMALL[what]}), small)


def _over(large: Callable[[], object], small: Callable[[], object]) -> dict[str, float]:
    return dict(zip(("CPU", "Memory"), _cost(large) / _cost(small), strict=True))


def _cost(work: Callable[[], object]) -> np.ndarray:
    """CPU seconds, and the peak of the bytes allocated in a second run, since tracing is slow."""
    begun = time.process_time()
    work()
    seconds = time.process_time() - begun
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def main() -> None:
    parts = {part.__name__: part for part in (command, python)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    worst = 0.0
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            rows = dict(parts[name](Path(scratch)))
        print_table(
            {"Ten times the": what} | {column: f"{ratio:.1f}" for column, ratio in own.items()}
            for what, own in rows.items()
        )
        worst = max(worst, *(max(own.values()) for own in rows.values()))
    sys.exit(f"Some cost grew {worst:.0f} times." if worst > LINEAR else 0)


if __name__ == "__main__":
    main()
