"""Every motion method against SimpleITK and ANTsPy, on simulated scans.

python benchmarks/motion_peers.py [--ants]

Needs the `benchmark` extra. Cells are the mean TRE in mm, and in brackets the CPU time of the
estimate over SimpleITK's on the same scan. All methods run in this process, on one thread.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from peers import EMPTY_SECONDS, antspy, pairwise, simpleitk

from petsubspace.arrays import Floats
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.estimate import estimate_motion
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE, JIAO_FRAMES, FengInput
from petsubspace.simulate.phantom import SimulatedScan, simulate_scan

COMMON = {"timing": JIAO_FRAMES, "shape": (72, 80, 56), "voxel_size": (3, 3, 3), "seed": 100}
CASES: dict[str, dict[str, Any]] = {
    "Drift, clinical noise": {"motion": "drift"},
    "Jiao's 10 mm, high noise": {"tracer": "focal", "motion": "large", "noise": 0.4},
    "Bolus and infusion, 6 min frames, high noise": {
        "timing": FrameTiming.from_durations([360] * 20, CARBON_11_HALF_LIFE),
        "plasma": FengInput(k_bol=90),
        "motion": "drift",
        "noise": 0.4,
    },
}


def ours(method: str, scan: SimulatedScan) -> Floats:
    found = estimate_motion(
        scan.series, scan.affine, scan.timing, method=method, plasma=scan.plasma
    )
    return found.transforms


def theirs(register: Callable[[Floats, Floats, Floats], Floats], scan: SimulatedScan) -> Floats:
    return pairwise(register, scan.series, scan.affine, scan.timing)


def error(scan: SimulatedScan, transforms: Floats) -> float:
    return scan.registration_errors(transforms)[scan.timing.end > EMPTY_SECONDS].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ants", action="store_true", help="also run ANTsPy, which is slow")
    names = ("low-rank", "basis-pursuit", "spectral", "frame")
    methods = {name: partial(ours, name) for name in names}
    methods["SimpleITK"] = partial(theirs, simpleitk)
    if parser.parse_args().ants:
        methods["ANTsPy"] = partial(theirs, antspy)

    ours("basis-pursuit", simulate_scan())  # compiles
    print(f"| Scan | Uncorrected | {' | '.join(methods)} |")
    print("|---" * (len(methods) + 2) + "|")
    for case, options in CASES.items():
        scan, results = simulate_scan(**(COMMON | options)), {}
        for name, method in methods.items():
            begun = time.process_time()
            results[name] = error(scan, method(scan)), time.process_time() - begun
        unit = results["SimpleITK"][1]
        row = " | ".join(f"{tre:.2f} ({cpu / unit:.2g})" for tre, cpu in results.values())
        print(f"| {case} | {error(scan, np.eye(4)):.2f} | {row} |", flush=True)


if __name__ == "__main__":
    main()
