"""How well two sessions of one condition agree, and which scans are unlike their own retest."""

import pandas as pd

from petsubspace.group import measures
from petsubspace.group.factors import LEVELS, SESSION, Factor
from petsubspace.group.regional import HEAD, Analysis
from petsubspace.group.stats import descriptive
from petsubspace.group.tables import RETEST_FIGURES, WITHOUT_OUTLIERS
from petsubspace.kinetics.quality import limits


def tables(
    regional: pd.DataFrame, sessions: tuple[str, str], factor: Factor, flagged: list[str]
) -> dict[str, pd.DataFrame]:
    """Variability and ICC for each analysis and region, and their medians over regions, by name.

    If there are ``flagged`` scans, the figures are also given without their subjects.
    """
    parts = []
    for analysis in Analysis.each(regional):
        if pair := factor.sessions(fits := analysis.fits, *sessions):
            values = analysis.samples(pair)
            found = analysis.keys | pair.names | {"region": analysis.regions}
            found |= descriptive.retest(*values)
            if flagged:
                kept = ~pair.subjects.isin(fits["participant_id"][fits["scan"].isin(flagged)])
                without = descriptive.retest(*(own[:, kept] for own in values))
                found |= {column: without[name] for column, name in WITHOUT_OUTLIERS.items()}
            parts.append(pd.DataFrame(found).query("n > 0"))
    if not any(map(len, parts)):
        factor.remark("No subject has results for both --retest-sessions that were fitted alike.")
        return {}
    retest = pd.concat(parts)
    groups = retest.groupby([*HEAD, *LEVELS], sort=False)
    counts = groups.agg(n=("n", "max"), regions=("absolute_difference", "count"))
    medians = groups[
        [*RETEST_FIGURES, *retest.columns.intersection(list(WITHOUT_OUTLIERS))]
    ].median()
    return {"retest": retest, "retest_outcomes": counts.join(medians).reset_index()}


def outliers(regional: pd.DataFrame, sessions: tuple[str, str]) -> list[str]:
    """The scans whose values lie far from their own retest's, and farther from the cohort's.

    Each kind of outcome is judged by itself, since a fault in the blood shows only in absolute
    values, and a change in binding shows best against a reference.
    """
    found = []
    for analysis in Analysis.each(regional):
        pair, keys = Factor().sessions(analysis.fits, *sessions), analysis.keys
        if pair and len(pair.subjects) >= limits.FEWEST_PEERS:
            ratio, second = descriptive.retest_distances(*analysis.samples(pair))
            kind = {
                "tracer": keys["tracer"],
                "scale": measures.scale(keys["model"], keys["measure"]),
            }
            own = {"participant_id": pair.subjects, "ratio": ratio, "second": second}
            found.append(pd.DataFrame(kind | own))
    if not found:
        return []
    pairs = pd.concat(found).groupby(["tracer", "participant_id", "scale"], as_index=False).median()
    pairs = pairs[pairs["ratio"] > limits.UNLIKE_RETEST_RATIO].sort_values("ratio")
    pairs = pairs.drop_duplicates(["tracer", "participant_id"], keep="last")
    pairs[SESSION] = pd.Series(
        [sessions[int(x > 0.5)] for x in pairs["second"]], pairs.index, object
    )
    return regional.merge(pairs[["tracer", "participant_id", SESSION]])["scan"].unique().tolist()
