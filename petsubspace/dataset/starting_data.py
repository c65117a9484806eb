"""The series or curve tables that a scan starts from, and their frames on one clock."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.curves.curve_files import CurveTable, find_curve_table, has_combined_table
from petsubspace.dataset.curves.curve_tables import read_columns
from petsubspace.dataset.derivatives import Found, prefer
from petsubspace.dataset.images import Grid, check_head_size, read_grid
from petsubspace.dataset.names import IMAGE_EXTENSIONS, PET_SPACES, ScanName
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.sidecar.acquisition import Acquisition, read_acquisition, with_derivative
from petsubspace.dataset.sidecar.joined_runs import join_acquisitions, joined_table_factors
from petsubspace.dataset.text import read_metadata
from petsubspace.errors import (
    BadInputError,
    MissingInputError,
    NoDerivativeError,
    NoResultError,
    NotApplicableError,
    blaming,
)
from petsubspace.kinetics.quality import limits
from petsubspace.settings import Settings


@dataclass(frozen=True, eq=False)
class Source:
    """The series or curve tables of a scan, with what their sidecars say."""

    files: tuple[Found, ...]  # one for each run, or one for all; in order of time
    runs: dict[ScanName, Acquisition]  # each as its own sidecar has it
    acquisition: Acquisition  # of all frames
    factors: Floats | None  # for several runs: brings each stored frame to ``acquisition``
    grid: Grid | None  # of the first series
    tables: tuple[CurveTable, ...]
    inputs: tuple[Path, ...]
    notes: tuple[str, ...]

    @property
    def variant(self) -> dict[str, str]:
        """The entities of the source that its results must carry too."""
        first = self.files[0]
        keys = ("pvc",) if first.space in PET_SPACES else ("space", "cohort", "res", "pvc")
        return {key: first.entities[key] for key in keys if key in first.entities}

    @property
    def curve_inputs(self) -> dict[str, Any]:
        """The arguments by which `import_regions` reads the tables, but for the ``factors``."""
        first = self.tables[0]
        return {
            "seg": first.source.seg,
            "tables": [table.source.path for table in self.tables],
            "runs": list(self.runs.values()) if len(self.tables) > 1 else [self.acquisition],
            "morph": first.morph,
            "references": [path for table in self.tables for path in table.references],
            "reference_morphs": list(first.reference_morphs),
        }


def group_runs(scans: Mapping[ScanName, Path], settings: Settings) -> dict[ScanName, list[Path]]:
    """The scans to analyse, each with the raw file of every run in it."""
    siblings = defaultdict(list)
    for name in sorted(scans):
        siblings[name.without_run].append(name)
    grouped = {}
    for whole, runs in siblings.items():
        one_table = settings.analysis.source == "tacs" and len(runs) > 1
        if settings.analysis.combine_runs or (one_table and has_combined_table(runs, settings)):
            runs.sort(key=lambda run: run.entities.get("run", "").zfill(9))
            grouped[whole] = [scans[run] for run in runs]
        else:
            grouped |= {run: [scans[run]] for run in runs}
    return grouped


def find_source(
    name: ScanName, raws: list[Path], settings: Settings, earlier: Mapping[str, Any]
) -> Source:
    """Find and check the data of a scan whose runs have these raw images or sidecars."""
    files, tables = _data_files(name, raws, settings, earlier)
    grids = [] if tables else [_grid(file, settings, earlier) for file in files]
    counts = [*(table.frames for table in tables), *(frames for _, frames in grids)]
    runs, inputs = {}, [path for table in tables for path in table.files]
    for index, raw in enumerate(raws):
        own = len(files) == len(raws)
        file = files[index if own else 0]
        frames = counts[index] if own else None
        runs[ScanName.of(raw)], sidecars = _acquisition(raw, file, frames, settings)
        inputs += [file.path, *sidecars]
    acquisition, factors = _joined(list(runs.values()), files, counts)
    grid = grids[0][0] if grids else None
    if len({grid.sides_known for grid, _ in grids}) > 1:
        raise BadInputError(files[1].path, "cannot be joined: only some runs tell left from right.")
    notes = (*acquisition.notes, *(note for grid, _ in grids for note in grid.notes))
    ordered = tuple(dict.fromkeys([files[0].path, *inputs]))
    return Source(tuple(files), runs, acquisition, factors, grid, tuple(tables), ordered, notes)


def _data_files(
    name: ScanName, raws: list[Path], settings: Settings, earlier: Mapping[str, Any]
) -> tuple[list[Found], list[CurveTable]]:
    if settings.analysis.source == "raw":
        return [Found(_raw_image(raw, settings, earlier), settings.bids_dir) for raw in raws], []
    each, series = {ScanName.of(raw): raw for raw in raws}, settings.analysis.source == "preproc"
    if len(raws) > 1 and (
        _has_combined_series(name, settings) if series else has_combined_table(list(each), settings)
    ):
        each = {name: raws[0]}
    if series:
        return [_find_preproc(run, raw, settings) for run, raw in each.items()], []
    tables: list[CurveTable] = []
    for run, raw in each.items():
        if (table := find_curve_table(run, settings)) is None:
            raise NoDerivativeError(raw, "has no _tacs.tsv in --derivatives.")
        if tables and set(table.names) != set(tables[0].names):
            raise BadInputError(table.source.path, "has other regions than the first run's table.")
        tables.append(table)
    return [table.source for table in tables], tables


def _has_combined_series(name: ScanName, settings: Settings) -> bool:
    found = derivatives.subject_files(
        settings.derivatives.values(), name.subject, "pet", *IMAGE_EXTENSIONS
    )
    return any(ScanName.of(file.path) == name for file in found)


def _raw_image(raw: Path, settings: Settings, earlier: Mapping[str, Any]) -> Path:
    """The image itself, or the place where it was when the earlier results were made."""
    if raw.suffix != ".json":
        return raw
    for path in (raw.with_suffix(extension) for extension in IMAGE_EXTENSIONS):
        if names.bids_uris([path], settings.datasets).keys() <= earlier.get("Inputs", {}).keys():
            return path
    raise MissingInputError(raw, "has no image beside it. Without one, use --source tacs.")


def _grid(file: Found, settings: Settings, earlier: Mapping[str, Any]) -> tuple[Grid, int | None]:
    """A series' grid and frame count. The corrected series stands in for a raw one that is gone."""
    corrected = earlier.get("Stages", {}).get("motion", {}).get("Outputs", {}).get("series")
    dropped = settings.analysis.source == "raw" and not file.path.exists()
    if dropped and corrected and (settings.output_dir / corrected).exists():
        return read_grid(settings.output_dir / corrected), None
    grid = read_grid(file.path)
    check_head_size(grid, file.path)
    return grid, grid.frames


def _acquisition(
    raw: Path, file: Found, frames: int | None, settings: Settings
) -> tuple[Acquisition, list[Path]]:
    """One run's acquisition and sidecars. Without ``frames`` the sidecar's count is taken."""
    sidecars = names.inherited(raw, settings.bids_dir)
    if not sidecars and frames != 1:
        raise MissingInputError(names.sidecar_of(raw), "is missing. It gives the frame times.")
    metadata, own = read_metadata(sidecars), []
    if settings.analysis.source != "raw":
        own = file.sidecars
        metadata = with_derivative(metadata, read_metadata(own))
    if units.is_kinetic(unit := str(metadata.get("Units"))):
        raise NotApplicableError(
            file.path, f"is a parametric map, in {unit}, and shows no activity."
        )
    return read_acquisition(metadata, frames, (raw, *sidecars)[-1]), [*sidecars, *own]


def _joined(
    runs: list[Acquisition], files: list[Found], counts: list[int | None]
) -> tuple[Acquisition, Floats | None]:
    if len(runs) == 1:
        return runs[0], None
    with blaming(files[-1].path, "cannot serve for the joined runs: "):
        joined, factors = join_acquisitions(runs)
        if len(files) > 1:
            return joined, factors
        if counts[0] != len(joined.timing):
            raise NoResultError(f"it has {counts[0]} frames, and they have {len(factors)} in all.")
        if read_metadata(files[0].sidecars).get("SoftwareName") == "petsubspace":
            return joined, None  # we joined them, on the first run's scale
        if files[0].path.suffix == ".tsv":
            return joined, joined_table_factors(read_columns(files[0].path).values, runs)
        if not np.allclose(factors, 1, rtol=limits.SAME_RUN_SCALE):
            raise NoResultError(
                "they differ in unit or decay correction, and this series may or may not have "
                "been put right. Start from the raw runs, with --combine-runs."
            )
    return joined, None


def _find_preproc(name: ScanName, raw: Path, settings: Settings) -> Found:
    found = derivatives.scan_files(settings.derivatives.values(), name, "pet", *IMAGE_EXTENSIONS)
    found = [file for file in found if file.entities.get("desc") in ("preproc", "hmc", "mc")]
    if not found:
        raise NoDerivativeError(raw, "has no desc-preproc series in --derivatives.")
    spaces = ", ".join(sorted({_space_label(file) for file in found}))
    if wanted := settings.analysis.space:
        parts = set(wanted.split(":"))
        found = [file for file in found if parts <= set(_space_label(file).split(":"))]
        if not found:
            raise BadInputError(raw, f"has no series for --space {wanted}. It has: {spaces}.")
    found = prefer(
        found,
        lambda file: file.space in PET_SPACES,
        lambda file: _space_label(file) == wanted,
        lambda file: "pvc" not in file.entities,
    )
    chosen = derivatives.the_one(found, f"Choose with --space: {spaces}.")
    derivatives.require_own(chosen, name, settings.bids_dir)
    return chosen


def _space_label(file: Found) -> str:
    """A series' space as PETPrep's --output-spaces writes it, such as MNI152NLin6Asym:res-2."""
    space = "petref" if file.space in PET_SPACES else file.space
    details = [f"{key}-{file.entities[key]}" for key in ("cohort", "res") if key in file.entities]
    return ":".join([str(space), *details])
