"""Functions that are traced exactly once, and are cheap to call."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf


def specs_of(values: Any) -> Any:
    """The type of each tensor, array or number in a nest."""

    def spec_of(value: Any) -> tf.TypeSpec:
        if isinstance(value, tf.TypeSpec):
            return value
        is_tensor = tf.is_tensor(value)
        return tf.type_spec_from_value(value if is_tensor else tf.convert_to_tensor(value))

    return tf.nest.map_structure(spec_of, values)


def as_specified(specs: Any, values: Any) -> Any:
    """`values`, with each NumPy array as a tensor of its spec's dtype."""

    def convert(spec: Any, value: Any) -> Any:
        return _tensor(value, spec.dtype) if isinstance(value, np.ndarray) else value

    return tf.nest.map_structure(convert, specs, values, check_types=False)


class Traced:
    """`function`, traced for arguments of the types `specs`.

    A `tf.function` works out the type of every argument and result on every call, under the
    interpreter lock. For a nest of weights that takes as long as a small client's training.
    """

    output_specs: Any

    def __init__(self, function: Callable[..., Any], *specs: Any, **options: Any) -> None:
        self.argument_specs = specs_of(specs)
        flat_specs = tf.nest.flatten(self.argument_specs, expand_composites=True)
        self._options = options
        self._dtypes = [spec.dtype for spec in flat_specs]

        def flat_function(*tensors: tf.Tensor) -> list[tf.Tensor]:
            outputs = function(*_packer(self.argument_specs)(iter(tensors)))
            self.output_specs = specs_of(outputs)
            return list(map(tf.convert_to_tensor, tf.nest.flatten(outputs, expand_composites=True)))

        self.concrete = self._trace(flat_function, flat_specs)
        self._pack = _packer(self.output_specs)

    def __call__(self, *arguments: Any) -> Any:
        values = tf.nest.flatten(arguments, expand_composites=True)
        tensors = [_tensor(*pair) for pair in zip(values, self._dtypes, strict=True)]
        return self._pack(iter(self._run(tensors)))

    def _trace(self, flat_function: Callable[..., Any], flat_specs: Sequence[Any]) -> Any:
        traceable = tf.function(flat_function, autograph=False, **self._options)
        return traceable.get_concrete_function(*flat_specs)

    def _run(self, tensors: list[tf.Tensor]) -> Sequence[tf.Tensor]:
        return self.concrete._call_flat(tensors, self.concrete.captured_inputs)


def _tensor(value: Any, dtype: tf.DType) -> tf.Tensor:
    if isinstance(value, tf.Tensor):
        return value
    return (tf.constant if isinstance(value, np.ndarray) else tf.convert_to_tensor)(value, dtype)


def _packer(specs: Any) -> Callable[[Iterator[tf.Tensor]], Any]:
    """`tf.nest.pack_sequence_as` for one structure, which is inspected only here."""
    if isinstance(specs, tf.TensorSpec):
        return next
    kind = type(specs)
    if kind in (dict, OrderedDict):
        by_key = [(key, _packer(specs[key])) for key in sorted(specs)]
        return lambda flat: specs | {key: pack(flat) for key, pack in by_key}
    if kind in (list, tuple) or hasattr(specs, "_make"):
        parts, make = list(map(_packer, specs)), getattr(specs, "_make", kind)
        return lambda flat: make([pack(flat) for pack in parts])
    count = len(tf.nest.flatten(specs, expand_composites=True))
    return lambda flat: tf.nest.pack_sequence_as(
        specs, [next(flat) for _ in range(count)], expand_composites=True
    )
