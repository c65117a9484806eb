"""The public workflow, and how a stage's failure reaches the user."""

import pytest
from nipype import Node, Workflow
from nipype.interfaces.utility import Merge

from petsubspace import init_scan_wf
from petsubspace.errors import NoResultError
from petsubspace.interfaces.frames import ChooseFrames
from studies import TISSUES, read_tsv


def test_the_workflow_nests_and_takes_other_files(study):
    study.add_curves("sub-01")
    study.add_blood("sub-01")
    fewer = study.add_curves("sub-02", tissues=dict(list(TISSUES.items())[:3]))
    scan = init_scan_wf(study.bids, "sub-01", study.derived, source="tacs", t_star=1200)
    scan.inputs.inputnode.curves_tables = [fewer]
    outer = Workflow("outer", base_dir=study.root / "work")
    outer.connect(scan, "outputnode.models_tables", Node(Merge(1), "last"), "in1")
    last = next(node for node in outer.run() if node.name == "last")
    (table,) = (path for path in last.result.outputs.out if "model-MA1" in str(path))
    truth = [tissue.v_t for tissue in TISSUES.values()][:3]
    assert list(read_tsv(table)["VT"]) == pytest.approx(truth, rel=0.03)


def test_a_bug_met_while_handling_a_finding_is_not_blamed_on_the_data(study, monkeypatch, capsys):
    def compute(self, writer):
        try:
            raise NoResultError("No frame is left.")
        except NoResultError as error:
            raise AssertionError from error

    monkeypatch.setattr(ChooseFrames, "compute", compute)
    study.add_curves()
    assert study.run(*study.from_curves) == 1
    assert "a fault of its own, AssertionError" in capsys.readouterr().err


def test_a_plugin_file_gets_nipypes_own_multiproc(study):
    study.add_curves()
    (study.root / "plugin.yml").write_text("plugin: MultiProc\n")
    assert study.settings("--use-plugin", study.root / "plugin.yml").execution.plugin == "MultiProc"
    assert study.run(*study.from_curves, "--use-plugin", study.root / "plugin.yml") == 0
    assert study.result("sub-01", "seg-rois_model-subspace_kinpar.tsv").exists()


def test_a_bug_that_cannot_be_pickled_is_told_all_the_same(study, monkeypatch, capsys):
    class LocalError(Exception):
        pass

    def compute(self, writer):
        raise LocalError("out of place")

    monkeypatch.setattr(ChooseFrames, "compute", compute)
    study.add_curves()
    assert study.run(*study.from_curves) == 1
    assert "a fault of its own, LocalError: out of place" in capsys.readouterr().err
    (crash,) = study.out.glob("logs/*/crash_sub-01.txt")
    assert "in compute" in crash.read_text()


def test_a_plugins_failed_job_is_told_anew_and_spares_the_next_scan(study, monkeypatch, capsys):
    choose, failure = ChooseFrames.compute, "No frame is left."

    def compute(self, writer):
        if writer.scan.stem == "sub-01":
            raise NoResultError(failure)
        return choose(self, writer)

    def end_without_a_word(self, runtime):
        raise RuntimeError

    for scan in ("sub-01", "sub-02"):
        study.add_curves(scan)
    (study.root / "plugin.yml").write_text("plugin: MultiProc\n")
    options = [
        *study.from_curves,
        "--use-plugin",
        study.root / "plugin.yml",
        "-w",
        study.root / "w",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(ChooseFrames, "compute", compute)  # forked workers inherit it
        assert study.run(*options) == 1
    assert failure in capsys.readouterr().err
    assert study.result("sub-02", "seg-rois_model-subspace_kinpar.tsv").exists()

    monkeypatch.setattr(ChooseFrames, "_run_interface", end_without_a_word)
    assert study.run(*options) == 1
    assert "a worker was killed" in capsys.readouterr().err
