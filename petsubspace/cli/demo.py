"""The ``petsubspace-demo`` command."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from petsubspace.cli import environment
from petsubspace.cli.main import main as run_app
from petsubspace.errors import AppError, OutputError
from petsubspace.settings import Execution

_DESCRIPTION = "Simulate a small study, and run both levels on it."
_MARKER = "demo.json"


def main(argv: Sequence[str] | None = None) -> int:
    with environment.bounded(), tempfile.TemporaryDirectory(prefix="petsubspace-") as work:
        environment.keep_caches_in(Path(work))
        # NumPy must wait for the environment.
        from petsubspace.cli.parser import Parser
        from petsubspace.simulate import study

        parser = Parser(prog="petsubspace-demo", description=_DESCRIPTION)
        parser.add_argument("output_dir", type=Path, help="a new folder for the study and results")
        parser.add_argument("--data-only", action="store_true", help="simulate it, and stop")
        nprocs = Execution.declared()["nprocs"]
        parser.add_argument(nprocs.flag, help="threads over all processes", **nprocs.kind.parsing)
        try:
            arguments = parser.parse_args(argv)
            threads = nprocs.read(arguments.nprocs)
            root = arguments.output_dir.resolve()
            _claim(root)
        except AppError as error:
            print(error, file=sys.stderr)
            return error.exit_code
        print(f"Simulating a study in {root / 'bids'}", file=sys.stderr)
        study.write_study(root / "bids", root / "labels")
        study.write_trapped_study(root / "trapped")
        if arguments.data_only:
            return 0
        folders = [str(root / "bids"), str(root / "petsubspace")]
        options = ["--work-dir", work, "--session-label", "test", "retest"]
        if threads:
            options += [nprocs.flag, str(threads)]
        cohort = ["--group-by", "group", "--smooth-fwhm", "6"]
        cohort += ["--retest-sessions", "test", "retest"]
        return run_app([*folders, "participant", *options]) or run_app(
            [*folders, "group", *options, *cohort]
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
