"""Writing a scan's blood curves on the scale of its PET data, and reading them back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Bools
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.text import read_sidecar
from petsubspace.dataset.writing.region_outputs import read_numbers
from petsubspace.dataset.writing.writer import Writer
from petsubspace.kinetics.blood.parent_curve import ERROR_MODES
from petsubspace.kinetics.curves import ImageBlood, Plasma, TimeActivity

ERROR_COLUMNS = [f"parent_error_{mode + 1}" for mode in range(ERROR_MODES)]
_IMAGE_COLUMNS = ("whole_blood", "whole_blood_se", "spill_in_se")


def write_blood(
    writer: Writer,
    desc: str,
    acquisition: Acquisition,
    settings: Mapping[str, Any],
    parent: Plasma,
    blood: TimeActivity | None = None,
) -> Path:
    """Write parent plasma, its errors and whole blood, at times to which no delay is added."""
    curves = {"parent": parent.activity} | ({"whole_blood": blood.activity} if blood else {})
    if parent.errors is not None:
        curves |= zip(ERROR_COLUMNS, parent.errors, strict=True)
    table = {"time": parent.time + acquisition.injection} | curves
    fields = {"InjectionStart": acquisition.injection, **settings}
    return writer.table(f"desc-{desc}_blood", table, fields, acquisition.unit)


def write_image_blood(
    writer: Writer, blood: ImageBlood, acquisition: Acquisition, fields: Mapping[str, Any]
) -> Path:
    values = blood.activity, blood.standard_error, blood.spill_in
    table = acquisition.frame_columns(acquisition.timing)
    table |= zip(_IMAGE_COLUMNS, values, strict=True)
    sidecar = {
        "Description": "Whole blood from the image's sinuses and carotids. ScaleError is the "
        "relative SD of a factor that all frames share.",
        "ScaleError": blood.scale_error,
        **fields,
    }
    return writer.table("desc-image_blood", table, sidecar, acquisition.unit)


def read_image_blood(path: Path, used: Bools) -> ImageBlood:
    """The ``used`` frames of a table that `write_image_blood` wrote."""
    activity, error, spill_in = read_numbers(path, *_IMAGE_COLUMNS).values()
    return ImageBlood(activity[used], error[used], read_sidecar(path)["ScaleError"], spill_in[used])


def read_plasma(
    path: Path, acquisition: Acquisition, delay: float = 0.0
) -> tuple[Plasma, TimeActivity | None]:
    """Parent plasma, and whole blood if the table has it, with ``delay`` seconds added."""
    table = read_numbers(path, "time", "parent", "whole_blood", *ERROR_COLUMNS)
    time = table["time"] - acquisition.injection + delay
    blood = TimeActivity(time, table["whole_blood"]) if "whole_blood" in table else None
    errors = [table[name] for name in ERROR_COLUMNS if name in table]
    return Plasma(time, table["parent"], np.array(errors) if errors else None), blood
