"""Who is compared with whom, and in which direction. Regions and voxels share this."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.dataset.blood.measured import FREE_FRACTION
from petsubspace.dataset.derivatives import as_label
from petsubspace.dataset.results import Result
from petsubspace.errors import UsageError
from petsubspace.group import analyses
from petsubspace.group.analyses import named
from petsubspace.group.participants import Participants, of_scans
from petsubspace.group.stats.linear import Design, holds_level
from petsubspace.group.stats.permutation import count_permutations
from petsubspace.kinetics.quality import limits
from petsubspace.settings import Group

ALPHA = 0.05
SESSION, SUBJECT = "session", "participant_id"
LEVELS, CHANGE = ["level_a", "level_b"], ["session_a", "session_b"]
ASKED = [*LEVELS, SESSION, *CHANGE, "factor"]  # the columns that tell one test from another
_FIRST = re.compile(r"base|bl$|test|pre(?!g)|before|placebo|vehicle|control|ctrl|healthy|hc$|hv$")


def in_order(levels: Iterable[str]) -> list[str]:
    """Baselines and controls first, and numbers by their size.

    >>> in_order(["retest", "test"]), in_order(["10", "9"]), in_order(["AD", "control"])
    (['test', 'retest'], ['9', '10'], ['control', 'AD'])
    """
    return sorted(levels, key=_place)


def in_cell_order(table: pd.DataFrame) -> pd.DataFrame:
    """The rows by any sessions, and within those by any groups."""
    for name in table.filter(["level", SESSION]):
        place = {own: at for at, own in enumerate(in_order(table[name].unique()))}
        table = table.iloc[table[name].map(place).argsort(kind="stable")]
    return table


def _place(level: str) -> tuple[bool, list[int | str], str]:
    pieces = re.split(r"([0-9]+)", level.casefold())
    natural = [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
    return not _FIRST.match(level.casefold()), natural, level


def describe(keys: Mapping[str, Any], sizes: Sequence[str] = ("", "")) -> str:
    """What the test with these columns asks, in words. ``sizes`` follow the two levels.

    >>> describe({"test": "Welch", "factor": "dose", "level_a": "0", "level_b": "5"})
    'dose 5 against dose 0'
    """
    factor, session = keys["factor"], keys.get(SESSION)
    if keys["test"] == "slope":
        words = f"the slope on {factor}"
    elif keys["test"] == "omnibus":
        words = f"any difference by {factor}"
    else:
        a, b = (level_name(factor, keys[x]) + size for x, size in zip(LEVELS, sizes, strict=True))
        words = f"{b} against {a}"
    if keys.get("session_a"):
        words += f" in the change from session {keys['session_a']} to {keys['session_b']}"
    return f"{words} at session {session}" if session else words


def level_name(factor: str, level: str) -> str:
    """A level such as 2.5 or F means nothing by itself."""
    return f"{factor} {level}" if len(level) < 3 or level[0].isdigit() else level


@dataclass(frozen=True, eq=False)
class Comparison:
    """One test within one analysis. Each subject gives it one value for each region or voxel.

    Attributes:
        names: The columns that say what is tested, and how.
        scans: The rows of the scans whose mean is a subject's value.
        baseline: If that value is a change, the rows of the scans whose mean is taken from it.
        subjects: Those of the design, in its order.
    """

    names: dict[str, str]
    scans: pd.DataFrame
    baseline: pd.DataFrame | None
    subjects: pd.Index
    design: Design

    def __str__(self) -> str:
        return describe(self.names)

    @property
    def levels(self) -> dict[str, str]:
        return {name: self.names[name] for name in LEVELS}


@dataclass
class Factor:
    """What is tested: sessions within subjects, groups, the groups' changes, or a quantity.

    Attributes:
        name: "session", or a column of the participants' or the sessions' tables.
        values: That column: groups as text, or a quantity as numbers.
        paired: Whether each subject gives its change between two sessions.
        covariates: The columns to adjust for, by name.
        options: Those of the group level. The two sessions of a retest are averaged unless
            ``paired``, and sessions that an option names keep its order.
        results: By scan, for their free fractions and for advice on their fit windows.
        notes: Gathers why tests or subjects were left out, each with the models that it concerns.
    """

    name: str = SESSION
    values: pd.Series | None = None
    paired: bool = True
    covariates: Mapping[str, pd.Series] = field(default_factory=dict)
    options: Group = field(default_factory=Group)
    results: Mapping[str, Result] = field(default_factory=dict)
    notes: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def from_options(
        cls, options: Group, participants: Participants, results: Mapping[str, Result]
    ) -> Iterator["Factor"]:
        """One for --group-by and one for --correlate, if they are given."""
        asked: list[tuple[str, pd.Series | None, bool]] = []
        if options.group_by:
            name = min(options.group_by, key=lambda column: column == SESSION)
            groups = None if name == SESSION else participants.groups(name)
            asked.append((name, groups, SESSION in options.group_by))
        if options.correlate:
            quantity, _ = participants.values(options.correlate, "--correlate")
            asked.append((options.correlate, quantity.astype(float), False))
        columns = {name: participants.values(name, "--covariates") for name in options.covariates}
        for name, values, paired in asked:
            others = {other: own for other, (own, _) in columns.items() if other != name}
            notes = {note: set[str]() for _, note in columns.values() if note}
            yield cls(name, values, paired, others, options, results, notes)

    @property
    def column(self) -> str:
        """Where `with_values` puts a scan's group or quantity."""
        return "quantity" if self.values is not None and self.values.dtype == float else "level"

    @property
    def remarks(self) -> list[str]:
        """The notes as sentences."""
        return [
            f"For {', '.join(sorted(models))}, {text}" if models else text
            for text, models in self.notes.items()
        ]

    def remark(self, text: str, fits: pd.DataFrame | None = None) -> None:
        """Note something once, however often it happens. With ``fits``, it follows their models."""
        self.notes.setdefault(text, set()).update(() if fits is None else fits["model"].unique())

    def with_values(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With each scan's group or quantity, which is NaN if it has none."""
        if self.values is None:
            return rows
        return rows.assign(**{self.column: of_scans(self.values, rows)})

    def with_occasions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With an ``occasion`` column: subjects are compared only between scans of one occasion.

        A second session may be a drug scan or a follow-up. But where no subject has two, the labels
        may be mere dates, and all are one occasion.
        """
        retest = self.options.retest_sessions or ()
        own = rows[SESSION].replace(dict.fromkeys(retest, "+".join(retest)))
        counts = own.groupby([rows["tracer"], rows[SUBJECT]]).transform("nunique")
        several = counts.groupby(rows["tracer"]).transform("max") > 1
        return rows.assign(occasion=own.where(several, ""))

    def comparisons(self, fits: pd.DataFrame) -> Iterator[Comparison]:
        """Every test among ``fits``: one analysis's scans, `with_values` and `with_occasions`."""
        for name, values in {self.name: self.values, **self.covariates}.items():
            if values is not None and (lacking := of_scans(values, fits).isna()).any():
                who = named(sorted(set(fits[SUBJECT][lacking])))
                self.remark(f"the tests leave out {who}, for want of a value of {name}.", fits)
                fits = fits[~lacking]
        if self.paired:
            held = fits[fits[SESSION] != ""].groupby(SUBJECT)[SESSION].unique()
            for pair in filter(None, (self.sessions(fits, *both) for both in self._pairs(held))):
                if self.values is None:
                    yield pair
                else:
                    change = dict(zip(CHANGE, pair.levels.values(), strict=True))
                    yield from self._of_groups(pair.scans, change, pair.baseline)
            return
        if fits["occasion"].any():
            self.remark(
                f"The tests of {self.name} are made within each session. To average two sessions "
                "of one condition, name them in --retest-sessions. To test across sessions, "
                "choose one for each subject with --session-label."
            )
        for session in in_order(fits["occasion"].unique()):
            own = fits[fits["occasion"] == session]
            if self.column == "quantity":
                yield self._comparison({SESSION: session, "test": "slope"}, own)
            else:
                yield from self._of_groups(own, {SESSION: session})

    def sessions(self, fits: pd.DataFrame, a: str, b: str) -> Comparison | None:
        """Session ``b`` against ``a``, in the subjects who have both and were fitted alike."""
        first, second = fits[fits[SESSION] == a], fits[fits[SESSION] == b]
        if lacking := set(first[SUBJECT]) ^ set(second[SUBJECT]):
            self.remark(
                f"the results that pair sessions {a} and {b} leave out {named(sorted(lacking))}, "
                "for want of a result in both that was fitted alike.",
                fits,
            )
        first, second = (rows[~rows[SUBJECT].isin(lacking)] for rows in (first, second))
        if first.empty or not self._alike(a, b, first, second):
            return None
        names = {"level_a": a, "level_b": b, SESSION: "", "test": "paired"}
        return self._comparison(names, second, first)

    def can_test(self, pair: Comparison, voxels: bool = False) -> bool:
        """Whether the design allows a test that keeps its level, with a remark if not."""
        design, sizes = pair.design, pair.design.groups.sum(1).astype(int)
        tested = design.contrasts.any(0)
        whole, rest = np.linalg.matrix_rank([design.matrix, design.matrix * ~tested], 1e-4)
        flips = count_permutations(len(pair.subjects), self.options.permutations)
        if len(pair.subjects) <= whole or sizes.min() < 2:
            why = f"There are too few subjects, {' and '.join(map(str, sizes))}"
            why += ", for the covariates." if self.covariates else "."
        elif not design.matrix[:, tested].any():
            why = f"All {len(pair.subjects)} subjects have the same {self.name}."
        elif whole - rest < tested.sum():
            why = f"The covariates determine {self.name}, so its effect cannot be told from theirs."
        elif not holds_level(sizes, voxels):
            why = f"With groups of {sizes.min()} and {sizes.max()}, false findings would exceed 5%."
        elif voxels and 1 / flips > ALPHA:
            why = (
                f"With only {flips} permutations, no voxel can reach a corrected p of {ALPHA}. "
                f"That takes at least six subjects, and --permutations of {1 / ALPHA:.0f} or more."
            )
        else:
            return True
        self.remark(f"{'maps' if voxels else 'regions'} have no test of {pair}. {why}", pair.scans)
        return False

    def _of_groups(
        self, rows: pd.DataFrame, where: dict[str, str], baseline: pd.DataFrame | None = None
    ) -> Iterator[Comparison]:
        """Whether any groups differ, if there are three or more, and then every two of them."""
        groups = dict(list(rows.groupby("level")))
        if (number := len(groups)) > limits.MOST_GROUPS:
            raise UsageError(f"--group-by: {self.name} has {number} values, too many for groups.")
        if number == 1:
            at = f" at session {where[SESSION]}" if where.get(SESSION) else ""
            self.remark(f"there is no test{at}: all subjects have the same {self.name}.", rows)
        pairs = self._pairs([groups])
        alike = [(a, b) for a, b in pairs if self._alike(a, b, groups[a], groups[b])]
        if number > 2 and alike == pairs:
            yield self._comparison(where | {"test": "omnibus"}, rows, baseline)
        for a, b in alike:
            names = {"level_a": a, "level_b": b, **where, "test": "Welch"}
            yield self._comparison(names, pd.concat([groups[a], groups[b]]), baseline)

    def _comparison(
        self, names: dict[str, str], scans: pd.DataFrame, baseline: pd.DataFrame | None = None
    ) -> Comparison:
        """A column that differs between a subject's scans enters as its mean over them."""
        subjects = pd.Index(scans[SUBJECT].unique())
        baseline = None if baseline is None else baseline[baseline[SUBJECT].isin(subjects)]
        terms = np.empty((len(subjects), 0))
        if self.covariates:
            rows = pd.concat([baseline, scans], ignore_index=True)
            columns = {name: of_scans(own, rows) for name, own in self.covariates.items()}
            table = pd.get_dummies(pd.DataFrame(columns), drop_first=True, dtype=float)
            terms = table.groupby(rows[SUBJECT]).mean().loc[subjects].to_numpy(float)
            count = max(terms.shape[1], len(self.covariates))
            if np.linalg.matrix_rank(np.c_[terms, np.ones(len(terms))]) <= count < len(terms) - 1:
                why = "is constant or follows from the others, and so adjusts for nothing"
                self.remark(f"in some tests of {self.name} a covariate {why}.", scans)
        own = scans.groupby(SUBJECT, sort=False)
        if names["test"] == "paired":
            design = Design.paired(terms)
        elif names["test"] == "slope":
            design = Design.slope(own["quantity"].mean().to_numpy(), terms)
        else:
            design = Design.unpaired(pd.factorize(own["level"].first())[0], terms)
        design = replace(design, rescaled=bool(self.covariates))
        names = {"factor": self.name, **names, "covariates": ", ".join(self.covariates)}
        return Comparison(names, scans, baseline, subjects, design)

    def _pairs(self, sets: Iterable[Iterable[str]]) -> list[tuple[str, str]]:
        """Every two levels that share one of the sets, each in its direction."""
        distinct = set(map(frozenset, sets))
        pairs = {pair for own in distinct for pair in combinations(in_order(own), 2)}
        ranked = sorted(pairs, key=lambda pair: list(map(_place, pair)))
        given = self.options.retest_sessions, self.options.occupancy_sessions
        return [(b, a) if (b, a) in given else (a, b) for a, b in ranked]

    def _alike(self, a: str, b: str, first: pd.DataFrame, second: pd.DataFrame) -> bool:
        """Whether two levels' fits can be compared, with a remark if not.

        Windows that are close enough to be pooled still bias a contrast if they differ by level.
        """
        own = [rows[analyses.WINDOW].to_numpy(float) for rows in (first, second)]
        if analyses.windows_differ(*own):
            listed = " against ".join(map(analyses.describe_window, own))
            why = f"their fit windows differ as a rule ({listed})"
            options = analyses.window_options(pd.concat([first, second]), self.results)
        elif abs(first["samples"].mean() - second["samples"].mean()) > 1 / 2:
            why = "blood samples shaped the estimated input mostly at one of them"
            options = "--calibrate none"
        else:
            if first["measure"].iloc[0] == "VT":
                self._compare_free_fractions(pd.concat({a: first, b: second}))
            return True
        self.remark(f"{a} and {b} were not compared, since {why}. {analyses.refit(options)}", first)
        return False

    def _compare_free_fractions(self, fits: pd.DataFrame) -> None:
        """Remark if the geometric mean of f_P differs between the levels that index ``fits``."""
        percents = fits["scan"].map(lambda scan: self.results[scan].estimate.get(FREE_FRACTION))
        means = np.exp(np.log(percents.astype(float)).groupby(level=0, sort=False).mean())
        if means.max() > limits.UNLIKE_FREE_FRACTION * means.min():
            listed = ", ".join(f"{mean:.3g}% in {level}" for level, mean in means.items())
            self.remark(
                f"the free fraction in plasma differs between the levels compared ({listed}). "
                "V_T follows it even where binding is the same, so compare V_T/f_P too.",
                fits,
            )


def level_label(level: str) -> str:
    """A level in a file's name. A decimal point becomes p, so that 2.5 is not taken for 25.

    >>> level_label("2.5 mg")
    '2p5mg'
    """
    return as_label(re.sub(r"(?<=[0-9])[.,](?=[0-9])", "p", level))
