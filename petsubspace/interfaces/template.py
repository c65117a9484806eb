"""The stage that finds the brain and its regions in the PET alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from nipype.interfaces.base import traits
from scipy import ndimage

from petsubspace.anatomy.field_of_view import missing_part
from petsubspace.anatomy.labelling import place_atlas, whole_volumes
from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.anatomy.registration import Registration, register_to_template
from petsubspace.anatomy.warp import IDENTITY
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.images import Grid, only_frames
from petsubspace.dataset.labels import atlas
from petsubspace.dataset.writing.outputs import write_labels, write_mask
from petsubspace.dataset.writing.warp_outputs import write_warp
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import NoResultError
from petsubspace.interfaces.base import SeriesInputs, Stage
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.rough_mask import rough_brain_mask, seen_enough
from petsubspace.reports import image_figures
from petsubspace.settings import ATLAS, TEMPLATE

_ROUGH_METHOD = "A brain mask was drawn on the PET, by the level and time course of its activity."


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The brain and its regions on the PET's grid, however they were found."""

    registration: Registration | None  # None for a series that is in template space already
    mask: Bools
    labels: Ints  # the indices of the template's names, on both sides
    mask_method: str = "The brain mask was the template's, warped to the scan."
    atlas_method: str = (
        "Regions were those of the Desikan-Killiany atlas (Desikan et al., 2006) and FreeSurfer's "
        "subcortical labels, warped from the template to the scan."
    )
    # Each whole region's mm3, at the place of its index. By default they follow from the warp.
    volumes: Floats | None = None
    deficits: Floats | None = None  # likewise; see `Registration`. By default all are trusted.


class RegisterToTemplate(Stage):
    """Register a series to the template, and take its brain mask and regions from there."""

    activity = "registering to the template"
    scope = "anatomy"
    needs = ("petref",)
    makes: ClassVar[tuple[str, ...]] = ("mask", "labels", "morph", "to_template", "from_template")

    class input_spec(SeriesInputs):
        with_mask = traits.Bool(True, usedefault=True, desc="whether to draw the brain mask")
        with_atlas = traits.Bool(True, usedefault=True, desc="whether to place the built-in atlas")

    def compute(self, writer: Writer) -> dict[str, Any]:
        try:
            anatomy = self._from_pet(writer)
        except NoResultError as error:
            writer.withhold("No atlas regions, and nothing in template space.", error)
            anatomy = None
        return self.write(writer, anatomy)

    def write(self, writer: Writer, anatomy: Anatomy | None) -> dict[str, Path]:
        """Write the warps, the mask and the labels. Without an anatomy there is a rough mask."""
        petref = self.petref()[0]
        outputs: dict[str, Path] = {}
        if anatomy and anatomy.registration:
            outputs |= self._warps(writer, anatomy.registration, petref)
        if self.inputs.with_mask:
            try:
                outputs["mask"] = self._mask(writer, anatomy, petref)
            except NoResultError as error:
                writer.withhold("No brain mask, and so no maps.", error)
        if self.inputs.with_atlas and anatomy:
            outputs |= _atlas(writer, anatomy, petref, self.grid())
        return outputs

    def _from_pet(self, writer: Writer) -> Anatomy:
        """Find the anatomy in the PET alone, or raise NoResultError."""
        template, grid = atlas.load_template(), self.grid()
        if writer.variant.get("space") == TEMPLATE:
            return Anatomy(None, *place_atlas(IDENTITY, template, grid.shape, grid.affine))
        series, timing = self._after_injection()
        found = register_to_template(series, grid.affine, timing, template)
        warp = found.template_to_pet
        mask, labels = place_atlas(warp, template, grid.shape, grid.affine, found.surplus)
        return Anatomy(found, mask, labels, deficits=found.deficits)

    def _after_injection(self) -> tuple[Floats, FrameTiming]:
        timing = self.acquisition().timing
        return only_frames(self.series(), timing.end > 0), timing[timing.end > 0]

    def _warps(self, writer: Writer, found: Registration, petref: Floats) -> dict[str, Path]:
        grid, to_grid = self.grid(), (atlas.TEMPLATE_GRID.shape, atlas.TEMPLATE_GRID.affine)
        warped = found.pet_to_template.resampler(grid.affine, *to_grid).volume(petref)
        writer.methods.append(found.description)
        writer.warn(*found.warnings)
        template = atlas.load_template()
        overlay = image_figures.overlay(warped, template, found.quality, grid.sides_known)
        writer.figure("template", overlay)
        if not grid.sides_known:
            writer.withhold(
                "Nothing in template space, and no region of one side, since the image's header "
                "does not tell left from right."
            )
            return {}
        about = "Mean of the corrected frames, resampled once"
        fields = {"Description": about, "Units": self.acquisition().unit}
        writer.image("petref", warped, atlas.TEMPLATE_GRID, fields, space=TEMPLATE)
        own, paths = writer.variant.get("space", "petref"), {}
        for output, source, target, warp in (
            ("to_template", own, TEMPLATE, found.pet_to_template),
            ("from_template", TEMPLATE, own, found.template_to_pet),
        ):
            about = f"ITK displacement field, which takes a point of {target} to that in {source}"
            name = f"from-{source}_to-{target}_mode-image_xfm.nii.gz"
            paths[output] = writer.data_file(name, {"Description": about, **found.settings})
            write_warp(paths[output], warp)
        return paths

    def _mask(self, writer: Writer, anatomy: Anatomy | None, petref: Floats) -> Path:
        grid, (series, timing) = self.grid(), self._after_injection()
        if anatomy:
            mask = anatomy.mask & seen_enough(series, timing)
            mask &= ~missing_part(petref, anatomy.labels > 0)
            about, method = "The brain with its ventricles and sulci", anatomy.mask_method
        else:
            mask = rough_brain_mask(series, grid.voxel_size, timing)
            about, method = "Drawn on the PET without the template", _ROUGH_METHOD
            writer.warn(
                "The brain mask was drawn without the template, and may hold scalp or face. Check "
                "it in the report, or give your own."
            )
        if not mask.any():
            raise NoResultError("Too few frames saw the brain.")
        writer.methods.append(method)
        writer.figure("mask", image_figures.mask(petref, grid, mask))
        return write_mask(writer, mask, grid, about)


def _atlas(writer: Writer, anatomy: Anatomy, petref: Floats, grid: Grid) -> dict[str, Path]:
    labels, volumes, names = anatomy.labels, anatomy.volumes, atlas.atlas_names(grid.sides_known)
    if volumes is None:
        warp = anatomy.registration.pet_to_template if anatomy.registration else IDENTITY
        volumes = whole_volumes(labels, grid.affine, warp, atlas.load_template())
    deficits = anatomy.deficits
    if not grid.sides_known:
        labels, joined = atlas.without_sides(labels), atlas.without_sides(np.arange(len(volumes)))
        volumes = np.bincount(joined, volumes).astype(float)
        if deficits is not None:
            deficits = np.array(ndimage.maximum(deficits, joined, range(len(volumes))))
    regions = Parcellation(ATLAS, tuple(names.values()), tuple(names), volumes[list(names)])
    writer.methods.append(anatomy.atlas_method)
    writer.figure("labels", image_figures.labels(petref, grid, labels))
    about = f"A modified FreeSurfer atlas on the PET's grid. See {atlas.DESCRIPTION_FILE}."
    deficits = None if deficits is None else deficits[list(names)]
    return write_labels(writer, regions, labels, grid, about, deficits)
