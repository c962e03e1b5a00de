"""The one description of a run. Flags, presets and `run.json` all derive from it.

This module does not import TensorFlow, so that `--help` and mistakes are answered at once.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

from .options import NONNEGATIVE, POSITIVE, SHARE, Options, between, option
from .presets import defaults_for

AlgorithmName = Literal["fed_avg"]
AggregatorName = Literal["mean"]
OptimizerName = Literal["sgd", "adagrad", "adam", "yogi", "adamw", "rmsprop"]

_SIZE = between(1, 10_000_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment(Options):
    """Every setting of a run. Those left as None take the task's default: see `resolved`."""

    task: str = option(
        "emnist_character",
        "emnist_character, emnist_autoencoder, shakespeare_character, stackoverflow_word, "
        "stackoverflow_tag, cifar100_image, or module:factory for a function from a ClientSpec "
        "to a BaselineTask.",
    )
    model: str | None = option(
        None, "cnn_dropout, cnn or 2nn for EMNIST characters; resnet18 to resnet152 for CIFAR-100."
    )
    data: str = option("synthetic", "synthetic, official (downloaded once), or a file or folder.")
    cache_dir: str | None = option(None, "Where downloaded and unpacked data is kept.")
    num_clients: int | None = option(None, "Clients in synthetic data.", _SIZE)
    only_digits: bool | None = option(None, "EMNIST: the 10 digits instead of all 62 characters.")
    sequence_length: int | None = option(None, "Text: tokens a row.", between(1, 100_000))
    word_vocab_size: int | None = option(None, "Stack Overflow: words kept.", _SIZE)
    tag_vocab_size: int | None = option(None, "Stack Overflow: tags kept.", _SIZE)
    crop_size: int | None = option(None, "CIFAR-100: side of the crop.", between(1, 32))
    distort_images: bool | None = option(None, "CIFAR-100: train on random crops and flips.")

    algorithm: AlgorithmName = option("fed_avg", "The federated algorithm.")
    aggregator: AggregatorName = option("mean", "How the clients' updates are combined.")
    client_weighting: Literal["num_examples", "uniform"] | None = option(
        None, "How much each client counts."
    )
    client_optimizer: OptimizerName | None = option(None, "The clients' optimizer.")
    client_learning_rate: float | None = option(None, "Its rate.", NONNEGATIVE)
    client_momentum: float | None = option(None, "Its momentum, with sgd.", SHARE)
    client_epsilon: float | None = option(None, "Its epsilon, if adaptive.", NONNEGATIVE)
    server_optimizer: OptimizerName | None = option(None, "The server's optimizer.")
    server_learning_rate: float | None = option(None, "Its rate.", NONNEGATIVE)
    server_momentum: float | None = option(None, "Its momentum, with sgd.", SHARE)
    server_epsilon: float | None = option(None, "Its epsilon, if adaptive.", NONNEGATIVE)

    client_epochs_per_round: int | None = option(None, "Passes over a client's data.", _SIZE)
    client_batch_size: int | None = option(None, "Rows a batch.", _SIZE)
    max_elements_per_client: int | None = option(
        None, "The most records a client uses in a round, over all its epochs.", POSITIVE
    )
    clients_per_round: int | None = option(None, "Clients sampled for each round.", _SIZE)
    total_rounds: int | None = option(None, "Rounds to train for.", POSITIVE)
    rounds_per_eval: int | None = option(None, "Rounds between evaluations.", POSITIVE)
    max_eval_examples: int | None = option(
        None, "Evaluate on a fixed sample of test clients with about this many records.", POSITIVE
    )
    rounds_per_checkpoint: int = option(50, "Rounds between checkpoints.", POSITIVE)
    seed: int = option(0, "Of weights, sampling, shuffling and dropout.", between(0, 2**32 - 1))
    devices: str = option("auto", "auto, cpu:N, gpu, xla:N or tpu:ADDRESS. TF_CONFIG adds hosts.")
    output_dir: str | None = option(
        None, "The run folder. By default one under runs/, named after the task and settings."
    )

    def resolved(self) -> Experiment:
        """With the task's defaults filled in. What stays None does not apply."""
        given = {name: value for name, value in self.settings().items() if value is not None}
        return Experiment(**(defaults_for(given) | given))

    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
