import numpy as np
import pytest

from petsubspace.errors import NoResultError
from petsubspace.kinetics.blood.plausibility import check_input, check_samples, summary
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import JIAO_FRAMES, FengInput, Tissue, fine_time

CARBON = JIAO_FRAMES
FLUORINE = FrameTiming.from_durations([30] * 6 + [60] * 7 + [300] * 22, 6586.2)
TISSUES = {
    "fast": Tissue(0.5, 0.25),
    "slow": Tissue(0.4, 0.1, 0.3, 0.03),
    "trapped": Tissue(0.1, 0.13, 0.06),
}
DRAWN = np.r_[30:151:30, 300, 600, 900:5401:900].astype(float)
FRACTION = 0.3 + 0.7 * np.exp(-DRAWN / 1200)


def simulate(tissue, timing=CARBON, power=0, size=1, supply=None, drawn=None, late_by=0):
    """Blood that is multiplied by a size and by a power of its decay correction, and the brain."""
    time = fine_time(timing)
    parent = (supply or FengInput())(time)
    total = parent / (0.15 + 0.85 * np.exp(-time / 2400))
    brain = timing.average(time, 0.96 * tissue.curve(time, parent) + 0.04 * total)
    slip, kept = size * np.exp(power * timing.decay_rate * time), drawn or slice(None)
    curves = {"parent": parent, "plasma": total, "whole_blood": total}
    return {k: Samples(time[kept] + late_by, (slip * v)[kept]) for k, v in curves.items()}, brain


def objection(check, *arguments):
    try:
        check(*arguments)
    except NoResultError as error:
        return str(error)
    return ""


def judge(tissue, timing=CARBON, totals=True, **slips):
    blood, brain = simulate(tissue, timing, **slips)
    blood = blood if totals else {"parent": blood["parent"]}
    check = check_samples if slips.get("drawn") else check_input
    return objection(check, blood, brain, timing)


@pytest.mark.parametrize("tissue", TISSUES.values(), ids=TISSUES)
@pytest.mark.parametrize("drawn", [None, [1800, 3600, 5400]], ids=["curve", "samples"])
class TestEachTracer:
    @pytest.mark.parametrize("timing", [CARBON, FLUORINE], ids=["C11", "F18"])
    @pytest.mark.parametrize("k_bol", [np.inf, 60], ids=["bolus", "infusion"])
    def test_sound_blood_passes(self, tissue, drawn, timing, k_bol):
        for totals in (True, False):
            assert not judge(tissue, timing, totals, supply=FengInput(k_bol=k_bol), drawn=drawn)

    @pytest.mark.parametrize(("power", "cause"), [(-1, "not decay corrected"), (1, "twice")])
    def test_a_wrong_decay_correction_is_named(self, tissue, drawn, power, cause):
        assert cause in judge(tissue, power=power, drawn=drawn)

    @pytest.mark.parametrize("size", [1e-3, 1e3])
    def test_a_wrong_unit_is_named(self, tissue, drawn, size):
        assert "units" in judge(tissue, size=size, drawn=drawn)


def test_curies_taken_for_becquerels_outrun_the_blood_flow():
    assert "blood flow" in judge(TISSUES["fast"], size=1 / 37)


@pytest.mark.parametrize(("power", "cause"), [(-1, "not decay corrected"), (1, "twice")])
def test_the_parent_alone_shows_it_too(power, cause):
    assert cause in judge(TISSUES["fast"], power=power, totals=False)


@pytest.mark.parametrize("tissue", [Tissue(0.5, 0.2), Tissue(0.4, 0.03)])
def test_blood_that_truly_vanishes_with_its_brain_is_not_refused(tissue):
    assert not judge(tissue, supply=FengInput(rates=(2.5, 0.2, 0.07)))


def test_a_parent_that_truly_vanishes_quickly_passes_beside_its_metabolites():
    time = fine_time(CARBON)
    total = Samples(time, FengInput()(time))
    parent = Samples(time, total.value * np.exp(-time / 1200))
    brain = CARBON.average(time, TISSUES["trapped"].curve(time, parent.value))
    blood = {"parent": parent, "plasma": total, "whole_blood": total}
    assert not objection(check_input, blood, brain, CARBON)


@pytest.mark.parametrize(("power", "cause"), [(-1, "not decay corrected"), (1, "twice")])
def test_fluorine_18_shows_a_wrong_correction_where_whole_blood_should_be_level(power, cause):
    time = fine_time(FLUORINE)
    parent, total = (FengInput(rates=(2.5, 0.15, tail))(time) for tail in (0.005, 0.002))
    brain = FLUORINE.average(time, Tissue(0.3, 0.1).curve(time, parent))
    for slip, said in ((1, ""), (np.exp(power * FLUORINE.decay_rate * time), cause)):
        curves = {"parent": parent, "plasma": total, "whole_blood": total}
        blood = {name: Samples(time, slip * curve) for name, curve in curves.items()}
        found = objection(check_input, blood, brain, FLUORINE)
        assert said in found if said else not found


@pytest.mark.parametrize("power", [-1, 1])
def test_the_summary_counts_decay_corrections(power):
    sound, wrong = (
        summary(simulate(TISSUES["trapped"], FLUORINE, each)[0], FLUORINE.decay_rate)
        for each in (0, power)
    )
    assert wrong["LateFall"] - sound["LateFall"] == pytest.approx(-power)


@pytest.mark.parametrize("tail", [0.008, 0.012, 0.04])
@pytest.mark.parametrize("tissue", TISSUES.values(), ids=TISSUES)
def test_fluorine_18_without_metabolites_may_fall_at_any_rate(tissue, tail):
    blood, brain = simulate(tissue, FLUORINE, supply=FengInput(rates=(2.5, 0.15, tail)))
    blood = dict.fromkeys(blood, blood["parent"])
    assert not objection(check_input, blood, brain, FLUORINE)


def test_blood_on_another_clock_fits_no_kinetics():
    assert "blood's times" in judge(TISSUES["slow"], late_by=900)


@pytest.mark.parametrize("tissue", TISSUES.values(), ids=TISSUES)
def test_a_clock_that_is_minutes_off_is_named_with_its_offset(tissue):
    assert "about 240 s after the brain" in judge(tissue, late_by=240)
    assert not judge(tissue, late_by=105)  # which the delay then takes up


@pytest.mark.parametrize(
    ("ratio", "cause"),
    [
        (1.3 + 0 * DRAWN, ""),
        (1.2 + 0.5 * np.exp(-DRAWN / 200), ""),  # the tracer enters the cells
        (0.9 - 0.6 * (FRACTION - 0.3), ""),  # cells bind it, and not its metabolites
        (FRACTION * np.exp(0.5 * (-1) ** np.arange(len(DRAWN))), ""),  # it mostly wanders
        (1.3 * FRACTION, "corrected for metabolites already"),
        (1 / 1.3 + 0 * DRAWN, "swapped"),
    ],
)
def test_plasma_over_whole_blood_shows_a_wrong_column(ratio, cause):
    blood, brain = simulate(TISSUES["fast"])
    blood |= {"ratio": Samples(DRAWN, ratio), "parent_fraction": Samples(DRAWN, FRACTION)}
    said = objection(check_input, blood, brain, CARBON)
    assert cause in said if cause else not said


@pytest.mark.filterwarnings("error")
def test_a_sample_from_the_injection_alone_is_refused_without_a_warning():
    assert "no parent tracer" in judge(TISSUES["fast"], drawn=[0])
