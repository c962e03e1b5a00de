"""Whole experiments: their description, client sampling, the training loop and the run folder.

Names load on first use, so that describing an `Experiment` does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client_ids import with_client_ids as with_client_ids
    from .evaluation import evaluate as evaluate
    from .experiment import Experiment as Experiment
    from .program_state import FileProgramStateManager as FileProgramStateManager
    from .program_state import ProgramStateExistsError as ProgramStateExistsError
    from .program_state import ProgramStateNotFoundError as ProgramStateNotFoundError
    from .release_managers import CSVFileReleaseManager as CSVFileReleaseManager
    from .release_managers import CSVSaveMode as CSVSaveMode
    from .release_managers import LoggingReleaseManager as LoggingReleaseManager
    from .release_managers import MemoryReleaseManager as MemoryReleaseManager
    from .release_managers import ReleaseManager as ReleaseManager
    from .release_managers import TensorBoardReleaseManager as TensorBoardReleaseManager
    from .report import build_report as build_report
    from .report import read_run as read_run
    from .sampling import build_uniform_sampling_fn as build_uniform_sampling_fn
    from .sampling import draw_cohort as draw_cohort
    from .sampling import next_cohort as next_cohort
    from .sampling import sampling_key as sampling_key
    from .sweeps import sweep as sweep
    from .training import Progress as Progress
    from .training import train as train
    from .training_process import EVALUATION_METRICS_PREFIX as EVALUATION_METRICS_PREFIX
    from .training_process import EVALUATION_TIME_KEY as EVALUATION_TIME_KEY
    from .training_process import ROUND_NUMBER_KEY as ROUND_NUMBER_KEY
    from .training_process import TRAINING_TIME_KEY as TRAINING_TIME_KEY
    from .training_process import run_training_process as run_training_process

_MODULE_OF = {
    "CSVFileReleaseManager": "release_managers",
    "CSVSaveMode": "release_managers",
    "EVALUATION_METRICS_PREFIX": "training_process",
    "EVALUATION_TIME_KEY": "training_process",
    "Experiment": "experiment",
    "FileProgramStateManager": "program_state",
    "LoggingReleaseManager": "release_managers",
    "MemoryReleaseManager": "release_managers",
    "ProgramStateExistsError": "program_state",
    "ProgramStateNotFoundError": "program_state",
    "Progress": "training",
    "ROUND_NUMBER_KEY": "training_process",
    "ReleaseManager": "release_managers",
    "TRAINING_TIME_KEY": "training_process",
    "TensorBoardReleaseManager": "release_managers",
    "build_report": "report",
    "build_uniform_sampling_fn": "sampling",
    "draw_cohort": "sampling",
    "evaluate": "evaluation",
    "next_cohort": "sampling",
    "read_run": "report",
    "run_training_process": "training_process",
    "sampling_key": "sampling",
    "sweep": "sweeps",
    "train": "training",
    "with_client_ids": "client_ids",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULE_OF)
