"""Every option, declared once.

The command's parser, the checks in Python, the stages' inputs and the rules for pooling scans are
all made from these declarations. A range is what is physically possible, not what is usual.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeAlias

from petsubspace.errors import MissingInputError, UnknownLevelError, UsageError
from petsubspace.options import (
    Choice,
    File,
    Number,
    NumberOrNames,
    Options,
    RegionName,
    Several,
    Switch,
    Text,
    option,
)

LEVELS = ("participant", "group")
TEMPLATE = "MNI152NLin2009cAsym"
ATLAS = "atlas"  # the seg label of the built-in one
SPACES = (TEMPLATE, "petref")
HMC_METHODS = ("low-rank", "basis-pursuit", "spectral", "frame", "none")
ESTIMATORS = ("robust", "published")

# Entity name to accepted labels, where None means absent and "*" means present.
Filter: TypeAlias = Mapping[str, tuple[str | None, ...]]


def _model_names() -> Collection[str]:
    """The models check their options here, so this module finds them only when it must."""
    return resolve_name("petsubspace.kinetics.models.registry:MODELS")


def _one_of(names: str | tuple[str, ...], help: str, **more: Any) -> Any:
    """An option that takes one of these names. The first is its default."""
    choices = names.split() if isinstance(names, str) else names
    return option(Choice(names=choices), help, choices[0], **more)


_MODEL = Choice("MODEL", names=_model_names)
_TIME = Number("TIME", units={"s": 1, "min": 60}, example="20min or 1200s")
_LENGTH = Number("MM", units={"mm": 1, "": 1}, example="6 or 6mm")
_COUNT = Number("N", low=1, example="4", whole=True)
_SESSIONS = Several(each=Text("SESSION", "ses-"), count=2)
_RATES = {
    spelling.format(unit): 1 / seconds
    for unit, seconds in (("min", 60), ("s", 1))
    for spelling in ("/{}", "1/{}", "{}-1", "{}^-1")
}
_BYTES = {
    f"{prefix}{ending}": size
    for prefix, size in (("m", 1e6), ("k", 1e3), ("g", 1e9), ("t", 1e12))
    for ending in ("", "b", "i", "ib")
}


@dataclass(frozen=True)
class Selection:
    """Which files of the raw dataset take part."""

    labels: Filter = field(default_factory=dict)  # from flags: each of these must exist
    pet: Filter = field(default_factory=dict)
    t1w: Filter = field(default_factory=dict)


@dataclass(frozen=True)
class Analysis(Options):
    """Options that shape a scan's results.

    In Python, times are in seconds, rates in 1/s and lengths in mm, or text with its unit.
    """

    # Inputs
    source: str = _one_of(
        "raw preproc tacs", "start from the raw series, or a derivative's series or regional curves"
    )
    combine_runs: bool = option(Switch(), "take the runs of one injection as one scan", False)
    space: str | None = option(
        Text("SPACE", "space-"), "which series, with --source preproc, as in MNI152NLin6Asym:res-2"
    )
    seg: str | None = option(
        Text("LABEL", "seg-"), "which segmentation or curve table, if there are several"
    )
    regions: Path | None = option(
        File("FILE"), "a table of name and member, which joins labels into regions of your own"
    )
    brain_mask: str = _one_of(
        "pet derivatives", "let the app draw the mask, or take a desc-brain_mask from --derivatives"
    )

    # Motion and anatomy
    hmc_method: str = _one_of(HMC_METHODS, "what each frame is registered to; spectral needs blood")
    anatomy: str = _one_of(
        "auto pet t1w", "what places the template; auto takes a T1w where there is one"
    )
    pvc: str = _one_of(
        "none gtm",
        "also correct regional curves for partial volume",
        keeps_apart="PartialVolumeCorrection",
    )
    psf: float | None = option(
        replace(_LENGTH, low=0.3, high=20),
        "the image's resolution, as a full width at half maximum",
        keeps_apart="PointSpreadFWHM",
    )
    output_spaces: tuple[str, ...] = option(
        Several(each=Choice("SPACE", names=SPACES)), "where maps are written", SPACES
    )

    # Blood
    no_metabolites: bool = option(Switch(), "the blood needs no parent fraction", False)
    trust_blood: bool = option(Switch(), "use blood that was judged implausible", False)
    exclude_samples: Path | None = option(
        File("FILE"), "a table of scan, time (s) and optionally column; that blood is left out"
    )
    parent_fraction: str = _one_of(
        "auto hill+spline hill sigmoid power exponentials interpolate none",
        "the parent fraction's curve; auto is hill+spline, and none takes plasma as parent plasma",
        keeps_apart="ParentFraction",
    )
    dispersion: float | None = option(
        replace(_TIME, high=60, example="10s"),
        "the time constant of the autosampler's dispersion",
        keeps_apart="Dispersion",
    )
    blood_delay: float | None = option(
        replace(_TIME, low=-300, high=300, example="--blood-delay=-8s"),
        "added to the blood's times in place of the fitted delay, as in --blood-delay=-8s",
        keeps_apart="BloodDelay",
    )
    plasma_ratio: float | None = option(
        Number("R", low=0.05, high=3, example="1.1"),
        "plasma over whole blood, for --calibrate image without an input model",
        keeps_apart="PlasmaRatio",
    )

    # Frames
    t_star: float | None = option(_TIME, "when the linear fits begin: auto, or as in 20min")
    t_end: float | None = option(_TIME, "fit no frame that ends later, as in 60min")
    exclude_frames: Path | None = option(
        File("FILE"), "a table of scan and frame_start (s); those frames stay out of every fit"
    )
    suv_window: tuple[float, float] | None = option(
        Several(each=_TIME, count=2), "the start and end of SUV and SUVR, as in 40min 60min"
    )

    # The blood-free input
    estimator: str = _one_of(ESTIMATORS, "the blood-free input estimator")
    calibrate: str = _one_of(
        "none dose samples image",
        "scale blood-free values by dose per weight, late samples or the image's vessels",
    )
    input_model: Path | None = option(
        File("FILE"), "a group/inputmodel.json, learnt from arterial lines with the same tracer"
    )
    random_seed: int = option(replace(_COUNT, low=0, high=2**32 - 1), "the seed of every draw", 0)

    # Models. Each takes the options that its ``check`` names as keyword arguments.
    models: tuple[str, ...] = option(
        Several(each=_MODEL), "models to fit beyond those that run by default", ()
    )
    ref_region: tuple[str, ...] = option(
        Several(), "regions that together form the reference tissue, for DVR, BP_ND and SUVR", ()
    )
    k2prime: float | tuple[str, ...] | None = option(
        NumberOrNames(
            each=RegionName("RATE_OR_NAME"),
            number=Number(low=0.001, high=5, units=_RATES, example="0.1/min"),
        ),
        "the reference's washout rate, as in 0.1/min, or the regions to estimate it from",
    )
    kinetics: str = _one_of(
        "auto reversible irreversible",
        "whether the tracer washes out or is trapped; auto asks the curves",
    )
    vb: float | None = option(
        Number("FRACTION", high=0.2, example="0.05 for 5%"),
        "a fixed blood volume, as in 0.05",
        keeps_apart="FixedBloodVolume",
    )
    weights: str = _one_of(
        "balanced uniform duration precision",
        "the frames' weights in compartment fits",
        keeps_apart="Weights",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source != "raw":
            object.__setattr__(self, "hmc_method", "none")

    @property
    def k2prime_regions(self) -> tuple[str, ...]:
        return self.k2prime if isinstance(self.k2prime, tuple) else ()

    @property
    def files(self) -> dict[str, Path]:
        """The files that options name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Path)}

    @property
    def motion_needs_blood(self) -> bool:
        return self.hmc_method == "spectral"

    def require_agreement(self, derivatives: bool) -> None:
        """Refuse options that lack another, or contradict it."""
        if self.source != "raw" and not derivatives:
            raise UsageError(f"--source {self.source} needs --derivatives.")
        if self.seg not in (None, ATLAS) and not derivatives:
            raise UsageError("--seg needs labels or curves in --derivatives.")
        if self.brain_mask == "derivatives" and not derivatives:
            raise UsageError("--brain-mask derivatives needs --derivatives.")
        if self.space and self.source != "preproc":
            raise UsageError("--space chooses among the series of --source preproc.")
        if self.k2prime and not self.ref_region:
            raise UsageError("--k2prime is the washout rate of --ref-region, which is not given.")
        if self.t_end is not None and self.t_end <= (self.t_star or 0):
            raise UsageError("--t-end must come after the injection, and after --t-star.")
        if self.suv_window and self.suv_window[0] >= self.suv_window[1]:
            raise UsageError("--suv-window needs its start and then its end.")
        if self.pvc != "none" and not self.psf:
            raise UsageError(f"--pvc {self.pvc} needs the scanner's resolution as --psf.")
        if self.pvc != "none" and self.source == "tacs":
            raise UsageError(f"--pvc {self.pvc} needs images, and --source tacs has none.")
        if self.pvc != "none" and self.anatomy == "pet" and not derivatives:
            raise UsageError(
                f"--pvc {self.pvc} needs the person's own borders, which an atlas from the PET "
                "alone lacks. Leave out --anatomy pet, or give labels in --derivatives."
            )
        alone = self.no_metabolites and self.plasma_ratio
        if self.calibrate == "image" and not (self.input_model or alone):
            raise UsageError(
                "--calibrate image needs --input-model, or else --no-metabolites with "
                "--plasma-ratio."
            )


OPTIONS = Analysis.declared()


def choices(options: Mapping[str, Any]) -> dict[str, Any]:
    """A sidecar's ``Choices``: those of these options that keep scans apart, unless they are unset.

    >>> choices({"vb": 0.05, "weights": "balanced", "t_end": 3600})
    {'FixedBloodVolume': 0.05}
    """
    return {
        declared.keeps_apart: options[name]
        for name, declared in OPTIONS.items()
        if declared.keeps_apart and options.get(name) not in (None, declared.default)
    }


@dataclass(frozen=True)
class Group(Options):
    """Options of the group level."""

    group_by: tuple[str, ...] = option(
        Several(each=Text("COLUMN"), ordered=True),
        "contrast by session, by a column of participants.tsv, or by both to compare changes",
        (),
    )
    correlate: str | None = option(
        Text("COLUMN"),
        "the slope of each outcome on a quantity in participants.tsv or sessions.tsv",
    )
    covariates: tuple[str, ...] = option(
        Several(each=Text("COLUMN"), ordered=True),
        "columns of participants.tsv or sessions.tsv that contrasts and slopes are adjusted for",
        (),
    )
    retest_sessions: tuple[str, str] | None = option(
        _SESSIONS, "the two sessions that repeat one condition"
    )
    occupancy_sessions: tuple[str, str] | None = option(
        _SESSIONS, "the session without a drug and that with it, for occupancy and V_ND"
    )
    occupancy_regions: tuple[str, ...] = option(
        Several(ordered=True), "the regions from which occupancy is fitted", ()
    )
    permutations: int = option(_COUNT, "for the corrected p of voxelwise contrasts", 5000)
    smooth_fwhm: float = option(
        replace(_LENGTH, high=50), "smooth the maps by this much before voxelwise contrasts", 0.0
    )

    def require_agreement(self) -> None:
        """Refuse options that lack another, or contradict it."""
        if len(set(self.group_by) - {"session"}) > 1:
            raise UsageError("--group-by takes session, one column, or session and one column.")
        if not (tested := {*self.group_by, self.correlate} - {None}) and self.covariates:
            raise UsageError("--covariates needs --group-by or --correlate, and neither is given.")
        # Beside a slope, the groups may adjust it, and its quantity may adjust their contrast.
        both = self.group_by and self.correlate
        if not both and (repeated := [name for name in self.covariates if name in tested]):
            raise UsageError(f"--covariates: {repeated[0]} is what is tested.")
        if self.occupancy_regions and not self.occupancy_sessions:
            raise UsageError("--occupancy-regions needs --occupancy-sessions, which is not given.")


@dataclass(frozen=True)
class Execution(Options):
    """Options of how the work is run and shown. None of them changes a number."""

    outcome: str | None = option(
        _MODEL, "the model whose result leads the pages, in place of the best that the data give"
    )
    nprocs: int = option(
        _COUNT,
        "threads over all processes, in place of all that the job has",
        aliases=("--nthreads", "--n_cpus", "--n-cpus"),
    )
    omp_nthreads: int | None = option(_COUNT, "threads for one scan's motion correction")
    mem: float = option(
        Number("SIZE", units=_BYTES | {"": 1e6}, example="8G or 8000M"),
        "memory over all processes, in place of the job's; a bare number is MB",
        aliases=("--mem_mb", "--mem-mb"),
    )
    work_dir: Path | None = option(
        File("DIR"),
        "keeps the finished stages of an interrupted scan, in place of a temporary folder",
        aliases=("-w",),
    )
    stop_on_first_crash: bool = option(Switch(), "stop when any scan is refused or fails", False)
    skip_bids_validation: bool = option(
        Switch(), "do not run the BIDS validator", False, aliases=("--skip_bids_validation",)
    )
    reports_only: bool = option(Switch(), "rebuild the pages from existing results", False)
    plugin: str | None = None  # one of Nipype's; None runs each scan in a worker of our own
    plugin_args: Mapping[str, Any] = field(default_factory=dict)
    verbosity: int = 0


@dataclass(frozen=True)
class Settings:
    """All that a run was asked to do. Each level ignores the options of the other."""

    bids_dir: Path
    output_dir: Path
    level: str = "participant"
    derivatives: Mapping[str, Path] = field(default_factory=dict)
    selection: Selection = Selection()
    analysis: Analysis = Analysis()
    group: Group = Group()
    execution: Execution = Execution()

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise UnknownLevelError(
                f"Unknown analysis level {self.level!r}. Use participant or group."
            )
        for folder in self.datasets.values():
            if not folder.is_dir():
                raise MissingInputError(folder, "is not an existing folder.")
        if self.level == "group":
            self.group.require_agreement()
        else:
            self.analysis.require_agreement(bool(self.derivatives))

    @property
    def datasets(self) -> dict[str, Path]:
        """Every input dataset, by the name that BIDS URIs give it."""
        return {"raw": self.bids_dir, **self.derivatives}
