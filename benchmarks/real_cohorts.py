"""Run the app on real regional curves, and check it against other tools' results.

python benchmarks/real_cohorts.py DATA_DIR OUTPUT_DIR    # needs the `test` extra, for pingouin

DATA_DIR holds mc1, pbr28, dasb and leucine, each with bids, tacs and, if it has any, blood.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pingouin
from usage import run_app

DASB_REGIONS = ["highbinding", "left_putamen", "right_putamen"]


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", dtype={"session": str})


def process(cohort: Path, output: Path, options: list[object], group: list[str]) -> Path:
    tables = ["--source", "tacs", "-d", cohort / "tacs", "--skip-bids-validation"]
    run_app(cohort / "bids", output, "participant", *tables, *options)
    run_app(cohort / "bids", output, "group", *group)
    verdicts = read(output / "group/scans.tsv")["verdict"].value_counts().to_dict()
    print(f"| {output.name}: verdicts | {verdicts} |")
    return output / "group"


def volumes(group: Path, model: str) -> pd.Series:
    regions = read(group / "regions.tsv").query("brain and model == @model")
    return regions.set_index(["scan", "region"])["value"]


def largest_disagreement(group: Path, factor: str, sessions: list[str]) -> float:
    """Of every p and ICC of the group level, from pingouin's on the same regional values."""
    regions = dict(list(read(group / "regions.tsv").groupby(["analysis", "region"])))
    gaps = []
    for row in read(group / "contrasts.tsv").itertuples():
        wide = regions[row.analysis, row.region].pivot_table("value", "participant_id", factor)
        samples = (wide[level].to_numpy() for level in (row.level_b, row.level_a))
        test = pingouin.ttest(*samples, paired=factor == "session", correction=True)
        gaps.append(test["p_val"].iloc[0] - row.p)
    for row in read(group / "retest.tsv").itertuples():
        tidy = regions[row.analysis, row.region].query("session in @sessions")
        icc = pingouin.intraclass_corr(tidy, "participant_id", "session", "value", "omit")
        gaps.append(icc["ICC"].iloc[1] - row.icc)
    return np.abs(gaps).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    data, output = vars(parser.parse_args()).values()
    print("| Check | Result |\n|---|---|")
    for cohort, factor, sessions in (
        ("mc1", "session", ["test", "retest"]),
        ("pbr28", "genotype", ["1", "2"]),
    ):
        contrasts = ["--group-by", factor, "--retest-sessions", *sessions]
        group = process(data / cohort, output / cohort, ["-d", data / cohort / "blood"], contrasts)
        gap = largest_disagreement(group, factor, sessions)
        print(f"| {cohort}: largest difference of any p or ICC from pingouin's | {gap:.0e} |")

    raw = process(data / "mc1", output / "mc1-raw-blood", [], [])
    for model in ("MA1", "Logan"):
        error = 100 * (volumes(raw, model) / volumes(output / "mc1/group", model) - 1)
        worst = error.groupby("scan").mean().abs().max()
        print(
            f"| mc1: {model} V_T from raw blood against bloodstream's | mean difference "
            f"{error.abs().mean():.1f}%, worst scan {worst:.1f}% |"
        )

    ours = volumes(
        process(data / "dasb", output / "dasb", ["--ref-region", "reference"], []), "MRTM2"
    )
    errors = [
        ours[path.name.partition("_pvc")[0]][DASB_REGIONS]
        / pd.read_csv(path, sep="\t", index_col=0)["BPnd"][DASB_REGIONS]
        - 1
        for path in (data / "dasb/tacs").rglob("*_km-mrtm2.tsv")
    ]
    print(
        f"| dasb: MRTM2 BP_ND against the providers' | mean difference "
        f"{100 * np.abs(errors).mean():.1f}%, worst {100 * np.abs(errors).max():.1f}% |"
    )
    process(data / "leucine", output / "leucine", [], [])


if __name__ == "__main__":
    main()
