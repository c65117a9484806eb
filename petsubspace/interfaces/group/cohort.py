"""The stage that gathers the participant level's results."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nipype.interfaces.base import BaseInterfaceInputSpec, Directory, File, traits

from petsubspace.errors import NothingMatchedError
from petsubspace.group.cohort import load_cohort
from petsubspace.group.retest import unlike_retest
from petsubspace.group.tables import write_group_table
from petsubspace.interfaces.group.base import GroupOutputs, GroupStage
from petsubspace.settings import TEMPLATE, Selection


class _Inputs(BaseInterfaceInputSpec):
    bids_dir = Directory(exists=True, mandatory=True, desc="the raw dataset")
    output_dir = Directory(exists=True, mandatory=True, desc="the participant level's results")
    participants = File(exists=True, desc="participants.tsv, whose columns join the tables")
    datasets = traits.Dict(
        traits.Str, Directory, usedefault=True, desc="the inputs by name, to tell stale results"
    )
    labels = traits.Dict(traits.Str, usedefault=True, desc="by entity, labels that must exist")
    pet_filter = traits.Dict(traits.Str, usedefault=True, desc="by entity, the accepted labels")
    sessions = traits.List(traits.Str, usedefault=True, desc="those that later stages ask for")
    retest = traits.Tuple(traits.Str, traits.Str, desc="two sessions that should agree")


class _Outputs(GroupOutputs):
    scans = File(exists=True, desc="a row for each scan")
    regions = File(exists=True, desc="a row for each scan, analysis and region")
    maps = File(exists=True, desc="a row for each map in a template space")
    stability = traits.List(File(exists=True), desc="the scans' tables of shortened fits")
    tstar = traits.List(File(exists=True), desc="their tables of fits from other t*")
    lines = traits.List(File(exists=True), desc="the sidecars that describe their arterial lines")
    methods = traits.List(traits.List(traits.Str), desc="each included scan's methods")
    petrefs = traits.Dict(traits.Str, File, desc="by scan, its image in the template's space")
    fingerprints = traits.Dict(traits.Str, desc="by scan, of the results that were read")


class CollectCohort(GroupStage):
    """List every scan, and sort the sound results into analyses that may be pooled."""

    input_spec, output_spec = _Inputs, _Outputs
    _always_run = True  # a folder's name does not change with its content

    def compute(self) -> Iterator[str]:
        given, participants = self.inputs, self.participants()
        cohort = load_cohort(
            Path(given.bids_dir),
            Path(given.output_dir),
            Selection(dict(given.labels), dict(given.pet_filter)),
            {name: Path(folder) for name, folder in given.datasets.items()},
        )
        if unknown := set(given.sessions) - set(cohort.scans["session"]):
            known = ", ".join(sorted(set(cohort.scans["session"]) - {""})) or "none"
            raise NothingMatchedError(
                f"No scan has session {min(unknown)}. Sessions found: {known}."
            )
        if given.retest:
            unlike = unlike_retest(cohort.regional, given.retest)
            cohort.scans["outlier_retest"] = cohort.scans["scan"].isin(unlike).astype(int)
        columns, meanings = participants.columns(), participants.meanings()
        for name, table in (("scans", cohort.scans), ("regions", cohort.regional)):
            self.save(name, table.merge(columns, on="participant_id", how="left"), meanings)
        if len(cohort.maps):  # it holds this machine's paths, so it stays out of the group folder
            self._results["maps"] = self.folder.with_name("maps.tsv")
            write_group_table(self._results["maps"], cohort.maps)
        results = cohort.results.values()
        included = cohort.scans["scan"][cohort.scans["included"] == 1]
        self._results |= {
            "stability": [path for result in results for path in result.find("_stability.tsv")],
            "tstar": [path for result in results for path in result.find("_tstar.tsv")],
            "lines": [
                path for own in results if not own.faults for path in own.find("_agreement.json")
            ],
            "methods": [_methods(cohort.results[scan].record) for scan in included],
            "petrefs": {
                result.name.stem: path
                for result in results
                for path in result.find(f"_space-{TEMPLATE}_petref.nii.gz")
            },
            "fingerprints": dict.fromkeys(cohort.scans["scan"])
            | {result.name.stem: result.record.get("Fingerprint") for result in results},
        }
        yield from cohort.remarks
        if cohort.regional.empty:
            yield "No scan has regional values, so there are no regional statistics."


def _methods(record: Mapping[str, Any]) -> list[str]:
    software = f"Scans were analysed with petsubspace {record.get('Version', '')}".strip()
    return [f"{software}.", *record.get("Methods", [])]
