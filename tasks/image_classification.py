"""Classifying CIFAR-100's images. A client is a Pachinko-allocated share of them."""

import functools
import numbers

import keras

from ..baselines import BaselineTask, ClientSpec, Split
from ..datasets import ClientData, cifar100
from ..models import ResnetModel, create_resnet
from ..preprocessing import image_classification
from .assembly import CacheDir, assemble, check_client_specs, load

DEFAULT_CROP_HEIGHT = 24
DEFAULT_CROP_WIDTH = 24
_NUM_CLASSES = 100


def create_image_classification_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    model_id: str | ResnetModel = "resnet18",
    crop_height: int = DEFAULT_CROP_HEIGHT,
    crop_width: int = DEFAULT_CROP_WIDTH,
    distort_train_images: bool = False,
    cache_dir: CacheDir = None,
    use_synthetic_data: bool = False,
) -> BaselineTask:
    """Image classification on federated CIFAR-100.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 64.
        model_id: `resnet18`, `resnet34`, `resnet50`, `resnet101` or `resnet152`.
        crop_height: Rows kept of each image, from 1 to 32.
        crop_width: Columns kept of each image, from 1 to 32.
        distort_train_images: Crop and mirror training images at random. Evaluation always takes
            the centre.
        cache_dir: Where the official data is kept once downloaded.
        use_synthetic_data: Use a small generated dataset, and download nothing.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    _crop_shape(crop_height, crop_width)
    model_id = ResnetModel(model_id)
    data = load(cifar100, cache_dir, use_synthetic_data)
    return create_image_classification_task_from_datasets(
        train_client_spec,
        eval_client_spec,
        model_id,
        crop_height,
        crop_width,
        distort_train_images,
        data.train,
        data.test,
    )


def create_image_classification_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    model_id: str | ResnetModel,
    crop_height: int,
    crop_width: int,
    distort_train_images: bool,
    train_data: ClientData,
    test_data: Split,
) -> BaselineTask:
    """`create_image_classification_task` on your own records of `image` and `label`."""
    crop_shape = _crop_shape(crop_height, crop_width)
    preprocess = functools.partial(image_classification.create_preprocess_fn, crop_shape=crop_shape)
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        eval_batch_size=64,
        fields=image_classification.FIELDS,
        preprocess=functools.partial(preprocess, distort_image=distort_train_images),
        eval_preprocess=preprocess,
        model=lambda: create_resnet(model_id, crop_shape, _NUM_CLASSES),
        loss=keras.losses.SparseCategoricalCrossentropy,
        metrics=lambda: [keras.metrics.SparseCategoricalAccuracy()],
    )


# TFF's spelling of this one factory.
create_image_classification_task_with_datasets = create_image_classification_task_from_datasets


def _crop_shape(height: int, width: int) -> tuple[int, int, int]:
    for side in (height, width):
        if not isinstance(side, numbers.Integral) or not 1 <= int(side) <= 32:
            raise ValueError(
                "The crop_height and crop_width must be between 1 and 32. "
                f"Found {height!r} and {width!r}."
            )
    return int(height), int(width), 3
