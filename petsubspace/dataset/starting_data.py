"""The series or curve tables that a scan starts from, and their frames on one clock."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.curves.curve_tables import (
    CurveTable,
    find_curve_table,
    has_combined_table,
    read_columns,
)
from petsubspace.dataset.derivatives import Found, prefer
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.images import Grid, read_grid, read_head_grid
from petsubspace.dataset.names import IMAGE_EXTENSIONS, PET_SPACES, ScanName
from petsubspace.dataset.sidecar import joined_runs, units
from petsubspace.dataset.sidecar.acquisition import Acquisition, read_acquisition, with_derivative
from petsubspace.dataset.writing.input_state import located_inputs, stage_output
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

    files: list[Found]  # one for each run, or one for all; in order of time
    runs: dict[ScanName, Acquisition]  # each as its own sidecar has it
    acquisition: Acquisition  # of all frames
    factors: Floats | None  # for several runs: brings each stored frame to ``acquisition``
    grid: Grid | None  # of the first series
    tables: list[CurveTable]
    inputs: list[Path]
    notes: list[str]

    @property
    def offsets(self) -> dict[ScanName, float]:
        """Each run's TimeZero, in seconds after the first run's."""
        offsets = joined_runs.clock_offsets(list(self.runs.values()))
        return dict(zip(self.runs, offsets, strict=True))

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
    owners = {ScanName.of(raw): raw for raw in raws}
    is_joined = len(raws) > 1 and _has_joined_file(name, list(owners), settings)
    if is_joined:
        owners = {name: raws[0]}
    if settings.analysis.source == "tacs":
        tables = _find_tables(owners, settings)
        files = [table.source for table in tables]
    elif settings.analysis.source == "preproc":
        tables, files = [], [_find_preproc(owner, raw, settings) for owner, raw in owners.items()]
    else:
        tables, files = [], [_find_raw(raw, settings, earlier) for raw in raws]
    grids = [] if tables else [_grid(file, settings, earlier) for file in files]
    counts = [each.frames for each in tables or grids]
    runs, inputs = {}, [files[0].path, *(path for table in tables for path in table.files)]
    for index, raw in enumerate(raws):
        file = files[0 if is_joined else index]
        frames = counts[index] if file.path.exists() and not is_joined else None
        runs[ScanName.of(raw)], sidecars = _acquisition(raw, file, frames, settings)
        inputs += [file.path, *sidecars]
    acquisition, factors = _joined(list(runs.values()), files, counts[0])
    if len({grid.sides_known for grid in grids}) > 1:
        raise BadInputError(files[1].path, "cannot be joined: only some runs tell left from right.")
    notes = [*acquisition.notes, *(note for grid in grids for note in grid.notes)]
    grid = grids[0] if grids else None
    return Source(files, runs, acquisition, factors, grid, tables, inputs, notes)


def _has_joined_file(name: ScanName, runs: list[ScanName], settings: Settings) -> bool:
    """Whether one series or table of the derivatives holds all the runs."""
    if settings.analysis.source == "preproc":
        found = derivatives.subject_files(settings.derivatives.values(), name.subject, "pet")
        return any(ScanName.of(file.path) == name for file in found)
    return settings.analysis.source == "tacs" and has_combined_table(runs, settings)


def _find_tables(owners: Mapping[ScanName, Path], settings: Settings) -> list[CurveTable]:
    tables: list[CurveTable] = []
    for owner, raw in owners.items():
        if (table := find_curve_table(owner, settings)) is None:
            raise NoDerivativeError(raw, "has no _tacs.tsv in --derivatives.")
        if tables and set(table.names) != set(tables[0].names):
            raise BadInputError(table.source.path, "has other regions than the first run's table.")
        tables.append(table)
    return tables


def _find_raw(raw: Path, settings: Settings, earlier: Mapping[str, Any]) -> Found:
    """The image itself, or the place where it was when the earlier results were made."""
    if raw.suffix != ".json":
        return Found(raw, settings.bids_dir)
    for path in map(raw.with_suffix, IMAGE_EXTENSIONS):
        if path in located_inputs(earlier, settings.datasets).values():
            return Found(path, settings.bids_dir)
    raise MissingInputError(raw, "has no image beside it. Without one, use --source tacs.")


def _grid(file: Found, settings: Settings, earlier: Mapping[str, Any]) -> Grid:
    """A series' grid. The corrected series stands in for a raw one that is gone."""
    corrected = stage_output(earlier, "motion", "series", settings.output_dir)
    dropped = settings.analysis.source == "raw" and not file.path.exists()
    if dropped and corrected and corrected.exists():
        return read_grid(corrected)
    return read_head_grid(file.path)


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
    runs: list[Acquisition], files: list[Found], frames: int
) -> tuple[Acquisition, Floats | None]:
    """The runs as one, and any factors for their stored frames. The first file has ``frames``."""
    if len(runs) == 1:
        return runs[0], None
    with blaming(files[-1].path, "cannot serve for the joined runs: "):
        joined, factors = joined_runs.join_acquisitions(runs)
        if len(files) > 1:
            return joined, factors
        if frames != len(joined.timing):
            raise NoResultError(f"it has {frames} frames, and they have {len(factors)} in all.")
        if read_metadata(files[0].sidecars).get("SoftwareName") == "petsubspace":
            return joined, None  # we joined them, on the first run's scale
        if files[0].path.suffix == ".tsv":
            curves = read_columns(files[0].path).values
            return joined, joined_runs.joined_table_factors(curves, runs)
        if not np.allclose(factors, 1, rtol=limits.SAME_RUN_SCALE):
            raise NoResultError(
                "they differ in unit or decay correction, and this series may or may not have "
                "been put right. Start from the raw runs, with --combine-runs."
            )
    return joined, None


def _find_preproc(name: ScanName, raw: Path, settings: Settings) -> Found:
    found = derivatives.scan_files(settings.derivatives.values(), name, "pet")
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
