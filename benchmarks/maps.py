"""Accuracy of the voxel maps on the package's simulated head, beside simpler ways to make them.

python benchmarks/maps.py
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from printing import print_table
from scipy import ndimage

from petsubspace.arrays import Floats, Ints
from petsubspace.imaging.smoothing import FWHM_PER_SIGMA
from petsubspace.kinetics.curves import Curves
from petsubspace.kinetics.evidence import Evidence
from petsubspace.kinetics.fit import Measure
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.models.registry import MODELS
from petsubspace.kinetics.voxels.brain_voxels import Voxels
from petsubspace.kinetics.voxels.maps import fit_voxels
from petsubspace.kinetics.voxels.segmentation import segment
from petsubspace.simulate.curves import JIAO_FRAMES
from petsubspace.simulate.phantom import simulate_scan

VOXEL_MM, SMOOTHING_MM = 2.5, 6.0


def rows(tracer: str, seed: int) -> Iterator[dict[str, str]]:
    size = (VOXEL_MM,) * 3
    simulate = partial(
        simulate_scan, JIAO_FRAMES, shape=(72, 84, 64), voxel_size=size, tracer=tracer, seed=seed
    )
    scan = simulate()
    series, timing, brain = scan.series, scan.timing, scan.labels > 0
    found = segment(series, size, timing, mask=ndimage.binary_dilation(brain))
    voxels = Voxels(series, found.mask, np.array(size), timing, denoised=found.denoised)
    evidence = Evidence(
        Curves.of(found.curves, timing),
        found.volumes,
        estimate=estimate_input(found.curves, timing, volumes=found.volumes),
        plasma=scan.plasma,
        voxels=voxels,
    )
    blind, standard = ("subspacePatlak", "Patlak") if evidence.trapped else ("subspace", "MA1")

    def denoised(name: str) -> Measure:
        maps = fit_voxels(MODELS[name], MODELS[name].check(evidence), voxels)
        return next(iter(maps.measures.values()))[brain]

    def plain(images: Floats) -> Measure:
        fit = MODELS[standard].fit(
            Curves.of(images[brain], timing), MODELS[standard].check(evidence)
        )
        return next(iter(fit.measures.values()))

    truth = plain(simulate(noise=0).series).value if evidence.trapped else scan.v_t[brain]
    # The simulated cerebellum traps nothing, so errors of Ki are shares of the brain's mean.
    unit = np.full(len(truth), truth.mean()) if evidence.trapped else truth
    sigma = SMOOTHING_MM / FWHM_PER_SIGMA / VOXEL_MM
    maps = {
        f"{blind}, no blood": denoised(blind),
        standard: denoised(standard),
        f"{standard}, raw curves": plain(series),
        f"{standard}, smoothed by 6 mm": plain(ndimage.gaussian_filter(series, [*[sigma] * 3, 0])),
        "one value for all": Measure(np.ones(len(truth)), np.full(len(truth), np.nan)),
    }
    for name, measure in maps.items():
        yield {"Tracer": tracer, "Map": name, **_errors(measure, truth, unit, scan.labels[brain])}


def _errors(measure: Measure, truth: Floats, unit: Floats, labels: Ints) -> dict[str, str]:
    """Once a common scale is removed. A voxel without a value errs by 100%."""
    measure = measure.times(1 / np.nanmedian(measure.value / truth))
    miss = np.nan_to_num(measure.value) - truth
    errors, held = miss / unit, np.mean(np.abs(miss) <= 1.96 * measure.se)
    return {
        "Median error": f"{np.median(np.abs(errors)):.1%}",
        "95th percentile": f"{np.percentile(np.abs(errors), 95):.0%}",
        "Worst region": f"{np.abs(ndimage.median(errors, labels, np.unique(labels))).max():.1%}",
        "Within 1.96 SE": f"{held:.0%}" if held else "",
    }


if __name__ == "__main__":
    tracers = enumerate(("reversible", "focal", "irreversible"), 100)
    print_table(row for seed, tracer in tracers for row in rows(tracer, seed))
