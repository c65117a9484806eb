"""A scan's curves, blood and dose in memory, from which the stages and Python fit alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np

from petsubspace.anatomy.composites import Composites
from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.arrays import Floats
from petsubspace.dataset.blood.measured import MeasuredBlood, read_blood
from petsubspace.dataset.curves.curve_tables import import_regions
from petsubspace.dataset.curves.frame_choice import choose_frames
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.scan import find_scan
from petsubspace.dataset.sidecar.dose import Dose
from petsubspace.dataset.user_tables import require_regions
from petsubspace.errors import Finding, NoResultError, UsageError
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import EVIDENCE_OPTIONS, Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.input import estimate_from
from petsubspace.kinetics.models.base import K2Prime, Model
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.options import keywords_of
from petsubspace.settings import OPTIONS, Analysis

# What only the stages of the command and of `init_scan_wf` can do.
_NOT_LOADED = {"source", "calibrate", "input_model", "models", "plasma_ratio"}


@dataclass(frozen=True, eq=False)
class LoadedScan:
    """A scan's regional curves and its blood, on one scale and in seconds since injection.

    Attributes:
        mean: The brain's mean curve. Broken and excluded frames are marked as not usable.
        table: The regions with their curves. See also `curves` and `regions`.
        composites: The lobes and nuclei that FreeSurfer's labels among them make up.
        blood: Its ``parent`` is the input, or None; then its ``refusal`` says why.
        infusion: Whether a constant infusion followed the bolus.
        dose: What SUV divides by.
        options: The values that `evidence` and `fit` take unless they are given others.
        clusters: For an image, tissues of different kinetics, which then stand for the brain.
        findings: What was assumed or left out.
    """

    mean: Curves
    table: Regions | None
    composites: Composites
    blood: MeasuredBlood
    infusion: bool
    dose: Dose
    options: Mapping[str, Any] = field(default_factory=dict)
    clusters: Regions | None = None
    findings: Sequence[Finding] = ()

    @property
    def curves(self) -> Curves:
        """(regions, frames), decay corrected."""
        return self.curves_of(self._table)

    @property
    def regions(self) -> Parcellation:
        """The name and volume of each row of `curves`."""
        return self._table.parcellation

    @property
    def dose_per_weight(self) -> float | None:
        """Injected activity per gram, if the dataset gives it."""
        return self.dose.per_weight

    @property
    def notes(self) -> tuple[str, ...]:
        """The findings as sentences."""
        return tuple(map(str, self.findings))

    def curves_of(self, regions: Regions) -> Curves:
        """These regions' curves, with the scan's usable frames."""
        return Curves(regions.curves, self.mean.timing, self.mean.usable)

    def members(self, names: Sequence[str]) -> tuple[str, ...]:
        """The labels in some regions. An analysis is known by them, whatever they are called."""
        return tuple(sorted({label for n in names for label in self.composites.get(n, [n])}))

    def evidence(self, reference: Sequence[str] = (), **options: Any) -> Evidence:
        """All that a model's ``check`` may draw on, but for a blood-free estimate.

        Args:
            reference: The labels or composites that form the reference tissue.
            **options: Other fields of `Evidence`, such as ``t_star`` or ``kinetics``.
        """
        defaults: dict[str, Any] = {name: self.options.get(name) for name in EVIDENCE_OPTIONS}
        regions, sizes = self._brain(self.table) if self.table else (None, None)
        reference = OPTIONS["ref_region"].read(reference)
        brain, weights = self._brain(self.clusters or self.table)
        return Evidence(
            brain,
            weights,
            infusion=self.infusion,
            plasma=self.blood.parent,
            whole_blood=self.blood.whole_blood,
            free_fraction=self.blood.free_fraction,
            reference=self._curve_of(reference, "reference") if reference else None,
            reference_names=tuple(reference),
            regions=regions,
            region_sizes=sizes,
            whole_brain=self.table.whole_brain(self.composites) if self.table else None,
            dose_per_weight=self.dose_per_weight,
            **(defaults | options),
        )

    def prepared(self, model: Model, **options: Any) -> Model:
        """A model with its share of the scan's options, and with these."""
        by_dose = self.options.get("calibrate") == "dose"
        offered = {**self.options, "by_dose": by_dose}
        own = {name: offered[name] for name in model.options if name in offered} | options
        if not isinstance(own.get("k2prime"), K2Prime | None):
            own["k2prime"] = self._k2prime(OPTIONS["k2prime"].read(own["k2prime"]))
        return model.with_options(**own)

    def fit(self, model: str, reference: Sequence[str] = (), **options: Any) -> Fit:
        """Fit every region by one of `MODELS`, with its options and the arguments of `evidence`.

        Raises:
            NoResultError: With the reason, if this scan cannot serve that model.
            AppError: For an option that the command would refuse.
        """
        chosen = MODELS[OPTIONS["models"].read(model)[0]]
        own = {name: options.pop(name) for name in chosen.options if name in options}
        chosen = self.prepared(chosen, **own)
        evidence = self.evidence(reference or self.options.get("ref_region", ()), **options)
        if "estimate" in chosen.needs:
            estimator, seed = (
                OPTIONS[name].read(self.options.get(name)) for name in ("estimator", "random_seed")
            )
            estimate = estimate_from(evidence, estimator=estimator, seed=seed)
            evidence = replace(evidence, estimate=estimate)
        return chosen.fit(self.curves, chosen.check(evidence))

    @property
    def _table(self) -> Regions:
        if self.table is None:
            raise NoResultError("The scan has no regions.")
        return self.table

    def _k2prime(self, given: float | tuple[str, ...]) -> float | K2Prime:
        if isinstance(given, float):
            return given
        try:
            return K2Prime(self.members(given), self._curve_of(given, "k2prime"))
        except NoResultError:  # the models that need it give the reason
            return K2Prime(self.members(given), None)

    def _curve_of(self, names: Sequence[str], purpose: str) -> Floats:
        require_regions(names, [*self.composites, *self.regions.names], purpose, "The scan")
        return self._table.curve_of(names, self.composites)

    def _brain(self, regions: Regions | None) -> tuple[Curves, Floats]:
        """The curves and volumes of the regions that are brain, or else the mean curve."""
        if regions is None or not (brain := regions.parcellation.brain).any():
            return self.mean, np.ones(1)
        return self.curves_of(regions).rows(brain), regions.parcellation.brain_sizes[brain]


def load_scan(
    bids_dir: str | PathLike[str], scan: str, *derivatives: str | PathLike[str], **options: Any
) -> LoadedScan:
    """Read a scan as ``--source tacs`` does, with the same checks.

    Args:
        bids_dir: The raw dataset, which holds the sidecars and any blood.
        scan: Its entities, such as ``sub-01_ses-test``. Without ``run``, its runs are combined.
        *derivatives: Datasets with its ``_tacs.tsv``, such as this app's output folder, and any
            with processed blood.
        **options: Fields of `settings.Analysis`, which are named as the command's options are, such
            as ``seg``, ``no_metabolites`` or ``t_end``. Times are in seconds.

    Raises:
        AppError: For options or files that the command would refuse. It names the cause.
    """
    if unused := options.keys() & _NOT_LOADED:
        raise UsageError(f"load_scan cannot apply {min(unused)}. Use init_scan_wf for that.")
    analysis = Analysis(source="tacs", **options)
    found, chosen = find_scan(bids_dir, scan, derivatives, analysis), vars(analysis)
    table = import_regions(factors=found.data.factors, **found.data.curve_inputs)
    frames = choose_frames(table.brain_mean, found.acquisition, found.excluded, analysis.t_end)
    blood = MeasuredBlood(refusal="The scan has no blood.")
    if files := found.blood:
        own = {name: chosen[name] for name in keywords_of(read_blood)}
        given = files.tables, files.metadata, found.acquisition, frames.brain, files.excluded
        blood = read_blood(*given, **own)
    dose = found.dose.checked_against(frames.brain.used())
    findings = [*table.findings, *found.findings, *frames.findings, *blood.findings]
    if dose.refusal:
        findings.append(Finding("withheld", "dose", f"No SUV. {dose.refusal}"))
    infusion = found.acquisition.bolus_and_infusion
    return LoadedScan(
        frames.brain, table, found.composites, blood, infusion, dose, chosen, findings=findings
    )
