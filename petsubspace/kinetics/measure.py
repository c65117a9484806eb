"""Fitted values with their standard errors."""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Floats


@dataclass(frozen=True, eq=False)
class Measure:
    """Values and standard errors of one shape and unit. Both are NaN where no fit exists."""

    value: Floats
    se: Floats

    @property
    def percent_se(self) -> Floats:
        """NaN for a value that is zero but for rounding, like the reference's own binding."""
        size = np.abs(self.value)
        return 100 * self.se / np.where(size > 1e-9, size, np.nan)

    def __getitem__(self, rows: slice) -> "Measure":
        return Measure(self.value[rows], self.se[rows])

    def times(self, factor: float, factor_se: float = 0.0) -> "Measure":
        """The product with a factor whose own error is independent of these."""
        factor, factor_se = float(factor), float(factor_se)
        return Measure(self.value * factor, np.hypot(self.se * factor, self.value * factor_se))

    def above(self, limit: float) -> "Measure":
        """Without the fits that reach a physical limit, and so have failed."""
        physical = self.value > limit
        return Measure(np.where(physical, self.value, np.nan), np.where(physical, self.se, np.nan))
