"""What a kernel is: replacements for methods of a model's layers, losses or metrics."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from tensorflow.python.ops import gradients_util

from ...models import KerasModel


class Call(NamedTuple):
    """The forward pass that is about to be traced."""

    model: KerasModel
    labels: Any
    row_weights: tf.Tensor | None
    training: bool
    compiled: bool
    vectorized: bool = False
    on_cpu: bool = True
    weights: Sequence[tf.Tensor] = ()

    def layers(self, kind: type) -> list[Any]:
        """The model's layers of exactly this class, at any depth: a subclass may differ."""
        return [layer for layer in self.model.keras_model._flatten_layers() if type(layer) is kind]


class Patch(NamedTuple):
    """While tracing, `target.method` is `replacement`. Only that one object is touched."""

    target: Any
    method: str
    replacement: Callable[..., Any]


Kernel = Callable[[Call], Iterable[Patch]]


def is_plain(layer: Any) -> bool:
    """Whether a layer computes in float32, straight from its weights."""
    return layer.dtype_policy.name == "float32" and not getattr(layer, "lora_enabled", False)


def has_stock_activation(layer: Any) -> bool:
    """Keras's own activations treat all axes but the last alike, so those may be rearranged."""
    return layer.activation in vars(keras.activations).values()


def are_fixed_images(inputs: Any) -> bool:
    """Whether `inputs` is a batch of float32 images whose size is known while tracing."""
    return (
        isinstance(inputs, tf.Tensor)
        and (inputs.dtype, inputs.shape.rank) == (tf.float32, 4)
        and inputs.shape[1:].is_fully_defined()
    )


def for_plain_calls(kernel: Kernel) -> Kernel:
    """Leaves to Keras the calls that are differentiated twice, or traced into a graph of their own.

    Such a graph may be vectorized or compiled. A loop can be neither, and has no second derivative.
    """

    def guarded(call: Call, patch: Patch) -> Patch:
        stock, graph = getattr(patch.target, patch.method), tf.compat.v1.get_default_graph()

        def replacement(*arguments: Any, **options: Any) -> Any:
            tensors = [each for each in tf.nest.flatten(arguments) if isinstance(each, tf.Tensor)]
            order = gradients_util.PossibleTapeGradientTypes([*call.weights, *tensors])
            plain = order < 2 and tf.compat.v1.get_default_graph() is graph
            return (patch.replacement if plain else stock)(*arguments, **options)

        return patch._replace(replacement=replacement)

    return lambda call: (guarded(call, patch) for patch in kernel(call))


@contextlib.contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Applies the patches for a while. Of two for the same method, the first wins."""
    with contextlib.ExitStack() as undo:
        for target, method, replacement in patches:
            if method not in vars(target):
                vars(target)[method] = replacement
                undo.callback(vars(target).pop, method)
        yield
