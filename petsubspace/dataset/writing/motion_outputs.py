"""The corrected series, its transforms and its confounds."""

from pathlib import Path

import numpy as np
from nitransforms.io.itk import ITKLinearTransformArray

from petsubspace.arrays import Floats
from petsubspace.dataset.images import Grid
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.writing.writer import FRAME_COLUMNS, Writer, column
from petsubspace.motion.result import Motion

TRANSLATIONS = ("trans_x", "trans_y", "trans_z")
ROTATIONS = ("rot_x", "rot_y", "rot_z")
_CONFOUNDS = {
    **{name: column("Shift of the head's centre from petref, RAS", "mm") for name in TRANSLATIONS},
    **{name: column("Turn about the head's centre from petref, RAS", "rad") for name in ROTATIONS},
    "framewise_displacement": column("Power's FD: summed changes since the frame before", "mm"),
    "hmc_status": column("Whether the transform was estimated, or borrowed from a neighbour"),
    "displacement": column("Mean distance of the head from its early position", "mm"),
    "hmc_converged": column("1 if the frame's transform had settled by the last round"),
    "hmc_standard_error": column("Error of the position that the frame itself gives", "mm"),
    "residual_before": column("Relative difference from the model's prediction, uncorrected"),
    "residual_after": column("Relative difference from the model's prediction, corrected"),
    "within_frame_risk": column("1 if the head probably moved enough within the frame to blur it"),
    "attenuation_risk": column("1 if the head was far enough off to misalign the attenuation map"),
    **FRAME_COLUMNS,
}


def write_correction(
    writer: Writer, motion: Motion, series: Floats, grid: Grid, acquisition: Acquisition
) -> dict[str, Path]:
    """Write all that motion correction gives: its series, transforms and confounds."""
    method = motion.settings["Method"]
    fields = {"MotionCorrectionMethod": method, "Rounds": motion.rounds, **motion.settings}
    status = np.where(motion.estimated, "estimated", "borrowed")
    values = [
        *motion.parameters.T,
        motion.framewise_displacement,
        np.full(len(status), "n/a") if method == "none" else status,
        motion.displacement,
        motion.converged.astype(int),
        motion.standard_error,
        motion.residual_before,
        motion.residual_after,
        motion.within_frame_risk.astype(int),
        motion.attenuation_risk.astype(int),
        *acquisition.frame_columns(acquisition.timing).values(),
    ]
    columns = dict(zip(_CONFOUNDS, values, strict=True))
    uses = ("blood", "labels")  # the stage is told of these only if its method needs them
    confounds = writer.table("desc-confounds_timeseries", columns, fields | _CONFOUNDS, uses)

    meaning = {"Description": "Each transform takes a point of petref to that in the raw frame"}
    transforms = writer.data_file("from-orig_to-petref_mode-image_xfm.txt", meaning | fields, uses)
    ITKLinearTransformArray.from_ras(motion.transforms).to_filename(transforms)

    writer.methods.append(motion.description)
    if method != "none":
        writer.methods.append("Each frame was resampled once, by cubic interpolation.")
    about = {"Description": "Motion-corrected series; NaN where a frame did not see the voxel"}
    fields = about | acquisition.sidecar_fields() | fields | {"SkullStripped": False}
    corrected = writer.image("desc-hmc_pet", series, grid, fields, uses)
    return {"series": corrected, "transforms": transforms, "confounds": confounds}


def write_reference(
    writer: Writer, desc: str, petref: Floats, grid: Grid, acquisition: Acquisition
) -> Path:
    fields = {"Description": "Mean of the corrected frames, which defines the corrected space"}
    return writer.image(f"desc-{desc}_petref", petref, grid, fields | {"Units": acquisition.unit})
