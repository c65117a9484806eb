"""The group folder's tables, and which of their many analyses a reader should see first."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.dataset.files import read_json
from petsubspace.group import factors, input_model, measures
from petsubspace.group.analyses import REGIONAL_KEYS, unique_name
from petsubspace.group.factors import ASKED, LEVELS, SESSION
from petsubspace.group.tables import COLUMNS, read_group_table
from petsubspace.kinetics.models.registry import is_main
from petsubspace.kinetics.quality import limits
from petsubspace.reports import wording

_MOST_FEATURED, _FEWEST_FEATURED_SCANS = 6, 3
_IN_TITLE = ("tracer", "seg", "model", "measure", "own_pvc", "window", "reference")
TESTS = ("omnibus", "interactions", "contrasts", "slopes")  # the tables, in the page's order
_NO_ROWS = pd.DataFrame(columns=list(COLUMNS))


class View:
    """The rows of one analysis in one table, or of one comparison within that analysis.

    Args:
        contents: What the table is part of.
        table: The table's name.
        rows: Those rows.
        stem: Names its figures.
        particulars: What else tells it from other analyses of the same outcome.

    Attributes:
        keys: The first row, for the columns in which all rows are alike.
        question: The tracer and the comparison, which views of other outcomes may share.
        occasion: The session within which it tests, if subjects have several.
        in_percent: Whether changes are given in percent, which says nothing of a BP_ND near zero.
        prefix: Names the tracer before a title or a sentence, if the cohort has several.
        in_sentence: The outcome without its tracer, for the middle of a sentence.
    """

    def __init__(
        self, contents: "Contents", table: str, rows: pd.DataFrame, stem: str, particulars: str
    ) -> None:
        self.contents, self.table, self.rows, self.stem = contents, table, rows, stem
        self.keys = keys = rows.iloc[0].to_dict()
        self.kind = keys["model"], keys["measure"]
        self.levels = tuple(keys[name] for name in LEVELS if keys.get(name))
        self.question = keys["tracer"], *(keys[name] for name in _asked(rows))
        self.occasion = keys.get(SESSION, "") if "test" in keys else ""
        self.merged = keys.get("seg", "").endswith(MERGED)
        self.in_percent = keys["measure"] != "BPND" and table not in ("interactions", "slopes")

        self.regions = "merged regions" if self.merged else "regions"
        self.unit = wording.unit(measures.unit(*self.kind))
        self.axis = wording.measure(keys["measure"]) + (f" ({self.unit})" if self.unit else "")
        self.prefix = f"{wording.tracer(keys['tracer'])}: " if len(contents.tracers) > 1 else ""
        name = wording.outcome(*self.kind)
        if keys["reference"]:
            name += f" with reference region {keys['reference']}"
        if keys["own_pvc"]:
            name += " after GTM correction"
        self.outcome = self.prefix + name
        self.in_sentence = name.replace("Relative ", "relative ", 1)
        self.title = ", ".join(filter(None, [self.outcome, keys.get("window"), particulars]))

    @cached_property
    def size(self) -> int:
        """How many scans it rests on, or how many subjects if each gives two."""
        if "occupancy" in self.rows:
            return self.rows["occupancy"].count()
        counts = self.rows.filter(["n", "n_a", "n_b"]).sum(axis=1)
        cells = [self.rows[name] for name in self.rows.filter(["analysis", SESSION, "level"])]
        return int(counts.groupby(cells).max().sum())

    @property
    def cells(self) -> dict[str, pd.DataFrame]:
        """The rows of a summary for each session and group, by those in words."""
        cells = {}
        for _, rows in self.rows.groupby(list(self.rows.filter([SESSION, "level"])), sort=False):
            session, level = rows.iloc[0][SESSION], rows.iloc[0].get("level")
            words = [level and f"group {level}", session and f"session {session}"]
            cells[", ".join(filter(None, words))] = rows
        return cells

    @property
    def asks(self) -> str:
        """What its test asks, in words."""
        return factors.describe(self.keys)

    @property
    def change(self) -> tuple[str, str]:
        """The column in which a change is best read, and its format."""
        if self.in_percent:
            return "percent_change", "{:+.1f}%"
        return "slope" if self.table == "slopes" else "difference", "{:+.2g}"

    def figure(self, what: str = "") -> str:
        """The name of its figure in the group folder."""
        return f"figures/{what or self.table}_{self.stem}.svg"

    def rows_in(self, name: str) -> pd.DataFrame:
        """The rows of another table that belong to its analysis, and to its comparison."""
        rows = self.contents.table(name)
        for key in ["analysis", *_asked(rows)]:
            rows = rows[rows[key] == self.keys.get(key)]
        return rows

    def scans(self) -> pd.DataFrame:
        """Its rows in regions.tsv, within any session that it keeps to."""
        rows, retest = self.rows_in("regions"), self.contents.retest
        if self.occasion:
            averaged = self.occasion == "+".join(retest)
            rows = rows[rows[SESSION].isin(retest if averaged else [self.occasion])]
        return rows[rows["brain"]]

    def by_level(self) -> pd.DataFrame:
        """A row for each region and subject, and a column for each level that it compares.

        It holds the subjects' values, or their changes if it compares those.
        """
        level = SESSION if self.keys.get("factor", SESSION) == SESSION else "level"
        rows, keys = self.scans(), ["region", "participant_id", level]
        rows = rows[rows[level] != ""]
        if self.keys.get("session_a"):
            means = rows.groupby([SESSION, *keys])["value"].mean()
            means = means[self.keys["session_b"]] - means[self.keys["session_a"]]
        else:
            means = rows.groupby(keys)["value"].mean()
        table = means.unstack()
        return table.reindex(columns=self.levels or factors.in_order(table.columns))

    def flagged(self) -> list[str]:
        """The scans that are unlike their own retest in this outcome. Release 0.3 listed none."""
        return " ".join(self.rows_in("retest_outcomes").get("outlying_scans", ())).split()


def _asked(table: pd.DataFrame) -> list[str]:
    """The columns that tell a table's comparisons apart."""
    return [name for name in (ASKED if "test" in table else LEVELS) if name in table]


class Contents:
    """The files of a group folder, by their names within it, and its record.

    Attributes:
        input_models: The entries of the file of input models that the record names.
        table: Gives a table by its name. One that the group level did not write has every column,
            and no rows.
        views: Gives that table's main outcomes, the best first.
        scans: The table of scans.
        included: Its rows for the scans whose values are in the other tables.
        tracers: How many of the included scans each has.
    """

    def __init__(self, files: Mapping[str, Path], record: Mapping[str, Any], output: Path) -> None:
        self.files, self.record, self.output = dict(files), record, output
        self.model_file = f"group/{record.get('InputModel', input_model.FILE)}"
        self.input_models = input_model.stored_entries(output / self.model_file)
        self.outcome: str | None = record["Settings"].get("outcome")
        self.retest = tuple(record["Settings"].get("retest") or ())
        self.table, self.views = cache(self._table), cache(self._views)
        self.scans = scans = self.table("scans")
        self.included = scans[scans["included"] == 1]
        self.tracers = self.included["tracer"].value_counts()
        self._rejecting_one_tissue = set(scans["tracer"][scans["one_tissue_holds"] == 0])

    def featured(self, name: str) -> list[View]:
        """The views of a table that get a headline and a figure.

        These are the best outcome for each question, before and after partial volume correction.
        If scans were fitted in several ways, each way counts that has more than a few scans.
        The test-retest of the outcome that leads the page is shown too. So is the occupancy from
        V_T over the free fraction, since a drug may change that fraction.
        """
        best, chosen = dict[tuple[str, ...], View](), []
        leading = [view.keys["analysis"] for view in self.leaders()] if name == "retest" else []
        for view in self.views(name):
            first = best.setdefault((*view.question, view.keys["own_pvc"]), view)
            alike = (view.kind, view.merged) == (first.kind, first.merged)
            sizeable = alike and view.size >= _FEWEST_FEATURED_SCANS
            per_free = (view.kind, view.merged) == ((first.kind[0], "VTfP"), first.merged)
            per_free &= name == "occupancy"
            if view is first or sizeable or per_free or view.keys["analysis"] in leading:
                chosen.append(view)
        return sorted(chosen[:_MOST_FEATURED], key=lambda v: v.levels == (self.retest or None))

    def leaders(self) -> list[View]:
        """For each tracer, the regional values of the outcome that leads the page."""
        first = dict[str, View]()
        for view in self.featured("summary"):
            first.setdefault(view.keys["tracer"], view)
        return list(first.values())

    def tests(self) -> list[View]:
        """The featured views of every regional test."""
        return [view for name in TESTS for view in self.featured(name)]

    def _table(self, name: str) -> pd.DataFrame:
        path = self.files.get(f"{name}.tsv")
        return read_group_table(path) if path else _NO_ROWS

    def _views(self, name: str) -> list[View]:
        """By `measures.rank`, with merged regions first, and outcomes that cannot lead last."""
        views = sorted(self._split(name), key=lambda view: (not view.merged, -view.size))
        ranks = {view: measures.rank(*view.kind, self.outcome) for view in views}
        passed_over = {view: self._is_passed_over(view, views) for view in views}
        return sorted(views, key=lambda v: (passed_over[v], ranks[v], not v.keys["own_pvc"]))

    def _is_passed_over(self, view: View, views: list[View]) -> bool:
        """Whether an outcome should not lead, though `measures.rank` may put it first.

        That is so if it assumes one tissue and the curves reject this, or if under half the scans
        have it. It also yields to an outcome on the same scale that nearly all scans have.
        """
        model, tracer = view.keys["model"], view.keys["tracer"]
        if model == self.outcome:
            return False
        if model in measures.ONE_TISSUE_MODELS and tracer in self._rejecting_one_tissue:
            return True
        sizes = Counter[tuple[str, str]]()
        for other in views:
            if (other.question, other.merged) == (view.question, view.merged):
                sizes[other.kind] += other.size
        half, nearly_all = (share * max(sizes.values()) for share in limits.LEADING_OUTCOME_SHARES)
        scale = measures.scale(*view.kind)
        rival = max(size for kind, size in sizes.items() if measures.scale(*kind) == scale)
        return sizes[view.kind] < half or sizes[view.kind] < nearly_all <= rival

    def _split(self, name: str) -> list[View]:
        table = self._mean_maps() if name == "mean" else self.table(name)
        if table.empty:
            return []
        kinds = table.drop_duplicates("analysis")
        others = [key for key in REGIONAL_KEYS if key in table and key not in _IN_TITLE]
        outcome = ["tracer", "model", "measure", "own_pvc"]
        varied = kinds.groupby(outcome)[others].transform("nunique").set_axis(kinds["analysis"]) > 1
        views, stems = [], set[str]()
        for (analysis, *levels), rows in table.groupby(["analysis", *_asked(table)], sort=False):
            keys = rows.iloc[0]
            if is_main(keys["model"], keys["measure"]):
                own = varied.loc[analysis]
                told = (f"{key.replace('_', ' ')} {keys[key] or 'none'}" for key in own.index[own])
                labels = map(factors.level_label, filter(None, levels))
                stem = unique_name("_".join([analysis, *labels]), stems)
                views.append(View(self, name, rows, stem, ", ".join(told)))
        return views

    def _mean_maps(self) -> pd.DataFrame:
        rows = []
        for name in sorted(name for name in self.files if name.endswith("_mean.nii.gz")):
            stem = name.removesuffix("_mean.nii.gz")
            if sidecar := self.files.get(f"{stem}_mean.json"):
                rows.append(dict.fromkeys(_IN_TITLE, "") | read_json(sidecar) | {"stem": stem})
        return factors.in_cell_order(pd.DataFrame(rows).fillna(""))
