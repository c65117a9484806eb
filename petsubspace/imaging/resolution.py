"""Estimate a scan's spatial resolution from the power spectrum of its image."""

import numpy as np
from scipy import fft

from petsubspace.arrays import Bools, Floats
from petsubspace.errors import NoResultError
from petsubspace.imaging.lattice import extent
from petsubspace.imaging.smoothing import FWHM_PER_SIGMA, blur

_BAND = (0.24, 1.12)  # rad/mm; it must be wide, since the skull's thickness leaves a dip in it
_SHELL = 0.04  # rad/mm; the spectrum is averaged in spherical shells of this thickness
_ANATOMICAL_SD = 0.3  # the relative SD of a shell's power about the power law
_LEAK = 1e-4  # of the coarsest shell's power; so much leaks through the window into any other
_SCALP = 15.0  # mm; the brain's mask, blurred by this SD, takes in the scalp and the air around it
_TAPER = 6.0  # mm; the window fades by this SD, and is gone where the view ends


def estimate_fwhm(halves: Floats, brain: Bools, voxel_size: Floats) -> float:
    """Estimate the width of the Gaussian blur in an image of a head.

    The power spectrum of a sharp head falls with about the cube of the wavenumber: between the
    square, for thin sheets, and the fourth power, for plain edges. Any faster fall is due to blur.
    The cross-spectrum of two halves of the data is used, since their independent noise cancels in
    it.

    Args:
        halves: Two images (2, x, y, z) of the same head from different frames, NaN where unseen.
        brain: Its mask, (x, y, z).
        voxel_size: In mm, (3,).

    Returns:
        The full width at half maximum in mm, as an average over directions.

    Raises:
        NoResultError: If noise hides the detail.
    """
    head = blur(brain.astype(np.float32), _SCALP / voxel_size) > 0.01
    box = tuple(slice(first, last + 1) for first, last in zip(*extent(head), strict=True))
    seen = np.pad(np.isfinite(halves[0][box] + halves[1][box])[1:-1, 1:-1, 1:-1], 1)
    inside = blur(seen.astype(np.float32), _TAPER / voxel_size) > 0.995
    window = blur((inside & head[box]).astype(np.float32), _TAPER / voxel_size)
    shape = [fft.next_fast_len(size, real=True) for size in window.shape]
    first, second = (fft.rfftn(np.where(seen, half[box], 0) * window, shape) for half in halves)

    x, y, z = (2 * np.pi * fft.fftfreq(n, d) for n, d in zip(shape, voxel_size, strict=True))
    lengths = np.sqrt(x[:, None, None] ** 2 + y[:, None] ** 2 + z[: first.shape[2]] ** 2).ravel()
    shells = np.rint(lengths / _SHELL).astype(int)
    products = (first * second.conj()).real.ravel() * lengths**3
    band = np.rint(np.minimum(_BAND, np.pi / voxel_size.max()) / _SHELL).astype(int)
    count, total, squares = (
        np.bincount(shells, values)[slice(*band)] for values in (None, products, products**2)
    )
    power, error = np.array([total, np.sqrt(squares)]) / np.maximum(count, 1)
    variance = _blur_variance(_SHELL * np.arange(*band), power, error)
    if not variance > 0:
        raise NoResultError("The image's resolution cannot be estimated.", "Give it as --psf.")
    return float(np.sqrt(variance) * FWHM_PER_SIGMA)


def _blur_variance(wavenumbers: Floats, power: Floats, error: Floats) -> float:
    """Fit a Gaussian to the shells' power, and return the blur's variance in mm².

    The fit starts on the logs of the shells that are clearly above their noise. It is refined on
    all shells, whose power may be negative.
    """
    error = error + _LEAK * power[:1]
    clear = np.logical_and.accumulate(power > 3 * error)
    if clear.sum() < 3:
        return np.nan
    design = np.column_stack([np.ones(len(power)), -(wavenumbers**2)])
    fit = np.linalg.lstsq(design[clear], np.log(power[clear]))[0]
    for _ in range(10):
        model = np.exp(design @ fit)
        spread = np.hypot(_ANATOMICAL_SD * model, error)
        fit += np.linalg.lstsq(design * (model / spread)[:, None], (power - model) / spread)[0]
    return float(fit[1])
