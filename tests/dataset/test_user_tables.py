import pytest

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.user_tables import composites_for, read_user_tables
from petsubspace.errors import BadInputError
from petsubspace.settings import Analysis


def tables(study, option, text):
    (path := study.root / "table.csv").write_bytes(text.encode("utf-8-sig"))
    return read_user_tables(study.settings(option, path))


@pytest.mark.parametrize(
    "text",
    [
        "name\tmember\nDeep, grey\tCaudate\nDeep, grey\tPutamen\n",
        'Name,Member\r\n"Deep, grey",Caudate\r\n"deep, Grey",putamen\r\n,\r\n',
        "Our regions;;\n;;\nNAME;MEMBER;Why\nDeep, grey; Caudate ;a\n\nDEEP, GREY;PUTAMEN;\n",
        'sep=,\n,member,name\n,Caudate,"Deep, grey"\n,Putamen,"Deep, grey"',
    ],
)
def test_regions_saved_by_a_spreadsheet_are_the_clean_ones(study, text):
    users = tables(study, "--regions", text).composites
    found = composites_for(("Caudate", "Putamen"), users, Analysis(), "here")
    assert found == {"Deep, grey": ("Caudate", "Putamen")}


@pytest.mark.parametrize(
    "row", ["sub-Ab_ses-one;12,5", "SUB-AB_Ses-One;12.5", "sub-Ab_ses-one_pet.nii.gz;12.5"]
)
def test_a_row_serves_the_scan_that_it_names_and_no_other(study, row):
    for session in ("one", "two"):
        study.add_sidecar(f"sub-Ab_ses-{session}")
    frames = tables(study, "--exclude-frames", f"Moved\nScan;Frame start\n{row}").frames
    samples = tables(study, "--exclude-samples", f"scan;Time\n{row}\nsub-Ab;60").samples
    scans = [ScanName("sub-Ab_ses-one"), ScanName("sub-Ab_ses-two")]
    first, later = (12.5, "", 0), (60, "", 0)
    assert [list(frames.of(scan, {})) for scan in scans] == [[first], []]
    assert [list(samples.of(scan, {})) for scan in scans] == [[first, later], [later]]


@pytest.mark.parametrize("scan", ["sub-01_one", "sub-01 ses-one", "sub-01.one", "ses-one", ""])
def test_a_row_with_a_part_that_names_nothing_is_refused(study, scan):
    study.add_sidecar("sub-01_ses-one")
    with pytest.raises(BadInputError, match=f"line 3: '{scan}' is no scan"):
        tables(study, "--exclude-frames", f"scan,frame_start\nsub-01,0\n{scan},60\n")
