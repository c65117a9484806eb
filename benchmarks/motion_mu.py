"""Choose basis pursuit's mu on a phantom (Jiao et al., section 2.3), and compare with LOOCV.

python benchmarks/motion_mu.py [--registration]
"""

import argparse
import time

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.solvers import basis_pursuit as pursuit
from petsubspace.kinetics.solvers.basis import reference_basis
from petsubspace.motion.estimate import estimate_motion
from petsubspace.simulate.curves import JIAO_FRAMES, add_noise
from petsubspace.simulate.phantom import SimulatedScan, simulate_scan

CURVES = 3000  # as in the paper
VALIDATED_CURVES = 300
NOISE_LEVELS = (0.05, 0.3)  # of a curve's length: from a smoothed voxel to a noisy one
SHOWN = JIAO_FRAMES.start >= 15  # the first frame ends as the tracer arrives


def brain_curves(scan: SimulatedScan, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Random brain curves, with the basis from the cerebellum and the frames' weights."""
    brain, timing = scan.series[scan.labels > 0][:, SHOWN], scan.timing[SHOWN]
    cerebellum = scan.series[scan.labels == scan.label_names.index("cerebellum") + 1]
    basis = reference_basis(cerebellum.mean(0)[SHOWN], timing)
    return rng.choice(brain, CURVES, replace=False), basis, timing.weights / brain.mean(0)


def with_noise(curves: Floats, rng: np.random.Generator) -> Floats:
    levels = rng.uniform(*NOISE_LEVELS, len(curves))
    return np.array(
        [add_noise(c, JIAO_FRAMES[SHOWN], x, rng) for c, x in zip(curves, levels, strict=True)]
    )


def print_choices() -> None:
    print("| Tracer | Phantom's mu | Default's loss over least | LOOCV, still | LOOCV, moving |")
    print("|---|---|---|---|---|")
    total = np.zeros(len(pursuit.MU_GRID))
    for tracer in ("focal", "reversible", "diffuse", "irreversible"):
        rng = np.random.default_rng(0)
        clean, basis, weights = brain_curves(
            simulate_scan(JIAO_FRAMES, tracer=tracer, noise=0), rng
        )
        noisy = with_noise(clean, rng)
        fits = (
            pursuit.basis_pursuit(noisy, basis, weights, mu) @ basis.T for mu in pursuit.MU_GRID
        )
        losses = np.array([np.mean(weights * (fit - clean) ** 2) for fit in fits])
        total += losses / losses.min()
        at_default = np.interp(pursuit.DEFAULT_MU, pursuit.MU_GRID, losses) / losses.min()
        cells = [tracer, f"{pursuit.MU_GRID[losses.argmin()]:.2g}", f"{at_default:.2f}"]
        for motion in ("none", "small"):
            scan = simulate_scan(JIAO_FRAMES, tracer=tracer, noise=0, motion=motion)
            curves, basis, weights = brain_curves(scan, rng)
            noisy = with_noise(curves[:VALIDATED_CURVES], rng)
            validated = pursuit.cross_validation_losses(noisy, basis, weights)
            cells.append(f"{pursuit.MU_GRID[validated.argmin()]:.2g}")
        print(f"| {' | '.join(cells)} |")
    print(f"\nBest for all: {pursuit.MU_GRID[total.argmin()]:.2g}. In use: {pursuit.DEFAULT_MU}.")


def print_registration() -> None:
    print("\n| mu | TRE, mm | CPU time over fixed mu's |\n|---|---|---|")
    scans = [simulate_scan(JIAO_FRAMES, tracer="focal", motion="large", seed=s) for s in range(3)]
    fixed_seconds = None
    for mu in (pursuit.DEFAULT_MU, "loocv"):
        begun, errors = time.process_time(), []
        for scan in scans:
            found = estimate_motion(
                scan.series, scan.affine, scan.timing, method="basis-pursuit", mu=mu
            )
            errors.append(scan.registration_errors(found.transforms)[SHOWN].mean())
        seconds = time.process_time() - begun
        fixed_seconds = fixed_seconds or seconds
        print(f"| {mu} | {np.mean(errors):.2f} | {seconds / fixed_seconds:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--registration", action="store_true", help="also compare the two by TRE")
    arguments = parser.parse_args()
    print_choices()
    if arguments.registration:
        print_registration()
