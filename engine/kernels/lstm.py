"""An LSTM that works on unmasked tokens only, with nothing but the recurrence in its loops.

A masked step changes no state, so each row's tokens are closed up, the rows sorted by length, and
step `t` runs on those that have a `t`-th token. The input's projection and each weight's gradient
are one product over all tokens.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from .patching import Call, Patch, is_plain
from .products import staggered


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
    projected = tf.matmul(tf.gather_nd(sequences, tokens), cell.kernel)
    if cell.use_bias:
        projected = tf.nn.bias_add(projected, cell.bias)
    outputs = _recur(projected, tf.convert_to_tensor(cell.recurrent_kernel), sizes)
    if layer.zero_output_for_mask:
        latest = tf.where(mask, latest, 0)
    latest = tf.ensure_shape(latest, sequences.shape[:2])
    return tf.gather(
        tf.pad(outputs, [[1, 0], [0, 0]]), latest if layer.return_sequences else latest[:, -1]
    )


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


class _Step(NamedTuple):
    """What the backward pass needs of a step: Keras's four gates, and the state around them."""

    i: Any
    f: Any
    g: Any
    o: Any
    old_c: Any
    tanh_c: Any
    old_h: Any


@tf.custom_gradient
def _recur(projected: Any, kernel: Any, sizes: Any) -> tuple[tf.Tensor, Callable[..., Any]]:
    """Each token's `h`, from its `x @ kernel + bias` and the recurrent kernel."""
    units = kernel.shape[0]
    starts, num_steps = tf.cumsum(sizes, exclusive=True), tf.size(sizes)
    wide_kernel = staggered(kernel)

    def rows_of(tokens: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
        return tf.slice(tokens, [starts[t], 0], [sizes[t], tokens.shape[1]])

    def advance(t: Any, h: Any, c: Any, outputs: Any, history: _Step) -> Any:
        h, c = h[: sizes[t]], _with_rows(c[: sizes[t]], sizes[t])
        # The first step has no `h` yet, and so no product.
        z = _with_rows(tf.matmul(h, wide_kernel)[:, : 4 * units], sizes[t]) + rows_of(projected, t)
        i, f, g, o = tf.split(z, 4, axis=1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        new_c = f * c + i * g
        step = _Step(i, f, g, o, c, tf.tanh(new_c), h)
        h = o * step.tanh_c
        history = _Step(*(kept.write(t, value) for kept, value in zip(history, step, strict=True)))
        return t + 1, h, new_c, outputs.write(t, h), history

    lists = [_list(num_steps, units) for _ in _Step._fields]
    *_, outputs, history = _loop(
        lambda t, *_: t < num_steps,
        advance,
        (0, _no_rows(units), _no_rows(units), _list(num_steps, units), _Step(*lists)),
    )

    def gradient(d_outputs: Any) -> tuple[tf.Tensor, tf.Tensor, None]:
        d_outputs = tf.ensure_shape(d_outputs, [None, units])
        transposed = staggered(tf.transpose(kernel))
        through_tanh, through_sigmoid = tf.raw_ops.TanhGrad, tf.raw_ops.SigmoidGrad

        def retreat(t: Any, dz: Any, dc: Any, d_projected: Any) -> Any:
            step = _Step(*(kept.read(t) for kept in history))
            dh = _with_rows(tf.matmul(dz, transposed)[:, :units], sizes[t]) + rows_of(d_outputs, t)
            dc = _with_rows(dc, sizes[t]) + through_tanh(y=step.tanh_c, dy=dh * step.o)
            d_gates = [
                through_sigmoid(y=step.i, dy=dc * step.g),
                through_sigmoid(y=step.f, dy=dc * step.old_c),
                through_tanh(y=step.g, dy=dc * step.i),
                through_sigmoid(y=step.o, dy=dh * step.tanh_c),
            ]
            dz = tf.concat(d_gates, axis=1)
            return t - 1, dz, dc * step.f, d_projected.write(t, dz)

        last = (num_steps - 1, _no_rows(4 * units), _no_rows(units), _list(num_steps, 4 * units))
        d_projected = _loop(lambda t, *_: t >= 0, retreat, last)[-1].concat()
        d_kernel = tf.matmul(history.old_h.concat(), d_projected[sizes[0] :], transpose_a=True)
        return d_projected, d_kernel, None

    return outputs.concat(), gradient


def _loop(condition: Callable[..., Any], body: Callable[..., Any], first: tuple[Any, ...]) -> Any:
    return tf.while_loop(condition, body, first, parallel_iterations=1)


def _list(size: tf.Tensor, width: int) -> tf.TensorArray:
    return tf.TensorArray(tf.float32, size, infer_shape=False, element_shape=[None, width])


def _no_rows(width: int) -> tf.Tensor:
    """An empty matrix whose type admits any number of rows."""
    return tf.raw_ops.PlaceholderWithDefault(input=tf.zeros([0, width]), shape=[None, width])


def _with_rows(matrix: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """`matrix`, filled up with rows of zeros."""
    padded = tf.pad(matrix, (count - tf.shape(matrix)[0]) * tf.constant([[0, 1], [0, 0]]))
    padded.set_shape([None, matrix.shape[1]])
    return padded
