"""Choosing and reading the T1w that gives a scan its anatomy."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.arrays import Floats
from petsubspace.dataset.derivatives import Found
from petsubspace.dataset.images import Grid, read_grid, read_volume
from petsubspace.dataset.labels.label_files import is_selected, require_sides, t1w_images
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.participants import read_keyed_table
from petsubspace.dataset.text import read_metadata
from petsubspace.errors import BadInputError
from petsubspace.imaging.smoothing import smooth
from petsubspace.kinetics.quality import limits
from petsubspace.settings import Settings

# In an MP2RAGE's air, neighbouring voxels differ by over this share of the image's range, and such
# steps make up over this share of the image. They are averaged over this width in mm.
_NOISE_STEP, _NOISY_SHARE, _NOISE_MM = 0.18, 0.2, 8.0


def read_t1w(path: Path) -> tuple[Floats, Floats]:
    """The voxels and their matrix. Air that is as bright as the head is set to zero."""
    t1w, grid = read_volume(path), read_grid(path)
    lines = np.nan_to_num(t1w[::4, ::4])
    step = _NOISE_STEP * np.ptp(lines)
    if np.mean(np.abs(np.diff(lines)) > step) > _NOISY_SHARE:
        steps = np.nan_to_num(np.abs(np.diff(t1w, prepend=0)))
        t1w = np.where(smooth(steps, _NOISE_MM, grid.voxel_size) > step, 0, t1w - lines.min())
    return t1w, grid.affine


def find_t1w(
    scan: ScanName, grid: Grid, settings: Settings
) -> tuple[list[Path], list[BadInputError]]:
    """The subject's T1w images from the best on, and the faults of those that cannot be used."""
    usable, faults = [], []
    for file in t1w_images(settings.datasets.values(), scan.subject):
        if not is_selected(file.path, settings):
            continue
        try:
            require_sides(grid, file.path)
            usable.append(file)
        except BadInputError as error:
            faults.append(error)
    return [file.path for file in best_first(usable, scan, settings.bids_dir)], faults


def best_first(images: Iterable[Found], scan: ScanName, raw_root: Path) -> list[Found]:
    """T1w images in the order in which they are tried for a scan.

    A whole head comes before a slab, and fine voxels before thick slices. Next comes an image
    without contrast agent, in which vessels and dura would pass for brain, and then the nearest
    in time, since brains shrink.
    """

    def rank(file: Found) -> tuple[float, ...]:
        own = read_grid(file.path)
        return (
            (own.voxel_size * own.shape).min() < limits.WHOLE_HEAD_T1W_MM,
            max(own.voxel_size.max().round(1), limits.COARSEST_T1W_MM),
            _is_enhanced(file),
            _days_apart(scan, file.entities.get("ses"), raw_root),
            file.root != raw_root,
            own.voxel_size.prod().round(1),
        )

    return sorted(images, key=rank)


def _is_enhanced(file: Found) -> bool:
    try:
        stated = read_metadata(file.sidecars).get("ContrastBolusIngredient")
    except BadInputError:  # nothing else is needed from the sidecar
        stated = None
    return str(stated or file.entities.get("ce")).casefold() != "none"


def _days_apart(scan: ScanName, session: str | None, root: Path) -> float:
    """By ``acq_time`` in the sessions' table. An image outside all sessions stands for any."""
    own = scan.entities.get("ses")
    if session == own:
        return -1
    if session is None:
        return 0
    path = root / scan.subject / f"{scan.subject}_sessions.tsv"
    try:
        cells = read_keyed_table(path, "session_id", "ses-").set_index("session_id")["acq_time"]
        dates = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        return abs(int((dates[f"ses-{session}"] - dates[f"ses-{own}"]).days))
    except (BadInputError, KeyError, ValueError):  # one of the two has no date
        return math.inf
