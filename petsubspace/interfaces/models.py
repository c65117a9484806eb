"""The stage that fits the kinetic models to regions and voxels."""

import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.dataset.images import Grid
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID
from petsubspace.dataset.loaded_scan import LoadedScan
from petsubspace.dataset.writing.outputs import estimate_fields, read_estimate, region_fields
from petsubspace.dataset.writing.writer import Writer, column
from petsubspace.errors import Finding, NoResultError
from petsubspace.interfaces.input import KineticStage
from petsubspace.kinetics.evidence import EVIDENCE_OPTIONS, Evidence
from petsubspace.kinetics.models.base import GOODNESS, Input, Model
from petsubspace.kinetics.models.registry import MODELS, choose_models, objection_to
from petsubspace.kinetics.stability import t_star_stability, time_stability
from petsubspace.kinetics.voxels.brain_voxels import Voxels
from petsubspace.kinetics.voxels.maps import DENOISING, Maps, fit_voxels
from petsubspace.reports import image_figures
from petsubspace.reports.fit_figures import Fitted, draw, stability_figure
from petsubspace.settings import OPTIONS, TEMPLATE, choices

_PREFER_ANOTHER = "Prefer a model that is fitted without being asked for."
_ROLES = {"blood": "blood", "reference": "labels"}  # of the files behind each kind of input


class FitModels(KineticStage):
    """Fit every model that the scan's inputs allow. One that cannot be fitted costs no other.

    The voxels of the clusters are mapped, or else those of ``mask``.
    """

    activity = "fitting the models"
    roles = ("mask", "labels", "blood")
    options = (
        *EVIDENCE_OPTIONS,
        *("models", "ref_region", "calibrate", "output_spaces", "random_seed"),
        *(name for name in OPTIONS if any(name in model.options for model in MODELS.values())),
    )
    takes = ("estimate", "mask", "denoised", "to_template")
    makes = ("tables", "stability", "tstar", "maps")
    with_figures = True  # and the stability that they show

    def compute(self, writer: Writer) -> dict[str, Any]:
        scan, requested = self.load("estimate"), self.chosen["models"]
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
        sources = _checked(map(scan.prepared, chosen), requested, evidence, writer)
        sources = {model: self._described(model, own, scan) for model, own in sources.items()}
        fits = []
        for regions in filter(None, [labels, merged]):
            curves = scan.curves_of(regions)
            for model, source in sources.items():
                fits.append(Fitted(model, source, regions.parcellation, model.fit(curves, source)))
        tables = [_write_parameters(writer, fitted) for fitted in fits]
        if not self.with_figures:
            return {"tables": tables}
        for name, figure in draw(fits, evidence, self.acquisition().unit).items():
            writer.figure(name, figure)
        stability = _stability(writer, fits, evidence) if fits else {}
        maps = self._maps(writer, sources, evidence.voxels) if evidence.voxels else []
        return {"tables": tables, **stability, "maps": maps}

    def _evidence(self, scan: LoadedScan, writer: Writer) -> Evidence:
        estimate = read_estimate(path) if (path := self.path("estimate")) else None
        mask, voxels = self.mask("cluster_labels" if self.given("cluster_labels") else "mask"), None
        if mask is not None:
            denoised = pickle.loads(path.read_bytes()) if (path := self.path("denoised")) else None
            size, brain = self.grid().voxel_size, scan.mean
            voxels = Voxels(self.series(), mask, size, brain.timing, brain.usable, denoised)
        try:
            return scan.evidence(self.chosen["ref_region"], estimate=estimate, voxels=voxels)
        except NoResultError as error:
            writer.withhold("No results against a reference region.", error, "reference")
            return scan.evidence(estimate=estimate, voxels=voxels)

    def _described(self, model: Model, source: Input, scan: LoadedScan) -> Input:
        """The model's input, whose ``settings`` hold all that the sidecars say of the fit."""
        options, acquisition, evidence = self.chosen, self.acquisition(), source.scan
        fields = {
            "ModelName": model.name,
            "TStar": source.start + acquisition.injection,
            "TEnd": source.end + acquisition.injection,
            "InjectionStart": acquisition.injection,
        }
        if "estimate" in model.needs and (estimate := evidence.estimate):
            fields = estimate_fields(estimate, acquisition) | fields
            fields["RandomSeed"] = options["random_seed"]
        if not model.static:
            screening = evidence.screening
            fields |= {"Kinetics": screening.kinetics, "InferredKinetics": screening.inferred}
        if "reference" in source.uses:
            fields["ReferenceRegion"] = sorted(evidence.reference_names)
        fields |= {**source.settings, "Requested": model.name in options["models"]}
        # An estimate that samples calibrate is made alike, with or without a whole line.
        of_blood = self.choices_of("blood") if "blood" in model.needs else {}
        if found := {**source.choices, **choices(model.options), **of_blood}:
            fields["Choices"] = found
        if "reference" in source.uses:
            fields["ReferenceMembers"] = scan.members(options["ref_region"])
        return replace(source, settings=fields)

    def _maps(self, writer: Writer, sources: dict[Model, Input], voxels: Voxels) -> list[Path]:
        grid, paths, rows, resample = self.grid(), [], {}, None
        # A series that another tool put in a standard space stays there.
        spaces = ("petref",) if writer.in_standard_space else self.chosen["output_spaces"]
        if TEMPLATE in spaces and (warp := self.path("to_template")):
            from petsubspace.dataset.writing.warp_outputs import read_warp  # it loads compiled code

            target = TEMPLATE_GRID.shape, TEMPLATE_GRID.affine
            resample = read_warp(warp).resampler(grid.affine, *target).volume
        in_place = "petref" in spaces or resample is None
        for model in (model for model in sources if model.maps):
            source = sources[model]
            try:
                maps = fit_voxels(model, source, voxels)
            except NoResultError as error:
                writer.withhold(f"No {model.name} maps.", error, "maps")
                continue
            if source.denoised:
                writer.methods.append(DENOISING)
            rows[model] = image_figures.map_rows(model, maps.measures, grid, voxels.mask)
            if in_place:
                paths += _write_maps(writer, model, source, maps, grid)
            if resample:
                warped = maps.through(resample)
                paths += _write_maps(writer, model, source, warped, TEMPLATE_GRID, TEMPLATE)
        if rows:
            writer.figure("maps", image_figures.maps(rows))
        if paths and in_place and "petref" not in spaces:
            sentence = f"No maps in {TEMPLATE}, for want of a transform. They are in petref."
            writer.withhold(sentence, scope="maps")
        return paths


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


def _roles(source: Input) -> list[str]:
    return [role for need, role in _ROLES.items() if need in source.uses]


def _write_parameters(writer: Writer, fitted: Fitted) -> Path:
    """The table of one model's fit to one parcellation."""
    model, source, regions, fit = fitted
    columns: dict[str, Any] = {"name": regions.names}
    sidecar = {**source.settings, "Measures": list(fit.measures)}
    for name, measure in fit.measures.items():
        description, unit = model.measures[name][:2]
        columns |= {name: measure.value, f"{name}-se": measure.percent_se}
        sidecar[name] = column(description, unit)
        sidecar[f"{name}-se"] = column(f"Standard error of {name}", "%")
        sidecar[f"{name}-se-abs"] = column(f"Standard error of {name}, in its unit", unit)
    columns |= {f"{name}-se-abs": measure.se for name, measure in fit.measures.items()}
    columns |= fit.goodness
    sidecar |= {name: column(*GOODNESS[name][:2]) for name in fit.goodness}
    sidecar["Unfitted"] = {n: why for n, why in zip(regions.names, fit.reasons, strict=True) if why}
    stem = f"seg-{regions.seg}_model-{model.name}_kinpar"
    writer = writer.using("labels", *_roles(source))
    return writer.table(stem, columns, sidecar | region_fields(regions))


def _write_maps(
    writer: Writer, model: Model, source: Input, maps: Maps, grid: Grid, space: str | None = None
) -> list[Path]:
    """An image of each measure, and one of its error if it has any."""
    paths, writer = [], writer.using("mask", *_roles(source))
    for name, measure in maps.measures.items():
        own = {**source.settings, "UnfittedVoxels": maps.unfitted, "SkullStripped": True}
        own |= column(*model.measures[name][:2])
        stem = f"model-{model.name}_meas-{name}"
        paths.append(writer.image(f"{stem}_mimap", measure.value, grid, own, space))
        if np.isfinite(measure.se).any():
            own |= {"Description": f"Standard error of {name}, in its unit"}
            paths.append(writer.image(f"{stem}SE_mimap", measure.se, grid, own, space))
    return paths


def _stability(writer: Writer, fitted: Sequence[Fitted], evidence: Evidence) -> dict[str, Path]:
    """Refit the last parcellation with other ends of the scan, and from other t*."""

    fits, regions = {each.model: each.fit for each in fitted}, fitted[-1].regions
    by_end = time_stability(fits, evidence)
    by_t_star = t_star_stability(fits, evidence)
    if by_end or by_t_star:
        writer.figure("stability", stability_figure(by_end, by_t_star, regions))
    roles = [role for each in fitted for role in _roles(each.source)]
    paths, writer = {}, writer.using("labels", *roles)
    for name, time, found in (("stability", "scan_end", by_end), ("tstar", "t_star", by_t_star)):
        rows = [
            (*outcome, region, moment, value)
            for outcome, refits in found.items()
            for moment, values in refits.items()
            for region, value in zip(regions.names, values, strict=True)
        ]
        if rows:
            columns = pd.DataFrame(rows, columns=["model", "measure", "name", time, "value"])
            paths[name] = writer.table(f"seg-{regions.seg}_{name}", dict(columns.items()), {})
    return paths
