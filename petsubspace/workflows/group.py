"""The group level: tables, maps, figures and one page for the cohort."""

import logging
import tempfile
from pathlib import Path
from typing import Any

from nipype.interfaces.utility import IdentityInterface, Merge
from nipype.pipeline.engine import Node, Workflow

from petsubspace.dataset import files
from petsubspace.dataset.writing import output_folder, record
from petsubspace.errors import MissingInputError
from petsubspace.interfaces.group.cohort import CollectCohort
from petsubspace.interfaces.group.lines import LearnInputModel
from petsubspace.interfaces.group.maps import AverageMaps, ContrastMaps
from petsubspace.interfaces.group.publish import PublishGroup
from petsubspace.interfaces.group.regions import (
    CompareRetest,
    CompareWithBlood,
    ContrastRegions,
    FitOccupancy,
    SummariseRegions,
)
from petsubspace.reports.cohort.contents import Contents
from petsubspace.reports.cohort.headlines import absences, attendance, cautions, headlines
from petsubspace.reports.cohort.page import PAGE, render_group_page
from petsubspace.settings import Settings
from petsubspace.workflows.graphs import explain, run_here

logger = logging.getLogger(__name__)


def run_group(settings: Settings, work_dir: Path, log_dir: Path) -> Path:
    """Returns the path of the report."""
    output = settings.output_dir
    earlier = record.read_record(output / record.GROUP_RECORD).get("Files", {})
    if not settings.execution.reports_only:
        # A folder of its own, since another job may share the work folder.
        with tempfile.TemporaryDirectory(dir=work_dir) as own:
            workflow = init_group_wf(settings)
            if failure := run_here(workflow, Path(own), settings.execution.verbosity):
                raise explain(failure, "The group level", log_dir / "crash_group.txt")
    content = record.read_record(output / record.GROUP_RECORD)
    if content.get("Status") != "complete" or "Methods" not in content:
        raise MissingInputError(output, "holds no group results to report on. Run the group level.")
    kept = content["Files"].keys() - record.lost_files(output, content)
    contents = Contents(
        {name.removeprefix("group/"): output / name for name in kept - {PAGE}}, content
    )
    if settings.execution.reports_only:
        files.update_text(output / PAGE, render_group_page(contents, output))
    if gone := sorted(name for name in earlier.keys() - content["Files"] if name[-5:] != ".json"):
        logger.info("Removed, as this run did not make them again: %s.", ", ".join(gone))
    for line in (attendance(contents), *headlines(contents)):
        logger.info("%s", line)
    for remark in (*absences(contents), *cautions(contents)):
        logger.warning("%s", remark)
    return output / PAGE


def init_group_wf(settings: Settings, name: str = "group_wf") -> Workflow:
    """The graph of the group level. Its ``outputnode`` gives the ``page``."""
    workflow, output = Workflow(name), settings.output_dir
    retest, occupancy = settings.group.retest_sessions, settings.group.occupancy_sessions
    participants = settings.bids_dir / "participants.tsv"
    table = {"participants": participants} if participants.exists() else {}
    collect = Node(
        CollectCohort(
            bids_dir=settings.bids_dir,
            output_dir=output,
            datasets=output_folder.linked_datasets(output) | settings.datasets,
            labels=dict(settings.selection.labels),
            pet_filter=dict(settings.selection.pet),
            sessions=[*(retest or ()), *(occupancy or ())],
            **table,
            **({"retest": retest} if retest else {}),
        ),
        "collect",
    )
    stages = [collect]

    def add(name: str, interface: Any, *taken: str) -> None:
        stages.append(Node(interface, name))
        workflow.connect([(collect, stages[-1], [(field, field) for field in taken])])

    add("summary", SummariseRegions(), "regions", "stability", "tstar")
    add("agreement", CompareWithBlood(), "regions", "scans")
    add("input_model", LearnInputModel(), "lines")
    add("mean_maps", AverageMaps(output_dir=output), "maps")
    if retest:
        add("retest", CompareRetest(sessions=retest), "regions", "scans")
    if occupancy:
        chosen = list(settings.group.occupancy_regions)
        add("occupancy", FitOccupancy(sessions=occupancy, chosen=chosen), "regions")
    if settings.group.group_by:
        ordered = [sessions for sessions in (retest, occupancy) if sessions]
        design = {
            "factor": settings.group.group_by,
            "covariates": list(settings.group.covariates),
            **table,
        }
        design |= {"ordered": ordered, "retest": list(retest or ())}
        add("contrasts", ContrastRegions(**design), "regions")
        add("voxelwise", ContrastMaps(output_dir=output, **design, **_voxelwise(settings)), "maps")

    asked = {"group_by": settings.group.group_by, "covariates": settings.group.covariates}
    asked |= {"retest": retest, "occupancy": occupancy, **_voxelwise(settings)}
    asked |= {
        "occupancy_regions": settings.group.occupancy_regions,
        "outcome": settings.execution.outcome,
    }
    publish = Node(PublishGroup(output_dir=output, settings=asked), "publish")
    for field, gathered in (("folder", "folders"), ("remarks", "remarks")):
        merge = Node(Merge(len(stages)), gathered)
        workflow.connect([(stage, merge, [(field, f"in{n}")]) for n, stage in enumerate(stages, 1)])
        workflow.connect(merge, "out", publish, gathered)
    for field in ("fingerprints", "methods", "petrefs"):
        workflow.connect(collect, field, publish, field)
    workflow.connect(publish, "page", Node(IdentityInterface(["page"]), "outputnode"), "page")
    return workflow


def _voxelwise(settings: Settings) -> dict[str, Any]:
    seed = settings.analysis.random_seed
    return {
        "permutations": settings.group.permutations,
        "seed": seed,
        "smoothing": settings.group.smooth_fwhm,
    }
