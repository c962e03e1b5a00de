"""An `Embedding`, or a `Dense` layer on a bag of words, on some of its table's rows."""

from typing import Any

import tensorflow as tf

from ...mesh import Table
from .patching import Patch


def table_lookup(table: Table, rows: tf.Tensor, lookup: Any) -> Patch:
    """Makes the table's layer read `rows` by `lookup`: positions in them, or a bag over them."""
    layer = table.layer

    def call(inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if table.kind == "ids":
            return tf.cast(tf.gather(rows, tf.cast(lookup, tf.int32)), layer.compute_dtype)
        multiply: Any = (
            tf.sparse.sparse_dense_matmul if isinstance(lookup, tf.SparseTensor) else tf.matmul
        )
        outputs = tf.cast(multiply(lookup, rows), layer.compute_dtype)
        outputs = tf.ensure_shape(outputs, [None, table.dimension])
        return layer.activation(outputs + layer.bias if layer.use_bias else outputs)

    return Patch(layer, "call", call)
