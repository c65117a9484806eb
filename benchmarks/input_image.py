"""Absolute V_T by each calibration, as if only four subjects had had an arterial line.

    python benchmarks/input_image.py OUT

OUT is the participant level's output for images that all have full blood and no frame left out.
The other subjects' whole brain is scored against MA1 with that blood. A scan whose image
gave no blood curve is left out.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from printing import print_table

from petsubspace.dataset.files import read_json
from petsubspace.dataset.writing.outputs import read_image_blood
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.lines.learning import learn
from petsubspace.kinetics.lines.model import InputModel
from petsubspace.kinetics.lines.record import Line
from petsubspace.kinetics.regional import DOSE_SECONDS, fit_volumes

LINES = 4
SAMPLE_SECONDS = np.array([1800.0, 3600, 5400])


def read_lines(output: Path) -> Iterator[tuple[str, Line]]:
    for path in sorted(output.glob("sub-*/**/*_desc-image_blood.tsv")):
        sidecar = read_json(Path(str(path).replace("image_blood.tsv", "blood_agreement.json")))
        line = Line.from_fields(sidecar["MeasuredInput"])
        image = read_image_blood(path, used=np.full(len(line.signs.brain), True))
        yield path.name.split("_")[0], replace(line, signs=replace(line.signs, image=image))


def errors(line: Line, model: InputModel, area_per_dose: float) -> Iterator[dict[str, object]]:
    scan, samples = line.signs, Plasma(SAMPLE_SECONDS, tail.activity(line.logs, SAMPLE_SECONDS))
    methods = {
        "Dose": {},
        "Image": {"image": scan.image},
        "Three samples": {"samples": samples},
        "Image and samples": {"image": scan.image, "samples": samples},
    }
    brain, timing, dose = scan.brain[None], scan.timing, scan.dose_per_weight
    for method, given in methods.items():
        estimate = estimate_input(brain, timing, model=model, dose_per_weight=dose, **given)
        volumes, first = fit_volumes(brain, timing, estimate), estimate.first_frame
        found = volumes.calibrated() if given else volumes.per_dose(dose).times(1 / area_per_dose)
        true = fit_ma1(brain, timing, tail.area(line.logs, timing.mid[first:]), first).value[0]
        yield {"method": method, "true": true, "found": found.value[0], "se": found.percent_se[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    arguments, rows = parser.parse_args(), []
    scans = list(read_lines(arguments.output))
    for draw in range(1, 1 + arguments.draws):
        chosen = np.random.default_rng(draw).choice(sorted(dict(scans)), LINES, replace=False)
        subjects, known = zip(*(scan for scan in scans if scan[0] in chosen), strict=True)
        model = learn(known, subjects)
        hour = np.array([DOSE_SECONDS])
        levels = [tail.area(one.logs, hour) / hour / one.signs.dose_per_weight for one in known]
        for line in (line for subject, line in scans if subject not in chosen):
            rows += errors(line, model, np.exp(np.log(levels).mean()))
    table = []
    for method, part in pd.DataFrame(rows).groupby("method", sort=False):
        miss = np.log(part["found"] / part["true"])
        cells = {
            "Error": f"{100 * np.abs(np.expm1(miss)).mean():.1f}",
            "Median 95% limit": f"{1.96 * part['se'].median():.0f}",
            "Limit holds": f"{100 * (100 * miss.abs() <= 1.96 * part['se']).mean():.0f}",
            "Slope": f"{1 + np.polyfit(np.log(part['true']), miss, 1)[0]:.2f}",
        }
        table.append({"Scale from": method, **cells})
    print_table(table)


if __name__ == "__main__":
    main()
