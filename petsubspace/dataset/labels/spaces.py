"""Which space a derivative's image is in, and the image through which it reaches the PET."""

from collections.abc import Iterable
from pathlib import Path

from petsubspace.dataset import derivatives, names
from petsubspace.dataset.derivatives import Found, prefer
from petsubspace.dataset.discovery import accepts
from petsubspace.dataset.images import Grid, check_head_size, read_grid
from petsubspace.dataset.names import ANATOMY_ENTITIES, IMAGE_EXTENSIONS, ScanName
from petsubspace.errors import BadInputError, MissingInputError
from petsubspace.settings import Settings

PET_SPACES = (None, "petref", "pet", "orig")
T1W_SPACES = ("T1w", "anat")
_T1W_SUFFIXES = ("T1w", "UNIT1")  # the second is MP2RAGE's


def is_t1w(path: Path) -> bool:
    return names.suffix(path) in _T1W_SUFFIXES


def t1w_images(roots: Iterable[Path], subject: str) -> list[Found]:
    """A subject's T1-weighted magnitude images, in the subject's own space."""
    return [
        file
        for root in roots
        for suffix in _T1W_SUFFIXES
        for file in derivatives.subject_files([root], subject, suffix, *IMAGE_EXTENSIONS)
        if space_of(file) == "T1w" and file.entities.get("part", "mag") == "mag"
    ]


def space_of(file: Found) -> str | None:
    """The space of labels or a mask: "T1w", a template's name, or None for the PET's own."""
    if file.space in T1W_SPACES or (file.space is None and file.path.parent.name != "pet"):
        return "T1w"
    return None if file.space in PET_SPACES else file.space


def series_space(series: Found) -> str | None:
    if series.space in T1W_SPACES:
        return "T1w"
    return None if series.space in PET_SPACES else series.space


def find_anchor(
    labels: Found, scan: ScanName, series: Found, settings: Settings
) -> tuple[Path | None, list[str]]:
    """The image that petref must be registered to, if there is one, and what was assumed."""
    # Each tool, and each session, has a T1w space and a petref of its own.
    session = scan.entities.get("ses")
    together = labels.root == series.root and labels.entities.get("ses", session) == session
    if space_of(labels) == "T1w":
        aligned = together and series.space in T1W_SPACES
        return None if aligned else _find_t1w(labels, scan, settings), []
    if together or space_of(labels) is not None:
        return None, []
    owner = ScanName.of(labels.path) if "run" in labels.entities else scan
    references = derivatives.scan_files([labels.root], owner, "petref", *IMAGE_EXTENSIONS)
    references = [file for file in references if file.space in PET_SPACES]
    if references:
        return prefer(references, lambda file: file.entities.get("desc") == "hmc")[0].path, []
    return None, [f"{labels.path.name} was assumed to be aligned with the PET's typical position."]


def _find_t1w(labels: Found, scan: ScanName, settings: Settings) -> Path:
    """The T1w that the labels were drawn on: their own dataset's, or else the raw one."""
    found = [
        file
        for file in t1w_images([labels.root, settings.bids_dir], scan.subject)
        if file.entities.get("ses") in (None, labels.entities.get("ses", file.entities.get("ses")))
        and (
            file.root == labels.root
            or accepts(settings.selection.t1w, file.entities, ANATOMY_ENTITIES)
        )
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


def require_sides(labels: Path, pet: Grid, anchor: Path | None) -> None:
    """A mirrored brain registers well enough to pass, with left and right swapped."""
    if not pet.sides_known:
        raise BadInputError(
            labels, "cannot be placed: the PET's header does not tell left from right."
        )
    for path in filter(None, (labels, anchor)):
        grid = read_grid(path)
        check_head_size(grid, path)
        if not grid.sides_known:
            raise BadInputError(path, "has a qform and sform that do not tell left from right.")
