"""The population input model, which predicts the plasma of a scan without an arterial line.

The plasma is described by its early area and its tail (see `tail`). The prior on a scan's tail is
the population's mean tail plus a Gaussian process. The early area, and so V_T, has no prior. Any
plasma samples, and the scan's covariates, are observations that update both.

The covariates, called predictors in the model's file, come from the brain's curve, the dose and the
image's blood. Each is a logarithm (`of_scan`), and equals a function of the plasma (`of_plasma`)
plus an offset and noise, which are learnt from the arterial lines. Their time windows are fixed in
seconds, so they do not depend on the frame schedule. A covariate that a scan cannot give is NaN,
and is not used.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from petsubspace.arrays import Floats
from petsubspace.errors import NoResultError
from petsubspace.kinetics.curves import ImageBlood, Plasma
from petsubspace.kinetics.lines import tail
from petsubspace.kinetics.lines.record import ScanSigns
from petsubspace.kinetics.quality import limits
from petsubspace.kinetics.timing import FrameTiming

# The prior standard deviation of each covariate about the plasma's value.
USUAL_NOISES = {
    "Uptake": 0.14,  # K1 varies this much between people
    "CoarseUptake": 0.2,  # for long frames; by then it holds some binding too
    "Dose": 0.2,
    "LateShare": 0.06,
    "ImageEarly": 0.12,
}
# The image's late blood is used only for a tracer without metabolites. When it was learnt from real
# arterial lines, the errors were no smaller and the intervals were too narrow.
NAMES = np.array([*USUAL_NOISES, "ImageMiddle", "ImageLate"])
OF_BRAIN = np.isin(NAMES, ["Uptake", "CoarseUptake", "LateShare"])
OF_IMAGE = np.char.startswith(NAMES, "Image")
# Seconds after the brain reaches half its early peak. By then even a slow injection has mostly
# arrived, and little has washed out, so the activity is K1 times the plasma's early area.
UPTAKE_WINDOW = np.array([60.0, 150.0])
COARSE_WINDOW = np.array([300.0, 600.0])
# The brain's ratio of late activity to area is taken to go as this power of the plasma's ratio.
LATE_POWER = 0.5

# The parts of the tail's Gaussian process; see `tail.covariance`.
SPREADS = ("Level", "Smooth", "Rough")
SAMPLE_NOISE = 0.03  # beyond the roughness that the lines' own samples show
# Standard deviations from few scans are uncertain, and a drug may change K1. So all errors follow
# Student's t, with this many degrees of freedom.
FREEDOM = 6
ROUNDS = 8  # of linearising the observations and reweighting outliers
UNKNOWN = 1e4  # the variance of a log about which nothing is assumed
# For a model without arterial lines: spreads so wide that the image and the samples set the tail,
OPEN_SPREADS = np.array([1.0, 0.3, 0.03])
# how much plasma over whole blood differs from the one ratio that is given for all,
RATIO_SPREAD = 0.04
# and the least error of the image's tail, where the brain outshines the blood many times over.
IMAGE_TAIL_ERROR = 0.25
NO_VENOUS_MODEL = (
    "The samples are venous, and their relation to arterial blood is not known.",
    "Give an --input-model from a study in which three or more subjects had both kinds.",
)


def of_plasma(logs: Floats, horizon: float) -> Floats:
    """The value (..., covariates) that each covariate would have without offset or noise.

    ``logs`` is the plasma, as in `tail`, and ``horizon`` is the last time used, in seconds.
    """
    areas = np.diff(tail.area(logs, _windows(horizon).ravel()))[..., ::2]
    early, middle, late, last, whole = np.moveaxis(np.log(areas), -1, 0)
    share = LATE_POWER * (last - whole)
    return np.stack([early, early, early, share, early, middle - early, late - early], -1)


def of_scan(scan: ScanSigns, horizon: float) -> tuple[Floats, Floats]:
    """Measure a scan's covariates up to ``horizon`` seconds, and return them with their errors.

    Only those from the image's blood have an error of their own. The others' is 0.
    """
    timing, windows = scan.timing, _windows(horizon)
    uptake = _uptake(scan.brain, timing)
    coarse = _log_areas(scan.brain, timing, COARSE_WINDOW[None])[0]
    last, whole = _log_areas(scan.brain, timing, windows[3:])
    image, errors = np.full(3, np.nan), np.zeros(3)
    if blood := scan.image:
        seen = np.isfinite(blood.activity)
        bridged = np.interp(timing.mid, timing.mid[seen], blood.activity[seen])
        image = _log_areas(bridged, timing, windows[:3])
        image[1:] -= image[0]
        seconds = np.diff(np.clip(windows[:3, None], timing.start[:, None], timing.end[:, None]))
        unscaled = replace(blood, scale_error=0.0)
        for window in np.flatnonzero(np.isfinite(image)):
            # The two late windows share their spill-in, so each counts for half.
            curve, shared = (unscaled, 2**0.5) if window else (blood, 1.0)
            errors[window] = shared * curve.area_error(seconds[window, :, 0] * seen)
    dose = np.log(scan.dose_per_weight or np.nan)
    return np.r_[uptake, coarse, dose, last - whole, image], np.r_[np.zeros(4), errors]


def _windows(horizon: float) -> Floats:
    """The covariates' time windows (5, 2), as start and end in seconds.

    The first three are early, middle and late. LateShare is the fourth's area over the fifth's.
    """
    early, split = tail.EARLY_SECONDS, np.sqrt(tail.EARLY_SECONDS * horizon)
    share = [[0.6 * horizon, horizon], [0, 0.75 * horizon]]
    return np.array([[0, early], [early, split], [split, horizon], *share])


def _uptake(brain: Floats, timing: FrameTiming) -> float:
    """The log of the brain's mean activity in `UPTAKE_WINDOW`; NaN if the frames are too long."""
    early = np.maximum.accumulate(brain)[timing.start < max(tail.EARLY_SECONDS, timing.end[0])]
    arrival = np.interp(early[-1] / 2, early, timing.mid[: len(early)])
    window = arrival + UPTAKE_WINDOW
    steps = np.diff(np.r_[0, timing.end[timing.start < window[1]]])
    if steps.max(initial=0) > limits.LONGEST_UPTAKE_FRAME_SECONDS:
        return np.nan
    return float(_log_areas(brain, timing, window[None])[0] - np.log(np.ptp(window)))


def _log_areas(curve: Floats, timing: FrameTiming, windows: Floats) -> Floats:
    """The log of the area in each of ``windows`` (n, 2); NaN for one that outlasts the scan."""
    to_ends = timing.integrate(curve) + curve * timing.duration / 2
    ends = np.maximum(np.r_[0, timing.end], 0)
    areas = np.diff(np.interp(windows, ends, np.r_[0, to_ends], right=np.nan))[:, 0]
    return np.log(np.where(areas > 0, areas, np.nan))


class Prediction(NamedTuple):
    """A scan's predicted plasma, with a sentence for each way in which the scan is an outlier."""

    logs: Floats  # (1 + draws, 1 + minutes), as in ``tail``: the estimate first
    read_image: bool  # whether the image's blood was used, which gives an absolute scale
    doubts: list[str]


class Venous(NamedTuple):
    """The log of venous over arterial parent plasma, as a line in the log of time."""

    first: float  # the seconds between which it was learnt
    last: float
    slope: float
    intercept: float
    own: float  # the standard deviation of each sample about the line,
    shared: float  # and of all samples of a scan together


@dataclass(frozen=True, eq=False)
class InputModel:
    """The population input of one tracer, as `lines.learning.learn` finds it.

    Attributes:
        mean_tail: (minutes,): see ``tail``.
        spreads: (3,): the standard deviations of ``SPREADS`` between scans.
        offsets: (covariates,). NaN marks one that is not used.
        noises: (covariates,): their standard deviations.
        horizon: Seconds up to which the covariates are measured.
        subjects: How many had a line.
        venous: How venous samples relate to arterial ones, if enough subjects had both.
        sample_errors: The samples' relative errors: each one's own, and one that they share.
    """

    mean_tail: Floats
    spreads: Floats
    offsets: Floats
    noises: Floats
    horizon: float
    subjects: int
    venous: Venous | None = None
    sample_errors: tuple[float, float] = (SAMPLE_NOISE, 0.0)

    @classmethod
    def of_ratio(cls, plasma_ratio: float, image: ImageBlood, timing: FrameTiming) -> Self:
        """Make a model for one scan of a tracer without metabolites, with no arterial line.

        The plasma is then a fixed multiple of the whole blood in the image.

        Args:
            plasma_ratio: Plasma over whole blood.
            image: Whole blood in the image's vessels. Its smoothed tail is the model's mean.
            timing: Its frames.

        Raises:
            NoResultError: The curve has no tail.
        """
        seen = image.activity > 0
        early = timing.mid < tail.EARLY_SECONDS
        late, area = seen & ~early, np.nansum((image.activity * timing.duration)[early])
        if late.sum() < 3 or area <= 0 or timing.end[-1] < limits.SHORTEST_LINE_SECONDS:
            raise NoResultError("The image's blood curve has no tail.")
        logs = np.log(image.activity[late] / area)
        smooth = np.polyfit(np.log(timing.mid[late]), logs, 2, w=np.sqrt(timing.duration[late]))
        mean_tail = np.polyval(smooth, np.log(tail.tail_times(timing.end[-1])))
        offsets = np.where(OF_IMAGE, -np.log(plasma_ratio) * (NAMES == "ImageEarly"), np.nan)
        noises = np.where(NAMES == "ImageEarly", RATIO_SPREAD, IMAGE_TAIL_ERROR)
        return cls(mean_tail, OPEN_SPREADS, offsets, noises, float(timing.end[-1]), 0)

    @property
    def description(self) -> str:
        """A sentence for a methods paragraph."""
        if not self.subjects:
            ratio = np.exp(-self.offsets[OF_IMAGE][0])
            return f"Plasma was taken as {ratio:.3g} times whole blood, with no metabolites."
        sentence = (
            "The plasma input was estimated with a model of this tracer's input, learnt from the "
            f"arterial lines of {self.subjects} subjects."
        )
        if self.sample_errors[1]:
            sentence += " The samples were venous, and the model converted them to arterial ones."
        return sentence

    def for_venous(self, samples: Plasma) -> tuple[Self, Plasma]:
        """The arterial values of venous ``samples``, with a model that knows their errors.

        Raises:
            NoResultError: The model knows no venous samples from near their times.
        """
        if (venous := self.venous) is None:
            raise NoResultError(*NO_VENOUS_MODEL)
        first, last = venous.first / limits.BLOOD_REACH, venous.last * limits.BLOOD_REACH
        if not (near := (samples.time >= first) & (samples.time <= last)).any():
            span = f"{first / 60:.0f} to {last / 60:.0f} min"
            raise NoResultError(f"The input model converts only venous samples from {span}.")
        ratio = np.exp(venous.intercept + venous.slope * np.log(samples.time[near]))
        arterial = Plasma(samples.time[near], samples.activity[near] / ratio)
        return replace(self, sample_errors=(venous.own, venous.shared)), arterial

    def without_brain(self) -> Self:
        """Drop the covariates that come from the brain's curve.

        Their offsets do not hold for a scan whose area under the curve is uncertain.
        """
        return replace(self, offsets=np.where(OF_BRAIN, np.nan, self.offsets))

    def predict(
        self, scan: ScanSigns, samples: Plasma | None, draws: int, rng: np.random.Generator
    ) -> Prediction:
        """Predict the scan's parent plasma, with draws from its posterior.

        The observations are linearised about the current estimate, and outliers among them are
        given less weight, in turn for `ROUNDS` rounds.

        Args:
            scan: The scan's covariates.
            samples: Parent plasma from after the early area, in the unit of the brain's curve.
            draws: The number of draws.
            rng: Affects the draws, but not the estimate.
        """
        samples = samples or Plasma(np.empty(0), np.empty(0))
        times = tail.tail_times(max([scan.end, self.horizon, *samples.time]))
        values, least_noises = of_scan(scan, self.horizon)
        values -= self.offsets
        if np.isfinite(values[NAMES == "Uptake"]):  # the two share nearly all their noise
            values[NAMES == "CoarseUptake"] = np.nan
        read = np.isfinite(values)
        seen = np.r_[np.log(samples.activity), values[read]]
        own, shared = np.outer(self.sample_errors, np.ones(len(samples.time)))
        noise = np.r_[own, np.fmax(self.noises, least_noises)[read]]
        shared = np.r_[shared, np.zeros(read.sum())]

        def expected(logs: Floats) -> Floats:
            followed = of_plasma(logs, self.horizon)[..., read]
            return np.concatenate([np.log(tail.activity(logs, samples.time)), followed], -1)

        # The area of the brain is of the plasma's order, whatever the unit.
        level = np.log(scan.brain @ scan.timing.duration)
        mean = np.r_[level, tail.extended(self.mean_tail, len(times))]
        prior = np.diag(np.r_[UNKNOWN, np.zeros(len(times))])
        prior[1:, 1:] = tail.covariance(self.spreads, times)
        logs, variances, step = mean, noise**2, 1e-4
        for _ in range(ROUNDS):
            centre = expected(logs)
            design = (expected(logs + step * np.eye(len(logs))) - centre).T / step
            residual = seen - centre + design @ (logs - mean)
            together = design @ prior @ design.T + np.outer(shared, shared)
            inverse = np.linalg.inv(together + np.diag(variances))
            gain = prior @ design.T @ inverse
            logs = mean + gain @ residual
            # An observation that the others contradict counts for less.
            squares = variances + variances**2 * ((inverse @ residual) ** 2 - inverse.diagonal())
            variances = (FREEDOM * noise**2 + squares) / (FREEDOM + 1)

        # Simulate scans from the prior, and take this estimator's errors on them as the draws.
        # Those errors do not depend on the early area.
        simulated = np.zeros((draws, len(logs)))
        root = np.linalg.cholesky(prior[1:, 1:])
        simulated[:, 1:] = rng.normal(size=(draws, len(times))) @ root.T
        scatter = rng.normal(0, np.sqrt(variances), (draws, len(seen)))
        # The population's mean is uncertain too, since few subjects gave it.
        inflation = 1 + 1 / self.subjects if self.subjects else 1
        chances = rng.chisquare(FREEDOM + max(len(seen) - 1, 0), (draws, 1))
        widths = (FREEDOM * inflation + residual @ inverse @ residual) / chances
        simulated_seen = simulated @ design.T + scatter + rng.normal(size=(draws, 1)) * shared
        found = np.vstack([logs, logs + np.sqrt(widths) * (simulated - simulated_seen @ gain.T)])
        covariance = inflation * (together + np.diag(noise**2))
        doubts = self._outlier_warnings(residual, covariance, scan)
        return Prediction(found, bool(read[OF_IMAGE][0]), doubts)

    def _outlier_warnings(self, residual: Floats, covariance: Floats, scan: ScanSigns) -> list[str]:
        """Say if the scan is an outlier from the population, or outlasts the arterial lines."""
        inverse, doubts = np.linalg.inv(covariance), []
        # Each observation against what the others predict of it, in standard deviations.
        if (np.abs(inverse @ residual) > limits.FAR_FROM_LINES * inverse.diagonal() ** 0.5).any():
            doubts.append(
                "The scan's curves, dose or samples lie far from those of the scans that the input "
                "model was learnt from. Check them, and that the protocol was the same."
                if self.subjects
                else "The image's blood and the samples disagree. Check them, and --plasma-ratio."
            )
        end = tail.EARLY_SECONDS + tail.STEP * (len(self.mean_tail) - 1)
        if scan.end > limits.LONGEST_REACH_OF_LINES * end:
            doubts.append(
                f"The scan lasts {scan.end / 60:.0f} min, and the input model's arterial lines "
                f"only {end / 60:.0f} min. Learn it from longer lines, or use --t-end {end:.0f}s."
            )
        return doubts

    def to_fields(self) -> dict[str, Any]:
        """Plain values for a JSON file."""
        each = zip(NAMES.tolist(), self.offsets.tolist(), self.noises.tolist(), strict=True)
        return {
            "Subjects": self.subjects,
            "Horizon": self.horizon,
            "MeanLogTail": self.mean_tail.round(4).tolist(),
            "Spreads": dict(zip(SPREADS, self.spreads.tolist(), strict=True)),
            "Predictors": {
                name: {"Offset": offset, "Noise": noise}
                for name, offset, noise in each
                if np.isfinite(offset)
            },
        } | ({"Venous": self.venous._asdict()} if self.venous else {})

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Rebuild a model from the ``fields`` that `to_fields` wrote."""
        offsets, noises = (
            np.array([fields["Predictors"].get(name, {}).get(key, np.nan) for name in NAMES])
            for key in ("Offset", "Noise")
        )
        spreads = np.array([fields["Spreads"][name] for name in SPREADS])
        mean_tail = np.array(fields["MeanLogTail"])
        horizon, venous = fields["Horizon"], fields.get("Venous") and Venous(**fields["Venous"])
        return cls(mean_tail, spreads, offsets, noises, horizon, fields["Subjects"], venous)
