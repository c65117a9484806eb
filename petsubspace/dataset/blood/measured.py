"""Reading measured blood: BIDS recordings, and the input function that another tool fitted."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.dataset.blood.blood_files import kind_of
from petsubspace.dataset.blood.recordings import ProcessedInput, Recordings
from petsubspace.dataset.blood.sample_table import BloodTable, Findings, exclude
from petsubspace.dataset.files import quantity, unwrap
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError, Finding, NoResultError
from petsubspace.kinetics.blood import plausibility
from petsubspace.kinetics.blood.parent_curve import DEFAULT_CURVE, from_injection
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.curves import Curves, Plasma, TimeActivity
from petsubspace.kinetics.quality import limits
from petsubspace.settings import choices

FREE_FRACTION = "PlasmaFreeFraction"  # in percent
_LATE = 600.0  # seconds; blood that begins later was drawn for calibration


@dataclass(eq=False)
class MeasuredBlood:
    """A scan's blood in the unit of its PET data. Times are seconds since injection.

    ``parent``, ``whole_blood`` and ``samples`` keep the blood's own clock, since the models add the
    delay. ``measured`` and ``fitted`` are what was judged, so they hold any ``blood_delay``.

    Attributes:
        parent: Unchanged tracer in plasma, through the whole scan.
        refusal: Why there is no ``parent``.
        whole_blood: At the same times, if it was measured.
        samples: Parent plasma at the times of the samples, even if they are too few for a curve.
        samples_error: Why there are no ``samples``.
        venous: Parent plasma in venous samples, which are kept apart from all the above.
        measured: The samples of "plasma", "whole_blood", "parent_fraction" and "parent".
        fitted: Their curves, and the "ratio" of plasma to whole blood.
        findings: What was assumed, left out or withheld.
        method: How ``parent`` was made, for a methods paragraph.
        settings: Fields for the sidecar of the curves.
        choices: The options that must be alike in scans that are pooled.
    """

    parent: Plasma | None = None
    refusal: str | None = None
    whole_blood: TimeActivity | None = None
    samples: Plasma | None = None
    samples_error: BadInputError | NoResultError | None = None
    venous: Plasma | None = None
    measured: dict[str, Samples] = field(default_factory=dict)
    fitted: dict[str, Samples] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)

    @property
    def free_fraction(self) -> float | None:
        """The share of the parent in plasma that no protein binds, from 0 to 1, if it is known."""
        percent = self.settings.get(FREE_FRACTION)
        return percent / 100 if percent else None

    @property
    def late_only(self) -> bool:
        """Whether there are only late samples, which were never meant to give a curve."""
        drawn = (points.time[points.time > 0] for points in self.measured.values())
        return bool(self.measured) and all((time > _LATE).all() for time in drawn)


def read_blood(
    tables: Sequence[Path],
    metadata: Sequence[dict[str, Any]],
    acquisition: Acquisition,
    brain: Curves | None = None,
    excluded: Sequence[tuple[float, str]] = (),
    *,
    no_metabolites: bool = False,
    parent_fraction: str = "auto",
    dispersion: float | None = None,
    blood_delay: float | None = None,
    trust_blood: bool = False,
) -> MeasuredBlood:
    """Make an input function of a scan's blood. Blood that cannot be used gives a refusal.

    A processed curve is preferred for the input, and raw recordings for the samples.

    Args:
        tables: Raw ``_blood.tsv`` recordings and at most one processed curve, by their BIDS names.
        metadata: The merged sidecars of each table.
        acquisition: The scan, whose clock, unit and decay reference the result takes.
        brain: Its mean curve. Without it, the blood's plausibility is not judged.
        excluded: Values to leave out, by their time as it is written, in seconds from TimeZero, and
            their column, which is empty for a whole row.
        no_metabolites: The tracer has none in plasma, so no parent fraction is needed.
        parent_fraction: The curve to fit to it, or "none" if the plasma is parent plasma already.
        dispersion: An autosampler's, in seconds, in place of its sidecar's.
        blood_delay: Seconds that are added to the blood's times before it is fitted and judged.
        trust_blood: Use implausible blood all the same, with a warning.
    """
    if brain:  # the blood need not outlast the fits
        last = np.flatnonzero(brain.usable)[-1]
        acquisition = replace(acquisition, timing=acquisition.timing[: last + 1])
    curve = DEFAULT_CURVE if parent_fraction == "auto" else parent_fraction
    blood, delay = MeasuredBlood(), blood_delay or 0.0
    scan = replace(acquisition, injection=acquisition.injection - delay)
    given: dict[str, dict[Path, dict[str, Any]]] = defaultdict(dict)
    for path, fields in zip(tables, metadata, strict=True):
        given[kind_of(path)][path] = fields
    arterial = [kind for kind in ("raw", "processed") if kind in given]
    _read_free_fraction(blood, metadata)

    @cache
    def source(kind: str) -> Recordings | ProcessedInput:
        read = [BloodTable(path, own, scan, blood.findings) for path, own in given[kind].items()]
        if kind == "raw" or not arterial:
            for moment, column in excluded:
                exclude(read, moment, column)
        for table in read:
            table.parse()
        if kind == "processed":
            return ProcessedInput(*read)
        return Recordings(read, no_metabolites, curve, dispersion)

    def judge(check: Callable[..., None], curves: dict[str, Samples]) -> None:
        try:
            if brain:
                check(curves, brain.used().values[0], brain.used().timing)
        except NoResultError as doubt:
            if not trust_blood:
                mend = f"{doubt.mend} If the blood is sound, use --trust-blood."
                raise NoResultError(doubt.sentence, mend) from doubt
            sentence = f"The blood was used, as --trust-blood asks. {doubt.sentence}"
            blood.findings.say("warning", sentence, doubt.mend)
            blood.settings["OverruledDoubt"] = str(doubt)

    if "venous" in given:
        earlier = len(blood.findings)
        try:
            samples = (drawn := source("venous")).samples()
            # Without their ratio to whole blood, which in a vein need not follow an artery's rules.
            judge(plausibility.check_samples, drawn.points() | {"parent": samples})
            blood.venous = Plasma(samples.time - delay, samples.value)
        except (BadInputError, NoResultError) as error:
            blood.samples_error = None if arterial else error
            sentence = f"The venous samples were left out. {error.sentence}"
            blood.findings.say("assumed", sentence, error.mend)
        if not arterial:
            blood.refusal = "The blood is venous, and the input must be arterial."
            blood.findings.say("assumed", blood.refusal)
            return blood
        # Beside arterial blood they shape no result of this scan, so they cast no doubt on any.
        blood.findings[earlier:] = [replace(f, kind="assumed") for f in blood.findings[earlier:]]
        blood.findings.say("assumed", "The input leaves out venous samples.")
    try:
        drawn = source(arterial[0])
        blood.measured = drawn.points()
        blood.measured["parent"] = samples = drawn.samples()
        blood.samples = Plasma(samples.time - delay, samples.value)
    except BadInputError as error:
        blood.samples_error = error
    # A whole curve shows more than its own samples do, so they share the verdict on it.
    one_source = len(arterial) == 1
    try:
        whole = source(arterial[-1])
        parent = whole.parent()
        blood.fitted = whole.curves() | {"parent": Samples(parent.time, parent.activity)}
        judge(plausibility.check_input, blood.fitted)
        blood.parent = Plasma(parent.time - delay, parent.activity, parent.errors)
    except (BadInputError, NoResultError) as error:
        _refuse(blood, error)
        if blood.fitted and one_source:
            blood.samples, blood.samples_error = None, error
    else:
        blood.whole_blood = _whole_blood(blood, delay, trust_blood)
        options: dict[str, Any] = {"blood_delay": blood_delay}
        if isinstance(whole, Recordings):
            options["dispersion"] = dispersion
            options["parent_fraction"] = curve if whole.needs_curve else None
            blood.method = whole.method()
            if excluded:
                blood.method += f" The number of values or samples excluded was {len(excluded)}."
            blood.settings["ExcludedSamples"] = sorted({moment for moment, _ in excluded})
            blood.settings["DispersionConstant"] = whole.dispersion
        else:
            blood.method = "The arterial input was used as another tool had processed it."
        blood.choices = choices(options)
        blood.settings |= plausibility.summary(blood.fitted, scan.timing.decay_rate)
    try:
        if blood.samples and not (blood.fitted and one_source):
            judge(plausibility.check_samples, drawn.curves() | blood.measured)
    except NoResultError as error:
        blood.samples, blood.samples_error = None, error

    if "processed" in given and (excluded or dispersion):
        sentence = "--exclude-samples and --dispersion leave a processed input as it is."
        blood.findings.say("assumed", sentence)
    return blood


def _read_free_fraction(blood: MeasuredBlood, metadata: Sequence[dict[str, Any]]) -> None:
    """Record the free fraction, if the sidecars that state it agree on a percentage."""
    stated = [unwrap(fields[FREE_FRACTION]) for fields in metadata if FREE_FRACTION in fields]
    if not stated:
        return
    percents = [(quantity(value) or (np.nan,))[0] for value in stated]
    if not (0 < percents[0] <= 100 and np.allclose(percents, percents[0], rtol=0.01, atol=0)):
        listed = " and ".join(dict.fromkeys(map(str, stated)))
        sentence = f"No V_T over the free fraction. The blood's {FREE_FRACTION} is {listed}."
        mend = "Give one percentage, above 0 and up to 100, in the sidecars of a scan's blood."
        blood.findings.append(Finding("withheld", "models", sentence, mend))
        return
    blood.settings[FREE_FRACTION] = percents[0]
    if percents[0] <= 1:
        sentence = f"{FREE_FRACTION} was read as {percents[0]:g}%, since BIDS gives it in percent."
        blood.findings.say("assumed", sentence)


def _refuse(blood: MeasuredBlood, error: BadInputError | NoResultError) -> None:
    """Record why there is no input. Late samples were never meant as one, so they are no fault."""
    blood.refusal = f"{error.sentence} {error.mend}".strip()
    if blood.late_only:
        sentence = "The blood holds late samples only, which give no curve."
        blood.findings.say("assumed", sentence, "They can serve --calibrate samples.")
    else:
        blood.findings.append(Finding.from_error("blood", "No blood-based results.", error))


def _whole_blood(blood: MeasuredBlood, delay: float, trusted: bool) -> TimeActivity | None:
    """Whole blood at the input's times, unless it is missing or plainly in another unit."""
    parent, whole = blood.fitted["parent"], blood.fitted.get("whole_blood")
    if whole is None:
        return None
    low, high = limits.PLASMA_OVER_BLOOD
    ratio = blood.fitted.get("plasma", parent).value.max() / whole.value.max()
    if (low if trusted else limits.LEAST_PLASMA_AT_PEAK) < ratio < high:
        return TimeActivity(parent.time - delay, from_injection(whole).through(parent.time))
    sentence = f"Whole blood peaks at {1 / ratio:.3g} times plasma, and was not used."
    mend = "Check their units."
    if low < ratio < high:
        mend += " If both are right, use --trust-blood."
    blood.findings.say("warning", sentence, mend)
    return None
