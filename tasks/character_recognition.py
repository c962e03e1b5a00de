"""Classifying EMNIST's handwritten characters. A client is a writer."""

import functools

import keras

from ..baselines import BaselineTask, ClientSpec, Split
from ..datasets import ClientData
from ..datasets import emnist as emnist_data
from ..models import CharacterRecognitionModel, create_character_recognition_model
from ..preprocessing import emnist
from .assembly import CacheDir, assemble, check_client_specs, load


def create_character_recognition_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    model_id: str | CharacterRecognitionModel = "cnn_dropout",
    only_digits: bool = False,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
    debug_seed: int | None = None,
) -> BaselineTask:
    """Character recognition on federated EMNIST.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 64.
        model_id: `cnn_dropout`, `cnn` or `2nn`.
        only_digits: True for the 10 digits alone; False adds the letters, for 62 classes.
        cache_dir: Where the official data is kept once downloaded.
        use_synthetic_data: Use a small generated dataset, and download nothing.
        debug_seed: Fixes the shuffle and the initial weights to TFF's with the same seed.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    model_id = CharacterRecognitionModel(model_id)
    data = load(emnist_data, cache_dir, use_synthetic_data, only_digits=only_digits)
    return create_character_recognition_task_from_datasets(
        train_client_spec,
        eval_client_spec,
        model_id,
        only_digits,
        data.train,
        data.test,
        debug_seed,
    )


def create_character_recognition_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    model_id: str | CharacterRecognitionModel,
    only_digits: bool,
    train_data: ClientData,
    test_data: Split,
    debug_seed: int | None = None,
) -> BaselineTask:
    """`create_character_recognition_task` on your own records of `pixels` and `label`."""
    num_classes = 10 if only_digits else 62
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        eval_batch_size=64,
        fields=emnist.FIELDS,
        preprocess=functools.partial(emnist.create_preprocess_fn, debug_seed=debug_seed),
        model=lambda: create_character_recognition_model(model_id, num_classes, debug_seed),
        loss=keras.losses.SparseCategoricalCrossentropy,
        metrics=lambda: [keras.metrics.SparseCategoricalAccuracy()],
    )
