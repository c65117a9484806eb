"""The readers, called on a study's files as the app calls them, without the rest of the app."""

import numpy as np

from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import find_blood
from petsubspace.dataset.blood.measured import read_blood
from petsubspace.dataset.derivatives import Found
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.images import read_grid
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.sidecar.acquisition import read_acquisition
from petsubspace.dataset.user_tables import ScanTimes


def acquisition_of(study, scan="sub-01", frames=None):
    sidecar = study.path(scan, "pet.json")
    metadata = read_metadata(names.inherited(sidecar, study.bids))
    return read_acquisition(metadata, frames or np.size(metadata["FrameDuration"]), sidecar)


def described(study, scan="sub-01", frames=None, **changes):
    """The acquisition of a sound sidecar with these changes."""
    study.add_sidecar(scan, **changes)
    return acquisition_of(study, scan, frames)


def blood_of(study, *options, scan="sub-01", acquisition=None, runs=None, **keywords):
    found = find_blood(ScanName(scan), study.settings(*options), runs or {}, ScanTimes())
    acquisition = acquisition or acquisition_of(study, scan)
    return read_blood(found.tables, found.metadata, acquisition, **keywords)


def said(blood, kind):
    """The text of the blood's findings of one kind."""
    return " ".join(str(each) for each in blood.findings if each.kind == kind)


def find_for(find, study, *options, scan="sub-01", series=None):
    """Call find_labels or find_mask for a raw series, or for one in the derivative."""
    source = Found(series, study.derived) if series else Found(_raw(study, scan), study.bids)
    settings = study.settings("-d", study.derived, *options)
    return find(ScanName(scan), source, read_grid(source.path), settings)


def _raw(study, scan):
    return min((study.bids / ScanName(scan).folder).glob(f"{scan}_*pet.nii.gz"))
