"""The stage that fits the kinetic models to regions and voxels."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Bools, Floats
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID
from petsubspace.dataset.loaded_scan import LoadedScan
from petsubspace.dataset.writing.estimate_outputs import read_estimate
from petsubspace.dataset.writing.fit_outputs import (
    Described,
    describe_fit,
    write_maps,
    write_parameters,
    write_stability,
)
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import NoResultError
from petsubspace.findings import Finding
from petsubspace.interfaces.base import Stage, StageOutputs
from petsubspace.interfaces.kinetic_stage import KineticInputs, load
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import EVIDENCE_OPTIONS, Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.registry import MODELS, choose_models, objection_to
from petsubspace.kinetics.models.shared.model_input import Input
from petsubspace.kinetics.stability import t_star_stability, time_stability
from petsubspace.kinetics.voxels.brain_voxels import Voxels
from petsubspace.kinetics.voxels.maps import DENOISING, fit_voxels
from petsubspace.reports import fit_figures, image_figures
from petsubspace.reports.fit_figures import stability_figure
from petsubspace.settings import OPTIONS, TEMPLATE, choices

_PREFER_ANOTHER = "Prefer a model that is fitted without being asked for."


class _Inputs(KineticInputs):
    estimate = File(exists=True, desc="from EstimateInput")
    mask = File(exists=True, desc="the voxels to map, where there are no clusters")
    denoised = File(exists=True, desc="from FindClusters")
    to_template = File(exists=True, desc="the warp that RegisterToTemplate found")


class _Outputs(StageOutputs):
    tables = traits.List(File(exists=True), desc="one for each model and parcellation")
    stability = File(exists=True, desc="the regional values of shorter scans")
    tstar = File(exists=True, desc="the regional values from other t*")
    maps = traits.List(File(exists=True), desc="each measure and its error, in each space")


class FitModels(Stage):
    """Fit every model that the scan's inputs allow. One that cannot be fitted costs no other."""

    activity = "fitting the models"
    roles = ("mask", "labels", "blood")
    options = (
        *EVIDENCE_OPTIONS,
        *("models", "ref_region", "calibrate", "output_spaces", "random_seed"),
        *(name for name in OPTIONS if any(name in model.options for model in MODELS.values())),
    )
    input_spec, output_spec = _Inputs, _Outputs
    with_figures = True  # and the stability that they show

    def compute(self, writer: Writer) -> dict[str, Any]:
        scan, requested = load(self, "estimate"), self.chosen["models"]
        labels = scan.table
        merged = labels.merged(scan.composites) if labels and scan.composites else None
        writer.choices.update(self.choices_of("regions", "mask"))
        evidence = self._evidence(scan, writer)
        chosen = choose_models(evidence, requested)
        if scan.dose.refusal:
            by_dose = self.chosen["calibrate"] == "dose"
            missed = scan.dose.doubtful or by_dose or MODELS["SUV"] in chosen
            sentence = f"No SUV{' or V_T per dose' if by_dose else ''}. {scan.dose.refusal}"
            writer.findings.append(Finding("withheld" if missed else "assumed", "dose", sentence))
        models = map(scan.prepared, chosen)
        sources = _checked(models, requested, evidence, writer)
        described = {m: self._describe(m, source, scan, evidence) for m, source in sources.items()}
        outputs: dict[str, Any] = {"tables": []}
        fits: dict[Model, Fit] = {}
        drawn = []
        for regions in filter(None, [labels, merged]):
            curves, shown = scan.curves_of(regions), regions.parcellation
            fits = {model: model.fit(curves, source) for model, source in sources.items()}
            for model, fit in fits.items():
                outputs["tables"].append(write_parameters(writer, described[model], fit, shown))
                drawn.append(fit_figures.Fitted(model, sources[model], shown, fit))
        if not self.with_figures:
            return outputs
        for name, figure in fit_figures.draw(drawn, evidence, self.acquisition().unit).items():
            writer.figure(name, figure)
        if fits:
            outputs |= self._stability(fits, evidence, shown, described.values(), writer)
        if evidence.voxels:
            outputs["maps"] = self._maps(described.values(), evidence.voxels, writer)
        return outputs

    def _describe(
        self, model: Model, source: Input, scan: LoadedScan, evidence: Evidence
    ) -> Described:
        options = self.chosen
        fitted = describe_fit(model, source, evidence, self.acquisition(), options["random_seed"])
        fitted.fields["Requested"] = model.name in options["models"]
        # An estimate that samples calibrate is made alike, with or without a whole line.
        of_blood = self.choices_of("blood") if "blood" in model.needs else {}
        if found := {**source.choices, **choices(model.options), **of_blood}:
            fitted.fields["Choices"] = found
        if "reference" in source.uses:
            fitted.fields["ReferenceMembers"] = scan.members(options["ref_region"])
        return fitted

    def _maps(self, models: Iterable[Described], voxels: Voxels, writer: Writer) -> list[Path]:
        grid, paths, rows = self.grid(), [], {}
        # A series that another tool put in a standard space stays there.
        spaces = ("petref",) if writer.in_standard_space else self.chosen["output_spaces"]
        resample = self._resampler() if TEMPLATE in spaces else None
        in_place = "petref" in spaces or resample is None
        for each in (each for each in models if each.model.maps):
            try:
                maps = fit_voxels(each.model, each.source, voxels)
            except NoResultError as error:
                writer.withhold(f"No {each.model.name} maps.", error, "maps")
                continue
            if each.source.denoised:
                writer.methods.append(DENOISING)
            rows[each.model] = image_figures.map_rows(each.model, maps.measures, grid, voxels.mask)
            if in_place:
                paths += write_maps(writer, each, maps, grid)
            if resample:
                paths += write_maps(writer, each, maps.through(resample), TEMPLATE_GRID, TEMPLATE)
        if rows:
            writer.figure("maps", image_figures.maps(rows))
        if paths and in_place and "petref" not in spaces:
            writer.withhold(
                f"No maps in {TEMPLATE}, for want of a transform. They are in petref.",
                scope="maps",
            )
        return paths

    def _resampler(self) -> Callable[[Floats], Floats] | None:
        if not (path := self.path("to_template")):
            return None
        from petsubspace.dataset.writing.warp_outputs import read_warp  # it loads compiled code

        target = TEMPLATE_GRID.shape, TEMPLATE_GRID.affine
        return read_warp(path).resampler(self.grid().affine, *target).volume

    def _stability(
        self,
        fits: Mapping[Model, Fit],
        evidence: Evidence,
        regions: Parcellation,
        described: Iterable[Described],
        writer: Writer,
    ) -> dict[str, Path]:
        def estimate(scan: Evidence) -> InputEstimate:
            assert scan.estimate is not None
            return estimate_from(scan, estimator=scan.estimate.estimator, draws=1)

        by_end = time_stability(fits, evidence, estimate)
        by_t_star = t_star_stability(fits, evidence, estimate)
        if by_end or by_t_star:
            writer.figure("stability", stability_figure(by_end, by_t_star, regions))
        return {
            name: write_stability(writer, name, found, regions, described)
            for name, found in (("stability", by_end), ("tstar", by_t_star))
            if found
        }

    def _evidence(self, scan: LoadedScan, writer: Writer) -> Evidence:
        estimate = read_estimate(path) if (path := self.path("estimate")) else None
        mask = self.mask("cluster_labels" if self.given("cluster_labels") else "mask")
        voxels = None if mask is None else self._voxels(mask, scan.mean)
        try:
            return scan.evidence(self.chosen["ref_region"], estimate=estimate, voxels=voxels)
        except NoResultError as error:
            writer.withhold("No results against a reference region.", error, "reference")
            return scan.evidence(estimate=estimate, voxels=voxels)

    def _voxels(self, mask: Bools, brain: Curves) -> Voxels:
        denoised = pickle.loads(path.read_bytes()) if (path := self.path("denoised")) else None
        size = self.grid().voxel_size
        return Voxels(self.series(), mask, size, brain.timing, brain.usable, denoised)


def _checked(
    models: Iterable[Model], requested: Collection[str], evidence: Evidence, writer: Writer
) -> dict[Model, Input]:
    """Each model's input. Those that are refused for one reason share one message."""
    sources, refused = {}, defaultdict(list)
    for model in models:
        try:
            source = model.check(evidence)
        except NoResultError as error:
            refused[error.sentence, error.mend].append(model.name)
            continue
        objection = objection_to(model, source, evidence)
        if objection and model.name not in requested:
            refused[objection, "Name a model in --models to fit it anyway."].append(model.name)
            continue
        if objection:
            sentence = f"{model.name} was fitted as asked. {objection}"
            writer.findings.append(Finding("warning", model.name, sentence, _PREFER_ANOTHER))
        sources[model] = source
        for sentence in source.omissions:
            writer.withhold(sentence, scope=model.name)
        writer.methods.append(model.describe(source))
    for (reason, mend), (*others, last) in refused.items():
        names = f"{', '.join(others)} or {last}" if others else last
        writer.findings.append(Finding("withheld", "models", f"No {names} results. {reason}", mend))
    return sources
