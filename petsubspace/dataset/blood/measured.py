"""Reading measured blood: BIDS recordings, and the input function that another tool fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.dataset.blood.blood_files import is_processed
from petsubspace.dataset.blood.recordings import ProcessedInput, Recordings
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.findings import Finding
from petsubspace.kinetics.blood import plausibility
from petsubspace.kinetics.blood.parent_curve import from_injection
from petsubspace.kinetics.blood.parent_fraction import ADJUSTED, INTERPOLATE
from petsubspace.kinetics.blood.plausibility import UsualBlood
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.plasma import Plasma, TimeActivity
from petsubspace.kinetics.quality import limits

_LATE = 600.0  # seconds; blood that begins later was drawn for calibration
_CURVES = {
    "hill": "a Hill function",
    "sigmoid": "a sigmoid",
    "power": "a power function",
    "exponentials": "two exponentials",
}


@dataclass(eq=False)
class MeasuredBlood:
    """A scan's blood on the scale of its PET data, in seconds since injection.

    Attributes:
        parent: Unchanged tracer in plasma, through the whole scan.
        refusal: Why there is no ``parent``.
        whole_blood: At the same times, if it was measured.
        samples: Parent plasma as it was drawn, even if that is too little for a curve.
        samples_refusal: Why there are no ``samples``.
        measured: The points of "plasma", "whole_blood", "parent_fraction" and "parent".
        fitted: Their curves, and the "ratio" of plasma to whole blood.
        notes: What was assumed.
        warnings: Which samples were left out, and what else the user should check.
        one_source: Whether ``parent`` was made of the same tables as ``samples``.
        method: How ``parent`` was made, for a methods paragraph.
        settings: The same by sidecar key.
        choices: Those that must be alike in scans that are pooled.
    """

    parent: Plasma | None = None
    refusal: str | None = None
    whole_blood: TimeActivity | None = None
    samples: Plasma | None = None
    samples_refusal: str | None = None
    measured: dict[str, Samples] = field(default_factory=dict)
    fitted: dict[str, Samples] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    one_source: bool = True
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        assumed = [Finding("assumed", "blood", each) for each in self.notes]
        return assumed + [Finding("warning", "blood", each) for each in self.warnings]

    @property
    def late_only(self) -> bool:
        """Whether there are only late samples, which were never meant to give a curve."""
        drawn = (points.time[points.time > 0] for points in self.measured.values())
        return bool(self.measured) and all((time > _LATE).all() for time in drawn)

    def checked_against(
        self, brain: Curves, usual: UsualBlood | None = None, trusted: bool = False
    ) -> "MeasuredBlood":
        """The same blood, refused where it is implausible.

        Args:
            brain: Its mean curve, which the blood must be able to give.
            usual: What the study's other scans show.
            trusted: Whether to use it all the same, with a warning.
        """
        blood, used, usual = replace(self), brain.used(), usual or UsualBlood()

        def objection(check: Callable[..., None], curves: dict[str, Samples]) -> str | None:
            try:
                blood.warnings += (*plausibility.check_columns(curves, usual),)
                check(curves, used.values[0], used.timing, usual)
            except NoResultError as error:
                if not trusted:
                    return f"{error} If the blood is sound, use --trust-blood."
                blood.warnings += (f"The blood was used, as --trust-blood asks. {error}",)
                blood.settings = blood.settings | {"OverruledDoubt": str(error)}
            return None

        if self.parent and (refusal := objection(plausibility.check_input, self.fitted)):
            blood.parent, blood.whole_blood, blood.refusal = None, None, refusal
            if self.one_source:
                blood.samples, blood.samples_refusal = None, refusal
        # A whole curve tells more of its own samples than they do.
        alone = self.samples and not (self.parent and self.one_source)
        if alone and (refusal := objection(plausibility.check_samples, self.measured)):
            blood.samples, blood.samples_refusal = None, refusal
        return blood


def read_blood(
    tables: Sequence[Path],
    metadata: Sequence[dict[str, Any]],
    acquisition: Acquisition,
    brain: Curves | None = None,
    excluded: Sequence[float] = (),
    *,
    no_metabolites: bool = False,
    parent_fraction: str = "auto",
    dispersion: float | None = None,
    trust_blood: bool = False,
) -> MeasuredBlood:
    """Make an input of a scan's blood. Blood that cannot be used gives a refusal, not an error.

    Args:
        tables: Raw ``_blood.tsv`` recordings and at most one processed curve, by their BIDS names.
        metadata: The merged sidecars of each table.
        acquisition: The scan, whose clock, unit and decay reference the result takes.
        no_metabolites: The tracer has none in plasma, so no parent fraction is needed.
        parent_fraction: The curve to fit to it. With "auto", this scan alone decides.
        dispersion: An autosampler's, in seconds, in place of its sidecar's.
        excluded: The times of samples to leave out, in seconds from TimeZero.
    """
    if brain:  # the blood need not outlast the fits
        last = np.flatnonzero(brain.usable)[-1]
        acquisition = replace(acquisition, timing=acquisition.timing[: last + 1])
    given = dict(zip(tables, metadata, strict=True))
    raw = {path: fields for path, fields in given.items() if not is_processed(path)}
    processed = {path: fields for path, fields in given.items() if is_processed(path)}
    blood = MeasuredBlood(one_source=not (raw and processed))
    if not given:
        blood.refusal = blood.samples_refusal = "The scan has no blood table."
    if raw:
        options = excluded, no_metabolites, parent_fraction, dispersion
        drawn = _take(blood, lambda: Recordings(raw, acquisition, *options), True, not processed)
        if blood.parent and isinstance(drawn, Recordings):
            _describe(blood, drawn, dispersion, excluded)
    if processed:
        _take(blood, lambda: ProcessedInput(processed, acquisition), not raw, True)
        blood.method = "The arterial input was used as another tool had processed it."
        if excluded or dispersion:
            blood.warnings += (
                "--exclude-samples and --dispersion leave a processed input as it is.",
            )
    if blood.parent and (whole := blood.fitted.get("whole_blood")):
        low, high = limits.PLASMA_OVER_BLOOD
        if low < blood.parent.activity.max() / whole.value.max() < high:
            time = blood.parent.time
            blood.whole_blood = TimeActivity(time, from_injection(whole).through(time))
        else:
            blood.warnings += (
                "Whole blood is far from plasma, and was not used. Check their units.",
            )
    return blood.checked_against(brain, trusted=trust_blood) if brain else blood


def _take(
    blood: MeasuredBlood,
    read: Callable[[], Recordings | ProcessedInput],
    for_samples: bool,
    for_parent: bool,
) -> Recordings | ProcessedInput | None:
    """Fill in the samples, the input or both from one source, or else why it gives none."""
    try:
        source = read()
    except BadInputError as error:
        blood.refusal = error.brief if for_parent else None
        blood.samples_refusal = error.brief if for_samples else blood.samples_refusal
        return None
    if for_samples:
        blood.measured = source.points()
        try:
            blood.measured["parent"] = source.samples()
            blood.samples = Plasma(*blood.measured["parent"])
        except BadInputError as error:
            blood.samples_refusal = error.brief
    if for_parent:
        try:
            blood.parent = parent = source.parent()
            blood.fitted = source.curves() | {"parent": Samples(parent.time, parent.activity)}
        except BadInputError as error:
            blood.refusal = error.brief
    blood.notes += tuple(source.notes)
    blood.warnings += tuple(source.warnings)
    return source


def _describe(
    blood: MeasuredBlood, drawn: Recordings, dispersion: float | None, excluded: Sequence[float]
) -> None:
    both, name = "whole_blood" in blood.fitted, drawn.fraction.name
    sentences = [
        f"Arterial plasma{', and its ratio to whole blood, were' if both else ' was'} fitted by "
        "a smoothing spline that resists outliers."
    ]
    if drawn.dispersion:
        sentences.append(
            f"The autosampler was corrected for a dispersion of {drawn.dispersion:g} s."
        )
    if drawn.all_parent or (drawn.fractions.value == 1).all():
        sentences.append("No correction was made for metabolites.")
    else:
        blood.choices["ParentFraction"] = name if drawn.curve == "auto" else drawn.curve
        curve = f"fitted by {_CURVES.get(name.removesuffix(ADJUSTED))}"
        curve += " plus a spline for what that missed" * name.endswith(ADJUSTED)
        sentences.append(
            f"The parent fraction was {'interpolated' if name == INTERPOLATE else curve}."
        )
    if excluded:
        sentences.append(f"The number of samples excluded by hand was {len(excluded)}.")
    if (last := blood.measured.get("parent")) and last.time[-1] < 0.95 * drawn.end:
        sentences.append(f"The input was extrapolated from {last.time[-1] / 60:.0f} min on.")
    if dispersion is not None:
        blood.choices["Dispersion"] = dispersion
    blood.method = " ".join(sentences)
    blood.settings = {"DispersionConstant": drawn.dispersion, "ExcludedSamples": sorted(excluded)}
