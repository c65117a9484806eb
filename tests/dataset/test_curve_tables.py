import numpy as np
import pandas as pd
import pytest

from petsubspace.anatomy.parcellation import Parcellation
from petsubspace.dataset import files
from petsubspace.dataset.curves.curve_tables import find_curve_table, read_curve_table
from petsubspace.dataset.curves.regional_curves import Regions
from petsubspace.dataset.derivatives import unused_datasets
from petsubspace.dataset.files import read_table
from petsubspace.dataset.names import ScanName
from petsubspace.errors import BadInputError
from reading import acquisition_of, blood_of
from studies import TIMING, TISSUES, edit_tsv, read_tsv

TIMES = ["frame_start", "frame_end"]


def find(study, *options, scan="sub-01"):
    return find_curve_table(ScanName(scan), study.settings(*study.from_curves, *options))


def read(study, *options, scan="sub-01"):
    found, acquisition = find(study, *options, scan=scan), acquisition_of(study, scan)
    return read_curve_table(
        found.source.path, acquisition, found.morph, found.references, found.reference_morphs
    )


def beside(study, ending, columns):
    files.write_table(study.path("sub-01", ending, study.derived), pd.DataFrame(columns))


def test_columns_about_frames_and_remarks_are_no_regions(study):
    path = study.add_curves(tissues=TISSUES | {"reference": TISSUES["cortex"]})
    remarks = {"QC": ["ok", "moved 2 mm"] * 13, "note": [None] * 25 + ["late"]}
    edit_tsv(path, lambda rows: rows.assign(frame_mid=1, Weights=1, **remarks))
    table = read(study)
    assert table.parcellation.names == find(study).names == (*TISSUES, "reference")
    first, second = (str(each) for each in table.findings if each.kind == "withheld")
    assert ["'QC'" in first, "'note'" in second] == [True, True]


@pytest.mark.parametrize("first_column", [2, 0], ids=["values", "times too"])
def test_an_empty_row_is_an_empty_frame(study, first_column):
    path = study.add_curves()
    clean, rows = read(study).curves, read_tsv(path).astype(float)
    rows.iloc[17, first_column:] = clean[:, 17] = np.nan
    files.write_table(path, rows)
    np.testing.assert_array_equal(read(study).curves, clean)


def test_curves_are_corrected_for_decay_if_they_are_not(study):
    path = study.add_curves(ImageDecayCorrected=False)
    stored = read_tsv(path)[list(TISSUES)].to_numpy().T
    np.testing.assert_allclose(read(study).curves, stored * TIMING.decay_factors())


def test_the_sidecars_times_are_taken_if_only_the_starts_differ(study):
    path = study.add_curves(FrameTimesStart=np.where(TIMING.start > 600, 10, 0) + TIMING.start)
    assert "sidecar's were used" in read(study).findings[0].sentence
    edit_tsv(path, lambda rows: rows / 60)
    with pytest.raises(BadInputError, match=r"tacs\.tsv: has other frame durations"):
        read(study)


def test_volumes_come_from_the_morph_table(study):
    study.add_curves()
    morph = study.derived / "sub-01/anat/sub-01_seg-rois_morph.tsv"
    morph.parent.mkdir()
    morph.write_text("name\tvolume-mm3\nputamen\t1000\ncortex\t3000\nother\t5\n")
    np.testing.assert_array_equal(
        read(study).parcellation.volumes, [np.nan, 3000, np.nan, np.nan, 1000]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("\t", " "), "no column frame_start or frame_end"),
        (lambda text: text.replace("cortex", "putamen"), "more than one column named 'putamen'"),
        (lambda text: text + "1\t2" + "\t3" * 9, "line 28 has more cells"),
        (lambda text: text.replace(".", ","), "line 3.*decimal point"),
        (lambda text: text.rstrip() + "x", "line 27, column 'putamen'"),
        (lambda text: "", "is empty"),
        (lambda text: text.splitlines()[0], "has no rows"),
        (lambda text: text.replace("\n", '\n"', 2), "line 2 has a quotation mark"),
        (lambda text: text.replace("\n", '\n"', 1), "quotation mark that is not closed"),
    ],
)
def test_a_bad_curve_table_is_named(study, change, cause):
    path = study.add_curves()
    path.write_text(change(path.read_text()))
    with pytest.raises(BadInputError, match=f"tacs.tsv: .*{cause}"):
        read(study)


def test_a_table_serves_only_the_scan_that_it_names(study):
    table = study.path("sub-01", "seg-rois_tacs.tsv", study.derived)
    study.add_curves("sub-01_trc-a").rename(table)
    assert find(study, scan="sub-01_trc-a").source.path == table
    study.add_sidecar("sub-01_trc-b")
    with pytest.raises(BadInputError, match="could belong to sub-01_trc-a or to sub-01_trc-b"):
        find(study, scan="sub-01_trc-a")
    assert find(study, scan="sub-02") is None


@pytest.mark.parametrize(
    "others",
    [
        ["hemi-L_seg-rois", "hemi-R_seg-rois"],
        ["hemi-L_seg-surface"],
        ["seg-rois_ref-cerebellum", "label-pons_desc-preproc"],
        ["pvc-gtm_desc-rois"],
        ["seg-roisMerged", "seg-atlas", "seg-atlasMerged", "seg-clusters"],
    ],
)
@pytest.mark.parametrize("main", ["seg-rois", "desc-rois"])
def test_the_main_table_is_taken(study, others, main):
    path = study.add_curves()
    path = path.rename(path.with_name(path.name.replace("seg-rois", main)))
    for name in others:
        beside(study, f"{name}_tacs.tsv", read_tsv(path).iloc[:, :3])
    assert find(study).source.path == path


def test_our_own_tables_read_back(study):
    rows = read_tsv(study.add_curves(seg="atlas")).rename(columns={"cortex": "=1+1"})
    regions = list(rows.columns[2:])
    beside(study, "seg-atlas_tacs.tsv", rows)
    beside(study, "seg-atlasMerged_tacs.tsv", rows.iloc[:, :3])
    indices = (8, 3, 2, 10, 12)
    beside(study, "seg-atlas_morph.tsv", {"index": indices, "name": regions, "volume-mm3": np.nan})
    table = read(study)
    assert (table.parcellation.names, table.parcellation.indices, table.parcellation.volumes) == (
        tuple(regions),
        indices,
        None,
    )
    assert read(study, "--seg", "atlasMerged").parcellation.names == ("cerebellum",)


def test_text_that_was_guarded_from_spreadsheets_reads_back(tmp_path):
    cells = ["=1+1", "-x", "+", "@a", "-5", "'-5", "'a", "-inf", 'a"b', "a\tb"]
    files.write_table(tmp_path / "a.tsv", pd.DataFrame({"=name": cells}))
    assert list(read_table(tmp_path / "a.tsv")["=name"]) == cells


def test_petpreps_reference_curves_join_the_table_with_their_volumes(study):
    rows = read_tsv(study.add_curves())
    for name, column in (("cereb", "cerebellum"), ("pons", "white matter")):
        beside(study, f"label-{name}_desc-preproc_tacs.tsv", rows[[*TIMES, column]])
    table = read(study, "--ref-region", "cereb")
    assert table.parcellation.repeated == table.parcellation.names[-1:] == ("cereb",)
    np.testing.assert_array_equal(table.curves[-1], rows["cerebellum"])

    with pytest.raises(BadInputError, match=r"label-cereb.*has no _morph\.tsv"):
        read(study, "--ref-region", "cereb", "pons")
    for name, volume in (("cereb", 9000), ("pons", 1000)):
        beside(study, f"label-{name}_desc-ref_morph.tsv", {"name": [name], "volume-mm3": [volume]})
    assert list(read(study, "--ref-region", "cereb", "pons").parcellation.volumes[-2:]) == [
        9000,
        1000,
    ]


def test_a_session_folder_may_be_a_link(study):
    study.add_curves("sub-01_ses-a")
    study.add_blood("sub-01_ses-a")
    for root in (study.bids, study.derived):
        moved = (root / "sub-01/ses-a").rename(study.root / f"elsewhere-{root.name}")
        (root / "sub-01/ses-a").symlink_to(moved)
    assert read(study, scan="sub-01_ses-a").parcellation.names == tuple(TISSUES)
    assert blood_of(study, scan="sub-01_ses-a").parent is not None


def test_a_derivative_that_gave_nothing_is_named(study):
    study.add_curves()
    datasets = {"curves": study.derived, "blood": study.root / "bloodstream"}
    (warning,) = unused_datasets(datasets, find(study).files)
    assert "bloodstream" in warning
    (study.derived / "tpl-MNI152NLin6Asym_atlas-a_dseg.nii.gz").touch()
    assert "labels are in MNI152NLin6Asym" in unused_datasets(datasets, [])[0]


def test_a_column_named_mid_is_the_midbrain_unless_it_holds_the_times(study):
    path = study.add_curves(tissues=TISSUES | {"MID": TISSUES["thalamus"]})
    edit_tsv(path, lambda rows: rows.assign(mid=(TIMING.mid / 60).round(2)))
    assert read(study).parcellation.names == (*TISSUES, "MID")


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_table_without_signal_is_refused(study, value):
    edit_tsv(study.add_curves(), lambda rows: rows.assign(**dict.fromkeys(TISSUES, value)))
    with pytest.raises(BadInputError, match="holds no signal"):
        find(study)


@pytest.mark.parametrize(("options", "words"), [([], "Choose with"), (["--seg", "c"], "It has")])
def test_a_missing_seg_is_told_once(study, capsys, options, words):
    for scan in ("sub-01", "sub-02", "sub-03"):
        study.add_curves(scan, seg="a")
        study.add_curves(scan, seg="b")
    assert study.run(*study.from_curves, *options) == 65
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "ERROR" in line]
    assert words in line
    assert "sub-" not in line


def test_bare_names_without_volumes_count_equally():
    names = ("Caudate", "Putamen")
    merged = Regions(Parcellation("a", names, (1, 2)), np.eye(2) + 1).merged({"both": names})
    assert list(merged.curves[0]) == [1.5, 1.5]
