"""Find the head, and the frames that show it."""

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats
from petsubspace.motion import rigid
from petsubspace.motion.frames import rescaling
from petsubspace.motion.grid import Grid

_HEIGHT = 150.0  # mm below the crown; the cerebellum ends about here and the neck bends
_LEAST_SECTION = 1500.0  # mm2; anything thinner above the head is a marker or a line
_SURROUND = 12.0  # mm around the outline, so that its whole slope and the scalp take part
_OUTLINE_SIGMA = 5.0  # mm


def find_head(image: Floats, affine: Floats) -> Bools:
    """A generous mask of the head in a smooth image, without neck and shoulders."""
    sizes = rigid.voxel_sizes(affine)
    image = ndimage.gaussian_filter(image, _OUTLINE_SIGMA / sizes, mode="nearest")
    height = rigid.move(affine, np.indices(image.shape).reshape(3, -1).T)[:, 2].reshape(image.shape)
    active = _outline(image, np.ones(image.shape, bool))
    heights = np.sort(height[active])
    cap = min(int(_LEAST_SECTION * 10 / sizes.prod()), len(heights) // 10)
    above_neck = height > heights[-1 - cap] + 10 - _HEIGHT - 1e-3
    parts, _ = ndimage.label(_outline(image, above_neck))
    head = ndimage.binary_fill_holes(parts == 1 + np.bincount(parts.ravel())[1:].argmax())
    return (ndimage.distance_transform_edt(~head, sampling=sizes) <= _SURROUND + 1e-3) & above_neck


def head_grid(head: Bools, affine: Floats, spacing: float) -> Grid:
    """Points about ``spacing`` mm apart in a mask."""
    extent = head.shape * rigid.voxel_sizes(affine)
    shape = np.ceil(extent / spacing - 1e-3).astype(int)
    to_mask = rescaling(np.array(head.shape) / shape)
    share = ndimage.affine_transform(
        head.astype(np.float32), to_mask, output_shape=tuple(shape), order=1, mode="nearest"
    )
    return Grid(share > 0.49, affine @ to_mask)


def _outline(image: Floats, within: Bools) -> Bools:
    """What is brighter than a share of the level at which the typical count lies."""
    values = np.sort(image[within & (image > 0)])
    counts = np.cumsum(values, dtype=float)
    return within & (image >= 0.4 * values[np.searchsorted(counts, counts[-1] / 2)])
