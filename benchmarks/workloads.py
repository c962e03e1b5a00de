"""The seven workloads, and what a contestant is told and tells. Imports in every environment.

Each is FedAvg in float32: one local epoch of SGD, clients weighted by their examples.
"""

import collections
import dataclasses
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

SEED = 0
POOL_SIZE = 40
CLIENTS_PER_ROUND = 10
WARM_UP_ROUNDS = 1


@dataclasses.dataclass(frozen=True)
class Workload:
    """A task and its sizes.

    Attributes:
        dataset: A module of `fedsuite.datasets`; `options` go to its `synthetic` and `load`.
        mean_records: The mean of the law that a client's size is drawn from.
        rounds: How many are timed.
        build: (task factories, `ClientSpec`, clients, words, tags) to the task. The factories are
            `fedsuite.tasks`, or TFF's of the same names.
    """

    title: str
    dataset: str
    batch_size: int
    mean_records: int
    learning_rate: float
    rounds: int
    build: Callable[[Any, Any, Any, list[str], list[str]], Any]
    options: Mapping[str, int] = dataclasses.field(default_factory=dict)


def _emnist(model: str) -> Callable[..., Any]:
    return lambda tasks, spec, data, *_: tasks.create_character_recognition_task_from_datasets(
        spec, None, model, False, data, data
    )


def _autoencoder(tasks: Any, spec: Any, data: Any, *_: list[str]) -> Any:
    return tasks.create_autoencoder_task_from_datasets(spec, None, data, data)


def _shakespeare(tasks: Any, spec: Any, data: Any, *_: list[str]) -> Any:
    return tasks.create_character_prediction_task_from_datasets(spec, None, 80, data, data)


def _word(tasks: Any, spec: Any, data: Any, words: list[str], _: list[str]) -> Any:
    return tasks.create_word_prediction_task_from_datasets(
        spec, None, 20, words, 1, data, data, data
    )


def _tag(tasks: Any, spec: Any, data: Any, words: list[str], tags: list[str]) -> Any:
    return tasks.create_tag_prediction_task_from_datasets(spec, None, words, tags, data, data, data)


def _resnet(tasks: Any, spec: Any, data: Any, *_: list[str]) -> Any:
    return tasks.create_image_classification_task_with_datasets(
        spec, None, "resnet18", 24, 24, False, data, data
    )


_VOCABULARY = {"num_words": 10_000, "num_tags": 500}
WORKLOADS = {
    "2nn": Workload("EMNIST 2nn", "emnist", 20, 200, 0.1, 21, _emnist("2nn")),
    "cnn": Workload("EMNIST cnn_dropout", "emnist", 20, 200, 0.1, 3, _emnist("cnn_dropout")),
    "autoencoder": Workload("EMNIST autoencoder", "emnist", 20, 200, 10.0, 5, _autoencoder),
    "shakespeare": Workload("Shakespeare", "shakespeare", 4, 16, 1.0, 3, _shakespeare),
    "word": Workload("Stack Overflow word", "stackoverflow", 16, 64, 0.3, 3, _word, _VOCABULARY),
    "tag": Workload("Stack Overflow tag", "stackoverflow", 100, 200, 100.0, 7, _tag, _VOCABULARY),
    "resnet": Workload("CIFAR-100 ResNet-18", "cifar100", 20, 40, 0.01, 3, _resnet),
}


def round_seed(round_num: int) -> int:
    """The seed with which `sample_train_clients` draws as `build_uniform_sampling_fn` does."""
    modulus = 2**31 - 1
    start = np.random.RandomState(SEED).randint(1, modulus - 1)
    return pow(16807, round_num, modulus) * start % modulus


@dataclasses.dataclass(frozen=True)
class Job:
    """One workload's folder: what `export.py` wrote there, and `out/` for a contestant's results.

    Attributes:
        rounds: How many to run, warm-up included.
    """

    folder: Path
    name: str
    rounds: int
    clients_per_round: int

    def save(self) -> None:
        settings = [self.name, self.rounds, self.clients_per_round]
        (self.folder / "job.json").write_text(json.dumps(settings))

    @classmethod
    def load(cls, folder: str) -> "Job":
        return cls(Path(folder), *json.loads(Path(folder, "job.json").read_text()))

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def out(self) -> Path:
        return self.folder / "out"

    def cohort(self, round_num: int) -> list[int]:
        """The places in the pool of the clients of a round, counted from 1."""
        rng = np.random.RandomState(round_seed(round_num))
        return rng.choice(POOL_SIZE, self.clients_per_round, replace=False).tolist()

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        with np.load(self.folder / f"{name}.npz") as arrays:
            return dict(arrays)

    def task(self, tasks: Any, spec: Any, client_data_type: type) -> Any:
        """The task on the pool's raw records."""
        clients = {
            str(place): collections.OrderedDict(self.arrays(f"records{place}"))
            for place in range(POOL_SIZE)
        }
        words, tags = json.loads((self.folder / "vocabulary.json").read_text())
        return self.workload.build(tasks, spec, client_data_type(clients), words, tags)

    def time_rounds(self, run_round: Callable[[int], int]) -> None:
        """Times `run_round`, a function from a round's number to its count of examples."""
        for round_num in range(1, self.rounds + 1):
            began = time.perf_counter()
            examples = run_round(round_num)
            self.log_round(time.perf_counter() - began, examples)

    def log_round(self, seconds: float, examples: int) -> None:
        """Writes two columns of `fedsuite train`'s `metrics.csv`, so that one reader serves all."""
        with (self.out / "metrics.csv").open("a") as file:
            header = "" if file.tell() else "seconds,train/num_examples\n"
            file.write(f"{header}{seconds},{int(examples)}\n")

    def log_model(self, **facts: float) -> None:
        """Facts that must equal those that `export.py` found of fedsuite's model."""
        (self.out / "model.json").write_text(json.dumps({k: float(v) for k, v in facts.items()}))
