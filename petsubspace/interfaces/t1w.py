"""The stage that takes the template's place, the brain mask and the regions from a T1w."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import File

from petsubspace.anatomy.t1w.segmentation import Segmentation, segment_t1w
from petsubspace.arrays import Floats
from petsubspace.dataset.images import Grid, read_grid, read_volume
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.dataset.labels.label_images import rigid_pull
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import NoResultError
from petsubspace.interfaces.labels import read_rigid
from petsubspace.interfaces.template import Anatomy, RegisterToTemplate
from petsubspace.reports import image_figures
from petsubspace.settings import ATLAS

MASK_METHOD = "The brain mask was drawn on the T1-weighted image."
ATLAS_METHOD = (
    "Tissues were classified in the T1-weighted image by a mixture model with a bias field and the "
    "template as its prior. Each voxel was named after the nearest region of its tissue in the "
    "Desikan-Killiany atlas (Desikan et al., 2006) and FreeSurfer's subcortical labels."
)


class _Inputs(RegisterToTemplate.input_spec):  # type: ignore[valid-type,misc]
    t1w = File(exists=True, mandatory=True)
    from_t1w = File(exists=True, desc="from Coregister; without it the PET alone is used")


class _Outputs(RegisterToTemplate.output_spec):  # type: ignore[valid-type,misc]
    t1w_labels = File(exists=True, desc="the atlas in the T1w's world, at its resolution")


class RegisterThroughT1w(RegisterToTemplate):
    """Take the anatomy from the person's T1w, or from the PET alone if that fails."""

    activity = "segmenting the T1w"
    input_spec, output_spec = _Inputs, _Outputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        self._t1w_labels: Path | None = None
        return super().compute(writer) | {"t1w_labels": self._t1w_labels}

    def anatomy(self, writer: Writer, petref: Floats, grid: Grid) -> Anatomy:
        path = Path(self.inputs.t1w)
        try:
            if (transform := self.path("from_t1w")) is None:
                raise NoResultError("The PET could not be registered to it.")
            t1w, t1w_grid = read_volume(path), read_grid(path)
            found = segment_t1w(t1w, t1w_grid.affine, load_template())
        except NoResultError as error:
            writer.withhold(f"No anatomy from {path.name}, so the PET alone gives it.", error)
            return super().anatomy(writer, petref, grid)
        writer.choices["Anatomy"] = "T1w"
        to_pet = read_rigid(transform)
        pull = rigid_pull(grid, to_pet)
        labels = pull(found.labels, found.affine)
        self._t1w_labels = _write_labels(writer, found, t1w_grid)
        shown = t1w, to_pet @ t1w_grid.affine
        writer.figure("t1w", image_figures.labels(None, grid, labels, shown))
        warps, volumes = found.registration_of(to_pet, grid.shape, grid.affine), _volumes(found)
        seen = np.isfinite(petref[labels > 0]).sum() * grid.voxel_size.prod() / volumes[1:].sum()
        coverage = {"BrainCoverage": min(round(float(seen), 2), 1.0)}  # the PET's, not the T1w's
        return Anatomy(
            replace(warps, settings=warps.settings | coverage),
            pull(found.mask.astype(np.uint8), found.affine) > 0,
            labels,
            mask_method=MASK_METHOD,
            atlas_method=ATLAS_METHOD,
            volumes=volumes,
        )


def _volumes(found: Segmentation) -> Floats:
    counts = np.bincount(found.labels.ravel(), minlength=max(load_template().names) + 1)
    return counts * abs(np.linalg.det(found.affine))


def _write_labels(writer: Writer, found: Segmentation, t1w: Grid) -> Path:
    grid, names = Grid(found.labels.shape, 1, found.affine, t1w.code, True), load_template().names
    fields = {
        "Description": "The built-in atlas, drawn on the T1w",
        "SpatialReference": next(reversed(writer.sources.get("pet", [""]))),
    }
    path = writer.image(f"seg-{ATLAS}_dseg", found.labels, grid, fields, space="T1w")
    writer.label_table(path, {"index": list(names), "name": list(names.values())})
    return path
