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
        multiply: Any = _bags_times if isinstance(lookup, tf.SparseTensor) else tf.matmul
        outputs = tf.cast(multiply(lookup, rows), layer.compute_dtype)
        outputs = tf.ensure_shape(outputs, [None, table.dimension])
        return layer.activation(outputs + layer.bias if layer.use_bias else outputs)

    return Patch(layer, "call", call)


def _bags_times(bags: Any, rows: tf.Tensor) -> tf.Tensor:
    """`bags @ rows`. Compressed sparse rows are eight times as fast as `sparse_dense_matmul`."""
    if rows.dtype not in (tf.float32, tf.float64):
        return tf.sparse.sparse_dense_matmul(bags, rows)
    bags = tf.sparse.reorder(bags)
    matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=bags.indices, values=tf.cast(bags.values, rows.dtype), dense_shape=bags.dense_shape
    )

    @tf.custom_gradient
    def product(rows: Any) -> Any:
        def gradient(upstream: Any) -> tf.Tensor:
            transposed = tf.raw_ops.SparseMatrixTranspose(input=matrix, type=rows.dtype)
            return tf.raw_ops.SparseMatrixMatMul(a=transposed, b=upstream)

        return tf.raw_ops.SparseMatrixMatMul(a=matrix, b=rows), gradient

    return product(rows)
