"""The inputs that the input estimate and the models share."""

from nipype.interfaces.base import File

from petsubspace.dataset.blood.measured import MeasuredBlood
from petsubspace.dataset.curves.curve_tables import read_regions
from petsubspace.dataset.loaded_scan import LoadedScan
from petsubspace.dataset.names import sidecar_of
from petsubspace.dataset.text import read_json
from petsubspace.dataset.writing.blood_outputs import read_plasma
from petsubspace.interfaces.base import RegionalInputs, SeriesInputs, Stage


class KineticInputs(SeriesInputs, RegionalInputs):
    """The files from which a stage loads the scan."""

    frames = File(exists=True, mandatory=True, desc="from ChooseFrames")
    regions = File(exists=True, desc="a table of regional curves")
    clusters = File(exists=True, desc="a table of the kinetic clusters' curves")
    cluster_labels = File(exists=True, desc="the clusters on the series' grid")
    blood = File(exists=True, desc="parent plasma through the scan, from ReadBlood")
    samples = File(exists=True, desc="late parent plasma from ReadBlood, which sets the scale")
    venous = File(exists=True, desc="the same from a vein, which needs an input model")


def load(stage: Stage) -> LoadedScan:
    """The scan, from a stage's `KineticInputs` and its options."""
    acquisition, mean, blood = stage.acquisition(), stage.frames(), MeasuredBlood()
    table, clusters = (
        read_regions(path, acquisition) if (path := stage.path(name)) else None
        for name in ("regions", "clusters")
    )
    if path := stage.path("blood"):
        blood.parent, blood.whole_blood = read_plasma(path, acquisition)
    if path := stage.path("blood") or stage.path("samples") or stage.path("venous"):
        blood.settings = read_json(sidecar) if (sidecar := sidecar_of(path)).exists() else {}
    dose, infusion = stage.dose().checked_against(mean.used()), acquisition.bolus_and_infusion
    return LoadedScan(
        mean, table, stage.composites(), blood, infusion, dose, stage.chosen, clusters
    )
