"""The inputs that the input estimate and the models share."""

from pathlib import Path

import numpy as np
from nipype.interfaces.base import File, traits

from petsubspace.arrays import Floats
from petsubspace.dataset.curves.regional_curves import Regions, read_regions
from petsubspace.dataset.sidecar.dose import Dose, read_dose
from petsubspace.dataset.writing.blood_outputs import read_plasma
from petsubspace.dataset.writing.region_outputs import read_frames
from petsubspace.interfaces.series_stage import SeriesInputs, SeriesStage
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence


class KineticInputs(SeriesInputs):
    frames = File(exists=True, mandatory=True, desc="from ChooseFrames")
    regions = File(exists=True, desc="a table of regional curves")
    clusters = File(exists=True, desc="a table of the kinetic clusters' curves")
    cluster_labels = File(exists=True, desc="the clusters on the series' grid")
    blood = File(exists=True, desc="parent plasma through the scan, from ReadBlood")
    t_star = traits.Float(desc="seconds after injection at which fits begin")
    dose_per_weight = traits.Float(desc="in the PET's unit times mL, in place of the metadata's")
    kinetics = traits.Enum(
        "auto", "reversible", "irreversible", usedefault=True, desc="whether the tracer is trapped"
    )
    seed = traits.Int(0, usedefault=True)


class KineticStage(SeriesStage):
    @property
    def mean(self) -> Curves:
        """The brain's mean curve, which knows the usable frames."""
        return read_frames(Path(self.inputs.frames), self.acquisition())

    def regions(self, name: str = "regions") -> Regions | None:
        return read_regions(path, self.acquisition()) if (path := self.path(name)) else None

    def curves(self, regions: Regions) -> Curves:
        return Curves(regions.curves, self.mean.timing, self.mean.usable)

    def dose(self) -> Dose:
        if given := self.given("dose_per_weight"):
            return Dose(given)
        return read_dose(self.acquisition()).checked_against(self.mean.used())

    def evidence(self, brain: Regions | None) -> Evidence:
        """The scan as the clusters or regions of ``brain`` show it, or else its mean curve."""
        acquisition, blood = self.acquisition(), self.path("blood")
        plasma, whole_blood = read_plasma(blood, acquisition) if blood else (None, None)
        curves = self.mean
        sizes: Floats = np.ones(1)
        if brain and (counted := brain.parcellation.brain).any():
            curves, sizes = (
                self.curves(brain).rows(counted),
                brain.parcellation.brain_sizes[counted],
            )
        return Evidence(
            curves,
            sizes,
            t_star=self.given("t_star"),
            kinetics=self.inputs.kinetics,
            infusion=acquisition.bolus_and_infusion,
            plasma=plasma,
            whole_blood=whole_blood,
            dose_per_weight=self.dose().per_weight,
        )
