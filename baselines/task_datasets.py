"""A task's splits, and how each is preprocessed."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..datasets import ClientData, seed_or_drawn

PreprocessFn = Callable[[tf.data.Dataset], tf.data.Dataset]
Split = ClientData | tf.data.Dataset


@dataclasses.dataclass(frozen=True, eq=False)
class BaselineTaskDatasets:
    """Train, test and validation data. The splits stay raw: preprocessing is applied on request.

    Attributes:
        train_data: The training clients.
        test_data: Clients, or one central dataset.
        validation_data: Clients or one central dataset, with records like those of `test_data`.
        train_preprocess_fn: From a training client's records to its batches.
        eval_preprocess_fn: The same for test and validation records.
    """

    train_data: ClientData
    test_data: Split
    validation_data: Split | None = None
    train_preprocess_fn: PreprocessFn | None = None
    eval_preprocess_fn: PreprocessFn | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.train_data, ClientData):
            raise TypeError(f"train_data must be a ClientData, found {type(self.train_data)}.")
        for name in ("train_preprocess_fn", "eval_preprocess_fn"):
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise ValueError(f"The {name} must be None or callable.")
        specs = self.record_specs()
        if specs.get("validation", specs["test"]) != specs["test"]:
            raise ValueError(
                "The validation data must have the same element type as the test data. Found "
                f"{specs['validation']} and {specs['test']}."
            )

    def _splits(self) -> dict[str, Split]:
        splits = {"train": self.train_data, "test": self.test_data}
        if self.validation_data is not None:
            splits["validation"] = self.validation_data
        return splits

    def record_specs(self) -> dict[str, Any]:
        """The type of a raw record in each split there is: `train`, `test`, `validation`."""
        return {name: _record_spec(name, split) for name, split in self._splits().items()}

    @functools.cached_property
    def preprocessed_train_data(self) -> ClientData:
        """The training clients, each as a dataset of batches."""
        if self.train_preprocess_fn is None:
            return self.train_data
        return self.train_data.preprocess(self.train_preprocess_fn)

    @property
    def element_type_structure(self) -> Any:
        """The type of a preprocessed training batch."""
        return self.preprocessed_train_data.element_type_structure

    def sample_train_clients(
        self, num_clients: int, replace: bool = False, random_seed: int | None = None
    ) -> list[tf.data.Dataset]:
        """The preprocessed datasets of uniformly drawn clients; a seed gives TFF's draw."""
        ids = self.train_data.client_ids
        if num_clients < 0:
            raise ValueError(f"num_clients must not be negative. Found {num_clients}.")
        if num_clients > len(ids) and not (replace and ids):
            raise ValueError(
                f"Failed to sample {num_clients} clients from population of size {len(ids)}. "
                "Ask for fewer clients, or sample with replacement."
            )
        # Drawing positions gives the same clients as drawing ids, without copying every id.
        rng = np.random.RandomState(seed_or_drawn(random_seed))
        drawn = rng.choice(len(ids), size=num_clients, replace=replace).tolist()
        return [self.preprocessed_train_data.create_tf_dataset_for_client(ids[i]) for i in drawn]

    def get_centralized_test_data(self) -> tf.data.Dataset:
        """All test records, in a fixed order, preprocessed as one dataset.

        Batches therefore span clients, and `max_elements` limits the whole.
        """
        records = self.test_data
        if isinstance(records, ClientData):
            records = records.create_tf_dataset_from_all_clients(seed=0)
        return records if self.eval_preprocess_fn is None else self.eval_preprocess_fn(records)

    def summary(self, print_fn: Callable[[str], Any] = print) -> None:
        """Prints a table of the splits, with one call of `print_fn` a line."""
        table = [("Split", "Dataset Type", "Number of Clients")]
        for name, split in self._splits().items():
            if isinstance(split, ClientData):
                table.append((name.title(), "Federated", str(len(split.client_ids))))
            else:
                table.append((name.title(), "Centralized", "N/A"))
        widths = [max(map(len, column)) + 1 for column in zip(*table, strict=True)]
        header, *rows = ("|".join(map(str.ljust, row, widths)) + "|" for row in table)
        for line in (header, "=" * len(header), *rows, "_" * len(header)):
            print_fn(line)
        print_fn(f"Train Preprocess Function: {self.train_preprocess_fn is not None}")
        print_fn(f"Eval Preprocess Function: {self.eval_preprocess_fn is not None}")


def _record_spec(name: str, split: Split) -> Any:
    if isinstance(split, ClientData):
        return split.element_type_structure
    if isinstance(split, tf.data.Dataset):
        return split.element_spec
    raise TypeError(f"{name}_data must be a ClientData or a tf.data.Dataset, found {type(split)}.")
