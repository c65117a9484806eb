"""The stages of a scan, with the options and the files that each is given.

motion -> to_t1w -> template -> labels -> frames -> curves -> clusters -> blood -> vessels -> input
-> models -> pvc -> pvc_models
"""

from petsubspace.dataset.scan import Scan
from petsubspace.interfaces.clusters import FindClusters
from petsubspace.interfaces.curves import ExtractCurves, ImportCurves
from petsubspace.settings import Analysis
from petsubspace.workflows.step import Step
from petsubspace.workflows.wiring.anatomy_steps import anatomy_steps
from petsubspace.workflows.wiring.kinetic_steps import frames_step, kinetic_steps
from petsubspace.workflows.wiring.motion_steps import motion_steps
from petsubspace.workflows.wiring.stage_inputs import Inputs, composites, factors, named, with_dose


def scan_steps(scan: Scan, analysis: Analysis) -> list[Step]:
    """Every step that the scan's inputs allow, each after those that it needs."""
    if scan.grid:
        return _image_steps(scan, analysis)
    tables = scan.data.tables
    several = len(tables) > 1
    curves = Step(
        "curves",
        ImportCurves,
        named(scan)
        | {
            "tables": [table.source.path for table in tables],
            "metadata": scan.acquisition.stored_fields() | scan.dose.fields(),
            "runs": [run.stored_fields() for run in scan.data.runs.values()] if several else None,
            "factors": factors(scan),
            "seg": tables[0].source.seg,
            "morph": tables[0].morph,
            "references": [path for table in tables for path in table.references],
            "reference_morphs": list(tables[0].reference_morphs),
            "composites": composites(scan),
        },
    )
    data = {"metadata": scan.acquisition.sidecar_fields(), "regions": curves["regions"]}
    frames = frames_step(scan, analysis, data)
    return [
        curves,
        frames,
        *kinetic_steps(scan, analysis, data | {"frames": frames["frames"]}, {}),
    ]


def _image_steps(scan: Scan, analysis: Analysis) -> list[Step]:
    steps, data = motion_steps(scan, analysis)
    petref = steps[-1]["petref"]
    steps += anatomy_steps(scan, data, steps[-1])
    by_name, labelled = {step.name: step for step in steps}, steps[-1]
    template = by_name["template"]
    mask = by_name.get("mask", template)["mask"]
    regions: Inputs = {"labels": labelled["labels"], "morph": labelled["morph"]}
    regions |= {"composites": composites(scan), "to_template": template["to_template"]}
    frames = frames_step(scan, analysis, data | {"mask": mask})
    data |= {"frames": frames["frames"]}
    curves = Step("curves", ExtractCurves, named(scan, "labels") | with_dose(scan, data) | regions)
    clustering = {
        "petref": petref,
        "mask": None if analysis.estimator == "published" and not scan.mask else mask,
        "estimator": analysis.estimator,
        "seed": analysis.random_seed if analysis.estimator == "published" else None,
    }
    clusters = Step("clusters", FindClusters, named(scan, "mask") | data | clustering)
    data |= {
        "regions": curves["regions"],
        "clusters": clusters["curves"],
        "cluster_labels": clusters["labels"],
    }
    # A series that another tool put in a standard space stays there.
    standard = scan.data.variant.get("space") not in (None, "T1w", "anat")
    spaces = ("petref",) if standard else analysis.output_spaces
    maps = {
        "denoised": clusters["denoised"],
        "mask": mask,
        "spaces": list(spaces),
        "to_template": template["to_template"],
    }
    steps += [frames, curves, clusters, *kinetic_steps(scan, analysis, data, maps)]
    if analysis.pvc != "none":
        from petsubspace.workflows.wiring.partial_volume_steps import partial_volume_steps

        steps += partial_volume_steps(scan, analysis, {step.name: step for step in steps})
    return steps
