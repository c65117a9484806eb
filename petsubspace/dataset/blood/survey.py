"""What a dataset's raw blood says of a tracer, which must be the same for each of its scans.

The survey takes no notice of which scans were selected, so each job of a cluster finds the same.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from petsubspace.dataset import names
from petsubspace.dataset.blood.blood_files import (
    BloodFiles,
    acquisition_of,
    find_blood,
    is_processed,
)
from petsubspace.dataset.blood.recordings import Recordings
from petsubspace.dataset.names import ScanName
from petsubspace.dataset.sidecar import units
from petsubspace.dataset.sidecar.acquisition import Acquisition
from petsubspace.dataset.text import unwrap
from petsubspace.dataset.user_tables import ScanTimes
from petsubspace.errors import BadInputError, NoResultError
from petsubspace.kinetics.blood.parent_fraction import best_curve
from petsubspace.kinetics.blood.plausibility import UsualBlood
from petsubspace.kinetics.blood.samples import Samples
from petsubspace.settings import Settings

# The first so many scans speak for a tracer, which keeps a large study quick and its choice steady.
_MOST_SCANS = 12
Tracer = tuple[str, float]  # its name, and its nuclide's decay rate


class BloodSurvey:
    """Finds the blood of scans, and remembers what it read on the way."""

    def __init__(self, settings: Settings, samples: ScanTimes) -> None:
        self.settings, self.samples = settings, samples
        self._raw_only = Settings(settings.bids_dir, settings.output_dir)
        self._scans_of, self._read = cache(self._scans_of), cache(self._read)  # type: ignore[method-assign]
        self._curve, self._usual = cache(self._curve), cache(self._usual)  # type: ignore[method-assign]

    def find(self, scan: ScanName, acquisition: Acquisition) -> BloodFiles:
        """As `find_blood`, with the curve for the parent fraction and the study's usual blood."""
        files, analysis = find_blood(scan, self.settings, self.samples), self.settings.analysis
        files = replace(files, parent_fraction=analysis.parent_fraction)
        processed = list(map(is_processed, files.tables))
        if all(processed) or (any(processed) and analysis.calibrate not in ("samples", "image")):
            return files
        tracer = _tracer(scan, acquisition)
        if analysis.parent_fraction == "auto":
            files = replace(files, parent_fraction=self._curve(tracer))
        # A drug may change the blood, so the scans of the same session are the better guide.
        usual = self._usual(tracer, scan.entities.get("ses"))
        return replace(files, usual=self._usual(tracer, None) if usual is None else usual)

    def _curve(self, tracer: Tracer) -> str:
        assayed = filter(None, map(_fractions, self._recordings(tracer, None)))
        return best_curve(list(islice(assayed, _MOST_SCANS)), tracer[1])

    def _usual(self, tracer: Tracer, session: str | None) -> UsualBlood | None:
        curves = (each.curves() for each in self._recordings(tracer, session))
        paired = (each for each in curves if "ratio" in each)
        return UsualBlood.of(list(islice(paired, _MOST_SCANS)), tracer[1])

    def _recordings(self, tracer: Tracer, session: str | None) -> Iterator[Recordings]:
        seen = set()  # several reconstructions share one injection's blood
        for subject in sorted(self.settings.bids_dir.glob("sub-*")):
            for scan, acquisition in self._scans_of(subject).items():
                wanted = session in (None, scan.entities.get("ses"))
                found = (
                    wanted
                    and _tracer(scan, acquisition) == tracer
                    and self._read(scan, acquisition)
                )
                if found and found.tables[0].path not in seen:
                    seen.add(found.tables[0].path)
                    yield found

    def _scans_of(self, subject: Path) -> dict[ScanName, Acquisition]:
        folders, found = names.folders_of(subject), {}
        if names.files_in(folders, "blood", ".tsv"):
            for path in names.files_in(folders, "pet", ".json", *names.IMAGE_EXTENSIONS):
                with suppress(BadInputError):
                    found[ScanName.of(path)] = acquisition_of(ScanName.of(path), subject.parent)
        return found

    def _read(self, scan: ScanName, acquisition: Acquisition) -> Recordings | None:
        with suppress(BadInputError, NoResultError):
            files = find_blood(scan, self._raw_only, self.samples)
            if given := dict(zip(files.tables, files.metadata, strict=True)):
                return Recordings(given, acquisition, files.excluded, curve="hill")
        return None


def _tracer(scan: ScanName, acquisition: Acquisition) -> Tracer:
    name = unwrap(acquisition.metadata.get("TracerName")) or scan.entities.get("trc", "")
    return units.compound(str(name)), acquisition.timing.decay_rate


def _fractions(recordings: Recordings) -> Samples | None:
    """A scan's parent fractions, if they are enough to tell the curves apart."""
    with suppress(BadInputError, NoResultError):
        if len(recordings.fractions.time) > 4:
            return recordings.fractions
    return None
