"""What a model is, and the quantities that models give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Generic, Literal, NamedTuple, Self

from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Fit
from petsubspace.kinetics.models.shared.model_input import AnInput
from petsubspace.kinetics.models.shared.reference_input import K2Prime
from petsubspace.kinetics.quality.screening import TRAPS, trapping_rows
from petsubspace.options import keywords_of
from petsubspace.settings import OPTIONS


class Quantity(NamedTuple):
    """A measure's meaning, its unit, and what it is relative to, if anything."""

    description: str
    unit: str = "1"
    scale: Literal["absolute", "reference", "brain", "dose"] = "absolute"


# Cohort tables know a measure by its name, so that means the same in every model.
_QUANTITIES = {
    "VT": Quantity("Total distribution volume", "mL/cm^3"),
    "VTfP": Quantity("V_T over the free fraction in plasma", "mL/cm^3"),
    "VTrel": Quantity("V_T relative to the whole brain's", scale="brain"),
    "VTdose": Quantity(
        "V_T times the plasma's mean SUV over the first hour; comparable within a study only",
        scale="dose",
    ),
    "DVR": Quantity("V_T relative to the reference region's", scale="reference"),
    "BPND": Quantity("Binding potential against the reference region", scale="reference"),
    "Ki": Quantity("Net uptake rate", "mL/cm^3/min"),
    "Kirel": Quantity("Net uptake Ki relative to the whole brain's", scale="brain"),
    "Kiref": Quantity("Net uptake against the reference region", "1/min", "reference"),
    "K1": Quantity("Rate of delivery from plasma to tissue", "mL/cm^3/min"),
    "R1": Quantity("Delivery (K1) relative to the reference region's", scale="reference"),
    "k2": Quantity("Rate from tissue to plasma", "1/min"),
    "k3": Quantity("Rate from the first tissue compartment to the second", "1/min"),
    "k4": Quantity("Rate from the second tissue compartment to the first", "1/min"),
    "VB": Quantity("Share of the region's volume that is blood"),
    "SUV": Quantity("Activity over the injected dose per body weight", "g/mL", "dose"),
    "SUVR": Quantity("Activity relative to the reference region's", scale="reference"),
}
_NEED_WASHOUT = {"VT", "VTrel", "VTdose", "DVR", "BPND"}

# The columns of `Fit.goodness`.
GOODNESS = {
    "RMSE": Quantity("Weighted root mean square residual, over the fitted frames' mean", "%"),
    "AIC": Quantity(
        "Akaike's information criterion. Lower is better, among fits of one curve that follow "
        "the same frames with the same weights"
    ),
    "Identifiable": Quantity(
        "1 if no fitted parameter is at a limit, and the outcome and every rate constant have a "
        "standard error under 25%; else 0"
    ),
}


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
        return {name: _QUANTITIES[name] for name in self.gives}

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
