"""Pure optimizers, for clients and for the server.

    state = optimizer.initialize(specs)
    state, weights = optimizer.next(state, weights, gradients)

Below, `w` is a weight, `g` its gradient, `t` counts steps from 1, and slots start at 0.
"""

from __future__ import annotations

import abc
import contextlib
import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import keras
import tensorflow as tf

from .keras_optimizer import PureKerasOptimizer

_FRACTIONS = ("momentum", "beta_1", "beta_2", "decay")


class Optimizer(abc.ABC):
    """Two pure functions. A state is a nest of tensors.

    Attributes:
        keeps_untouched_rows: From a fresh state, entries whose gradient has always been zero do
            not move, and `initialize` also accepts tensors. Clients may then fetch only the rows
            of a table that they use.
        is_sgd: It is `build_sgdm`'s, for algorithms whose mathematics holds for no other.
    """

    keeps_untouched_rows: bool = False
    is_sgd: bool = False

    @abc.abstractmethod
    def initialize(self, specs: Any) -> Any:
        """The first state, for a nest of `tf.TensorSpec`s."""

    @abc.abstractmethod
    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        """The state and weights after one step. A gradient of None leaves its weight alone."""

    def get_hparams(self, state: Any) -> OrderedDict[str, Any]:
        return hparams_of(state)

    def set_hparams(self, state: Any, hparams: Mapping[str, Any]) -> Any:
        return with_hparams(state, hparams)


def hparams_of(state: Any) -> OrderedDict[str, Any]:
    """The hyperparameters in a state: the floating-point scalars at the top of its mapping."""
    return OrderedDict(
        (name, value)
        for name, value in (state.items() if isinstance(state, Mapping) else ())
        if not tf.nest.is_nested(value)
        and (tensor := tf.convert_to_tensor(value)).dtype.is_floating
        and tensor.shape.rank == 0
    )


def with_hparams(state: Any, hparams: Mapping[str, Any]) -> Any:
    known = hparams_of(state)
    if unknown := [name for name in hparams if name not in known]:
        raise ValueError(f"Unknown hyperparameter {unknown[0]!r}; there are {list(known)}.")
    changes = {name: tf.cast(value, tf.float32) for name, value in hparams.items()}
    return OrderedDict(state, **changes) if changes else state


@dataclasses.dataclass(frozen=True)
class _Elementwise(Optimizer):
    """`rule(hparams, w, g, *slots)` gives the new `(w, *slots)`; `slots` holds first values."""

    rule: Callable[..., tuple[tf.Tensor, ...]] = dataclasses.field(repr=False)
    hparams: Mapping[str, float]
    slots: Mapping[str, float] = dataclasses.field(default_factory=dict)
    counts_steps: bool = False
    keeps_untouched_rows: bool = True
    is_sgd: bool = False

    def __post_init__(self) -> None:
        for name, value in self.hparams.items():
            if tf.is_tensor(value) and tf.get_static_value(value) is None:
                continue
            if name in _FRACTIONS and not 0 <= value <= 1:
                raise ValueError(f"`{name}` must be in the range [0.0, 1.0], found {value}.")
            if not value >= 0:
                raise ValueError(f"`{name}` must be nonnegative, found {value}.")
        if any(not value >= 0 for value in self.slots.values()):
            raise ValueError(f"Initial values must be nonnegative, found {dict(self.slots)}.")
        if "epsilon" in self.hparams and not tf.get_static_value(self.hparams["epsilon"]):
            object.__setattr__(self, "keeps_untouched_rows", False)  # They would become 0 / 0.

    def initialize(self, specs: Any) -> OrderedDict[str, Any]:
        state: OrderedDict[str, Any] = OrderedDict(
            (name, tf.cast(value, tf.float32)) for name, value in self.hparams.items()
        )
        if self.counts_steps:
            state["step"] = tf.constant(0)
        for name, first in self.slots.items():
            state[name] = tf.nest.map_structure(lambda like, v=first: _filled(like, v), specs)
        return state

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        state = OrderedDict(state)
        if self.counts_steps:
            state["step"] = state["step"] + 1
        scalars = {name: value for name, value in state.items() if name not in self.slots}
        by_dtype: dict[tf.DType, _Scalars] = {}
        columns = (weights, gradients, *(state[name] for name in self.slots))
        stepped = []
        for w, g, *slots in zip(*map(tf.nest.flatten, columns), strict=True):
            if g is None:
                stepped.append((w, *slots))
                continue
            w = tf.convert_to_tensor(w)
            if w.dtype not in by_dtype:
                by_dtype[w.dtype] = _Scalars(scalars, w.dtype)
            stepped.append(
                self.rule(by_dtype[w.dtype], w, tf.convert_to_tensor(g, w.dtype), *slots)
            )
        for index, name in enumerate(self.slots, start=1):
            state[name] = tf.nest.pack_sequence_as(state[name], [each[index] for each in stepped])
        return state, tf.nest.pack_sequence_as(weights, [each[0] for each in stepped])


class _Scalars(SimpleNamespace):
    """A state's scalars in a weight's dtype. With betas, `learning_rate_t` is Adam's rate."""

    def __init__(self, values: Mapping[str, Any], dtype: tf.DType) -> None:
        super().__init__(**{name: tf.cast(value, dtype) for name, value in values.items()})
        if "beta_1" in values:
            correction = tf.sqrt(1 - self.beta_2**self.step) / (1 - self.beta_1**self.step)
            self.learning_rate_t = self.learning_rate * correction


def _filled(like: Any, value: float) -> tf.Tensor:
    shape = like.shape if isinstance(like, tf.TensorSpec) else tf.shape(like)
    return tf.fill(shape, tf.constant(value, like.dtype))


def build_sgdm(learning_rate: float = 0.01, momentum: float | None = None) -> Optimizer:
    """`m = momentum * m + g`; `w -= learning_rate * m`. Unlike Keras, the rate is outside `m`."""
    if not momentum:
        return _Elementwise(
            lambda h, w, g: (w - h.learning_rate * g,),
            {"learning_rate": learning_rate},
            is_sgd=True,
        )

    def rule(h: Any, w: tf.Tensor, g: tf.Tensor, m: tf.Tensor) -> tuple[tf.Tensor, ...]:
        m = h.momentum * m + g
        return w - h.learning_rate * m, m

    hparams = {"learning_rate": learning_rate, "momentum": momentum}
    return _Elementwise(rule, hparams, {"accumulator": 0.0}, is_sgd=True)


def build_adagrad(
    learning_rate: float,
    initial_preconditioner_value: float = 0.1,
    epsilon: float = 1e-7,
    *,
    epsilon_outside_root: bool = False,
) -> Optimizer:
    """`v += g²`; `w -= learning_rate * g / sqrt(v + epsilon)` (Duchi et al., 2011).

    With `epsilon_outside_root` it divides by `sqrt(v) + epsilon`, as FedAdagrad does (Reddi et
    al., 2021), whose authors start `v` at 0.
    """

    def rule(h: Any, w: tf.Tensor, g: tf.Tensor, v: tf.Tensor) -> tuple[tf.Tensor, ...]:
        v = v + tf.square(g)
        root = tf.sqrt(v) + h.epsilon if epsilon_outside_root else tf.sqrt(v + h.epsilon)
        return w - h.learning_rate * g / root, v

    hparams = {"learning_rate": learning_rate, "epsilon": epsilon}
    return _Elementwise(rule, hparams, {"preconditioner": initial_preconditioner_value})


def build_rmsprop(learning_rate: float, decay: float = 0.9, epsilon: float = 1e-7) -> Optimizer:
    """`v += (1 - decay)(g² - v)`; `w -= learning_rate * g / (sqrt(v) + epsilon)`."""

    def rule(h: Any, w: tf.Tensor, g: tf.Tensor, v: tf.Tensor) -> tuple[tf.Tensor, ...]:
        v = v + (1 - h.decay) * (tf.square(g) - v)
        return w - h.learning_rate * g / (tf.sqrt(v) + h.epsilon), v

    hparams = {"learning_rate": learning_rate, "decay": decay, "epsilon": epsilon}
    return _Elementwise(rule, hparams, {"preconditioner": 0.0})


def _adaptive_moments(
    change_in_v: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], first_v: float, **hparams: float
) -> Optimizer:
    def rule(h: Any, w: Any, g: Any, m: Any, v: Any) -> tuple[tf.Tensor, ...]:
        m = m + (1 - h.beta_1) * (g - m)
        v = v + (1 - h.beta_2) * change_in_v(tf.square(g), v)
        step = h.learning_rate_t * m / (tf.sqrt(v) + h.epsilon)
        if "weight_decay" in hparams:
            step += h.learning_rate * h.weight_decay * w
        return w - step, m, v

    slots = {"accumulator": 0.0, "preconditioner": first_v}
    return _Elementwise(rule, hparams, slots, True, "weight_decay" not in hparams)


def build_adam(
    learning_rate: float, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-7
) -> Optimizer:
    """Adam (Kingma and Ba, 2015).

    `m += (1 - beta_1)(g - m)`; `v += (1 - beta_2)(g² - v)`;
    `w -= learning_rate * sqrt(1 - beta_2^t) / (1 - beta_1^t) * m / (sqrt(v) + epsilon)`.
    """
    return _adaptive_moments(
        tf.subtract, 0.0, learning_rate=learning_rate, beta_1=beta_1, beta_2=beta_2, epsilon=epsilon
    )


def build_adamw(
    learning_rate: float,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-7,
    weight_decay: float = 0.004,
) -> Optimizer:
    """Adam, and `w -= learning_rate * weight_decay * w` (Loshchilov and Hutter, 2019)."""
    return _adaptive_moments(
        tf.subtract,
        0.0,
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
        weight_decay=weight_decay,
    )


def build_yogi(
    learning_rate: float,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-3,
    initial_preconditioner_value: float = 1e-6,
) -> Optimizer:
    """Adam, but `v += (1 - beta_2) * sign(g² - v) * g²` (Zaheer et al., 2018)."""
    return _adaptive_moments(
        lambda g2, v: tf.sign(g2 - v) * g2,
        initial_preconditioner_value,
        learning_rate=learning_rate,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=epsilon,
    )


class _Scheduled(Optimizer):
    def __init__(self, optimizer: Optimizer, schedule_fn: Callable[[tf.Tensor], Any]) -> None:
        self._optimizer = optimizer
        self._rate_at = tf.function(schedule_fn)  # So that it may use Python's `if`.
        self.keeps_untouched_rows = optimizer.keeps_untouched_rows

    def initialize(self, specs: Any) -> Any:
        return OrderedDict(round_num=tf.constant(0), optimizer=self._optimizer.initialize(specs))

    def next(self, state: Any, weights: Any, gradients: Any) -> tuple[Any, Any]:
        rate = {"learning_rate": self._rate_at(tf.convert_to_tensor(state["round_num"]))}
        inner = self._optimizer.set_hparams(state["optimizer"], rate)
        inner, weights = self._optimizer.next(inner, weights, gradients)
        return OrderedDict(round_num=state["round_num"] + 1, optimizer=inner), weights


def schedule_learning_rate(
    optimizer: Optimizer, schedule_fn: Callable[[tf.Tensor], Any]
) -> Optimizer:
    """Replaces the rate by `schedule_fn(k)`, where the int32 `k` counts steps from 0.

    On the server a step is a round. On a client it is a batch, and starts again each round.
    """
    return _Scheduled(checked(optimizer), schedule_fn)


class _FromKeras(PureKerasOptimizer, Optimizer):
    pass


def checked(optimizer: Any) -> Optimizer:
    """One of ours, from that, from a Keras optimizer, or from a function that makes either."""
    if callable(optimizer) and not isinstance(optimizer, Optimizer):
        with contextlib.suppress(TypeError):  # It needs arguments, so it is refused below.
            optimizer = optimizer()
    if isinstance(optimizer, keras.optimizers.Optimizer):
        return _FromKeras(optimizer)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            "Expected a Keras optimizer or one from `learning.optimizers`, such as "
            f"`build_sgdm(0.1)`, found {optimizer!r}."
        )
    return optimizer
