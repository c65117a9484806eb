"""Figures of how well the blood-free results hold against measured blood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from petsubspace.group.agreement import ours_and_bloods
from petsubspace.reports import plotting, wording
from petsubspace.reports.cohort.regional_figures import agreement_panels
from petsubspace.reports.plotting import BLACK, BLUE

METHODS = {
    "Model": "Input model",
    "Population": "Mean of the other lines",
    "Dose": "The dose",
    "Image": "The image's vessels",
    "Samples": "Three late samples",
    "ImageAndSamples": "Vessels and samples",
}
_ERRORS = {
    "CalibrationError": "By what gives the scale",
    "VolumeError": "With three late samples",
    "ShapeError": "From the input's shape, without samples",
}


@plotting.as_svg
def agreement(pairs: pd.DataFrame) -> Figure:
    """Each blood-free measure against that from blood, and their Bland-Altman plot."""
    name, unit = ("V_T", "mL/cm³") if pairs["vt_relative"].notna().any() else ("Ki", "mL/cm³/min")
    compared = {
        f"Relative {name}": (pairs["blood_relative"], ours_and_bloods(pairs, "relative")[0])
    }
    ours, bloods = ours_and_bloods(pairs, "calibrated")
    if (known := ours.notna()).any():
        compared[f"{name} ({unit})"] = bloods[known], ours[known]
    figure, axes = plotting.panels(2 * len(compared), 2, height=300)
    for row, (name, values) in enumerate(compared.items()):
        both = pd.DataFrame(np.transpose(values), [""] * len(values[0]), ["Measured", "Estimated"])
        agreement_panels(axes[2 * row :], both, f"{name}, by input")
    return figure


@plotting.as_svg
def input_model(model: Mapping[str, Any]) -> Figure:
    """Each scan's error when its subject was left out, beside those of simpler inputs."""
    validation, outcome = model["LeaveOneOut"], wording.measure(model.get("Outcome", "VT"))
    kinds = {title: validation[key] for key, title in _ERRORS.items() if validation.get(key)}
    figure, panels = plotting.panels(len(kinds), 2, height=170, left=170)
    for axes, (title, errors) in zip(panels, kinds.items(), strict=True):
        for y, values in enumerate(errors.values()):
            percent = 100 * np.array(values, float)
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(percent))
            axes.plot(percent, y + spread, "o", color=BLUE, alpha=0.7, label="a scan")
            axes.vlines(np.nanmean(percent), y - 0.35, y + 0.35, BLACK, label="mean")
        names = [METHODS.get(key, key) for key in errors]
        axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        axes.set(title=title, xlabel=f"Error of the whole brain's {outcome} (%)", xlim=(0, None))
    return figure
