"""Adding the pons and the eroded white matter to a scan's regional curves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from petsubspace.anatomy.composites import ASKED_AS, DRAWN_IN, PONS, structure_of
from petsubspace.anatomy.labelling import eroded, pons
from petsubspace.anatomy.warp import IDENTITY
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.derivatives import as_label
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.dataset.writing.warp_outputs import read_warp
from petsubspace.dataset.writing.writer import Writer
from petsubspace.interfaces.series_stage import SeriesStage
from petsubspace.settings import TEMPLATE


def add_reference_regions(
    stage: SeriesStage,
    writer: Writer,
    regions: Regions,
    labels: Ints,
    seen: Bools,
    means: Callable[[Ints, Sequence[int]], Floats],
) -> tuple[Regions, list[Path]]:
    """Append those that the stage's composites need, and write their masks in the same order.

    Args:
        stage: With the inputs ``composites`` and ``to_template``.
        writer: The stage's.
        regions: The labels' curves, with their volumes and coverage.
        labels: On the series' grid, (x, y, z).
        seen: The labelled voxels that the scan saw, (x, y, z).
        means: Gives the curves of some labels of an image.
    """
    grid, own, masks = stage.grid(), regions.parcellation, []
    needed = set().union(*stage.composites().values()).difference(own.names)
    for name in filter(needed.__contains__, DRAWN_IN):
        around = np.compress([structure_of(n) == DRAWN_IN[name] for n in own.names], own.indices)
        mask, path = np.isin(labels, around), stage.path("to_template")
        if name != PONS:
            mask = eroded(mask, grid.affine)
            coverage = seen[mask].sum() / max(mask.sum(), 1)
        elif path or writer.variant.get("space") == TEMPLATE:
            warp = read_warp(path) if path else IDENTITY
            mask, coverage = pons(mask, seen | (labels == 0), grid.affine, warp, load_template())
        else:
            mask, coverage = np.zeros_like(mask), 0.0
        so_far = regions.parcellation
        assert so_far.coverage is not None
        volume = (mask & seen).sum() * abs(np.linalg.det(grid.affine)) / max(coverage, 1e-3)
        longer = replace(
            so_far,
            names=(*so_far.names, name),
            indices=(*so_far.indices, max(so_far.indices) + 1),
            volumes=np.append(so_far.sizes, volume),
            coverage=np.append(so_far.coverage, coverage),
            repeated=(*so_far.repeated, name),
        )
        regions = Regions(longer, np.vstack([regions.curves, means(mask.astype(np.int8), [1])]))
        fields = {"Type": "ROI", "Description": f"{name}, inside the labels of seg-{own.seg}"}
        file = f"label-{as_label(ASKED_AS[name])}_desc-ref_mask"
        masks.append(writer.image(file, mask, grid, fields, ["labels"]))
    return regions, masks
