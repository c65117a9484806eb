"""What every input estimator returns."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from petsubspace.arrays import Floats

Verdict: TypeAlias = Literal["reliable", "uncertain", "failed"]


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
    t_star: float  # seconds since injection
    first_frame: int
    integral: Floats  # (fitted frames,), of unit length
    low: Floats  # the 95% band about it
    high: Floats
    draws: Floats  # (draws, fitted frames): equally likely integrals, each of unit length
    error_bound: float  # 95% upper bound on Qiu's PM, as a fraction
    # False if not even blood would give V_T. If True, t_star and first_frame hold despite failure.
    volume_defined: bool = True
    description: str = ""  # what ran, for a methods paragraph
    # With plasma samples: ``scale * integral`` is the area in the curves' unit times seconds.
    scale: float | None = None
    scale_draws: Floats | None = None  # (draws,), paired with ``draws``
