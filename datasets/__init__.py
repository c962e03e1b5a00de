"""Federated data: `ClientData`, and the official, synthetic and users' datasets."""

from .client_dataset import ClientDataset, RecordDataset, Records, take_rows, with_client_id

__all__ = ["ClientDataset", "RecordDataset", "Records", "take_rows", "with_client_id"]
