"""Options and files reach the stages that need them, as known truth shows."""

from pathlib import Path

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine
from scipy import ndimage

from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.interfaces.partial_volume import CorrectPartialVolume
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.simulate.phantom import simulate_scan
from petsubspace.simulate.study import write_blood, write_pet
from studies import PLASMA, edit_json, edit_tsv, read_json, read_tsv, run_stage, save

TOTAL, WHOLE = "plasma_radioactivity", "whole_blood_radioactivity"


def test_the_dispersion_that_is_given_is_undone(study):
    study.add_curves()
    tubes = study.add_blood()
    edit_tsv(tubes, lambda rows: rows.assign(**{WHOLE: rows[TOTAL]})[rows["time"] >= 180])
    edit_json(tubes.with_suffix(".json"), **{WHOLE: {"Units": "kBq/mL"}})
    time = PLASMA.time[:175]
    true = PLASMA.activity[:175] / (0.2 + 0.8 * np.exp(-time / 1500))
    counts = pd.DataFrame({"time": time, WHOLE: convolve(time, true, [1 / 15])[0] / 15})
    files.write_table(pumped := study.path("sub-01", "recording-autosampler_blood.tsv"), counts)
    files.write_json(pumped.with_suffix(".json"), {WHOLE: {"Units": "kBq/mL"}})
    assert counts[WHOLE].max() < 0.9 * true.max()

    assert study.run(*study.from_curves, "--dispersion", "15s") == 0
    blood = read_tsv(study.result("sub-01", "desc-input_blood.tsv"))
    assert blood["whole_blood"].max() == pytest.approx(true.max(), rel=0.04)


def correct_a_ball(tmp_path, **fields):
    """The stage's outputs for a core of 10 in a shell of 2, blurred by 8 mm."""
    fwhm, affine = 8.0, nb.affines.from_matvec(2 * np.eye(3), [-47] * 3)
    radius = np.linalg.norm(apply_affine(affine, np.stack(np.indices((48,) * 3), -1)), axis=-1)
    labels = np.select([radius < 9, radius < 32], [1, 2]).astype(np.int16)
    blurred = ndimage.gaussian_filter(np.array([0.0, 10, 2])[labels], fwhm / 2.355 / 2)
    table = tmp_path / "sub-01_seg-x_tacs.tsv"
    means = {name: [blurred[labels == n].mean()] for n, name in enumerate(("core", "shell"), 1)}
    files.write_table(table, {"frame_start": [3000], "frame_end": [4200], **means})
    stage = CorrectPartialVolume(
        metadata={"FrameTimesStart": [3000], "FrameDuration": [1200], "ImageDecayCorrected": True}
        | fields,
        series=save(tmp_path / "pet.nii.gz", blurred.astype(np.float32), affine),
        image=save(tmp_path / "dseg.nii.gz", labels, affine),
        regions=table,
        psf=fwhm,
    )
    assert means["core"][0] < 7.5
    return run_stage(stage, tmp_path)


@pytest.mark.parametrize(
    "fields",
    [{"ReconFilterSize": 9}, {"ReconFilterSize": [2, "n/a", 9]}, {"ReconFilterSize": "9 mm"}],
)
def test_a_filter_that_is_wider_than_the_given_resolution_contradicts_it(tmp_path, fields):
    outputs = correct_a_ball(tmp_path, **fields)
    (finding,) = read_json(Path(outputs.manifest))["Findings"]
    assert (finding["kind"], finding["scope"]) == ("withheld", "pvc")
    assert "ReconFilterSize is 9 mm" in finding["sentence"]
    assert not outputs.regions


@pytest.mark.parametrize(
    "fields",
    [
        {"ReconFilterSize": "n/a"},
        {"ReconFilterSize": [8, 2]},
        {"ReconFilterSize": 9, "ReconFilterType": "None"},
    ],
)
def test_the_given_resolution_restores_a_small_regions_activity(tmp_path, fields):
    outputs = correct_a_ball(tmp_path, **fields)
    corrected = read_tsv(outputs.regions).iloc[0]
    assert list(corrected[["core", "shell"]]) == pytest.approx([10, 2], rel=0.04)


def test_the_images_own_blood_gives_ki_its_scale(study):

    scan = simulate_scan(tracer="irreversible", motion="none")
    write_pet(study.bids, ScanName("sub-01"), scan)
    write_blood(study.bids, ScanName("sub-01"), scan.plasma)
    options = ["--calibrate", "image", "--no-metabolites", "--plasma-ratio", "1"]
    quick = ["--hmc-method", "none", "--output-spaces", "petref", "--skip-bids-validation"]
    assert study.run(*options, *quick) == 0
    image, drawn = (
        study.result("sub-01", f"seg-atlasMerged_model-{model}_kinpar.tsv")
        for model in ("subspacePatlak", "Patlak")
    )
    assert read_json(image.with_suffix(".json"))["Calibration"] == "image"
    ratio = (read_tsv(image)["Ki"] / read_tsv(drawn)["Ki"]).median()
    assert ratio == pytest.approx(1, abs=0.25)


def test_a_given_delay_is_the_one_that_the_estimate_is_scored_with(study):
    study.add_curves()
    study.add_blood()
    assert study.run(*study.from_curves, "--blood-delay=-20s") == 0
    for ending in ("desc-blood_agreement.json", "seg-rois_model-MA1_kinpar.json"):
        assert read_json(study.result("sub-01", ending))["BloodDelay"] == -20
