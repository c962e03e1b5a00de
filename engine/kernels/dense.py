"""`Dense`, once for each distinct row, and with a backward pass that reads the kernel in place."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .origins import FewTerms, repeats_in
from .patching import Call, Patch, has_stock_activation, is_plain


def lean_dense(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.Dense):
        if is_plain(layer) and has_stock_activation(layer):
            yield Patch(layer, "call", functools.partial(_dense, layer))


def _dense(layer: Any, inputs: Any, training: Any = None) -> tf.Tensor:
    def activated(product: tf.Tensor) -> tf.Tensor:
        return layer.activation(tf.nn.bias_add(product, layer.bias) if layer.use_bias else product)

    if repeats := repeats_in(inputs):
        return repeats._replace(rows=activated(tf.matmul(repeats.rows, layer.kernel))).tensor()
    if isinstance(inputs, tf.Tensor) and inputs.shape.rank == 2 and inputs.dtype == tf.float32:
        return activated(_few_rows_times(inputs, tf.convert_to_tensor(layer.kernel)))
    return type(layer).call(layer, inputs, training)


@tf.custom_gradient
def _few_rows_times(rows: Any, weights: Any) -> Any:
    """`rows @ weights`.

    A transposed operand is copied entry by entry, which for the weights can take several times
    as long as the product. So only the rows and their gradients are transposed.
    """

    def gradient(upstream: Any) -> tuple[tf.Tensor, tf.Tensor]:
        upstream = tf.reshape(upstream, [tf.shape(rows)[0], weights.shape[1]])
        d_rows = tf.transpose(tf.matmul(weights, tf.transpose(upstream)))
        return d_rows, FewTerms(rows, upstream).tensor()

    return tf.matmul(rows, weights), gradient
