"""The input models in group/inputmodel.json: learning them from arterial lines, and storing them.

Scans' results may rest on that file, so it outlives the group's other files and is not listed in
the group's record.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from petsubspace.dataset import files
from petsubspace.dataset.files import read_json
from petsubspace.dataset.results import Result
from petsubspace.dataset.stored_input_model import Protocol, file_content, read_entries
from petsubspace.errors import BadInputError
from petsubspace.kinetics.lines import learning
from petsubspace.kinetics.lines.record import Line

FILE = "inputmodel.json"
_Measured = tuple[str, dict[str, Any]]  # a subject, and the MeasuredInput of one of its scans


def learn_from(results: Iterable[Result]) -> list[dict[str, Any]]:
    """An entry for each tracer and way of injection with lines in three or more subjects.

    Scans with a fault take no part.
    """
    alike: dict[tuple[str, ...], list[_Measured]] = defaultdict(list)
    venous: dict[tuple[str, ...], list[_Measured]] = defaultdict(list)
    for result in (result for result in results if not result.faults):
        if pairs := result.sidecar("_desc-venous_blood.json").get("VenousOverArterial"):
            venous[Protocol.from_fields(pairs).administration].append((result.name.subject, pairs))
        measured = result.sidecar("_agreement.json").get("MeasuredInput")
        if measured and measured["TracerName"]:
            alike[_kind(measured)].append((result.name.subject, measured))
    return [
        files.plain(_entry(scans, venous[Protocol.from_fields(scans[0][1]).administration]))
        for scans in alike.values()
        if len({subject for subject, _ in scans}) >= learning.MIN_SUBJECTS
    ]


def _entry(scans: list[_Measured], venous: list[_Measured]) -> dict[str, Any]:
    subjects = [subject for subject, _ in scans]
    lines = [Line.from_fields(measured) for _, measured in scans]
    model = replace(learning.learn(lines, subjects), venous=learning.learn_venous(venous))
    return {
        **Protocol.from_fields(scans[0][1]).to_fields(),
        "Outcome": "Ki" if all(line.trapped for line in lines) else "VT",
        "Scans": len(scans),
        **model.to_fields(),
        "LeaveOneOut": learning.leave_one_subject_out(lines, subjects),
        "ScanChecksums": sorted(measured["ScanChecksum"] for _, measured in scans),
    }


def store(learnt: list[dict[str, Any]], output: Path) -> tuple[str, list[str]]:
    """Add newly learnt models to the group folder. Returns their file's name, and remarks.

    They replace only the models of their own tracer and protocol. A file that any scan's results
    rest on is never changed, so they then go into inputmodel_2.json, or the next that is free.
    """
    for number in count(1):
        path = output / "group" / (FILE if number == 1 else f"inputmodel_{number}.json")
        earlier = stored_entries(path)
        kept = [entry for entry in earlier if _kind(entry) not in map(_kind, learnt)]
        if all(entry in earlier for entry in learnt):
            break
        if not _in_use(path, output):
            files.write_json(path, file_content(learnt + kept))
            break
    remarks = [
        f"These scans cannot teach an input model of {Protocol.from_fields(entry)}, so "
        f"group/{path.name} keeps the one that an earlier run learnt."
        for entry in kept
    ]
    if path.name != FILE:
        remarks.append(
            f"Scans' results rest on group/{FILE}, so it is unchanged. The model that these scans "
            f"give is in group/{path.name}. To use it, run the participant level again with that "
            "file as --input-model."
        )
    return path.name, remarks


def stored_entries(path: Path) -> list[dict[str, Any]]:
    """The entries of a file of input models; none if it is missing or damaged."""
    with suppress(BadInputError):
        return read_entries(path)
    return []


def _kind(entry: dict[str, Any]) -> tuple[str, ...]:
    protocol = Protocol.from_fields(entry)
    return *protocol.administration, protocol.curves


def _in_use(path: Path, output: Path) -> bool:
    """Whether any scan in the output folder, selected or not, had this file as --input-model."""
    for scan_record in output.glob("sub-*/log/sub-*_record.json"):
        with suppress(BadInputError):
            given = read_json(scan_record).get("OptionFiles", {}).get("input_model")
            if given and (output / given["Path"]).resolve() == path.resolve():
                return True
    return False
