"""Which of a model's weights stay on the client, and keeping those out of an algorithm's update."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import keras

from ...engine import PassResult
from ...models import KerasModel, ModelWeights
from ..algorithm import Algorithm, Client, ClientOutput, Server
from ..setup import ModelFn
from ..vectors import Vector

Layer = str | int | type | Callable[[keras.layers.Layer], bool]
Layers = Layer | Sequence[Layer]


def local_weights(model_fn: ModelFn, layers: Layers) -> ModelWeights:
    """For each of the model's weights, whether it belongs to one of `layers`.

    A layer is chosen by its name, its class or its class's name, its position among the layers
    that have weights (-1 is the last), or a predicate. Layers inside other layers count too.
    """
    model = model_fn()
    if not isinstance(model, KerasModel):
        raise TypeError(f"model_fn must return the result of `from_keras_model`, found {model!r}.")
    weighted = [layer for layer in model.keras_model.layers if layer.weights]
    nested = [each for layer in weighted for each in layer._flatten_layers() if each.weights]
    chosen = set()
    for wanted in layers if isinstance(layers, list | tuple) else [layers]:
        if isinstance(wanted, int):
            found = [weighted[wanted]] if -len(weighted) <= wanted < len(weighted) else []
        else:
            found = [layer for layer in nested if _matches(layer, wanted)]
        if not found:
            known = ", ".join(f"{layer.name} ({type(layer).__name__})" for layer in nested)
            raise ValueError(f"No layer with weights matches {wanted!r}. There are: {known}.")
        chosen.update(id(weight) for layer in found for weight in layer.weights)
    variables = ModelWeights.from_model(model)
    local = ModelWeights(*([id(weight) in chosen for weight in kind] for kind in variables))
    if not chosen or all(local.trainable):
        raise ValueError(f"The local layers {layers!r} must be some of the model's, but not all.")
    return local


def _matches(layer: keras.layers.Layer, wanted: Any) -> bool:
    if isinstance(wanted, str):
        return wanted in (layer.name, type(layer).__name__)
    return isinstance(layer, wanted) if isinstance(wanted, type) else bool(wanted(layer))


def where(mask: Iterable[bool], chosen: Iterable[Any], others: Iterable[Any]) -> list[Any]:
    """Takes `chosen`'s next value where `mask` is true, and `others`' value there elsewhere."""
    remaining = iter(chosen)
    return [next(remaining) if take else other for take, other in zip(mask, others, strict=True)]


def only(mask: Iterable[bool], values: Iterable[Any]) -> list[Any]:
    return [value for take, value in zip(mask, values, strict=True) if take]


def without_local(algorithm: Algorithm, local: ModelWeights) -> Algorithm:
    """Clients send nothing of the `local` weights, which keep their first values on the server."""
    shared = [not is_local for is_local in local.trainable]

    def finish(client: Client, *results: PassResult) -> ClientOutput:
        output = algorithm.finish(client, *results)
        unmoved = only(local.non_trainable, client.weights.non_trainable)
        return output._replace(
            messages={"update": only(shared, output.messages["update"])},
            non_trainable=where(local.non_trainable, unmoved, output.non_trainable or ()),
        )

    def update(server: Server, mean: Mapping[str, Vector]) -> Server:
        gradient = where(shared, mean["update"], [None] * len(shared))
        return algorithm.update(server, {"update": gradient})

    return dataclasses.replace(algorithm, finish=finish, update=update, row_sparse=False)
