"""Derive a whole-blood curve from the vessels in a dynamic image.

The large vessels are found in an image of the tracer's first pass, in which little but blood is
bright. Short segments are placed along them. Each segment's curve is corrected for spill-out to its
surroundings and for spill-in from them, and the corrected curves are averaged.
"""

from typing import NamedTuple

import numpy as np

from petsubspace.arrays import Bools, Floats, Ints
from petsubspace.errors import NoResultError
from petsubspace.imaging.resolution import estimate_fwhm
from petsubspace.imaging.smoothing import FWHM_PER_SIGMA, blur, deblur
from petsubspace.kinetics.curves import Curves, ImageBlood
from petsubspace.kinetics.quality import limits

_SMOOTHING = 3.0  # mm, an SD: about a sinus's radius, so that vessels stand out and noise does not
_EARLY = 600.0  # seconds; until then all of the brain has much the same time course
# Sinuses line the brain, and carotids and jugular veins rise to it. Where the mask, blurred by this
# SD in mm, lies between these values is from 35 mm outside the brain to 12 mm inside.
_ZONE_BLUR, _ZONE = 12.0, (0.002, 0.85)
_BRIGHTEST_VOLUME = 4000.0  # mm³, a fifth of the large vessels
_NO_VESSEL = "No vessel stands out in the early frames."

_RADIUS = 8.0  # mm; a segment is what lies this near to its centre
_MOST_SEGMENTS = 24
_APART = 14.0  # mm between centres
_REACH = 17.0  # mm from the centre to a cube's face: the segment, and the blur beyond it
_FAINTEST = 0.4  # of the brightest centre; a narrower vessel is mostly its surroundings

_LUMEN, _SURROUNDINGS = 0.72, 0.45  # above and below these shares of a vessel's smoothed peak
# A sharper first pass is smoothed to this FWHM in mm before it is deconvolved. Left as it was, its
# noise made the scale 15% too high, where the same scans at 8 mm were right.
_WORKING_FWHM = 7.5
_DEBLUR_STEPS = 30
_LEAST_BACKGROUND_SD = 0.05  # of the blood's area, so that no single segment takes all the weight


class Vessels(NamedTuple):
    """The image-derived blood curve, and how it was obtained.

    Attributes:
        blood: The corrected curve.
        uncorrected: The mean (frames,) of the vessels' voxels.
        image: The smoothed first pass (x, y, z), as a share of pure blood.
        voxels: The indices (n, 3) of the voxels that were read.
        fwhm: The resolution that was given or estimated, in mm.
        recovery: The share of the blood's activity that the widest vessels show.
    """

    blood: ImageBlood
    uncorrected: Floats
    image: Floats
    voxels: Ints
    fwhm: float
    recovery: float


def blood_from_image(
    series: Floats, voxel_size: Floats, mask: Bools, brain: Curves, fwhm: float | None = None
) -> Vessels:
    """Find the sinuses and carotids, and read the activity of whole blood in them.

    In the first pass nothing but blood is bright, so deconvolving that image shows what a voxel
    full of blood would hold. That gives each voxel's share of blood, whatever its vessel's size
    and shape. In every frame, a vessel and its surroundings are then two known mixes of blood and
    tissue. Segments count most where their surroundings are even, which is away from the brain.

    Args:
        series: Motion- and decay-corrected activity (x, y, z, frames), NaN where unseen.
        voxel_size: In mm, (3,).
        mask: The brain, (x, y, z).
        brain: Its mean curve, with the frames that may be used.
        fwhm: The image's resolution in mm. By default it is estimated from the brain.

    Raises:
        NoResultError: If the frames miss the first pass or are too long, or no vessel stands out.
    """
    _require_first_pass(brain)
    image, vessels, noise = _first_pass(series, voxel_size, mask, brain)
    fwhm = fwhm or _resolution(series, voxel_size, mask, brain)

    # Each segment is analysed in a cube of voxels around its centre.
    half = np.rint(_REACH / voxel_size).astype(int)
    offsets = np.moveaxis(np.indices(2 * half + 1), 0, -1) - half
    distance = np.linalg.norm(offsets * voxel_size, axis=-1)
    voxels = _segment_centres(vessels, voxel_size)[:, None, None, None] + offsets
    cubes, first_pass = _values_at(series, voxels), np.nan_to_num(_values_at(image, voxels))
    seen = np.isfinite(cubes[..., brain.usable]).all(-1)

    working = max(fwhm, _WORKING_FWHM)
    widened = blur(first_pass, np.sqrt(working**2 - fwhm**2) / FWHM_PER_SIGMA / voxel_size)
    smoothed = blur(widened, _SMOOTHING / voxel_size)
    near = seen & (distance < _RADIUS)
    peaks = np.where(near, smoothed, 0).max((1, 2, 3), keepdims=True)
    lumen = near & (smoothed > _LUMEN * peaks)
    around = seen & (distance < _RADIUS + fwhm / 2) & (smoothed < _SURROUNDINGS * peaks)
    whole = lumen.any((1, 2, 3)) & around.any((1, 2, 3))
    if whole.sum() < 2:
        raise NoResultError("Too little of the vessels stays in view throughout the scan.")

    widest = near & (smoothed > _LUMEN * peaks.max())
    wide = widest.any((1, 2, 3))
    sharp = deblur(widened[wide], working / FWHM_PER_SIGMA / voxel_size, _DEBLUR_STEPS)
    pure_blood = float(sharp[widest[wide]].mean())
    recovery = float(first_pass[widest].mean()) / pure_blood
    # The deconvolution has to undo the smoothing too, so a sharp scan is no safer for its recovery.
    undone = np.log(pure_blood / widened[widest].mean())
    scale_error = float(np.hypot(limits.SPILL_OUT_DOUBT * undone, noise))

    shares = first_pass[whole] / pure_blood
    blood, uncorrected = _unmix(
        cubes[whole], shares, lumen[whole], around[whole], brain, scale_error
    )
    read = voxels[whole][lumen[whole]]
    return Vessels(blood, uncorrected, vessels / pure_blood, read, fwhm, recovery)


def _require_first_pass(brain: Curves) -> None:
    """Raise a `NoResultError` if the frames are too late or too long to show the first pass."""
    timing = brain.timing[brain.usable]
    if timing.start[0] > limits.LATEST_FIRST_PASS_START:
        raise NoResultError("The frames begin after the tracer's first pass.")
    longest = timing.duration[timing.start < limits.LONGEST_FIRST_PASS_FRAME].max()
    few = np.count_nonzero(timing.start < _EARLY) < limits.FEWEST_FIRST_PASS_FRAMES
    if few or longest > limits.LONGEST_FIRST_PASS_FRAME:
        raise NoResultError("The early frames are too long or too few to show the first pass.")


def _first_pass(
    series: Floats, voxel_size: Floats, mask: Bools, brain: Curves
) -> tuple[Floats, Floats, float]:
    """Split each voxel's early curve into blood and brain, and keep the blood.

    The brain's rate of rise is the first guess at the blood's curve, and the curve of the voxels
    that this brings out is the second.

    Args:
        series: Decay-corrected activity (x, y, z, frames), NaN where unseen.
        voxel_size: In mm, (3,).
        mask: The brain, (x, y, z).
        brain: Its mean curve, with the frames that may be used.

    Returns:
        A weighted sum (x, y, z) of the early frames, in which brain tissue cancels; its smoothed
        copy, set to zero away from where the large vessels lie; and that copy's SD, relative to
        its value in the brightest vessels.
    """
    early = np.flatnonzero(brain.usable & (brain.timing.start < _EARLY))
    tissue, timing = brain.values[0, early], brain.timing[early]
    if tissue.max() <= 0:
        raise NoResultError(_NO_VESSEL)
    near = blur(mask.astype(np.float32), _ZONE_BLUR / voxel_size)
    zone = (near > _ZONE[0]) & (near < _ZONE[1])
    count = min(int(_BRIGHTEST_VOLUME / voxel_size.prod()) + 1, zone.size)

    blood, activity = np.maximum(np.gradient(tissue, timing.mid), 0), tissue
    weights = np.zeros(len(brain.timing))
    for _ in range(2):
        precision = np.sqrt(timing.weights / np.maximum(activity, 0.2 * activity.max()))
        design = np.column_stack([blood / (blood.max() or 1), tissue / tissue.max()])
        weights[early] = np.linalg.pinv(design * precision[:, None])[0] * precision
        image = _weighted_sum(series, weights)
        seen = np.isfinite(image)
        smoothed = blur(np.where(seen, image, 0), _SMOOTHING / voxel_size)
        vessels = smoothed * (zone & seen)
        brightest = vessels >= np.partition(vessels.ravel(), -count)[-count]
        blood = np.nan_to_num(series[brightest][:, early]).mean(0)
        activity = tissue + blood

    around = smoothed[mask & zone & seen]
    rising = timing.duration * (timing.mid <= timing.mid[blood.argmax()])
    if not len(around) or rising @ blood <= rising @ tissue:  # blood outshines the brain at first
        raise NoResultError(_NO_VESSEL)
    low, middle = np.quantile(around, [0.16, 0.5])  # vessels widen only the upper half
    level = vessels[brightest].mean()
    if level <= max(middle, 0) + limits.LEAST_VESSEL_CONTRAST * (middle - low):
        raise NoResultError(_NO_VESSEL)
    return image, vessels, float((middle - low) / level)


def _weighted_sum(series: Floats, weights: Floats) -> Floats:
    """Sum the frames of ``series`` by ``weights``. Frames of weight 0 may hold NaN."""
    total = np.zeros(series.shape[:3], np.float32, order="F")
    for frame in np.flatnonzero(weights):
        total += np.float32(weights[frame]) * series[..., frame]
    return total


def _segment_centres(vessels: Floats, voxel_size: Floats) -> Ints:
    """Find the peaks (segments, 3) of a smooth image of the vessels, the brightest first."""
    left = np.argwhere(vessels >= _FAINTEST * vessels.max())
    left = left[np.argsort(-vessels[*left.T], kind="stable")]
    centres: list[Ints] = []
    while len(left) and len(centres) < _MOST_SEGMENTS:
        centres.append(left[0])
        left = left[np.linalg.norm((left - left[0]) * voxel_size, axis=1) > _APART]
    return np.array(centres)


def _values_at(image: Floats, voxels: Ints) -> Floats:
    """Read an image or a series at ``voxels`` (..., 3). Those beyond its grid give NaN."""
    inside = np.clip(voxels, 0, np.subtract(image.shape[:3], 1))
    values = image[*np.moveaxis(inside, -1, 0)].astype(np.float32)
    values[(inside != voxels).any(-1)] = np.nan
    return values


def _unmix(
    cubes: Floats,
    shares: Floats,
    lumen: Bools,
    around: Bools,
    brain: Curves,
    scale_error: float,
) -> tuple[ImageBlood, Floats]:
    """Solve each segment for its blood and tissue curves, and average the blood over segments.

    Args:
        cubes: The series around each segment, (segments, x, y, z, frames).
        shares: Each voxel's fraction of blood, (segments, x, y, z).
        lumen: The voxels inside the vessel, in that shape.
        around: The voxels of its background, in that shape.
        brain: The brain's mean curve.
        scale_error: The relative error of ``shares``.

    Returns:
        The blood with its errors, and the uncorrected mean (frames,) of the lumina.
    """
    inner, outer = _means(cubes, lumen), _means(cubes, around)
    inner_share, outer_share = _means(shares, lumen)[:, None], _means(shares, around)[:, None]
    contrast = (inner - outer) / (inner_share - outer_share)
    tissue = outer - outer_share * contrast
    curves = tissue + contrast

    duration = brain.timing.duration * brain.usable
    areas = np.nan_to_num(cubes) @ duration.astype(np.float32)
    background_variance = _means(areas**2, around) - _means(areas, around) ** 2
    floor = _LEAST_BACKGROUND_SD * np.median(np.nan_to_num(curves) @ duration)
    weights = (inner_share - outer_share)[:, 0] ** 2 / (background_variance + floor**2)
    weights /= weights.sum()
    activity = weights @ curves
    variance = weights**2 @ (curves - activity) ** 2 / (1 - weights @ weights)
    spill_in = weights @ (tissue * (1 - inner_share) / inner_share)
    shared = np.hypot(limits.SPILL_IN_DOUBT * spill_in, limits.BRAIN_SPILL_DOUBT * brain.values[0])
    return ImageBlood(activity, np.sqrt(variance), scale_error, shared), weights @ inner


def _resolution(series: Floats, voxel_size: Floats, mask: Bools, brain: Curves) -> float:
    """Estimate the FWHM in mm, from the sums of the odd and of the even frames."""
    weights, odd = brain.timing.weights * brain.usable, brain.usable.cumsum() % 2
    halves = np.array([_weighted_sum(series, weights * half) for half in (odd, 1 - odd)])
    return estimate_fwhm(halves, mask, voxel_size)


def _means(cubes: Floats, chosen: Bools) -> Floats:
    """The means (segments, ...) of the chosen voxels of each cube."""
    return np.array([cube[own].mean(0) for cube, own in zip(cubes, chosen, strict=True)], float)
