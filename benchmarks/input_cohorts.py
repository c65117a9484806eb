"""The blood-free estimators on real regional curves, against arterial blood.

    python benchmarks/input_cohorts.py DATA/mc1 DATA/pbr28 DATA/sf51 DATA/ps13

A cohort holds ``bids/``, ``tacs/`` (curves, perhaps morph tables) and ``blood/`` (bloodstream's
input functions, in the curves' unit).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from input_compare import Scan, compare, summary
from printing import print_table

from petsubspace.dataset.loaded_scan import load_scan
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.fit import Measure
from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.regional import DOSE_SECONDS, fit_volumes
from petsubspace.kinetics.timing import first_fitted_frame, first_frame_at, latest_t_star

SCORED_MM3, UNSOUND = 2000, 5
SAMPLE_SHARES = {"Three samples": (1 / 3, 2 / 3, 1), "One sample": (2 / 3,)}  # of the scan


def read_cohort(cohort: Path) -> dict[str, Scan]:
    scans = {}
    for path in sorted((cohort / "blood").rglob("*_inputfunction.tsv")):
        name = path.name.removesuffix("_inputfunction.tsv")
        brain = load_scan(cohort / "bids", name, cohort / "tacs").evidence()
        plasma = Plasma(*pd.read_csv(path, sep="\t")[["time", "AIF"]].to_numpy(float).T)
        curves, timing, sizes = brain.used.values, brain.used.timing, brain.sizes
        scored = sizes > min(SCORED_MM3, sizes.max() / 2)  # all, if the table gives no volumes
        first = first_fitted_frame(timing)
        with_blood = fit_ma1(curves, timing, plasma.integral(timing.mid[first:]), first).value
        usual = np.nanmedian(with_blood[scored])  # a fit with blood that fails is no reference
        scored &= (with_blood > usual / UNSOUND) & (with_blood < usual * UNSOUND)
        scans[name] = Scan(curves, timing, sizes, plasma, scored, brain.dose_per_weight)
    return scans


def samples_of(scan: Scan, shares: tuple[float, ...], seconds: float) -> Plasma:
    time = seconds * np.array(shares)
    return Plasma(time, np.interp(time, scan.plasma.time, scan.plasma.activity))


def calibration_rows(scans: list[Scan]) -> list[dict[str, str]]:
    rows, shortest = [], min(scan.timing.end[-1] for scan in scans)
    for name, shares in SAMPLE_SHARES.items():
        pairs = []
        for scan in scans:
            estimate = scan.estimate(samples=samples_of(scan, shares, shortest))
            found = fit_volumes(scan.curves[scan.scored], scan.timing, estimate).calibrated()
            pairs.append((found, scan.with_blood(estimate.first_frame)))
        rows.append(_calibration_row(name, pairs))
    if not all(scan.dose for scan in scans):
        return rows
    areas = [scan.plasma.integral(np.array([DOSE_SECONDS]))[0] / scan.dose for scan in scans]
    level = np.exp(np.mean(np.log(areas))) / DOSE_SECONDS  # common to the study, so never needed
    pairs = []
    for scan in scans:
        estimate = scan.estimate()
        found = fit_volumes(scan.curves[scan.scored], scan.timing, estimate).per_dose(scan.dose)
        pairs.append((found, level * scan.with_blood(estimate.first_frame)))
    return [*rows, _calibration_row("Dose", pairs)]


def window_loss(scan: Scan) -> float:
    """By how many percent V_T with blood at the automatic t* is under its value from mid-scan."""
    firsts = (
        first_fitted_frame(scan.timing),
        first_frame_at(latest_t_star(scan.timing), scan.timing),
    )
    automatic, from_middle = map(scan.with_blood, firsts)
    return 100 * (1 - np.nanmedian(automatic / from_middle))


def _calibration_row(name: str, pairs: list[tuple[Measure, np.ndarray]]) -> dict[str, str]:
    errors = np.array([100 * np.nanmedian(found.value / truth - 1) for found, truth in pairs])
    held = sum(np.mean(abs(found.value - truth) <= 1.96 * found.se) > 0.5 for found, truth in pairs)
    return {
        "Scale from": name,
        "Mean error": f"{np.abs(errors).mean():.1f}",
        "Bias": f"{errors.mean():+.1f}",
        "Median SE": f"{np.median([np.nanmedian(found.percent_se) for found, _ in pairs]):.0f}",
        "Scans within 1.96 SE": f"{held} of {len(pairs)}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cohorts", type=Path, nargs="+")
    table, calibrations, windows = [], [], []
    for cohort in parser.parse_args().cohorts:
        scans, named = list(read_cohort(cohort).values()), {"Cohort": cohort.name}
        rows = pd.DataFrame([row for scan in scans for row in compare(scan)])
        for method, part in rows.groupby("method", sort=False):
            table.append({**named, "Method": method, **summary(part)})
        calibrations += [named | row for row in calibration_rows(scans)]
        loss = np.mean([window_loss(scan) for scan in scans])
        windows.append(named | {"V_T under its value from mid-scan": f"{loss:.1f}"})
    for rows in (table, calibrations, windows):
        print_table(rows)
        print()


if __name__ == "__main__":
    main()
