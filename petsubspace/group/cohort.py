"""The cohort's scans, regional values and maps, as tidy tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import MERGED, is_brain
from petsubspace.dataset import names
from petsubspace.dataset.discovery import accepts, discover
from petsubspace.dataset.files import read_json
from petsubspace.dataset.images import read_grid
from petsubspace.dataset.names import PET_ENTITIES, ScanName
from petsubspace.dataset.results import MOTION_FIGURES, Result, current_scans, read_result
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.writing.output_folder import linked_datasets
from petsubspace.errors import BadInputError, MissingInputError
from petsubspace.group import analyses, measures
from petsubspace.group.analyses import FIT_KEYS, MAP_KEYS, REGIONAL_KEYS, SCAN_KEYS, WINDOW
from petsubspace.group.blood_flags import flag_blood
from petsubspace.group.stats.descriptive import outlying
from petsubspace.group.verdict import verdicts
from petsubspace.kinetics.quality import limits
from petsubspace.settings import TEMPLATE, Settings

_IDENTITY = ["scan", "participant_id", "session", "task", "run"]
_SUBJECT_SPACES = (None, "T1w", "T2w", "anat", "fsnative", "individual", "native", "scanner")
_OWN = [*WINDOW, "samples"]  # these may vary a little within an analysis
_FIT_COLUMNS = [
    *("scan", "seg", "table", "space", "grid", "path", *FIT_KEYS, *_OWN),
    *("Choices", "members", "composites", "one_tissue", "requested"),
]
_LABELS = ["region", "members", "brain", "overlapping"]
_NUMBERS = ["value", "se_percent", "se", "aic", "identifiable"]
_Row = dict[str, Any]
_NO_VALUES = "It has neither regional values nor maps in a template space."


@dataclass(frozen=True)
class Cohort:
    """What the participant level left.

    Attributes:
        results: Of the complete scans.
        scans: A row for every scan, with results or not.
        regional: A row for each scan, analysis and region.
        maps: A row for each map in a template space, with its ``path`` and its BIDS ``uri``.
        remarks: On scans that were kept apart, or whose blood is unlike the others'.
    """

    results: dict[str, Result]
    scans: pd.DataFrame
    regional: pd.DataFrame
    maps: pd.DataFrame
    remarks: list[str]

    def find(self, ending: str) -> list[Path]:
        """All scans' result files whose names end like this."""
        return [path for result in self.results.values() for path in result.find(ending)]


def load_cohort(settings: Settings) -> Cohort:
    """Read the selected scans' results, and sort them into analyses that may be pooled.

    Results are left out as stale if one of their inputs has changed.
    """
    rows, results, found = [], {}, []
    for result in _find_results(settings):
        try:
            own = list(_fits(result))
            rows.append(_scan_row(result, own, settings.execution.outcome))
        except BadInputError as error:
            rows.append(_scan_row(_without_results(result.name.stem, "failed", error.brief), []))
            continue
        if result.status == "complete":
            results[result.name.stem] = result
        found += own
    if all(row["status"] == "missing" for row in rows):
        cause = "holds no results for these scans. Run the participant level."
        raise MissingInputError(settings.output_dir, cause)

    table = _tell_apart(pd.DataFrame(rows))
    fits = pd.DataFrame(found, columns=_FIT_COLUMNS, dtype=object)
    fits = fits.merge(table[[*_IDENTITY, *SCAN_KEYS, "verdict"]], on="scan")
    fits = fits.astype({"t_star": float, "t_end": float, "samples": bool, "requested": bool})
    fits, rejected = _without_rejected(fits, table)
    fits["reference"] = fits.groupby(["tracer", "members"])["reference"].transform("first")
    fits["reference"], of_references = analyses.by_members(fits, "reference", "tracer")
    tables = analyses.with_analyses(fits[fits["seg"].notna()], REGIONAL_KEYS)
    maps = analyses.with_analyses(fits[fits["seg"].isna()], MAP_KEYS)
    maps["uri"] = [f"bids::{p.relative_to(settings.output_dir).as_posix()}" for p in maps["path"]]
    regional = _regional(tables)
    regional["region"], of_regions = analyses.by_members(regional, "region", "tracer", "seg")
    unlike = analyses.differences(pd.concat([tables, maps], ignore_index=True), results)
    remarks = [*rejected, *of_references, *of_regions, *unlike]
    if len(runs := tables["scan"][tables.duplicated(["analysis", "participant_id", "session"])]):
        remarks.append(
            f"Runs within a session are averaged, as for {runs.iloc[0]}. If they are different "
            "conditions, give each its own session or task, or choose one with --run-label."
        )
    scales = map(measures.scale, tables["model"], tables["measure"])
    relative = tables["analysis"][[scale == "brain" for scale in scales]]
    blood = {name: result.sidecar("_desc-input_blood.json") for name, result in results.items()}
    table["outlier_blood"], of_blood = flag_blood(table, blood)
    remarks += of_blood
    table = _flag_outliers(table, brain_rows(regional[regional["analysis"].isin(relative)]))
    return Cohort(results, table, regional.drop(columns="members"), maps, remarks)


def brain_rows(regional: pd.DataFrame) -> pd.DataFrame:
    """The rows of regions that are brain tissue."""
    return regional[regional["brain"].astype(bool)]


def _without_rejected(fits: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Leave out models that assume one tissue compartment, if any scan of the tracer rejects that.

    The scans that happen to suit such a model are no fair sample.
    """
    rejecting, remarks = table[table["one_tissue_holds"] == 0], []
    assumes = fits["model"].isin(measures.ONE_TISSUE_MODELS)
    doubted = assumes & fits["tracer"].isin(rejecting["tracer"])
    requested = fits["requested"]
    for (tracer, model, asked), _ in fits[doubted].groupby(["tracer", "model", requested]):
        named = analyses.named(rejecting["scan"][rejecting["tracer"] == tracer].tolist(), 3)
        fate = "are kept, as it was asked for, but may be biased" if asked else "are left out"
        scans = f"all scans of {tracer}" if tracer else "all scans"
        remarks.append(
            f"{model} assumes one tissue, which the curves of {named} reject. Its results {fate} "
            f"for {scans}. Prefer the reference Logan plot."
        )
    return fits[requested | ~doubted], remarks


def _fits(result: Result) -> Iterator[_Row]:
    """A row for each measure of each of a scan's tables, and for each map in a template space."""
    composites = dict[str, list[str]]()
    for path in result.find("_tacs.json"):
        composites |= read_json(path).get("Members", {})
    joined = {name: "+".join(sorted(labels)) for name, labels in composites.items()}

    def fit(model: str, measure: str, sidecar: dict[str, Any], path: Path) -> _Row:
        keys = analyses.fit_keys(result, model, measure, sidecar)
        named = sidecar["ReferenceRegion"] if keys["reference"] else ()
        labels = {label for name in named for label in composites.get(name, [name])}
        labels = sidecar.get("ReferenceMembers", labels) if named else labels
        pvc = names.entities(path).get("pvc") or result.estimate.get("PartialVolumeCorrection")
        return keys | {
            **dict(zip(WINDOW, result.window(sidecar), strict=True)),
            "scan": result.name.stem,
            "pvc": pvc_label(pvc),
            "samples": sidecar.get("Calibration") == "samples",
            "Choices": sidecar.get("Choices", {}),
            "members": "+".join(sorted(labels)),
            "one_tissue": sidecar.get("OneTissueHolds"),
            "requested": sidecar.get("Requested", False),
        }

    for table in result.parameters():
        own = {"seg": table.seg, "table": table}
        own["composites"] = joined if table.seg.endswith(MERGED) else {}
        for measure in table.measures:
            if measures.is_known(table.model, measure):
                yield fit(table.model, measure, table.sidecar, table.path) | own
    for path in result.find("_mimap.nii.gz"):
        entities = names.entities(path)
        kind, space = (entities["model"], entities["meas"]), entities.get("space")
        if space not in _SUBJECT_SPACES and measures.is_known(*kind):
            grid, sidecar = read_grid(path), read_json(names.sidecar_of(path))
            where = entities.get("cohort"), grid.shape, (grid.affine.round(2) + 0.0).tolist()
            own = {"space": space, "grid": str(where), "path": path}
            yield fit(*kind, sidecar, path) | own


def _regional(fits: pd.DataFrame) -> pd.DataFrame:
    """A row for each region of each fit."""
    rows = []
    for fit, table, measure, composites in fits[["table", "measure", "composites"]].itertuples():
        regions = table.values.index.tolist()
        overlapping = set(table.sidecar.get("Overlapping", ()))
        not_brain = set(table.sidecar.get("NotBrain", [r for r in regions if not is_brain(r)]))
        sources = [measure, f"{measure}-se", f"{measure}-se-abs", "AIC", "Identifiable"]
        columns = (table.values.get(name, [np.nan] * len(regions)) for name in sources)
        for name, *numbers in zip(regions, *columns, strict=True):
            labels = name, composites.get(name, name), name not in not_brain, name in overlapping
            rows.append((fit, *labels, *numbers))
    regional = pd.DataFrame(rows, columns=["fit", *_LABELS, *_NUMBERS]).set_index("fit")
    keys = fits[[*_IDENTITY, "analysis", *REGIONAL_KEYS, *_OWN, "verdict"]]
    return keys.join(regional, how="inner").reset_index(drop=True)


_UNFINISHED = {"missing": "It has not been processed.", "incomplete": "Its run was interrupted."}
_OUTLYING = {"motion": "mean_fd", "bound": "error_bound", "profile": "profile_distance"}


def _find_results(settings: Settings) -> list[Result]:
    """Every selected scan in the dataset or the output, with its results or why it has none."""
    output, selection = settings.output_dir, settings.selection
    datasets = linked_datasets(output) | settings.datasets
    found = discover(settings.bids_dir, selection)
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
            results[name.stem] = _without_results(name.stem, "removed", reason)
            continue
        try:
            results[name.stem] = read_result(output, name, datasets)
        except BadInputError as error:
            results[name.stem] = _without_results(name.stem, "failed", error.brief)
    for misnamed in found.misnamed:
        stem = names.split_name(Path(misnamed.path))[0]
        results[stem] = _without_results(stem, "failed", misnamed.brief)
    for subject in set(found.without_pet) - {name.subject for name in processed}:
        results[subject] = _without_results(subject, "missing", "This subject has no PET.")
    return [results[name] for name in sorted(results)]


def _without_results(name: str, status: str, reason: str) -> Result:
    return Result(ScanName(name), {"Reason": reason}, status)


def pvc_label(stated: str | None) -> str:
    """A partial volume correction's name. PETPrep's nopvc is none."""
    return (stated or "").replace("nopvc", "")


def _main_outcome(result: Result, leading: str | None) -> dict[str, str]:
    """What leads the scan's page, and the verdict on it."""
    name, word, reasons = "", "", []
    if found := verdicts(result, leading):
        name = f"{found[0]['Measure']} ({found[0]['Model']})"
        word, reasons = found[0]["Verdict"], found[0]["Reasons"]
    elif result.status == "failed":
        word, reasons = "failed", [result.record.get("Reason", "")]
    elif result.status == "complete":
        word, reasons = "failed", [*_withheld(result), *result.reasons]
    return {"outcome": name, "outcome_verdict": word, "outcome_reasons": " ".join(reasons)}


def _reason(result: Result, included: bool) -> str:
    """Why a scan is left out, or else the reasons for its verdict."""
    reason = result.record.get("Reason") or _UNFINISHED.get(result.status)
    reason = reason or " ".join(dict.fromkeys([*result.faults, *result.reasons]))
    if included or result.status != "complete":
        return reason
    if result.never_had_volume:
        return " ".join([_NO_VALUES, *_withheld(result)])
    return reason if result.verdict == "failed" or result.faults else f"{_NO_VALUES} {reason}"


def _withheld(result: Result) -> list[str]:
    return [str(each) for each in result.findings if each.kind == "withheld"]


def _scan_row(result: Result, fits: list[_Row], leading: str | None = None) -> _Row:
    """A row of scans.tsv. Its window is that of the fits which begin at t*, or else that of SUV."""
    entities, estimate = result.name.entities, result.estimate
    main = max(fits, key=lambda f: (not measures.is_static(f["model"]), f["t_star"]), default={})
    t_star = _number(estimate.get("TStar")) - estimate.get("InjectionStart", 0)
    one_tissue = [fit["one_tissue"] for fit in fits if fit["one_tissue"] is not None]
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
        "included": int(bool(fits)),
        **_main_outcome(result, leading),
        "estimator": estimate.get("Estimator", ""),
        "t_star": main.get("t_star", t_star),
        "t_end": main.get("t_end", np.nan),
        "verdict": result.shown_verdict,
        "error_bound": _number(estimate.get("ErrorBound")),
        "relative_error_bound": _number(estimate.get("RelativeErrorBound")),
        "absolute_error_bound": _number(estimate.get("AbsoluteErrorBound")),
        "pm": _number(result.sidecar("_agreement.json").get("PM")),
        "seen_by_input_model": int(any(own.get("SeenByInputModel") for own in (estimate, trapped))),
        "hmc_method": result.sidecar("_timeseries.json").get("MotionCorrectionMethod", uncorrected),
        **dict.fromkeys(MOTION_FIGURES, np.nan),
        **result.motion_summary(),
        "registration_quality": _number(registration.get("RegistrationQuality")),
        "brain_coverage": _number(registration.get("BrainCoverage")),
        "one_tissue_holds": float(min(one_tissue, default=np.nan)),
        "reason": _reason(result, bool(fits)),
    }


def _tell_apart(scans: pd.DataFrame) -> pd.DataFrame:
    """With one spelling for each tracer, and a condition where a session holds several tasks."""
    compound = scans["tracer"].map(units.compound)
    scans = scans.assign(tracer=scans.groupby(compound)["tracer"].transform("first"))
    # A task that only renames a session must not keep it from being paired with another.
    tasks = scans.groupby(["participant_id", "session", "tracer"])["task"].transform("nunique")
    several = tasks.groupby(scans["tracer"]).transform("max") > 1
    return scans.assign(condition=scans["task"].where(several, ""))


def _flag_outliers(scans: pd.DataFrame, relative: pd.DataFrame) -> pd.DataFrame:
    """Flag scans unlike the rest. ``relative`` holds regional values over the brain's mean."""
    typical = relative.groupby(["analysis", "region"])["value"].transform("median")
    distance = (relative["value"] / typical - 1).abs().groupby(relative["scan"]).mean()
    scans = scans.assign(profile_distance=scans["scan"].map(distance).astype(float))
    peers = [scans["tracer"], scans["estimator"]]
    for flag, column in _OUTLYING.items():
        # In a very even cohort, a value a third above the median is still no outlier.
        least = limits.OUTLIER_Z * scans[column].groupby(peers).transform("median") / 10
        excess = outlying(scans[column], peers, least, limits.FEWEST_PEERS)
        scans[f"outlier_{flag}"] = (excess > 0).astype(int)
    return scans[scans.columns.drop("reason")].assign(outlier_retest=0, reason=scans["reason"])


def _number(value: float | None) -> float:
    return np.nan if value is None else value
