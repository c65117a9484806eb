"""Named regions: their sizes, their tissue, and the composites that they form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from petsubspace.anatomy.composites import Composites
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError

# A composite whose labels with a curve fill less of it than this would stand for another region.
LEAST_SEEN_SHARE = 0.9
MERGED = "Merged"  # ends the label of a parcellation's composites

# Whole words only: the head of the caudate and the ventral striatum are brain.
_NOT_BRAIN = re.compile(
    r"\b(csf|air|aircavity|skull|bone|scalp|skin|muscle|fat|neck|eyes?(?! field)|eyeballs?|dura"
    r"|meninges|extra ?cerebral|non ?brain|background|unknown|cerebrospinal|choroid|choroidplexus"
    r"|ventricle?s?|(lat|rd|th|third|fourth) vent|(front|tempor|tempora|occipit)(al)? horn"
    r"|vessels?|blood|plasma|aif|idif|carotids?|artery|arteries|veins?|sinus|sinuses)\b|^head$"
)


@lru_cache(maxsize=2**15)
def is_brain(name: str) -> bool:
    """Whether a region's ``name`` allows it to be brain tissue.

    >>> [is_brain(name) for name in ("Caudate-Head", "VentralDC", "AirCavity", "4th_ventricle")]
    [True, True, False, False]
    >>> [is_brain(name) for name in ("Frontal_Eye_Field", "ThirdVentricl", "FrontalHorn_l", "IDIF")]
    [True, False, False, False]
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return not _NOT_BRAIN.search(" ".join(words).lower())


@dataclass(frozen=True, eq=False)
class Parcellation:
    """Regions, each of which is one label or a composite of another parcellation's labels.

    Attributes:
        seg: The label that output names carry, as in ``seg-atlas``.
        names: One for each region.
        indices: Each region's number in its label image.
        volumes: (regions,) in mm3, NaN where one is not known; None if none is.
        members: For composites, the labels in each. They may overlap.
        repeated: Regions that cover the same tissue as others, and so have no weight in the brain.
        coverage: (regions,), the share of each that the scan saw; None if that is not known.
    """

    seg: str
    names: tuple[str, ...]
    indices: tuple[int, ...]
    volumes: Floats | None = None
    members: Composites = field(default_factory=dict)
    repeated: tuple[str, ...] = ()
    coverage: Floats | None = None

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def brain(self) -> Bools:
        """Which regions are brain tissue. A composite is if any of its labels is."""
        return np.array([any(map(is_brain, self.members.get(n, [n]))) for n in self.names], bool)

    @property
    def sizes(self) -> Floats:
        """Weights for averaging regions: their volumes if those are known."""
        return np.ones(len(self)) if self.volumes is None else np.nan_to_num(self.volumes)

    @property
    def brain_sizes(self) -> Floats:
        """Each region's weight in the brain as a whole, which counts no tissue twice."""
        counted = self.brain & ~np.isin(self.names, self.repeated)
        return counted * (self.sizes if self.sizes[counted].any() else 1.0)

    def rows(self, names: Sequence[str]) -> Ints:
        """Return the row numbers of the regions with these ``names``, each once."""
        return np.unique([self.names.index(name) for name in names])

    def mean_curve(self, curves: Floats, names: Sequence[str]) -> Floats:
        """Average the ``curves`` (regions, frames) of the regions in ``names``, by volume.

        A small region that lacks some frames is left out. Frames that large ones lack are NaN.

        Raises:
            NoResultError: If too much of their volume has no curve at all.
        """
        rows = self.rows(names)
        sizes = self.sizes[rows] if self.sizes[rows].any() else np.ones(len(rows))
        # A frame that most regions lack is left out of the fits, and is no fault of these.
        known = np.isfinite(curves).sum(0)
        values = curves[rows][:, known >= known.max() / 2]
        filled = np.nan_to_num(values).any(1)
        for seen in (filled & np.isfinite(values).all(1), filled):
            if sizes[seen].sum() >= LEAST_SEEN_SHARE * sizes.sum():
                return (sizes[seen] / sizes[seen].sum()) @ curves[rows[seen]]
        raise NoResultError(
            f"The region {self.names[rows[np.argmax(sizes * ~filled)]]} is empty or out of view."
        )

    def merged(self, composites: Composites) -> "Parcellation":
        """The parcellation of these ``composites``."""
        rows = [self.rows(members) for members in composites.values()]
        volumes = np.array([self.sizes[each].sum() for each in rows])
        coverage = self.coverage
        if coverage is not None:
            seen = [self.sizes[each] @ coverage[each] for each in rows]
            coverage = seen / np.maximum(volumes, 1)
        return Parcellation(
            f"{self.seg}{MERGED}",
            tuple(composites),
            tuple(range(1, len(composites) + 1)),
            None if self.volumes is None else volumes,
            dict(composites),
            _repeating(composites, self.repeated),
            coverage,
        )


def _repeating(composites: Composites, repeated: tuple[str, ...]) -> tuple[str, ...]:
    """List the composites that overlap a smaller one, or hold a ``repeated`` label."""
    taken = set(repeated)
    repeating = []
    for name in sorted(composites, key=lambda name: len(composites[name])):
        if taken.isdisjoint(composites[name]):
            taken.update(composites[name])
        else:
            repeating.append(name)
    return tuple(repeating)
