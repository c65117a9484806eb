import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from petsubspace.anatomy.composites import drawable, freesurfer_composites
from petsubspace.anatomy.labelling import eroded, pons
from petsubspace.anatomy.t1w.classification import WHITES, classify
from petsubspace.anatomy.t1w.segmentation import Segmentation, nucleus_faults, segment_t1w
from petsubspace.anatomy.template import Tissue, Tissues, tissue_of, tissues_of
from petsubspace.anatomy.warp import IDENTITY
from petsubspace.dataset.labels.atlas import atlas_names, load_template
from petsubspace.errors import NoResultError

TEMPLATE = load_template()
TISSUES = tissues_of(TEMPLATE)
TRUTH = TISSUES.fractions.argmax(-1)
GREYS = [t for t in range(Tissue.VENTRICLE) if t not in WHITES]


def image(grey, white, fluid=False, lesion=False):
    levels = np.select([np.isin(TRUTH, GREYS), TRUTH < Tissue.VENTRICLE], [grey, white], 20.0)
    levels = np.select([fluid & (TRUTH >= 0), lesion & (TRUTH >= 0)], [20, grey], levels)
    gain = np.exp(np.linspace(-0.4, 0.4, len(TRUTH)))[:, None, None]
    return (levels * gain + np.random.default_rng(0).normal(0, 3, TRUTH.shape)).astype("f4")


def dice(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def test_fluid_is_no_nucleus_and_a_lesion_no_cortex_despite_a_bias_field():
    fluid = TISSUES.labels == 11  # a ventricle has taken the left caudate's place
    lesion = ndimage.binary_erosion(TRUTH == Tissue.WHITE, iterations=4)
    kinds, _ = classify(image(60, 95, fluid, lesion), Tissues.affine, IDENTITY, TEMPLATE)
    for members in ([Tissue.CORTEX], WHITES, [Tissue.PUTAMEN]):
        assert dice(np.isin(kinds, members), np.isin(TRUTH, members)) > 0.85
    assert (kinds[fluid] >= Tissue.VENTRICLE).mean() > 0.99
    assert lesion.sum() > 500
    assert (kinds[lesion] == Tissue.WHITE).mean() > 0.99


def test_a_nucleus_ends_where_the_image_shows_it_and_not_where_the_atlas_does():
    thalamus = TRUTH == Tissue.THALAMUS
    beside_white = ndimage.binary_dilation(np.isin(TRUTH, WHITES))
    t1w = image(60, 95)
    t1w[thalamus & beside_white] *= 95 / 60
    kinds, _ = classify(t1w, Tissues.affine, IDENTITY, TEMPLATE)
    assert (kinds[thalamus & beside_white] == Tissue.THALAMUS).mean() < 0.25
    assert (kinds[thalamus & ~beside_white] == Tissue.THALAMUS).mean() > 0.85


def test_a_pet_voxel_gets_the_region_that_fills_most_of_it():
    labels = np.full((9, 3, 3), 2, np.int16)
    labels[1], labels[3:] = 11, 10  # a sliver through the first voxel's centre
    affine = from_matvec(3 * np.eye(3), [6, 1, 1])
    found = Segmentation(labels, np.eye(4), None, {})
    on_pet = found.labels_on(from_matvec(np.eye(3), [5, 0, 0]), (4, 1, 1), affine)
    assert on_pet.ravel().tolist() == [2, 10, 10, 0]


def test_another_contrast_is_refused():
    with pytest.raises(NoResultError, match="not clearly brighter"):
        classify(image(95, 60), Tissues.affine, IDENTITY, TEMPLATE)


def test_a_nucleus_in_fluid_or_of_an_impossible_volume_is_named():
    atlas = TISSUES.labels
    assert nucleus_faults(atlas, Tissues.affine, IDENTITY, TISSUES) == {}
    labels = np.where(atlas == 11, 4, atlas)
    labels[ndimage.binary_dilation(atlas == 54, iterations=2)] = 54
    labels[(atlas == 13) & ~ndimage.binary_erosion(atlas == 13, iterations=2)] = 2
    faults = nucleus_faults(labels, Tissues.affine, IDENTITY, TISSUES)
    assert faults.keys() == {11, 13, 54}
    assert "in fluid" in faults[11]


def test_the_pons_is_the_belly_of_the_stem_and_knows_what_was_seen_of_it():
    stem, seen = TISSUES.labels == 16, np.ones(Tissues.shape, bool)
    found, coverage = pons(stem, seen, Tissues.affine, IDENTITY, load_template())
    centre = Tissues.affine @ [*ndimage.center_of_mass(found), 1]
    np.testing.assert_allclose(centre[:3], [0, -29, -34], atol=3)
    assert (found.sum() * 8, coverage) == (pytest.approx(20_000, rel=0.2), 1)
    seen[..., : round(ndimage.center_of_mass(found)[2])] = False
    assert pons(stem, seen, Tissues.affine, IDENTITY, load_template())[1] == pytest.approx(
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


def test_the_nuclei_follow_ventricles_that_have_widened():
    """The template is pushed apart from its midline, and stored in 2 mm voxels in another place."""
    x, y, z = np.indices(TEMPLATE.t1w.shape, np.float32, sparse=True)
    across, along, up = x - 96, y - 125, z - 95
    push = 7 * np.tanh(across / 7) * np.exp(-(across**2 + along**2 / 2 + up**2) / 35**2)
    source = np.broadcast_arrays(x - push, y, z)
    source = np.array([axis[::2, ::2, ::2] for axis in source])
    t1w, truth = (
        ndimage.map_coordinates(v, source, order=0) for v in (TEMPLATE.t1w, TEMPLATE.labels)
    )
    affine = from_matvec(np.eye(3), [12, -20, 30]) @ TEMPLATE.affine @ np.diag([2, 2, 2, 1])
    found = segment_t1w(t1w, affine, TEMPLATE)
    ours = tissue_of(IDENTITY.resampler(found.affine, truth.shape, affine).labels(found.labels))
    unmoved, truth = tissue_of(TEMPLATE.labels[::2, ::2, ::2]), tissue_of(truth)
    assert dice(unmoved == Tissue.CAUDATE, truth == Tissue.CAUDATE) < 0.5
    for kind in (Tissue.CAUDATE, Tissue.PUTAMEN, Tissue.THALAMUS):
        assert dice(ours == kind, truth == kind) > 0.7
    assert not found.faults
    points = apply_affine(affine, np.argwhere(truth < Tissue.VENTRICLE)).T
    there, back = found.registration.pet_to_template, found.registration.template_to_pet
    assert np.linalg.norm(there.map(back.map(points)) - points, axis=0).mean() < 0.5
