"""Whole experiments: their description, client sampling, the training loop and the run folder.

Names load on first use, so that describing an `Experiment` does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client_ids import with_client_ids as with_client_ids
    from .experiment import Experiment as Experiment
    from .sampling import build_uniform_sampling_fn as build_uniform_sampling_fn
    from .sampling import draw_cohort as draw_cohort
    from .sampling import next_cohort as next_cohort
    from .sampling import sampling_key as sampling_key
    from .training import Progress as Progress
    from .training import train as train

_MODULE_OF = {
    "Experiment": "experiment",
    "Progress": "training",
    "build_uniform_sampling_fn": "sampling",
    "draw_cohort": "sampling",
    "next_cohort": "sampling",
    "sampling_key": "sampling",
    "train": "training",
    "with_client_ids": "client_ids",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULE_OF)
