import json

import numpy as np
import pytest

from petsubspace.dataset.sidecar.acquisition import read_acquisition, with_derivative
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.kinetics.timing import FrameTiming
from reading import described
from studies import TIMING

FLUORINE = FrameTiming(TIMING.start, TIMING.duration, 6586.2)
TIME, FACTORS = "ImageDecayCorrectionTime", "DecayCorrectionFactor"
LATE = {"FrameTimesStart": TIMING.start + 400, TIME: None}


def factors(to=0.0, timing=TIMING):
    return timing.decay_factors() * 0.5 ** (to / timing.half_life)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"DecayCorrection": "NONE"}, "is true, but the scanner's DecayCorrection is NONE"),
        ({"DecayCorrection": "START", "ImageDecayCorrected": False}, "is false, but"),
        ({"ImageDecayCorrected": False, "DecayFactor": factors()}, "records a correction"),
        ({FACTORS: factors(TIMING.start)}, "to its own start only"),
        ({FACTORS: factors(timing=FLUORINE)}, "doubles every 110 min"),
        ({FACTORS: factors(), "TracerRadionuclide": "F18"}, "doubles every 20.4 min"),
    ],
)
def test_a_contradiction_that_spoils_the_curves_refuses_the_scan(study, changes, cause):
    with pytest.raises(BadInputError, match=f"pet.json: .*{cause}"):
        described(study, **changes)


FAULTS = [
    ({TIME: 4444, FACTORS: factors()}, f"4444 s, but its {FACTORS} corrects to -?0 s"),
    ({TIME: -120, "DecayFactor": factors()}, "-120 s, but its DecayFactor"),
    ({TIME: 900, FACTORS: factors(timing=FLUORINE), "TracerRadionuclide": "F18"}, "900 s, but"),
    ({TIME: 600, "DecayCorrection": "ADMIN"}, r"DecayCorrection \(ADMIN\) corrects to 0 s"),
    (LATE | {TIME: 0, "DecayCorrection": "START"}, "corrects to 400 s"),
    ({"RadionuclideHalfLife": 6588}, "is C11, but its RadionuclideHalfLife is that of F18"),
    ({"FrameTimesStart": [0], "FrameDuration": [600], FACTORS: [4.7]}, "corrects to -24.. s"),
    ({TIME: -3600}, "far from both"),
    ({TIME: 4444}, "far from both"),
]
REFERENCES = [
    ({FACTORS: factors(-30)}, 0),
    ({FACTORS: [1.07] * 26, "DecayFactor": "unknown"}, 0),
    ({TIME: 600}, 600),
    ({FACTORS: [1] * 26}, 0),
    ({TIME: -3600, FACTORS: factors(-3600)}, -3600),
    ({TIME: 600, FACTORS: factors(600), "DecayCorrection": "ADMIN"}, 600),
    (LATE | {"InjectionStart": 90, "DecayCorrection": "ADMIN", "ImageDecayCorrected": None}, 90),
    (LATE | {"DecayCorrection": "START"}, 400),
    (LATE | {FACTORS: factors()}, 400),
    ({"ImageDecayCorrected": False, "InjectionStart": 20, FACTORS: [1] * 26}, 20),
]


@pytest.mark.parametrize(("changes", "cause"), FAULTS)
def test_a_contradiction_about_the_time_costs_absolute_values_only(study, changes, cause):
    acquisition = described(study, **changes)
    with pytest.raises(NoResultError, match=cause):
        acquisition.from_becquerels(0)


@pytest.mark.parametrize(("changes", "time"), REFERENCES)
def test_the_reference_is_taken_from_whatever_states_it(study, changes, time):
    expected = 1e-3 * 0.5 ** (time / TIMING.half_life)
    assert described(study, **changes).from_becquerels(0) == pytest.approx(expected)


@pytest.mark.parametrize("changes", [LATE, *(changes for changes, _ in FAULTS + REFERENCES)])
def test_the_fields_that_we_write_read_back_the_same(study, changes):
    first = described(study, **changes)
    stored = first.sidecar_fields(as_stored=True)
    assert described(study, Note="new", **changes).sidecar_fields(as_stored=True) == stored
    for fields, wanted in (
        (stored, first.decay_factors),
        (first.sidecar_fields(), 1),
        (with_derivative(first.metadata, first.sidecar_fields()), 1),
    ):
        again = read_acquisition(json.loads(json.dumps(fields)), None, study.root)
        assert (again.decay_reference, again.fault) == (first.decay_reference, first.fault)
        np.testing.assert_array_equal(again.timing.start, first.timing.start)
        np.testing.assert_array_equal(again.decay_factors, wanted)


def test_a_derivative_has_the_last_word_on_its_values(study):
    raw = described(study, ImageDecayCorrected=False, DecayCorrection="NONE").metadata
    own = {"ImageDecayCorrected": True, "radioactivity": {"Units": "Bq/mL"}}
    derived = read_acquisition(with_derivative(raw, own), 26, study.root)
    assert (derived.decay_corrected, derived.from_becquerels(0)) == (True, 1)
