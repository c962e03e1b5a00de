"""Nested, readable descriptions of layers and of the dicts and lists that hold them.

Nothing is patched: call `layer_repr(model)`, or write `__repr__ = layer_repr` in a class of your
own. Such a class may define three hooks:

- `repr_extra()`: text about the object itself, such as its settings;
- `repr_ignore()`: the names of children to leave out;
- `repr_add()`: more children, as (name, child) pairs.
"""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from .embedding_config import FeatureConfig

_FEATURES = (FeatureConfig, tf.tpu.experimental.embedding.FeatureConfig)
_LAYERS = (keras.layers.Layer, tf.Module)
# Keras' and TensorFlow's own lists of children, which repeat the named attributes.
_BOOKKEEPING = ("_layers", "_self_", "_metrics", "_compile_", "_loss_tracker")
# The settings that tell stock layers of a kind apart, in the order shown.
_SETTINGS = (
    "input_dim", "output_dim", "mask_zero", "units", "filters", "kernel_size", "pool_size",
    "strides", "padding", "activation", "return_sequences", "rate", "groups", "target_shape",
    "num_heads", "key_dim",
)  # fmt: skip
_UNREMARKABLE = (None, False, "linear", "valid", (1,), (1, 1), (1, 1, 1))


@reprlib.recursive_repr()
def layer_repr(layer: Any) -> str:
    """A layer, model or any other object, with the layers inside it. Also takes a dict or list."""
    if isinstance(layer, Mapping):
        return dict_wrapper_repr(layer)
    if isinstance(layer, list | tuple):
        return list_wrapper_repr(layer)
    ignored = _hook(layer, "repr_ignore") or ()
    children = [(name, child) for name, child in _children(layer) if name not in ignored]
    children += _hook(layer, "repr_add") or ()
    return _layer_block(layer, [(name, child) for name, child in children if child is not None])


def layer_repr_no_children(layer: Any) -> str:
    """A layer's name and its own settings."""
    return _layer_block(layer, [])


@reprlib.recursive_repr()
def dict_wrapper_repr(items: Mapping[Any, Any]) -> str:
    """A dict, an entry to a line. An embedding feature is shown as its table."""
    return _block("Dict", _child_lines(items.items()))


@reprlib.recursive_repr()
def list_wrapper_repr(items: Iterable[Any]) -> str:
    """A list, an item to a line."""
    return _block("List", _child_lines(enumerate(items)))


def _layer_block(layer: Any, children: list[tuple[str, Any]]) -> str:
    name = _hook(layer, "_get_name") or type(layer).__name__
    extra = (_hook(layer, "repr_extra") or _settings(layer)).splitlines()
    if len(extra) == 1 and not children:
        return f"{name}({extra[0]})"
    return _block(name, extra + _child_lines(children))


def _block(name: str, lines: list[str]) -> str:
    body = "".join(f"\n{line}" for line in lines).replace("\n", "\n  ")
    return f"{name}({body}\n)" if lines else f"{name}()"


def _child_lines(children: Iterable[tuple[Any, Any]]) -> list[str]:
    return [f"({name}): {_child_repr(child)}" for name, child in children]


def _child_repr(child: Any) -> str:
    if isinstance(child, _FEATURES):
        return repr(child.table)
    has_own_repr = _package(type(child).__repr__) not in ("keras", "")
    if isinstance(child, Mapping | list) or (_holds_layers(child) and not has_own_repr):
        return layer_repr(child)
    return repr(child)


def _children(layer: Any) -> list[tuple[str, Any]]:
    if isinstance(layer, keras.Model) and hasattr(layer, "_nodes_by_depth"):
        return _named(layer.layers)  # a Functional model, whose layers are not attributes
    if isinstance(layer, keras.Sequential):
        return _named(layer.layers)
    if _settings(layer):
        return []  # an LSTM's cell, say, would only repeat them
    return [
        (name, value)
        for name, value in getattr(layer, "__dict__", {}).items()
        if not name.startswith(_BOOKKEEPING) and _holds_layers(value)
    ]


def _named(layers: list[Any]) -> list[tuple[str, Any]]:
    return [(one.name, one) for one in layers if not isinstance(one, keras.layers.InputLayer)]


def _holds_layers(value: Any) -> bool:
    return any(isinstance(leaf, _LAYERS + _FEATURES) for leaf in _leaves(value, set()))


def _leaves(value: Any, seen: set[int]) -> Iterable[Any]:
    """Unlike `tf.nest.flatten`, takes any dict keys and a container that holds itself."""
    if not isinstance(value, Mapping | list | tuple):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item, seen)


def _settings(layer: Any) -> str:
    if _package(type(layer)) != "keras" or not isinstance(layer, keras.layers.Layer):
        return ""
    config = {} if isinstance(layer, keras.Model) else layer.get_config()
    shown = {name: config[name] for name in _SETTINGS if name in config}
    if "filters" in shown and shown.get("groups") == 1:
        del shown["groups"]
    if isinstance(shown.get("activation"), dict):  # a custom one, serialized
        shown["activation"] = getattr(layer.activation, "__name__", type(layer.activation).__name__)
    return ", ".join(f"{k}={v!r}" for k, v in shown.items() if v not in _UNREMARKABLE)


def _hook(layer: Any, name: str) -> Any:
    hook = getattr(layer, name, None)
    return hook() if hook else None


def _package(definition: Any) -> str:
    """The top-level package that defines a class or function; empty for Python's own."""
    return getattr(definition, "__module__", "").partition(".")[0]
