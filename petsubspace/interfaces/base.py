"""What every stage of a scan shares.

A stage is described once, here and in its own class. The app fills each of its inputs by name: from
the option of that name, from what is known of the scan, or from an earlier stage's output.
"""

import tomllib
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    File,
    SimpleInterface,
    TraitedSpec,
    isdefined,
    traits,
)

from petsubspace.anatomy.composites import Composites
from petsubspace.arrays import Bools, Floats
from petsubspace.dataset import files
from petsubspace.dataset.curves.curve_tables import read_regions
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.files import read_sidecar
from petsubspace.dataset.images import Grid, read_grid, read_source, read_volume
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.sidecar.acquisition import Acquisition, read_acquisition
from petsubspace.dataset.sidecar.dose import Dose, read_dose
from petsubspace.dataset.writing.outputs import read_frames, read_plasma
from petsubspace.dataset.writing.writer import Writer
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.interfaces.failure import Failure
from petsubspace.kinetics.curves import Curves, Plasma, TimeActivity
from petsubspace.settings import OPTIONS

PRODUCTS = tomllib.loads(Path(__file__).with_name("products.toml").read_text("utf-8"))


def _product(name: str, **more: Any) -> Any:
    if name in ("references", "tables", "maps"):
        return traits.List(File(exists=True), desc=PRODUCTS[name], **more)
    return File(exists=True, desc=PRODUCTS[name], **more)


class StageInputs(BaseInterfaceInputSpec):
    """What names a stage's files, and lists their sources."""

    scan = traits.Str("sub-01", usedefault=True, desc="the entities that begin each output's name")
    variant = traits.Dict(usedefault=True, desc="the source's space, res and pvc labels")
    sources = traits.Dict(usedefault=True, desc="BIDS URIs that sidecars list, by their role")


class TimedInputs(StageInputs):
    """The inputs of a stage that needs the frames' times."""

    metadata = traits.Union(
        traits.Instance(Acquisition),
        traits.Dict,
        mandatory=True,
        desc="the fields of the PET's BIDS sidecar, or the Acquisition that was read from them",
    )


class SeriesInputs(TimedInputs):
    """The inputs of a stage that reads a corrected series."""

    series = _product("series")
    voxels = _product("voxels")
    padded = traits.Bool(False, usedefault=True, desc="whether zeros fill what a frame did not see")


class RegionalInputs(TimedInputs):
    """The inputs of a stage that writes or fits regional curves."""

    # A list, since Nipype would sort a dictionary.
    composites = traits.List(usedefault=True, hash_files=False, desc="pairs of a name and labels")
    dose = traits.Instance(Dose, desc="in place of the one that metadata states")


class ScanInputs(SeriesInputs, RegionalInputs):
    """The inputs of a stage that has to do with both a series and its regional curves."""


class StageOutputs(TraitedSpec):
    """Every stage has this output."""

    manifest = File(exists=True, desc="JSON: every file made, and what was assumed or withheld")


class _OptionTrait(traits.TraitType):
    """An input that takes what the option of its name takes."""

    info_text = "as the option of that name"

    def validate(self, _spec: Any, name: str, value: Any) -> Any:
        return OPTIONS[name].read(value if isdefined(value) else None)


class Stage(SimpleInterface):
    """An interface that writes BIDS derivatives below its working folder.

    An output that the data cannot give stays undefined, and the manifest says why.

    Attributes:
        activity: What it does, for the progress display.
        scope: That of its findings, unless one says otherwise.
        excused: The errors that cost only its own outputs. Any other ends the scan.
        lacking: What the user is then told is withheld.
        roles: The kinds of input file, besides the PET, that its sidecars list as sources.
        options: The options of `settings.Analysis` that it takes. Each becomes an input.
        needs: The `PRODUCTS` of earlier stages that are its mandatory inputs.
        takes: Those that it can do without.
        makes: Those that are its outputs.
        input_spec: Its other inputs.

    A subclass's inputs and outputs add to those of its parent.
    """

    activity: ClassVar[str]
    scope: ClassVar[str] = "scan"
    excused: ClassVar[tuple[type[BadInputError | NoResultError], ...]] = ()
    lacking: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ()
    options: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[tuple[str, ...]] = ()
    takes: ClassVar[tuple[str, ...]] = ()
    makes: ClassVar[tuple[str, ...]] = ()
    input_spec: ClassVar[type[StageInputs]] = StageInputs
    output_spec: ClassVar[type[StageOutputs]] = StageOutputs

    def __init_subclass__(cls) -> None:
        inputs = {
            name: _OptionTrait(OPTIONS[name].default, usedefault=True, desc=OPTIONS[name].help)
            for name in cls.options
        }
        inputs |= {name: _product(name) for name in cls.takes}
        inputs |= {name: _product(name, mandatory=True) for name in cls.needs}
        outputs = {name: _product(name) for name in cls.makes}
        for spec, own in (("input_spec", inputs), ("output_spec", outputs)):
            home = {"__module__": cls.__module__, "__qualname__": f"{cls.__name__}.{spec}"}
            setattr(cls, spec, type(spec, (getattr(cls, spec),), own | home))  # pickle needs a home

    @abstractmethod
    def compute(self, writer: Writer) -> dict[str, Any]:
        """Do the work, and return the outputs other than the manifest, as paths or their lists."""

    def _run_interface(self, runtime: Any) -> Any:
        folder, scan = Path(runtime.cwd, "derivatives"), ScanName(self.inputs.scan)
        manifest, inputs = folder.with_name("manifest.json"), self.inputs
        try:
            acquisition = self.acquisition() if isinstance(inputs, TimedInputs) else None
            writer = Writer(folder, scan, inputs.sources, inputs.variant, self.scope, acquisition)
            try:
                outputs = {name: paths for name, paths in self.compute(writer).items() if paths}
            except self.excused as error:
                writer.withhold(self.lacking, error)
                outputs = {}
            files.write_json(manifest, writer.manifest(outputs))
        except Exception as error:
            Failure.of(error).record(folder.parent)
            raise
        self._results = outputs | {"manifest": manifest}
        return runtime

    @property
    def chosen(self) -> dict[str, Any]:
        """The value of each of its `options`."""
        return {name: getattr(self.inputs, name) for name in self.options}

    def given(self, name: str) -> Any:
        """An input's value, or None if it was not set."""
        value = getattr(self.inputs, name)
        return value if isdefined(value) else None

    def path(self, name: str) -> Path | None:
        return Path(value) if (value := self.given(name)) else None

    def paths(self, name: str) -> list[Path]:
        return [Path(value) for value in self.given(name) or ()]

    def sidecar(self, name: str) -> dict[str, Any]:
        """That of an input file. It is empty if either is missing."""
        return read_sidecar(path) if (path := self.path(name)) else {}

    def choices_of(self, *inputs: str) -> dict[str, Any]:
        """The ``Choices`` with which earlier stages made these input files."""
        found = (self.sidecar(name).get("Choices", {}) for name in inputs)
        return {key: value for choices in found for key, value in choices.items()}

    # Each of the following reads the input of its name, in a stage that has it.

    def acquisition(self) -> Acquisition:
        """What ``metadata`` says."""
        if isinstance(metadata := self.inputs.metadata, Acquisition):
            return metadata
        return read_acquisition(dict(metadata), None, Path(f"{self.inputs.scan}_pet.json"))

    def dose(self) -> Dose:
        return self.given("dose") or read_dose(self.acquisition())

    def composites(self) -> Composites:
        return {name: tuple(members) for name, members in self.inputs.composites}

    def series(self) -> Floats:
        """The voxels (x, y, z, frames), decay corrected and read-only."""
        if voxels := self.path("voxels"):
            return np.asarray(np.load(voxels, mmap_mode="r"))
        return read_source(Path(self.inputs.series), self.acquisition(), self.inputs.padded)[0]

    def grid(self) -> Grid:
        """That of the series."""
        return read_grid(Path(self.inputs.series))

    def petref(self) -> tuple[Floats, Grid]:
        """The mean image (x, y, z), and its grid."""
        path = Path(self.inputs.petref)
        return read_volume(path), read_grid(path)

    def mask(self, name: str = "mask") -> Bools | None:
        """The voxels above zero in an image."""
        return read_volume(path) > 0 if (path := self.path(name)) else None

    def frames(self) -> Curves:
        """The brain's mean curve, whose usable frames are those that fits may use."""
        return read_frames(Path(self.inputs.frames), self.acquisition())

    def regions(self, name: str = "regions") -> Regions | None:
        """A table of curves, decay corrected."""
        return read_regions(path, self.acquisition()) if (path := self.path(name)) else None

    def blood(self, name: str = "blood") -> tuple[Plasma | None, TimeActivity | None]:
        """Parent plasma and whole blood, on the brain's clock as far as ``blood_delay`` sets it."""
        if (path := self.path(name)) is None:
            return None, None
        return read_plasma(path, self.acquisition(), self.inputs.blood_delay or 0.0)
