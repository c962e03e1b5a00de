"""Federated data: `ClientData`, and the official, synthetic and users' datasets.

`emnist`, `shakespeare`, `stackoverflow` and `cifar100` each have `load` and `synthetic`, which
return a `FederatedData`, beside TFF's `load_data` and `get_synthetic`.
"""

from . import cifar100, emnist, shakespeare, stackoverflow, tabular
from .client_data import ClientData, DatasetComputation, RecordClientData
from .client_dataset import ClientDataset, RecordDataset, Records, take_rows, with_client_id
from .federated_data import FederatedData
from .in_memory import TestClientData
from .seeds import seed_or_drawn

__all__ = [
    "ClientData",
    "ClientDataset",
    "DatasetComputation",
    "FederatedData",
    "RecordClientData",
    "RecordDataset",
    "Records",
    "TestClientData",
    "cifar100",
    "emnist",
    "seed_or_drawn",
    "shakespeare",
    "stackoverflow",
    "tabular",
    "take_rows",
    "with_client_id",
]
