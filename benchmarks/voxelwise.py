"""The voxelwise test on simulated maps: its false positives, and its speed beside nilearn's.

python benchmarks/voxelwise.py null [--studies N]
python benchmarks/voxelwise.py speed [--voxels N]
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from petsubspace.group.stats.linear import Design
from petsubspace.group.stats.permutation import permutation_test
from petsubspace.kinetics.quality import limits

SHAPE = (8, 8, 8)
PERMUTATIONS = 200


class Case(NamedTuple):
    first: int
    second: int = 0  # none for pairs
    spread: float = 1.0  # the first group's SD over the second's
    missing: float = 0.0
    covariate: bool = False  # it differs between the groups, and acts on the maps
    skew: float = 0.0  # the SD of the logarithm of log-normal values


CASES = {
    "8 pairs": Case(8),
    "20 pairs, 5% of values missing, a covariate": Case(20, missing=0.05, covariate=True),
    "3 against 4": Case(3, 4),
    "4 against 11": Case(4, 11),
    "4 against 4": Case(4, 4),
    "5 against 9, the 5 with twice the SD": Case(5, 9, 2),
    "8 against 8, a covariate": Case(8, 8, covariate=True),
    "12 against 12": Case(12, 12),
    "12 against 12, one with 3 times the SD": Case(12, 12, 3),
    "6 against 18, the 6 with 3 times the SD": Case(6, 18, 3),
    "6 against 18, the 18 with 3 times the SD": Case(6, 18, 1 / 3),
    "10 against 30 with half the SD, 5% missing, a covariate": Case(10, 30, 2, 0.05, True),
    "10 against 30, log-normal with an SD of 20%": Case(10, 30, skew=0.2),
    "10 against 30, log-normal with an SD of 50%": Case(10, 30, skew=0.5),
}


def simulate(case: Case, rng: np.random.Generator) -> tuple[np.ndarray, Design]:
    count = case.first + case.second
    second = np.arange(count) >= case.first
    noise = ndimage.gaussian_filter(
        rng.normal(size=(*SHAPE, count)), (0.8, 0.8, 0.8, 0), mode="wrap"
    )
    values = noise.reshape(-1, count) / noise.std()
    if case.skew:
        values = np.exp(case.skew * values)
    covariates = (rng.normal(size=(count, 1)) + second[:, None])[:, : int(case.covariate)]
    values = values * np.where(second, 1, case.spread) + (covariates - covariates.mean(0)).sum(1)
    values *= rng.lognormal(0, 0.3, (len(values), 1))  # some voxels vary more than others
    values[rng.random(values.shape) < case.missing] = np.nan
    design = Design.unpaired(second, covariates) if case.second else Design.paired(covariates)
    # As in the app, a voxel needs most of each group.
    enough = np.isfinite(
        values
    ) @ design.groups.T >= limits.LEAST_SHARE_WITH_VOXEL * design.groups.sum(1)
    return values[enough.all(1)], design


def shuffled_p(values: np.ndarray, design: Design, rng: np.random.Generator) -> float:
    """The lowest p of the usual test: a pooled t, whose order is that of r, and shuffled groups."""
    standard = (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)
    groups = np.tile(design.groups[1], (PERMUTATIONS, 1))
    groups[1:] = rng.permuted(groups[1:], axis=1)
    largest = np.abs(groups @ standard.T).max(1)
    return np.mean(largest >= largest[0] - 1e-9)


def null(arguments: argparse.Namespace) -> None:
    print(
        "| Study without an effect | Any voxel at p <= 0.05 | With shuffled groups |\n|---|---|---|"
    )
    for number, (name, case) in enumerate(CASES.items()):
        rng, ours, usual = np.random.default_rng(number), [], []
        for seed in range(arguments.studies):
            values, design = simulate(case, rng)
            ours.append(np.nanmin(permutation_test(values, design, PERMUTATIONS, seed).p))
            if case.second and not case.covariate:
                usual.append(shuffled_p(values, design, rng))
        rates = [f"{np.mean(np.array(p) <= 0.05):.1%}" if p else "" for p in (ours, usual)]
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


def speed(arguments: argparse.Namespace) -> None:
    """25 against 25 subjects, with a covariate."""
    from nilearn.mass_univariate import permuted_ols

    rng = np.random.default_rng(0)
    values = rng.normal(size=(arguments.voxels, 50)).astype(np.float32)
    second, age = np.arange(50) >= 25, rng.normal(size=(50, 1))
    design = Design.unpaired(second, age)
    ours = cpu_seconds(lambda: permutation_test(values, design, 5000))
    by_subject, tested = np.ascontiguousarray(values.T), second[:, None].astype(float)
    theirs = cpu_seconds(lambda: permuted_ols(tested, by_subject, age, n_perm=5000, random_state=0))
    print(f"5,000 permutations: {ours:.1f} CPU s, nilearn {theirs:.1f}; ratio {ours / theirs:.2f}")
    for permutations in (500, 5000, 50_000):
        tracemalloc.start()
        permutation_test(values[:2000], design, permutations)
        print(f"{permutations} permutations: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


def cpu_seconds(work: Callable[[], object]) -> float:
    begun = time.process_time()
    work()
    return time.process_time() - begun


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("null", "speed"))
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--voxels", type=int, default=230_000, help="a brain at 2 mm by default")
    arguments = parser.parse_args()
    {"null": null, "speed": speed}[arguments.part](arguments)


if __name__ == "__main__":
    main()
