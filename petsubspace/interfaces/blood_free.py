"""Steps that estimate the input, and give V_T without blood."""

from typing import Any

from nipype.interfaces.base import File

from petsubspace.dataset.outputs.kinetics import write_input, write_maps, write_parameters
from petsubspace.dataset.outputs.regions import write_segmentation
from petsubspace.dataset.outputs.writer import Writer
from petsubspace.dataset.scan import Scan
from petsubspace.dataset.series import read_corrected
from petsubspace.interfaces.base import Step, StepInputs, StepOutputs, stash
from petsubspace.kinetics.input import estimate_input
from petsubspace.kinetics.quantities import Brain
from petsubspace.kinetics.series import analyse_series


class _EstimateInputInputs(StepInputs):
    series = File(exists=True)


class _EstimateInputOutputs(StepOutputs):
    brain = File(exists=True)
    voxels = File(exists=True, desc="the segmentation and the relative map")


class EstimateInput(Step):
    activity = "estimating the input"
    input_spec, output_spec = _EstimateInputInputs, _EstimateInputOutputs

    def compute(self, scan: Scan, writer: Writer) -> dict[str, Any]:
        timing, injected = scan.acquisition.kinetic_timing, scan.acquisition.injected
        options: dict[str, Any] = {
            "estimator": scan.analysis.estimator,
            "t_star": scan.analysis.t_star,
            "samples": scan.samples,
            "infusion": scan.acquisition.bolus_and_infusion,
            "seed": scan.analysis.random_seed,
        }
        if regions := scan.regions:
            curves, sizes = regions.curves[regions.brain, injected], regions.sizes[regions.brain]
            volumes = None if regions.volumes is None else sizes
            estimate = estimate_input(curves, timing, volumes=volumes, **options)
            brain, outputs = Brain(curves, sizes, timing, estimate), {}
        else:
            series = read_corrected(scan, self.path("series"))[..., injected]
            found = analyse_series(series, scan.image_grid.voxel_size, timing, **options)
            parts = found.segmentation
            brain = Brain(
                parts.curves, parts.volumes, timing, found.estimate, found.unit_integral_scale
            )
            outputs = stash("voxels", found)
            write_segmentation(writer, parts)
            writer.products.methods.append(found.description)
        write_input(writer, brain)
        return outputs | stash("brain", brain)


class FitInputs(StepInputs):
    brain = File(exists=True, mandatory=True)
    series = File(exists=True)
    voxels = File(exists=True)
    regions = File(exists=True)


class FitBloodFree(Step):
    activity = "fitting V_T without blood"
    input_spec, output_spec = FitInputs, StepOutputs

    def compute(self, scan: Scan, writer: Writer) -> dict[str, Any]:
        brain, voxels, regions = map(self.fetch, ("brain", "voxels", "regions"))
        if brain.estimate.verdict == "failed":
            return {}
        injected, reference = scan.acquisition.injected, None
        if regions and scan.analysis.ref_region:
            try:
                reference = regions.mean_curve(scan.analysis.ref_region, injected)
            except ValueError as error:
                writer.products.omissions.append(f"No blood-free DVR or BP_ND. {error}")
        if voxels:
            maps = brain.maps(voxels.relative, reference, scan.dose_per_weight)
            write_maps(writer, brain, "subspace", maps, {})
        if regions:
            measures = brain.measures(regions.curves[:, injected], reference, scan.dose_per_weight)
            write_parameters(writer, brain, regions, "subspace", measures, {})
            writer.products.methods.append(
                "Regions were fitted on their mean curves, by MA1 (Ichise et al., 2002) with the "
                "estimated input."
            )
        if scan.dose_per_weight:
            writer.products.methods.append(
                "Values were scaled on the assumption that the input's area is in proportion to "
                "dose per body weight."
            )
        return {}
