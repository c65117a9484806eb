"""Rigid registration of the PET reference image to a T1w, by mutual information."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from petsubspace.anatomy.t1w.pet_to_t1w_metric import (
    BINS,
    DARKEST,
    MIRROR,
    Image,
    Metric,
    winsorised,
)
from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.imaging.head_outline import Head, find_head
from petsubspace.imaging.lattice import thin_out
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.quality import limits

# Lengths are in mm for an adult's head, and shrink with a smaller one. On a grid of 4 mm, the
# search would stop at a false maximum from nearly half of its starts in a head with bright cortex.
SEARCH_SPACING, COARSE_SPACING, FINE_SPACING = 10.0, 4.0, 1.5
COARSE_POINTS, FINE_POINTS = 2_000, 20_000
# How far from the head's middle the finest level, the search and the test of detail reach.
SKIN_RADIUS, HEAD_RADIUS, BRAIN_RADIUS = 125.0, 98.0, 80.0
MARGIN = 8.0  # of air around the skin
# The finest level takes the head down to this far below its middle, without the neck, which bends.
# Tissues this near the skin have a histogram of their own, since scalp is as bright as cortex in
# a T1w. That took the mean error on four simulated heads from 0.46 mm to 0.35.
NECK_BELOW, SCALP_DEPTH = 55.0, 14.0
MIN_POINTS = 10 * BINS
# The two middles differ most along the body, if one image has a neck or a cut brain.
START_SHIFTS = np.array(list(product([0], [-15, 0, 15], [-45, -30, -15, 0, 15, 30, 45])))
START_TURNS = np.radians([[0, 0, 0], *(20 * np.eye(3)), *(-20 * np.eye(3))])
# What is left of an image after this blur is taken away is its detail: gyri, nuclei, ventricles.
DETAIL_SIGMA = 6.0


@dataclass(frozen=True, eq=False)
class Coregistration:
    transform: Floats  # 4x4, RAS world mm: takes a point of the T1w to that point in petref
    settings: dict[str, Any]  # for the transform's sidecar


def coregister(
    petref: Floats, pet_affine: Floats, t1w: Floats, t1w_affine: Floats
) -> Coregistration:
    """Register two images of one head, from any offset.

    Args:
        petref: The mean PET image (x, y, z), with NaN where nothing was seen.
        pet_affine: Its voxel-to-RAS matrix, in mm.
        t1w: The other image (x, y, z), of any contrast.
        t1w_affine: Its voxel-to-RAS matrix, in mm.

    Raises:
        NoResultError: If the result cannot be right.
    """
    pet, anatomy = Image.of(petref, pet_affine, "PET image"), Image.of(t1w, t1w_affine, "T1w")
    head, pet_centre, head_grid = _locate(pet)
    scale = head.scale
    anatomy = anatomy.coarsened(FINE_SPACING * scale)
    air = ndimage.distance_transform_edt(~head.body, rigid.voxel_sizes(head_grid))

    def within(radius: float, margin: float) -> Image:
        """Negative within ``radius`` of the middle and at most ``margin`` above the skin."""
        beyond = np.maximum(head.distance - radius * scale, air - head.depth - margin * scale)
        return Image(beyond, head_grid)

    search, coarse = (
        _metric(pet, anatomy.coarsened(size), within(HEAD_RADIUS, MARGIN), size, COARSE_POINTS)
        for size in scale * np.array([SEARCH_SPACING, COARSE_SPACING])
    )
    fine = _metric(pet, anatomy, within(SKIN_RADIUS, MARGIN), FINE_SPACING * scale, FINE_POINTS)
    is_deep = within(SKIN_RADIUS, -SCALP_DEPTH).at(fine.points) < 0
    is_head = fine.points[:, 2] > pet_centre[2] - NECK_BELOW * scale
    fine = replace(fine, zones=is_deep.astype(int)).part(is_head)
    rough = _search(search, pet_centre, _locate(anatomy)[1], scale)
    rough = coarse.maximise(rough)[0]
    # A head is nearly symmetric, so the mirror image's maximum is a good start, and vice versa.
    to_mirrored, mirrored_information = _maximise_mirrored(coarse, rough)
    rough = max(
        rough, _maximise_mirrored(coarse.mirrored(), to_mirrored)[0], key=coarse.information
    )
    to_t1w, information = fine.maximise(rough)
    inner = within(BRAIN_RADIUS, -MARGIN)
    agreement = _detail_correlation(pet, fine.anatomy, inner, to_t1w, scale)

    if mirrored_information > coarse.information(rough):
        mirrored = fine.mirrored()
        to_mirrored, mirrored_information = mirrored.maximise(to_mirrored)
        other = _detail_correlation(pet, mirrored.anatomy, inner, to_mirrored, scale)
        if mirrored_information > information and other > agreement + limits.LARGEST_MIRROR_LEAD:
            raise NoResultError(
                "The registration of the PET to the T1w failed: the T1w's mirror image matches "
                f"better (correlation {other:.2f} against {agreement:.2f}). The header of one of "
                "them seems to swap left and right."
            )
    if agreement < limits.LEAST_DETAIL_AGREEMENT:
        raise _failure(f"inside the brain their details do not match (correlation {agreement:.2f})")
    if (drift := _half_drift(fine, to_t1w)) > limits.LARGEST_HALF_BRAIN_DRIFT_MM * scale:
        raise _failure(f"half of the brain matches best {drift:.0f} mm from where the whole does")
    settings = {
        "Method": "Rigid, by mutual information (DIPY)",
        "HistogramBins": BINS,
        "MutualInformation": round(information, 4),
        "DetailAgreement": round(agreement, 3),
        "HalfBrainDriftMillimetres": round(drift, 2),
    }
    return Coregistration(np.linalg.inv(to_t1w), settings)


def _failure(fault: str) -> NoResultError:
    return NoResultError(
        f"The registration of the PET to the T1w failed: {fault}.",
        "Check that both show the same head, and that their headers are right.",
    )


def _locate(image: Image) -> tuple[Head, Floats, Floats]:
    """The head on a coarse grid, its middle in world mm, and that grid's affine."""
    longest = (image.values.shape * image.spacing).max()
    coarse = image.coarsened(min(COARSE_SPACING * 1.5, longest / 32))
    head = find_head([np.nan_to_num(coarse.values)], coarse.spacing)
    return head, rigid.move(coarse.affine, [head.centre])[0], coarse.affine


def _metric(pet: Image, anatomy: Image, region: Image, spacing: float, count: int) -> Metric:
    """The metric at one resolution, over at least ``count`` points where ``region`` is negative."""
    pet = pet.coarsened(spacing)
    used = np.isfinite(pet.values)
    used[used] = region.at(pet.points(used)) < 0
    if used.sum() < MIN_POINTS:
        raise NoResultError("The PET image holds too little brain to be registered.")
    used = thin_out(used, count)
    anatomy = Image(winsorised(anatomy.values), anatomy.affine)
    points = pet.points(used)
    return Metric(points, winsorised(pet.values[used]), np.zeros(len(points), int), anatomy)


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


def _detail_correlation(
    pet: Image, anatomy: Image, region: Image, to_t1w: Floats, scale: float
) -> float:
    """Correlate the PET's fine detail with its prediction from the T1w, inside the brain.

    Any two heads share an outline, so a high mutual information alone proves little.
    """
    pet = pet.coarsened(3 * scale)
    points = pet.points(np.ones(pet.values.shape, bool))
    brightness = anatomy.at(rigid.move(to_t1w, points)).reshape(pet.values.shape)
    inner = region.at(points).reshape(pet.values.shape) < 0
    inner &= np.isfinite(pet.values + brightness)
    if inner.sum() < MIN_POINTS:
        return 0.0
    sigma = DETAIL_SIGMA * scale / pet.spacing
    weight = blur(inner.astype(np.float32), sigma)[inner]

    def detail(values: Floats) -> Floats:
        image = np.zeros(inner.shape)
        image[inner] = values
        return values - blur(image, sigma)[inner] / weight

    target = detail(winsorised(pet.values[inner]))
    design = np.transpose([detail((brightness[inner] - DARKEST) ** power) for power in (1, 2, 3)])
    fitted = design @ np.linalg.lstsq(design, target, rcond=1e-6)[0]
    return float(np.linalg.norm(fitted) / (np.linalg.norm(target) or 1))
