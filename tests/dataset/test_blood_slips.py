"""One wrong cell in a sound blood table: the input stays right, or the blood is refused."""

import numpy as np
import pytest

from petsubspace.dataset import files
from petsubspace.dataset.blood.measured import read_blood
from reading import described, said
from studies import PLASMA, TIMING

TOTAL, WHOLE = "plasma_radioactivity", "whole_blood_radioactivity"
FRACTION = "metabolite_parent_fraction"
DRAWN = np.r_[10:130:10, 180, 300, 600, 900, 1500, 2100, 2700, 3600, 4500, 5400].astype(float)
LATE = TIMING.mid[-8:]
SLIPS = {"times ten": lambda x: 10 * x, "a tenth": lambda x: x / 10}
SLIPS |= {"-1": lambda x: -1, "-999": lambda x: -999}


def sound(noise=0.0, seed=0):
    fraction = 0.2 + 0.8 * np.exp(-DRAWN / 1500)
    total = np.interp(DRAWN, PLASMA.time, PLASMA.activity) / fraction
    errors = np.exp(noise * np.random.default_rng(seed).normal(size=(2, len(DRAWN))))
    return {
        "time": DRAWN,
        TOTAL: total * errors[0],
        WHOLE: total * errors[1] / 1.3,
        FRACTION: fraction,
    }


@pytest.fixture
def read(study):
    acquisition, path = described(study), study.path("sub-01", "recording-manual_blood.tsv")
    metadata = dict.fromkeys((TOTAL, WHOLE), {"Units": "kBq/mL"})  # noqa: RUF024

    def read(columns):
        path.write_text(files.table_text(columns))
        return read_blood([path], [metadata], acquisition, parent_fraction="hill")

    return read


@pytest.mark.parametrize("slip", [*SLIPS][:3])
@pytest.mark.parametrize("columns", [[TOTAL], [TOTAL, WHOLE], [FRACTION]], ids="+".join)
def test_a_slip_in_any_row(read, columns, slip):
    clean, refused = read(sound()).parent.integral(LATE), 0
    for row in range(1, len(DRAWN)):
        table = sound()
        for column in columns:
            table[column][row] = SLIPS[slip](table[column][row])
        blood = read(table)
        refused += blood.parent is None
        if blood.parent:
            # The rise is so steep that a low first sample is possible, and does no harm.
            assert row == 1 or f"line {row + 2} " in said(blood, "withheld")
            np.testing.assert_allclose(blood.parent.integral(LATE), clean, rtol=0.05)
    assert refused <= 4 or (columns, slip) == ([FRACTION], "times ten")


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_no_slip(read, seed):
    blood = read(sound(noise=0.15, seed=seed))
    assert (blood.refusal, blood.findings) == (None, [])


@pytest.mark.parametrize(
    ("row", "value", "scale"), [(0, 100, 1), (15, 1.6, 1), (0, 1, 100), (21, 0.2, 100)]
)
def test_fractions_mixed_with_percent_are_refused_by_their_line(read, row, value, scale):
    table = sound()
    table[FRACTION] *= scale
    table[FRACTION][row] = value
    blood = read(table)
    assert f"mixes fractions and percent in {FRACTION}: line {row + 2} " in blood.refusal
    assert blood.samples is None


def test_percent_may_fall_below_one(read):
    fraction = np.exp(-DRAWN / 900)
    as_percent = read(sound() | {FRACTION: 100 * fraction}).parent
    np.testing.assert_allclose(
        as_percent.activity, read(sound() | {FRACTION: fraction}).parent.activity, 1e-6
    )


@pytest.mark.parametrize("row", range(3))
@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_among_three_late_samples(read, row, slip):
    table = {name: values[-5::2].copy() for name, values in sound().items() if name != WHOLE}
    table[TOTAL][row] = SLIPS[slip](table[TOTAL][row])
    assert list(read(table).samples.time) == list(np.delete(table["time"], row))


def test_blood_that_precedes_the_injection_is_refused(read):
    blood = read(sound() | {"time": DRAWN - 300})
    assert blood.parent is None
    assert "before the injection" in blood.refusal


def test_only_samples_near_a_lone_parent_fraction_calibrate(read):
    table = sound()
    table[FRACTION][:-1] = np.nan
    blood = read(table)
    assert "no parent fraction between 0 and 5400 s" in blood.refusal
    assert list(blood.samples.time) == [5400]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(30))
def test_any_mangled_table_gives_a_finite_input_or_a_reason(read, seed):
    rng = np.random.default_rng(seed)
    table = {name: values.copy() for name, values in sound(0.05, seed).items()}
    for name in rng.choice(list(table), rng.integers(1, 4)):
        rows = rng.random(len(DRAWN)) < rng.choice([0.1, 0.5, 0.9, 1])
        table[name][rows] *= rng.choice([np.nan, np.nan, 0, -1, 1e-3, 0.3, 60])
    blood = read(table)
    if blood.parent:
        assert np.isfinite([blood.parent.activity, *blood.parent.errors]).all()
    assert bool(blood.parent) != bool(blood.refusal)
    assert bool(blood.samples) != bool(blood.samples_error)
