"""Describes a model's tables and features to the TPU's embedding engine.

That engine keeps one table for all replicas, which suits FedSGD, centralized training and
evaluation. In FedAvg every client changes its own copy, so rounds use `tables` instead.
"""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import keras
import tensorflow as tf
from absl import logging
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration

from .embedding_tables import find_tables
from .tables import Sharding

_MAX_LOG_LINE = 4000  # log collectors cut lines off at about 15,000 characters
_MODES = {"training": "TRAINING", "inference": "INFERENCE"}
_SHARDINGS = {"div": "DIV_DEFAULT", "mod": "MOD"}
_FORMS = {"descriptors": True, "counts": False}


@dataclasses.dataclass(frozen=True)
class EmbeddingOptimizer:
    """How the embedding engine updates a table.

    Attributes:
        momentum: For "momentum".
        beta_1, beta_2, epsilon: For "adam" and "yogi".
        lazy: Whether "adam" leaves the moments of untouched rows alone: faster, and not Adam.
        use_gradient_accumulation: Whether a row met twice in a batch gets one update with the sum
            of its gradients, as a dense weight does, rather than two.
    """

    name: Literal["sgd", "momentum", "adagrad", "adam", "yogi"] = "sgd"
    learning_rate: float = 0.01
    momentum: float = 0.9
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7
    lazy: bool = False
    use_gradient_accumulation: bool = True

    def __post_init__(self) -> None:
        _choose("optimizer", self.name, _OPTIMIZERS)
        for name in ("learning_rate", "epsilon"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be positive, got {getattr(self, name)}.")
        for name in ("momentum", "beta_1", "beta_2"):
            if not 0 <= getattr(self, name) < 1:
                raise ValueError(f"{name} must be in [0, 1), got {getattr(self, name)}.")
        if self.name == "adam" and not (self.lazy or self.use_gradient_accumulation):
            raise ValueError("Adam needs use_gradient_accumulation, unless it is lazy.")

    def _parameters(self) -> dict[str, Any]:
        status = "ENABLED" if self.use_gradient_accumulation else "DISABLED"
        return {
            "learning_rate": {"constant": self.learning_rate},
            "gradient_accumulation_status": status,
            **_OPTIMIZERS[self.name](self),
        }


def _moments(optimizer: EmbeddingOptimizer) -> dict[str, float]:
    return {"beta1": optimizer.beta_1, "beta2": optimizer.beta_2, "epsilon": optimizer.epsilon}


# The proto's `online_yogi` has no first moment; `proximal_yogi` without penalties is plain Yogi.
_OPTIMIZERS: dict[str, Callable[[EmbeddingOptimizer], dict[str, Any]]] = {
    "sgd": lambda o: {"stochastic_gradient_descent": {}},
    "momentum": lambda o: {"momentum": {"momentum": o.momentum}},
    "adagrad": lambda o: {"adagrad": {}},
    "adam": lambda o: {"adam": {**_moments(o), "use_non_lazy_adam": not o.lazy}},
    "yogi": lambda o: {"proximal_yogi": _moments(o)},
}


@dataclasses.dataclass(frozen=True)
class TableConfig:
    """A table. Its own `optimizer`, if any, replaces that of the whole configuration."""

    name: str
    vocabulary_size: int
    dimension: int
    optimizer: EmbeddingOptimizer | None = None

    def __post_init__(self) -> None:
        _check_positive(vocabulary_size=self.vocabulary_size, dimension=self.dimension)


@dataclasses.dataclass(frozen=True)
class FeatureConfig:
    """An input that reads a table.

    Attributes:
        shape: The vectors that one example yields: (20,) for a sequence of 20 ids, and () for one
            id or for a bag, whose rows are summed.
    """

    name: str
    table: TableConfig
    shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not all(size and size > 0 for size in self.shape):
            raise ValueError(
                f"The embedding engine needs fixed sizes, and an example of feature {self.name!r} "
                f"has shape {self.shape}. Pad its sequences to one length."
            )


def find_features(
    model: keras.Model, x_spec: Any, bag_inputs: Collection[int] = ()
) -> list[FeatureConfig]:
    """A feature for each table that `find_tables` lists.

    Args:
        model: Any Keras model.
        x_spec: The specs of a batch's `x`, batch axis included.
        bag_inputs: Positions of dense inputs that are bags of words. Sparse ones always are.
    """
    specs = tf.nest.flatten(x_spec)
    sparse = [at for at, spec in enumerate(specs) if isinstance(spec, tf.SparseTensorSpec)]
    return [
        FeatureConfig(
            table.name,
            TableConfig(table.name, table.vocabulary_size, table.dimension),
            tuple(specs[table.input_index].shape[1:]) if table.kind == "ids" else (),
        )
        for table in find_tables(model, {*bag_inputs, *sparse}, x_spec)
    ]


def create_tpu_embedding_configuration(
    features: Sequence[FeatureConfig],
    optimizer: EmbeddingOptimizer | None = None,
    *,
    batch_size_per_core: int,
    num_hosts: int,
    num_cores: int,
    mode: Literal["training", "inference"] = "training",
    sharding: Sharding = "div",
    pipeline_execution_with_tensor_core: bool = False,
    form: Literal["descriptors", "counts"] = "descriptors",
) -> TPUEmbeddingConfiguration:
    """The proto that initialises the embedding engine, with tables in the order of first use.

    Args:
        features: From `find_features`, or made by hand. Several may read one table.
        optimizer: For tables without their own; SGD by default.
        batch_size_per_core: Examples in one core's batch.
        num_hosts: The slice's hosts. A table is padded to at least a row for each.
        num_cores: The slice's cores, over all hosts.
        mode: Whether the tables are trained.
        sharding: How rows are spread over hosts; see `RowSharding`.
        pipeline_execution_with_tensor_core: Overlaps lookups with the previous step, which is
            faster and reads rows one update stale.
        form: "descriptors" writes a `feature_descriptor` for each feature, as TensorFlow does.
            "counts" writes the older `num_features` and `batch_size_per_tensor_core` instead.
    """
    _check_positive(
        batch_size_per_core=batch_size_per_core, num_hosts=num_hosts, num_cores=num_cores
    )
    if num_cores % num_hosts:
        raise ValueError(f"{num_cores} cores cannot be shared evenly by {num_hosts} hosts.")
    if not features:
        raise ValueError("An embedding configuration needs at least one feature.")
    with_descriptors = _choose("form", form, _FORMS)
    config = TPUEmbeddingConfiguration(
        mode=_choose("mode", mode, _MODES),
        num_hosts=num_hosts,
        num_tensor_cores=num_cores,
        sharding_strategy=_choose("sharding", sharding, _SHARDINGS),
        pipeline_execution_with_tensor_core=pipeline_execution_with_tensor_core,
        batch_size_per_tensor_core=0 if with_descriptors else batch_size_per_core,
    )
    known: dict[str, tuple[int, TableConfig]] = {}
    for feature in features:
        table = feature.table
        table_id, first = known.setdefault(table.name, (len(known), table))
        if first != table:
            raise ValueError(f"Two different tables are named {table.name!r}.")
        if table_id == len(config.table_descriptor):
            rule = table.optimizer or optimizer or EmbeddingOptimizer()
            config.table_descriptor.add(
                name=table.name,
                vocabulary_size=max(table.vocabulary_size, num_hosts),
                dimension=table.dimension,
                optimization_parameters=rule._parameters(),
            )
        if with_descriptors:
            shape = [batch_size_per_core, *feature.shape]
            config.feature_descriptor.add(name=feature.name, table_id=table_id, input_shape=shape)
        else:
            config.table_descriptor[table_id].num_features += math.prod(feature.shape)
    return config


def log_tpu_embedding_configuration(config: TPUEmbeddingConfiguration) -> None:
    """Logs the whole proto at level INFO, in records too short to be cut off."""
    logging.info("TPUEmbeddingConfiguration:")
    for line in str(config).splitlines():
        for start in range(0, len(line), _MAX_LOG_LINE):
            logging.info("%s", line[start : start + _MAX_LOG_LINE])


def _choose(what: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise ValueError(f"Unknown {what} {name!r}: use one of {', '.join(choices)}.")
    return choices[name]


def _check_positive(**values: int) -> None:
    for name, value in values.items():
        if value < 1:
            raise ValueError(f"{name} must be positive, got {value}.")
