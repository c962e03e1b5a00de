"""What a task is made of: `ClientSpec`, `BaselineTask`, its datasets and its metrics."""

from .baseline_task import BaselineTask
from .batch_dataset import ArrayBatchDataset, BatchDataset
from .client_spec import ClientSpec
from .losses import SummedBinaryCrossentropy
from .metrics import MaskedCategoricalAccuracy, NumTokensCounter, Precision, RecallAtK
from .pipeline import Pipeline, densify
from .task_datasets import BaselineTaskDatasets, Split

__all__ = [
    "ArrayBatchDataset",
    "BaselineTask",
    "BaselineTaskDatasets",
    "BatchDataset",
    "ClientSpec",
    "MaskedCategoricalAccuracy",
    "NumTokensCounter",
    "Pipeline",
    "Precision",
    "RecallAtK",
    "Split",
    "SummedBinaryCrossentropy",
    "densify",
]
