"""The input estimate, and its agreement with measured blood."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.writing.writer import Writer
from petsubspace.kinetics.blind.agreement import Agreement
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.curves import Curves

_NAME = "model-subspace_inputintegral"


def write_estimate(
    writer: Writer,
    estimate: InputEstimate,
    frames: Curves,
    acquisition: Acquisition,
    settings: Mapping[str, Any],
) -> dict[str, Path]:
    """The integral for people, and the whole estimate for the fits. A failure has no table.

    ``frames`` are those up to the end of the fits, with the ones that were used marked.
    """
    described = acquisition.sidecar_fields()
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
    values = {"integral": estimate.integral, "integral_low": estimate.low}
    values["integral_high"] = estimate.high
    columns = acquisition.frame_columns(rows)
    columns |= {name: _at(rows.mid, fitted.mid, value) for name, value in values.items()}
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


def write_agreement(
    writer: Writer, blood: Agreement, acquisition: Acquisition, settings: Mapping[str, Any]
) -> Path:
    columns = {"area": blood.area, "integral": blood.area / np.linalg.norm(blood.area)}
    sidecar = {**settings, "PM": blood.pm, "BloodDelay": blood.delay}
    columns = acquisition.frame_columns(blood.timing) | columns
    return writer.table("desc-blood_agreement", columns, sidecar, acquisition.unit)


def _at(moments: Floats, time: Floats, values: Floats) -> Floats:
    """Lines between the known values, and past the last the line through the last two."""
    slope = (values[-1] - values[-2]) / (time[-1] - time[-2])
    return np.interp(moments, time, values) + slope * np.maximum(moments - time[-1], 0)


def read_estimate(path: Path) -> InputEstimate:
    with np.load(path) as stored:
        fields = {name: value if value.ndim else value.item() for name, value in stored.items()}
    for name in ("reasons", "scaled_by"):
        fields[name] = tuple(fields[name].tolist())
    return InputEstimate(**fields)
