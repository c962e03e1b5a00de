"""Functions that are traced exactly once, and are cheap to call."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf


def specs_of(values: Any) -> Any:
    """The type of each tensor, array or number in a nest."""
    return tf.nest.map_structure(
        lambda value: value if isinstance(value, tf.TypeSpec) else _spec_of(value), values
    )


def _spec_of(value: Any) -> tf.TypeSpec:
    return tf.type_spec_from_value(value if tf.is_tensor(value) else tf.convert_to_tensor(value))


def zeros(specs: Any) -> Any:
    """Zeros of each type; a dimension of unknown size gets size 0."""
    return tf.nest.map_structure(
        lambda spec: tf.zeros([size or 0 for size in spec.shape], spec.dtype), specs
    )


def as_tensors(values: Any) -> Any:
    return tf.nest.map_structure(tf.convert_to_tensor, values)


def add(left: Any, right: Any) -> Any:
    return tf.nest.map_structure(tf.add, left, right)


def stack(values: Sequence[Any]) -> Any:
    return tf.nest.map_structure(lambda *each: tf.stack(each), *values)


def select(condition: tf.Tensor, chosen: Any, otherwise: Any) -> Any:
    return tf.nest.map_structure(lambda a, b: tf.where(condition, a, b), chosen, otherwise)


class Traced:
    """`function`, traced for arguments of the types `specs`.

    A `tf.function` works out the type of every argument on every call, under the interpreter
    lock. For a nest of weights that takes as long as a small client's training.
    """

    output_specs: Any

    def __init__(self, function: Callable[..., Any], *specs: Any, **options: Any) -> None:
        self.argument_specs = specs_of(specs)
        self._specs = tf.nest.flatten(self.argument_specs, expand_composites=True)

        def flat_function(*tensors: tf.Tensor) -> list[tf.Tensor]:
            arguments = tf.nest.pack_sequence_as(
                self.argument_specs, tensors, expand_composites=True
            )
            outputs = function(*arguments)
            self.output_specs = specs_of(outputs)
            return as_tensors(tf.nest.flatten(outputs, expand_composites=True))

        traceable = tf.function(flat_function, autograph=False, **options)
        self.concrete = traceable.get_concrete_function(*self._specs)

    def __call__(self, *arguments: Any) -> Any:
        values = tf.nest.flatten(arguments, expand_composites=True)
        tensors = [
            value if isinstance(value, tf.Tensor) else tf.convert_to_tensor(value, spec.dtype)
            for value, spec in zip(values, self._specs, strict=True)
        ]
        outputs = self.concrete._call_flat(tensors, self.concrete.captured_inputs)
        return tf.nest.pack_sequence_as(self.output_specs, outputs, expand_composites=True)
