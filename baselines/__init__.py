"""What a task is made of: `ClientSpec`, `BaselineTask`, its datasets and its metrics."""

from .client_spec import ClientSpec
from .pipeline import BatchDataset, Pipeline, densify

__all__ = ["BatchDataset", "ClientSpec", "Pipeline", "densify"]
