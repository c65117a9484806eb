"""Figures of images: masks, labels, the registration to the template, vessels and maps."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from petsubspace.anatomy.template import Template, Tissue, tissue_of
from petsubspace.anatomy.vessels import Vessels
from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.dataset.images import Grid
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID
from petsubspace.group import measures
from petsubspace.imaging.smoothing import smooth
from petsubspace.kinetics.fit import COVERAGE_Z, Measure
from petsubspace.kinetics.models.base import Model
from petsubspace.kinetics.models.registry import estimates_input, is_main
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.reports import plotting, wording
from petsubspace.reports.montage import Planes, Row, Shades, montage, row
from petsubspace.reports.plotting import BLUE, GREEN, GREY, ORANGE, RED, SKY

_LABEL_COLOURS = 10
_LABEL_SHADES = Shades("tab10", -0.5, _LABEL_COLOURS - 0.5)
# A T1w's edges are drawn at this share of the brain's local brightness. The two widths are of the
# window for that, and of the smoothing of the edges.
_EDGE_LEVEL, _LOCAL_MM, _EDGE_MM = 0.7, 50.0, 3.0


def mask(petref: Floats, grid: Grid, brain: Bools) -> str:
    """The outline of the brain mask on the mean PET image."""
    planes = Planes.through_head(brain, grid)
    return montage([row("Brain mask", planes, petref, greys(petref, brain), [(brain, ORANGE)])])


def labels(petref: Floats, grid: Grid, voxels: Ints) -> str:
    """The outlines of labels on the mean PET image."""
    planes = Planes.through_head(voxels != 0, grid)
    return montage([_outlined("Labels on the mean PET image", planes, petref, voxels)])


def clusters(petref: Floats, grid: Grid, voxels: Ints) -> str:
    """The kinetic clusters on the mean PET image."""
    planes, shades = Planes.through_head(voxels > 0, grid), Shades("turbo", 0.5, voxels.max() + 0.5)
    shown = row("Kinetic clusters", planes, petref, greys(petref, voxels > 0))
    for picture, numbers in zip(shown.pictures, planes.cut(voxels), strict=True):
        picture.colours[numbers > 0] = shades(numbers[numbers > 0])
    return montage([shown])


def t1w(
    petref: Floats, grid: Grid, image: tuple[Floats, Floats], drawn: tuple[Ints, Floats]
) -> str:
    """The mean PET image under the T1w's edges, and the T1w under the regions' outlines.

    The T1w ``image`` and the labels ``drawn`` on it each come with the matrix from their voxels to
    the PET's world. All is shown on the labels' grid.
    """
    inside, box = drawn[0] != 0, replace(grid, shape=drawn[0].shape, affine=drawn[1])
    pet, anatomy = (
        ndimage.affine_transform(voxels, np.linalg.solve(affine, box.affine), 0, box.shape, order=1)
        for voxels, affine in ((petref, grid.affine), image)
    )
    anatomy = np.nan_to_num(anatomy)
    planes, shades = Planes.through_head(inside, box), greys(anatomy, inside)
    tissue = smooth(anatomy * inside, _LOCAL_MM, box.voxel_size)
    level = _EDGE_LEVEL * tissue / (smooth(inside, _LOCAL_MM, box.voxel_size) + 1e-3)
    edges = [(smooth(anatomy, _EDGE_MM, box.voxel_size) / (2 * level + 1e-3 * shades.high), ORANGE)]
    above = row("The mean PET image under the T1w's edges", planes, pet, greys(pet, inside), edges)
    return montage([above, _outlined("The regions on the T1w", planes, anatomy, drawn[0])])


def _outlined(title: str, planes: Planes, image: Floats, voxels: Ints) -> Row:
    """An image with each label's rim painted on halved pixels. Contours would take megabytes."""
    shown, known = row(title, planes, image, greys(image, voxels != 0)), np.unique(voxels)
    for picture, cut in zip(shown.pictures, planes.cut(voxels), strict=True):
        regions, picture.colours = (a.repeat(2, 0).repeat(2, 1) for a in (cut, picture.colours))
        rims = (regions != 0) & (ndimage.laplace(regions, float) != 0)
        picture.colours[rims] = _LABEL_SHADES(known.searchsorted(regions[rims]) % _LABEL_COLOURS)
    return shown


def maps(rows: Mapping[Model, list[Row]]) -> str:
    """Each model's `map_rows`, from the best outcome on."""
    ranked = sorted(rows, key=lambda model: measures.rank(model.name, next(iter(model.measures))))
    return montage([row for model in ranked for row in rows[model]])


def map_rows(model: Model, maps: Mapping[str, Measure], grid: Grid, brain: Bools) -> list[Row]:
    """A model's best outcome; with an estimated input, also its error and the other outcomes."""
    planes, estimated = Planes.through_head(brain, grid), estimates_input(model.name)
    names = [name for name in maps if is_main(model.name, name)]
    names.sort(key=lambda name: measures.rank(model.name, name))
    rows = []
    for name in names if estimated else names[:1]:
        title, unit = wording.outcome(model.name, name), wording.unit(model.measures[name].unit)
        rows.append(row(title, planes, maps[name].value, Shades.of_map(maps[name].value, unit)))
    if estimated and np.isfinite(errors := maps[names[0]].percent_se).any():
        rows.insert(1, row("Its standard error", planes, errors, Shades.of_map(errors, "%", 95)))
    return rows


def greys(volume: Floats, brain: Bools) -> Shades:
    """A grey scale that suits the values within the brain."""
    return Shades("gray", 0, 1.1 * float(np.nanpercentile(volume[brain], 99)))


_NUCLEI = (Tissue.THALAMUS, Tissue.CAUDATE, Tissue.PUTAMEN)


def overlay(petref: Floats, template: Template, quality: float, sides_known: bool) -> str:
    """The PET on the template's grid, and the template, under outlines of its parts."""
    grid = replace(TEMPLATE_GRID, sides_known=sides_known)
    t1w, labels = template.t1w[::2, ::2, ::2], template.labels[::2, ::2, ::2]  # within 0.5 mm
    brain, planes = t1w > 0, Planes.through_head(t1w > 0, grid)
    kinds = tissue_of(labels)
    outlines = [(brain, ORANGE), (np.isin(kinds, _NUCLEI), SKY), (kinds == Tissue.VENTRICLE, GREEN)]
    shown = {f"PET in template space (registration quality {quality:.2f})": petref, "Template": t1w}
    return montage(
        [row(title, planes, image, greys(image, brain), outlines) for title, image in shown.items()]
    )


def projections(found: Vessels, grid: Grid) -> str:
    """The first pass from the side, the back and above, with the voxels that were read."""
    planes = Planes.through_head(found.image, grid)
    read = np.zeros_like(found.image)
    read[*found.voxels.T] = 1
    image, read = planes.upright(found.image), planes.upright(read)
    head = tuple(slice(line.min(), line.max() + 1) for line in np.nonzero(image))
    shades = Shades("gray", 0, image.max(), "Share of blood")
    pictures = [
        planes.picture(axis, shades(image[head].max(axis)), [(read[head].max(axis), ORANGE)])
        for axis in range(3)
    ]
    return montage([Row("The first pass, as maximum projections", pictures, shades)])


@plotting.as_svg
def curve(
    found: Vessels,
    timing: FrameTiming,
    drawn: Mapping[str, Floats],
    over_arterial: Mapping[str, float],
    unit: str | None,
) -> Figure:
    """The image's blood with its 95% band, beside the frame means (frames,) of ``drawn`` blood."""
    figure, (axes,) = plotting.panels(height=280)
    blood, shown = found.blood, timing.mid > 0
    errors = blood.standard_error, blood.spill_in, blood.scale_error * blood.activity
    reach, value = COVERAGE_Z * np.linalg.norm(errors, axis=0)[shown], blood.activity[shown]
    at = timing.mid[shown] / 60
    axes.fill_between(at, value - reach, value + reach, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(at, value, "o-", color=BLUE, label="whole blood from the image")
    axes.plot(at, found.uncorrected[shown], ":", color=GREY, label="before correction")
    for name, means in drawn.items():
        axes.plot(at, means[shown], color=RED, label=name)
    plotting.root_minutes(axes, timing.end[-1] / 60)
    title = f"Resolution {found.fwhm:.1f} mm, recovery {found.recovery:.0%}"
    if over_arterial:
        early, whole = over_arterial.values()
        title += f". Area over arterial blood's: {early:.2f} in the first 5 min, {whole:.2f} in all"
    axes.set(title=title, ylabel=plotting.activity(unit))
    return figure
