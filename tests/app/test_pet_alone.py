"""A dynamic and a static scan with no MRI, labels or blood, and what later runs keep of them."""

import shutil

import nibabel as nb
import numpy as np
import pytest

from petsubspace.imaging import rigid
from petsubspace.simulate import study as simulated
from studies import Study, contents, edit_json, read_json, read_tsv, save, small_scan

QUICK = ["--skip-bids-validation"]
DYNAMIC = [*QUICK, "--participant-label", "01"]
REFERENCE = ["--ref-region", "Cerebellum-Cortex"]
LATE = slice(-4, None)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    study, scan = Study(tmp_path_factory.mktemp("alone")), small_scan()
    study.add_image()
    start, end = scan.timing.start[LATE][0], scan.timing.end[-1]
    study.add_sidecar("sub-02", FrameTimesStart=[start], FrameDuration=[end - start])
    save(study.path("sub-02", "pet.nii.gz"), scan.series[..., LATE].mean(-1), scan.affine)
    (study.bids / "participants.tsv").write_text("participant_id\tweight\nsub-02\t80\n")
    assert study.run(*QUICK, *REFERENCE) == 0
    return study


@pytest.fixture
def again(done, tmp_path):
    """A copy of the finished study. It has no work folder."""
    shutil.copytree(done.root, tmp_path, dirs_exist_ok=True)
    return Study(tmp_path)


def table(study, scan, model, seg="atlasMerged"):
    return read_tsv(study.result(scan, f"seg-{seg}_model-{model}_kinpar.tsv"), index_col="name")


def stamps(study):
    patterns = ("hmc", "xfm", "confounds", "desc-brain_mask", "resampled_dseg")
    found = [path for pattern in patterns for path in study.out.glob(f"sub-01/pet/*{pattern}*")]
    assert found
    return {path: path.stat().st_mtime_ns for path in found}


def test_the_atlas_gives_regional_values_near_the_truth(done):
    scan, found = small_scan(), table(done, "sub-01", "subspace")["DVR"]
    # What the scanner's blur leaves of the true values is all that a region can show.
    for ours, true in (("Thalamus", "thalamus"), ("Neocortex", "cortex")):
        means = [
            scan.v_t[scan.labels == scan.label_names.index(name) + 1].mean()
            for name in (true, "cerebellum")
        ]
        assert found[ours] == pytest.approx(means[0] / means[1], rel=0.1)
    assert len(table(done, "sub-01", "subspace", "atlas")) > 80
    assert table(done, "sub-01", "subspace")["VTrel"]["WholeBrain"] == 1


def test_template_space_maps_show_the_same_tissue_at_its_true_place(done):
    scan = small_scan()
    own, standard = (
        nb.load(done.result("sub-01", f"{space}model-subspace_meas-VTrel_mimap.nii.gz"))
        for space in ("", "space-MNI152NLin2009cAsym_")
    )
    assert standard.header.get_zooms() == (2, 2, 2)
    voxels = np.argwhere(scan.labels > 0)
    there = scan.to_template(rigid.move(scan.affine, voxels))
    there = np.rint(rigid.move(np.linalg.inv(standard.affine), there)).astype(int)
    pairs = np.array([own.get_fdata()[*voxels.T], standard.get_fdata()[*there.T]])
    assert np.corrcoef(pairs[:, np.isfinite(pairs).all(0)])[0, 1] > 0.7


def test_a_static_scan_gets_suv_and_suvr_and_nothing_kinetic(done):
    kinds = {path.name.split("model-")[1][:4] for path in done.out.glob("sub-02/pet/*model-*nii*")}
    assert kinds == {"SUV_", "SUVR"}
    activity = read_tsv(done.result("sub-02", "seg-atlasMerged_tacs.tsv")).iloc[0]
    suv, ratio = table(done, "sub-02", "SUV")["SUV"], table(done, "sub-02", "SUVR")["SUVR"]
    np.testing.assert_allclose(suv, activity[suv.index] / (400 / 80), rtol=1e-6)
    np.testing.assert_allclose(ratio, suv / suv["Cerebellum-Cortex"], rtol=1e-4)


def test_a_page_promises_standard_errors_only_where_it_has_them(done):
    dynamic, static = ((done.out / f"sub-0{number}.html").read_text() for number in (1, 2))
    assert "followed by its standard error" in dynamic
    assert "gives no standard errors" in static


def test_kinetic_options_leave_motion_and_anatomy_alone_though_the_image_was_dropped(again):
    before = stamps(again)
    image = again.path("sub-01", "pet.nii.gz")
    image.unlink()
    image.symlink_to("dropped")
    edit_json(again.path("sub-01", "pet.json"), InstitutionName="A later addition")
    (again.root / "own.tsv").write_text("name\tmember\ndeep\tLeft-Putamen\ndeep\tRight-Caudate\n")
    options = ["--regions", again.root / "own.tsv", "--output-spaces", "petref"]
    assert again.run(*DYNAMIC, *options, "--ref-region", "deep", "--t-end", "80min") == 0
    assert stamps(again) == before
    assert table(again, "sub-01", "subspace")["DVR"]["deep"] == 1
    assert not list(again.out.glob("sub-01/pet/*space-*_mimap.*"))


def test_what_cannot_be_redone_is_kept(again):
    before = contents(again.out / "sub-01/pet")
    simulated.write_anatomy(again.bids, again.derived, "sub-01", small_scan(), np.eye(4))
    (names,) = again.derived.rglob("*_dseg.tsv")
    names.write_text("colour\nred\n")
    assert again.run(*DYNAMIC, "-d", again.derived) == 65
    assert contents(again.out / "sub-01/pet") == before

    image = again.path("sub-01", "pet.nii.gz")
    image.unlink()
    image.symlink_to("dropped")
    edit_json(again.path("sub-01", "pet.json"), ImageDecayCorrected=False)
    assert again.run(*DYNAMIC, *REFERENCE) == 66
    assert contents(again.out / "sub-01/pet") == before
    assert read_json(again.out / "sub-01/log/sub-01_record.json")["Status"] == "stale"


def test_a_rerun_from_the_output_folder_gives_the_first_runs_files(again):
    before = contents(again.out / "sub-01/pet")
    again.result("sub-01", "model-subspace_inputintegral.tsv").unlink()
    assert again.run(*DYNAMIC, *REFERENCE) == 0
    assert contents(again.out / "sub-01/pet") == before


@pytest.mark.parametrize("usable", [True, False])
def test_a_mask_of_ones_own_bounds_the_maps_and_a_bad_one_spares_the_tables(again, usable):
    scan = small_scan()
    mask = (scan.labels > 0) & (np.arange(len(scan.labels)) < 20)[:, None, None] & usable
    path = again.path("sub-01", "desc-brain_mask.nii.gz", again.derived)
    save(path, mask.astype(np.uint8), scan.affine)
    options = ["-d", again.derived, "--brain-mask", "derivatives", "--output-spaces", "petref"]
    expected = table(again, "sub-01", "MRTM2")
    assert again.run(*DYNAMIC, *REFERENCE, *options) == 0
    np.testing.assert_allclose(table(again, "sub-01", "MRTM2")["BPND"], expected["BPND"], atol=0.02)
    found = again.result("sub-01", "model-subspace_meas-VTrel_mimap.nii.gz")
    assert found.exists() == usable
    if usable:
        mapped = np.isfinite(nb.load(found).get_fdata())
        assert not mapped[~mask].any()
        assert mapped[mask].mean() > 0.95


def test_zeros_below_the_view_count_as_unseen_and_too_little_reference_gives_no_ratio(done, study):
    scan, image = small_scan(), nb.load(done.path("sub-02", "pet.nii.gz")).get_fdata()
    slices = np.nonzero(scan.labels == scan.label_names.index("cerebellum") + 1)[2]
    for name, percent in (("sub-01", 8), ("sub-02", 65)):
        study.add_sidecar(name, FrameTimesStart=[3000], FrameDuration=[1200])
        in_view = np.arange(image.shape[2]) >= np.percentile(slices, percent)
        save(study.path(name, "pet.nii.gz"), image * in_view, scan.affine)
        study.run(*QUICK, *REFERENCE, "--participant-label", name, "--output-spaces", "petref")
        morph = read_tsv(study.result(name, "seg-atlasMerged_morph.tsv"), index_col="name")
        seen = in_view[slices].mean()
        assert morph["coverage"]["Cerebellum-Cortex"] == pytest.approx(seen, abs=0.15)
        assert morph["coverage"]["Parietal"] == 1
    whole, cut = table(done, "sub-02", "SUVR"), table(study, "sub-01", "SUVR")
    assert cut["SUVR"]["Neocortex"] == pytest.approx(whole["SUVR"]["Neocortex"], rel=0.04)
    assert not list(study.out.glob("sub-02/pet/*SUVR*"))
    assert "saw under 75%" in (study.out / "sub-02.html").read_text()


def test_the_output_folder_describes_the_atlas_and_holds_its_licence(done):
    description = read_json(done.out / "atlas-DesikanKilliany_description.json")
    assert "modified" in description["AtlasName"]
    assert "NOTICE" in description["License"]
    assert "FreeSurfer Software License Agreement" in (done.out / "NOTICE").read_text()
