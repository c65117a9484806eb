from itertools import product

import nibabel as nb
import numpy as np
import pytest
from scipy import stats

from petsubspace.group.maps import cluster_table
from petsubspace.group.stats.linear import Design, LinearFit
from petsubspace.group.stats.permutation import permutation_test

PUTAMEN = (-24, 0, 0)  # mm, on the left


def read(cohort, pattern):
    (path,) = cohort.study.out.glob(f"group/maps/{pattern}.nii.gz")
    return nb.load(path).get_fdata()


def test_few_pairs_get_the_exact_p_even_with_missing_values():
    values = np.random.default_rng(0).normal(0.5, 1, (700, 7))
    values[np.arange(0, 700, 9), np.arange(0, 700, 9) % 7] = np.nan

    n = np.isfinite(values).sum(1)
    added = 2 / 6 * np.median(np.nansum(values**2, 1) / (n - 1) / n)

    def t(x, added=added):
        return np.nanmean(x, 1) / np.sqrt(np.nanvar(x, 1, ddof=1) / n + added)

    largest = [np.abs(t(values * signs)).max() for signs in product((1, -1), repeat=7)]
    expected = np.mean(np.array(largest)[:, None] >= np.abs(t(values)) * (1 - 1e-4), 0)
    found = permutation_test(values, Design.paired(np.empty((7, 0))), 5000)
    assert found.permutations == 64
    np.testing.assert_allclose([found.t, found.tmod], [t(values, 0), t(values)])
    np.testing.assert_allclose(found.p, expected)


def test_a_slopes_p_is_that_of_refitting_every_flip():
    rng = np.random.default_rng(0)
    score, age = rng.normal(size=(2, 8))
    values = rng.normal(size=(30, 8)) + score
    design, terms = Design.slope(score, age[:, None]), np.c_[np.ones(8), age]
    null = values - values @ terms @ np.linalg.pinv(terms)
    found, fit = permutation_test(values, design, 128), LinearFit(values, design)
    added = (found.effect / found.tmod) ** 2 - fit.se**2
    refits = (LinearFit(null * (1, *signs), design) for signs in product((1, -1), repeat=7))
    largest = np.array([np.abs(own.effect / np.sqrt(own.se**2 + added)).max() for own in refits])
    expected = np.mean(largest[:, None] >= np.abs(found.tmod) * (1 - 1e-4), 0)
    np.testing.assert_allclose(found.p, expected)


def test_maps_get_every_design(cohort):
    rng, shape = np.random.default_rng(0), cohort.grid.shape
    arm, score = np.repeat([0, 1, 2], 6), rng.normal(size=18)
    for subject, session in np.ndindex(18, 2):
        volume = np.full(shape, np.nan)
        volume[8:16, 8:16, 8:16] = rng.normal(5 + session, 0.1, (8, 8, 8))
        volume[9:11, 9:11, 9:11] += 2 * session * (arm[subject] == 2)
        volume[13:15, 13:15, 13:15] += score[subject] / 2
        cohort.add_map(f"sub-{subject}_ses-{'ab'[session]}", volume)
    cohort.describe(arm=np.array(list("xyz"))[arm], score=score)
    cohort.run("--group-by", "session", "arm", "--correlate", "score", "--permutations", "100")
    for name, at, effect in (
        ("change-bMinusa_omnibus-arm", 9, 2),
        ("change-bMinusa_contrast-zMinusx", 9, 2),
        ("ses-a_slope-score", 13, 0.5),
    ):
        spot = (slice(at, at + 2),) * 3
        assert read(cohort, f"*_{name}_effect")[spot].mean() == pytest.approx(effect, rel=0.1)
        assert (read(cohort, f"*_{name}_pfwe")[spot] <= 0.05).all()
    assert read(cohort, "*_ses-b_level-z_mean")[9, 9, 9] == pytest.approx(8, abs=0.2)
    assert cohort.page.index("any difference by arm") < cohort.page.index("arm z against arm x")


def test_four_against_four_can_show_a_large_effect_and_many_get_the_plain_t():
    values = np.random.default_rng(0).normal(size=(5000, 24))
    values[:50, 4:8] += 8
    few = permutation_test(values[:, :8], Design.unpaired(np.arange(8) > 3, np.empty((8, 0))), 200)
    assert np.mean(few.p[:50] <= 0.05) > 0.8
    assert (few.p[50:] > 0.05).all()
    many = permutation_test(values, Design.paired(np.empty((24, 0))), 20)
    np.testing.assert_array_equal(many.t, many.tmod)


def test_false_positives_are_nominal_when_the_small_group_varies_more():
    rng = np.random.default_rng(0)
    second, found = np.arange(24) >= 6, []
    for seed in range(400):
        age = rng.normal(size=(24, 1)) + second[:, None]
        values = age.T + rng.normal(size=(60, 24)) * np.where(second, 1, 3)
        values[rng.random(values.shape) < 0.02] = np.nan
        found.append(np.nanmin(permutation_test(values, Design.unpaired(second, age), 100, seed).p))
    assert np.mean(np.array(found) <= 0.05) == pytest.approx(0.05, abs=0.03)


@pytest.mark.parametrize("factor", ["session", "group"])
def test_a_planted_effect_is_found_and_named(cohort, factor):
    points = nb.affines.apply_affine(
        cohort.grid.affine, np.moveaxis(np.indices(cohort.grid.shape), 0, -1)
    )
    spot = np.linalg.norm(points - PUTAMEN, axis=-1) < 7
    volumes = np.random.default_rng(0).normal(5, 0.2, (2, 10, *spot.shape))
    volumes[1] -= 2 * spot
    volumes[..., :2] = volumes[0, 0, 8] = volumes[0, :5, 20] = np.nan
    for level, n in np.ndindex(2, 10):
        scan = f"sub-{n}_ses-{'ab'[level]}" if factor == "session" else f"sub-{10 * level + n}"
        cohort.add_map(scan, volumes[level, n])
    cohort.describe(group=["a"] * 10 + ["b"] * 10)
    cohort.run("--group-by", factor, "--permutations", "200")

    test = stats.ttest_rel if factor == "session" else stats.ttest_ind
    options = {"nan_policy": "omit"} | ({} if factor == "session" else {"equal_var": False})
    t, voxels = read(cohort, "*_contrast-bMinusa_t"), volumes[:, :, 7:9, 16, 10]
    np.testing.assert_allclose(t[7:9, 16, 10], test(*voxels[::-1], **options).statistic, 1e-4)
    assert np.isnan(t[20]).all()  # too few subjects have these
    np.testing.assert_array_equal(read(cohort, "*_pfwe") <= 0.05, spot)
    (cluster,) = cohort["clusters"].itertuples()
    assert (cluster.voxels, cluster.difference) == pytest.approx((spot.sum(), -2), abs=0.15)
    assert cluster.atlas_regions.startswith("Left-Putamen")
    assert "Left-Putamen" in cohort.page
    if factor == "session":
        np.testing.assert_allclose(read(cohort, "*ses-b_mean"), volumes[1].mean(0), 1e-5)
        np.testing.assert_allclose(read(cohort, "*ses-b_sd"), volumes[1].std(0, ddof=1), 1e-3)
        assert read(cohort, "*ses-a_count")[8, 5, 5] == 9


def test_smoothing_keeps_the_edge_and_a_test_that_cannot_reach_its_level_is_not_made(cohort):
    for subject, session in np.ndindex(6, 2):
        volume = np.full(cohort.grid.shape, 5.0 + session * (1 + subject))
        volume[:5] = np.nan
        cohort.add_map(f"sub-{subject}_ses-{session}", volume)
    effect = read(cohort.run("--group-by", "session", "--smooth-fwhm", "10"), "*_effect")
    np.testing.assert_allclose(effect[5:], 3.5, 1e-5)
    assert np.isnan(effect[:5]).all()
    assert "voxelwise" not in cohort.run("--group-by", "session", "--permutations", "5")
    assert "only 5 permutations" in cohort.remarks


def test_maps_of_groups_are_compared_within_each_session(cohort):
    for subject in range(6):
        cohort.add_map(f"sub-{subject}_ses-base", np.full(cohort.grid.shape, 5.0 + subject % 3))
        if subject > 2:
            cohort.add_map(f"sub-{subject}_ses-drug", np.ones(cohort.grid.shape))
    cohort.describe(group=list("aaabbb"))
    effect = read(cohort.run("--group-by", "group"), "*_ses-base_contrast-bMinusa_effect")
    np.testing.assert_allclose(effect, 0, atol=1e-6)


def test_maps_of_three_are_not_tested_against_five(cohort):
    for subject in range(8):
        cohort.add_map(f"sub-{subject}", np.random.default_rng(subject).random(cohort.grid.shape))
    cohort.describe(group=list("aaabbbbb"))
    assert "voxelwise" not in cohort.run("--group-by", "group")
    assert "groups of 3 and 5" in cohort.remarks


def test_a_single_voxel_or_a_sliver_of_the_edge_is_no_cluster(cohort):
    volumes = np.ones((4, *cohort.grid.shape), np.float32)
    volumes[:, :3] = np.nan
    volumes[3, 3, 5:8, 5] = volumes[3, 10, 10, 10] = volumes[3, 3:5, 15, 15] = 0.01
    assert [row["voxels"] for row in cluster_table(volumes, cohort.grid, "other")] == [2]
