"""Finding a scan's blood tables: raw recordings, and a curve that another tool made of them."""

import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from petsubspace.dataset import derivatives, names
from petsubspace.dataset.derivatives import Found
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.user_tables import ScanTimes
from petsubspace.errors import BadInputError
from petsubspace.settings import Settings

PROCESSED_SUFFIXES = ("inputfunction", "bloodproc")  # bloodstream's, and that of BEP023
# Our own field: the TimeZero of a table's run, in seconds after that of the combined scan.
CLOCK_OFFSET = "ClockOffset"

_VENOUS = re.compile(
    r"ven[oö]us|veno[sz]|venös|veineu|vein|^(manual|auto\w*?)?(ven|iv)(blood|\d*)$"
)


@dataclass(frozen=True)
class BloodFiles:
    tables: list[Path]
    metadata: list[dict[str, Any]]  # the merged sidecars of each table
    files: list[Path]  # the tables and their sidecars
    excluded: tuple[tuple[float, str], ...] = ()  # seconds from the scan's TimeZero, and a column


def find_blood(
    scan: ScanName, settings: Settings, runs: dict[ScanName, float], samples: ScanTimes
) -> BloodFiles:
    """A scan's blood tables, which may be none. Raises BadInputError if it is unclear whose.

    Args:
        scan: Its name.
        settings: The datasets.
        runs: Its runs in order of time, each with its TimeZero in seconds after the first's.
        samples: The rows of ``--exclude-samples``.
    """
    processed = _processed([scan, *runs][:2], settings)
    try:
        raw = _recordings(scan, list(runs), settings.bids_dir)
    except BadInputError:
        if not processed:
            raise
        raw = []
    found = raw + processed
    sidecars = [file.sidecars for file in found]
    metadata = [read_metadata(paths) for paths in sidecars]
    for file, fields in zip(found, metadata, strict=True):
        for run, offset in runs.items():
            if names.same_label("run", run.entities.get("run"), file.entities.get("run")):
                fields[CLOCK_OFFSET] = offset
    tables = [file.path for file in found]
    excluded = tuple((time + offset, column) for time, column, offset in samples.of(scan, runs))
    return BloodFiles(tables, metadata, [*tables, *chain(*sidecars)], excluded)


def kind_of(table: Path) -> str:
    """Whether a table is "venous", a "processed" input, or a "raw" arterial recording.

    >>> labels = ("manualvenous", "ven", "manualVen", "conventional", "intervention")
    >>> [kind_of(Path(f"recording-{label}_blood.tsv")) for label in labels]
    ['venous', 'venous', 'venous', 'raw', 'raw']
    """
    if _VENOUS.search(names.entities(table).get("recording", "").lower()):
        return "venous"
    return "processed" if names.suffix(table) in PROCESSED_SUFFIXES else "raw"


def _recordings(scan: ScanName, runs: list[ScanName], root: Path) -> list[Found]:
    """For each recording, and each run of a combined scan, the file named most like the scan.

    Blood belongs to an injection, however often its images were reconstructed.
    """
    files = derivatives.subject_files([root], scan.subject, "blood", ".tsv")
    files = [file for file in files if file.entities.get("ses") == scan.entities.get("ses")]
    nearest: dict[tuple[str, ScanName], Found] = {}
    for owner in [scan, *runs]:
        fitting = [file for file in files if file.serves(owner, shared=("rec",))]
        fitting.sort(key=lambda file: len(file.entities.items() & owner.entities.items()))
        nearest |= {(file.entities.get("recording", ""), owner): file for file in fitting}
    chosen = sorted(
        set(nearest.values()), key=lambda file: file.entities.get("recording", "") + file.path.name
    )
    for file in chosen:
        derivatives.require_own(file, scan, root, shared=("rec",))
    return chosen


def _processed(owners: list[ScanName], settings: Settings) -> list[Found]:
    """The processed curve of the first of these names that has one."""
    roots = derivatives.with_analyses(settings.derivatives.values())
    for owner in owners:
        found = [
            file
            for suffix in PROCESSED_SUFFIXES
            for file in derivatives.scan_files(roots, owner, suffix, ".tsv")
        ]
        if found:
            mend = "Give --derivatives only the folder of the one to use."
            chosen = derivatives.the_one(found, mend)
            derivatives.require_own(chosen, owners[0], settings.bids_dir, shared=("rec",))
            return [chosen]
    return []
