"""The warps to and from the template, as ITK displacement fields that ANTs can apply."""

from pathlib import Path

import nibabel as nb
import numpy as np
from isal import igzip

from petsubspace.anatomy.registration import Registration
from petsubspace.anatomy.warp import Warp
from petsubspace.arrays import Floats
from petsubspace.dataset.images import write_nifti
from petsubspace.dataset.labels.atlas import TEMPLATE_GRID
from petsubspace.dataset.writing.writer import Writer
from petsubspace.settings import TEMPLATE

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
    with igzip.open(path) as stream:
        image = nb.Nifti1Image.from_stream(stream)
        field = np.asarray(image.dataobj)[..., 0, :]
    return Warp(np.ascontiguousarray(field * _RAS_TO_LPS), image.affine)


def write_registration(
    writer: Writer, registration: Registration, petref: Floats, unit: str | None
) -> dict[str, Path]:
    """``petref`` is already on the template's grid."""
    own, paths = writer.variant.get("space", "petref"), {}
    for output, source, target, warp in (
        ("to_template", own, TEMPLATE, registration.pet_to_template),
        ("from_template", TEMPLATE, own, registration.template_to_pet),
    ):
        about = f"ITK displacement field, which takes a point of {target} to that in {source}"
        name = f"from-{source}_to-{target}_mode-image_xfm.nii.gz"
        paths[output] = writer.data_file(name, {"Description": about, **registration.settings})
        write_warp(paths[output], warp)
    fields = {"Description": "Mean of the corrected frames, resampled once", "Units": unit}
    writer.image("petref", petref, TEMPLATE_GRID, fields, space=TEMPLATE)
    return paths
