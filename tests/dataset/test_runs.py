import numpy as np
import pytest

from petsubspace.dataset import files
from petsubspace.dataset.curves.curve_tables import find_curve_table, has_combined_table
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.scan import find_scan
from petsubspace.dataset.sidecar.joined_runs import (
    clock_offsets,
    join_acquisitions,
    joined_table_factors,
)
from petsubspace.errors import NoResultError
from petsubspace.settings import Analysis
from reading import blood_of, described
from studies import PLASMA, TIME, TIMING, TISSUES, read_tsv

EARLY, LATE = TIMING[:19], TIMING[20:]
BOTH = TIMING[np.arange(26) != 19]
RESTART = int(LATE.start[0])
DECAYED = 0.5 ** (RESTART / TIMING.half_life)
OWN_CLOCK = {"FrameTimesStart": LATE.start - RESTART, "InjectionStart": -RESTART}


def clock(seconds):
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def two_runs(study, second, first=None):
    return [
        described(study, "sub-01_run-1", timing=EARLY, **(first or {})),
        described(study, "sub-01_run-2", timing=LATE, **second),
    ]


LATER = OWN_CLOCK | {"TimeZero": clock(12 * 3600 + RESTART)}


@pytest.mark.parametrize(
    ("first", "second", "factor"),
    [
        ({}, {}, 1),
        ({}, {"InjectionStart": None, "TimeZero": None}, 1),
        ({}, {"Units": "Bq/mL"}, 1e-3),
        ({}, {"ImageDecayCorrectionTime": RESTART}, 1 / DECAYED),
        ({}, LATER, 1 / DECAYED),
        ({}, LATER | {"InjectionStart": None}, 1 / DECAYED),
        ({}, LATER | {"TimeZero": None}, 1 / DECAYED),
        ({}, OWN_CLOCK, 1 / DECAYED),
        ({}, LATER | {"ImageDecayCorrectionTime": -RESTART}, 1),
        ({}, LATER | {"ImageDecayCorrected": False}, LATE.decay_factors()),
        ({}, LATER | {"ImageDecayCorrected": False, "InjectionStart": None}, LATE.decay_factors()),
        ({"InjectionStart": None}, LATER, 1 / DECAYED),
        (
            {"TimeZero": "23:50:00"},
            LATER | {"TimeZero": clock(RESTART - 600), "InjectionStart": None},
            1 / DECAYED,
        ),
    ],
)
def test_runs_come_onto_the_first_ones_clock_and_scale(study, first, second, factor):
    joined, factors = join_acquisitions(two_runs(study, second, first))
    np.testing.assert_allclose(joined.timing.start, BOTH.start)
    np.testing.assert_allclose(factors, np.r_[np.ones(19), factor * np.ones(7 - 1)])
    assert (joined.decay_corrected, joined.from_becquerels(0)) == (True, 1e-3)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (LATER | {"InjectionStart": 0}, f"injected {RESTART} s after.*separate injections"),
        (OWN_CLOCK | {"InjectionStart": 0}, "overlap or are separate injections"),
        (OWN_CLOCK | {"InjectionStart": None, "TimeZero": None}, "overlap"),
        ({"FrameTimesStart": LATE.start - 1000}, "overlap"),
        ({"TracerRadionuclide": "F18"}, "separate injections"),
        ({"Units": "counts"}, "cannot be converted"),
        ({"ImageDecayCorrectionTime": None}, "lacks ImageDecayCorrectionTime"),
    ],
)
def test_runs_that_are_not_plainly_one_injection_are_refused(study, second, cause):
    with pytest.raises(NoResultError, match=cause):
        join_acquisitions(two_runs(study, second))


def test_a_first_run_in_an_unknown_unit_is_the_one_that_is_named(study):
    with pytest.raises(NoResultError, match=r"^run 1 cannot be converted.*'counts'"):
        join_acquisitions(two_runs(study, {}, first={"Units": "counts"}))


@pytest.mark.parametrize("layout", ["sub-01", "sub-01_run-1", "split"])
def test_the_blood_of_combined_runs(study, layout):
    acquisitions = two_runs(study, LATER)
    joined, _ = join_acquisitions(acquisitions)
    runs = {ScanName(f"sub-01_run-{n}"): at for n, at in enumerate(clock_offsets(acquisitions), 1)}
    table = study.add_blood("sub-01_run-1" if layout == "split" else layout)
    if layout == "split":
        rows = read_tsv(table)
        files.write_table(table, rows[rows["time"] < RESTART])
        late = (rows[rows["time"] >= RESTART] - [RESTART, 0, 0]) * [1, DECAYED, 1]
        files.write_table(study.add_blood("sub-01_run-2"), late)
    parent = blood_of(study, acquisition=joined, runs=runs).parent
    np.testing.assert_allclose(parent.integral(LATE.mid), PLASMA.integral(LATE.mid), rtol=0.01)


def test_a_row_for_a_run_is_on_that_runs_clock(study):
    first, second = two_runs(study, LATER)
    for run, acquisition in enumerate((first, second), 1):
        curves = acquisition.frame_columns() | {"cortex": np.ones(len(acquisition.timing))}
        files.write_table(study.path(f"sub-01_run-{run}", "seg-a_tacs.tsv", study.derived), curves)
    study.add_blood("sub-01")
    rows = {"scan": ["sub-01", "sub-01_run-2"]}
    times = [first.starts[3], second.starts[1]]
    files.write_table(table := study.root / "out.tsv", rows | {"time": times, "frame_start": times})
    analysis = Analysis(source="tacs", seg="a", exclude_frames=table, exclude_samples=table)
    scan = find_scan(study.bids, "sub-01", [study.derived], analysis)
    expected = (times[0], times[1] + RESTART)
    assert scan.excluded == expected
    assert scan.blood.excluded == tuple((time, "") for time in expected)


def test_petpreps_one_table_is_recognised(study):
    two_runs(study, LATER)
    runs = [ScanName(f"sub-01_run-{run}") for run in (1, 2)]
    settings = study.settings(*study.from_curves)
    table = study.add_curves()
    study.path("sub-01", "pet.json").unlink()
    assert has_combined_table(runs, settings)
    assert find_curve_table(runs[0].without_run, settings).source.path == table
    study.add_curves("sub-01_run-1")
    assert not has_combined_table(runs, settings)


def test_the_curves_tell_whether_a_joined_table_was_rescaled(study):
    runs = two_runs(study, LATER)
    true = BOTH.average(TIME, np.array([t.curve(TIME, PLASMA.activity) for t in TISSUES.values()]))
    for late in (1, DECAYED):
        stored = true * np.where(BOTH.start < RESTART, 1, late)
        np.testing.assert_allclose(stored * joined_table_factors(stored, runs), true)
    with pytest.raises(NoResultError, match="does not show whether"):
        joined_table_factors(true * np.where(BOTH.start < RESTART, 1, DECAYED**0.5), runs)
