"""The stage that groups the brain's voxels by their kinetics."""

import pickle
from typing import Any

import numpy as np

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.images import only_frames
from petsubspace.dataset.writing.outputs import write_curves
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import NoResultError
from petsubspace.interfaces.base import SeriesInputs, Stage
from petsubspace.kinetics.voxels.rough_mask import published_mask
from petsubspace.kinetics.voxels.segmentation import MIN_FRAMES, segment
from petsubspace.reports import image_figures


class FindClusters(Stage):
    """Find the tissues of different kinetics from which the input is estimated.

    The published estimator draws its own ``mask`` without one. ``petref`` is for the figure.
    """

    activity = "clustering the brain's curves"
    scope, roles = "estimate", ("mask",)
    excused, lacking = (NoResultError,), "No kinetic clusters."
    options = ("estimator", "random_seed")
    needs, takes = ("frames",), ("petref", "mask")
    makes = ("cluster_labels", "clusters", "denoised")
    input_spec = SeriesInputs

    def compute(self, writer: Writer) -> dict[str, Any]:
        acquisition, grid, mask = self.acquisition(), self.grid(), self.mask()
        used = self.frames().usable
        estimator, seed = self.chosen["estimator"], self.chosen["random_seed"]
        if used.sum() < MIN_FRAMES or (mask is None and estimator != "published"):
            return {}
        series, timing = only_frames(self.series(), used), acquisition.timing[used]
        if mask is None:
            mask = published_mask(series)
            writer.methods.append(
                "The mask held the voxels whose sum over frames reached 5% of the largest."
            )
        found = segment(series, grid.voxel_size, timing, mask, estimator=estimator, seed=seed)
        denoised = writer.working_file("denoised.pickle")
        denoised.write_bytes(pickle.dumps(found.denoised))
        writer.methods.append(found.description)
        indices = tuple(range(1, len(found.curves) + 1))
        titles = tuple(f"cluster{index}" for index in indices)
        clusters = Parcellation("clusters", titles, indices, found.volumes)
        fields = {
            "Description": "Kinetic clusters, in order of rising late activity",
            "Estimator": estimator,
            "RandomSeed": seed,
        }
        labels = writer.image("seg-clusters_dseg", found.labels, grid, fields)
        writer.label_table(labels, {"index": indices, "name": titles})
        curves = np.full((len(clusters), len(used)), np.nan)
        curves[:, used] = found.curves
        if self.given("petref"):
            writer.figure("clusters", image_figures.clusters(*self.petref(), found.labels))
        table = write_curves(writer, "desc-clusters_curves", Regions(clusters, curves))
        return {"cluster_labels": labels, "clusters": table, "denoised": denoised}
