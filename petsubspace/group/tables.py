"""The group level's tables on disk, and what each of their columns means."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from petsubspace.dataset import files, names
from petsubspace.dataset.text import unguarded
from petsubspace.dataset.writing.writer import column

_TEXTS = {
    "scan": column("The entities of the raw scan"),
    "participant_id": column("The subject"),
    "session": column("The ses label"),
    **{key: column(f"The {key} label") for key in ("task", "trc", "rec", "run", "seg", "space")},
    "tracer": column("TracerName, or else the trc label"),
    "nuclide": column("TracerRadionuclide"),
    "condition": column("The task, where one session holds several"),
    "source": column("What the analysis started from: raw, preproc or tacs"),
    "pvc": column("The partial volume correction, the source's or our own"),
    "hmc_method": column("How motion was corrected, if the analysis started from the raw series"),
    "status": column("complete, stale, failed, skipped, incomplete, missing or removed"),
    "reason": column("Why the scan is left out, or the reasons for its verdict"),
    "estimator": column("The blood-free input estimator"),
    "verdict": column(
        "reliable, uncertain or failed, of the blood-free V_T; none for a static scan or a trapped "
        "tracer"
    ),
    "outcome": column("The result that leads the scan's page"),
    "outcome_verdict": column("reliable, uncertain or failed, of that outcome"),
    "outcome_reasons": column("Why it is not reliable, and what can be done"),
    "analysis": column("Names a set of values that may be pooled: one tracer, method and window"),
    "model": column("The kinetic model, as in the names of the scans' files"),
    "measure": column("The outcome, as in the scans' tables, whose sidecars give its unit"),
    "calibration": column("What scaled the blood-free fit, if anything: dose, samples or image"),
    "reference": column("The reference regions, numbered if other scans give them other labels"),
    "input_model": column("Names the input model that the blood-free estimate used, if any"),
    "k2prime": column("How the reference region's k2' was set"),
    "brain_mask": column("Where the brain mask came from, for a measure relative to the brain"),
    "choices": column("The Choices in the fits' sidecars: other options that shaped the values"),
    "own_pvc": column("The partial volume correction, if petsubspace made it"),
    "release": column("The release of petsubspace that made the fits"),
    "window": column("The typical fit window of the analysis, after the injection"),
    "region": column("The region's name, numbered if other scans give it other labels"),
    "factor": column("The column whose levels are compared, or on which the slope is taken"),
    "level": column("The subject's group, by --group-by"),
    "session_a": column("The session from which a change is taken"),
    "session_b": column("The session to which it is taken"),
    "outlying_scans": column("Those that are far from their own retest in this outcome"),
    "level_a": column("The first level. Every difference is the second minus the first"),
    "level_b": column("The second level"),
    "test": column("paired or Welch (t-tests), omnibus (of any difference) or slope"),
    "covariates": column("The columns that the test is adjusted for"),
    "caveat": column("What this contrast cannot show"),
    "method": column("Lassen, from V_T, or BPND, from the fall of the binding potential"),
    "maps": column("How the names of the contrast's files in maps/ begin"),
    "atlas_regions": column("The atlas regions that hold most of the cluster, with their shares"),
}
_FLAGS = {
    "brain": column("Whether the region is brain tissue; statistics use only those"),
    "samples": column("Whether late blood samples went into the estimated input"),
    "overlapping": column("Whether the region is a composite that holds other rows' tissue"),
}
MOTION_COLUMNS = {
    "mean_fd": column("Mean framewise displacement", "mm"),
    "max_displacement": column("Largest distance of the head from its early position", "mm"),
    "borrowed_frames": column("Frames that took a neighbour's transform"),
    "unconverged_frames": column("Frames whose transform had not settled"),
    "within_frame_risk_frames": column("Frames that motion within the frame may have blurred"),
    "attenuation_risk_frames": column("Frames far enough off to misalign the attenuation map"),
}
_OUTLIER = "1 if {} is far above that of the tracer's other scans (modified z-score over 3.5)"
_BOUND = "97.5% bound on the mean error that the estimated input causes in {}, as a fraction"
_NUMBERS = {
    "included": column("1 if the scan's values are in the other tables and the maps"),
    "t_star": column("Time after injection at which the fitted frames begin", "s"),
    "t_end": column("Time after injection at which they end", "s"),
    "error_bound": column("97.5% upper bound on PM, as a fraction"),
    "relative_error_bound": column(_BOUND.format("relative values")),
    "absolute_error_bound": column(_BOUND.format("calibrated V_T")),
    "pm": column("Qiu's PM of the blood-free estimate against measured blood, as a fraction"),
    "seen_by_input_model": column("1 if its own arterial line is part of the input model it used"),
    **MOTION_COLUMNS,
    "registration_quality": column("Correlation of the scan's detail with the fitted template's"),
    "brain_coverage": column("The share of the brain that the scan saw, as a fraction"),
    "one_tissue_holds": column("1 if the curves bear out one tissue, as MRTM2 and SRTM2 assume"),
    "profile_distance": column("Mean distance of relative values from the cohort's, as a fraction"),
    "outlier_blood": column(
        "1 if its plasma over whole blood, or its blood's late fall, is unlike the tracer's other "
        "scans', as from swapped columns or a wrong decay correction"
    ),
    "outlier_motion": column(_OUTLIER.format("mean_fd")),
    "outlier_bound": column(_OUTLIER.format("error_bound")),
    "outlier_profile": column(_OUTLIER.format("profile_distance")),
    "outlier_retest": column("1 if it is among the outlying_scans of the best outcome"),
    "value_a": column("The measure at the first level, in its unit"),
    "value_b": column("The measure at the second level, in its unit"),
    "value": column("The measure, in its unit"),
    "se_percent": column("Its standard error", "%"),
    "se": column("Its standard error, in its unit"),
    "aic": column("Akaike's information criterion of the fit"),
    "identifiable": column("1 if a compartment fit is identifiable; in models.tsv, how often"),
    "lowest_aic": column("The share of the scans with rival fits in which its AIC is the lowest"),
    "scans": column("Scans that the model was fitted to"),
    "quantity": column("The scan's value of the column that --correlate names"),
    "slope": column("The change in the measure's unit, per unit of the quantity"),
    "partial_r": column("Pearson's correlation, given any covariates"),
    "F": column("Welch's F, whose numerator has one degree of freedom less than there are groups"),
    "n": column("Subjects; a subject's runs within a session are averaged first"),
    "regions": column("How many regions went into this row"),
    "mean": column("Mean over subjects"),
    "sd": column("Standard deviation over subjects"),
    "median": column("Median over subjects"),
    "min": column("Lowest subject"),
    "max": column("Highest subject"),
    "variability": column("Mean absolute difference of the two sessions, over their mean", "%"),
    "bias": column("Mean signed difference, b minus a, over their mean", "%"),
    "absolute_difference": column("Mean absolute difference of the sessions, in their unit"),
    "between_subjects": column("SD of the subjects' means, over the mean of all", "%"),
    "icc": column("ICC(A,1): two-way, absolute agreement, single scans"),
    "icc_low": column("Lower end of its 95% interval"),
    "icc_high": column("Upper end of its 95% interval"),
    "n_a": column("Subjects at the first level"),
    "n_b": column("Subjects at the second level"),
    "mean_a": column("Mean at the first level"),
    "mean_b": column("Mean at the second level"),
    "sd_a": column("SD over subjects at the first level"),
    "sd_b": column("SD over subjects at the second level"),
    "difference": column("b minus a in the measure's unit, adjusted for any covariates"),
    "ci_low": column("Lower end of the 95% interval of the difference or slope"),
    "ci_high": column("Upper end of that interval"),
    "percent_change": column("The difference over mean_a, if that is above zero", "%"),
    "percent_low": column("Lower end of its 95% interval (Fieller's), if that has ends", "%"),
    "percent_high": column("Upper end of that interval", "%"),
    "hedges_g": column("Difference over the pooled SD, or over the SD of paired differences"),
    "t": column("The t statistic"),
    "df": column("Its degrees of freedom"),
    "p": column("Two-sided p"),
    "p_fdr": column("Benjamini-Hochberg adjusted p, over the regions of this contrast"),
    "occupancy": column("The share of the target that the drug occupies, as a fraction"),
    "VND": column("Non-displaceable distribution volume", "mL/cm^3"),
    **{
        f"{name}_{end}": column(f"{word} end of the 95% interval of {name}", unit)
        for name, unit in (("occupancy", None), ("VND", "mL/cm^3"))
        for end, word in (("low", "Lower"), ("high", "Upper"))
    },
    "scan_end": column("Time after injection at which the shortened scans end", "s"),
    "percent_sd": column("SD of that change over subjects", "%"),
    "smoothing": column("FWHM of the smoothing before the test", "mm"),
    "permutations": column("How many there were, the data as they are included"),
    "voxels": column("Voxels tested"),
    "significant_voxels": column("Voxels with a corrected p of 0.05 or less"),
    "p_fwe": column("The lowest two-sided p of a voxel, corrected for all voxels"),
    "cluster": column("The cluster's number in its contrast, from the largest"),
    "volume": column("The cluster's volume", "mm^3"),
    **{
        f"peak_{axis}": column(f"The {axis} (RAS) of its peak, where |tmod| is largest", "mm")
        for axis in "xyz"
    },
    "within_bound": column("1 if pm is at most error_bound"),
    "relative_error": column("Mean error of VTrel or Kirel against blood_relative, as a fraction"),
    "absolute_error": column("Mean error of calibrated VT or Ki against blood's, as a fraction"),
    "vt_relative": column("Blood-free VTrel"),
    "vt_calibrated": column("Blood-free VT, with --calibrate samples or image", "mL/cm^3"),
    "blood_vt": column("V_T by MA1 with measured blood", "mL/cm^3"),
    "ki_relative": column("Blood-free Kirel"),
    "ki_calibrated": column("Blood-free Ki, with --calibrate samples or image", "mL/cm^3/min"),
    "blood_ki": column("Ki by Patlak's plot with measured blood", "mL/cm^3/min"),
    "blood_relative": column("blood_vt or blood_ki, scaled to the blood-free mean over regions"),
}
RETEST_FIGURES = ("variability", "bias", "absolute_difference", "between_subjects", "icc")
COLUMNS = _TEXTS | _FLAGS | _NUMBERS

# Where a table gives a column a meaning of its own.
_OWN_MEANINGS = {
    "retest_outcomes": {
        name: _NUMBERS[name] | column(f"Median over regions of {name} in retest.tsv")
        for name in RETEST_FIGURES
    },
    "occupancy": {"reason": column("Why a value is missing")},
    **{
        name: {
            "difference": column("Mean of the refitted minus the reported value, in its unit"),
            "percent_change": column("Mean of that difference over the reported value", "%"),
        }
        for name in ("stability", "tstar")
    },
    **{
        name: {"session": column("The session within which the test is made, if there are more")}
        for name in ("contrasts", "voxelwise", "omnibus", "slopes")
    },
    "interactions": {
        "mean_a": column("The first group's mean change, session_b minus session_a"),
        "mean_b": column("The second group's mean change"),
        "difference": column("The second group's change less the first's, given any covariates"),
    },
    "clusters": {
        "voxels": column("Voxels in the cluster"),
        "t": column("The t statistic at the peak"),
        "difference": column("The effect, averaged over the cluster; choosing it inflates this"),
        "region": column("The atlas region at the peak"),
    },
}


def write_group_table(path: Path, table: pd.DataFrame, more: Mapping[str, Any]) -> None:
    """Write a table and its JSON dictionary. ``more`` explains the columns of participants.tsv."""
    meanings = {**COLUMNS, **_OWN_MEANINGS.get(path.stem, {}), **more}
    files.write_table(path, table.replace("", np.nan))
    files.write_json(names.sidecar_of(path), {column: meanings[column] for column in table})


def read_group_table(path: Path) -> pd.DataFrame:
    """What `write_group_table` wrote. Missing numbers are NaN, and missing text is empty."""
    kinds = defaultdict[str, type](lambda: object, dict.fromkeys(_NUMBERS, float))
    kinds |= dict.fromkeys(_FLAGS, bool)
    missing = {name: ["n/a"] for name in _NUMBERS}
    table = pd.read_csv(path, sep="\t", dtype=kinds, keep_default_na=False, na_values=missing)
    for name in table.columns.difference([*_NUMBERS, *_FLAGS]):
        codes, cells = pd.factorize(table[name])
        texts = ["" if cell == "n/a" else unguarded(cell) for cell in cells]
        table[name] = np.array(texts, object)[codes]
    if "choices" in table and "own_pvc" not in table:  # written by release 0.3
        table["own_pvc"] = table["pvc"].where(table["choices"].str.contains("PartialVolume"), "")
    return table.rename(columns=unguarded)
