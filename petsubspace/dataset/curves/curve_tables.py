"""A derivative's regional curves: choosing their table, and reading it with its volumes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import Parcellation, is_brain
from petsubspace.arrays import Floats
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.derivatives import Found, prefer
from petsubspace.dataset.files import numbers, parse_numbers, read_sidecar, read_table
from petsubspace.dataset.names import TIME_COLUMNS, ScanName
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError, Finding
from petsubspace.kinetics.timing import ROUNDING
from petsubspace.settings import Settings

# Columns that some tools add, which describe the frames and are no region's curve.
_ABOUT_FRAMES = re.compile(
    r"(frame|mid|start|end|dur|duration|times?|weights?|index|number|reference(?=.time)|[\W_])+",
    re.IGNORECASE,
)
_VOLUME = "volume-mm3"
_WRITTEN_NUMBER = re.compile(r"[-+\u2212]?[\d.,' ]*\d[\d.,' ]*([eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Columns:
    """A curve table as it is stored, in order of time."""

    start: Floats
    end: Floats
    names: tuple[str, ...]
    values: Floats  # (regions, frames)
    remarks: tuple[str, ...]  # the columns that hold text


def read_curve_table(
    table: Path,
    acquisition: Acquisition,
    morph: Path | None = None,
    references: Sequence[Path] = (),
    reference_morphs: Sequence[Path] = (),
) -> Regions:
    """The curves of a ``_tacs.tsv``, whose frames must be the acquisition's.

    Args:
        table: The table of curves.
        acquisition: Describes the values as they are stored.
        morph: The table of the regions' volumes.
        references: PETPrep's tables of one curve, each named by its ``label`` or ``ref`` entity.
        reference_morphs: The tables of their volumes, named likewise.
    """
    columns = read_columns(table)
    findings = _match_frames(columns, acquisition, table)
    for name in columns.remarks:
        sentence = f"The column {name!r} of {table.name} holds text, and was left out."
        findings.append(Finding("withheld", "regions", sentence))
    volumes, indices = _read_morph(morph, columns.names)
    if 0 < (unlisted := np.isnan(volumes).sum()) < len(volumes):
        sentence = f"{unlisted} region(s) have no volume, and no weight in the estimate."
        findings.append(Finding("assumed", "regions", sentence))

    added = tuple(map(reference_name, references))
    sizes = {reference_name(path): _total_volume(path) for path in reference_morphs}
    if len(added) > 1 and (unsized := [name for name in added if name not in sizes]):
        raise BadInputError(
            references[added.index(unsized[0])],
            "has no _morph.tsv, so it cannot be averaged with the other reference regions by "
            "volume. Add that table, or name one reference region.",
        )
    volumes = np.r_[volumes, [sizes.get(name, np.nan) for name in added]]
    curves = np.vstack([columns.values, *(_only_curve(path, columns) for path in references)])
    curves *= acquisition.decay_factors
    acquisition.zero_empty_start(curves)
    entities = names.entities(table)
    parcellation = Parcellation(
        entities.get("seg", entities.get("desc", "regions")),
        (*columns.names, *added),
        (*indices, *range(max(indices) + 1, max(indices) + 1 + len(added))),
        None if np.isnan(volumes).all() else volumes,
        repeated=(*added, *(read_sidecar(table).get("Overlapping") or ())),
    )
    return Regions(parcellation, curves, findings)


def read_regions(table: Path, acquisition: Acquisition) -> Regions:
    """A stage's table of curves, with the volumes and the sidecar that stand beside it."""
    morph = table.with_name(f"{table.name.rpartition('_')[0]}_morph.tsv")
    sidecar = read_sidecar(table)
    # The acquisition may describe the series, which another tool left uncorrected.
    if sidecar.get("ImageDecayCorrected"):
        acquisition = replace(acquisition, decay_corrected=True)
    regions = read_curve_table(table, acquisition, morph if morph.exists() else None)
    cut = sidecar.get("CutComposites", {})
    return replace(regions, cut_composites={name: np.array(cut[name], float) for name in cut})


def import_regions(
    seg: str,
    tables: Sequence[Path],
    runs: Sequence[Acquisition],
    factors: Sequence[float] | Floats | None,
    morph: Path | None,
    references: Sequence[Path],
    reference_morphs: Sequence[Path],
) -> Regions:
    """Another tool's table as one set of regions.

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
    first, curves = read[0].parcellation, read[0].curves
    if factors is not None:
        stored = [
            table.curves[list(map(table.parcellation.names.index, first.names))] / run.decay_factors
            for table, run in zip(read, runs, strict=True)
        ]
        curves = np.hstack(stored) * factors
    return Regions(replace(first, seg=seg), curves, [f for table in read for f in table.findings])


def reference_name(path: Path) -> str:
    """The reference region that one of PETPrep's tables is about; empty for any other table."""
    found = names.entities(path)
    return found.get("label", found.get("ref", ""))


def read_columns(path: Path) -> Columns:
    table = read_table(path, TIME_COLUMNS)
    table.columns = table.columns.str.normalize("NFC")
    if table.columns.has_duplicates:
        raise BadInputError(path, "has two columns whose names differ only in their encoding.")
    if table.empty:
        raise BadInputError(path, "has no rows.")
    if "" in table:
        raise BadInputError(path, "has a column without a name. Name it, or remove it.")
    times = numbers(table, TIME_COLUMNS, path)
    table = table[[name for name in table if not _is_about_frames(name, table, times)]]
    values, text = parse_numbers(table)
    # Text among numbers is a slip to be named, and so are numbers with a decimal comma.
    wordy = text.sum(0) > np.isfinite(values).sum(0)
    for column in np.flatnonzero(wordy):
        wordy[column] = not all(map(_WRITTEN_NUMBER.fullmatch, table.iloc[text[:, column], column]))
    if text[:, ~wordy].any():
        numbers(table, table.columns[~wordy], path)
    if wordy.all():
        raise BadInputError(path, "has no column with a region's curve.")
    # Rows without times cannot be sorted, and are taken to stand where they belong.
    order = slice(None) if np.isnan(times).any() else np.argsort(times[:, 0], kind="stable")
    start, end = times[order].T
    curves = values[order][:, ~wordy].T
    return Columns(start, end, tuple(table.columns[~wordy]), curves, tuple(table.columns[wordy]))


def _is_about_frames(name: str, table: pd.DataFrame, times: Floats) -> bool:
    if name.lower() != "mid":
        return bool(_ABOUT_FRAMES.fullmatch(name))
    # The middle of each frame, in any unit and on any clock, or else the midbrain.
    pairs = np.c_[parse_numbers(table[[name]])[0], times.mean(1)]
    values, middles = pairs[np.isfinite(pairs).all(1)].T
    return len(values) < 3 or (np.ptp(values) > 0 and np.corrcoef(values, middles)[0, 1] > 0.9999)


def _match_frames(columns: Columns, acquisition: Acquisition, path: Path) -> list[Finding]:
    timing = acquisition.timing
    if len(columns.start) != len(timing):
        raise BadInputError(
            path, f"has {len(columns.start)} frames, and the PET sidecar has {len(timing)}."
        )
    if not acquisition.timed:
        return []
    untimed = np.isnan(columns.end - columns.start) & np.isnan(columns.values).all(0)
    if not (untimed | (np.abs(columns.end - columns.start - timing.duration) <= ROUNDING)).all():
        raise BadInputError(
            path, "has other frame durations than the PET sidecar. Both must be in seconds."
        )
    if (np.abs(columns.start - timing.start - acquisition.injection) > ROUNDING).any():
        sentence = f"{path.name} has other frame starts; the sidecar's were used."
        return [Finding("assumed", "scan", sentence)]
    return []


def _only_curve(path: Path, beside: Columns) -> Floats:
    own = read_columns(path)
    if len(own.names) != 1 or not np.array_equal(own.start, beside.start, equal_nan=True):
        raise BadInputError(path, "must hold one curve, on the frames of the scan's other table.")
    return own.values[0]


def _total_volume(path: Path) -> float:
    total = np.nansum(numbers(read_table(path, (_VOLUME,)), _VOLUME, path))
    if total <= 0:
        raise BadInputError(path, "must give a positive volume.")
    return float(total)


def _read_morph(path: Path | None, regions: tuple[str, ...]) -> tuple[Floats, tuple[int, ...]]:
    """Each region's volume (NaN if it has none), and its index: the table's if it has them all."""
    in_order = tuple(range(1, len(regions) + 1))
    if path is None:
        return np.full(len(regions), np.nan), in_order
    table = read_table(path, ("name", _VOLUME))
    columns = [column for column in (_VOLUME, "index") if column in table]
    titles = table["name"].str.normalize("NFC")
    listed = pd.DataFrame(numbers(table, columns, path), titles, columns).groupby(level=0)
    volumes = listed[_VOLUME].sum(min_count=1)
    if volumes.notna().any():
        brain = volumes.reindex(list(filter(is_brain, regions)))
        if (volumes < 0).any() or not (brain > 0).any():
            raise BadInputError(path, "must give positive volumes, under the curve table's names.")
    indices = listed.first().reindex(index=regions, columns=["index"])["index"]
    known = not indices.isna().any()
    return volumes.reindex(regions).to_numpy(), tuple(map(int, indices)) if known else in_order


@dataclass(frozen=True)
class CurveTable:
    source: Found
    frames: int
    names: tuple[str, ...]  # of the regions, those of the references last
    morph: Path | None
    references: tuple[Path, ...]  # PETPrep's tables of one reference region each
    reference_morphs: tuple[Path, ...]

    @property
    def files(self) -> list[Path]:
        tables = [self.source.path, self.morph, *self.references, *self.reference_morphs]
        return [path for path in tables if path]


def find_curve_table(scan: ScanName, settings: Settings) -> CurveTable | None:
    """The table that the options ask for, or None if the derivatives have none for the scan."""
    found, analysis = _tables(scan, settings), settings.analysis
    if not found:
        return None
    whole = prefer(found, lambda file: not reference_name(file.path))
    chosen = derivatives.with_seg(whole, analysis.seg)
    source = derivatives.the_one_seg(prefer(chosen, lambda file: _correction(file) == "nopvc"))
    derivatives.require_own(source, scan, settings.bids_dir)
    columns = read_columns(source.path)
    if not any(map(is_brain, columns.names)):
        raise BadInputError(source.path, "has no column for a brain region.")
    if not (columns.values > 0).any():
        raise BadInputError(source.path, "holds no signal: no value is above zero.")
    references = {}
    for name in analysis.ref_region:
        named = [file for file in found if reference_name(file.path) == name]
        alike = [file for file in named if _correction(file) == _correction(source)]
        if alike and name not in columns.names:
            nearest = prefer(alike, lambda f: f.root == source.root, lambda f: f.seg == source.seg)
            references[name] = derivatives.the_one(nearest)
    return CurveTable(
        source,
        len(columns.start),
        (*columns.names, *references),
        _find_morph(source),
        tuple(file.path for file in references.values()),
        tuple(filter(None, map(_find_morph, references.values()))),
    )


def has_combined_table(runs: Sequence[ScanName], settings: Settings) -> bool:
    """Whether these runs have no tables of their own, but one without a run, as from PETPrep."""
    found = [file for run in runs for file in _tables(run, settings)]
    return bool(found) and not any("run" in file.entities for file in found)


def _tables(scan: ScanName, settings: Settings) -> list[Found]:
    return derivatives.scan_files(settings.derivatives.values(), scan, "tacs", ".tsv")


def _correction(file: Found) -> str:
    return file.entities.get("pvc", "nopvc")


def _find_morph(table: Found) -> Path | None:
    """The volumes that go with a curve table: beside it, or with the subject's anatomy."""
    scan, reference = ScanName.of(table.path), reference_name(table.path)
    found = [
        file
        for file in derivatives.subject_files([table.root], scan.subject, "morph", ".tsv")
        if reference_name(file.path) == reference
        and (reference or file.seg == table.seg)
        and file.entities.get("hemi") == table.entities.get("hemi")
    ]
    found = prefer(
        found,
        lambda file: file.serves(scan),
        lambda file: file.entities.get("ses") == table.entities.get("ses"),
    )
    return found[0].path if found else None
