import numpy as np
import pytest

from petsubspace.dataset.images import read_grid
from petsubspace.dataset.labels.label_files import NoLabelsError, find_labels, find_mask
from petsubspace.dataset.labels.label_images import (
    place_labels,
    place_mask,
    read_label_names,
    rigid_pull,
)
from petsubspace.errors import BadInputError, MissingInputError
from petsubspace.settings import TEMPLATE
from reading import find_for
from studies import save

AFFINE = np.diag([40.0, 40, 40, 1])
LABELS = (np.arange(120).reshape(4, 5, 6) % 3).astype(np.int16)
NAMES = "index\tname\n0\tBackground\n1\tone\n2\ttwo\n"


def add_labels(study, name, table=NAMES, voxels=LABELS, affine=AFFINE):
    path = save(study.derived / f"{name}_dseg.nii.gz", voxels, affine)
    if table:
        (study.derived / f"{name}_dseg.tsv").write_text(table)
    return path


def add_t1w(root, name):
    return save(root / f"{name}_T1w.nii.gz", LABELS, AFFINE)


def labels_of(study, *options, **keywords):
    return find_for(find_labels, study, *options, **keywords)


def placed(study, table, voxels=LABELS, affine=AFFINE, to_pet=None):
    pull = rigid_pull(read_grid(study.add_header()), np.eye(4) if to_pet is None else to_pet)
    image = add_labels(study, "seg-a", table, voxels, affine)
    return place_labels(image, study.derived / "seg-a_dseg.tsv", pull, "a")


def test_labels_without_a_label_take_their_datasets_name(study):
    study.add_header()
    add_labels(study, "sub-01/anat/sub-01", table=None)
    (study.derived / "dseg.tsv").write_text(NAMES)
    with pytest.raises(BadInputError, match="in T1w space, but neither"):
        labels_of(study)
    t1w = add_t1w(study.bids, "sub-01/anat/sub-01")
    labels = labels_of(study)
    assert (labels.seg, labels.anchor, labels.regions) == ("derived", t1w, {1: "one", 2: "two"})


def test_petpreps_layout(study):
    scan, stem = "sub-01_ses-pet", "sub-01/ses-mri/anat/sub-01_ses-mri"
    study.add_header(scan)
    add_t1w(study.bids, stem)
    t1w = add_t1w(study.derived, f"{stem}_desc-preproc")
    add_t1w(study.derived, f"{stem}_space-MNI_desc-preproc")
    add_labels(study, stem, table=None)
    add_labels(study, f"{stem}_desc-aseg")
    gtm = add_labels(study, f"{stem}_seg-gtm")
    in_mni = add_labels(study, f"{stem}_space-MNI_seg-atlas")
    labels = labels_of(study, scan=scan)
    assert (labels.image, labels.anchor) == (gtm, t1w)
    assert "another session" in labels.notes[0]
    assert labels_of(study, "--seg", "aseg", scan=scan).seg == "aseg"

    def in_space(space):
        path = study.path(scan, f"desc-preproc_space-{space}_pet.nii.gz", study.derived)
        labels = labels_of(study, scan=scan, series=save(path, LABELS[..., None], AFFINE))
        return labels.image, labels.anchor

    # Another session's T1w space need not be this series' own, so it is registered.
    assert in_space("T1w") == (gtm, t1w)
    assert in_space("MNI") == (in_mni, None)
    own = add_labels(study, "sub-01/ses-pet/anat/sub-01_ses-pet_seg-gtm")
    assert in_space("T1w") == (own, None)

    in_mni.unlink()
    add_labels(study, f"{stem}_space-MNI", table=None)  # PETPrep's tissue classes
    with pytest.raises(NoLabelsError, match="no table of names"):
        in_space("MNI")


def test_a_table_of_names_inherits_unless_it_has_its_own_image(study):
    study.add_header("sub-01_trc-a")
    for tracer in "ab":
        add_labels(study, f"sub-01/pet/sub-01_trc-{tracer}_space-T1w_desc-x", table=None)
    add_t1w(study.bids, "sub-01/anat/sub-01")
    (study.derived / "dseg.tsv").write_text(NAMES)
    assert "trc-a" in labels_of(study, scan="sub-01_trc-a").image.name
    save(study.derived / "dseg.nii.gz", LABELS, AFFINE)
    with pytest.raises(NoLabelsError):
        labels_of(study, scan="sub-01_trc-a")


def test_nothing_is_chosen_silently(study):
    study.add_header()
    for name in ("seg-a", "seg-b"):
        add_labels(study, f"sub-01/anat/sub-01_{name}")
    for run in (1, 2):
        add_t1w(study.bids, f"sub-01/anat/sub-01_run-{run}")
    with pytest.raises(BadInputError, match="Choose with --seg: a, b"):
        labels_of(study)
    with pytest.raises(BadInputError, match=r"--seg c\. It has: a, b"):
        labels_of(study, "--seg", "c")
    with pytest.raises(BadInputError, match=r"run-1_T1w.*run-2_T1w.*bids-filter-file"):
        labels_of(study, "--seg", "a")
    (study.root / "filter.json").write_text('{"t1w": {"run": 2}}')
    chosen = labels_of(study, "--seg", "a", "--bids-filter-file", study.root / "filter.json")
    assert "run-2" in chosen.anchor.name


def test_labels_on_another_tools_petref_are_registered_through_it(study):
    study.add_header()
    add_labels(study, "sub-01/pet/sub-01_seg-a")
    assert labels_of(study).anchor is None
    petref = save(study.path("sub-01", "desc-hmc_petref.nii.gz", study.derived), LABELS, AFFINE)
    assert labels_of(study).anchor == petref


def test_combined_runs_take_the_labels_of_their_first(study):
    for run in (1, 2):
        study.add_header(f"sub-01_run-{run}")
        add_labels(study, f"sub-01/pet/sub-01_run-{run}_seg-a")
    assert "run-1" in labels_of(study).image.name


def test_an_atlas_in_the_template_comes_after_the_subjects_own_labels(study):
    study.add_header()
    stem = f"tpl-{TEMPLATE}/tpl-{TEMPLATE}"
    add_labels(study, f"{stem}_res-02_atlas-mine", affine=np.diag([30.0, 30, 30, 1]))
    fine = add_labels(study, f"{stem}_res-01_atlas-mine", affine=np.diag([20.0, 20, 20, 1]))
    add_labels(study, "space-MNI305_seg-elsewhere")
    labels = labels_of(study)
    assert (labels.image, labels.in_template, labels.anchor) == (fine, True, None)
    own = add_labels(study, "sub-01/pet/sub-01_desc-own")
    assert (labels_of(study).image, labels_of(study).in_template) == (own, False)
    assert labels_of(study, "--seg", "mine").image == fine


def test_a_mask_is_found_like_labels(study):
    pet = study.add_header()
    with pytest.raises(MissingInputError, match="has no desc-brain_mask"):
        find_for(find_mask, study)
    t1w = add_t1w(study.derived, "sub-01/anat/sub-01_desc-preproc")
    for name in ("desc-brain", "desc-ribbon", f"space-{TEMPLATE}_desc-brain"):
        save(t1w.with_name(f"sub-01_{name}_mask.nii.gz"), LABELS, AFFINE)
    mask = find_for(find_mask, study)
    assert (mask.image.name, mask.anchor) == ("sub-01_desc-brain_mask.nii.gz", t1w)
    own = save(study.path("sub-01", "desc-brain_mask.nii.gz", study.derived), LABELS / 2.5, AFFINE)
    assert find_for(find_mask, study).files == [own]
    pull = rigid_pull(read_grid(pet), np.eye(4))
    np.testing.assert_array_equal(place_mask(own, pull), LABELS == 2)


def test_labels_are_placed_in_world_space(study):
    flipped = AFFINE @ np.array([[-1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    labels = np.random.default_rng(0).integers(0, 3, LABELS.shape).astype(np.int16)
    table, shift = "index\tname\n1\tsame\n2\tsame\n9\tnone\n", np.eye(4) + 40 * np.eye(4, k=3)
    voxels, found, _ = placed(study, table, labels[::-1], flipped, shift)
    np.testing.assert_array_equal(voxels[1:], labels[:-1])
    assert not voxels[0].any()
    np.testing.assert_allclose(found.volumes / 40**3, [(labels == 1).sum(), (labels == 2).sum(), 0])
    assert found.names == ("same_1", "same_2", "none")


def test_labels_too_large_for_float32_stay_apart(study):
    large = np.array([0, 2**32 - 2, 2**32 - 1], np.uint32)
    table = f"index\tname\n{large[1]}\ta\n{large[2]}\tb\n"
    voxels, found, _ = placed(study, table, large[LABELS])
    np.testing.assert_array_equal(voxels, large[LABELS])
    assert (found.indices[1], found.names[1]) == (large[2], "b")


def test_a_table_that_counts_from_zero_is_refused(study):
    with pytest.raises(BadInputError, match=r"dseg\.tsv: .*'caudate' to 0.*none to 2"):
        placed(study, "index\tname\n0\tcaudate\n1\tputamen\n")


@pytest.mark.parametrize("background", ["", "0\tUnknown\n", "0\tClear Label\n", "0\tn/a\n"])
def test_labels_may_be_left_without_a_name(study, background):
    _, found, left_out = placed(study, f"index\tname\n{background}1\tputamen\n")
    assert (found.indices, found.names) == ((1,), ("putamen",))
    assert "no name for the labels 2" in left_out


@pytest.mark.parametrize("closing", ['"', ""])
def test_a_stray_quotation_mark_swallows_no_region(tmp_path, closing):
    table = tmp_path / "dseg.tsv"
    table.write_text(f'index\tname\n1\tone\n2\t"two\n3\tthree{closing}\n4\tfour\n')
    with pytest.raises(BadInputError, match="line 3 has a quotation mark"):
        read_label_names(table)
    table.write_text('index\tname\n1\t"a ""b"""\n2\t5" ring\n3\tc"\n')
    assert read_label_names(table) == {1: 'a "b"', 2: '5" ring', 3: 'c"'}


@pytest.mark.parametrize("options", [(), ("--seg", "Schaefer")])
def test_an_atlas_in_another_template_is_refused_for_its_space(study, options):
    study.add_header()
    add_labels(study, "tpl-MNI152NLin6Asym/tpl-MNI152NLin6Asym_res-02_atlas-Schaefer")
    with pytest.raises(NoLabelsError, match=f"space MNI152NLin6Asym.*a version in {TEMPLATE}"):
        labels_of(study, *options)
