"""The group level's tables, each saved with its column dictionary."""

from pathlib import Path

import numpy as np
import pandas as pd

from petsubspace.dataset import files
from petsubspace.group import agreement, comparisons
from petsubspace.group.cohort import Cohort
from petsubspace.group.columns import COLUMNS

_WITH_PARTICIPANTS = ("scans", "regions")


def make_tables(
    cohort: Cohort, group_by: str | None, retest_sessions: tuple[str, str] | None
) -> dict[str, pd.DataFrame]:
    """Every table that has rows, by its name."""
    pairs = agreement.regional_agreement(cohort)
    tables = {
        "scans": cohort.scans,
        "regions": cohort.regional,
        "summary": comparisons.summarise(cohort.regional),
        "agreement": agreement.scan_agreement(cohort, pairs),
        "agreement_regions": pairs,
    }
    if retest_sessions:
        tables["retest"] = comparisons.repeatability(cohort, retest_sessions)
    if group_by:
        tables["contrasts"] = comparisons.contrasts(cohort, group_by)
    return {name: table for name, table in tables.items() if len(table)}


def write_tables(tables: dict[str, pd.DataFrame], cohort: Cohort, folder: Path) -> None:
    meanings = COLUMNS | cohort.participant_columns
    for name, table in tables.items():
        if name in _WITH_PARTICIPANTS:
            table = table.merge(cohort.participants, on="participant_id", how="left")
        files.write_table(folder / f"{name}.tsv", table.replace("", np.nan))
        files.write_json(folder / f"{name}.json", {column: meanings[column] for column in table})
