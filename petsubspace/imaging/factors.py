"""Factor analysis of voxel curves: a few curves that all voxels share, and each frame's noise.

scikit-learn's `FactorAnalysis` takes the same steps, but starts from the voxels and not from their
covariance. For 60,000 voxels and 26 frames it took 0.9 s, against 0.02 s here, and motion
correction needs a fit in every round. It also has no lower bound on the noise, which noise-free
frames need.
"""

import numpy as np
from scipy import linalg

from petsubspace.arrays import Floats

_MOST_STEPS = 20


def unpredictable_variance(covariance: Floats) -> Floats:
    """Return each frame's variance (frames,) after regression on all the other frames.

    This is an upper bound on its noise, and so a start for `factor_analysis`.
    """
    return 1 / np.diag(np.linalg.inv(covariance))


def factor_analysis(
    covariance: Floats, count: int, start: Floats, floor: Floats
) -> tuple[Floats, Floats]:
    """Fit the maximum-likelihood factor model by fixed-point iteration.

    Args:
        covariance: Second moments between frames, (frames, frames).
        count: How many factors there are.
        start: The noise variances (frames,) to begin from.
        floor: The least noise variance of each frame.

    Returns:
        Curves (frames, count), the weakest first, and noise variances (frames,). The covariance is
        about ``curves @ curves.T + diag(variances)``, and the curves are orthogonal once each
        frame is divided by its noise SD.
    """
    total, variance = np.diag(covariance), start
    largest = (len(total) - count, len(total) - 1)
    for _ in range(_MOST_STEPS):
        scale = np.sqrt(variance)
        power, axes = linalg.eigh(covariance / np.outer(scale, scale), subset_by_index=largest)
        curves = scale[:, None] * axes * np.sqrt(np.maximum(power - 1, 1e-6))
        variance = np.maximum(total - (curves**2).sum(1), floor)
        if np.allclose(variance, scale**2, rtol=1e-3, atol=0):
            break
    # The curves are orthogonal under the variances that they came from, and under no others.
    return curves, scale**2
