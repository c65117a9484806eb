"""Check an output folder against the tools around it, and its regions against a phantom's truth.

python benchmarks/chain.py PHANTOM_DIR OUTPUT_DIR [--petprep UNPACKED_PETPREP_PACKAGE]

OUTPUT_DIR is from a run with the phantom's labels and `--ref-region cerebellum`. Needs the
`benchmark` extra.
"""

import argparse
import json
import tempfile
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd
import SimpleITK as sitk
from bids import BIDSLayout
from scipy import ndimage


def read_transforms(path: Path) -> list[sitk.Transform]:
    """SimpleITK reads one transform a file, so a series of them is split first."""
    header, *blocks = path.read_text().split("#Transform ")
    with tempfile.TemporaryDirectory() as folder:
        single = Path(folder, "one.txt")
        found = []
        for block in blocks:
            single.write_text(f"{header}#Transform {block}")
            found.append(sitk.ReadTransform(str(single)))
    return found


def directions(phantom: Path, pet: Path) -> None:
    """Each transform applied by SimpleITK, and for contrast its inverse."""
    petref = sitk.ReadImage(str(pet / "sub-01_desc-hmc_petref.nii.gz"))
    brain = sitk.GetArrayFromImage(sitk.ReadImage(str(pet / "sub-01_desc-brain_mask.nii.gz"))) > 0
    raw = sitk.ReadImage(str(phantom / "bids/sub-01/pet/sub-01_pet.nii.gz"))[..., -1]
    ours = nb.load(pet / "sub-01_desc-hmc_pet.nii.gz").dataobj[..., -1].T[brain]
    motion = read_transforms(pet / "sub-01_from-orig_to-petref_mode-image_xfm.txt")[-1]
    errors = []
    for transform in (motion, motion.GetInverse()):
        theirs = sitk.GetArrayFromImage(sitk.Resample(raw, petref, transform, sitk.sitkBSpline))
        errors.append(100 * np.nanmedian(np.abs(theirs[brain] - ours)) / np.nanmean(ours))
    print(
        "| Last frame by SimpleITK against ours | {:.3f}% ({:.0f}% if inverted) |".format(*errors)
    )

    labels = sitk.ReadImage(str(phantom / "bids/derivatives/labels/sub-01/anat/sub-01_dseg.nii.gz"))
    placed = sitk.ReadImage(str(next(pet.glob("*desc-resampled_dseg.nii.gz"))))
    (to_t1w,) = read_transforms(pet / "sub-01_from-petref_to-T1w_mode-image_xfm.txt")
    truth, shares = sitk.GetArrayFromImage(labels), []
    for transform in (to_t1w, to_t1w.GetInverse()):
        back = sitk.Resample(placed, labels, transform, sitk.sitkNearestNeighbor)
        shares.append(100 * np.mean((sitk.GetArrayFromImage(back) == truth)[truth > 0]))
    print("| Labels back in T1w space that agree | {:.0f}% ({:.0f}% if inverted) |".format(*shares))


def regional_errors(phantom: Path, pet: Path) -> None:
    labels = nb.load(phantom / "truth/labels.nii.gz").get_fdata()
    tables = {
        model: pd.read_csv(next(pet.glob(f"*model-{model}_kinpar.tsv")), sep="\t", index_col=0)
        for model in ("MA1", "subspace")
    }
    true_map = nb.load(phantom / "truth/vt.nii.gz").get_fdata()
    names = tables["MA1"].index
    truth = pd.Series(ndimage.mean(true_map, labels, range(1, len(names) + 1)), names)
    for name, ratio in {
        "MA1 V_T": tables["MA1"]["VT"] / truth,
        "blood-free DVR": tables["subspace"]["DVR"] / (truth / truth["cerebellum"]),
    }.items():
        print(f"| Mean regional error of {name} | {100 * (ratio - 1).abs().mean():.1f}% |")


def petprep_lookup(output: Path, package: Path) -> None:
    """The queries of PETPrep's collect_derivatives, with its own entity definitions."""
    layout = BIDSLayout(output, config=[package / "data/nipreps.json"], validate=False)
    queries = json.loads((package / "data/io_spec.json").read_text())["queries"]
    for kind, name in (("baseline", "hmc"), ("transforms", "hmc"), ("transforms", "petref2anat")):
        found = layout.get(subject="01", **queries[kind][name])
        print(f"| PETPrep's look-up of {kind} {name} | {[file.filename for file in found]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("phantom", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--petprep", type=Path)
    arguments = parser.parse_args()
    print("| Check | Result |\n|---|---|")
    directions(arguments.phantom, arguments.output / "sub-01/pet")
    regional_errors(arguments.phantom, arguments.output / "sub-01/pet")
    if arguments.petprep:
        petprep_lookup(arguments.output, arguments.petprep)


if __name__ == "__main__":
    main()
