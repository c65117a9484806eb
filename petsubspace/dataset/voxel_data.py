"""A scan's voxels as the analysis wants them, and the memory that they take."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from petsubspace.anatomy.field_of_view import padding
from petsubspace.arrays import Bools, Floats
from petsubspace.dataset.images import Grid, read_grid, read_series
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError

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
