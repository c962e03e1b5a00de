"""Writes a job's data once for all contestants: `python export.py FOLDER`.

- `records*.npz` and `vocabulary.json`: the raw pool, for fedsuite and TFF.
- `rows*.npz`, `weights.npz`, `decay.npz` and `probe.npz`: ready tensors, the first weights, their
  L2 factors and one batch, for the peers that have no such tasks.
- `facts.json`: what the contestants' results are checked against.
"""

import json
import math
import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from workloads import POOL_SIZE, SEED, Job, Workload

import fedsuite as fs


def synthetic_pool(workload: Workload) -> Any:
    return getattr(fs.datasets, workload.dataset).synthetic(
        POOL_SIZE, seed=SEED, mean_examples=workload.mean_records, **workload.options
    )


def flops_per_row(model: keras.Model, length: int) -> int:
    """Nominal FLOPs of the dense model's products: forward, and the two that go backward."""
    total = 0
    for layer in model.layers:
        for weight in layer.weights:
            if weight.name.endswith("kernel"):
                places = math.prod(size or length for size in layer.output.shape[1:-1])
                products = 2 if weight is model.weights[0] else 3  # The data needs no gradient.
                total += 2 * products * places * math.prod(weight.shape)
    return total


def model_facts(model: Any, batch: tuple[np.ndarray, np.ndarray]) -> dict[str, float]:
    """The loss (L2 included, dropout off) and its gradient's norm tell two models apart."""
    weights = model.keras_model.trainable_weights
    with tf.GradientTape() as tape:
        loss = model.forward_pass(tuple(map(tf.constant, batch)), training=False).loss
    gradients = map(tf.convert_to_tensor, tape.gradient(loss, weights))
    return {
        "parameters": model.keras_model.count_params(),
        "loss": float(loss),
        "gradient_norm": math.hypot(*(np.linalg.norm(np.float64(g)) for g in gradients)),
    }


def compile_loops(job: Job, smallest_client: int) -> None:
    """Trains one client, so that start-up times are those of daily use, in any order of runs."""
    spec = fs.baselines.ClientSpec(1, job.workload.batch_size)
    task = job.task(fs.tasks, spec, fs.datasets.TestClientData)
    process = fs.learning.build_weighted_fed_avg(task.model_fn, fs.learning.optimizers.build_sgdm())
    records = task.datasets.train_data.create_tf_dataset_for_client(str(smallest_client))
    process.next(process.initialize(), [task.datasets.train_preprocess_fn(records)])


def export(job: Job) -> None:
    workload, data = job.workload, synthetic_pool(job.workload)
    words, tags = list(data.words), list(data.tags)
    (job.folder / "vocabulary.json").write_text(json.dumps([words, tags]))
    in_one_batch = fs.baselines.ClientSpec(1, 100_000, shuffle_buffer_size=1)
    task = workload.build(fs.tasks, in_one_batch, data.train, words, tags)
    sizes = []
    for place, client_id in enumerate(data.train.client_ids):
        records = data.train.create_tf_dataset_for_client(client_id)
        columns = {k: v.astype("S") if v.dtype == object else v for k, v in records.read().items()}
        np.savez(job.folder / f"records{place}", **columns)
        ((x, y),) = task.datasets.train_preprocess_fn(records).as_numpy_iterator()
        np.savez(job.folder / f"rows{place}", x=x, y=y)
        sizes.append(len(x))

    keras.utils.set_random_seed(SEED)
    model = task.model_fn()
    weights = {f"{k}/{w.name}": w for k, w in enumerate(model.keras_model.trainable_weights)}
    np.savez(job.folder / "weights", **{name: w.numpy() for name, w in weights.items()})
    decay = {name: getattr(w.regularizer, "l2", 0.0) for name, w in weights.items()}
    np.savez(job.folder / "decay", **decay)
    x, y = (rows[: workload.batch_size] for rows in job.arrays("rows0").values())
    np.savez(job.folder / "probe", x=x, y=y)
    facts = {
        "data": data.fingerprint,
        "client_sizes": sizes,
        "clients_per_round": job.clients_per_round,
        "flops_per_example": flops_per_row(model.keras_model, x.shape[1]),
        "model": model_facts(model, (x, y)),
    }
    (job.folder / "facts.json").write_text(json.dumps(facts))
    compile_loops(job, int(np.argmin(sizes)))


if __name__ == "__main__":
    export(Job.load(sys.argv[1]))
