"""Parametric maps: any model's measures as images, with standard errors."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.imaging.lattice import to_image
from petsubspace.kinetics.fit import Measure
from petsubspace.kinetics.models.base import AnInput, Model
from petsubspace.kinetics.voxels.brain_voxels import Voxels

DENOISING = "Voxels were fitted after local low-rank denoising of their curves."


@dataclass(frozen=True, eq=False)
class Maps:
    """Images of a model's measures.

    Attributes:
        measures: Each float32 (x, y, z), and NaN outside the mask and where no fit exists.
        unfitted: How many voxels of the mask lack a value, for each reason.
    """

    measures: dict[str, Measure]
    unfitted: dict[str, int]

    def through(self, resample: Callable[[Floats], Floats]) -> "Maps":
        """Resample every image by the function ``resample``."""
        moved = {n: Measure(resample(m.value), resample(m.se)) for n, m in self.measures.items()}
        return Maps(moved, self.unfitted)


def fit_voxels(model: Model[AnInput], source: AnInput, voxels: Voxels) -> Maps:
    """Fit every voxel of a brain.

    Args:
        model: One whose ``maps`` is true.
        source: What its ``check`` made of the scan.
        voxels: Of the same scan.

    Raises:
        NoResultError: If the voxels cannot be denoised.
    """
    parts, reasons = defaultdict(list), Counter[str]()
    for curves in voxels.chunks(source.denoised):
        fit = model.fit(curves, source)
        reasons.update(filter(None, fit.reasons))
        for name, measure in fit.measures.items():
            parts[name].append(np.array([measure.value, measure.se], np.float32))
    images = {
        name: Measure(*(to_image(row, voxels.mask, np.nan, np.float32) for row in np.hstack(rows)))
        for name, rows in parts.items()
    }
    return Maps(images, dict(reasons))
