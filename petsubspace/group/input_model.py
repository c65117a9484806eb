"""The content of group/inputmodel.json, from the scans that had an arterial line."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from petsubspace.dataset.stored_input_model import Protocol, file_content
from petsubspace.kinetics.lines.learning import MIN_SUBJECTS, learn, leave_one_subject_out
from petsubspace.kinetics.lines.record import Line

_Measured = tuple[str, dict[str, Any]]  # a subject, and the MeasuredInput of one of its scans


def learn_input_models(sidecars: Mapping[str, tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """A model for each tracer and way of injection with lines in three or more subjects.

    Args:
        sidecars: For each scan, its subject and the fields of its ``desc-blood_agreement.json``.

    Returns:
        The file's content, with its entries under ``Models``; or nothing if there are none.
    """
    alike: dict[tuple[str, ...], list[_Measured]] = defaultdict(list)
    for _, (subject, sidecar) in sorted(sidecars.items()):
        if measured := sidecar.get("MeasuredInput"):
            protocol = Protocol.from_fields(measured)
            if protocol.tracer:
                alike[*protocol.administration, protocol.curves].append((subject, measured))
    entries = [
        _entry(scans)
        for scans in alike.values()
        if len({subject for subject, _ in scans}) >= MIN_SUBJECTS
    ]
    return file_content(entries) if entries else {}


def _entry(scans: list[_Measured]) -> dict[str, Any]:
    subjects = [subject for subject, _ in scans]
    lines = [Line.from_fields(measured) for _, measured in scans]
    return {
        **Protocol.from_fields(scans[0][1]).to_fields(),
        "Outcome": "Ki" if all(line.trapped for line in lines) else "VT",
        "Scans": len(scans),
        **learn(lines, subjects).to_fields(),
        "LeaveOneOut": leave_one_subject_out(lines, subjects),
        "ScanChecksums": sorted(measured["ScanChecksum"] for _, measured in scans),
    }
