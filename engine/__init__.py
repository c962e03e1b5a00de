"""Runs a round's clients on devices, fast. It knows no algorithm and no task.

`Runner` takes a `ClientProgram` and a cohort of `Job`s to their `Totals`: on threads (`lanes`),
or as one XLA program of fixed shape (`accelerators`).
"""

from ..baselines.traced import Traced, specs_of
from .accelerators import clients_per_core
from .nests import add, as_tensors, zeros
from .pooled import as_cohorts, pool
from .program import Batch, ClientPass, ClientProgram, Gradient, Job, PassResult, Report
from .pure_model import PureModel
from .runner import Runner, Totals
from .seeds import (
    SEED_SPEC,
    derive_seed,
    fold_seed,
    numpy_generator,
    random_bits,
    random_uniform,
    seeded_initializers,
)
from .tables import tables_of

__all__ = [
    "SEED_SPEC",
    "Batch",
    "ClientPass",
    "ClientProgram",
    "Gradient",
    "Job",
    "PassResult",
    "PureModel",
    "Report",
    "Runner",
    "Totals",
    "Traced",
    "add",
    "as_cohorts",
    "as_tensors",
    "clients_per_core",
    "derive_seed",
    "fold_seed",
    "numpy_generator",
    "pool",
    "random_bits",
    "random_uniform",
    "seeded_initializers",
    "specs_of",
    "tables_of",
    "zeros",
]
