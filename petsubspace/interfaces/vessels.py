"""The stage that reads whole blood from the image's vessels."""

from typing import Any

import numpy as np

from petsubspace.anatomy.vessels import blood_from_image
from petsubspace.dataset.writing.outputs import write_image_blood
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import NoResultError
from petsubspace.interfaces.base import SeriesInputs, Stage
from petsubspace.kinetics.solvers.basis import frame_means
from petsubspace.reports import image_figures

_EARLY = 300.0  # seconds; the first pass, whose area spill-in hardly touches


class FindVessels(Stage):
    """Find the sinuses and carotids, and correct their curve for spill-out and spill-in.

    The curve is only compared with any measured ``blood``.
    """

    activity = "finding the vessels"
    scope, roles = "estimate", ("mask",)
    excused, lacking = (NoResultError,), "No blood curve from the image."
    options = ("psf", "blood_delay")
    needs, takes, makes = ("frames",), ("mask", "blood"), ("image_blood",)
    input_spec = SeriesInputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, grid, mask = self.acquisition(), self.grid(), self.mask()
        timing, brain, psf = acquisition.timing, self.frames(), self.chosen["psf"]
        if mask is None:
            writer.assume("No blood curve from the image, since there is no brain mask.")
            return {}
        acquisition.require_resolution(psf)
        try:
            found = blood_from_image(self.series(), grid.voxel_size, mask, brain, psf)
        except NoResultError as error:
            writer.assume(f"{self.lacking} {error}")
            return {}
        whole = timing.duration * brain.usable
        windows = {"Early": whole * (timing.start < _EARLY), "Whole": whole}
        fields = {
            "AreaError": {name: found.blood.area_error(each) for name, each in windows.items()},
            "FWHM": found.fwhm,
            "FWHMSource": "given" if psf else "estimated",
            "Recovery": found.recovery,
        }
        drawn, over_arterial = {}, {}
        parent, arterial = self.blood()
        if arterial:
            ours, theirs = np.nan_to_num(found.blood.activity), frame_means(arterial, timing)
            drawn["arterial whole blood"] = theirs
            for name, seconds in windows.items():
                over_arterial[name] = float(seconds @ ours / (seconds @ theirs))
        elif parent:
            drawn["parent plasma"] = frame_means(parent, timing)
        writer.figure("vessels", image_figures.projections(found, grid))
        curves = image_figures.curve(found, timing, drawn, over_arterial, acquisition.unit)
        writer.figure("imageblood", curves)
        return {"image_blood": write_image_blood(writer, found.blood, fields)}
