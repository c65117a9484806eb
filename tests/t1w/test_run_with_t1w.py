"""Two subjects whose first T1w is noise. The one with two scans also has a sound T1w."""

import re
import shutil

import nibabel as nb
import numpy as np
import pytest

from petsubspace.dataset.writing.input_state import changes
from petsubspace.dataset.writing.warp_outputs import read_warp
from petsubspace.errors import UsageError
from petsubspace.imaging import rigid
from petsubspace.interfaces import t1w as t1w_stage
from petsubspace.simulate.phantom import simulate_scan
from petsubspace.workflows.plan import make_plan
from studies import Study, read_json, read_tsv, save

POSE = rigid.from_parameters([20, -30, 12, 0.1, -0.05, 0.15], [0, 0, 0])
PVC = ["--pvc", "gtm", "--psf", "6"]
OPTIONS = ["--ref-region", "Pons", "--output-spaces", "petref", "--skip-bids-validation"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("t1w"))
    study.scan = scan = simulate_scan(shape=(48, 57, 45), voxel_size=(4.0,) * 3, noise=0)
    noise = np.random.default_rng(0).random(scan.t1w.shape, np.float32)
    for name in ("sub-01", "sub-01_rec-b", "sub-02"):
        study.add_sidecar(name, FrameTimesStart=[3000], FrameDuration=[1200])
        save(study.path(name, "pet.nii.gz"), scan.series[..., -4:].mean(-1), scan.affine)
    for name, t1w in (("sub-01_acq-a", noise), ("sub-01_acq-b", scan.t1w), ("sub-02", noise)):
        save(study.bids / f"{name[:6]}/anat/{name}_T1w.nii.gz", t1w, POSE @ scan.affine)
    segment = t1w_stage.segment_t1w

    def counting(*arguments):
        found = segment(*arguments)
        with (study.root / "segmented.txt").open("a") as tally:  # the workers are other processes
            tally.write("once\n")
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(t1w_stage, "segment_t1w", counting)
        assert study.run(*PVC, *OPTIONS, "--work-dir", str(study.root / "kept")) == 0
    return study


def suvr(study, scan, pvc=""):
    path = study.result(scan, f"{pvc}seg-atlasMerged_model-SUVR_kinpar.tsv")
    return read_tsv(path, index_col="name")["SUVR"], read_json(path.with_suffix(".json"))


def test_the_mask_and_the_warps_lie_on_the_pet(done):
    mask = nb.load(done.result("sub-01", "desc-brain_mask.nii.gz")).get_fdata() > 0
    assert mask[done.scan.labels > 0].mean() > 0.95
    template = "MNI152NLin2009cAsym"
    back, forth, alone = (
        read_warp(done.result(scan, f"from-{one}_to-{other}_mode-image_xfm.nii.gz"))
        for scan, one, other in (
            ("sub-01", template, "petref"),
            ("sub-01", "petref", template),
            ("sub-02", template, "petref"),
        )
    )
    points = rigid.move(done.scan.affine, np.argwhere(done.scan.labels > 0)).T
    assert np.linalg.norm(forth.map(back.map(points)) - points, axis=0).mean() < 0.5
    assert np.linalg.norm(back.map(points) - alone.map(points), axis=0).mean() < 3


def test_corrected_results_stand_beside_the_others_with_more_contrast(done):
    (plain, sidecar), (corrected, own) = suvr(done, "sub-01"), suvr(done, "sub-01", "pvc-gtm_")
    assert sidecar["Choices"]["Anatomy"] == "T1w"
    assert own["Choices"] == sidecar["Choices"] | {
        "PartialVolumeCorrection": "gtm",
        "PointSpreadFWHM": 6,
    }
    assert [own[key] for key in ("PVCMethod", "FWHM_x", "FWHM_y", "FWHM_z")] == ["GTM", 6, 6, 6]
    assert sidecar.keys().isdisjoint({"PVCMethod", "FWHM_x"})
    assert plain["Pons"] == corrected["Pons"] == pytest.approx(1)
    assert corrected["Putamen"] > 1.1 * plain["Putamen"]


def test_a_t1w_that_fails_leaves_the_pet_alone_and_no_correction(done):
    values, sidecar = suvr(done, "sub-02")
    assert "Anatomy" not in sidecar.get("Choices", {})
    assert values[["WholeBrain", "Cerebellum", "Eroded-White-Matter"]].notna().all()
    assert not list(done.out.glob("sub-02/pet/*pvc-*"))
    page = (done.out / "sub-02.html").read_text()
    assert "so the PET alone gives it" in page
    assert "No partial volume correction" in page


def test_the_next_t1w_is_tried_and_named_and_segmented_once(done):
    page = (done.out / "sub-01.html").read_text()
    assert "sub-01_acq-a_T1w.nii.gz was passed over" in page
    assert "The anatomy is from sub-01_acq-b_T1w.nii.gz" in page
    (first, sidecar), (second, _) = suvr(done, "sub-01"), suvr(done, "sub-01_rec-b")
    assert first.equals(second)
    assert (done.root / "segmented.txt").read_text() == "once\n"
    assert not list(done.root.glob("kept/petsubspace_wf/*"))
    sidecar = read_json(done.result("sub-01", "from-petref_to-T1w_mode-image_xfm.json"))
    assert [uri[-16:] for uri in sidecar["Sources"] if "T1w" in uri] == ["acq-b_T1w.nii.gz"]


def test_a_t1w_that_was_asked_for_and_fails_is_refused(done, tmp_path, capsys):
    study = Study(shutil.copytree(done.root, tmp_path / "copy"))
    assert study.run(*OPTIONS, "--anatomy", "t1w", "--participant-label", "02") == 65
    assert "sub-02_T1w.nii.gz: cannot give the anatomy" in capsys.readouterr().err


def test_another_order_makes_a_scan_stale_and_a_t1w_that_was_not_used_may_go(done, tmp_path):
    study = Study(shutil.copytree(done.root, tmp_path / "copy"))
    settings = study.settings(*PVC, *OPTIONS, "--participant-label", "01")
    scans = {name: [path] for name, path in study.discover().scans.items() if name.stem == "sub-01"}
    assert make_plan(scans, settings).finished
    unused = study.bids / "sub-01/anat/sub-01_acq-a_T1w.nii.gz"
    unused.with_name("sub-01_acq-a_T1w.json").write_text('{"ContrastBolusIngredient": "IODINE"}')
    (job,) = make_plan(scans, settings).pending
    assert changes(job.earlier, job.header) == ["the choice of T1w"]
    unused.unlink()
    assert make_plan(scans, settings).pending


def test_the_correction_is_refused_for_the_pet_alone(study):
    with pytest.raises(UsageError, match="PET alone"):
        study.settings(*PVC, "--anatomy", "pet")


@pytest.mark.parametrize("dropped", [False, True], ids=["deleted", "dropped by DataLad"])
def test_a_lost_t1w_replaces_nothing_unless_that_is_asked_for(done, tmp_path, capsys, dropped):
    study = Study(shutil.copytree(done.root, tmp_path / "copy"))
    options = [*OPTIONS, "--participant-label", "01"]
    (t1w := study.bids / "sub-01/anat/sub-01_acq-b_T1w.nii.gz").unlink()
    if dropped:
        t1w.symlink_to("annexed")
    assert study.run(*PVC, *options) == 0
    said = capsys.readouterr().err
    assert "2 already finished" in said
    assert dropped or t1w.name in said

    assert study.run(*options, "--suv-window", "50min", "60min") == 0
    assert suvr(study, "sub-01")[1]["Choices"]["Anatomy"] == "T1w"
    assert study.run(*options, "--hmc-method", "none") == 66
    assert re.search(f"{t1w.name}.*--anatomy pet", capsys.readouterr().err)
    assert study.run(*options, "--anatomy", "pet") == 0
    assert "Choices" not in suvr(study, "sub-01")[1]
