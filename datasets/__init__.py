"""Federated data: `ClientData`, and the official, synthetic and users' datasets.

`load` reads any source, `prepare` stores it and `describe` sums it up. A module for each kind of
data has its own `load` and `synthetic`, beside TFF's `load_data` and `get_synthetic`. Users' files
take one path: `readers` yield blocks, `storing` writes a database, and `stored` reads it.

Names load on first use, so that `DataOptions` and `prepare` do not import TensorFlow.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import cifar100, emnist, gldv2, shakespeare, stackoverflow, tabular
    from .client_data import ClientData, DatasetComputation, RecordClientData
    from .client_dataset import (
        ClientDataset,
        RecordDataset,
        Records,
        check_ends,
        read_once,
        take_rows,
        untuned_options,
        with_client_id,
    )
    from .federated_data import FederatedData
    from .in_memory import TestClientData
    from .loading import load, select
    from .on_demand import ReadAhead
    from .options import DataOptions
    from .partitions import partition
    from .seeds import seed_or_drawn
    from .sources import prepare
    from .summary import describe

_KINDS = ("cifar100", "emnist", "gldv2", "shakespeare", "stackoverflow", "tabular")
_NAMES_IN = {
    "client_data": "ClientData DatasetComputation RecordClientData",
    "client_dataset": (
        "ClientDataset RecordDataset Records check_ends read_once take_rows untuned_options "
        "with_client_id"
    ),
    "federated_data": "FederatedData",
    "in_memory": "TestClientData",
    "loading": "load select",
    "on_demand": "ReadAhead",
    "options": "DataOptions",
    "partitions": "partition",
    "seeds": "seed_or_drawn",
    "sources": "prepare",
    "summary": "describe",
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in _KINDS:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*_KINDS, *_MODULE_OF]
