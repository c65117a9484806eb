"""The stage that turns blood recordings into curves on the PET's scale."""

from dataclasses import replace
from typing import Any

import numpy as np
from nipype.interfaces.base import File, InputMultiObject, traits

from petsubspace.dataset.blood.measured import read_blood
from petsubspace.dataset.writing.blood_outputs import write_blood
from petsubspace.dataset.writing.region_outputs import read_frames
from petsubspace.dataset.writing.writer import Writer
from petsubspace.interfaces.base import Stage, StageOutputs, TimedInputs
from petsubspace.kinetics.blood.plausibility import UsualBlood
from petsubspace.reports import curve_figures


class _Inputs(TimedInputs):
    tables = InputMultiObject(File(exists=True), mandatory=True, desc="recordings, or an input")
    table_metadata = traits.List(traits.Dict, mandatory=True, desc="each table's sidecar")
    frames = File(exists=True, desc="from ChooseFrames; the blood is checked against its curve")
    no_metabolites = traits.Bool(False, usedefault=True)
    parent_fraction = traits.Str("auto", usedefault=True, desc="the curve to fit to it")
    dispersion = traits.Float(desc="the autosampler's, in seconds, in place of its sidecar's")
    excluded = traits.List(traits.Float, usedefault=True, desc="samples' seconds from TimeZero")
    usual = traits.Dict(traits.Str, usedefault=True, desc="the fields of the study's UsualBlood")
    trusted = traits.Bool(False, usedefault=True, desc="whether to use blood that is implausible")
    with_samples = traits.Bool(False, usedefault=True, desc="whether samples are to calibrate")


class _Outputs(StageOutputs):
    blood = File(exists=True, desc="parent plasma and whole blood through the scan")
    samples = File(exists=True, desc="parent plasma as it was drawn")


class ReadBlood(Stage):
    """Fit plasma and the parent fraction, and check their product against the brain's."""

    activity = "reading the blood"
    input_spec, output_spec = _Inputs, _Outputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, brain = self.acquisition(), None
        if frames := self.path("frames"):
            brain = read_frames(frames, acquisition)
            # The blood need not outlast the fits.
            last = np.flatnonzero(brain.usable)[-1]
            acquisition = replace(acquisition, timing=acquisition.timing[: last + 1])
        sidecars = list(map(dict, self.inputs.table_metadata))
        found = read_blood(
            self.paths("tables"),
            sidecars,
            acquisition,
            no_metabolites=self.inputs.no_metabolites,
            parent_fraction=self.inputs.parent_fraction,
            dispersion=self.given("dispersion"),
            excluded=list(self.inputs.excluded),
        )
        if brain:
            found = found.checked_against(
                brain, UsualBlood(**self.inputs.usual), self.inputs.trusted
            )
        writer.notes.extend(found.notes)
        writer.warnings.extend(found.warnings)
        if found.measured:
            writer.figure("blood", curve_figures.recordings(found, acquisition.unit))

        outputs = {}
        if found.parent:
            writer.methods.append(found.method)
            writer.choices.update(found.choices)
            outputs["blood"] = write_blood(
                writer, "input", acquisition, found.settings, found.parent, found.whole_blood
            )
        if self.inputs.with_samples and found.samples:
            outputs["samples"] = write_blood(
                writer, "samples", acquisition, found.settings, found.samples
            )
        elif self.inputs.with_samples:
            writer.omissions.append(f"No plasma samples to calibrate with. {found.samples_refusal}")
        if not found.parent and found.late_only:
            use = "" if self.inputs.with_samples else " They can serve --calibrate samples."
            writer.notes.append(f"The blood holds late samples only, which give no curve.{use}")
        elif not found.parent:
            writer.omissions.append(f"No blood-based results. {found.refusal}")
        return outputs
