"""Two static scans, of which one has a sound T1w and the other noise under that name."""

import shutil

import nibabel as nb
import numpy as np
import pytest

from petsubspace.dataset.writing.warp_outputs import read_warp
from petsubspace.errors import UsageError
from petsubspace.imaging import rigid
from petsubspace.simulate.phantom import simulate_scan
from studies import Study, read_json, read_tsv, save

POSE = rigid.from_parameters([20, -30, 12, 0.1, -0.05, 0.15], [0, 0, 0])
PVC = ["--pvc", "gtm", "--psf", "6"]
OPTIONS = ["--ref-region", "Pons", "--output-spaces", "petref", "--skip-bids-validation"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("t1w"))
    study.scan = scan = simulate_scan(shape=(48, 57, 45), voxel_size=(4.0,) * 3, noise=0)
    noise = np.random.default_rng(0).random(scan.t1w.shape, np.float32)
    for subject, t1w in (("sub-01", scan.t1w), ("sub-02", noise)):
        study.add_sidecar(subject, FrameTimesStart=[3000], FrameDuration=[1200])
        save(study.path(subject, "pet.nii.gz"), scan.series[..., -4:].mean(-1), scan.affine)
        save(study.bids / f"{subject}/anat/{subject}_T1w.nii.gz", t1w, POSE @ scan.affine)
    assert study.run(*PVC, *OPTIONS) == 0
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


def test_the_correction_is_refused_for_the_pet_alone(study):
    with pytest.raises(UsageError, match="PET alone"):
        study.settings(*PVC, "--anatomy", "pet")


@pytest.mark.parametrize("dropped", [False, True], ids=["deleted", "dropped by DataLad"])
def test_a_lost_t1w_replaces_nothing_unless_that_is_asked_for(done, tmp_path, capsys, dropped):
    study = Study(shutil.copytree(done.root, tmp_path / "copy"))
    options = [*OPTIONS, "--participant-label", "01"]
    (t1w := study.bids / "sub-01/anat/sub-01_T1w.nii.gz").unlink()
    if dropped:
        t1w.symlink_to("annexed")
    assert study.run(*PVC, *options) == 0
    said = capsys.readouterr().err
    assert "1 already finished" in said
    assert dropped or t1w.name in said

    assert study.run(*options, "--suv-window", "50min", "60min") == 0
    assert suvr(study, "sub-01")[1]["Choices"]["Anatomy"] == "T1w"
    assert study.run(*options, "--hmc-method", "none") == 66
    assert t1w.name in capsys.readouterr().err
    assert study.run(*options, "--anatomy", "pet") == 0
    assert "Choices" not in suvr(study, "sub-01")[1]
