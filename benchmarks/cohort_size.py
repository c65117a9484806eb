"""How the app scales with the cohort, on simulated data. Run it on an idle machine.

python benchmarks/cohort_size.py {cores,selection,group} ...
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from usage import run_app

from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.writing import output_folder
from petsubspace.settings import Settings
from petsubspace.simulate import study
from petsubspace.simulate.phantom import simulate_scan


def cores(scratch: Path) -> None:
    """Eight scans on one core and on two."""
    study.write_description(scratch / "bids")
    for seed in range(8):
        scan = simulate_scan(shape=(96, 112, 80), voxel_size=(2, 2, 2), motion="drift", seed=seed)
        study.write_pet(scratch / "bids", ScanName(f"sub-{seed}"), scan)
    run_app(scratch / "bids", scratch / "warm", "participant", "--participant-label", 0)
    one, two = (
        run_app(scratch / "bids", scratch / f"out{count}", "participant", "--nprocs", count).wall
        for count in (1, 2)
    )
    print(f"Eight scans: {one:.0f} s on one core, {two:.0f} s on two; {one / two:.2f} times faster")


def selection(scratch: Path) -> None:
    """One subject out of 20 and out of 2,000, with the validator."""
    scan, times = simulate_scan(), []
    for subjects in (20, 20, 2000):  # the first run warms the caches
        root = scratch / f"bids{len(times)}"
        study.write_description(root)
        image = study.write_pet(root, ScanName("sub-0"), scan)
        for subject in range(1, subjects):
            path = root / f"sub-{subject}/pet/sub-{subject}_pet.json"
            files.write_json(path, study.pet_sidecar(scan.timing))
            path.with_suffix(".nii.gz").hardlink_to(image)
        output = scratch / f"out{len(times)}"
        times.append(run_app(root, output, "participant", "--participant-label", 0).cpu)
    few, many = times[1:]
    print(f"One subject: {few:.1f} CPU s of 20, {many:.1f} of 2,000; a ratio of {many / few:.2f}")


def group(scratch: Path) -> None:
    """The group level with contrasts and test-retest, on ten times the scans or the regions."""
    print("| Scans | Regions | CPU s | Peak GB |\n|---|---|---|---|")
    for scans, regions in ((2, 100), (20, 100), (200, 100), (2000, 100), (20, 1000), (20, 10_000)):
        root = scratch / f"{scans}x{regions}"
        write_results(root / "bids", root / "out", scans // 2, regions)
        options = ["--group-by", "session", "--retest-sessions", "a", "b"]
        usage = run_app(root / "bids", root / "out", "group", *options)
        print(f"| {scans} | {regions} | {usage.cpu:.1f} | {usage.memory / 1e9:.2f} |", flush=True)


def write_results(bids: Path, output: Path, subjects: int, regions: int) -> None:
    rng = np.random.default_rng(0)
    study.write_description(bids)
    output_folder.claim(Settings(bids, output))
    fit = {"Estimator": "robust", "Verdict": "reliable", "TStar": 1200, "TracerName": "Simulated"}
    fit |= {"TEnd": 5400, "InjectionStart": 0}
    for subject, session in np.ndindex(subjects, 2):
        name = ScanName(f"sub-{subject}_ses-{'ab'[session]}")
        files.write_json(bids / name.folder / f"{name}_pet.json", {})
        stem = output / name.folder / name.stem
        bound = {"ErrorBound": rng.uniform(0.03, 0.1)}
        files.write_json(Path(f"{stem}_model-subspace_inputintegral.json"), fit | bound)
        values = {"name": [f"r{n}" for n in range(regions)], "VTrel": rng.normal(1, 0.1, regions)}
        kinpar = Path(f"{stem}_seg-rois_model-subspace_kinpar.tsv")
        files.write_table(kinpar, pd.DataFrame(values | {"VTrel-se": 2.0}))
        files.write_json(kinpar.with_suffix(".json"), fit)


def main() -> None:
    parts = {part.__name__: part for part in (cores, selection, group)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
