"""The time loop of recurrent layers, in a form that XLA compiles and `vectorized_map` batches.

Keras' own loop calls cuDNN on a GPU, which XLA cannot compile, and the gradient that TensorFlow
derives for a loop cannot be vectorized. Here the backward pass is a second plain loop, which
runs each step's cell again and differentiates that step alone.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from .patching import Call, Patch

_Tensors = list[tf.Tensor]
_Step = Callable[[Sequence[tf.Tensor], tf.Tensor, tf.Tensor, Sequence[tf.Tensor]], _Tensors]


def compiled_rnn(call: Call) -> Iterator[Patch]:
    for kind in (keras.layers.LSTM, keras.layers.GRU, keras.layers.SimpleRNN):
        for layer in call.layers(kind) if call.compiled else ():
            yield Patch(layer, "inner_loop", functools.partial(_inner_loop, layer))


def _inner_loop(
    layer: Any, sequences: tf.Tensor, initial_state: Any, mask: Any, training: bool = False
) -> tuple[tf.Tensor, tf.Tensor, _Tensors]:
    cell, mask = layer.cell, tf.nest.flatten(mask)[0]
    inputs = tf.transpose(sequences, [1, 0, 2])
    real = (
        tf.ones(tf.shape(inputs)[:2]) if mask is None else tf.transpose(tf.cast(mask, tf.float32))
    )
    if layer.go_backwards:
        inputs, real = inputs[::-1], real[::-1]

    def step(weights: Any, x: tf.Tensor, is_real: tf.Tensor, carried: Any) -> _Tensors:
        """What is carried is the last output, then the cell's states."""
        with keras.StatelessScope(list(zip(cell.weights, weights, strict=True)), False, False):
            output, states = cell.call(x, list(carried[1:]), training=training)
        held = tf.zeros_like(output) if layer.zero_output_for_mask else carried[0]
        pairs = zip([output, *tf.nest.flatten(states)], [held, *carried[1:]], strict=True)
        return [tf.where(is_real[:, None] > 0, new, old) for new, old in pairs]

    states = tf.nest.flatten(initial_state)
    weights = [tf.convert_to_tensor(weight.value) for weight in cell.weights]
    outputs, *states = _scan(step, weights, inputs, real, [tf.zeros_like(states[0]), *states])
    return outputs[-1], tf.transpose(outputs, [1, 0, 2]), [each[-1] for each in states]


def _scan(step: _Step, weights: _Tensors, inputs: Any, real: Any, first: _Tensors) -> _Tensors:
    """What is carried after every step, stacked along time."""

    @tf.custom_gradient
    def scan(weights: _Tensors, inputs: tf.Tensor, first: _Tensors) -> Any:
        def forward(carried: _Tensors, x: tf.Tensor, is_real: tf.Tensor) -> Any:
            carried = step(weights, x, is_real, carried)
            return carried, carried

        _, after = _loop(forward, first, [inputs, real], first)

        def gradient(*d_after: tf.Tensor) -> Any:
            def backward(sums: Any, x: tf.Tensor, is_real: tf.Tensor, *rest: tf.Tensor) -> Any:
                carried, d_now = list(rest[: len(first)]), rest[len(first) :]
                own = [tf.identity(weight) for weight in weights]
                with tf.GradientTape(watch_accessed_variables=False) as tape:
                    tape.watch([own, x, carried])
                    results = step(own, x, is_real, carried)
                gradients: Any = tape.gradient(
                    results,
                    (own, x, carried),
                    list(map(tf.add, sums[1], d_now)),
                    tf.UnconnectedGradients.ZERO,
                )
                d_weights, d_x, d_carried = gradients
                return (list(map(tf.add, sums[0], d_weights)), d_carried), [d_x]

            before = [tf.concat([a[None], b[:-1]], 0) for a, b in zip(first, after, strict=True)]
            reversed_in_time = [tf.reverse(t, [0]) for t in (inputs, real, *before, *d_after)]
            nothing = tf.nest.map_structure(tf.zeros_like, (weights, first))
            (d_weights, d_first), (d_inputs,) = _loop(
                backward, nothing, reversed_in_time, [inputs[0]]
            )
            return [*d_weights, tf.reverse(d_inputs, [0]), *d_first]

        return after, gradient

    return scan(weights, inputs, first)


def _loop(body: Callable[..., Any], state: Any, sequences: _Tensors, like: _Tensors) -> Any:
    """`body(state, *slices)` gives the next state and outputs like `like`, which are stacked."""
    length = sequences[0].shape[0]

    def step(time: tf.Tensor, state: Any, stacked: _Tensors) -> Any:
        state, outputs = body(state, *(tf.gather(each, time) for each in sequences))
        pairs = zip(stacked, outputs, strict=True)
        return time + 1, state, [tf.tensor_scatter_nd_update(a, [[time]], [b]) for a, b in pairs]

    # Not `TensorArray`s: vectorized, those become lists of lists, which XLA does not have.
    stacked = [tf.zeros([length, *each.shape], each.dtype) for each in like]
    return tf.while_loop(lambda time, *_: time < length, step, (0, state, stacked))[1:]
