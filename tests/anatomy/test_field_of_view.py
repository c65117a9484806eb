from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from petsubspace.anatomy.field_of_view import missing_part, padding, region_coverage
from petsubspace.dataset.curves.curve_tables import read_regions
from petsubspace.interfaces.curves import ExtractCurves
from studies import read_tsv, save

OFFSETS = np.moveaxis(np.indices((64, 72, 60)), 0, -1) - (32, 36, 30)
HEAD = np.linalg.norm(OFFSETS / (26, 32, 24), axis=-1) < 1


def head_image(seed, edge):
    noise = np.random.default_rng(seed).uniform(0.5, 1.5, HEAD.shape)
    image = ndimage.gaussian_filter(HEAD * noise, 1.5)
    return {"scatter": image + 0.01, "rounded": image.round(2), "masked": image * HEAD}[edge]


@pytest.mark.parametrize("edge", ["scatter", "rounded", "masked"])
@pytest.mark.parametrize("seed", range(3))
def test_zeros_beyond_flat_cuts_are_padding_at_any_tilt(seed, edge):
    turn = Rotation.from_rotvec(np.random.default_rng(seed).normal(0, 0.2 * seed, 3))
    height = OFFSETS @ turn.apply([0, 0, 1])
    cut = (height < -14) | (height > 17)
    found = padding(head_image(seed, edge) * ~cut)
    assert found[cut & HEAD].all()
    assert not found[(height > -11) & (height < 14)].any()


@pytest.mark.parametrize("edge", ["scatter", "rounded", "masked"])
def test_zeros_around_a_whole_head_and_inside_it_are_no_padding(edge):
    image = head_image(0, edge)
    image[25:35, 30:40, 25:35] = 0
    assert not padding(image).any()


def test_what_was_found_once_is_not_found_again():
    image = head_image(0, "rounded") * (OFFSETS[..., 2] > -14)
    assert not padding(np.where(padding(image), np.nan, image)).any()


@pytest.mark.parametrize("unit", [1, 8, 11.3])
def test_coverage_counts_what_is_beyond_the_grid_and_what_has_no_value(unit):
    labels = np.zeros((12, 12, 30), int)
    labels[2:6, 2:10, :20], labels[6:10, 2:10, 12:22], labels[6:10, 2:10, 24:28] = 1, 2, 70_000
    labels[6:10, 2:10, :4] = 4
    indices = [70_000, 1, 2, 4]
    volumes = unit * np.array([(labels == index).sum() for index in indices], float)
    seen = np.ones(labels.shape, bool)
    seen[..., 27] = False
    found = region_coverage(labels[..., 8:], seen[..., 8:], indices, volumes)
    assert found == pytest.approx([0.75, 0.6, 1, 0])


@pytest.mark.parametrize("sigma", [0, 1.5])
def test_a_bite_out_of_a_masked_brain_is_missing_with_its_fading_rim(sigma):
    bite = np.linalg.norm(OFFSETS - (0, 34, 0), axis=-1) < 16
    noise = np.random.default_rng(0).uniform(0.5, 1.5, HEAD.shape)
    image = ndimage.gaussian_filter(HEAD * ~bite * noise, sigma).round(3)
    missing = missing_part(image, HEAD) & HEAD
    assert missing[bite & HEAD].mean() > 0.85
    assert not missing[ndimage.binary_erosion(HEAD & ~bite)].any()


def test_nothing_is_missing_from_a_brain_with_a_cold_spot_and_scattered_zeros():
    image = np.random.default_rng(0).normal(HEAD, 1).clip(0)
    image[25:35, 30:40, 25:35] = 0
    assert not missing_part(image, HEAD)[HEAD].any()


def test_a_composite_that_is_seen_enough_keeps_the_seen_part_of_a_cut_label(tmp_path):
    labels = np.zeros((12, 12, 14), np.uint8)
    labels[1:11, 1:11, 1:7], labels[1:11, 1:11, 7:11], labels[1:11, 1:11, 11:13] = 1, 2, 3
    image, morph = 1.0 + labels, tmp_path / "dseg.tsv"
    image[..., 9:] = np.nan
    morph.write_text("index\tname\tvolume-mm3\n1\tlow\t600\n2\thigh\t400\n3\ttop\t200\n")
    composites = {"lobe": ("low", "high"), "all": ("low", "high", "top")}
    sidecar = {"FrameTimesStart": [3000], "FrameDuration": [600], "InjectionStart": 0}
    stage = ExtractCurves(
        series=save(tmp_path / "pet.nii.gz", image, np.eye(4)),
        labels=save(tmp_path / "dseg.nii.gz", labels, np.eye(4)),
        morph=morph,
        composites=list(composites.items()),
        metadata=sidecar | {"TracerRadionuclide": "F18", "ImageDecayCorrected": True},
    )
    outputs = stage.run(cwd=tmp_path).outputs
    regions = read_regions(Path(outputs.regions), stage.acquisition())
    assert regions.curves[:, 0] == pytest.approx([2, np.nan, np.nan], nan_ok=True)
    assert regions.merged(composites).curves[:, 0] == pytest.approx([2.25, np.nan], nan_ok=True)
    assert regions.curve_of(["lobe"], composites) == pytest.approx([2.25])
    assert read_tsv(outputs.merged)["lobe"][0] == pytest.approx(2.25)
