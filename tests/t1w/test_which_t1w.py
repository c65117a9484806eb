"""The choice among a subject's T1w images. In each case the worse one sorts first by name."""

import numpy as np
import pytest

from petsubspace.dataset.images import memory_needed
from petsubspace.dataset.labels.label_files import read_t1w
from petsubspace.dataset.writing.input_state import asked_state, changed_inputs
from petsubspace.errors import BadInputError
from studies import save

SCAN = "sub-01_ses-m54"


def add(study, session, name="T1w", size=(2, 2, 2), span=(160, 160, 160)):
    path = study.bids / f"sub-01/ses-{session}/anat/sub-01_ses-{session}_{name}.nii.gz"
    return save(path, np.zeros(np.divide(span, size).astype(int), np.uint8), np.diag([*size, 1]))


def prepared(study, *options):
    study.add_header(SCAN)
    return study.prepare(*options, scan=SCAN)


@pytest.mark.parametrize(
    "worse", [{"size": (1, 1, 6)}, {"size": (1, 1, 1), "span": (160, 160, 60)}]
)
def test_thick_slices_and_slabs_come_last_even_from_the_own_session(study, worse):
    first, second = add(study, "m54", **worse), add(study, "m60")
    assert prepared(study).t1w == [second, first]


def test_the_finer_of_two_sound_images_comes_first(study):
    add(study, "m54", "acq-a_T1w")
    finer = add(study, "m54", "acq-b_T1w", size=(1, 1, 1))
    assert prepared(study).t1w[0] == finer


def test_the_nearest_in_time_comes_first(study):
    old, undated, near = (add(study, session) for session in ("m00", "m01", "m53"))
    dates = "ses-m00\t2015-01-10T09:00:00\nses-m01\tn/a\nses-m53\t2019-06-10\nses-m54\t2019-07-10\n"
    (study.bids / "sub-01/sub-01_sessions.tsv").write_text(f"session_id\tacq_time\n{dates}")
    assert prepared(study).t1w == [near, old, undated]
    own = add(study, "m54")
    assert prepared(study).t1w[0] == own


def test_new_dates_that_change_the_order_make_the_results_stale_at_the_group_level(study):
    early, _ = add(study, "m00"), add(study, "m60")
    scan, settings = prepared(study), study.settings()
    state = asked_state([scan.name], scan.files.values(), settings, {}, scan.t1w)
    assert changed_inputs(state, settings.datasets, study.out) == []
    dates = "ses-m00\t2015-01-10\nses-m54\t2019-07-10\nses-m60\t2020-01-10\n"
    (study.bids / "sub-01/sub-01_sessions.tsv").write_text(f"session_id\tacq_time\n{dates}")
    assert changed_inputs(state, settings.datasets, study.out) == ["the choice of T1w"]
    early.unlink()  # dropped to save space
    assert changed_inputs(state, settings.datasets, study.out) == []


def test_contrast_agent_is_known_by_the_name_or_the_sidecar(study):
    for name in ("acq-a_T1w", "acq-b_ce-gad_T1w"):
        add(study, "m54", name)
    sidecar = study.bids / "sub-01/ses-m54/anat/sub-01_ses-m54_acq-a_T1w.json"
    sidecar.write_text('{"ContrastBolusIngredient": "GADOLINIUM"}')
    plain = add(study, "m60")
    assert prepared(study).t1w[0] == plain


def test_a_unit1_is_a_t1w(study):
    assert prepared(study).t1w == []
    with pytest.raises(BadInputError, match="--anatomy t1w needs"):
        prepared(study, "--anatomy", "t1w")
    unit1 = add(study, "m54", "UNIT1")
    assert prepared(study, "--anatomy", "t1w").t1w == [unit1]
    assert prepared(study, "--anatomy", "pet").t1w == []


def test_the_bright_noise_around_an_mp2rage_is_removed_and_other_images_stay(tmp_path):
    radius = np.linalg.norm(np.indices((60, 60, 60)) - 30, axis=0)
    plain = np.where(radius < 20, 3000 - 50 * radius, 0).astype(np.float32)
    noisy = np.where(radius < 20, plain, np.random.default_rng(0).uniform(0, 4095, plain.shape))
    assert (read_t1w(save(tmp_path / "plain.nii", plain, np.eye(4)))[0] == plain).all()
    found = read_t1w(save(tmp_path / "noisy.nii", noisy, np.eye(4)))[0]
    np.testing.assert_allclose(found[radius < 17], plain[radius < 17], atol=10)
    assert (found[radius > 23] == 0).mean() > 0.99


def test_a_damaged_t1w_gives_way_to_the_next_or_to_the_pet_unless_it_was_asked_for(study):
    add(study, "m54").write_bytes(b"damaged")
    assert "the PET alone gives it" in prepared(study).findings[-1].sentence
    with pytest.raises(BadInputError, match="not a readable NIfTI"):
        prepared(study, "--anatomy", "t1w")
    other = add(study, "m60")
    assert prepared(study).t1w == [other]
    assert "ses-m54_T1w" in prepared(study).findings[-1].sentence


def test_a_large_t1w_counts_in_the_memory_estimate(study):
    grid, large = prepared(study).grid, add(study, "m54", size=(0.5, 0.5, 0.5))
    assert memory_needed(grid, 1, t1w=[large]) > memory_needed(grid, 1) + 2 * 4 * 320**3
