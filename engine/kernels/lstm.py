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

from .origins import Repeats
from .patching import Call, Patch, is_plain

# Matrix rows that lie a multiple of this many floats apart fight over the same cache sets.
_CACHE_PERIOD = 256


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
    # Spare units shift the rows apart, which halves the products' time. They stay at zero.
    spare = 0 if 4 * cell.units % _CACHE_PERIOD else 4

    def widened(weight: Any, spare_rows: int = 0) -> tf.Tensor:
        gates = _with_zeros(tf.reshape(weight, [-1, cell.units]), spare, axis=1)
        return _with_zeros(tf.reshape(gates, [-1, 4 * (cell.units + spare)]), spare_rows, axis=0)

    projected = tf.matmul(tf.gather_nd(sequences, tokens), widened(cell.kernel))
    if cell.use_bias:
        projected = tf.nn.bias_add(projected, tf.reshape(widened(cell.bias), [-1]))
    outputs = _recur(projected, widened(cell.recurrent_kernel, spare), sizes)
    if spare:
        outputs, _ = tf.split(outputs, [cell.units, spare], axis=1)
    if layer.zero_output_for_mask:
        latest = tf.where(mask, latest, 0)
    latest = tf.ensure_shape(latest, sequences.shape[:2])
    outputs = tf.concat([tf.zeros([1, cell.units]), outputs], axis=0)
    if layer.return_sequences:
        return Repeats(outputs, latest).tensor()
    return tf.gather(outputs, latest[:, -1])


def _with_zeros(matrix: Any, count: int, axis: int) -> tf.Tensor:
    """`concat` and its gradient copy whole rows; `pad` and slicing go entry by entry."""
    shape = [count if each == axis else size for each, size in enumerate(matrix.shape)]
    return tf.concat([matrix, tf.zeros(shape)], axis) if count else matrix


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
def _recur(projected: Any, kernel: Any, sizes: Any) -> Any:
    """Each token's `h`, from its `x @ kernel + bias` and the recurrent kernel."""
    units, num_steps = kernel.shape[0], tf.size(sizes)

    def new_list(width: int = units) -> tf.TensorArray:
        return tf.TensorArray(tf.float32, num_steps, infer_shape=False, element_shape=[None, width])

    inputs = new_list(4 * units).split(projected, sizes)
    state_shapes = tf.stack([sizes, tf.fill([num_steps], units)], axis=1)

    def advance(t: Any, h: Any, c: Any, outputs: Any, history: _Step) -> Any:
        shape = tf.gather(state_shapes, t)
        h, c = (_with_width(tf.slice(state, [0, 0], shape), units) for state in (h, c))
        i, f, g, o = tf.split(tf.matmul(h, kernel) + inputs.read(t), 4, axis=1)
        i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        new_c = f * c + i * g
        step = _Step(i, f, g, o, c, tf.tanh(new_c), h)
        h = o * step.tanh_c
        history = _Step(*(kept.write(t, value) for kept, value in zip(history, step, strict=True)))
        return t + 1, h, new_c, outputs.write(t, h), history

    blank = tf.zeros([sizes[0], units])
    first = (0, blank, blank, new_list(), _Step(*(new_list() for _ in _Step._fields)))
    *_, outputs, history = _loop(lambda t, *_: t < num_steps, advance, first)

    def gradient(d_outputs: Any) -> tuple[tf.Tensor, tf.Tensor, None]:
        d_steps = new_list().split(tf.convert_to_tensor(d_outputs), sizes)
        ending = sizes - tf.concat([sizes[1:], sizes[-1:]], axis=0)
        paddings = ending[:, None, None] * tf.constant([[0, 1], [0, 0]])
        transposed = tf.transpose(kernel)
        through_tanh, through_sigmoid = tf.raw_ops.TanhGrad, tf.raw_ops.SigmoidGrad

        def retreat(t: Any, dz: Any, dc: Any, d_inputs: Any) -> Any:
            step, padding = _Step(*(kept.read(t) for kept in history)), tf.gather(paddings, t)
            dh, dc = (
                _with_width(tf.pad(d, padding), units) for d in (tf.matmul(dz, transposed), dc)
            )
            dh += d_steps.read(t)
            dc += through_tanh(y=step.tanh_c, dy=dh * step.o)
            d_gates = [
                through_sigmoid(y=step.i, dy=dc * step.g),
                through_sigmoid(y=step.f, dy=dc * step.old_c),
                through_tanh(y=step.g, dy=dc * step.i),
                through_sigmoid(y=step.o, dy=dh * step.tanh_c),
            ]
            dz = tf.concat(d_gates, axis=1)
            return t - 1, dz, dc * step.f, d_inputs.write(t, dz)

        dz, dc = tf.zeros([sizes[-1], 4 * units]), tf.zeros([sizes[-1], units])
        last = (num_steps - 1, dz, dc, new_list(4 * units))
        d_projected = _loop(lambda t, *_: t >= 0, retreat, last)[-1].concat()
        # The first step's `h` is zero.
        d_kernel = tf.matmul(
            tf.transpose(history.old_h.concat()[sizes[0] :]), d_projected[sizes[0] :]
        )
        return d_projected, d_kernel, None

    return outputs.concat(), gradient


def _loop(condition: Callable[..., Any], body: Callable[..., Any], first: tuple[Any, ...]) -> Any:
    return tf.while_loop(condition, body, first, parallel_iterations=1)


def _with_width(matrix: tf.Tensor, width: int) -> tf.Tensor:
    matrix.set_shape([None, width])
    return matrix
