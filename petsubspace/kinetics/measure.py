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
        with np.errstate(divide="ignore", invalid="ignore"):
            return 100 * self.se / np.abs(self.value)
