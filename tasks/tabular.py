"""Predicting a class or a number from a row of features."""

import keras

from ..baselines import BaselineTask, ClientSpec, Split
from ..datasets import ClientData
from ..datasets import tabular as tabular_data
from ..models import TabularModel, create_tabular_model
from ..preprocessing import tabular
from ..preprocessing.checks import check_positive
from .assembly import assemble


def create_tabular_task(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None = None,
    model_id: str | TabularModel = "logistic",
    alpha: float = 1.0,
    beta: float = 1.0,
) -> BaselineTask:
    """Classification on FedProx's Synthetic(alpha, beta). There is no official data.

    Args:
        train_client_spec: How a training client's records are batched.
        eval_client_spec: The same for evaluation; by default one pass in batches of 256.
        model_id: `logistic` or `mlp`.
        alpha: The spread of the mean of the clients' true weights.
        beta: The spread of the mean of their features.
    """
    data = tabular_data.synthetic(alpha=alpha, beta=beta)
    return create_tabular_task_from_datasets(
        train_client_spec, eval_client_spec, model_id, len(data.label_names), data.train, data.test
    )


def create_tabular_task_from_datasets(
    train_client_spec: ClientSpec,
    eval_client_spec: ClientSpec | None,
    model_id: str | TabularModel,
    num_classes: int | None,
    train_data: ClientData,
    test_data: Split,
    validation_data: Split | None = None,
) -> BaselineTask:
    """The task on your own records of `x` and `y`. Without `num_classes`, `y` is a number."""
    model_id, regression = TabularModel(model_id), num_classes is None
    if not regression:
        check_positive(num_classes=num_classes)
    return assemble(
        train_client_spec,
        eval_client_spec,
        train_data,
        test_data,
        validation_data,
        eval_batch_size=256,
        fields=tabular.FIELDS,
        preprocess=lambda spec: tabular.create_preprocess_fn(spec, regression),
        model=lambda: create_tabular_model(
            model_id, train_data.element_type_structure["x"].shape[0], num_classes or 1
        ),
        loss=lambda: (
            keras.losses.MeanSquaredError()
            if regression
            else keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        ),
        metrics=lambda: [
            keras.metrics.MeanAbsoluteError()
            if regression
            else keras.metrics.SparseCategoricalAccuracy()
        ],
    )
