"""The tables that options name: times to leave out, and the user's own composite regions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from unicodedata import normalize

import numpy as np

from petsubspace.anatomy.composites import Composites, freesurfer_composites
from petsubspace.dataset import derivatives, names
from petsubspace.dataset.files import is_missing, numbers, read_table, require_file
from petsubspace.dataset.names import TIME_COLUMNS, ScanName
from petsubspace.errors import BadInputError
from petsubspace.settings import Analysis, Settings


@dataclass(frozen=True)
class ScanTimes:
    """Seconds from TimeZero, by the entities that a table's rows give.

    Each time is paired with its column of a blood table, which is empty for a whole row or frame.
    """

    rows: dict[ScanName, list[tuple[float, str]]] = field(default_factory=dict)

    def of(self, scan: ScanName, runs: dict[ScanName, float]) -> Iterator[tuple[float, str, float]]:
        """Each time as it is written, its column, and what to add to put it on the scan's clock.

        A row serves each scan that has all of its entities, as ``sub-01`` does every session. One
        that names a run is on that run's clock, whose offset ``runs`` gives.
        """
        clocks = [(name.entities, offset) for name, offset in {scan: 0.0, **runs}.items()]
        for named, times in self.rows.items():
            if offsets := [at for own, at in clocks if names.applies_to(named.entities, own)]:
                yield from ((time, column, offsets[0]) for time, column in times)


@dataclass(frozen=True)
class UserTables:
    frames: ScanTimes  # the starts of those to leave out
    samples: ScanTimes  # of blood, to leave out
    composites: Composites


def read_user_tables(settings: Settings) -> UserTables:
    """Read the files that the options name, each of which must exist."""
    analysis, root = settings.analysis, settings.bids_dir
    for path in analysis.files.values():
        require_file(path)
    return UserTables(
        _read_times(analysis.exclude_frames, "frame_start", root),
        _read_times(analysis.exclude_samples, "time", root),
        _read_composites(analysis.regions) if analysis.regions else {},
    )


def _read_times(path: Path | None, column: str, root: Path) -> ScanTimes:
    """A row that names no scan of the dataset is refused: its time would stay in unnoticed."""
    if path is None:
        return ScanTimes()
    table, found = read_table(path, ("scan", column)), defaultdict(list)
    times = numbers(table, column, path)
    subjects = [folder.name for folder in root.glob("sub-*")]
    columns = table.rename(columns=str.lower).get("column", {})
    for line, text, time in zip(table.index, table["scan"], times.tolist(), strict=True):
        if (scan := _named_scan(text, root, subjects)) is None:
            raise BadInputError(
                path, f"line {line}: {text!r} is no scan of the dataset. Write it as sub-01_ses-a."
            )
        if np.isnan(time):
            raise BadInputError(path, f"line {line} has no {column}. Give it in seconds.")
        found[scan].append((time, "" if is_missing(columns.get(line)) else columns[line]))
    return ScanTimes(dict(found))


def _named_scan(text: str, root: Path, subjects: list[str]) -> ScanName | None:
    """The entities in a cell, spelled as in the dataset, if a scan has every part of it."""
    parts = re.sub(r"_pet(\.[a-z.]+)?$", "", Path(text).name).split("_")
    stated = names.entities("_".join(parts).casefold())
    if len(stated) < len(parts) or "." in "".join(parts):
        return None
    fitting = [
        ScanName("_".join(f"{key}-{label}" for key, label in own.items() if key in stated))
        for subject in subjects
        if subject.casefold() == parts[0].casefold()
        for own in (scan.entities for scan in derivatives.raw_scans(subject, root))
        if names.applies_to(stated, {key: label.casefold() for key, label in own.items()})
    ]
    return min(fitting, key=lambda scan: scan.stem != "_".join(parts), default=None)


def _read_composites(path: Path) -> Composites:
    """Names that differ only in case, or in how an accent is encoded, are one region."""
    table, found = read_table(path, ("name", "member")), defaultdict(list)
    spelled: dict[str, str] = {}
    for line, *cells in table[["name", "member"]].itertuples():
        name, member = (normalize("NFC", cell) for cell in cells)
        if not (name and member):
            raise BadInputError(path, f"line {line} needs both a name and a member.")
        found[spelled.setdefault(name.casefold(), name)].append(member)
    if not found:
        raise BadInputError(path, "has no rows.")
    return {name: tuple(members) for name, members in found.items()}


def composites_for(
    labels: tuple[str, ...], users: Composites, analysis: Analysis, where: Path | str
) -> Composites:
    """FreeSurfer's composites and the user's, whose members may be composites made before them.

    Raises BadInputError, about ``where``, for a name that is neither a label nor a composite.
    """
    composites, plain = freesurfer_composites(labels), set(labels)
    for name, written in users.items():
        known = [*composites, *labels]
        spelled = {other.casefold(): other for other in known}
        members = [one if one in known else spelled.get(one.casefold(), one) for one in written]
        require_regions(members, known, f"--regions ({name})", where)
        parts = ([member] if member in plain else composites[member] for member in members)
        found = tuple(dict.fromkeys(label for part in parts for label in part))
        if name in TIME_COLUMNS or (name in plain and found != (name,)):
            raise BadInputError(where, f"already has a {name!r}. Rename that region in --regions.")
        composites[name] = found
    require_regions(analysis.ref_region, [*composites, *labels], "--ref-region", where)
    require_regions(analysis.k2prime_regions, [*composites, *labels], "--k2prime", where)
    return composites


def require_regions(
    wanted: Iterable[str], known: list[str], option: str, where: Path | str
) -> None:
    """Refuse a name that is not known, with the nearest that are."""
    if name := min(set(wanted) - set(known), default=""):
        by_lower = {other.lower(): other for other in known}
        near = [by_lower[other] for other in get_close_matches(name.lower(), by_lower, 5, 0.4)]
        raise BadInputError(
            where,
            f"has no region {name!r} for {option}. It has {', '.join(near or known[:5])}, ...",
        )
