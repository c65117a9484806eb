"""The main names, which `lazy_loader` reads from here."""

from .anatomy.parcellation import Parcellation as Parcellation
from .dataset.loaded_scan import LoadedScan as LoadedScan
from .dataset.loaded_scan import load_scan as load_scan
from .errors import AppError as AppError
from .errors import NoResultError as NoResultError
from .kinetics.blind.input_estimate import InputEstimate as InputEstimate
from .kinetics.curves import Curves as Curves
from .kinetics.curves import Plasma as Plasma
from .kinetics.evidence import Evidence as Evidence
from .kinetics.fit import Fit as Fit
from .kinetics.fit import Measure as Measure
from .kinetics.input import estimate_input as estimate_input
from .kinetics.models.base import Input as Input
from .kinetics.models.base import Model as Model
from .kinetics.models.registry import MODELS as MODELS
from .kinetics.regional import fit_volumes as fit_volumes
from .kinetics.series import analyse_series as analyse_series
from .kinetics.timing import FrameTiming as FrameTiming
from .motion.estimate import estimate_motion as estimate_motion
from .motion.resample import Run as Run
from .motion.resample import resample_series as resample_series
from .motion.result import Motion as Motion
from .motion.runs import correct_motion as correct_motion
from .simulate.phantom import simulate_scan as simulate_scan
from .workflows.scan_workflow import init_scan_wf as init_scan_wf

__version__: str
