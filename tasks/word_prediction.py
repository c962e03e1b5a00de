"""Predicting the next word of Stack Overflow posts. A client is a user."""

from collections.abc import Sequence

import keras

from ..baselines import (
    BaselineTask,
    ClientSpec,
    MaskedCategoricalAccuracy,
    NumTokensCounter,
    Split,
)
from ..datasets import ClientData, stackoverflow
from ..models import create_word_model
from ..preprocessing import word_prediction
from ..preprocessing.checks import check_positive
from ..preprocessing.word_prediction import DEFAULT_SEQUENCE_LENGTH
from .assembly import CacheDir, assemble, check_client_specs, load

DEFAULT_WORD_VOCAB_SIZE = 10000


def create_word_prediction_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    sequence_length: int = DEFAULT_SEQUENCE_LENGTH,
    vocab_size: int = DEFAULT_WORD_VOCAB_SIZE,
    num_out_of_vocab_buckets: int = 1,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
) -> BaselineTask:
    """Next-word prediction on federated Stack Overflow.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 64.
        sequence_length: Words a row; longer sentences are cut.
        vocab_size: How many of the most frequent words to keep, if the data has that many.
        num_out_of_vocab_buckets: How many ids the other words are hashed into.
        cache_dir: Where the official data is kept once downloaded.
        use_synthetic_data: Use a small generated dataset, and download nothing.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    check_positive(
        sequence_length=sequence_length,
        vocab_size=vocab_size,
        num_out_of_vocab_buckets=num_out_of_vocab_buckets,
    )
    data = load(stackoverflow, cache_dir, use_synthetic_data, {"num_words": vocab_size})
    return create_word_prediction_task_from_datasets(
        train_client_spec,
        eval_client_spec,
        sequence_length,
        data.words[:vocab_size],
        num_out_of_vocab_buckets,
        data.train,
        data.test,
        data.validation,
    )


def create_word_prediction_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    sequence_length: int,
    vocab: Sequence[str],
    num_out_of_vocab_buckets: int,
    train_data: ClientData,
    test_data: Split,
    validation_data: Split | None,
) -> BaselineTask:
    """`create_word_prediction_task` on your own vocabulary and records of `tokens`."""
    check_positive(num_out_of_vocab_buckets=num_out_of_vocab_buckets)
    if len(vocab) == 0:
        raise ValueError("vocab must have length at least one.")
    pad, unknown, _, end = word_prediction.get_special_tokens(len(vocab), num_out_of_vocab_buckets)
    masks = {
        "accuracy": [pad],
        "accuracy_without_out_of_vocab": [pad, *unknown],
        "accuracy_without_out_of_vocab_or_end_of_sentence": [pad, *unknown, end],
    }
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        validation_data,
        eval_batch_size=64,
        fields=word_prediction.FIELDS,
        preprocess=lambda spec: word_prediction.create_preprocess_fn(
            spec, vocab, sequence_length, num_out_of_vocab_buckets
        ),
        model=lambda: create_word_model(end + 1),
        loss=lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=lambda: [
            NumTokensCounter([pad]),
            *(MaskedCategoricalAccuracy(mask, name) for name, mask in masks.items()),
        ],
    )
