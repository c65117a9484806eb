"""Stages that register the PET to another image, and put the user's labels and mask on its grid."""

from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import File, traits
from nitransforms.io.itk import ITKLinearTransform

from petsubspace.arrays import Floats
from petsubspace.dataset.images import Grid, read_grid, read_volume
from petsubspace.dataset.labels.label_files import is_t1w, read_t1w
from petsubspace.dataset.labels.label_images import Pull, place_labels, place_mask, rigid_pull
from petsubspace.dataset.writing.outputs import write_labels, write_mask
from petsubspace.dataset.writing.warp_outputs import read_warp
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.interfaces.base import Stage, StageInputs
from petsubspace.reports import image_figures


class Coregister(Stage):
    """Register the mean PET image rigidly to another image of the same head."""

    activity = "registering the PET to the anatomy"
    scope = "anatomy"
    excused, lacking = (BadInputError, NoResultError), "No transform for the labels or the mask."
    needs, makes = ("petref",), ("transform",)

    class input_spec(StageInputs):
        anchor = File(exists=True, mandatory=True, desc="this head's T1w, or another tool's PET")
        space = traits.Str("T1w", usedefault=True, desc="the anchor's name in the transform's")

    def compute(self, writer: Writer) -> dict[str, Any]:
        anchor = Path(self.inputs.anchor)
        return {"transform": register_rigidly(self, writer, anchor, self.inputs.space)}


def register_rigidly(stage: Stage, writer: Writer, anchor: Path, space: str) -> Path:
    """Register a stage's petref to ``anchor``, whose world is ``space``, and write it for ITK."""
    from petsubspace.anatomy.t1w.coregister import coregister  # dipy is slow to import

    petref, grid = stage.petref()
    to_pet, fields = coregister(petref, grid.affine, *read_t1w(anchor))
    target = "T1-weighted image" if is_t1w(anchor) else "labels' own PET image"
    writer.methods.append(
        f"The mean PET image was registered rigidly to the {target} by mutual information (DIPY), "
        "and the result was refined by a least-squares fit in small patches."
    )
    about = {"Description": f"Takes a point of {anchor.name} to that point in petref"}
    path = writer.data_file(f"from-petref_to-{space}_mode-image_xfm.txt", about | fields)
    ITKLinearTransform.from_ras(to_pet).to_filename(path)
    return path


def read_rigid(path: Path) -> Floats:
    """The 4x4 matrix in RAS mm that `register_rigidly` wrote."""
    return ITKLinearTransform.from_filename(path).to_ras()


class PlacedInputs(StageInputs):
    """An image of labels or a mask, and the way from its space to the PET's."""

    image = File(exists=True)
    anchor = File(exists=True, desc="the T1w or PET that the image was drawn on, if not petref")
    from_anchor = File(exists=True, desc="the transform that Coregister found for it")
    in_template = traits.Bool(False, usedefault=True, desc="whether the image needs from_template")


def pull_to(grid: Grid, stage: Stage) -> Pull:
    """What brings the image of a stage with `PlacedInputs` to a grid in the PET's world."""
    if stage.inputs.in_template:
        if (path := stage.path("from_template")) is None:
            raise NoResultError("The labels lie in the template, and the PET has no warp to it.")
        warp = read_warp(path)
        return lambda labels, affine: warp.resampler(affine, grid.shape, grid.affine).labels(labels)
    anchor, transform = stage.path("anchor"), stage.path("from_anchor")
    if anchor and not transform:
        raise NoResultError(f"The PET could not be registered to {anchor.name}.")
    return rigid_pull(grid, read_rigid(transform) if transform else np.eye(4))


class PlaceLabels(Stage):
    """Bring labels from the T1w, the template or another tool's PET to the corrected series."""

    activity = "placing the labels"
    scope, roles = "regions", ("labels",)
    excused, lacking = (BadInputError, NoResultError), "No regional results."
    needs, takes, makes = ("petref",), ("from_template",), ("labels", "morph")

    class input_spec(PlacedInputs):
        names = File(exists=True, mandatory=True, desc="a TSV of index and name")
        seg = traits.Str("labels", usedefault=True, desc="the label that output names carry")

    def compute(self, writer: Writer) -> dict[str, Any]:
        petref, grid = self.petref()
        image, table, anchor = Path(self.inputs.image), Path(self.inputs.names), self.path("anchor")
        voxels, regions, left_out = place_labels(image, table, pull_to(grid, self), self.inputs.seg)
        if left_out:
            writer.withhold(left_out)
        if self.inputs.in_template:
            writer.choices.update(self.choices_of("from_template"))
            writer.methods.append("Labels in template space were warped to the PET's grid.")
        writer.figure("labels", image_figures.labels(petref, grid, voxels))
        if anchor and is_t1w(anchor):
            to_pet = read_rigid(Path(self.inputs.from_anchor))
            t1w = read_volume(anchor), to_pet @ read_grid(anchor).affine
            writer.figure("anchor", image_figures.t1w(petref, grid, t1w, (voxels, grid.affine)))
        about = "The labels on the PET's grid, by nearest neighbour"
        return write_labels(writer, regions, voxels, grid, about)


class PlaceMask(Stage):
    """Bring the user's brain mask to the corrected series."""

    activity = "placing the brain mask"
    scope, roles = "maps", ("mask",)
    excused, lacking = (BadInputError, NoResultError), "No brain mask, and so no maps."
    needs, takes, makes = ("petref",), ("from_template",), ("mask",)
    input_spec = PlacedInputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        petref, grid = self.petref()
        mask = place_mask(Path(self.inputs.image), pull_to(grid, self))
        writer.methods.append("The brain mask was the user's own.")
        writer.figure("mask", image_figures.mask(petref, grid, mask))
        return {"mask": write_mask(writer, mask, grid, "The user's own, on the PET's grid")}
