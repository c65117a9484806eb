"""Reading and writing NIfTI images, a frame at a time, so that a series is in memory once."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nb
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from petsubspace.anatomy.field_of_view import padding
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.files import require_file
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError
from petsubspace.kinetics.quality import limits

MAX_VOLUME_VOXELS = 768**3
_TRIAL_ROWS = 500
_WORTH_DEFLATING = 0.8  # the largest share of its size to which an image must shrink
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by NIfTI's code for metres and microns
_READ_ERRORS: Any = (
    *(OSError, EOFError, ValueError, zlib.error, isal_zlib.error),
    *(ImageFileError, HeaderDataError),
)


@dataclass(frozen=True, eq=False)
class Grid:
    """Where an image's voxels are."""

    shape: tuple[int, ...]
    frames: int
    affine: Floats  # voxel to RAS, in mm
    code: int  # NIfTI's name for that world; 0 if the header gives no orientation
    sides_known: bool  # whether left can be told from right
    notes: tuple[str, ...] = ()
    flipped_qform: Floats | None = None  # outputs repeat it, or they would claim to know the sides

    @property
    def voxel_size(self) -> Floats:
        return nb.affines.voxel_sizes(self.affine)

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)


def read_grid(path: Path) -> Grid:
    """Check an image's header, without reading its voxels."""
    require_file(path)
    try:
        header: Any = nb.load(path).header
        affine = header.get_best_affine()
        qform, qform_code = header.get_qform(coded=True)
    except _READ_ERRORS as error:
        raise BadInputError(path, f"is not a readable NIfTI image ({error}).") from error
    shape = header.get_data_shape()
    if len(shape) < 3 or min(shape) < 1 or sum(size > 1 for size in shape[3:]) > 1:
        raise BadInputError(path, f"has the shape {shape}, not that of a volume or a series.")
    if np.prod(shape[:3], dtype=float) > MAX_VOLUME_VOXELS:
        raise BadInputError(
            path,
            f"has volumes of {shape[:3]} voxels, above the limit of {MAX_VOLUME_VOXELS:,}; it "
            f"needs over {4e-9 * np.prod(shape, dtype=float):,.0f} GB of memory. Crop it.",
        )
    if header.get_data_dtype().kind not in "iuf":
        raise BadInputError(path, "does not hold real numbers.")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise BadInputError(path, "has a qform or sform that describes no 3D grid.")

    code = int(header["sform_code"] or qform_code)
    sides_known, notes, flipped = bool(code), [], None
    if not code:
        notes.append(f"{path.name} has neither qform nor sform, so left and right are unknown.")
    elif qform_code and not np.allclose(qform, affine, atol=0.05):
        sides_known = bool(np.linalg.det(qform) * np.linalg.det(affine) > 0)
        flipped = None if sides_known else qform
        sides = "" if sides_known else " They differ by a flip, so left and right are unknown."
        notes.append(f"The qform and sform of {path.name} conflict; the sform was used.{sides}")
    for form in (affine,) if flipped is None else (affine, flipped):
        form[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    frames = int(np.prod(shape[3:]))
    return Grid(shape[:3], frames, affine, code, sides_known, tuple(notes), flipped)


def read_head_grid(path: Path) -> Grid:
    """`read_grid` for an image that must have the size of a head."""
    grid = read_grid(path)
    extent = grid.voxel_size * grid.shape
    # The median allows a long axial field of view, and a thin slab.
    if not limits.FIELD_OF_VIEW_MM[0] <= np.median(extent) <= limits.FIELD_OF_VIEW_MM[1]:
        size = " x ".join(f"{side:.4g}" for side in extent)
        raise BadInputError(
            path,
            f"spans {size} mm, an impossible size for a head. "
            "Correct the voxel size and its unit in the header.",
        )
    return grid


def read_series(path: Path) -> Floats:
    """The voxels as float32 (x, y, z, frames), with NaN for every value that is not finite."""
    with _voxels(path) as voxels:
        frames = voxels.reshape((*voxels.shape[:3], -1))
        series = np.empty(frames.shape, np.float32, order="F")
        for index in range(series.shape[3]):
            frame = series[..., index]
            frame[:] = frames[..., index]
            frame[np.isinf(frame)] = np.nan
    return series


def read_volume(path: Path) -> Floats:
    return read_series(path)[..., 0]


def read_labels(path: Path) -> Ints:
    """One volume of whole numbers, exact however large. What is not finite is background."""
    with _voxels(path) as voxels:
        stored = np.asarray(voxels).reshape(voxels.shape[:3])
    if stored.dtype.kind != "f":
        return stored.astype(np.int64)
    stored = np.nan_to_num(stored, posinf=0, neginf=0)
    if np.abs(stored - np.rint(stored)).max() > 0.1:
        raise BadInputError(path, "holds fractions. Resample labels by nearest neighbour only.")
    return np.rint(stored).astype(np.int64)


def write_image(path: Path, voxels: np.ndarray, grid: Grid) -> None:
    """As float32, unless the voxels are labels that it cannot tell apart."""
    too_large = voxels.dtype.kind in "iu" and np.abs(voxels).max() > 2**24
    kind = np.float64 if too_large else np.float32
    image = nb.Nifti1Image(np.asarray(voxels, kind), grid.affine)
    image.set_qform(grid.affine if grid.flipped_qform is None else grid.flipped_qform, grid.code)
    image.set_sform(grid.affine, grid.code)
    image.header.set_xyzt_units("mm", "sec")
    write_nifti(path, image)


def write_nifti(path: Path, image: nb.Nifti1Image) -> None:
    """Write a gzipped image, whose bytes depend on nothing else."""
    # isal deflates several times faster than zlib, but it cannot merely store. At its levels 1 and
    # 2, about one file in a thousand depends on an address in memory.
    packer, level = (igzip.IGzipFile, 3) if _compresses(image.dataobj) else (gzip.GzipFile, 0)
    with path.open("wb") as file, packer("", "wb", level, file, mtime=0) as stream:
        image.to_stream(stream)


def _compresses(voxels: Any) -> bool:
    """Try deflating some of the rows. Interpolated noise shrinks by a tenth, in tenfold time."""
    rows = np.asarray(voxels).reshape(voxels.shape[0], -1, order="F").T
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:_TRIAL_ROWS]].tobytes()
    return len(isal_zlib.compress(sample, 3)) < _WORTH_DEFLATING * len(sample)


@contextmanager
def _voxels(path: Path) -> Iterator[Any]:
    try:
        with igzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            kind: Any = type(nb.load(path))
            yield kind.from_stream(stream).dataobj
            stream.read(1)  # gzip's checksum is tested only at the end
    except _READ_ERRORS as error:
        raise BadInputError(
            path, f"is truncated or damaged ({error}). Copy or download it again."
        ) from error


# Measured by benchmarks/whole_run.py, and rounded up.
_TABLE_BYTES, _FIXED_BYTES = 0.5e9, 0.7e9
_FRAME_BYTES = 2.5e6  # the coarse copies that motion is estimated on
_COARSE_VOXEL = 3.5  # mm; one of those copies has the whole field of view, on voxels of this size
_SERIES_COPIES = 1.2
_WORKING_VOLUMES = 12
_T1W_BYTES, _T1W_COPIES = 0.35e9, 5  # the first is for its segmentation, on voxels of 1 mm
_WELL_COUNTED = 120.0  # seconds after injection; before it, zeros may be true


def memory_needed(grid: Grid | None, frames: int, runs: int = 1, t1w: Iterable[Path] = ()) -> float:
    """The most bytes that one stage of a scan takes. Runs are joined beside their own series."""
    if grid is None:
        return _TABLE_BYTES
    volumes = (_SERIES_COPIES + (runs > 1)) * frames + _WORKING_VOLUMES
    coarse = np.prod(grid.shape * np.minimum(grid.voxel_size / _COARSE_VOXEL, 1))
    series = (_FRAME_BYTES + 4 * coarse) * frames + 4 * volumes * np.prod(grid.shape, dtype=float)
    voxels = [np.prod(read_grid(path).shape, dtype=float) for path in t1w if path.exists()]
    return _FIXED_BYTES + max([series, *(_T1W_BYTES + 4 * _T1W_COPIES * n for n in voxels)])


def read_source(
    path: Path, acquisition: Acquisition, padded: bool = False
) -> tuple[Floats, list[str]]:
    """Every frame of a series, decay corrected, and notes on voxels that were left out.

    Args:
        path: The image.
        acquisition: Describes it as it is stored.
        padded: Whether another tool may have filled with zeros what a frame did not see.
    """
    series = read_series(path)
    frames = series.T
    if len(frames) != len(acquisition.timing):
        raise BadInputError(
            path, f"has {len(frames)} frames, and its sidecar has {len(acquisition.timing)}."
        )
    invalid = sum(np.count_nonzero(np.isnan(frame)) for frame in frames)
    note = f"{invalid:,} voxel values in {path.name} are NaN or infinite, and were left out."
    notes = [note] if invalid else []
    if not any((frame > 0).any() for frame in frames):
        raise BadInputError(path, "holds no signal: no voxel is above zero.")
    acquisition.zero_empty_start(series)
    if not acquisition.decay_corrected:
        series *= acquisition.decay_factors.astype(np.float32)
    if (beyond := padding(series.sum(-1))).any():
        series[beyond] = np.nan
        notes.append(f"The zeros that pad {path.name} were taken as outside the field of view.")
    if padded:
        _blank_padding(frames[np.searchsorted(acquisition.timing.start, _WELL_COUNTED) :])
    return series, notes


def only_frames(series: Floats, frames: Bools) -> Floats:
    """Some frames of a series, without a copy if they follow one another."""
    chosen = np.flatnonzero(frames)
    if len(chosen) and np.ptp(chosen) + 1 == len(chosen):
        return series[..., chosen[0] : chosen[-1] + 1]
    return series.T[chosen].T


def _blank_padding(frames: Floats) -> None:
    """Set to NaN the zeros with which another tool filled what a frame did not see.

    They reach in from the edge of the grid, over voxels that other frames did see.
    """
    from scipy import ndimage

    seen = frames.any(0)
    for frame in frames:
        zero = frame == 0
        if (zero & seen).any():
            frame[zero & seen & ~ndimage.binary_fill_holes(~zero)] = np.nan
