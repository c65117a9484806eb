"""Each subject's occupancy and the cohort's, from every analysis that can give one."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from petsubspace.errors import NoResultError, NothingMatchedError
from petsubspace.group.cohort import brain_rows
from petsubspace.group.factors import LEVELS, Factor
from petsubspace.group.regional import HEAD, Analysis
from petsubspace.group.stats.lassen import Occupancy, fit_occupancy, pool_occupancy

LASSEN, BINDING = "Lassen", "BPND"
_METHODS = {"VT": LASSEN, "BPND": BINDING}  # no relative V_T: a drug changes what it is relative to
_WHITE = re.compile(r"white|\b(wm|cc|pons)\b|callosum|semiovale|brain ?stem")


def tables(
    regional: pd.DataFrame, sessions: tuple[str, str], factor: Factor, regions: Sequence[str] = ()
) -> dict[str, pd.DataFrame]:
    """By name, the tables of each subject's occupancy, of their mean, and of the plots' points.

    Without ``regions``, the plots hold all grey matter.
    """
    rows, points = [], []
    regional = _named(brain_rows(regional), regions) if regions else _grey_matter(regional)
    for analysis in Analysis.each(regional[regional["measure"].isin(_METHODS)]):
        if not (pair := factor.sessions(analysis.fits, *sessions)):
            continue
        keys, method = analysis.keys | pair.names, _METHODS[analysis.keys["measure"]]
        values, errors = (np.array(analysis.samples(pair, name)) for name in ("value", "se"))
        # The reference region's own BP_ND is zero by definition, and says nothing.
        used = np.isfinite(values).all(0) & values.any(0)
        for column, (subject, kept) in enumerate(zip(pair.subjects, used.T, strict=True)):
            try:
                own = values[:, kept, column], errors[:, kept, column]
                fit, reason = fit_occupancy(*own, binding=method == BINDING), ""
            except NoResultError as error:
                fit, reason = Occupancy(np.nan, np.nan, np.nan), str(error)
            if method == LASSEN and np.isnan(fit.VND) and not reason:
                reason = "No V_ND is given unless it and the occupancy are clearly above zero."
            row = {"participant_id": subject, "method": method, "regions": kept.sum()}
            rows.append(keys | row | fit._asdict() | {"reason": reason})
        points.append(analysis.points(pair)[used.T.ravel()])
    if not rows:
        factor.remark(
            "There is no occupancy. It needs a subject whose --occupancy-sessions were fitted "
            "alike, and give either absolute V_T (from arterial blood, or with --calibrate "
            "samples) or BP_ND (with --ref-region). Relative V_T cannot give it."
        )
        return {}
    table, plotted = pd.DataFrame(rows), pd.concat(points)
    return {"occupancy": table, "occupancy_pooled": _pooled(table), "occupancy_regions": plotted}


def _pooled(occupancy: pd.DataFrame) -> pd.DataFrame:
    """A row for each analysis, with the mean over its subjects."""
    rows = [
        own.iloc[0][[*HEAD, *LEVELS, "method"]].to_dict()
        | {"n": own["occupancy"].count(), "sd": own["occupancy"].std()}
        | pool_occupancy(own[list(Occupancy._fields)].to_numpy(float))._asdict()
        for _, own in occupancy.groupby("analysis")
    ]
    return pd.DataFrame(rows)


def _named(regional: pd.DataFrame, regions: Sequence[str]) -> pd.DataFrame:
    """The rows of these regions, in the parcellations that hold the most of them."""
    spelt = regional["region"].str.casefold()
    if unknown := [name for name in regions if name.casefold() not in set(spelt)]:
        known = ", ".join(regional.sort_values("overlapping")["region"].unique()[:12])
        raise NothingMatchedError(
            f"--occupancy-regions: no scan has a brain region {unknown[0]!r}. The group level's "
            f"regions.tsv lists them: {known}, ..."
        )
    rows = regional[spelt.isin([name.casefold() for name in regions])]
    held = rows.groupby(["tracer", "seg"])["region"].transform("nunique")
    return rows[held == held.groupby(rows["tracer"]).transform("max")]


def _grey_matter(regional: pd.DataFrame) -> pd.DataFrame:
    """The regions that share a V_ND, without composites whose tissue would count twice."""
    other = [name for name in regional["region"].unique() if _is_white(name)]
    return regional[~regional["overlapping"].astype(bool) & ~regional["region"].isin(other)]


def _is_white(name: str) -> bool:
    """Whether a name is that of white matter, or of the brain stem, which is mostly white.

    >>> [_is_white(name) for name in ("Left-Cerebellum-White-Matter", "WM", "Pons", "Putamen")]
    [True, True, True, False]
    """
    return bool(_WHITE.search(re.sub(r"[\W_]+", " ", name).lower()))
