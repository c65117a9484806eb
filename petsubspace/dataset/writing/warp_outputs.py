"""The warps to and from the template, as ITK displacement fields that ANTs can apply."""

from pathlib import Path

import nibabel as nb
import numpy as np

from petsubspace.anatomy.warp import Warp
from petsubspace.dataset.images import read_grid, read_series, write_nifti

_RAS_TO_LPS = np.array([-1, -1, 1], np.float32)
# Displacements are rounded to this many mm, which halves a file and the time to compress it.
_PRECISION = 2.0**-7


def write_warp(path: Path, warp: Warp) -> None:
    """Write a ``.nii.gz`` file for ``antsApplyTransforms -t``."""
    field = np.rint(warp.displacements * (_RAS_TO_LPS / _PRECISION)) * _PRECISION
    image = nb.Nifti1Image(field[..., None, :], warp.affine)
    image.set_qform(warp.affine, "aligned")
    image.header.set_intent("vector")
    image.header.set_xyzt_units("mm")
    write_nifti(path, image)


def read_warp(path: Path) -> Warp:
    """Read a file that `write_warp` wrote."""
    return Warp(np.ascontiguousarray(read_series(path) * _RAS_TO_LPS), read_grid(path).affine)
