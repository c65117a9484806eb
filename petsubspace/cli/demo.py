"""The ``petsubspace-demo`` command: simulate a small study, and run both levels on it."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from petsubspace.cli import environment
from petsubspace.cli.main import main as run_app
from petsubspace.cli.parser import Parser
from petsubspace.errors import AppError, OutputError

_SUBJECTS = 3
_SESSIONS = {"test": "drift", "retest": "small"}  # with how the head moves in each
_MARKER = "demo.json"


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="petsubspace-demo", description=__doc__)
    parser.add_argument("output_dir", type=Path, help="a new folder for the study and its results")
    environment.keep_libraries_in_bounds()
    with tempfile.TemporaryDirectory(prefix="petsubspace-") as work:
        environment.keep_caches_in(Path(work))
        try:
            root = parser.parse_args(argv).output_dir.resolve()
            _claim(root)
        except AppError as error:
            print(error, file=sys.stderr)
            return error.exit_code
        print(f"Simulating a study in {root / 'bids'}", file=sys.stderr)
        _simulate(root / "bids", root / "labels")
        common = [str(root / "bids"), str(root / "petsubspace"), "--work-dir", work]
        labels = ["--derivatives", str(root / "labels"), "--ref-region", "cerebellum"]
        return run_app([*common, "participant", *labels]) or run_app(
            [*common, "group", "--retest-sessions", *_SESSIONS]
        )


def _claim(root: Path) -> None:
    """The demo writes a raw dataset, so it must never land on a real one."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        if any(root.iterdir()) and not (root / _MARKER).exists():
            raise OutputError(f"{root} is not empty. Choose a new folder for the demo.")
        (root / _MARKER).write_text(json.dumps({"Description": "Made by petsubspace-demo"}))
    except OSError as error:
        raise OutputError(f"{root} cannot be written: {error.strerror}.") from error


def _simulate(bids: Path, labels: Path) -> None:
    # These load numpy, which must wait until the environment is set.
    import numpy as np

    from petsubspace.dataset.names import ScanName
    from petsubspace.simulate import study
    from petsubspace.simulate.curves import FengInput
    from petsubspace.simulate.phantom import random_poses, simulate_scan

    study.write_description(bids)
    study.write_description(labels, derivative=True)
    rng = np.random.default_rng(0)
    for seed in range(1, _SUBJECTS + 1):
        subject = f"sub-{seed:02d}"
        for session, motion in _SESSIONS.items():
            plasma = FengInput(rates=(2.5, 0.15 * rng.lognormal(0, 0.2), rng.uniform(0.01, 0.025)))
            scan = simulate_scan(motion=motion, seed=seed, plasma=plasma)
            name = ScanName(f"{subject}_ses-{session}")
            study.write_pet(bids, name, scan)
            study.write_blood(bids, name, scan.plasma)
        pose = random_poses("large", scan.timing, rng)[0]
        study.write_anatomy(bids, labels, subject, scan, pose)
