"""An analytic head and body: which tissue lies at a point, in RAS millimetres."""

from collections.abc import Sequence

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints

REGIONS = ("cortex", "cingulate", "white", "cerebellum", "striatum", "thalamus", "midbrain")
TISSUES = (*REGIONS, "scalp", "vessel", "muscle", "gland")

# The box that holds the head and the top of the neck, with room for blurring.
LOWEST_CORNER = np.array([-92.0, -108.0, -110.0])
HIGHEST_CORNER = np.array([92.0, 108.0, 88.0])

Axes = tuple[Floats, Floats, Floats]
Triple = tuple[float, float, float]


def head_tissues(points: Axes) -> Ints:
    """The tissue at broadcastable x, y and z: 0 for none, else 1 + its place in ``TISSUES``."""
    x, y, z = points
    mirrored = (np.abs(x), y, z)
    # The head is narrower at the forehead, and its halves are twisted a little.
    skewed = (x * (1 + y / 800) + y / 40, y, z)
    skull = _radius(skewed, (0, 0, -2), (70, 86, 66))
    cerebrum = _radius(skewed, (0, 0, 6), (66, 82, 55))
    above_floor = z > -24 + 0.16 * y - 16 * np.exp(-((np.abs(x) - 45) ** 2 + y**2 / 4) / 300)
    in_cerebrum = (cerebrum < 1) & above_floor
    folds = _folds(points)
    sulcus = (np.abs(folds) < 0.13) | (np.abs(x + y / 40) < 1.2)
    gyrus = (cerebrum > 0.92) | ((cerebrum > 0.66) & ((np.abs(folds) < 0.75) | (np.abs(x) < 6)))
    layers = [
        ("scalp", (skull > 1.05) & (skull < 1.14)),
        ("white", in_cerebrum),
        ("cortex", in_cerebrum & gyrus),
        (None, in_cerebrum & sulcus & (cerebrum > 0.72)),
        ("cingulate", _radius(mirrored, (6, 8, 33), (6, 36, 8)) < 1),
        ("white", _radius(points, (0, -14, -42), (11, 11, 22)) < 1),
        ("cerebellum", _radius(mirrored, (19, -44, -42), (25, 25, 16)) < 1),
        (None, _radius(mirrored, (8, -2, 16), (4, 24, 6)) < 1),
        ("striatum", _radius(mirrored, (25, 16, 0), (9, 17, 11)) < 1),
        ("thalamus", _radius(mirrored, (11, -14, 0), (10, 13, 9)) < 1),
        ("midbrain", _radius(points, (0, -12, -19), (13, 10, 9)) < 1),
        ("vessel", (np.abs(skull - 0.99) < 0.045) & (np.abs(x - 1) < 4) & (y < 30) & (z > -25)),
    ]
    return _paint(layers)


def body_tissues(points: Axes) -> Ints:
    """Neck, shoulders, carotids and salivary glands, numbered as in ``head_tissues``."""
    x, y, z = points
    mirrored = (np.abs(x), y, z)
    layers = [
        ("muscle", (np.hypot(x / 54, (y + 5) / 58) < 1) & (z < -72)),
        ("muscle", _radius(points, (0, -15, -215), (200, 90, 75)) < 1),
        ("vessel", (np.hypot(np.abs(x) - 26, y - 12) < 5) & (z < -66)),
        ("gland", _radius(mirrored, (50, 12, -74), (10, 14, 17)) < 1),
        ("gland", _radius(points, (4, 36, -135), (20, 10, 16)) < 1),
    ]
    return _paint(layers)


def _radius(points: Axes, centre: Triple, radii: Triple) -> Floats:
    """Distance from an ellipsoid's centre, which is 1 on its surface."""
    return np.sqrt(sum(((p - c) / r) ** 2 for p, c, r in zip(points, centre, radii, strict=True)))


def _folds(points: Axes) -> Floats:
    """A sum of waves of unit variance, whose zeros wind like sulci about 20 mm apart."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((12, 3))
    directions *= 2 * np.pi / 38 / np.linalg.norm(directions, axis=1, keepdims=True)
    x, y, z = points
    waves = (
        np.cos((a * x + b * y + c * z + rng.uniform(0, 2 * np.pi)).astype(np.float32))
        for a, b, c in directions
    )
    return sum(waves) / np.sqrt(len(directions) / 2)


def _paint(layers: Sequence[tuple[str | None, Bools]]) -> Ints:
    tissues = np.zeros(layers[0][1].shape, np.uint8)
    for name, inside in layers:
        tissues[inside] = TISSUES.index(name) + 1 if name else 0
    return tissues
