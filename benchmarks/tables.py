"""The time of runs from regional curves, beside another version's.

python benchmarks/tables.py versus OTHER_PETSUBSPACE [BIDS_DIR CURVES_DIR]

OTHER_PETSUBSPACE is the command of another installed version. Without datasets, 26 scans with
blood are simulated.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from usage import APP, Usage, run_app

from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.plasma import Plasma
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


def both_levels(
    bids: Path, tables: Path, output: Path, *options: str, app: list[str] = APP
) -> tuple[Usage, Usage]:
    source = [
        "--source",
        "tacs",
        "-d",
        tables,
        "--skip-bids-validation",
    ]  # which would dilute ratios
    return (
        run_app(bids, output, "participant", *source, *options, app=app),
        run_app(bids, output, "group", *options, app=app),
    )


def versus(other: str, datasets: list[Path], scratch: Path) -> None:
    bids, tables = datasets or write_study(scratch, scans=26, regions=93, frames=33)
    subjects = (path for path in sorted(bids.glob("sub-*")) if len(list(path.glob("ses-*"))) == 2)
    one = ["--participant-label", next(subjects).name]
    seconds = []
    for index, app in enumerate((APP, [other])):
        two_scans = both_levels(bids, tables, scratch / f"two{index}", *one, app=app)[1]
        every_scan = both_levels(bids, tables, scratch / f"all{index}", app=app)
        seconds.append([usage.cpu for usage in (*every_scan, two_scans)])
    print("| Run | CPU s | The other version's | Ratio |\n|---|---|---|---|")
    for run, ours, theirs in zip(
        ("Participant", "Group", "Group, two scans"), *seconds, strict=True
    ):
        print(f"| {run} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["versus"])
    parser.add_argument("other")
    parser.add_argument("datasets", type=Path, nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        versus(arguments.other, arguments.datasets, Path(scratch))


if __name__ == "__main__":
    main()
