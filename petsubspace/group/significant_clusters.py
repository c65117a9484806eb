"""The clusters of significant voxels in a contrast, with their names in the atlas."""

from typing import Any

import nibabel as nb
import numpy as np
from scipy import ndimage

from petsubspace.arrays import Floats, Ints
from petsubspace.dataset.images import Grid
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.settings import TEMPLATE

ALPHA = 0.05
_MOST_NAMES, _LEAST_SHARE = 5, 0.05


def cluster_table(volumes: Floats, grid: Grid, space: str) -> list[dict[str, Any]]:
    """A row for each cluster of touching voxels that differ in one direction, largest first.

    A single voxel is no cluster, and nor are voxels that all lie on the edge of what was tested,
    where a slight misalignment looks like a change.

    Args:
        volumes: (4, *grid.shape) the effect, t, moderated t and the corrected p, as float32.
        grid: Theirs.
        space: Its name. Only the built-in template's clusters get the names of regions.
    """
    (effect, t, tmod, p), rows = volumes, []
    inner = ndimage.binary_erosion(np.isfinite(t))
    for sign in (1, -1):
        labels, _ = ndimage.label((p <= np.float32(ALPHA)) & (sign * t > 0), np.ones((3, 3, 3)))
        for voxels in ndimage.value_indices(labels, ignore_value=0).values():
            if len(voxels[0]) == 1 or not inner[voxels].any():
                continue
            peak = np.argmax(sign * tmod[voxels])
            points = nb.affines.apply_affine(grid.affine, np.transpose(voxels))
            rows.append(
                {
                    "voxels": len(points),
                    "volume": len(points) * np.prod(grid.voxel_size),
                    **dict(zip(("peak_x", "peak_y", "peak_z"), points[peak], strict=True)),
                    "t": t[voxels][peak],
                    "p_fwe": p[voxels][peak],
                    "difference": effect[voxels].mean(),
                    **(_named(points, peak) if space == TEMPLATE else {}),
                }
            )
    rows.sort(key=lambda row: (-row["voxels"], -abs(row["t"])))
    return [{"cluster": number} | row for number, row in enumerate(rows, 1)]


def _named(points: Floats, peak: np.intp) -> dict[str, str]:
    names, labels = load_template().names, _atlas_at(points)
    found, counts = np.unique(labels, return_counts=True)
    largest = np.argsort(-counts)[:_MOST_NAMES]
    shares = [(found[at], counts[at] / len(labels)) for at in largest]
    listed = [
        f"{names.get(label, 'unlabelled')} ({share:.0%})"
        for label, share in shares
        if share >= min(_LEAST_SHARE, shares[0][1])
    ]
    return {"region": names.get(labels[peak], "unlabelled"), "atlas_regions": ", ".join(listed)}


def _atlas_at(points: Floats) -> Ints:
    template = load_template()
    voxels = nb.affines.apply_affine(np.linalg.inv(template.affine), points)
    return ndimage.map_coordinates(template.labels, voxels.T, order=0)
