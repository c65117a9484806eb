"""Find the affine transform to the template by a global search, in an image of any contrast.

A pose is scored by the mutual information between the template's tissues and classes of the scan's
voxels, at random points in and around the brain: the probes. That assumes nothing about which
tissue is bright, and is quick enough for thousands of poses. The best poses on a grid of places and
rotations are refined by an evolution strategy. Rotated and rescaled alternatives are then tried, to
detect a wrong header.

A pose is ten numbers: the place of the brain's centre (mm), a rotation vector (rad), the logs of
the three scales relative to a typical brain's, and a shear in the sagittal plane.
"""

from collections.abc import Sequence
from itertools import product

import numba
import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.cluster import KMeans

from petsubspace.anatomy.fitting.channels import Channels
from petsubspace.anatomy.template import Tissue, Tissues
from petsubspace.arrays import Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.imaging.smoothing import blur
from petsubspace.kinetics.quality import limits

CLASSES = 12  # of the scan's voxels, by k-means: the bins of the joint histogram
PROBES = 20_000
# How far from the brain the probes lie. Those in air count twice, which makes them a third of
# all. With fewer, a template that is too large would gain information just by taking in more air.
REACH_MM, AIR_MM = 24.0, 34.0
SMOOTHING_MM = 3.0
# Blur carries the scalp's activity this far into the air, which therefore counts as scalp.
HALO_MM, ONE_SD_CLEAR = 4.0, 0.84
# Counting only the probes in view would favour a sliver, and counting all would drag a cut brain
# into view. So the score is scaled by this power of the share in view.
VIEW_POWER = 0.45
# Tissues that are too small to count alone, and the zone that they join.
JOINED = {
    Tissue.CEREBELLAR_WHITE: Tissue.CEREBELLUM,
    **dict.fromkeys([Tissue.DIENCEPHALON, Tissue.THALAMUS], Tissue.BRAINSTEM),
    **dict.fromkeys([Tissue.CAUDATE, Tissue.PALLIDUM, Tissue.ACCUMBENS], Tissue.PUTAMEN),
    **dict.fromkeys([Tissue.HIPPOCAMPUS, Tissue.AMYGDALA], Tissue.CORTEX),
    # Told apart, these would fit as well one layer further out, with the skull on a bright scalp.
    **dict.fromkeys([Tissue.MENINGES, Tissue.SKULL], Tissue.SCALP),
}

CENTRE = np.array([0.0, -20.0, 12.0])  # of the template's brain
TYPICAL_SCALE = 0.96  # the template is larger than most brains
SIZE_SD, SHAPE_SD = 0.07, 0.04  # between people
SHAPE_PENALTY = 0.008  # the share of the score that a pose loses for being one SD from typical
POSE_STEP = np.array([5, 5, 5, 0.1, 0.1, 0.1, 0.03, 0.03, 0.03, 0.02])
PLACE_STEP_MM = 12.0  # between the candidates for the brain's centre
WINDOW_MM = 20.0  # SD of the window in which a place must be full of activity
SIZE_ADVICE = "Unless the image is very noisy or of no person, check the voxel size in its header."
FEW_PROBES = 1500  # for a first, rough score
TRIALS, KEPT = 40, 10  # in each generation of the evolution strategy
# Wrong voxel sizes that are tried against the best pose: of the whole head, and of each axis.
WRONG_SIZES = np.log([0.5, 0.7, 1.4])[:, None, None] * np.vstack([np.ones(3), np.eye(3)])


def find_affine(channels: Channels, tissues: Tissues) -> tuple[Floats, float]:
    """Search for the affine transform at which the template fits best.

    Args:
        channels: The scan.
        tissues: The template.

    Returns:
        The 4x4 matrix from the template's coordinates to the scan's, and the share by which its
        score leads that of the best head that is turned by right angles. Any round body fits the
        template somehow, but only a head fits it one way round.

    Raises:
        NoResultError: If the image shows no upright head of a human's size.
    """
    places, search = _places(channels), _Search(channels, tissues)
    poses = _poses(places, _turns([-40, 0, 40], [0]))
    scores = np.array([search.score(row, FEW_PROBES) for row in poses])
    poses = _poses(
        places[np.argsort(-scores.max(0))[:40]], _turns(range(-60, 61, 20), [-30, 0, 30])
    )
    rounds = [(8, FEW_PROBES, 1.0), (3, 5000, 0.7), (1, 15_000, 0.4)]
    poses = search.refine(search.best_of_each(poses), rounds)
    lead = search.orientation_lead(poses[0], places)
    if search.wrong_size(poses[0]):
        raise NoResultError("The image shows no head of a human's size and shape.", SIZE_ADVICE)
    if lead < -limits.LEAST_ORIENTATION_LEAD:
        raise NoResultError(
            "The head seems to lie upside down, back to front or on its side.",
            "Check the orientation and the voxel size in the image's header.",
        )
    if lead < limits.LEAST_ORIENTATION_LEAD:
        raise NoResultError(
            "No human brain was recognised in the image.",
            "If it shows one, check the orientation and the voxel size in its header.",
        )
    return _matrices(poses)[0], lead


class _Search:
    """Scores and refines poses of the template in one scan.

    Attributes:
        rng: Draws the probes, and then the trials of the evolution strategy.
        probes: (3, n) in the template's mm, in random order.
        zones: The zone of tissue (n,) that each lies in.
        classes: Of the scan's voxels (x, y, z); `CLASSES` where nothing was seen.
        to_voxels: From the scan's mm to those voxels.
    """

    def __init__(self, channels: Channels, tissues: Tissues) -> None:
        self.rng = rng = np.random.default_rng(0)
        is_air = blur(tissues.fractions[..., Tissue.AIR], HALO_MM / tissues.spacing) > ONE_SD_CLEAR
        in_air = np.argwhere(is_air & (tissues.outside < AIR_MM))
        in_head = np.argwhere(~is_air & (tissues.outside < REACH_MM))
        voxels = rng.choice(np.vstack([in_head, in_air, in_air]), PROBES)
        kinds = tissues.fractions[*voxels.T].argmax(1)
        kinds[(kinds == Tissue.AIR) & ~is_air[*voxels.T]] = Tissue.SCALP
        zones = np.array([JOINED.get(kind, kind) for kind in Tissue])[kinds]
        # Sulci differ between people, so the cortex is only split into its rim and the rest.
        is_cortex = np.isin(zones, (Tissue.CORTEX, Tissue.FLUID))
        is_inner = blur((tissues.outside == 0).astype(np.float32), 2)[*voxels.T] > 0.9
        zones[is_cortex] = np.where(is_inner, Tissue.CORTEX, len(Tissue))[is_cortex]
        self.zones = np.unique(zones, return_inverse=True)[1].astype(np.uint8)
        probes = rigid.move(tissues.affine, voxels + rng.uniform(-0.5, 0.5, voxels.shape))
        self.probes = probes.T.astype(np.float32, "C")
        # A border of unseen voxels takes the probes that fall outside the image.
        self.classes = np.pad(_classify(channels), 1, constant_values=CLASSES)
        self.to_voxels = np.linalg.inv(channels.affine)
        self.to_voxels[:3, 3] += 1

    def score(self, poses: Floats, count: int, penalty: float = SHAPE_PENALTY) -> Floats:
        """The mutual information (n,) at ``poses`` (n, 10), from the first ``count`` probes.

        An unusual size or shape loses the share ``penalty`` of it for each squared SD.
        """
        matrices = (self.to_voxels @ _matrices(poses)).astype(np.float32)
        joint = np.zeros((len(matrices), self.zones.max() + 1, CLASSES + 1), np.int32)
        _count(self.classes, matrices, self.probes, self.zones[:count], joint)
        joint = joint[..., :CLASSES]
        by_zone, by_class = joint.sum(2), joint.sum(1)
        seen = by_zone.sum(1)
        n_log_n = np.arange(count + 1) * np.log(np.maximum(np.arange(count + 1), 1))
        shared = n_log_n[joint].sum((1, 2)) + n_log_n[seen]
        shared -= n_log_n[by_zone].sum(1) + n_log_n[by_class].sum(1)
        bias = ((by_zone > 0).sum(1) - 1) * ((by_class > 0).sum(1) - 1) / 2
        information = (shared - bias) / np.maximum(seen, 1) * (seen / count) ** VIEW_POWER

        size = poses[:, 6:9].mean(1)
        shape = np.column_stack([poses[:, 6:9] - size[:, None], poses[:, 9]])
        squared_z = (size / SIZE_SD) ** 2 + ((shape / SHAPE_SD) ** 2).sum(1)
        return information * np.exp(-penalty * squared_z)

    def best_of_each(self, rows: Floats) -> Floats:
        """The best pose of each of ``rows`` (rows, n, 10), by a rough score."""
        return np.array([row[self.score(row, FEW_PROBES).argmax()] for row in rows])

    def refine(
        self, poses: Floats, rounds: list[tuple[int, int, float]], penalty: float = SHAPE_PENALTY
    ) -> Floats:
        """Optimise the best poses, in rounds of (poses kept, probes used, relative step length)."""
        for kept, count, reach in rounds:
            poses = poses[np.argsort(-self.score(poses, PROBES, penalty))[:kept]]
            poses = np.array([self._evolve(pose, count, reach, penalty) for pose in poses])
        return poses

    def orientation_lead(self, pose: Floats, places: Floats) -> float:
        """Return the share by which ``pose`` outscores the best one turned by right angles."""
        turns = Rotation.create_group("O")
        turns = Rotation.from_rotvec(pose[3:6]) * turns[turns.magnitude() > 0.1]
        in_place = _poses(pose[None, :3], turns.as_rotvec())[:, 0]
        # In an image that is upside down, the best upright pose may be on the shoulders instead.
        pitches = Rotation.from_rotvec(_turns([-20, 20], [0]))
        flips = Rotation.from_rotvec(np.pi * np.eye(3)[:2])
        inverted = np.vstack([(flip * pitches).as_rotvec() for flip in flips])
        alternatives = np.vstack([in_place, self.best_of_each(_poses(places, inverted))])
        alternatives = self.refine(alternatives, [(4, FEW_PROBES, 1.5), (2, 3000, 0.7)])
        best, *others = self.score(np.vstack([pose, alternatives]), PROBES)
        return float(1 - max(others) / best) if best > limits.LEAST_HEAD_INFORMATION else 0.0

    def wrong_size(self, pose: Floats) -> bool:
        """Test whether a head of impossible size or shape fits clearly better than ``pose``."""
        alternatives = np.tile(pose, (WRONG_SIZES.size // 3, 1))
        alternatives[:, 6:9] = WRONG_SIZES.reshape(-1, 3)
        alternative = self.refine(alternatives, [(3, FEW_PROBES, 1.5), (1, 3000, 1.0)], penalty=0)
        own, other = self.score(np.vstack([pose, alternative]), PROBES, penalty=0)
        is_impossible = np.abs(alternative[0, 6:9]).max() > np.log(limits.MOST_HEAD_SCALE)
        return bool(is_impossible and other > limits.WRONG_SIZE_ADVANTAGE * own)

    def _evolve(self, pose: Floats, count: int, reach: float, penalty: float) -> Floats:
        """Run an evolution strategy: move repeatedly to the mean of the best poses tried nearby."""
        weights = np.log((KEPT + 0.5) / np.arange(1, KEPT + 1))
        for spread in reach * np.geomspace(1, 0.4, 12):
            steps = spread * POSE_STEP * self.rng.standard_normal((TRIALS // 2, len(pose)))
            trials = pose + np.vstack([steps, -steps])
            best = np.argsort(-self.score(trials, count, penalty))[:KEPT]
            pose = np.average(trials[best], 0, weights)
        return pose


def _classify(channels: Channels) -> Ints:
    """Classes by k-means, with hot spots compressed so that they take few classes."""
    values = np.moveaxis(channels.smoothed(SMOOTHING_MM), 0, -1).reshape(channels.seen.size, -1)
    values = values / np.sqrt(np.abs(values[:, :1]) + 0.1)
    values[:, 1:] *= 2
    body = values[values[:, 0] > 0.1]
    body = body[:: max(len(body) // 10_000, 1)]
    centres = body[np.argsort(body[:, 0])[np.arange(CLASSES) * len(body) // CLASSES]]
    means = KMeans(CLASSES, init=centres, n_init=1, max_iter=10, tol=0).fit(body)
    classes = means.predict(values).reshape(channels.seen.shape)
    return np.where(channels.seen > 0.5, classes, CLASSES).astype(np.uint8, "C")


@numba.njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _count(classes: Ints, matrices: Floats, probes: Floats, zones: Ints, joint: Ints) -> None:
    """Add each pose's joint histogram of ``zones`` and their probes' classes to ``joint``."""
    flat, places = classes.ravel(), np.empty(len(zones), np.uint32)
    x, y, z = probes[0], probes[1], probes[2]
    for pose in range(len(matrices)):
        # Apart from the counting, this loop is vectorised, which makes the whole thrice as fast.
        places[:] = 0
        for axis, size in enumerate(classes.shape):
            a, b, c, shift = matrices[pose, axis]
            first, last, half = np.float32(0), np.float32(size - 1), np.float32(0.5)
            for probe in range(len(zones)):
                place = min(max(a * x[probe] + b * y[probe] + c * z[probe] + shift, first), last)
                places[probe] = places[probe] * np.uint32(size) + np.int32(place + half)
        counts = joint[pose]
        for probe in range(len(zones)):
            counts[zones[probe], flat[places[probe]]] += 1


def _places(channels: Channels) -> Floats:
    """List the candidates (n, 3) for the brain's centre: points with activity all round them."""
    fullness = blur(channels.body.astype(np.float32), WINDOW_MM / channels.spacing)
    x, y, z = step = np.maximum(np.rint(PLACE_STEP_MM / channels.spacing), 1).astype(int)
    if fullness[::x, ::y, ::z].max() < limits.LEAST_FULLNESS_OF_A_HEAD:
        raise NoResultError("Nothing in the image is as large as a human head.", SIZE_ADVICE)
    voxels = np.argwhere(fullness[::x, ::y, ::z] >= limits.LEAST_FULLNESS_OF_A_HEAD) * step
    return rigid.move(channels.affine, voxels)


def _turns(pitches: Sequence[int], others: Sequence[int]) -> Floats:
    """Combine pitches with rolls and yaws of ``others``, in degrees, as rotation vectors (n, 3)."""
    angles = list(product(pitches, others, others))
    return Rotation.from_euler("xyz", angles, degrees=True).as_rotvec()


def _poses(places: Floats, turns: Floats) -> Floats:
    """Combine every rotation with every place, at a typical size, as (turns, places, 10)."""
    poses = np.zeros((len(turns), len(places), len(POSE_STEP)))
    poses[..., :3], poses[..., 3:6] = places, turns[:, None]
    return poses


def _matrices(poses: Floats) -> Floats:
    """Convert poses to matrices (n, 4, 4) from the template's coordinates to the scan's."""
    stretch = TYPICAL_SCALE * np.exp(poses[:, 6:9, None]) * np.eye(3)
    stretch[:, 1, 2] = stretch[:, 2, 1] = poses[:, 9] / 2
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3] = Rotation.from_rotvec(poses[:, 3:6]).as_matrix() @ stretch
    matrices[:, :3, 3] = poses[:, :3] - matrices[:, :3, :3] @ CENTRE
    return matrices
