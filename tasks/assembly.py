"""The steps that every task factory shares."""

import os
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import keras

from ..baselines import BaselineTask, BaselineTaskDatasets, ClientSpec, Pipeline, Split
from ..datasets import ClientData, FederatedData
from ..models import VariableModel, from_keras_model
from ..preprocessing.checks import Field, check_records

CacheDir = str | os.PathLike[str] | None


def check_client_specs(train_client_spec: ClientSpec, eval_client_spec: ClientSpec | None) -> None:
    if not isinstance(train_client_spec, ClientSpec):
        raise TypeError(f"train_client_spec must be a ClientSpec, found {train_client_spec!r}.")
    if not isinstance(eval_client_spec, ClientSpec | None):
        raise TypeError(
            f"eval_client_spec must be a ClientSpec or None, found {eval_client_spec!r}."
        )


def load(
    dataset: ModuleType,
    cache_dir: CacheDir,
    use_synthetic_data: bool,
    limits: Mapping[str, int] | None = None,
    **options: Any,
) -> FederatedData:
    """The small synthetic data of a module of `datasets`, or its official data.

    `limits` say how much of the official vocabularies is worth reading.
    """
    if use_synthetic_data:
        return dataset.synthetic(**options)
    return dataset.load("official", cache_dir=cache_dir, **(limits or {}), **options)


def assemble(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    train_data: ClientData,
    test_data: Split,
    validation_data: Split | None = None,
    *,
    eval_batch_size: int,
    fields: Mapping[str, Field],
    preprocess: Callable[[ClientSpec], Pipeline],
    eval_preprocess: Callable[[ClientSpec], Pipeline] | None = None,
    model: Callable[[], keras.Model],
    loss: Callable[[], keras.losses.Loss],
    metrics: Callable[[], Sequence[keras.metrics.Metric]],
) -> BaselineTask:
    """A task from its parts. Each model gets its own `model()`, `loss()` and `metrics()`.

    Without an `eval_client_spec`, evaluation makes one pass, in order, in batches of
    `eval_batch_size`. Without `eval_preprocess`, it converts records as training does.
    """
    check_client_specs(train_client_spec, eval_client_spec)
    eval_client_spec = eval_client_spec or ClientSpec(1, eval_batch_size, shuffle_buffer_size=1)
    datasets = BaselineTaskDatasets(
        train_data,
        test_data,
        validation_data,
        preprocess(train_client_spec),
        (eval_preprocess or preprocess)(eval_client_spec),
    )
    for split, record_spec in datasets.record_specs().items():
        check_records(split, record_spec, fields)
    input_spec = datasets.element_type_structure

    def model_fn() -> VariableModel:
        return from_keras_model(model(), loss(), input_spec, metrics=metrics())

    return BaselineTask(datasets, model_fn)
