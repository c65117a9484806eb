"""The stage that decides which frames the fits use."""

from typing import Any

import numpy as np
from nipype.interfaces.base import File, traits

from petsubspace.arrays import Floats
from petsubspace.dataset.curves.curve_tables import read_regions
from petsubspace.dataset.curves.frame_choice import choose_frames
from petsubspace.dataset.writing.region_outputs import write_frames
from petsubspace.dataset.writing.writer import Writer
from petsubspace.imaging.lattice import sample_curves
from petsubspace.interfaces.base import SeriesInputs, Stage, StageOutputs
from petsubspace.kinetics.quality.broken_frames import mean_where_seen
from petsubspace.reports import curve_figures


class _Inputs(SeriesInputs):
    mask = File(exists=True, desc="the brain in the series")
    regions = File(exists=True, desc="a table of curves, in place of a series")
    excluded = traits.List(traits.Float, usedefault=True, desc="frames' starts, from TimeZero")


class _Outputs(StageOutputs):
    frames = File(exists=True, desc="which frames are used, and the brain's mean curve")


class ChooseFrames(Stage):
    """Leave out the frames that the user names, and those that are plainly broken."""

    activity = "checking the frames"
    options = ("t_end",)
    input_spec, output_spec = _Inputs, _Outputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition = self.acquisition()
        brain, reasons, gaps, findings = choose_frames(
            self._mean_curve(), acquisition, self.inputs.excluded, self.chosen["t_end"]
        )
        writer.findings.extend(findings)
        if gaps:
            writer.methods.append(f"{gaps} frame(s) were left out, and integrals bridged them.")
        if findings or not brain.usable[brain.timing.end > 0].all():
            writer.figure("frames", curve_figures.frames(brain, acquisition.unit))
        return {"frames": write_frames(writer, brain, reasons, acquisition)}

    def _mean_curve(self) -> Floats:
        if table := self.path("regions"):
            return read_regions(table, self.acquisition()).brain_mean
        series, mask = self.series(), self.mask()
        mask = np.ones(series.shape[:3], bool) if mask is None else mask
        sample = sample_curves(series, mask)
        return mean_where_seen(sample, np.ones(len(sample)))
