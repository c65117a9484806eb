"""One scan with everything that its analysis needs, checked before any long work starts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from petsubspace.anatomy.composites import Composites, drawable
from petsubspace.dataset.blood.blood_files import BloodFiles
from petsubspace.dataset.blood.survey import BloodSurvey
from petsubspace.dataset.images import Grid
from petsubspace.dataset.labels.atlas import atlas_names
from petsubspace.dataset.labels.label_files import (
    ForeignSpaceError,
    Labels,
    Mask,
    NoLabelsError,
    find_labels,
    find_mask,
)
from petsubspace.dataset.labels.t1w_files import find_t1w
from petsubspace.dataset.names import ScanName, bids_uris
from petsubspace.dataset.participants import listed_weight
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.sidecar.dose import Dose, read_dose
from petsubspace.dataset.starting_data import Source, find_source
from petsubspace.dataset.user_tables import UserTables, composites_for
from petsubspace.errors import BadInputError, MissingInputError, NoResultError, NotApplicableError
from petsubspace.kinetics.timing import ROUNDING
from petsubspace.settings import ATLAS, Settings


@dataclass(frozen=True, eq=False)
class Scan:
    name: ScanName
    data: Source
    inputs: dict[str, dict[str, Path]]  # "pet", "labels", "mask" and "blood" files by BIDS URI
    notes: tuple[str, ...]  # what was assumed
    omissions: tuple[str, ...]  # which outputs cannot be made, and why
    excluded: tuple[float, ...] = ()  # the starts of the frames that the user left out
    labels: Labels | None = None  # the user's
    with_atlas: bool = False  # whether the built-in atlas stands in for those
    composites: Composites = field(default_factory=dict)
    mask: Mask | None = None
    t1w: Path | None = None  # the one that gives the anatomy
    blood: BloodFiles | None = None
    dose: Dose = field(default_factory=Dose)

    @property
    def acquisition(self) -> Acquisition:
        return self.data.acquisition

    @property
    def grid(self) -> Grid | None:
        return self.data.grid

    @property
    def source(self) -> Path:
        """The first series or curve table that the analysis starts from."""
        return self.data.files[0].path

    @property
    def files(self) -> dict[str, Path]:
        return {uri: path for role in self.inputs.values() for uri, path in role.items()}

    def omitting(self, sentence: str) -> "Scan":
        return replace(self, omissions=(*self.omissions, sentence))

    def using(self, role: str, paths: Iterable[Path], settings: Settings) -> "Scan":
        return replace(self, inputs=self.inputs | {role: bids_uris(paths, settings.datasets)})


def prepare_scan(
    name: ScanName,
    runs: list[Path],
    settings: Settings,
    tables: UserTables | None = None,
    earlier: Mapping[str, Any] | None = None,
    survey: BloodSurvey | None = None,
) -> Scan:
    """Read and check all but the voxels and the scan's own blood.

    Args:
        name: The scan's entities, without ``run`` if its runs are combined.
        runs: The raw image of each run, or else its sidecar.
        settings: The datasets and options.
        tables: What the files that options name hold.
        earlier: The scan's record, by which finished stages stand in for dropped inputs.
        survey: Of the dataset's blood, if other scans are to share it.
    """
    if name.entities.get("rec", "").lower().startswith("nac"):
        raise NotApplicableError(
            runs[0], "is not attenuation corrected, so it is not quantitative."
        )
    tables, earlier = tables or UserTables(), earlier or {}
    data = find_source(name, runs, settings, earlier)
    scan = Scan(name, data, {}, data.notes, ())
    if fault := data.acquisition.fault:
        scan = scan.omitting(f"No absolute values: {fault}")
    scan = _with_excluded(scan.using("pet", data.inputs, settings), tables, settings)
    if data.grid:
        scan = _with_mask(_with_labels(scan, data.grid, settings, earlier), data.grid, settings)
        scan = _with_t1w(scan, data.grid, settings, earlier)
    scan = _with_composites(scan, tables, settings)
    survey = survey or BloodSurvey(settings, tables.samples)
    return _with_dose(_with_blood(scan, survey, earlier), settings)


def _was_dropped(error: BadInputError, settings: Settings, earlier: Mapping[str, Any]) -> bool:
    """Whether the file that is missing served the earlier results, which must then stay."""
    missing = [Path(error.path)] if isinstance(error, MissingInputError) else []
    return any(map(earlier.get("Inputs", {}).get, bids_uris(missing, settings.datasets)))


def _with_excluded(scan: Scan, tables: UserTables, settings: Settings) -> Scan:
    """A row for one run is on that run's own clock, and one for the scan on the scan's."""
    starts = scan.acquisition.frame_columns(scan.acquisition.timing)["frame_start"]
    clocks, first = [(tables.frames.of(scan.name), starts, 0)], 0
    for name, run in scan.data.runs.items():
        own = tables.frames.of(name, besides=scan.name)
        clocks.append((own, run.frame_columns(run.timing)["frame_start"], first))
        first += len(run.timing)
    excluded = set()
    for moments, clock, first in clocks:
        for moment in moments:
            nearest = int(abs(clock - moment).argmin())
            if abs(clock[nearest] - moment) > ROUNDING:
                raise BadInputError(
                    str(settings.analysis.exclude_frames),
                    f"no frame of {scan.name} starts at {moment:g} s. The nearest starts at "
                    f"{clock[nearest]:g} s.",
                )
            excluded.add(float(starts[first + nearest]))
    return replace(scan, excluded=tuple(sorted(excluded)))


def _with_labels(scan: Scan, grid: Grid, settings: Settings, earlier: Mapping[str, Any]) -> Scan:
    if not settings.derivatives or settings.analysis.seg == ATLAS:
        return replace(scan, with_atlas=True)
    try:
        labels = find_labels(scan.name, scan.data.files[0], grid, settings)
    except NoLabelsError as error:
        if settings.analysis.seg:
            raise
        note = f"The built-in atlas gives the regions. {error.brief}"
        if isinstance(error, ForeignSpaceError):
            return replace(scan.omitting(f"Your labels were not used. {note}"), with_atlas=True)
        return replace(scan, with_atlas=True, notes=(*scan.notes, note))
    except MissingInputError as error:
        if _was_dropped(error, settings, earlier):
            raise
        return scan.omitting(f"No regional results. {error.brief}")
    scan = replace(scan, labels=labels, notes=scan.notes + labels.notes)
    return scan.using("labels", labels.files, settings)


def _with_mask(scan: Scan, grid: Grid, settings: Settings) -> Scan:
    if settings.analysis.brain_mask == "pet":
        return scan
    if (mask := find_mask(scan.name, scan.data.files[0], grid, settings)) is None:
        raise MissingInputError(scan.source, "has no desc-brain_mask in --derivatives.")
    scan = replace(scan, mask=mask, notes=scan.notes + mask.notes)
    return scan.using("mask", mask.files, settings)


def _with_t1w(scan: Scan, grid: Grid, settings: Settings, earlier: Mapping[str, Any]) -> Scan:
    try:
        t1w, notes = find_t1w(scan.name, scan.data.files[0], grid, scan.labels, settings)
    except BadInputError as error:
        if settings.analysis.anatomy == "t1w" or _was_dropped(error, settings, earlier):
            raise
        return scan.omitting(f"No anatomy from a T1w, so the PET alone gives it. {error.brief}")
    scan = replace(scan, t1w=t1w, notes=scan.notes + notes)
    return scan.using("t1w", [t1w], settings) if t1w else scan


def _with_composites(scan: Scan, tables: UserTables, settings: Settings) -> Scan:
    where: Path | str
    if scan.data.tables:
        known, where = scan.data.tables[0].names, scan.source
    elif scan.labels:
        known, where = tuple(scan.labels.regions.values()), scan.labels.table
        named = (settings.analysis.ref_region, settings.analysis.k2prime_regions)
        known += drawable(known, set().union(*named, *tables.composites.values()))
    elif scan.with_atlas and scan.grid:
        known, where = tuple(atlas_names(scan.grid.sides_known).values()), "The built-in atlas"
        known += drawable(known)
    else:
        return scan
    composites = composites_for(known, tables.composites, settings.analysis, where)
    return replace(scan, composites=composites)


def _with_blood(scan: Scan, survey: BloodSurvey, earlier: Mapping[str, Any]) -> Scan:
    settings, analysis = survey.settings, survey.settings.analysis
    try:
        blood = survey.find(scan.name, scan.acquisition)
    except BadInputError as error:
        if analysis.motion_needs_blood or _was_dropped(error, settings, earlier):
            raise
        return scan.omitting(f"No blood-based results. {error.brief}")
    if blood.tables:
        return replace(scan, blood=blood).using("blood", blood.files, settings)
    if analysis.motion_needs_blood:
        raise MissingInputError(scan.source, "has no blood, which --hmc-method spectral needs.")
    if analysis.calibrate == "samples":
        return scan.omitting("No calibrated V_T. The scan has no _blood.tsv with plasma samples.")
    return scan


def _with_dose(scan: Scan, settings: Settings) -> Scan:
    try:
        dose = read_dose(scan.acquisition, listed_weight(scan.name, settings.bids_dir))
    except NoResultError as error:
        dose = Dose().refused(f"{error} Correct it in sessions.tsv or participants.tsv.")
    except BadInputError as error:  # the sidecar may do without a table that cannot be read
        dose = read_dose(scan.acquisition)
        dose = dose if dose.kilograms or dose.per_weight else dose.refused(error.brief)
    return replace(scan, dose=dose)
