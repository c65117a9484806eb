"""A simulated dynamic brain scan, with its true motion, kinetics and input."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging import rigid
from petsubspace.imaging.interpolation import grid_points
from petsubspace.imaging.smoothing import smooth
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate import head
from petsubspace.simulate.curves import QIU_FRAMES, FengInput, fine_time
from petsubspace.simulate.tracers import TRACERS, tissue_curves

_ANATOMY_STEP = 2.1  # mm; no common voxel size, so that no pose is spared interpolation
_ANATOMY_SHAPE = tuple(((head.HIGHEST_CORNER - head.LOWEST_CORNER) // _ANATOMY_STEP).astype(int))
_ANATOMY_AFFINE = np.diag([*[_ANATOMY_STEP] * 3, 1.0])
_ANATOMY_AFFINE[:3, 3] = head.LOWEST_CORNER
_NOISE_FWHM = 3.5  # mm; reconstruction correlates the noise of neighbouring voxels
_SCATTER_SIGMA = 25.0  # mm; counts from this far away add to a voxel's noise
_T1_GREY = 620
_T1_BRIGHTNESS = {
    **{"white": 1000, "midbrain": 850, "thalamus": 780, "fluid": 150},
    **{"skull": 100, "scalp": 850, "vessel": 250, "muscle": 480},
}


@dataclass(frozen=True, eq=False)
class Scanner:
    """One subject in a scanner of some ``resolution`` (FWHM, mm).

    ``lying`` takes a point of the upright head to where it rests. With ``body``, the lower neck
    and the shoulders are there too, and do not move.
    """

    shape: tuple[int, int, int]
    affine: Floats
    resolution: float
    subject: int
    lying: Floats
    body: bool

    def image(self, values: Floats, path: Floats) -> Floats:
        """The image (x, y, z) of ``values`` (tissues,), averaged over the poses in ``path``."""
        values = values.astype(np.float32)
        anatomy = np.tensordot(values, _head_fractions(self.subject, self.resolution), 1)
        image = np.mean([self._view(anatomy, pose) for pose in path], axis=0)
        return image + np.tensordot(values, self._body_fractions, 1) if self.body else image

    def noise(self, image: Floats, variance: float, rng: np.random.Generator) -> Floats:
        """Draw noise (x, y, z) for ``image``, by Qiu's eq. 17 and correlated between neighbours.

        Its variance is ``variance`` times the activity in and around each voxel.
        """
        width = np.round(np.sqrt(12) * _SCATTER_SIGMA / self._voxel_size).astype(int) | 1
        counts = np.maximum(image + ndimage.uniform_filter(image, width), 0) * 0.6
        grain = smooth(rng.standard_normal(self.shape, np.float32), _NOISE_FWHM, self._voxel_size)
        return np.sqrt(variance * counts) * grain / grain.std()

    def labels(self) -> Ints:
        """The brain's regions, numbered from 1 in the order of ``head.REGIONS``."""
        tissues = self._view(_head_tissues(self.subject), np.eye(4), order=0)
        return np.where(tissues <= len(head.REGIONS), tissues, 0).astype(np.uint8)

    def mean_fractions(self, mask: Bools) -> Floats:
        """Each tissue's mean share of the voxels in ``mask``."""
        i, j, k = rigid.move(self._to_anatomy(np.eye(4)), np.argwhere(mask)).round().astype(int).T
        return _head_fractions(self.subject, self.resolution)[:, i, j, k].mean(1)

    def t1w(self) -> Floats:
        """Simulate a noise-free T1-weighted image (x, y, z) on the scanner's grid."""
        brightness = [0, *(_T1_BRIGHTNESS.get(name, _T1_GREY) for name in head.TISSUES)]
        sharp = np.array(brightness, np.float32)[_head_tissues(self.subject)]
        return self._view(smooth(sharp, self._voxel_size, _ANATOMY_STEP), np.eye(4))

    @property
    def _voxel_size(self) -> Floats:
        return rigid.voxel_sizes(self.affine)

    @cached_property
    def _body_fractions(self) -> Floats:
        points = grid_points(self.shape, np.linalg.inv(self.lying) @ self.affine)
        return _fractions(head.body_tissues(points), self.resolution, self._voxel_size)

    def _to_anatomy(self, pose: Floats) -> Floats:
        return np.linalg.inv(pose @ self.lying @ _ANATOMY_AFFINE) @ self.affine

    def _view(self, anatomy: np.ndarray, pose: Floats, order: int = 1) -> np.ndarray:
        matrix = self._to_anatomy(pose)
        return ndimage.affine_transform(anatomy, matrix, output_shape=self.shape, order=order)


@lru_cache(16)
def _head_tissues(subject: int) -> Ints:
    return head.head_tissues(grid_points(_ANATOMY_SHAPE, _ANATOMY_AFFINE), subject)


@lru_cache(2)  # 50 MB each
def _head_fractions(subject: int, resolution: float) -> Floats:
    return _fractions(_head_tissues(subject), resolution, np.full(3, _ANATOMY_STEP))


def _fractions(tissues: Ints, resolution: float, voxel_size: Floats) -> Floats:
    """A smooth map (tissues, x, y, z) of each tissue's share of a voxel."""
    numbers = range(1, len(head.TISSUES) + 1)
    return np.array([smooth(tissues == number, resolution, voxel_size) for number in numbers])


MOTIONS = ("none", "drift", "small", "large")

_NOISE_FRAME = FrameTiming(np.array([1650.0]), np.array([300.0]))
_MM_AND_DEGREES = np.array([1, 1, 1, *[np.pi / 180] * 3])


@dataclass(frozen=True, eq=False)
class SimulatedScan:
    """A series (x, y, z, frames) in kBq/mL, and the truth behind it.

    ``poses`` (frames, 4, 4) take a point of the head to its place in the scanner. ``labels``,
    ``v_t`` and ``t1w`` show the unmoved head on the series' grid; label i is
    ``label_names[i - 1]``. ``v_t`` is blurred as the series is, and ``region_v_t`` holds its mean
    over each label, so both are what a perfect fit of these images would give. ``lying``
    is the tilt of the unmoved head, and ``subject`` the seed of its anatomy.
    """

    series: Floats
    affine: Floats
    timing: FrameTiming
    poses: Floats
    labels: Ints
    label_names: tuple[str, ...]
    v_t: Floats
    region_v_t: dict[str, float]
    plasma: Plasma
    t1w: Floats
    subject: int
    lying: Floats

    def to_template(self, points: Floats) -> Floats:
        """Where ``points`` (n, 3) of the unmoved head, in mm, truly lie in the template."""
        x, y, z = rigid.move(np.linalg.inv(self.lying), points).T
        return np.column_stack(head.to_template((x, y, z), self.subject))

    def registration_errors(self, transforms: Floats) -> Floats:
        """The error (frames,) of ``transforms`` (frames, 4, 4) over the brain, in mm."""
        points = rigid.move(self.affine, np.argwhere(self.labels > 0))
        return registration_errors(transforms, self.poses, points, self.timing)


def registration_errors(
    transforms: Floats, poses: Floats, points: Floats, timing: FrameTiming
) -> Floats:
    """Each frame's mean distance (mm) from where the frames after two minutes put the points.

    Args:
        transforms: (frames, 4, 4), as estimated.
        poses: (frames, 4, 4): the true ones.
        points: (n, 3), in mm.
        timing: The frames, in seconds since injection.
    """
    few_points = points[:: max(len(points) // 1000, 1)]
    in_head = rigid.move(np.linalg.inv(poses) @ transforms, few_points)
    settled = timing.start >= min(120, timing.start[-1])
    return np.linalg.norm(in_head - np.median(in_head[settled], axis=0), axis=-1).mean(1)


def simulate_scan(
    timing: FrameTiming = QIU_FRAMES,
    *,
    shape: tuple[int, int, int] = (48, 56, 40),
    voxel_size: tuple[float, float, float] = (4.0, 4.0, 4.0),
    tracer: str = "reversible",
    motion: str | Floats = "none",
    noise: float = 0.2,
    seed: int = 0,
    plasma: FengInput | None = None,
    resolution: float = 6.0,
    centre: tuple[float, float, float] = (0.0, 0.0, 0.0),
    body: bool = False,
    within_frame: float = 0.0,
    displacement_time: float | None = None,
    subject: int | None = None,
    tilt: tuple[float, float, float] = (0.0, 0.0, 0.0),
    binding: Mapping[str, float] | None = None,
    scalp: float = 1.0,
) -> SimulatedScan:
    """Simulate a scan of a head whose brain is the template's, deformed.

    Args:
        timing: The frames.
        shape: The grid, in voxels.
        voxel_size: In mm.
        tracer: A key of ``TRACERS``.
        motion: One of ``MOTIONS``, or the poses (frames, 4, 4) themselves.
        noise: A voxel's SD over the brain's mean activity in a 5 min frame at 30 min: 0.2 is
            clinical and 0.4 is high.
        seed: Of noise and motion, and of the kinetics unless ``subject`` is given.
        plasma: The input function.
        resolution: The scanner's FWHM, in mm.
        centre: The middle of the field of view relative to that of the brain, in mm.
        body: Adds a lower neck, glands and shoulders that stay still while the head moves.
        within_frame: How far the head slides during each frame, in mm.
        displacement_time: When a drug starts to displace bound tracer, in seconds.
        subject: The seed of anatomy and kinetics, which one person's sessions share. Without
            it, the anatomy is that of subject 0.
        tilt: How the head lies: a rotation vector in degrees, whose first entry lifts the chin.
        binding: Factors on the specific binding of regions, by name. The cerebellum has none.
        scalp: A factor on the activity of the scalp and the muscles.

    Returns:
        The series, and the truth behind it.
    """
    if tracer not in TRACERS:
        raise ValueError(f"Unknown tracer {tracer!r}; choose from {', '.join(TRACERS)}.")
    kinetics_rng, pose_rng, slide_rng, noise_rng = np.random.default_rng(seed).spawn(4)
    if subject is not None:
        kinetics_rng = np.random.default_rng([subject, 0])
    time = fine_time(timing)
    activity = (plasma or FengInput())(time)
    curves, v_t = tissue_curves(
        TRACERS[tracer], time, activity, kinetics_rng, displacement_time, binding
    )
    curves[np.isin(head.TISSUES, ["scalp", "muscle"])] *= scalp
    frame_means = timing.average(time, curves).astype(np.float32)
    poses = random_poses(motion, timing, pose_rng) if isinstance(motion, str) else motion

    affine = np.diag([*voxel_size, 1.0])
    affine[:3, 3] = np.subtract(centre, np.multiply(voxel_size, np.subtract(shape, 1)) / 2)
    lying = rigid.from_parameters([0, 0, 0, *np.radians(tilt)], np.zeros(3))
    scanner = Scanner(shape, affine, resolution, subject or 0, lying, body)
    labels = scanner.labels()
    in_brain = scanner.mean_fractions(labels > 0)
    level = np.interp(_NOISE_FRAME.mid[0], timing.mid, in_brain @ frame_means)
    decay = np.exp(timing.decay_rate * (timing.mid - _NOISE_FRAME.mid))
    variance_per_activity = noise**2 * level * decay * _NOISE_FRAME.duration / timing.duration

    series = np.empty((*shape, len(timing)), np.float32, order="F")
    for index, pose in enumerate(poses):
        path = pose @ _slide(within_frame, slide_rng)
        series[..., index] = scanner.image(frame_means[:, index], path)
        if noise:
            series[..., index] += scanner.noise(
                series[..., index], variance_per_activity[index], noise_rng
            )

    v_t_map = scanner.image(v_t, np.eye(4)[None])
    return SimulatedScan(
        series=series,
        affine=affine,
        timing=timing,
        poses=poses,
        labels=labels,
        label_names=head.REGIONS,
        v_t=v_t_map,
        region_v_t={
            name: float(v_t_map[labels == label].mean())
            for label, name in enumerate(head.REGIONS, 1)
            if (labels == label).any()
        },
        plasma=Plasma(time, activity),
        t1w=scanner.t1w(),
        subject=scanner.subject,
        lying=lying,
    )


def random_poses(motion: str, timing: FrameTiming, rng: np.random.Generator) -> Floats:
    """Head poses (frames, 4, 4) in mm, of a kind of ``motion``, over ``timing``, by ``rng``.

    ``small`` and ``large`` are Jiao's: independent in each frame, about 5 and 10 mm on average.
    ``drift`` is a slow slide with two sudden shifts and some restlessness.
    """
    if motion not in MOTIONS:
        raise ValueError(f"Unknown motion {motion!r}; choose from {', '.join(MOTIONS)}.")
    if motion == "drift":
        progress = np.clip(timing.mid / timing.end[-1], 0, None)
        shifted = progress[:, None] > rng.uniform(0.1, 0.8, 2)
        path = np.column_stack([progress, shifted]) @ rng.normal(0, 2.0, (3, 6))
        path += rng.normal(0, 0.15, path.shape)
    else:
        spread = {"none": 0.0, "small": 2.4, "large": 4.8}[motion]
        path = rng.normal(0, spread, (len(timing), 6))
    return rigid.from_parameters(path * _MM_AND_DEGREES, np.zeros(3))


def _slide(length: float, rng: np.random.Generator) -> Floats:
    """The poses that the head passes through in one frame, around its mean pose."""
    if not length:
        return np.eye(4)[None]
    direction = rng.standard_normal(6)
    direction *= length / np.linalg.norm(direction) * _MM_AND_DEGREES
    return rigid.from_parameters(np.outer(np.linspace(-0.4, 0.4, 5), direction), np.zeros(3))
