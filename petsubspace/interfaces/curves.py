"""Stages that lead to tables of regional curves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import File, InputMultiObject, traits

from petsubspace.anatomy.composites import ASKED_AS, DRAWN_IN, PONS, Composites, structure_of
from petsubspace.anatomy.field_of_view import missing_part, region_coverage
from petsubspace.anatomy.parcellation import Parcellation, is_brain
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset import names
from petsubspace.dataset.curves.curve_tables import import_regions
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.derivatives import as_label
from petsubspace.dataset.files import numbers, read_table
from petsubspace.dataset.images import only_frames, read_labels
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.writing.outputs import write_curves
from petsubspace.dataset.writing.writer import Writer
from petsubspace.interfaces.base import RegionalInputs, ScanInputs, Stage
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.voxels.brain_voxels import MIN_SEEN_FRAMES, region_curves
from petsubspace.settings import TEMPLATE


class ExtractCurves(Stage):
    """Average a series over each label, and over composites of them.

    Without ``labels`` there are no curves. A region need be seen only in the ``frames`` that are
    used, and ``to_template`` shows where the pons is.
    """

    activity = "taking regional curves"
    scope, roles = "regions", ("labels",)
    takes = ("labels", "morph", "frames", "to_template")
    makes = ("regions", "merged", "references")
    input_spec = ScanInputs

    def compute(self, writer: Writer) -> dict[str, Any]:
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
        seen = known.mean(1) >= limits.LEAST_SEEN_OF_BRAIN * known.mean(1).max()
        in_view, labelled = np.zeros(labels.shape, bool), tuple(map(int, indices))
        in_view[inside] = known[seen].mean(0) >= MIN_SEEN_FRAMES
        brain = np.isin(labels, list(compress(labelled, map(is_brain, table["name"]))))
        missing = missing_part(only_frames(series, seen).sum(-1), brain) & brain
        in_view &= ~missing
        coverage = region_coverage(labels, in_view, labelled, volumes)
        found = Parcellation(seg, tuple(table["name"]), labelled, volumes, coverage=coverage)
        found, masks = self._add_references(writer, found, labels, in_view)
        used = seen & self.frames().usable if self.given("frames") else seen
        means = partial(_label_means, series, seen, used, missing)
        drawn = [means(mask.astype(np.int8), [1]) for mask in masks.values()]
        regions = Regions(found, np.vstack([means(labels, labelled), *drawn]))
        if "deficit" in table:
            is_off = numbers(table, "deficit", morph) > limits.MOST_REGION_DEFICIT
            why = "whose labels do not fit the image, and may lie in fluid"
            _withhold(writer, regions, is_off, why)
        least = limits.LEAST_REGION_COVERAGE
        is_cut = (np.asarray(found.coverage) < least) & (found.sizes > 0)
        cut_composites = _cut_composites(regions, is_cut, self.composites())
        _withhold(writer, regions, is_cut, f"of which the scan saw under {least:.0%}")
        regions = replace(regions, cut_composites=cut_composites)
        return write_tables(self, writer, regions) | {"references": list(masks)}

    def _add_references(
        self, writer: Writer, regions: Parcellation, labels: Ints, seen: Bools
    ) -> tuple[Parcellation, dict[Path, Bools]]:
        """Draw the pons and the eroded white matter if composites need them, and write their masks.

        Args:
            writer: The stage's.
            regions: The labels, with their volumes and coverage.
            labels: On the series' grid, (x, y, z).
            seen: The labelled voxels that the scan saw, (x, y, z).

        Returns:
            The ``regions`` with these after them, and the mask of each by its file.
        """
        # These load compiled code, which a run on curve tables can do without.
        from petsubspace.anatomy.labelling import eroded, pons
        from petsubspace.anatomy.warp import IDENTITY
        from petsubspace.dataset.writing.warp_outputs import read_warp

        grid, path, masks = self.grid(), self.path("to_template"), {}
        needed = set().union(*self.composites().values()).difference(regions.names)
        structures = dict(zip(regions.indices, map(structure_of, regions.names), strict=True))
        for name in filter(needed.__contains__, DRAWN_IN):
            mask = np.isin(labels, [i for i, own in structures.items() if own == DRAWN_IN[name]])
            if name != PONS:
                mask = eroded(mask, grid.affine)
                share = seen[mask].sum() / max(mask.sum(), 1)
            elif path or writer.variant.get("space") == TEMPLATE:
                warp = read_warp(path) if path else IDENTITY
                mask, share = pons(mask, seen | (labels == 0), grid.affine, warp, load_template())
            else:
                mask, share = np.zeros_like(mask), 0.0
            volume = (mask & seen).sum() * abs(np.linalg.det(grid.affine)) / max(share, 1e-3)
            regions = replace(
                regions,
                names=(*regions.names, name),
                indices=(*regions.indices, max(regions.indices) + 1),
                volumes=np.append(regions.sizes, volume),
                coverage=np.r_[regions.coverage, share],
                repeated=(*regions.repeated, name),
            )
            about = f"{name}, inside the labels of seg-{regions.seg}"
            file = f"label-{as_label(ASKED_AS[name])}_desc-ref_mask"
            fields = {"Type": "ROI", "Description": about}
            masks[writer.image(file, mask, grid, fields)] = mask
        return regions, masks


def _cut_composites(regions: Regions, is_cut: Bools, composites: Composites) -> dict[str, Floats]:
    """Average what the scan saw of each composite that has a cut label, if it saw enough."""
    labels = regions.parcellation
    cut = {name: own for name, own in composites.items() if is_cut[labels.rows(own)].any()}
    seen = Regions(
        replace(labels, volumes=labels.sizes * np.asarray(labels.coverage)), regions.curves
    )
    enough = np.asarray(labels.merged(cut).coverage) >= limits.LEAST_REGION_COVERAGE
    return dict(compress(zip(cut, seen.merged(cut).curves, strict=True), enough))


def _withhold(writer: Writer, regions: Regions, which: Bools, why: str) -> None:
    # Skull or neck are seldom whole, and are no results.
    rows = [row for row in np.flatnonzero(which) if regions.parcellation.brain[row]]
    if rows:
        regions.curves[rows] = np.nan
        listed = ", ".join(regions.parcellation.names[row] for row in rows[:6])
        more = f" and {len(rows) - 6} more" if rows[6:] else ""
        writer.withhold(f"No values for regions {why}: {listed}{more}.")


def _label_means(
    series: Floats, seen: Bools, used: Bools, missing: Bools, labels: Ints, indices: Sequence[int]
) -> Floats:
    labels = np.where(missing, 0, labels)
    curves = np.full((len(indices), len(seen)), np.nan)
    curves[:, seen] = region_curves(only_frames(series, seen), labels, indices)
    # A region that left the field of view only in frames that no fit uses is not lost.
    lacking = np.isnan(curves).all(1)
    if lacking.any() and 0 < used.sum() < seen.sum():
        wanted = np.array(indices)[lacking]
        curves[np.ix_(lacking, used)] = region_curves(only_frames(series, used), labels, wanted)
    return curves


class ImportCurves(Stage):
    """Check another tool's table of curves, and write it decay corrected, with its composites."""

    activity = "reading regional curves"
    scope = "regions"
    makes = ExtractCurves.makes

    class input_spec(RegionalInputs):
        tables = InputMultiObject(File(exists=True), mandatory=True, desc="one, or one per run")
        runs = traits.List(traits.Instance(Acquisition), desc="of each table, in place of metadata")
        factors = traits.List(traits.Float, desc="bring each stored frame to the scale of metadata")
        seg = traits.Str("regions", usedefault=True, desc="the label that output names carry")
        morph = File(exists=True, desc="a TSV of the regions' name and volume-mm3")
        references = traits.List(File(exists=True), desc="PETPrep's tables of one reference region")
        reference_morphs = traits.List(File(exists=True), desc="the tables of their volumes")

    def compute(self, writer: Writer) -> dict[str, Any]:
        regions = import_regions(
            self.inputs.seg,
            self.paths("tables"),
            self.given("runs") or [self.acquisition()],
            self.given("factors"),
            self.path("morph"),
            self.paths("references"),
            self.paths("reference_morphs"),
        )
        writer.findings.extend(regions.findings)
        return write_tables(self, writer, regions)


def write_tables(stage: Stage, writer: Writer, regions: Regions) -> dict[str, Any]:
    """Write the curves of the regions, and of the composites of a stage with `RegionalInputs`."""
    tables = {"regions": regions}
    if composites := stage.composites():
        tables["merged"] = regions.merged(composites)
        writer.methods.append(
            "Composite regions were the means of their labels' curves, by volume."
        )
        if regions.parcellation.volumes is None:
            writer.assume(
                "The regions have no volumes. In composites, FreeSurfer's labels were weighted by "
                "their volumes in the atlas, and any others equally."
            )
    write = partial(write_curves, writer, kilograms=stage.dose().kilograms)
    return {name: write(f"seg-{own.parcellation.seg}_tacs", own) for name, own in tables.items()}
