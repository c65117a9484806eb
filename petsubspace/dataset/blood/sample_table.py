"""One blood table as numbers in known units."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import CLOCK_OFFSET
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.text import column_unit, numbers, read_table, unwrap
from petsubspace.errors import BadInputError
from petsubspace.kinetics.blood.samples import undispersed
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING

PLASMA, BLOOD = "plasma_radioactivity", "whole_blood_radioactivity"
FRACTION, PARENT = "metabolite_parent_fraction", "AIF"
_SPELLINGS = {name.lower(): name for name in (PLASMA, BLOOD, FRACTION, PARENT)}
_SPELLINGS |= {"input_function": PARENT}
_RECOVERY = "hplc_recovery_fractions"
_MOST_NAMED = 5
# No hand draws so many samples that are so few seconds apart.
_AUTOSAMPLER_COUNTS, _AUTOSAMPLER_STEP = 20, 5.0


@dataclass(eq=False)
class BloodTable:
    """Columns by their BIDS names, NaN where nothing was measured."""

    path: Path
    lines: Ints
    time: Floats  # seconds since injection
    values: dict[str, Floats]  # as they are written
    # What takes each column to Bq/mL or to a fraction; a column without a known unit is absent.
    sizes: dict[str, float]
    clock: float  # the table's TimeZero, to which it is decay corrected, on the scan's clock
    excluded: list[float]  # those of the user's times that were a sample's here
    dispersion: float = 0.0  # seconds, by which the activities were corrected
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls, path: Path, metadata: dict[str, Any], injection: float, excluded: Sequence[float]
    ) -> "BloodTable":
        """The ``injection`` and the ``excluded`` samples are timed from the scan's TimeZero."""
        table = read_table(path, ("time",))
        described = {key.lower(): value for key, value in metadata.items()}
        unit = column_unit(described, "time") or "s"
        if unit.lower() not in units.SECONDS:
            raise BadInputError(path, f"gives time in {unit!r}. Give it in seconds.")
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
        found = np.compress(named.any(0), excluded).tolist()
        read = cls(
            path, table.index.to_numpy(), time[kept] - injection, values, sizes, clock, found
        )
        if (
            _RECOVERY in table
            and unwrap(metadata.get("MetaboliteRecoveryCorrectionApplied")) is not True
        ):
            read.warnings.append(
                f"{path.name}: {_RECOVERY} were not applied, since BIDS does not say how. If the "
                "fraction needs them, correct it and set MetaboliteRecoveryCorrectionApplied."
            )
        if (values.get(FRACTION, np.zeros(1)) > limits.PERCENT_ABOVE).any():
            read.notes.append(f"The parent fraction in {path.name} was read as percent.")
        return read

    @property
    def continuous(self) -> Bools:
        """Which rows are an autosampler's."""
        steps = np.diff(moments := np.unique(self.time), prepend=-np.inf, append=np.inf)
        close = np.minimum(steps[1:], steps[:-1]) <= _AUTOSAMPLER_STEP
        return np.isin(self.time, moments[close]) & (close.sum() >= _AUTOSAMPLER_COUNTS)

    def correct_dispersion(self, metadata: dict[str, Any], given: float | None) -> None:
        """Undo an autosampler's tubing, by the ``given`` seconds or else by the sidecar's."""
        stated = unwrap(metadata.get("DispersionConstant"))
        label = names.entities(self.path).get("recording", "").lower()
        rows = self.continuous | (bool(stated) or "auto" in label)
        corrected = unwrap(metadata.get("DispersionCorrected")) is True
        seconds = given if given is not None else None if corrected else stated
        if not seconds or rows.sum() < 3:
            return
        if corrected:
            self.warnings.append(
                f"{self.path.name} is DispersionCorrected, and was corrected again."
            )
        if not isinstance(seconds, int | float) or not 0 < seconds <= limits.MOST_DISPERSION:
            raise BadInputError(
                self.path,
                f"has a dispersion constant of {seconds!r}. Give it as a number of seconds up to "
                f"{limits.MOST_DISPERSION:g}, in DispersionConstant or by --dispersion.",
            )
        self.dispersion = seconds
        for name in self.values.keys() & {PLASMA, BLOOD}:
            self.values[name][rows] = undispersed(self.time[rows], self.values[name][rows], seconds)

    def column(self, name: str, decay_rate: float) -> Floats:
        """A fraction, or Bq/mL at the scan's TimeZero. All NaN if the table lacks the column."""
        if name not in self.values:
            return np.full(len(self.time), np.nan)
        if name == FRACTION:
            return self.values[name] * self._fraction_size()
        if name not in self.sizes:
            raise BadInputError(
                self.path,
                f"has no usable unit for {name}. In its JSON sidecar, write "
                f'"{name}": {{"Units": "kBq/mL"}} or the like.',
            )
        return self.values[name] * self.sizes[name] * np.exp(decay_rate * self.clock)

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
                    self.notes.append(
                        f"{self.path.name} states no unit for {name}. It repeats samples of "
                        f"{other.path.name}, whose unit was taken."
                    )

    def name_strays(self, name: str, stray: Bools) -> list[str]:
        """A sentence on the cells of a column that a fit left out, if there are any."""
        if not len(rows := np.flatnonzero(stray)):
            return []
        cells = [
            f"line {self.lines[row]} ({self.values[name][row]:g})" for row in rows[:_MOST_NAMED]
        ]
        more = f" and {len(rows) - _MOST_NAMED} more" if len(rows) > _MOST_NAMED else ""
        return [
            f"{self.path.name}: the {name} of {', '.join(cells)}{more} does not fit the other "
            "samples, and was left out."
        ]

    def _fraction_size(self) -> float:
        values = self.values[FRACTION]
        for row in np.flatnonzero(self._mixed_fractions()):
            raise BadInputError(
                self.path,
                f"mixes fractions and percent in {FRACTION}: line {self.lines[row]} has "
                f"{values[row]:g}, unlike the others. Give them all as fractions from 0 to 1.",
            )
        return 0.01 if (values > limits.PERCENT_ABOVE).any() else 1.0

    def _mixed_fractions(self) -> Bools:
        """The rows in the rarer unit. Percent may fall below 1 too, but late and gradually."""
        values = self.values[FRACTION]
        large, small = (
            values > limits.PERCENT_ABOVE,
            (values > 0) & (values <= limits.PERCENT_ABOVE),
        )
        if not (large.any() and small.any()):
            return np.zeros_like(large)
        earlier = values[large & (self.time < np.nanmin(self.time[small]))]
        if len(earlier) > 1 and earlier.min() < 10 * values[small].max() < earlier.max():
            return np.zeros_like(large)
        return large if large.sum() <= small.sum() else small
