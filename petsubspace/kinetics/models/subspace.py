"""V_T without blood: MA1 with the estimated input.

The input has no scale of its own, so V_T is given relative to the brain's mean. A reference region
adds DVR and BP_ND, blood adds absolute V_T, and the dose can give a scale within a study.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit, Measure
from petsubspace.kinetics.models.base import Model, TabulatedInput, exact_for_reference
from petsubspace.kinetics.models.shared.arterial_input import require_plausible
from petsubspace.kinetics.regional import fit_volumes
from petsubspace.kinetics.solvers import multilinear

VOXEL_DRAWS = 32  # gives the input's part of a voxel's error to about an eighth
VOXEL_COVERAGE, VOXEL_COVERAGE_Z = 0.85, 1.44  # of a normal distribution

BY_DOSE = (
    "Values were scaled on the assumption that the input's area is in proportion to dose per "
    "body weight."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class SubspaceInput(TabulatedInput):
    """The blood-free estimate, whose area has unit length, and what can give V_T a scale.

    Attributes:
        estimate: With its draws, and any plausible scale that blood gave it.
        level: The whole brain's V_T against ``area``, by which VTrel is divided.
        dose_per_weight: The scan's, if V_T is to be scaled by it.
    """

    estimate: InputEstimate
    level: float = 1.0
    dose_per_weight: float | None = None

    def measures(self, curves: Floats) -> dict[str, Measure]:
        """Every measure of ``curves`` (n, usable frames), with errors from all of the draws."""
        scan, reference = self.scan, self.scan.reference_curve
        rows = np.vstack([curves, scan.used.values, *(reference.values if reference else [])])
        volumes = fit_volumes(rows, scan.used.timing, self.estimate)
        weights = np.zeros(len(rows))
        weights[len(curves) :][: len(scan.sizes)] = scan.sizes
        weights *= _determined(Measure(volumes.value, volumes.own_se))
        mean = _mean(volumes.value, weights)
        found = {"VTrel": volumes.relative_to(weights).times(mean / self.level)}
        if reference:
            found["DVR"] = volumes.relative_to(np.eye(1, len(rows), len(rows) - 1)[0])
        if self.estimate.scale is not None:
            found["VT"] = volumes.calibrated()
        if self.dose_per_weight:
            found["VTdose"] = volumes.per_dose(self.dose_per_weight)
        return {name: measure[: len(curves)] for name, measure in found.items()}

    @cached_property
    def whole_brain(self) -> dict[str, Measure]:
        """Every measure of the brain's mean curve."""
        return self.measures(self.scan.mean_curve.values)

    def fit(self, curves: Curves) -> Fit:
        """V_T of ``curves`` against ``area``, with the error of their noise alone."""
        return multilinear.physical(multilinear.fit(curves, *self.terms(curves, self.area)))


def _check(evidence: Evidence, *, by_dose: bool = False) -> SubspaceInput:
    if (estimate := evidence.sound_estimate) is None:
        raise NoResultError("The blood-free input could not be estimated.")
    source = SubspaceInput(
        scan=evidence,
        frames=evidence.used.timing[estimate.first_frame :],
        denoised=estimate.estimator != "published",
        choices=estimate.choices,
        area=estimate.integral,
        estimate=estimate,
    )
    if evidence.voxels and evidence.voxels.can_give(source.denoised):
        source = source.reaching_back()
    level = _level(source)

    if estimate.scale is not None:
        try:
            require_plausible(level / estimate.scale)
        except NoResultError as error:
            estimate = replace(estimate, scale=None, scaled_by=())
            source = replace(source, estimate=estimate, omissions=(f"No calibrated V_T. {error}",))
    dose = evidence.dose_per_weight if by_dose else None
    calibration = "dose" if dose and not estimate.scaled_by else estimate.calibration
    sampled = "samples" in estimate.scaled_by
    used = {"blood": sampled, "reference": evidence.reference is not None, "dose": dose}
    return replace(
        source,
        level=level,
        dose_per_weight=dose,
        uses=tuple(name for name in used if used[name]),
        settings={"UnitIntegralScale": level, "Calibration": calibration},
        description=f"{source.description} {BY_DOSE}".strip() if dose else source.description,
    )


def _level(source: SubspaceInput) -> float:
    """V_T of the whole brain's region, or without one the mean over voxels, or else regions."""
    scan = source.scan
    if whole := scan.whole_brain_curve:
        return _mean(source.fit(whole).measures["VT"].value, np.ones(1))
    if scan.voxels and scan.voxels.can_give(source.denoised):
        chunks = scan.voxels.chunks(source.denoised)
        volumes = np.hstack([source.fit(chunk).measures["VT"].value for chunk in chunks])
        return _mean(volumes, np.ones(len(volumes)))
    regions = source.fit(scan.used).measures["VT"]
    return _mean(regions.value, scan.sizes * _determined(regions))


def _solve(curves: Curves, source: SubspaceInput) -> Fit:
    fit = source.fit(curves)
    found = _of_voxels(fit, source) if curves.noise.of_voxels else source.measures(curves.values)
    if whole := source.scan.whole_brain_curve:
        found["VTrel"] = exact_for_reference(found["VTrel"], curves, whole)
    if reference := source.scan.reference_curve:
        found["DVR"] = exact_for_reference(found["DVR"], curves, reference)
        found["BPND"] = found["DVR"].plus(-1)
    return fit.giving({name: found[name] for name in MODEL.gives if name in found})


def _of_voxels(fit: Fit, source: SubspaceInput) -> dict[str, Measure]:
    """Compute the voxels' measures, with errors from a subset of the input's draws.

    All draws would be too slow for an image. The subset gives the error of a voxel's ratio to the
    whole brain. The whole brain's own error, from all draws, is then added for each scale.
    """
    draws = source.estimate.draws
    few = np.linspace(0, len(draws) - 1, min(VOXEL_DRAWS, len(draws))).astype(int)
    areas = np.vstack([source.area, draws[few]])
    terms = source.terms(fit.curves, areas)
    voxels, brain = (multilinear.volumes(c, *terms) for c in (fit.curves, source.scan.mean_curve))
    with np.errstate(divide="ignore", invalid="ignore"):
        miss = voxels[1:] * (brain[0] / brain[1:]) / voxels[0] - 1
    # A quantile, since the odd draw that leaves a voxel with no fit would swamp a variance.
    rank = int(VOXEL_COVERAGE * len(miss))
    from_input = np.partition(np.fmin(np.abs(miss), 1), rank, 0)[rank] / VOXEL_COVERAGE_Z
    own = fit.measures["VT"]
    relative = Measure(own.value, np.hypot(own.se, own.value * from_input)).times(1 / source.level)
    level = source.whole_brain["VTrel"].value[0]
    return {
        name: relative.times(whole.value[0] / level, whole.se[0] / level)
        for name, whole in source.whole_brain.items()
    } | {"VTrel": relative}


def _determined(volumes: Measure) -> Bools:
    """Which V_T are precise enough for the brain's mean. Without washout, V_T can be anything."""
    return volumes.se < multilinear.MAX_RELATIVE_SE * volumes.value


def _mean(volumes: Floats, weights: Floats) -> float:
    """The weighted mean of the V_T that exist. Raises NoResultError if none does."""
    fitted = np.isfinite(volumes) & (weights > 0)
    if not fitted.any():
        raise NoResultError("No curve of the brain can be fitted with the estimated input.")
    return float(np.average(volumes[fitted], weights=weights[fitted]))


MODEL = Model(
    name="subspace",
    needs=("estimate",),
    gives=("VTrel", "DVR", "BPND", "VT", "VTfP", "VTdose"),
    methods="V_T was fitted from {start} to {end} min by MA1 (Ichise et al., 2002), with the "
    "blood-free estimate of the input (Qiu et al., 2009).",
    by_default=lambda evidence: evidence.sound_estimate is not None,
    check=_check,
    solve=_solve,
)
