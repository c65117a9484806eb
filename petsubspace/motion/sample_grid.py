"""The points at which frames are compared: a grid over the head, without the neck.

On a grid, a rigid transform has six scaled parameters, all in mm: the shift of the grid's centre,
and the rotation vector times a head's radius. A unit step in any of them moves the head about
equally far.
"""

from itertools import pairwise, product

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.imaging.head_outline import find_head
from petsubspace.imaging.lattice import Lattice
from petsubspace.imaging.smoothing import smooth

HEAD_RADIUS = 65.0  # mm
_PARAMETER_SCALE = np.array([1, 1, 1, *[HEAD_RADIUS] * 3])
_BLOCK = 25.0  # mm; noise is independent between cubes of this size

_NECK = 75.0  # mm below the brain's middle; the cerebellum ends above this and the neck bends
_REACH = 125.0  # mm from that middle; the nose lies within, raised arms do not
_SURROUND = 9.0  # mm around the outline, so that its whole slope takes part
_OUTLINE_FWHM = 8.0  # mm
_TIE = 1e-3  # mm; so that rounding does not decide about a voxel that lies on a limit


class SampleGrid:
    """The voxels of a mask, ordered by block. Values on the grid are arrays (..., points).

    Attributes:
        indices: The voxels, (3, points).
        points: Their RAS places in mm, (points, 3).
        blocks: The points of each cube of about 25 mm, laid out from the mask's middle.
        runs: The points as `interpolation.interpolate` takes them.
    """

    def __init__(self, mask: Bools, affine: Floats) -> None:
        self.mask, self.affine = mask, affine
        voxels = np.argwhere(mask.T)[:, ::-1]
        offsets = (voxels - (np.array(mask.shape) - 1) / 2) * rigid.voxel_sizes(affine)
        cells = np.rint(offsets / (_BLOCK + 1e-3)).astype(int)
        cells -= cells.min(0)
        cubes = np.ravel_multi_index(cells.T, cells.max(0) + 1)
        order = np.argsort(cubes, kind="stable")
        voxels, edges = voxels[order], np.flatnonzero(np.diff(cubes[order], prepend=-1, append=-1))
        self.blocks = [slice(*ends) for ends in pairwise(edges)]
        starts = np.flatnonzero(np.r_[True, (np.diff(voxels, axis=0) != (1, 0, 0)).any(1)])
        self.runs = np.column_stack([voxels[starts], np.diff(starts, append=len(voxels))])
        self._voxels = tuple(voxels.T)
        self.indices = np.ascontiguousarray(voxels.T, np.float32)
        self.points = rigid.move(affine, self.indices.T)
        self.centre = self.points.mean(0)
        self._arms = ((self.points - self.centre).T / HEAD_RADIUS).astype(np.float32)
        self._to_world = np.linalg.inv(affine[:3, :3]).T.astype(np.float32)

        # A missing neighbour is replaced by the point itself; ``interior`` says where none is.
        own = np.arange(len(self))
        numbers = np.pad(self.to_volume(own + 1), 1) - 1
        at = self.indices.astype(int) + 1
        steps = np.eye(3, dtype=int)[..., None]
        around = np.array([[numbers[tuple(at + sign * s)] for s in steps] for sign in (-1, 1)])
        self._neighbours = np.where(around < 0, own, around)
        self._complete = (around >= 0).all((0, 1))

    def __len__(self) -> int:
        return len(self.points)

    def to_volume(self, values: np.ndarray) -> np.ndarray:
        """The ``values`` (points,) as a volume (x, y, z), which is zero outside the mask."""
        volume = np.zeros(self.mask.shape, values.dtype)
        volume[self._voxels] = values
        return volume

    def from_volume(self, volume: np.ndarray) -> np.ndarray:
        """The values (points,) of a ``volume`` (x, y, z)."""
        return volume[self._voxels]

    def interior(self, known: Floats) -> Floats:
        """Weight each point's gradient by the least of ``known`` (points,) among its neighbours."""
        return np.minimum(known, known[self._neighbours].min((0, 1))) * self._complete

    def gradient(self, image: Floats) -> Floats:
        """Differentiate ``image`` (points,) along the world's axes, giving (3, points) per mm."""
        before, after = image[self._neighbours]
        return self._to_world @ ((after - before) / 2)

    def jacobian(self, gradient: Floats) -> Floats:
        """Turn an image's ``gradient`` into its derivatives (6, points) by the parameters."""
        x, y, z = gradient
        a, b, c = self._arms
        return np.vstack([gradient, b * z - c * y, c * x - a * z, a * y - b * x])

    def corners(self) -> Floats:
        """The world positions (8, 3) of the corners of the box that holds this grid."""
        ends = np.column_stack([self.indices.min(1), self.indices.max(1)])
        return rigid.move(self.affine, list(product(*ends)))

    def box(self) -> "SampleGrid":
        """Every point of the smallest box that holds this grid."""
        first, last = self.indices.min(1), self.indices.max(1)
        shift = np.eye(4)
        shift[:3, 3] = first
        return SampleGrid(np.ones((last - first + 1).astype(int), bool), self.affine @ shift)

    def parameters(self, transforms: Floats) -> Floats:
        """The scaled parameters (..., 6), in mm, of ``transforms`` (..., 4, 4)."""
        return rigid.to_parameters(transforms, self.centre) * _PARAMETER_SCALE

    def compose(self, transforms: Floats, steps: Floats) -> Floats:
        """Compose ``transforms`` (..., 4, 4) with ``steps`` (..., 6) in the scaled parameters."""
        return transforms @ rigid.from_parameters(steps / _PARAMETER_SCALE, self.centre)


def rigid_head_mask(values: Floats, view: SampleGrid) -> Bools:
    """Draw a generous mask (x, y, z) of the head, without the neck.

    Args:
        values: A smooth image, (points,).
        view: Its grid, which covers the whole field of view.
    """
    if not (values > 0).any():
        raise NoResultError("The frames hold no activity, so motion cannot be estimated.")
    image, sizes = view.to_volume(values), rigid.voxel_sizes(view.affine)
    head = find_head([smooth(image, _OUTLINE_FWHM, sizes)], sizes)
    height = (np.indices(image.shape).T - head.centre) @ view.affine[2, :3]
    near = ndimage.distance_transform_edt(~head.body, sizes) <= _SURROUND + _TIE
    return near & (height.T > -_NECK) & (head.distance < _REACH)


def grid_in(mask: Bools, affine: Floats, spacing: float) -> SampleGrid:
    """Lay a grid of points about ``spacing`` mm apart in a ``mask`` (x, y, z) with ``affine``."""
    cells = Lattice.tiling(mask.shape, spacing / rigid.voxel_sizes(affine))
    share = ndimage.affine_transform(
        mask.astype(np.float32), cells.to_voxels, output_shape=cells.shape, order=1, mode="nearest"
    )
    return SampleGrid(share > 0.49, affine @ cells.to_voxels)
