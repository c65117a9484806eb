"""Finding the selected PET scans of a raw dataset."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bids.layout import BIDSLayout, BIDSLayoutIndexer

from petsubspace.dataset import names
from petsubspace.dataset.files import read_json
from petsubspace.dataset.names import IMAGE_EXTENSIONS, PET_ENTITIES, ScanName
from petsubspace.errors import BadInputError, NothingMatchedError
from petsubspace.settings import Filter, Selection

# pybids' own patterns cut a label short at its first unusual letter, which would merge subjects.
_PATTERNS = [
    {"name": name, "pattern": rf"[_/\\]{key}-([^_./\\]+)[^/\\]*$"}
    for name, key in PET_ENTITIES.items()
]


@dataclass
class Discovery:
    """Scans by name, each with its image or, if it has none, its sidecar."""

    scans: dict[ScanName, Path] = field(default_factory=dict)
    misnamed: list[BadInputError] = field(default_factory=list)
    without_pet: list[str] = field(default_factory=list)


def discover(root: Path, selection: Selection) -> Discovery:
    """Find the selected scans, the PET images that are misnamed, and the subjects with neither."""
    subjects = _subjects(root, selection)
    layout = _index(root, subjects)
    _require_labels(layout, selection.labels)
    indexed = sorted(filter(_is_scan, map(Path, layout.get(return_type="filename"))))
    with_pet = {path.relative_to(root).parts[0] for path in indexed}
    found = Discovery(without_pet=[subject for subject in subjects if subject not in with_pet])

    wanted = {**selection.pet, **selection.labels}
    wanted.pop("subject", None)  # the folder decides, so a file with another's label is named
    files = defaultdict(list)
    for path in indexed:
        if not accepts(wanted, names.entities(path), PET_ENTITIES):
            continue
        name, extension = ScanName.of(path), names.split_name(path)[1]
        if path == root / name.folder / f"{name}_pet{extension}":
            files[name].append(path)
        elif extension != ".json":
            found.misnamed.append(_misnamed(path, root))
    for name, paths in files.items():
        images = [path for path in paths if path.suffix != ".json"]
        if len(images) > 1:
            found.misnamed.append(BadInputError(images[0], "has a .nii.gz twin. Remove one."))
        elif images or not _is_inherited(paths[0]):
            found.scans[name] = paths[-1]  # an image sorts after its sidecar
    return found


def accepts(wanted: Filter, found: Mapping[str, str], keys: Mapping[str, str]) -> bool:
    """Whether a name's entities pass a filter. ``keys`` gives each entity's key in names."""
    return all(
        any(_label_matches(keys[entity], label, found.get(keys[entity])) for label in labels)
        for entity, labels in wanted.items()
    )


def _label_matches(key: str, wanted: str | None, found: str | None) -> bool:
    return found is not None if wanted == "*" else names.same_label(key, wanted, found)


def _subjects(root: Path, selection: Selection) -> list[str]:
    labels = [str(label) for label in selection.labels.get("subject", ())]
    if unknown := [label for label in labels if not (root / f"sub-{label}").is_dir()]:
        raise NothingMatchedError(f"{root} has no participant labelled {', '.join(unknown)}.")
    if labels:
        return sorted(f"sub-{label}" for label in set(labels))
    wanted = {"subject": selection.pet.get("subject", ("*",))}
    folders = sorted(path.name for path in root.glob("sub-*") if path.is_dir())
    return [name for name in folders if accepts(wanted, names.entities(name), PET_ENTITIES)]


def _index(root: Path, subjects: list[str]) -> BIDSLayout:
    """Index only the selected subjects' PET files, so that the dataset's size does not matter.

    Sidecars are not indexed, since one malformed file would abort the index, and names are not
    validated, since misnamed files would vanish without a word.
    """
    ignore = [
        re.compile(rf"^/(?!({'|'.join(map(re.escape, subjects))})(/|$))"),
        re.compile(r"/\."),
        re.compile(r"^(?!.*/pet/)(?!.*(?i:pet)[^/]*\.nii).*\.[^/]*$"),
    ]
    indexer = BIDSLayoutIndexer(validate=False, ignore=ignore, index_metadata=False)
    config = [{"name": "pet", "entities": _PATTERNS}]
    try:
        return BIDSLayout(root, validate=False, config=config, indexer=indexer)
    except (AttributeError, RecursionError):
        read_json(root / "dataset_description.json")  # the one file that pybids reads; name it
        raise


def _require_labels(layout: BIDSLayout, labels: Filter) -> None:
    for entity in labels.keys() - {"subject"}:
        key, known = PET_ENTITIES[entity], sorted(layout.entities[entity].unique())
        unknown = [x for x in labels[entity] if not any(_label_matches(key, x, k) for k in known)]
        if unknown:
            raise NothingMatchedError(
                f"No selected PET scan has the {entity} label {', '.join(map(str, unknown))}. "
                f"Labels found: {', '.join(known) or 'none'}."
            )


def _is_scan(path: Path) -> bool:
    """Whether a file is a PET sidecar, or an image that is meant as a PET, however it is named."""
    extension = names.split_name(path)[1]
    if extension in IMAGE_EXTENSIONS:
        return path.parent.name == "pet" or names.suffix(path).lower() == "pet"
    return extension == ".json" and names.suffix(path) == "pet"


def _is_inherited(sidecar: Path) -> bool:
    """Whether a sidecar without an image of its own describes others in its folder."""
    images = names.files_in([sidecar.parent], "pet")
    return any(names.applies_to(names.entities(sidecar), names.entities(path)) for path in images)


def _misnamed(path: Path, root: Path) -> BadInputError:
    subject = path.relative_to(root).parts[0]
    return BadInputError(
        path,
        f"is misnamed or misplaced. BIDS has {subject}/[ses-X/]pet/{subject}[_ses-X][_task-X]"
        "[_trc-X][_rec-X][_run-N]_pet.nii[.gz], with the entities in that order.",
    )
