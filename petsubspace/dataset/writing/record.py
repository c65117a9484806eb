"""The record of each scan in the output folder: its state, its stages and the files that are ours.

New files are first copied beside the record, and take their places only once all are there. The
record lists a file before it appears, and is marked complete only after the last one has. So
after a kill at any moment, the next run knows what to keep, what to remove and what to redo.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from petsubspace.dataset import files
from petsubspace.dataset.files import read_json
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.writing.input_state import changed_inputs
from petsubspace.errors import BadInputError, Finding, Kind

FORMAT_VERSION = 4
GROUP_RECORD = Path("group", "record.json")
_SENTENCES_BEFORE_FORMAT_4: dict[str, Kind] = {
    "Notes": "assumed",
    "Omissions": "withheld",
    "Warnings": "warning",
}
_WITH_RESULTS = ("complete", "stale", "incomplete")


def record_path(output: Path, scan: ScanName) -> Path:
    return output / scan.subject / "log" / f"{scan}_record.json"


def recorded_scans(output: Path, subject: str) -> list[ScanName]:
    return sorted(map(ScanName.of, (output / subject / "log").glob("sub-*_record.json")))


def read_record(path: Path) -> dict[str, Any]:
    """A record, which is empty if there is none or if it is damaged."""
    try:
        record = read_json(path)
    except BadInputError:
        return {}
    if record.get("FormatVersion", FORMAT_VERSION) > FORMAT_VERSION:
        raise BadInputError(path, "was written by a later petsubspace. Upgrade to read it.")
    # Up to release 0.3 the group's record listed the input model, which must outlast its results.
    record.get("Files", {}).pop("group/inputmodel.json", None)
    return record


def findings_of(record: Mapping[str, Any]) -> list[Finding]:
    """A record's findings. Before format 4 they were sentences, whose first words give a scope."""
    found = [Finding(**fields) for fields in record.get("Findings", ())]
    for key, kind in _SENTENCES_BEFORE_FORMAT_4.items():
        for sentence in record.get(key, ()):
            scope = "blood" if sentence.startswith("No blood-based") else "scan"
            if sentence.endswith("other samples, and was left out."):  # mended, so no warning
                found.append(Finding("withheld", "blood", sentence))
                continue
            model, asked, _ = sentence.partition(" was fitted as asked.")
            found.append(Finding(kind, model if asked else scope, sentence))
    return found


def lost_files(output: Path, record: Mapping[str, Any]) -> list[str]:
    """The files of a record that have since been removed or changed in size."""
    return [
        name
        for name, size in record.get("Files", {}).items()
        if not (output / name).is_file() or (output / name).stat().st_size != size
    ]


def whole_stages(output: Path, record: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The manifests, with their fingerprints, of the stages whose files are all still there."""
    lost = set(lost_files(output, record))
    stages = record.get("Stages", {})
    return {name: stage for name, stage in stages.items() if lost.isdisjoint(stage["Files"])}


def publish(
    output: Path,
    path: Path,
    staged: Mapping[str, Path],
    content: Mapping[str, Any],
    kept: Iterable[str] = (),
) -> None:
    """Make the files of the record at ``path`` the ``staged`` ones and the ``kept`` stages'.

    Files are named from ``output``. Earlier results stay untouched if the copying fails.
    """
    earlier = read_record(path)
    stages = {name: earlier["Stages"][name] for name in kept}
    sizes = {name: earlier["Files"][name] for stage in stages.values() for name in stage["Files"]}
    outdated = earlier.get("Files", {}).keys() - sizes.keys()
    sizes |= {name: source.stat().st_size for name, source in staged.items()}
    waiting = path.with_name(f".{path.stem}{files.PARTIAL}")
    files.remove_partials(path)
    try:
        copies = _copy_all(staged, waiting)
        if staged or outdated or content.get("Status", "complete") != earlier.get("Status"):
            withdraw_group(output, ScanName.of(path))
        listed = earlier.get("Files", {}) | sizes
        known = {key: earlier[key] for key in ("Inputs", "InputStamps") if key in earlier}
        _write(path, known | {"Status": "incomplete", "Stages": stages, "Files": listed})
        _remove(output, outdated)
        for name, copy in copies.items():
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            copy.replace(output / name)
    finally:
        shutil.rmtree(waiting, ignore_errors=True)
    _write(path, {"Status": "complete", **content, "Files": dict(sorted(sizes.items()))})


def record_failure(
    output: Path, scan: ScanName, status: str, reason: str, datasets: Mapping[str, Path]
) -> str | None:
    """Record why a scan has no new results. Returns the status of its earlier ones, if it has any.

    Those are never removed. If their inputs are unchanged they stay true to their record, so that
    a mistyped option or a full disk costs nothing. Otherwise they are marked stale.
    """
    path = record_path(output, scan)
    earlier = read_record(path)
    if earlier.get("Status") not in _WITH_RESULTS:
        if not (content := {"Status": status, "Reason": reason}).items() <= earlier.items():
            publish(output, path, {}, content)
        return None
    if earlier["Status"] == "complete" and (names := changed_inputs(earlier, datasets, output)):
        _mark_stale(output, scan, Reason=f"{stale_reason(names)} Redoing them failed. {reason}")
        return "stale"
    return earlier["Status"]


def stale_reason(changed: list[str]) -> str:
    return f"After these results were made, {', '.join(changed)} changed."


def supersede_runs(output: Path, scan: ScanName, runs: Iterable[str]) -> None:
    """Frames must not count both as runs and as one scan, so the older results go stale."""
    for other in {scan.without_run, *map(ScanName, runs)} - {scan}:
        if read_record(record_path(output, other)).get("Status") == "complete":
            reason = f"Its frames were last analysed as {scan}."
            _mark_stale(output, other, Reason=reason, Superseded=True)


def _mark_stale(output: Path, scan: ScanName, **why: Any) -> None:
    path = record_path(output, scan)
    withdraw_group(output, scan)
    files.write_json(path, read_record(path) | {"Status": "stale", **why})


def withdraw_group(output: Path, changed: ScanName) -> None:
    """Group results no longer hold once a scan that they list has changed."""
    group = read_record(output / GROUP_RECORD)
    if changed.stem in group.get("Scans", {}):
        _remove(output, group["Files"])
        _write(output / GROUP_RECORD, {"Status": "stale", "Files": {}})


def _write(path: Path, content: Mapping[str, Any]) -> None:
    files.write_json(path, {"FormatVersion": FORMAT_VERSION, **content})


def _copy_all(staged: Mapping[str, Path], folder: Path) -> dict[str, Path]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    copies = {name: folder / str(number) for number, name in enumerate(staged)}
    for name, copy in copies.items():
        shutil.copyfile(staged[name], copy)
        with copy.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave a new name on an empty file
    return copies


def _remove(output: Path, names: Iterable[str]) -> None:
    for name in names:
        if not Path(name).is_absolute() and ".." not in Path(name).parts:
            (output / name).unlink(missing_ok=True)
