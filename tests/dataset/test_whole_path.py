"""Unusual layouts of curves and blood give the plain layout's numbers through the whole app."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from petsubspace import load_scan
from petsubspace.dataset import files
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.starting_data import find_source
from petsubspace.interfaces.curves import ExtractCurves
from petsubspace.interfaces.frames import ChooseFrames
from petsubspace.interfaces.models import FitModels
from petsubspace.settings import Analysis
from studies import TIMING, TISSUES, Study, edit_tsv, read_json, read_tsv, run_stage, save

TIMES = ["frame_start", "frame_end"]
RESTART = TIMING.start[20]
DECAYED = 0.5 ** (RESTART / TIMING.half_life)


def volumes(study, scan):
    return read_tsv(study.result(scan, "seg-rois_model-MA1_kinpar.tsv"))["VT"]


def add_runs(study, subject, layout):
    """A scan whose second run has its own clock and decay reference."""
    table = study.add_curves(subject)
    study.path(subject, "pet.json").unlink()
    study.add_blood(f"{subject}_run-1")
    study.add_sidecar(f"{subject}_run-1", TIMING[:20])
    own_clock = {"FrameTimesStart": TIMING.start[20:] - RESTART, "InjectionStart": -RESTART}
    study.add_sidecar(f"{subject}_run-2", TIMING[20:], TimeZero=None, **own_clock)
    rows = read_tsv(table)
    if layout != "rescaled":
        rows.loc[20:, list(TISSUES)] *= DECAYED
        files.write_table(table, rows)
    if layout == "apart":
        table.unlink()
        rows.loc[20:, TIMES] -= RESTART
        for run, part in enumerate((rows[:20], rows[20:]), 1):
            path = study.path(f"{subject}_run-{run}", "seg-rois_tacs.tsv", study.derived)
            files.write_table(path, part)


@pytest.mark.parametrize(
    ("layouts", "options"), [(["rescaled", "stacked"], []), (["apart"], ["--combine-runs"])]
)
def test_runs_give_the_unbroken_scans_values(study, layouts, options):
    study.add_curves()
    study.add_blood()
    for layout in layouts:
        add_runs(study, f"sub-{layout}", layout)
    assert study.run(*study.from_curves, *options) == 0
    for layout in layouts:
        np.testing.assert_allclose(volumes(study, f"sub-{layout}"), volumes(study, "sub-01"), 1e-5)


def test_our_own_output_serves_as_a_derivative(study):
    table = study.add_curves(ImageDecayCorrected=False, DecayCorrection="NONE", Units="KBQML")
    edit_tsv(table, lambda rows: rows.assign(**rows[list(TISSUES)].div(TIMING.decay_factors(), 0)))
    study.add_blood()
    assert study.run(*study.from_curves) == 0
    again = Study(study.root / "again")
    shutil.copytree(study.bids, again.bids, dirs_exist_ok=True)
    assert again.run("--source", "tacs", "-d", study.out, "--skip-bids-validation") == 0
    np.testing.assert_allclose(volumes(again, "sub-01"), volumes(study, "sub-01"), 1e-5)
    np.testing.assert_allclose(volumes(study, "sub-01"), [t.v_t for t in TISSUES.values()], 0.08)


def test_two_reference_curves_are_weighted_by_their_volumes(study):
    for subject in ("sub-01", "sub-02"):
        rows = read_tsv(study.add_curves(subject))
    parts = {"a": (rows["cerebellum"], 9000), "b": (rows["putamen"], 1000)}
    mean = 0.9 * rows["cerebellum"] + 0.1 * rows["putamen"]
    for name, (curve, volume) in parts.items():
        for subject, values in (("sub-01", curve), ("sub-02", mean)):
            table = study.path(subject, f"label-{name}_desc-preproc_tacs.tsv", study.derived)
            files.write_table(table, rows[TIMES].assign(**{name: values}))
            morph = study.path(subject, f"label-{name}_desc-ref_morph.tsv", study.derived)
            morph.write_text(f"index\tname\tvolume-mm3\n1\t{name}\t{volume}\n")
    assert study.run(*study.from_curves, "--ref-region", "a", "b") == 0
    found, wanted = (
        read_tsv(study.result(subject, "seg-rois_model-MRTM2_kinpar.tsv"))["BPND"][: len(TISSUES)]
        for subject in ("sub-01", "sub-02")
    )
    assert found.notna().all()
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_blood_that_is_not_decay_corrected_costs_only_its_results(study, capsys):
    study.add_curves()
    column = "plasma_radioactivity"
    decay = lambda rows: 0.5 ** (rows["time"] / TIMING.half_life)  # noqa: E731
    edit_tsv(study.add_blood(), lambda rows: rows.assign(**{column: rows[column] * decay(rows)}))
    (study.root / "empty").mkdir()
    shutil.copy(study.derived / "dataset_description.json", study.root / "empty")
    assert (
        study.run(
            "--source", "tacs", "-d", study.derived, study.root / "empty", "--skip-bids-validation"
        )
        == 0
    )
    console = "".join(capsys.readouterr())
    assert "probably not decay corrected" in console
    assert f"Nothing in --derivatives {study.root / 'empty'}" in console
    assert not list(study.out.rglob("*model-MA1*"))
    assert list(study.out.rglob("*kinpar.tsv"))


def test_an_uncorrected_series_of_another_tool_is_corrected_for_decay_once(study):
    """The stages read that series as it is stored, but their own tables are corrected."""
    metadata = read_json(study.add_sidecar(ImageDecayCorrected=False))
    curves = read_tsv(study.add_curves("sub-02"))[list(TISSUES)].to_numpy().T
    stored = np.float32(curves / TIMING.decay_factors())[:, None, None]
    series = save(study.root / "pet.nii.gz", stored, np.eye(4))
    indices = np.arange(1, len(TISSUES) + 1, dtype=np.int16)
    labels = save(study.root / "dseg.nii.gz", indices[:, None, None], np.eye(4))
    morph = study.root / "seg-rois_morph.tsv"
    voxels = np.ones(len(indices))
    files.write_table(morph, {"index": indices, "name": list(TISSUES), "volume-mm3": voxels})

    def run(stage, **inputs):
        return run_stage(stage(metadata=metadata, series=series, **inputs), study.root)

    regions = run(ExtractCurves, labels=labels, morph=morph).regions
    frames = run(ChooseFrames).frames
    tables = run(FitModels, regions=regions, frames=frames, ref_region=["cerebellum"]).tables
    (table,) = [path for path in tables if "refLogan" in str(path)]
    truth = [tissue.v_t / TISSUES["cerebellum"].v_t for tissue in TISSUES.values()]
    np.testing.assert_allclose(read_tsv(table)["BPND"] + 1, truth, 0.05)


def test_our_own_joined_files_are_taken_as_they_are(study):
    add_runs(study, "sub-01", "apart")
    (study.root / "own.tsv").write_text("name\tmember\na\tcortex\nb\tcortex\nb\tputamen\n")
    assert study.run(*study.from_curves, "--combine-runs", "--regions", study.root / "own.tsv") == 0
    merged = load_scan(study.bids, "sub-01", study.out, seg="roisMerged")
    assert list(merged.regions.brain_sizes) == [1, 0]  # the cortex counts once

    voxels = np.ones((4, 4, 4, len(TIMING)), np.float32)
    save(study.result("sub-01", "desc-hmc_pet.nii.gz"), voxels, np.diag([40, 40, 40, 1]))
    shutil.copy(
        study.result("sub-01", "seg-rois_tacs.json"), study.result("sub-01", "desc-hmc_pet.json")
    )
    settings = replace(study.settings(), derivatives={"own": study.out})
    settings = replace(settings, analysis=Analysis(source="preproc"))
    source = find_source(ScanName("sub-01"), sorted(study.bids.rglob("*_pet.json")), settings, {})
    assert source.factors is None
    np.testing.assert_allclose(source.acquisition.timing.start, TIMING.start)
