import json

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage

from petsubspace.anatomy.fitting.channels import Channels
from petsubspace.anatomy.labelling import place_atlas
from petsubspace.anatomy.registration import register_to_template
from petsubspace.anatomy.warp import IDENTITY
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID, load_template
from petsubspace.errors import NoResultError
from petsubspace.imaging import rigid
from petsubspace.kinetics.quality import limits
from petsubspace.simulate import head
from petsubspace.simulate.phantom import simulate_scan

LAST = np.s_[-1:]


@pytest.fixture(scope="module")
def scan():
    """A tilted head with neck and shoulders, whose scalp ends brighter than its brain."""
    grid = {"shape": (56, 50, 58), "voxel_size": (5, 5, 5), "centre": (0, 0, -55)}
    return simulate_scan(**grid, body=True, tilt=(40, 0, 8), scalp=8, subject=3)


@pytest.fixture(scope="module")
def found(scan):
    return register(scan.series, scan.affine, scan.timing)


def register(series, affine, timing):
    return register_to_template(series, affine, timing, load_template())


def brain_points(scan, view=np.s_[:]):
    return rigid.move(scan.affine, np.argwhere(scan.labels[view] > 0))


def mean_error(scan, registration, points):
    placed = registration.template_to_pet.map(points.T).T
    return np.linalg.norm(placed - scan.to_template(points), axis=1).mean()


def test_each_point_of_the_brain_finds_its_place_in_the_template(scan, found):
    assert mean_error(scan, found, brain_points(scan)) < 2.5
    assert json.loads(json.dumps(found.settings))["RegistrationQuality"] > 0.7
    assert not found.warnings
    assert found.deficits.max() < limits.MOST_REGION_DEFICIT


def test_the_two_warps_undo_each_other(scan, found):
    points = brain_points(scan).T
    back = found.pet_to_template.map(found.template_to_pet.map(points))
    assert np.linalg.norm(back - points, axis=0).max() < 1
    assert np.linalg.norm(back - points, axis=0).mean() < 0.1


def test_the_mask_holds_the_brain_and_no_scalp(scan, found):
    mask, _ = place_atlas(found.template_to_pet, load_template(), scan.labels.shape, scan.affine)
    assert mask[scan.labels > 0].mean() > 0.985
    assert (ndimage.distance_transform_edt(scan.labels == 0)[mask] > 2).mean() < 0.005


@pytest.mark.parametrize(
    ("region", "indices"), [("cerebellum", (7, 8, 46, 47)), ("thalamus", (10, 49))]
)
def test_the_atlas_lands_on_the_true_regions(scan, found, region, indices):
    _, labels = place_atlas(found.template_to_pet, load_template(), scan.labels.shape, scan.affine)
    ours, true = np.isin(labels, indices), scan.labels == scan.label_names.index(region) + 1
    assert 2 * (ours & true).sum() / (ours.sum() + true.sum()) > 0.7


def test_every_region_exists_and_lies_on_the_side_that_it_names():
    template, grid = load_template(), TEMPLATE_GRID
    _, labels = place_atlas(IDENTITY, template, grid.shape, grid.affine)
    assert np.unique(labels).tolist() == [0, *template.names]
    centres = ndimage.center_of_mass(labels > 0, labels, list(template.names))
    for name, (x, _, _) in zip(
        template.names.values(), rigid.move(grid.affine, centres), strict=True
    ):
        side = -1 if name.startswith(("Left", "ctx-lh")) else name.startswith(("Right", "ctx-rh"))
        assert side * x > 2 if side else abs(x) < 2, name


def test_one_late_frame_of_a_cut_brain(scan):
    view = np.s_[:, :, : np.argwhere(scan.labels)[:, 2].max() - 4]
    found = register(scan.series[view][..., LAST], scan.affine, scan.timing[LAST])
    assert mean_error(scan, found, brain_points(scan, view)) < 4
    assert "field of view holds" in " ".join(found.warnings)


@pytest.mark.parametrize("bright", [("scalp", "muscle"), ("skull",)])
def test_a_static_scan_is_not_misled_by_what_is_brighter_than_the_brain(scan, bright):
    affine = from_matvec(3 * np.eye(3), head.LOWEST_CORNER)
    points = tuple(rigid.move(affine, np.indices((64, 76, 68)).T).T)
    levels = {"fluid": 0.05, "skull": 0.4} | dict.fromkeys(bright, 3)
    tissues = head.head_tissues(points, 2)
    image = np.array([0, *(levels.get(name, 1) for name in head.TISSUES)], "f4")[tissues]
    image = ndimage.gaussian_filter(image * np.random.default_rng(0).normal(1, 0.5, image.shape), 1)
    found = register(image[..., None].astype("f4"), affine, scan.timing[LAST])
    brain = np.array(points)[:, (tissues > 0) & (tissues <= len(head.REGIONS))]
    misses = found.template_to_pet.map(brain) - head.to_template(brain, 2)
    assert np.linalg.norm(misses, axis=0).mean() < 3.5


def test_storage_order_and_units_change_nothing(scan):
    flip = np.diag([1.0, -1, 1, 1])
    flip[1, 3] = scan.series.shape[1] - 1
    stored = 1000 * scan.series[:, ::-1].transpose(2, 0, 1, 3)
    other = Channels.of(stored, (scan.affine @ flip)[:, [2, 0, 1, 3]], scan.timing)
    plain = Channels.of(scan.series, scan.affine, scan.timing)
    assert np.allclose(other.affine, plain.affine)
    assert np.allclose(other.images, plain.images, atol=1e-4)


def test_a_voxel_that_a_few_frames_missed_keeps_its_level(scan):
    series = scan.series.copy()
    series[:, :, 44, -2:], series[:, :, 46] = np.nan, np.nan
    whole, gappy = (Channels.of(each, scan.affine, scan.timing) for each in (scan.series, series))
    brain = scan.labels[:, :, 44] > 0
    levels = [each.images[0, :, :, 44][brain].mean() for each in (whole, gappy)]
    assert levels[1] == pytest.approx(levels[0], rel=0.1)
    assert gappy.seen[:, :, 44].all()
    assert not gappy.seen[:, :, 46].any()


@pytest.mark.parametrize(
    ("factors", "reason"),
    [
        ((0.2, 0.2, 0.2), "voxel size"),
        ((0.55, 0.55, 0.55), "voxel size"),
        ((1, 1, 0.55), "voxel size"),
        ((-1, 1, -1), "orientation"),
    ],
)
def test_a_false_header_is_refused(scan, factors, reason):
    with pytest.raises(NoResultError, match=reason):
        register(scan.series, np.diag([*factors, 1]) @ scan.affine, scan.timing)


def test_a_round_phantom_is_no_brain(scan):
    x, y, z = np.ogrid[-100:101:5, -120:121:5, -100:101:5]
    image = ndimage.gaussian_filter(1.0 * (x**2 + (y / 1.2) ** 2 + z**2 < 76**2), 0.6)
    image *= np.random.default_rng(0).normal(1, 0.1, image.shape)
    with pytest.raises(NoResultError, match="No human brain"):
        register(image[..., None].astype("f4"), np.diag([5.0, 5, 5, 1]), scan.timing[LAST])


@pytest.mark.parametrize("value", [0, np.nan, -1, 1])
def test_a_blank_image_is_refused(scan, value):
    with pytest.raises(NoResultError):
        register(np.full((40, 40, 1, 1), value, np.float32), scan.affine, scan.timing[LAST])


def test_a_brain_that_was_masked_with_nan_is_found_by_its_outline(scan):
    brain = ndimage.binary_fill_holes(ndimage.binary_dilation(scan.labels > 0))
    masked = np.where(brain[..., None], scan.series[..., 12:13], np.nan)
    assert (
        mean_error(scan, register(masked, scan.affine, scan.timing[LAST]), brain_points(scan)) < 4
    )


@pytest.mark.parametrize(("gain", "radius"), [(0.15, 30), (4, 20)])
def test_an_infarct_or_a_tumour_keeps_its_size_in_the_template(scan, found, gain, radius):
    places = scan.to_template(rigid.move(scan.affine, np.argwhere(np.ones(scan.labels.shape))))
    distance = np.linalg.norm(places - (45, -10, 25), axis=1).reshape(scan.labels.shape)
    lesion = ndimage.gaussian_filter(1.0 * ((distance < radius) & (scan.labels > 0)), 0.5)
    series = scan.series * (1 + (gain - 1) * lesion[..., None]).astype("f4")
    points = rigid.move(scan.affine, np.argwhere(lesion > 0.5)).T
    # A warp that follows the tracer shrinks the lesion, or lays other tissue on it.
    sizes = [
        np.sqrt(np.linalg.det(np.cov(each.template_to_pet.map(points))))
        for each in (found, register(series, scan.affine, scan.timing))
    ]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)


def test_rounding_and_an_unseen_edge_of_the_grid_hardly_move_the_template(scan, found):
    step = scan.series.max() / 2**15
    series = np.rint(scan.series / step) * step
    series[0] = np.nan
    points = brain_points(scan).T
    moved = register(series, scan.affine, scan.timing).template_to_pet.map(points)
    shift = np.linalg.norm(moved - found.template_to_pet.map(points), axis=0).mean()
    assert shift < 0.2
