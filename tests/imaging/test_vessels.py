"""Blood from an analytic head: a ball of brain, a sinus on top of it and two vessels below."""

import re
from functools import cache

import nibabel as nb
import numpy as np
import pandas as pd
import pytest
from scipy import fft, ndimage, signal

from petsubspace.anatomy.vessels import blood_from_image
from petsubspace.dataset.writing.outputs import read_image_blood
from petsubspace.errors import NoResultError
from petsubspace.imaging.resolution import estimate_fwhm
from petsubspace.interfaces.frames import ChooseFrames
from petsubspace.interfaces.vessels import FindVessels
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.timing import FrameTiming

TIMING = FrameTiming.from_durations([20] * 6 + [60] * 3 + [300] * 3 + [1200] * 2)
SECONDS = np.arange(TIMING.end[-1] + 1)
SINCE = np.maximum(SECONDS - 15, 0)
BLOOD = 6 * SINCE * np.exp(-SINCE / 20) + 5 * (np.exp(-SINCE / 3000) - np.exp(-SINCE / 20))
SIZE = np.full(3, 2.5)
X, Y, Z = np.ix_(*[2.5 * np.arange(-n, n) for n in (24, 24, 30)])
BALL = np.sqrt(X**2 + Y**2 + (Z - 10) ** 2)
MASK = BALL < 42


def tissue(k1, k2):
    return signal.lfilter([k1 / 60], [1, k2 / 60 - 1], BLOOD)


@cache
def head(radius=5.0, fwhm=6.0, timing=TIMING):
    axes = (
        np.hypot(X, BALL - 44 - radius) + 99 * (Z < 25),
        np.hypot(abs(X) - 20, Y) + 99 * (Z > -38),
    )
    vessel = np.clip(0.5 + (radius - np.minimum(*axes)) / 2.5, 0, 1) * (radius > 0)
    parts = np.array([vessel, MASK * (1 - vessel), ~MASK * (1 - vessel)])
    parts = ndimage.gaussian_filter(parts, fwhm / 2.355 / 2.5, axes=(1, 2, 3))
    curves = timing.average(SECONDS, np.array([BLOOD, tissue(0.3, 0.06), tissue(0.03, 0.05)]))
    series = np.tensordot(parts, curves, (0, 0))
    noise = np.random.default_rng(0).normal(size=series.shape)
    return np.float32(series + noise * np.sqrt(series / timing.duration))


def read(series, fwhm=6.0, timing=TIMING, unusable=()):
    brain = Curves.of(np.nanmean(series[MASK], 0), timing)
    brain = brain.without(np.isin(np.arange(len(timing)), unusable))
    return blood_from_image(series, SIZE, MASK, brain, fwhm)


def area_errors(curve):
    windows = np.array([TIMING.duration * (TIMING.start < 300), TIMING.duration])
    return windows @ curve / (windows @ TIMING.average(SECONDS, BLOOD)) - 1


@pytest.mark.parametrize(("radius", "fwhm"), [(4.0, 4.0), (5.0, 6.0), (7.0, 6.0), (5.0, 8.0)])
def test_blood_is_recovered_whatever_the_vessels_size_and_the_resolution(radius, fwhm):
    found = read(head(radius, fwhm), fwhm)
    errors = area_errors(found.blood.activity)
    assert np.abs(errors).max() < 0.15
    assert abs(errors[0]) < abs(area_errors(found.uncorrected)[0])
    assert abs(errors[1]) < 1.96 * found.blood.area_error(TIMING.duration) < 0.5


def test_a_narrower_vessel_recovers_less_and_is_less_certain():
    narrow, wide = read(head(5.0, 8.0), 8.0), read(head(7.0))
    assert narrow.recovery < wide.recovery < 1
    assert narrow.blood.scale_error > wide.blood.scale_error


def test_scale_and_flips_change_nothing():
    brain = Curves.of(1000 * head()[MASK].mean(0), TIMING)
    other = blood_from_image(1000 * head()[::-1, :, ::-1], SIZE, MASK[::-1, :, ::-1], brain, 6.0)
    np.testing.assert_allclose(other.blood.activity, 1000 * read(head()).blood.activity, rtol=0.01)


def test_what_leaves_the_view_and_a_broken_frame_take_no_part():
    series = head().copy()
    series[:, :, :6, -3:], series[..., 7] = np.nan, 1e6
    activity = read(series, unusable=[7]).blood.activity
    np.testing.assert_allclose(*np.delete([activity, read(head()).blood.activity], 7, 1), rtol=0.1)


@pytest.mark.parametrize(
    ("radius", "timing", "reason"),
    [
        (0.0, TIMING, "No vessel stands out"),
        (5.0, FrameTiming.from_durations([300] * 6), "too long"),
        (5.0, TIMING[6:], "begin after"),
    ],
)
def test_no_curve_is_given_without_a_first_pass_or_a_vessel(radius, timing, reason):
    with pytest.raises(NoResultError, match=reason):
        read(head(radius, timing=timing), timing=timing)


@pytest.mark.parametrize("fwhm", [4.0, 8.0])
def test_resolution_is_found_in_a_noisy_image_with_detail_on_every_scale(fwhm):
    rng, shape = np.random.default_rng(1), (64, 64, 64)
    k = np.linalg.norm(np.meshgrid(*[2 * np.pi * fft.fftfreq(64, 2.0)] * 3), axis=0) + 1e-9
    gain = (k > 0.01) * k**-1.5 * np.exp(-0.5 * (k * fwhm / 2.355) ** 2)
    image = fft.ifftn(fft.fftn(rng.normal(size=shape)) * gain).real
    halves = np.float32(image + rng.normal(0, 0.2 * image.std(), (2, *shape)))
    halves[0, :, :, :5] = np.nan
    assert estimate_fwhm(halves, np.ones(shape, bool), np.full(3, 2.0)) == pytest.approx(fwhm, 0.05)


def test_pure_noise_has_no_resolution():
    halves = np.random.default_rng(0).normal(size=(2, *MASK.shape)).astype(np.float32)
    with pytest.raises(NoResultError, match="--psf"):
        estimate_fwhm(halves, MASK, SIZE)


def test_the_stage_writes_every_frame_and_sets_it_against_arterial_blood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, voxels in {"pet": head(), "mask": np.uint8(MASK)}.items():
        nb.Nifti1Image(voxels, np.diag([*SIZE, 1])).to_filename(f"{name}.nii")
    drawn = pd.DataFrame({"time": SECONDS + 100, "parent": BLOOD, "whole_blood": 2 * BLOOD})
    drawn.to_csv("blood.tsv", sep="\t", index=False)
    metadata = {
        "FrameTimesStart": (TIMING.start + 100).tolist(),
        "FrameDuration": TIMING.duration.tolist(),
        "InjectionStart": 100,
        "ImageDecayCorrected": True,
    }
    inputs = {"series": "pet.nii", "mask": "mask.nii", "metadata": metadata}
    frames = ChooseFrames(**inputs).run().outputs.frames
    filtered = inputs | {"metadata": metadata | {"ReconFilterSize": 7}}
    assert not FindVessels(**filtered, frames=frames, psf=6.0).run().outputs.image_blood
    path = (
        FindVessels(**inputs, frames=frames, blood="blood.tsv", psf=6.0).run().outputs.image_blood
    )
    table = tmp_path / path
    assert pd.read_csv(table, sep="\t")["frame_start"].tolist() == metadata["FrameTimesStart"]
    blood = read_image_blood(table, used=np.full(len(TIMING.start), True))
    assert np.abs(area_errors(blood.activity)).max() < 0.15
    figure = next(tmp_path.rglob("*imageblood*.svg")).read_text()
    ratios = re.search(r"arterial blood's: (\S+) in the first 5 min, (\S+) in all", figure).groups()
    assert list(map(float, ratios)) == pytest.approx([0.5, 0.5], rel=0.15)
