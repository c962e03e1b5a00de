"""FedJAX on ready arrays, with its `jit` back end or, given `--pmap`, a device for each core.

Its FedAvg fills a client's last batch with repeated examples, so that one shape is compiled.
"""

import math
import os
import sys
from collections.abc import Iterable
from typing import Any

import fedjax
import jax
import numpy as np
import optax
from jax import Array, lax
from jax import numpy as jnp
from workloads import POOL_SIZE, SEED, Job

from .networks import LOSSES


class Layers:
    """For `networks`. Without a key, dropout is off."""

    relu = staticmethod(jax.nn.relu)
    sigmoid = staticmethod(jax.nn.sigmoid)

    def __init__(self, weights: Iterable[Array], key: Array | None) -> None:
        self.take, self.key = iter(weights).__next__, key

    def dense(self, x: Array) -> Array:
        return x @ self.take() + self.take()

    def conv(self, x: Array, stride: int = 1, same: bool = True, bias: bool = False) -> Array:
        padding, layout = "SAME" if same else "VALID", ("NHWC", "HWIO", "NHWC")
        x = lax.conv_general_dilated(x, self.take(), [stride] * 2, padding, None, None, layout)
        return x + self.take() if bias else x

    def max_pool(self, x: Array, size: int) -> Array:
        return lax.reduce_window(x, -np.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), "SAME")

    def group_norm(self, x: Array) -> Array:
        groups = x.reshape(len(x), -1, 32, x.shape[-1] // 32)
        normal = jax.nn.standardize(groups, (1, 3), epsilon=1e-3)
        return normal.reshape(x.shape) * self.take() + self.take()

    def global_average(self, x: Array) -> Array:
        return x.mean((1, 2))

    def flatten(self, x: Array) -> Array:
        return x.reshape(len(x), -1)

    def dropout(self, x: Array, rate: float) -> Array:
        if self.key is None:
            return x
        self.key, key = jax.random.split(self.key)
        return x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate)

    def embed(self, ids: Array) -> Array:
        return self.take()[ids]

    def lstm(self, x: Array) -> Array:
        kernel, recurrent, bias = self.take(), self.take(), self.take()

        def step(state: tuple[Array, Array], projected: Array) -> tuple[Any, Array]:
            h, c = state
            i, f, g, o = jnp.split(projected + h @ recurrent, 4, axis=1)
            c = self.sigmoid(f) * c + self.sigmoid(i) * jnp.tanh(g)
            h = self.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        start = jnp.zeros((len(x), len(recurrent)))
        return lax.scan(step, (start, start), x.swapaxes(0, 1) @ kernel + bias)[1].swapaxes(0, 1)

    def hold_last(self, x: Array, ids: Array) -> Array:
        return jnp.take_along_axis(x, (ids != 0).cumsum(1)[..., None] - 1, axis=1)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def binary_cross_entropy(self, logits: Array, labels: Array) -> Array:
        return optax.sigmoid_binary_cross_entropy(logits, labels).mean()

    def squared_error(self, x: Array, y: Array) -> Array:
        return jnp.square(x - y).mean()


def main(folder: str) -> None:
    job = Job.load(folder)
    if "--pmap" in sys.argv:
        devices = min(len(os.sched_getaffinity(0)), job.clients_per_round)
        os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={devices}"
        fedjax.set_for_each_client_backend("pmap")
    decay = list(map(float, job.arrays("decay").values()))

    def loss(weights: list[Array], batch: dict[str, Array], key: Array | None) -> Array:
        penalty = sum(d * jnp.square(w).sum() for d, w in zip(decay, weights, strict=True) if d)
        return LOSSES[job.name](Layers(weights, key), batch["x"], batch["y"]) + penalty

    algorithm = fedjax.algorithms.fed_avg.federated_averaging(
        jax.grad(loss),
        fedjax.optimizers.sgd(job.workload.learning_rate),
        fedjax.optimizers.sgd(1.0),
        fedjax.ShuffleRepeatBatchHParams(job.workload.batch_size, num_epochs=1, seed=SEED),
    )
    users = [fedjax.ClientDataset(job.arrays(f"rows{place}")) for place in range(POOL_SIZE)]
    first = list(map(jnp.asarray, job.arrays("weights").values()))
    state = algorithm.init(first)

    def run_round(round_num: int) -> int:
        nonlocal state
        cohort = job.cohort(round_num)
        keys = np.asarray(jax.random.split(jax.random.PRNGKey(round_num), len(cohort)))
        clients = [(place, users[place], key) for place, key in zip(cohort, keys, strict=True)]
        state, trained = algorithm.apply(state, clients)
        jax.block_until_ready(state.params)
        return sum(len(users[place]) for place in trained)

    job.time_rounds(run_round)
    value, gradients = jax.jit(jax.value_and_grad(loss))(first, job.arrays("probe"), None)
    job.log_model(
        parameters=sum(g.size for g in gradients if np.any(g)),
        loss=value,
        gradient_norm=math.hypot(*(np.linalg.norm(np.float64(g)) for g in gradients)),
    )


if __name__ == "__main__":
    main(sys.argv[1])
