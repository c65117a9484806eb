"""The stages that correct regional curves for partial volume, and fit the models to those."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import traits

from petsubspace.anatomy.partial_volume import correct_partial_volume
from petsubspace.arrays import Floats, Ints
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.images import read_grid, read_labels, read_volume
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import NoResultError, UsageError
from petsubspace.interfaces.base import ScanInputs, Stage
from petsubspace.interfaces.curves import write_tables
from petsubspace.interfaces.labels import PlacedInputs, pull_to
from petsubspace.interfaces.models import FitModels
from petsubspace.kinetics.quality import limits
from petsubspace.settings import choices

_MEND = "It needs a T1w for the built-in atlas, or labels of the whole brain from the person's MRI."


class CorrectPartialVolume(Stage):
    """Correct each label's curve by the geometric transfer matrix.

    It takes the uncorrected ``regions`` of the labels in ``image``, which must fill ``mask``.
    """

    activity = "correcting for partial volume"
    scope, roles = "pvc", ("labels",)
    excused, lacking = (NoResultError,), "No partial volume correction."
    options = ("psf",)
    takes, makes = ("regions", "references", "mask", "from_template"), ("regions", "merged")

    class input_spec(ScanInputs, PlacedInputs):
        corrected = traits.Bool(False, usedefault=True, desc="whether the series already is")

    def compute(self, writer: Writer) -> dict[str, Any]:
        regions = self._corrected(self._checked(writer))
        psf = self.inputs.psf
        writer.choices.update(self.choices_of("regions") | choices({"pvc": "gtm", "psf": psf}))
        writer.methods.append(
            "Regional curves were also corrected for partial volume by the symmetric geometric "
            f"transfer matrix, for a Gaussian point spread function of {psf:g} mm, with "
            "compartments for fluid and for the tissue around the brain."
        )
        return write_tables(self, writer, regions)

    def _checked(self, writer: Writer) -> Regions:
        """The uncorrected curves, or NoResultError if the correction does not apply to them."""
        if self.chosen["psf"] is None:
            raise UsageError("The correction needs the scanner's resolution as psf.")
        self.acquisition().require_resolution(self.chosen["psf"])
        if self.inputs.corrected:
            raise NoResultError("The series has been corrected already.")
        if not (regions := self.regions()):
            raise NoResultError("The scan has no regions.")
        if not self.given("image"):
            raise NoResultError(
                "An atlas that was placed from the PET alone lacks the person's borders.", _MEND
            )
        if self.inputs.in_template:
            raise NoResultError("Labels in a template lack the person's borders.", _MEND)
        if writer.in_standard_space:
            raise NoResultError("A series in a standard space has no single resolution.")
        return regions

    def _corrected(self, regions: Regions) -> Regions:
        path, grid = Path(self.inputs.image), self.grid()
        labels, affine = read_labels(path), read_grid(path).affine

        def labels_on(shape: tuple[int, ...], target: Floats) -> Ints:
            return pull_to(replace(grid, shape=shape, affine=target), self)(labels, affine)

        if (brain := self.mask()) is not None:
            share = np.mean(labels_on(grid.shape, grid.affine)[brain] != 0)
            if share < limits.LEAST_LABELLED_SHARE_OF_BRAIN:
                raise NoResultError(f"The labels fill only {share:.0%} of the brain.", _MEND)
        parts = [read_volume(path) > 0 for path in self.paths("references")]
        indices = regions.parcellation.indices[: len(regions.parcellation) - len(parts)]
        series, psf = self.series(), self.inputs.psf
        curves = correct_partial_volume(series, grid.affine, labels_on, indices, psf, parts)
        # What the scan saw too little of has no value, corrected or not.
        return Regions(regions.parcellation, np.where(np.isnan(regions.curves), np.nan, curves))


class FitCorrected(FitModels):
    """Fit the regional models to corrected curves, if there are any."""

    activity = "fitting the corrected curves"
    with_figures = False

    def compute(self, writer: Writer) -> dict[str, Any]:
        return super().compute(writer) if self.given("regions") else {}
