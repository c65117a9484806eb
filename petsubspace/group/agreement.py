"""How the blood-free results agree with those from measured blood."""

import pandas as pd

from petsubspace.anatomy.parcellation import MERGED
from petsubspace.group.cohort import brain_rows

# Each column's model and measure. A scan has either V_T or Ki.
_SOURCES = {
    "vt_relative": ("subspace", "VTrel"),
    "vt_calibrated": ("subspace", "VT"),
    "blood_vt": ("MA1", "VT"),
    "ki_relative": ("subspacePatlak", "Kirel"),
    "ki_calibrated": ("subspacePatlak", "Ki"),
    "blood_ki": ("Patlak", "Ki"),
}
_REGION = ["scan", "seg", "region"]


def regional_agreement(scans: pd.DataFrame, regional: pd.DataFrame) -> pd.DataFrame:
    """Blood-free and blood-based values side by side, for each scan and brain region."""
    # A scan that taught the input model would agree with its own blood too well.
    unseen = scans["scan"][scans["seen_by_input_model"] == 0]
    regional = brain_rows(regional[regional["scan"].isin(unseen)])
    regional = regional[regional["own_pvc"] == ""]
    values = regional.pivot_table("value", _REGION, ["model", "measure"])
    values = values.reindex(columns=list(_SOURCES.values())).set_axis(list(_SOURCES), axis=1)
    blood_free = pd.concat(regional[regional["measure"] == name] for name in ("VTrel", "Kirel"))
    pairs = blood_free.drop_duplicates(_REGION)[["scan", "analysis", "seg", "region"]]
    pairs = pairs.join(values, on=_REGION)
    ours, theirs = estimated_and_measured(pairs, "relative")
    pairs = pairs[(ours + theirs).notna()]
    means = pd.DataFrame({"ours": ours, "theirs": theirs}).loc[pairs.index]
    means = means.groupby([pairs["scan"], pairs["seg"]]).transform("mean")
    return pairs.assign(blood_relative=theirs[pairs.index] * means["ours"] / means["theirs"])


def estimated_and_measured(pairs: pd.DataFrame, kind: str) -> tuple[pd.Series, pd.Series]:
    """V_T or Ki with the estimated input, "relative" or "calibrated", and with measured blood."""
    reversible = pairs["vt_relative"].notna()
    ours = pairs[f"vt_{kind}"].where(reversible, pairs[f"ki_{kind}"])
    return ours, pairs["blood_vt"].where(reversible, pairs["blood_ki"])


def scan_agreement(scans: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Qiu's Table III: the PM of every scan that has blood, and the errors of its regions."""
    pairs = pairs[~pairs["seg"].str.endswith(MERGED).astype(bool)]
    columns = ["scan", "tracer", "estimator", "verdict", "pm", "error_bound"]
    table = scans.loc[scans["pm"].notna() | scans["scan"].isin(pairs["scan"]), columns]
    held = (table["pm"] <= table["error_bound"]).astype(float)
    table = table.assign(within_bound=held.where(table["pm"].notna()))
    for name, ours, theirs in (
        ("relative_error", estimated_and_measured(pairs, "relative")[0], pairs["blood_relative"]),
        ("absolute_error", *estimated_and_measured(pairs, "calibrated")),
    ):
        errors = (ours / theirs - 1).abs().groupby(pairs["scan"]).mean()
        table[name] = table["scan"].map(errors).astype(float)
        table[f"{name}_bound"] = scans.loc[table.index, f"{name}_bound"]
    return table
