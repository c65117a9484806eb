"""Maps in a template space: their mean over subjects, and voxelwise tests with clusters."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import nibabel as nb
import numpy as np
import pandas as pd
from scipy import ndimage

from petsubspace.arrays import Bools, Floats
from petsubspace.dataset import files, names
from petsubspace.dataset.images import Grid, read_grid, read_volume, write_image
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.group import measures
from petsubspace.group.analyses import MAP_KEYS, unique_name
from petsubspace.group.factors import ALPHA, CHANGE, LEVELS, Comparison, Factor, level_label
from petsubspace.group.stats.permutation import permutation_test
from petsubspace.imaging.smoothing import smooth
from petsubspace.kinetics.quality import limits
from petsubspace.settings import TEMPLATE


def write_mean_maps(maps: pd.DataFrame, folder: Path) -> None:
    """Write the mean, SD and count over subjects, for each analysis, session and any ``level``."""
    maps, stems = maps.assign(level=maps.get("level", "")), set[str]()
    for (analysis, session, level), rows in maps.groupby(["analysis", "session", "level"]):
        stem = unique_name(f"{analysis}{_entity('ses', session)}{_entity('level', level)}", stems)
        grid, subjects = read_grid(rows["path"].iloc[0]), rows["participant_id"].unique()
        sidecar = _map_fields(rows) | {"session": session, "level": level, "n": len(subjects)}
        found = _moments(_subject_means(rows, subjects, read_volume))
        for name, volume in zip(("mean", "sd", "count"), found, strict=True):
            about = {"Description": f"The {name} over subjects, each averaged over its own scans"}
            about |= {"Units": "1"} if name == "count" else {}
            _write_map(folder / f"{stem}_{name}.nii.gz", volume, grid, sidecar | about)


def _entity(key: str, label: Any) -> str:
    return f"_{key}-{level_label(label)}" if label else ""


def _subject_means(
    rows: pd.DataFrame, subjects: Iterable[str], read: Callable[[Path], Floats]
) -> Iterator[Floats]:
    paths = rows.groupby("participant_id")["path"].agg(list)
    for subject in subjects:
        volumes = map(read, paths[subject])
        yield next(volumes) if len(paths[subject]) == 1 else _moments(volumes)[0]


def _map_fields(rows: pd.DataFrame) -> dict[str, Any]:
    """What a sidecar says of the maps that a group map is made from."""
    first = rows.iloc[0]
    return {key: first[key] for key in ["analysis", *MAP_KEYS] if key != "grid" and first[key]} | {
        "Units": measures.unit(first["model"], first["measure"]),
        "Sources": rows["uri"].tolist(),
    }


def _write_map(path: Path, volume: Floats, grid: Grid, sidecar: Mapping[str, Any]) -> None:
    files.write_json(names.sidecar_of(path), sidecar)
    write_image(path, volume, grid)


def _moments(volumes: Iterable[Floats]) -> tuple[Floats, Floats, Floats]:
    """Mean, SD and count of the finite values, with one volume in memory at a time (Welford)."""
    count: Floats = np.zeros((), np.float32)
    mean = squares = count
    for volume in volumes:
        seen = np.isfinite(volume)
        count = count + seen
        step = np.where(seen, volume - mean, 0)
        mean = mean + step / np.maximum(count, 1)
        squares = squares + step * np.where(seen, volume - mean, 0)
    sd = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    return np.where(count > 0, mean, np.nan), sd, count


_MAPS = {
    "effect": "The second level minus the first, or the slope, adjusted for any covariates. For "
    "a test of any difference, the size of that between the two groups that differ most clearly",
    "t": "The t statistic of that effect",
    "tmod": "The t that the permutations judge, which is moderated if there are few subjects",
    "pfwe": "Two-sided p, corrected for all voxels by permutation",
}


def tests(maps: pd.DataFrame, factor: Factor, seed: int, folder: Path) -> dict[str, pd.DataFrame]:
    """Write the maps of every test of a factor. Returns the tables of those tests, by name."""
    made, clusters, stems, options = list[dict[str, Any]](), [], set[str](), factor.options
    for analysis, fits in factor.with_occasions(maps).groupby("analysis"):
        first, grid = fits.iloc[0], read_grid(fits["path"].iloc[0])
        for pair in factor.comparisons(fits):
            if not factor.can_test(pair, voxels=True):
                continue
            mask, values = _voxels(pair, grid, options.smooth_fwhm)
            found = permutation_test(values, pair.design, options.permutations, seed)
            if np.isnan(found.t).all():
                factor.remark(f"maps have no test of {pair}: they have no scatter.", fits)
                continue
            volumes = np.full((len(_MAPS), *grid.shape), np.nan, np.float32)
            volumes[:, mask] = found[: len(_MAPS)]
            head = {"analysis": analysis, **first[MAP_KEYS].drop("grid"), **pair.names}
            sizes = pair.design.groups.sum(1)
            counts = {"n_a": sizes[0], "n_b": sizes[-1]} if "level_a" in head else {"n": sum(sizes)}
            row = head | {
                **{name: int(count) for name, count in counts.items()},
                "smoothing": options.smooth_fwhm,
                "permutations": found.permutations,
                "voxels": np.isfinite(found.t).sum(),
                "significant_voxels": (found.p <= ALPHA).sum(),
                "p_fwe": np.nanmin(found.p),
                "maps": unique_name(f"{analysis}{_stem(pair.names)}", stems),
                "caveat": measures.caveat(first["model"], first["measure"]),
            }
            sidecar = _map_fields(pd.concat([pair.baseline, pair.scans]))
            sidecar |= {key: value for key, value in row.items() if value != ""}
            for (name, meaning), volume in zip(_MAPS.items(), volumes, strict=True):
                about = {"Description": meaning} | ({} if name == "effect" else {"Units": "1"})
                _write_map(folder / f"{row['maps']}_{name}.nii.gz", volume, grid, sidecar | about)
            made.append(row)
            clusters += [head | own for own in cluster_table(volumes, grid, first["space"])]
    return {"voxelwise": pd.DataFrame(made), "clusters": pd.DataFrame(clusters)}


def _stem(keys: Mapping[str, str]) -> str:
    """What follows the analysis in the names of a test's maps."""
    stem = _entity("ses", keys.get("session"))
    for entity, (a, b) in (("change", CHANGE), ("contrast", LEVELS)):
        if a in keys:
            stem += f"_{entity}-{level_label(keys[b])}Minus{level_label(keys[a])}"
    return stem if "level_a" in keys else stem + _entity(keys["test"], keys["factor"])


def _voxels(pair: Comparison, grid: Grid, smoothing: float) -> tuple[Bools, Floats]:
    """The voxels that enough subjects have, and their values or differences (voxels, subjects)."""

    def read(path: Path) -> Floats:
        return _smoothed(read_volume(path), smoothing, grid) if smoothing else read_volume(path)

    volumes = _subject_means(pair.scans, pair.subjects, read)
    if pair.baseline is not None:
        volumes = map(np.subtract, volumes, _subject_means(pair.baseline, pair.subjects, read))

    # Whole volumes would take four times the memory of their brains.
    kept, counts = [], np.zeros((len(pair.design.groups), *grid.shape), np.int32)
    for volume, group in zip(volumes, pair.design.groups.argmax(0), strict=True):
        seen = np.isfinite(volume)
        counts[group] += seen
        kept.append((np.packbits(seen), volume[seen]))
    mask = (limits.LEAST_SHARE_WITH_VOXEL * pair.design.groups.sum(1) <= counts.T).T.all(0)
    values = np.empty((mask.sum(), len(kept)), np.float32)
    for column in reversed(range(len(kept))):
        (bits, own), flat = kept.pop(), np.full(mask.size, np.nan, np.float32)
        flat[np.unpackbits(bits, count=mask.size).view(bool)] = own
        values[:, column] = flat[mask.ravel()]
    return mask, values


def _smoothed(volume: Floats, fwhm: float, grid: Grid) -> Floats:
    """Among the voxels that have a value, so that the brain's edge does not fade."""
    seen = np.isfinite(volume)
    total, weight = (smooth(x, fwhm, grid.voxel_size) for x in (np.nan_to_num(volume), 1.0 * seen))
    return total / np.where(seen, weight, np.nan)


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
                    **(_atlas_regions(points, peak) if space == TEMPLATE else {}),
                }
            )
    rows.sort(key=lambda row: (-row["voxels"], -abs(row["t"])))
    return [{"cluster": number} | row for number, row in enumerate(rows, 1)]


def _atlas_regions(points: Floats, peak: np.intp) -> dict[str, str]:
    """The region at the ``peak`` among a cluster's ``points`` (n, 3), and those that hold most."""
    template = load_template()
    voxels = nb.affines.apply_affine(np.linalg.inv(template.affine), points)
    labels = pd.Series(ndimage.map_coordinates(template.labels, voxels.T, order=0))
    regions = labels.map(template.names).fillna("unlabelled")
    shares = regions.value_counts(normalize=True).head(_MOST_NAMES)
    shares = shares[shares >= min(_LEAST_SHARE, shares.max())]
    listed = ", ".join(f"{name} ({share:.0%})" for name, share in shares.items())
    return {"region": regions[int(peak)], "atlas_regions": listed}
