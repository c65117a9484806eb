"""V_T from noisy simulated blood samples, fitted and interpolated, against V_T from the true input.

python benchmarks/blood_simulated.py [--studies N] [--seed N]
"""

import argparse
from collections.abc import Iterator

import numpy as np
from printing import print_table
from scipy.ndimage import uniform_filter1d

from petsubspace import MODELS, Curves, Evidence, Plasma
from petsubspace.arrays import Floats
from petsubspace.kinetics.blood.parent_curve import (
    DEFAULT_CURVE,
    INTERPOLATE,
    MARGIN,
    fit_fraction,
    from_injection,
    parent_plasma,
)
from petsubspace.kinetics.blood.samples import Samples, fit_activity
from petsubspace.kinetics.fit import COVERAGE_Z, Measure
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, add_noise, fine_time

TIMING, SCANS = JIAO_FRAMES, 10
TIME, END, DECAY = fine_time(TIMING), TIMING.end[-1], TIMING.decay_rate
DRAWN = np.r_[15:151:15, 180, 300, 600, 900, 1800, 2700, 3600, 4500, 5400].astype(float)
ASSAYED = DRAWN >= 180
TISSUES = [
    Tissue(0.2, 0.15, 0.03, 0.04),
    Tissue(0.15, 0.1, 0.1, 0.05),
    Tissue(0.5, 0.1, 0.03, 0.03),
]
# Only the first of these is among the curves that the app fits.
FALLS = [
    lambda t: 1 / (1 + t**2),
    lambda t: np.exp(-(t**1.3) / 2),
    lambda t: (1 + t) * np.exp(-1.5 * t),
]
# Whether whole blood was counted, the share of samples that are off by about 30%, and the noise.
CASES = {
    "Plasma and whole blood": (True, 0.0, 1.0),
    "One sample in 30 an outlier": (True, 1 / 30, 1.0),
    "Twice the noise": (True, 0.0, 2.0),
    "Plasma alone": (False, 0.0, 1.0),
    "Plasma alone, one in 30 an outlier": (False, 1 / 30, 1.0),
}


def draw_scan(
    rng: np.random.Generator, study: int, whole_blood: bool, strays: float, level: float
) -> tuple[Floats, Floats, Samples]:
    """The true input, the counts of plasma and whole blood, and the assayed fractions.

    The noise is that of the real cohorts: 2% in drawing a sample, 2.5% in counting a tube, and 2 to
    3 points of a late parent fraction.
    """
    rates = np.array([2.5, 0.15, 0.012]) * rng.lognormal(0, 0.25, 3)
    parent = uniform_filter1d(FengInput(100, rates=tuple(rates), delay=50)(TIME), 60)
    rest, half = rng.uniform(0.15, 0.5), rng.uniform(600, 1800)
    fraction = rest + (1 - rest) * FALLS[study % len(FALLS)](DRAWN / half)
    plasma = np.interp(DRAWN, TIME, parent) / fraction
    ratio = 1.3 + rng.normal(0, 0.2) * -np.expm1(-DRAWN / 1800)

    def slips(*shape: int) -> Floats:
        return rng.normal(0, 0.3, shape) * (rng.random(shape) < strays)

    noise = level * (rng.normal(0, 0.02, len(DRAWN)) + rng.normal(0, 0.025, (2, len(DRAWN))))
    counted = [plasma, plasma / ratio if whole_blood else np.nan * plasma] * np.exp(
        noise + slips(*noise.shape)
    )
    spread = np.sqrt(fraction * (1 - fraction)) * np.hypot(0.035, 0.012 * np.exp(DECAY * DRAWN / 2))
    assayed = np.minimum(rng.normal(fraction, level * spread) * np.exp(slips(len(DRAWN))), 1)
    return parent, counted, Samples(DRAWN[ASSAYED], assayed[ASSAYED])


def volumes(curves: Floats, plasma: Plasma) -> Measure:
    rows, model = Curves.of(curves, TIMING), MODELS["MA1"].with_options(blood_delay=0.0)
    evidence = Evidence(rows, np.ones(len(rows)), plasma=plasma, kinetics="reversible")
    return model.fit(rows, model.check(evidence)).measures["VT"]


def scores(rng: np.random.Generator, study: int, case: str) -> Iterator[Floats]:
    """For each scan and tissue: the error if fitted, if interpolated, and whether it is held."""
    scans = [draw_scan(rng, study, *CASES[case]) for _ in range(SCANS)]
    for parent, counted, fractions in scans:
        clean = TIMING.average(TIME, np.array([each.curve(TIME, parent) for each in TISSUES]))
        truth, curves = (
            volumes(clean, Plasma(TIME, parent)).value,
            add_noise(clean, TIMING, 0.005, rng),
        )
        activity = fit_activity(DRAWN, counted, np.zeros(len(DRAWN), bool), END + MARGIN)
        fitted = volumes(
            curves, parent_plasma(activity, fit_fraction(fractions, DEFAULT_CURVE, DECAY), END)
        )
        points = Samples(DRAWN, counted[0] * fit_fraction(fractions, INTERPOLATE, DECAY).at(DRAWN))
        plain = volumes(curves, Plasma(TIME, from_injection(points).through(TIME)))
        held = np.abs(fitted.value - truth) < COVERAGE_Z * fitted.se
        yield np.array([fitted.value / truth - 1, plain.value / truth - 1, held])


def rows(studies: int, seed: int) -> Iterator[dict[str, str]]:
    for case in CASES:
        rng = np.random.default_rng(seed)
        *errors, held = np.hstack([each for n in range(studies) for each in scores(rng, n, case)])
        fitted, plain = np.sqrt(np.nanmean(np.square(errors), 1))
        yield {
            "Samples": case,
            "Fitted": f"{fitted:.1%}",
            "Interpolated": f"{plain:.1%}",
            "Ratio": f"{fitted / plain:.2f}",
            "Interval holds": f"{held.mean():.0%}",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--studies", type=int, default=15, help=f"of {SCANS} scans each")
    parser.add_argument("--seed", type=int, default=1)
    print_table(rows(**vars(parser.parse_args())))
