"""The whole brain's V_T from venous samples, with each subject left out of the input model.

python benchmarks/venous.py COHORT [COHORT ...]

Each cohort's folder holds bids/ and tacs/, all of one tracer. Errors are against V_T from the same
model with the scan's arterial samples, and against V_T from its whole line if it has one.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from printing import print_table

from petsubspace import Plasma, load_scan
from petsubspace.arrays import Floats
from petsubspace.dataset.names import ScanName
from petsubspace.kinetics.blind.shape import late_samples
from petsubspace.kinetics.graphical import ma1_volumes
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.lines.learning import learn, learn_venous
from petsubspace.kinetics.lines.model import InputModel
from petsubspace.kinetics.lines.record import Line, ScanSigns, venous_ratios
from petsubspace.kinetics.timing import first_fitted_frame


def volumes(scan: ScanSigns, logs: Floats) -> Floats:
    first = first_fitted_frame(scan.timing)
    areas = tail.area(logs, scan.timing.mid[first:])
    return ma1_volumes(scan.brain[None], scan.timing, areas, first)[:, 0]


def predicted(scan: ScanSigns, model: InputModel, samples: Plasma | None) -> Floats:
    """The estimate, and then its draws."""
    samples = samples and late_samples(samples, scan.end)
    return volumes(scan, model.predict(scan, samples, 400, np.random.default_rng(0)).logs)


def main(cohorts: list[Path]) -> None:
    scans, lines, both = {}, {}, {}
    for cohort in cohorts:
        for path in sorted(cohort.glob("bids/sub-*/**/*_pet.json")):
            loaded = load_scan(cohort / "bids", str(name := ScanName.of(path)), cohort / "tacs")
            found, blood = loaded.evidence(), loaded.blood
            curves = found.used.values, found.used.timing, found.sizes
            scans[name] = ScanSigns.of(*curves, dose_per_weight=found.dose_per_weight)
            if blood.parent:
                lines[name] = Line.of(scans[name], blood.parent)
            if blood.venous and blood.samples:
                both[name] = blood.venous, blood.samples

    scores: dict[str, list[list[float]]] = {}
    for name, (venous, arterial) in both.items():
        scan, others = scans[name], [each for each in lines if each.subject != name.subject]
        pairs = [(n.subject, venous_ratios(*both[n])) for n in both if n.subject != name.subject]
        model = learn([lines[each] for each in others], [each.subject for each in others])
        model = replace(model, venous=learn_venous(pairs))
        sampled = predicted(scan, model, arterial)[0]
        line = volumes(scan, lines[name].logs[None])[0] if name in lines else np.nan
        inputs = {
            "Venous, converted": model.for_venous(venous),
            "Venous, taken as arterial": (model, venous),
            "None": (model, None),
        }
        for label, given in inputs.items():
            value, *draws = predicted(scan, *given)
            reach = np.quantile(np.abs(np.array(draws) / value - 1), 0.95)
            holds = abs(sampled / value - 1) < reach
            errors = abs(value / sampled - 1), abs(value / line - 1)
            scores.setdefault(label, []).append([*errors, reach, holds])
    print_table(
        {
            "Samples": label,
            "Against arterial samples": f"{means[0]:.1%}",
            "Against the line": f"{means[1]:.1%}",
            "95% interval": f"{means[2]:.0%}",
            "Holds in": f"{means[3] * len(both):.0f} of {len(both)}",
        }
        for label, means in ((label, np.nanmean(own, 0)) for label, own in scores.items())
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cohorts", type=Path, nargs="+")
    main(parser.parse_args().cohorts)
