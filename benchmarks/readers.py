"""Run the sidecar, dose and blood readers over real datasets, and list what they refuse.

python benchmarks/readers.py DATASET [DATASET ...]
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import find_blood
from petsubspace.dataset.blood.measured import read_blood
from petsubspace.dataset.files import read_metadata
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.participants import listed_weight
from petsubspace.dataset.sidecar.acquisition import read_acquisition
from petsubspace.dataset.sidecar.dose import read_dose
from petsubspace.dataset.user_tables import ScanTimes
from petsubspace.errors import BadInputError
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.settings import Settings


def outcomes(sidecar: Path, root: Path) -> list[str]:
    metadata = read_metadata(names.inherited(sidecar, root))
    frames = np.size(metadata.get("FrameDuration", [0, 0]))
    try:
        acquisition = read_acquisition(metadata, frames, sidecar)
        dose = read_dose(acquisition, listed_weight(ScanName.of(sidecar), root))
        found = [
            f"sidecar: accepted. {acquisition.fault or ''}",
            f"dose: {dose.refusal or 'known.'}",
        ]
    except BadInputError as error:
        found = [f"sidecar: {error.cause}"]
        if "end times" not in error.cause:
            return found
        # Mended as the message says, so that the blood can be tried too.
        timing = FrameTiming.from_durations(np.diff(metadata["FrameDuration"], prepend=0))
        mended = {"FrameTimesStart": timing.start, "FrameDuration": timing.duration}
        acquisition = read_acquisition(metadata | mended, frames, sidecar)
    files = find_blood(ScanName.of(sidecar), Settings(root, root), {}, ScanTimes())
    if files.tables:
        blood = read_blood(files.tables, files.metadata, acquisition, no_metabolites=True)
        outcome = blood.refusal.partition(": ")[2] if blood.refusal else "accepted."
        warnings = [str(each) for each in blood.findings if each.kind == "warning"]
        found.append(" ".join(["blood:", outcome, *warnings]))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    print("| Dataset | Outcome | Scans |\n|---|---|---|")
    for root in parser.parse_args().datasets:
        scans = defaultdict(list)
        for sidecar in sorted(root.rglob("*_pet.json")):
            for outcome in outcomes(sidecar, root):
                scans[outcome].append(sidecar.name.removesuffix("_pet.json"))
        for outcome, found in sorted(scans.items()):
            which = ", ".join(found) if len(found) < 4 else len(found)
            print(f"| {root.name} | {outcome} | {which} |")


if __name__ == "__main__":
    main()
