"""Interpolate images quickly, with compiled code.

Trilinear interpolation (`sample`) serves the registration to the template. It reads many channels
at once and gives their gradients, which SciPy does not. Points are float32 arrays (3, ...).

Cubic B-spline interpolation (`interpolate`) serves motion correction. Its coefficients are float32
in Fortran order, with ``PAD`` extra samples on every side. A point counts as inside the image up to
the outer faces of the outermost voxels.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from petsubspace.arrays import Floats, Ints

PAD = 2

# All of fastmath but its assumption that there is no NaN, which marks what was not seen.
_FAST = {"contract", "reassoc", "arcp", "nsz"}
_ONE, _SIXTH, _HALF, _TWO_THIRDS = map(np.float32, (1, 1 / 6, 1 / 2, 2 / 3))
_intrinsic: Any = intrinsic  # its stub does not know that Numba supplies the first argument


def grid_points(shape: Sequence[int], matrix: Floats) -> Floats:
    """Apply ``matrix`` (4, 4) to each voxel index of a grid of ``shape``, giving (3, x, y, z)."""
    rows = matrix[:3, :, None, None, None].astype(np.float32)
    x, y, z = (index.astype(np.float32) for index in np.indices(shape, sparse=True))
    return rows[:, 0] * x + rows[:, 1] * y + rows[:, 3] + rows[:, 2] * z


def move_points(matrix: Floats, points: Floats) -> Floats:
    """Apply a ``matrix`` (4, 4) to ``points`` (3, ...)."""
    matrix = matrix.astype(np.float32)
    moved = matrix[:3, :3] @ points.reshape(3, -1)
    moved += matrix[:3, 3:]
    return moved.reshape(points.shape)


def interleave(volumes: Floats) -> Floats:
    """Rearrange ``volumes`` (channels, x, y, z) as float32 (x, y, z, channels), for `sample`."""
    return np.ascontiguousarray(np.moveaxis(volumes, 0, -1), np.float32)


def sample(volume: Floats, points: Floats) -> Floats:
    """Interpolate ``volume`` (x, y, z, channels) linearly at ``points`` (3, ...), in voxels.

    The result is (channels, ...). Beyond its edges a volume repeats its outermost voxels.
    """
    return _sample(volume, points, 1)[0]


def sample_with_slopes(volume: Floats, points: Floats) -> tuple[Floats, Floats]:
    """Interpolate as `sample` does, and also return the gradients (3, channels, ...)."""
    result = _sample(volume, points, 4)
    return result[0], result[1:]


def _sample(volume: Floats, points: Floats, outputs: int) -> Floats:
    if min(volume.shape[:3]) == 1:
        volume = np.pad(volume, [(0, 1)] * 3 + [(0, 0)], "edge")
    flat = np.require(points.reshape(3, -1), np.float32, ["C", "W"])
    result = np.empty((outputs, volume.shape[3], flat.shape[1]), np.float32)
    _trilinear(np.require(volume, np.float32, ["C", "W"]).ravel(), volume.shape, flat, result)
    return result.reshape(*result.shape[:2], *points.shape[1:])


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _trilinear(flat: Floats, shape: tuple[int, ...], points: Floats, result: Floats) -> None:
    # Unsigned indices spare numba its check for negative ones.
    step_z = np.uint64(shape[3])
    step_y = step_z * np.uint64(shape[2])
    step_x = step_y * np.uint64(shape[1])
    zero, last_x = np.float32(0), np.float32(shape[0] - 1.001)
    last_y, last_z = np.float32(shape[1] - 1.001), np.float32(shape[2] - 1.001)
    for point in range(points.shape[1]):
        x = min(points[0, point], last_x) if points[0, point] > 0 else zero
        y = min(points[1, point], last_y) if points[1, point] > 0 else zero
        z = min(points[2, point], last_z) if points[2, point] > 0 else zero
        i, j, k = np.uint64(np.int32(x)), np.uint64(np.int32(y)), np.uint64(np.int32(z))
        u, v, w = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        for channel in range(step_z):
            a = i * step_x + j * step_y + k * step_z + np.uint64(channel)
            b, c, d = a + step_y, a + step_x, a + step_x + step_y
            rise_a, rise_b = flat[a + step_z] - flat[a], flat[b + step_z] - flat[b]
            rise_c, rise_d = flat[c + step_z] - flat[c], flat[d + step_z] - flat[d]
            near, far = flat[a] + w * rise_a, flat[c] + w * rise_c
            near_rise, far_rise = flat[b] + w * rise_b - near, flat[d] + w * rise_d - far
            near, far = near + v * near_rise, far + v * far_rise
            result[0, channel, point] = near + u * (far - near)
            if len(result) > 1:
                low, high = rise_a + v * (rise_b - rise_a), rise_c + v * (rise_d - rise_c)
                result[1, channel, point] = (far - near) * (x == points[0, point])
                along_y = near_rise + u * (far_rise - near_rise)
                result[2, channel, point] = along_y * (y == points[1, point])
                result[3, channel, point] = (low + u * (high - low)) * (z == points[2, point])


def interpolate(coefficients: Floats, to_voxels: Floats, runs: Ints, out: Floats) -> None:
    """Interpolate by cubic B-splines at the points of a grid, in a tenth of SciPy's time.

    Args:
        coefficients: The image's padded spline coefficients, (x, y, z).
        to_voxels: From the grid's indices to those of the unpadded image, (4, 4).
        runs: Rows (i, j, k, length), each for that many grid points along the first axis.
        out: Float32 (points,), which gets the values, and NaN outside the image.
    """
    size_x, size_y, size_z = coefficients.shape
    flat = coefficients.reshape(-1, order="F")
    _interpolate(flat, size_x, size_y, size_z, np.ascontiguousarray(to_voxels, float), runs, out)


@numba.njit(cache=True, nogil=True, fastmath=_FAST)
def _spline_weights(offset: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Return the weights of the four coefficients around a point at this fractional offset."""
    rest = _ONE - offset
    return (
        _SIXTH * rest * rest * rest,
        _TWO_THIRDS - offset * offset * (_ONE - _HALF * offset),
        _TWO_THIRDS - rest * rest * (_ONE - _HALF * rest),
        _SIXTH * offset * offset * offset,
    )


@_intrinsic
def _sum_rows(_: Any, flat: Any, corner: Any, row: Any, plane: Any, y: Any, z: Any) -> Any:
    """Sum 4 x 4 rows of four coefficients from ``corner`` on, with weights ``y`` and ``z``.

    This is written as LLVM vector instructions because numba does not vectorise the plain loop.
    That loop took 33 ns a point, against 16 ns here, and raised the time to correct 26 frames of
    128 x 128 x 90 voxels for motion from 1.9 s to 2.7 s.
    """
    four, lane, fused = ir.VectorType(ir.FloatType(), 4), ir.IntType(32), ["contract"]

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        array, corner, row, plane, y, z = arguments
        data = context.make_array(signature.args[0])(context, code, array).data

        def weighted_sum(vectors: list[Any], weights: Any) -> Any:
            total = four([0] * 4)
            for index, vector in enumerate(vectors):
                weight = code.insert_element(total, code.extract_value(weights, index), lane(0))
                weight = code.shuffle_vector(weight, weight, ir.VectorType(lane, 4)([0] * 4))
                total = code.fadd(total, code.fmul(vector, weight, flags=fused), flags=fused)
            return total

        def load(j: int, k: int) -> Any:
            offset = code.add(code.mul(row, row.type(j)), code.mul(plane, row.type(k)))
            first = code.gep(data, [code.add(corner, offset)])
            return code.load(code.bitcast(first, four.as_pointer()), align=4)

        planes = [weighted_sum([load(j, k) for j in range(4)], y) for k in range(4)]
        total = weighted_sum(planes, z)
        values = [code.extract_element(total, lane(i)) for i in range(4)]
        return context.make_tuple(code, signature.return_type, values)

    return y(flat, corner, row, plane, y, z), generate


@numba.njit(cache=True, nogil=True, fastmath=_FAST)
def _interpolate(
    flat: Floats, size_x: int, size_y: int, size_z: int, matrix: Floats, runs: Ints, out: Floats
) -> None:
    # Unsigned indices spare numba its check for negative ones.
    row, plane = np.uint64(size_x), np.uint64(size_x * size_y)
    edge = PAD - 0.5
    position = 0
    for run in range(len(runs)):
        j, k = runs[run, 1], runs[run, 2]
        start_x = matrix[0, 1] * j + matrix[0, 2] * k + matrix[0, 3] + PAD
        start_y = matrix[1, 1] * j + matrix[1, 2] * k + matrix[1, 3] + PAD
        start_z = matrix[2, 1] * j + matrix[2, 2] * k + matrix[2, 3] + PAD
        for i in range(runs[run, 0], runs[run, 0] + runs[run, 3]):
            x = start_x + matrix[0, 0] * i
            y = start_y + matrix[1, 0] * i
            z = start_z + matrix[2, 0] * i
            total = np.float32(np.nan)
            if (
                edge <= x <= size_x - 1 - edge
                and edge <= y <= size_y - 1 - edge
                and edge <= z <= size_z - 1 - edge
            ):
                low_x, low_y, low_z = int(x), int(y), int(z)
                along_x = _spline_weights(np.float32(x - low_x))
                along_y = _spline_weights(np.float32(y - low_y))
                along_z = _spline_weights(np.float32(z - low_z))
                corner = np.uint64(low_x - 1 + size_x * (low_y - 1 + size_y * (low_z - 1)))
                a, b, c, d = _sum_rows(flat, corner, row, plane, along_y, along_z)
                total = a * along_x[0] + b * along_x[1] + c * along_x[2] + d * along_x[3]
            out[position] = total
            position += 1
