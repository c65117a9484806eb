"""Writing one stage's files under their final names, each with its sidecar."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from petsubspace import __version__
from petsubspace.dataset import files, names
from petsubspace.dataset.images import Grid, write_image
from petsubspace.dataset.names import ScanName
from petsubspace.errors import BadInputError, Finding, NoResultError
from petsubspace.settings import OPTIONS

_MEANINGS = tomllib.loads(Path(__file__).with_name("columns.toml").read_text("utf-8"))


@dataclass(frozen=True)
class Writer:
    """Each ``name`` is what follows the scan's entities, such as ``desc-hmc_pet``.

    Each sidecar lists the ``sources``, which are BIDS URIs by their role, such as "pet" or "blood".
    """

    folder: Path  # mirrors the output folder
    scan: ScanName
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    variant: Mapping[str, str] = field(default_factory=dict)  # the source's space, res and pvc
    scope: str = "scan"  # that of the findings that it is given as sentences
    acquisition: Any = None  # the stage's `Acquisition`, if it has one, for tables' times and unit
    findings: list[Finding] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)  # sentences for the methods paragraph
    # What must be alike in scans that are pooled, such as a fixed blood volume.
    choices: dict[str, Any] = field(default_factory=dict)

    @property
    def in_standard_space(self) -> bool:
        """Whether another tool has warped the source to a template."""
        return self.variant.get("space") not in (None, *names.T1W_SPACES)

    def using(self, *roles: str) -> "Writer":
        """The same writer, for files that rest only on the PET and the sources in these roles."""
        return replace(self, sources={role: self.sources.get(role, ()) for role in ("pet", *roles)})

    def image(
        self,
        name: str,
        voxels: np.ndarray,
        grid: Grid,
        fields: Mapping[str, Any],
        space: str | None = None,
    ) -> Path:
        """An image in the source's space, or in the standard ``space`` that it was brought to."""
        # BIDS asks which image defines a space that is no template.
        if space is None and self.variant.get("space") in names.T1W_SPACES:
            fields = {**fields, "SpatialReference": next(iter(self.sources.get("pet", ())), None)}
        path = self._described(f"{self._entities(space)}{name}.nii.gz", fields)
        write_image(path, voxels, grid)
        return path

    def label_table(self, image: Path, columns: Mapping[str, Any]) -> Path:
        """The table that goes with a label image, and shares its sidecar."""
        path = names.sidecar_of(image).with_suffix(".tsv")
        _write_text(path, files.table_text(columns))
        return path

    def table(self, name: str, columns: Mapping[str, Any], fields: Mapping[str, Any]) -> Path:
        """A table. Its sidecar has these ``fields``, and the `meanings` of its columns."""
        about = meanings(name, columns, self.acquisition.unit)
        path = self.data_file(f"{name}.tsv", {**fields, **about})
        _write_text(path, files.table_text(columns))
        return path

    def data_file(self, name: str, fields: Mapping[str, Any]) -> Path:
        """Write the sidecar of a file that is no image, and return where the file belongs."""
        pvc = self.variant.get("pvc", "nopvc")
        return self._described(name if pvc == "nopvc" else f"pvc-{pvc}_{name}", fields)

    def working_file(self, name: str) -> Path:
        """Where to leave a file that only spares later stages some work, and is not published."""
        return self.folder.with_name(name)

    def figure(self, name: str, svg: str) -> None:
        path = self.folder / self.scan.subject / f"figures/{self.scan}_desc-{name}_pet.svg"
        _write_text(path, svg)

    def assume(self, *sentences: str) -> None:
        """Record what was assumed."""
        self.findings.extend(Finding("assumed", self.scope, each) for each in sentences)

    def warn(self, *sentences: str) -> None:
        """Record doubts about results that are given."""
        self.findings.extend(Finding("warning", self.scope, each) for each in sentences)

    def withhold(
        self, what: str, why: BadInputError | NoResultError | None = None, scope: str = ""
    ) -> None:
        """Record that a result is not given, and why, unless the sentence ``what`` says so."""
        scope = scope or self.scope
        finding = Finding.from_error(scope, what, why) if why else Finding("withheld", scope, what)
        self.findings.append(finding)

    def manifest(self, outputs: Mapping[str, Path | list[Path]]) -> dict[str, Any]:
        """All that a later run needs to stand in for this stage. Paths are from ``folder``."""

        published: dict[str, str | list[str]] = {}
        for name, output in outputs.items():
            if isinstance(output, list):
                published[name] = [str(path.relative_to(self.folder)) for path in output]
            elif output.is_relative_to(self.folder):  # and so no `working_file`
                published[name] = str(output.relative_to(self.folder))
        return {
            "Outputs": published,
            "Files": list(files.listing(self.folder)),
            "Findings": list(map(asdict, self.findings)),
            "Methods": [sentence for sentence in self.methods if sentence],
        }

    def _described(self, name: str, fields: Mapping[str, Any]) -> Path:
        path = self.folder / self.scan.folder / f"{self.scan}_{name}"
        sources = [uri for role in ("pet", *self.sources) for uri in self.sources.get(role, ())]
        if choices := self.choices | fields.get("Choices", {}):
            fields = {**fields, "Choices": choices}
        if (pvc := self.variant.get("pvc", "nopvc")) != "nopvc":
            fields = {**fields, "PVCMethod": pvc.upper()}
        if psf := choices.get(OPTIONS["psf"].keeps_apart):
            fields = {**fields, **{f"FWHM_{axis}": psf for axis in "xyz"}}
        provenance = {
            "Sources": list(dict.fromkeys(sources)),
            "SoftwareName": "petsubspace",
            "SoftwareVersion": __version__,
        }
        _write_text(names.sidecar_of(path), files.json_text({**fields, **provenance}))
        return path

    def _entities(self, space: str | None) -> str:
        variant = self.variant
        if space:
            variant = {"space": space} | {k: label for k, label in variant.items() if k == "pvc"}
        return "".join(f"{key}-{label}_" for key, label in variant.items())


def _write_text(path: Path, text: str) -> None:
    """Nobody reads a stage's folder before the stage has ended, so this need not be atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def column(description: str, unit: str | None = None) -> dict[str, str]:
    return {"Description": description} | ({"Units": unit} if unit else {})


def meanings(table: str, columns: Iterable[str], unit: str | None = None) -> dict[str, Any]:
    """The sidecar's entries for those of a table's columns that ``columns.toml`` explains."""
    known = _MEANINGS["any"] | _MEANINGS.get(table, _MEANINGS.get(table.rpartition("_")[2], {}))
    return {
        name: {
            key: text.format(unit=unit) for key, text in about.items() if unit or "{" not in text
        }
        for name, about in known.items()
        if name in columns
    }
