"""Each kind of file that the stages write, and its reader if a later stage needs one.

Their tables hold plain numbers, so they are spared the slower checks that users' tables get.
"""

from collections.abc import Mapping
from dataclasses import fields
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.files import read_sidecar
from petsubspace.dataset.images import Grid
from petsubspace.dataset.sidecar.acquisition import Acquisition, weight_fields
from petsubspace.dataset.writing.writer import Writer, column, meanings
from petsubspace.kinetics.blind.agreement import Agreement
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.blood.parent_curve import ERROR_MODES
from petsubspace.kinetics.curves import Curves, ImageBlood, Plasma, TimeActivity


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


def write_curves(writer: Writer, name: str, table: Regions, kilograms: float | None = None) -> Path:
    """A table of curves. Its readers look for the volumes beside it, so those are written too."""
    regions, acquisition = table.parcellation, writer.acquisition
    seen = {} if regions.coverage is None else {"coverage": regions.coverage.round(3)}
    writer.table(f"{name.rpartition('_')[0]}_morph", _morph(regions) | seen, {})
    about = column("Mean decay-corrected activity of each region", acquisition.unit)
    sidecar = acquisition.sidecar_fields() | weight_fields(kilograms)
    sidecar |= {"radioactivity": about} | region_fields(regions)
    if table.cut_composites:
        sidecar["CutComposites"] = table.cut_composites
    curves = dict(zip(regions.names, table.curves, strict=True))
    return writer.table(name, acquisition.frame_columns() | curves, sidecar)


def region_fields(regions: Parcellation) -> dict[str, Any]:
    """What a sidecar says of the regions in its table."""
    not_brain = list(compress(regions.names, ~regions.brain))
    members = {"Members": regions.members} if regions.members else {}
    return {"NotBrain": not_brain, "Overlapping": regions.repeated} | members


def write_frames(writer: Writer, brain: Curves, reasons: Mapping[int, str]) -> Path:
    columns = {
        "used": brain.usable.astype(int),
        "reason": [reasons.get(frame) for frame in range(len(brain.timing))],
        "brain": brain.values[0],
    }
    return writer.table("desc-used_frames", writer.acquisition.frame_columns() | columns, {})


def read_frames(path: Path, acquisition: Acquisition) -> Curves:
    """The brain's mean curve, whose usable frames are those that fits may use."""
    table = read_numbers(path, "used", "brain")
    return Curves(table["brain"][None], acquisition.timing, table["used"] == 1)


def read_numbers(path: Path, *names: str) -> dict[str, Floats]:
    table = pd.read_csv(path, sep="\t", usecols=names.__contains__, dtype=float)
    return {str(name): column.to_numpy(copy=True) for name, column in table.items()}


ERROR_COLUMNS = [f"parent_error_{mode + 1}" for mode in range(ERROR_MODES)]
_IMAGE_COLUMNS = ("whole_blood", "whole_blood_se", "spill_in_se")


def write_blood(
    writer: Writer,
    desc: str,
    fields: dict[str, Any],
    parent: Plasma,
    blood: TimeActivity | None = None,
) -> Path:
    """Write parent plasma, its errors and whole blood, at times to which no delay is added."""
    curves = {"parent": parent.activity} | ({"whole_blood": blood.activity} if blood else {})
    if parent.errors is not None:
        curves |= zip(ERROR_COLUMNS, parent.errors, strict=True)
    injection = writer.acquisition.injection
    table = {"time": parent.time + injection} | curves
    return writer.table(f"desc-{desc}_blood", table, {"InjectionStart": injection} | fields)


def write_image_blood(writer: Writer, blood: ImageBlood, fields: Mapping[str, Any]) -> Path:
    values = blood.activity, blood.standard_error, blood.spill_in
    table = writer.acquisition.frame_columns() | dict(zip(_IMAGE_COLUMNS, values, strict=True))
    sidecar = {
        "Description": "Whole blood from the image's sinuses and carotids. ScaleError is the "
        "relative SD of a factor that all frames share.",
        "ScaleError": blood.scale_error,
        **fields,
    }
    return writer.table("desc-image_blood", table, sidecar)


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


_NAME = "model-subspace_inputintegral"


def write_estimate(
    writer: Writer, estimate: InputEstimate, frames: Curves, settings: Mapping[str, Any]
) -> dict[str, Path]:
    """The integral for people, and the whole estimate for the fits. A failure has no table.

    ``frames`` are those up to the end of the fits, with the ones that were used marked.
    """
    acquisition, described = writer.acquisition, writer.acquisition.sidecar_fields()
    sidecar = {
        **estimate_fields(estimate, acquisition),
        "VerdictReasons": estimate.reasons,
        "ErrorBound": estimate.error_bound,
        "InputShape": None if estimate.verdict == "failed" else estimate.shape,
        **{key: described.get(key) for key in ("TracerName", "TracerRadionuclide")},
        "PartialVolumeCorrection": writer.variant.get("pvc"),
        **settings,
    }
    writer.findings.extend(estimate.doubts)
    writer = writer.using("blood") if "samples" in estimate.scaled_by else writer.using()
    outputs = {}
    if estimate.verdict != "failed" or estimate.plasma_logs is not None:
        about = "The estimate with its draws, as NumPy arrays, from which fits are made"
        path = writer.data_file("model-subspace_inputdraws.npz", {"Description": about, **settings})
        stated = {field.name: getattr(estimate, field.name) for field in fields(estimate)}
        del stated["doubts"]
        np.savez(path, **{name: value for name, value in stated.items() if value is not None})
        outputs["estimate"] = path
    if estimate.verdict == "failed":
        writer.data_file(f"{_NAME}.tsv", sidecar)
        return outputs

    fitted = frames.used().timing[estimate.first_frame :]
    rows = frames.timing[frames.timing.start >= fitted.start[0]]
    columns = acquisition.frame_columns(rows)
    # Straight lines bridge the frames that were left out, and carry on past the last fitted one.
    values = estimate.integral, estimate.low, estimate.high
    lines = make_interp_spline(fitted.mid, values, k=1, axis=1, check_finite=False)
    columns |= zip(("integral", "integral_low", "integral_high"), lines(rows.mid), strict=True)
    columns["fitted"] = np.isin(rows.start, fitted.start).astype(int)
    return outputs | {"integral": writer.table(_NAME, columns, sidecar)}


def estimate_fields(estimate: InputEstimate, acquisition: Acquisition) -> dict[str, Any]:
    """What every file that rests on the estimate says of it."""
    return {
        "Estimator": estimate.estimator,
        "TStar": estimate.t_star + acquisition.injection,
        "InjectionStart": acquisition.injection,
        "Verdict": estimate.verdict,
        "RelativeErrorBound": estimate.relative_bound,
        "AbsoluteErrorBound": estimate.absolute_bound,
        "InputModel": estimate.input_model,
        "SeenByInputModel": estimate.seen_by_model,
    }


def write_agreement(writer: Writer, blood: Agreement, settings: Mapping[str, Any]) -> Path:
    columns = {"area": blood.area, "integral": blood.area / np.linalg.norm(blood.area)}
    sidecar = {**settings, "PM": blood.pm, "BloodDelay": blood.delay}
    columns = writer.acquisition.frame_columns(blood.timing) | columns
    return writer.table("desc-blood_agreement", columns, sidecar)


def read_estimate(path: Path) -> InputEstimate:
    with np.load(path) as stored:
        fields = {name: value if value.ndim else value.item() for name, value in stored.items()}
    for name in ("reasons", "scaled_by"):
        fields[name] = tuple(fields[name].tolist())
    return InputEstimate(**fields)
