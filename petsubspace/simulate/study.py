"""Simulated scans as a BIDS dataset, with blood, a T1w and labels, and the demo's study of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset import files, names
from petsubspace.dataset.files import read_json
from petsubspace.dataset.images import Grid, write_image
from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE, FengInput
from petsubspace.simulate.head import REGIONS
from petsubspace.simulate.phantom import SimulatedScan, random_poses, simulate_scan

_SIDECARS = read_json(Path(__file__).with_name("sidecars.json"))
_SAMPLE_SECONDS = np.r_[0:120:6, 150, 180, 240, 300, 450, 600, 900, 1200, 1800:14401:900]


def write_description(root: Path, derivative: bool = False) -> None:
    """Make the folder ``root`` a raw dataset, or a ``derivative`` one."""
    kind: dict[str, Any] = {"DatasetType": "derivative" if derivative else "raw"}
    if derivative:
        kind["GeneratedBy"] = [{"Name": "petsubspace-demo"}]
    description = {"Name": "Simulated study", "BIDSVersion": "1.10.0"} | kind
    files.write_json(root / "dataset_description.json", description)


def pet_sidecar(timing: FrameTiming) -> dict[str, Any]:
    """The BIDS fields of a carbon-11 bolus scan in kBq/mL, with the frames of ``timing``."""
    return _SIDECARS["pet"] | {"FrameTimesStart": timing.start, "FrameDuration": timing.duration}


def write_sidecar(root: Path, name: ScanName, timing: FrameTiming) -> Path:
    """Write `pet_sidecar` of ``timing`` for the scan ``name`` of the dataset ``root``."""
    path = root / name.folder / f"{name}_pet.json"
    files.write_json(path, pet_sidecar(timing))
    return path


def write_pet(root: Path, name: ScanName, scan: SimulatedScan) -> Path:
    """Write ``scan`` and its sidecar as the scan ``name`` of the dataset ``root``."""
    path = write_sidecar(root, name, scan.timing).with_suffix(".nii.gz")
    _write_image(path, scan.series, scan.affine)
    return path


def write_curves(
    root: Path, name: ScanName, curves: dict[str, Floats], timing: FrameTiming, seg: str = "rois"
) -> Path:
    """A table of regional curves, as PETPrep writes it.

    Args:
        root: The derivative dataset.
        name: The scan.
        curves: Each region's activity (frames,) in kBq/mL, by name.
        timing: The frames.
        seg: The parcellation's label.
    """
    path = root / name.folder / f"{name}_seg-{seg}_tacs.tsv"
    files.write_table(path, {"frame_start": timing.start, "frame_end": timing.end, **curves})
    return path


def write_blood(root: Path, name: ScanName, plasma: Plasma, time: np.ndarray | None = None) -> Path:
    """A recording of plasma and its parent fraction.

    Args:
        root: The raw dataset.
        name: The scan.
        plasma: The parent tracer, in kBq/mL.
        time: (samples,) seconds at which to sample it; by default, those of an arterial line.
    """
    if time is None:
        time = np.union1d(_SAMPLE_SECONDS[plasma.time[-1] > _SAMPLE_SECONDS], plasma.time[-1])
    fraction = 0.2 + 0.8 * np.exp(-time / 1500)
    table = {
        "time": time,
        "plasma_radioactivity": np.interp(time, plasma.time, plasma.activity) / fraction,
        "metabolite_parent_fraction": fraction,
    }
    path = root / name.folder / f"{name}_recording-manual_blood.tsv"
    files.write_table(path, table)
    files.write_json(names.sidecar_of(path), _SIDECARS["blood"])
    return path


def write_anatomy(
    root: Path, labels_root: Path, subject: str, scan: SimulatedScan, pose: np.ndarray
) -> None:
    """A T1w and its labels.

    Args:
        root: The raw dataset.
        labels_root: The derivative dataset for the labels.
        subject: Such as ``sub-01``.
        scan: Whose head it is.
        pose: (4, 4): where the head lies in the T1w, in mm.
    """
    _write_image(root / subject / f"anat/{subject}_T1w.nii.gz", scan.t1w, pose @ scan.affine)
    stem = f"{subject}/anat/{subject}_seg-regions_dseg"
    _write_image(labels_root / f"{stem}.nii.gz", scan.labels, pose @ scan.affine)
    regions = {"index": range(1, len(scan.label_names) + 1), "name": scan.label_names}
    files.write_table(labels_root / f"{stem}.tsv", regions)


def _write_image(path: Path, voxels: np.ndarray, affine: np.ndarray) -> None:
    with files.atomic(path) as partial:
        write_image(partial, voxels, Grid(voxels.shape[:3], 1, affine, code=1, sides_known=True))


# In smaller groups, a permutation test of every voxel would miss even this plain an effect.
GROUPS = ("control",) * 6 + ("patient",) * 6
WITH_LINES = 3  # the first subjects have arterial lines, a retest and a blocked scan
PATIENTS_STRIATUM = 0.55  # of a control's binding
OCCUPANCY = 0.7
_MOTIONS = {"test": "drift", "retest": "small", "blocked": "drift"}
# Few, to be quick, but with enough late ones to fit a shorter scan too.
_FRAMES = FrameTiming.from_durations(
    np.repeat([20, 60, 120, 300, 600], [3, 3, 3, 4, 6]), CARBON_11_HALF_LIFE
)
_LATE_SAMPLES = np.array([1800.0, 3600.0, 5400.0])
# People differ more from each other than from their own retest, as they must for a useful ICC.
# These are factors on V_T, through the free fraction in plasma, and the late clearance in 1/min.
_PEOPLE = ((0.9, 0.018), (1.0, 0.016), (1.1, 0.014))
_BETWEEN_SUBJECTS, _BETWEEN_SESSIONS = 0.1, 0.02
_USUAL_WEIGHT = 75.0  # kg; everyone gets the same dose


def write_study(bids: Path, labels: Path) -> None:
    """Write controls and patients to ``bids``, and their labels to the derivative ``labels``."""
    write_description(bids)
    write_description(labels, derivative=True)
    rng = np.random.default_rng(0)
    subjects = [f"sub-{number:02d}" for number in range(1, len(GROUPS) + 1)]
    weights = rng.integers(55, 95, len(subjects))
    for number, (subject, group) in enumerate(zip(subjects, GROUPS, strict=True), 1):
        own = {"striatum": PATIENTS_STRIATUM if group == "patient" else 1.0}
        free_in_plasma, late = _PEOPLE[number % len(_PEOPLE)]
        clearance = np.array([0.15 * rng.lognormal(0, _BETWEEN_SUBJECTS), late])
        for session in list(_MOTIONS)[: None if number <= WITH_LINES else 1]:
            unblocked = 1 - OCCUPANCY if session == "blocked" else 1.0
            size = _USUAL_WEIGHT / weights[number - 1] * rng.lognormal(0, _BETWEEN_SESSIONS)
            middle, tail = clearance * rng.lognormal(0, _BETWEEN_SESSIONS, 2)
            scan = simulate_scan(
                _FRAMES,
                motion=_MOTIONS[session],
                seed=int(rng.integers(2**31)),
                subject=number,
                plasma=FengInput(rates=(2.5, middle, tail)),
                binding={name: unblocked * own.get(name, 1.0) for name in REGIONS},
            )
            name = ScanName(f"{subject}_ses-{session}")
            uptake = np.float32(size * free_in_plasma * rng.lognormal(0, _BETWEEN_SESSIONS))
            write_pet(bids, name, replace(scan, series=uptake * scan.series))
            plasma = Plasma(scan.plasma.time, size * scan.plasma.activity)
            write_blood(bids, name, plasma, None if number <= WITH_LINES else _LATE_SAMPLES)
        write_anatomy(bids, labels, subject, scan, random_poses("large", scan.timing, rng)[0])
    people = {
        "participant_id": subjects,
        "group": GROUPS,
        "age": rng.integers(25, 70, len(subjects)),
        "weight": weights,
    }
    files.write_table(bids / "participants.tsv", people)


def write_trapped_study(bids: Path) -> None:
    """Write one scan, with blood, of a tracer that the brain keeps to the folder ``bids``."""
    scan, name = simulate_scan(tracer="irreversible", motion="drift"), ScanName("sub-01")
    write_description(bids)
    write_pet(bids, name, scan)
    write_blood(bids, name, scan.plasma)
