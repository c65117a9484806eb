"""Reading a group/inputmodel.json, and choosing the model that fits a scan."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from petsubspace.dataset.files import read_json
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.lines.model import InputModel

FORMAT = 2


class Protocol(NamedTuple):
    """What a scan must share with those from which its input model was learnt."""

    tracer: str
    nuclide: str
    injection: str
    curves: str  # what the brain's curves are, such as "kinetic clusters"

    def to_fields(self) -> dict[str, str]:
        return dict(zip(_PROTOCOL_FIELDS, self, strict=True))

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Protocol":
        return cls(*(str(fields[name]) for name in _PROTOCOL_FIELDS))

    @property
    def administration(self) -> tuple[str, str, str]:
        """The compound, the nuclide and the way of injection, whatever their spelling."""
        return units.compound(self.tracer), self.nuclide, self.injection

    def __str__(self) -> str:
        nuclide = f"{self.nuclide}, " if self.nuclide else ""
        return f"{self.tracer or 'a tracer without a TracerName'} ({nuclide}{self.injection})"


_PROTOCOL_FIELDS = ("TracerName", "TracerRadionuclide", "Injection", "Curves")


@dataclass(frozen=True, eq=False)
class StoredModel:
    """One entry of the file.

    Attributes:
        checksum: Equal for equal entries, so that results can say which model they rest on.
        seen: The `scan_mark` of each scan that it was learnt from.
    """

    protocol: Protocol
    model: InputModel
    checksum: str
    seen: frozenset[str]


def protocol_of(acquisition: Acquisition, curves: str = "") -> Protocol:
    """A scan's protocol, from its sidecar and the kind of its curves."""
    fields = acquisition.sidecar_fields()
    mode = str(fields.get("ModeOfAdministration")).lower()
    injection = " plus ".join(way for way in ("bolus", "infusion") if way in mode) or "bolus"
    nuclide = units.nuclide(str(fields.get("TracerRadionuclide")))
    tracer = str(fields.get("TracerName", "")).strip()
    return Protocol(tracer, nuclide[0] if nuclide else "", injection, curves)


def scan_mark(name: str, acquisition: Acquisition) -> str:
    """A checksum that tells a scan from all others, and that no option of the analysis changes."""
    fields = acquisition.sidecar_fields()
    return _checksum([name, *map(fields.get, ("InjectedRadioactivity", "TimeZero"))])


def read_entries(path: Path) -> list[dict[str, Any]]:
    """The file's entries as they were written, each in its own format. Raises BadInputError."""
    content = read_json(path)
    mend = "Use the group/inputmodel.json that the group level writes, unchanged."
    if content.get("InputModelFormat") not in (1, FORMAT):
        raise BadInputError(path, f"is not an input model that this version can read. {mend}")
    entries = content.get("Models")
    # Nothing but the group level's own numbers gets past this, so they need no further checks.
    if not entries or content.get("Checksum") != _checksum(entries):
        raise BadInputError(path, f"has been edited or damaged. {mend}")
    return entries


def read_input_models(path: Path) -> list[StoredModel]:
    """Every model in the file. Raises BadInputError."""
    return [
        StoredModel(
            Protocol.from_fields(entry),
            InputModel.from_fields(entry if "Predictors" in entry else _from_format_1(entry)),
            _checksum(entry),
            frozenset(entry["ScanChecksums"]),
        )
        for entry in read_entries(path)
    ]


def file_content(entries: list[dict[str, Any]]) -> dict[str, Any]:
    """What `read_input_models` reads, from entries that hold only plain and finite values."""
    return {"InputModelFormat": FORMAT, "Checksum": _checksum(entries), "Models": entries}


def choose_input_model(path: Path, protocol: Protocol) -> StoredModel:
    """The file's model for this tracer and way of injection, or BadInputError.

    One that was learnt from other kinds of curves serves too, but without reading the brain's.
    """
    alike = models_for(path, [protocol])
    for one in alike:
        if one.protocol.curves == protocol.curves:
            return one
    return replace(alike[0], model=alike[0].model.without_brain())


def models_for(path: Path, protocols: Sequence[Protocol]) -> list[StoredModel]:
    """The file's models that serve any of these scans. Raises BadInputError if there are none."""
    stored, wanted = read_input_models(path), {each.administration for each in protocols}
    if alike := [one for one in stored if one.protocol.administration in wanted]:
        return alike
    held = " and ".join(dict.fromkeys(str(one.protocol) for one in stored))
    raise BadInputError(path, f"was learnt from {held}, and this scan is of {protocols[0]}.")


def _from_format_1(entry: dict[str, Any]) -> dict[str, Any]:
    """Format 1's predictors from uptake and dose, in today's form.

    Each also depended on the level of the late plasma curve, which is taken at its mean here.
    """
    times = tail.EARLY_SECONDS + tail.STEP * np.arange(len(entry["MeanLogTail"]))
    height = np.average(entry["MeanLogTail"], weights=(times <= 3600) / times)
    spread = np.linalg.norm([entry["Spreads"]["Level"], entry["Spreads"]["Smooth"]])
    predictors = {
        name: {
            "Offset": old["Offset"] + old["Slope"] * height,
            "Noise": np.hypot(old["Noise"], old["Slope"] * spread),
        }
        for name, old in entry["Signs"].items()
        if name in ("Uptake", "Dose")
    }
    return entry | {"Predictors": predictors, "Horizon": times[-1]}


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]
