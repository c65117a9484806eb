"""Slopes, changes by group and three groups, and the tables for a paper, through the command."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from petsubspace.dataset import files

BLOOD = ("MA1", "VT")


@pytest.fixture
def values(cohort):
    """(subjects, sessions) in every region, for twelve subjects."""
    rng = np.random.default_rng(0)
    mmse, age = rng.permutation(np.arange(18, 30)), rng.uniform(60, 85, 12).round()
    values = (3 - 0.05 * mmse + 0.01 * age)[:, None] + rng.normal(0, 0.03, (12, 2))
    values[6:, 1] -= 0.4
    for subject, session in np.ndindex(12, 2):
        cohort.add(f"sub-{subject}_ses-{('base', 'end')[session]}", values[subject, session], BLOOD)
    arms = np.repeat(["placebo", "drug"], 6)
    cohort.describe(mmse=mmse, age=age, arm=arms, months=12 * age, site=1, dose=[0, 2.5, 10] * 4)
    return values


def test_a_slope_counts_each_subject_once(cohort, study, values):
    people = pd.read_csv(study.bids / "participants.tsv", sep="\t")
    terms, options = sm.add_constant(people[["age", "mmse"]]), ("--correlate", "mmse")
    slopes = cohort.run(*options, "--covariates", "age")["slopes"].query("region == 'one'")
    assert list(slopes["session"]) == ["base", "end"]
    assert list(slopes["slope"]) == pytest.approx(sm.OLS(values, terms).fit().params.loc["mmse"])
    assert "the slope on mmse at session base in 12 subjects, adjusted for age" in cohort.page
    assert "Bell RM" in cohort.page
    row = cohort.run(*options, "--retest-sessions", "base", "end")["slopes"].iloc[0]
    assert row["n"] == 12
    assert row["slope"] == pytest.approx(stats.linregress(people["mmse"], values.mean(1)).slope)


def test_a_sessions_table_gives_each_scan_its_own_quantity(cohort, study, values):
    for subject, own in enumerate(values[1:], 1):
        table = {"session_id": ["ses-base", "ses-end"], "score": own * [2, -4] + subject % 2 / 1e3}
        files.write_table(study.bids / f"sub-{subject}/sub-{subject}_sessions.tsv", table)
    slopes = cohort.run("--correlate", "score")["slopes"].query("region == 'one'")
    assert list(slopes["slope"]) == pytest.approx([0.5, -0.25], rel=0.01)
    assert "leave out sub-0, for want of a value of score" in cohort.remarks
    adjusted = cohort.run("--group-by", "arm", "--covariates", "score")["contrasts"]
    assert (adjusted["difference"].abs() < 0.01).all()


def test_a_quantity_makes_no_groups_unless_its_levels_are_listed(cohort, study, values, capsys):
    assert study.run("--group-by", "mmse", level="group") == 64
    assert "--correlate mmse" in capsys.readouterr().err
    assert study.run("--correlate", "arm", level="group") == 64
    assert set(cohort.run("--group-by", "dose")["omnibus"]["n"]) == {12}
    files.write_json(study.bids / "participants.json", {"dose": {"Units": "mg"}})
    assert study.run("--group-by", "dose", level="group") == 64

    cohort.describe(code=[11, 25, 40, 40], more=0)
    assert study.run("--group-by", "code", level="group") == 64
    levels = dict.fromkeys(("11", "25", "40"), "a site")
    files.write_json(study.bids / "participants.json", {"code": {"Levels": levels}})
    assert set(cohort.run("--group-by", "code")["contrasts"]["level_b"]) == {25, 40}


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["site"], "All 12 subjects have the same site"),
        (["months", "--covariates", "age"], "The covariates determine months"),
        (["mmse", "--participant-label", "0", "6"], "too few subjects"),
    ],
)
def test_a_refusal_costs_only_its_own_test(cohort, values, options, why):
    cohort.run("--group-by", "session", "--correlate", *options)
    assert why in cohort.remarks
    assert "slopes" not in cohort
    assert cohort["contrasts"]["p"].notna().all()


def test_one_group_or_an_empty_column_is_refused_in_words(cohort, values):
    cohort.describe(arm=["drug"] * 12, blank="n/a", age=range(50, 62))
    cohort.run("--group-by", "arm", "--correlate", "age")
    assert "no test at session base: all subjects have the same arm" in cohort.remarks
    assert cohort["slopes"]["p"].notna().all()
    cohort.run("--group-by", "blank", "--correlate", "blank")
    assert "and 2 more (see scans.tsv), for want of a value of blank" in cohort.remarks


def test_the_change_is_compared_between_arms_and_who_lacks_a_session_is_named(cohort, values):
    cohort.add("sub-12_ses-base", 9, BLOOD)
    cohort.describe(arm=["placebo"] * 6 + ["drug"] * 7)
    row = cohort.run("--group-by", "session", "arm")["interactions"].iloc[0]
    change = values[:, 1] - values[:, 0]
    theirs = stats.ttest_ind(change[6:], change[:6], equal_var=False)
    expected = change[6:].mean() - change[:6].mean(), theirs.pvalue, *theirs.confidence_interval()
    assert list(row[["difference", "p", "ci_low", "ci_high"]]) == pytest.approx(expected, 1e-4)
    assert "leave out sub-12" in cohort.remarks
    assert "drug (n = 6) against placebo (n = 6) in the change from session base" in cohort.page


def test_the_means_follow_the_groups_and_the_table_is_rounded(cohort, values):
    cohort.run("--group-by", "arm", "--session-label", "end")
    placebo, drug = values[:6, 1], values[6:, 1]
    means = cohort["summary"].query("region == 'one'").set_index("level")["mean"]
    assert means.to_dict() == pytest.approx({"placebo": placebo.mean(), "drug": drug.mean()})
    table, test = cohort["table"], stats.ttest_ind(drug, placebo, equal_var=False)
    assert list(table["region"]) == ["one", "two"]
    assert table["drug (n = 6), mean (SD)"][0] == f"{drug.mean():.2f} ({drug.std(ddof=1):.2f})"
    low, high = test.confidence_interval()
    cell = f"{drug.mean() - placebo.mean():.2f} ({low:.2f} to {high:.2f})".replace("-", "\u2212")
    assert table["Difference (95% CI)"][0] == cell
    assert cell in cohort.page


def test_only_compartment_fits_of_the_same_frames_compete(cohort, study):
    for subject in range(4):
        fits = {"1TCM": (-10, 1), "2TCM": (-20 if subject else 0, subject % 2), "MA1": (-99, None)}
        for model, (aic, identifiable) in fits.items():
            cohort.add(f"sub-{subject}", 2, (model, "VT"))
            path = study.result(f"sub-{subject}", f"seg-rois_model-{model}_kinpar.tsv")
            table = pd.read_csv(path, sep="\t").assign(AIC=aic, Identifiable=identifiable)
            files.write_table(path, table.dropna(axis=1))
    found = cohort.run()["models"].query("region == 'one'").set_index("model")
    assert found["lowest_aic"].to_dict() == {"1TCM": 0.25, "2TCM": 0.75}
    assert found["identifiable"].to_dict() == {"1TCM": 1, "2TCM": 0.5}
    assert (study.out / "group/figures/models_A.svg").exists()


def test_a_headline_names_the_reference_region(cohort):
    cohort.add("sub-1", [1, 2, 1], ("refLogan", "BPND"), ReferenceRegion=["Pons"])
    assert "(reference Logan) with reference region Pons" in cohort.run().page.split("<h2")[0]
