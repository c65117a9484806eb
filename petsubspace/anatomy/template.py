"""The template brain: its atlas, and its map of tissues with a head drawn around it.

The registration gives each tissue an activity that it estimates from the scan, so that one template
serves any tracer.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import ndimage

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.imaging.smoothing import blur

# TemplateFlow's res-02 grid of MNI152NLin2009cAsym, on which maps are written.
OUTPUT_SHAPE = (97, 115, 97)
OUTPUT_AFFINE = np.array([[2, 0, 0, -96.5], [0, 2, 0, -132.5], [0, 0, 2, -78.5], [0, 0, 0, 1]])


@dataclass(frozen=True, eq=False)
class Template:
    """MNI152NLin2009cAsym at 1 mm. The volumes share one grid, whose axes run to R, A and S."""

    t1w: Floats  # zero outside the brain and the fluid around it
    labels: Ints  # FreeSurfer's indices
    names: dict[int, str]  # FreeSurfer's name of each index in ``labels``, but 0
    affine: Floats  # voxel to RAS, in mm


class Tissue(IntEnum):
    """The tissue classes, with those of the brain first."""

    CORTEX, WHITE, CEREBELLUM, CEREBELLAR_WHITE = range(4)
    BRAINSTEM, DIENCEPHALON, THALAMUS, CAUDATE, PUTAMEN = range(4, 9)
    PALLIDUM, ACCUMBENS, HIPPOCAMPUS, AMYGDALA = range(9, 13)
    VENTRICLE, FLUID, MENINGES, SINUS = range(13, 17)
    SKULL, SCALP, SKULL_BASE, NECK, AIR = range(17, 22)


BRAIN, SURROUNDINGS = slice(Tissue.MENINGES), slice(Tissue.MENINGES, None)
DEEP = slice(Tissue.BRAINSTEM, Tissue.VENTRICLE)
FIRST_CORTICAL_INDEX = 1000
FREESURFER_INDICES = {
    Tissue.WHITE: (2, 41),
    Tissue.CEREBELLUM: (8, 47),
    Tissue.CEREBELLAR_WHITE: (7, 46),
    Tissue.BRAINSTEM: (16,),
    Tissue.DIENCEPHALON: (28, 60),
    Tissue.THALAMUS: (10, 49),
    Tissue.CAUDATE: (11, 50),
    Tissue.PUTAMEN: (12, 51),
    Tissue.PALLIDUM: (13, 52),
    Tissue.ACCUMBENS: (26, 58),
    Tissue.HIPPOCAMPUS: (17, 53),
    Tissue.AMYGDALA: (18, 54),
    Tissue.VENTRICLE: (4, 43, 14, 15),
}

T1W_FLUID, T1W_GREY, T1W_WHITE = 30, 68, 87  # the template's intensity in each pure tissue
ATLAS_WEIGHT = 0.3  # against the T1w's intensity, in the fractions of fluid and white matter
# Where each layer ends, in mm from the template's brain mask. They must be a typical head's: if
# they are 3 mm too thick, the skull settles on a bright scalp, and drags the brain out with it.
MENINGES_MM, SINUS_MM, SKULL_MM, SCALP_MM = 2.5, 5.0, 8.0, 14.5


@dataclass(frozen=True, eq=False)
class Tissues:
    """The template's tissue maps, on a grid of their own that has room for a head."""

    spacing = 2.0  # mm
    shape = (93, 111, 95)
    affine = np.array([[2, 0, 0, -92], [0, 2, 0, -128], [0, 0, 2, -86], [0, 0, 0, 1.0]])

    fractions: Floats  # (x, y, z, tissues), summing to 1
    weights: Floats  # in the registration, from 0 to 1: low where heads differ between people
    outside: Floats  # mm from the brain mask
    labels: Ints  # the atlas


def tissue_of(labels: Ints) -> Ints:
    """The tissue of FreeSurfer's ``labels``, in their shape. What has no label is fluid."""
    table = np.full(max(labels.max() + 1, FIRST_CORTICAL_INDEX), Tissue.FLUID, np.uint8)
    table[FIRST_CORTICAL_INDEX:] = Tissue.CORTEX
    for tissue, indices in FREESURFER_INDICES.items():
        table[list(indices)] = tissue
    return table[labels]


@lru_cache(1)
def tissues_of(template: Template) -> Tissues:
    """The tissues of ``template``, and a typical head around them, on a grid of 2 mm."""
    t1w, labels = (_on_grid(volume, template.affine) for volume in (template.t1w, template.labels))
    inside = t1w > 0
    outside = ndimage.distance_transform_edt(~inside, Tissues.spacing).astype(np.float32)
    fractions = np.zeros((*Tissues.shape, len(Tissue)), np.float32)
    atlas = tissue_of(labels)
    _add_brain(fractions, t1w, atlas)
    weights = _add_surroundings(fractions, outside)
    return Tissues(fractions, weights, outside, labels)


def _on_grid(volume: np.ndarray, affine: Floats) -> np.ndarray:
    """Take every second voxel of a 1 mm volume of the template, on the tissues' grid."""
    first = np.rint(Tissues.affine[:3, 3] - affine[:3, 3]).astype(int)
    # The template is empty at its faces, so repeating them pads it with zeros.
    indices = [first[axis] + 2 * np.arange(size) for axis, size in enumerate(Tissues.shape)]
    return volume[np.ix_(*map(np.clip, indices, (0, 0, 0), np.subtract(volume.shape, 1)))]


def _add_brain(fractions: Floats, t1w: Floats, atlas: Ints) -> None:
    """Fill in the brain's fractions: amounts from the T1w's intensity, and names from the atlas."""
    where = np.nonzero(t1w)
    level, named = t1w[where], atlas[where]

    def near(*tissues: Tissue) -> Floats:
        return blur(np.isin(np.arange(len(Tissue)), tissues).astype(np.float32)[atlas], 1.5)[where]

    def share(pure: float, *tissues: Tissue) -> Floats:
        bright = np.clip((level - T1W_GREY) / (pure - T1W_GREY), 0, 1)
        return (1 - ATLAS_WEIGHT) * bright + ATLAS_WEIGHT * np.isin(named, tissues)

    fluid = share(T1W_FLUID, Tissue.FLUID, Tissue.VENTRICLE)
    white = share(T1W_WHITE, Tissue.WHITE, Tissue.CEREBELLAR_WHITE)
    is_whole = (named >= Tissue.CEREBELLAR_WHITE) & (named < Tissue.VENTRICLE)
    hindbrain = near(Tissue.CEREBELLUM, Tissue.CEREBELLAR_WHITE, Tissue.BRAINSTEM)
    is_hind = hindbrain > near(Tissue.CORTEX, Tissue.WHITE)
    by_ventricle = near(Tissue.VENTRICLE) > 0.08
    by_stem = near(Tissue.BRAINSTEM, Tissue.DIENCEPHALON, Tissue.THALAMUS) > 0.15
    # Where white matter meets fluid, the T1w is grey though there is no grey matter.
    rules = [
        (is_whole, named),
        ((named == Tissue.WHITE) & (by_ventricle | (near(Tissue.CORTEX) < 0.05)), Tissue.WHITE),
        (by_ventricle & ~is_hind, Tissue.VENTRICLE),
        (by_stem & (named == Tissue.FLUID), Tissue.FLUID),
        (is_hind, Tissue.CEREBELLUM),
    ]
    white_kind = np.select([is_whole, is_hind], [named, Tissue.CEREBELLUM], Tissue.WHITE)
    fractions[*where, np.where(by_ventricle, Tissue.VENTRICLE, Tissue.FLUID)] = fluid
    fractions[*where, white_kind] += white
    fractions[*where, _first_that_holds(rules, Tissue.CORTEX)] += np.maximum(1 - fluid - white, 0)


def _add_surroundings(fractions: Floats, outside: Floats) -> Floats:
    """Draw layers around the brain, since the template has no head, and return their weights."""
    where = np.nonzero(outside)
    x, y, z = Tissues.spacing * np.array(where) + Tissues.affine[:3, 3:]
    distance = outside[where]
    height = z - (0.1 * y - 15)  # above a plane from the brow to the back of the skull
    is_sagittal = (np.abs(x) < 6) & (y < 20) & (height > 0) & ((z > 30) | (y < -60))
    is_transverse = (np.abs(z + 26) < 6) & (y < -45)
    temples = 0.1 * np.maximum(40 - height, 0)
    rules = [
        ((is_sagittal | is_transverse) & (distance < SINUS_MM), Tissue.SINUS),
        (distance < MENINGES_MM, Tissue.MENINGES),
        (height < 0, np.where(distance < SKULL_MM, Tissue.SKULL_BASE, Tissue.NECK)),
        (distance < SKULL_MM, Tissue.SKULL),
        (distance < SCALP_MM + temples, Tissue.SCALP),
    ]
    fractions[*where, _first_that_holds(rules, Tissue.AIR)] = 1
    # Face and neck are not modelled, so below the cranial vault the weights end near the brain.
    beyond = distance - np.interp(height, [0, 25], [10, 24])
    weights = np.ones(Tissues.shape, np.float32)
    weights[where] = np.clip(-beyond / 6, 0, 1) * np.interp(distance, [2, 10], [1, 0.5])
    return weights


def _first_that_holds(rules: list[tuple[Bools, Any]], otherwise: Tissue) -> Ints:
    return np.select([rule[0] for rule in rules], [rule[1] for rule in rules], otherwise)
