"""Reading a label image with its names, and putting it on the PET's grid."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias
from unicodedata import normalize

import numpy as np
from scipy import ndimage

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.files import numbers, read_table
from petsubspace.dataset.images import Grid, read_grid, read_labels, read_volume
from petsubspace.dataset.names import TIME_COLUMNS
from petsubspace.errors import BadInputError

# Takes labels and their affine, and gives them on the PET's grid by nearest neighbour.
Pull: TypeAlias = Callable[[Ints, Floats], Ints]

_BACKGROUND = re.compile(
    r"back.?ground|unknown|un(label|assign|classif|defin|segment)|(clear|no|not).?label|outside"
    r"|non.?brain|medial.?wall|^(\W*|0|bg|air|none|null|n/?a|empty|void|exterior|other)$",
    re.IGNORECASE,
)


def read_label_names(table: Path) -> dict[int, str]:
    """The regions of a ``_dseg.tsv`` by index, without 0. Names that repeat get their index."""
    regions = {index: name for index, name in _listed(table).items() if index}
    if not regions:
        raise BadInputError(table, "names no region.")
    uses = Counter([*regions.values(), *TIME_COLUMNS, "", ""])
    return {i: name if uses[name] == 1 else f"{name}_{i}" for i, name in regions.items()}


def place_labels(image: Path, table: Path, pull: Pull, seg: str) -> tuple[Ints, Parcellation, str]:
    """Put a ``_dseg`` image on the PET's grid.

    Returns:
        Its voxels there, the regions that its table names with their volumes on the image's own
        grid, and a sentence if some labels have no name.
    """
    affine, regions, stored = read_grid(image).affine, read_label_names(table), read_labels(image)
    present, counts = np.unique(stored, return_counts=True)
    unnamed = [label for label in present.tolist() if label and label not in regions]
    left_out = _check_unnamed(unnamed, image, table) if unnamed else ""
    # Resamplers work in floats, so they get each label's rank, which is small enough to be exact.
    labels = np.r_[0, present[present != 0]]
    ranks = np.where(stored == 0, 0, np.searchsorted(labels[1:], stored) + 1).astype(np.int32)
    placed = labels[np.asarray(pull(ranks, affine), int)]
    if not np.isin(placed, list(regions)).any():
        raise BadInputError(image, "has no named region inside the PET's field of view.")
    sizes = dict(zip(present.tolist(), counts * abs(np.linalg.det(affine)), strict=True))
    volumes = np.array([sizes.get(index, 0.0) for index in regions])
    return placed, Parcellation(seg, tuple(regions.values()), tuple(regions), volumes), left_out


def place_mask(image: Path, pull: Pull) -> Bools:
    """A mask on the PET's grid. One that holds probabilities is cut at a half."""
    placed = pull((read_volume(image) > 0.5).astype(np.int32), read_grid(image).affine) > 0
    if not placed.any():
        raise BadInputError(image, "has no voxel inside the PET's field of view.")
    return placed


def rigid_pull(grid: Grid, labels_to_pet: Floats) -> Pull:
    """The pull for labels whose world a 4 x 4 matrix takes to the PET's."""

    def pull(labels: Ints, affine: Floats) -> Ints:
        pet_to_own = np.linalg.inv(labels_to_pet @ affine) @ grid.affine
        return ndimage.affine_transform(
            labels, pet_to_own, output_shape=grid.shape, order=0, mode="grid-constant"
        )

    return pull


def _listed(path: Path) -> dict[int, str]:
    table = read_table(path, ("index", "name"))
    indices = numbers(table, "index", path)
    if (indices != np.round(indices)).any() or len(set(indices)) < len(indices):
        raise BadInputError(path, "needs a different whole number as the index of every row.")
    names = (normalize("NFC", name) for name in table["name"])
    return dict(sorted(zip(map(int, indices), names, strict=True)))


def _check_unnamed(unnamed: list[int], image: Path, table: Path) -> str:
    listed = ", ".join(map(str, unnamed[:5])) + (" and more" if len(unnamed) > 5 else "")
    first = _listed(table).get(0, "")
    if not _BACKGROUND.search(first):
        raise BadInputError(
            table,
            f"gives the name {first!r} to 0, which is the background, and none to {listed} in "
            f"{image.name}. It seems to count from 0 where the image counts from 1, which shifts "
            "every name. Give each region the number that it has in the image.",
        )
    return f"{table.name} has no name for the labels {listed}, so they were left out."
