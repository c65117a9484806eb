"""A simulated head and body: which tissue lies at a point, in RAS millimetres.

The brain is the template's, deformed for each subject. Skull and scalp are drawn around it, and
face, neck and shoulders are simple solids. The origin is about the middle of the brain.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.labels.atlas import load_template

REGIONS = ("cortex", "cingulate", "white", "cerebellum", "striatum", "thalamus", "midbrain")
TISSUES = (*REGIONS, "fluid", "skull", "scalp", "vessel", "muscle", "gland")

# The box that holds the head and the top of the neck, with room for blurring.
LOWEST_CORNER = np.array([-96.0, -114.0, -106.0])
HIGHEST_CORNER = np.array([96.0, 114.0, 96.0])

Axes = tuple[Floats, Floats, Floats] | Floats  # x, y and z, which broadcast against one another
Triple = tuple[float, float, float]

_STEP = 2  # mm between the template's voxels that are used
_MARGINS = ((0, 0), (0, 4), (12, 0))  # voxels added for the nose and the neck
_MIDDLE = (0.0, -18.0, 10.0)  # of the template's brain
_SIZE = 0.92  # the template is larger than most brains
_WAVES, _WAVE_HEIGHT = 8, 1.0  # mm on each axis; together they move a point by about 3 mm
_NECK = -88.0  # mm; below this height, the body does not follow the head
_SKULL, _SCALP = 7.5, 14.0  # mm from the brain to their outer faces, in the template
_DARKEST_GREY, _DARKEST_WHITE = 52, 78  # in the template's T1w
# The first of these that is part of an atlas label's name gives its tissue.
_TISSUE_OF_NAME = {
    "cingulate": ("cingulate",),
    "cortex": ("ctx", "Hippocampus", "Amygdala"),
    "cerebellum": ("Cerebellum-Cortex",),
    "striatum": ("Caudate", "Putamen", "Accumbens", "Pallidum"),
    "thalamus": ("Thalamus",),
    "midbrain": ("VentralDC",),
    "fluid": ("Vent", "CSF", "choroid"),
    "white": ("",),
}


def to_template(points: Axes, subject: int = 0) -> tuple[Floats, Floats, Floats]:
    """Where points of a subject's head lie in MNI152NLin2009cAsym: a stretch and smooth waves.

    ``points`` are x, y and z in RAS mm, and ``subject`` seeds the head's shape.
    """
    rng = np.random.default_rng([subject, 1])
    x, y, z = (np.asarray(axis, np.float32) for axis in points)
    sizes = (_SIZE * np.exp(rng.uniform(-0.04, 0.04, 3))).tolist()
    moved = [p / size + middle for p, size, middle in zip((x, y, z), sizes, _MIDDLE, strict=True)]
    for _ in range(_WAVES):
        direction = rng.standard_normal(3)
        a, b, c = (
            direction / np.linalg.norm(direction) * 2 * np.pi / rng.uniform(70, 160)
        ).tolist()
        wave = np.cos(a * x + b * y + (c * z + rng.uniform(0, 2 * np.pi)))
        heights = rng.normal(0, _WAVE_HEIGHT, 3).tolist()
        moved = [axis + height * wave for axis, height in zip(moved, heights, strict=True)]
    return moved[0], moved[1], moved[2]


def head_tissues(points: Axes, subject: int = 0) -> Ints:
    """The tissue at each point: 0 for air, else 1 + its place in ``TISSUES``.

    The arguments are as in `to_template`.
    """
    tissues, corner = _template_head()
    voxels = [(p - c) / _STEP for p, c in zip(to_template(points, subject), corner, strict=True)]
    return ndimage.map_coordinates(tissues, voxels, order=0) * (points[2] >= _NECK)


def body_tissues(points: Axes) -> Ints:
    """The lower neck, glands and shoulders at ``points`` (mm), numbered as in `head_tissues`."""
    x, y, z = points
    layers = [
        ("muscle", (np.hypot(x / 52, (y + 12) / 55) < 1) & (z < _NECK)),
        ("muscle", _radius(points, (0, -20, -225), (200, 90, 75)) < 1),
        ("vessel", (np.hypot(np.abs(x) - 24, y - 10) < 4) & (z < _NECK)),
        ("gland", _radius((np.abs(x), y, z), (32, 26, -101), (10, 13, 12)) < 1),
        ("gland", _radius(points, (4, 28, -145), (20, 10, 16)) < 1),
    ]
    return _paint(layers)


@cache
def _template_head() -> tuple[Ints, Floats]:
    """The tissues in the template's space, and where the first voxel lies."""
    template = load_template()
    every = (slice(None, None, _STEP),) * 3
    t1w, labels = np.pad(template.t1w[every], _MARGINS), np.pad(template.labels[every], _MARGINS)
    corner = template.affine[:3, 3] - _STEP * np.array(_MARGINS)[:, 0]
    x, y, z = np.ix_(*(c + _STEP * np.arange(n) for c, n in zip(corner, t1w.shape, strict=True)))
    points, mirrored = (x, y, z), (np.abs(x), y, z)

    cranium = (t1w > 0) | (ndimage.gaussian_filter(t1w > 0, 6 / _STEP, output=np.float32) > 0.4)
    outside = ndimage.distance_transform_edt(~cranium, _STEP)
    sinus = (np.abs(x) < 4) & (outside > 0) & (outside < 5) & (y < 45) & (z > 25 + 0.5 * y)
    layers = [
        ("muscle", np.hypot(x / 57, (y + 31) / 60) + (z > -30) < 1),
        ("muscle", _radius(points, (0, 22, -56), (62, 60, 52)) < 1),
        ("muscle", _radius(points, (0, 80, -48), (11, 18, 24)) < 1),
        ("scalp", (outside < _SCALP) & (z > -50 + 0.4 * y)),
        (None, _radius(mirrored, (22, 50, -58), (11, 15, 13)) < 1),
        ("gland", _radius(mirrored, (54, -14, -70), (9, 13, 16)) < 1),
        ("skull", outside < _SKULL),
        ("vessel", sinus | ((np.hypot(np.abs(x) - 26, y + 7) < 4) & (z < -40))),
    ]
    return np.where(cranium, _brain(t1w, labels, template.names), _paint(layers)), corner


def _brain(t1w: Floats, labels: Ints, names: dict[int, str]) -> Ints:
    """The atlas names the structures, and the T1w draws the folds, where the atlas is coarse."""
    tissue_of = np.zeros(max(names) + 1, np.uint8)
    for index, name in names.items():
        matches = (t for t, parts in _TISSUE_OF_NAME.items() if any(p in name for p in parts))
        tissue_of[index] = _number(next(matches))
    nearest = ndimage.distance_transform_edt(labels == 0, None, False, return_indices=True)
    tissues = tissue_of[labels[tuple(nearest)]]
    cortical = np.isin(tissues, [_number("cortex"), _number("cingulate")])
    beside_cortex = ndimage.binary_dilation(cortical, iterations=2) & (tissues == _number("white"))
    tissues[beside_cortex & (t1w < _DARKEST_WHITE)] = _number("cortex")
    tissues[t1w < _DARKEST_GREY] = _number("fluid")
    return tissues


def _number(tissue: str | None) -> int:
    return TISSUES.index(tissue) + 1 if tissue else 0


def _radius(points: Axes, centre: Triple, radii: Triple) -> Floats:
    """Distance from an ellipsoid's centre, which is 1 on its surface."""
    return np.sqrt(sum(((p - c) / r) ** 2 for p, c, r in zip(points, centre, radii, strict=True)))


def _paint(layers: Sequence[tuple[str | None, Bools]]) -> Ints:
    tissues = np.zeros(layers[0][1].shape, np.uint8)
    for name, inside in layers:
        tissues[inside] = _number(name)
    return tissues
