"""The stage that decides which frames the fits use."""

from typing import Any

import numpy as np
from nipype.interfaces.base import traits

from petsubspace.arrays import Floats
from petsubspace.dataset.curves.frame_choice import choose_frames
from petsubspace.dataset.writing.outputs import write_frames
from petsubspace.dataset.writing.writer import Writer
from petsubspace.imaging.lattice import sample_curves
from petsubspace.interfaces.base import SeriesInputs, Stage
from petsubspace.kinetics.quality.broken_frames import mean_where_seen
from petsubspace.reports import curve_figures


class ChooseFrames(Stage):
    """Leave out the frames that the user names, and those that are plainly broken.

    The table ``regions`` may stand in for a series.
    """

    activity = "checking the frames"
    options = ("t_end",)
    takes, makes = ("mask", "regions"), ("frames",)

    class input_spec(SeriesInputs):
        excluded = traits.List(traits.Float, usedefault=True, desc="frames' starts, from TimeZero")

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
        return {"frames": write_frames(writer, brain, reasons)}

    def _mean_curve(self) -> Floats:
        if table := self.regions():
            return table.brain_mean
        series, mask = self.series(), self.mask()
        mask = np.ones(series.shape[:3], bool) if mask is None else mask
        sample = sample_curves(series, mask)
        return mean_where_seen(sample, np.ones(len(sample)))
