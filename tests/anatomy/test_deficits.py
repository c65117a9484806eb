"""Regions that the atlas cannot be trusted in, from the fit to the table of curves."""

import numpy as np
import pytest
from scipy import ndimage

from petsubspace.anatomy.fitting.appearance import Appearance, View
from petsubspace.anatomy.fitting.channels import Channels
from petsubspace.anatomy.fitting.deformation import CosineBasis
from petsubspace.anatomy.template import Tissue, Tissues, tissues_of
from petsubspace.dataset.labels.atlas import load_template
from petsubspace.imaging.interpolation import grid_points
from petsubspace.imaging.smoothing import blur
from petsubspace.interfaces.curves import ExtractCurves
from petsubspace.kinetics.quality.limits import MOST_REGION_DEFICIT
from studies import read_json, read_tsv, save

LEFT_CAUDATE, RIGHT_CAUDATE = 11, 50
LEVELS = np.where(np.arange(len(Tissue)) < Tissue.VENTRICLE, 1, 0.05).astype("f4")
LEVELS[Tissue.WHITE] = 0.3


def fitted(image):
    """Fit the template, as it lies, to an image on its own grid."""
    basis = CosineBasis(4, 50)
    view = View.of(Channels(image[None], np.ones_like(image), Tissues.affine), np.eye(4), basis)
    voxels = grid_points(basis.shape, np.linalg.inv(Tissues.affine) @ basis.affine)
    return Appearance.fit(view, tissues_of(load_template()), voxels)


def test_a_caudate_in_fluid_has_a_deficit_and_an_infarct_has_none():
    tissues = tissues_of(load_template())
    levels = np.where(np.arange(len(Tissue)) < Tissue.VENTRICLE, 1, 0.1).astype("f4")
    image = np.where(tissues.labels == LEFT_CAUDATE, 0.1, tissues.fractions @ levels)
    points = np.moveaxis(grid_points(Tissues.shape, Tissues.affine), 0, -1)
    image[np.linalg.norm(points - (50, -10, 30), axis=-1) < 25] *= 0.2
    image = blur(image * np.random.default_rng(0).normal(1, 0.5, Tissues.shape), 1.25).astype("f4")
    deficits = fitted(image).deficits(tissues)
    assert np.flatnonzero(deficits > MOST_REGION_DEFICIT).tolist() == [LEFT_CAUDATE]


def test_a_region_with_a_deficit_gets_no_curve_and_is_named(tmp_path):
    labels, morph = np.pad(np.arange(1, 3).repeat(32).reshape(4, 4, 4), 1), tmp_path / "dseg.tsv"
    morph.write_text("index\tname\tvolume-mm3\tdeficit\n1\tsound\t32\t0.05\n2\tadrift\t32\t0.3\n")
    sidecar = {"FrameTimesStart": [3000], "FrameDuration": [600], "InjectionStart": 0}
    stage = ExtractCurves(
        series=save(tmp_path / "pet.nii.gz", 1.0 + labels, np.eye(4)),
        labels=save(tmp_path / "dseg.nii.gz", labels.astype(np.uint8), np.eye(4)),
        morph=morph,
        metadata=sidecar | {"TracerRadionuclide": "F18", "ImageDecayCorrected": True},
    )
    outputs = stage.run(cwd=tmp_path).outputs
    curves = read_tsv(outputs.regions).iloc[0]
    assert curves["sound"] == pytest.approx(2)
    assert np.isnan(curves["adrift"])
    (finding,) = read_json(tmp_path / "manifest.json")["Findings"]
    assert (finding["kind"], finding["scope"]) == ("withheld", "regions")
    assert finding["sentence"].endswith("may lie in fluid: adrift.")


def test_a_wide_ventricle_is_not_explained_away_and_the_caudate_in_it_has_a_deficit():
    tissues = tissues_of(load_template())
    is_fluid = ndimage.binary_dilation(np.isin(tissues.labels, (4, 43)), iterations=5)
    image = np.where(is_fluid, 0, tissues.fractions @ LEVELS)
    deficits = fitted(blur(image.astype("f4"), 1.25)).deficits(tissues)
    assert deficits[[LEFT_CAUDATE, RIGHT_CAUDATE]].min() > 2 * MOST_REGION_DEFICIT


def test_noise_is_taken_neither_for_lesions_nor_for_deficits():
    tissues = tissues_of(load_template())
    image = tissues.fractions @ LEVELS + np.random.default_rng(0).normal(0, 8, Tissues.shape)
    found = fitted(blur(image.astype("f4"), 1.25))
    assert np.median(found.weights[found.fractions[Tissue.CORTEX] > 0.5]) > 0.9
    assert found.deficits(tissues).max() < MOST_REGION_DEFICIT


@pytest.mark.parametrize(("sigma", "is_sharp"), [(0.7, True), (2.0, False)])
def test_only_a_sharp_scan_moves_the_border_of_a_widened_sulcus(sigma, is_sharp):
    tissues = tissues_of(load_template())
    image = tissues.fractions @ LEVELS
    image[30] *= 0.5
    found = fitted(blur(image, sigma))
    x = np.abs(found.voxels[0] - 30) < 1
    surplus = found.surplus()[Tissue.CORTEX][x & (found.fractions[Tissue.CORTEX] > 0.5)].mean()
    assert surplus < -0.05 if is_sharp else surplus == 0


def test_a_sharp_scan_does_not_give_a_diseased_putamen_to_the_white_matter():
    tissues = tissues_of(load_template())
    image = tissues.fractions @ LEVELS
    is_posterior = grid_points(Tissues.shape, Tissues.affine)[1] < 0
    image[np.isin(tissues.labels, (12, 51)) & is_posterior] = LEVELS[Tissue.WHITE]
    found = fitted(blur(image, 0.7))
    was_putamen = found.fractions.argmax(0) == Tissue.PUTAMEN
    assert found.sharpness() == 1
    assert ((found.fractions + found.surplus()).argmax(0)[was_putamen] == Tissue.PUTAMEN).all()


def test_a_frontal_loss_leaves_a_dim_caudate_its_value():
    tissues, levels = tissues_of(load_template()), LEVELS.copy()
    levels[[Tissue.WHITE, Tissue.CAUDATE, Tissue.PUTAMEN]] = 0.6, 0.65, 0.65
    image = tissues.fractions @ levels
    points = np.moveaxis(grid_points(Tissues.shape, Tissues.affine), 0, -1)
    image[np.linalg.norm(points - (0, 35, 15), axis=-1) < 50] *= 0.6
    deficits = fitted(blur(image, 1.25)).deficits(tissues)
    assert deficits[[LEFT_CAUDATE, RIGHT_CAUDATE]].max() < MOST_REGION_DEFICIT
