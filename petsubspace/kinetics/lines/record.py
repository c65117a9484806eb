"""The data of one scan that the population input model learns from, or predicts from."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import ImageBlood, Plasma
from petsubspace.kinetics.lines.tail import EARLY_SECONDS, tail_times
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.kinetics.tissues import Tissues


@dataclass(frozen=True, eq=False)
class ScanSigns:
    """A scan's covariates: what is known of it without drawing blood.

    Attributes:
        brain: (frames,): the brain's mean curve.
        timing: Its frames.
        dose_per_weight: Injected activity per gram in the curve's unit times mL, if known.
        image: Whole blood in the image's vessels over those frames, if it is to be read.
    """

    brain: Floats
    timing: FrameTiming
    dose_per_weight: float | None = None
    image: ImageBlood | None = None

    @classmethod
    def of(
        cls,
        curves: Floats,
        timing: FrameTiming,
        volumes: Floats,
        *,
        dose_per_weight: float | None = None,
        image: ImageBlood | None = None,
    ) -> Self:
        """Build the covariates from the curves of the brain's regions or clusters.

        Args:
            curves: (n, frames), decay corrected.
            timing: Their frames, in seconds since injection.
            volumes: (n,): their sizes.
            dose_per_weight: Injected activity per gram, in the curves' unit times mL.
            image: Whole blood in the image's vessels, in the curves' unit.
        """
        return cls(Tissues.among(curves, timing, volumes).mean, timing, dose_per_weight, image)

    @property
    def end(self) -> float:
        return float(self.timing.end[-1])


@dataclass(frozen=True, eq=False)
class Line:
    """A scan with an arterial line, from which the population input is learnt.

    Attributes:
        signs: Its covariates.
        logs: (1 + minutes,): its parent plasma as in ``tail``, up to the scan's end.
        trapped: Whether its outcome is Ki, and not V_T.
    """

    signs: ScanSigns
    logs: Floats
    trapped: bool = False

    @classmethod
    def of(cls, signs: ScanSigns, plasma: Plasma, trapped: bool = False) -> Self:
        """Build the record from a scan's covariates and its measured plasma.

        Args:
            signs: The scan's covariates.
            plasma: Parent plasma that covers it, in the unit of the brain's curve.
            trapped: Whether the tracer is trapped.

        Raises:
            NoResultError: The scan has no tail, or the tracer had hardly arrived before it.
        """
        if signs.end < limits.SHORTEST_LINE_SECONDS:
            raise NoResultError("The scan ends before the plasma has a tail.")
        early_area, whole = plasma.integral(np.array([EARLY_SECONDS, signs.end])).tolist()
        if not early_area > limits.LEAST_EARLY_PLASMA_SHARE * whole > 0:
            raise NoResultError("The plasma holds next to no tracer in its first five minutes.")
        measured = plasma.activity > 0  # noise can take a late sample below zero
        logs = np.log(plasma.activity[measured] / early_area)
        tail = np.interp(tail_times(signs.end), plasma.time[measured], logs)
        return cls(signs, np.r_[np.log(early_area), tail], trapped)

    def to_fields(self) -> dict[str, Any]:
        """Plain values for a JSON file."""
        image = self.signs.image
        return {
            "FrameTimesStart": self.signs.timing.start.tolist(),
            "FrameDuration": self.signs.timing.duration.tolist(),
            "BrainCurve": self.signs.brain.tolist(),
            "DosePerWeight": self.signs.dose_per_weight,
            "ImageBlood": image and image.activity.tolist(),
            "Trapped": self.trapped,
            "EarlyArea": float(np.exp(self.logs[0])),
            "LogTail": self.logs[1:].round(5).tolist(),
        }

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a line from the ``fields`` that `to_fields` wrote.

        The errors of the image's blood are not stored, and are set to zero. The model learns that
        error from the scatter between the image's blood and the arterial plasma.
        """
        timing = FrameTiming(fields["FrameTimesStart"], fields["FrameDuration"])
        image, none = fields.get("ImageBlood"), np.zeros(len(timing))
        blood = ImageBlood(np.array(image, float), none, 0.0, none) if image else None
        signs = ScanSigns(np.array(fields["BrainCurve"]), timing, fields["DosePerWeight"], blood)
        logs = np.r_[np.log(fields["EarlyArea"]), fields["LogTail"]]
        return cls(signs, logs, fields.get("Trapped", False))


def venous_ratios(venous: Plasma, arterial: Plasma) -> dict[str, list[float]]:
    """The ``Time`` of each late venous sample, and its ``Ratio`` to the arterial ones around it."""
    known = (arterial.time > 0) & (arterial.activity > 0)
    logs = np.log([arterial.time[known], arterial.activity[known]])
    late = (venous.time >= limits.EARLIEST_SAMPLE_SECONDS) & (venous.activity > 0)
    late &= (venous.time >= arterial.time[0]) & (venous.time <= 1.1 * arterial.time[-1])
    ratios = venous.activity[late] / np.exp(np.interp(np.log(venous.time[late]), *logs))
    return {"Time": venous.time[late].tolist(), "Ratio": ratios.tolist()}
