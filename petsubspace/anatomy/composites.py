"""Merge FreeSurfer's labels into lobes and nuclei, however their names are spelt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

# Each composite region's name, with the names of the labels in it.
Composites: TypeAlias = dict[str, tuple[str, ...]]

# Reference regions that are drawn inside a label, and overlap it.
PONS, ERODED_WHITE = "Brain-Stem-Pons", "Eroded-White-Matter"
# The structure that each lies in, and the name by which it is asked for.
DRAWN_IN = {PONS: "brainstem", ERODED_WHITE: "cerebralwhitematter"}
ASKED_AS = {PONS: "Pons", ERODED_WHITE: ERODED_WHITE}

# Desikan and Killiany's parcels by lobe. One marked ? is absent from some versions of the atlas.
_LOBES = {
    "Frontal": "superiorfrontal rostralmiddlefrontal caudalmiddlefrontal parsopercularis "
    "parstriangularis parsorbitalis lateralorbitofrontal medialorbitofrontal precentral "
    "paracentral frontalpole?",
    "Parietal": "superiorparietal inferiorparietal supramarginal postcentral precuneus",
    "Temporal": "superiortemporal middletemporal inferiortemporal fusiform transversetemporal "
    "entorhinal parahippocampal bankssts? temporalpole?",
    "Occipital": "lateraloccipital lingual cuneus pericalcarine",
    "Cingulate": "rostralanteriorcingulate caudalanteriorcingulate posteriorcingulate "
    "isthmuscingulate",
    "Insula": "insula",
}
_PARCELS = " ".join(_LOBES.values())
_CEREBELLUM = "cerebellumcortex cerebellumwhitematter vermis?"
_BELOW_CORTEX = (
    "cerebralwhitematter thalamus caudate putamen pallidum accumbens? hippocampus amygdala "
    f"ventraldc? brainstem pons? {_CEREBELLUM}"
)
# A composite is made by the first of its recipes for which every needed label is there.
_RECIPES = {
    **{lobe: [parcels] for lobe, parcels in _LOBES.items()},
    "Neocortex": [_PARCELS, "cerebralcortex"],
    "Cerebellum-Cortex": ["cerebellumcortex"],
    "Cerebral-White-Matter": ["cerebralwhitematter"],
    **{name: [name.lower()] for name in ("Thalamus", "Caudate", "Putamen", "Pallidum")},
    "Accumbens": ["accumbens"],
    **{name: [name.lower()] for name in ("Hippocampus", "Amygdala")},
    "Brain-Stem": ["brainstem pons?"],
    "Pons": ["pons", "brainstempons"],
    "Cerebellum-White-Matter": ["cerebellumwhitematter"],
    "Cerebellum": [_CEREBELLUM],
    "Eroded-White-Matter": ["erodedwhitematter"],
    "WholeBrain": [f"{cortex} {_BELOW_CORTEX}" for cortex in (_PARCELS, "cerebralcortex")],
}
_KEYS = {word.strip("?") for recipes in _RECIPES.values() for word in " ".join(recipes).split()}
_SIDE = "left|right|lh|rh|l|r"
_NAME = re.compile(
    rf"(?:ctx)?(?P<before>{_SIDE})?(?:ctx)?(?P<key>{'|'.join(sorted(_KEYS))})"
    rf"(?:proper|area)?(?P<after>{_SIDE})?"
)
# FreeSurfer's wmparc cuts the white matter by the parcel above it.
_WHITE_PARCEL = re.compile(rf"(?:wm)?(?P<before>{_SIDE})(?:(?<=wm[lr]h).+|unsegmentedwhitematter)")


def freesurfer_composites(names: Iterable[str]) -> Composites:
    """Lobes, nuclei and reference regions that these ``names`` make, left and right together.

    A composite is left out unless all of it is there, on both sides. Labels of which none can be
    joined to another give no composites.

    >>> freesurfer_composites(["Left-Thalamus-Proper", "right_thalamus", "Left-Putamen", "CSF"])
    {'Thalamus': ('Left-Thalamus-Proper', 'right_thalamus')}
    """
    labels, sides = defaultdict(list), defaultdict(set)
    for name in names:
        if found := _parse(name):
            labels[found[0]].append(name)
            sides[found[0]].add(found[1])
    whole = {key for key in labels if sides[key] in ({""}, {"l", "r"})}
    composites = {}
    for composite, recipes in _RECIPES.items():
        for words in map(str.split, recipes):
            if all(word in whole or word.endswith("?") for word in words):
                keys = [key for word in words if (key := word.strip("?")) in whole]
                composites[composite] = tuple(name for key in keys for name in labels[key])
                break
    return composites if any(len(members) > 1 for members in composites.values()) else {}


def drawable(labels: Sequence[str], asked: Iterable[str] | None = None) -> tuple[str, ...]:
    """List the reference regions that can be drawn inside these ``labels``, and are not there yet.

    With ``asked``, only the regions that it names are listed.

    >>> drawable(["Brain-Stem", "Left-Cerebral-White-Matter"], asked=["Pons"])
    ('Brain-Stem-Pons',)
    """
    present = set(map(structure_of, labels))
    wanted = {name.casefold() for name in (ASKED_AS.values() if asked is None else asked)}
    return tuple(
        name
        for name, structure in DRAWN_IN.items()
        if structure in present
        and ASKED_AS[name].casefold() in wanted
        and present.isdisjoint(map(structure_of, (name, ASKED_AS[name])))
    )


def _parse(name: str) -> tuple[str, str] | None:
    """A FreeSurfer structure's plain name, and its side: "l", "r" or ""."""
    letters = re.sub("[^a-z]", "", name.lower())
    if match := _WHITE_PARCEL.fullmatch(letters):
        return "cerebralwhitematter", match["before"][0]
    if match := _NAME.fullmatch(letters):
        return match["key"], (match["before"] or match["after"] or "")[:1]
    return None


@lru_cache(maxsize=2**15)
def structure_of(name: str) -> str | None:
    """The structure in a FreeSurfer ``name``, whatever its side and spelling; else None.

    >>> structure_of("ctx-lh-insula"), structure_of("Insula_R"), structure_of("FC")
    ('insula', 'insula', None)
    """
    found = _parse(name)
    return found and found[0]
