"""A matrix product whose gradient reads the weights as they lie."""

from typing import Any

import tensorflow as tf


@tf.custom_gradient
def few_rows_times(rows: Any, weights: Any) -> Any:
    """`rows @ weights`, also for stacks of matrices.

    A transposed operand is copied entry by entry, which for the weights can take several times
    as long as the product. So only the rows and their gradients are transposed.
    """
    flip = tf.linalg.matrix_transpose

    def gradient(upstream: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return flip(tf.matmul(weights, flip(upstream))), tf.matmul(flip(rows), upstream)

    return tf.matmul(rows, weights), gradient
