"""Images of the simulated head on one grid: blurred, moved and noisy."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging import rigid
from petsubspace.imaging.interpolation import grid_points
from petsubspace.imaging.smoothing import smooth
from petsubspace.simulate import head

_ANATOMY_STEP = 2.1  # mm; no common voxel size, so that no pose is spared interpolation
_ANATOMY_SHAPE = tuple(((head.HIGHEST_CORNER - head.LOWEST_CORNER) // _ANATOMY_STEP).astype(int))
_ANATOMY_AFFINE = np.diag([*[_ANATOMY_STEP] * 3, 1.0])
_ANATOMY_AFFINE[:3, 3] = head.LOWEST_CORNER
_NOISE_FWHM = 3.5  # mm; reconstruction correlates the noise of neighbouring voxels
_SCATTER_SIGMA = 25.0  # mm; counts from this far away add to a voxel's noise
_T1_GREY = 620
_T1_BRIGHTNESS = {
    **{"white": 1000, "midbrain": 850, "thalamus": 780, "fluid": 150},
    **{"skull": 100, "scalp": 850, "vessel": 250, "muscle": 480},
}


@dataclass(frozen=True, eq=False)
class Scanner:
    """One subject in a scanner of some ``resolution`` (FWHM, mm).

    ``lying`` takes a point of the upright head to where it rests. With ``body``, the lower neck
    and the shoulders are there too, and do not move.
    """

    shape: tuple[int, int, int]
    affine: Floats
    resolution: float
    subject: int
    lying: Floats
    body: bool

    def image(self, values: Floats, path: Floats) -> Floats:
        """The image (x, y, z) of ``values`` (tissues,), averaged over the poses in ``path``."""
        values = values.astype(np.float32)
        anatomy = np.tensordot(values, _head_fractions(self.subject, self.resolution), 1)
        image = np.mean([self._view(anatomy, pose) for pose in path], axis=0)
        return image + np.tensordot(values, self._body_fractions, 1) if self.body else image

    def noise(self, image: Floats, variance: float, rng: np.random.Generator) -> Floats:
        """Draw noise (x, y, z) for ``image``, by Qiu's eq. 17 and correlated between neighbours.

        Its variance is ``variance`` times the activity in and around each voxel.
        """
        width = np.round(np.sqrt(12) * _SCATTER_SIGMA / self._voxel_size).astype(int) | 1
        counts = np.maximum(image + ndimage.uniform_filter(image, width), 0) * 0.6
        grain = smooth(rng.standard_normal(self.shape, np.float32), _NOISE_FWHM, self._voxel_size)
        return np.sqrt(variance * counts) * grain / grain.std()

    def labels(self) -> Ints:
        """The brain's regions, numbered from 1 in the order of ``head.REGIONS``."""
        tissues = self._view(_head_tissues(self.subject), np.eye(4), order=0)
        return np.where(tissues <= len(head.REGIONS), tissues, 0).astype(np.uint8)

    def mean_fractions(self, mask: Bools) -> Floats:
        """Each tissue's mean share of the voxels in ``mask``."""
        i, j, k = rigid.move(self._to_anatomy(np.eye(4)), np.argwhere(mask)).round().astype(int).T
        return _head_fractions(self.subject, self.resolution)[:, i, j, k].mean(1)

    def t1w(self) -> Floats:
        """Simulate a noise-free T1-weighted image (x, y, z) on the scanner's grid."""
        brightness = [0, *(_T1_BRIGHTNESS.get(name, _T1_GREY) for name in head.TISSUES)]
        sharp = np.array(brightness, np.float32)[_head_tissues(self.subject)]
        return self._view(smooth(sharp, self._voxel_size, _ANATOMY_STEP), np.eye(4))

    @property
    def _voxel_size(self) -> Floats:
        return rigid.voxel_sizes(self.affine)

    @cached_property
    def _body_fractions(self) -> Floats:
        points = grid_points(self.shape, np.linalg.inv(self.lying) @ self.affine)
        return _fractions(head.body_tissues(points), self.resolution, self._voxel_size)

    def _to_anatomy(self, pose: Floats) -> Floats:
        return np.linalg.inv(pose @ self.lying @ _ANATOMY_AFFINE) @ self.affine

    def _view(self, anatomy: np.ndarray, pose: Floats, order: int = 1) -> np.ndarray:
        matrix = self._to_anatomy(pose)
        return ndimage.affine_transform(anatomy, matrix, output_shape=self.shape, order=order)


@lru_cache(16)
def _head_tissues(subject: int) -> Ints:
    return head.head_tissues(grid_points(_ANATOMY_SHAPE, _ANATOMY_AFFINE), subject)


@lru_cache(2)  # 50 MB each
def _head_fractions(subject: int, resolution: float) -> Floats:
    return _fractions(_head_tissues(subject), resolution, np.full(3, _ANATOMY_STEP))


def _fractions(tissues: Ints, resolution: float, voxel_size: Floats) -> Floats:
    """A smooth map (tissues, x, y, z) of each tissue's share of a voxel."""
    fractions = np.zeros((len(head.TISSUES), *tissues.shape), np.float32)
    margins = np.ceil(2 * resolution / voxel_size).astype(int)
    for index, box in enumerate(ndimage.find_objects(tissues)):
        if box:
            room = tuple(
                slice(max(side.start - margin, 0), side.stop + margin)
                for side, margin in zip(box, margins, strict=True)
            )
            fractions[index][room] = smooth(tissues[room] == index + 1, resolution, voxel_size)
    return fractions
