"""Gaussian smoothing and deconvolution, as one matrix product along each axis of a volume.

SciPy's Gaussian filter takes three times as long at an SD of 3 voxels, and longer beyond, and it
cannot downsample as it smooths. Here the kernel is renormalised at the edges of the image, and
values must be finite.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Floats

FWHM_PER_SIGMA = 2.3548
_ROWS = 16  # of a matrix, that are multiplied at a time


def transform_axes(volumes: Floats, matrices: Sequence[Floats]) -> Floats:
    """Multiply each axis of ``volumes`` (..., x, y, z) by one of three ``matrices`` (new, old)."""
    x, y, z = matrices
    *stack, size_x, size_y, size_z = volumes.shape
    volumes = _product(x, volumes.reshape(-1, size_x, size_y * size_z))
    volumes = _product(y, volumes.reshape(-1, size_y, size_z))
    return (volumes.reshape(-1, size_z) @ z.T).reshape(*stack, len(x), len(y), len(z))


def _product(matrix: Floats, planes: Floats) -> Floats:
    """``matrix @ planes``. A narrow filter is mostly zeros, and skipping them halves the time."""
    if np.count_nonzero(matrix) > matrix.size / 3:
        return matrix @ planes
    result = np.empty((len(planes), len(matrix), planes.shape[2]), np.result_type(matrix, planes))
    for start in range(0, len(matrix), _ROWS):
        rows = slice(start, start + _ROWS)
        used = np.count_nonzero(matrix[rows], axis=0) > 0
        reach = slice(used.argmax(), len(used) - used[::-1].argmax())
        np.matmul(matrix[rows, reach], planes[:, reach], out=result[:, rows])
    return result


def smooth(image: np.ndarray, fwhm: ArrayLike, voxel_size: ArrayLike) -> Floats:
    """Smooth ``image`` (x, y, z) by a Gaussian filter. ``fwhm`` and ``voxel_size`` are in mm."""
    return blur(np.asarray(image, np.float32), np.divide(fwhm, voxel_size) / FWHM_PER_SIGMA)


def gaussian_matrix(size: int, sigma: float, places: Floats | None = None) -> Floats:
    """Build the matrix (places, size) of a Gaussian filter along one axis.

    Args:
        size: How many samples the line has.
        sigma: The Gaussian's SD, in samples.
        places: Where the means are taken, in samples. By default, at every sample.
    """
    offsets = (np.arange(size) if places is None else places)[:, None] - np.arange(size)
    weights = np.exp(-0.5 * (offsets / max(sigma, 0.1)) ** 2)
    weights[weights < 1e-4 * weights.max(1, keepdims=True)] = 0  # denormal numbers are slow
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def blur(volumes: Floats, sigma: ArrayLike) -> Floats:
    """Smooth ``volumes`` (..., x, y, z) by a Gaussian with an SD, or three, of ``sigma`` voxels."""
    widths = np.broadcast_to(sigma, 3)
    return transform_axes(volumes, list(map(gaussian_matrix, volumes.shape[-3:], widths)))


def deblur(volumes: Floats, sigma: Floats, steps: int) -> Floats:
    """Deconvolve a Gaussian blur by non-negative least squares, with Nesterov's acceleration.

    Args:
        volumes: The blurred images, (..., x, y, z).
        sigma: The blur's SD along each axis (3,), in voxels.
        steps: How many are taken. More give finer detail, and more noise.
    """
    blurs = list(map(gaussian_matrix, volumes.shape[-3:], sigma))
    target = transform_axes(volumes, [matrix.T for matrix in blurs])
    normal = [matrix.T @ matrix for matrix in blurs]
    sharp = ahead = np.maximum(volumes, 0)
    for step in range(steps):
        last, sharp = sharp, np.maximum(ahead + target - transform_axes(ahead, normal), 0)
        ahead = sharp + step / (step + 3) * (sharp - last)
    return sharp
