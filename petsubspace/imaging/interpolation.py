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

PAD = 3  # the spline needs two, and the third keeps unused lanes from reading past the array

_LANES = 8  # points that one vector instruction works on
# The weights of the four coefficients around a point, as cubics in its offset, highest power first.
_B_SPLINE = (np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) / 6).tolist()
_SIX = np.float32(6)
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


def prefilter(image: Floats) -> Floats:
    """Compute the padded spline coefficients of an ``image``, mirrored at its outer faces."""
    stored = np.pad(np.ascontiguousarray(image.T, np.float32), PAD)
    _solve_spline(stored.reshape(len(stored), -1))
    for plane in stored:
        _solve_spline(plane)
        _solve_spline(plane.T)
    return stored.T


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _solve_spline(padded: Floats) -> None:
    """Undo the filter (1, 4, 1) / 6 along the first axis by the Thomas algorithm, and pad it.

    SciPy's `spline_filter` works on one line at a time, and takes several times as long. So
    does a product with the inverse matrix.
    """
    lines = padded[PAD:-PAD]
    last = len(lines) - 1
    gains = np.empty(len(lines), np.float32)
    for i in range(len(lines)):
        gains[i] = 1 / (4 + (i == last) + (-gains[i - 1] if i else 1))
        line, before, gain = lines[i], lines[max(i - 1, 0)], gains[i]
        carried = gain if i else np.float32(0)
        for j in range(len(line)):
            line[j] = _SIX * gain * line[j] - carried * before[j]
    for i in range(last - 1, -1, -1):
        line, after, gain = lines[i], lines[i + 1], gains[i]
        for j in range(len(line)):
            line[j] -= gain * after[j]
    for i in range(PAD):
        for j in range(padded.shape[1]):
            padded[PAD - 1 - i, j] = padded[PAD + i, j]
            padded[PAD + last + 1 + i, j] = padded[PAD + last - i, j]


def interpolate(coefficients: Floats, to_voxels: Floats, runs: Ints) -> Floats:
    """Interpolate by cubic B-splines at the points of a grid.

    It is fastest where the grid's first axis is nearly the image's own, with the same step.

    Args:
        coefficients: The image's padded spline coefficients, (x, y, z).
        to_voxels: From the grid's indices to those of the unpadded image, (4, 4).
        runs: Rows (i, j, k, length), each for that many grid points along the first axis.

    Returns:
        The float32 values (points,), which are NaN outside the image.
    """
    out = np.empty(runs[:, 3].sum() + _LANES, np.float32)
    flat, matrix = coefficients.reshape(-1, order="F"), np.ascontiguousarray(to_voxels, float)
    _interpolate(flat, coefficients.shape, matrix, runs, out)
    return out[:-_LANES]


@_intrinsic
def _spline(
    _: Any, flat: Any, corner: Any, strides: Any, offsets: Any, slopes: Any, out: Any, at: Any
) -> Any:
    """Evaluate the spline in `_LANES` consecutive cells along x, and store that in ``out[at:]``.

    The first cell's 4 x 4 x 4 coefficients begin at ``flat[corner]``, and have these ``strides``.
    Within its own cell, point n lies at ``offsets + n * slopes``.

    This is written as LLVM vector instructions because numba does not vectorise the plain loop.
    """
    vector, index = ir.VectorType(ir.FloatType(), _LANES), ir.IntType(32)

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        flat, corner, strides, offsets, slopes, out, at = arguments
        source = context.make_array(signature.args[0])(context, code, flat).data
        target = context.make_array(signature.args[5])(context, code, out).data

        def address(data: Any, position: Any) -> Any:
            return code.bitcast(code.gep(data, [position]), vector.as_pointer())

        def in_all_lanes(triple: Any, axis: int) -> Any:
            first = code.insert_element(vector(None), code.extract_value(triple, axis), index(0))
            return code.shuffle_vector(first, first, ir.VectorType(index, _LANES)(None))

        def add_product(total: Any, first: Any, second: Any) -> Any:
            return code.fadd(total, code.fmul(first, second, flags=["fast"]), flags=["fast"])

        def weights_along(axis: int) -> list[Any]:
            lanes = vector(list(range(_LANES)))
            offset = add_product(in_all_lanes(offsets, axis), in_all_lanes(slopes, axis), lanes)
            weights = [vector(None)] * 4
            for terms in _B_SPLINE:  # by Horner's rule
                pairs = zip(terms, weights, strict=True)
                weights = [add_product(vector(term), weight, offset) for term, weight in pairs]
            return weights

        def sum_along(axis: int, position: Any) -> Any:
            if axis < 0:
                return code.load(address(source, position), align=4)
            total = vector(None)
            for weight in weights[axis]:
                total = add_product(total, weight, sum_along(axis - 1, position))
                position = code.add(position, code.extract_value(strides, axis))
            return total

        weights = [weights_along(axis) for axis in range(3)]
        code.store(sum_along(2, corner), address(target, at), align=4)

    return numba.void(flat, corner, strides, offsets, slopes, out, at), generate


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _axis(place: float, drift: float, size: int) -> tuple[int, np.float32, int]:
    """Locate a point along one axis of the coefficients, where it is at ``place``.

    Returns:
        Its first coefficient, its offset in its cell, and how many points in a row stay in the
        cell if each lies ``drift`` further on. That number is 0 outside the image.
    """
    cell, edge = int(place), PAD - 0.5
    room = min(cell + 1, size - 1 - edge) - place if drift > 0 else place - max(cell, edge)
    count = int(min(room * (1 / (abs(drift) + 1e-12)) + 1, _LANES))
    return cell - 1, np.float32(place - cell), count if edge <= place <= size - 1 - edge else 0


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _interpolate(
    flat: Floats, shape: tuple[int, ...], matrix: Floats, runs: Ints, out: Floats
) -> None:
    strides = (1, shape[0], shape[0] * shape[1])
    step_x, step_y, step_z = matrix[0, 0], matrix[1, 0], matrix[2, 0]
    slopes = (np.float32(step_x - 1), np.float32(step_y), np.float32(step_z))
    position = 0
    for run in range(len(runs)):
        i, j, k, stop = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 0] + runs[run, 3]
        start_x = matrix[0, 1] * j + matrix[0, 2] * k + matrix[0, 3] + PAD
        start_y = matrix[1, 1] * j + matrix[1, 2] * k + matrix[1, 3] + PAD
        start_z = matrix[2, 1] * j + matrix[2, 2] * k + matrix[2, 3] + PAD
        while i < stop:
            x, u, along_x = _axis(start_x + step_x * i, step_x - 1, shape[0])
            y, v, along_y = _axis(start_y + step_y * i, step_y, shape[1])
            z, w, along_z = _axis(start_z + step_z * i, step_z, shape[2])
            # The last cell is only half inside the image, so its point is not taken with others.
            count = min(along_x, along_y, along_z, stop - i, max(shape[0] - PAD - 2 - x, 1))
            if count:
                corner = x + strides[1] * y + strides[2] * z
                _spline(flat, corner, strides, (u, v, w), slopes, out, position)
            else:
                out[position], count = np.nan, 1
            position += count
            i += count
