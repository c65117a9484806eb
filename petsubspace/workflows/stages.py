"""Which stages a scan needs, and in what order.

Each stage's inputs are filled by name, so only what is particular to one use of it stands here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from petsubspace.anatomy.composites import DRAWN_IN, structure_of
from petsubspace.dataset.labels.atlas import atlas_names
from petsubspace.dataset.labels.label_files import Mask, is_t1w
from petsubspace.dataset.scan import Scan
from petsubspace.interfaces.base import Stage
from petsubspace.interfaces.blood import ReadBlood
from petsubspace.interfaces.curves import ExtractCurves, ImportCurves
from petsubspace.interfaces.frames import ChooseFrames
from petsubspace.interfaces.input import EstimateInput
from petsubspace.interfaces.models import FitModels
from petsubspace.settings import HMC_METHODS, Analysis


class Link(NamedTuple):
    """An output of an earlier step."""

    step: str
    output: str


@dataclass(frozen=True, eq=False)
class Step:
    """One use of a stage.

    Attributes:
        values: Its inputs that are known beforehand: options, files and facts about the scan.
        links: Those that earlier steps make.
        published: False for a step that only serves another.
    """

    name: str
    stage: type[Stage]
    values: dict[str, Any]
    links: dict[str, Link]
    published: bool

    @property
    def files(self) -> dict[str, list[Path]]:
        """The files among its values, by input."""
        lists = {k: v if isinstance(v, list) else [v] for k, v in self.values.items()}
        return {k: v for k, v in lists.items() if v and isinstance(v[0], Path)}


class _Steps:
    """A scan's steps so far, and everything that the next may take as an input, by name."""

    def __init__(self, scan: Scan, analysis: Analysis, prefix: str = "") -> None:
        self.scan, self.analysis, self.prefix = scan, analysis, prefix
        self.steps: list[Step] = []
        self.known: dict[str, Any] = {
            "scan": scan.name.stem,
            "variant": scan.data.variant,
            "metadata": scan.acquisition,
            "factors": None if scan.data.factors is None else scan.data.factors.tolist(),
            "padded": analysis.source == "preproc",
            "composites": list(scan.composites.items()),
            "dose": scan.dose,
        }

    def add(self, name: str, stage: type[Stage], /, **own: Any) -> None:
        """Add a step, with its ``own`` inputs in place of any that are known. None is no input."""
        name, options = self.prefix + name, {o: getattr(self.analysis, o) for o in stage.options}
        offered = self.known | {"sources": self.sources(stage.roles)} | options | own
        wanted = sorted(offered.keys() & stage.input_spec.class_editable_traits())
        inputs = {key: offered[key] for key in wanted if offered[key] is not None}
        links = {key: value for key, value in inputs.items() if isinstance(value, Link)}
        values = {key: value for key, value in inputs.items() if key not in links}
        self.steps.append(Step(name, stage, values, links, published=not self.prefix))
        self.known |= {key: Link(name, key) for key in stage.output_spec.class_editable_traits()}

    def sources(self, roles: Iterable[str] = (), image: Path | None = None) -> dict[str, list[str]]:
        """The scan's files in these roles. An ``image`` counts for every file, as the PET does."""
        found = {role: list(self.scan.inputs.get(role, ())) for role in ("pet", *roles)}
        found["pet"] += [uri for uri, path in self.scan.files.items() if path == image]
        return {role: uris for role, uris in found.items() if uris}

    def corrected(self) -> None:
        """From here on the data are our own, which are decay corrected and hold NaN if unseen."""
        self.known["metadata"] = replace(self.scan.acquisition, decay_corrected=True)
        self.known["padded"] = False


def scan_steps(scan: Scan, analysis: Analysis) -> list[Step]:
    """Every step that the scan's inputs allow, each after those that it needs."""
    steps = _Steps(scan, analysis)
    if scan.grid:
        _add_images(steps)
    else:
        steps.add("curves", ImportCurves, **scan.data.curve_inputs)
        steps.corrected()
        steps.add("frames", ChooseFrames, excluded=list(scan.excluded))
        _add_kinetics(steps)
    return steps.steps


def _add_images(steps: _Steps) -> None:
    # The stages of images load compiled code, which a run on curve tables can do without.
    from petsubspace.interfaces.clusters import FindClusters
    from petsubspace.interfaces.partial_volume import CorrectPartialVolume, FitCorrected

    scan, analysis = steps.scan, steps.analysis
    _add_motion(steps)
    borders = _add_anatomy(steps)
    steps.add("frames", ChooseFrames, excluded=list(scan.excluded))
    steps.add("curves", ExtractCurves)
    draws_its_own = analysis.estimator == "published" and not scan.mask
    steps.add("clusters", FindClusters, mask=None if draws_its_own else steps.known["mask"])
    _add_kinetics(steps)
    if analysis.pvc != "none":
        already = scan.data.variant.get("pvc", "nopvc") != "nopvc"
        steps.known["variant"] = scan.data.variant | {"pvc": analysis.pvc}
        steps.add("pvc", CorrectPartialVolume, corrected=already, **borders)
        steps.add("pvc_models", FitCorrected, mask=None, cluster_labels=None, denoised=None)


def _add_kinetics(steps: _Steps) -> None:
    if steps.scan.blood:
        _add_blood(steps)
    if steps.scan.grid:
        from petsubspace.interfaces.vessels import FindVessels

        steps.add("vessels", FindVessels)
    # Asking for its model by name overrules curves that seem to show no washout.
    asked = "subspace" in steps.analysis.models
    steps.add("input", EstimateInput, kinetics="reversible" if asked else steps.analysis.kinetics)
    steps.add("models", FitModels)


def _add_blood(steps: _Steps) -> None:
    blood = steps.scan.blood
    assert blood is not None
    own = {"tables": blood.tables, "table_metadata": blood.metadata}
    steps.add("blood", ReadBlood, excluded=list(blood.excluded), **own)


def _add_motion(steps: _Steps) -> None:
    """The methods that need blood or labels get them from a first pass, which is not published."""
    from petsubspace.interfaces.motion import AverageFrames, CorrectMotion

    scan, analysis = steps.scan, steps.analysis
    runs, first = [file.path for file in scan.data.files], _Steps(scan, analysis, "first_")
    if analysis.source == "preproc" and len(runs) == 1:
        steps.known["series"] = runs[0]
        steps.add("motion", AverageFrames)
        return
    own: dict[str, Any] = {"blood_delay": None}  # or a new delay would redo every method
    has_regions = scan.labels or scan.with_atlas
    if analysis.motion_needs_blood:
        _add_blood(first)
        own = {"blood": first.known["blood"], "sources": steps.sources(["blood"])}
    elif analysis.hmc_method == "basis-pursuit" and analysis.ref_region and has_regions:
        first.add("motion", CorrectMotion, runs=runs, hmc_method=HMC_METHODS[0], **own)
        first.corrected()
        _add_anatomy(first)
        own |= {"start": first.known["transforms"], "labels": first.known["labels"]}
        own |= {"reference": _reference_labels(scan, analysis)}
        own |= {"sources": steps.sources(["labels"])}
    steps.steps += first.steps
    steps.add("motion", CorrectMotion, runs=runs, **own)
    steps.corrected()


def _reference_labels(scan: Scan, analysis: Analysis) -> list[int]:
    assert scan.grid is not None
    labels = scan.labels.regions if scan.labels else atlas_names(scan.grid.sides_known)
    wanted = {m for name in analysis.ref_region for m in (name, *scan.composites.get(name, ()))}
    around = {DRAWN_IN[name] for name in wanted & DRAWN_IN.keys()}
    return [i for i, name in labels.items() if name in wanted or structure_of(name) in around]


def _add_anatomy(steps: _Steps) -> dict[str, Any]:
    """Place the template, the mask and the labels.

    Returns:
        The inputs that lead to the labels at their own resolution, if there are such.
    """
    from petsubspace.interfaces.labels import Coregister, PlaceLabels, PlaceMask
    from petsubspace.interfaces.t1w import RegisterThroughT1w
    from petsubspace.interfaces.template import RegisterToTemplate

    scan, transforms = steps.scan, dict[Path | None, Link | None]({None: None})

    def way_of(file: Mask, role: str) -> dict[str, Any]:
        """The PET is registered to each image once, however many others were drawn on it."""
        anchor = file.anchor
        if anchor and anchor not in transforms:
            taken = scan.t1w or any(map(is_t1w, filter(None, transforms)))
            space = "T1w" if is_t1w(anchor) and not taken else role
            own = {"anchor": anchor, "space": space, "sources": steps.sources(image=anchor)}
            steps.add(f"to_{space.lower()}", Coregister, **own)
            transforms[anchor] = steps.known["transform"]
        return {"image": file.image, "anchor": anchor, "from_anchor": transforms[anchor]}

    borders: dict[str, Any] = {}
    wanted = {"with_mask": scan.mask is None, "with_atlas": scan.with_atlas}
    if scan.t1w:
        best, *spares = scan.t1w
        t1w = {"t1w": best, "spares": spares or None, "required": steps.analysis.anatomy == "t1w"}
        steps.add("template", RegisterThroughT1w, **t1w, **wanted)
        borders = {"image": steps.known["t1w_labels"], "from_anchor": steps.known["t1w_transform"]}
        if not spares:  # which of several serves shows only when the stage runs
            transforms[best] = steps.known["t1w_transform"]
    else:
        steps.add("template", RegisterToTemplate, **wanted)
    if labels := scan.labels:
        borders = way_of(labels, "labels") | {"in_template": labels.in_template}
        warp = steps.known["from_template"] if labels.in_template else None
        own = {"names": labels.table, "seg": labels.seg, "from_template": warp}
        steps.add("labels", PlaceLabels, **own, **borders)
    if scan.mask:
        steps.add("mask", PlaceMask, from_template=None, **way_of(scan.mask, "mask"))
    return borders
