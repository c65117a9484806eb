"""The whole participant run on images: its CPU time beside SimpleITK's, and its memory.

python benchmarks/whole_run.py time [ALONE_DIR FULL_DIR]    # needs the `benchmark` extra
python benchmarks/whole_run.py size

Both datasets hold the same dynamic scan, and FULL_DIR its T1w and blood too. Without them, a scan
is simulated.
"""

import argparse
import os
import shutil
import tempfile
import time
from pathlib import Path

import nibabel as nb
import numpy as np
from peers import pairwise, simpleitk
from usage import run_app

from petsubspace.dataset import names
from petsubspace.dataset.files import read_json
from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate import study
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE
from petsubspace.simulate.phantom import simulate_scan

FRAMES_38 = np.repeat([10, 20, 60, 120, 300], [6, 6, 7, 5, 14])
# Shape, voxel size in mm and frame durations. The first is the yardstick.
SIZES = (
    ((128, 128, 104), 2.44, FRAMES_38),
    ((256, 256, 207), 1.22, FRAMES_38),
    ((128, 128, 104), 2.44, np.full(300, 18)),
)


def against_simpleitk(bids: Path, full: Path, scratch: Path) -> None:
    """From the raw series to template-space maps, tables and the report, with the validator."""
    os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
    cache = {"NUMBA_CACHE_DIR": str(scratch / "kernels")}
    reference = ["--ref-region", "Left-Cerebellum-Cortex", "Right-Cerebellum-Cortex"]
    pvc = ["--pvc", "gtm", "--psf", "6"]

    def cpu(data: Path, output: str, *options: str) -> float:
        return run_app(data, scratch / output, "participant", *options, environment=cache).cpu

    runs = {
        "First, compiling the kernels": cpu(bids, "first"),
        "The PET alone": cpu(bids, "later"),
        "The same again, with `--ref-region` added": cpu(bids, "later", *reference),
    }
    cpu(full, "compiled", *pvc)
    one, two = cpu(full, "one", *pvc), cpu(scanned_twice(full, scratch / "twice"), "two", *pvc)
    runs["With a T1w, blood and `--pvc gtm`"] = one
    runs["A further scan of that subject"] = two - one
    runs["SimpleITK"] = peer = simpleitk_seconds(next(bids.rglob("*_pet.nii*")))
    print("| Run | CPU s | Over SimpleITK's motion estimate alone |\n|---|---|---|")
    for name, seconds in runs.items():
        print(f"| {name} | {seconds:.1f} | {seconds / peer:.2f} |")


def scanned_twice(bids: Path, copy: Path) -> Path:
    """Copy a dataset, with sub-01's scan and its blood in two sessions that share the T1w."""
    shutil.copytree(bids, copy, ignore=shutil.ignore_patterns("pet"))
    for session in ("ses-1", "ses-2"):
        folder = copy / "sub-01" / session / "pet"
        folder.mkdir(parents=True)
        for path in (bids / "sub-01/pet").iterdir():
            shutil.copy(path, folder / path.name.replace("sub-01", f"sub-01_{session}"))
    return copy


def simpleitk_seconds(path: Path) -> float:
    image, sidecar = nb.load(path), read_json(names.sidecar_of(path))
    series = image.get_fdata(dtype=np.float32)
    timing = FrameTiming(sidecar["FrameTimesStart"], sidecar["FrameDuration"])
    begun = time.process_time()
    pairwise(simpleitk, series, image.affine, timing)
    return time.process_time() - begun


def growth(scratch: Path) -> None:
    print("| Series | GB | Peak GB | Over twice the series + 1 GB | CPU s | CPU per GB, relative |")
    print("|---" * 6 + "|")
    yardstick = None
    for index, (shape, size, durations) in enumerate(SIZES):
        root = scratch / f"bids{index}"
        series_bytes = write_scan(root, shape, size, durations, blood=True)
        usage = run_app(root, scratch / f"out{index}", "participant")
        yardstick = yardstick or usage.cpu / series_bytes
        print(
            f"| {'x'.join(map(str, (*shape, len(durations))))} | {series_bytes / 1e9:.2f} "
            f"| {usage.memory / 1e9:.2f} | {usage.memory / (2 * series_bytes + 1e9):.2f} "
            f"| {usage.cpu:.0f} | {usage.cpu / series_bytes / yardstick:.2f} |",
            flush=True,
        )


def write_scan(
    root: Path,
    shape: tuple[int, int, int],
    size: float,
    durations: np.ndarray,
    blood: bool,
    t1w: bool = False,
) -> int:
    timing = FrameTiming.from_durations(durations, CARBON_11_HALF_LIFE)
    scan = simulate_scan(timing, shape=shape, voxel_size=(size, size, size), motion="drift")
    study.write_description(root)
    study.write_pet(root, ScanName("sub-01"), scan)
    if blood:
        study.write_blood(root, ScanName("sub-01"), scan.plasma)
    if t1w:
        study.write_anatomy(root, root.with_name("labels"), "sub-01", scan, np.eye(4))
    return scan.series.nbytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["time", "size"])
    parser.add_argument("bids", type=Path, nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if arguments.what == "size":
            growth(scratch)
            return
        if not arguments.bids:
            write_scan(scratch / "bids", *SIZES[0], blood=False)
            write_scan(scratch / "whole", *SIZES[0], blood=True, t1w=True)
        against_simpleitk(*(arguments.bids or [scratch / "bids", scratch / "whole"]), scratch)


if __name__ == "__main__":
    main()
