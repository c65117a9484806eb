"""Write the archive of today's format into tests/data: python tests/write_archive.py

It holds a small simulated study's derivatives, without their images and pages.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np

from petsubspace.dataset import files
from petsubspace.dataset.writing.record import FORMAT_VERSION
from petsubspace.simulate.curves import Tissue
from petsubspace.simulate.study import write_anatomy
from studies import Study, small_scan


def write_results(study):
    study.add_image("sub-01")
    study.add_blood("sub-01", small_scan().plasma)
    write_anatomy(study.bids, study.derived, "sub-01", small_scan(), np.eye(4))
    options = ["--ref-region", "cerebellum", "--models", "2TCM", "--pvc", "gtm", "--psf", "6"]
    assert study.run("-d", study.derived, "--skip-bids-validation", *options) == 0

    for seed, scan in enumerate(("sub-02_ses-a", "sub-02_ses-b", "sub-03_ses-a")):
        study.add_curves(scan, seed=seed)
        study.add_blood(scan)
    study.add_curves("sub-04", {f"r{k3}": Tissue(0.1, 0.13, k3) for k3 in (0.03, 0.06, 0.09)})
    study.add_curves("sub-05", FrameDuration=None)
    assert study.run(*study.from_curves, "--participant-label", "02", "03", "04", "05") == 1


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    path = Path(__file__).parent / f"data/format-{FORMAT_VERSION}.tar.gz"
    with tempfile.TemporaryDirectory() as root, tarfile.open(path, "w:gz") as archive:
        write_results(study := Study(Path(root)))
        for name, file in files.listing(study.out).items():
            if file.suffix in (".tsv", ".json") and not name.startswith("logs/"):
                archive.add(file, name, filter=anonymous)
