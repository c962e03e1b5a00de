"""Whole experiments: sampling clients, the training loop and the run folder."""

from .client_ids import with_client_ids
from .sampling import build_uniform_sampling_fn

__all__ = ["build_uniform_sampling_fn", "with_client_ids"]
