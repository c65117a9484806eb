"""The cohort's scans: which there are, and a row of facts on each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.dataset import names
from petsubspace.dataset.discovery import accepts, discover
from petsubspace.dataset.names import PET_ENTITIES, ScanName
from petsubspace.dataset.results import Result, current_scans, read_result
from petsubspace.dataset.sidecar import units
from petsubspace.errors import BadInputError
from petsubspace.group.columns import MOTION_COLUMNS
from petsubspace.group.stats.descriptive import high_outliers
from petsubspace.settings import TEMPLATE, Selection

_UNFINISHED = {"missing": "It has not been processed.", "incomplete": "Its run was interrupted."}
_OUTLYING = {"motion": "mean_fd", "bound": "error_bound", "profile": "profile_distance"}


def find_results(
    bids_dir: Path, output: Path, selection: Selection, datasets: Mapping[str, Path]
) -> list[Result]:
    """A result for every selected scan that the dataset or the output knows, if only an excuse."""
    found = discover(bids_dir, selection)
    raw, wanted = set(current_scans(found.scans, output)), {**selection.pet, **selection.labels}
    processed = {
        ScanName.of(path)
        for pattern in ("log/sub-*_record", "pet/sub-*_inputintegral", "*/pet/sub-*_inputintegral")
        for path in output.glob(f"sub-*/{pattern}.json")
    }
    # The runs of a combined scan, or the other way round, are the same frames over again.
    twins = {twin for name in found.scans for twin in (name, name.without_run)} - raw
    results = {}
    for name in sorted((processed - twins) | raw):
        if not accepts(wanted, name.entities, PET_ENTITIES):
            continue
        if raw and name not in raw:
            reason = "It is no longer in the raw dataset, so its results were left out."
            results[name.stem] = without_results(name.stem, "removed", reason)
            continue
        try:
            results[name.stem] = read_result(output, name, datasets)
        except BadInputError as error:
            results[name.stem] = without_results(name.stem, "failed", error.brief)
    for misnamed in found.misnamed:
        stem = names.split_name(Path(misnamed.path))[0]
        results[stem] = without_results(stem, "failed", misnamed.brief)
    for subject in set(found.without_pet) - {name.subject for name in processed}:
        results[subject] = without_results(subject, "missing", "This subject has no PET.")
    return [results[name] for name in sorted(results)]


def without_results(name: str, status: str, reason: str) -> Result:
    return Result(ScanName(name), {"Reason": reason}, status)


def pvc_label(stated: str | None) -> str:
    return (stated or "").replace("nopvc", "")


def scan_row(result: Result) -> dict[str, Any]:
    entities, estimate = result.name.entities, result.estimate
    reason = result.record.get("Reason") or _UNFINISHED.get(result.status)
    registration = result.sidecar(f"_to-{TEMPLATE}_mode-image_xfm.json")
    trapped = result.sidecar("_model-subspacePatlak_kinpar.json")
    uncorrected = "none" if estimate.get("Source") == "raw" else ""
    return {
        "scan": result.name.stem,
        "participant_id": result.name.subject,
        "session": entities.get("ses", ""),
        **{key: entities.get(key, "") for key in ("task", "trc", "rec", "run")},
        "tracer": str(estimate.get("TracerName") or entities.get("trc", "")).strip(),
        "nuclide": str(estimate.get("TracerRadionuclide") or ""),
        "source": estimate.get("Source", ""),
        "pvc": pvc_label(estimate.get("PartialVolumeCorrection")),
        "status": result.status,
        "included": 0,
        "estimator": estimate.get("Estimator", ""),
        "t_star": _number(estimate.get("TStar")) - estimate.get("InjectionStart", 0),
        "t_end": np.nan,
        "verdict": result.shown_verdict,
        "error_bound": _number(estimate.get("ErrorBound")),
        "relative_error_bound": _number(estimate.get("RelativeErrorBound")),
        "absolute_error_bound": _number(estimate.get("AbsoluteErrorBound")),
        "pm": _number(result.sidecar("_agreement.json").get("PM")),
        "seen_by_input_model": int(any(own.get("SeenByInputModel") for own in (estimate, trapped))),
        "hmc_method": result.sidecar("_timeseries.json").get("MotionCorrectionMethod", uncorrected),
        **dict.fromkeys(MOTION_COLUMNS, np.nan),
        **result.motion_summary(),
        "registration_quality": _number(registration.get("RegistrationQuality")),
        "brain_coverage": _number(registration.get("BrainCoverage")),
        "reason": reason or " ".join(dict.fromkeys([*result.faults, *result.reasons])),
    }


def tell_apart(scans: pd.DataFrame) -> pd.DataFrame:
    """With one spelling for each tracer, and a condition where a session holds several tasks."""
    compound = scans["tracer"].map(units.compound)
    scans = scans.assign(tracer=scans.groupby(compound)["tracer"].transform("first"))
    # A task that only renames a session must not keep it from being paired with another.
    tasks = scans.groupby(["participant_id", "session", "tracer"])["task"].transform("nunique")
    several = tasks.groupby(scans["tracer"]).transform("max") > 1
    return scans.assign(condition=scans["task"].where(several, ""))


def flag_outliers(scans: pd.DataFrame, relative: pd.DataFrame) -> pd.DataFrame:
    """``relative`` holds the regional values that are relative to the whole brain."""
    typical = relative.groupby(["analysis", "region"])["value"].transform("median")
    distance = (relative["value"] / typical - 1).abs().groupby(relative["scan"]).mean()
    scans = scans.assign(profile_distance=scans["scan"].map(distance).astype(float))
    peers = scans.groupby(["tracer", "estimator"])
    for flag, column in _OUTLYING.items():
        outliers = peers[column].transform(lambda values: high_outliers(values.to_numpy(float)))
        scans[f"outlier_{flag}"] = outliers.astype(int)
    return scans[scans.columns.drop("reason")].assign(outlier_retest=0, reason=scans["reason"])


def _number(value: float | None) -> float:
    return np.nan if value is None else value
