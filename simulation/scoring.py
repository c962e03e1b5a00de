"""How a run is scored on one split of its data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..baselines import BaselineTaskDatasets
from ..datasets import ClientData, RecordClientData, RecordDataset, with_client_id
from ..learning import Evaluator, LearningAlgorithmState
from .metrics_file import Row, flatten

_RECORDS_OF_A_PLAIN_CLIENT = 100  # Assumed, where a client's size cannot be had without reading.


class Scorer:
    """Scores states on one fixed sample of at most about `max_examples` of `records`.

    Args:
        datasets: The task's, for their preprocessing and their training clients.
        records: A split: clients, or one dataset.
        evaluator: Of the task's model.
        max_examples: See above.
        personalized: A process's `evaluate_personalized`, if clients have models of their own.
        shares_clients: Whether a client of `records` is the training client of the same id. If some
            are, only those have their own models scored.
    """

    def __init__(
        self,
        datasets: BaselineTaskDatasets,
        records: ClientData | tf.data.Dataset,
        evaluator: Evaluator,
        max_examples: int,
        personalized: Callable[..., Any] | None = None,
        shares_clients: bool = False,
    ) -> None:
        self._datasets = datasets
        self._records: Any = records
        self._evaluator = evaluator
        self._max_examples = max_examples
        self._personalized = personalized
        self._shares_clients = shares_clients
        if personalized and not isinstance(records, ClientData):
            raise ValueError("Clients' own models can be scored only on data that has clients.")

    def __call__(self, state: LearningAlgorithmState) -> Mapping[str, Any]:
        """Pooled metrics: of the clients' own models if they have them, and then also `global`."""
        if self._personalized is None:
            return self._evaluator.centralized(state.global_model_weights, self._pooled)
        _, *data = self._clients
        scores = self._personalized(state, *data)
        return {**scores.after, "global": scores.before}

    def by_client(self, state: LearningAlgorithmState) -> tuple[Row, list[Row]]:
        """The pooled metrics, and a row for each client of a sample of the same size."""
        if not isinstance(self._records, ClientData):
            return flatten(self(state)), []
        ids, tests, trains = self._clients
        if self._personalized is None:
            pooled = self(state)  # Not their sum: a loss may depend on how batches are cut.
            each = self._evaluator.per_client(state.global_model_weights, tests)
        else:
            scores = self._personalized(state, tests, trains)
            each = [{**own["after"], "global": own["before"]} for own in scores.per_client]
            pooled = {**scores.after, "global": scores.before}
        rows = [{"client": name, **flatten(own)} for name, own in zip(ids, each, strict=True)]
        return flatten(pooled), sorted(rows, key=lambda row: row["client"])

    def _batches(self, records: tf.data.Dataset) -> tf.data.Dataset:
        preprocess = self._datasets.eval_preprocess_fn
        return records if preprocess is None else preprocess(records)

    @functools.cached_property
    def _pooled(self) -> tf.data.Dataset:
        records = self._records
        if isinstance(records, RecordClientData):
            parts = records.sample_records(self._max_examples, seed=0)
            records = RecordDataset(None, records.element_type_structure, parts)
        elif isinstance(records, ClientData):
            records = records.create_tf_dataset_from_all_clients(seed=0)
        if isinstance(records, RecordDataset):
            return self._batches(records.head(self._max_examples))
        return self._batches(records.take(self._max_examples))

    @functools.cached_property
    def _clients(self) -> tuple[list[str], list[Any], list[Any] | None]:
        """Ids, their datasets to score on and, if those clients also train, their training data."""
        split, train = self._records, self._datasets.preprocessed_train_data
        trained = set(train.client_ids) if self._personalized and self._shares_clients else set()
        known = [client_id for client_id in split.client_ids if client_id in trained]
        candidates, chosen, count = known or split.client_ids, {}, 0
        for place in np.random.RandomState(0).permutation(len(candidates)):
            client_id = candidates[place]
            records = split.create_tf_dataset_for_client(client_id)
            name = client_id if known else f"test/{client_id}"
            chosen[client_id] = with_client_id(name, self._batches(records))
            count += getattr(records, "count", _RECORDS_OF_A_PLAIN_CLIENT)
            if count >= self._max_examples:
                break
        training = list(map(train.create_tf_dataset_for_client, chosen)) if known else None
        return list(chosen), list(chosen.values()), training
