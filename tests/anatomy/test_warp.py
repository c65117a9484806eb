import nibabel as nb
import numpy as np
import pytest
from nitransforms.nonlinear import DenseFieldTransform
from nitransforms.resampling import apply
from scipy import ndimage

from petsubspace.anatomy.fitting.deformation import CosineBasis, strain_energy, warps
from petsubspace.anatomy.warp import IDENTITY, Warp
from petsubspace.dataset.writing.warp_outputs import read_warp, write_warp
from petsubspace.imaging import rigid

OBLIQUE = rigid.from_parameters([-9, -14, -12, 0.2, -0.1, 0.3], [0, 0, 0]) @ np.diag([2, 2, 3, 1])


@pytest.mark.parametrize("size", [0.3, 3])
def test_the_strains_gradient_is_its_derivative_even_where_cells_fold(size):
    field, direction, (shear, bulk, _) = np.random.default_rng(1).random((3, 3, 5, 6, 4), "f4")
    gradient = np.zeros_like(field)
    strain_energy(size * field, 2.0, shear, bulk, gradient)
    above, below = (
        strain_energy(size * field + step * direction, 2.0, shear, bulk, 0 * field)
        for step in (1e-3, -1e-3)
    )
    assert (above - below) / 2e-3 == pytest.approx((gradient * direction).sum(), rel=0.01)


def test_a_folded_deformation_is_smoothed_until_it_has_an_inverse():
    basis = CosineBasis(2, 40)
    coefficients = basis.widen(np.zeros((3, 1, 1, 1)))
    coefficients[0, -1, 0, 0] = 5.2
    assert np.diff(basis.field(coefficients)[0], axis=0).min() < -basis.spacing
    there, back = warps(np.eye(4), basis, coefficients, (60, 9, 9), np.eye(4))
    points = np.array([np.arange(60.0), *np.full((2, 60), 4)])
    assert (np.diff(back.map(points)[0]) > 0).all()
    assert np.median(np.abs(there.map(back.map(points)) - points)[0]) < 0.5


def test_unseen_voxels_neither_spread_nor_dim_their_neighbours():
    image = np.full((6, 4, 4), 7.0)
    image[3] = np.nan
    moved = IDENTITY.resampler(np.eye(4), (7, 4, 4), nb.affines.from_matvec(np.eye(3), [0.3, 0, 0]))
    expected = [7, 7, 7, np.nan, 7, 7, np.nan]
    assert moved.volume(image)[:, 1, 1] == pytest.approx(expected, nan_ok=True)


def test_labels_come_from_any_grid():
    labels = np.random.default_rng(0).integers(1, 2**40, (12, 14, 9))
    shifted = Warp(np.full((2, 2, 2, 3), (4, 0, 0), np.float32), np.eye(4))
    grid = nb.affines.from_matvec(np.eye(3), [-4, 0, 0]) @ OBLIQUE
    pulled = shifted.resampler(OBLIQUE, (14, 14, 9), grid).labels(labels)
    assert np.array_equal(pulled, np.pad(labels, [(0, 2), (0, 0), (0, 0)]))


def test_nitransforms_makes_the_same_image_from_the_file(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "xfm.nii.gz"
    image = ndimage.gaussian_filter(rng.random((16, 18, 12)), 1)
    grid = nb.affines.from_matvec(2 * np.eye(3), [-4, -2, -3])
    write_warp(path, Warp(rng.normal(0, 1, (8, 9, 7, 3)).astype(np.float32), grid))
    resampler = read_warp(path).resampler(OBLIQUE, (8, 9, 7), grid)
    warp = DenseFieldTransform.from_filename(path, fmt="itk")
    theirs = apply(warp, nb.Nifti1Image(image, OBLIQUE), order=1, cval=np.nan).get_fdata()
    inside = np.isfinite(theirs)
    assert inside.mean() > 0.5
    assert resampler.volume(image)[inside] == pytest.approx(theirs[inside], abs=1e-3)
