"""The blood-free estimators on real regional curves, against arterial blood.

    python benchmarks/input_cohorts.py DATA/mc1 DATA/pbr28

A cohort holds ``tacs/`` (curves, perhaps morph tables), ``blood/`` (bloodstream's input functions)
and ``bids/``. Calibration is measured for those with raw blood tables in kBq/mL, beside curves in
Bq/mL, doses in kBq and weights in kg.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from input_compare import Scan, compare, print_table, summary

from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.measure import Measure
from petsubspace.kinetics.plasma import Plasma
from petsubspace.kinetics.regional import DOSE_SECONDS, fit_volumes
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import CARBON_11_HALF_LIFE

NOT_BRAIN = re.compile("csf|air|skull|head|choroid", re.IGNORECASE)
SCORED_MM3 = 2000
SAMPLE_MINUTES = ((30, 60, 90), (60,))


def read_scan(cohort: Path, name: str) -> Scan:
    table = _table(cohort / "tacs", f"{name}_*tacs.tsv")
    start, end = table.pop("frame_start"), table.pop("frame_end")
    regions = [region for region in table if not NOT_BRAIN.search(region)]
    volumes = np.full(len(regions), 2.0 * SCORED_MM3)
    for path in (cohort / "tacs").rglob(f"{name}_*morph.tsv"):
        volumes = pd.read_csv(path, sep="\t", index_col="name")["volume-mm3"][regions].to_numpy()
    blood = _table(cohort / "blood", f"{name}_inputfunction.tsv")
    curves = table[regions].to_numpy().T
    timing = FrameTiming(start, end - start, CARBON_11_HALF_LIFE)
    plasma = Plasma(blood["time"].to_numpy(), blood["AIF"].to_numpy())
    return Scan(curves, timing, volumes, plasma, volumes > SCORED_MM3, curves)


def nearest_samples(cohort: Path, name: str, minutes: tuple[int, ...]) -> Plasma:
    blood = _table(cohort / "bids", f"{name}_*blood.tsv")
    parent = 1000 * blood["plasma_radioactivity"] * blood["metabolite_parent_fraction"]
    time, parent = blood["time"][parent.notna()].to_numpy(), parent.dropna().to_numpy()
    nearest = np.unique([np.abs(time - 60 * minute).argmin() for minute in minutes])
    return Plasma(time[nearest], parent[nearest])


def dose_per_weight(cohort: Path, name: str) -> float:
    sidecar = json.loads(next((cohort / "bids").rglob(f"{name}_pet.json")).read_text())
    people = _table(cohort / "bids", "participants.tsv").set_index("participant_id")
    return sidecar["InjectedRadioactivity"] / people["weight"][name.split("_")[0]]


def calibration_rows(cohort: Path, scans: dict[str, Scan]) -> list[dict[str, str]]:
    rows = []
    for minutes in SAMPLE_MINUTES:
        pairs = []
        for name, scan in scans.items():
            estimate = scan.estimate(samples=nearest_samples(cohort, name, minutes))
            found = fit_volumes(scan.curves[scan.scored], scan.timing, estimate).calibrated()
            pairs.append((found, _with_blood(scan, estimate.first_frame)))
        rows.append(_calibration_row(f"Samples nearest {', '.join(map(str, minutes))} min", pairs))

    pairs, levels = [], []
    for name, scan in scans.items():
        estimate, dose = scan.estimate(), dose_per_weight(cohort, name)
        found = fit_volumes(scan.curves[scan.scored], scan.timing, estimate).per_dose(dose)
        pairs.append((found, _with_blood(scan, estimate.first_frame)))
        levels.append(scan.plasma.integral(np.array([DOSE_SECONDS]))[0] / DOSE_SECONDS / dose)
    level = np.exp(np.mean(np.log(levels)))  # the study's common factor, which a user never needs
    pairs = [(found, truth * level) for found, truth in pairs]
    spread = f"{100 * np.std(np.log(levels), ddof=1):.0f}%"
    return [*rows, _calibration_row(f"Dose (the area per dose varies by {spread})", pairs)]


def _with_blood(scan: Scan, first: int) -> np.ndarray:
    return fit_ma1(scan.curves[scan.scored], scan.timing, scan.true_integral(first), first).value


def _calibration_row(name: str, pairs: list[tuple[Measure, np.ndarray]]) -> dict[str, str]:
    errors = [100 * (found.value / truth - 1) for found, truth in pairs]
    held = [np.mean(np.abs(found.value - truth) <= 1.96 * found.se) for found, truth in pairs]
    return {
        "Scale from": name,
        "Mean error": f"{np.mean([np.nanmean(np.abs(error)) for error in errors]):.1f}",
        "Bias": f"{np.mean([np.nanmean(error) for error in errors]):+.1f}",
        "Median SE": f"{np.median([np.nanmedian(found.percent_se) for found, _ in pairs]):.1f}",
        "Regions within 1.96 SE": f"{100 * np.mean(held):.0f}",
        "Scans with 90% of them within": f"{sum(share >= 0.9 for share in held)} of {len(held)}",
    }


def _table(folder: Path, pattern: str) -> pd.DataFrame:
    return pd.read_csv(next(folder.rglob(pattern)), sep="\t")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cohorts", type=Path, nargs="+")
    table, calibrations = [], []
    for cohort in parser.parse_args().cohorts:
        inputs = sorted((cohort / "blood").rglob("*_inputfunction.tsv"))
        names = [path.name.removesuffix("_inputfunction.tsv") for path in inputs]
        scans = {name: read_scan(cohort, name) for name in names}
        rows = pd.DataFrame([row for scan in scans.values() for row in compare(scan)])
        for method, part in rows.groupby("method", sort=False):
            table.append({"Cohort": cohort.name, "Method": method, **summary(part)})
        if any((cohort / "bids").rglob("*_blood.tsv")):
            calibrations += [{"Cohort": cohort.name, **r} for r in calibration_rows(cohort, scans)]
    print_table(table)
    if calibrations:
        print_table(calibrations)


if __name__ == "__main__":
    main()
