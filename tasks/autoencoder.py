"""Reconstructing EMNIST's handwritten characters. A client is a writer."""

import functools

import keras

from ..baselines import BaselineTask, ClientSpec, Split
from ..datasets import ClientData
from ..datasets import emnist as emnist_data
from ..models import create_autoencoder_model
from ..preprocessing import emnist
from .assembly import CacheDir, assemble, check_client_specs, load


def create_autoencoder_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    only_digits: bool = False,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
) -> BaselineTask:
    """Autoencoding on federated EMNIST.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 64.
        only_digits: True for the images of digits alone; False adds those of letters.
        cache_dir: Where the official data is kept once downloaded.
        use_synthetic_data: Use a small generated dataset, and download nothing.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    data = load(emnist_data, cache_dir, use_synthetic_data, only_digits=only_digits)
    return create_autoencoder_task_from_datasets(
        train_client_spec, eval_client_spec, data.train, data.test
    )


def create_autoencoder_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    train_data: ClientData,
    test_data: Split,
) -> BaselineTask:
    """`create_autoencoder_task` on your own records of `pixels`."""
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        eval_batch_size=64,
        fields=emnist.AUTOENCODER_FIELDS,
        preprocess=functools.partial(emnist.create_preprocess_fn, emnist_task="autoencoder"),
        model=create_autoencoder_model,
        loss=keras.losses.MeanSquaredError,
        metrics=lambda: [keras.metrics.MeanSquaredError(), keras.metrics.MeanAbsoluteError()],
    )
