"""Predicting the next character in Shakespeare's plays. A client is a role."""

import keras

from ..baselines import (
    BaselineTask,
    ClientSpec,
    MaskedCategoricalAccuracy,
    NumTokensCounter,
    Split,
)
from ..datasets import ClientData, shakespeare
from ..models import create_character_model
from ..preprocessing import char_prediction
from ..preprocessing.char_prediction import DEFAULT_SEQUENCE_LENGTH, VOCAB_LENGTH
from ..preprocessing.checks import check_positive
from ..preprocessing.text import PAD
from .assembly import CacheDir, assemble, check_client_specs, load


def create_character_prediction_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    sequence_length: int = DEFAULT_SEQUENCE_LENGTH,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
) -> BaselineTask:
    """Next-character prediction on federated Shakespeare.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 32.
        sequence_length: Characters a row.
        cache_dir: Where the official data is kept once downloaded.
        use_synthetic_data: Use a small generated dataset, and download nothing.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    check_positive(sequence_length=sequence_length)
    data = load(shakespeare, cache_dir, use_synthetic_data)
    return create_character_prediction_task_from_datasets(
        train_client_spec, eval_client_spec, sequence_length, data.train, data.test
    )


def create_character_prediction_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    sequence_length: int,
    train_data: ClientData,
    test_data: Split,
) -> BaselineTask:
    """`create_character_prediction_task` on your own records of `snippets`."""
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        eval_batch_size=32,
        fields=char_prediction.FIELDS,
        preprocess=lambda spec: char_prediction.create_preprocess_fn(spec, sequence_length),
        model=lambda: create_character_model(VOCAB_LENGTH),
        loss=lambda: keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=lambda: [NumTokensCounter([PAD]), MaskedCategoricalAccuracy([PAD])],
    )
