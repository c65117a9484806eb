"""Choosing a scan's curve table among those of the derivatives, with the files that go with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from petsubspace.anatomy.parcellation import is_brain
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.curves.curve_tables import read_columns, reference_name
from petsubspace.dataset.derivatives import Found, prefer
from petsubspace.dataset.names import ScanName
from petsubspace.errors import BadInputError
from petsubspace.settings import Settings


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
    subject, reference = ScanName.of(table.path).subject, reference_name(table.path)
    found = [
        file
        for file in derivatives.subject_files([table.root], subject, "morph", ".tsv")
        if reference_name(file.path) == reference
        and (reference or file.seg == table.seg)
        and file.entities.get("hemi") == table.entities.get("hemi")
    ]
    found = prefer(
        found,
        lambda file: names.applies_to(derivatives.scan_entities(file.entities), table.entities),
        lambda file: file.entities.get("ses") == table.entities.get("ses"),
    )
    return found[0].path if found else None
