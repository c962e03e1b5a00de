"""A Keras optimizer as a pure function of its state."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.tensorflow.optimizer import TFOptimizer
from keras.src.optimizers.base_optimizer import BaseOptimizer

# The TensorFlow backend overrides these to write to real variables through `tf.distribute`.
_PURE_METHODS = {
    name: getattr(BaseOptimizer, name)
    for name in vars(TFOptimizer)
    if not name.startswith("__") and callable(getattr(BaseOptimizer, name, None))
}


class PureKerasOptimizer:
    """`initialize` and `next`, by Keras' own formulas. The given optimizer is never changed."""

    def __init__(self, optimizer: keras.optimizers.Optimizer) -> None:
        self._class: Any = type(type(optimizer).__name__, (type(optimizer),), _PURE_METHODS)
        self._config = optimizer.get_config()
        self._built: dict[tuple[tf.TensorSpec, ...], Any] = {}

    def initialize(self, specs: Any) -> OrderedDict[str, Any]:
        optimizer = self._built_for(specs)
        return self._state(optimizer, [tf.identity(each) for each in optimizer.first_values])

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        optimizer = self._built_for(weights)
        values = list(state["variables"])
        if optimizer.rate_index is not None:
            values.insert(optimizer.rate_index, state["learning_rate"])
        pairs = list(zip(tf.nest.flatten(weights), tf.nest.flatten(gradients), strict=True))
        dense = [tf.zeros_like(w) if g is None else tf.convert_to_tensor(g) for w, g in pairs]
        stepped, values = optimizer.stateless_apply(values, dense, [w for w, _ in pairs])
        stepped = [w if g is None else new for (w, g), new in zip(pairs, stepped, strict=True)]
        return self._state(optimizer, values), tf.nest.pack_sequence_as(weights, stepped)

    @staticmethod
    def _state(optimizer: Any, values: list[tf.Tensor]) -> OrderedDict[str, Any]:
        """The rate stands apart, as a hyperparameter, unless it follows a Keras schedule."""
        if optimizer.rate_index is None:
            return OrderedDict(variables=values)
        return OrderedDict(learning_rate=values.pop(optimizer.rate_index), variables=values)

    def _built_for(self, weights: Any) -> Any:
        specs = tuple(tf.TensorSpec(each.shape, each.dtype) for each in tf.nest.flatten(weights))
        if specs not in self._built:
            with tf.init_scope():
                optimizer = self._class.from_config(dict(self._config))
                optimizer.build([keras.Variable("zeros", s.shape, s.dtype.name) for s in specs])
                names = [variable.name for variable in optimizer.variables]
                optimizer.rate_index = (
                    names.index("learning_rate") if "learning_rate" in names else None
                )
                vars(optimizer)["first_values"] = [v.numpy() for v in optimizer.variables]
            self._built[specs] = optimizer
        return self._built[specs]
