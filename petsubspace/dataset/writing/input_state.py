"""What a scan's results were made from, and the one test of whether they are stale.

A *state* is the part of a record that holds the version, the options and the inputs' checksums.
Content alone decides. A file's stamp only spares reading one that nobody has touched.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import petsubspace
from petsubspace.dataset import derivatives, files, names
from petsubspace.dataset.blood.blood_files import PROCESSED_SUFFIXES
from petsubspace.dataset.derivatives import Found
from petsubspace.dataset.files import read_sidecar, read_table
from petsubspace.dataset.labels.label_files import best_first, is_selected
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.participants import listed_weight
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.settings import Settings

_BLOOD = ("blood", *PROCESSED_SUFFIXES)
# The other parts of a state, and what messages call them.
_COMPARED = {
    "ListedWeight": "the body weight",
    "Runs": "the runs",
    "T1w": "the choice of T1w",
    "Datasets": "the --derivatives",
    "Settings": "the options",
    "Version": "the version of petsubspace",
}


def changes(record: Mapping[str, Any], state: Mapping[str, Any]) -> list[str]:
    """The files and other things in which a state differs from a record. Any makes it stale."""
    then, now = record.get("Inputs", {}), state["Inputs"]
    changed = [re.split("[:/]", uri)[-1] for uri in then | now if then.get(uri) != now.get(uri)]
    for name, file in state["OptionFiles"].items():
        if file["Checksum"] != record.get("OptionFiles", {}).get(name, {}).get("Checksum"):
            changed.append(Path(file["Path"]).name)
    return changed + [
        what for key, what in _COMPARED.items() if key in state and state[key] != record.get(key)
    ]


def asked_state(
    runs: list[ScanName],
    used: Iterable[Path],
    settings: Settings,
    earlier: Mapping[str, Any],
    t1w: Sequence[Path] = (),
) -> dict[str, Any]:
    """The state of a scan that this run makes from these files, trying the ``t1w`` in turn."""
    analysis, datasets = settings.analysis, settings.datasets
    inputs = names.bids_uris([*used, *_on_offer(runs, datasets)], datasets)
    # The stamps come first, in case a file is being edited.
    stamps = {
        uri: _stamp(p) or earlier.get("InputStamps", {}).get(uri) for uri, p in inputs.items()
    }
    state = {
        "Version": petsubspace.__version__,
        "Settings": vars(analysis) | {name: path.name for name, path in analysis.files.items()},
        "Runs": list(map(str, runs)),
        "Datasets": sorted(datasets),
        "Inputs": _checksums(inputs, earlier),
        "InputStamps": stamps,
        "OptionFiles": _option_files(analysis.files, runs, settings.output_dir),
        "ListedWeight": _weight(runs[0], settings.bids_dir),
    }
    if len(t1w) > 1:  # their order rests on dates and sidecars, which are no inputs
        state["T1w"] = list(names.bids_uris(t1w, datasets))
    return files.plain(state)


def changed_inputs(
    record: Mapping[str, Any], datasets: Mapping[str, Path], output: Path
) -> list[str]:
    """`changes` under the record's own version and options, among the files that can be found."""
    runs = list(map(ScanName, record.get("Runs", ())))
    known = {name: datasets[name] for name in record.get("Datasets", ()) if name in datasets}
    inputs = located_inputs(record, datasets) | names.bids_uris(_on_offer(runs, known), known)
    options = {name: output / file["Path"] for name, file in record.get("OptionFiles", {}).items()}
    state: dict[str, Any] = {
        "Inputs": record.get("Inputs", {}) | _checksums(inputs, record),
        "OptionFiles": _option_files(options, runs, output),
    }
    # The participants' table is no input as a whole, since it gains columns for the group level.
    if "raw" in datasets and ("Datasets" in record or record.get("ListedWeight")):
        state["ListedWeight"] = _weight(runs[0], datasets["raw"])
    if "raw" in datasets and "T1w" in record:
        with suppress(BadInputError, KeyError):  # images that were dropped keep their order
            found = {Found(inputs[uri], datasets[uri.split(":")[1]]): uri for uri in record["T1w"]}
            state["T1w"] = [found[file] for file in best_first(found, runs[0], datasets["raw"])]
    return changes(record, state)


def located_inputs(record: Mapping[str, Any], datasets: Mapping[str, Path]) -> dict[str, Path]:
    """Where a record's inputs belong in these datasets, by BIDS URI."""
    parts = {uri: uri.split(":", 2)[1:] for uri in record.get("Inputs", {})}
    return {uri: datasets[key] / name for uri, (key, name) in parts.items() if key in datasets}


def stage_output(record: Mapping[str, Any], stage: str, name: str, output: Path) -> Path | None:
    """The file that a record's stage gave under this name, if it gave one."""
    file = record.get("Stages", {}).get(stage, {}).get("Outputs", {}).get(name)
    return output / file if file else None


def lost_inputs(record: Mapping[str, Any], settings: Settings) -> list[Path]:
    """The inputs that a record's results had, and that were dropped since.

    Deleted blood is not among them, since that is the way to say that it is not to be used. Nor is
    a spare T1w, which those results or this run do without.
    """
    labels = stage_output(record, "template", "t1w_labels", settings.output_dir)
    used = read_sidecar(labels).get("SpatialReference") if labels else None
    lost = []
    for uri, path in located_inputs(record, settings.datasets).items():
        wanted = used in (None, uri) and is_selected(path, settings)
        spare = uri in record.get("T1w", ()) and not wanted
        if not spare and record["Inputs"][uri] and not path.exists() and not _is_withdrawn(path):
            lost.append(path)
    return lost


def checksum(path: Path) -> str | None:
    """A file's SHA-256, or None if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def digest(content: Mapping[str, Any]) -> str:
    """The SHA-256 of what JSON can hold."""
    return hashlib.sha256(files.json_text(content).encode(errors="replace")).hexdigest()


def input_checksum(uri: str, path: Path, record: Mapping[str, Any]) -> str | None:
    """The checksum of an input that ``record`` may know.

    One that was dropped to save space has not changed, unless its DataLad link now names other
    content.
    """
    known, then = record.get("Inputs", {}).get(uri), record.get("InputStamps", {}).get(uri) or ""
    if known and _stamp(path) == then:
        return known
    target, then_target = _target(path), then.partition(" ")[2]
    return checksum(path) or (None if target and then_target not in ("", target) else known)


def _checksums(inputs: Mapping[str, Path], record: Mapping[str, Any]) -> dict[str, str | None]:
    # Results may travel without their scan's raw files, and then nothing was deleted.
    in_place = any(uri.startswith("bids:raw:") and path.exists() for uri, path in inputs.items())
    return {
        uri: None if in_place and _is_withdrawn(path) else input_checksum(uri, path, record)
        for uri, path in inputs.items()
    }


def _stamp(path: Path) -> str | None:
    """Copies and renames keep a file's size and modification time, but not its inode and ctime."""
    with suppress(OSError):
        s = path.stat()
        return f"{s.st_size}@{s.st_mtime_ns}@{s.st_ctime_ns}@{s.st_ino} {_target(path)}".rstrip()
    return None


def _target(path: Path) -> str:
    """DataLad names a link's target after its content."""
    return path.readlink().name if path.is_symlink() else ""


def _is_withdrawn(path: Path) -> bool:
    """Images and curves may be deleted to save space, but not blood or a PET sidecar."""
    small = names.suffix(path) in (*_BLOOD, "pet") and ".nii" not in path.name
    return small and not os.path.lexists(path)


def _on_offer(runs: list[ScanName], datasets: Mapping[str, Path]) -> list[Path]:
    """The blood and the sidecars that a scan could draw on, used or not. New ones are a change."""
    roots, found = derivatives.with_analyses(datasets.values()), []
    for run in runs:
        if raw := datasets.get("raw"):
            found += names.inherited(raw / run.folder / f"{run}_pet.json", raw)
        for suffix in _BLOOD:
            for file in derivatives.subject_files(roots, run.subject, suffix, ".tsv"):
                if file.serves(run, shared=("rec",)):
                    found += [file.path, *file.sidecars]
    return found


def _option_files(
    paths: Mapping[str, Path], runs: list[ScanName], output: Path
) -> dict[str, dict[str, str | None]]:
    return {
        name: {"Path": os.path.relpath(path, output), "Checksum": _option_checksum(path, runs[0])}
        for name, path in paths.items()
        if path.is_file()
    }


def _option_checksum(path: Path, scan: ScanName) -> str | None:
    """Of a table with a row for each scan, only this subject's rows count."""
    try:
        table = read_table(path, ("scan",))
    except BadInputError:
        return checksum(path)
    subjects = [ScanName.of(Path(cell.lower())).subject for cell in table["scan"]]
    own = table.loc[[subject == scan.subject.lower() for subject in subjects]]
    return hashlib.sha256(repr(own.to_numpy().tolist()).encode()).hexdigest()


def _weight(scan: ScanName, root: Path) -> float | None:
    with suppress(BadInputError, NoResultError):
        return next(iter(listed_weight(scan, root).values()), None)
    return None
