"""Finding a scan's T1w, labels and mask, and their way to the PET's space."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.arrays import Floats
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.derivatives import Found, prefer
from petsubspace.dataset.discovery import accepts
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.images import Grid, read_grid, read_head_grid, read_volume
from petsubspace.dataset.labels.label_images import read_label_names
from petsubspace.dataset.names import ANATOMY_ENTITIES, PET_SPACES, T1W_SPACES, ScanName
from petsubspace.dataset.participants import read_keyed_table
from petsubspace.errors import BadInputError, MissingInputError
from petsubspace.imaging.smoothing import smooth
from petsubspace.kinetics.quality import limits
from petsubspace.settings import TEMPLATE, Settings

_T1W_SUFFIXES = ("T1w", "UNIT1")  # the second is MP2RAGE's


class NoLabelsError(MissingInputError):
    """Not a fault, unless an option needs regions."""


class ForeignSpaceError(NoLabelsError):
    """The labels lie in a template to which there is no warp."""


@dataclass(frozen=True)
class Mask:
    """An image of a derivative that is to be put on the PET's grid."""

    image: Path
    # The image in its space that petref is registered to; None if that is not needed.
    anchor: Path | None
    notes: tuple[str, ...]

    @property
    def files(self) -> list[Path]:
        return [self.image, *filter(None, [self.anchor])]


@dataclass(frozen=True)
class Labels(Mask):
    """A segmentation, with the table that names its regions."""

    seg: str
    table: Path
    regions: dict[int, str]
    in_template: bool  # and the series is not, so they need the registration to the template


def find_labels(scan: ScanName, series: Found, grid: Grid, settings: Settings) -> Labels:
    """The segmentation for a series. Raises NoLabelsError if the derivatives hold none."""
    space, seg = series_space(series), settings.analysis.seg
    found = _candidates(scan, settings)
    near = _within_reach(found, space, scan, settings)
    if space in (None, "T1w"):
        near += [file for file in found if file.space == TEMPLATE and _fits(file, [scan])]
    wanted = [file for file in found if not seg or file.seg == derivatives.as_label(seg)]
    if set(wanted).isdisjoint(near):
        _refuse_foreign(wanted, space)
    if not near:
        raise NoLabelsError(
            series.path, f"has no _dseg image in --derivatives for space {space or 'petref'}."
        )
    if not (named := list(filter(_name_tables, near))):
        raise NoLabelsError(
            near[0].path, "has no table of names: a _dseg.tsv with the columns index and name."
        )

    def is_native(file: Found) -> bool:
        return file.space != TEMPLATE or space == TEMPLATE

    usable = derivatives.with_seg(named if seg else prefer(named, is_native), seg)
    usable = _nearest(prefer(usable, is_native), scan, grid, settings)
    if not is_native(usable[0]):
        usable = _finest(usable)
    chosen = derivatives.the_one_seg(usable)
    table = _name_tables(chosen)[-1]
    route = _route(chosen, scan, series, grid, settings)
    regions, in_template = read_label_names(table), not is_native(chosen)
    return Labels(route.image, route.anchor, route.notes, chosen.seg, table, regions, in_template)


def find_mask(scan: ScanName, series: Found, grid: Grid, settings: Settings) -> Mask:
    """The user's ``desc-brain_mask`` for a series. Raises MissingInputError if there is none."""
    found = derivatives.subject_files(settings.derivatives.values(), scan.subject, "mask")
    brains = [file for file in found if file.entities.get("desc") == "brain"]
    space = series_space(series)
    if not (near := _within_reach(brains, space, scan, settings)):
        raise MissingInputError(series.path, "has no desc-brain_mask in --derivatives.")
    near = prefer(near, lambda file: space_of(file) == space, lambda f: f.root == series.root)
    chosen = derivatives.the_one(_nearest(near, scan, grid, settings))
    return _route(chosen, scan, series, grid, settings)


def _refuse_foreign(files: list[Found], space: str | None) -> None:
    usable = TEMPLATE if space in (None, "T1w") else space
    for file in files:
        if space_of(file) not in (None, "T1w", usable):
            raise ForeignSpaceError(
                file.path,
                f"is in the space {file.space}, to which this series has no warp. Give a version "
                f"in {usable}; TemplateFlow has many, and the transforms to make others.",
            )


def _nearest(files: list[Found], scan: ScanName, grid: Grid, settings: Settings) -> list[Found]:
    sessions = sorted({file.entities.get("ses", "") for file in files})
    return prefer(
        files,
        lambda file: "sub" in file.entities,
        lambda file: file.entities.get("ses") == scan.entities.get("ses"),
        lambda file: file.entities.get("ses", "") == sessions[0],
        lambda file: is_selected(file.path, settings),
        lambda file: read_grid(file.path).matches(grid),
    )


def _finest(files: list[Found]) -> list[Found]:
    """An atlas often comes at several resolutions, which are no choice to put to the user."""
    size = {file: read_grid(file.path).voxel_size.prod() for file in files}
    return [f for f in files if all(size[f] <= size[o] for o in files if o.seg == f.seg)]


def _route(file: Found, scan: ScanName, series: Found, grid: Grid, settings: Settings) -> Mask:
    """An image with its anchor, which is the one that petref must be registered to, if any."""
    own_grid = read_grid(file.path)
    if own_grid.frames != 1:
        raise BadInputError(file.path, "must be one volume of whole numbers.")
    session = scan.entities.get("ses")
    same_session = file.entities.get("ses", session) == session
    # Each tool, and each session, has a T1w space and a petref of its own.
    together = same_session and file.root == series.root
    anchor, notes = None, []
    if space_of(file) == "T1w" and not (together and series.space in T1W_SPACES):
        anchor = _find_t1w(file, scan, settings)
    elif space_of(file) is None and not together:
        anchor = _find_petref(file, scan)
        if anchor is None:
            notes = [f"{file.path.name} was assumed to be aligned with the PET's typical position."]
    if not same_session:
        notes.append(f"{file.path.name} comes from another session.")
    if anchor or not own_grid.matches(grid):
        require_sides(grid, file.path, anchor)
    return Mask(file.path, anchor, tuple(notes))


def _candidates(scan: ScanName, settings: Settings) -> list[Found]:
    """The subject's own segmentations, and then the atlases that belong to no subject."""
    found = derivatives.subject_files(settings.derivatives.values(), scan.subject, "dseg")
    for root in settings.derivatives.values():
        folders = [root, *sorted(root.glob("tpl-*/**/"))]
        atlases = [Found(path, root) for path in names.files_in(folders, "dseg")]
        found += [file for file in atlases if file.space and "sub" not in file.entities]
    return found


def _within_reach(
    files: list[Found], space: str | None, scan: ScanName, settings: Settings
) -> list[Found]:
    """The files that rigid registration can bring to a series in this space."""
    reached = [space, "T1w"] if space is None else [space]
    # Combined runs are aligned with their first.
    scans = [scan, *derivatives.runs_of(scan, settings.bids_dir)[:1]]
    return [file for file in files if space_of(file) in reached and _fits(file, scans)]


def _fits(file: Found, scans: list[ScanName]) -> bool:
    made_for_a_scan = space_of(file) is None or file.path.parent.name == "pet"
    return not made_for_a_scan or any(map(file.serves, scans))


def _name_tables(file: Found) -> list[Path]:
    """The tables that apply by inheritance, the most particular last.

    One that has an image of its own beside it names that image's regions, and no other's.
    """
    return [
        table
        for table in names.inherited(file.path, file.root, ".tsv")
        if Found(table, file.root).seg == file.seg
        or not any(table.with_suffix(extension).exists() for extension in names.IMAGE_EXTENSIONS)
    ]


def is_t1w(path: Path) -> bool:
    return names.suffix(path) in _T1W_SUFFIXES


def is_selected(anatomy: Path, settings: Settings) -> bool:
    """Whether an image passes the filter "t1w" of ``--bids-filter-file``."""
    return accepts(settings.selection.t1w, names.entities(anatomy), ANATOMY_ENTITIES)


def t1w_images(roots: Collection[Path], subject: str) -> list[Found]:
    """A subject's T1-weighted magnitude images, in the subject's own space."""
    return [
        file
        for suffix in _T1W_SUFFIXES
        for file in derivatives.subject_files(roots, subject, suffix)
        if space_of(file) == "T1w" and file.entities.get("part", "mag") == "mag"
    ]


def space_of(file: Found) -> str | None:
    """The space of labels or a mask: "T1w", a template's name, or None for the PET's own."""
    anatomical = file.space is None and file.path.parent.name != "pet"
    return "T1w" if anatomical else series_space(file)


def series_space(series: Found) -> str | None:
    """As `space_of`, but a series that names no space is in its own wherever it lies."""
    if series.space in T1W_SPACES:
        return "T1w"
    return None if series.space in PET_SPACES else series.space


def _find_petref(labels: Found, scan: ScanName) -> Path | None:
    """The mean PET image that the labels were drawn on, if their dataset has it."""
    owner = ScanName.of(labels.path) if "run" in labels.entities else scan
    found = derivatives.scan_files([labels.root], owner, "petref")
    found = [file for file in found if file.space in PET_SPACES]
    found = prefer(found, lambda file: file.entities.get("desc") == "hmc")
    return found[0].path if found else None


def _find_t1w(labels: Found, scan: ScanName, settings: Settings) -> Path:
    """The T1w that the labels were drawn on: their own dataset's, or else the raw one."""
    found = [
        file
        for file in t1w_images([labels.root, settings.bids_dir], scan.subject)
        if file.entities.get("ses") in (None, labels.entities.get("ses", file.entities.get("ses")))
        and (file.root == labels.root or is_selected(file.path, settings))
    ]
    if not found:
        raise MissingInputError(
            labels.path, "is in T1w space, but neither its dataset nor the raw one has that T1w."
        )
    stated = {key: labels.entities.get(key) for key in ANATOMY_ENTITIES.values()}
    found = prefer(
        found,
        lambda file: file.root == labels.root,
        lambda file: file.entities.get("desc") == "preproc",
        lambda file: all(file.entities.get(key) == label for key, label in stated.items()),
        lambda file: read_grid(file.path).matches(read_grid(labels.path)),
        lambda file: names.suffix(file.path) == "T1w",
    )
    mend = 'Say which one the labels were drawn on, under "t1w" in --bids-filter-file.'
    return derivatives.the_one(found, mend).path


def require_sides(pet: Grid, image: Path, anchor: Path | None = None) -> None:
    """A mirrored brain registers well enough to pass, with left and right swapped."""
    if not pet.sides_known:
        raise BadInputError(
            image, "cannot be placed: the PET's header does not tell left from right."
        )
    for path in filter(None, (image, anchor)):
        if not read_head_grid(path).sides_known:
            raise BadInputError(path, "has a qform and sform that do not tell left from right.")


# In an MP2RAGE's air, neighbouring voxels differ by over this share of the image's range, and such
# steps make up over this share of the image. They are averaged over this width in mm.
_NOISE_STEP, _NOISY_SHARE, _NOISE_MM = 0.18, 0.2, 8.0


def read_t1w(path: Path) -> tuple[Floats, Floats]:
    """The voxels and their matrix. Air that is as bright as the head is set to zero."""
    t1w, grid = read_volume(path), read_grid(path)
    lines = np.nan_to_num(t1w[::4, ::4])
    step = _NOISE_STEP * np.ptp(lines)
    if np.mean(np.abs(np.diff(lines)) > step) > _NOISY_SHARE:
        steps = np.nan_to_num(np.abs(np.diff(t1w, prepend=0)))
        t1w = np.where(smooth(steps, _NOISE_MM, grid.voxel_size) > step, 0, t1w - lines.min())
    return t1w, grid.affine


def find_t1w(
    scan: ScanName, grid: Grid, settings: Settings
) -> tuple[list[Path], list[BadInputError]]:
    """The subject's T1w images from the best on, and the faults of those that cannot be used."""
    usable, faults = [], []
    for file in t1w_images(settings.datasets.values(), scan.subject):
        if not is_selected(file.path, settings):
            continue
        try:
            require_sides(grid, file.path)
            usable.append(file)
        except BadInputError as error:
            faults.append(error)
    return [file.path for file in best_first(usable, scan, settings.bids_dir)], faults


def best_first(images: Iterable[Found], scan: ScanName, raw_root: Path) -> list[Found]:
    """T1w images in the order in which they are tried for a scan.

    A whole head comes before a slab, and fine voxels before thick slices. Next comes an image
    without contrast agent, in which vessels and dura would pass for brain, and then the nearest
    in time, since brains shrink.
    """

    def rank(file: Found) -> tuple[float, ...]:
        own = read_grid(file.path)
        return (
            (own.voxel_size * own.shape).min() < limits.WHOLE_HEAD_T1W_MM,
            max(own.voxel_size.max().round(1), limits.COARSEST_T1W_MM),
            _is_enhanced(file),
            _days_apart(scan, file.entities.get("ses"), raw_root),
            file.root != raw_root,
            own.voxel_size.prod().round(1),
        )

    return sorted(images, key=rank)


def _is_enhanced(file: Found) -> bool:
    try:
        stated = read_metadata(file.sidecars).get("ContrastBolusIngredient")
    except BadInputError:  # nothing else is needed from the sidecar
        stated = None
    return str(stated or file.entities.get("ce")).casefold() != "none"


def _days_apart(scan: ScanName, session: str | None, root: Path) -> float:
    """By ``acq_time`` in the sessions' table. An image outside all sessions stands for any."""
    own = scan.entities.get("ses")
    if session == own:
        return -1
    if session is None:
        return 0
    path = root / scan.subject / f"{scan.subject}_sessions.tsv"
    try:
        cells = read_keyed_table(path, "session_id", "ses-").set_index("session_id")["acq_time"]
        dates = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        return abs(int((dates[f"ses-{session}"] - dates[f"ses-{own}"]).days))
    except (BadInputError, KeyError, ValueError):  # one of the two has no date
        return math.inf
