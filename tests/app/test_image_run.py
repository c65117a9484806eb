"""One simulated scan with labels and blood, from raw images to both reports."""

import re
import shutil
from pathlib import Path

import nibabel as nb
import numpy as np
import pytest
from nitransforms.io.itk import ITKLinearTransform, ITKLinearTransformArray
from scipy import ndimage

from petsubspace.dataset.labels.atlas import TEMPLATE_GRID
from petsubspace.dataset.validator import run_validator
from petsubspace.imaging import rigid
from petsubspace.simulate import study as simulated
from studies import Study, contents, read_json, read_tsv, save, small_scan

T1W_POSE = nb.affines.from_matvec(nb.eulerangles.euler2mat(0.1, -0.05, 0.15), [20, -30, 12])


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    study, scan = Study(tmp_path_factory.mktemp("image")), small_scan()
    study.add_image()
    study.add_blood(plasma=scan.plasma)
    simulated.write_anatomy(study.bids, study.derived, "sub-01", scan, T1W_POSE)
    study.before = contents(study.bids)
    options = ["-d", study.derived, "--ref-region", "cerebellum", "--calibrate", "dose"]
    (study.bids / "participants.tsv").write_text("participant_id\tweight\nsub-01\t70\n")
    assert study.run(*options) == 0
    assert study.run(level="group") == 0
    return study


def transforms(study):
    path = study.result("sub-01", "from-orig_to-petref_mode-image_xfm.txt")
    return ITKLinearTransformArray.from_filename(path).to_ras()


def image(study, name):
    return nb.load(study.result("sub-01", f"{name}.nii.gz"))


def test_the_input_is_untouched_and_the_output_is_valid(done, tmp_path):
    after = contents(done.bids)
    del after["participants.tsv"]
    assert after == done.before
    assert [f for f in run_validator(done.out, tmp_path) if f["severity"] == "error"] == []
    assert "TOO_FEW_AUTHORS" in (done.out / "sub-01.html").read_text()


def test_every_file_has_a_sidecar_whose_sources_exist(done):
    links = read_json(done.out / "dataset_description.json")["DatasetLinks"]
    data = [path for path in done.out.glob("sub-01/pet/*") if path.suffix != ".json"]
    assert len(data) > 25
    for path in data:
        sources = read_json(path.with_name(path.name.split(".")[0] + ".json"))["Sources"]
        assert "bids:raw:sub-01/pet/sub-01_pet.nii.gz" in sources
        for _, dataset, name in (source.split(":") for source in sources):
            assert (done.root / links[dataset].rpartition("/")[2] / name).exists()
        if path.suffix == ".gz" and not re.search("_xfm|_space-T1w", path.name):
            grid = TEMPLATE_GRID if "_space-" in path.name else small_scan()
            assert nb.load(path).get_data_dtype() == np.float32
            np.testing.assert_allclose(nb.load(path).affine, grid.affine)


def test_transforms_take_petref_to_each_raw_frame(done):
    scan = small_scan()
    assert scan.registration_errors(transforms(done))[2:].mean() < 0.7
    to_raw = np.linalg.inv(scan.affine) @ transforms(done)[-3] @ scan.affine
    moved = ndimage.affine_transform(scan.series[..., -3], to_raw, mode="mirror")
    corrected = image(done, "desc-hmc_pet").get_fdata()[..., -3]
    np.testing.assert_allclose(corrected[scan.labels > 0], moved[scan.labels > 0], atol=0.3)
    confounds = read_tsv(done.result("sub-01", "desc-confounds_timeseries.tsv"))
    assert list(confounds["hmc_status"].iloc[[0, -1]]) == ["borrowed", "estimated"]


def test_the_t1w_transform_takes_the_t1w_to_petref(done):
    scan = small_scan()
    path = done.result("sub-01", "from-petref_to-T1w_mode-image_xfm.txt")
    head = rigid.move(scan.affine, np.argwhere(scan.labels > 0))
    found = rigid.move(ITKLinearTransform.from_filename(path).to_ras() @ T1W_POSE, head)
    expected = rigid.move(np.linalg.inv(transforms(done)[-3]) @ scan.poses[-3], head)
    assert np.linalg.norm(found - expected, axis=1).mean() < 2  # a third of a voxel


def test_regional_values_are_near_the_truth(done):
    def table(model):
        path = done.result("sub-01", f"seg-regions_model-{model}_kinpar.tsv")
        return read_tsv(path, index_col="name")

    truth = np.array(list(small_scan().region_v_t.values()))
    ratio = truth / small_scan().region_v_t["cerebellum"]
    for found, expected in (
        (table("MA1")["VT"], truth),
        (table("Logan")["VT"], truth),
        (table("subspace")["DVR"], ratio),
        (table("subspace")["BPND"] + 1, ratio),
        (table("MRTM2")["BPND"] + 1, ratio),
    ):
        assert np.median(np.abs(found / expected - 1)) < 0.08


def test_maps_and_tables_share_their_scales(done):
    assert np.nanmean(image(done, "model-subspace_meas-VTrel_mimap").get_fdata()) == pytest.approx(
        1
    )
    row = small_scan().label_names.index("white")  # which lies wholly within the mask
    white = image(done, "seg-regions_desc-resampled_dseg").get_fdata() == row + 1
    for model, measure in (
        *(("subspace", measure) for measure in ("VTrel", "DVR", "VTdose")),
        ("MA1", "VT"),
    ):
        voxels = image(done, f"model-{model}_meas-{measure}_mimap").get_fdata()
        table = read_tsv(done.result("sub-01", f"seg-regions_model-{model}_kinpar.tsv"))
        assert np.nanmean(voxels[white]) == pytest.approx(table[measure][row], rel=0.03)


def test_the_integral_has_unit_length_and_its_bound_holds(done):
    table = read_tsv(done.result("sub-01", "model-subspace_inputintegral.tsv"))
    assert np.linalg.norm(table["integral"]) == pytest.approx(1)
    assert (table["integral_low"] <= table["integral_high"]).all()
    bound = read_json(done.result("sub-01", "model-subspace_inputintegral.json"))["ErrorBound"]
    assert read_json(done.result("sub-01", "desc-blood_agreement.json"))["PM"] <= bound < 0.5


def test_curve_tables_meet_petfits_needs(done):
    curves = done.result("sub-01", "seg-regions_tacs.tsv")
    morph = read_tsv(done.result("sub-01", "seg-regions_morph.tsv"))
    assert list(morph) == ["index", "name", "volume-mm3", "coverage"]
    assert list(read_tsv(curves)) == ["frame_start", "frame_end", *morph["name"]]
    assert morph["volume-mm3"].sum() == pytest.approx((small_scan().labels > 0).sum() * 6**3)
    assert read_json(curves.with_suffix(".json"))["radioactivity"]["Units"] == "kBq/mL"


def test_reports_only_rebuilds_both_pages(done):
    before = contents(done.out)
    for page in done.out.glob("*.html"):
        assert page.stat().st_size < 5e6
        page.unlink()
    assert done.run("--reports-only") == done.run("--reports-only", level="group") == 0
    assert contents(done.out) == before


def test_template_space_series_give_group_maps(done, tmp_path):
    study = Study(tmp_path)
    series = image(done, "desc-hmc_pet")
    for index, scan in enumerate(("sub-01", "sub-02")):
        shutil.copy(done.path("sub-01", "pet.json"), study.path(scan, "pet.json"))
        voxels = np.roll(np.nan_to_num(series.get_fdata(dtype=np.float32)), index, 0)
        name = "space-MNI152NLin6Asym_desc-preproc_pet.nii.gz"
        save(study.path(scan, name, study.derived), voxels, series.affine)
    assert study.run("--source", "preproc", "-d", study.derived, "--skip-bids-validation") == 0
    assert study.run(level="group") == 0
    paths = study.out.glob("sub-*/pet/*space-MNI152NLin6Asym_*meas-VTrel_mimap.nii.gz")
    maps = np.ma.masked_invalid([nb.load(path).get_fdata() for path in paths])
    both = maps.count(0) == 2
    for name, expected in (
        ("mean", maps.mean(0)),
        ("sd", maps.std(0, ddof=1)),
        ("count", 2 * both),
    ):
        (path,) = study.out.glob(f"group/maps/*VTrel_{name}.nii.gz")
        np.testing.assert_allclose(nb.load(path).get_fdata()[both], expected[both], atol=1e-6)


def test_labels_that_cannot_be_registered_cost_only_the_regions(study):
    study.add_image()
    simulated.write_anatomy(study.bids, study.derived, "sub-01", small_scan(), np.eye(4))
    noise = np.random.default_rng(0).random(small_scan().labels.shape, np.float32)
    save(study.bids / "sub-01/anat/sub-01_T1w.nii.gz", noise, small_scan().affine)
    assert study.run("-d", study.derived, "--hmc-method", "none", "--skip-bids-validation") == 0
    assert not list(study.out.rglob("*_kinpar.tsv"))
    assert "No regional results" in (study.out / "sub-01.html").read_text()


def test_the_published_methods_run_with_a_reference_region(study):
    study.add_image()
    name = study.path("sub-01", "seg-a_dseg.nii.gz", study.derived)
    save(name, small_scan().labels.astype(np.int16), small_scan().affine)
    index = small_scan().label_names.index("cerebellum") + 1
    name.with_name("sub-01_seg-a_dseg.tsv").write_text(f"index\tname\n1\tcortex\n{index}\tref\n")
    methods = ["--hmc-method", "basis-pursuit", "--estimator", "published", "--t-star", "30min"]
    assert study.run(*methods, "-d", study.derived, "--ref-region", "ref") == 0
    assert small_scan().registration_errors(transforms(study))[2:].mean() < 2
    sidecar = read_json(study.result("sub-01", "model-subspace_inputintegral.json"))
    assert sidecar["Estimator"] == "published"
    starts = read_json(study.path("sub-01", "pet.json"))["FrameTimesStart"]
    fitted = read_json(study.result("sub-01", "seg-a_model-refLogan_kinpar.json"))
    assert fitted["TStar"] == min(start for start in starts if start >= 1800)
    sources = read_json(study.result("sub-01", "desc-hmc_pet.json"))["Sources"]
    assert any(source.endswith("dseg.nii.gz") for source in sources)


def test_every_output_and_column_is_in_the_manual(done):
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "outputs.md").read_text() + (docs / "group.md").read_text()
    words = set(re.findall(r"`([^`\n]+)`", manual))
    patterns = [re.sub("<[a-z]+>", "[A-Za-z0-9]+", word) for word in words if "." in word]
    patterns = [pattern for pattern in patterns if "[_" not in pattern and " " not in pattern]
    for path in [*done.out.glob("sub-01/pet/*"), *done.out.glob("group/*.tsv")]:
        name = path.name.removeprefix("sub-01_")
        assert path.suffix == ".json" or any(re.fullmatch(known, name) for known in patterns), name
        if name.endswith(".tsv") and name != path.name and not re.search("tacs|curves", name):
            columns = (
                re.sub(r"\d+$", "<n>", name) if "error" in name else name for name in read_tsv(path)
            )
            assert {column.partition("-se")[0] for column in columns} <= words
