"""The model, devices and seed that a process is built on."""

from __future__ import annotations

import dataclasses
import functools
import random
from collections.abc import Callable
from typing import Any, TypedDict

import tensorflow as tf

from ..engine import PureModel, Traced, as_tensors, derive_seed, seeded_initializers
from ..mesh import Devices, Placement, place, sum_across_hosts
from ..models import KerasModel, ModelWeights, VariableModel

ModelFn = Callable[[], VariableModel]


class SetupOptions(TypedDict, total=False):
    """Keyword arguments of every builder.

    Attributes:
        seed: Of the first weights and of every later draw. If unset, it comes from the generator
            that `keras.utils.set_random_seed` seeds.
        devices: `"auto"` or any other argument of `mesh.place`, such as a strategy.
        model_distributor: TFF's. Only None.
        metrics_aggregator: TFF's. Only None: totals are summed, then finalized.
        loop_implementation: TFF's. It has no effect on results, and none here.
    """

    seed: int | None
    devices: Devices
    model_distributor: None
    metrics_aggregator: None
    loop_implementation: Any


@dataclasses.dataclass(frozen=True)
class Setup:
    model: KerasModel
    placement: Placement
    seed: int
    first_weights: ModelWeights

    @functools.cached_property
    def pure_model(self) -> PureModel:
        return PureModel(self.model)

    @functools.cached_property
    def finalize(self) -> Traced:
        """From the metrics' totals to their values."""
        return Traced(self.pure_model.finalize, self.pure_model.no_metrics())


def set_up(
    model_fn: ModelFn,
    *,
    seed: int | None = None,
    devices: Devices = "auto",
    model_distributor: None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
) -> Setup:
    if model_distributor is not None or metrics_aggregator is not None:
        raise ValueError(
            "`model_distributor` and `metrics_aggregator` must be None. To change what clients "
            "receive or report, write a `learning.Algorithm`."
        )
    placement = place(devices)
    if seed is None:
        drawn = random.getrandbits(31) if placement.is_chief else 0
        seed = int(sum_across_hosts(placement, tf.constant(drawn)))
    if isinstance(model_fn, VariableModel) or not callable(model_fn):
        raise TypeError(f"model_fn must be a function that builds a model, found {model_fn!r}.")
    with seeded_initializers(derive_seed(seed, "weights")):
        model = model_fn()
    if not isinstance(model, KerasModel):
        raise TypeError(f"model_fn must return the result of `from_keras_model`, found {model!r}.")
    return Setup(model, placement, seed, as_tensors(ModelWeights.from_model(model)))


def to_numpy(values: Any) -> Any:
    return tf.nest.map_structure(lambda v: v.numpy() if isinstance(v, tf.Tensor) else v, values)
