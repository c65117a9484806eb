import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from petsubspace.anatomy import tissues as grid
from petsubspace.anatomy.composites import drawable, freesurfer_composites
from petsubspace.anatomy.labelling import eroded, pons
from petsubspace.anatomy.t1w.classification import GREYS, WHITES, classify
from petsubspace.anatomy.t1w.segmentation import segment_t1w
from petsubspace.anatomy.tissues import Tissue, tissues_of
from petsubspace.anatomy.warp import IDENTITY, Warp
from petsubspace.dataset.labels.atlas import atlas_names, load_template
from petsubspace.errors import NoResultError

TISSUES = tissues_of(load_template())
TRUTH = TISSUES.fractions.argmax(-1)
MISPLACED = Warp(np.full((2, 2, 2, 3), 1.5, np.float32), np.eye(4))


def image(grey, white):
    levels = np.select([np.isin(TRUTH, GREYS), TRUTH < Tissue.VENTRICLE], [grey, white], 20.0)
    gain = np.exp(np.linspace(-0.4, 0.4, len(TRUTH)))[:, None, None]
    return (levels * gain + np.random.default_rng(0).normal(0, 3, TRUTH.shape)).astype("f4")


def test_borders_come_from_the_image_despite_a_bias_field_and_a_misplaced_template():
    kinds, _ = classify(image(60, 95), grid.AFFINE, MISPLACED, TISSUES)
    for members in ([Tissue.CORTEX], WHITES, [Tissue.PUTAMEN]):
        found, true = np.isin(kinds, members), np.isin(TRUTH, members)
        assert 2 * (found & true).sum() / (found.sum() + true.sum()) > 0.9


def test_another_contrast_is_refused():
    with pytest.raises(NoResultError, match="not clearly brighter"):
        classify(image(95, 60)[::2, ::2, ::2], grid.AFFINE * [2, 2, 2, 1], IDENTITY, TISSUES)


def test_the_pons_is_the_belly_of_the_stem_and_knows_what_was_seen_of_it():
    stem, seen = TISSUES.labels == 16, np.ones(grid.SHAPE, bool)
    found, coverage = pons(stem, seen, grid.AFFINE, IDENTITY, load_template())
    centre = grid.AFFINE @ [*ndimage.center_of_mass(found), 1]
    np.testing.assert_allclose(centre[:3], [0, -29, -34], atol=3)
    assert (found.sum() * 8, coverage) == (pytest.approx(20_000, rel=0.2), 1)
    seen[..., : round(ndimage.center_of_mass(found)[2])] = False
    assert pons(stem, seen, grid.AFFINE, IDENTITY, load_template())[1] == pytest.approx(
        0.5, abs=0.1
    )


def test_erosion_takes_the_depth_at_which_a_blurred_edge_reaches_its_share():
    slab = np.zeros((40, 3, 3), bool)
    slab[10:30] = True  # 0.7 is 0.52 SD, or 1.8 mm, within an edge
    assert np.flatnonzero(eroded(slab, np.eye(4))[:, 1, 1]).tolist() == list(range(12, 28))


def test_reference_regions_by_name_count_no_tissue_twice():
    names = list(atlas_names(True).values())
    composites = freesurfer_composites([*names, *drawable(names)])
    assert composites["Brain-Stem"] == ("Brain-Stem",)
    assert {"Pons", "Eroded-White-Matter", "Cerebellum-White-Matter"} <= composites.keys()
    assert set(composites["Cerebellum"]) == {name for name in names if "Cerebellum" in name}
    assert sorted(composites["WholeBrain"]) == sorted(n for n in names if "Ventricle" not in n)
    assert drawable([*names, "Pons"]) == ("Eroded-White-Matter",)


def test_a_t1w_of_one_millimetre_is_labelled_in_its_own_place():
    template = load_template()
    affine = from_matvec(np.eye(3), [12, -20, 30]) @ template.affine
    found = segment_t1w(template.t1w, affine, template)
    for index in (10, 12, 51):  # the left thalamus, and both putamens
        ours, true = (
            apply_affine(world, ndimage.center_of_mass(labels == index))
            for labels, world in ((found.labels, found.affine), (template.labels, affine))
        )
        assert np.linalg.norm(ours - true) < 3
