"""Diffeomorphic registration of a T1w's brain to the template's, on the detail that both show."""

import numpy as np
from dipy.align.imwarp import SymmetricDiffeomorphicRegistration
from dipy.align.metrics import CCMetric

from petsubspace.anatomy.template import T1W_FLUID, Template
from petsubspace.anatomy.warp import IDENTITY, Warp
from petsubspace.arrays import Floats
from petsubspace.imaging.interpolation import grid_points
from petsubspace.imaging.rigid import voxel_sizes
from petsubspace.imaging.smoothing import blur

# The template's brain with a margin, on voxels of 2 mm.
SHAPE = (81, 99, 85)
AFFINE = np.array([[2, 0, 0, -80], [0, 2, 0, -115], [0, 0, 2, -78], [0, 0, 0, 1.0]])
BLUR_MM = 0.7  # SD, against aliasing
# In the voxels of each level: the SD that smooths a step, and the local correlation's radius.
STEP_BLUR, RADIUS = 1.5, 2
OPTIMISER = {
    "level_iters": [40, 30, 4],  # on voxels of 8, 4 and 2 mm
    "step_length": 0.35,
    "opt_tol": -np.inf,  # every step is taken, so that noise cannot end a level early
    "inv_iter": 5,
}
NOISE = 0.03  # as a share of an image's range


class _Correlation(CCMetric):
    """Local correlation, in which a patch that is flatter than `NOISE` pulls little.

    DIPY scales each step by its largest force. Without this floor that force lies in the even fluid
    around the brain, and the steps are too short to fill a wide ventricle.
    """

    def initialize_iteration(self) -> None:
        super().initialize_iteration()
        self.factors[..., 3:] += (2 * RADIUS + 1) ** 3 * NOISE**2  # the two sums of squares


def register_brain(
    brain: Floats, affine: Floats, rough: Warp, template: Template
) -> tuple[Warp, Warp]:
    """Register by symmetric normalisation (Avants et al., 2008).

    Args:
        brain: (x, y, z), evenly lit, with the template's level in each tissue, and with that of
            fluid all round the brain.
        affine: Its voxel-to-RAS matrix, in mm.
        rough: A first warp of that image to the template. Only its affine part is kept.
        template: The template.

    Returns:
        The warp that takes the image to the template, and the one that leads back.
    """
    fixed = _on_grid(np.maximum(template.t1w, T1W_FLUID), template.affine)
    points = grid_points(SHAPE, AFFINE)[:, fixed > T1W_FLUID + 1]
    rows = np.linalg.lstsq(np.vstack([points, np.ones(points.shape[1])]).T, rough.map(points).T)[0]
    to_t1w = np.vstack([rows.T, [0, 0, 0, 1]])
    moving = _on_grid(brain, np.linalg.inv(to_t1w) @ affine)
    metric = _Correlation(3, sigma_diff=STEP_BLUR, radius=RADIUS)
    optimiser = SymmetricDiffeomorphicRegistration(metric, **OPTIMISER)
    optimiser.verbosity = 0
    found = optimiser.optimize(fixed, moving, static_grid2world=AFFINE, moving_grid2world=AFFINE)
    there, back = Warp(found.get_forward_field(), AFFINE), Warp(found.get_backward_field(), AFFINE)
    return there.preceded_by(to_t1w, SHAPE, AFFINE), back.followed_by(to_t1w, brain.shape, affine)


def _on_grid(image: Floats, affine: Floats) -> Floats:
    smooth = blur(image, BLUR_MM / voxel_sizes(affine))
    return np.nan_to_num(IDENTITY.resampler(affine, SHAPE, AFFINE).volume(smooth), nan=T1W_FLUID)
