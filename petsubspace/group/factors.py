"""Who is compared with whom, and in which direction. Regions and voxels share this."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, count

import numpy as np
import pandas as pd

from petsubspace.dataset.derivatives import as_label
from petsubspace.errors import UsageError
from petsubspace.group.analyses import WINDOW, describe_window, some, window_options, windows_differ
from petsubspace.group.participants import Participants
from petsubspace.group.stats.welch import Design, holds_level
from petsubspace.kinetics.quality import limits
from petsubspace.settings import Group

SESSION = "session"
LEVELS = ["level_a", "level_b"]
_FIRST = re.compile(r"base|bl$|test|pre(?!g)|before|placebo|vehicle|control|ctrl|healthy|hc$|hv$")


def in_order(levels: Iterable[str]) -> list[str]:
    """Baselines and controls first, and numbers by their size.

    >>> in_order(["retest", "test"]), in_order(["10", "9"]), in_order(["AD", "control"])
    (['test', 'retest'], ['9', '10'], ['control', 'AD'])
    """
    return sorted(levels, key=_place)


def _place(level: str) -> tuple[bool, list[int | str], str]:
    pieces = re.split(r"([0-9]+)", level.casefold())
    natural = [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
    return not _FIRST.match(level.casefold()), natural, level


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two levels within one analysis. Differences are ``level_b`` minus ``level_a``.

    Attributes:
        first: The rows of the scans at the first level.
        second: Those at the second.
        subjects: Those of the design, in its order.
        session: The one within which groups are compared, if subjects have several.
    """

    level_a: str
    level_b: str
    first: pd.DataFrame
    second: pd.DataFrame
    subjects: pd.Index
    design: Design
    session: str = ""

    def __str__(self) -> str:
        levels = f"{self.level_a} and {self.level_b}"
        return f"{levels} in {self.session}" if self.session else levels

    @property
    def paired(self) -> bool:
        return bool(self.design.second.all())

    @property
    def names(self) -> dict[str, str]:
        return {"level_a": self.level_a, "level_b": self.level_b}


@dataclass
class Factor:
    """Sessions, which are paired within subjects, or groups of subjects.

    Attributes:
        name: "session", or a column of participants.tsv.
        participants: Where groups and covariates come from.
        covariates: The columns to adjust for.
        ordered: Pairs of sessions whose order the user gave.
        retest: Two sessions of one condition, which a contrast of groups averages.
        remarks: Gathers why subjects or comparisons were left out.
    """

    name: str = SESSION
    participants: Participants = field(default_factory=Participants)
    covariates: Sequence[str] = ()
    ordered: Sequence[tuple[str, str]] = ()
    retest: Sequence[str] = ()
    remarks: dict[str, None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name in self.covariates:
            raise UsageError(f"--covariates: {self.name} is what the groups differ in.")
        self._groups = None if self.name == SESSION else self.participants.levels(self.name)
        covariates, notes = self.participants.covariates(self.covariates)
        self._covariates = covariates.dropna()
        self.remarks |= dict.fromkeys(notes)

    @classmethod
    def from_options(cls, options: Group, participants: Participants) -> "Factor":
        """What --group-by and --covariates ask for."""
        retest = options.retest_sessions or ()
        ordered = [pair for pair in (options.retest_sessions, options.occupancy_sessions) if pair]
        return cls(options.group_by or SESSION, participants, options.covariates, ordered, retest)

    def remark(self, text: str) -> None:
        """Note something for the page and the console, once however often it happens."""
        self.remarks[text] = None

    def describe(self, pair: Comparison) -> dict[str, str]:
        """The columns that say what a contrast compares, and how."""
        how = {
            "test": "paired" if pair.paired else "Welch",
            "covariates": ", ".join(self.covariates),
        }
        return {"factor": self.name, **pair.names, SESSION: pair.session, **how}

    def with_occasions(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With an ``occasion`` column: groups are compared only between scans of one occasion.

        A second session may be a drug scan or a follow-up. But where no subject has two, the labels
        may be mere dates, and all are one occasion.
        """
        own = rows[SESSION].replace(dict.fromkeys(self.retest, "+".join(self.retest)))
        counts = own.groupby([rows["tracer"], rows["participant_id"]]).transform("nunique")
        several = counts.groupby(rows["tracer"]).transform("max") > 1
        return rows.assign(occasion=own.where(several, ""))

    def comparisons(self, fits: pd.DataFrame) -> Iterator[Comparison]:
        """Every two levels among ``fits``, which are one analysis's scans from `with_occasions`."""
        if self.covariates:
            fits = self._with(fits, self._covariates.index, " or ".join(self.covariates))
        if self._groups is None:
            held = fits[fits[SESSION] != ""].groupby("participant_id")[SESSION].unique()
            for a, b in self._pairs(held):
                yield from filter(None, [self.sessions(fits, a, b)])
            return
        fits = self._with(fits, self._groups.index, self.name)
        fits = fits.assign(level=fits["participant_id"].map(self._groups))
        if (count := fits["level"].nunique()) > limits.MOST_GROUPS:
            raise UsageError(f"--group-by: {self.name} has {count} values, too many for groups.")
        if fits["occasion"].any():
            self.remark(
                "Groups are compared within each session that two of them have. To average two "
                "sessions of one condition, name them in --retest-sessions. To compare groups "
                "across sessions, choose one for each subject with --session-label."
            )
        for session in in_order(fits["occasion"].unique()):
            levels = dict(list(fits[fits["occasion"] == session].groupby("level")))
            for a, b in self._pairs([levels]):
                yield from filter(None, [self._compare(a, b, levels[a], levels[b], session)])

    def holds_level(self, pair: Comparison, voxels: bool = False) -> bool:
        """Whether a test of these groups keeps its rate of false findings, with a remark if not."""
        sizes = pair.design.groups.sum(1)
        if not (holds := pair.paired or bool(holds_level(sizes[0], sizes[1], voxels))):
            self.remark(
                f"Some {'maps' if voxels else 'regions'} of {pair} were not tested. With groups of "
                f"{sizes[0]:.0f} and {sizes[1]:.0f}, false findings would exceed 5%."
            )
        return holds

    def sessions(self, fits: pd.DataFrame, a: str, b: str) -> Comparison | None:
        """Session ``b`` against ``a``, in the subjects who have both."""
        return self._compare(a, b, fits[fits[SESSION] == a], fits[fits[SESSION] == b])

    def _pairs(self, sets: Iterable[Iterable[str]]) -> list[tuple[str, str]]:
        """Every two levels that share one of the sets, each in its direction."""
        pairs = {
            pair for own in set(map(frozenset, sets)) for pair in combinations(in_order(own), 2)
        }
        ranked = sorted(pairs, key=lambda pair: list(map(_place, pair)))
        return [(b, a) if (b, a) in self.ordered else (a, b) for a, b in ranked]

    def _compare(
        self, a: str, b: str, first: pd.DataFrame, second: pd.DataFrame, session: str = ""
    ) -> Comparison | None:
        """None if no subject can be compared, or if their fits would bias the comparison."""
        in_a, in_b = (pd.Index(rows["participant_id"].unique()) for rows in (first, second))
        paired = self._groups is None
        subjects = in_a.intersection(in_b) if paired else in_a.append(in_b)
        first, second = (rows[rows["participant_id"].isin(subjects)] for rows in (first, second))
        if first.empty or second.empty:
            return None
        if bias := self._bias(first, second):
            self.remark(f"Some results of {a} and {b} were not compared, since {bias}")
            return None
        terms = np.empty((len(subjects), 0))
        if self.covariates:
            terms = pd.get_dummies(self._covariates.loc[subjects], drop_first=True).to_numpy(float)
        design = Design.paired(terms) if paired else Design.unpaired(subjects.isin(in_b), terms)
        return Comparison(a, b, first, second, subjects, design, session)

    def _bias(self, first: pd.DataFrame, second: pd.DataFrame) -> str:
        """Why the two levels' fits cannot be compared, or nothing.

        Windows that are close enough to be pooled still bias a contrast if they differ by level.
        """
        own = [rows[WINDOW].to_numpy(float) for rows in (first, second)]
        if windows_differ(*own):
            listed = " against ".join(map(describe_window, own))
            return (
                f"their fit windows differ as a rule ({listed}). Run the participant level again "
                f"with {window_options(pd.concat([first, second]))}."
            )
        if abs(first["samples"].mean() - second["samples"].mean()) > 1 / 2:
            return (
                "blood samples shaped the estimated input mostly at one of them. To fit them "
                "alike, run the participant level again with --calibrate none."
            )
        return ""

    def _with(self, fits: pd.DataFrame, known: pd.Index, what: str) -> pd.DataFrame:
        kept = fits["participant_id"].isin(known)
        if lacking := sorted(set(fits["participant_id"][~kept])):
            self.remark(
                f"The contrasts leave out {some(lacking, 'subjects')}, for whom participants.tsv "
                f"gives no {what}."
            )
        return fits[kept]


def level_label(level: str) -> str:
    """A level in a file's name. A decimal point becomes p, so that 2.5 is not taken for 25.

    >>> level_label("2.5 mg")
    '2p5mg'
    """
    return as_label(re.sub(r"(?<=[0-9])[.,](?=[0-9])", "p", level))


def unique_name(name: str, taken: set[str]) -> str:
    """The name, with a number if it is in ``taken``, to which it is then added."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
    free = next(own for own in candidates if own.lower() not in taken)
    taken.add(free.lower())
    return free
