"""How a run is scored on its test data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..baselines import BaselineTaskDatasets
from ..datasets import ClientData, RecordDataset, with_client_id
from ..learning import Evaluator, LearningAlgorithmState, LearningProcess

_RECORDS_OF_A_PLAIN_CLIENT = 100  # Assumed, where a client's size cannot be had without reading.


class Scorer:
    """Scores states on one fixed sample of at most about `max_examples` test records.

    `shares_clients` says that a test client is the training client of the same id.
    """

    def __init__(
        self,
        datasets: BaselineTaskDatasets,
        evaluator: Evaluator,
        process: LearningProcess,
        max_examples: int,
        shares_clients: bool,
    ) -> None:
        self._datasets = datasets
        self._evaluator = evaluator
        self._personalized = process.evaluate_personalized
        self._max_examples = max_examples
        self._shares_clients = shares_clients
        if self._personalized and not isinstance(datasets.test_data, ClientData):
            raise ValueError(
                "Clients' own models can be scored only on test data that has clients."
            )

    def __call__(self, state: LearningAlgorithmState) -> Mapping[str, Any]:
        """Pooled metrics: of the clients' own models if they have them, and then also `global`."""
        if self._personalized is None:
            return self._evaluator.centralized(state.global_model_weights, self._pooled)
        scores = self._personalized(state, *self._clients)
        return {**scores.after, "global": scores.before}

    def _batches(self, records: tf.data.Dataset) -> tf.data.Dataset:
        preprocess = self._datasets.eval_preprocess_fn
        return records if preprocess is None else preprocess(records)

    @functools.cached_property
    def _pooled(self) -> tf.data.Dataset:
        records = self._datasets.test_data
        if isinstance(records, ClientData):
            records = records.create_tf_dataset_from_all_clients(seed=0)
        if isinstance(records, RecordDataset):
            return self._batches(records.head(self._max_examples))
        return self._batches(records.take(self._max_examples))

    @functools.cached_property
    def _clients(self) -> tuple[list[Any], list[Any] | None]:
        """Test datasets and, if those clients also train, their training datasets."""
        test: Any = self._datasets.test_data
        train = self._datasets.preprocessed_train_data
        trained = set(train.client_ids) if self._shares_clients else set()
        known = [client_id for client_id in test.client_ids if client_id in trained]
        candidates, chosen, count = known or test.client_ids, {}, 0
        for place in np.random.RandomState(0).permutation(len(candidates)):
            records = test.create_tf_dataset_for_client(candidates[place])
            name = candidates[place] if known else f"test/{candidates[place]}"
            chosen[name] = with_client_id(name, self._batches(records))
            count += getattr(records, "count", _RECORDS_OF_A_PLAIN_CLIENT)
            if count >= self._max_examples:
                break
        training = list(map(train.create_tf_dataset_for_client, chosen)) if known else None
        return list(chosen.values()), training
