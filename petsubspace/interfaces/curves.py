"""Stages that lead to tables of regional curves."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from nipype.interfaces.base import File, InputMultiObject, traits

from petsubspace.anatomy.field_of_view import region_coverage
from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset import names
from petsubspace.dataset.curves.regional_curves import Regions, import_regions
from petsubspace.dataset.images import read_labels
from petsubspace.dataset.sidecar.acquisition import read_acquisition
from petsubspace.dataset.text import numbers, read_table
from petsubspace.dataset.voxel_data import only_frames
from petsubspace.dataset.writing.region_outputs import read_frames, write_curves
from petsubspace.dataset.writing.writer import Writer
from petsubspace.interfaces.base import Stage, StageOutputs, TimedInputs, composites_trait
from petsubspace.interfaces.series_stage import SeriesInputs, SeriesStage
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.quality.limits import LEAST_SEEN_OF_BRAIN
from petsubspace.kinetics.voxels.label_means import MIN_SEEN_FRAMES, region_curves


class _Outputs(StageOutputs):
    regions = File(exists=True, desc="the curve of each label")
    merged = File(exists=True, desc="the curve of each composite")
    references = traits.List(File(exists=True), desc="masks of the regions drawn inside the labels")


class _ExtractInputs(SeriesInputs):
    labels = File(exists=True, desc="on the series' grid; without them there are no curves")
    morph = File(exists=True, desc="a TSV of their index, name and volume-mm3")
    frames = File(exists=True, desc="from ChooseFrames; a region need be seen only in those used")
    to_template = File(exists=True, desc="from RegisterToTemplate; it shows where the pons is")
    composites = composites_trait()


class ExtractCurves(SeriesStage):
    """Average a series over each label, and over composites of them."""

    activity = "taking regional curves"
    input_spec, output_spec = _ExtractInputs, _Outputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        from petsubspace.interfaces.reference_regions import add_reference_regions  # it is compiled

        image, morph = self.path("labels"), self.path("morph")
        if not (image and morph):
            return {}
        writer.choices.update(self.choices_of("labels"))
        table = read_table(morph, ("index", "name", "volume-mm3"))
        indices, volumes = (numbers(table, name, morph) for name in ("index", "volume-mm3"))
        seg = names.entities(morph).get("seg", "labels")
        series, labels = self.series(), read_labels(image)
        inside = np.nonzero(labels)
        known = np.array([np.isfinite(frame.T[inside]) for frame in series.T])
        # The other frames would leave most regions without a curve.
        seen = known.mean(1) >= LEAST_SEEN_OF_BRAIN * known.mean(1).max()
        in_view, labelled = np.zeros(labels.shape, bool), tuple(map(int, indices))
        in_view[inside] = known[seen].mean(0) >= MIN_SEEN_FRAMES
        coverage = region_coverage(labels, in_view, labelled, volumes)
        parcellation = Parcellation(seg, tuple(table["name"]), labelled, volumes, coverage=coverage)
        frames = self.path("frames")
        used = seen & read_frames(frames, self.acquisition()).usable if frames else seen
        means = partial(_label_means, series, seen, used)
        regions = Regions(parcellation, means(labels, labelled))
        regions, masks = add_reference_regions(self, writer, regions, labels, in_view, means)
        found, least = regions.parcellation, limits.LEAST_REGION_COVERAGE
        is_cut = (np.asarray(found.coverage) < least) & (found.sizes > 0)
        _withhold(writer, regions, is_cut, f"of which the scan saw under {least:.0%}")
        if "deficit" in table:
            is_off = numbers(table, "deficit", morph) > limits.MOST_REGION_DEFICIT
            why = "that are much darker than the atlas expects, and may lie in fluid"
            _withhold(writer, regions, is_off, why)
        return write_tables(self, writer, regions) | {"references": masks}


def _withhold(writer: Writer, regions: Regions, which: Bools, why: str) -> None:
    # Skull or neck are seldom whole, and are no results.
    rows = [row for row in np.flatnonzero(which) if regions.parcellation.brain[row]]
    if rows:
        regions.curves[rows] = np.nan
        listed = ", ".join(regions.parcellation.names[row] for row in rows[:6])
        more = f" and {len(rows) - 6} more" if rows[6:] else ""
        writer.omissions.append(f"No values for regions {why}: {listed}{more}.")


def _label_means(
    series: Floats, seen: Bools, used: Bools, labels: Ints, indices: Sequence[int]
) -> Floats:
    curves = np.full((len(indices), len(seen)), np.nan)
    curves[:, seen] = region_curves(only_frames(series, seen), labels, indices)
    # A region that left the field of view only in frames that no fit uses is not lost.
    lacking = np.isnan(curves).all(1)
    if lacking.any() and 0 < used.sum() < seen.sum():
        wanted = np.array(indices)[lacking]
        curves[np.ix_(lacking, used)] = region_curves(only_frames(series, used), labels, wanted)
    return curves


class _ImportInputs(TimedInputs):
    tables = InputMultiObject(File(exists=True), mandatory=True, desc="one, or one for each run")
    runs = traits.List(traits.Dict, desc="the sidecar's fields for each of several tables")
    factors = traits.List(traits.Float, desc="bring each stored frame to the scale of metadata")
    seg = traits.Str("regions", usedefault=True, desc="the label that output names carry")
    morph = File(exists=True, desc="a TSV of the regions' name and volume-mm3")
    references = traits.List(File(exists=True), desc="PETPrep's tables of one reference region")
    reference_morphs = traits.List(File(exists=True), desc="the tables of their volumes")
    composites = composites_trait()


class ImportCurves(Stage):
    """Check another tool's table of curves, and write it decay corrected, with its composites."""

    activity = "reading regional curves"
    input_spec, output_spec = _ImportInputs, _Outputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        paths, runs = self.paths("tables"), [self.acquisition()]
        if len(paths) > 1:
            described = zip(self.inputs.runs, paths, strict=True)
            runs = [read_acquisition(dict(fields), None, path) for fields, path in described]
        regions, tables = import_regions(
            self.inputs.seg,
            dict(zip(paths, runs, strict=True)),
            self.given("factors"),
            self.path("morph"),
            self.paths("references"),
            self.paths("reference_morphs"),
        )
        for table in tables:
            writer.notes.extend(table.notes)
            writer.warnings.extend(table.warnings)
        return write_tables(self, writer, regions)


def write_tables(stage: Stage, writer: Writer, regions: Regions) -> dict[str, Any]:
    acquisition, tables = stage.acquisition(), {"regions": regions}
    if composites := stage.composites():
        tables["merged"] = regions.merged(composites)
        writer.methods.append(
            "Composite regions were the means of their labels' curves, by volume."
        )
        if regions.parcellation.volumes is None:
            writer.notes.append(
                "The regions have no volumes. In composites, FreeSurfer's labels were weighted by "
                "their volumes in the atlas, and any others equally."
            )
    return {
        output: write_curves(
            writer, f"seg-{t.parcellation.seg}_tacs", t.parcellation, t.curves, acquisition
        )
        for output, t in tables.items()
    }
