"""What a model is: the input that drives it, and the quantities that it gives."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import resources
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np

from petsubspace.arrays import Bools, Floats
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit, Measure
from petsubspace.kinetics.quality.screening import TRAPS, trapping_rows
from petsubspace.kinetics.solvers import multilinear
from petsubspace.kinetics.timing import FrameTiming, first_fitted_frame
from petsubspace.options import keywords_of
from petsubspace.settings import OPTIONS

# The frames from t* on are too few for a noisy voxel, so voxels are fitted from this share of the
# scan on, with the input that the whole brain's fit implies. Voxel and brain approach equilibrium
# at a similar pace, so the early start adds little bias.
VOXEL_SHARE = 0.12
# Curves that differ by less than this share of the peak are one curve, written twice.
SAME_CURVE = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Input:
    """An input, and all else that a model needs to fit any curve of one scan.

    Attributes:
        scan: What it was made from.
        frames: Those that the model follows.
        span: Limits in seconds, where the model follows only a part of its first or last frame.
        uses: Which of "blood", "reference" and "dose" went into it.
        settings: What else a reader needs to repeat the fit, by sidecar key.
        choices: Settings that must be alike in scans that are pooled, by sidecar key. The model's
            own options are not among them: `settings.choices` records those.
        description: Sentences for a methods paragraph.
        omissions: A sentence for each measure that was asked for and is withheld.
        objection: Why the curves do not suit the model, which then runs only if it is asked for.
        denoised: Whether voxels are denoised before they are fitted.
        voxel_start: Seconds from which `terms` lets denoised voxels be fitted, if that is earlier.
    """

    scan: Evidence
    frames: FrameTiming
    span: tuple[float, float] = (-np.inf, np.inf)
    uses: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    choices: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    omissions: tuple[str, ...] = ()
    objection: str = ""
    denoised: bool = True
    voxel_start: float | None = None

    @property
    def start(self) -> float:
        """Seconds from the injection to the start of the fit."""
        return float(max(self.frames.start[0], self.span[0]))

    @property
    def end(self) -> float:
        """Seconds from the injection to the end of the fit."""
        return float(min(self.frames.end[-1], self.span[1]))

    def window(self, curves: Curves) -> Bools:
        """Which frames (frames,) of ``curves`` the model follows."""
        return np.isin(curves.timing.start, self.frames.start)

    def terms(self, curves: Curves, areas: Floats) -> tuple[Floats, Bools, Floats]:
        """The areas, window and weights with which `multilinear` fits these curves.

        Args:
            curves: Regions or voxels, over the usable frames.
            areas: (..., fitted frames): the input's, in the curves' unit times seconds.
        """
        late = areas, self.window(curves), self.frames.duration
        if self.voxel_start is None or curves.noise.typical is None:
            return late
        areas = multilinear.implied_integrals(Curves.of(curves.noise.typical, curves.timing), *late)
        window = curves.window(self.voxel_start)
        return areas[..., window], window, curves.timing.duration[window]

    def reaching_back(self) -> Self:
        """Let denoised voxels be fitted from before t*, as `VOXEL_SHARE` explains.

        Nothing changes if the user's t* differs from the automatic one.
        """
        timing = self.scan.used.timing
        start = float(timing.start[np.abs(timing.start - VOXEL_SHARE * timing.end[-1]).argmin()])
        automatic = self.start == timing.start[first_fitted_frame(timing)]
        if not (self.scan.voxels and self.denoised and automatic and start < self.start):
            return self
        sentence = (
            f"Its voxels were fitted from {start / 60:.3g} min on, with the input that this fit of "
            "the whole brain implies."
        )
        return replace(self, voxel_start=start, description=sentence)

    def drive(self, solve: Callable[[Curves, Self], Fit], curves: Curves) -> Fit:
        """Fit ``curves`` by a model's ``solve``. An input may add what all its models share."""
        return solve(curves, self)


AnInput = TypeVar("AnInput", bound=Input)


@dataclass(frozen=True, eq=False, kw_only=True)
class TabulatedInput(Input):
    """An input whose area is known at the middle of each fitted frame, up to a scale.

    Attributes:
        area: (fitted frames,).
    """

    area: Floats

    def integral(self, moments: Floats) -> Floats:
        """The area up to ``moments`` (m,), in seconds, by lines between mid-frames; else NaN."""
        return np.interp(moments, self.frames.mid, self.area, np.nan, np.nan)


class K2Prime(NamedTuple):
    """Regions to take the reference's k2' from: their labels, and their mean curve (frames,)."""

    names: tuple[str, ...]
    curve: Floats | None


def exact_for_reference(ratio: Measure, curves: Curves, reference: Curves) -> Measure:
    """Set ``ratio`` (n,) to exactly 1, without error, for a curve that is the reference itself."""
    if curves.noise.of_voxels:
        return ratio
    same = np.abs(curves.values - reference.values).max(1) <= SAME_CURVE * reference.values.max()
    return Measure(np.where(same, 1.0, ratio.value), np.where(same, 0.0, ratio.se))


class Quantity(NamedTuple):
    """A measure's meaning and unit, what it is relative to, and any other name on the pages."""

    description: str
    unit: str = "1"
    scale: Literal["absolute", "reference", "brain", "dose"] = "absolute"
    printed: str = ""


_DECLARED = tomllib.loads(resources.files(__package__).joinpath("measures.toml").read_text("utf-8"))
QUANTITIES = {name: Quantity(**about) for name, about in _DECLARED["measures"].items()}
# The columns of `Fit.goodness`.
GOODNESS = {name: Quantity(**about) for name, about in _DECLARED["goodness"].items()}
SCALES: dict[str, dict[str, str]] = _DECLARED["scales"]
_NEED_WASHOUT = {"VT", "VTrel", "VTdose", "DVR", "BPND"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(Generic[AnInput]):
    """A kinetic model.

    Attributes:
        name: As in ``--models`` and in the ``model-`` entity.
        needs: Those of "estimate", "blood", "reference" and "dose" that it cannot do without.
        gives: The names of all its measures, with its main outcome first.
        methods: A sentence for a methods paragraph, with places for the start and end of the fit
            in minutes. The papers that it cites stand in ``reports/references.toml``.
        maps: Whether it fits voxels as well as regions.
        static: Whether it averages over the SUV window, and fits no kinetics.
        by_default: Whether it runs unasked on a scan that has what it needs.
        check: Makes its input, or raises NoResultError with the reason why the scan gives none.
            Its keyword arguments are the model's options.
        solve: Fits curves whose every frame is usable.
    """

    name: str
    needs: tuple[str, ...]
    gives: tuple[str, ...]
    methods: str
    maps: bool = True
    static: bool = False
    by_default: Callable[[Evidence], bool] = lambda _: False
    check: Callable[..., AnInput]
    solve: Callable[[Curves, AnInput], Fit]

    @cached_property
    def measures(self) -> dict[str, Quantity]:
        """The meaning and unit of each measure that it `gives`."""
        return {name: QUANTITIES[name] for name in self.gives}

    @property
    def options(self) -> dict[str, Any]:
        """The model's options, with their present values."""
        return keywords_of(self.check)

    def with_options(self, **options: Any) -> Self:
        """The same model with these `options`, such as ``vb=0.05`` or ``k2prime=0.002``.

        Raises UsageError for a value that the command would refuse. ``k2prime`` may also be a
        `K2Prime`, with the curve to estimate it from.
        """
        if unknown := options.keys() - self.options.keys():
            raise TypeError(f"{self.name} has no option {min(unknown)}. It has {[*self.options]}.")
        for name in options.keys() & OPTIONS.keys():
            if not isinstance(options[name], K2Prime):
                options[name] = OPTIONS[name].read(options[name])
        return replace(self, check=partial(self.check, **options))

    def fit(self, curves: Curves, source: AnInput) -> Fit:
        """Fit regions, or a chunk of voxels.

        If part of the brain traps the tracer, the curves that trap get no V_T, DVR or BP_ND. V_T is
        also divided by the free fraction in plasma, where that is known.

        Args:
            curves: Of the scan that ``source`` belongs to, with the same usable frames.
            source: What `check` made of that scan.
        """
        fit, scan = source.drive(self.solve, curves.used()), source.scan
        volumes = fit.measures.keys() & _NEED_WASHOUT
        if volumes and scan.clearing is not None:
            traps = trapping_rows(fit.curves, scan.clearing)
            fit = fit.adding({name: fit.measures[name].where(~traps) for name in volumes})
            fit = replace(fit, failures={TRAPS: traps, **fit.failures})
        if scan.free_fraction and "VT" in fit.measures:
            fit = fit.adding({"VTfP": fit.measures["VT"].times(1 / scan.free_fraction)})
        window = curves.usable.copy()
        window[curves.usable] = fit.window
        return replace(fit, curves=curves, window=window)

    def describe(self, source: AnInput) -> str:
        """Sentences for a methods paragraph, on a fit with the input ``source``."""
        start, end = (f"{seconds / 60:.3g}" for seconds in (max(source.start, 0), source.end))
        sentence = self.methods.format(start=start, end=end)
        return f"{sentence} {source.description}".strip()
