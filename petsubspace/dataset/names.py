"""BIDS file names, and the inheritance principle that rests on them.

pybids finds the scans, and these two jobs stay by hand for measured reasons (pybids 0.22). Its
parser takes 2.6 ms a name against 0.007 ms, cuts sub-José to sub-Jos, and drops meas, pvc and ref.
Its metadata index stops at one malformed sidecar, and its get_nearest takes 9 ms a file against
0.3 ms, after an index of each dataset that every stage's process would have to build again.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

# pybids' name for each entity of a PET scan, with its key in file names, in BIDS order.
PET_ENTITIES = {
    "subject": "sub",
    "session": "ses",
    "task": "task",
    "tracer": "trc",
    "reconstruction": "rec",
    "run": "run",
}
ANATOMY_ENTITIES = {"acquisition": "acq", "ceagent": "ce"} | {
    name: key for name, key in PET_ENTITIES.items() if name != "tracer"
}
IMAGE_EXTENSIONS = (".nii.gz", ".nii")
# What tools call the PET's own space, and that of the subject's T1w. Any other is a template.
PET_SPACES = (None, "petref", "pet", "orig")
T1W_SPACES = ("T1w", "anat")
TIME_COLUMNS = ("frame_start", "frame_end")


def split_name(path: Path) -> tuple[str, str]:
    """A file name's stem and whole extension."""
    stem, dot, extension = path.name.partition(".")
    return stem, dot + extension


def entities(path: Path | str) -> dict[str, str]:
    """The key-label pairs in a name, whatever their order.

    >>> entities("sub-01_meas-VT_seg-a+b_mimap.nii.gz")
    {'sub': '01', 'meas': 'VT', 'seg': 'a+b'}
    """
    parts = (part.partition("-") for part in split_name(Path(path))[0].split("_"))
    return {key: label for key, dash, label in parts if dash}


def suffix(path: Path) -> str:
    return split_name(path)[0].rpartition("_")[2]


def sidecar_of(path: Path) -> Path:
    return path.with_name(split_name(path)[0] + ".json")


def same_label(key: str, one: str | None, other: str | None) -> bool:
    """Labels are text, except that run-1 and run-01 are one run."""
    if key == "run" and one and other:
        return one.lstrip("0") == other.lstrip("0")
    return one == other


def applies_to(general: Mapping[str, str], particular: Mapping[str, str]) -> bool:
    return all(same_label(key, label, particular.get(key)) for key, label in general.items())


def folders_of(subject: Path) -> list[Path]:
    """A subject's folder with its sessions and data types, even those that are links."""
    below = (*subject.glob("[!.]*"), *subject.glob("[!.]*/[!.]*"))
    return sorted(folder for folder in (subject, *below) if folder.is_dir())


def files_in(folders: Iterable[Path], wanted_suffix: str, *extensions: str) -> list[Path]:
    """Files of one kind, folder by folder. Without ``extensions`` they are images.

    Links without a target count, so they get named.
    """
    return [
        path
        for folder in folders
        for path in sorted(folder.glob(f"*{wanted_suffix}.*"))
        if suffix(path) == wanted_suffix and split_name(path)[1] in (extensions or IMAGE_EXTENSIONS)
    ]


def inherited(path: Path, root: Path, extension: str = ".json") -> list[Path]:
    """The metadata files that apply to a data file, from the most general to its own."""
    folders = [folder for folder in reversed(path.parents) if folder.is_relative_to(root)]
    found = files_in(folders, suffix(path), extension)
    return sorted(
        (file for file in found if applies_to(entities(file), entities(path))),
        key=lambda file: (len(file.parts), len(entities(file))),
    )


def bids_uris(paths: Iterable[Path], datasets: Mapping[str, Path]) -> dict[str, Path]:
    """Files by their BIDS URI, in the innermost of the named datasets that holds each."""

    def uri(path: Path) -> str:
        holders = (item for item in datasets.items() if path.is_relative_to(item[1]))
        name, root = max(holders, key=lambda item: len(item[1].parts))
        return f"bids:{name}:{path.relative_to(root).as_posix()}"

    return {uri(path): path for path in paths}


@dataclass(frozen=True, order=True)
class ScanName:
    """The entities of a raw scan, which begin the name of each of its outputs."""

    stem: str

    @classmethod
    def of(cls, path: Path) -> "ScanName":
        found = entities(path)
        return cls("_".join(f"{key}-{found[key]}" for key in PET_ENTITIES.values() if key in found))

    def __str__(self) -> str:
        return self.stem

    @property
    def entities(self) -> dict[str, str]:
        return entities(self.stem)

    @property
    def subject(self) -> str:
        """The participant's id, such as ``sub-01``."""
        return self.stem.partition("_")[0]

    @property
    def without_run(self) -> "ScanName":
        """The name that the runs of one injection take when they are combined."""
        return ScanName(self.stem.partition("_run-")[0])

    @property
    def folder(self) -> Path:
        session = self.entities.get("ses")
        return Path(self.subject, f"ses-{session}" if session else "", "pet")
