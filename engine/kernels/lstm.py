"""An LSTM that works on unmasked tokens only, with nothing but the recurrence in its loops.

A masked step changes no state, so each row's tokens are closed up, the rows sorted by length, and
step `t` runs on those that have a `t`-th token. The input's projection and each weight's gradient
are one product over all tokens.
"""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .. import loops
from . import lstm_loops
from .origins import Repeats
from .patching import Call, Patch, is_plain

# Matrix rows that lie a multiple of this many floats apart fight over the same cache sets.
_CACHE_PERIOD, _SPARE = 256, 16


def packed_lstm(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.LSTM):
        cell = layer.cell
        if (
            is_plain(layer)
            and cell.activation is keras.activations.tanh
            and cell.recurrent_activation is keras.activations.sigmoid
            and not (layer.go_backwards or layer.stateful or layer.return_state)
        ):
            yield Patch(layer, "call", functools.partial(_lstm, layer))


def _lstm(
    layer: Any, sequences: Any, initial_state: Any = None, mask: Any = None, training: Any = False
) -> tf.Tensor:
    cell = layer.cell
    if (
        initial_state is not None
        or (mask is not None and not (tf.is_tensor(mask) and mask.shape.rank == 2))
        or (training and (cell.dropout or cell.recurrent_dropout))
    ):
        return type(layer).call(layer, sequences, initial_state, mask, training)
    mask = tf.ones(tf.shape(sequences)[:2], tf.bool) if mask is None else tf.cast(mask, tf.bool)
    tokens, sizes, latest = _pack(mask)
    projected = tf.matmul(tf.gather_nd(sequences, tokens), _widened(cell.kernel))
    bias = cell.bias if cell.use_bias else tf.zeros([4 * cell.units])
    outputs = _recur(projected, _widened(cell.recurrent_kernel), _widened(bias), sizes)
    if layer.zero_output_for_mask:
        latest = tf.where(mask, latest, 0)
    latest = tf.ensure_shape(latest, sequences.shape[:2])
    if layer.return_sequences:
        return Repeats(outputs, latest).tensor()
    return tf.gather(outputs, latest[:, -1])


def _widened(weight: Any) -> tf.Tensor:
    """Spare columns shift the rows apart, which halves the products' time. They stay at zero."""
    *others, width = weight.shape
    if width % _CACHE_PERIOD:
        return tf.convert_to_tensor(weight)
    return tf.concat([weight, tf.zeros([*others, _SPARE])], -1)


def _pack(mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Puts the unmasked tokens in order: by step, and within a step the longest row first.

    Returns:
        Each token's (row, column). The number of tokens in each step. For each (row, column),
        the number (from 1) of the row's latest token so far, or 0.
    """
    counted = tf.cast(mask, tf.int32)
    seen, lengths = tf.cumsum(counted, axis=1), tf.reduce_sum(counted, axis=1)
    ranks = tf.math.invert_permutation(tf.math.top_k(lengths, tf.size(lengths)).indices)
    steps = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
    sizes = tf.reduce_sum(tf.cast(lengths > steps[:, None], tf.int32), axis=1)
    starts = tf.pad(tf.cumsum(sizes, exclusive=True), [[1, 0]])
    latest = tf.where(seen > 0, tf.gather(starts, seen) + ranks[:, None] + 1, 0)
    places = tf.where(mask)
    order = tf.math.invert_permutation(tf.gather_nd(latest, places) - 1)
    return tf.gather(places, order), sizes, latest


@tf.custom_gradient
def _recur(projected: Any, kernel: Any, bias: Any, sizes: Any) -> Any:
    """Zeros, then each token's `h`, from its `x @ kernel` and the recurrent kernel."""
    count, units = tf.shape(projected)[0], kernel.shape[0]
    state_shape, gates_shape = [count + 1, units], [count, kernel.shape[1]]
    h, c, gates = loops.run(
        lstm_loops.forward, [projected, kernel, bias, sizes], state_shape, state_shape, gates_shape
    )

    def gradient(d_outputs: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, None]:
        inputs = [tf.reshape(d_outputs, state_shape), kernel, sizes, c, gates]
        (d_gates,) = loops.run(lstm_loops.backward, inputs, gates_shape)
        # The first step's old `h` is zero. A later token's lies a step's size before it.
        later = tf.range(sizes[0], count)
        old_h = tf.gather(h, later + 1 - tf.repeat(sizes[:-1], sizes[1:]))
        d_kernel = tf.matmul(tf.transpose(old_h), d_gates[sizes[0] :])
        return d_gates, d_kernel, tf.raw_ops.BiasAddGrad(out_backprop=d_gates), None

    return h, gradient
