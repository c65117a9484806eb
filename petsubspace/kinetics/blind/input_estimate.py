"""What every input estimator returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, Self, TypeAlias

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import Finding

Verdict: TypeAlias = Literal["reliable", "uncertain", "failed"]
# Whether the input's shape comes from the prior, from this scan's data, or from an input model.
Shape: TypeAlias = Literal["assumed", "measured", "learnt"]

_empty = partial(np.empty, 0)


@dataclass(frozen=True, eq=False)
class InputEstimate:
    """The plasma input's area up to the middle of each fitted frame, and how far to trust it.

    The fitted frames are ``first_frame`` and all that follow. After a ``failed`` verdict the
    arrays are empty and the numbers that have no meaning are NaN. The draws need not centre on
    ``integral``, so an error is their root mean square distance from it, not their spread.
    """

    estimator: str
    verdict: Verdict
    reasons: tuple[str, ...]  # whole sentences, in plain words
    t_star: float = np.nan  # seconds since injection
    first_frame: int = 0
    integral: Floats = field(default_factory=_empty)  # (fitted frames,), of unit length
    low: Floats = field(default_factory=_empty)  # the 95% band about it
    high: Floats = field(default_factory=_empty)
    # (draws, fitted frames): equally likely integrals, each of unit length
    draws: Floats = field(default_factory=partial(np.empty, (0, 0)))
    # Upper bounds, as fractions, on the mean error that the input causes in:
    error_bound: float = np.nan  # V_T against the unit-length integral (Qiu's PM),
    relative_bound: float = np.nan  # ratios of V_T, which the verdict is about,
    absolute_bound: float | None = None  # and calibrated V_T.
    shape: Shape = "assumed"
    doubts: tuple[Finding, ...] = ()  # those of the reasons that are signs of a fault
    description: str = ""  # what ran, for a methods paragraph
    # With blood: ``scale * integral`` is the area in the curves' unit times seconds.
    scale: float | None = None
    scale_draws: Floats | None = None  # (draws,), paired with ``draws``
    scaled_by: tuple[str, ...] = ()  # "image", "samples" or both
    # With a model: the whole plasma curve and its draws, as in ``lines.tail``. A trapped tracer
    # has it too, though the verdict, which is about V_T, is then ``failed``.
    plasma_logs: Floats | None = None
    input_model: str | None = None  # the checksum of any stored model that refined it
    seen_by_model: bool = False  # whether that model was learnt from this very scan
    plasma_ratio: float | None = None  # plasma over whole blood, if that stood in for a model

    @property
    def calibration(self) -> str:
        """What gave the scale, as ``--calibrate`` names it."""
        return (*self.scaled_by, "none")[0]

    @property
    def choices(self) -> dict[str, float]:
        """What must be alike in scans that are pooled, by sidecar key."""
        return {"PlasmaRatio": self.plasma_ratio} if self.plasma_ratio else {}

    @classmethod
    def failed(cls, estimator: str, reasons: Sequence[str]) -> Self:
        """What ``estimator`` returns when it gives no V_T, for these ``reasons``."""
        return cls(estimator, "failed", tuple(reasons))
