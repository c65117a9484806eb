"""A parcellation with its curves, and the curves of composite regions."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from petsubspace.anatomy.composites import Composites, freesurfer_composites, structure_of
from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Floats
from petsubspace.dataset.labels.atlas import typical_volumes
from petsubspace.errors import Finding, NoResultError
from petsubspace.kinetics.quality.broken_frames import mean_where_seen

_WHOLE_BRAIN = re.compile(r"whole.?brain|wb", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Regions:
    """A parcellation with the curve of each region, as (regions, every frame)."""

    parcellation: Parcellation
    curves: Floats
    findings: Sequence[Finding] = ()  # from reading them
    # The curves of composites that the scan saw enough of, though not of each of their labels.
    cut_composites: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def brain_mean(self) -> Floats:
        """The mean curve (frames,) of the regions that are brain, by volume."""
        return mean_where_seen(self.curves, self.parcellation.brain_sizes)

    def merged(self, composites: Composites) -> "Regions":
        """Composites, with their labels' mean curves by volume, or NaN if too few have one."""
        curves = np.full((len(composites), self.curves.shape[1]), np.nan)
        for row, (name, members) in enumerate(composites.items()):
            with suppress(NoResultError):
                curves[row] = self._composite(name, members)
        return Regions(self.parcellation.merged(composites), curves)

    def curve_of(self, wanted: Sequence[str], composites: Composites) -> Floats:
        """The curve of labels and composites taken as one, in which no label counts twice."""
        labels = self.parcellation
        if set(wanted) <= set(labels.names):
            return labels.mean_curve(self.curves, wanted)
        members = [
            m for name in wanted for m in ([name] if name in labels.names else composites[name])
        ]
        return self._composite(" ".join(wanted), members)

    def _composite(self, name: str, members: Sequence[str]) -> Floats:
        if name in self.cut_composites:
            return self.cut_composites[name]
        return self._weighed(members).mean_curve(self.curves, members)

    def whole_brain(self, composites: Composites) -> Floats | None:
        """The curve of the region that is named as the whole brain, or None if there is none."""
        named = filter(_WHOLE_BRAIN.fullmatch, [*composites, *self.parcellation.names])
        if (name := next(named, None)) is None:
            return None
        try:
            return self.curve_of([name], composites)
        except NoResultError:  # too much of it is out of view, so the rest must stand for it
            return self.brain_mean

    def _weighed(self, members: Sequence[str]) -> Parcellation:
        """Without volumes, FreeSurfer's parcels take the atlas's: they differ thirtyfold.

        Bare names such as Caudate may be anyone's regions, and count equally.
        """
        labels = self.parcellation
        if labels.sizes[labels.rows(members)].any() and labels.volumes is not None:
            return labels
        bare = all(name.isalpha() for name in members) and not freesurfer_composites(labels.names)
        typical = typical_volumes() if all(map(structure_of, members)) and not bare else {}
        volumes = np.array([typical.get(structure_of(name) or "", np.nan) for name in labels.names])
        if np.isnan(volumes[labels.rows(members)]).any():
            return labels
        return Parcellation(labels.seg, labels.names, labels.indices, volumes)
