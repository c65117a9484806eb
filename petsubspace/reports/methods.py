"""Methods paragraphs: one for many scans, and the papers that a paragraph cites."""

import re
from collections import defaultdict
from collections.abc import Sequence

from petsubspace.kinetics.models.registry import MODELS

# By first author and year, as in "(Jiao et al., 2013)". Each model brings its own.
_REFERENCES = {
    ("Jiao", "2013"): "Jiao J, Schnabel JA, Gunn RN. A generalised spatio-temporal registration "
    "framework for dynamic PET data: application to neuroreceptor imaging. MICCAI 2013.",
    ("Tipping", "1999"): "Tipping ME, Bishop CM. Mixtures of probabilistic principal component "
    "analyzers. Neural Comput 1999;11:443-482.",
    ("Fonov", "2011"): "Fonov V, Evans AC, Botteron K, Almli CR, McKinstry RC, Collins DL. "
    "Unbiased average age-appropriate atlases for pediatric studies. NeuroImage 2011;54:313-327.",
    ("Desikan", "2006"): "Desikan RS, Ségonne F, Fischl B, et al. An automated labeling system for "
    "subdividing the human cerebral cortex on MRI scans into gyral based regions of interest. "
    "NeuroImage 2006;31:968-980.",
    ("Avants", "2008"): "Avants BB, Epstein CL, Grossman M, Gee JC. Symmetric diffeomorphic image "
    "registration with cross-correlation. Med Image Anal 2008;12:26-41.",
    ("DIPY", ""): "Garyfallidis E, Brett M, Amirbekian B, et al. Dipy, a library for the analysis "
    "of diffusion MRI data. Front Neuroinform 2014;8:8.",
    ("Benjamini", "1995"): "Benjamini Y, Hochberg Y. Controlling the false discovery rate. J R "
    "Stat Soc B 1995;57:289-300.",
    ("McCaffrey", ""): "Bell RM, McCaffrey DF. Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Surv Methodol 2002;28:169-181.",
    ("Fieller", ""): "Fieller EC. Some problems in interval estimation. J R Stat Soc B "
    "1954;16:175-185.",
    ("Cunningham", "2010"): "Cunningham VJ, Rabiner EA, Slifstein M, Laruelle M, Gunn RN. "
    "Measuring drug occupancy in the absence of a reference region: the Lassen plot re-visited. "
    "J Cereb Blood Flow Metab 2010;30:46-50.",
    ("Fuller", "1987"): "Fuller WA. Measurement Error Models. Wiley, 1987.",
    ("McGraw", "1996"): "McGraw KO, Wong SP. Forming inferences about some intraclass correlation "
    "coefficients. Psychol Methods 1996;1:30-46.",
    ("Winkler", "2014"): "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE. Permutation "
    "inference for the general linear model. NeuroImage 2014;92:381-397.",
}


def cited_in(methods: str) -> list[str]:
    """The references of a methods paragraph, in alphabetical order."""
    of_models = {
        model.citation.full for model in MODELS.values() if model.citation.short in methods
    }
    others = {
        reference
        for (author, year), reference in _REFERENCES.items()
        if re.search(rf"{author}[^()]*{year}", methods)
    }
    return sorted(of_models | others)


_SENTENCE_END = re.compile(r"(?<=[.])\s+(?=[A-Z])")
_FIGURE = re.compile(r"((?<![\w.])[-+]?\d+(?:\.\d+)?(?!\w|\.\d))")


def shared_methods(scans: Sequence[Sequence[str]]) -> str:
    """The scans' own methods as one text, in which a figure that varies is given as its range.

    >>> shared_methods([["From 5 min on. Blood was used."], ["From 8 min on."]])
    'From [5, 8] min on. Blood was used (1 of 2 scans).'
    >>> shared_methods([["A delay of +3 s."], ["A delay of -1 s."]])
    'A delay of [-1, +3] s.'
    """
    alike = defaultdict[tuple[str, ...], list[list[str]]](list)
    for methods in scans:
        split = map(_FIGURE.split, _SENTENCE_END.split(" ".join(methods)))
        for words, pieces in {tuple(pieces[::2]): pieces for pieces in split if pieces[0]}.items():
            alike[words].append(pieces)
    sentences = []
    for found in alike.values():
        text = "".join(
            own[0] if len(set(own)) == 1 else f"[{min(own, key=float)}, {max(own, key=float)}]"
            for own in zip(*found, strict=True)
        )
        some = f"{text.removesuffix('.')} ({len(found)} of {len(scans)} scans)."
        sentences.append(text if len(found) == len(scans) else some)
    return " ".join(sentences)
