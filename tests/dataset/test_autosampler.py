"""Tubes are the standard, and an autosampler fills in between them."""

import numpy as np
import pytest

from petsubspace.dataset import files
from petsubspace.dataset.blood.measured import read_blood
from petsubspace.kinetics.blood import samples
from reading import described, said
from studies import PLASMA, TIMING

TOTAL, WHOLE = "plasma_radioactivity", "whole_blood_radioactivity"
FRACTION = "metabolite_parent_fraction"
TUBES = np.array([240.0, 600, 900, 1800, 2700, 3600, 5416])
MOMENTS = np.array([150.0, 4000])  # K1 feels the area up to the first, and V_T up to the second


def fraction(time):
    return 0.2 + 0.8 * np.exp(-time / 1500)


def whole(time):
    return np.interp(time, PLASMA.time, PLASMA.activity) / fraction(time) / 1.3


def tubes(time=TUBES):
    return {"time": time, TOTAL: 1.3 * whole(time), WHOLE: whole(time), FRACTION: fraction(time)}


@pytest.fixture
def read(study):
    acquisition = described(study)

    def read(manual, counts=None, step=1.0, end=800, fields=(), **options):
        tables = {"manual": manual}
        if counts:
            time = np.arange(step, end, step)
            noise = np.random.default_rng(0).normal(1, 0.03, len(time))
            tables["line"] = {"time": time, WHOLE: counts(time) * noise}
        paths = [study.path("sub-01", f"recording-{label}_blood.tsv") for label in tables]
        for path, columns in zip(paths, tables.values(), strict=True):
            path.write_text(files.table_text(columns))
        sidecar = {name: {"Units": "kBq/mL"} for name in (TOTAL, WHOLE)} | dict(fields)
        return read_blood(paths, [sidecar] * len(paths), acquisition, **options)

    return read


def assert_right(blood):
    np.testing.assert_allclose(blood.parent.integral(MOMENTS), PLASMA.integral(MOMENTS), 0.04)
    assert not said(blood, "warning")


@pytest.mark.parametrize("end", [230, 400, 1000])
@pytest.mark.parametrize("factor", [0.5, 0.7, 1, 1.4])
def test_the_tubes_set_the_scale(read, factor, end):
    blood = read(tubes(), lambda time: factor * whole(time), end=end)
    assert_right(blood)
    assert ("was scaled" in said(blood, "assumed")) == (factor != 1)


@pytest.mark.parametrize(
    "counts",
    [
        lambda time: whole(time) * np.where(time > 200, 0.02, 1),
        lambda time: 0.7 * whole(time) * np.where(time > 420, 0.03, 1),
        lambda time: whole(time) * np.where(abs(time - 420) < 40, 0.03, 1),
        lambda time: whole(time) * np.where(time > 420, 0.6, 1),
    ],
    ids=["rinsed before any tube", "low and rinsed", "flushed", "diluted"],
)
def test_counts_that_the_tubes_do_not_bear_out_are_left_out(read, counts):
    blood = read(tubes(), counts)
    assert_right(blood)
    assert "do not bear them out" in said(blood, "assumed")
    assert "Outliers" not in said(blood, "assumed")


@pytest.mark.parametrize(
    "counts",
    [
        lambda time: whole(np.minimum(time, 110)),
        lambda time: whole(time) * 0.5 ** (time / TIMING.half_life),
    ],
    ids=["pump stops", "not decay corrected"],
)
def test_a_contradiction_costs_the_input_but_not_the_samples(read, counts):
    blood = read(tubes(), counts)
    assert "recording-line_blood.tsv: contradicts the tubes" in blood.refusal
    true = np.interp(TUBES, PLASMA.time, PLASMA.activity)
    np.testing.assert_allclose(blood.samples.activity, true, rtol=0.02)


def test_the_advice_on_a_pump_that_stopped_works(read):
    assert_right(read(tubes(), lambda time: np.where(time < 110, whole(time), np.nan)))


@pytest.mark.parametrize("row", range(3))
def test_one_bad_tube_does_not_cost_a_sound_autosampler(read, row):
    drawn = tubes()
    drawn[WHOLE][row] *= 10
    assert_right(read(drawn, whole, end=1000))


def test_a_long_record_is_fitted_as_few_counts(read, monkeypatch):
    sizes, fit = [], samples._likeliest
    monkeypatch.setattr(samples, "_likeliest", lambda *a: sizes.append(len(a[0])) or fit(*a))
    parent = read(tubes(), whole, step=6, end=5400).parent
    assert parent.integral(MOMENTS)[1] == pytest.approx(PLASMA.integral(MOMENTS)[1], rel=0.03)
    assert 0 < sizes[0] < 200


def test_dispersion_is_undone_only_where_there_is_any(read):
    drawn = tubes(np.r_[10:130:10, 180, TUBES])
    for counts, fields in ((None, {}), (whole, {"DispersionCorrected": "true"})):
        stated = read(drawn, counts, fields=fields | {"DispersionConstant": 10})
        np.testing.assert_array_equal(stated.parent.activity, read(drawn, counts).parent.activity)


def test_one_value_is_excluded_by_its_nominal_time(read):
    drawn = tubes()
    drawn[FRACTION][-1] *= 0.6
    blood = read(drawn, whole, excluded=[(5400, FRACTION)])
    drawn[FRACTION][-1] = np.nan
    np.testing.assert_array_equal(blood.parent.activity, read(drawn, whole).parent.activity)
    assert f"{FRACTION} in line 8 " in said(blood, "assumed")


def test_a_nominal_time_names_a_tube_unless_another_is_as_near(read):
    drawn = tubes(np.r_[100, 130, TUBES])
    assert 600 not in read(drawn, whole, excluded=[(590, "")]).samples.time
    assert "The nearest is at 100 s" in read(drawn, excluded=[(114, "")]).refusal


def test_whole_blood_ten_times_too_high_is_flagged_unless_it_is_trusted(read):
    drawn = tubes(np.r_[10:130:10, 180, TUBES])
    drawn[WHOLE] *= 10
    blood = read(drawn)
    assert (bool(blood.parent), blood.whole_blood) == (True, None)
    assert "--trust-blood" in said(blood, "warning")
    trusted = read(drawn, trust_blood=True)
    assert (bool(trusted.whole_blood), said(trusted, "warning")) == (True, "")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("time", "unit"),
    [
        (1000 * TUBES, "milliseconds"),
        (36000 + TUBES, "times of day"),
        ([f"10:{minute}:00" for minute in range(10, 17)], "clock times"),
    ],
)
def test_a_wrong_unit_of_time_is_named(read, time, unit):
    assert unit in said(read(tubes() | {"time": time}), "withheld")
