"""Finding a scan's files in other tools' derivative datasets."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.dataset import names
from petsubspace.dataset.names import PET_SPACES, T1W_SPACES, ScanName
from petsubspace.errors import BadInputError
from petsubspace.settings import TEMPLATE

_NOT_RESULTS = ("code", "derivatives", "logs", "sourcedata")


@dataclass(frozen=True)
class Found:
    """A file, and the root of the dataset that holds it."""

    path: Path
    root: Path

    @cached_property
    def entities(self) -> dict[str, str]:
        return names.entities(self.path)

    @property
    def space(self) -> str | None:
        """As its name gives it."""
        return self.entities.get("space", self.entities.get("tpl"))

    @property
    def seg(self) -> str:
        """The label of a segmentation or curve table: its seg, its desc or its dataset's name."""
        stated = (self.entities.get(key) for key in ("seg", "atlas", "desc"))
        return as_label(next(filter(None, stated), self.root.name))

    @property
    def sidecars(self) -> list[Path]:
        return names.inherited(self.path, self.root)

    def serves(self, scan: ScanName, shared: tuple[str, ...] = ()) -> bool:
        """Whether its name fits the scan. It may lack entities, and differ in the ``shared``."""
        stated = {k: v for k, v in ScanName.of(self.path).entities.items() if k not in shared}
        return names.applies_to(stated, scan.entities)


def as_label(text: str) -> str:
    """Text with only the characters that a BIDS label may hold."""
    return re.sub(r"[^A-Za-z0-9+]", "", text) or "labels"


def subject_files(
    roots: Iterable[Path], subject: str, suffix: str, *extensions: str
) -> list[Found]:
    """A subject's files of one kind, wherever in its folder they are. The default is images."""
    return [
        Found(path, root)
        for root in roots
        for path in names.files_in(names.folders_of(root / subject), suffix, *extensions)
        if path.name.startswith(f"{subject}_")
    ]


def with_analyses(roots: Iterable[Path]) -> list[Path]:
    """The datasets, and the folders in which bloodstream keeps each of its analyses."""
    return [
        folder
        for root in roots
        for folder in (root, *sorted(root.glob("[!.]*")))
        if folder == root
        or (not folder.name.startswith("sub-") and folder.name not in _NOT_RESULTS)
    ]


def raw_scans(subject: str, raw_root: Path) -> list[ScanName]:
    """A subject's scans in the raw dataset, by their images or else their sidecars."""
    files = subject_files([raw_root], subject, "pet", ".json", *names.IMAGE_EXTENSIONS)
    return sorted({ScanName.of(file.path) for file in files})


def runs_of(scan: ScanName, raw_root: Path) -> list[ScanName]:
    """The raw runs, in order, that a name without a run combines. Other names have none."""
    image = raw_root / scan.folder / f"{scan}_pet"
    has_image = any(os.path.lexists(f"{image}{extension}") for extension in names.IMAGE_EXTENSIONS)
    if has_image or "run" in scan.entities:
        return []
    runs = [raw for raw in raw_scans(scan.subject, raw_root) if raw.without_run == scan != raw]
    return sorted(runs, key=lambda run: run.entities["run"].zfill(9))


def scan_files(roots: Iterable[Path], scan: ScanName, suffix: str, *extensions: str) -> list[Found]:
    """The files of one kind that belong to a scan.

    Tools drop entities that tell no scans apart, so a file may lack some; ``require_own``
    checks that it then fits no other scan.
    """
    found = subject_files(roots, scan.subject, suffix, *extensions)
    stated = {file: len(ScanName.of(file.path).entities) for file in found if file.serves(scan)}
    return [file for file in stated if stated[file] == max(stated.values())]


def require_own(file: Found, scan: ScanName, raw_root: Path, shared: tuple[str, ...] = ()) -> None:
    """Refuse a file that lacks the entity that tells this scan from another.

    Scans that differ only in the ``shared`` entities may use the same file.
    """
    if names.applies_to(scan.entities, file.entities):
        return
    if runs_of(scan, raw_root):
        shared += ("run",)
    for other in raw_scans(scan.subject, raw_root):
        differing = {key for key, _ in other.entities.items() - scan.entities.items()}
        if file.serves(other) and differing - set(shared):
            raise BadInputError(
                file.path,
                f"could belong to {scan} or to {other}. Give its name the entities of its scan.",
            )


def unused_datasets(datasets: Mapping[str, Path], used: Iterable[Path]) -> list[str]:
    """A warning for each ``--derivatives`` folder that holds none of the files in use."""
    folders = {folder for path in used for folder in path.parents}
    return [
        f"Nothing in --derivatives {root} was used. {_why_unused(root)}"
        for root in datasets.values()
        if root not in folders
    ]


def _why_unused(root: Path) -> str:
    spaces = {Found(path, root).space for path in root.rglob("*_dseg.nii*")}
    if spaces and spaces.isdisjoint({*PET_SPACES, *T1W_SPACES, TEMPLATE}):
        return (
            f"Its labels are in {', '.join(sorted(map(str, spaces)))}, and the only template that "
            f"scans are registered to is {TEMPLATE}. Give the labels in that space."
        )
    return (
        "It should hold sub-* folders with labels (_dseg), a brain mask or processed blood for the "
        "selected scans, or their curves or series together with --source."
    )


def prefer(files: list[Found], *tests: Callable[[Found], bool]) -> list[Found]:
    """Narrow the files by each test in turn, skipping a test that none passes."""
    for test in tests:
        files = [file for file in files if test(file)] or files
    return files


def with_seg(files: list[Found], seg: str | None) -> list[Found]:
    """The files that ``--seg`` asks for; without it, those that have a seg entity, if any do.

    What this app adds to a user's regions in its own output is no choice, unless it is asked for.
    """
    if seg is None:
        labels = {file.seg for file in files}
        return prefer(
            files,
            lambda file: not any(file.seg == label + MERGED for label in labels),
            lambda file: file.seg != "clusters",
            lambda file: file.seg != "atlas",
            lambda file: "hemi" not in file.entities,
            lambda file: "seg" in file.entities,
        )
    chosen = [file for file in files if file.seg == as_label(seg)]
    if files and not chosen:
        known = ", ".join(sorted({file.seg for file in files}))
        raise BadInputError(files[0].root, f"has nothing labelled --seg {seg}. It has: {known}.")
    return prefer(chosen, lambda file: "hemi" not in file.entities)


def the_one(files: list[Found], mend: str = "Keep only one in --derivatives.") -> Found:
    """The only file, or BadInputError if there are several."""
    if len(files) > 1:
        others = ", ".join(str(file.path.relative_to(file.root.parent)) for file in files[1:])
        raise BadInputError(files[0].path, f"is one of several that fit ({others}). {mend}")
    return files[0]


def the_one_seg(files: list[Found]) -> Found:
    """The fault is the option's, so it names no scan's file and is told once."""
    if len(labels := sorted({file.seg for file in files})) > 1:
        choice = f"has several segmentations. Choose with --seg: {', '.join(labels)}."
        raise BadInputError(files[0].root, choice)
    return the_one(files)
