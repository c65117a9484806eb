"""The last step of the PET's registration to a T1w: a least-squares fit in small patches.

Mutual information compares a sharp image with a blurred one, and takes a brightness to mean the
same all over the head. With real T1w images its maximum lay 0.5 to 1.1 mm too high. Here the T1w
is divided into bands of brightness, and each band is blurred as the scanner blurs. Within a patch,
the PET is then a sum of those bands, whatever the tracer, the disease or the coil's gain.
"""

import numpy as np

from petsubspace.anatomy.t1w.pet_to_t1w_metric import BRIGHTEST, DARKEST, Image, winsorised
from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.imaging.interpolation import interleave, sample_with_slopes
from petsubspace.imaging.smoothing import blur

# For an adult's head, in mm: the spacing of the PET's samples, and the SD of their blur.
SPACING, BLUR = 3.3, 3.0
SIDE, STRIDE = 3, 2  # of a patch, and between patches, in samples
BANDS = 4
RIDGE = 0.005  # keeps a band that a patch hardly holds from fitting its noise
STEPS = 5


class Patches:
    """Cubes of samples of a PET image, against a T1w.

    Attributes:
        points: (patches, samples, 3), in the PET's world, in mm.
        activity: (patches, samples, 1), the PET's values there, less each patch's mean.
        bands: (x, y, z, bands), the T1w's blurred bands of brightness.
        affine: Their voxel-to-RAS matrix, in mm.
    """

    def __init__(self, pet: Image, anatomy: Image, region: Image, scale: float) -> None:
        """Take those centred where ``region`` is negative. ``scale`` is 1 for an adult's head."""
        pet = pet.coarsened(SPACING * scale)
        corners = STRIDE * np.argwhere(np.ones((np.array(pet.values.shape) - SIDE) // STRIDE + 1))
        corners = corners[region.at(rigid.move(pet.affine, corners + (SIDE - 1) / 2))[0] < 0]
        voxels = corners[:, None] + np.argwhere(np.ones((SIDE,) * 3))
        points, values = rigid.move(pet.affine, voxels), pet.values[*voxels.T].T
        used = np.isfinite(values).all(1)
        if not used.any():
            raise NoResultError("The PET image holds too little brain to be registered.")
        levels, width = np.linspace(BRIGHTEST, DARKEST, BANDS, endpoint=False, retstep=True)
        brightness = np.nan_to_num(winsorised(anatomy.values))
        bands = [np.maximum(1 - abs((brightness - level) / width), 0) for level in levels.tolist()]
        self.bands = interleave(blur(np.array(bands, np.float32), BLUR * scale / anatomy.spacing))
        self.points, self.activity = points[used], _centred(values[used, :, None])
        self.affine = anatomy.affine

    def refine(self, to_t1w: Floats) -> Floats:
        """Improve the 4x4 matrix from the PET to the T1w by Gauss-Newton steps."""
        centre = self.points.mean((0, 1))
        for _ in range(STEPS):
            bands, slopes = self._bands_at(to_t1w)
            solver = np.linalg.solve(bands.mT @ bands + RIDGE * np.eye(BANDS), bands.mT)
            levels = solver @ self.activity
            residuals = self.activity - bands @ levels
            shifts = np.einsum("pnba,pb->pna", slopes, levels[..., 0])
            moves = _centred(np.dstack([shifts, np.cross(self.points - centre, shifts)]))
            moves -= bands @ (solver @ moves)  # the levels would follow a move
            # A patch that the bands explain badly, such as one with a vessel, counts for less.
            misfit = np.square(residuals).sum(1, keepdims=True)
            weighted = (moves / (misfit + misfit.mean())).mT
            step = np.linalg.lstsq((weighted @ moves).sum(0), (weighted @ residuals).sum(0))[0]
            to_t1w = to_t1w @ rigid.from_parameters(step[:, 0], centre)
        return to_t1w

    def agreement(self, to_t1w: Floats) -> float:
        """Correlate the PET's detail with its prediction from one level for each band.

        Any two heads share an outline, so a high mutual information alone proves little.
        """
        bands, detail = self._bands_at(to_t1w)[0].reshape(-1, BANDS), self.activity.ravel()
        fitted = bands @ np.linalg.lstsq(bands, detail)[0]
        return float(np.linalg.norm(fitted) / (np.linalg.norm(detail) or 1))

    def _bands_at(self, to_t1w: Floats) -> tuple[Floats, Floats]:
        """The centred bands (patches, samples, bands), and their slopes (..., 3) per PET mm."""
        to_voxels = np.linalg.solve(self.affine, to_t1w)
        bands, slopes = sample_with_slopes(self.bands, rigid.move(to_voxels, self.points).T)
        return _centred(bands.T), slopes.T @ to_voxels[:3, :3]


def _centred(values: Floats) -> Floats:
    return values - values.mean(1, float, keepdims=True)
