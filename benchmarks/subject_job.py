"""One subject's job in a study of 300, over the same in a study of 12. The target is 1.2.

python benchmarks/subject_job.py

The studies are simulated tables of curves, since the rest of a job's time would hide a difference.
Every subject has blood, a row in participants.tsv and a frame to exclude.
"""

import tempfile
from pathlib import Path

from usage import run_app

from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.curves import Plasma
from petsubspace.simulate import study
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, fine_time

TIME = fine_time(JIAO_FRAMES)
PLASMA = Plasma(TIME, FengInput()(TIME))


def write_study(root: Path, count: int) -> None:
    tissues = {f"region{n}": Tissue(0.4, 0.1, 0.05 * n, 0.12) for n in range(6)}
    curves = {
        name: JIAO_FRAMES.average(TIME, tissue.curve(TIME, PLASMA.activity))
        for name, tissue in tissues.items()
    }
    subjects = [f"sub-{number:03}" for number in range(count)]
    study.write_description(root / "bids")
    study.write_description(root / "tacs", derivative=True)
    for name in map(ScanName, subjects):
        study.write_sidecar(root / "bids", name, JIAO_FRAMES)
        study.write_blood(root / "bids", name, PLASMA)
        study.write_curves(root / "tacs", name, curves, JIAO_FRAMES, "rois")
    weights = {"participant_id": subjects, "weight": [70] * count}
    files.write_table(root / "bids/participants.tsv", weights)
    files.write_table(root / "frames.tsv", {"scan": subjects, "frame_start": [1800] * count})


def job_seconds(root: Path) -> float:
    """The least of five runs, since other work on the machine only adds to it."""
    options = ["--source", "tacs", "-d", root / "tacs", "--exclude-frames", root / "frames.tsv"]
    options += ["--participant-label", "011"]
    return min(
        run_app(root / "bids", root / f"out{run}", "participant", *options).cpu for run in range(5)
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for count in (12, 300):
            write_study(Path(scratch, str(count)), count)
        few, many = (job_seconds(Path(scratch, str(count))) for count in (12, 300))
    print(f"One subject: {few:.2f} CPU s of 12, {many:.2f} of 300; a ratio of {many / few:.2f}")


if __name__ == "__main__":
    main()
