"""The models' options and files, on a table of curves."""

import pytest

from studies import TISSUES, Study, read_json, read_tsv

REFERENCE = ["--ref-region", "cerebellum"]


@pytest.fixture
def study(tmp_path):
    study = Study(tmp_path)
    study.add_curves()
    return study


def result(study, model, ending="tsv"):
    path = study.result("sub-01", f"seg-rois_model-{model}_kinpar.{ending}")
    return read_tsv(path, index_col="name") if ending == "tsv" else read_json(path)


def test_requested_models_are_written_and_end_their_stability_with_their_own_values(study):
    study.add_blood()
    options = ["--models", "2TCM", "SRTM2", "--k2prime", "0.105/min", *REFERENCE]
    assert study.run(*study.from_curves, *options, "--suv-window", "40min", "60min") == 0
    for name, tissue in TISSUES.items():
        assert result(study, "2TCM")["VT"][name] == pytest.approx(tissue.v_t, rel=0.05)
    assert result(study, "SRTM2")["BPND"]["cerebellum"] == 0
    assert result(study, "SRTM2", "json")["ReferenceWashoutRule"] == "fixed at 0.105/min"
    assert [result(study, "SUVR", "json")[key] for key in ("TStar", "TEnd")] == [2400, 3600]

    stability = read_tsv(study.result("sub-01", "seg-rois_stability.tsv"))
    for (model, measure), rows in stability.groupby(["model", "measure"]):
        last = rows[rows["scan_end"] == 5400].set_index("name")["value"]
        assert last.to_dict() == pytest.approx(result(study, model)[measure].to_dict(), nan_ok=True)
    lengths = stability.groupby("model")["scan_end"].min()
    assert (lengths["MA1"], lengths["subspace"]) == (1800, 1800)


def test_models_that_lack_the_same_thing_share_one_message_and_cost_no_other(study, capfd):
    assert study.run(*study.from_curves, "--models", "1TCM", "2TCM", *REFERENCE) == 0
    assert "No 1TCM or 2TCM results. The scan has no arterial" in "".join(capfd.readouterr())
    assert result(study, "MRTM2")["BPND"]["putamen"] == pytest.approx(2.5, rel=0.05)


def test_regions_that_give_no_k2prime_cost_only_the_models_that_need_it(study, capfd):
    path = next(study.derived.rglob("*_tacs.tsv"))
    read_tsv(path).assign(putamen="n/a").to_csv(path, sep="\t", index=False)
    assert study.run(*study.from_curves, "--k2prime", "putamen", *REFERENCE) == 0
    assert "No MRTM2 or refLogan results." in "".join(capfd.readouterr())
    assert result(study, "SUVR")["SUVR"]["cerebellum"] == 1
    assert result(study, "subspace")["DVR"]["cerebellum"] == 1


def test_a_fault_that_several_scans_files_share_is_told_once(study, capfd):
    study.add_curves("sub-02")
    for scan in ("sub-01", "sub-02"):
        study.add_blood(scan)
    for path in study.bids.rglob("*_blood.tsv"):
        without = read_tsv(path).drop(columns="metabolite_parent_fraction")
        without.to_csv(path, sep="\t", index=False)
    assert study.run(*study.from_curves) == 0
    lines = "".join(capfd.readouterr()).splitlines()
    (told,) = (line for line in lines if "WARNING" in line and "--no-metabolites" in line)
    assert "sub-01, sub-02: No blood-based results. *_recording" in told
