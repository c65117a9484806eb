"""Estimate how the template would look in this scan, by fitting each tissue's activity.

The scan is modelled as the sum of the template's tissue maps, each blurred and scaled by its own
level. The deformation is then fitted to what this model leaves unexplained.

Lesions must not drive the deformation. A misplaced template leaves residuals in thin layers along
the borders of tissues, whereas an infarct, a tumour or a lobe's loss of binding is a thick patch. A
local median of scan over model keeps the patch and ignores the layers. It is divided out of the
scan as a local gain.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from petsubspace.anatomy.fitting.channels import Channels
from petsubspace.anatomy.fitting.deformation import CosineBasis
from petsubspace.anatomy.template import BRAIN, SURROUNDINGS, Tissue, Tissues
from petsubspace.anatomy.warp import Resampler
from petsubspace.arrays import Floats
from petsubspace.imaging.interpolation import grid_points, interleave, sample
from petsubspace.imaging.smoothing import blur

RESOLUTION_MM = 2.5  # SD of a typical scanner's blur: 6 mm at half maximum
ANTIALIAS = 0.4  # SD of the blur before sampling, as a share of the spacing
DEGREES_OF_FREEDOM = 8  # of the residuals' Student's t, which is robust to hot and cold spots
# These are too thin for a gain, so their levels may drift, over a window with this SD in mm.
# Otherwise the warp would shrink a diseased nucleus to its bright part, and a bright choroid plexus
# would raise the level of all ventricles until they swallowed the caudate.
DRIFTING, DRIFT_MM, DRIFT_RIDGE = (Tissue.VENTRICLE, Tissue.PUTAMEN), 7.0, 0.015
# In a single image a dim caudate passes for a larger ventricle, so it may drift by this share. With
# more, large ventricles would not be reached. In a series, any drift made the caudate worse.
CAUDATE_DRIFT = 0.2
# Between these shares of the template's detail lost, below a blur of this SD in mm, a scan ceases
# to show its own folds. Following it closely would then only hide disease.
BLURRED_AWAY, FOLD_MM = (0.03, 0.08), 4.0
# A thin sulcus shows a small part of its contrast, so a surplus is raised by this factor. Tissues
# that differ by only this many SDs of the residuals get half of it.
SHARPENING, FAINT_CONTRAST = 6.0, 3.0
DETAIL_MM = 8.0  # SD of the blur that the high-pass filter subtracts
# This volume is added to each region's when its deficit is judged. It grows where the region's
# level is under so many SDs of the residuals.
STEADYING_MM3, CLEAR_LEVEL = 500.0, 10.0
# A small tissue that starts in the wrong place would learn the wrong level, and stay there.
# So its level is held, with this relative strength, to that of a larger one like it.
TIES = [
    (Tissue.CAUDATE, Tissue.PUTAMEN, 10),
    (Tissue.PALLIDUM, Tissue.WHITE, 0.3),
    (Tissue.PUTAMEN, Tissue.CORTEX, 1),
    (Tissue.THALAMUS, Tissue.CORTEX, 1),
    (Tissue.HIPPOCAMPUS, Tissue.CORTEX, 1),
    (Tissue.FLUID, Tissue.VENTRICLE, 30),
    (Tissue.MENINGES, Tissue.SKULL, 10),  # or they could pass for the rim of the cortex
]
TIE_WEIGHT = 2e-4  # the weight of a tie of strength 1, as a share of the image's

WINDOW_MM = 5.0  # SD of the median's window
STEP = 0.3  # between the logs of the gains that are tried
LOG_GAINS = STEP * np.arange(-6.5, 7, dtype=np.float32)
# A large ventricle is a thick dark patch too, and must be reached by the warp. So where ventricles
# fill this share of a window with this SD, the gain is that of the nearest cortex. The putamen
# keeps its own.
VENTRICLE_SHARE, VENTRICLE_MM = 0.05, 7.0
MOST_BORROWED_GAIN = 0.3  # as a log; more is a tumour's, and fades out by twice as much
PUTAMEN_REACH = 10.0  # the putamen's rim ends where it fills one part in so many
# Anatomy alone gives the log gain up to this SD over a brain. Any more is noise, and a patch must
# stand out by this many times as much, or the gain would explain away the edges of a noisy brain.
ANATOMICAL_SPREAD, NOISE_DEVIATIONS = 0.1, 5.0
EDGE_SPREAD = 0.15  # the local SD of the log gain that halves a voxel's weight


@dataclass(frozen=True, eq=False)
class View:
    """The scan, resampled by the affine transform onto the grid of a `CosineBasis`."""

    basis: CosineBasis
    images: Floats  # (channels, x, y, z)
    seen: Floats  # (x, y, z), from 0 to 1
    resolution: float  # SD in mm of the blur in ``images``

    @classmethod
    def of(cls, channels: Channels, to_pet: Floats, basis: CosineBasis) -> Self:
        """Sample ``channels`` where the 4x4 matrix ``to_pet`` takes the grid of ``basis``."""
        voxels = grid_points(basis.shape, np.linalg.inv(channels.affine) @ to_pet @ basis.affine)
        pulled = sample(_antialiased(channels, basis.spacing), voxels + 1)
        # A large voxel blurs twice: as a box when it is filled, and when it is interpolated.
        from_voxels = 0.5 * max(channels.spacing.mean() - 2.5, 0)
        widths = [RESOLUTION_MM, ANTIALIAS * basis.spacing, from_voxels]
        images, seen = pulled[:-1] / np.maximum(pulled[-1], 0.05), np.clip(4 * pulled[-1] - 3, 0, 1)
        return cls(basis, images, seen, float(np.linalg.norm(widths)))


@dataclass(frozen=True, eq=False)
class Appearance:
    """The fit of the tissues' levels to a `View`.

    The channels are whitened, so that their residuals are uncorrelated and have a variance of 1.
    """

    view: View
    images: Floats  # (channels, x, y, z), without focal changes
    residuals: Floats
    weights: Floats  # (x, y, z)
    fractions: Floats  # (tissues, x, y, z), deformed and blurred
    levels: Floats  # (channels, tissues)
    voxels: Floats  # (3, x, y, z): each point's place in the tissues' grid

    @classmethod
    def fit(cls, view: View, tissues: Tissues, voxels: Floats) -> Self:
        """Fit the tissues' levels, with the deformation held still.

        Args:
            view: The scan.
            tissues: The template.
            voxels: The place of each point of the view in the tissues' grid, (3, x, y, z).
        """
        spacing = view.basis.spacing
        fractions = blur(sample(tissues.fractions, voxels), view.resolution / spacing)
        weights = robust = view.seen * sample(tissues.weights[..., None], voxels)[0]
        prior_weights, images = weights, view.images
        for _ in range(2):
            levels = _levels(fractions, images, robust)
            inner = _mix(levels[:, BRAIN], fractions[BRAIN])
            outer = _mix(levels[:, SURROUNDINGS], fractions[SURROUNDINGS])
            ratio = (view.images[0] - outer[0]) / np.maximum(inner[0], 1e-3)
            gain, confidence = _focal_gain(ratio, fractions, view.seen, spacing)
            images, weights = outer + (view.images - outer) / gain, prior_weights * confidence
            residuals: Floats = images - inner - outer
            for part in fractions[list(DRIFTING)]:
                residuals -= _drift(residuals, part, weights, spacing) * part
            if len(residuals) == 1:
                part = fractions[Tissue.CAUDATE]
                most = CAUDATE_DRIFT * abs(levels[0, Tissue.CAUDATE])
                residuals -= _drift(residuals, part, weights, spacing).clip(-most, most) * part
            whiten = _whitening(
                residuals, np.minimum(robust, weights) * (1 - fractions[Tissue.AIR])
            )
            residuals = _mix(whiten, residuals)
            robust = weights / (1 + (residuals**2).sum(0) / DEGREES_OF_FREEDOM)
        levels = whiten @ levels
        images = _mix(levels, fractions) + residuals
        return cls(view, images, residuals, weights, fractions, levels, voxels)

    def template_image(self, tissues: Tissues) -> Floats:
        """Fill the undeformed, unblurred ``tissues`` with these levels, as (channels, x, y, z)."""
        return _mix(self.levels, np.moveaxis(tissues.fractions, -1, 0))

    def detail_correlation(self) -> float:
        """Correlate the high-pass filtered scan with the fitted template, in and at the brain."""
        weights = self.weights * self.fractions[: Tissue.SINUS].sum(0)
        pair = np.array([self.images, self.images - self.residuals])
        sigma = DETAIL_MM / self.view.basis.spacing
        pair -= blur(pair * weights, sigma) / np.maximum(blur(weights, sigma), 1e-3)
        return float(np.corrcoef((pair * np.sqrt(weights)).reshape(2, -1))[0, 1])

    def sharpness(self) -> float:
        """Rate how well the scan shows the folds of the template's cortex, from 0 to 1.

        It is 1 where the scan resolves about 4 mm or less, and 0 from about 6 mm.
        """
        fitted = self.images - self.residuals
        detail = fitted - blur(fitted, FOLD_MM / self.view.basis.spacing)
        weighted = detail * self.weights * self.fractions[Tissue.CORTEX]
        lacking = -np.vdot(weighted, self.residuals) / (np.vdot(weighted, detail) + 1e-9)
        return float(np.interp(lacking, BLURRED_AWAY, (1, 0)))

    def surplus(self) -> Floats:
        """Estimate how much more of each tissue the scan shows than the template, as `fractions`.

        A brain's folds and fluid spaces are not the template's. Where tissues mix, the residual is
        put down to those whose levels would explain it, as far as their contrast exceeds the noise.
        The putamen borders on neither, so a residual there is put down to disease.
        """
        fitted = self.images - self.residuals
        residuals = self.residuals * self.weights * (1 - _at_putamen(self.fractions))
        squares = _mix((self.levels**2).sum(0, keepdims=True), self.fractions) - (fitted**2).sum(0)
        pull = _mix(self.levels.T, residuals) - (fitted * residuals).sum(0)
        return SHARPENING * self.sharpness() * self.fractions * pull / (squares + FAINT_CONTRAST**2)

    def deficits(self, tissues: Tissues) -> Floats:
        """Compute the share of its expected activity that each region lacks, by its index.

        A lesion that the gain explains leaves no deficit. A region that lies in fluid does.
        """
        labels = Resampler(self.voxels).labels(tissues.labels)
        inside, count = labels > 0, tissues.labels.max() + 1
        weights, residuals = self.weights[inside], self.residuals[0, inside]
        size, lacking, expected = (
            np.bincount(labels[inside], weights * values, count)
            for values in (1, -residuals, self.images[0, inside] - residuals)
        )
        # Chance would decide in a region that is cold, small or noisy.
        level = np.maximum(expected / np.maximum(size, 1), expected.sum() / size.sum())
        steadying = STEADYING_MM3 * np.maximum(CLEAR_LEVEL / level, 1) ** 2
        return lacking / level / (size + steadying / self.view.basis.spacing**3)


@lru_cache(1)  # successive rounds share a spacing
def _antialiased(channels: Channels, spacing: float) -> Floats:
    """Blur the channels and what was seen, as (x, y, z, channels + 1) with a border of zeros."""
    stack = np.concatenate([channels.images * channels.seen, channels.seen[None]])
    stack = blur(stack, ANTIALIAS * spacing / channels.spacing)
    return interleave(np.pad(stack, [(0, 0)] + [(1, 1)] * 3))


def _mix(matrix: Floats, volumes: Floats) -> Floats:
    return (matrix @ volumes.reshape(len(volumes), -1)).reshape(-1, *volumes.shape[1:])


def _at_putamen(fractions: Floats) -> Floats:
    """Weights (x, y, z) that are 1 in the putamen and its blurred rim, and 0 elsewhere."""
    return np.minimum(PUTAMEN_REACH * fractions[Tissue.PUTAMEN], 1)


def _drift(residuals: Floats, part: Floats, weights: Floats, spacing: float) -> Floats:
    """Estimate a smooth local change in the level of one tissue, whose fractions are ``part``."""
    sums = blur(np.concatenate([residuals, part[None]]) * (weights * part), DRIFT_MM / spacing)
    return sums[:-1] / (sums[-1] + DRIFT_RIDGE)


def _levels(fractions: Floats, images: Floats, weights: Floats) -> Floats:
    """Fit the levels (channels, tissues) by weighted least squares, coupling those in `TIES`."""
    design = fractions.reshape(len(Tissue), -1)
    weighted = design * (weights.ravel() / max(weights.sum(), 1))
    unit = np.eye(len(Tissue))
    ties = np.array([strength * (unit[a] - unit[b]) for a, b, strength in TIES])
    normal = weighted @ design.T + TIE_WEIGHT * ties.T @ ties + 1e-7 * unit
    return np.linalg.solve(normal, weighted @ images.reshape(len(images), -1).T).T.astype("f4")


def _whitening(residuals: Floats, weights: Floats) -> Floats:
    """Return the matrix that gives the channels' residuals a unit covariance."""
    rows = residuals.reshape(len(residuals), -1)
    covariance = (rows * weights.ravel()) @ rows.T / max(weights.sum(), 1)
    covariance = covariance + (1e-5 * np.trace(covariance) + 1e-12) * np.eye(len(rows))
    return np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)


def _focal_gain(
    ratio: Floats, fractions: Floats, seen: Floats, spacing: float
) -> tuple[Floats, Floats]:
    """Estimate the brain's local gain, and each voxel's weight in fitting the deformation.

    Args:
        ratio: The brain's activity in the scan over that in the fitted template, (x, y, z).
        fractions: The template's tissues on the same grid, (tissues, x, y, z).
        seen: From 0 to 1, (x, y, z).
        spacing: Of the grid, in mm.

    Returns:
        The gain, which is 1 in ordinary tissue, and weights from 0 to 1, which are small in a
        patch and at its edge. Both are (x, y, z).
    """
    brain, window = fractions[: Tissue.VENTRICLE].sum(0), WINDOW_MM / spacing
    ventricles = blur(fractions[Tissue.VENTRICLE], VENTRICLE_MM / spacing)
    clear = np.maximum(1 - ventricles / VENTRICLE_SHARE, 0)
    weights = seen * brain**2 * clear
    log_gain = _local_median(np.log(np.maximum(ratio, 0.1)), weights, window)
    spread = 1.48 * np.median(np.abs(log_gain[weights >= weights.max() / 2]))
    chance = NOISE_DEVIATIONS * np.maximum(spread - ANATOMICAL_SPREAD, 0)
    log_gain *= np.maximum(1 - chance**2 / (log_gain**2 + 1e-9), 0)
    cortex = weights * fractions[Tissue.CORTEX]
    lent = log_gain * np.clip(2 - log_gain / MOST_BORROWED_GAIN, 0, 1)
    total, held = blur(np.array([lent * cortex, cortex]), 2 * window)
    own = np.maximum(clear, _at_putamen(fractions))
    log_gain = own * log_gain + (1 - own) * total / (held + 1e-3)
    size, mean, square = blur(brain * np.array([log_gain**n for n in range(3)]), 0.8 * window)
    variance = square / (size + 1e-3) - (mean / (size + 1e-3)) ** 2
    return np.exp(log_gain), np.exp(-np.abs(log_gain)) / (1 + (variance / EDGE_SPREAD**2) ** 2)


def _local_median(values: Floats, weights: Floats, sigma: float) -> Floats:
    """Filter by a weighted median in a Gaussian window, giving 0 where there is no weight.

    Unlike SciPy's median filter, it takes weights, and changes smoothly with the image.
    """
    levels = LOG_GAINS[:, None, None, None]
    votes = weights * np.clip((values - levels) / STEP, -1, 1)
    balance = blur(votes, sigma) - 2e-3 * np.sign(levels)
    passed = np.clip(balance[:-1] / np.maximum(balance[:-1] - balance[1:], 1e-9), 0, 1)
    return LOG_GAINS[0] + STEP * passed.sum(0)
