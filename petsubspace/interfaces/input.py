"""The stage that estimates the input from the PET, and the inputs it shares with the models."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from petsubspace.dataset.blood.measured import FREE_FRACTION, MeasuredBlood
from petsubspace.dataset.loaded_scan import LoadedScan
from petsubspace.dataset.stored_input_model import (
    Protocol,
    choose_input_model,
    protocol_of,
    scan_mark,
)
from petsubspace.dataset.writing import outputs
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.imaging.lattice import sample_curves
from petsubspace.interfaces.base import ScanInputs, Stage
from petsubspace.kinetics.blind.agreement import agreement
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.blind.published import MAX_VOXELS
from petsubspace.kinetics.curves import ImageBlood
from petsubspace.kinetics.evidence import EVIDENCE_OPTIONS, Evidence
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.lines.model import NO_VENOUS_MODEL, InputModel
from petsubspace.kinetics.lines.record import Line, ScanSigns
from petsubspace.reports import curve_figures


class KineticStage(Stage):
    """A stage that works on a scan's curves and blood."""

    needs = ("frames",)
    takes: ClassVar[tuple[str, ...]] = ("regions", "clusters", "cluster_labels", "blood")
    input_spec = ScanInputs

    def load(self, *calibrating: str) -> LoadedScan:
        """The scan, from the stage's inputs and options.

        Without a whole line, the sidecars of the ``calibrating`` inputs give the free fraction.
        """
        acquisition, mean, blood = self.acquisition(), self.frames(), MeasuredBlood()
        if path := self.path("blood"):
            blood.parent, blood.whole_blood = outputs.read_plasma(path, acquisition)
        blood.settings = next(filter(None, map(self.sidecar, ("blood", *calibrating))), {})
        table, clusters, composites = self.regions(), self.regions("clusters"), self.composites()
        dose, infusion = self.dose().checked_against(mean.used()), acquisition.bolus_and_infusion
        return LoadedScan(mean, table, composites, blood, infusion, dose, self.chosen, clusters)


class EstimateInput(KineticStage):
    """Estimate the plasma's area from clusters or regions, and score it against any blood."""

    activity = "estimating the input"
    scope, roles = "estimate", ("blood",)
    options = (
        *EVIDENCE_OPTIONS,
        *("estimator", "random_seed", "source"),
        *("calibrate", "input_model", "no_metabolites", "plasma_ratio"),
    )
    takes = ("samples", "venous", "image_blood")
    makes = ("estimate", "integral", "agreement")

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, scan = self.acquisition(), self.load("samples", "venous")
        evidence, vessels = scan.evidence(), self.path("image_blood")
        image = outputs.read_image_blood(vessels, scan.mean.usable) if vessels else None
        curves = "kinetic clusters" if scan.clusters else "brain regions"
        pvc = writer.variant.get("pvc", "nopvc")
        protocol = protocol_of(acquisition, curves if pvc == "nopvc" else f"{curves}, pvc-{pvc}")
        estimate, used = self._estimate(evidence, image, protocol, writer), evidence.used
        settings = {"Calibration": estimate.calibration, "RandomSeed": self.chosen["random_seed"]}
        facts = {
            "Source": self.chosen["source"],
            "Dynamic": evidence.dynamic,
            "Faults": evidence.screening.scan_faults,
            FREE_FRACTION: scan.blood.settings.get(FREE_FRACTION),
        }
        made = outputs.write_estimate(writer, estimate, scan.mean, settings | facts)
        try:
            blood = agreement(replace(evidence, estimate=estimate))
        except NoResultError:  # the models that need blood give the reason
            blood = None
        if blood:
            settings |= outputs.estimate_fields(estimate, acquisition) | {"PMOver": curves}
            if evidence.dynamic and not evidence.screening.area_faults:
                settings["MeasuredInput"] = self._measured(evidence, image, protocol, writer)
            if estimate.seen_by_model:
                blood = replace(blood, pm=math.nan)
            made["agreement"] = outputs.write_agreement(writer, blood, settings)
        if estimate.verdict != "failed":
            writer.methods.append(estimate.description)
            shown = None if estimate.seen_by_model else blood
            writer.figure("input", curve_figures.estimated_input(estimate, used.timing, shown))
        elif estimate.plasma_logs is not None:  # its doubts are about Ki
            writer.warn(*estimate.reasons[len(evidence.volume_faults) :])
        return made

    def _measured(
        self, evidence: Evidence, image: ImageBlood | None, protocol: Protocol, writer: Writer
    ) -> dict[str, Any] | None:
        """What the group level learns an input model from. No model or sample changes it."""
        assert evidence.plasma is not None
        plasma = evidence.plasma.delayed(evidence.blood_delay or 0.0)
        used, dose = evidence.used, evidence.dose_per_weight
        covariates = ScanSigns.of(
            used.values, used.timing, evidence.sizes, dose_per_weight=dose, image=image
        )
        try:
            line = Line.of(covariates, plasma, evidence.trapped)
        except NoResultError as error:
            writer.withhold("No input model can learn from this scan.", error)
            return None
        mark = scan_mark(self.inputs.scan, self.acquisition())
        return {**protocol.to_fields(), "ScanChecksum": mark, **line.to_fields()}

    def _estimate(
        self, evidence: Evidence, image: ImageBlood | None, protocol: Protocol, writer: Writer
    ) -> InputEstimate:
        """With the input model, or else the plasma ratio, if one was given and is not refused."""
        samples, venous, options = self.blood("samples")[0], self.blood("venous")[0], self.chosen
        image = image if options["calibrate"] == "image" else None
        if evidence.volume_faults and not evidence.trapped:
            return self._fit(evidence)

        model = None
        labels: dict[str, Any] = {}
        try:
            if path := options["input_model"]:
                model, labels = self._stored_model(path, protocol, writer)
            elif image and options["no_metabolites"] and (ratio := options["plasma_ratio"]):
                model = InputModel.of_ratio(ratio, image, evidence.used.timing)
                labels = {"plasma_ratio": ratio}
        except (BadInputError, NoResultError) as error:
            withheld = ", so there are no calibrated values" if samples or image else ""
            writer.withhold(f"No input model serves this scan{withheld}.", error)
            return self._fit(evidence)
        try:
            if venous and not samples and options["calibrate"] in ("samples", "image"):
                if model is None:
                    raise NoResultError(*NO_VENOUS_MODEL)
                converting, arterial = model.for_venous(venous)
                estimate = self._fit(evidence, model=converting, image=image, samples=arterial)
            else:
                estimate = self._fit(evidence, model=model, image=image, samples=samples)
        except NoResultError as error:
            writer.withhold("No plasma samples to calibrate with.", error)
            estimate = self._fit(evidence, model=model, image=image)

        if options["calibrate"] == "image" and "image" not in estimate.scaled_by:
            cause = "The input model's lines had" if image else "The scan has"
            writer.withhold(f"No scale from the image. {cause} no blood curve from it.")
        elif samples and evidence.trapped and not model:
            writer.withhold("No calibrated Ki. Samples alone need an --input-model.")
        return replace(estimate, **labels)

    def _stored_model(
        self, path: Path, protocol: Protocol, writer: Writer
    ) -> tuple[InputModel, dict[str, Any]]:
        """The file's model for this scan, and the fields by which an estimate names it."""
        stored = choose_input_model(path, protocol)
        if stored.protocol.curves != protocol.curves:
            writer.assume(
                f"The input model was learnt from {stored.protocol.curves}, and this scan has "
                f"{protocol.curves}. So it reads this scan's dose and blood, but not its brain."
            )
        if seen := scan_mark(self.inputs.scan, self.acquisition()) in stored.seen:
            writer.assume(
                "The input model was learnt from this scan, among others. So the estimate is not "
                "scored against this scan's blood."
            )
        return stored.model, {"input_model": stored.checksum, "seen_by_model": seen}

    def _fit(self, evidence: Evidence, **options: Any) -> InputEstimate:
        estimator, seed = self.chosen["estimator"], self.chosen["random_seed"]
        if estimator == "published" and (mask := self.mask("cluster_labels")) is not None:
            voxels = sample_curves(self.series(), mask, MAX_VOXELS)
            options["voxels"] = voxels[:, evidence.brain.usable]
        return estimate_from(evidence, estimator=estimator, seed=seed, **options)
