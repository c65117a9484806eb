"""Rigid registration of the PET reference image to a T1w, by mutual information."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from dipy.align.parzenhist import ParzenJointHistogram, compute_parzen_mi
from dipy.align.transforms import RigidTransform3D
from scipy import ndimage, optimize

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.voxels.grids import Lattice, thin_out
from petsubspace.kinetics.voxels.head import HEAD_RADIUS, Head, depth_in, find_head
from petsubspace.motion import rigid

BINS = 32
# Lengths are in mm for an adult's head, and shrink with a smaller one.
SEARCH_SPACING, FINE_SPACING = 4.0, 1.5
MARGIN = 8.0  # around the brain: its edge counts, but not the neck, which bends
BRAIN_RADIUS = 90.0  # stands in for a brain mask
SEARCH_POINTS, FINE_POINTS = 2_000, 40_000
# The two middles differ most along the body, if one image has a neck or a cut brain.
START_SHIFTS = np.array(list(product([0], [-15, 0, 15], [-45, -30, -15, 0, 15, 30, 45])))
START_TURNS = np.radians([[0, 0, 0], *(20 * np.eye(3)), *(-20 * np.eye(3))])

LARGEST_TURN = 50.0  # degrees; no head lies so differently in two scanners
MIN_COVERAGE = 0.5
# What is left of an image after this blur is taken away is its detail: gyri, nuclei, ventricles.
DETAIL_SIGMA = 6.0
# In simulation, wrong images reach half of this, and one noisy late frame twice it.
MIN_DETAIL_AGREEMENT = 0.1


@dataclass(frozen=True, eq=False)
class Coregistration:
    transform: Floats  # 4x4, RAS world mm: takes a point of the T1w to that point in petref
    settings: dict[str, Any]  # for the transform's sidecar


@dataclass(frozen=True, eq=False)
class _Image:
    values: Floats
    affine: Floats

    @classmethod
    def of(cls, values: Floats, affine: Floats, name: str) -> Self:
        finite = values[np.isfinite(values)]
        if values.ndim != 3 or not finite.size or finite.min() == finite.max():
            raise ValueError(f"The {name} is not a 3D image with any contrast.")
        return cls(np.asarray(values, np.float32), affine)

    @property
    def spacing(self) -> Floats:
        return rigid.voxel_sizes(self.affine)

    def coarsened(self, spacing: float) -> Self:
        """Local means on a coarser grid; NaN where nothing was seen."""
        shape = np.array(self.values.shape)
        lattice = Lattice.over(0 * shape, shape - 1, spacing / self.spacing)
        seen = np.isfinite(self.values)
        weight = lattice.gather(seen.astype(np.float32))
        means = lattice.gather(np.where(seen, self.values, 0)) / np.where(weight, weight, np.nan)
        to_voxels = np.diag([*lattice.step, 1.0])
        to_voxels[:3, 3] = lattice.origin
        return type(self)(means, self.affine @ to_voxels)

    def at(self, points: Floats) -> Floats:
        """Values at world points (n, 3); NaN outside the image."""
        voxels = rigid.move(np.linalg.inv(self.affine), points).T
        return ndimage.map_coordinates(self.values, voxels, float, order=1, cval=np.nan)

    def points(self, mask: Bools) -> Floats:
        return rigid.move(self.affine, np.argwhere(mask))


def coregister(
    petref: Floats,
    pet_affine: Floats,
    t1w: Floats,
    t1w_affine: Floats,
    *,
    brain_mask: Bools | None = None,
) -> Coregistration:
    """Register two images of one head, from any offset. ``brain_mask`` is on the PET's grid.

    Raises ValueError if the result cannot be right.
    """
    pet, anatomy = _Image.of(petref, pet_affine, "PET image"), _Image.of(t1w, t1w_affine, "T1w")
    head, pet_centre, head_grid = _locate(pet)
    scale = head.scale
    if brain_mask is None:
        brain = _Image((head.body & (head.distance < BRAIN_RADIUS * scale)) * 1.0, head_grid)
    else:
        brain = _Image(brain_mask.astype(np.float32), pet_affine).coarsened(SEARCH_SPACING * scale)
    outside = ndimage.distance_transform_edt(brain.values < 0.5, brain.spacing)
    near_brain = _Image(outside - depth_in(brain.values >= 0.5, brain.spacing), brain.affine)

    coarse = _Metric(pet, anatomy, near_brain, SEARCH_SPACING * scale, SEARCH_POINTS, scale)
    to_t1w = _search(coarse, pet_centre, _locate(anatomy)[1], scale)
    fine = _Metric(pet, anatomy, near_brain, FINE_SPACING * scale, FINE_POINTS, scale)
    to_t1w, information = fine.maximise(to_t1w)

    turn = np.degrees(np.linalg.norm(rigid.to_parameters(to_t1w, pet_centre)[3:]))
    coverage = np.isfinite(fine.anatomy.at(rigid.move(to_t1w, fine.points))).mean()
    agreement = _detail_agreement(pet, fine.anatomy, near_brain, to_t1w, scale)
    failure = "The registration of the PET to the T1w failed: "
    if coverage < MIN_COVERAGE:
        raise ValueError(f"{failure}the T1w covers only {coverage:.0%} of the PET's brain.")
    if turn > LARGEST_TURN:
        raise ValueError(f"{failure}it turned the head by {turn:.0f} degrees. Check both headers.")
    if not agreement >= MIN_DETAIL_AGREEMENT:
        raise ValueError(
            f"{failure}inside the brain their details do not match (correlation {agreement:.2f}). "
            "Check that both show the same head, and that their headers are right."
        )
    settings = {
        "Method": "Rigid, by mutual information (DIPY)",
        "HistogramBins": BINS,
        "MutualInformation": round(information, 4),
        "DetailAgreement": round(agreement, 3),
        "BrainCoverage": round(float(coverage), 3),
        "RotationDegrees": round(float(turn), 2),
    }
    return Coregistration(np.linalg.inv(to_t1w), settings)


def _locate(image: _Image) -> tuple[Head, Floats, Floats]:
    """The head on a coarse grid, its middle in world mm, and that grid's affine."""
    longest = (image.values.shape * image.spacing).max()
    coarse = image.coarsened(min(SEARCH_SPACING * 1.5, longest / 32))
    head = find_head([np.nan_to_num(coarse.values)], coarse.spacing)
    return head, rigid.move(coarse.affine, [head.centre])[0], coarse.affine


class _Metric:
    """Mutual information between PET samples near the brain and the T1w, at one resolution."""

    def __init__(
        self,
        pet: _Image,
        anatomy: _Image,
        near_brain: _Image,
        spacing: float,
        count: int,
        scale: float,
    ) -> None:
        pet, self.anatomy = pet.coarsened(spacing), anatomy.coarsened(spacing)
        seen = np.isfinite(pet.values)
        seen[seen] = near_brain.at(pet.points(seen)) < MARGIN * scale
        if seen.sum() < 10 * BINS:
            raise ValueError("The PET image holds too little brain to be registered.")
        seen = thin_out(seen, count)
        self.points, self.activity = pet.points(seen), _without_extremes(pet.values[seen])
        self.centre, self.radius = self.points.mean(0), HEAD_RADIUS * scale
        self.anatomy = _Image(_without_extremes(self.anatomy.values), self.anatomy.affine)
        slopes = np.array(np.gradient(self.anatomy.values))
        self.slopes = [_Image(slope, self.anatomy.affine) for slope in slopes]
        self.histogram = ParzenJointHistogram(BINS)
        # Shifted off zero, which dipy would leave out of the histogram's range.
        self.histogram.setup(np.array([[1.0, 2.0]]), np.array([[1.0, 2.0]]))

    def information(
        self, to_t1w: Floats, parameters: Floats, gradient: Floats | None = None
    ) -> float:
        """MI after dipy's rigid ``parameters``, about the points' centre, and then ``to_t1w``."""
        model, centred = RigidTransform3D(), self.points - self.centre
        points = rigid.move(
            to_t1w, rigid.move(model.param_to_matrix(parameters), centred) + self.centre
        )
        # Beyond the T1w is air: dropping those points would reward a slide out of the image.
        brightness = np.nan_to_num(self.anatomy.at(points), nan=1)
        histogram = self.histogram
        histogram.update_pdfs_sparse(self.activity, brightness)
        if gradient is not None:
            slopes = np.nan_to_num(np.transpose([slope.at(points) for slope in self.slopes]))
            slopes = slopes @ (np.linalg.inv(self.anatomy.affine) @ to_t1w)[:3, :3]
            histogram.update_gradient_sparse(
                parameters, model, self.activity, brightness, centred, slopes
            )
        return compute_parzen_mi(
            histogram.joint,
            histogram.joint_grad,
            histogram.smarginal,
            histogram.mmarginal,
            gradient,
        )

    def maximise(self, to_t1w: Floats) -> tuple[Floats, float]:
        """The nearest maximum to a start, and the information there."""
        units = np.repeat([1 / self.radius, 1], 3) * self.anatomy.spacing.min()

        def cost(steps: Floats) -> tuple[float, Floats]:
            gradient = np.zeros(6)
            return -self.information(to_t1w, steps * units, gradient), -gradient * units

        options = {"maxfun": 40, "maxls": 5, "ftol": 1e-6, "gtol": 1e-6}
        best = optimize.minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options)
        step = RigidTransform3D().param_to_matrix(best.x * units)
        step[:3, 3] += self.centre - step[:3, :3] @ self.centre
        return to_t1w @ step, -float(best.fun)


def _search(metric: _Metric, pet_centre: Floats, t1w_centre: Floats, scale: float) -> Floats:
    """The best of the maxima reached from the most promising shift at each of several tilts."""
    maxima = []
    for turn in START_TURNS:
        starts = [[*(t1w_centre - pet_centre + scale * shift), *turn] for shift in START_SHIFTS]
        poses = rigid.from_parameters(starts, pet_centre)
        maxima.append(metric.maximise(max(poses, key=lambda p: metric.information(p, np.zeros(6)))))
    return max(maxima, key=lambda maximum: maximum[1])[0]


def _without_extremes(values: Floats) -> Floats:
    """Values from 1 to 2, so that a few hot voxels do not crowd the rest into one bin."""
    low, high = np.nanquantile(values, [0.005, 0.995])
    high = high if high > low else np.nanmax(values)
    return 1 + np.clip((values.astype(float) - low) / max(high - low, 1e-30), 0, 1)


def _detail_agreement(
    pet: _Image, anatomy: _Image, near_brain: _Image, to_t1w: Floats, scale: float
) -> float:
    """How well the T1w's brightness predicts the PET's detail, away from the brain's outline.

    Any two heads share an outline, so a high mutual information alone proves little.
    """
    pet = pet.coarsened(3 * scale)
    points = pet.points(np.ones(pet.values.shape, bool))
    brightness = anatomy.at(rigid.move(to_t1w, points)).reshape(pet.values.shape)
    inner = near_brain.at(points).reshape(pet.values.shape) < -MARGIN * scale
    inner &= np.isfinite(pet.values + brightness)
    if inner.sum() < 10 * BINS:
        return 0.0
    sigma = DETAIL_SIGMA * scale / pet.spacing
    weight = ndimage.gaussian_filter(inner * 1.0, sigma)[inner]

    def detail(values: Floats) -> Floats:
        image = np.zeros(inner.shape)
        image[inner] = values
        return values - ndimage.gaussian_filter(image, sigma)[inner] / weight

    target = detail(_without_extremes(pet.values[inner]))
    design = np.transpose([detail((brightness[inner] - 1.5) ** power) for power in (1, 2, 3)])
    fitted = design @ np.linalg.lstsq(design, target, rcond=1e-6)[0]
    return float(np.linalg.norm(fitted) / (np.linalg.norm(target) or 1))
