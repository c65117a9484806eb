"""Parametric maps, and tables of regional parameters and of their time stability."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.dataset.images import Grid
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.writing.estimate_outputs import estimate_fields
from petsubspace.dataset.writing.region_outputs import region_fields
from petsubspace.dataset.writing.writer import Writer, column
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import GOODNESS, Model
from petsubspace.kinetics.models.shared.model_input import Input
from petsubspace.kinetics.stability import Stability
from petsubspace.kinetics.voxels.maps import Maps

_SOURCES = {"blood": "blood", "reference": "labels"}  # the role of the files behind each input
_TIMES = {
    "stability": {
        "scan_end": column("Time after the injection from which frames were left out", "s")
    },
    "tstar": {"t_star": column("Time after the injection from which frames were fitted", "s")},
}


class Described(NamedTuple):
    """A model with its input, and what the sidecars of its results say of them."""

    model: Model
    source: Input
    fields: dict[str, Any]

    @property
    def uses(self) -> list[str]:
        return [role for need, role in _SOURCES.items() if need in self.source.uses]


def describe_fit(
    model: Model, source: Input, evidence: Evidence, acquisition: Acquisition, seed: int
) -> Described:
    fields = {
        "ModelName": model.name,
        "TStar": source.start + acquisition.injection,
        "TEnd": source.end + acquisition.injection,
        "InjectionStart": acquisition.injection,
    }
    if "estimate" in model.needs and (estimate := evidence.estimate):
        fields = estimate_fields(estimate, acquisition) | fields
        fields |= {"RandomSeed": seed}
    if not model.static:
        screening = evidence.screening
        fields |= {"Kinetics": screening.kinetics, "InferredKinetics": screening.inferred}
    if "reference" in source.uses:
        fields["ReferenceRegion"] = sorted(evidence.reference_names)
    return Described(model, source, fields | dict(source.settings))


def write_maps(
    writer: Writer, fitted: Described, maps: Maps, grid: Grid, space: str | None = None
) -> list[Path]:
    """An image of each measure, and one of its error if it has any."""
    paths, uses = [], ["mask", *fitted.uses]
    for name, measure in maps.measures.items():
        own = fitted.fields | {"UnfittedVoxels": maps.unfitted, "SkullStripped": True}
        own |= column(*fitted.model.measures[name][:2])
        stem = f"model-{fitted.model.name}_meas-{name}"
        paths.append(writer.image(f"{stem}_mimap", measure.value, grid, own, uses, space))
        if np.isfinite(measure.se).any():
            own |= {"Description": f"Standard error of {name}, in its unit"}
            paths.append(writer.image(f"{stem}SE_mimap", measure.se, grid, own, uses, space))
    return paths


def write_stability(
    writer: Writer,
    name: str,
    stability: Stability,
    regions: Parcellation,
    models: Iterable[Described],
) -> Path:
    """The table of that ``name``: "stability" by the scan's end, or "tstar" by t*."""
    meanings = {
        "model": column("The kinetic model"),
        "measure": column("Its measure, as in its own table"),
        "name": column("The region"),
        **_TIMES[name],
        "value": column("What the scan would then have given, in the measure's unit"),
    }
    keys = [(*outcome, end) for outcome, lengths in stability.items() for end in lengths]
    model, measure, end = (np.repeat(part, len(regions)) for part in zip(*keys, strict=True))
    values = np.hstack([row for lengths in stability.values() for row in lengths.values()])
    columns = model, measure, regions.names * len(keys), end, values
    return writer.table(
        f"seg-{regions.seg}_{name}",
        dict(zip(meanings, columns, strict=True)),
        meanings,
        ["labels", *(role for each in models for role in each.uses)],
    )


def write_parameters(writer: Writer, fitted: Described, fit: Fit, regions: Parcellation) -> Path:
    model, reasons = fitted.model, fit.reasons
    columns: dict[str, Any] = {"name": regions.names}
    sidecar = {**fitted.fields, "Measures": list(fit.measures)}
    for name, measure in fit.measures.items():
        description, unit = model.measures[name][:2]
        columns |= {name: measure.value, f"{name}-se": measure.percent_se}
        sidecar |= {name: column(description, unit)}
        sidecar |= {f"{name}-se": column(f"Standard error of {name}", "%")}
        sidecar |= {f"{name}-se-abs": column(f"Standard error of {name}, in its unit", unit)}
    columns |= {f"{name}-se-abs": measure.se for name, measure in fit.measures.items()}
    columns |= fit.goodness
    sidecar |= {name: column(*GOODNESS[name][:2]) for name in fit.goodness}
    sidecar["Unfitted"] = {regions.names[row]: reasons[row] for row in np.flatnonzero(reasons)}
    stem = f"seg-{regions.seg}_model-{model.name}_kinpar"
    return writer.table(stem, columns, sidecar | region_fields(regions), ["labels", *fitted.uses])
