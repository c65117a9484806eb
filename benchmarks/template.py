"""The registration to the template on simulated heads, against the best affine and ANTsPy.

python benchmarks/template.py

Needs the `benchmark` extra. Errors are mean distances over the brain from each point's true place
in the template. ANTsPy's default SyN is given the mean PET image cut out by the true brain mask.
CPU is that of the whole stage, with the template's preparation, over SyN's, on one thread each.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from printing import print_table
from scipy import ndimage
from threadpoolctl import threadpool_limits

from petsubspace.anatomy.labelling import place_atlas
from petsubspace.anatomy.registration import register_to_template
from petsubspace.anatomy.template import tissues_of
from petsubspace.arrays import Floats
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID, load_template
from petsubspace.dataset.writing.warp_outputs import write_warp
from petsubspace.imaging import rigid
from petsubspace.simulate.phantom import simulate_scan

os.environ |= {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1", "ANTS_RANDOM_SEED": "1"}
import ants

LPS = np.array([-1.0, -1.0, 1.0])
GRID: dict[str, Any] = {"shape": (80, 88, 80), "voxel_size": (2.8,) * 3, "centre": (0, 0, -25)}
CASES: dict[str, tuple[dict[str, Any], slice]] = {
    "Dynamic scan": ({}, np.s_[:]),
    "Tilted by 40 degrees, bright scalp": ({"tilt": (40, 0, 8), "scalp": 8}, np.s_[:]),
    "One late frame, focal binding": ({"tracer": "focal"}, np.s_[-1:]),
}


def as_ants(volume: Floats, affine: Floats) -> Any:
    sizes = rigid.voxel_sizes(affine)
    axes, origin = LPS[:, None] * affine[:3, :3] / sizes, LPS * affine[:3, 3]
    return ants.from_numpy(volume.astype(np.float32), list(origin), list(sizes), axes)


def measure(subject: int, options: dict[str, Any], frames: slice, folder: Path) -> dict[str, str]:
    scan = simulate_scan(**GRID, **options, body=True, subject=subject)
    series, timing = scan.series[..., frames], scan.timing[frames]
    petref, brain = series @ timing.weights, scan.labels > 0
    points = rigid.move(scan.affine, np.argwhere(brain)[::20])
    truth, grid = scan.to_template(points), TEMPLATE_GRID

    load_template.cache_clear()
    tissues_of.cache_clear()
    begun = time.process_time()
    template = load_template()
    found = register_to_template(series, scan.affine, timing, template)
    mask, _ = place_atlas(found.template_to_pet, template, brain.shape, scan.affine)
    warped = found.pet_to_template.resampler(scan.affine, grid.shape, grid.affine).volume(petref)
    write_warp(folder / "back.nii.gz", found.template_to_pet)
    write_warp(folder / "there.nii.gz", found.pet_to_template)
    ours = time.process_time() - begun

    fixed = as_ants(template.t1w[::2, ::2, ::2], template.affine @ np.diag([2, 2, 2, 1]))
    moving = as_ants(petref * ndimage.binary_closing(brain, iterations=2), scan.affine)
    begun = time.process_time()
    syn = ants.registration(fixed, moving, "SyN", outprefix=f"{folder}/")
    theirs = time.process_time() - begun
    table = pd.DataFrame(points * LPS, columns=list("xyz"))
    by_syn = ants.apply_transforms_to_points(3, table, syn["invtransforms"], [True, False])
    target, files = as_ants(warped, grid.affine), [str(folder / "there.nii.gz")]
    by_ants = ants.apply_transforms(target, as_ants(petref, scan.affine), files).numpy()

    def error(placed: Floats) -> str:
        return f"{np.linalg.norm(placed - truth, axis=1).mean():.1f}"

    homogeneous = np.column_stack([points, np.ones(len(points))])
    return {
        "Error (mm)": error(found.template_to_pet.map(points.T).T),
        "Best affine": error(homogeneous @ np.linalg.lstsq(homogeneous, truth)[0]),
        "SyN": error(by_syn.to_numpy() * LPS),
        "Brain missed (%)": f"{100 * np.mean(~mask[brain]):.1f}",
        "Quality": f"{found.quality:.2f}",
        "CPU": f"{ours / theirs:.2f}",
        "ANTs' image differs by": f"{np.nanmax(np.abs(by_ants - warped)) / petref.max():.0e}",
    }


if __name__ == "__main__":
    with threadpool_limits(1), tempfile.TemporaryDirectory() as scratch:
        small = simulate_scan()  # compiles the loops, which happens once for an installation
        register_to_template(small.series, small.affine, small.timing, load_template())
        print_table(
            {"Case": name} | measure(subject, *case, Path(scratch))
            for subject, (name, case) in enumerate(CASES.items(), 1)
        )
