"""Recognising landmarks in photographs. A client is a photographer."""

import functools

import keras

from ..baselines import BaselineTask, ClientSpec, Split
from ..datasets import ClientData, gldv2
from ..models import create_mobilenet_v2
from ..preprocessing import landmark
from .assembly import CacheDir, assemble, check_client_specs, load

_NUM_CLASSES = 2028  # for gld23k too, as in TFF


def create_landmark_classification_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    use_gld23k: bool = False,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
    debug_seed: int | None = None,
) -> BaselineTask:
    """Image classification on federated Google Landmarks, with MobileNetV2.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 64.
        use_gld23k: The small dataset of 233 clients, and not the one of 1,262.
        cache_dir: Where the folder `gld23k` or `gld160k` is, as TFF builds it.
        use_synthetic_data: Use a small generated dataset.
        debug_seed: Fixes the shuffle.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    data = load(gldv2, cache_dir, use_synthetic_data, {"gld23k": use_gld23k})
    central = data.test.create_tf_dataset_from_all_clients(seed=0)
    return create_landmark_classification_task_from_datasets(
        train_client_spec, eval_client_spec, data.train, central, debug_seed
    )


def create_landmark_classification_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    train_data: ClientData,
    test_data: Split,
    debug_seed: int | None = None,
) -> BaselineTask:
    """The task on your own records of `class` and `image/decoded` or `image/encoded_jpeg`."""
    preprocess = functools.partial(landmark.create_preprocess_fn, debug_seed=debug_seed)
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        eval_batch_size=64,
        fields=landmark.fields_of(getattr(train_data, "element_type_structure", None)),
        preprocess=functools.partial(preprocess, is_training=True),
        eval_preprocess=functools.partial(preprocess, is_training=False),
        model=lambda: create_mobilenet_v2((*[landmark.IMAGE_SIZE] * 2, 3), _NUM_CLASSES),
        loss=keras.losses.SparseCategoricalCrossentropy,
        metrics=lambda: [keras.metrics.SparseCategoricalAccuracy()],
    )
