"""Claiming the output folder, and the files at its top."""

import fcntl
import logging
import os
import platform
import re
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from petsubspace import __version__
from petsubspace.dataset import files, names
from petsubspace.dataset.files import read_json, read_metadata, read_text
from petsubspace.dataset.labels.atlas import write_atlas_description
from petsubspace.dataset.writing import input_state, record
from petsubspace.errors import BadInputError, OutputError
from petsubspace.settings import Settings

NAME = "petsubspace"
_LIBRARIES = [
    re.split(r"[^\w-]", each)[0] for each in metadata.requires(NAME) or () if ";" not in each
]
_MOST_COMPARED = 20  # scans, to tell one dataset from another
_INJECTION_FIELDS = {"TimeZero", "InjectedRadioactivity"}
# What the validator does not know yet: reports, and the draft PET derivatives' suffixes.
_IGNORED = read_text(Path(__file__).with_name("bidsignore.txt")).splitlines()


logger = logging.getLogger(__name__)


def claim(settings: Settings) -> None:
    """Make the output folder ours, or refuse if it is an input or another tool's."""
    output = settings.output_dir
    try:
        earlier = _earlier_description(output)
        output.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output).close()
    except OSError as error:
        raise OutputError(f"{output} cannot be written: {error.strerror}.") from error
    if settings.level == "participant" and not settings.execution.reports_only:
        _require_same_source(settings, earlier)
        files.update_text(output / "dataset_description.json", _description(settings, earlier))
        if settings.analysis.source != "tacs":
            write_atlas_description(output)
        ignore = output / ".bidsignore"
        kept = read_text(ignore).splitlines() if ignore.exists() else []
        files.update_text(ignore, "\n".join(dict.fromkeys([*kept, *_IGNORED])) + "\n")


@contextmanager
def holding(output: Path, subjects: Iterable[str]) -> Iterator[None]:
    """Keep other jobs from these subjects' results, and wait for any job that has them now.

    Each subject is one byte of one file, so a study of any size takes one descriptor. All jobs take
    their bytes in rising order, so none can wait for another in a circle.
    """
    with (output / "logs/.lock").open("ab") as file:
        for byte, subject in sorted((zlib.crc32(os.fsencode(s)) >> 1, s) for s in subjects):
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except (BlockingIOError, PermissionError):
                logger.info("%s is being run by another job. Waiting for that to end.", subject)
                fcntl.lockf(file, fcntl.LOCK_EX, 1, byte)
            except OSError:  # some clusters' file systems have no locks
                break
        yield


def start_run_log(settings: Settings) -> Path:
    """A folder of this run's own under logs/, with its settings and versions."""
    stamp = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}_{uuid.uuid4().hex[:8]}"
    folder = settings.output_dir / "logs" / f"{stamp}_{settings.level}"
    versions = {NAME: __version__, "python": platform.python_version()}
    run = {
        "Settings": _relative(asdict(settings), settings.output_dir),
        "Versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        "Container": _container(),
    }
    files.write_json(folder / "run.json", run)
    return folder


def _relative(value: Any, output: Path) -> Any:
    if isinstance(value, dict):
        return {key: _relative(item, output) for key, item in value.items()}
    return _link(value, output) if isinstance(value, Path) else value


def _earlier_description(output: Path) -> dict[str, Any]:
    # In this order, a job that shares the folder never sees subjects without a description.
    has_subjects = any(path.is_dir() for path in output.glob("sub-*"))
    path = output / "dataset_description.json"
    if not path.exists() and not has_subjects:
        return {}
    try:
        description = read_json(path)
        if description["GeneratedBy"][0]["Name"] == NAME:
            return description
    except (BadInputError, LookupError, TypeError):
        pass
    raise OutputError(f"{output} holds a dataset that {NAME} did not write. Choose another folder.")


def _source_name(settings: Settings) -> Any:
    with suppress(BadInputError):
        return read_json(settings.bids_dir / "dataset_description.json").get("Name")
    return None


def linked_datasets(output: Path) -> dict[str, Path]:
    """The input datasets that the output folder names, wherever they can still be found."""
    links = _earlier_description(output).get("DatasetLinks", {})
    places = {name: output / unquote(link.removeprefix("file://")) for name, link in links.items()}
    return {name: place.resolve() for name, place in places.items() if place.is_dir()}


def _link(root: Path, output: Path) -> str:
    """From the output folder, since that is shared, and this machine's folders should not be."""
    return quote(os.path.relpath(root, output))


def _require_same_source(settings: Settings, earlier: dict[str, Any]) -> None:
    """Another study's sub-01 would replace this one's. A move or a new name alone is no sign."""
    if "raw" not in earlier.get("DatasetLinks", {}):
        return
    name = earlier.get("SourceDatasetName")
    moved = linked_datasets(settings.output_dir).get("raw") != settings.bids_dir
    if (moved and name != _source_name(settings)) or _holds_other_scans(settings, moved):
        raise OutputError(
            f"{settings.output_dir} holds the results of another dataset, {name!r}, which this run "
            "would replace. Choose another folder."
        )


def _holds_other_scans(settings: Settings, moved: bool) -> bool:
    """Whether the scans that go by the recorded names all hold other data now.

    Containers mount every study at one place. There new data may as well be a new reconstruction,
    so the sidecar must tell of another injection too.
    """
    changed, output = 0, settings.output_dir
    for path in output.glob("sub-*/log/sub-*_record.json"):
        content = record.read_record(path)
        same_data, sidecars = [], []
        for uri, file in input_state.located_inputs(content, settings.datasets).items():
            if names.suffix(file) not in ("pet", "tacs") or not file.exists():
                continue
            if file.suffix != ".json":
                checksum = input_state.input_checksum(uri, file, content)
                same_data.append(checksum == content["Inputs"][uri])
            elif uri.startswith("bids:raw:"):
                sidecars.append(file)
        if not sidecars:
            continue
        same_injection = _same_injection(sidecars, [output / name for name in content["Files"]])
        if any(same_data) or (same_injection and not (moved and same_data)):
            return False
        if (changed := changed + 1) == _MOST_COMPARED:
            break
    return changed > 0


def _same_injection(sidecars: list[Path], ours: list[Path]) -> bool:
    written = [path for path in ours if path.name.endswith(("_pet.json", "_tacs.json"))]
    with suppress(BadInputError):
        now, then = read_metadata(sidecars), read_metadata(written[:1])
        return all(now[key] == then[key] for key in _INJECTION_FIELDS & now.keys() & then.keys())
    return True


def _description(settings: Settings, earlier: dict[str, Any]) -> str:
    output = settings.output_dir
    links = dict(earlier.get("DatasetLinks", {}))
    for name, link in links.items():
        if link.startswith("file://"):  # an absolute path would show this machine's folders
            links[name] = _link(Path(unquote(link.removeprefix("file://"))), output)
    links |= {name: _link(root, output) for name, root in settings.datasets.items()}
    links = dict(sorted(links.items()))
    tool: dict[str, Any] = {"Name": NAME, "Version": __version__}
    if container := _container():
        tool["Container"] = container
    return files.json_text(
        {"Name": "Motion-corrected PET and its kinetic outcomes", "BIDSVersion": "1.10.0"}
        | earlier  # keeps the authors and licence that a user added
        | {
            "DatasetType": "derivative",
            "GeneratedBy": [tool],
            "SourceDatasets": [{"URL": link} for link in links.values()],
            "SourceDatasetName": _source_name(settings),
            "DatasetLinks": links,
        }
    )


def _container() -> dict[str, str] | None:
    """The image that this runs in, as BIDS describes one."""
    tag = os.environ.get("PETSUBSPACE_IMAGE")
    sif = os.environ.get("APPTAINER_NAME") or os.environ.get("SINGULARITY_NAME")
    if sif:
        return {"Type": "apptainer", "Tag": tag or sif, "URI": sif}
    return {"Type": "docker", "Tag": tag} if tag else None
