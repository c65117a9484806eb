"""Qiu, Wang, Liu and Szabo's estimator: intersect the activity subspaces, then refine.

After t* a tissue's curve c obeys ``area of c = V * P + b * c``, so the plasma's area P lies in
the plane that c and its area span.
"""

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.tissues import Tissues

# The paper gives no threshold. This one is far below what noise moves a unit-length curve by.
CONVERGED = 1e-4
MAX_ROUNDS = 200
# The mean over this many voxels is within the threshold of the mean over all.
MAX_VOXELS = 50_000


def published_integral(tissues: Tissues, first_frame: int, voxels: Floats | None) -> Floats:
    """Estimate the plasma's area (fitted frames,) as in the paper, scaled to unit length.

    Args:
        tissues: The brain's clusters or regions.
        first_frame: It and all that follow are fitted.
        voxels: (voxels, frames) to refine on, in place of ``tissues``.
    """
    curves, timing, volumes = tissues.curves, tissues.timing, tissues.volumes
    fitted = slice(first_frame, None)
    start = intersect(curves[:, fitted], timing.integrate(curves)[:, fitted], volumes)
    if voxels is not None:
        curves = _even_sample(voxels, timing)
        volumes = np.ones(len(curves))
    return refine(start, curves[:, fitted], timing.integrate(curves)[:, fitted], volumes)


def intersect(activity: Floats, area: Floats, volumes: Floats) -> Floats:
    """The mean, over all pairs of planes, of the line along which the two come closest.

    Eq. 9's best-correlated pair of lines is the planes' first pair of principal vectors.

    Args:
        activity: (n, fitted frames), in any unit.
        area: The same shape: its area up to mid-frame, in that unit times seconds.
        volumes: (n,): the curves' sizes.

    Returns:
        The plasma's area (fitted frames,), of unit length.
    """
    bases = np.linalg.qr(np.stack([activity, area], -1))[0]
    total = np.zeros(activity.shape[1])
    for row, basis in enumerate(bases[:-1]):
        others = bases[row + 1 :]
        left, _, right = np.linalg.svd(basis.T @ others)
        lines = left[:, :, 0] @ basis.T + np.einsum("nfk,nk->nf", others, right[:, 0])
        signs = np.where(np.sign(lines).sum(1) > 0, 1, -1)
        total += volumes[row] * (volumes[row + 1 :] * signs) @ lines
    return total / np.linalg.norm(total)


def refine(integral: Floats, activity: Floats, area: Floats, volumes: Floats) -> Floats:
    """Section III-C: fit every curve (eq. 14), and average the rising integrals implied (eq. 7).

    Args:
        integral: (fitted frames,), of unit length: where to start.
        activity: (n, fitted frames), in any unit.
        area: The same shape: its area up to mid-frame, in that unit times seconds.
        volumes: (n,): the curves' sizes.

    Returns:
        The plasma's area (fitted frames,), of unit length.
    """
    aa, ac = (area**2).sum(1), (area * activity).sum(1)
    for _ in range(MAX_ROUNDS):
        pa, pc = area @ integral, activity @ integral
        with np.errstate(divide="ignore", invalid="ignore"):
            washout = (pa * pc - ac) / (aa - pa**2)
            uptake = pc + washout * pa
            implied = (activity + washout[:, None] * area) / uptake[:, None]
            # The area is zero at the injection, so a rising one is positive too.
            rising = np.isfinite(implied).all(1) & (np.diff(implied, prepend=0) >= 0).all(1)
        if not rising.any():
            break
        previous, integral = integral, volumes[rising] @ implied[rising]
        integral /= np.linalg.norm(integral)
        if np.linalg.norm(integral - previous) < CONVERGED:
            break
    return integral


def _even_sample(voxels: Floats, timing: FrameTiming) -> Floats:
    """Voxels at even steps of total uptake, so that their order in the image does not matter."""
    uptake = voxels @ timing.duration.astype(voxels.dtype)
    seen = np.flatnonzero(np.isfinite(uptake))
    ranked = seen[np.argsort(uptake[seen])]
    return voxels[ranked[:: 1 + len(ranked) // MAX_VOXELS]].astype(float)
