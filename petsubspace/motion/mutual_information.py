"""Register each frame to the brightest by mutual information: the conventional method."""

from collections.abc import Callable

import numpy as np
from dipy.align.imaffine import AffineRegistration, MutualInformationMetric
from dipy.align.transforms import RigidTransform3D

from petsubspace.imaging import rigid
from petsubspace.motion.band import Band
from petsubspace.motion.groupwise import Alignment
from petsubspace.motion.rough import RoughStart
from petsubspace.motion.sample_grid import HEAD_RADIUS

_BAND = Band(spacing=4.0, smoothing=6.0)
_BINS = 32
_ONE_LEVEL = {"level_iters": [100], "sigmas": [0.0], "factors": [1]}  # the band is smooth already
_LEAST_COUNTS = 0.25  # of the best frame's; a short frame at the bolus peak is a poor target
_LARGEST_MOVE = 5.0  # mm; a search that ends further from its start has found no nearby optimum

_DESCRIPTION = (
    "Head motion was estimated by rigid registration of each frame to the brightest one, "
    "maximising mutual information (Mattes' form in DIPY, which is not normalised) from a rough "
    "alignment to its neighbours."
)
_SETTINGS: dict[str, object] = {
    "Metric": "Mattes mutual information",
    "Bins": _BINS,
    "SmoothingFWHM": _BAND.smoothing,
    "GridSpacing": _BAND.spacing,
}


def align_to_brightest(rough: RoughStart, progress: Callable[[str], None]) -> Alignment:
    """Refine the ``rough`` alignment of each frame, in a box around the head."""
    target = int(np.argmax(rough.activity * (rough.counts >= _LEAST_COUNTS * rough.counts.max())))
    head = rough.grid_at(_BAND.spacing)
    box = head.box()
    frames = rough.filtered(_BAND, box)
    # With the head as origin and its radius as unit, turns and shifts are of like size.
    to_units = np.diag([*[1 / HEAD_RADIUS] * 3, 1])
    to_units[:3, 3] = -head.centre / HEAD_RADIUS
    grids = dict.fromkeys(["static_grid2world", "moving_grid2world"], to_units @ box.affine)
    metric = MutualInformationMetric(nbins=_BINS)
    search = AffineRegistration(metric=metric, verbosity=0, **_ONE_LEVEL)

    fixed, fixed_seen = frames.sample(target, rough.transforms[target], box)
    transforms = rough.transforms.copy()
    for position in np.delete(np.arange(len(frames)), target):
        moving, seen = frames.sample(int(position), transforms[position], box)
        shared = box.interior(np.minimum(seen, fixed_seen)) > 0.5
        mask = box.to_volume(shared).astype(np.int32)
        images = np.array([box.to_volume(fixed), box.to_volume(moving)], float)
        found = search.optimize(*images, RigidTransform3D(), None, static_mask=mask, **grids)
        transforms[position] @= np.linalg.inv(to_units) @ found.affine @ to_units
        progress(f"frame {position + 1} of {len(frames)} is aligned")
    converged = rigid.mean_distance(transforms, rough.transforms, rough.grid.points) < _LARGEST_MOVE
    unknown = np.full(len(frames), np.nan)
    return Alignment(transforms, unknown, unknown, converged, 1, _DESCRIPTION, _SETTINGS)
