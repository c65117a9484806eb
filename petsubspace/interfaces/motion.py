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

from petsubspace.arrays import Bools, Floats
from petsubspace.dataset.images import read_grid, read_volume
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.voxel_data import read_source
from petsubspace.dataset.writing.motion_outputs import write_correction, write_reference
from petsubspace.dataset.writing.writer import Writer
from petsubspace.interfaces.base import SeriesInputs, Stage, StageOutputs, TimedInputs
from petsubspace.motion.resample import reference_image
from petsubspace.motion.runs import Run, correct_motion
from petsubspace.reports import motion_figures

_QUIET_SECONDS = 10.0
logger = logging.getLogger(__name__)


class _CorrectMotionInputs(TimedInputs):
    runs = InputMultiObject(
        File(exists=True), mandatory=True, desc="the series, or the runs of one injection in turn"
    )
    factors = traits.List(traits.Float, desc="bring each stored frame to the scale of metadata")
    padded = traits.Bool(False, usedefault=True, desc="whether zeros fill what a frame did not see")
    threads = traits.Int(1, usedefault=True, nohash=True)
    blood = File(exists=True, desc="parent plasma from ReadBlood, for the spectral method")
    start = File(exists=True, desc="earlier transforms to begin from")
    labels = File(exists=True, desc="labels in those transforms' space, for basis pursuit")
    reference = traits.List(traits.Int, desc="which of the labels are the reference tissue")


class _CorrectMotionOutputs(StageOutputs):
    series = File(exists=True)
    petref = File(exists=True, desc="its mean, which defines the corrected space")
    transforms = File(exists=True, desc="ITK text, one for each frame")
    confounds = File(exists=True)
    voxels = File(exists=True, desc="the series unpacked, for later stages")


class CorrectMotion(Stage):
    """Estimate each frame's rigid motion, and resample it once."""

    activity = "correcting motion"
    fewest_frames = 2
    options = ("hmc_method", "blood_delay")
    input_spec, output_spec = _CorrectMotionInputs, _CorrectMotionOutputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, grid = self.acquisition(), read_grid(self.paths("runs")[0])
        runs = self._runs(acquisition, writer)
        before = motion_figures.Preview.of(runs, grid)
        start = self.path("start")
        series, motion = correct_motion(
            runs,
            method=self.chosen["hmc_method"],
            reference=self._reference(),
            start=ITKLinearTransformArray.from_filename(start).to_ras() if start else None,
            plasma=self.blood()[0],
            threads=self.inputs.threads,
            progress=_progress(self.inputs.scan),
        )
        timing = acquisition.timing
        if motion.estimated.any():
            writer.figure("motion", motion_figures.traces(motion, timing))
            writer.figure("correction", motion_figures.before_after(motion, timing, before, series))
        petref = write_reference(writer, "hmc", reference_image(series, timing), grid, acquisition)
        outputs = write_correction(writer, motion, series, grid, acquisition)
        return outputs | {"petref": petref, "voxels": _hand_over(writer, series)}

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

    def _reference(self) -> Bools | None:
        labels = self.path("labels")
        return np.isin(read_volume(labels), self.inputs.reference) if labels else None


class _AverageFramesOutputs(StageOutputs):
    petref = File(exists=True)
    voxels = File(exists=True, desc="the series unpacked, for later stages")


class AverageFrames(Stage):
    """Make the reference image of a series that another tool corrected."""

    activity = "averaging the corrected frames"
    input_spec, output_spec = SeriesInputs, _AverageFramesOutputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition = self.acquisition()
        series, notes = read_source(Path(self.inputs.series), acquisition, self.inputs.padded)
        writer.assume(*notes)
        writer.methods.append("The series had been corrected for motion beforehand.")
        petref = reference_image(series, acquisition.timing)
        return {
            "petref": write_reference(writer, "preproc", petref, self.grid(), acquisition),
            "voxels": _hand_over(writer, series),
        }


def _hand_over(writer: Writer, series: Floats) -> Path:
    """The file that later stages take as ``voxels``."""
    np.save(path := writer.working_file("voxels.npy"), np.asfortranarray(series))
    return path


def _progress(scan: str) -> Callable[[str], None]:
    last = time.monotonic()

    def report(line: str) -> None:
        nonlocal last
        if time.monotonic() - last > _QUIET_SECONDS:
            logger.info("%s: %s", scan, line, extra={"activity": True})
            last = time.monotonic()

    return report
