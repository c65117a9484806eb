"""One blood table as numbers in known units."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import CLOCK_OFFSET, is_venous
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.text import column_unit, numbers, read_table, unwrap
from petsubspace.errors import BadInputError
from petsubspace.findings import Finding
from petsubspace.kinetics.blood.samples import undispersed
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING

PLASMA, BLOOD = "plasma_radioactivity", "whole_blood_radioactivity"
FRACTION, PARENT = "metabolite_parent_fraction", "AIF"
_SPELLINGS = {name.lower(): name for name in (PLASMA, BLOOD, FRACTION, PARENT)}
_SPELLINGS |= {"input_function": PARENT}
_RECOVERY = "hplc_recovery_fractions"
# No hand draws so many samples that are so few seconds apart.
_AUTOSAMPLER_COUNTS, _AUTOSAMPLER_STEP = 20, 5.0


@dataclass(eq=False)
class BloodTable:
    """One recording, or one processed curve.

    Attributes:
        metadata: Its merged sidecars.
        lines: Each row's line in the file.
        time: Each row's, in seconds since injection.
        values: The columns as they are written, by their BIDS names. NaN was not measured.
        sizes: The factor that takes each column to Bq/mL. One without a known unit is absent.
        clock: The table's TimeZero, to which it is decay corrected, on the scan's clock.
        excluded: Those of the user's times at which a sample of this table was left out.
        findings: The list to which assumptions and warnings are added.
    """

    path: Path
    metadata: dict[str, Any]
    lines: Ints
    time: Floats
    values: dict[str, Floats]
    sizes: dict[str, float]
    clock: float
    excluded: list[float]
    findings: list[Finding]

    @classmethod
    def read_all(
        cls,
        given: dict[Path, dict[str, Any]],
        injection: float,
        excluded: Sequence[float],
        findings: list[Finding],
    ) -> list["BloodTable"]:
        """The arterial ones of the ``given`` tables, each with its sidecars.

        The ``injection`` and the ``excluded`` samples are timed as the blood is, from TimeZero.
        """
        tables = []
        for path, metadata in given.items():
            if is_venous(path):
                sentence = f"{path.name} is venous, and was left out."
                findings.append(Finding("assumed", "blood", sentence))
            else:
                tables.append(cls._read(path, metadata, injection, excluded, findings))
        if not tables:
            raise BadInputError(min(given), "is venous, and the input must be arterial.")
        if unmatched := set(excluded).difference(*(table.excluded for table in tables)):
            cause = f"has no sample at {min(unmatched):g} s, which --exclude-samples names."
            raise BadInputError(tables[-1].path, cause)
        for table in tables:
            table._borrow_units(tables)
        return tables

    @classmethod
    def _read(
        cls,
        path: Path,
        metadata: dict[str, Any],
        injection: float,
        excluded: Sequence[float],
        findings: list[Finding],
    ) -> "BloodTable":
        table = read_table(path, ("time",))
        described = {key.lower(): value for key, value in metadata.items()}
        unit = column_unit(described, "time") or "s"
        if unit.lower() not in units.SECONDS:
            raise BadInputError(path, f"gives time in {unit!r}.", "Give it in seconds.")
        clock = metadata.get(CLOCK_OFFSET, 0.0)
        time = numbers(table, "time", path) * units.SECONDS[unit.lower()] + clock
        distance = np.nan_to_num(np.abs(time[:, None] - excluded), nan=np.inf)
        named = distance <= distance.min(0, initial=ROUNDING)
        kept = np.isfinite(time) & ~named.any(1)
        table, values, sizes = table[kept], {}, {}
        for title in table:
            name = _SPELLINGS.get(title.lower())
            if name and not np.isnan(column := numbers(table, title, path)).all():
                values[name] = column
                stated = column_unit(described, title.lower()) or ""
                # bloodstream says Bq for Bq/mL.
                if size := units.becquerels_per_ml(stated) or units.becquerels(stated):
                    sizes[name] = size
        recovered = unwrap(metadata.get("MetaboliteRecoveryCorrectionApplied")) is True
        if _RECOVERY in table and not recovered:
            sentence = f"{path.name}: {_RECOVERY} were not applied, since BIDS does not say how."
            mend = "If they are needed, apply them and set MetaboliteRecoveryCorrectionApplied."
            findings.append(Finding("warning", "blood", sentence, mend))
        lines, time = table.index.to_numpy(), time[kept] - injection
        found = np.compress(named.any(0), excluded).tolist()
        return cls(path, metadata, lines, time, values, sizes, clock, found, findings)

    @property
    def continuous(self) -> Bools:
        """Which rows are an autosampler's."""
        steps = np.diff(moments := np.unique(self.time), prepend=-np.inf, append=np.inf)
        close = np.minimum(steps[1:], steps[:-1]) <= _AUTOSAMPLER_STEP
        return np.isin(self.time, moments[close]) & (close.sum() >= _AUTOSAMPLER_COUNTS)

    def correct_dispersion(self, given: float | None) -> float:
        """Undo an autosampler's dispersion, and return the time constant (s) that was used.

        That is the ``given`` one, or else the sidecar's, unless it is DispersionCorrected.
        """
        stated = unwrap(self.metadata.get("DispersionConstant"))
        label = names.entities(self.path).get("recording", "").lower()
        rows = self.continuous | (bool(stated) or "auto" in label)
        corrected = unwrap(self.metadata.get("DispersionCorrected")) is True
        seconds = stated if given is None and not corrected else given
        if not seconds or rows.sum() < 3:
            return 0.0
        if corrected:
            sentence = f"{self.path.name} is DispersionCorrected, and was corrected again."
            self.findings.append(Finding("warning", "blood", sentence))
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

    def column(self, name: str, decay_rate: float) -> Floats:
        """A fraction, or Bq/mL at the scan's TimeZero. All NaN if the table lacks the column."""
        if name not in self.values:
            return np.full(len(self.time), np.nan)
        if name == FRACTION:
            return self.values[name] * self._fraction_size()
        if name not in self.sizes:
            mend = f'In its JSON sidecar, write "{name}": {{"Units": "kBq/mL"}} or the like.'
            raise BadInputError(self.path, f"has no usable unit for {name}.", mend)
        if self.clock and not decay_rate:
            cause = "is on a later run's clock, which needs a known TracerRadionuclide."
            raise BadInputError(self.path, cause)
        return self.values[name] * self.sizes[name] * np.exp(decay_rate * self.clock)

    def cell(self, name: str, row: int) -> str:
        """Where the user finds a value, and what it is."""
        return f"{self.path.name}, line {self.lines[row]} ({self.values[name][row]:g})"

    def _borrow_units(self, others: Sequence["BloodTable"]) -> None:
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
                    self.findings.append(Finding("assumed", "blood", sentence))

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
                    f"mixes fractions and percent in {FRACTION}: line {self.lines[row]} has "
                    f"{values[row]:g}, unlike the others.",
                    "Give them all as fractions from 0 to 1.",
                )
        sentence = f"The parent fraction in {self.path.name} was read as percent."
        self.findings.append(Finding("assumed", "blood", sentence))
        return 0.01
