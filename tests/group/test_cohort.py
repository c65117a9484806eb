"""The group level's regional tables, through the command line."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from petsubspace.dataset import files
from petsubspace.errors import MissingInputError
from petsubspace.group.factors import Factor
from petsubspace.group.regional import summarise
from petsubspace.group.regional import tests as regional_tests
from petsubspace.group.tables import read_group_table
from studies import TISSUES, read_json, read_tsv

BLOOD, BINDING = ("MA1", "VT"), ("MRTM2", "BPND")
SESSIONS = ("test", "retest", "drug")


@pytest.fixture
def values(cohort):
    """Six subjects with three sessions each, but the last has no drug scan."""
    values = np.random.default_rng(0).normal(1, 0.1, (6, 3, len(cohort.regions)))
    for subject, column in list(np.ndindex(6, 3))[:-1]:
        cohort.add(f"sub-{subject}_ses-{SESSIONS[column]}", values[subject, column])
    cohort.describe(
        gene=["x", "y", "X", "y", "x", "y"], value=range(6), age=[30, 41, 52, 35, 47, 60]
    )
    values[5, 2] = np.nan
    return values


def test_sessions_are_paired_and_every_table_has_one_direction(cohort, values):
    cohort.run("--group-by", "session", "--retest-sessions", "test", "retest")
    found = cohort["contrasts"].set_index(["level_a", "level_b", "region"])
    assert len(found) == 3 * 2
    row = found.loc["test", "drug", "two"]
    assert row["n_a"] == 5
    assert row["p"] == pytest.approx(stats.ttest_rel(values[:5, 2, 1], values[:5, 0, 1]).pvalue)
    assert "common to the whole brain" in row["caveat"]

    row, retest = found.loc["test", "retest", "one"], cohort["retest"].set_index("region")
    first, second = values[:, :2, 0].T
    assert list(retest.index) == ["one", "two"]
    assert row["difference"] == pytest.approx(retest["difference"]["one"])
    assert row["percent_change"] == pytest.approx(100 * (second.mean() / first.mean() - 1))
    variability = np.mean(200 * np.abs(second - first) / (first + second))
    assert retest["variability"]["one"] == pytest.approx(variability)
    assert cohort["retest_outcomes"]["icc"].item() == pytest.approx(retest["icc"].median())


def test_the_order_that_the_user_gives_wins(cohort, values):
    cohort.run("--group-by", "session", "--retest-sessions", "retest", "test")
    assert len(cohort["contrasts"].query("level_a == 'retest' and level_b == 'test'")) == 2


def test_groups_are_compared_within_each_session(cohort, values):
    found = (
        cohort.run("--group-by", "gene")["contrasts"].query("region == 'one'").set_index("session")
    )
    assert found["n_b"].to_dict() == {"test": 3, "drug": 2, "retest": 3}
    x, y = values[::2, 1, 0], values[1::2, 1, 0]
    assert found["t"]["retest"] == pytest.approx(stats.ttest_ind(y, x).statistic)
    assert "x (n = 3) at session drug" in cohort.page


def test_only_a_named_retest_is_averaged(cohort, values):
    cohort.run("--group-by", "gene", "--retest-sessions", "test", "retest")
    found = cohort["contrasts"].query("region == 'one'").set_index("session")["difference"]
    means = values[:, :2, 0].mean(1)
    assert set(found.index) == {"test+retest", "drug"}
    assert found["test+retest"] == pytest.approx(means[1::2].mean() - means[::2].mean())


def test_sessions_that_are_only_dates_do_not_keep_groups_apart(cohort):
    for subject in range(6):
        cohort.add(f"sub-{subject}_ses-2020010{subject}", 1 + subject)
    cohort.describe(group=list("aaabbb"))
    assert set(cohort.run("--group-by", "group")["contrasts"]["difference"]) == {3}


def test_two_against_eleven_get_a_difference_and_no_test(cohort):
    for subject in range(13):
        cohort.add(f"sub-{subject}", subject)
        cohort.add_map(f"sub-{subject}", np.random.default_rng(subject).random(cohort.grid.shape))
    cohort.describe(group=["a"] * 2 + ["b"] * 11)
    row = cohort.run("--group-by", "group")["contrasts"].iloc[0]
    assert row["difference"] == pytest.approx(6.5)
    assert row[["p", "p_fdr", "ci_low"]].isna().all()
    assert "voxelwise" not in cohort
    assert "groups of 2 and 11" in cohort.remarks


@pytest.mark.parametrize(
    ("about", "adjusted", "remark"),
    [
        ({"Levels": {"1": "North", "2": "Middle", "3": "South"}}, True, ""),
        ({}, True, "taken as categories"),
        ({"Units": "years"}, False, ""),
    ],
)
def test_participants_json_says_whether_a_covariate_is_coded(cohort, about, adjusted, remark):
    sites = np.array([1, 1, 2, 3, 3, 1, 2, 2, 2, 3])
    for subject, site in enumerate(sites):
        cohort.add(f"sub-{subject}", 1 + (site == 2) + subject % 2 / 100)
    cohort.describe(group=list("aaaaabbbbb"), site=sites)
    files.write_json(cohort.study.bids / "participants.json", {"site": about})
    found = cohort.run("--group-by", "group", "--covariates", "site")["contrasts"]
    assert (found["difference"].abs() < 0.02).all() == adjusted
    assert remark in cohort.remarks if remark else not cohort.remarks


@pytest.mark.parametrize("odd", [BINDING, ("SUV", "SUV")])
def test_a_scan_unlike_its_retest_is_named_for_that_outcome_and_stays_in(cohort, odd):
    rng = np.random.default_rng(0)
    for kind in (BINDING, ("SUV", "SUV")):
        values = rng.normal(1, 0.1, (8, 1, 3)) + rng.normal(0, 0.02, (8, 2, 3))
        values[3, 1] *= 0.2 if kind == odd else 1
        for subject, session in np.ndindex(8, 2):
            cohort.add(f"sub-{subject}_ses-{'ab'[session]}", values[subject, session], kind)
    scans = cohort.run("--retest-sessions", "a", "b")["scans"]
    outcomes = cohort["retest_outcomes"].set_index("measure")
    assert outcomes["outlying_scans"].dropna().to_dict() == {odd[1]: "sub-3_ses-b"}
    assert outcomes["n"][odd[1]] == 8
    assert scans["outlier_retest"].sum() == (odd == BINDING)
    assert ("That includes sub-3_ses-b" in cohort.page) == (odd == BINDING)
    assert not any("without" in column for column in cohort["retest"])


def test_covariates_remove_what_they_explain(cohort):
    rng = np.random.default_rng(1)
    age, male = np.r_[rng.uniform(20, 50, 8), rng.uniform(45, 75, 8)], np.arange(16) % 2
    for n in range(16):
        cohort.add(f"sub-{n}", 5 - 0.04 * age[n] + 0.3 * male[n] + rng.normal(0, 0.01, 3), BLOOD)
    ages = [f"{years}y" for years in age[:-1]] + ["n/a"]
    cohort.describe(group=["control"] * 8 + ["AD"] * 8, age=ages, sex=np.array(["F", "M"])[male])
    plain = cohort.run("--group-by", "group")["contrasts"]
    assert (plain["difference"] < -0.5).all()  # AD minus control
    adjusted = cohort.run("--group-by", "group", "--covariates", "age", "sex")["contrasts"]
    assert (adjusted["difference"].abs() < 0.03).all()
    assert (adjusted["n_b"] == 7).all()
    assert "leave out sub-15" in cohort.remarks


def test_the_reference_regions_own_value_is_not_tested(cohort):
    rng = np.random.default_rng(0)
    for subject, session in np.ndindex(5, 2):
        values = [rng.normal(0, 1e-16), rng.normal(2 + session, 0.1), 1]
        cohort.add(f"sub-{subject}_ses-{session}", values, BINDING)
    cohort.run("--group-by", "session", "--retest-sessions", "0", "1")
    contrasts, retest = (cohort[name].set_index("region") for name in ("contrasts", "retest"))
    assert contrasts.loc["one", ["t", "p", "p_fdr", "percent_change"]].isna().all()
    assert retest.loc["one", ["icc", "variability"]].isna().all()
    assert contrasts["p_fdr"]["two"] == contrasts["p"]["two"]


def test_occupancy_comes_from_absolute_values_and_grey_matter(cohort):
    names, specific = ["a", "b", "c", "d", "white matter", "all"], np.array([0, 1, 2, 5, 0, 3])
    for session, free in (("base", 1), ("drug", 0.3)):
        volumes = 2 + free * specific + np.array([0, 0, 0, 0, 1, free])
        scan, regions = f"sub-1_ses-{session}", {"names": names, "Overlapping": ["all"]}
        cohort.add(scan, volumes, BLOOD, **regions)
        cohort.add(scan, volumes / 2 - 1, BINDING, **regions)
        cohort.add(scan, volumes / volumes.mean(), **regions)
    found = cohort.run("--occupancy-sessions", "base", "drug")["occupancy"].set_index("measure")
    assert sorted(found.index) == ["BPND", "VT"]
    assert list(found["occupancy"]) == pytest.approx([0.7, 0.7])
    assert found["VND"]["VT"] == pytest.approx(2)
    assert "Occupancy from V<sub>T</sub> (MA1) is 70%" in cohort.page


def test_occupancy_is_pooled_over_the_regions_that_were_named(cohort, study):
    names, base = ["a", "b", "white", "odd"], np.array([1, 2, 3, 4.0])
    for subject, share in enumerate((0.5, 0.6, 0.7)):
        cohort.add(f"sub-{subject}_ses-base", base, BINDING, names=names)
        cohort.add(f"sub-{subject}_ses-drug", [*(1 - share) * base[:3], 4], BINDING, names=names)
    options = "--occupancy-sessions", "base", "drug", "--occupancy-regions", "A", "b"
    pooled = cohort.run(*options, "white")["occupancy_pooled"].iloc[0]
    interval = stats.ttest_1samp([0.5, 0.6, 0.7], 0).confidence_interval()
    found = pooled[["occupancy", "occupancy_low", "occupancy_high"]]
    assert list(found) == pytest.approx([0.6, *interval])
    assert set(cohort["occupancy_regions"]["region"]) == {"a", "b", "white"}
    assert study.run(*options, "nowhere", level="group") == 18
    cohort.add("sub-3_ses-base", base, BINDING, names=names)
    cohort.add("sub-3_ses-drug", [1, np.nan, np.nan, 4], BINDING, names=names)
    assert "It leaves out sub-3, for whom no line" in cohort.run(*options, "white").page


def test_the_page_leads_with_the_outcome_that_most_scans_have_or_the_one_asked_for(cohort):
    for subject in range(10):
        cohort.add(f"sub-{subject}", 2, ("subspace", "VT"), Calibration="samples")
        if subject < 3:
            cohort.add(f"sub-{subject}", 2, BLOOD)
    top = cohort.run().page.split("<h2")[0]
    assert "How far to trust V<sub>T</sub> (estimated input)" in top
    assert "(MA1), where it leads a scan&#39;s page, is uncertain in 3 scans. In 3 of them: " in top
    top = cohort.run("--outcome", "MA1").page.split("<h2")[0]
    assert "3 of 10 scans, from measured arterial blood" in top
    assert "no results of SUV" in cohort.run("--outcome", "SUV").page


@pytest.mark.parametrize(
    ("with_blood", "other", "leader"),
    [(3, "VTrel", "MA1"), (2, "VTrel", "estimated"), (4, "VT", "MA1"), (3, "VT", "estimated")],
)
def test_blood_leads_from_half_the_scans_but_over_a_calibrated_input_from_four_in_five(
    cohort, with_blood, other, leader
):
    for subject in range(5):
        cohort.add(f"sub-{subject}", 2, ("subspace", other), Calibration="samples")
        if subject < with_blood:
            cohort.add(f"sub-{subject}", 2, BLOOD)
    assert leader in cohort.run().page.split("How far to trust")[1].split("</strong>")[0]


def test_another_t_star_is_compared_with_the_fits_own(cohort):
    cohort.add("sub-1", 2, BLOOD)
    table = {"model": "MA1", "measure": "VT", "name": "one", "t_star": [600, 3000, 1800]}
    path = cohort.study.result("sub-1", "seg-rois_tstar.tsv")
    files.write_table(path, pd.DataFrame(table | {"value": [1.8, 2.1, 2]}))
    assert list(cohort.run()["tstar"]["percent_change"]) == pytest.approx([-10, 0, 5])
    assert "by up to 10.0% in the median region, and by -10.0% to +5.0% over all" in cohort.page


def test_stability_is_the_change_from_the_whole_scan(cohort):
    for subject, level in enumerate((2, 4)):
        cohort.add(f"sub-{subject}", level, BLOOD)
        ends, shares = [3600, 5400 + 20 * subject], np.array([0.9 - 0.1 * subject, 1])
        table = {"model": "MA1", "measure": "VT", "name": "one", "scan_end": ends}
        path = cohort.study.result(f"sub-{subject}", "seg-rois_stability.tsv")
        files.write_table(path, pd.DataFrame(table | {"value": level * shares}))
    found = cohort.run()["stability"]
    assert list(found["n"]) == [2, 2]
    assert list(found["percent_change"]) == pytest.approx([-15, 0])
    assert (cohort.study.out / "group/figures/stability.svg").exists()


def test_written_tables_list_every_scan_and_explain_every_column(cohort, study, values):
    study.path("sub-9", "pet.json").touch()
    cohort.add("sub-0_ses-test", [2.0, 0.5, 1])
    study.result("sub-1_ses-test", "seg-rois_model-subspace_kinpar.tsv").write_text("damaged")
    cohort.run("--group-by", "gene", "--retest-sessions", "test", "ses-retest")
    scans = cohort["scans"].set_index("scan")
    chosen = scans.loc[["sub-0_ses-test", "sub-1_ses-test", "sub-9"]]
    assert list(chosen["status"]) == ["complete", "failed", "missing"]
    assert list(chosen["included"]) == [1, 0, 0]
    assert list(chosen.iloc[0][["t_star", "t_end"]]) == [1800, 5400]
    assert list(scans.index[scans["outlier_profile"] == 1]) == ["sub-0_ses-test"]
    assert {"gene", "value", "participant_value"} <= set(cohort["regions"])
    for path in study.out.glob("group/*.tsv"):
        meanings = read_json(path.with_suffix(".json"))
        assert list(meanings) == list(read_tsv(path))
        percent = any(about.get("Units") == "%" for about in meanings.values())
        assert not (percent and "fraction" in str(meanings))


def test_the_page_leads_with_absolute_values_and_keeps_names_as_text(cohort, study):
    names = ["=1+1", "<script>x</script>", "007"]
    for subject, session in np.ndindex(3, 2):
        values = np.random.default_rng([subject, session]).uniform(1, 2, 3)
        for kind in (BLOOD, ("subspace", "VTrel")):
            cohort.add(f"sub-{subject}_ses-{session}", values, kind, names=names)
    page = cohort.run("--group-by", "session").page
    assert "Relative" not in page[: page.index("<h2")]
    assert "<script>x" not in page
    assert list(read_group_table(study.out / "group/summary.tsv")["region"][:3]) == names
    assert "\t'=1+1\t" in (study.out / "group/contrasts.tsv").read_text()
    (study.out / "group.html").unlink()
    assert cohort.run("--reports-only").page == page


def test_users_names_are_escaped_once_in_every_section(cohort, study):
    tracer, regions = "<i>tracer", ["<i>one", "<i>two", "<i>three", "<i>four"]
    rng = np.random.default_rng(0)
    for subject, session in np.ndindex(12, 2):
        scan, values = f"sub-{subject}_ses-{session}", rng.normal(np.arange(2, 10, 2), 0.1)
        cohort.add(scan, values / (1 + session), BLOOD, names=regions, TracerName=tracer)
        cohort.add_map(scan, rng.random(cohort.grid.shape), TracerName=tracer)
    cohort.add("sub-0_ses-2", values, BLOOD, names=regions, TracerName="<i>other")
    columns = {"<i>age": rng.uniform(20, 80, 12), "<i>mass": rng.uniform(50, 90, 12)}
    cohort.describe(**columns, **{"<i>arm": ["<i>a", "<i>b", "<i>c"] * 4})
    page = cohort.run(
        *("--group-by", "session", "<i>arm", "--correlate", "<i>age", "--covariates", "<i>mass"),
        *("--occupancy-sessions", "0", "1", "--occupancy-regions", *regions),
        *("--permutations", "20"),
    ).page
    sections = ("table", "occupancy", "omnibus", "interactions", "slopes", "voxelwise", "mean")
    assert all(f'<h2 id="{name}">' in page for name in sections)
    assert "<i>" not in page
    assert "&amp;lt;" not in page
    methods = page.split('id="methods"')[1]
    assert all(f"&lt;i&gt;{name}" in methods for name in ("age", "mass", "one"))


def test_levels_that_differ_only_in_punctuation_get_their_own_figures(cohort, study):
    levels = ["0", "2.5", "25", "<25"]
    for subject in range(8):
        cohort.add(f"sub-{subject}", np.random.default_rng(subject).uniform(1, 2, 3))
    cohort.describe(dose=levels * 2)
    page = cohort.run("--group-by", "dose").page
    figures = {path.name for path in study.out.glob("group/figures/contrasts_*")}
    assert len(figures) == 6
    assert "contrasts_A_rois_subspace_VTrel_0_2p5_dose.svg" in figures
    assert "dose 2.5 (n = 2) against dose 0" in page
    assert "against the whole brain" in page[: page.index("<h2")]


def test_the_headline_does_not_average_a_baseline_with_a_drug_scan(cohort):
    cohort.add("sub-1_ses-baseline", [2, 6, 1], BLOOD)
    cohort.add("sub-1_ses-blocked", [1, 2, 1], BLOOD)
    page = cohort.run().page
    assert "(session baseline): the mean (mL/cm³) runs from 2 in one to 6 in two" in page
    assert "The tracer is A." in page


def test_each_of_several_tracers_is_named(cohort):
    for subject, tracer in enumerate(("A", "A", "")):
        cohort.add(f"sub-{subject}", [1, 2, 1], BLOOD, TracerName=tracer)
    page = cohort.run().page
    assert "kept apart: A in 2 scans, (unnamed) in 1 scan." in page
    assert "<li>(unnamed): V<sub>T</sub>" in page


def test_the_statistics_work_on_the_written_table(cohort, values):
    regions = read_group_table(cohort.run().study.out / "group/regions.tsv")
    assert len(regional_tests(regions, Factor())["contrasts"]) == 3 * 2
    assert summarise(regions)["n"].max() == 6


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--group-by", "weight"], 64),
        (["--group-by", "gene", "--covariates", "weight"], 64),
        (["--covariates", "age"], 64),
        (["--occupancy-sessions", "test", "c"], 18),
    ],
)
def test_an_unknown_column_or_session_is_an_error(study, values, options, code):
    assert study.run(*options, level="group") == code


def test_three_arterial_lines_give_an_input_model_and_agreement(cohort, study):
    for subject in range(3):
        study.add_curves(f"sub-{subject}", seed=subject)
        study.add_blood(f"sub-{subject}")
    assert study.run(*study.from_curves) == 0
    agreement = cohort.run()["agreement"]
    assert agreement["relative_error"].between(0, 0.03).all()  # a fraction, as the bounds are
    assert len(cohort["agreement_regions"]) == 3 * len(TISSUES)
    (model,) = read_json(study.out / "group/inputmodel.json")["Models"]
    assert model["Subjects"] == 3
    assert "from 3 arterial lines in 3 subjects" in cohort.page
    assert "MA1 (Ichise et al., 2002)" in cohort.page.split('id="methods"')[1]

    learnt = (study.out / "group/inputmodel.json").read_bytes()
    cohort.run("--participant-label", "0")
    assert (study.out / "group/inputmodel.json").read_bytes() == learnt
    assert "keeps the one that an earlier run learnt" in cohort.remarks


def test_files_that_a_later_run_removes_are_listed(cohort, values, capsys):
    cohort.run("--group-by", "session").run()
    assert "contrasts" not in cohort
    assert "did not make them again: group/contrasts.tsv" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["scans", "regions"])
def test_the_page_is_not_rebuilt_without_a_table_that_it_needs(cohort, study, values, name, capsys):
    cohort.run()
    (study.out / f"group/{name}.tsv").unlink()
    assert study.run("--reports-only", level="group") == MissingInputError.exit_code
    assert "is gone or changed. Run the group level." in capsys.readouterr().err
