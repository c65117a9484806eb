"""The stage that takes the template's place, the brain mask and the regions from a T1w."""

import fcntl
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from nipype.interfaces.base import Directory, File, traits

from petsubspace import __version__
from petsubspace.anatomy.t1w.segmentation import Segmentation, segment_t1w
from petsubspace.arrays import Floats
from petsubspace.dataset import files
from petsubspace.dataset.images import Grid, read_grid
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.dataset.labels.label_files import read_t1w
from petsubspace.dataset.labels.label_images import rigid_pull
from petsubspace.dataset.writing.input_state import checksum
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.interfaces.labels import read_rigid, register_rigidly
from petsubspace.interfaces.template import Anatomy, RegisterToTemplate
from petsubspace.reports import image_figures
from petsubspace.settings import ATLAS

MASK_METHOD = "The brain mask was drawn on the T1-weighted image."
ATLAS_METHOD = (
    "Regions were those of the Desikan-Killiany atlas (Desikan et al., 2006) and FreeSurfer's "
    "subcortical labels. Their borders with fluid, and that between cortex and white matter, were "
    "drawn by the brightness of the T1-weighted image, after correction of its bias field."
)


class RegisterThroughT1w(RegisterToTemplate):
    """Take the anatomy from the person's T1w, or from the PET alone if that fails."""

    activity = "segmenting the T1w"
    roles = ("t1w",)
    makes = ("t1w_labels", "t1w_transform")

    class input_spec(RegisterToTemplate.input_spec):
        t1w = File(exists=True, mandatory=True)
        spares = traits.List(File(exists=True), desc="other T1w images, to try in turn if it fails")
        required = traits.Bool(False, usedefault=True, desc="whether to fail if no T1w is usable")
        shared = Directory(nohash=True, desc="where scans keep the segmentations that they share")

    def compute(self, writer: Writer) -> dict[str, Any]:
        images, outputs = [Path(self.inputs.t1w), *self.paths("spares")], {}
        for rank, path in enumerate(images):
            uris = [*writer.sources.get("pet", ()), *writer.sources.get("t1w", ())[rank : rank + 1]]
            own = replace(writer, sources={"pet": uris})
            try:
                # The user's labels need the transform even if the segmentation fails.
                outputs["t1w_transform"] = register_rigidly(self, own, path, "T1w")
                found = _segmented(path, self.path("shared"))
                # As the file has it, so that later stages place the labels alike.
                anatomy = self._on_pet(own, path, found, read_rigid(outputs["t1w_transform"]))
            except (BadInputError, NoResultError) as error:
                if path != images[-1]:
                    writer.assume(f"{path.name} was passed over. {error.sentence}")
                elif self.inputs.required:
                    cause = f"cannot give the anatomy, as --anatomy t1w asks. {error.sentence}"
                    raise BadInputError(path, cause, error.mend) from error
                else:
                    what = f"No anatomy from {path.name}, so the PET alone gives it."
                    writer.withhold(what, error)
                continue
            writer.assume(f"The anatomy is from {path.name}.")
            if len(images) > 1:
                writer.assume('To use another T1w, select it under "t1w" in --bids-filter-file.')
            outputs["t1w_labels"] = _write_labels(own, found, read_grid(path))
            return self.write(own, anatomy) | outputs
        return super().compute(writer.using()) | outputs

    def _on_pet(self, writer: Writer, path: Path, found: Segmentation, to_pet: Floats) -> Anatomy:
        """Bring the anatomy of a T1w, whose world ``to_pet`` moves, to the PET's grid."""
        petref, grid = self.petref()[0], self.grid()
        t1w, affine = read_t1w(path)
        labels = found.labels_on(to_pet, grid.shape, grid.affine)
        writer.choices["Anatomy"] = "T1w"
        placed = (t1w, to_pet @ affine), (found.labels, to_pet @ found.affine)
        writer.figure("t1w", image_figures.t1w(petref, grid, *placed))
        deficits = np.zeros(len(found.volumes))
        for index, fault in found.faults.items():
            writer.warn(f"In {path.name}, {load_template().names[index]} {fault}.")
            deficits[index] = 1
        warps = found.registration_of(to_pet, grid.shape, grid.affine)
        seen = np.isfinite(petref[labels > 0]).sum() * grid.voxel_size.prod()
        coverage = min(round(float(seen / found.volumes[1:].sum()), 2), 1.0)  # not the T1w's
        return Anatomy(
            replace(warps, settings=warps.settings | {"BrainCoverage": coverage}),
            rigid_pull(grid, to_pet)(found.mask.astype(np.uint8), found.affine) > 0,
            labels,
            mask_method=MASK_METHOD,
            atlas_method=ATLAS_METHOD,
            volumes=found.volumes,
            deficits=deficits if found.faults else None,
        )


def _segmented(path: Path, shared: Path | None) -> Segmentation:
    """Segment a T1w, unless another scan has left that image's result in the ``shared`` folder."""
    if shared is None:
        return segment_t1w(*read_t1w(path), load_template())
    kept = shared / f"{checksum(path)}_{__version__}.pkl"
    shared.mkdir(parents=True, exist_ok=True)
    with kept.with_suffix(".lock").open("ab") as lock:
        with suppress(OSError):  # without locks, two scans may both do the work
            fcntl.lockf(lock, fcntl.LOCK_EX)
        if not kept.exists():
            with files.atomic(kept) as partial:
                joblib.dump(_segmented(path, None), partial, compress=1)
    found: Segmentation = joblib.load(kept)
    return found


def _write_labels(writer: Writer, found: Segmentation, t1w: Grid) -> Path:
    grid, names = Grid(found.labels.shape, 1, found.affine, t1w.code, True), load_template().names
    fields = {
        "Description": "The built-in atlas, drawn on the T1w",
        "SpatialReference": next(reversed(writer.sources["pet"]), ""),
    }
    path = writer.image(f"seg-{ATLAS}_dseg", found.labels, grid, fields, space="T1w")
    writer.label_table(path, {"index": list(names), "name": list(names.values())})
    return path
