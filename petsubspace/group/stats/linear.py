"""One linear model for many regions or voxels at once, each with its own missing subjects.

The coefficients are those of least squares, and their errors assume no common variance. Each group
has its own (Aspin and Welch's statistic), which without covariates is Welch's t-test, and with one
group the test of paired differences. Along a quantity each subject has its own, which is the error
known as HC2 (Bell and McCaffrey, 2002).
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.kinetics.quality import limits

# Tables hold nine digits, so less scatter than this share of the values is rounding.
ROUNDING = 1e-7
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Design:
    """What is tested in whom. Every ``covariates`` below is (subjects, k).

    Attributes:
        matrix: (subjects, terms).
        contrasts: (tests, terms) each gives an effect from the coefficients.
        groups: (groups, subjects), 1 for the members of each.
        own_variances: Each subject has a variance of its own, and not that of its group.
        rescaled: Permutations give residuals back the size that fitting the covariates took from
            them. Without that, an outlying covariate adds false findings among few subjects.
    """

    matrix: Floats
    contrasts: Floats
    groups: Floats
    own_variances: bool = False
    rescaled: bool = False

    @classmethod
    def paired(cls, covariates: Floats) -> "Design":
        """For the mean of differences, at the mean of the covariates."""
        matrix = _common_terms(covariates)
        return cls(matrix, np.eye(matrix.shape[1])[-1:], np.ones((1, len(matrix))))

    @classmethod
    def unpaired(cls, labels: Ints | Bools, covariates: Floats) -> "Design":
        """For the difference of every two groups, beginning with those from the first.

        ``labels`` (subjects,) sort as the groups do.
        """
        groups = (np.unique(labels)[:, None] == labels).astype(float)
        matrix = np.column_stack([_common_terms(covariates), groups[1:].T])
        means = np.eye(matrix.shape[1])[-len(groups) :]
        means[0] = 0  # the others' coefficients are their differences from the first
        return cls(matrix, np.array([b - a for a, b in combinations(means, 2)]), groups)

    @classmethod
    def slope(cls, quantity: Floats, covariates: Floats) -> "Design":
        """For the change per unit of ``quantity`` (subjects,)."""
        spread = quantity.std() if np.ptp(quantity) else 1
        matrix = np.column_stack([_common_terms(covariates), (quantity - quantity.mean()) / spread])
        return cls(matrix, np.eye(matrix.shape[1])[-1:] / spread, np.ones((1, len(matrix))), True)

    @cached_property
    def strata(self) -> Floats:
        """(strata, subjects), 1 for the subjects who share a variance."""
        return np.eye(len(self.matrix)) if self.own_variances else self.groups


class LinearFit:
    """Least squares for each row of ``values`` (sites, subjects), where NaN is missing.

    Attributes:
        effect: (sites,) of the design's contrast number ``test``; NaN where the covariates hide it.
        freedom: (sites, strata) the residual degrees of freedom.
        squares: (sites, strata) the sum of squared residuals.
        shares: (sites, strata) what those squares add to the variance of the effect.
        basis: (sites, subjects, terms) orthonormal.
        tested: (sites, terms) gives the effect from the coefficients of that basis.
        residuals: (sites, subjects), 0 where a value is missing.
        weights: (sites, subjects) give the effect from the values.
        se: (sites,) the effect's; NaN where there are too few subjects, or the values do not vary.
    """

    def __init__(self, values: Floats, design: Design, test: int = 0) -> None:
        self.values, self.design, seen = values, design, np.isfinite(values)
        values = np.where(seen, values, 0).astype(float)
        packed = np.ascontiguousarray(np.packbits(seen, axis=1))
        keys = packed.view(f"V{packed.shape[1]}").ravel()
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        bases = _bases(seen[first, :, None] * design.matrix, design.contrasts[test])
        self.basis, self.tested = (part[pattern] for part in bases)
        coefficients = np.einsum("snk,sn->sk", self.basis, values)
        self.effect = (coefficients * self.tested).sum(1)
        self.residuals = values - np.einsum("snk,sk->sn", self.basis, coefficients)
        self.weights = np.einsum("snk,sk->sn", self.basis, self.tested)
        leverage = np.einsum("snk,snk->sn", self.basis, self.basis)
        strata = design.strata.T
        self.freedom = (seen - leverage) @ strata
        self.squares = self.residuals**2 @ strata
        influence = self.weights**2 @ strata
        self.shares = influence / np.maximum(self.freedom, _NEGLIGIBLE)
        varies = self.squares.sum(1) > ROUNDING**2 * (values**2).sum(1)
        # Subjects who are fitted exactly tell nothing of their variance, which matters if the
        # effect rests on them.
        idle = influence <= _NEGLIGIBLE * influence.sum(1, keepdims=True)
        enough = ((self.freedom > _NEGLIGIBLE) | idle).all(1)
        self.se = np.where(varies & enough, np.sqrt((self.shares * self.squares).sum(1)), np.nan)
        self.t = self.effect / self.se

    @property
    def df(self) -> Floats:
        """(sites,) Satterthwaite's degrees of freedom.

        A single residual says too little of its variance, so for a slope they follow from the
        design alone (Bell and McCaffrey, 2002). An outlying quantity leaves few.
        """
        if not self.design.own_variances:
            parts = (self.shares * self.squares) ** 2 / np.maximum(self.freedom, _NEGLIGIBLE)
            return self.se**4 / parts.sum(1)
        overlap = self.basis.mT @ (self.shares[..., None] * self.basis)
        spread = (self.shares**2 * (2 * self.freedom - 1)).sum(1) + (overlap**2).sum((1, 2))
        return (self.weights**2).sum(1) ** 2 / spread


def holds_level(sizes: Floats, permuted: bool = False) -> Bools:
    """Whether a test gives no more false findings than its p says.

    Args:
        sizes: (..., groups) the number of subjects in each.
        permuted: The p comes from flipping signs, and not from Student's distribution.
    """
    small, large = sizes.min(-1), sizes.max(-1)
    matched = (small > 1) & (large - small < (2 if permuted else small))
    return matched | (small >= limits.SMALLEST_UNMATCHED_GROUP)


def _bases(matrices: Floats, contrast: Floats) -> tuple[Floats, Floats]:
    """`LinearFit.basis` and `LinearFit.tested` for each of (patterns, subjects, terms)."""
    lengths, axes = np.linalg.eigh(matrices.mT @ matrices)
    spanned = lengths > _NEGLIGIBLE
    hidden = ((contrast @ axes) ** 2 * ~spanned).sum(1) > _NEGLIGIBLE * (contrast @ contrast)
    whiten = axes * (spanned / np.sqrt(np.maximum(lengths, _NEGLIGIBLE)))[:, None]
    return matrices @ whiten, np.where(hidden[:, None], np.nan, contrast @ whiten)


def _common_terms(covariates: Floats) -> Floats:
    """The covariates that vary, standardised, and then a constant."""
    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    return np.column_stack([(varying - varying.mean(0)) / varying.std(0), np.ones(len(varying))])
