"""Derivatives of every released format open whole. The archives hold all but the images."""

import tarfile
from pathlib import Path

import pytest

from petsubspace.dataset.writing.record import FORMAT_VERSION
from studies import read_tsv


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_the_group_level_reads_every_released_format(study, version):
    with tarfile.open(Path(__file__).parents[1] / f"data/format-{version}.tar.gz") as archive:
        archive.extractall(study.out, filter="data")
    assert study.run("--retest-sessions", "a", "b", level="group") == 0

    scans = read_tsv(study.out / "group/scans.tsv", index_col="scan")
    assert list(scans["status"]) == ["complete"] * 5 + ["failed"]
    # Format 1 does not record that this tracer is trapped, and so has no verdict.
    assert scans["verdict"].fillna("")["sub-04"] == ("failed" if version == 1 else "")
    assert list(scans["outcome"][:4]) == ["VT (MA1)"] * 4
    # Format 1 has no refits of a shorter scan, and a check that was not made is not passed.
    assert set(scans["outcome_verdict"][1:4]) == {"uncertain" if version == 1 else "reliable"}
    assert scans["outcome_verdict"]["sub-05"] == "failed"
    assert "no washout" in scans["reason"]["sub-04"]
    assert scans.loc["sub-01", ["mean_fd", "error_bound", "pm"]].notna().all()
    regions = read_tsv(study.out / "group/regions.tsv")
    written = [read_tsv(path, index_col="name") for path in study.out.rglob("*_kinpar.tsv")]
    values = [table[column] for table in written for column in table if f"{column}-se" in table]
    assert len(regions) == sum(map(len, values))
    assert regions["value"].sum() == pytest.approx(sum(column.sum() for column in values))
