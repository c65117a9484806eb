"""Stages that lead to a corrected series and its reference image."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import File, InputMultiObject, traits
from nitransforms.io.itk import ITKLinearTransformArray

from petsubspace.arrays import Floats
from petsubspace.dataset.images import Grid, read_grid, read_source, read_volume
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.writing.writer import Writer, column
from petsubspace.interfaces.base import SeriesInputs, Stage, TimedInputs
from petsubspace.motion.resample import reference_image
from petsubspace.motion.result import Motion
from petsubspace.motion.runs import Run, correct_motion
from petsubspace.reports import motion_figures

_QUIET_SECONDS = 10.0
_POSE = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
logger = logging.getLogger(__name__)


class CorrectMotion(Stage):
    """Estimate each frame's rigid motion, and resample it once.

    ``runs`` is the raw series, or several. The spectral method takes ``blood``, and basis pursuit
    takes ``labels`` in the space of the transforms in ``start``.
    """

    activity = "correcting motion"
    options = ("hmc_method", "blood_delay")
    takes, makes = ("blood", "labels"), ("series", "petref", "transforms", "confounds", "voxels")

    class input_spec(TimedInputs):
        runs = InputMultiObject(File(exists=True), mandatory=True, desc="of one injection, in turn")
        factors = traits.List(traits.Float, desc="bring each stored frame to the scale of metadata")
        padded = traits.Bool(False, usedefault=True, desc="whether zeros fill what a frame missed")
        threads = traits.Int(1, usedefault=True, nohash=True)
        start = File(exists=True, desc="earlier transforms to begin from")
        reference = traits.List(traits.Int, desc="which of the labels are the reference tissue")

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, grid = self.acquisition(), read_grid(self.paths("runs")[0])
        runs = self._runs(acquisition, writer)
        before = motion_figures.Preview.of(runs, grid)
        start, labels = self.path("start"), self.path("labels")
        series, motion = correct_motion(
            runs,
            method=self.chosen["hmc_method"],
            reference=np.isin(read_volume(labels), self.inputs.reference) if labels else None,
            start=ITKLinearTransformArray.from_filename(start).to_ras() if start else None,
            plasma=self.blood()[0],
            threads=self.inputs.threads,
            progress=_progress(self.inputs.scan),
        )
        timing = acquisition.timing
        if motion.estimated.any():
            writer.figure("motion", motion_figures.traces(motion, timing))
            writer.figure("correction", motion_figures.before_after(motion, timing, before, series))
        outputs = _write_correction(writer, motion, series, grid)
        return outputs | _hand_over(writer.using(), "hmc", series, grid)

    def _runs(self, acquisition: Acquisition, writer: Writer) -> list[Run]:
        runs, first, paths = [], 0, self.paths("runs")
        for path in paths:
            grid = read_grid(path)
            frames = slice(first, None if path == paths[-1] else first + grid.frames)
            series, notes = read_source(
                path, replace(acquisition, timing=acquisition.timing[frames]), self.inputs.padded
            )
            if factors := self.given("factors"):
                series *= np.float32(factors[frames])
            runs.append(Run(series, grid.affine, acquisition.timing[frames]))
            writer.assume(*notes)
            first += grid.frames
        return runs


class AverageFrames(Stage):
    """Make the reference image of a series that another tool corrected."""

    activity = "averaging the corrected frames"
    makes = ("petref", "voxels")
    input_spec = SeriesInputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition = self.acquisition()
        series, notes = read_source(Path(self.inputs.series), acquisition, self.inputs.padded)
        writer.assume(*notes)
        writer.methods.append("The series had been corrected for motion beforehand.")
        return _hand_over(writer, "preproc", series, self.grid())


def _write_correction(
    writer: Writer, motion: Motion, series: Floats, grid: Grid
) -> dict[str, Path]:
    """Write all that motion correction gives: its series, transforms and confounds."""
    method, acquisition = motion.settings["Method"], writer.acquisition
    fields = {"MotionCorrectionMethod": method, "Rounds": motion.rounds, **motion.settings}
    status = np.where(motion.estimated, "estimated", "borrowed")
    columns = dict(zip(_POSE, motion.parameters.T, strict=True)) | {
        "framewise_displacement": motion.framewise_displacement,
        "hmc_status": np.full(len(status), "n/a") if method == "none" else status,
        "displacement": motion.displacement,
        "hmc_converged": motion.converged.astype(int),
        "hmc_standard_error": motion.standard_error,
        "residual_before": motion.residual_before,
        "residual_after": motion.residual_after,
        "within_frame_risk": motion.within_frame_risk.astype(int),
        "attenuation_risk": motion.attenuation_risk.astype(int),
    }
    columns |= acquisition.frame_columns()
    confounds = writer.table("desc-confounds_timeseries", columns, fields)

    meaning = {"Description": "Each transform takes a point of petref to that in the raw frame"}
    transforms = writer.data_file("from-orig_to-petref_mode-image_xfm.txt", meaning | fields)
    ITKLinearTransformArray.from_ras(motion.transforms).to_filename(transforms)

    writer.methods.append(motion.description)
    if method != "none":
        writer.methods.append("Each frame was resampled once, by cubic interpolation.")
    about = {"Description": "Motion-corrected series; NaN where a frame did not see the voxel"}
    fields = about | acquisition.sidecar_fields() | fields | {"SkullStripped": False}
    corrected = writer.image("desc-hmc_pet", series, grid, fields)
    return {"series": corrected, "transforms": transforms, "confounds": confounds}


def _hand_over(writer: Writer, desc: str, series: Floats, grid: Grid) -> dict[str, Path]:
    """Write what later stages take as ``petref`` and ``voxels``."""
    about = column("Mean of the corrected frames, which defines the corrected space")
    timing, unit = writer.acquisition.timing, writer.acquisition.unit
    mean, fields = reference_image(series, timing), about | {"Units": unit}
    voxels = writer.working_file("voxels.npy")
    np.save(voxels, np.asfortranarray(series))
    return {"petref": writer.image(f"desc-{desc}_petref", mean, grid, fields), "voxels": voxels}


def _progress(scan: str) -> Callable[[str], None]:
    last = time.monotonic()

    def report(line: str) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            logger.info("%s: %s", scan, line, extra={"activity": True})
            last = time.monotonic()

    return report
