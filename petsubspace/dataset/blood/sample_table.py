"""One blood table as numbers in known units."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import minimum_filter1d

from petsubspace.arrays import Bools, Floats
from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import CLOCK_OFFSET
from petsubspace.dataset.files import MISSING, column_unit, numbers, read_table, unwrap, word_in
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.errors import BadInputError, Finding, Kind, blaming
from petsubspace.kinetics.blood.autosampler import undispersed
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING

PLASMA, BLOOD = "plasma_radioactivity", "whole_blood_radioactivity"
FRACTION, PARENT = "metabolite_parent_fraction", "AIF"
_SPELLINGS = {name.lower(): name for name in (PLASMA, BLOOD, FRACTION, PARENT)}
_SPELLINGS |= {"input_function": PARENT}
_RECOVERY = "hplc_recovery_fractions"
_IN_SECONDS = "Give them in seconds from TimeZero."
# No hand draws so many samples that are so few seconds apart, or the larger number at all.
_AUTOSAMPLER_COUNTS, _AUTOSAMPLER_STEP, _MOST_TUBES = 20, 5.0, 100
_LONGEST_COUNT = 30.0  # seconds, in a table that is known to be an autosampler's
_NOMINAL = 60.0  # seconds by which a sample may miss the time that it is known by


class Findings(list[Finding]):
    """What was assumed, left out or withheld while a scan's blood was read."""

    def say(self, kind: Kind, sentence: str, mend: str = "") -> None:
        """Add a finding about the blood, unless it was made before."""
        if (finding := Finding(kind, "blood", sentence, mend)) not in self:
            self.append(finding)


class BloodTable:
    """One recording, or one processed curve.

    Attributes:
        metadata: Its merged sidecars.
        scan: The PET data, whose ``injection`` is timed by the blood's clock.
        cells: Its text, by the line in the file.
        time: Each row's, in seconds since injection.
        continuous: Which rows are an autosampler's.
        values: The columns as they are written, by their BIDS names. NaN was not measured.
        sizes: The factor that takes each column to Bq/mL. One without a known unit is absent.
        clock: The table's TimeZero, to which it is decay corrected, on the scan's clock.
        findings: The list to which assumptions and warnings are added.
    """

    def __init__(
        self, path: Path, metadata: dict[str, Any], scan: Acquisition, findings: Findings
    ) -> None:
        self.path, self.metadata, self.scan, self.findings = path, metadata, scan, findings
        self._described = {key.lower(): value for key, value in metadata.items()}
        cells, unit = read_table(path, ("time",)), column_unit(self._described, "time") or "s"
        if unit.lower() not in units.SECONDS:
            raise BadInputError(path, f"gives times in {unit!r}.", _IN_SECONDS)
        if cells["time"].str.contains(":").any():
            raise BadInputError(path, "gives clock times.", _IN_SECONDS)
        self.clock = metadata.get(CLOCK_OFFSET, 0.0)
        written = numbers(cells, "time", path) * units.SECONDS[unit.lower()]
        timed = np.isfinite(written)
        self.cells, self.time = cells[timed].copy(), written[timed] + self.clock - scan.injection
        if timed.any() and np.median(self.time) > max(2 * scan.timing.end[-1], limits.LATEST_BLOOD):
            unit = "milliseconds" if np.ptp(self.time) > 24 * 3600 else "times of day"
            cause = f"has times up to {self.time.max():.0f}, which look like {unit}."
            raise BadInputError(path, cause, _IN_SECONDS)
        self.continuous = self._continuous()
        self.values: dict[str, Floats] = {}
        self.sizes: dict[str, float] = {}

    def parse(self) -> None:
        """Fill ``values`` and ``sizes`` from the cells, once those to exclude are blank."""
        for title in self.cells:
            name = _SPELLINGS.get(title.lower())
            if name and not np.isnan(column := numbers(self.cells, title, self.path)).all():
                self.values[name] = column
                stated = column_unit(self._described, title.lower()) or ""
                # bloodstream says Bq for Bq/mL.
                if size := units.becquerels_per_ml(stated) or units.becquerels(stated):
                    self.sizes[name] = size
        if _RECOVERY in self.cells and not self._says("MetaboliteRecoveryCorrectionApplied"):
            sentence = f"{self.path.name}: {_RECOVERY} were not applied, as BIDS does not say how."
            mend = "Apply them if they are needed, and set MetaboliteRecoveryCorrectionApplied."
            self.findings.say("warning", sentence, mend)

    def _says(self, field: str) -> bool:
        """Whether a field of the sidecar is true, as a Boolean or in words."""
        return word_in(self.metadata, field) in ("true", "1", "yes")

    def _continuous(self) -> Bools:
        steps = np.diff(moments := np.unique(self.time), prepend=-np.inf, append=np.inf)
        label = names.entities(self.path).get("recording", "").lower()
        short = steps <= _AUTOSAMPLER_STEP
        if "auto" in label or "contin" in label or len(moments) > _MOST_TUBES:
            regular = steps <= 1.5 * minimum_filter1d(steps, 3)
            short |= regular & (steps <= _LONGEST_COUNT)
        close = short[1:] | short[:-1]
        return np.isin(self.time, moments[close]) & (close.sum() >= _AUTOSAMPLER_COUNTS)

    def correct_dispersion(self, given: float | None) -> float:
        """Undo an autosampler's dispersion, and return the time constant (s) that was used.

        That is the ``given`` one, or else the sidecar's, unless it is DispersionCorrected. Tubes
        that were drawn by hand never passed through its line.
        """
        stated = unwrap(self.metadata.get("DispersionConstant"))
        rows, corrected = self.continuous, self._says("DispersionCorrected")
        seconds = stated if given is None and not corrected else given
        if not seconds or not rows.any():
            return 0.0
        if corrected:
            sentence = f"{self.path.name} is DispersionCorrected, and was corrected again."
            self.findings.say("warning", sentence, "Leave out --dispersion.")
        if not isinstance(seconds, int | float) or not 0 < seconds <= limits.MOST_DISPERSION:
            raise BadInputError(
                self.path,
                f"has a dispersion constant of {seconds!r}.",
                f"Give it as a number of seconds up to {limits.MOST_DISPERSION:g}, in "
                "DispersionConstant or by --dispersion.",
            )
        for name in self.values.keys() & {PLASMA, BLOOD}:
            self.values[name][rows] = undispersed(self.time[rows], self.values[name][rows], seconds)
        return seconds

    def column(self, name: str) -> Floats:
        """A fraction, or activity on the PET data's scale. All NaN if the table lacks it."""
        if name not in self.values:
            return np.full(len(self.time), np.nan)
        if name == FRACTION:
            return self.values[name] * self._fraction_size()
        if name not in self.sizes:
            mend = f'In its JSON sidecar, write "{name}": {{"Units": "kBq/mL"}} or the like.'
            raise BadInputError(self.path, f"has no usable unit for {name}.", mend)
        with blaming(self.path):
            return self.values[name] * self.sizes[name] * self.scan.from_becquerels(self.clock)

    def cell(self, name: str, row: int) -> str:
        """Where the user finds a value, and what it is."""
        return f"{self.path.name}, line {self.cells.index[row]} ({self.values[name][row]:g})"

    def borrow_units(self, others: Sequence["BloodTable"]) -> None:
        """A column without a unit has that of another table whose samples it repeats."""
        for other in others:
            for name in (self.values.keys() - self.sizes.keys()) & other.sizes.keys():
                _, own, theirs = np.intersect1d(
                    self.time.round(1), other.time.round(1), return_indices=True
                )
                ours, known = self.values[name][own], other.values[name][theirs]
                shared = (ours > 0) & (known > 0)
                if shared.any() and np.allclose(ours[shared], known[shared], rtol=0.01, atol=0):
                    self.sizes[name] = other.sizes[name]
                    sentence = (
                        f"{self.path.name} states no unit for {name}. It repeats samples of "
                        f"{other.path.name}, whose unit was taken."
                    )
                    self.findings.say("assumed", sentence)

    def _fraction_size(self) -> float:
        """1 if the parent fraction is written as a fraction, and 0.01 if in percent."""
        values = self.values[FRACTION]
        large = values > limits.PERCENT_ABOVE
        small = (values > 0) & ~large
        if not large.any():
            return 1.0
        if small.any():
            # Percent may fall below 1 too, but late and gradually.
            earlier = values[large & (self.time < self.time[small].min())]
            if len(earlier) < 2 or not earlier.min() < 10 * values[small].max() < earlier.max():
                row = min(large, small, key=np.count_nonzero).argmax()
                raise BadInputError(
                    self.path,
                    f"mixes fractions and percent in {FRACTION}: line {self.cells.index[row]} has "
                    f"{values[row]:g}, unlike the others.",
                    "Give them all as fractions from 0 to 1.",
                )
        sentence = f"The parent fraction in {self.path.name} was read as percent."
        self.findings.say("assumed", sentence)
        return 0.01


def exclude(tables: list[BloodTable], moment: float, column: str) -> None:
    """Blank a ``column``, or all if it is empty, of the sample at ``moment`` s from TimeZero.

    A tube may be known by its nominal time, if no other tube is nearly as close to that.
    """
    injection = tables[-1].scan.injection
    columns = [
        (table, title, table.time + injection, ~table.cells[title].str.lower().isin(MISSING))
        for table in tables
        for title in table.cells.columns.drop("time")
        if column.lower() in ("", title.lower())
    ]
    drawn = [time[filled & ~table.continuous] for table, _, time, filled in columns]
    nearest = min(np.hstack([np.inf, *drawn]), key=lambda time: abs(time - moment))
    others = np.hstack([np.inf, *(time[abs(time - nearest) > ROUNDING] for time in drawn)])
    clear = abs(nearest - moment) <= min(_NOMINAL, np.abs(others - moment).min() / 2)
    found = False
    for table, title, time, filled in columns:
        rows = filled & (np.abs(time - moment) <= ROUNDING)
        if clear:
            rows |= filled & ~table.continuous & (np.abs(time - nearest) <= ROUNDING)
        table.cells.loc[rows, title] = "n/a"
        for line in table.cells.index[rows]:
            found, what = True, f"{column or 'The sample'} in line {line} of {table.path.name}"
            table.findings.say("assumed", f"{what} was left out, as asked.")
    if not found:
        cause = f"has no {column or 'sample'} at {moment:g} s, which --exclude-samples names."
        mend = f"The nearest is at {nearest:g} s." if np.isfinite(nearest) else "Check that row."
        raise BadInputError(tables[-1].path, cause, mend)
