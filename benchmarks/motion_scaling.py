"""How the time and memory of motion correction grow with voxels and frames.

python benchmarks/motion_scaling.py

Data and CPU times are over those of the first series. Memory is what estimation and resampling
allocate beside the series, the largest of which takes 2 GB.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np

from petsubspace.kinetics.timing import FrameTiming
from petsubspace.motion.estimate import estimate_motion
from petsubspace.motion.resample import resample_series
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE
from petsubspace.simulate.phantom import simulate_scan

SCAN_SECONDS = 5400
SIZES = [
    ((80, 88, 64), 2.6, 38),
    ((80, 88, 64), 2.6, 300),
    ((256, 256, 207), 1.22, 38),
]
FIRST_CALL = """
import time
from petsubspace.motion.estimate import estimate_motion
from petsubspace.simulate.phantom import simulate_scan
scan = simulate_scan()
for _ in range(2):
    begun = time.process_time()
    estimate_motion(scan.series, scan.affine, scan.timing)
    print(time.process_time() - begun)
"""


def print_first_run_cost() -> None:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for state in ("Compiling", "Loading the compiled code"):
            output = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
            first, second = map(float, output.split())
            print(f"{state} takes {first - second:.1f} CPU seconds.")


def print_scaling() -> None:
    print("\n| Series | Data | Estimating | Rounds | Resampling | Extra memory, GB | TRE, mm |")
    print("|---" * 7 + "|")
    warm_up = simulate_scan()
    estimate_motion(warm_up.series, warm_up.affine, warm_up.timing)
    first = None
    for shape, size, count in SIZES:
        timing = FrameTiming.from_durations([SCAN_SECONDS / count] * count, CARBON_11_HALF_LIFE)
        scan = simulate_scan(timing, shape=shape, voxel_size=(size, size, size), motion="drift")
        tracemalloc.start()
        begun = time.process_time()
        motion = estimate_motion(scan.series, scan.affine, timing)
        estimated = time.process_time()
        resample_series(scan.series, scan.affine, motion.transforms)
        seconds = np.diff([begun, estimated, time.process_time()])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        cost = np.array([scan.series.size, *seconds])
        first = cost if first is None else first
        error = scan.registration_errors(motion.transforms)[motion.estimated].mean()
        data, estimating, resampling = cost / first
        cells = [f"{data:.1f}", f"{estimating:.1f}", str(motion.rounds), f"{resampling:.1f}"]
        name = " x ".join(map(str, scan.series.shape))
        print(f"| {name} | {' | '.join(cells)} | {peak / 1e9:.2f} | {error:.2f} |", flush=True)


if __name__ == "__main__":
    print_first_run_cost()
    print_scaling()
