"""A parcellation with its curves, from our own tables or another tool's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.anatomy.composites import Composites, freesurfer_composites, structure_of
from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Floats
from petsubspace.dataset import names
from petsubspace.dataset.curves.curve_tables import read_curve_table
from petsubspace.dataset.labels.atlas import typical_volumes
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.text import read_metadata
from petsubspace.errors import NoResultError
from petsubspace.findings import Finding
from petsubspace.kinetics.quality.broken_frames import mean_where_seen


@dataclass(frozen=True, eq=False)
class Regions:
    """A parcellation with the curve of each region, as (regions, every frame)."""

    parcellation: Parcellation
    curves: Floats

    @property
    def brain_mean(self) -> Floats:
        """The mean curve (frames,) of the regions that are brain, by volume."""
        return mean_where_seen(self.curves, self.parcellation.brain_sizes)

    def merged(self, composites: Composites) -> "Regions":
        """Composites, with their labels' mean curves by volume, or NaN if too few have one."""
        curves = np.full((len(composites), self.curves.shape[1]), np.nan)
        for row, members in enumerate(composites.values()):
            try:
                curves[row] = self._weighed(members).mean_curve(self.curves, members)
            except NoResultError:
                continue
        return Regions(self.parcellation.merged(composites), curves)

    def curve_of(self, wanted: Sequence[str], composites: Composites) -> Floats:
        """The curve of labels and composites taken as one, in which no label counts twice."""
        labels = self.parcellation
        if set(wanted) <= set(labels.names):
            return labels.mean_curve(self.curves, wanted)
        members = [
            m for name in wanted for m in ([name] if name in labels.names else composites[name])
        ]
        return self._weighed(members).mean_curve(self.curves, members)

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


def read_regions(table: Path, acquisition: Acquisition) -> Regions:
    """A stage's table of curves, with the volumes and the sidecar that stand beside it."""
    morph = table.with_name(f"{table.name.rpartition('_')[0]}_morph.tsv")
    sidecar = _sidecar(table)
    # The acquisition may describe the series, which another tool left uncorrected.
    if sidecar.get("ImageDecayCorrected"):
        acquisition = replace(acquisition, decay_corrected=True)
    found = read_curve_table(table, acquisition, morph if morph.exists() else None)
    entities = names.entities(table)
    parcellation = Parcellation(
        entities.get("seg", entities.get("desc", "regions")),
        found.names,
        found.indices,
        found.volumes,
        repeated=tuple(sidecar.get("Overlapping", ())),
    )
    return Regions(parcellation, found.curves)


def import_regions(
    seg: str,
    tables: Sequence[Path],
    runs: Sequence[Acquisition],
    factors: Sequence[float] | Floats | None,
    morph: Path | None,
    references: Sequence[Path],
    reference_morphs: Sequence[Path],
) -> tuple[Regions, list[Finding]]:
    """Another tool's table as one set of regions, and what was found in reading it.

    Args:
        seg: The parcellation's label.
        tables: One, or one for each run in order of time.
        runs: The acquisition of each, as its values are stored.
        factors: For several runs: bring each stored frame to one scale.
        morph: The table of the regions' volumes.
        references: PETPrep's tables of one reference region each.
        reference_morphs: The tables of their volumes.
    """
    read = []
    for path, acquisition in zip(tables, runs, strict=True):
        run = names.entities(path).get("run")
        own = [p for p in references if len(tables) == 1 or names.entities(p).get("run") == run]
        read.append(read_curve_table(path, acquisition, morph, own, reference_morphs))
    first, curves = read[0], read[0].curves
    if factors is not None:
        stored = [
            table.curves[[table.names.index(name) for name in first.names]] / run.decay_factors
            for table, run in zip(read, runs, strict=True)
        ]
        curves = np.hstack(stored) * factors
    repeated = (*first.added, *_sidecar(tables[0]).get("Overlapping", ()))
    parcellation = Parcellation(seg, first.names, first.indices, first.volumes, repeated=repeated)
    return Regions(parcellation, curves), [each for table in read for each in table.findings]


def _sidecar(table: Path) -> dict[str, Any]:
    return read_metadata(filter(Path.exists, [names.sidecar_of(table)]))
