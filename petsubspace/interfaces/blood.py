"""The stage that turns blood recordings into curves on the PET's scale."""

from typing import Any

from nipype.interfaces.base import File, InputMultiObject, traits

from petsubspace.dataset.blood.measured import read_blood
from petsubspace.dataset.stored_input_model import protocol_of
from petsubspace.dataset.writing.outputs import write_blood
from petsubspace.dataset.writing.writer import Writer
from petsubspace.interfaces.base import Stage, TimedInputs
from petsubspace.kinetics.lines.record import venous_ratios
from petsubspace.options import keywords_of
from petsubspace.reports import curve_figures


class ReadBlood(Stage):
    """Fit plasma and the parent fraction, and check their product against the brain's."""

    activity = "reading the blood"
    scope, roles = "blood", ("blood",)
    options = (*keywords_of(read_blood), "calibrate")
    takes, makes = ("frames",), ("blood", "samples", "venous")

    class input_spec(TimedInputs):
        tables = InputMultiObject(File(exists=True), mandatory=True, desc="recordings, or an input")
        table_metadata = traits.List(traits.Dict, mandatory=True, desc="each table's sidecar")
        excluded = traits.List(usedefault=True, desc="pairs of seconds from TimeZero and a column")

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, options = self.acquisition(), self.chosen
        brain = self.frames() if self.given("frames") else None
        with_samples = options.pop("calibrate") in ("samples", "image")
        tables, sidecars = self.paths("tables"), list(map(dict, self.inputs.table_metadata))
        excluded = list(self.inputs.excluded)
        found = read_blood(tables, sidecars, acquisition, brain, excluded, **options)
        writer.findings.extend(found.findings)
        if found.measured:
            writer.figure("blood", curve_figures.recordings(found, acquisition.unit))

        outputs = {}
        if found.parent:
            writer.methods.append(found.method)
            writer.choices.update(found.choices)
            outputs["blood"] = write_blood(
                writer, "input", found.settings, found.parent, found.whole_blood
            )
        if with_samples and found.samples:
            outputs["samples"] = write_blood(writer, "samples", found.settings, found.samples)
        elif with_samples and not found.venous:
            writer.withhold("No plasma samples to calibrate with.", found.samples_error, "estimate")
        if found.venous:
            fields = dict(found.settings)
            if found.samples:  # the group level learns their relation from this
                pairs = venous_ratios(found.venous, found.samples)
                fields["VenousOverArterial"] = protocol_of(acquisition).to_fields() | pairs
            outputs["venous"] = write_blood(writer, "venous", fields, found.venous)
        return outputs
