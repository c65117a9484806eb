import gzip
import re

import nibabel as nb
import numpy as np
import pytest

from petsubspace import load_scan
from petsubspace.dataset.images import read_grid, read_series, read_source, write_image
from petsubspace.errors import BadInputError, MissingInputError
from studies import TIMING, edit_tsv, save

AFFINE = np.diag([40.0, 40, 40, 1])
VOXELS = np.random.default_rng(0).normal(5, 10, (4, 5, 6, 26)).astype(np.float32)


def source(scan, padded=False):
    return read_source(scan.source, scan.acquisition, padded)


def with_forms(path, qform, sform):
    image = nb.Nifti1Image(VOXELS, AFFINE)
    image.set_qform(qform, int(qform is not None))
    image.set_sform(sform, int(sform is not None))
    nb.Nifti1Image(VOXELS, None, image.header).to_filename(path)
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kind", [np.int16, np.float64, ">f4"])
@pytest.mark.parametrize("nifti", [nb.Nifti1Image, nb.Nifti2Image])
def test_every_storage_gives_the_same_float32_values(tmp_path, name, kind, nifti):
    nifti(VOXELS, AFFINE, dtype=kind).to_filename(tmp_path / name)
    series = read_series(tmp_path / name)
    assert series.dtype == np.float32
    assert series.min() < 0
    np.testing.assert_allclose(series, VOXELS, atol=1e-3)


def test_written_images_are_read_by_nibabel_and_repeat_to_the_byte(tmp_path):
    grid = read_grid(save(tmp_path / "in.nii", VOXELS, AFFINE))
    for name in ("a.nii.gz", "b.nii.gz"):
        write_image(tmp_path / name, VOXELS.astype(float), grid)
    image = nb.load(tmp_path / "a.nii.gz")
    assert image.get_data_dtype() == np.float32
    np.testing.assert_array_equal(image.get_fdata(), VOXELS)
    np.testing.assert_array_equal(image.affine, AFFINE)
    assert (tmp_path / "a.nii.gz").read_bytes() == (tmp_path / "b.nii.gz").read_bytes()


def test_invalid_voxels_become_nan_and_are_counted(study):
    voxels = VOXELS.copy()
    voxels[0, 0, 0, :3] = np.nan, np.inf, -np.inf
    save(study.add_header(), voxels, AFFINE)
    series, (note,) = source(study.prepare())
    np.testing.assert_array_equal(series, np.where(np.isfinite(voxels), voxels, np.nan))
    assert note.startswith("3 voxel values")


def test_a_series_without_decay_correction_gets_it(study):
    path = study.add_header(ImageDecayCorrected=False)
    save(path, (VOXELS / TIMING.decay_factors()).astype(np.float32), AFFINE)
    np.testing.assert_allclose(source(study.prepare())[0], VOXELS, rtol=1e-5)


def test_another_tools_padding_is_not_read_as_zero(study):
    study.add_header()
    voxels = np.abs(VOXELS)
    voxels[0] = 0  # a slice that no frame saw
    voxels[:, :, -1, 20] = 0  # a slice that one frame did not see
    voxels[2, 2, 2, 21] = 0  # a true zero
    save(study.path("sub-01", "desc-preproc_pet.nii.gz", study.derived), voxels, AFFINE)
    series, _ = source(study.prepare("--source", "preproc", "-d", study.derived), padded=True)
    expected = voxels.copy()
    expected[0] = expected[:, :, -1, 20] = np.nan
    np.testing.assert_array_equal(series, expected)


@pytest.mark.parametrize("damage", ["cut", "trailer", "flipped"])
def test_a_damaged_file_is_named(tmp_path, damage):
    path = save(tmp_path / "a.nii.gz", VOXELS, AFFINE)
    data = bytearray(gzip.compress(gzip.decompress(path.read_bytes()), 0))
    data[len(data) // 2] ^= damage == "flipped"
    path.write_bytes({"cut": data[: len(data) // 2], "trailer": data[:-4]}.get(damage, data))
    with pytest.raises(BadInputError, match=r"a\.nii\.gz: is truncated or damaged"):
        read_series(path)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.example/spec/v1\n" * 20])
def test_a_file_that_is_no_image_is_named(study, content):
    study.add_header().write_bytes(content)
    with pytest.raises(BadInputError, match=r"pet\.nii\.gz: is not a readable NIfTI"):
        study.prepare()


def test_a_dangling_link_is_named(study):
    path = study.add_header()
    path.unlink()
    path.symlink_to("../../.git/annex/objects/absent")
    with pytest.raises(MissingInputError, match=r"pet\.nii\.gz: .*datalad get"):
        study.prepare()


@pytest.mark.parametrize(
    ("qform", "sform", "sides_known", "note"),
    [
        (None, None, False, "neither qform nor sform"),
        (AFFINE @ np.diag([-1, 1, 1, 1]), AFFINE, False, "differ by a flip"),
        (AFFINE + np.eye(4, k=3), AFFINE, True, "conflict"),
    ],
)
def test_doubtful_orientation_is_said(study, qform, sform, sides_known, note):
    with_forms(study.add_header(), qform, sform)
    scan = study.prepare()
    assert scan.grid.sides_known == sides_known
    assert note in scan.findings[0].sentence


@pytest.mark.parametrize("forms", [(None, None), (AFFINE @ np.diag([-1, 1, 1, 1]), AFFINE)])
def test_an_unknown_orientation_stays_unknown_in_outputs(tmp_path, forms):
    grid = read_grid(with_forms(tmp_path / "in.nii", *forms))
    write_image(tmp_path / "out.nii.gz", VOXELS, grid)
    written = read_grid(tmp_path / "out.nii.gz")
    assert written.matches(grid)
    assert not written.sides_known


@pytest.mark.parametrize("factor", [10, 0.1])
def test_an_impossible_head_size_is_refused(study, factor):
    save(study.add_header(), VOXELS, np.diag([40.0 * factor] * 3 + [1]))
    with pytest.raises(BadInputError, match="impossible size"):
        study.prepare()


def test_a_header_in_metres_is_brought_to_millimetres(tmp_path):
    image = nb.Nifti1Image(VOXELS, np.diag([0.04, 0.04, 0.04, 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii")
    np.testing.assert_allclose(read_grid(tmp_path / "a.nii").affine, AFFINE, rtol=1e-6)


def test_a_series_too_large_for_memory_is_refused_from_its_header(study, capsys):
    header = nb.Nifti1Header()
    header.set_data_shape((500, 500, 400, 26))
    header.set_sform(np.diag([0.5, 0.5, 0.5, 1]), 1)
    study.add_header().write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    assert study.run("--mem", "8G") == 65
    assert re.search(r"needs \d\d\.\d GB of memory.*has 8\.0 GB", capsys.readouterr().err)


def test_opening_frames_without_counts_are_empty_in_images_and_tables(study):
    blank = np.isin(np.arange(26), [0, 1, 3, 20])
    save(study.add_header(), np.where(blank, np.nan, VOXELS), AFFINE)
    edit_tsv(study.add_curves(), lambda rows: rows.mask(np.outer(blank, np.arange(7) > 1)))
    table = load_scan(study.bids, "sub-01", study.derived).curves.values
    for data in (source(study.prepare())[0], table):
        assert (data[..., :2] == 0).all()
        assert np.isnan(data[..., [3, 20]]).all()


@pytest.mark.parametrize(("slices", "sizes"), [(20, (1, 1.01)), (5, (0, 0.3))])
def test_an_image_is_deflated_only_if_that_saves_room(tmp_path, slices, sizes):
    voxels = np.zeros((30, 30, 20, 3), np.float32)
    voxels[:, :, :slices] = np.random.default_rng(0).normal(size=(30, 30, slices, 3))
    grid = read_grid(with_forms(tmp_path / "grid.nii", AFFINE, AFFINE))
    write_image(path := tmp_path / "a.nii.gz", voxels, grid)
    assert sizes[0] < path.stat().st_size / voxels.nbytes < sizes[1]
    np.testing.assert_array_equal(nb.load(path).get_fdata(), voxels)
    np.testing.assert_array_equal(read_series(path), voxels)
