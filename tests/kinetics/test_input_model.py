"""The input model, on simulated studies whose subjects differ in plasma, flow, binding and dose."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kinetic_truth as truth
from petsubspace.dataset import files
from petsubspace.dataset.stored_input_model import Protocol, choose_input_model, file_content
from petsubspace.errors import BadInputError
from petsubspace.group.input_model import learn_from
from petsubspace.kinetics.curves import ImageBlood, Plasma
from petsubspace.kinetics.input import estimate_from, estimate_input
from petsubspace.kinetics.lines import learning, tail
from petsubspace.kinetics.lines.learning import learn, leave_one_subject_out
from petsubspace.kinetics.lines.model import InputModel
from petsubspace.kinetics.lines.record import Line, ScanSigns
from petsubspace.kinetics.regional import fit_volumes
from petsubspace.kinetics.solvers.basis import convolve
from petsubspace.kinetics.timing import FrameTiming
from petsubspace.simulate.curves import JIAO_FRAMES

TIME = np.arange(0, 5501.0, 5)
LATE = np.array([1800.0, 3600, 5400])
MC1 = Protocol("MC1", "C11", "bolus", "brain regions")


class Subject:
    def __init__(self, rng, tail_spread, flow_spread, blocked=1.0):
        minutes, dose = TIME / 60, rng.lognormal(0, 0.4)
        slow = rng.lognormal(0, tail_spread) * (1 + minutes) ** -rng.normal(0.6, tail_spread / 8)
        parent = dose * (40 * minutes * np.exp(-2.5 * minutes) - 1.5 * slow * np.expm1(-minutes))
        k1 = np.array([0.3, 0.28, 0.12, 0.33, 0.3]) * rng.lognormal(0, flow_spread)
        self.v_t = np.array([4, 5, 3.5, 7, 9]) * rng.lognormal(0, 0.25) * blocked
        self.levels = k1[:, None] * convolve(minutes, parent, k1 / self.v_t)
        self.curves = JIAO_FRAMES.average(TIME, self.levels) * rng.normal(
            1, 0.004, (5, len(JIAO_FRAMES))
        )
        self.plasma = Plasma(TIME, parent)
        self.line = Line.of(ScanSigns.of(self.curves, JIAO_FRAMES, np.ones(5)), self.plasma)

    def samples(self, times=LATE):
        return Plasma(times, np.interp(times, TIME, self.plasma.activity))

    def error(self, model, samples, timing=JIAO_FRAMES, image=None):
        """The log of estimated over true V_T, and its standard error."""
        curves = self.curves if timing is JIAO_FRAMES else timing.average(TIME, self.levels)
        estimate = estimate_input(curves, timing, samples=samples, model=model, image=image)
        found = fit_volumes(curves, timing, estimate).calibrated()
        return np.log(found.value / self.v_t).mean(), found.percent_se.mean() / 100


@cache
def study(tail_spread=0.3, flow_spread=0.08):
    rng = np.random.default_rng(5)
    subjects = [Subject(rng, tail_spread, flow_spread) for _ in range(16)]
    return subjects[:4], subjects[4:], learn([one.line for one in subjects[:4]], list("abcd"))


def usual_error(subject, known):
    def area_per_sample(one):
        return np.log(one.plasma.integral(LATE[1:2])[0]) - np.log(one.samples().activity).mean()

    return area_per_sample(subject) - np.mean([area_per_sample(one) for one in known])


def test_a_few_lines_beat_the_population_curve_and_the_errors_hold():
    known, rest, model = study()
    error, se = np.transpose([one.error(model, one.samples()) for one in rest])
    assert np.abs(error).mean() < 0.6 * np.mean([abs(usual_error(one, known)) for one in rest])
    assert np.mean(np.abs(error) < 1.96 * se) > 0.9
    assert np.median(se) < 0.12


def test_uptake_is_not_trusted_where_the_lines_show_that_it_misleads():
    _, rest, model = study(tail_spread=0.04, flow_spread=0.3)
    error = np.mean([abs(one.error(model, one.samples())[0]) for one in rest])
    assert error < 0.04  # an eighth of the spread of flow


def test_the_effect_of_a_blocker_is_not_shrunk():
    model = study()[2]
    before, after = (Subject(np.random.default_rng(9), 0.3, 0.08, share) for share in (1, 0.5))
    missed = after.error(model, after.samples())[0] - before.error(model, before.samples())[0]
    assert abs(missed) < 0.1 * np.log(2)


def test_blood_that_lacks_only_the_peak_does_better_than_one_sample():
    _, rest, model = study()
    one, many = (
        np.array([subject.error(model, subject.samples(times)) for subject in rest])
        for times in (LATE[1:2], np.arange(180.0, 5400, 180))
    )
    assert (np.abs(many).mean(0) < np.abs(one).mean(0)).all()


def test_without_samples_the_shape_is_sharper_and_has_no_scale():
    _, rest, model = study()
    errors = []
    for subject in rest:
        blind, sharp = (estimate_input(subject.curves, JIAO_FRAMES, model=m) for m in (None, model))
        true = subject.plasma.integral(JIAO_FRAMES.mid[sharp.first_frame :])
        errors.append([np.ptp(np.log(found.integral / true)) for found in (blind, sharp)])
        assert sharp.scale is None
        assert sharp.error_bound < blind.error_bound
    assert np.mean(errors, 0)[1] < 0.7 * np.mean(errors, 0)[0]


def test_the_unit_changes_nothing_but_the_scale():
    subject, model = study()[1][0], study()[2]
    plain, other = (
        estimate_input(
            unit * subject.curves,
            JIAO_FRAMES,
            samples=Plasma(LATE, unit * subject.samples().activity),
            model=model,
        )
        for unit in (1, 1e6)
    )
    np.testing.assert_allclose(other.integral, plain.integral, rtol=1e-4)
    assert other.scale == pytest.approx(1e6 * plain.scale, rel=1e-3)


def test_a_scan_far_from_the_lines_is_doubted():
    subject, model = study()[1][1], study()[2]
    sound, wrong = (
        estimate_input(subject.curves, JIAO_FRAMES, samples=Plasma(LATE, activity), model=model)
        for activity in subject.samples().activity * np.array([[1], [0.1]])
    )
    assert (sound.verdict, wrong.verdict) == ("reliable", "uncertain")
    assert "far from" in wrong.reasons[0]


def test_a_short_line_leaves_no_step_in_the_mean_and_a_long_scan_is_doubted():
    lines = [one.line for one in study()[0]]
    short = [
        replace(
            line,
            logs=line.logs[:41],
            signs=replace(line.signs, brain=line.signs.brain[:21], timing=JIAO_FRAMES[:21]),
        )
        for line in lines
    ]
    assert np.abs(np.diff(learn(lines[:2] + short[2:], list("abcd")).mean_tail[30:])).max() < 0.03
    found = estimate_input(study()[1][0].curves, JIAO_FRAMES, model=learn(short, list("abcd")))
    assert "lasts 90 min" in " ".join(found.reasons)


def test_the_area_of_a_constant_tail_is_a_line():
    constant, moments = np.log([2, *[0.01] * 50]), np.array([300.0, 1000, 3000, 4000])
    np.testing.assert_allclose(tail.area(constant, moments), 2 + 0.02 * (moments - 300))


def sidecars(subjects, protocol=MC1):
    fields = [one.line.to_fields() | protocol.to_fields() for one in study()[0] + study()[1]]
    return {
        f"scan{n}": (subject, {"MeasuredInput": fields[n] | {"ScanChecksum": f"mark{n}"}})
        for n, subject in enumerate(subjects)
    }


def learn_input_models(scans):
    def result(subject, sidecar):
        name = SimpleNamespace(subject=subject)
        return SimpleNamespace(name=name, faults=[], sidecar=lambda _: sidecar)

    return learn_from(result(*scans[name]) for name in sorted(scans))


@pytest.fixture
def stored(tmp_path):
    content = file_content(learn_input_models(sidecars([f"sub-{name}" for name in "abcd"])))
    files.write_json(tmp_path / "inputmodel.json", content)
    return tmp_path / "inputmodel.json"


def test_the_file_reads_back_to_the_model_and_names_nobody(stored):
    found = choose_input_model(stored, MC1._replace(tracer="[11C]mc-1"))
    subject = study()[1][0]
    errors = [subject.error(model, subject.samples()) for model in (found.model, study()[2])]
    np.testing.assert_allclose(*errors, atol=1e-3)
    assert found.seen == {f"mark{n}" for n in range(4)}
    assert "sub-" not in stored.read_text()


def test_three_subjects_are_needed_however_many_scans_they_have():
    assert learn_input_models(sidecars("aabb")) == []
    assert learn_input_models(sidecars("abc", MC1._replace(tracer=""))) == []


def test_a_subject_is_left_out_with_all_of_its_scans():
    """A second copy of each scan would make every error tiny, if it were left in."""
    once = sidecars("abc")
    twice = once | {f"{name}again": scan for name, scan in once.items()}
    single, double = (
        learn_input_models(scans)[0]["LeaveOneOut"]["VolumeError"]["Population"]
        for scans in (once, twice)
    )
    assert double[::2] == single
    assert min(single) > 0.005


def test_many_subjects_are_left_out_in_groups_and_each_scan_is_scored(monkeypatch):
    lines, subjects = [one.line for one in study()[1][:6]], list("aabcde")
    singly = leave_one_subject_out(lines, subjects)["VolumeError"]["Model"]
    monkeypatch.setattr(learning, "MOST_FOLDS", 3)
    grouped = leave_one_subject_out(lines, subjects)["VolumeError"]["Model"]
    assert len(grouped) == 6
    assert 1 <= len(set(grouped) & set(singly)) < 6  # c is left out alone in both


def test_two_scans_of_one_subject_count_as_correlated():
    lines = [one.line for one in study()[1][:4]]
    correlation = np.eye(4)
    correlation[0, 1] = correlation[1, 0] = learning.SAME_SUBJECT
    weights = np.linalg.solve(correlation, np.ones(4))
    tails = [line.logs[1:] for line in lines]
    model = learn(lines, list("aabc"))
    np.testing.assert_allclose(model.mean_tail, np.average(tails, 0, weights))


@pytest.mark.parametrize(
    "other", [{"tracer": "PBR28"}, {"injection": "bolus plus infusion"}, {"nuclide": "F18"}]
)
def test_a_model_for_another_protocol_is_refused(stored, other):
    with pytest.raises(BadInputError, match=r"was learnt from MC1 \(C11, bolus\)"):
        choose_input_model(stored, MC1._replace(**other))


def test_curves_of_another_kind_are_not_read_by_the_model(stored):
    model = choose_input_model(stored, MC1._replace(curves="kinetic clusters")).model
    subject = study()[1][0]
    scales = [
        estimate_input(
            subject.curves * n, JIAO_FRAMES, samples=subject.samples(), model=model
        ).scale
        for n in (1, 1.5)
    ]
    assert scales[0] == pytest.approx(scales[1])


@pytest.mark.parametrize(
    ("change", "words"), [({"Models": [{}]}, "edited"), ({"InputModelFormat": 9}, "not an input")]
)
def test_a_damaged_file_is_refused(stored, change, words):
    stored.write_text(json.dumps(json.loads(stored.read_text()) | change))
    with pytest.raises(BadInputError, match=words):
        choose_input_model(stored, MC1)


def test_with_nothing_to_read_the_model_gives_the_mean_curve():
    model = study()[2].without_brain()
    estimate = estimate_input(study()[1][1].curves, JIAO_FRAMES, model=model)
    mean = tail.area(np.r_[0, model.mean_tail], JIAO_FRAMES.mid[estimate.first_frame :])
    np.testing.assert_allclose(estimate.integral, mean / np.linalg.norm(mean))


def errors_of(model, **options):
    return np.array([one.error(model, one.samples(), **options) for one in study()[1]]).T


def test_true_differences_are_not_shrunk():
    true = [np.log(one.v_t).mean() for one in study()[1]]
    assert np.polyfit(true, true + errors_of(study()[2])[0], 1)[0] > 0.92


@pytest.mark.parametrize("seconds", [60, 300, 600])
def test_a_model_holds_for_another_frame_schedule(seconds):
    error, se = errors_of(
        study()[2], timing=FrameTiming.from_durations([seconds] * (5400 // seconds))
    )
    assert abs(error.mean() - errors_of(study()[2])[0].mean()) < 0.04
    assert np.mean(np.abs(error) < 1.96 * se) > 0.9


def test_a_model_of_the_first_format_still_calibrates():
    path = Path(__file__).parents[1] / "data/inputmodel-format-1.json"
    error, se = errors_of(choose_input_model(path, MC1).model)
    known, rest, _ = study()
    assert np.abs(error).mean() < 0.7 * np.mean([abs(usual_error(one, known)) for one in rest])
    assert np.mean(np.abs(error) < 1.96 * se) > 0.9


def test_lines_that_lack_the_newer_fields_teach_the_same_model():
    scans = sidecars("abcd")
    expected = learn_input_models(scans)
    for _, sidecar in scans.values():
        del sidecar["MeasuredInput"]["ImageBlood"], sidecar["MeasuredInput"]["Trapped"]
    assert learn_input_models(scans) == expected


def image_of(subject, recovery):
    """Whole blood, which metabolites keep up, as vessels with this recovery show it."""
    blood = 0.8 * subject.plasma.activity * (1 + TIME / 1500)
    none = np.zeros(len(JIAO_FRAMES))
    return ImageBlood(recovery * JIAO_FRAMES.average(TIME, blood), none, 0.0, none)


@pytest.mark.parametrize("scatter", [0.03, 0.6])
def test_the_image_counts_as_far_as_the_lines_bear_it_out(scatter):
    """Flow varies much here, so the brain's uptake cannot stand in for the image."""
    known, rest, blind = study(flow_spread=0.3)
    recoveries = 0.7 * np.exp(scatter * np.resize([1, -1, 0.5, -0.5], 16))
    images = {one: image_of(one, r) for one, r in zip(known + rest, recoveries, strict=True)}
    lines = [replace(one.line, signs=replace(one.line.signs, image=images[one])) for one in known]
    model = learn(lines, list("abcd"))
    alone, se = np.transpose([one.error(model, None, image=images[one]) for one in rest])
    both = np.abs([one.error(model, one.samples(), image=images[one])[0] for one in rest]).mean()
    sampled = np.abs([one.error(blind, one.samples())[0] for one in rest]).mean()
    assert np.mean(np.abs(alone) < 1.96 * se) > 0.9
    if scatter < 0.1:
        assert np.abs(alone).mean() < 0.15  # the tails differ by 30%, and nothing reads them
        assert both < 0.8 * sampled
    else:
        assert both < 1.15 * sampled


def test_a_model_whose_lines_had_no_image_curve_takes_no_scale_from_one():
    subject = study()[1][0]
    image = image_of(subject, 1)
    assert estimate_input(subject.curves, JIAO_FRAMES, model=study()[2], image=image).scale is None


TRAPPED = truth.curves_of(truth.TRAPPED)
KI = np.array([one.k1 * one.k3 / (one.k2 + one.k3) for one in truth.TRAPPED])
SAMPLES = Plasma(LATE, np.interp(LATE, truth.TIME, truth.PLASMA.activity))


def net_uptake(**options):
    scan = truth.evidence_of(TRAPPED)
    fit = truth.fit("subspacePatlak", replace(scan, estimate=estimate_from(scan, **options)))
    return fit.measures


def test_the_image_and_a_plasma_ratio_give_absolute_ki_and_samples_set_the_tail():
    blood = truth.TIMING.average(truth.TIME, truth.PLASMA.activity) / 1.2
    spill_in = 0.04 * TRAPPED.mean(0)
    errors = []
    for spilled, samples in ((0, None), (1, None), (1, SAMPLES)):
        image = ImageBlood(blood + spilled * spill_in, 0 * blood, 0.05, spill_in)
        model = InputModel.of_ratio(1.2, image, truth.TIMING)
        found = net_uptake(model=model, image=image, samples=samples)["Ki"]
        assert (np.abs(found.value - KI) < 1.96 * found.se).all()
        errors.append(np.abs(found.value / KI - 1).mean())
    assert errors[0] < 0.04
    assert errors[2] < 0.5 * errors[1]


def test_an_input_model_serves_a_trapped_tracer():
    line = Line.of(ScanSigns.of(TRAPPED, truth.TIMING, np.ones(3)), truth.PLASMA, trapped=True)
    model = learn([line] * 3, list("abc"))
    assert "Ki" not in net_uptake(model=model)
    np.testing.assert_allclose(net_uptake(model=model, samples=SAMPLES)["Ki"].value, KI, rtol=0.03)
