"""The input model on real cohorts, as if only a few subjects had had an arterial line.

    python benchmarks/input_few_lines.py DATA/mc1 DATA/pbr28 DATA/sf51 DATA/ps13 [--frames SECONDS]

The other subjects keep three plasma samples, one, or none. Each is scored against MA1 with its
full blood. The usual method is the lines' mean curve, scaled by the same samples.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from input_cohorts import SAMPLE_SHARES, read_cohort, samples_of
from input_compare import Scan
from printing import print_table

from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.graphical import fit_ma1
from petsubspace.kinetics.lines.learning import learn
from petsubspace.kinetics.lines.record import Line, ScanSigns
from petsubspace.kinetics.regional import fit_volumes
from petsubspace.kinetics.timing import FrameTiming

MANY_SUBJECTS = 12  # a cohort of this size gets four lines, and a smaller one three


def trials(scans: dict[str, Scan], draws: int) -> Iterator[dict[str, object]]:
    """A row for each draw of lines, each scan without one, and each number of samples."""
    subject = {name: name.split("_")[0] for name in scans}
    subjects = sorted(set(subject.values()))
    lines = {
        name: Line.of(
            ScanSigns.of(scan.curves, scan.timing, scan.volumes, dose_per_weight=scan.dose),
            scan.plasma,
        )
        for name, scan in scans.items()
    }
    shortest = min(scan.timing.end[-1] for scan in scans.values())
    for draw in range(draws):
        count = 3 + (len(subjects) >= MANY_SUBJECTS)
        chosen = np.random.default_rng(1 + draw).choice(subjects, count, replace=False)
        known = [name for name in scans if subject[name] in chosen]
        model = learn([lines[name] for name in known], [subject[name] for name in known])
        for name in (name for name in scans if name not in known):
            for kept, shares in (SAMPLE_SHARES | {"No samples": ()}).items():
                samples = samples_of(scans[name], shares, shortest) if shares else None
                estimate = scans[name].estimate(samples=samples, model=model)
                usual = _usual(
                    scans[name], [scans[n] for n in known], shares or (2 / 3,), shortest
                )[estimate.first_frame :]
                row = {"kept": kept, "draw": draw, "scan": name}
                yield row | _errors(scans[name], estimate, usual)


def in_long_frames(scan: Scan, seconds: float) -> Scan:
    """The scan with the frames whose middles lie in one span of so many seconds joined."""
    spans = np.maximum(scan.timing.mid // seconds, 0)
    shares = (np.unique(spans)[:, None] == spans) * scan.timing.duration
    start, duration = scan.timing.start[(shares > 0).argmax(1)], shares.sum(1)
    timing = FrameTiming(start, duration, scan.timing.half_life)
    return replace(scan, curves=scan.curves @ shares.T / duration, timing=timing)


def _usual(scan: Scan, known: list[Scan], shares: tuple[float, ...], seconds: float) -> np.ndarray:
    def level(one: Scan) -> float:
        return np.exp(np.log(samples_of(one, shares, seconds).activity).mean())

    return level(scan) * np.mean([k.plasma.integral(scan.timing.mid) / level(k) for k in known], 0)


def _errors(scan: Scan, estimate: InputEstimate, usual: np.ndarray) -> dict[str, float]:
    first, curves = estimate.first_frame, scan.curves[scan.scored]
    if estimate.scale is None:
        truth, se = scan.unit_volumes(scan.true_integral(first)), estimate.error_bound / 1.96
        found, population = map(scan.unit_volumes, (estimate.integral, usual))
    else:
        calibrated = fit_volumes(curves, scan.timing, estimate).calibrated()
        found, se = calibrated.value, np.nanmedian(calibrated.percent_se) / 100
        truth, population = scan.with_blood(first), fit_ma1(curves, scan.timing, usual, first).value
    return {
        "true": np.log(np.nanmedian(truth)),
        "model": np.nanmedian(found / truth) - 1,
        "usual": np.nanmedian(population / truth) - 1,
        "se": se,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cohorts", type=Path, nargs="+")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--frames", type=float, help="join frames to this many seconds")
    arguments, table = parser.parse_args(), []
    for cohort in arguments.cohorts:
        scans = read_cohort(cohort)
        if arguments.frames:
            scans = {name: in_long_frames(scan, arguments.frames) for name, scan in scans.items()}
        found = pd.DataFrame(trials(scans, arguments.draws))
        for kept, rows in found.groupby("kept", sort=False):
            each = (part for _, part in rows.groupby("draw"))
            slope = 1 + np.mean([np.polyfit(p["true"], np.log1p(p["model"]), 1)[0] for p in each])
            cells = {
                "Error": f"{100 * rows['model'].abs().mean():.1f}",
                "Usual method's": f"{100 * rows['usual'].abs().mean():.1f}",
                "Median 95% limit": f"{196 * rows['se'].median():.0f}",
                "Limit holds": f"{100 * (rows['model'].abs() <= 1.96 * rows['se']).mean():.0f}",
                "Slope": "" if kept == "No samples" else f"{slope:.2f}",
            }
            table.append({"Cohort": cohort.name, "Blood": kept, **cells})
    print_table(table)


if __name__ == "__main__":
    main()
