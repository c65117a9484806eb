"""The CPU time of runs from regional curves, over that of an older version in the same run.

python benchmarks/tables.py OLDER_CHECKOUT [BIDS_DIR DERIVATIVES_DIR ...]

The older version runs on this environment's libraries. Without datasets, 26 scans with blood are
simulated. The validator is skipped, since it would dilute the ratios.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from usage import APP, Usage, run_app

from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate import curves, study


def write_study(
    root: Path, scans: int, regions: int, frames: int, samples: int = 0
) -> tuple[Path, Path]:
    """With ``samples``, blood is drawn at so many uneven times, and else as from a usual line."""
    bids, tables = root / "bids", root / "curves"
    study.write_description(bids)
    study.write_description(tables, derivative=True)
    edges = 5400 * np.linspace(0, 1, frames + 1) ** 1.7
    timing = FrameTiming.from_durations(np.diff(edges), curves.CARBON_11_HALF_LIFE)
    time, rng = curves.fine_time(timing), np.random.default_rng(0)
    plasma = Plasma(time, curves.FengInput()(time))
    rates = rng.uniform([0.15, 0.04, 0.0], [0.5, 0.12, 0.3], (regions, 3))
    tissues = (curves.Tissue(*own, 0.12).curve(time, plasma.activity) for own in rates)
    clean = np.array([timing.average(time, tissue) for tissue in tissues])
    drawn = 5400 * np.linspace(0, 1, samples) ** 2.5 if samples else None
    for number in range(scans):
        name = ScanName(f"sub-{number // 2}_ses-{'ab'[number % 2]}")
        noisy = curves.add_noise(clean, timing, 0.02, rng)
        study.write_sidecar(bids, name, timing)
        study.write_curves(tables, name, {f"r{n}": row for n, row in enumerate(noisy)}, timing)
        study.write_blood(bids, name, plasma, drawn)
    return bids, tables


def from_curves(*derivatives: Path) -> list[object]:
    return ["participant", "--source", "tacs", "-d", *derivatives, "--skip-bids-validation"]


def both_levels(bids: Path, tables: Path, output: Path) -> tuple[Usage, Usage]:
    return run_app(bids, output, *from_curves(tables)), run_app(bids, output, "group")


def seconds(app: list[str], bids: Path, derivatives: list[Path], scratch: Path) -> dict[str, float]:
    """One scan's time is the least of three runs, since other work only adds to it."""
    first = ScanName.of(min(bids.glob("sub-*/**/*_pet.json"))).entities
    one = ["--participant-label", first["sub"]]
    if "ses" in first:
        one += ["--session-label", first["ses"]]

    def cpu(output: str, *arguments: object) -> float:
        return run_app(bids, scratch / output, *arguments, "--nprocs", 1, app=app).cpu

    return {
        "One scan": min(cpu(f"one{run}", *from_curves(*derivatives), *one) for run in range(3)),
        "All scans": cpu("all", *from_curves(*derivatives)),
        "Their group level": cpu("all", "group"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path)
    parser.add_argument("datasets", type=Path, nargs="*")
    arguments = parser.parse_args()
    older = [sys.executable, str(arguments.checkout / "run.py")]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        bids, *derivatives = arguments.datasets or write_study(scratch, 26, regions=93, frames=33)
        ours = seconds(APP, bids, derivatives, scratch / "ours")
        theirs = seconds(older, bids, derivatives, scratch / "theirs")
    print("| Run | CPU s | The older version's | Ratio |\n|---|---|---|---|")
    for run, own in ours.items():
        print(f"| {run} | {own:.1f} | {theirs[run]:.1f} | {own / theirs[run]:.2f} |")


if __name__ == "__main__":
    main()
