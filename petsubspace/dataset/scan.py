"""One scan with everything that its analysis needs, checked before any long work starts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from petsubspace.anatomy.composites import Composites, drawable
from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import BloodFiles, find_blood
from petsubspace.dataset.discovery import discover
from petsubspace.dataset.images import Grid
from petsubspace.dataset.labels import label_files
from petsubspace.dataset.labels.atlas import atlas_names
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.participants import listed_weight
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.sidecar.dose import Dose, read_dose
from petsubspace.dataset.starting_data import Source, find_source, group_runs
from petsubspace.dataset.user_tables import UserTables, composites_for, read_user_tables
from petsubspace.dataset.writing.input_state import located_inputs, lost_inputs
from petsubspace.errors import (
    BadInputError,
    Finding,
    MissingInputError,
    NoResultError,
    NotApplicableError,
    NothingMatchedError,
)
from petsubspace.kinetics.timing import ROUNDING
from petsubspace.settings import ATLAS, Analysis, Selection, Settings

_CHOOSING_INPUTS = ("source", "space", "seg", "brain_mask", "anatomy")


@dataclass(eq=False)
class Scan:
    """A scan's files, and what their headers and sidecars say.

    Attributes:
        data: The series or curve tables that the analysis starts from.
        inputs: Its files by BIDS URI, in the roles "pet", "t1w", "labels", "mask" and "blood".
        findings: What was assumed, and which results cannot be made.
        excluded: The starts of the frames that the user left out, in seconds from TimeZero.
        labels: The user's.
        with_atlas: Whether the built-in atlas stands in for those.
        mask: The user's.
        t1w: Those that may give the anatomy, in the order in which they are tried.
    """

    name: ScanName
    data: Source
    inputs: dict[str, dict[str, Path]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    excluded: tuple[float, ...] = ()
    labels: label_files.Labels | None = None
    with_atlas: bool = False
    composites: Composites = field(default_factory=dict)
    mask: label_files.Mask | None = None
    t1w: list[Path] = field(default_factory=list)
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

    def use(
        self, role: str, paths: Iterable[Path], settings: Settings, notes: Iterable[str] = ()
    ) -> None:
        """Record the files of a role, and what was assumed in choosing them."""
        self.inputs[role] = names.bids_uris(paths, settings.datasets)
        self.findings += [Finding("assumed", "scan", note) for note in notes]


def find_scan(
    bids_dir: str | PathLike[str],
    scan: str,
    derivatives: Sequence[str | PathLike[str]],
    analysis: Analysis,
) -> Scan:
    """One scan by its name, checked as the command would with these options."""
    name, root = ScanName(scan), Path(bids_dir).resolve()
    settings = Settings(
        root,
        root,
        derivatives={str(n): Path(path).resolve() for n, path in enumerate(derivatives)},
        selection=Selection({"subject": (name.subject.removeprefix("sub-"),)}),
        analysis=replace(analysis, combine_runs="run" not in name.entities),
    )
    scans = group_runs(discover(root, settings.selection).scans, settings)
    if name not in scans:
        raise NothingMatchedError(f"{root} has no {name}. It has {', '.join(map(str, scans))}.")
    return prepare_scan(name, scans[name], settings, read_user_tables(settings), {})


def prepare_scan(
    name: ScanName,
    runs: list[Path],
    settings: Settings,
    tables: UserTables,
    earlier: Mapping[str, Any],
) -> Scan:
    """Find and check a scan's files, but for its voxels and its blood's values.

    An input that served the earlier results and is lost never gives way to a lesser one. It keeps
    its place, so that finished stages can stand in for it, or else the scan is refused.

    Args:
        name: The scan's entities, without ``run`` if its runs are combined.
        runs: The raw image of each run, or else its sidecar.
        settings: The datasets and options.
        tables: What the files that options name hold.
        earlier: The scan's record, which is empty if it has none.
    """
    if name.entities.get("rec", "").lower().startswith("nac"):
        raise NotApplicableError(
            runs[0], "is not attenuation corrected, so it is not quantitative."
        )
    lost = lost_inputs(earlier, settings)
    scan = Scan(name, find_source(name, runs, settings, earlier))
    scan.use("pet", scan.data.inputs, settings, scan.data.notes)
    if fault := scan.acquisition.fault:
        scan.findings.append(Finding("withheld", "scan", f"No absolute values: {fault}"))
    scan.excluded = _excluded_frames(scan, tables, settings)
    if scan.grid:
        _add_labels(scan, scan.grid, settings)
        if settings.analysis.brain_mask == "derivatives":
            scan.mask = label_files.find_mask(name, scan.data.files[0], scan.grid, settings)
            scan.use("mask", scan.mask.files, settings, scan.mask.notes)
        _add_t1w(scan, scan.grid, settings, lost, earlier)
    _add_blood(scan, tables, settings)
    _require_no_loss(scan, lost, settings, earlier)
    scan.composites = _composites(scan, tables, settings.analysis)
    scan.dose = _dose(scan, settings)
    return scan


def _excluded_frames(scan: Scan, tables: UserTables, settings: Settings) -> tuple[float, ...]:
    """A row for one run is on that run's own clock, and one for the scan on the scan's."""
    excluded = set()
    for moment, _, offset in tables.frames.of(scan.name, scan.data.offsets):
        starts = scan.acquisition.starts - offset
        nearest = float(starts[abs(starts - moment).argmin()])
        if abs(nearest - moment) > ROUNDING:
            cause = f"no frame of {scan.name} starts at {moment:g} s."
            mend = f"The nearest starts at {nearest:g} s."
            raise BadInputError(str(settings.analysis.exclude_frames), cause, mend)
        excluded.add(nearest + offset)
    return tuple(sorted(excluded))


def _add_labels(scan: Scan, grid: Grid, settings: Settings) -> None:
    if not settings.derivatives or settings.analysis.seg == ATLAS:
        scan.with_atlas = True
        return
    try:
        labels = label_files.find_labels(scan.name, scan.data.files[0], grid, settings)
        scan.labels = labels
        scan.use("labels", [*labels.files, labels.table], settings, labels.notes)
    except label_files.NoLabelsError as error:
        if settings.analysis.seg:
            raise
        scan.with_atlas, note = True, "The built-in atlas gives the regions."
        if isinstance(error, label_files.ForeignSpaceError):
            finding = Finding.from_error("regions", f"Your labels were not used. {note}", error)
        else:
            finding = Finding("assumed", "regions", f"{note} {error.brief}")
        scan.findings.append(finding)
    except MissingInputError as error:
        scan.findings.append(Finding.from_error("regions", "No regional results.", error))


def _add_t1w(
    scan: Scan, grid: Grid, settings: Settings, lost: list[Path], earlier: Mapping[str, Any]
) -> None:
    anatomy = settings.analysis.anatomy
    # A series in a standard space no longer has the shape of the person's head.
    if anatomy == "pet" or label_files.series_space(scan.data.files[0]) not in (None, "T1w"):
        return
    scan.t1w, faults = label_files.find_t1w(scan.name, grid, settings)
    had, gone = located_inputs(earlier, settings.datasets), list(filter(label_files.is_t1w, lost))
    if scan.labels and scan.labels.anchor and label_files.is_t1w(scan.labels.anchor):
        scan.t1w, faults = [scan.labels.anchor], []
    elif gone and set(scan.t1w) <= set(had.values()):
        scan.t1w, faults = [had[uri] for uri in earlier.get("T1w", ())] or gone, []
    if scan.t1w:
        scan.use("t1w", scan.t1w, settings, [f"Passed over {fault.brief}" for fault in faults])
    elif anatomy == "t1w":
        none = MissingInputError(scan.source, "has no T1w, which --anatomy t1w needs.")
        raise faults[0] if faults else none
    else:
        what = "No anatomy from a T1w, so the PET alone gives it."
        scan.findings += [Finding.from_error("anatomy", what, fault) for fault in faults]


def _require_no_loss(
    scan: Scan, lost: list[Path], settings: Settings, earlier: Mapping[str, Any]
) -> None:
    """Refuse to go without a lost input, unless an option or a new file of its kind asks that."""
    options = earlier.get("Settings", {})
    if any(options.get(name) != getattr(settings.analysis, name) for name in _CHOOSING_INPUTS):
        return
    new = {names.suffix(path) for uri, path in scan.files.items() if uri not in earlier["Inputs"]}
    for path in lost:
        if path not in scan.files.values() and names.suffix(path) not in new:
            mend = (
                f"Put it back, or remove {scan.name.subject} from there to start anew without it."
            )
            cause = "is gone, and the results in the output folder rest on it."
            raise MissingInputError(path, cause, mend)


def _composites(scan: Scan, tables: UserTables, analysis: Analysis) -> Composites:
    where: Path | str
    if scan.data.tables:
        known, where = scan.data.tables[0].names, scan.source
    elif scan.labels:
        known, where = tuple(scan.labels.regions.values()), scan.labels.table
        named = (analysis.ref_region, analysis.k2prime_regions, *tables.composites.values())
        known += drawable(known, set().union(*named))
    elif scan.with_atlas and scan.grid:
        known, where = tuple(atlas_names(scan.grid.sides_known).values()), "The built-in atlas"
        known += drawable(known)
    else:
        return {}
    return composites_for(known, tables.composites, analysis, where)


def _add_blood(scan: Scan, tables: UserTables, settings: Settings) -> None:
    analysis = settings.analysis
    try:
        blood = find_blood(scan.name, settings, scan.data.offsets, tables.samples)
    except BadInputError as error:
        if analysis.motion_needs_blood:
            raise
        scan.findings.append(Finding.from_error("blood", "No blood-based results.", error))
        return
    if blood.tables:
        scan.blood = blood
        scan.use("blood", blood.files, settings)
    elif analysis.motion_needs_blood:
        raise MissingInputError(scan.source, "has no blood, which --hmc-method spectral needs.")
    elif analysis.calibrate == "samples":
        sentence = "No calibrated V_T. The scan has no _blood.tsv with plasma samples."
        scan.findings.append(Finding("withheld", "estimate", sentence))


def _dose(scan: Scan, settings: Settings) -> Dose:
    try:
        return read_dose(scan.acquisition, listed_weight(scan.name, settings.bids_dir))
    except NoResultError as error:
        return Dose().refused(f"{error} Correct it in sessions.tsv or participants.tsv.")
    except BadInputError as error:  # the sidecar may do without a table that cannot be read
        dose = read_dose(scan.acquisition)
        return dose if dose.kilograms or dose.per_weight else dose.refused(error.brief)
