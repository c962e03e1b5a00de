"""Matrix products laid out the way the CPU's routines run fastest. Shared by several kernels."""

import tensorflow as tf

_CACHE_LINE = 16  # In floats.
_CACHE_WAY = 256


def staggered(matrix: tf.Tensor) -> tf.Tensor:
    """`matrix`, with a few columns of zeros more if its rows would fight over cache sets.

    A product with a few rows reads the matrix in place, a column strip at a time. When rows lie
    a large power of two apart, that takes nearly twice as long.
    """
    if matrix.shape[-1] % _CACHE_WAY:
        return matrix
    return tf.pad(matrix, [[0, 0], [0, _CACHE_LINE]])


def times_transposed(few_rows: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """`few_rows @ matrix.T`, as `(matrix @ few_rows.T).T`: only the small ones are transposed."""
    return tf.transpose(tf.matmul(matrix, tf.transpose(few_rows)))
