"""Rigid registration of the PET reference image to a T1w.

Mutual information finds the head's pose from any start, and a fit in small patches refines it.
"""

from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from petsubspace.anatomy.t1w.matching import BINS, MIRROR, Image, Metric, Patches, winsorised
from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.imaging.head_outline import Head, find_head
from petsubspace.imaging.interpolation import grid_points
from petsubspace.imaging.lattice import thin_out
from petsubspace.kinetics.quality import limits

# Lengths are in mm for an adult's head, and shrink with a smaller one. On a grid of 4 mm, the
# search would stop at a false maximum from nearly half of its starts in a head with bright cortex.
FINEST = 1.5
LEVELS = (10.0, 2_000), (4.0, 2_000), (FINEST, 20_000)  # each a spacing, and a number of points
HEAD_RADIUS, MARGIN = 98.0, 8.0  # the points reach this far from the middle, and above the skin
# The patches' centres lie this deep under the skin, and at most this far down, since a neck bends.
SCALP_DEPTH, NECK_BELOW = 15.0, 50.0
# The two middles differ most along the body, if one image has a neck or a cut brain.
START_SHIFTS = np.array(list(product([0], [-15, 0, 15], [-45, -30, -15, 0, 15, 30, 45])))
START_TURNS = np.radians([[0, 0, 0], *(20 * np.eye(3)), *(-20 * np.eye(3))])


def coregister(
    petref: Floats, pet_affine: Floats, t1w: Floats, t1w_affine: Floats
) -> tuple[Floats, dict[str, Any]]:
    """Register two images of one head, from any offset.

    Args:
        petref: The mean PET image (x, y, z), with NaN where nothing was seen.
        pet_affine: Its voxel-to-RAS matrix, in mm.
        t1w: The other image (x, y, z), of any contrast.
        t1w_affine: Its voxel-to-RAS matrix, in mm.

    Returns:
        The 4x4 matrix in RAS mm that takes a point of the T1w to that point in ``petref``, and
        fields for its sidecar.

    Raises:
        NoResultError: If the result cannot be right.
    """
    pet, anatomy = Image.of(petref, pet_affine, "PET image"), Image.of(t1w, t1w_affine, "T1w")
    head, pet_centre, head_grid = _locate(pet)
    scale = head.scale
    anatomy = anatomy.coarsened(FINEST * scale)
    # Above the skin
    height = ndimage.distance_transform_edt(~head.body, rigid.voxel_sizes(head_grid)) - head.depth
    around = np.maximum(head.distance - HEAD_RADIUS * scale, height - MARGIN * scale)
    search, coarse, fine = (
        _metric(pet, anatomy, Image(around, head_grid), spacing * scale, count)
        for spacing, count in LEVELS
    )
    neck = pet_centre[2] - NECK_BELOW * scale - grid_points(height.shape, head_grid)[2]
    inner = Image(np.maximum(height + SCALP_DEPTH * scale, neck), head_grid)
    patches = Patches(pet, anatomy, inner, scale)
    rough = coarse.maximise(_search(search, pet_centre, _locate(anatomy)[1], scale))[0]
    # A head is nearly symmetric, so the mirror image's maximum is a good start, and vice versa.
    to_mirrored, mirrored_information = _maximise_mirrored(coarse, rough)
    second = _maximise_mirrored(coarse.mirrored(), to_mirrored)[0]
    rough = max(rough, second, key=coarse.information)
    best, information = fine.maximise(rough)
    to_t1w = patches.refine(best)
    agreement = patches.agreement(to_t1w)

    if mirrored_information > coarse.information(rough):
        other = patches.agreement(patches.refine(MIRROR @ to_mirrored))
        if other > agreement + limits.LARGEST_MIRROR_LEAD:
            raise NoResultError(
                "The registration of the PET to the T1w failed: the T1w's mirror image matches "
                f"better (correlation {other:.2f} against {agreement:.2f}). The header of one of "
                "them seems to swap left and right."
            )
    if agreement < limits.LEAST_DETAIL_AGREEMENT:
        raise _failure(f"inside the brain their details do not match (correlation {agreement:.2f})")
    if (drift := _half_drift(fine, best)) > limits.LARGEST_HALF_BRAIN_DRIFT_MM * scale:
        raise _failure(f"half of the brain matches best {drift:.0f} mm from where the whole does")
    settings = {
        "Method": "Rigid, by mutual information (DIPY), refined by least squares in patches",
        "MutualInformation": round(information, 4),
        "DetailAgreement": round(agreement, 3),
        "HalfBrainDriftMillimetres": round(drift, 2),
    }
    return np.linalg.inv(to_t1w), settings


def _failure(fault: str) -> NoResultError:
    return NoResultError(
        f"The registration of the PET to the T1w failed: {fault}.",
        "Check that both show the same head, and that their headers are right.",
    )


def _locate(image: Image) -> tuple[Head, Floats, Floats]:
    """The head on a coarse grid, its middle in world mm, and that grid's affine."""
    longest = (image.values.shape * image.spacing).max()
    coarse = image.coarsened(min(6.0, longest / 32))  # mm
    head = find_head([np.nan_to_num(coarse.values)], coarse.spacing)
    return head, rigid.move(coarse.affine, [head.centre])[0], coarse.affine


def _metric(pet: Image, anatomy: Image, region: Image, spacing: float, count: int) -> Metric:
    """The metric at one resolution, over at least ``count`` points where ``region`` is negative."""
    pet = pet.coarsened(spacing)
    used = np.isfinite(pet.values)
    used[used] = region.at(pet.points(used))[0] < 0
    if used.sum() < 10 * BINS:
        raise NoResultError("The PET image holds too little brain to be registered.")
    used = thin_out(used, count)
    anatomy = anatomy.coarsened(spacing)
    anatomy = Image(np.ascontiguousarray(winsorised(anatomy.values)), anatomy.affine)
    return Metric(pet.points(used), winsorised(pet.values[used]), anatomy)


def _search(metric: Metric, pet_centre: Floats, t1w_centre: Floats, scale: float) -> Floats:
    """Optimise from the most promising shift at each of several tilts, and return the best."""
    maxima = []
    for turn in START_TURNS:
        starts = [[*(t1w_centre - pet_centre + scale * shift), *turn] for shift in START_SHIFTS]
        poses = rigid.from_parameters(starts, pet_centre)
        maxima.append(metric.maximise(max(poses, key=metric.information)))
    return max(maxima, key=lambda maximum: maximum[1])[0]


def _maximise_mirrored(metric: Metric, to_t1w: Floats) -> tuple[Floats, float]:
    """Register to the mirrored T1w, starting from where a symmetric head would match it."""
    mirrored, centre = metric.mirrored(), metric.points.mean(0)
    # The head's midline plane is not known, so planes at several angles through it are tried.
    normals = np.array([[1, *slopes] for slopes in product(np.linspace(-0.3, 0.3, 5), repeat=2)])
    starts = []
    for normal in normals / np.linalg.norm(normals, axis=1, keepdims=True):
        reflection = np.eye(4)
        reflection[:3] -= 2 * np.outer(normal, [*normal, -normal @ centre])
        starts.append(MIRROR @ to_t1w @ reflection)
    return mirrored.maximise(max(starts, key=mirrored.information))


def _half_drift(metric: Metric, to_t1w: Floats) -> float:
    """Register the front and the back of the brain alone, and return the larger move in mm."""
    centred = metric.points - metric.points.mean(0)
    front = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
    return max(
        float(rigid.mean_distance(half.maximise(to_t1w)[0], to_t1w, half.points))
        for half in (metric.part(front), metric.part(~front))
    )
