"""Finds the weights of a Keras model that a batch reads by rows."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Literal

import keras
import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Table:
    """A weight of which a batch touches only some rows.

    Attributes:
        name: The layer's name.
        layer: The `Embedding` or `Dense` layer that owns it.
        weight_index: Its position in the model's `trainable_weights`.
        input_index: The position, in `tf.nest.flatten(x)`, of the input that feeds the layer.
        kind: "ids" if that input holds row numbers; "bag" if it has a column for each row.
    """

    name: str
    layer: Any = dataclasses.field(repr=False)
    weight_index: int
    input_index: int
    kind: Literal["ids", "bag"]
    vocabulary_size: int
    dimension: int
    dtype: str = "float32"


def find_tables(
    model: keras.Model, bag_inputs: Collection[int] = (), x_spec: Any = None
) -> list[Table]:
    """The tables of a built Functional or Sequential model, in the order of its weights.

    A table is listed only when the model's graph shows that untouched rows have no effect and no
    gradient. So its layer is a stock `Embedding` or `Dense`, trainable, called once, fed directly
    by a model input, with no regularizer, constraint or LoRA, and shared with no other layer. A
    subclassed model has no graph to read, and so no tables.

    Args:
        model: Any Keras model.
        bag_inputs: Positions, in `tf.nest.flatten(x)`, of the inputs that are bags of words. In
            the graph they look like any dense input. A bag must feed its `Dense` layer alone.
        x_spec: The specs of a batch's `x`, if it may differ in structure from the model's inputs.
            Keras matches a dict to its inputs by name, and passes over keys that it does not need.
    """
    if not _has_graph(model):
        return []
    inputs = _inputs_fed_by(model, x_spec)
    nodes = [node for level in _graph(model)._nodes_by_depth.values() for node in level]
    nodes = [node for node in nodes if not isinstance(_operation(node), keras.layers.InputLayer)]
    uses = [tensor for node in nodes for tensor in _arguments(node)] + list(model.outputs)
    weights = model.trainable_weights

    tables = []
    for node in nodes:
        layer, arguments = _operation(node), _arguments(node)
        kind, attribute = _KINDS.get(type(layer), (None, ""))
        if kind is None or len(arguments) != 1 or not _is_plain(layer, attribute):
            continue
        weight = getattr(layer, attribute)
        input_at, weight_at = _positions(arguments[0], inputs), _positions(weight, weights)
        # Counts a second call of the layer as well as another layer that holds its weight.
        readers = sum(bool(_positions(weight, _weights_of(_operation(other)))) for other in nodes)
        if not input_at or not weight_at or readers != 1:
            continue
        if kind == "bag" and not (
            input_at[0] in bag_inputs
            and len(arguments[0].shape) == 2
            and len(_positions(arguments[0], uses)) == 1
        ):
            continue
        rows, dimension = weight.shape
        dtype = tf.as_dtype(weight.dtype).name
        tables.append(
            Table(layer.name, layer, weight_at[0], input_at[0], kind, rows, dimension, dtype)
        )
    return sorted(tables, key=lambda table: table.weight_index)


_KINDS: dict[type, tuple[Literal["ids", "bag"], str]] = {
    keras.layers.Embedding: ("ids", "embeddings"),
    keras.layers.Dense: ("bag", "kernel"),
}


def _inputs_fed_by(model: Any, x_spec: Any) -> list[Any]:
    """The model input that each leaf of `x` feeds, with None for a leaf that feeds none."""
    declared = _declared_inputs(model)
    inputs = tf.nest.flatten(declared)
    if x_spec is None:
        return inputs
    if isinstance(x_spec, Mapping):
        named = declared if isinstance(declared, Mapping) else {one.name: one for one in inputs}
        inputs = tf.nest.flatten({key: named.get(key) for key in x_spec})
    return inputs if len(inputs) == len(tf.nest.flatten(x_spec)) else []


def _is_plain(layer: Any, weight: str) -> bool:
    extras = (f"{weight}_regularizer", f"{weight}_constraint", "lora_enabled", "quantization_mode")
    return not any(getattr(layer, extra, None) for extra in extras)


def _positions(wanted: Any, among: list[Any]) -> list[int]:
    return [index for index, item in enumerate(among) if item is wanted]


def _weights_of(operation: Any) -> list[Any]:
    return getattr(operation, "weights", [])  # `keras.ops` calls are nodes too


# Keras has no public view of a model's graph. Below are its names in Keras 3, then in Keras 2.


def _graph(model: Any) -> Any:
    return getattr(model, "_functional", None) or model


def _has_graph(model: Any) -> bool:
    """False too for a subclass with its own `call`, which may do anything around the graph."""
    stock_call = type(model).call.__module__.partition(".")[0] == "keras"
    return stock_call and bool(getattr(_graph(model), "_nodes_by_depth", None))


def _declared_inputs(model: Any) -> Any:
    graph = _graph(model)
    return graph._inputs_struct if hasattr(graph, "_inputs_struct") else graph._nested_inputs


def _operation(node: Any) -> Any:
    return node.operation if hasattr(node, "operation") else node.layer


def _arguments(node: Any) -> list[Any]:
    return node.input_tensors if hasattr(node, "operation") else node.keras_inputs
