"""Processes that take client ids instead of datasets."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..datasets import with_client_id
from ..learning import LearningAlgorithmState, LearningProcess, LearningProcessOutput


def with_client_ids(
    dataset_computation: Callable[[Any], tf.data.Dataset], process: LearningProcess
) -> LearningProcess:
    """The same process, with the same states, whose `next` takes a list of client ids."""

    def run_round(state: LearningAlgorithmState, ids: list[Any]) -> LearningProcessOutput:
        names = [tf.compat.as_str_any(i.numpy() if tf.is_tensor(i) else i) for i in ids]
        return process.run_round(
            state, list(map(with_client_id, names, map(dataset_computation, ids)))
        )

    return dataclasses.replace(process, run_round=run_round)
