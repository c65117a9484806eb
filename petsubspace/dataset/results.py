"""Reading back what the participant level wrote, for the pages and for the group level.

Results of earlier releases are brought to today's format here, as they are read.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.arrays import Floats
from petsubspace.dataset import names
from petsubspace.dataset.files import numbers, read_json, read_sidecar, read_table
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.writing import input_state, record
from petsubspace.errors import Finding
from petsubspace.kinetics.timing import ROUNDING

_COMBINE = "If this run continues the injection of an earlier one, join them with --combine-runs."
# Format 1 gave a scan's faults only among the reasons for its verdict. They began like this.
_FORMAT_1_FAULTS = (
    *("The scan ends", "The scan has", "The scan begins", "Nothing was recorded"),
    *("No curve holds", "The frame that starts", "The first frames", "The brain shows no washout"),
)
# Before format 4 the estimate's doubts were no findings, but the reasons before this one.
_ON_THE_BOUND = ("The input's uncertainty", "The curves leave the input", "The curves fix")
_FORMAT_1_ZERO = 1e-12  # it left rounding errors in the reference region's own BP_ND
MOTION_FIGURES = (  # the keys of `Result.motion_summary`
    *("mean_fd", "max_displacement", "borrowed_frames", "unconverged_frames"),
    *("within_frame_risk_frames", "attenuation_risk_frames"),
)


@dataclass(frozen=True)
class Parameters:
    """A ``kinpar`` table, with the regions' names as its index."""

    seg: str
    model: str
    values: pd.DataFrame
    sidecar: dict[str, Any]
    window: tuple[float, float]  # the fitted frames' start and end, in seconds since injection
    path: Path

    @property
    def pvc(self) -> str:
        """The correction for partial volume, or nothing."""
        return names.entities(self.path).get("pvc", "")

    @property
    def measures(self) -> list[str]:
        """The outcomes, as against their errors and the goodness of the fit."""
        return [name for name in self.values if f"{name}-se" in self.values]

    def beside(self, ending: str) -> Path:
        """Where another file about the same regions belongs, such as their ``morph.tsv``."""
        return self.path.with_name(f"{self.path.name.split('_model-')[0]}_{ending}")


@dataclass(frozen=True)
class Result:
    """One scan's results.

    Attributes:
        name: The scan's.
        record: The content of its record in the log folder.
        status: One of complete, stale, incomplete, failed, skipped, missing and removed.
        files: Its result files. There are none unless the scan is complete.
        estimate: The sidecar of the input that was estimated without blood.
    """

    name: ScanName
    record: dict[str, Any]
    status: str
    files: tuple[Path, ...] = ()
    estimate: dict[str, Any] = field(default_factory=dict)

    def find(self, ending: str) -> list[Path]:
        """The files whose names end like this."""
        return [path for path in self.files if path.name.endswith(ending)]

    @property
    def findings(self) -> list[Finding]:
        """What was assumed, withheld or doubted."""
        found = record.findings_of(self.record)
        if "Findings" not in self.record and self.verdict == "uncertain":
            reasons = takewhile(lambda each: not each.startswith(_ON_THE_BOUND), self.reasons)
            found += [Finding("warning", "estimate", reason) for reason in reasons]
        return found

    @property
    def faults(self) -> list[str]:
        """What is wrong with the scan itself, such as an empty frame."""
        return self.estimate.get("Faults", [])

    @property
    def verdict(self) -> str | None:
        """Reliable, uncertain or failed, of the blood-free V_T."""
        return self.estimate.get("Verdict")

    @property
    def never_had_volume(self) -> bool:
        """Whether V_T is missing because the scan is static or its tracer trapped."""
        trapped = any("_model-subspacePatlak_" in path.name for path in self.files)
        return trapped or not self.estimate.get("Dynamic", True)

    @property
    def shown_verdict(self) -> str:
        """The verdict for readers. It is empty if V_T was never to be had, which is no failure."""
        return "" if self.never_had_volume else self.verdict or ""

    @property
    def reasons(self) -> list[str]:
        """Those for the verdict."""
        reasons = self.estimate.get("VerdictReasons", [])
        later_run = self.name.entities.get("run", "").lstrip("0") not in ("", "1")
        return [*reasons, _COMBINE] if later_run and self.verdict == "failed" else reasons

    def sidecar(self, ending: str) -> dict[str, Any]:
        """The content of the JSON file whose name ends like this; empty if there is none."""
        found = self.find(ending)
        return read_json(found[0]) if found else {}

    def parameters(self) -> list[Parameters]:
        """The tables of regional values, one for each model and set of regions."""
        return [self._parameters(path) for path in self.find("_kinpar.tsv")]

    def window(self, sidecar: Mapping[str, Any]) -> tuple[float, float]:
        """The start and end of the fit that a sidecar describes, in seconds since injection."""
        injection = self.estimate.get("InjectionStart", 0)
        if "TEnd" in sidecar:
            both = np.array([sidecar["TStar"], sidecar["TEnd"]], float) - injection  # null is NaN
            return float(both[0]), float(both[1])
        # Format 1 fitted to the scan's end, from the first frame at t* or, without one, the start.
        if self.frames is None:
            return (sidecar.get("TStar") or np.nan) - injection, np.nan
        start, end = self.frames
        fitted = (end > 0) & (start >= sidecar.get("TStar", -np.inf) - injection - ROUNDING)
        return float(start[fitted][0]), float(end[-1])

    @cached_property
    def frames(self) -> tuple[Floats, Floats] | None:
        """The start and end of every frame in seconds since injection, if a sidecar gives them."""
        sidecar = self.sidecar("_tacs.json") or self.sidecar("_pet.json")
        if "FrameDuration" in sidecar:
            start = np.array(sidecar["FrameTimesStart"]) - sidecar["InjectionStart"]
            return start, start + sidecar["FrameDuration"]
        for path in self.find("_desc-used_frames.tsv"):
            table, injection = read_table(path), self.estimate["InjectionStart"]
            start, end = (numbers(table, name, path) - injection for name in names.TIME_COLUMNS)
            return start, end
        return None

    @cached_property
    def stability(self) -> dict[str, pd.DataFrame]:
        """The tables of refits to shorter scans, by their files' names."""
        return {path.name: read_refits(path, "scan_end") for path in self.find("_stability.tsv")}

    def _parameters(self, path: Path) -> Parameters:
        table, entities = read_table(path, ("name",)), names.entities(path)
        columns = table.columns.drop("name")
        values = pd.DataFrame(numbers(table, columns, path), table["name"].to_numpy(), columns)
        sidecar = read_sidecar(path)
        values, window = _upgrade_values(values), self.window(sidecar)
        return Parameters(entities["seg"], entities["model"], values, sidecar, window, path)

    def motion_summary(self) -> dict[str, float]:
        """Figures that sum up the confounds table; none if motion was not corrected here."""
        found = self.find("_desc-confounds_timeseries.tsv")
        return _summarise_motion(found[0]) if found else {}


def read_result(output: Path, name: ScanName, datasets: Mapping[str, Path] | None = None) -> Result:
    """A scan's results. With ``datasets``, they are stale if an input there has changed since."""
    content = record.read_record(record.record_path(output, name))
    if content.get("Status") == "complete":
        if changed := input_state.changed_inputs(content, datasets or {}, output):
            reason = f"{record.stale_reason(changed)} Run the participant level again."
            return Result(name, content | {"Reason": reason}, "stale")
        lost = record.lost_files(output, content)
        # Images may be removed to save space, but without a table the numbers would mislead.
        if needed := [file for file in lost if file.endswith((".tsv", ".json"))]:
            reason = f"{Path(needed[0]).name} was removed or changed. Run the participant level."
            return Result(name, content | {"Reason": reason}, "incomplete")
        kept = tuple(output / file for file in content["Files"] if file not in lost)
        return _complete(name, content, kept)
    if content:
        return Result(name, content, content["Status"])
    # Results that were copied here without their log folder are known by their names.
    found = sorted((output / name.folder).glob("sub-*"))
    own = tuple(path for path in found if ScanName.of(path) == name)
    estimated = any(path.name.endswith("_inputintegral.json") for path in own)
    return _complete(name, {}, own) if estimated else Result(name, {}, "missing")


def read_refits(path: Path, varied: str) -> pd.DataFrame:
    """A table of refits that differ in the column ``varied``: scan_end or t_star."""
    table = read_table(path, ("model", "measure", "name", varied, "value"))
    return table.assign(**{name: numbers(table, name, path) for name in (varied, "value")})


def _complete(name: ScanName, content: dict[str, Any], files: tuple[Path, ...]) -> Result:
    """Format 1 kept the fits of a faulty scan, which are left out here as they would be today."""
    estimate = Result(name, content, "complete", files).sidecar("_inputintegral.json")
    if estimate and "Faults" not in estimate:
        reasons = estimate.get("VerdictReasons", [])
        estimate["Faults"] = [reason for reason in reasons if reason.startswith(_FORMAT_1_FAULTS)]
        if estimate["Faults"]:
            files = tuple(path for path in files if names.suffix(path) not in ("kinpar", "mimap"))
    return Result(name, content, "complete", files, estimate)


def _upgrade_values(table: pd.DataFrame) -> pd.DataFrame:
    """Format 1 gave standard errors only in percent, and zero only to within rounding."""
    for name in table:
        percent, absolute = f"{name}-se", f"{name}-se-abs"
        if percent in table and absolute not in table:
            table[absolute] = (table[percent] * table[name]).abs() / 100
            table.loc[table[name].abs() < _FORMAT_1_ZERO, [name, percent, absolute]] = 0, np.nan, 0
    return table


def current_scans(raw: Iterable[ScanName], output: Path) -> list[ScanName]:
    """The raw dataset's scans, with the runs that were last analysed together taken as one."""

    def current(name: ScanName) -> ScanName:
        joined = record.read_record(record.record_path(output, name.without_run))
        together = name.stem in joined.get("Runs", ()) and not joined.get("Superseded")
        return name.without_run if together else name

    return sorted(set(map(current, raw)))


def _summarise_motion(path: Path) -> dict[str, float]:
    table = read_table(path, ("hmc_status",))
    estimated = (table.pop("hmc_status") == "estimated").to_numpy()
    if not estimated.any():
        return {}
    values = {name: numbers(table, name, path) for name in table}
    return {
        "mean_fd": float(np.nanmean(values["framewise_displacement"])),
        "max_displacement": float(np.nanmax(values["displacement"])),
        "borrowed_frames": int((~estimated).sum()),
        "unconverged_frames": int((values["hmc_converged"][estimated] == 0).sum()),
        "within_frame_risk_frames": int(values["within_frame_risk"].sum()),
        "attenuation_risk_frames": int(values["attenuation_risk"].sum()),
    }
