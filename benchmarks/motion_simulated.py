"""The default motion correction on harder simulated scans, and on runs with a break between them.

python benchmarks/motion_simulated.py [--seeds N]

Errors are the TRE in mm, as a mean over the seeds. Each seed is another head.
"""

import argparse
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.imaging import rigid
from petsubspace.motion.estimate import estimate_motion
from petsubspace.motion.resample import resample_runs
from petsubspace.motion.runs import Run, correct_motion
from petsubspace.simulate.curves import JIAO_FRAMES
from petsubspace.simulate.phantom import SimulatedScan, registration_errors, simulate_scan

FIRST_SEED = 100
COMMON = {"shape": (72, 80, 56), "voxel_size": (3.0, 3.0, 3.0), "motion": "drift"}
LATE = JIAO_FRAMES.start >= 120

JUMP = rigid.from_parameters([12, -10, 12.5, *np.radians([10, -5, 10])], [0, 0, 0])
AWAY = np.isin(np.arange(len(JIAO_FRAMES)), [4, 5, 6, 7, 8, 20, 21, 22])
HARD: dict[str, dict[str, Any]] = {
    "Brain cut to 78 mm": {"shape": (72, 80, 26)},
    "Still neck and shoulders": {"shape": (130, 80, 100), "centre": (0, 0, -60), "body": True},
    "Head tilted by 40°": {"tilt": (40, 0, 0), "shape": (72, 80, 66)},
    "Jumps of 20 mm and 15°": {"motion": np.where(AWAY[:, None, None], JUMP, np.eye(4))},
    "Irreversible tracer": {"tracer": "irreversible"},
    "Fast tracer, scalp three times as bright": {"tracer": "focal", "scalp": 3.0},
    "5 mm slide within every frame": {"within_frame": 5.0},
    "Tracer displaced at 40 min, no motion": {"motion": "none", "displacement_time": 2400.0},
}

BEFORE, AFTER = JIAO_FRAMES.end <= 1800, JIAO_FRAMES.start >= 2400
SECOND_GRID = {"shape": (90, 96, 52), "voxel_size": (2.5, 2.5, 3.5)}
OTHER_ORIGIN = rigid.from_parameters([100, -200, 500, 0, 0, 0], [0, 0, 0])


def simulated(seed: int, **options: Any) -> SimulatedScan:
    return simulate_scan(JIAO_FRAMES, seed=seed, subject=seed, **(COMMON | options))


def print_hard_cases(seeds: range) -> None:
    print("| Scan | Uncorrected | Corrected | Worst frame after 2 min |\n|---|---|---|---|")
    for name, options in HARD.items():
        errors = []
        for seed in seeds:
            scan = simulated(seed, **options)
            found = estimate_motion(scan.series, scan.affine, scan.timing).transforms
            errors.append([scan.registration_errors(t) for t in (np.eye(4), found)])
        before, after = np.swapaxes(errors, 0, 1)
        cells = before[:, 1:].mean(), after[:, 1:].mean(), after[:, LATE].max()
        print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


def joined_errors(seed: int) -> tuple[float, float]:
    """The TRE of a scan in two runs, and the largest error of a region's mean in the second."""
    first = simulated(seed)
    second = simulated(seed, motion=JUMP @ first.poses, **SECOND_GRID)
    runs = [
        Run(first.series[..., BEFORE], first.affine, JIAO_FRAMES[BEFORE]),
        Run(second.series[..., AFTER], OTHER_ORIGIN @ second.affine, JIAO_FRAMES[AFTER]),
    ]
    found = correct_motion(runs)[1].transforms
    poses = np.concatenate([first.poses[BEFORE], OTHER_ORIGIN @ second.poses[AFTER]])
    points = rigid.move(first.affine, np.argwhere(first.labels))
    errors = registration_errors(found, poses, points, JIAO_FRAMES[BEFORE | AFTER])
    # The labels belong to the unmoved head, to which the first run's last frame leads.
    last = BEFORE.sum() - 1
    joined = resample_runs(runs, found @ np.linalg.inv(found[last]) @ poses[last])
    unbroken = resample_runs([Run(first.series, first.affine, JIAO_FRAMES)], first.poses)
    ratio = late_means(joined, first) / late_means(unbroken, first)
    return errors[1:].mean(), np.abs(ratio - 1).max()


def late_means(series: Floats, scan: SimulatedScan) -> Floats:
    late = series[..., -AFTER.sum() :]
    return np.array([np.nanmean(late[scan.labels == n]) for n in np.unique(scan.labels)[1:]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=2)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    print_hard_cases(seeds)
    errors, differences = np.transpose([joined_errors(seed) for seed in seeds])
    print(f"\nTwo runs: TRE {errors.mean():.2f} mm; regions within {differences.max():.1%}.")
