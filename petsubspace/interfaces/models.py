"""The stage that fits the kinetic models to regions and voxels."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Bools, Floats
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID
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
from petsubspace.interfaces.base import StageOutputs, composites_trait
from petsubspace.interfaces.kinetic_stage import KineticInputs, KineticStage
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.registry import MODELS, choose_models, objection_to
from petsubspace.kinetics.models.shared.model_input import Input
from petsubspace.kinetics.models.shared.reference_input import K2Prime
from petsubspace.kinetics.stability import t_star_stability, time_stability
from petsubspace.kinetics.voxels.brain_voxels import Voxels
from petsubspace.kinetics.voxels.maps import DENOISING, fit_voxels
from petsubspace.reports import fit_figures, image_figures
from petsubspace.reports.fit_figures import stability_figure
from petsubspace.settings import SPACES, TEMPLATE


class _Inputs(KineticInputs):
    estimate = File(exists=True, desc="from EstimateInput")
    mask = File(exists=True, desc="the voxels to map, where there are no clusters")
    denoised = File(exists=True, desc="from FindClusters")
    composites = composites_trait()
    models = traits.List(traits.Enum(*MODELS), usedefault=True, desc="beyond the default ones")
    reference = traits.List(traits.Str, usedefault=True, desc="the regions of the reference tissue")
    k2prime = traits.Float(desc="the reference's washout rate, in 1/s")
    k2prime_regions = traits.List(traits.Str, usedefault=True, desc="those to estimate it from")
    by_dose = traits.Bool(False, usedefault=True, desc="scale blood-free V_T by dose per weight")
    suv_window = traits.Tuple(traits.Float, traits.Float, desc="seconds after injection")
    vb = traits.Float(desc="the blood volume, in place of a fitted one or of none")
    blood_delay = traits.Float(desc="seconds to add to the blood's times, in place of the fitted")
    dispersion = traits.Float(desc="seconds by which the blood was corrected; no more is fitted")
    weights = traits.Str(desc="of the frames, in the nonlinear fits")
    spaces = traits.List(traits.Enum(*SPACES), list(SPACES), usedefault=True, desc="of the maps")
    with_figures = traits.Bool(True, usedefault=True, desc="and the stability that they show")
    to_template = File(exists=True, desc="the warp that RegisterToTemplate found")


class _Outputs(StageOutputs):
    tables = traits.List(File(exists=True), desc="one for each model and parcellation")
    stability = File(exists=True, desc="the regional values of shorter scans")
    tstar = File(exists=True, desc="the regional values from other t*")
    maps = traits.List(File(exists=True), desc="each measure and its error, in each space")


class FitModels(KineticStage):
    """Fit every model that the scan's inputs allow. One that cannot be fitted costs no other."""

    activity = "fitting the models"
    input_spec, output_spec = _Inputs, _Outputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        labels, composites = self.regions(), self.composites()
        merged = labels.merged(composites) if labels and composites else None
        writer.choices.update(self.choices_of("regions", "mask"))
        evidence = self._evidence(labels, writer)
        if (dose := self.dose()).refusal:
            missed = dose.doubtful or self.inputs.by_dose or "SUV" in self.inputs.models
            lost = "No SUV or V_T per dose." if self.inputs.by_dose else "No SUV."
            (writer.omissions if missed else writer.notes).append(f"{lost} {dose.refusal}")
        options = self._options(labels, writer)
        models = [
            model.with_options(**{name: options[name] for name in model.options & options.keys()})
            for model in choose_models(evidence, self.inputs.models)
        ]
        sources = _checked(models, self.inputs.models, evidence, writer)
        described = {model: self._describe(model, sources[model], evidence) for model in sources}
        outputs: dict[str, Any] = {"tables": []}
        fits: dict[Model, Fit] = {}
        drawn = []
        for regions in filter(None, [labels, merged]):
            curves, shown = self.curves(regions), regions.parcellation
            fits = {model: model.fit(curves, source) for model, source in sources.items()}
            for model, fit in fits.items():
                outputs["tables"].append(write_parameters(writer, described[model], fit, shown))
                drawn.append(fit_figures.Fitted(model, sources[model], shown, fit))
        if not self.inputs.with_figures:
            return outputs
        for name, figure in fit_figures.draw(drawn, evidence, self.acquisition().unit).items():
            writer.figure(name, figure)
        if fits:
            outputs |= self._stability(fits, evidence, shown, described.values(), writer)
        if evidence.voxels:
            outputs["maps"] = self._maps(described.values(), evidence.voxels, writer)
        return outputs

    def _describe(self, model: Model, source: Input, evidence: Evidence) -> Described:
        fitted = describe_fit(model, source, evidence, self.acquisition(), self.inputs.seed)
        fitted.fields["Requested"] = model.name in self.inputs.models
        if "blood" in source.uses:
            fitted.fields["Choices"] = {**source.choices, **self.choices_of("blood")}
        if "reference" in source.uses:
            fitted.fields["ReferenceMembers"] = self._members(self.inputs.reference)
        return fitted

    def _members(self, names: list[str]) -> tuple[str, ...]:
        """An analysis is known by its labels, whatever the regions that hold them are called."""
        composites = self.composites()
        return tuple(sorted({label for name in names for label in composites.get(name, [name])}))

    def _maps(self, models: Iterable[Described], voxels: Voxels, writer: Writer) -> list[Path]:
        grid, paths, rows = self.grid(), [], {}
        resample = self._resampler()
        in_place = "petref" in self.inputs.spaces or resample is None
        for each in (each for each in models if each.model.maps):
            try:
                maps = fit_voxels(each.model, each.source, voxels)
            except NoResultError as error:
                writer.omit(f"No {each.model.name} maps.", error)
                continue
            writer.methods.extend([DENOISING] * each.source.denoised)
            rows[each.model] = image_figures.map_rows(each.model, maps.measures, grid, voxels.mask)
            if in_place:
                paths += write_maps(writer, each, maps, grid)
            if resample:
                paths += write_maps(writer, each, maps.through(resample), TEMPLATE_GRID, TEMPLATE)
        if rows:
            writer.figure("maps", image_figures.maps(rows))
        if paths and in_place and "petref" not in self.inputs.spaces:
            writer.omissions.append(
                f"No maps in {TEMPLATE}, for want of a transform. They are in the scan's own space."
            )
        return paths

    def _resampler(self) -> Callable[[Floats], Floats] | None:
        if TEMPLATE not in self.inputs.spaces or not (path := self.path("to_template")):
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

    def _evidence(self, labels: Regions | None, writer: Writer) -> Evidence:
        evidence = self.evidence(self.regions("clusters") or labels)
        estimate = read_estimate(path) if (path := self.path("estimate")) else None
        mask = self.mask("cluster_labels" if self.given("cluster_labels") else "mask")
        regions = self.evidence(labels) if labels else None

        return replace(
            evidence,
            estimate=estimate,
            reference=self._curve(
                labels, self.inputs.reference, "No results against a reference region.", writer
            ),
            reference_names=tuple(self.inputs.reference),
            regions=regions.brain if regions else None,
            region_sizes=regions.sizes if regions else None,
            voxels=None if mask is None else self._voxels(mask),
        )

    def _voxels(self, mask: Bools) -> Voxels:
        brain, path = self.mean, self.path("denoised")
        denoised = pickle.loads(path.read_bytes()) if path else None
        size = self.grid().voxel_size
        return Voxels(self.series(), mask, size, brain.timing, brain.usable, denoised)

    def _options(self, labels: Regions | None, writer: Writer) -> dict[str, Any]:
        """The options that were given, of which each model takes its own."""
        names = ("k2prime", "by_dose", "suv_window", "vb", "blood_delay", "dispersion", "weights")
        options = {name: self.given(name) for name in names if self.given(name) is not None}
        if regions := self.inputs.k2prime_regions:
            curve = self._curve(labels, regions, "No k2'.", writer)
            options["k2prime"] = K2Prime(self._members(regions), curve)
        return options

    def _curve(
        self, labels: Regions | None, names: list[str], loss: str, writer: Writer
    ) -> Floats | None:
        try:
            if names and labels is None:
                raise NoResultError("The scan has no regions.")
            return labels.curve_of(names, self.composites()) if labels and names else None
        except NoResultError as error:
            writer.omit(loss, error)
            return None


def _checked(
    models: Iterable[Model], requested: list[str], evidence: Evidence, writer: Writer
) -> dict[Model, Input]:
    """Each model's input. Those that are refused for one reason share one message."""
    sources, refused = {}, defaultdict(list)
    for model in models:
        try:
            source = model.check(evidence)
        except NoResultError as error:
            refused[str(error)].append(model.name)
            continue
        objection = objection_to(model, source, evidence)
        if objection and model.name not in requested:
            refused[f"{objection} Name a model in --models to fit it anyway."].append(model.name)
            continue
        if objection:
            writer.warnings.append(f"{model.name} was fitted as asked. {objection}")
        sources[model] = source
        writer.omissions.extend(source.omissions)
        writer.methods.append(model.describe(source))
    for reason, (*others, last) in refused.items():
        names = f"{', '.join(others)} or {last}" if others else last
        writer.omissions.append(f"No {names} results. {reason}")
    return sources
