"""Locate the head in a coarse image of any contrast, which may also hold neck and shoulders.

Motion correction, the rough brain mask and the registration to a T1w all start from this.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import smoothing

HEAD_RADIUS = 55.0  # mm; a ball of this size fits in any adult's brain
THRESHOLD = 0.12  # of the bright tissue's level: above scatter, below muscle
DIM = 1 / 3  # of that level; activity is clipped here, so hot organs do not outscore the brain
# mm. Gaps up to twice this wide, such as skull, sulci and patchy scalp, are part of the head.
GAP_RADIUS = 8.0
FLATNESS_ALLOWED = 0.05  # so that a brain cut at both ends, a cylinder too, still scores
PEAK_SHARE = 0.7  # of the best score; the mean position above it is steadier than the maximum


@dataclass(frozen=True, eq=False)
class Head:
    """The outline and the centre of a head, on the grid of the image that it was found in."""

    body: Bools  # all that is not air
    depth: Floats  # mm below the skin
    centre: Floats  # about the middle of the brain, in voxels
    distance: Floats  # mm from the centre
    scale: float  # the head's size relative to an adult's, at most 1


def find_head(images: list[Floats], spacing: Floats) -> Head:
    """Find the body's outline from all ``images``, and the brain's centre from the first.

    Args:
        images: Smooth volumes (x, y, z) on one grid, in any unit.
        spacing: Of that grid, (3,) in mm.
    """
    body = np.any([image > THRESHOLD * bright_level(image) for image in images], 0)
    if not body.any():
        raise NoResultError("The image holds no activity.")
    gap = GAP_RADIUS * min(1, np.cbrt(body.sum() * spacing.prod() / 4) / HEAD_RADIUS)
    grown = fill_cavities(ndimage.distance_transform_edt(~body, spacing) <= gap)
    body |= depth_in(grown, spacing) > gap
    depth = depth_in(body, spacing)
    radius = min(float(depth.max()), HEAD_RADIUS)

    def blur(image: np.ndarray, sigma: float) -> Floats:
        return smoothing.blur(image.astype(np.float32), sigma / spacing)

    # Unlike neck and shoulders, however bright they are, the head is a ball with air all round.
    clipped = np.clip(images[0], 0, DIM * bright_level(images[0]))
    ball = np.maximum(blur(body, radius / 3) - blur(body, radius), 0) * np.minimum(depth, radius)
    ball *= blur(clipped, radius / 3)
    if body.all() or not ball.any():
        ball = depth
    # Roundness tells head from neck, but peaks towards a pole, so it gives only a rough place.
    rough = _peak(ball * _roundness(blur(body, radius / 2), spacing))
    # Cold sinuses and bone push the centre away, but hot spots do not pull it.
    near = body & (_distance(body.shape, rough, spacing) <= max(radius, *spacing))
    filled = blur(np.clip(images[0], 0, np.median(images[0][near])), radius / 3)
    centre = _peak(ball * filled * near) if (ball * filled * near).any() else rough
    return Head(body, depth, centre, _distance(body.shape, centre, spacing), radius / HEAD_RADIUS)


def _roundness(image: Floats, spacing: Floats) -> Floats:
    """Score the curvature by its normalised determinant: high in a ball, low in a cylinder."""
    slopes = np.gradient(image, *spacing)
    curvature = -np.array([np.gradient(slope, *spacing) for slope in slopes], float)
    total = np.trace(curvature)
    curvature /= np.where(total > 0, total, np.inf)
    curvature[range(3), range(3)] += FLATNESS_ALLOWED
    determinant = (curvature[0] * np.cross(curvature[1], curvature[2], axis=0)).sum(0)
    return np.clip(determinant, FLATNESS_ALLOWED**3, (1 / 3 + FLATNESS_ALLOWED) ** 3)


def _peak(score: Floats) -> Floats:
    """Return the centre of mass, in voxels, of the connected region around the maximum."""
    parts = ndimage.label(score >= PEAK_SHARE * score.max())[0]
    return np.array(ndimage.center_of_mass(score, parts, parts.flat[score.argmax()]))


def _distance(shape: tuple[int, ...], centre: Floats, spacing: Floats) -> Floats:
    return np.linalg.norm((np.indices(shape).T - centre) * spacing, axis=-1).T


def bright_level(image: Floats) -> float:
    """Estimate the activity of bright tissue, as the activity-weighted median of ``image``.

    Neither the air nor small hot spots move it.
    """
    values = np.sort(image[image > 0]).astype(float)
    return values[np.searchsorted(values.cumsum(), values.sum() / 2)] if len(values) else np.inf


def depth_in(body: Bools, spacing: Floats) -> Floats:
    """Compute each voxel's distance to the outside of a mask, in mm.

    Args:
        body: (x, y, z). It goes on beyond the image, unless it fills it.
        spacing: Of the grid, (3,) in mm.
    """
    if body.all():
        return ndimage.distance_transform_edt(np.pad(body, 1), spacing)[1:-1, 1:-1, 1:-1]
    return ndimage.distance_transform_edt(body, spacing)


def fill_cavities(body: Bools) -> Bools:
    """Fill the cavities of ``body`` (x, y, z), and those that the field of view cuts open."""
    body = body.copy()
    for axis in range(3):
        for face in np.moveaxis(body, axis, 0)[:: max(body.shape[axis] - 1, 1)]:
            face[:] = ndimage.binary_fill_holes(face)
    # The padding joins all the air that reaches a face of the image.
    parts = ndimage.label(np.pad(~body, 1, constant_values=True))[0]
    return parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]
