"""Models for rows of numbers."""

import enum

import keras

from .stack import stack


class TabularModel(enum.Enum):
    """A linear model, or one with two hidden layers of 64."""

    LOGISTIC = "logistic"
    MLP = "mlp"

    @classmethod
    def _missing_(cls, value: object) -> None:
        names = [member.value for member in cls]
        raise ValueError(f"The model argument must be one of {names}, found {value}")


def create_tabular_model(
    model_id: str | TabularModel, num_features: int, num_outputs: int
) -> keras.Model:
    """From features to the logits of classes, or to a number."""
    model_id = TabularModel(model_id)
    widths = (64, 64) if model_id is TabularModel.MLP else ()
    hidden = [keras.layers.Dense(width, "relu") for width in widths]
    return stack(model_id.value, (num_features,), [*hidden, keras.layers.Dense(num_outputs)])
