"""Qiu et al.'s two-voxel experiment: Tables I and II, with the robust estimator added.

    python benchmarks/input_paper.py

The paper shows its input only as a figure, so a Feng curve stands in for it. The tables can match
in pattern, not in digits.
"""

import argparse

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind.published import intersect
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.input import PUBLISHED_T_STAR, estimate_input
from petsubspace.simulate.curves import QIU_FRAMES, FengInput, Tissue, add_noise, fine_time

VOXELS = (Tissue(3.6247, 0.0659, 0.0306, 0.0372), Tissue(4.0716, 0.0387, 0.0507, 0.0229))
FITTED = QIU_FRAMES.start >= PUBLISHED_T_STAR
NOISE_LEVELS = (0, 0.01, 0.02, 0.03, 0.04, 0.05)
IQML_ROUNDS = 20


def regress(curves: Floats, integral: Floats) -> Floats:
    """V_T and b (seconds) of each curve, by least squares on eq. 6."""
    pairs = zip(curves[:, FITTED], QIU_FRAMES.integrate(curves)[:, FITTED], strict=True)
    return np.array([np.linalg.lstsq(np.c_[integral, curve], area)[0] for curve, area in pairs])


def ratio(curves: Floats, integral: Floats) -> float:
    first, second = regress(curves, integral)[:, 0]
    return first / second


def by_intersection(curves: Floats) -> float:
    area = QIU_FRAMES.integrate(curves)
    return ratio(curves, intersect(curves[:, FITTED], area[:, FITTED], np.ones(2)))


def by_estimator(curves: Floats, estimator: str) -> float:
    estimate = estimate_input(curves, QIU_FRAMES, estimator=estimator, t_star=PUBLISHED_T_STAR)
    return np.nan if estimate.verdict == "failed" else ratio(curves, estimate.integral)


def by_iqml(curves: Floats) -> float:
    """Two-compartment iterative quadratic maximum likelihood, from the true rate constants.

    Two one-tissue curves with one input obey ``c1 + k21 * area1 = R * (c2 + k22 * area2)``. Each
    round weights that relation by its covariance under the last round's parameters.
    """
    first, second = curves
    integrate, same = QIU_FRAMES.integration_matrix, np.eye(len(QIU_FRAMES))
    design = np.c_[-integrate @ first, second, integrate @ second]
    variances = np.maximum(curves, 0.01 * curves.max()) / QIU_FRAMES.weights
    delivery = VOXELS[0].k1 / VOXELS[1].k1
    slopes = np.array([VOXELS[0].k2 / 60, delivery, delivery * VOXELS[1].k2 / 60])
    for _ in range(IQML_ROUNDS):
        filters = (same + slopes[0] * integrate, slopes[1] * same + slopes[2] * integrate)
        covariance = sum(f * v @ f.T for f, v in zip(filters, variances, strict=True))
        weighted = np.linalg.solve(covariance, design).T
        slopes = np.linalg.solve(weighted @ design, weighted @ first)
    return slopes[2] / slopes[0]


METHODS = {
    "Intersection": by_intersection,
    "IQML": by_iqml,
    "`published`": lambda curves: by_estimator(curves, "published"),
    "`robust`": lambda curves: by_estimator(curves, "robust"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    time = fine_time(QIU_FRAMES)
    plasma = FengInput()(time)
    clean = QIU_FRAMES.average(time, np.array([voxel.curve(time, plasma) for voxel in VOXELS]))
    integral = Plasma(time, plasma).integral(QIU_FRAMES.mid[FITTED])

    print("| Integral | V1 | b1 (min) | V2 | b2 (min) | V1/V2 |\n" + "|---" * 6 + "|")
    for name, used in (("True", integral), ("Unit length", integral / np.linalg.norm(integral))):
        fits = regress(clean, used) / [1, 60]
        cells = " | ".join(f"{value:.4g}" for value in fits.ravel())
        print(f"| {name} | {cells} | {ratio(clean, used):.4f} |")

    truth, rng = ratio(clean, integral), np.random.default_rng(0)
    print("\nMean ± SD of V1/V2 (RMSE)\n\n| Noise | " + " | ".join(METHODS) + " |")
    print("|---" * (1 + len(METHODS)) + "|")
    for level in NOISE_LEVELS:
        draws = [add_noise(clean, QIU_FRAMES, level, rng) for _ in range(runs if level else 1)]
        cells = []
        for method in METHODS.values():
            found = np.array([method(curves) for curves in draws])
            failed, found = np.isnan(found).sum(), found[~np.isnan(found)]
            error = np.sqrt(np.mean((found - truth) ** 2))
            note = f", {failed} failed" if failed else ""
            cells.append(f"{found.mean():.3f} ± {found.std():.3f} ({error:.3f}{note})")
        print(f"| {level:.0%} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
