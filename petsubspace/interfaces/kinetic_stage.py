"""The inputs that the input estimate and the models share."""

from nipype.interfaces.base import File

from petsubspace.dataset.blood.measured import MeasuredBlood
from petsubspace.dataset.curves.curve_tables import read_regions
from petsubspace.dataset.loaded_scan import LoadedScan
from petsubspace.dataset.writing.blood_outputs import read_plasma
from petsubspace.interfaces.base import RegionalInputs, SeriesInputs, Stage


class KineticInputs(SeriesInputs, RegionalInputs):
    """The files from which a stage loads the scan."""

    frames = File(exists=True, mandatory=True, desc="from ChooseFrames")
    regions = File(exists=True, desc="a table of regional curves")
    clusters = File(exists=True, desc="a table of the kinetic clusters' curves")
    cluster_labels = File(exists=True, desc="the clusters on the series' grid")
    blood = File(exists=True, desc="parent plasma through the scan, from ReadBlood")


def load(stage: Stage, *calibrating: str) -> LoadedScan:
    """The scan, from a stage's `KineticInputs` and its options.

    Without a whole blood curve, the sidecars of the ``calibrating`` inputs give the free fraction.
    """
    acquisition, mean, blood = stage.acquisition(), stage.frames(), MeasuredBlood()
    table, clusters = (
        read_regions(path, acquisition) if (path := stage.path(name)) else None
        for name in ("regions", "clusters")
    )
    if path := stage.path("blood"):
        blood.parent, blood.whole_blood = read_plasma(path, acquisition)
    blood.settings = next(filter(None, map(stage.sidecar, ("blood", *calibrating))), {})
    dose, infusion = stage.dose().checked_against(mean.used()), acquisition.bolus_and_infusion
    return LoadedScan(
        mean, table, stage.composites(), blood, infusion, dose, stage.chosen, clusters
    )
