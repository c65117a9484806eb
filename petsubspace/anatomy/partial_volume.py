"""Regional partial volume correction by the geometric transfer matrix.

Each region is taken to be uniform. Its shape, blurred as the scanner blurs, is one regressor, and
each frame's voxels are fitted by least squares: the symmetric form of the method.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage, sparse

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging.lattice import extent
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import FWHM_PER_SIGMA, blur, gaussian_matrix, transform_axes

FINE_MM, MOST_DIVISIONS = 1.1, 3  # the labels are sampled this finely within a voxel
# The brain's envelope is where the labels, blurred by this SD, exceed this share. What has no
# label within it is fluid.
ENVELOPE_MM, ENVELOPE_SHARE = 5.0, 0.5
# Beyond it lie shells that end at these distances, for meninges, skull and scalp. They are cut
# into patches of this side, since sinuses, muscle and mucosa differ.
SHELLS_MM, PATCH_MM = (2.5, 4.5, 7.0), 45.0
FITTED_MM = 7.0  # from the envelope


def correct_partial_volume(
    series: Floats,
    affine: Floats,
    labels_on: Callable[[tuple[int, ...], Floats], Ints],
    indices: Sequence[int],
    fwhm: float,
    parts: Sequence[Bools] = (),
) -> Floats:
    """Estimate the curves that regions would have in a scanner without blur.

    Args:
        series: (x, y, z, frames), with NaN where a frame did not see a voxel.
        affine: Its voxel-to-RAS matrix, in mm.
        labels_on: Gives the labels on a grid of any shape and affine. They must cover all of the
            brain's tissue. Fluid and the head around the brain may be 0.
        indices: The labels that are wanted, (regions,).
        fwhm: The resolution of the series, in mm.
        parts: Masks (x, y, z) of large regions that lie inside others. Each gets the value of
            those, plus what the fit leaves unexplained in it.

    Returns:
        (regions + parts, frames) in the unit of the series; NaN where a frame lacks a region.
    """
    spacing = voxel_sizes(affine)
    coarse = labels_on(series.shape[:3], affine)
    first, last = extent(coarse != 0)
    margin = np.ceil((FITTED_MM + fwhm) / spacing).astype(int)
    first = np.maximum(first - margin, 0)
    box = tuple(map(slice, first, last + margin + 1))
    zones, fitted = _surroundings(coarse[box] != 0, spacing)

    divisions = np.clip(np.rint(spacing / FINE_MM), 1, MOST_DIVISIONS).astype(int)
    to_coarse = np.diag([*1 / divisions, 1])
    to_coarse[:3, 3] = first + (1 / divisions - 1) / 2
    fine = labels_on(tuple(zones.shape * divisions), affine @ to_coarse)
    present = np.unique(fine[fine != 0])
    for axis, count in enumerate(divisions):
        zones = zones.repeat(count, axis)
    compartments = np.where(fine != 0, np.searchsorted(present, fine), len(present) + zones)
    # A voxel's value is a mean over its width, which adds to the scanner's blur.
    sigma = np.sqrt((fwhm / FWHM_PER_SIGMA / spacing) ** 2 + 1 / 12)
    design = _blurred_shapes(compartments, divisions, sigma, fitted)

    values = np.array([frame.T[box][fitted] for frame in series.T])
    levels = _least_squares(design, values)
    curves = np.full((len(indices) + len(parts), len(values)), np.nan)
    found = np.flatnonzero(np.isin(indices, present))
    curves[found] = levels[np.searchsorted(present, np.asarray(indices)[found])]
    for row, part in enumerate(parts, len(indices)):
        if (inside := part[box][fitted]).any():
            own = levels[np.searchsorted(present, coarse[part]).clip(max=len(present) - 1)]
            left = values[:, inside] - (design[inside] @ np.nan_to_num(levels)).T
            curves[row] = own.mean(0) + np.ma.masked_invalid(left).mean(1).filled(np.nan)
    return curves


def _surroundings(labelled: Bools, spacing: Floats) -> tuple[Ints, Bools]:
    """Divide the unlabelled voxels into compartments, numbered from 0, and choose those to fit."""
    envelope = blur(labelled.astype(np.float32), ENVELOPE_MM / spacing) > ENVELOPE_SHARE
    envelope = ndimage.binary_fill_holes(envelope | labelled)
    distance = ndimage.distance_transform_edt(~envelope, spacing)
    places = zip(labelled.shape, spacing, strict=True)
    patches = np.ix_(*((np.arange(n) * size // PATCH_MM).astype(int) for n, size in places))
    patch = np.ravel_multi_index(patches, [each.max() + 1 for each in patches])
    zones = np.where(
        envelope, 0, 1 + np.digitize(distance, SHELLS_MM) + (len(SHELLS_MM) + 1) * patch
    )
    return zones, distance <= FITTED_MM


def _blurred_shapes(
    compartments: Ints, divisions: Ints, sigma: Floats, fitted: Bools
) -> sparse.csr_array:
    """Build the design matrix (voxels, compartments): each compartment, blurred as in the scan."""
    scanner = [
        gaussian_matrix(size * count, width * count, count * np.arange(size) + (count - 1) / 2)
        for size, count, width in zip(fitted.shape, divisions, sigma, strict=True)
    ]
    numbers = np.cumsum(fitted, dtype=np.int32).reshape(fitted.shape) - 1
    rows, shares = [], []
    for number, box in enumerate(ndimage.find_objects(compartments + 1)):
        box = box or (slice(0, 1),) * 3
        matrices = [matrix[:, side] for matrix, side in zip(scanner, box, strict=True)]
        reach = [np.flatnonzero(matrix.any(1)) for matrix in matrices]
        shape = (compartments[box] == number).astype(np.float32)
        blurred = transform_axes(shape, [m[near] for m, near in zip(matrices, reach, strict=True)])
        kept = (blurred > 1e-4) & fitted[np.ix_(*reach)]
        rows.append(numbers[np.ix_(*reach)][kept])
        shares.append(blurred[kept])
    starts = np.cumsum([0, *map(len, rows)])
    entries = np.concatenate(shares).astype(float), np.concatenate(rows), starts
    return sparse.csc_array(entries, (fitted.sum(), len(rows))).tocsr()


def _least_squares(design: sparse.csr_array, values: Floats) -> Floats:
    """Levels (compartments, frames) from values (frames, voxels), of which NaN are left out."""
    missing = np.isnan(values)
    varying = missing.any(0) & ~missing.all(0)
    always, sometimes = design[~missing.any(0)], design[varying]
    shared = (always.T @ always).toarray()
    levels = np.full((design.shape[1], len(values)), np.nan)
    for frame, (voxels, lacking) in enumerate(zip(values, missing, strict=True)):
        extra = sometimes[~lacking[varying]]
        normal = shared + (extra.T @ extra).toarray()
        seen = normal.diagonal() > 0
        # The ridge only settles slivers of the shells, which hardly touch the fitted voxels.
        normal = normal[np.ix_(seen, seen)] + 1e-5 * np.eye(seen.sum())
        levels[seen, frame] = np.linalg.solve(normal, (design.T @ np.nan_to_num(voxels))[seen])
    return levels
