"""Small BIDS datasets with known truth, and ways to run the app on them."""

import json
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd
import pytest

from petsubspace.cli.arguments import make_settings
from petsubspace.cli.main import main
from petsubspace.cli.parser import build_parser
from petsubspace.dataset import files
from petsubspace.dataset.discovery import discover
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.scan import prepare_scan
from petsubspace.dataset.user_tables import read_user_tables
from petsubspace.kinetics.curves import Plasma
from petsubspace.simulate import study
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time
from petsubspace.simulate.phantom import simulate_scan

COMMAND = [sys.executable, str(Path(__file__).parents[1] / "run.py")]
TIMING = JIAO_FRAMES
TIME = fine_time(TIMING)
PLASMA = Plasma(TIME, FengInput()(TIME))
TISSUES = {
    "cerebellum": Tissue(0.42, 0.105),
    "cortex": Tissue(0.40, 0.100, 0.05, 0.12),
    "white matter": Tissue(0.16, 0.040, 0.02, 0.12),
    "thalamus": Tissue(0.46, 0.115, 0.12, 0.12),
    "putamen": Tissue(0.48, 0.120, 0.30, 0.12),
}


@cache
def small_scan(seed=1):
    return simulate_scan(shape=(32, 38, 28), voxel_size=(6.0, 6.0, 6.0), motion="drift", seed=seed)


class Study:
    """A raw dataset, a derivative and an output folder, side by side."""

    def __init__(self, root):
        self.root = root
        self.bids, self.derived, self.out = root / "bids", root / "derived", root / "out"
        study.write_description(self.bids)
        study.write_description(self.derived, derivative=True)

    def path(self, scan, ending, root=None):
        path = (root or self.bids) / ScanName(scan).folder / f"{scan}_{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def result(self, scan, ending):
        return self.out / ScanName(scan).folder / f"{scan}_{ending}"

    def add_sidecar(self, scan="sub-01", timing=TIMING, **changes):
        path = study.write_sidecar(self.bids, ScanName(scan), timing)
        edit_json(path, **changes)
        return path

    def add_header(self, scan="sub-01", frames=None, **changes):
        """A scan for checks that read no voxels."""
        self.add_sidecar(scan, **changes)
        voxels = np.ones((4, 5, 6, frames or len(TIMING)), np.float32)
        return save(self.path(scan, "pet.nii.gz"), voxels, np.diag([40.0, 40, 40, 1]))

    def add_image(self, scan="sub-01", seed=1):
        return study.write_pet(self.bids, ScanName(scan), small_scan(seed))

    def add_blood(self, scan="sub-01", plasma=PLASMA):
        return study.write_blood(self.bids, ScanName(scan), plasma)

    def add_curves(self, scan="sub-01", tissues=TISSUES, seed=0, seg="rois", **changes):
        self.add_sidecar(scan, **changes)
        clean = [TIMING.average(TIME, t.curve(TIME, PLASMA.activity)) for t in tissues.values()]
        curves = add_noise(clean, TIMING, 0.005, np.random.default_rng(seed))
        by_name = dict(zip(tissues, curves, strict=True))
        return study.write_curves(self.derived, ScanName(scan), by_name, TIMING, seg)

    def arguments(self, *options, level="participant"):
        return [str(argument) for argument in (self.bids, self.out, level, *options)]

    @property
    def from_curves(self):
        return ["--source", "tacs", "-d", self.derived, "--skip-bids-validation"]

    def run(self, *options, level="participant"):
        return main(self.arguments(*options, level=level))

    def settings(self, *options):
        return make_settings(build_parser().parse_args(self.arguments(*options)))

    def discover(self, *options):
        return discover(self.bids, self.settings(*options).selection)

    def prepare(self, *options, scan="sub-01"):
        name = ScanName(scan)
        settings, runs = self.settings(*options), [self.discover().scans[name]]
        return prepare_scan(name, runs, settings, read_user_tables(settings), {})


def run_stage(stage, root):
    (folder := root / type(stage).__name__).mkdir()
    return stage.run(cwd=str(folder)).outputs


def save(path, voxels, affine):
    path.parent.mkdir(parents=True, exist_ok=True)
    nb.Nifti1Image(voxels, affine).to_filename(path)
    return path


def read_json(path):
    return json.loads(path.read_text())


def edit_json(path, **changes):
    """Set fields, and remove those that are given as None."""
    content = read_json(path) | changes
    files.write_json(path, {key: value for key, value in content.items() if value is not None})


def read_tsv(path, **options):
    return pd.read_csv(path, sep="\t", na_values="n/a", keep_default_na=False, **options)


def edit_tsv(path, change):
    files.write_table(path, change(read_tsv(path)))


def contents(folder):
    """Every file's bytes, but for the logs of each run."""
    found = files.listing(folder)
    return {name: path.read_bytes() for name, path in found.items() if not name.startswith("logs/")}


def require_program(name):
    if path := shutil.which(name):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed")
    return pytest.skip(f"needs {name}")
