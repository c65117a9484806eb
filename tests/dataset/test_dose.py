"""SUV from sidecars as converters and people write them, against the arithmetic."""

import numpy as np
import pytest

from petsubspace.dataset.loaded_scan import load_scan
from petsubspace.dataset.names import ScanName
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.interfaces.frames import ChooseFrames
from petsubspace.interfaces.models import FitModels
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.models.shared.uptake_window import lacks_uptake
from petsubspace.kinetics.quality.screening import Screening
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.study import write_curves
from reading import described
from studies import PLASMA, TIME, TISSUES, read_json, read_tsv, run_stage

SCAN = "sub-01_ses-a"
LATE, F18 = 5000.0, 6586.2
LEFT = 0.5 ** (LATE / F18)  # of the dose, when the late scan begins
PER_WEIGHT = 2500.0  # 200 MBq in 80 kg, as Bq/g
SOUND = {
    **{"TracerRadionuclide": "F18", "Units": "Bq/mL", "BodyWeight": 80},
    **{"InjectedRadioactivity": 200, "InjectedRadioactivityUnits": "MBq"},
    **{"FrameTimesStart": [LATE, LATE + 600], "FrameDuration": [600, 600]},
}
OWN_CLOCK = {"FrameTimesStart": [0, 600], "InjectionStart": -LATE, "DecayCorrection": "START"}
NO_DOSE = {"InjectedRadioactivity": None, "InjectedRadioactivityUnits": None}


def dose_of(study, suv=1.0, **changes):
    """As a stage checks it, for a brain of this SUV."""
    fields = SOUND | changes
    study.add_header(SCAN, frames=len(fields["FrameDuration"] or [0]), **fields)
    scan = study.prepare(scan=SCAN)
    dose, timing = scan.dose, scan.acquisition.timing
    return dose.checked_against(Curves.of([suv * (dose.per_weight or 1)] * len(timing), timing))


@pytest.mark.parametrize(
    ("changes", "share"),
    [
        ({}, 1),
        ({"ImageDecayCorrectionTime": LATE}, LEFT),
        ({"ImageDecayCorrected": False}, 1),
        (NO_DOSE | {"RadionuclideTotalDose": 2e8}, 1),
        ({"RadionuclideTotalDose": 200}, 1),
        ({"BodyWeight": None, "PatientWeight": 80}, 1),
        ({"BodyWeight": None, "body_weight": [80]}, 1),  # as R writes a number
        ({"BodyWeight": 80000, "BodyWeightUnits": "g"}, 1),
        ({"InjectionStart": 90, "ImageDecayCorrectionTime": 90}, 1),
        (OWN_CLOCK | {"ConversionSoftware": ["dcm2niix", "pypet2bids"]}, LEFT),
        (OWN_CLOCK | {"RadionuclideTotalDose": 2e8}, LEFT),
        (OWN_CLOCK | {"RadionuclideTotalDose": 2e8 / LEFT, "ConversionSoftware": "dcm2niix"}, 1),
        (OWN_CLOCK | {"InjectedRadioactivityTime": 0}, 1),
        (OWN_CLOCK | {"InjectedRadioactivityTime": -LATE - F18}, LEFT / 2),
        (
            OWN_CLOCK
            | NO_DOSE
            | {"RadionuclideTotalDose": 2e8, "RadionuclideHalfLife": 6588}
            | {"TracerRadionuclide": None},
            LEFT,
        ),
        (
            OWN_CLOCK
            | {
                "InjectionStart": None,
                "DecayCorrection": "ADMIN",
                "ImageDecayCorrectionTime": -LATE,
            }
            | {"ConversionSoftware": "dcm2niix"},
            1,
        ),
        ({"FrameTimesStart": [0, 600], "InjectedRadioactivityTime": 0}, 1),
        ({"FrameTimesStart": [23400, 24000]}, 1),
        ({"FrameTimesStart": [3 * 86400, 3 * 86400 + 600], "TracerRadionuclide": "Zr89"}, 1),
        ({"InjectedRadioactivity": 20}, 0.1),
    ],
)
def test_the_dose_is_brought_to_the_images_decay_correction(study, changes, share):
    assert dose_of(study, **changes).per_weight == pytest.approx(share * PER_WEIGHT)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (OWN_CLOCK, "at which of them the dose holds"),
        (OWN_CLOCK | {"RadionuclideTotalDose": 2.4e8}, "at which of them"),
        ({"InjectionStart": None}, "lacks InjectionStart"),
        ({"FrameTimesStart": [0, 600]}, "do not show the tracer arrive"),
        ({"FrameTimesStart": np.arange(0, 900, 60), "FrameDuration": [60] * 15}, "tracer arrive"),
        ({"FrameTimesStart": None, "FrameDuration": None}, "lacks FrameTimesStart"),
        ({"InjectedRadioactivity": 5.4, "suv": 37}, "hold 5.% of the dose"),
        ({"InjectedRadioactivity": 5.4, "suv": 6}, "look like mCi"),
        ({"InjectedRadioactivity": 5.4, "RadionuclideTotalDose": 2e8}, "scanner's .* is 200 MBq"),
        ({"InjectedRadioactivityUnits": "mCi"}, "7400 MBq is not plausible"),
        ({"suv": 0.002}, "SUV of 0.002, which it cannot"),
        ({"BodyWeight": "heavy"}, "not plausible"),
        ({"PatientWeight": 176}, "80 kg by .*BodyWeight and 176 kg by .*PatientWeight"),
    ],
)
def test_a_dose_in_doubt_is_withheld_with_its_cause(study, changes, cause):
    dose = dose_of(study, **changes)
    assert (dose.per_weight, dose.doubtful) == (None, True)
    with pytest.raises(NoResultError, match=cause):
        raise NoResultError(dose.refusal)


@pytest.mark.parametrize("changes", [NO_DOSE, {"BodyWeight": None}])
def test_a_dose_that_is_not_stated_is_no_fault(study, changes):
    dose = dose_of(study, **changes)
    assert (dose.per_weight, dose.doubtful) == (None, False)


def test_the_scanner_confirms_a_low_dose(study):
    dose = dose_of(study, suv=6, InjectedRadioactivity=20, RadionuclideTotalDose=2e7)
    assert dose.per_weight == pytest.approx(PER_WEIGHT / 10)


def test_an_image_in_suv_needs_no_dose_and_no_clock(study):
    assert dose_of(study, Units="g/ml", FrameTimesStart=[0, 600], **NO_DOSE).per_weight == 1


@pytest.mark.parametrize(
    "files",
    [
        {"sub-01/sub-01_sessions.tsv": "session_id\tweight\nSes-A\t80\n"},
        {"participants.tsv": "participant_id\tWeight\n1\t80\n"},
        {"participants.tsv": "participant_id\tweight\nSub-01\t80.0kg\n"},
        {"participants.tsv": "participant_id\tweight\nsub-01\t176.37 lbs\nsub-02\theavy\n"},
        {
            "participants.tsv": "participant_id\tweight\nsub-01\t176.37\n",
            "participants.json": '{"weight": {"Units": "lb"}}',
        },
    ],
)
def test_a_table_gives_the_weight_and_must_agree_with_the_sidecar(study, files):
    study.add_sidecar(SCAN)
    (study.bids / "participants.tsv").write_text("participant_id\tweight\nsub-01\t50\n")
    for name, text in files.items():
        (study.bids / name).write_text(text)
    assert dose_of(study, BodyWeight=None).per_weight == pytest.approx(PER_WEIGHT, rel=1e-4)
    assert dose_of(study, BodyWeight=82).kilograms == 82
    assert (
        "176 kg by the PET sidecar's BodyWeight and 80 kg" in dose_of(study, BodyWeight=176).refusal
    )


def test_starts_that_count_from_midnight_are_still_refused(study):
    with pytest.raises(BadInputError, match="time of day"):
        described(study, **SOUND | {"FrameTimesStart": [30600, 31200], "TimeZero": "08:30:00"})


@pytest.mark.parametrize("durations", [[60] * 20, [120] * 10, [60] * 5, [120] * 2])
def test_uptake_tells_a_scan_from_the_injection_from_a_late_one(durations):
    timing = FrameTiming.from_durations(durations)
    for tissue in TISSUES.values():
        curve = tissue.curve(TIME, PLASMA.activity)
        means = (timing.average(TIME, curve, -late)[None] for late in (0, 1200, 2400, 3600))
        found = [lacks_uptake(Screening(mean, timing, np.ones(1))) for mean in means]
        assert found == [False, True, True, True]


def ratio_of(values, timing, **options):
    evidence = Evidence(Curves.of(values, timing), np.ones(1), reference=np.ones(len(timing)))
    model = MODELS["SUVR"].with_options(**options)
    source = model.check(evidence)
    return model.fit(evidence.brain, source).measures["SUVR"].value[0], source


def test_frames_count_by_their_share_of_the_window():
    timing = FrameTiming([2400, 3000, 3600], [600] * 3)
    value, source = ratio_of([1.0, 2, 4], timing, suv_window=(2700, 4500))
    assert (value, source.start, source.end) == (pytest.approx((0.5 + 2 + 4) / 2.5), 2700, 4200)
    value, source = ratio_of([1.0, 2, 4], timing, suv_window=(3100, 3500))
    assert (value, source.start, source.end) == (2, 3000, 3600)


def test_a_late_scan_timed_from_zero_gives_suvr_from_all_frames_and_no_window():
    timing, values = FrameTiming.from_durations([120] * 10), np.linspace(2, 1.8, 10)
    value, source = ratio_of(values, timing)
    assert (value, source.settings["TStar"]) == (pytest.approx(1.9), None)
    with pytest.raises(NoResultError, match="cannot be placed"):
        ratio_of(values, timing, suv_window=(600, 1200))


def add_late_curves(study, **changes):
    timing = FrameTiming([0, 600], [600, 600])
    study.add_sidecar(**SOUND | OWN_CLOCK | {"ConversionSoftware": "dcm2niix"} | changes)
    curves = {"cortex": np.array([3, 1]) * LEFT * PER_WEIGHT}
    return write_curves(study.derived, ScanName("sub-01"), curves, timing, "rois")


def test_a_converters_late_scan_gives_suv_everywhere(study):
    table = add_late_curves(study, BodyWeight=None, PatientWeight=80)
    assert study.run(*study.from_curves, "--nprocs", "1") == 0
    assert read_tsv(study.result("sub-01", "seg-rois_model-SUV_kinpar.tsv"))["SUV"][
        0
    ] == pytest.approx(2)
    sidecar = read_json(study.result("sub-01", "seg-rois_tacs.json"))
    assert sidecar["BodyWeight"] == sidecar["body_weight"] == 80
    assert sidecar["BodyWeightUnits"] == "kg"
    clock = read_json(study.out / "sub-01/log/sub-01_record.json")["Clock"]
    assert clock["Dose measured"].startswith("200 MBq at -5000 s, the injection")

    loaded = load_scan(study.bids, "sub-01", study.derived)
    assert loaded.fit("SUV").measures["SUV"].value == pytest.approx([2])
    data = {"metadata": read_json(study.path("sub-01", "pet.json")), "regions": table}
    frames = run_stage(ChooseFrames(**data), study.root).frames
    tables = run_stage(FitModels(frames=frames, **data), study.root).tables
    assert read_tsv(tables[0])["SUV"][0] == pytest.approx(2)
