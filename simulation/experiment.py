"""The one description of a run. Flags, presets and `run.json` all derive from it.

This module does not import TensorFlow, so that `--help` and mistakes are answered at once.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Literal

from ..datasets import DataOptions
from .options import NONNEGATIVE, POSITIVE, SHARE, Options, between, option
from .presets import names, preset_names, resolve

Schedule = Literal["inverse_sqrt", "staircase", "cosine"]
OptimizerName = Literal["sgd", "adagrad", "adam", "yogi", "adamw", "rmsprop"]

_SIZE = between(1, 10_000_000)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Experiment(DataOptions, Options):
    """Every setting of a run. Those left as None take the task's default: see `resolved`."""

    preset: str | None = option(
        None, f"Published settings, which others override: {', '.join(preset_names())}."
    )
    task: str | None = option(
        None,
        f"One of: {names('tasks')}; the first by default. Or module:factory, a function from a "
        "ClientSpec to a BaselineTask.",
    )
    model: str | None = option(
        None,
        "cnn_dropout, cnn or 2nn for EMNIST characters; resnet18 to resnet152 for CIFAR-100; "
        "logistic or mlp for tabular.",
    )
    only_digits: bool | None = option(None, "EMNIST: the 10 digits instead of all 62 characters.")
    sequence_length: int | None = option(None, "Text: tokens a row.", between(1, 100_000))
    word_vocab_size: int | None = option(None, "Stack Overflow: words kept.", _SIZE)
    tag_vocab_size: int | None = option(None, "Stack Overflow: tags kept.", _SIZE)
    crop_size: int | None = option(None, "CIFAR-100: side of the crop.", between(1, 32))
    distort_images: bool | None = option(None, "CIFAR-100: train on random crops and flips.")
    synthetic_alpha: float | None = option(None, "Tabular: alpha of Synthetic(a, b).", NONNEGATIVE)
    synthetic_beta: float | None = option(None, "Tabular: its beta.", NONNEGATIVE)

    algorithm: str | None = option(None, f"One of: {names('algorithms')}; the first by default.")
    client_weighting: Literal["num_examples", "num_tokens", "uniform"] | None = option(
        None, "How much each client counts, in aggregators that weight them."
    )
    proximal_strength: float | None = option(None, "FedProx's mu; Ditto's lambda.", NONNEGATIVE)
    fairness: float | None = option(None, "q-FedAvg's q.", NONNEGATIVE)
    concurrency: int | None = option(None, "FedBuff's clients at work at once.", _SIZE)
    local_layers: str | None = option(
        None, "Layers that stay on the client: positions (-1 is the last), names or classes."
    )
    fine_tune: bool | None = option(None, "Score each client after it has fine-tuned the model.")

    client_optimizer: OptimizerName | None = option(None, "The clients' optimizer.")
    client_learning_rate: float | None = option(None, "Its rate.", NONNEGATIVE)
    client_momentum: float | None = option(None, "Its momentum, with sgd.", SHARE)
    client_epsilon: float | None = option(None, "Its epsilon, if adaptive.", NONNEGATIVE)
    server_optimizer: OptimizerName | None = option(None, "The server's optimizer.")
    server_learning_rate: float | None = option(None, "Its rate.", NONNEGATIVE)
    server_momentum: float | None = option(None, "Its momentum, with sgd.", SHARE)
    server_epsilon: float | None = option(None, "Its epsilon, if adaptive.", NONNEGATIVE)
    server_epsilon_outside_root: bool | None = option(
        None, "Adagrad divides by sqrt(v) + epsilon, not by sqrt(v + epsilon)."
    )
    server_initial_accumulator: float | None = option(
        None, "Where v starts, with adagrad or yogi.", NONNEGATIVE
    )
    client_schedule: Schedule | None = option(None, "How the clients' rate decays.")
    server_schedule: Schedule | None = option(None, "How the server's rate decays.")
    decay_rounds: int | None = option(None, "The time scale of those decays.", POSITIVE)

    aggregator: str | None = option(
        None,
        "How updates are combined: a name, or a chain such as clip,quantize,median. The default "
        f"is mean. The names are: {names('aggregators')}.",
    )
    clip_norm: float | None = option(None, "Clips each update to this norm.", POSITIVE)
    zeroing_norm: float | None = option(None, "Zeroes an update with a larger entry.", POSITIVE)
    trim_fraction: float | None = option(None, "Left out at each end by trimmed_mean.", SHARE)
    krum_faulty: int | None = option(None, "Faulty clients that Krum allows for.", NONNEGATIVE)
    quantization_bits: int | None = option(None, "Bits an entry.", POSITIVE)
    top_k_fraction: float | None = option(None, "The share of entries that top_k sends.", SHARE)
    secure_sum_bound: float | None = option(None, "The largest entry of weight x update.", POSITIVE)

    noise_multiplier: float | None = option(
        None, "Trains with differential privacy: the noise, in units of clip_norm.", NONNEGATIVE
    )
    target_epsilon: float | None = option(
        None, "Trains with the least noise that ends within this epsilon.", POSITIVE
    )
    target_delta: float | None = option(None, "The delta that epsilon is reported at.", SHARE)
    privacy_seed: int | None = option(
        None, "Makes a private run repeatable, and its epsilon only nominal.", NONNEGATIVE
    )

    dropout_share: float | None = option(None, "The chance that a client fails to report.", SHARE)
    straggler_share: float | None = option(None, "The chance that it does only part.", SHARE)
    drop_stragglers: bool | None = option(None, "Throws such partial work away.")
    faulty_share: float | None = option(None, "The share of clients that are faulty.", SHARE)
    fault: Literal["scaled_update", "flipped_labels"] | None = option(None, "What they do.")
    fault_scale: float | None = option(None, "What they multiply by; negative flips the update.")

    client_epochs_per_round: int | None = option(None, "Passes over a client's data.", _SIZE)
    client_batch_size: int | None = option(None, "Rows a batch.", _SIZE)
    max_elements_per_client: int | None = option(
        None, "The most records a client uses in a round, over all its epochs.", POSITIVE
    )
    clients_per_round: int | None = option(None, "Clients sampled for each round.", _SIZE)
    client_sampling: Literal["uniform", "poisson", "epochs"] | None = option(
        None, "A fixed number; a coin for each client; or every client once before any again."
    )
    total_rounds: int | None = option(None, "Rounds to train for.", POSITIVE)
    rounds_per_eval: int | None = option(None, "Rounds between evaluations.", POSITIVE)
    max_eval_examples: int | None = option(
        None, "Evaluate on a fixed sample of test clients with about this many records.", POSITIVE
    )
    eval_on_train: bool | None = option(None, "Also evaluate on training data, as eval_train/.")
    held_out_share: float | None = option(
        None, "The share of clients that never train, and are the validation data.", SHARE
    )
    rounds_per_checkpoint: int = option(50, "Rounds between checkpoints.", POSITIVE)
    seed: int = option(0, "Of weights, sampling, shuffling and dropout.", between(0, 2**32 - 1))
    devices: str = option("auto", "auto, cpu:N, gpu, xla:N or tpu:ADDRESS. TF_CONFIG adds hosts.")
    tensorboard: bool = option(False, "Also write the metrics as events, in tensorboard/.")
    output_dir: str | None = option(
        None, "The run folder. By default one under runs/, named after the task and settings."
    )

    def resolved(self) -> Experiment:
        """With the task's defaults filled in. What stays None does not apply."""
        given = {name: value for name, value in self.settings().items() if value is not None}
        return Experiment(**resolve(given))

    def settings(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
