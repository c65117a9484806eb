"""The cohort's results and their limits in sentences, for the page and the console."""

from collections.abc import Iterator
from textwrap import shorten

import numpy as np
import pandas as pd

from petsubspace.group import measures
from petsubspace.group.analyses import named
from petsubspace.group.factors import ALPHA, describe
from petsubspace.reports import wording
from petsubspace.reports.cohort.contents import Contents, View
from petsubspace.reports.wording import counted

_MOST_NAMED, _MOST_REASONS, _LONGEST_REASON = 4, 5, 300


def attendance(contents: Contents) -> str:
    """How many scans and subjects the results hold, and of which tracers."""
    included, tracers = contents.included, contents.tracers
    subjects = counted(included["participant_id"].nunique(), "subject")
    every = counted(len(contents.scans), "scan")
    line = f"The group results hold {len(included)} of {every}, of {subjects}."
    if len(tracers) > 1:
        each = (f"{wording.tracer(name)} in {counted(n, 'scan')}" for name, n in tracers.items())
        return f"{line} The tracers are kept apart: {', '.join(each)}."
    return line + "".join(f" The tracer is {name}." for name in tracers.index if name)


def verdicts(contents: Contents) -> Iterator[str]:
    """For each outcome that leads some scans' pages, their verdicts and the commonest reason."""
    scans = contents.included
    if "outcome_verdict" not in scans:  # as from release 0.3
        return
    for name, own in scans[scans["outcome"] != ""].groupby("outcome"):
        measure, model = str(name).removesuffix(")").split(" (")
        counts = own["outcome_verdict"].value_counts().items()
        told = " and ".join(f"{word} in {counted(count, 'scan')}" for word, count in counts)
        line = f"{wording.outcome(model, measure)}, where it leads a scan's page, is {told}."
        if len(reasons := own["outcome_reasons"][own["outcome_reasons"] != ""].value_counts()):
            why = shorten(reasons.index[0], _LONGEST_REASON, placeholder=" ...")
            line += f" In {reasons.iloc[0]} of them: {why} All reasons are in scans.tsv."
        yield line


def absences(contents: Contents) -> list[str]:
    """Who was left out and why, with a sentence for each of the commonest reasons."""
    groups = contents.scans.query("included == 0").groupby(["status", "reason"])["scan"]
    lines = []
    for (status, reason), scans in sorted(groups, key=lambda group: -len(group[1]))[:_MOST_REASONS]:
        who = named(scans.tolist(), _MOST_NAMED)
        why = shorten(reason, _LONGEST_REASON, placeholder=" ...")
        lines.append(f"Left out{' as stale' if status == 'stale' else ''}: {who}. {why}")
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
        *map(_occupancy, contents.featured("occupancy")),
        *map(_test, contents.tests()),
        *map(_voxels, contents.featured("voxelwise")),
        *map(_retest, contents.featured("retest")),
    ]
    return list(filter(None, lines or map(_summary, contents.featured("summary"))))


def _occupancy(view: View) -> str:
    pooled = view.rows_in("occupancy_pooled").iloc[0]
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
        line += ". That is not clearly above zero"
    elif np.isfinite(pooled["VND"]):
        line += f". V_ND is {pooled['VND']:.3g} mL/cm³"
    if lost := view.rows["participant_id"][view.rows["occupancy"].isna()].tolist():
        line += f". It leaves out {named(lost)}, for whom no line could be fitted"
    return f"{line}."


def _test(view: View) -> str:
    rows = view.rows.set_index("region")
    tested, significant = rows.dropna(subset="p"), rows[rows["p_fdr"] < ALPHA]
    verb, noun = ("have a slope", "slope") if view.table == "slopes" else ("differ", "difference")
    found = "no test could be made"
    if len(tested):
        count = f"{len(significant)} of {len(tested)} {view.regions}"
        found = f"{count} {verb} at a false discovery rate of 5%"
    name, layout = view.change
    unit = "" if view.in_percent or not view.unit else f" in {view.unit}"
    unit += f" per unit of {view.keys['factor']}" if view.table == "slopes" else ""
    if view.table == "omnibus":
        if len(significant):
            found += f", most clearly {', '.join(significant['p'].nsmallest(_MOST_NAMED).index)}"
    elif len(effects := significant[name].dropna()):
        largest = effects[effects.abs().nlargest(_MOST_NAMED).index]
        listed = ", ".join(f"{layout.format(x)} in {region}" for region, x in largest.items())
        lead = "Where it is largest, the" if len(effects) > _MOST_NAMED else "The"
        found += f". {lead} {noun}{unit} is {listed}"
    elif (effects := (tested if len(tested) else rows)[name].dropna()).nunique() > 1:
        found += f". The {noun}{unit} runs from {_range(effects, layout)}"
    return f"{view.title}, {_asked(view)}: {found}.{_caution(view)}"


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
        f"{view.prefix}Maps of {view.in_sentence}, {_asked(view)}: {count} of {tested} voxels "
        f"are significant at a family-wise error rate of 5%.{_caution(view)}"
    )


def _retest(view: View) -> str:
    rows = view.rows.dropna(subset="absolute_difference")
    if rows.empty:
        return ""
    name = "variability" if view.in_percent else "absolute_difference"
    spread, icc = rows[[name, "icc"]].median()
    layout = "a variability of {:.1f}%" if view.in_percent else "an absolute difference of {:.2g}"
    line = (
        f"{view.prefix}Test-retest of {view.in_sentence} in {counted(rows['n'].max(), 'subject')}: "
        f"the median region has {layout.format(spread)}"
    )
    line += f" and an ICC of {icc:.2f}." if np.isfinite(icc) else "."
    if flagged := view.flagged():
        line += f" That includes {named(flagged)}, far from the subject's other scan."
    return line


def _summary(view: View) -> str:
    """The range of regional means, in the session and group with the most subjects."""
    cell, rows = max(view.cells.items(), key=lambda own: own[1]["n"].max())
    if (means := rows.set_index("region")["mean"].dropna()).empty:
        return ""
    unit = f" ({view.unit})" if view.unit else ""
    subjects = counted(rows["n"].max(), "subject") + (f" ({cell})" if cell else "")
    return f"{view.title}, in {subjects}: the mean{unit} runs from {_range(means, '{:.3g}')}."


def _asked(view: View) -> str:
    """What a test asks, in how many subjects, and what it is adjusted for."""
    sizes = view.rows.filter(["n", "n_a", "n_b"]).max().dropna()
    if view.keys["test"] == "Welch":
        words = describe(view.keys, [f" (n = {n:.0f})" for n in sizes])
    else:
        words = f"{view.asks} in {counted(sizes.max(), 'subject')}"
    return f"{words}, adjusted for {view.keys['covariates']}" if view.keys["covariates"] else words


_SHORTER_SECONDS = 20 * 60


def judgement(view: View) -> Iterator[str]:
    """How far to trust one of `Contents.leaders`, in a few sentences."""
    (model, measure), tracer, contents = view.kind, view.keys["tracer"], view.contents
    rows = contents.table("regions").query("brain and value.notna() and value != 0")
    rows = rows[(rows[["tracer", "model", "measure"]] == [tracer, model, measure]).all(axis=1)]
    every = counted(contents.tracers[tracer], "scan")
    basis = ", from measured arterial blood" if measures.uses_blood(model) else ""
    yield f"It is given for {rows['scan'].nunique()} of {every}{basis}."

    rows = rows[(rows["analysis"] == view.keys["analysis"]) & (rows["se"] > 0)]
    if len(rows):
        percent, absolute = rows[["se_percent", "se"]].median()
        error = f"{percent:.1f}%" if view.in_percent else f"{absolute:.2g}"
        yield f"The median region's standard error is {error}."
    if measures.uses_estimate(model):
        yield from _against_blood(view)
    rows = view.rows_in("stability")
    end = rows["scan_end"][rows["scan_end"] <= rows["scan_end"].max() - _SHORTER_SECONDS].max()
    cause = f"Scans that ended at {end / 60:.0f} min"
    yield from _size_of_change(cause, view, rows[rows["scan_end"] == end])
    yield from _size_of_change("Another t*", view, view.rows_in("tstar"))
    yield from filter(None, [measures.caveat(model, measure)])


def _against_blood(view: View) -> Iterator[str]:
    name = {"absolute": "absolute_error", "brain": "relative_error"}.get(measures.scale(*view.kind))
    table = view.contents.table("agreement")
    if name and len(errors := table[name][table["tracer"] == view.keys["tracer"]].dropna()):
        yield (
            f"In {counted(len(errors), 'scan')} with an arterial line, it differs from the "
            f"result with measured blood by {errors.mean():.1%} on average."
        )


def _size_of_change(cause: str, view: View, rows: pd.DataFrame) -> Iterator[str]:
    """Regions of a relative measure move both ways, so a median with signs would always be zero."""
    name, layout = view.change
    if len(rows := rows.dropna(subset=name)):
        typical = rows[name].abs().groupby(rows["region"]).max().median()
        low, high = map(layout.format, rows[name].agg(["min", "max"]))
        yield (
            f"{cause} would change its mean by up to {layout.format(typical).lstrip('+')} in the "
            f"median region, and by {low} to {high} over all {view.regions}."
        )
