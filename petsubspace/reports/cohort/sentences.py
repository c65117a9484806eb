"""The cohort's results, their limits and its methods in sentences, for the page and the console."""

from collections.abc import Hashable, Iterator
from textwrap import shorten

import numpy as np
import pandas as pd

from petsubspace.group import measures
from petsubspace.group.analyses import some
from petsubspace.group.factors import SESSION
from petsubspace.group.maps import ALPHA
from petsubspace.group.occupancy import LASSEN
from petsubspace.reports import wording
from petsubspace.reports.cohort.contents import Contents, View
from petsubspace.reports.wording import counted

_MOST_NAMED, _MOST_REASONS, _LONGEST_REASON = 4, 5, 300


def attendance(contents: Contents) -> str:
    """How many scans and subjects the results hold, and of which tracers."""
    scans = contents.table("scans")
    included = scans[scans["included"] == 1]
    subjects, tracers = counted(included["participant_id"].nunique(), "subject"), contents.tracers
    line = (
        f"The group results hold {len(included)} of {counted(len(scans), 'scan')}, of {subjects}."
    )
    if len(tracers) > 1:
        each = (f"{wording.tracer(name)} in {counted(n, 'scan')}" for name, n in tracers.items())
        return f"{line} The tracers are kept apart: {', '.join(each)}."
    return line + "".join(f" The tracer is {name}." for name in tracers.index if name)


def absences(contents: Contents) -> list[str]:
    """Who was left out and why, with a sentence for each of the commonest reasons."""
    groups = contents.table("scans").query("included == 0").groupby(["status", "reason"])["scan"]
    lines = []
    for (status, reason), scans in sorted(groups, key=lambda group: -len(group[1]))[:_MOST_REASONS]:
        named = ", ".join(scans[:_MOST_NAMED])
        if len(scans) > _MOST_NAMED:
            named += f" and {len(scans) - _MOST_NAMED} more"
        why = shorten(reason, _LONGEST_REASON, placeholder=" ...")
        lines.append(f"Left out{' as stale' if status == 'stale' else ''}: {named}. {why}")
    if len(groups) > _MOST_REASONS:
        lines.append("More were left out; scans.tsv lists all.")
    return lines


def cautions(contents: Contents) -> list[str]:
    """What was kept apart or could not be done, and whether --outcome names a missing model."""
    found = {view.kind[0] for name in ("summary", "mean") for view in contents.views(name)}
    if contents.outcome in (None, *found):
        return contents.record["Remarks"]
    lacking = f"The group has no results of {contents.outcome}, so --outcome changes nothing."
    return [lacking, *contents.record["Remarks"]]


def headlines(contents: Contents) -> list[str]:
    """A sentence for each result that was asked for, or else for the regional means."""
    lines = [
        *(_occupancy(view, contents) for view in contents.featured("occupancy")),
        *map(_contrast, contents.featured("contrasts")),
        *map(_voxels, contents.featured("voxelwise")),
        *(_retest(view, contents) for view in contents.featured("retest")),
    ]
    return list(filter(None, lines or map(_summary, contents.featured("summary"))))


def _occupancy(view: View, contents: Contents) -> str:
    pooled = contents.rows("occupancy_pooled", view).iloc[0]
    lead = f"{view.prefix}Occupancy from {view.in_sentence}"
    if not pooled["n"]:
        return f"{lead} could not be fitted for any subject."
    low, high = view.rows["occupancy"].agg(["min", "max"])
    line = (
        f"{lead} is {pooled['occupancy']:.0%} (95% interval {pooled['occupancy_low']:.0%} to "
        f"{pooled['occupancy_high']:.0%}) in {counted(pooled['n'], 'subject')}"
    )
    if pooled["n"] > 1:
        line += f", who range from {low:.0%} to {high:.0%}"
    if not pooled["occupancy_low"] > 0:
        return f"{line}. That is not clearly above zero."
    return f"{line}." if np.isnan(pooled["VND"]) else f"{line}. V_ND is {pooled['VND']:.2f} mL/cm³."


def _contrast(view: View) -> str:
    tested = view.rows.dropna(subset="p")
    found = "no test could be made"
    if len(tested):
        count = (tested["p_fdr"] < ALPHA).sum()
        found = f"{count} of {len(tested)} {view.regions} differ at a false discovery rate of 5%"
    name, layout = view.change
    changes = (tested if len(tested) else view.rows).set_index("region")[name].dropna()
    differing = changes[changes.index.isin(tested["region"][tested["p_fdr"] < ALPHA])]
    details = f". The change runs from {_range(changes, layout)}" if changes.nunique() > 1 else ""
    if len(differing):
        largest = differing[differing.abs().nlargest(_MOST_NAMED).index]
        named = ", ".join(f"{layout.format(x)} in {region}" for region, x in largest.items())
        lead = "The largest changes are" if len(differing) > _MOST_NAMED else "The change is"
        details = f". {lead} {named}"
    return f"{view.outcome}, {_levels(view)}: {found}{details}.{_caution(view)}"


def _caution(view: View) -> str:
    """The console and the top of the page are read without the caveat beside the figure."""
    if measures.scale(*view.kind) != "brain":
        return ""
    return " A relative measure shows only how regions change against the whole brain."


def _range(values: pd.Series, layout: str) -> str:
    ends = values.idxmin(), values.idxmax()
    return " to ".join(f"{layout.format(values[region])} in {region}" for region in ends)


def _voxels(view: View) -> str:
    count, tested = (f"{view.keys[name]:,.0f}" for name in ("significant_voxels", "voxels"))
    return (
        f"{view.prefix}Maps of {view.in_sentence}, {_levels(view)}: {count} of {tested} voxels "
        f"differ at a family-wise error rate of 5%.{_caution(view)}"
    )


def _retest(view: View, contents: Contents) -> str:
    rows = view.rows.dropna(subset="absolute_difference")
    if rows.empty:
        return ""

    def figures(ending: str) -> str:
        name = "variability" if view.in_percent else "absolute_difference"
        layout = (
            "a variability of {:.1f}%" if view.in_percent else "an absolute difference of {:.2g}"
        )
        spread, icc = rows[[name + ending, "icc" + ending]].median()
        return layout.format(spread) + (f" and an ICC of {icc:.2f}" if np.isfinite(icc) else "")

    line = (
        f"{view.prefix}Test-retest of {view.in_sentence} in {counted(rows['n'].max(), 'subject')}: "
        f"the median region has {figures('')}."
    )
    if flagged := contents.flagged(view)["scan"].tolist():
        line += (
            f" Without the test-retest pair of {some(flagged)}, whose values lie far apart, it "
            f"has {figures('_without_outliers')}."
        )
    return line


def _summary(view: View) -> str:
    """The range of regional means, in the session with the most subjects."""
    counts = view.rows.groupby(SESSION, sort=False)["n"].max()
    session = counts.idxmax()
    means = view.rows[view.rows[SESSION] == session].set_index("region")["mean"].dropna()
    if means.empty:
        return ""
    unit = f" ({view.unit})" if view.unit else ""
    subjects = counted(counts.max(), "subject") + _at(session)
    return f"{view.title}, in {subjects}: the mean{unit} runs from {_range(means, '{:.3g}')}."


def _levels(view: View) -> str:
    (a, b), (n_a, n_b) = view.levels, view.rows[["n_a", "n_b"]].max()
    if view.keys["test"] == "paired":
        return f"{_level(view, b)} against {_level(view, a)} in {counted(n_a, 'subject')}"
    groups = f"{_level(view, b)} (n = {n_b:.0f}) against {_level(view, a)} (n = {n_a:.0f})"
    return groups + _at(view.occasion)


def _at(session: Hashable) -> str:
    return f" at session {session}" if session else ""


def _level(view: View, level: str) -> str:
    """A level such as 2.5 or F means nothing by itself."""
    return f"{view.keys['factor']} {level}" if len(level) < 3 or level[0].isdigit() else level


_SHORTER_SECONDS = 20 * 60


def judgement(view: View, contents: Contents) -> Iterator[str]:
    """How far to trust one of `Contents.leaders`, in a few sentences."""
    (model, measure), tracer = view.kind, view.keys["tracer"]
    rows = contents.table("regions").query("brain and value.notna() and value != 0")
    rows = rows[(rows[["tracer", "model", "measure"]] == [tracer, model, measure]).all(axis=1)]
    scans, every = rows.drop_duplicates("scan"), counted(contents.tracers[tracer], "scan")
    basis = ", from measured arterial blood" if measures.uses_blood(model) else ""
    yield f"It is given for {len(scans)} of {every}{basis}."

    rows = rows[(rows["analysis"] == view.keys["analysis"]) & (rows["se"] > 0)]
    if len(rows):
        percent, absolute = rows[["se_percent", "se"]].median()
        error = f"{percent:.1f}%" if view.in_percent else f"{absolute:.2g}"
        blood = ", without any error in the blood" if measures.uses_blood(model) else ""
        yield f"The median region's standard error is {error}{blood}."
    if measures.uses_estimate(model):
        verdicts = scans["verdict"][scans["verdict"] != ""].value_counts()
        if told := [f"{word} in {counted(n, 'scan')}" for word, n in verdicts.items()]:
            yield f"The estimated input is {' and '.join(told)}."
        yield from _against_blood(view, contents)
    yield from _dependence_on_window(view, contents)
    yield from filter(None, [measures.caveat(model, measure)])


def _against_blood(view: View, contents: Contents) -> Iterator[str]:
    name = {"absolute": "absolute_error", "brain": "relative_error"}.get(measures.scale(*view.kind))
    if name and len(table := contents.table("agreement")):
        errors = table[name][table["tracer"] == view.keys["tracer"]].dropna()
        if len(errors):
            yield (
                f"In {counted(len(errors), 'scan')} with an arterial line, it differs from the "
                f"result with measured blood by {errors.mean():.1%} on average."
            )


def _dependence_on_window(view: View, contents: Contents) -> Iterator[str]:
    name, layout = view.change
    if len(rows := contents.rows("stability", view)):
        changes = rows.groupby("scan_end")[name].median().dropna()
        if len(changes := changes[changes.index <= changes.index.max() - _SHORTER_SECONDS]):
            yield (
                f"Scans that ended at {changes.index[-1] / 60:.0f} min would change it by "
                f"{layout.format(changes.iloc[-1])} in the median region."
            )
    if len(rows := contents.rows("tstar", view)):
        ends = rows.groupby("t_star")[name].median().agg(["min", "max"])
        yield f"Another t* would change it by {' to '.join(map(layout.format, ends))}."


def statistical_methods(contents: Contents) -> Iterator[str]:
    """The sentences of a methods paragraph on the cohort's statistics."""
    asked = contents.record["Settings"]
    yield "Only fits that were made alike were pooled, and repeated runs were averaged first."
    for view in contents.featured("contrasts"):
        adjusted = f", adjusted for {view.keys['covariates']}" if view.keys["covariates"] else ""
        paired = view.keys["test"] == "paired"
        test = (
            "Sessions were compared by paired t-tests"
            if paired
            else "Groups were compared by Welch's t-test"
        )
        yield (
            f"{test}{adjusted}, with the false discovery rate controlled over regions (Benjamini "
            "and Hochberg, 1995)."
        )
        if asked["retest"] and not paired:
            yield f"Each subject's sessions {' and '.join(asked['retest'])} were averaged for this."
    for view in contents.featured("voxelwise"):
        smoothed = f", after smoothing by {asked['smoothing']:g} mm" if asked["smoothing"] else ""
        yield (
            f"Maps were compared voxel by voxel{smoothed}, with the family-wise error rate "
            f"controlled by {view.keys['permutations']:.0f} sign flips (Winkler et al., 2014)."
        )
    if contents.views("retest"):
        yield (
            "Test-retest variability was the absolute difference over the mean, and reliability "
            "the intraclass correlation for absolute agreement (McGraw and Wong, 1996)."
        )
    for view in contents.featured("occupancy"):
        plot = "the Lassen plot (Cunningham et al., 2010)"
        plot = plot if view.keys["method"] == LASSEN else "the fall in BP_ND against its baseline"
        yield (
            f"Occupancy was the slope of {plot} "
            f"over {', '.join(asked['occupancy_regions']) or 'grey matter'}, with errors on both "
            "axes (Fuller, 1987), and was averaged over subjects."
        )
