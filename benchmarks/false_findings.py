"""How often each design finds an effect in simulated studies that have none. The aim is 5%.

python benchmarks/false_findings.py {regions,voxels} [--studies N] [--designs NAME ...]

A regional study has one region. A voxelwise one has 64 voxels, which share a third of their
variance, as a subject's voxels do; it counts if any voxel has a corrected p of 0.05 or less.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from printing import print_table

from petsubspace.group.stats import descriptive
from petsubspace.group.stats.linear import Design
from petsubspace.group.stats.permutation import permutation_test

VOXELS, PERMUTATIONS, SHARED = 64, 200, 1 / 3
SUBJECTS = (8, 16, 40)
# The shares of the subjects in each group. The first group is never the larger.
DESIGNS = {
    "paired": [1.0],
    "two groups": [1 / 3, 2 / 3],
    "interaction": [1 / 3, 2 / 3],
    "three groups": [1 / 4, 1 / 3, 5 / 12],
    "slope": [1.0],
}


class Noise(NamedTuple):
    spread: float = 1.0  # the SD of the first group or session, or highest score, over the last's
    skew: float = 0.0  # the SD of the logarithm of log-normal values
    outlier: bool = False  # one score lies 5 SDs out. Groups and pairs have it as a covariate.


NOISES = {
    "Normal": Noise(),
    "SDs of 3 to 1": Noise(spread=3),
    "Log-normal": Noise(skew=0.3),
    "Outlying score": Noise(outlier=True),
    "All three": Noise(3, 0.3, True),
}


def labels_of(name: str, subjects: int) -> np.ndarray:
    """Each subject's group. Eight are split evenly, since the app tests no other split of them."""
    shares = DESIGNS[name] if subjects > 8 else np.full(len(DESIGNS[name]), 1 / len(DESIGNS[name]))
    return np.searchsorted(np.cumsum(shares), (np.arange(subjects) + 0.5) / subjects)


def simulate(
    name: str, subjects: int, noise: Noise, sites: int, shared: float, rng: np.random.Generator
) -> tuple[np.ndarray, Design]:
    """Values or their changes (sites, subjects) without an effect, and their design."""
    labels, score = labels_of(name, subjects), rng.normal(size=subjects)
    if noise.outlier:
        score[rng.integers(subjects)] = 5
    covariates = score[:, None] if noise.outlier else np.empty((subjects, 0))
    draws = np.sqrt(shared) * rng.normal(size=(2, 1, subjects))
    draws = draws + np.sqrt(1 - shared) * rng.normal(size=(2, sites, subjects))
    if noise.skew:
        draws = np.exp(noise.skew * draws) - np.exp(noise.skew**2 / 2)
    if name == "paired":
        return draws[1] - noise.spread * draws[0], Design.paired(covariates)
    if name == "slope":
        rank = score.argsort().argsort() / (subjects - 1)
        return draws[0] * noise.spread**rank, Design.slope(score, np.empty((subjects, 0)))
    draws = draws * noise.spread ** (1 - labels / labels.max())
    values = 1 + draws[1] - draws[0] if name == "interaction" else draws[0]  # all change alike
    return values, Design.unpaired(labels, covariates)


def regions(name: str, subjects: int, noise: Noise, studies: int, seed: int) -> Iterator[float]:
    """Each study's p. Ten studies at a time share their scores."""
    rng = np.random.default_rng(seed)
    for _ in range(studies // 10):
        values, design = simulate(name, subjects, noise, 10, 0, rng)
        if name == "paired":
            yield from descriptive.contrast(values, design, np.zeros_like(values))["p"]
        else:
            tests = {"slope": descriptive.slope, "three groups": descriptive.any_difference}
            yield from tests.get(name, descriptive.contrast)(values, design)["p"]


def voxels(name: str, subjects: int, noise: Noise, studies: int, seed: int) -> Iterator[float]:
    """Each study's lowest corrected p."""
    rng = np.random.default_rng(seed)
    for study in range(studies):
        values, design = simulate(name, subjects, noise, VOXELS, SHARED, rng)
        if noise.outlier and name != "slope":  # as the app does
            design = replace(design, rescaled=True)
        yield permutation_test(values, design, PERMUTATIONS, study).p.min()


def rows(arguments: argparse.Namespace) -> Iterator[dict[str, str]]:
    part, seeds = {"regions": regions, "voxels": voxels}[arguments.part], np.random.default_rng(0)
    for name, subjects in product(DESIGNS, SUBJECTS):
        row = {
            "Design": name,
            "Subjects": "+".join(map(str, np.bincount(labels_of(name, subjects)))),
        }
        cells = zip(NOISES.items(), seeds.integers(2**32, size=len(NOISES)), strict=True)
        if name in arguments.designs:
            for (title, noise), seed in cells:
                p = np.fromiter(part(name, subjects, noise, arguments.studies, seed), float)
                row[title] = f"{100 * np.mean(p <= 0.05):.1f}"
            yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=("regions", "voxels"))
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    print_table(rows(parser.parse_args()))


if __name__ == "__main__":
    main()
