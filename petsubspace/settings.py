"""Every option, declared once.

The command's parser, the checks in Python, the stages' inputs and the rules for pooling scans are
all made from these declarations. The docstring under an option is its help. A range is what is
physically possible, not what is usual.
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


def _one_of(names: str | tuple[str, ...], **more: Any) -> Any:
    """An option that takes one of these names. The first is its default."""
    choices = names.split() if isinstance(names, str) else names
    return option(Choice(names=choices), choices[0], **more)


_MODEL = Choice("MODEL", names=_model_names)
_TIME = Number("TIME", units={"s": 1, "min": 60}, example="20min or 1200s")
_LENGTH = Number("MM", units={"mm": 1, "": 1}, example="6 or 6mm")
_COUNT = Number("N", low=1, example="4", whole=True)
_SESSIONS = Several(each=Text("SESSION", "ses-"), count=2)
_DATASETS = Several(each=Text("[NAME=]PATH"), ordered=True)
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


def _labels(flag: str, key: str) -> Any:
    """An option that selects on the entity which file names call ``key``."""
    kind = Several(each=Text("LABEL", f"{key}-"), ordered=True)
    return option(kind, aliases=(f"--{flag}_label",))


@dataclass(frozen=True)
class Inputs(Options):
    """The command's options that choose scans and datasets. They give a `Selection`."""

    participant_label: tuple[str, ...] | None = _labels("participant", "sub")
    """Only these participant labels; the prefix is optional."""
    session_label: tuple[str, ...] | None = _labels("session", "ses")
    """Only these session labels; the prefix is optional."""
    task_label: tuple[str, ...] | None = _labels("task", "task")
    """Only these task labels; the prefix is optional."""
    tracer_label: tuple[str, ...] | None = _labels("tracer", "trc")
    """Only these tracer labels; the prefix is optional."""
    rec_label: tuple[str, ...] | None = _labels("rec", "rec")
    """Only these rec labels; the prefix is optional."""
    run_label: tuple[str, ...] | None = _labels("run", "run")
    """Only these run labels; the prefix is optional."""
    bids_filter_file: Path | None = option(File("FILE"))
    """A JSON file of entities to select on, as in PETPrep; label flags override it."""
    derivatives: tuple[str, ...] = option(_DATASETS, (), aliases=("-d",))
    """Datasets with labels, corrected series, regional curves or processed blood."""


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
    source: str = _one_of("raw preproc tacs")
    """Start from the raw series, or a derivative's series or regional curves."""
    combine_runs: bool = option(Switch(), False)
    """Take the runs of one injection as one scan."""
    space: str | None = option(Text("SPACE", "space-"))
    """Which series, with --source preproc, as in MNI152NLin6Asym:res-2."""
    seg: str | None = option(Text("LABEL", "seg-"))
    """Which segmentation or curve table, if there are several."""
    regions: Path | None = option(File("FILE"))
    """A table of name and member, which joins labels into regions of your own."""
    brain_mask: str = _one_of("pet derivatives")
    """Let the app draw the mask, or take a desc-brain_mask from --derivatives."""

    # Motion and anatomy
    hmc_method: str = _one_of(HMC_METHODS)
    """What each frame is registered to; spectral needs blood."""
    anatomy: str = _one_of("auto pet t1w")
    """What places the template; auto takes a T1w where there is one."""
    pvc: str = _one_of("none gtm", keeps_apart="PartialVolumeCorrection")
    """Also correct regional curves for partial volume."""
    psf: float | None = option(replace(_LENGTH, low=0.3, high=20), keeps_apart="PointSpreadFWHM")
    """The image's resolution, as a full width at half maximum."""
    output_spaces: tuple[str, ...] = option(Several(each=Choice("SPACE", names=SPACES)), SPACES)
    """Where maps are written."""

    # Blood
    no_metabolites: bool = option(Switch(), False)
    """The blood needs no parent fraction."""
    trust_blood: bool = option(Switch(), False)
    """Use blood that was judged implausible."""
    exclude_samples: Path | None = option(File("FILE"))
    """A table of scan, time (s) and optionally column; that blood is left out."""
    parent_fraction: str = _one_of(
        "auto hill+spline hill sigmoid power exponentials interpolate none",
        keeps_apart="ParentFraction",
    )
    """The parent fraction's curve; auto is hill+spline, and none takes plasma as parent plasma."""
    dispersion: float | None = option(
        replace(_TIME, high=60, example="10s"), keeps_apart="Dispersion"
    )
    """The time constant of the autosampler's dispersion."""
    blood_delay: float | None = option(
        replace(_TIME, low=-300, high=300, example="--blood-delay=-8s"), keeps_apart="BloodDelay"
    )
    """Added to the blood's times in place of the fitted delay, as in --blood-delay=-8s."""
    plasma_ratio: float | None = option(
        Number("R", low=0.05, high=3, example="1.1"), keeps_apart="PlasmaRatio"
    )
    """Plasma over whole blood, for --calibrate image without an input model."""

    # Frames
    t_star: float | None = option(_TIME)
    """When the linear fits begin: auto, or as in 20min."""
    t_end: float | None = option(_TIME)
    """Fit no frame that ends later, as in 60min."""
    exclude_frames: Path | None = option(File("FILE"))
    """A table of scan and frame_start (s); those frames stay out of every fit."""
    suv_window: tuple[float, float] | None = option(Several(each=_TIME, count=2))
    """The start and end of SUV and SUVR, as in 40min 60min."""

    # The blood-free input
    estimator: str = _one_of(ESTIMATORS)
    """The blood-free input estimator."""
    calibrate: str = _one_of("none dose samples image")
    """Scale blood-free values by dose per weight, late samples or the image's vessels."""
    input_model: Path | None = option(File("FILE"))
    """A group/inputmodel.json, learnt from arterial lines with the same tracer."""
    random_seed: int = option(replace(_COUNT, low=0, high=2**32 - 1), 0)
    """The seed of every draw."""

    # Models. Each takes the options that its ``check`` names as keyword arguments.
    models: tuple[str, ...] = option(Several(each=_MODEL), ())
    """Models to fit beyond those that run by default."""
    ref_region: tuple[str, ...] = option(Several(), ())
    """Regions that together form the reference tissue, for DVR, BP_ND and SUVR."""
    k2prime: float | tuple[str, ...] | None = option(
        NumberOrNames(
            each=RegionName("RATE_OR_NAME"),
            number=Number(low=0.001, high=5, units=_RATES, example="0.1/min"),
        )
    )
    """The reference's washout rate, as in 0.1/min, or the regions to estimate it from."""
    kinetics: str = _one_of("auto reversible irreversible")
    """Whether the tracer washes out or is trapped; auto asks the curves."""
    vb: float | None = option(
        Number("FRACTION", high=0.2, example="0.05 for 5%"), keeps_apart="FixedBloodVolume"
    )
    """A fixed blood volume, as in 0.05."""
    weights: str = _one_of("balanced uniform duration precision", keeps_apart="Weights")
    """The frames' weights in compartment fits."""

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

    group_by: tuple[str, ...] = option(Several(each=Text("COLUMN"), ordered=True), ())
    """Contrast by session, by a column of participants.tsv, or by both to compare changes."""
    correlate: str | None = option(Text("COLUMN"))
    """The slope of each outcome on a quantity in participants.tsv or sessions.tsv."""
    covariates: tuple[str, ...] = option(Several(each=Text("COLUMN"), ordered=True), ())
    """Columns of participants.tsv or sessions.tsv that contrasts and slopes are adjusted for."""
    retest_sessions: tuple[str, str] | None = option(_SESSIONS)
    """The two sessions that repeat one condition."""
    occupancy_sessions: tuple[str, str] | None = option(_SESSIONS)
    """The session without a drug and that with it, for occupancy and V_ND."""
    occupancy_regions: tuple[str, ...] = option(Several(ordered=True), ())
    """The regions from which occupancy is fitted."""
    permutations: int = option(_COUNT, 5000)
    """For the corrected p of voxelwise contrasts."""
    smooth_fwhm: float = option(replace(_LENGTH, high=50), 0.0)
    """Smooth the maps by this much before voxelwise contrasts."""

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

    outcome: str | None = option(_MODEL)
    """The model whose result leads the pages, in place of the best that the data give."""
    nprocs: int = option(_COUNT, aliases=("--nthreads", "--n_cpus", "--n-cpus"))
    """Threads over all processes, in place of all that the job has."""
    omp_nthreads: int | None = option(_COUNT)
    """Threads for one scan's motion correction."""
    mem: float = option(
        Number("SIZE", units=_BYTES | {"": 1e6}, example="8G or 8000M"),
        aliases=("--mem_mb", "--mem-mb"),
    )
    """Memory over all processes, in place of the job's; a bare number is MB."""
    work_dir: Path | None = option(File("DIR"), aliases=("-w",))
    """Keeps the finished stages of an interrupted scan, in place of a temporary folder."""
    stop_on_first_crash: bool = option(Switch(), False)
    """Stop when any scan is refused or fails."""
    skip_bids_validation: bool = option(Switch(), False, aliases=("--skip_bids_validation",))
    """Do not run the BIDS validator."""
    reports_only: bool = option(Switch(), False)
    """Rebuild the pages from existing results."""
    use_plugin: Path | None = option(File("FILE"), aliases=("--nipype-plugin-file",))
    """A YAML file with a Nipype plugin, such as SLURM, and its plugin_args."""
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
