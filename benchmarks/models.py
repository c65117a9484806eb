"""The regional models on real curves.

    python benchmarks/models.py blood BIDS_DIR DERIVATIVE_DIR ... [--reference NAME]
    python benchmarks/models.py trapped BIDS_DIR DERIVATIVE_DIR ...
    python benchmarks/models.py lines BIDS_DIR DERIVATIVE_DIR ...
    python benchmarks/models.py providers BIDS_DIR DERIVATIVE_DIR

The derivatives hold each scan's ``_tacs.tsv``, and any processed blood. ``providers`` needs the
``_km-srtm2.tsv`` and ``_km-mrtm2.tsv`` tables of OpenNeuro ds001420 beside the curves.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from printing import print_table
from scipy.stats import gmean

from petsubspace.arrays import Floats
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.loaded_scan import LoadedScan, load_scan
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import Curves, Plasma
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.lines.learning import learn
from petsubspace.kinetics.lines.record import Line, ScanSigns
from petsubspace.kinetics.models.registry import MODELS

Row = dict[str, str]
REFERENCE_MODELS = ("MRTM2", "SRTM2", "refLogan")
LEAST_BINDING = 0.2


def scans(given: argparse.Namespace, **options: bool) -> Iterator[tuple[str, LoadedScan]]:
    for sidecar in sorted(given.bids.glob("sub-*/**/*_pet.json")):
        name = sidecar.name.removesuffix("_pet.json")
        yield name, load_scan(given.bids, name, *given.derivatives, **options)


def merged(scan: LoadedScan) -> Curves:
    """The composite regions, or the brain regions where they form none."""
    if not scan.composites:
        return scan.curves.rows(scan.regions.brain)
    curves = Regions(scan.regions, scan.curves.values).merged(scan.composites).curves
    return Curves(curves, scan.curves.timing, scan.curves.usable)


def fit(name: str, evidence: Evidence, curves: Curves) -> Fit:
    return MODELS[name].fit(curves, MODELS[name].check(evidence))


def blood(given: argparse.Namespace) -> Iterator[Row]:
    """Every model against MA1 with arterial blood, on the merged regions."""
    found: dict[str, list[pd.DataFrame]] = {
        n: [] for n in ("Logan", "1TCM", "2TCM", *REFERENCE_MODELS)
    }
    for _, scan in scans(given):
        evidence, curves = scan.evidence([given.reference]), merged(scan)
        if evidence.plasma is None:
            continue
        standard = fit("MA1", evidence, curves).measures
        for name, tables in found.items():
            with suppress(NoResultError):
                start = time.process_time()
                fit(name, evidence, scan.curves)
                seconds, result = time.process_time() - start, fit(name, evidence, curves)
                key, measure = next(iter(result.measures.items()))
                offset = key == "BPND"
                ratio = (measure.value + offset) / (standard[key].value + offset)
                blind = standard["BPND"].value / standard["DVR"].value if offset else np.nan
                miss = np.abs(measure.value - standard[key].value)
                held = miss <= 1.96 * np.hypot(measure.se, standard[key].se)
                columns = {"change": ratio - 1, "held": held, "blind": blind, "seconds": seconds}
                tables.append(pd.DataFrame(columns | result.goodness))
    for name, tables in found.items():
        rows = pd.concat(tables)
        yield {
            "Model": name,
            "Scans": str(len(tables)),
            "Regions fitted": _percent(rows["change"].notna().mean()),
            "Identifiable": _percent(
                rows["Identifiable"].mean() if "Identifiable" in rows else np.nan
            ),
            "Median RMSE": _percent(rows["RMSE"].median() / 100),
            "Median difference from MA1": _percent(rows["change"].median()),
            "Mean size of it": _percent(rows["change"].abs().mean()),
            "Of a BP_ND of 0": _percent(rows["blind"].abs().mean()),
            "Within 1.96 SE": _percent(rows["held"][rows["change"].notna()].mean()),
            "CPU s, all labels": f"{rows['seconds'].mean():.3f}",
        }


def trapped(given: argparse.Namespace) -> Iterator[Row]:
    """Blood-free outcomes against Patlak's Ki, once one common scale is removed."""
    errors: dict[str, list[Floats]] = {"Kirel": [], "Late SUV": [], "One value for all": []}
    held = []
    for _, scan in scans(given, no_metabolites=True):
        evidence, curves = scan.evidence(), scan.curves.rows(scan.regions.brain)
        standard = fit("Patlak", evidence, curves).measures["Ki"].value
        source = MODELS["subspacePatlak"].check(evidence)
        relative = MODELS["subspacePatlak"].fit(curves, source).measures["Kirel"].value
        late = fit("SUVR", scan.evidence(scan.regions.names[:1]), curves).measures["SUVR"].value
        for rows, values in zip(errors.values(), (relative, late, 1.0), strict=True):
            ratio = values / standard
            rows.append(np.abs(ratio / np.nanmedian(ratio) - 1))
        # The two fits share their noise, so only the plasma's part of the error separates them.
        activity = curves.values[:, source.window(curves)]
        from_plasma = np.sqrt(np.vecdot(activity @ source.input_variance, activity))
        brain = evidence.whole_brain_curve or evidence.mean_curve
        truth = standard / fit("Patlak", evidence, brain).measures["Ki"].value
        held.append(np.abs(relative - truth) <= 1.96 * from_plasma)
    for name, rows in errors.items():
        yield {
            "Outcome": name,
            "Scans": str(len(rows)),
            "Mean error": _percent(np.nanmean(np.hstack(rows))),
            "Worst scan": _percent(max(map(np.nanmean, rows))),
            "Within its error": _percent(np.mean(np.hstack(held)) if name == "Kirel" else np.nan),
        }


def lines(given: argparse.Namespace) -> Iterator[Row]:
    """The brain's Ki from three samples and the other subjects' lines, against its own line's."""
    found = {name: scan.evidence() for name, scan in scans(given, no_metabolites=True)}
    times = min(scan.used.timing.end[-1] for scan in found.values()) * np.array([1, 2, 3]) / 3
    samples, learnt = {}, {}
    for name, scan in found.items():
        samples[name] = Plasma(times, np.interp(times, scan.plasma.time, scan.plasma.activity))
        signs = ScanSigns(scan.tissues.mean, scan.used.timing, scan.dose_per_weight)
        learnt[name] = Line.of(signs, scan.plasma, trapped=True)
    level = {name: gmean(own.activity) for name, own in samples.items()}
    errors: dict[str, list[float]] = {"Input model": [], "The lines' mean curve": []}
    for name, scan in found.items():
        others = [other for other in found if other.split("_")[0] != name.split("_")[0]]
        model = learn([learnt[n] for n in others], [n.split("_")[0] for n in others])
        estimate = estimate_from(scan, samples=samples[name], model=model)
        moments, curves = scan.plasma.time, [(found[n].plasma, level[n]) for n in others]
        mean = np.mean([np.interp(moments, own.time, own.activity) / at for own, at in curves], 0)
        standard, *values = (
            fit(kind, evidence, scan.mean_curve).measures["Ki"].value[0]
            for kind, evidence in (
                ("Patlak", scan),
                ("subspacePatlak", replace(scan, estimate=estimate)),
                ("Patlak", replace(scan, plasma=Plasma(moments, level[name] * mean))),
            )
        )
        for rows, value in zip(errors.values(), values, strict=True):
            rows.append(abs(value / standard - 1))
    for name, rows in errors.items():
        yield {"Input": name, "Scans": str(len(rows)), "Mean error": _percent(np.mean(rows))}


def providers(given: argparse.Namespace) -> Iterator[Row]:
    """BP_ND against the tables that came with the data, where theirs is over 0.2."""
    for name in ("SRTM2", "MRTM2"):
        differences = []
        for stem, scan in scans(given):
            path = next(given.derivatives[0].rglob(f"{stem}_*km-{name.lower()}.tsv"))
            theirs = pd.read_csv(path, sep="\t", index_col=0)["BPnd"]
            ours = scan.fit(name, ["reference"]).measures["BPND"].value
            ratio = pd.Series(ours, scan.regions.names) / theirs[theirs > LEAST_BINDING]
            differences.append((ratio[theirs.index[theirs > LEAST_BINDING]] - 1).abs())
        sizes = pd.concat(differences).fillna(1)
        yield {
            "Model": name,
            "Regions": str(len(sizes)),
            "Mean difference": _percent(sizes.mean()),
            "Largest": _percent(sizes.max()),
        }


def _percent(share: float) -> str:
    return "" if np.isnan(share) else f"{share:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = {command.__name__: command for command in (blood, trapped, lines, providers)}
    parser.add_argument("command", choices=commands)
    parser.add_argument("bids", type=Path)
    parser.add_argument("derivatives", type=Path, nargs="+")
    parser.add_argument("--reference", default="Cerebellum-Cortex")
    given = parser.parse_args()
    print_table(commands[given.command](given))


if __name__ == "__main__":
    main()
