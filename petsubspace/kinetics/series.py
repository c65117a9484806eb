"""From a motion-corrected series to its input estimate and its map of relative V_T."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from petsubspace.arrays import Bools, Floats
from petsubspace.imaging.lattice import sample_curves
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.blind.published import MAX_VOXELS
from petsubspace.kinetics.curves import Curves, Plasma
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Measure
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.models import subspace
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.voxels.brain_voxels import Voxels
from petsubspace.kinetics.voxels.maps import DENOISING, fit_voxels
from petsubspace.kinetics.voxels.rough_mask import published_mask, rough_brain_mask
from petsubspace.kinetics.voxels.segmentation import Segmentation, segment
from petsubspace.settings import OPTIONS


@dataclass(frozen=True, eq=False)
class SeriesAnalysis:
    """What a series gives without blood.

    Attributes:
        segmentation: The brain mask, its clusters and their curves.
        estimate: The integrated input, with its verdict.
        relative: V_T (x, y, z) with a mean of 1 over the mask, and NaN outside it and where no
            fit exists. None after a failed verdict.
        unit_integral_scale: ``relative`` times this is V_T for the unit-length integral.
        description: Sentences for a methods paragraph.
    """

    segmentation: Segmentation
    estimate: InputEstimate
    relative: Measure | None
    unit_integral_scale: float
    description: str


def analyse_series(
    series: Floats,
    voxel_size: ArrayLike,
    timing: FrameTiming,
    *,
    estimator: str = "robust",
    t_star: float | None = None,
    samples: Plasma | None = None,
    infusion: bool = False,
    seed: int = 0,
    mask: Bools | None = None,
) -> SeriesAnalysis:
    """Estimate the integrated input from kinetic clusters, and map relative V_T with it.

    Args:
        series: (x, y, z, frames), corrected for decay and motion, with NaN where a frame did not
            see a voxel.
        voxel_size: (3,), in mm.
        timing: The frames.
        estimator: As in `estimate_input`, and likewise ``t_star``, ``samples``, ``infusion``
            and ``seed``.
        mask: The brain (x, y, z). If None, it is drawn from the series.
    """
    if series.ndim != 4 or series.shape[-1] != len(timing):
        raise ValueError(f"A series of shape {series.shape} does not have {len(timing)} frames.")
    estimator = OPTIONS["estimator"].read(estimator)
    if mask is None and estimator == "published":
        mask = published_mask(series)
    elif mask is None:
        mask = rough_brain_mask(series, np.asarray(voxel_size, float), timing)
    found = segment(series, voxel_size, timing, mask, estimator=estimator, seed=seed)
    brain = Curves(found.curves, timing, np.ones(len(timing), bool))
    scan = Evidence(brain, found.volumes, t_star, infusion)
    some_voxels = None if found.denoised else sample_curves(series, found.mask, MAX_VOXELS)
    estimate = estimate_from(
        scan, estimator=estimator, samples=samples, voxels=some_voxels, seed=seed
    )
    if estimate.verdict == "failed":
        return SeriesAnalysis(found, estimate, None, np.nan, found.description)

    voxels = Voxels(series, found.mask, np.asarray(voxel_size), timing, denoised=found.denoised)
    source = subspace.MODEL.check(Evidence(brain, found.volumes, estimate=estimate, voxels=voxels))
    relative = fit_voxels(subspace.MODEL, source, voxels).measures["VTrel"]
    sentences = [found.description, subspace.MODEL.describe(source)]
    if source.denoised:
        sentences.append(DENOISING)
    return SeriesAnalysis(found, estimate, relative, source.level, " ".join(sentences))
