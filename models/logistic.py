"""Multi-label logistic regression."""

import keras

from .stack import stack


def create_logistic_regression_model(input_size: int, output_size: int) -> keras.Model:
    """`sigmoid(x @ kernel + bias)`: an independent probability for each label."""
    return stack("logistic_regression", (input_size,), [keras.layers.Dense(output_size, "sigmoid")])
