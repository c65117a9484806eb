"""The nonlinear part of the registration: a smooth displacement field over the template's box.

The field is a sum of cosine waves (`CosineBasis`), and is regularised by its elastic energy
(`strain_energy`). It is fitted as leading from the scan to the template, and `warps` inverts it, so
that images can be resampled both ways.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from petsubspace.anatomy.template import OUTPUT_AFFINE, OUTPUT_SHAPE, Tissues
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Floats
from petsubspace.imaging.interpolation import (
    grid_points,
    interleave,
    move_points,
    sample,
    sample_with_slopes,
)
from petsubspace.imaging.smoothing import transform_axes

EXTENT = np.array(Tissues.shape) * Tissues.spacing
CORNER = Tissues.affine[:3, 3] - Tissues.spacing / 2
# A cell that shrinks below this share of its volume meets a spring of this stiffness.
SMALLEST_VOLUME, BARRIER = 0.2, 100.0

# Newton's method inverts the deformation.
TOLERANCE = 0.02  # voxels
LONGEST_STEP = 2.0  # voxels
MAX_STEPS = 30
COLLAPSED_VOLUME = 0.02  # of a cell, relative to before
UNFOLDING_MM = 1.5  # SD of the smoothing that is repeated until no cell is collapsed


@dataclass(frozen=True, eq=False)
class CosineBasis:
    """Cosine waves down to a wavelength, sampled on a grid that fills the box. Both are in mm."""

    spacing: float
    wavelength: float

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(np.ceil(EXTENT / self.spacing).astype(int))

    @cached_property
    def affine(self) -> Floats:
        affine = np.diag([self.spacing] * 3 + [1.0])
        affine[:3, 3] = CORNER + (EXTENT - self.spacing * (np.array(self.shape) - 1)) / 2
        return affine

    @cached_property
    def frequencies(self) -> list[Floats]:
        """Along each axis, in radians per mm."""
        return [np.arange(int(2 * side / self.wavelength) + 1) * np.pi / side for side in EXTENT]

    @property
    def squared_frequency(self) -> Floats:
        """Of each wave, in the layout of the coefficients."""
        x, y, z = np.ix_(*self.frequencies)
        return x**2 + y**2 + z**2

    @cached_property
    def _waves(self) -> list[Floats]:
        starts = self.affine[:3, 3] - CORNER
        waves = []
        for start, size, k in zip(starts, self.shape, self.frequencies, strict=True):
            cosines = np.cos(np.outer(start + self.spacing * np.arange(size), k))
            waves.append((cosines * np.where(k, np.sqrt(2), 1)).astype(np.float32))
        return waves

    def widen(self, coefficients: Floats) -> Floats:
        """Pad ``coefficients`` (3, x, y, z) from a basis with fewer waves to this basis."""
        more = [
            (0, len(k) - n) for k, n in zip(self.frequencies, coefficients.shape[1:], strict=True)
        ]
        return np.pad(coefficients, [(0, 0), *more])

    def field(self, coefficients: Floats) -> Floats:
        """Displacements (3, x, y, z) from ``coefficients``, the waves' root mean squares, in mm."""
        return transform_axes(coefficients.astype(np.float32), self._waves)

    def adjoint(self, forces: Floats) -> Floats:
        """Turn a gradient by the field, ``forces`` (3, x, y, z), into one by the coefficients."""
        return transform_axes(forces, [waves.T for waves in self._waves])


@numba.njit(cache=True, nogil=True, fastmath=True)
def strain_energy(
    field: Floats, spacing: float, shear: Floats, bulk: Floats, gradient: Floats
) -> float:
    """The elastic energy of a deformation.

    Args:
        field: Displacements in mm, (3, x, y, z).
        spacing: Of their grid, in mm.
        shear: The resistance to stretching, (x, y, z).
        bulk: That to a change of volume, (x, y, z). It grows steeply as a cell's volume nears
            zero, which keeps the field invertible.
        gradient: (3, x, y, z), to which the energy's gradient per mm is added.
    """
    energy, f, c = 0.0, np.empty((3, 3)), np.empty((3, 3))
    for x in range(field.shape[1] - 1):
        for y in range(field.shape[2] - 1):
            for z in range(field.shape[3] - 1):
                stretch = 0.0
                for i in range(3):
                    here = field[i, x, y, z]
                    f[i, 0] = (field[i, x + 1, y, z] - here) / spacing
                    f[i, 1] = (field[i, x, y + 1, z] - here) / spacing
                    f[i, 2] = (field[i, x, y, z + 1] - here) / spacing
                    stretch += f[i, 0] ** 2 + f[i, 1] ** 2 + f[i, 2] ** 2
                    f[i, i] += 1
                for i in range(3):
                    p, q = (i + 1) % 3, (i + 2) % 3
                    c[i, 0] = f[p, 1] * f[q, 2] - f[p, 2] * f[q, 1]
                    c[i, 1] = f[p, 2] * f[q, 0] - f[p, 0] * f[q, 2]
                    c[i, 2] = f[p, 0] * f[q, 1] - f[p, 1] * f[q, 0]
                volume = f[0, 0] * c[0, 0] + f[0, 1] * c[0, 1] + f[0, 2] * c[0, 2]
                safe = max(volume, SMALLEST_VOLUME)
                rise = bulk[x, y, z] * (1 - 1 / safe**2) + 2 * BARRIER * (volume - safe)
                energy += shear[x, y, z] * stretch + bulk[x, y, z] * (safe + 1 / safe - 2)
                energy += (rise - BARRIER * (volume - safe)) * (volume - safe)
                for i in range(3):
                    f[i, i] -= 1
                    along_x = (2 * shear[x, y, z] * f[i, 0] + rise * c[i, 0]) / spacing
                    along_y = (2 * shear[x, y, z] * f[i, 1] + rise * c[i, 1]) / spacing
                    along_z = (2 * shear[x, y, z] * f[i, 2] + rise * c[i, 2]) / spacing
                    gradient[i, x + 1, y, z] += along_x
                    gradient[i, x, y + 1, z] += along_y
                    gradient[i, x, y, z + 1] += along_z
                    gradient[i, x, y, z] -= along_x + along_y + along_z
    return energy


def warps(
    to_pet: Floats, basis: CosineBasis, coefficients: Floats, shape: Sequence[int], affine: Floats
) -> tuple[Warp, Warp]:
    """Build the warp to the template, and that to the PET's grid.

    Args:
        to_pet: The 4x4 matrix from the template's coordinates to the scan's, in mm.
        basis: The grid on which the deformation is inverted.
        coefficients: The deformation in that basis, (3, x, y, z) in mm.
        shape: Of the PET's grid, (x, y, z).
        affine: Its voxel-to-RAS matrix, in mm.
    """
    field = _unfolded(basis, coefficients)
    targets = grid_points(OUTPUT_SHAPE, np.linalg.inv(basis.affine) @ OUTPUT_AFFINE)
    sources = _invert(field / basis.spacing, targets.reshape(3, -1)).reshape(targets.shape)
    shifts = move_points(to_pet @ basis.affine, sources) - grid_points(OUTPUT_SHAPE, OUTPUT_AFFINE)
    to_template = Warp(interleave(shifts), OUTPUT_AFFINE)
    return to_template, Warp(field, basis.affine).followed_by(to_pet, shape, affine)


def _unfolded(basis: CosineBasis, coefficients: Floats) -> Floats:
    """The field (x, y, z, 3), smoothed if need be until it folds nowhere."""
    centres = grid_points([size - 1 for size in basis.shape], np.eye(4)) + 0.5
    while True:
        field = interleave(basis.field(coefficients))
        volumes = _adjugate(sample_with_slopes(field / basis.spacing, centres)[1])[1]
        if not (volumes < COLLAPSED_VOLUME).any():
            return field
        coefficients = coefficients * np.exp(-basis.squared_frequency * UNFOLDING_MM**2 / 2)


def _invert(field: Floats, targets: Floats) -> Floats:
    """The points x (3, n) with x + field(x) = targets, all in voxels, by Newton's method."""
    points = targets - sample(field, targets - sample(field, targets))
    miss = points + sample(field, points) - targets
    unsolved = np.flatnonzero(np.linalg.norm(miss, axis=0) > TOLERANCE)
    for step_number in range(MAX_STEPS):
        trial = points[:, unsolved]
        shift, slopes = sample_with_slopes(field, trial)
        miss = targets[:, unsolved] - trial - shift
        adjugate, volume = _adjugate(slopes)
        step = (adjugate * miss).sum(1) / np.maximum(volume, COLLAPSED_VOLUME)
        # Ever shorter steps cannot go round in a circle.
        step /= np.maximum(np.linalg.norm(step, axis=0) / (LONGEST_STEP * 0.85**step_number), 1)
        points[:, unsolved] = trial + step
        unsolved = unsolved[np.linalg.norm(miss, axis=0) > TOLERANCE]
    return points


def _adjugate(slopes: Floats) -> tuple[Floats, Floats]:
    """The adjugate and the determinant of the identity plus slopes (3, 3, ...), which it alters."""
    slopes[range(3), range(3)] += 1
    adjugate = np.array([np.cross(slopes[i - 2], slopes[i - 1], axis=0) for i in range(3)])
    return adjugate, (adjugate[0] * slopes[0]).sum(0)
