"""Fitted raw blood beside interpolation and another tool's input, on a real cohort.

python benchmarks/raw_blood.py BIDS_DIR CURVES_DIR [PROCESSED_BLOOD_DIR] [--trust-blood]

It scores the parent fraction with each sample left out in turn, the test-retest variability of
MA1's V_T, and the fits of 2TCM, and it times a scan.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from printing import print_table

from petsubspace import MODELS, Curves, Evidence, LoadedScan, Plasma, load_scan
from petsubspace.arrays import Floats
from petsubspace.dataset.blood.blood_files import find_blood
from petsubspace.dataset.blood.measured import read_blood
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.names import ScanName, inherited
from petsubspace.dataset.sidecar.acquisition import read_acquisition
from petsubspace.dataset.user_tables import ScanTimes
from petsubspace.kinetics.blood.parent_curve import (
    DEFAULT_CURVE,
    INTERPOLATE,
    fit_fraction,
    from_injection,
)
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.shared.compartments import MOST_BLOOD
from petsubspace.settings import Settings

REPEATS = {"ses-test": "ses-retest", "ses-baseline": "ses-rescan"}
FIRST_ASSAY = 160.0  # seconds; some tables fill in earlier fractions, which measure nothing


def fit(scan: LoadedScan, name: str, evidence: Evidence, **options: float) -> Fit:
    """Of the scan's lobes and nuclei."""
    table, model = Regions(scan.regions, scan.curves.values), MODELS[name].with_options(**options)
    values = np.array([table.curve_of([each], scan.composites) for each in scan.composites])
    return model.fit(Curves(values, scan.curves.timing, scan.curves.usable), model.check(evidence))


def interpolated(scan: LoadedScan) -> Plasma:
    """The baseline: monotone cubics through the samples."""
    assert scan.blood.parent is not None
    plasma, blood, fraction = map(
        scan.blood.measured.__getitem__, ("plasma", "whole_blood", "parent_fraction")
    )
    ratio = plasma.value / np.maximum(np.interp(plasma.time, *blood), blood.value.max() / 1000)
    alone = ~np.isin(blood.time, plasma.time)
    converted = blood.value[alone] * np.interp(blood.time[alone], plasma.time, ratio)
    total = Samples.merged(np.r_[plasma.time, blood.time[alone]], np.r_[plasma.value, converted])
    parent = total.value * fit_fraction(fraction, INTERPOLATE, 0).at(total.time)
    moments = scan.blood.parent.time
    return Plasma(moments, from_injection(Samples(total.time, parent)).through(moments))


def left_out_errors(scan: LoadedScan, curve: str) -> Iterator[float]:
    moments, shares = scan.blood.measured["parent_fraction"]
    for row in np.flatnonzero(moments > FIRST_ASSAY):
        others = Samples(np.delete(moments, row), np.delete(shares, row))
        found = fit_fraction(others, curve, scan.curves.timing.decay_rate)
        yield 100 * (found.at(moments[[row]])[0] - shares[row])


def variability(volumes: dict[str, Floats]) -> str:
    """The mean over pairs of the median region's difference, over the pair's mean."""
    pairs = [
        (value, volumes[name.replace(first, second)])
        for name, value in volumes.items()
        for first, second in REPEATS.items()
        if first in name and name.replace(first, second) in volumes
    ]
    shares = [np.nanmedian(2 * np.abs(one - other) / (one + other)) for one, other in pairs]
    return f"{np.mean(shares):.1%} ({len(pairs)} pairs)" if pairs else "no pairs"


def seconds_for(bids: Path, name: str, scan: LoadedScan) -> dict[str, str]:
    sidecar = bids / ScanName(name).folder / f"{name}_pet.json"
    acquisition = read_acquisition(read_metadata(inherited(sidecar, bids)), None, sidecar)
    files = find_blood(ScanName(name), Settings(bids, bids), {}, ScanTimes())
    evidence, spent = scan.evidence(), {}
    tasks = {
        "Reading and fitting the blood": lambda: read_blood(
            files.tables, files.metadata, acquisition
        ),
        "MA1": lambda: MODELS["MA1"].fit(scan.curves, MODELS["MA1"].check(replace(evidence))),
        "2TCM": lambda: MODELS["2TCM"].fit(scan.curves, MODELS["2TCM"].check(replace(evidence))),
    }
    for label, task in tasks.items():
        start = time.process_time()
        for _ in range(5):
            task()
        spent[label] = (time.process_time() - start) / 5
    return {
        label: f"{1000 * each:.0f} ms, {each / spent['MA1']:.1f} x MA1"
        for label, each in spent.items()
    }


def main(bids: Path, curves: Path, processed: Path | None, trust_blood: bool) -> None:
    names = [str(ScanName.of(path)) for path in sorted(bids.glob("sub-*/**/*_pet.json"))]
    scans = {name: load_scan(bids, name, curves, trust_blood=trust_blood) for name in names}
    for name in [name for name, scan in scans.items() if scan.blood.refusal]:
        print(name, scans.pop(name).blood.refusal)
    print(f"{len(scans)} of {len(names)} scans have an input. Errors of left-out fractions:")
    errors = {
        each: np.array([error for scan in scans.values() for error in left_out_errors(scan, each)])
        for each in (DEFAULT_CURVE, "hill", INTERPOLATE)
    }
    print_table(
        {
            "Curve": each,
            "RMS": f"{np.sqrt(np.mean(off**2)):.2f}",
            "Mean": f"{np.abs(off).mean():.2f}",
        }
        for each, off in errors.items()
    )

    found: dict[str, dict[str, Floats]] = defaultdict(dict)
    compartments: dict[str, list[Fit]] = defaultdict(list)
    for name, scan in scans.items():
        evidence = scan.evidence()
        inputs = {"Fitted": evidence, "Interpolated": replace(evidence, plasma=interpolated(scan))}
        if processed and (other := load_scan(bids, name, curves, processed)).blood.parent:
            inputs["Processed"] = other.evidence()
        hill = load_scan(bids, name, curves, trust_blood=trust_blood, parent_fraction="hill")
        inputs["Plain Hill"] = hill.evidence()
        for label, each in inputs.items():
            found[label][name] = fit(scan, "MA1", each).measures["VT"].value
        compartments["as it is"].append(fit(scan, "2TCM", evidence))
        compartments["without dispersion"].append(fit(scan, "2TCM", evidence, dispersion=0.0))
    for label, volumes in found.items():
        level = np.mean([np.nanmedian(volumes[name] / found["Fitted"][name]) for name in volumes])
        print(f"{label} input: V_T x {level:.3f}, test-retest variability {variability(volumes)}")
    for label, fits in compartments.items():
        limited = np.mean([each.measures["VB"].value >= MOST_BLOOD for each in fits])
        sure = np.mean([each.goodness["Identifiable"] == 1 for each in fits])
        print(f"2TCM {label}: VB at its upper limit in {limited:.0%}, identifiable in {sure:.0%}")
    name, scan = next(iter(scans.items()))
    print_table([{"Regions": str(len(scan.curves))} | seconds_for(bids, name, scan)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bids", type=Path)
    parser.add_argument("curves", type=Path)
    parser.add_argument("processed", type=Path, nargs="?")
    parser.add_argument("--trust-blood", action="store_true")
    main(**vars(parser.parse_args()))
