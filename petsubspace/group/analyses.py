"""Which fits may be pooled or contrasted.

Fits that were made alike form one *analysis*. They share every key below, and nearly the same fit
window, which is a start and an end in seconds since injection.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.arrays import Floats
from petsubspace.dataset.derivatives import as_label
from petsubspace.dataset.files import read_json
from petsubspace.dataset.results import Result
from petsubspace.group import measures
from petsubspace.group.tables import DIFFERENCES
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import ROUNDING
from petsubspace.settings import OPTIONS

SCAN_KEYS = ["tracer", "nuclide", "trc", "rec", "condition", "source", "hmc_method"]
FIT_KEYS = [
    *("pvc", "model", "measure", "estimator", "calibration", "reference"),
    *("input_model", "k2prime", "brain_mask", "choices", "own_pvc", "release"),
]
REGIONAL_KEYS = [*SCAN_KEYS, "seg", *FIT_KEYS, "window"]
MAP_KEYS = [*SCAN_KEYS, "space", "grid", *FIT_KEYS, "window"]
WINDOW = ["t_star", "t_end"]


_LONGEST_LIST = 500  # letters


def fit_keys(
    result: Result, model: str, measure: str, sidecar: Mapping[str, Any]
) -> dict[str, str]:
    """The methods behind one measure. Those that cannot have shaped it are empty."""
    scale, calibration = measures.scale(model, measure), sidecar.get("Calibration", "none")
    scaled = calibration != "none" and scale in ("absolute", "dose")
    masked = scale == "brain" and result.estimate.get("Source") != "tacs"
    # The atlas, the fits of blood, the blood-free estimate and k2' change from release to release.
    release = ".".join(sidecar.get("SoftwareVersion", "").split(".")[:2])
    choices = sidecar.get("Choices", {})
    return {
        "model": model,
        "measure": measure,
        "estimator": sidecar.get("Estimator", ""),
        "calibration": calibration if scaled else "",
        "reference": "+".join(sidecar.get("ReferenceRegion", [])) if scale == "reference" else "",
        "input_model": sidecar.get("InputModel") or "",
        "k2prime": sidecar.get("ReferenceWashoutRule", ""),
        "brain_mask": result.record.get("Settings", {}).get("brain_mask", "pet") if masked else "",
        "choices": "; ".join(f"{name}={value}" for name, value in sorted(choices.items())),
        "own_pvc": choices.get(OPTIONS["pvc"].keeps_apart, ""),
        "release": release,
    }


def by_members(uses: pd.DataFrame, column: str, *scope: str) -> tuple[pd.Series, list[str]]:
    """Tell apart regions that have one name, but consist of different labels in different scans.

    Args:
        uses: Has ``scan``, and ``members``, with a region's labels joined by plus signs.
        column: Holds the regions' names.
        scope: The columns within whose values a name should have one meaning.

    Returns:
        The names, as "Target" for the commonest definition and "Target (2)" for the next; and a
        remark on each name that has several.
    """
    keys, remarks = [*scope, column], []
    counts = uses.groupby([*keys, "members"], sort=False)["scan"].nunique()
    counts = counts.sort_values(ascending=False, kind="stable").reset_index()
    place = counts.groupby(keys).cumcount() + 1
    counts["name"] = counts[column].where(place == 1, counts[column] + place.map(" ({})".format))
    for _, own in counts[counts.duplicated(keys, keep=False)].groupby(keys):
        labels = {row.name: set(row.members.split("+")) for row in own.itertuples()}
        shared = set.intersection(*labels.values())
        apart = {name: named(sorted(each - shared), 4, "") for name, each in labels.items()}
        listed = "; ".join(f"{name} has {more or 'nothing more'}" for name, more in apart.items())
        remarks.append(
            f"The {column} {own['name'].iloc[0]} has other members in some scans, which are kept "
            f"apart: beyond any that they share, {shorten(listed, _LONGEST_LIST)}. "
            f"{refit('the same --regions')}"
        )
    names = uses[[*keys, "members"]].merge(counts, "left")["name"]
    return names.set_axis(uses.index), remarks


def with_analyses(fits: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The fits with two more columns: the name of their ``analysis``, and its ``window``."""
    own, typical = fits[WINDOW].to_numpy(float), np.empty(len(fits), object)
    for rows in fits.groupby(keys[:-1]).indices.values():
        typical[rows] = _typical_windows(own[rows])
    fits = fits.assign(window=typical)
    # Of analyses with one name, the largest keeps it.
    kinds = fits.groupby(keys).size().sort_values(ascending=False, kind="stable").reset_index()
    taken = set[str]()
    names = [unique_name(_name(kind), taken) for kind in kinds.to_dict("records")]
    kinds = kinds[keys].assign(analysis=names)
    return fits.merge(kinds, how="left", on=keys) if len(fits) else fits.assign(analysis="")


def unique_name(name: str, taken: set[str]) -> str:
    """The name, with a number if it is in ``taken``, to which it is then added."""
    candidates = (name if number == 1 else f"{name}_{number}" for number in itertools.count(1))
    free = next(own for own in candidates if own.lower() not in taken)
    taken.add(free.lower())
    return free


def _name(kind: Mapping[Any, str]) -> str:
    parts = [kind[key] for key in ("tracer", "seg", "space", "model", "measure") if key in kind]
    if kind["own_pvc"]:
        parts.append(kind["own_pvc"])
    return "_".join(map(as_label, parts))


def differences(fits: pd.DataFrame, results: Mapping[str, Result]) -> Iterator[str]:
    """A remark for each way in which the scans of a tracer were not analysed alike."""
    choices = pd.DataFrame(fits["Choices"].tolist(), fits.index, dtype=object).fillna("")
    fits = fits.join(choices.astype(str)).assign(seg=fits["seg"].str.removesuffix(MERGED))
    ways = {key: way for key, way in DIFFERENCES.items() if key in fits}
    ways |= {name: _as_option(name) for name in choices if name not in ways}
    for tracer, own in fits.groupby("tracer"):
        for key, (noun, mend) in ways.items():
            kinds = own.dropna(subset=key).groupby(["model", "measure", "own_pvc"])
            unlike = [kind for kind, count in kinds[key].nunique().items() if count > 1]
            if not unlike:
                continue
            rows = kinds.get_group(min(unlike, key=lambda kind: measures.rank(*kind[:2])))
            members = sorted(rows.groupby(key)["scan"].unique().items(), key=lambda x: -len(x[1]))
            listed = [f"{value or 'none'} in {named(list(of), 2, '')}" for value, of in members]
            usual = next(value for value, _ in members if value)
            mend = window_options(own, results) if key == "window" else mend.format(usual)
            yield (
                f"{f'Scans of {tracer}' if tracer else 'The scans'} differ in their {noun} "
                f"({shorten('; '.join(listed), _LONGEST_LIST)}). Those that differ are neither "
                f"pooled nor contrasted. {mend and refit(mend)}"
            ).strip()


def window_options(fits: pd.DataFrame, results: Mapping[str, Result]) -> str:
    """The options of the participant level that would give these fits one window."""
    fits = fits.dropna(subset=WINDOW).sort_values("t_star", ascending=False)
    scans = [results[name] for name in fits["scan"].unique() if name in results]
    frames = [scan.frames for scan in scans if scan.frames is not None]
    kinds = fits.groupby(fits["model"].map(measures.is_static))[WINDOW]
    options = [_options_for(own.to_numpy(float), frames, bool(static)) for static, own in kinds]
    # Once it is cut, a scan may no longer show whether the tracer washes out.
    sidecars = (read_json(path) for scan in scans for path in scan.find("_kinpar.json"))
    kinetics = {sidecar.get("Kinetics") for sidecar in sidecars} & {"reversible", "irreversible"}
    if len(kinetics) == 1 and "--t-end" in options[0]:
        options.append(f"--kinetics {kinetics.pop()}")
    return " ".join(options)


def named(names: Sequence[str], most: int = 10, where: str = " (see scans.tsv)") -> str:
    """The first names, how many more there are, and ``where`` those can be found.

    >>> named(["a", "b", "c"], 2)
    'a, b and 1 more (see scans.tsv)'
    """
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more{where}" if len(names) > most else listed


def _as_option(choice: str) -> tuple[str, str]:
    """A key of a sidecar's Choices in words, and the option that is declared to set it."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", choice).lower()
    flags = [option.flag for option in OPTIONS.values() if option.keeps_apart == choice]
    return words, f"the same {flags[0]}" if flags else ""


def refit(options: str) -> str:
    """The advice to fit the scans again."""
    again = f"To fit them alike, run the participant level again with {options}."
    return f"{again} Keep its other options."


_UNKNOWN = -1e6


def _typical_windows(windows: Floats) -> np.ndarray:
    """For each of the windows (n, 2), the typical one that it lies near, in words (n,)."""
    rounded = np.nan_to_num(windows / 10, nan=_UNKNOWN).round() * 10
    distinct, which, counts = np.unique(rounded, axis=0, return_inverse=True, return_counts=True)
    near = np.array([(abs(distinct - own) <= _tolerance(own[1])).all(1) for own in distinct])
    waiting, described = np.ones(len(distinct), bool), np.empty(len(windows), object)
    while waiting.any():
        reach = near @ (counts * waiting) + counts / (counts.sum() + 1)  # the commonest wins a tie
        alike = near[np.argmax(reach * waiting)] & waiting
        members = alike[which.ravel()]
        described[members] = describe_window(windows[members])
        waiting &= ~alike
    return described


def windows_differ(first: Floats, second: Floats) -> bool:
    """Whether the windows (n, 2) of two levels differ enough to bias their contrast."""
    a, b = np.median(first, 0), np.median(second, 0)
    return bool((np.abs(a - b) > _tolerance(min(a[1], b[1])) / 2).any())


def describe_window(windows: Floats) -> str:
    """The typical one of windows (n, 2).

    >>> describe_window(np.array([[2345, 5609], [2336, 5591]]))
    '39 to 93 min'
    """
    start, end = np.median(windows, 0).clip(0) / 60
    return "" if np.isnan(start + end) else f"{start:.0f} to {end:.0f} min"


def _options_for(windows: Floats, frames: list[tuple[Floats, Floats]], static: bool) -> str:
    """The options that give all scans the window, among (n, 2), that ends first.

    Fits take whole frames, so each end moves back until all scans' ``frames``, which are their
    starts and ends, have an edge near it.

    >>> _options_for(np.array([[2400, 5400], [1510, 3610]]), [], static=False)
    '--t-star 25min --t-end 61min'
    """
    start, end = windows[np.argmin(windows[:, 1])]
    reach = _tolerance(end) / 2
    start, end = max(start + ROUNDING, 0) // 60, np.ceil((end - ROUNDING) / 60)
    for minute in np.arange(end, start, -1) if frames else ():
        lasts = [ends[ends <= 60 * minute + ROUNDING].max(initial=0) for _, ends in frames]
        if np.ptp(lasts) <= _tolerance(min(lasts)) / 2:
            end, reach = np.ceil((max(lasts) - ROUNDING) / 60), _tolerance(min(lasts)) / 2
            break
    for minute in np.arange(start, -1, -1) if frames else ():
        firsts = [own[own >= 60 * minute - ROUNDING].min(initial=60 * end) for own, _ in frames]
        if np.ptp(firsts) <= reach:
            start = minute
            break
    if static:
        return f"--suv-window {start:.0f}min {end:.0f}min"
    # Some models ignore t*.
    return f"--t-star {start:.0f}min --t-end {end:.0f}min".removeprefix("--t-star 0min ")


def _tolerance(end: float) -> float:
    return np.clip(limits.POOLED_WINDOW_SHARE * end, 0, limits.POOLED_WINDOW_SECONDS)
