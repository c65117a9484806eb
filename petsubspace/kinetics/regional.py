"""Regional V_T from a blood-free input: relative, calibrated by blood, or scaled by the dose."""

from dataclasses import dataclass

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.kinetics.blind.input_estimate import InputEstimate
from petsubspace.kinetics.fit import COVERAGE, COVERAGE_Z, Measure
from petsubspace.kinetics.graphical import fit_ma1, ma1_volumes
from petsubspace.kinetics.timing import FrameTiming

# The relative error of MA1 in one region's V_T, compared with others'. Residuals do not show it.
MODEL_ERROR = 0.04
# The time up to which the plasma's area is taken to follow the dose. It lies within the fitted
# frames of any scan of one to two hours.
DOSE_SECONDS = 3600.0
# How much that area varies between people at one dose per body weight.
DOSE_SPREAD = 0.25
# Values that agree this closely come from one curve, given twice.
SAME_CURVE = 1e-7


@dataclass(frozen=True, eq=False)
class Volumes:
    """V_T of each curve, fitted with an input integral of unit length. NaN where no fit exists.

    The input's uncertainty moves all curves together, so it is kept as ``draws``, and partly
    cancels in ratios. ``own_se`` is the part that is independent between curves: noise and model
    error.
    """

    value: Floats  # (n,)
    draws: Floats  # (draws, n), a row for each of the estimate's draws
    own_se: Floats  # (n,)
    estimate: InputEstimate
    fitted_times: Floats  # the middle of each fitted frame

    def relative_to(self, weights: Floats) -> Measure:
        """Divide V_T by its weighted mean over the curves that have a fit.

        With the regions' volumes as ``weights`` (n,), that is V_T relative to the brain. With 1 for
        a reference region and 0 for the others, it is DVR.
        """
        fitted = np.isfinite(self.value)
        shares = np.where(fitted, np.nan_to_num(weights), 0)
        if not shares.any():
            return Measure(self.value * np.nan, self.value * np.nan)
        value, own_se = np.where(fitted, self.value, 0), np.where(fitted, self.own_se, 0)
        shares = shares / shares.sum()
        level = shares @ value
        levels = np.where(np.isfinite(self.draws), self.draws, value) @ shares
        # Rows that hold one curve have one V_T, and so one rank. They share the curve's error,
        # which cancels where the mean holds it too.
        curve = np.searchsorted(np.sort(value), value * (1 - SAME_CURVE))
        share, ratio = np.bincount(curve, shares)[curve], value / level
        of_mean = (shares * share) @ own_se**2
        own_se = np.sqrt(np.abs(own_se**2 * (1 - 2 * ratio * share) + ratio**2 * of_mean)) / level
        found = _measure(self.value / level, self.draws / levels[:, None], own_se)
        is_reference = np.isclose(share, 1, rtol=1e-12, atol=0) & np.isfinite(found.value)
        return Measure(np.where(is_reference, 1, found.value), np.where(is_reference, 0, found.se))

    def calibrated(self) -> Measure:
        """Absolute V_T in mL/cm3, on the scale that plasma samples or the image's blood set."""
        scale, scale_draws = self.estimate.scale, self.estimate.scale_draws
        if scale is None or scale_draws is None:
            raise ValueError("Absolute V_T needs an input that was estimated with blood.")
        return _measure(self.value / scale, self.draws / scale_draws[:, None], self.own_se / scale)

    def per_dose(self, dose_per_weight: float) -> Measure:
        """V_T times the plasma's mean SUV over the first hour, taken to be alike within a study.

        ``dose_per_weight`` is the injected activity per gram, in the curves' unit times mL.
        """
        if not (np.isfinite(dose_per_weight) and dose_per_weight > 0):
            raise ValueError("The injected dose per body weight must be a positive number.")
        integrals = np.vstack([self.estimate.integral, self.estimate.draws])
        factors = _area_at(DOSE_SECONDS, self.fitted_times, integrals)
        factors /= dose_per_weight * DOSE_SECONDS
        own_se = np.hypot(self.own_se, DOSE_SPREAD * self.value) * factors[0]
        return _measure(self.value * factors[0], self.draws * factors[1:, None], own_se)


def fit_volumes(curves: Floats, timing: FrameTiming, estimate: InputEstimate) -> Volumes:
    """Fit V_T by MA1, with an estimated input and with each of its draws.

    Args:
        curves: (n, frames), decay corrected, in the unit that the estimate was made in.
        timing: The frames that the estimate was made from.
        estimate: From `estimate_input`. It must not have failed.
    """
    if estimate.verdict == "failed":
        raise ValueError("V_T cannot be fitted, because the input estimate failed.")
    first = estimate.first_frame
    fit = fit_ma1(curves, timing, estimate.integral, first)
    value = np.where(fit.value > 0, fit.value, np.nan)
    draws = ma1_volumes(curves, timing, estimate.draws, first)
    own_se = np.hypot(fit.se, MODEL_ERROR * value)
    return Volumes(value, draws, own_se, estimate, timing.mid[first:])


def _measure(value: Floats, draws: Floats, own_se: Floats) -> Measure:
    """Combine each curve's own error with the input's, which ``draws`` show.

    The input's error is taken from the draws' 95% interval, because the long tails of a ratio would
    dominate a variance.
    """
    distance = np.nan_to_num(np.abs(draws - value), nan=np.inf)
    se = np.hypot(np.quantile(distance, COVERAGE, axis=0, method="higher") / COVERAGE_Z, own_se)
    return Measure(value, se).where(np.isfinite(value) & np.isfinite(se))


def _area_at(moment: float, times: Floats, integrals: Floats) -> Floats:
    """Each integral at ``moment``, by the power law through the two nearest frames."""
    after = int(np.clip(np.searchsorted(times, moment), 1, len(times) - 1))
    share = np.log(moment / times[after - 1]) / np.log(times[after] / times[after - 1])
    return integrals[:, after - 1] ** (1 - share) * integrals[:, after] ** share
