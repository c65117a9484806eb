"""Blood that is unlike that of the tracer's other scans."""

import pandas as pd
import pytest

from petsubspace.group.blood_flags import flag_blood


def flagged(ratios, falls, tracers="x"):
    scans = pd.DataFrame({"scan": [f"sub-{n}" for n in range(len(ratios) + 1)], "tracer": tracers})
    sidecars = {  # the last scan has no blood
        name: {"PlasmaOverWholeBlood": ratio, "LateFall": fall, "LateFallOf": "whole_blood"}
        for name, ratio, fall in zip(scans["scan"], ratios, falls, strict=False)
    }
    flags, remarks = flag_blood(scans, sidecars)
    return scans["scan"][flags == 1].tolist(), " ".join(remarks)


@pytest.mark.parametrize(
    ("ratio", "fall", "cause"),
    [(1 / 1.3, 0.2, "swapped"), (1.3, 1.2, "lack its decay"), (1.3, -0.8, "twice")],
)
def test_a_scan_unlike_the_others_is_named_with_its_likely_cause(ratio, fall, cause):
    names, remarks = flagged([1.25, 1.35, ratio], [0.15, 0.3, fall])
    assert names == ["sub-2"]
    assert "sub-2" in remarks
    assert cause in remarks


@pytest.mark.parametrize(
    ("ratios", "falls", "tracers"),
    [
        ([], [], "x"),
        ([1.3, 1.3, 1.8], [0.0, 0.1, 0.5], "x"),
        ([1.04, 1.05, 0.96], [0.2] * 3, "x"),
        ([1.3, 0.7], [0.2, 1.6], "x"),
        ([1.3, 1.3, 0.6], [0.2, 0.2, 1.5], list("xxyy")),
    ],
    ids=["no blood", "variation", "ratio near 1", "two scans", "another tracer"],
)
def test_sound_blood_is_not_flagged(ratios, falls, tracers):
    assert flagged(ratios, falls, tracers) == ([], "")
