"""Loading one scan's curves and blood from BIDS, for use in Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.anatomy.composites import Composites
from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.dataset.blood.measured import MeasuredBlood, read_blood
from petsubspace.dataset.curves.regional_curves import Regions, import_regions
from petsubspace.dataset.discovery import discover
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.scan import Scan, prepare_scan
from petsubspace.dataset.starting_data import group_runs
from petsubspace.dataset.user_tables import read_user_tables, require_regions
from petsubspace.errors import NothingMatchedError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.quality.broken_frames import (
    broken_frames,
    describe_broken,
    mean_where_seen,
)
from petsubspace.settings import Analysis, Selection, Settings


@dataclass(frozen=True, eq=False)
class LoadedScan:
    """A scan's regional curves and its blood, on one scale and in seconds since injection.

    Attributes:
        curves: (regions, frames), decay corrected. Broken frames are marked as not usable.
        regions: The name and volume of each row.
        composites: The lobes and nuclei that FreeSurfer's labels among them make up.
        blood: Its ``parent`` is the input, or None; then its ``refusal`` says why.
        infusion: Whether a constant infusion followed the bolus.
        dose_per_weight: Injected activity per gram, if the dataset gives it.
        notes: What was assumed or left out.
    """

    curves: Curves
    regions: Parcellation
    composites: Composites
    blood: MeasuredBlood
    infusion: bool
    dose_per_weight: float | None
    notes: tuple[str, ...]

    def evidence(self, reference: Sequence[str] = (), **options: Any) -> Evidence:
        """All that a model's ``check`` may draw on, but for a blood-free estimate.

        Args:
            reference: The labels or composites that form the reference tissue.
            **options: Other fields of `Evidence`, such as ``t_star`` or ``kinetics``.
        """
        require_regions(reference, [*self.composites, *self.regions.names], "reference", "The scan")
        brain, table = self.regions.brain, Regions(self.regions, self.curves.values)
        return Evidence(
            self.curves.rows(brain),
            self.regions.brain_sizes[brain],
            infusion=self.infusion,
            plasma=self.blood.parent,
            whole_blood=self.blood.whole_blood,
            reference=table.curve_of(reference, self.composites) if reference else None,
            reference_names=tuple(reference),
            dose_per_weight=self.dose_per_weight,
            **options,
        )

    def fit(self, model: str, reference: Sequence[str] = (), **options: Any) -> Fit:
        """Fit every region by one of `MODELS`, with its options and the arguments of `evidence`.

        Raises NoResultError, with the reason, if this scan cannot serve that model.
        """
        own = {name: options.pop(name) for name in MODELS[model].options if name in options}
        chosen, evidence = MODELS[model].with_options(**own), self.evidence(reference, **options)
        if "estimate" in chosen.needs:
            evidence = replace(evidence, estimate=estimate_from(evidence))
        return chosen.fit(self.curves, chosen.check(evidence))


def load_scan(
    bids_dir: str | PathLike[str],
    scan: str,
    *derivatives: str | PathLike[str],
    seg: str | None = None,
    no_metabolites: bool = False,
) -> LoadedScan:
    """Read a scan as ``--source tacs`` does, with the same checks.

    Args:
        bids_dir: The raw dataset, which holds the sidecars and any blood.
        scan: Its entities, such as ``sub-01_ses-test``. Without ``run``, its runs are combined.
        *derivatives: Datasets with its ``_tacs.tsv``, such as this app's output folder, and any
            with processed blood.
        seg: Which table, if there are several.
        no_metabolites: Whether the blood needs no parent fraction.

    Raises:
        AppError: If the scan is not there or its files cannot be used. It names the cause.
    """
    found = find_scan(bids_dir, scan, derivatives, Analysis(source="tacs", seg=seg))
    regions, notes = _regions(found)
    timing, parcellation = found.acquisition.timing, regions.parcellation
    mean = Curves.of(mean_where_seen(regions.curves, parcellation.brain_sizes), timing)
    broken = broken_frames(mean)
    notes += describe_broken(broken, found.acquisition.frame_columns(timing)["frame_start"])
    mean = mean.without(np.isin(np.arange(len(timing)), list(broken)))
    blood = _blood(found, mean.used(), no_metabolites)
    dose = found.dose.checked_against(mean.used())
    return LoadedScan(
        Curves(regions.curves, timing, mean.usable),
        parcellation,
        found.composites,
        blood,
        found.acquisition.bolus_and_infusion,
        dose.per_weight,
        (
            *[f"No SUV. {dose.refusal}"] * bool(dose.refusal),
            *found.omissions,
            *found.notes,
            *notes,
            *blood.warnings,
            *blood.notes,
        ),
    )


def find_scan(
    bids_dir: str | PathLike[str],
    scan: str,
    derivatives: Sequence[str | PathLike[str]],
    analysis: Analysis,
) -> Scan:
    """One scan by its name, checked as the command would with these options."""
    name, root = ScanName(scan), Path(bids_dir).resolve()
    settings = Settings(
        root,
        root,
        derivatives={str(n): Path(path).resolve() for n, path in enumerate(derivatives)},
        selection=Selection({"subject": (name.subject.removeprefix("sub-"),)}),
        analysis=replace(analysis, combine_runs="run" not in name.entities),
    )
    scans = group_runs(discover(root, settings.selection).scans, settings)
    if name not in scans:
        raise NothingMatchedError(f"{root} has no {name}. It has {', '.join(map(str, scans))}.")
    return prepare_scan(name, scans[name], settings, read_user_tables(settings))


def _regions(scan: Scan) -> tuple[Regions, list[str]]:
    tables = scan.data.tables
    runs = scan.data.runs.values() if len(tables) > 1 else [scan.acquisition]
    regions, read = import_regions(
        tables[0].source.seg,
        {table.source.path: run for table, run in zip(tables, runs, strict=True)},
        scan.data.factors,
        tables[0].morph,
        [path for table in tables for path in table.references],
        tables[0].reference_morphs,
    )
    return regions, [line for table in read for line in (*table.warnings, *table.notes)]


def _blood(scan: Scan, brain: Curves, no_metabolites: bool) -> MeasuredBlood:
    if scan.blood is None:
        return MeasuredBlood(refusal="The scan has no blood.")
    tables, sidecars = scan.blood.tables, scan.blood.metadata
    blood = read_blood(
        tables,
        sidecars,
        scan.acquisition,
        no_metabolites=no_metabolites,
        parent_fraction=scan.blood.parent_fraction,
    )
    return blood.checked_against(brain, scan.blood.usual)
