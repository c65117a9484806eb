import json

import numpy as np
import pytest
from scipy import ndimage

from petsubspace.anatomy.t1w.coregister import coregister
from petsubspace.anatomy.t1w.matching import Image, Patches
from petsubspace.imaging import rigid
from petsubspace.simulate.phantom import simulate_scan

FAR_AND_TILTED = rigid.from_parameters([180, -240, 90, 0.35, -0.15, 0.2], [0, 0, 0])


@pytest.fixture(scope="module")
def scan():
    return simulate_scan(shape=(52, 58, 56), voxel_size=(3.5,) * 3, centre=(0, 0, -20), body=True)


@pytest.fixture(scope="module")
def anatomy():
    return simulate_scan(shape=(72, 84, 64), voxel_size=(2.5,) * 3, noise=0)


def register(scan, t1w, affine, view=np.s_[:]):
    petref = (scan.series @ scan.timing.weights)[view]
    return coregister(petref, scan.affine, t1w, affine)


def error(scan, found):
    points = rigid.move(scan.affine, np.argwhere(scan.labels > 0))
    return rigid.mean_distance(found[0] @ FAR_AND_TILTED, np.eye(4), points)


def test_the_transform_takes_the_t1w_to_the_pet_from_far_away(scan, anatomy):
    found = register(scan, anatomy.t1w, FAR_AND_TILTED @ anatomy.affine)
    assert error(scan, found) < 1
    assert json.loads(json.dumps(found[1]))["DetailAgreement"] > 0.3


def test_a_cut_brain_and_a_stripped_t1w_in_another_axis_order(scan, anatomy):
    stripped = anatomy.t1w * ndimage.binary_dilation(anatomy.labels > 0)
    affine = (FAR_AND_TILTED @ anatomy.affine)[:, [1, 0, 2, 3]]
    found = register(scan, stripped.transpose(1, 0, 2), affine, np.s_[:, :, :40])
    assert error(scan, found) < 1


def test_the_patches_find_the_pose_whatever_the_local_levels(anatomy):
    """Uptake and the coil's gain vary fourfold and twofold, along different axes."""
    x, _, z = np.indices(anatomy.t1w.shape, sparse=True)
    pet = ndimage.gaussian_filter(np.sin(3 * anatomy.t1w / anatomy.t1w.max()), 1) * 4 ** (z / 64)
    images = (Image.of(v, anatomy.affine, "") for v in (pet, anatomy.t1w * 2 ** (x / 72)))
    brain = Image(0.5 - (anatomy.labels > 0), anatomy.affine)
    start = rigid.from_parameters([1, -1, 1.5, 0.01, 0, -0.01], [0, 0, 0])
    found = Patches(*images, brain, 1).refine(start)
    assert rigid.mean_distance(found, np.eye(4), brain.points(anatomy.labels > 0)) < 0.2


def test_a_mirrored_t1w_is_refused(scan, anatomy):
    with pytest.raises(ValueError, match="swap left and right"):
        register(scan, anatomy.t1w[::-1], anatomy.affine)


@pytest.mark.parametrize("wrong", ["noise", "wrong voxel size"])
def test_a_wrong_image_is_refused(scan, anatomy, wrong):
    noise = np.random.default_rng(0).random(anatomy.t1w.shape)
    image, affine = {
        "noise": (noise, anatomy.affine),
        "wrong voxel size": (anatomy.t1w, anatomy.affine * [1.25, 1.25, 1.25, 1]),
    }[wrong]
    with pytest.raises(ValueError, match="registration of the PET to the T1w failed"):
        register(scan, image, affine)


def test_a_blank_image_is_refused(scan, anatomy):
    with pytest.raises(ValueError, match="T1w is not a 3D image with any contrast"):
        register(scan, 0 * anatomy.t1w, anatomy.affine)
