"""Whole blood from the image's vessels, against the truth of simulated heads.

python benchmarks/image_blood.py

Errors are of the curve's area, in percent: over the first 5 min, and over the whole scan.
"""

import numpy as np

from petsubspace.anatomy.vessels import blood_from_image
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.kinetics.curves import Curves
from petsubspace.simulate.phantom import simulate_scan
from petsubspace.simulate.tracers import TRACERS

if __name__ == "__main__":
    print("| Tracer | FWHM | Estimated | Uncorrected | Corrected | Stated SD | With true FWHM |")
    print("|---" * 7 + "|")
    for seed, tracer in enumerate(TRACERS):
        fwhm = (4.0, 6.0, 8.0)[seed % 3]
        scan = simulate_scan(tracer=tracer, motion="none", resolution=fwhm, subject=seed)
        timing, mask, time = scan.timing, scan.labels > 0, scan.plasma.time
        truth = timing.average(time, scan.plasma.activity * (0.9 + time / 1800))
        data = scan.series, voxel_sizes(scan.affine), mask
        brain = Curves.of(scan.series[mask].mean(0), timing)
        found, given = blood_from_image(*data, brain), blood_from_image(*data, brain, fwhm)
        windows = np.array([timing.duration * (timing.start < 300), timing.duration])
        plain, ours, known = (
            windows @ curve / (windows @ truth) - 1
            for curve in (found.uncorrected, found.blood.activity, given.blood.activity)
        )
        stated = [found.blood.area_error(window) for window in windows]
        cells = (f"{100 * a:.0f}, {100 * b:.0f}" for a, b in (plain, ours, stated, known))
        print(f"| {tracer} | {fwhm:.0f} | {found.fwhm:.1f} | {' | '.join(cells)} |", flush=True)
