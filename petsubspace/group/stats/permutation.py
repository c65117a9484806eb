"""Family-wise correction over voxels, from the largest statistic of each permutation.

A permutation flips the signs of the subjects' residuals (Winkler et al., 2014). Shuffling the
groups instead would find an effect in most studies whose smaller group varies more.
With three or more groups, a voxel's statistic is the largest of any two, which tests whether any
differ.

With few subjects the largest t is always that of a voxel whose variance is tiny by chance, which
hides real effects. So a share of the typical voxel's variance is added to each (Tusher et al.,
2001). The signs do not change that share, so the test stays valid.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.group.stats.linear import Design, LinearFit

_VOXELS, _FLIPS = 512, 64  # at a time, so that the arrays stay in the processor's cache
_FEW = 20  # degrees of freedom
_BORROWED = 2  # the typical variance counts as this many degrees of freedom
_TIE = 1 - 1e-4  # the flips are computed in single precision


class VoxelTest(NamedTuple):
    """Each array is (voxels,), and NaN where no test could be made."""

    effect: Floats
    t: Floats
    tmod: Floats  # what the permutations judge: t, moderated if there are few subjects
    p: Floats  # two-sided, and corrected for all voxels
    permutations: int  # fewer than were asked for if there are no more


def permutation_test(values: Floats, design: Design, permutations: int, seed: int = 0) -> VoxelTest:
    """Test every voxel, with the chance of any false positive held at each p.

    Args:
        values: (voxels, subjects), NaN where missing. For pairs, their differences.
        design: Of the subjects.
        permutations: How many to draw. If there are no more than that, all are used.
        seed: For drawing them.

    Returns:
        The effect in the values' unit, and its statistics. With several contrasts, they are the
        sizes of those of the two groups that differ most clearly.
    """
    signs = _signs(values.shape[1], permutations, seed)
    found, largest = np.empty((len(design.contrasts), 3, len(values))), np.zeros(len(signs))
    for test, (effect, t, tmod) in enumerate(found):
        added = _added_variance(values, design, test)
        for start in range(0, len(values), _VOXELS):
            block = slice(start, start + _VOXELS)
            fit = LinearFit(values[block], design, test)
            effect[block], t[block] = fit.effect, fit.t
            tmod[block] = fit.effect / np.sqrt(fit.se**2 + added) if added else fit.t
            if np.isfinite(fit.t).any():
                np.fmax(largest, _largest_t(fit, signs, added), out=largest)
    found = np.abs(found) if len(found) > 1 else found
    effect, t, tmod = found[found[:, 2].argmax(0), :, np.arange(len(values))].T
    as_large = len(signs) - np.searchsorted(np.sort(largest), _TIE * np.abs(tmod))
    p = np.where(np.isfinite(t), (1 + as_large) / (1 + len(signs)), np.nan)
    return VoxelTest(effect, t, tmod, p, 1 + len(signs))


def count_permutations(subjects: int, asked: int) -> int:
    """How many of the ``asked`` a test of ``subjects`` would use. Its lowest p is one over this."""
    return min(2 ** (subjects - 1), asked)


def _added_variance(values: Floats, design: Design, test: int) -> float:
    freedom = len(design.matrix) - design.matrix.shape[1]
    if freedom >= _FEW or not len(values):
        return 0.0
    fit = LinearFit(values[:: 1 + len(values) // (8 * _VOXELS)], design, test)
    if np.isnan(fit.t).all():
        return 0.0
    typical = np.median(_null_variance(fit, _null_residuals(fit)))
    return float(typical * _BORROWED / max(freedom, 1))


def _signs(subjects: int, permutations: int, seed: int) -> np.ndarray:
    """Bits (permutations - 1, subjects), packed: the data as they are make the last one."""
    if 2 ** (subjects - 1) <= permutations:  # flipping every sign changes no |t|
        flips = np.arange(1, 2 ** (subjects - 1))[:, None] >> np.arange(subjects) & 1
        return np.packbits(flips, axis=1)
    shape = permutations - 1, -(-subjects // 8)
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def _largest_t(fit: LinearFit, signs: np.ndarray, added: float) -> Floats:
    """The largest |t| of each flip. Only the projections on the basis change with the signs."""
    kept, null = np.isfinite(fit.t), _null_residuals(fit)
    scale = _null_variance(fit, null)  # dividing by it suits single precision
    null, constant = null / np.sqrt(scale)[:, None], (1 + added / scale).astype(np.float32)
    # If r are the flipped residuals, b = basis.r, and S holds each subject's share, the variance is
    # r.Sr - 2 b.(basis.Sr) + b.(basis.S basis)b. The basis is turned to make the last diagonal.
    basis, shares = fit.basis[kept], (fit.shares[kept] @ fit.design.strata)[..., None]
    overlap, turn = np.linalg.eigh(basis.mT @ (shares * basis))
    tested = np.einsum("sj,sjk->ks", fit.tested[kept], turn).astype(np.float32, order="C")
    terms = basis @ turn * null[..., None]
    terms = np.array([terms, terms * (overlap[:, None] - 2 * shares)], np.float32)
    terms = terms.transpose(0, 2, 3, 1).reshape(2, null.shape[1], -1)
    largest = np.empty(len(signs))
    for start in range(0, len(signs), _FLIPS):
        bits = np.unpackbits(signs[start : start + _FLIPS], axis=1, count=null.shape[1])
        flips = 1 - 2 * bits.astype(np.float32)
        b, pulls = (flips @ terms).reshape(2, len(flips), *tested.shape)
        variance = np.einsum("fks,fks->fs", b, pulls) + constant
        effect = np.einsum("fks,ks->fs", b, tested)
        effect *= effect
        effect /= np.maximum(variance, 1e-7, out=variance)
        largest[start : start + _FLIPS] = effect.max(1)
    return np.sqrt(largest)


def _null_residuals(fit: LinearFit) -> Floats:
    """Of the model without the tested terms, at the voxels that have a t.

    That model weights each group by its precision, pooled over these voxels. Otherwise the noise
    of the more variable group would pass into the other's residuals.
    """
    design, kept = fit.design, np.isfinite(fit.t)
    freedom = (np.isfinite(fit.values) - (fit.basis**2).sum(2))[kept].sum(0) @ design.groups.T
    variances = fit.residuals[kept] ** 2 @ design.groups.T / freedom.clip(1e-9)
    shares = (variances / variances.sum(1, keepdims=True)).mean(0)
    spread = np.sqrt(shares.clip(1e-3) @ design.groups)
    untested = design.matrix * ~design.contrasts.any(0) / spread[:, None]
    null = LinearFit(fit.values[kept] / spread, replace(design, matrix=untested))
    left = (1 - (null.basis**2).sum(2)).clip(1e-3) if design.rescaled else 1
    return spread * null.residuals / np.sqrt(left)


def _null_variance(fit: LinearFit, null: Floats) -> Floats:
    """The variance of the effect, if those residuals were all noise."""
    return (fit.shares[np.isfinite(fit.t)] * (null**2 @ fit.design.strata.T)).sum(1)
