"""The cohort's scans, regional values and maps, as tidy tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import is_brain
from petsubspace.dataset import names
from petsubspace.dataset.images import read_grid
from petsubspace.dataset.results import Result
from petsubspace.dataset.text import read_json
from petsubspace.errors import BadInputError, MissingInputError
from petsubspace.group import analyses, measures, scans
from petsubspace.group.analyses import FIT_KEYS, MAP_KEYS, MERGED, REGIONAL_KEYS, SCAN_KEYS, WINDOW
from petsubspace.settings import Selection

_IDENTITY = ["scan", "participant_id", "session", "task", "run"]
_SUBJECT_SPACES = (None, "T1w", "T2w", "anat", "fsnative", "individual", "native", "scanner")
_OWN = [*WINDOW, "samples"]  # these may vary a little within an analysis
_FIT_COLUMNS = [
    *("scan", "seg", "table", "space", "grid", "path", *FIT_KEYS, *_OWN),
    *("Choices", "members", "composites", "one_tissue", "requested"),
]
_NUMBERS = {"value": "", "se_percent": "-se", "se": "-se-abs"}
_NO_VALUES = "It has neither regional values nor maps in a template space."


@dataclass(frozen=True)
class Cohort:
    """What the participant level left.

    Attributes:
        results: Of the complete scans.
        scans: A row for every scan, with results or not.
        regional: A row for each scan, analysis and region.
        maps: A row for each map in a template space.
        remarks: On scans that were kept apart.
    """

    results: dict[str, Result]
    scans: pd.DataFrame
    regional: pd.DataFrame
    maps: pd.DataFrame
    remarks: list[str]


def load_cohort(
    bids_dir: Path, output: Path, selection: Selection, datasets: Mapping[str, Path]
) -> Cohort:
    """Results are left out as stale if one of their inputs in ``datasets`` has changed."""
    rows, results, found = [], {}, []
    for result in scans.find_results(bids_dir, output, selection, datasets):
        try:
            row, own = scans.scan_row(result), list(_fits(result))
        except BadInputError as error:
            result = scans.without_results(result.name.stem, "failed", error.brief)
            row, own = scans.scan_row(result), []
        if result.status == "complete":
            results[row["scan"]] = result
            if not own and result.never_had_volume:
                withheld = [str(each) for each in result.findings if each.kind == "withheld"]
                row["reason"] = " ".join([_NO_VALUES, *withheld])
            elif not own and result.verdict != "failed" and not result.faults:
                row["reason"] = f"{_NO_VALUES} {row['reason']}"
        judged = (fit["one_tissue"] for fit in own if fit["one_tissue"] is not None)
        row["one_tissue_holds"] = float(min(judged, default=np.nan))
        rows.append(row | _main_window(own) | {"included": int(bool(own))})
        found += own
    if all(row["status"] == "missing" for row in rows):
        raise MissingInputError(
            output, "holds no results for these scans. Run the participant level."
        )

    table = scans.tell_apart(pd.DataFrame(rows))
    fits = pd.DataFrame(found, columns=_FIT_COLUMNS, dtype=object)
    fits = fits.merge(table[[*_IDENTITY, *SCAN_KEYS, "verdict"]], on="scan")
    fits, rejected = _without_rejected(fits.astype(dict.fromkeys(WINDOW, float)), table)
    fits["reference"] = fits.groupby(["tracer", "members"])["reference"].transform("first")
    fits["reference"], of_references = analyses.by_members(fits, "reference", "tracer")
    tables = analyses.with_analyses(fits[fits["seg"].notna()], REGIONAL_KEYS)
    maps = analyses.with_analyses(fits[fits["seg"].isna()], MAP_KEYS)
    regional = _regional(tables)
    regional["region"], of_regions = analyses.by_members(regional, "region", "tracer", "seg")
    unlike = analyses.differences(pd.concat([tables, maps], ignore_index=True))
    remarks = [*rejected, *of_references, *of_regions, *unlike]
    if len(runs := tables["scan"][tables.duplicated(["analysis", "participant_id", "session"])]):
        remarks.append(
            f"Runs within a session are averaged, as for {runs.iloc[0]}. If they are different "
            "conditions, give each its own session or task, or choose one with --run-label."
        )
    scales = map(measures.scale, tables["model"], tables["measure"])
    relative = tables["analysis"][[scale == "brain" for scale in scales]]
    table = scans.flag_outliers(table, brain_rows(regional[regional["analysis"].isin(relative)]))
    maps = maps[[*_IDENTITY, "analysis", *MAP_KEYS, *_OWN, "path"]]
    return Cohort(results, table, regional.drop(columns="members"), maps, remarks)


def brain_rows(regional: pd.DataFrame) -> pd.DataFrame:
    return regional[regional["brain"].astype(bool)]


def _without_rejected(fits: pd.DataFrame, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Decide once for each tracer, since the scans that suit one tissue are no fair sample."""
    rejecting, remarks = table[table["one_tissue_holds"] == 0], []
    assumes = fits["model"].isin(measures.ONE_TISSUE_MODELS)
    doubted = assumes & fits["tracer"].isin(rejecting["tracer"])
    requested = fits["requested"].astype(bool)
    for (tracer, model, asked), _ in fits[doubted].groupby(["tracer", "model", requested]):
        named = analyses.some(rejecting["scan"][rejecting["tracer"] == tracer].tolist())
        remarks.append(
            f"{model} assumes one tissue, which the curves of {named} reject. Its results "
            + ("are kept, as it was asked for, but may be biased" if asked else "are left out")
            + f" for all scans{f' of {tracer}' * bool(tracer)}. Prefer the reference Logan plot."
        )
    return fits[requested | ~doubted], remarks


def _fits(result: Result) -> Iterator[dict[str, Any]]:
    """A row for each measure of each of a scan's tables, and for each map in a template space."""
    composites = dict[str, list[str]]()
    for path in result.find("_tacs.json"):
        composites |= read_json(path).get("Members", {})
    joined = {name: "+".join(sorted(labels)) for name, labels in composites.items()}

    def fit(model: str, measure: str, sidecar: dict[str, Any], path: Path) -> dict[str, Any]:
        keys = analyses.fit_keys(result, model, measure, sidecar)
        named = sidecar["ReferenceRegion"] if keys["reference"] else ()
        labels = {label for name in named for label in composites.get(name, [name])}
        labels = sidecar.get("ReferenceMembers", labels) if named else labels
        pvc = names.entities(path).get("pvc") or result.estimate.get("PartialVolumeCorrection")
        return keys | {
            **dict(zip(WINDOW, result.window(sidecar), strict=True)),
            "scan": result.name.stem,
            "pvc": scans.pvc_label(pvc),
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
            own = {"space": space, "grid": str(where), "path": str(path)}
            yield fit(*kind, sidecar, path) | own


def _main_window(fits: list[dict[str, Any]]) -> dict[str, float]:
    """That of the fits which begin at t*, or else that of SUV."""
    main = max(fits, key=lambda f: (not measures.is_static(f["model"]), f["t_star"]), default=None)
    return {name: main[name] for name in WINDOW} if main else {}


def _regional(fits: pd.DataFrame) -> pd.DataFrame:
    columns = [*_IDENTITY, "analysis", *REGIONAL_KEYS, *_OWN, "verdict"]
    parts: dict[str, list[Any]] = {
        key: [] for key in ("region", "members", "brain", "overlapping", *_NUMBERS)
    }
    for table, measure, composites in fits[["table", "measure", "composites"]].to_numpy():
        regions = table.values.index.tolist()
        overlapping = set(table.sidecar.get("Overlapping", ()))
        not_brain = set(table.sidecar.get("NotBrain", [r for r in regions if not is_brain(r)]))
        parts["region"].append(np.array(regions, object))
        parts["members"].append(np.array([composites.get(name, name) for name in regions], object))
        parts["brain"].append([region not in not_brain for region in regions])
        parts["overlapping"].append([region in overlapping for region in regions])
        for column, ending in _NUMBERS.items():
            parts[column].append(table.values[measure + ending].to_numpy())
    rows = fits.index.repeat([len(regions) for regions in parts["region"]])
    regional = fits[columns].loc[rows].reset_index(drop=True)
    return regional.assign(**{key: np.concatenate(own or [[]]) for key, own in parts.items()})
