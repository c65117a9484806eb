"""Two measures of how well a PET image matches a T1w, and the pose that is best by each.

Mutual information (`Metric`) finds the pose from far off. But it compares a sharp image with a
blurred one, and takes a brightness to mean the same all over the head. With real T1w images its
maximum lay 0.5 to 1.1 mm too high. So for the last step (`Patches`) the T1w is divided into bands
of brightness, and each band is blurred as the scanner blurs. Within a patch, the PET is then a sum
of those bands, whatever the tracer, the disease or the coil's gain.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from dipy.align.parzenhist import ParzenJointHistogram, compute_parzen_mi
from dipy.align.transforms import RigidTransform3D
from scipy import optimize

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.imaging.interpolation import interleave, sample_with_slopes
from petsubspace.imaging.lattice import Lattice
from petsubspace.imaging.smoothing import blur

BINS = 32
MIRROR = np.diag([-1.0, 1, 1, 1])
# Intensities are brought to this range. It avoids zero, which dipy takes for background.
DARKEST, BRIGHTEST = 1.0, 2.0
# dipy's gradient is close to that of its metric but not exact, so long line searches are wasted.
OPTIMISER = {"maxfun": 40, "maxls": 5, "ftol": 1e-6, "gtol": 1e-6}


@dataclass(frozen=True, eq=False)
class Image:
    """A 3D image, with NaN where nothing was seen, and its voxel-to-world matrix."""

    values: Floats
    affine: Floats

    @classmethod
    def of(cls, values: Floats, affine: Floats, name: str) -> Self:
        """Check ``values`` (x, y, z), whose ``affine`` is in mm. ``name`` is for the message."""
        if values.ndim != 3 or not np.fmin.reduce(values, None) < np.fmax.reduce(values, None):
            raise NoResultError(f"The {name} is not a 3D image with any contrast.")
        return cls(np.asarray(values, np.float32), affine)

    @property
    def spacing(self) -> Floats:
        return rigid.voxel_sizes(self.affine)

    def coarsened(self, spacing: float) -> Self:
        """Local means, at least ``spacing`` mm apart; NaN where nothing was seen."""
        shape = np.array(self.values.shape)
        lattice = Lattice.over(0 * shape, shape - 1, spacing / self.spacing)
        seen = np.isfinite(self.values)
        weight = lattice.gather(seen.astype(np.float32))
        means = lattice.gather(np.where(seen, self.values, 0)) / np.where(weight, weight, np.nan)
        return type(self)(means, self.affine @ lattice.to_voxels)

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """Values (n,) at world ``points`` (n, 3), or NaN outside, and slopes (n, 3) per mm."""
        to_voxels = np.linalg.inv(self.affine)
        voxels = rigid.move(to_voxels, points)
        inside = np.all((voxels >= 0) & (voxels <= np.subtract(self.values.shape, 1)), axis=1)
        values, slopes = sample_with_slopes(self.values[..., None], voxels.T)
        return np.where(inside, values[0], np.nan), (slopes[:, 0] * inside).T @ to_voxels[:3, :3]

    def points(self, mask: Bools) -> Floats:
        """The world places (n, 3), in mm, of the voxels in ``mask`` (x, y, z)."""
        return rigid.move(self.affine, np.argwhere(mask))


@dataclass(frozen=True, eq=False)
class Metric:
    """Samples of a PET image against a T1w, both through `winsorised`.

    Attributes:
        points: (n, 3), in the PET's world, in mm.
        activity: (n,), the PET's values there.
        anatomy: The T1w.
    """

    points: Floats
    activity: Floats
    anatomy: Image

    def part(self, chosen: Bools) -> "Metric":
        """Restrict the metric to the ``chosen`` (n,) of its points."""
        return Metric(self.points[chosen], self.activity[chosen], self.anatomy)

    def mirrored(self) -> Self:
        """Return the same metric for the T1w with left and right swapped."""
        return replace(self, anatomy=Image(self.anatomy.values, MIRROR @ self.anatomy.affine))

    def information(self, to_t1w: Floats) -> float:
        """Compute the mutual information in nats, for the 4x4 matrix from the PET to the T1w."""
        return self._evaluate(to_t1w, None)[0]

    def maximise(self, to_t1w: Floats) -> tuple[Floats, float]:
        """The maximum nearest to the 4x4 matrix ``to_t1w``, and the information there in nats."""
        # A unit step in any parameter moves the points by about one voxel.
        radius = np.linalg.norm(self.points.std(0))
        units = np.repeat([1 / radius, 1], 3) * self.anatomy.spacing.min()

        def cost(steps: Floats) -> tuple[float, Floats]:
            information, gradient = self._evaluate(to_t1w, steps * units)
            return -information, -gradient * units

        best = optimize.minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=OPTIMISER)
        return to_t1w @ self._step(best.x * units), -float(best.fun)

    def _step(self, parameters: Floats) -> Floats:
        """The matrix of dipy's rigid parameters, turning about the middle of the points."""
        step, centre = RigidTransform3D().param_to_matrix(parameters), self.points.mean(0)
        step[:3, 3] += centre - step[:3, :3] @ centre
        return step

    def _evaluate(self, to_t1w: Floats, parameters: Floats | None) -> tuple[float, Floats]:
        """The information at ``to_t1w``; or after a step, and then with its gradient (6,)."""
        step = np.eye(4) if parameters is None else self._step(parameters)
        brightness, slopes = self.anatomy.at(rigid.move(to_t1w @ step, self.points))
        # Beyond the T1w is air: dropping those points would reward a slide out of the image.
        brightness = np.clip(np.nan_to_num(brightness), DARKEST, BRIGHTEST, dtype=float)
        pdf, limits = ParzenJointHistogram(BINS), np.array([[DARKEST, BRIGHTEST]])
        pair, gradient = (self.activity.astype(float), brightness), np.zeros(6)
        pdf.setup(limits, limits)
        pdf.update_pdfs_sparse(*pair)
        if parameters is not None:
            slopes = np.nan_to_num(slopes) @ to_t1w[:3, :3]
            centred = self.points - self.points.mean(0)
            pdf.update_gradient_sparse(parameters, RigidTransform3D(), *pair, centred, slopes)
        histograms = pdf.joint, pdf.joint_grad, pdf.smarginal, pdf.mmarginal
        found = compute_parzen_mi(*histograms, None if parameters is None else gradient)
        return float(found), gradient


def winsorised(values: Floats) -> Floats:
    """Clip half a percent of ``values`` at each end, and scale to the histogram's range."""
    low, high = np.nanquantile(values.ravel("K")[:: values.size // 100_000 + 1], [0.005, 0.995])
    high = high if high > low else np.nanmax(values)
    shares = np.clip((values - float(low)) / max(float(high - low), 1e-30), 0, 1)
    return DARKEST + (BRIGHTEST - DARKEST) * shares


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
