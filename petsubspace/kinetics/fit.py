"""The result of fitting a model to many curves: values, standard errors, and reasons for failure.

A `Measure` is one outcome, such as V_T, with its standard error. A `Fit` holds a model's measures
and fitted curves. It also propagates the noise of the frames to any outcome whose gradient is
known, so that all kinetic models share one noise model.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.curves import Curves

# The share of a normal distribution within 1.96 standard errors.
COVERAGE, COVERAGE_Z = 0.95, 1.96

# Scatter and randoms add noise even to an empty frame, as this share of the curve's mean would.
BACKGROUND_COUNTS = 0.1

EMPTY = "The curve is empty, or outside the field of view."
GAPPY = "The curve has no value in some frames."
UNPHYSICAL = "The fit gives no physical value."


@dataclass(frozen=True, eq=False)
class Measure:
    """Values and standard errors of one shape and unit. Both are NaN where no fit exists.

    The error alone is NaN where a scan has no frame to spare for it, or a value is held at a limit.
    """

    value: Floats
    se: Floats

    @property
    def percent_se(self) -> Floats:
        """The standard error in percent of the value.

        It is NaN where the value is zero to rounding, as for the reference region's own BP_ND.
        """
        size = np.abs(self.value)
        return 100 * self.se / np.where(size > 1e-9, size, np.nan)

    def __getitem__(self, rows: slice) -> "Measure":
        return Measure(self.value[rows], self.se[rows])

    def times(self, factor: float, factor_se: float = 0.0) -> "Measure":
        """Multiply by ``factor``, and add its independent error ``factor_se`` in quadrature."""
        factor, factor_se = float(factor), float(factor_se)
        return Measure(self.value * factor, np.hypot(self.se * factor, self.value * factor_se))

    def plus(self, offset: float) -> "Measure":
        """Add an exact ``offset``, in the values' unit."""
        return Measure(self.value + offset, self.se)

    def where(self, kept: Bools) -> "Measure":
        """Keep the values where the mask ``kept`` is True, and set the others to NaN."""
        return Measure(np.where(kept, self.value, np.nan), np.where(kept, self.se, np.nan))


@dataclass(frozen=True, eq=False)
class Fit:
    """A model's fit to n curves.

    Attributes:
        curves: What was fitted.
        window: (frames,): the frames that the fit follows.
        weights: (window,): their weights in the sum of squares.
        fitted: (n, window): the model's curves.
        parameters: How many were fitted to each curve.
        measures: Each (n,).
        failures: Reasons, each with the rows (n,) that it rules out.
        diagnostics: A model's own columns (n,), beside those that `goodness` gives every model.
    """

    curves: Curves
    window: Bools
    weights: Floats
    fitted: Floats
    parameters: int
    measures: Mapping[str, Measure] = field(default_factory=dict)
    failures: Mapping[str, Bools] = field(default_factory=dict)
    diagnostics: Mapping[str, Floats] = field(default_factory=dict)

    @cached_property
    def residual(self) -> Floats:
        """The measured curves less the fitted ones, as (n, window)."""
        return self.curves.values[:, self.window] - self.fitted

    @cached_property
    def failed(self) -> Bools:
        """A mask (n,) of the curves for which every measure is NaN."""
        return np.logical_and.reduce([np.isnan(each.value) for each in self.measures.values()])

    @property
    def predicted(self) -> Floats:
        """The model's curves (n, frames): NaN outside the window, and in rows that failed."""
        predicted = np.full(self.curves.values.shape, np.nan)
        predicted[:, self.window] = np.where(self.failed[:, None], np.nan, self.fitted)
        return predicted

    @property
    def goodness(self) -> dict[str, Floats]:
        """Columns (n,) that tell how well the model follows each curve; see `base.GOODNESS`."""
        count, shares = len(self.weights), self.weights / self.weights.sum()
        unknown = self.failed | (count <= self.parameters)
        misfit = np.where(unknown, np.nan, self.residual**2 @ shares)
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = misfit / (self.curves.values[:, self.window] @ shares) ** 2
            aic = count * np.log(np.maximum(relative, 1e-20)) + 2 * (self.parameters + 1)
        return {"RMSE": 100 * np.sqrt(relative), "AIC": aic, **self.diagnostics}

    @property
    def reasons(self) -> np.ndarray:
        """(n,) sentences that say why a row lacks a measure, and "" where it lacks none."""
        lacking = np.logical_or.reduce([np.isnan(each.value) for each in self.measures.values()])
        values = self.curves.values[lacking][:, self.curves.usable]
        seen = np.isfinite(values)
        causes = {EMPTY: ~np.where(seen, values, 0).any(1), GAPPY: ~seen.all(1)}
        causes |= {reason: rows[lacking] for reason, rows in self.failures.items()}
        reasons: np.ndarray = np.full(len(lacking), "", object)
        reasons[lacking] = np.select(list(causes.values()), list(causes), UNPHYSICAL)
        return reasons

    def error(self, gradient: Floats) -> Floats:
        """Propagate the frames' noise to an outcome, and return its standard error (n,).

        ``gradient`` (n, frames) is the derivative of the outcome with respect to each frame's
        activity. A frame's variance is taken as proportional to its activity over its precision
        (Qiu's eq. 17), and is scaled to match the residuals. Denoised voxels bring their own
        variance. The error is NaN if there are no more frames than parameters.
        """
        if self.curves.noise.variance:
            return np.sqrt(self.curves.noise.variance(gradient))
        count, size = len(self.weights), np.abs(self.curves.values)
        background = BACKGROUND_COUNTS * size.mean(1, keepdims=True)
        noise = (size + background) / self.curves.timing.weights
        spare = count - self.parameters if count > self.parameters else np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            level = self.residual**2 @ self.weights / (noise[:, self.window] @ self.weights)
            return np.sqrt(level * count / spare * np.vecdot(gradient**2, noise))

    def giving(
        self, measures: Mapping[str, Measure], failures: Mapping[str, Bools] | None = None
    ) -> "Fit":
        """Return a copy whose measures are replaced by ``measures``.

        ``failures`` maps reasons to masks (n,), and joins the earlier ones. A curve that has any
        failure gets NaN in every measure.
        """
        failed = self.adding({}, failures)
        sound = ~np.any([np.zeros(len(self.curves), bool), *failed.failures.values()], 0)
        return replace(failed, measures={name: measures[name].where(sound) for name in measures})

    def adding(
        self, measures: Mapping[str, Measure], failures: Mapping[str, Bools] | None = None
    ) -> "Fit":
        """Return a copy with ``measures`` added, or replaced by name.

        Unlike in `giving`, ``failures`` only explain values that are NaN already.
        """
        joined = {
            reason: rows | self.failures.get(reason, False)
            for reason, rows in (failures or {}).items()
        }
        return replace(
            self, measures={**self.measures, **measures}, failures={**self.failures, **joined}
        )
