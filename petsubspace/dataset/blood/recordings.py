"""The two sources of an input function: raw recordings, and another tool's processed curve.

Each gives ``parent`` and ``samples``, which raise BadInputError, and the ``points`` and ``curves``
that are plotted and judged.
"""

from contextlib import suppress
from functools import cached_property
from itertools import compress

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.dataset.blood.sample_table import BLOOD, FRACTION, PARENT, PLASMA, BloodTable
from petsubspace.errors import BadInputError, NoResultError, blaming
from petsubspace.kinetics.blood import autosampler, parent_curve
from petsubspace.kinetics.blood.parent_curve import INTERPOLATE, FractionFit
from petsubspace.kinetics.blood.samples import ActivityFit, Samples, fit_activity
from petsubspace.kinetics.curves import Plasma
from petsubspace.kinetics.quality import limits

_PROCESSED_SPACING = 900.0  # a fitted curve's points are not independent samples
_MOST_NAMED = 5


class ProcessedInput:
    """The curves that another tool fitted, which are used as they are."""

    def __init__(self, table: BloodTable) -> None:
        self.table = table

    def parent(self) -> Plasma:
        return Plasma(*self._complete(PARENT))

    def samples(self) -> Samples:
        curve = self._points(PARENT)
        time = np.arange(curve.time[-1], curve.time[0] - 1e-6, -_PROCESSED_SPACING)[::-1]
        return Samples(time, np.interp(time, *curve))

    def points(self) -> dict[str, Samples]:
        return {}

    def curves(self) -> dict[str, Samples]:
        """Whichever of total plasma and whole blood span the scan."""
        found = {}
        for key, name in (("plasma", PLASMA), ("whole_blood", BLOOD)):
            with suppress(BadInputError):
                found[key] = self._complete(name)
        return found

    def _points(self, name: str) -> Samples:
        if name not in self.table.values:
            raise BadInputError(self.table.path, "has no column AIF or input_function.")
        return Samples.merged(self.table.time, self.table.column(name))

    def _complete(self, name: str) -> Samples:
        points, end = self._points(name), self.table.scan.timing.end[-1]
        with blaming(self.table.path):
            parent_curve.require_cover(points, end)
        points, margin = parent_curve.from_injection(points), parent_curve.MARGIN
        seconds = np.arange(max(points.time[0], -margin), end + margin)
        return Samples(seconds, points.through(seconds))


class Recordings:
    """The raw samples of one injection, from tubes and from an autosampler, as one list of rows.

    The options are `read_blood`'s. Each step is taken when it is first needed, so that a fault
    costs only what rests on it.

    Attributes:
        path: The table that is named for a fault of all the tables together.
        dispersion: The time constant (s) that was undone.
        needs_curve: False if the tracer has no metabolites, and the tables show none either.
    """

    def __init__(
        self, tables: list[BloodTable], no_metabolites: bool, curve: str, dispersion: float | None
    ) -> None:
        for table in tables:
            table.borrow_units(tables)
        self.tables, self.path, self.curve = tables, tables[-1].path, curve
        self._say, timing = tables[-1].findings.say, tables[-1].scan.timing
        self.end, self.decay_rate = timing.end[-1], timing.decay_rate
        self._last_sample = self.end
        self._fault: BadInputError | None = None  # one that costs the curve, and not the samples
        self.time = np.concatenate([table.time for table in tables])
        self.continuous = np.concatenate([table.continuous for table in tables])
        self.dispersion = max(table.correct_dispersion(dispersion) for table in tables)
        if dispersion and not self.dispersion:
            self._say("assumed", "--dispersion was not applied, since no autosampler was used.")
        written = np.concatenate([table.values.get(FRACTION, []) for table in tables])
        unmeasured = np.isin(np.nan_to_num(written), (0, 1, 100)).all()
        self.needs_curve = not (no_metabolites and unmeasured)
        self.all_parent = curve == "none" or not self.needs_curve
        if self.all_parent:
            self._say("assumed", "All activity in plasma was taken as unchanged tracer.")
        elif no_metabolites:
            sentence = "The blood's measured parent fraction was used despite --no-metabolites."
            self._say("assumed", sentence, "To ignore it, use --parent-fraction none.")
        self.corrected = not (self.all_parent or unmeasured)

    def parent(self) -> Plasma:
        """Parent plasma through the whole scan."""
        with blaming(self.path):
            plasma, blood = self._kept
            if self._fault:
                raise self._fault
            # Whole blood stands for plasma, for as long as their ratio is known.
            reach = limits.BLOOD_REACH * self.time[np.isfinite(plasma + blood)].max(initial=-np.inf)
            known = np.isfinite(plasma) | (np.isfinite(blood) & (self.time <= reach))
            time = self.time[known]
            if not self.all_parent:
                parent_curve.require_no_long_gap(self._fractions.time, "parent fraction")
                time = np.minimum(time, limits.BLOOD_REACH * self._fractions.time[-1])
            time = np.unique(time)
            level = np.interp(time, *self._activity.plasma, left=0)
            parent_curve.require_cover(Samples(time, level), self.end)
            self._last_sample = time[-1]
            return parent_curve.parent_plasma(self._activity, self._fraction, self.end)

    def samples(self) -> Samples:
        """Parent plasma at the times when plasma was sampled."""
        with blaming(self.path):
            time, plasma = Samples.merged(self.time, self._kept[0])
            near = np.full(len(time), True)
            if not self.all_parent:
                near = parent_curve.reached(self._fractions.time, time)
            if not near.any():
                raise NoResultError("has no plasma sample near the time of a measured fraction.")
            return Samples(time[near], plasma[near] * self._fraction.at(time[near]))

    def points(self) -> dict[str, Samples]:
        """The samples of each quantity that can be read, without their outliers."""
        found = {}
        with suppress(BadInputError, NoResultError):
            if not self.all_parent:
                found["parent_fraction"] = self._fractions
        with suppress(BadInputError, NoResultError):
            for key, values in zip(("plasma", "whole_blood"), self._kept, strict=True):
                found[key] = Samples.merged(self.time, values)
        return {key: points for key, points in found.items() if len(points.time)}

    def curves(self) -> dict[str, Samples]:
        """The fitted curves. Ask for them only after `parent` or `samples` has succeeded."""
        plasma, ratio = self._activity.plasma, self._activity.ratio
        found = {"plasma": plasma}
        if np.isfinite(self._kept[1]).any():
            whole = plasma.value / np.interp(plasma.time, *ratio)
            found["whole_blood"] = Samples(plasma.time, whole)
        paired = np.unique(self.time[np.isfinite(self._kept.sum(0)) & (self.time >= ratio.time[0])])
        if len(paired):
            found["ratio"] = Samples(paired, np.interp(paired, *ratio))
        if not self.all_parent:
            time = np.linspace(0, self.end, 300)
            found["parent_fraction"] = Samples(time, self._fraction.at(time))
        return found

    def method(self) -> str:
        """How `parent` was made, for a methods paragraph."""
        both = np.isfinite(self._kept[1]).any()
        sentences = [
            f"Arterial plasma{', and its ratio to whole blood, were' if both else ' was'} fitted "
            "by a smoothing spline that resists outliers."
        ]
        if self.dispersion:
            sentences.append(
                f"The autosampler was corrected for a dispersion of {self.dispersion:g} s."
            )
        if self.corrected:
            sentences.append(f"The parent fraction was {self._fraction.description}.")
        else:
            sentences.append("No correction was made for metabolites.")
        if self._last_sample < 0.95 * self.end:
            minutes = self._last_sample / 60
            sentences.append(f"The input was extrapolated from {minutes:.0f} min on.")
        return " ".join(sentences)

    @cached_property
    def _fractions(self) -> Samples:
        """The measured parent fractions, without their outliers."""
        values = self._column(FRACTION)
        parent_curve.measured_fractions(self.time, values)  # faults of the whole column come first
        outliers = parent_curve.outlying_fractions(self.time, values, self.decay_rate)
        return parent_curve.measured_fractions(self.time, self._without(FRACTION, values, outliers))

    @cached_property
    def _fraction(self) -> FractionFit:
        if self.all_parent:
            return parent_curve.fit_fraction(Samples(np.zeros(1), np.ones(1)), INTERPOLATE, 0)
        return parent_curve.fit_fraction(self._fractions, self.curve, self.decay_rate)

    @cached_property
    def _borne_out(self) -> Floats:
        """Plasma and whole blood (2, rows), with an autosampler's as far as the tubes bear it out.

        One that contradicts them is left out, so that the tubes can still serve as samples.
        """
        counted, by_machine = self._counted.copy(), self.continuous
        column = int(np.isfinite(counted[1, by_machine]).any())
        counts = Samples.merged(self.time[by_machine], counted[column, by_machine])
        drawn = np.where((counted > 0) & ~by_machine & (self.time > 0), counted, np.nan)
        tubes, other = (Samples.merged(self.time, drawn[each]) for each in (column, 1 - column))
        if not len(counts.time):
            return counted
        kept = ~autosampler.far_below(counts, tubes if len(tubes.time) else other)
        try:
            factor, until = autosampler.calibrate(Samples(*np.array(counts)[:, kept]), tubes)
        except NoResultError as error:
            path = next(table.path for table in self.tables if table.continuous.any())
            self._fault = BadInputError(path, error.sentence, error.mend)
            return np.where(by_machine, np.nan, counted)
        counted[:, by_machine] /= factor
        if abs(np.log(factor)) > limits.AUTOSAMPLER_AGREES:
            sentence = f"The autosampler read {factor:.2f} times the tubes, and was scaled to them."
            self._say("assumed", sentence)
        if len(unused := counts.time[~kept | (counts.time > until)]):
            counted[:, by_machine & np.isin(self.time, unused)] = np.nan
            span = f"between {unused[0]:.0f} and {unused[-1]:.0f} s"
            self._say("assumed", f"Counts {span} were left out, as the tubes do not bear them out.")
        return counted

    @cached_property
    def _counted(self) -> Floats:
        """Plasma and whole blood (2, rows). Whole blood that cannot be used is NaN."""
        plasma = self._column(PLASMA)
        if not (plasma[self.time > 0] > 0).any():
            raise NoResultError("holds no plasma activity.")
        try:
            blood = self._column(BLOOD)
            counts = Samples.merged(self.time, np.where(blood > 0, blood, np.nan))
            beside = np.interp(self.time, *counts, np.nan, np.nan) if len(counts.time) else blood
            if (both := (plasma > 0) & (beside > 0)).any():
                low, high = limits.PLASMA_OVER_BLOOD
                if not low < np.median(plasma[both] / beside[both]) < high:
                    cause = "has plasma and whole blood that are far apart."
                    raise BadInputError(self.path, cause, "Check their units.")
                return np.array([plasma, blood])
        except BadInputError as error:
            if not all(PLASMA in table.values for table in self.tables):
                self._fault = error
            self._say("warning", f"Whole blood was not used. {error.sentence}", error.mend)
        return np.array([plasma, np.nan * plasma])

    @cached_property
    def _activity(self) -> ActivityFit:
        end = self.end + parent_curve.MARGIN
        return fit_activity(self.time, self._borne_out, self.continuous, end)

    @cached_property
    def _kept(self) -> Floats:
        """Plasma and whole blood (2, rows), with NaN for their outliers."""
        by_hand = ~self.continuous  # an autosampler's late counts jump by themselves
        parent_curve.require_no_jump(Samples.merged(self.time[by_hand], self._counted[0, by_hand]))
        columns = map(self._without, (PLASMA, BLOOD), self._borne_out, self._activity.outliers)
        return np.array(list(columns))

    def _without(self, name: str, values: Floats, outliers: Bools) -> Floats:
        """A column with NaN for its outliers, which are named. Too many of them refuse it."""
        if outliers.sum() > max(limits.MOST_OUTLIERS, np.isfinite(values).sum() / 5):
            raise NoResultError(
                f"has {outliers.sum()} values of {name} that do not fit the others, from "
                f"{self.time[outliers].min():g} s on.",
                "Check the values, units and times there.",
            )
        rows = [(table, row) for table in self.tables for row in range(len(table.time))]
        cells = [table.cell(name, row) for table, row in compress(rows, outliers)]
        if len(cells) > _MOST_NAMED:
            cells[_MOST_NAMED:] = [f"and {len(cells) - _MOST_NAMED} more"]
        if cells:
            self._say("withheld", f"Outliers of {name} were left out: {'; '.join(cells)}.")
        return np.where(outliers, np.nan, values)

    def _column(self, name: str) -> Floats:
        """A column of all the tables (rows,), as a fraction or in the unit of the PET data."""
        return np.concatenate([table.column(name) for table in self.tables])
