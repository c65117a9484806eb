"""Masks, label images, regional curves and the frames that fits use.

They hold plain numbers, so they are spared the slower checks that users' tables get.
"""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.images import Grid
from petsubspace.dataset.sidecar.acquisition import Acquisition, weight_fields
from petsubspace.dataset.writing.writer import Writer, column, meanings
from petsubspace.kinetics.curves import Curves


def write_mask(writer: Writer, mask: Bools, grid: Grid, description: str) -> Path:
    fields = {"Type": "Brain", "Description": description}
    return writer.image("desc-brain_mask", mask, grid, fields)


def write_labels(
    writer: Writer,
    regions: Parcellation,
    voxels: Ints,
    grid: Grid,
    description: str,
    deficits: Floats | None = None,
) -> dict[str, Path]:
    """Labels on the PET's grid, and the table of their names, volumes and any ``deficits``."""
    table = _morph(regions) | ({} if deficits is None else {"deficit": deficits.round(3)})
    fields = {"Description": description} | meanings("morph", table)
    labels = writer.image(f"seg-{regions.seg}_desc-resampled_dseg", voxels, grid, fields)
    return {"labels": labels, "morph": writer.label_table(labels, table)}


def _morph(regions: Parcellation) -> dict[str, Any]:
    volumes = np.full(len(regions), np.nan) if regions.volumes is None else regions.volumes
    return {"index": regions.indices, "name": regions.names, "volume-mm3": volumes}


def write_curves(
    writer: Writer,
    name: str,
    table: Regions,
    acquisition: Acquisition,
    kilograms: float | None = None,
) -> Path:
    """A table of curves. Its readers look for the volumes beside it, so those are written too."""
    regions = table.parcellation
    seen = {} if regions.coverage is None else {"coverage": regions.coverage.round(3)}
    writer.table(f"{name.rpartition('_')[0]}_morph", _morph(regions) | seen, {})
    about = column("Mean decay-corrected activity of each region", acquisition.unit)
    sidecar = acquisition.sidecar_fields() | weight_fields(kilograms)
    sidecar |= {"radioactivity": about} | region_fields(regions)
    if table.cut_composites:
        sidecar["CutComposites"] = table.cut_composites
    curves = dict(zip(regions.names, table.curves, strict=True))
    return writer.table(name, acquisition.frame_columns(acquisition.timing) | curves, sidecar)


def region_fields(regions: Parcellation) -> dict[str, Any]:
    """What a sidecar says of the regions in its table."""
    not_brain = list(compress(regions.names, ~regions.brain))
    members = {"Members": regions.members} if regions.members else {}
    return {"NotBrain": not_brain, "Overlapping": regions.repeated} | members


def write_frames(
    writer: Writer, brain: Curves, reasons: Mapping[int, str], acquisition: Acquisition
) -> Path:
    columns = {
        "used": brain.usable.astype(int),
        "reason": [reasons.get(frame) for frame in range(len(brain.timing))],
        "brain": brain.values[0],
    }
    times = acquisition.frame_columns(brain.timing)
    return writer.table("desc-used_frames", times | columns, {}, acquisition.unit)


def read_frames(path: Path, acquisition: Acquisition) -> Curves:
    """The brain's mean curve, whose usable frames are those that fits may use."""
    table = read_numbers(path, "used", "brain")
    return Curves(table["brain"][None], acquisition.timing, table["used"] == 1)


def read_numbers(path: Path, *names: str) -> dict[str, Floats]:
    table = pd.read_csv(path, sep="\t", usecols=names.__contains__, dtype=float)
    return {str(name): column.to_numpy(copy=True) for name, column in table.items()}
