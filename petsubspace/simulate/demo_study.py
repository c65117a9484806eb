"""The demo's study: small, but with something for each kind of analysis to find."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate import study
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE, FengInput
from petsubspace.simulate.head import REGIONS
from petsubspace.simulate.phantom import random_poses, simulate_scan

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
    study.write_description(bids)
    study.write_description(labels, derivative=True)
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
            study.write_pet(bids, name, replace(scan, series=uptake * scan.series))
            plasma = Plasma(scan.plasma.time, size * scan.plasma.activity)
            study.write_blood(bids, name, plasma, None if number <= WITH_LINES else _LATE_SAMPLES)
        study.write_anatomy(bids, labels, subject, scan, random_poses("large", scan.timing, rng)[0])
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
    study.write_description(bids)
    study.write_pet(bids, name, scan)
    study.write_blood(bids, name, scan.plasma)
