"""The end of a scan's graph: moving its files into the output folder, all or none."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from nipype.interfaces.base import (
    BaseInterfaceInputSpec,
    Directory,
    DynamicTraitedSpec,
    SimpleInterface,
    TraitedSpec,
    traits,
)

from petsubspace.dataset.names import ScanName
from petsubspace.dataset.results import Result
from petsubspace.dataset.text import read_json
from petsubspace.dataset.writing import record
from petsubspace.group.verdict import judge
from petsubspace.interfaces.failure import records_failure


class _PublishInputs(DynamicTraitedSpec, BaseInterfaceInputSpec):
    """Each stage that ran also connects its manifest, to an input of its own name."""

    scan = traits.Str(mandatory=True)
    output_dir = Directory(mandatory=True, hash_files=False)
    header = traits.Dict(
        mandatory=True, nohash=True, desc="the record's settings, inputs and sentences"
    )
    fingerprints = traits.List(mandatory=True, desc="of every stage in turn, each with its name")
    kept = traits.List(traits.Str, usedefault=True, desc="stages whose published files stand")


class Publish(SimpleInterface):
    """Replace a scan's earlier files by those of the stages that ran, and record its verdicts."""

    activity = "writing the results"
    input_spec, output_spec = _PublishInputs, TraitedSpec

    @records_failure
    def _run_interface(self, runtime: Any) -> Any:
        output, scan = Path(self.inputs.output_dir), ScanName(self.inputs.scan)
        path = record.record_path(output, scan)
        earlier = record.read_record(path)
        stages: dict[str, Any] = {}
        staged: dict[str, Path] = {}
        for name, fingerprint in self.inputs.fingerprints:
            if name in self.inputs.kept:
                stages[name] = earlier["Stages"][name]
                continue
            manifest = Path(getattr(self.inputs, name))
            stages[name] = {"Fingerprint": fingerprint} | read_json(manifest)
            staged |= {f: manifest.parent / "derivatives" / f for f in stages[name]["Files"]}
        content = dict(self.inputs.header) | {"Stages": stages}
        findings = (f for part in (content, *stages.values()) for f in record.findings_of(part))
        content["Findings"] = list(map(asdict, dict.fromkeys(findings)))
        methods = (sentence for stage in stages.values() for sentence in stage["Methods"])
        content["Methods"] = list(dict.fromkeys(methods))
        kept = [output / f for name in self.inputs.kept for f in stages[name]["Files"]]
        content["Outcomes"] = judge(Result(scan, content, "complete", (*kept, *staged.values())))
        record.publish(output, path, staged, content, self.inputs.kept)
        record.supersede_runs(output, scan, content["Runs"])
        return runtime
