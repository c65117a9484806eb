"""What only the study's other scans of that tracer can show about a scan's blood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.group.analyses import named
from petsubspace.group.stats.descriptive import outlying
from petsubspace.kinetics.quality import limits


def flag_blood(
    scans: pd.DataFrame, sidecars: Mapping[str, Mapping[str, Any]]
) -> tuple[pd.Series, list[str]]:
    """The column ``outlier_blood``, and a remark on each likely cause. No value is changed.

    Args:
        scans: With the columns ``scan`` and ``tracer``.
        sidecars: Each scan's ``desc-input_blood.json``, by the scan's name, if it has one.
    """
    fields = ["PlasmaOverWholeBlood", "LateFall", "LateFallOf"]
    blood = pd.DataFrame([sidecars.get(name, {}) for name in scans["scan"]], scans.index, fields)
    blood = blood.astype(dict.fromkeys(fields[:2], float))
    ratio = np.log(blood["PlasmaOverWholeBlood"])
    unlike = outlying(ratio, [scans["tracer"]], 2 * limits.CLEAR_RATIO, limits.FEWEST_BLOOD_PEERS)
    peers = [scans["tracer"], blood["LateFallOf"].astype(str)]
    tail = outlying(blood["LateFall"], peers, limits.UNLIKE_TAIL, limits.FEWEST_BLOOD_PEERS)
    causes = {
        "has its plasma on the other side of whole blood than in the tracer's other scans. The two "
        "columns may be swapped": ratio * (ratio - unlike) < 0,
        "falls faster, late in the scan, than in the tracer's other scans. It may lack its decay "
        "correction": tail > 0,
        "falls more slowly, late in the scan, than in the tracer's other scans. It may be decay "
        "corrected twice": tail < 0,
    }
    remarks = [
        f"The blood of {named(list(scans['scan'][flagged]))} {cause}. Its results were kept."
        for cause, flagged in causes.items()
        if flagged.any()
    ]
    return pd.DataFrame(causes).any(axis=1).astype(int), remarks
