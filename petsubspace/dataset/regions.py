"""Named regions with their mean curves, and the tables that hold them."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.arrays import Bools, Floats
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.acquisition import Acquisition
from petsubspace.dataset.derivatives import Found
from petsubspace.dataset.frames import ROUNDING
from petsubspace.dataset.text import numbers, read_table
from petsubspace.errors import BadInputError

TIME_COLUMNS = ("frame_start", "frame_end")

# Whole words only: the head of the caudate and the ventral striatum are brain.
_NOT_BRAIN = re.compile(
    r"\b(csf|air|aircavity|skull|bone|scalp|skin|muscle|fat|neck|eyes?|eyeballs?|dura|meninges"
    r"|extra ?cerebral|non ?brain|background|unknown|ventricles?|lat vent|choroid|choroidplexus"
    r"|vessels?|blood|plasma|carotids?|artery|arteries|veins?|sinus|sinuses)\b|^head$"
)


def is_brain(name: str) -> bool:
    """Whether a region's name allows it to be brain tissue.

    >>> [is_brain(name) for name in ("Caudate-Head", "VentralDC", "AirCavity", "4th_ventricle")]
    [True, True, False, False]
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return not _NOT_BRAIN.search(" ".join(words).lower())


@dataclass(frozen=True, eq=False)
class Regions:
    seg: str
    names: tuple[str, ...]
    indices: tuple[int, ...]
    curves: Floats  # (regions, every frame), decay corrected
    volumes: Floats | None  # mm3

    @property
    def brain(self) -> Bools:
        return np.array([is_brain(name) for name in self.names])

    @property
    def sizes(self) -> Floats:
        """Weights for averaging regions: their volumes if those are known."""
        return np.ones(len(self.names)) if self.volumes is None else np.nan_to_num(self.volumes)

    def mean_curve(self, wanted: tuple[str, ...]) -> Floats:
        """The curve of several regions taken as one, or NaN if none of them has a curve."""
        rows = np.isin(self.names, wanted) & np.isfinite(self.curves).any(1) & (self.sizes > 0)
        if not rows.any():
            return np.full(self.curves.shape[1], np.nan)
        return np.average(self.curves[rows], 0, self.sizes[rows])


def require_regions(wanted: tuple[str, ...], known: tuple[str, ...], path: Path) -> None:
    for name in wanted:
        if name not in known:
            near = get_close_matches(name, known, 5, 0.4) or known[:5]
            raise BadInputError(
                path, f"has no region {name!r} for --ref-region. It has {', '.join(near)}, ..."
            )


def read_curve_table(path: Path) -> pd.DataFrame:
    """A ``_tacs.tsv`` as numbers, in order of time."""
    table = read_table(path, TIME_COLUMNS)
    if table.empty:
        raise BadInputError(path, "has no rows.")
    if "" in table:
        raise BadInputError(path, "has a column without a name. Name it, or remove it.")
    values = pd.DataFrame({name: numbers(table, name, path) for name in table})
    return values.sort_values("frame_start")


def curves_on(
    table: pd.DataFrame, acquisition: Acquisition, path: Path
) -> tuple[Floats, list[str]]:
    """The table's curves (regions, frames), if its frames are the sidecar's, and any note."""
    start, end = (table[column].to_numpy() for column in TIME_COLUMNS)
    timing = acquisition.timing
    if not np.allclose(end - start, timing.duration, rtol=0, atol=ROUNDING):
        raise BadInputError(
            path, "has other frame durations than the PET sidecar. Both must be in seconds."
        )
    notes = []
    if not np.allclose(start, timing.start + acquisition.injection, rtol=0, atol=ROUNDING):
        notes.append(f"The frames of {path.name} start at other times; the sidecar's were used.")
    curves = table.drop(columns=list(TIME_COLUMNS)).to_numpy().T
    return curves * acquisition.decay_factors, notes


def find_morph(table: Found) -> Path | None:
    """The volumes that go with a curve table: beside it, or with the subject's anatomy."""
    subject = names.ScanName.of(table.path).subject
    found = [
        file
        for file in derivatives.subject_files([table.root], subject, "morph", ".tsv")
        if file.seg == table.seg
        and names.applies_to(derivatives.scan_entities(file.entities), table.entities)
    ]
    return max(found, key=lambda file: len(file.entities)).path if found else None


def read_morph(path: Path, regions: tuple[str, ...]) -> tuple[Floats, tuple[int, ...] | None]:
    """Each region's volume (NaN if it is not listed), and its index if every region has one."""
    table = read_table(path, ("name", "volume-mm3"))
    columns = [column for column in ("volume-mm3", "index") if column in table]
    listed = pd.DataFrame({name: numbers(table, name, path) for name in columns}, table["name"])
    if (listed["volume-mm3"] < 0).any():
        raise BadInputError(path, "lists a negative volume.")
    volumes = listed["volume-mm3"].groupby(level=0).sum(min_count=1).reindex(regions)
    indices = listed.groupby(level=0).first().reindex(index=regions, columns=["index"])["index"]
    return volumes.to_numpy(), None if indices.isna().any() else tuple(map(int, indices))
