"""Measured arterial blood as a model's input, and the propagation of its errors.

The input is shifted by the blood's delay, and refused if it gives the brain an implausible V_T.

Tissue responds linearly to its input. So, to first order, fitting a curve with too high an input
equals fitting, with the right input, that curve less its response to the excess. Fitting a few such
curves (`ArterialInput.probes`) carries the input's errors through any model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.delay import SPECTRUM, spectral_amounts
from petsubspace.kinetics.curves import Curves, Plasma, TimeActivity
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.base import Input, exact_for_reference
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.solvers.basis import convolve, frame_means
from petsubspace.kinetics.timing import FrameTiming

NO_REFERENCE = "The reference region has no V_T to compare with."


@dataclass(frozen=True, eq=False, kw_only=True)
class ArterialInput(Input):
    """Measured blood, corrected for its delay relative to the brain.

    Attributes:
        plasma: The parent tracer in it.
        vessels: The activity in the brain's vessels: whole blood, or else the plasma.
        vb: The share of each curve that is blood, if the user fixed it.
        delay_given: Whether the user gave the blood's delay, so that it was not fitted.
    """

    plasma: Plasma
    vessels: TimeActivity
    vb: float | None = None
    delay_given: bool = False

    @cached_property
    def probes(self) -> Curves | None:
        """The brain's curve, then that curve less its response to each error of the plasma.

        The brain's impulse response comes from spectral analysis. The result has 1 + modes rows,
        and is None if the plasma's errors are not known, or in a refit, which keeps no errors.
        """
        if self.scan.whole or self.plasma.errors is None:
            return None
        curve, timing = self.scan.mean_curve.values[0], self.scan.used.timing
        time, root = self.plasma.time, np.sqrt(timing.duration)
        tissues = timing.average(time, convolve(time, self.plasma.activity, SPECTRUM))
        design = np.vstack([tissues, frame_means(self.vessels, timing)]) * root
        amounts = spectral_amounts(design.T, curve * root)[:-1]
        responses = amounts[amounts > 0] @ convolve(time, self.plasma.errors, SPECTRUM[amounts > 0])
        return Curves.of(np.vstack([curve, curve - timing.average(time, responses)]), timing)

    def integral(self, moments: Floats) -> Floats:
        """The plasma's area up to each of ``moments`` (s), in the curves' unit times seconds."""
        return self.plasma.integral(moments)

    def delayed(self, seconds: float) -> Self:
        """Add ``seconds`` to the blood's times, and record the total delay.

        NaN stands for a delay that is not known. It is recorded, and shifts nothing.
        """
        shift = np.nan_to_num(seconds)
        total = np.nan_to_num(self.settings.get("BloodDelay", 0)) + seconds
        return replace(
            self,
            plasma=self.plasma.delayed(shift),
            vessels=self.vessels.delayed(shift),
            settings={**self.settings, "BloodDelay": total},
        )

    def described(self, *sentences: str) -> Self:
        """Add sentences on the delay and the blood volume, and ``sentences``, to the methods."""
        delay = self.settings["BloodDelay"]
        how = "given" if self.delay_given else "fitted"
        timed = f"A {how} delay of {np.round(delay) + 0:.0f} s was added to the blood's times."
        if np.isnan(delay):
            timed = "The frames did not determine the blood's delay, so none was applied."
        fixed = "" if self.vb is None else f"The blood volume was fixed at {100 * self.vb:g}%."
        told = filter(None, (self.description, timed, fixed, *sentences))
        return replace(self, description=" ".join(told))

    def drive(self, solve: Callable[[Curves, Self], Fit], curves: Curves) -> Fit:
        """Fit the tissue, and add DVR and BP_ND if there is a reference, and the input's errors.

        Those errors cancel in a ratio, so they are added only to the model's own measures.
        """
        fit, reference = self.fit_tissue(solve, curves), self.scan.reference_curve
        if reference and "VT" in fit.measures:
            volume, level = fit.measures["VT"], self.fit_tissue(solve, reference).measures["VT"]
            dvr = volume.times(1 / level.value[0], level.se[0] / level.value[0] ** 2)
            dvr = exact_for_reference(dvr, curves, reference).where(np.isfinite(dvr.value))
            lacking = {NO_REFERENCE: np.isnan(level.value) & ~np.isnan(volume.value)}
            fit = fit.adding({"DVR": dvr, "BPND": dvr.plus(-1)}, lacking)
        if self.probes is None:
            return fit
        for name, probed in self.fit_tissue(solve, self.probes).measures.items():
            if probed.value[0]:
                share = np.sqrt(np.nansum((probed.value[1:] / probed.value[0] - 1) ** 2))
                fit = fit.adding({name: fit.measures[name].times(1, share)})
        return fit

    def fit_tissue(self, solve: Callable[[Curves, Self], Fit], curves: Curves) -> Fit:
        """Fit by a ``solve`` that has no blood volume, and honour a fixed one.

        The blood's share is subtracted from the curves, and the measures are divided by 1 - vb.
        """
        if not self.vb:
            return solve(curves, self)
        held, noise = self.vb * frame_means(self.vessels, curves.timing), curves.noise
        if noise.typical is not None:
            noise = replace(noise, typical=noise.typical - held)
        fit = solve(replace(curves, values=curves.values - held, noise=noise), self)
        measures = {name: each.times(1 / (1 - self.vb)) for name, each in fit.measures.items()}
        return replace(fit, curves=curves, fitted=fit.fitted + held[fit.window], measures=measures)


def arterial_input(
    evidence: Evidence, frames: FrameTiming, vb: float | None = None, delay: float | None = None
) -> ArterialInput:
    """Build a model's input from the scan's measured blood, corrected for its delay.

    Args:
        evidence: Of the scan.
        frames: Those that the model follows.
        vb: A fixed blood volume, as a fraction.
        delay: Seconds to add to the blood's times, in place of the fitted delay.
    """
    if evidence.plasma is None:
        raise NoResultError("The scan has no arterial plasma curve that spans it.")
    return ArterialInput(
        scan=evidence,
        frames=frames,
        uses=("blood",),
        plasma=evidence.plasma,
        vessels=evidence.whole_blood or evidence.plasma,
        vb=vb,
        delay_given=delay is not None or evidence.blood_delay is not None,
    ).delayed(evidence.delay if delay is None else delay)


def volume_input(
    evidence: Evidence, frames: FrameTiming, vb: float | None = None, delay: float | None = None
) -> ArterialInput:
    """Build the arterial input for a V_T model, and refuse it if the brain's V_T is implausible.

    The arguments are as in `arterial_input`.
    """
    evidence.require_volume()
    blood = arterial_input(evidence, frames, vb, delay)
    area, window = blood.integral(frames.mid), blood.window(evidence.used)
    require_plausible(multilinear.volumes(evidence.mean_curve, area, window, frames.duration)[0])
    return blood if evidence.reference is None else replace(blood, uses=("blood", "reference"))


def late_input(
    evidence: Evidence, *, vb: float | None = None, blood_delay: float | None = None
) -> ArterialInput:
    """Build the arterial input of MA1 and Logan's plot, which fit the frames from t* on."""
    blood = volume_input(evidence, evidence.late_frames, vb, blood_delay)
    # An earlier start for voxels needs the brain's washout rate, which an infusion hides.
    return (blood if evidence.infusion else blood.reaching_back()).described()


def require_plausible(volume: float) -> None:
    """Raise NoResultError for a whole-brain ``volume`` (mL/cm^3) that no tracer has."""
    if not limits.PLAUSIBLE_VOLUME[0] < volume < limits.PLAUSIBLE_VOLUME[1]:
        raise NoResultError(
            f"The blood gives the whole brain a V_T of {volume:.3g}, which is not plausible.",
            "Check the units of the blood and of the PET.",
        )


def solve_graphically(method: Callable[..., Fit], curves: Curves, blood: ArterialInput) -> Fit:
    """Fit V_T from t* on, by the ``method`` `multilinear.fit` or `multilinear.logan`."""
    area = blood.integral(blood.frames.mid)
    return multilinear.physical(method(curves, *blood.terms(curves, area)))
