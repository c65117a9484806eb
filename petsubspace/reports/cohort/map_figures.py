"""Figures of the group's maps."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd

from petsubspace.dataset.images import read_grid, read_volume
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID, load_template
from petsubspace.dataset.names import ScanName
from petsubspace.group.factors import in_order
from petsubspace.group.significant_clusters import ALPHA
from petsubspace.reports.cohort.contents import Contents, View
from petsubspace.reports.image_figures import greys
from petsubspace.reports.montage import Picture, Row, Shades, montage, row
from petsubspace.reports.planes import Planes
from petsubspace.reports.plotting import BLACK, ORANGE
from petsubspace.reports.wording import counted

_MOST_SESSIONS, _SCANS_IN_ROW = 3, 4


def mean_maps(view: View, contents: Contents) -> str:
    """Each session's mean on one scale, and the SD if there is only one session."""
    sessions = view.rows.set_index("session").loc[in_order(view.rows["session"])[:_MOST_SESSIONS]]
    paths = {
        f"Mean of {counted(own['n'], 'subject')}{f', {session}' * bool(session)}": (
            contents.files[f"{own['stem']}_mean.nii.gz"]
        )
        for session, own in sessions.iterrows()
    }
    means = {title: read_volume(path) for title, path in paths.items()}
    values = np.array(list(means.values()))
    planes = Planes.through_head(np.isfinite(values).any(0), read_grid(next(iter(paths.values()))))
    rows = [row(title, planes, mean, _shades(values, view.unit)) for title, mean in means.items()]
    if len(sessions) == 1 and view.keys["n"] > 1:
        sd = read_volume(contents.files[f"{view.keys['stem']}_sd.nii.gz"])
        rows.append(row("SD over subjects", planes, sd, _shades(sd, view.unit)))
    return montage(rows)


def voxelwise(view: View, contents: Contents) -> str:
    """The difference and t, with the significant voxels outlined, and cut through the peak."""
    paths = [
        contents.files[f"maps/{view.keys['maps']}_{x}.nii.gz"] for x in ("effect", "tmod", "pfwe")
    ]
    (effect, t, p), grid = map(read_volume, paths), read_grid(paths[0])
    planes, significant = Planes.through_head(np.isfinite(t), grid), p <= np.float32(ALPHA)
    if significant.any():
        upright = nb.orientations.apply_orientation(np.abs(t), planes.orientation)
        peak = np.unravel_index(np.nanargmax(upright), upright.shape)
        through = tuple((axis, int(index)) for axis, index in enumerate(peak))
        planes = replace(planes, cuts=(*through, planes.cuts[2], planes.cuts[-1]))
    rows = []
    for title, volume, unit in (
        (f"Difference, {view.levels[1]} minus {view.levels[0]}", effect, view.unit),
        ("The t statistic that was tested", t, ""),
    ):
        reach = float(np.nanpercentile(np.abs(volume), 99.8))
        shades = Shades("RdBu_r", -reach, reach, unit)
        rows.append(row(title, planes, volume, shades, [(significant, BLACK)]))
    return montage(rows)


def registrations(quality: pd.Series, petrefs: Mapping[str, str]) -> str:
    """Two planes of each scan in the template's space, under the outline of the template's brain.

    Both arguments are keyed by scan; ``quality`` gives the order.
    """
    brain, pictures = load_template().t1w[::2, ::2, ::2] > 0, []
    planes = Planes.through_head(brain, TEMPLATE_GRID)
    planes = replace(planes, cuts=(planes.cuts[0], planes.cuts[3]))
    for scan, value in quality.items():
        image = read_volume(Path(petrefs[str(scan)]))
        side, top = row("", planes, image, greys(image, brain), [(brain, ORANGE)]).pictures
        side.caption = " ".join(ScanName(str(scan)).entities.values())
        top.caption = f"quality {value:.2f}"
        pictures += [replace(side, sides=""), replace(top, sides="")]
    step = 2 * _SCANS_IN_ROW
    blank = [Picture(np.zeros_like(one.colours), one.pixel_size) for one in pictures[:2]]
    pictures += blank * (-len(quality) % _SCANS_IN_ROW)  # or the last row would be enlarged
    return montage([Row("", pictures[at : at + step]) for at in range(0, len(pictures), step)])


def _shades(values: np.ndarray, unit: str) -> Shades:
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [2, 99.5]) if len(known) else (0, 1)
    return Shades("inferno", min(low, 0), high, unit)
