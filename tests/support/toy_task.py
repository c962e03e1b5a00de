"""A tiny classification task, for `--task=support.toy_task:create`."""

import os
from collections import OrderedDict
from pathlib import Path

import keras
import numpy as np

from fedsuite.baselines import BaselineTask, BaselineTaskDatasets, Pipeline
from fedsuite.baselines import ClientSpec as Spec
from fedsuite.datasets import RecordClientData, Records, TestClientData
from fedsuite.models import from_keras_model

NAME = "support.toy_task:create"
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[1])}
_CLASSES = np.random.default_rng(0).normal(size=(4, 3))


def _clients(seed):
    rng, clients = np.random.default_rng(seed), {}
    for number in range(12):
        x = rng.normal(number / 12, size=(5 + 3 * number, 4)).astype(np.float32)
        clients[f"client {number}"] = OrderedDict(x=x, y=np.argmax(x @ _CLASSES, axis=1))
    return TestClientData(clients)


def _announcing(clients):
    """Prints each id whose records are read."""

    def records_of(client_id):
        records = clients.create_tf_dataset_for_client(client_id)
        return Records(records.count, lambda: print(f"<read {client_id}>") or records.read())

    return RecordClientData(clients.client_ids, clients.element_type_structure, records_of)


def create(spec, data="0"):
    def pipeline(spec):
        return Pipeline(spec, 50, lambda records: (records["x"], records["y"]))

    train = _clients(int(data))
    if os.environ.get("TOY_TASK_ANNOUNCES_READS"):
        train = _announcing(train)
    datasets = BaselineTaskDatasets(
        train, _clients(100), None, pipeline(spec), pipeline(Spec(1, 8, shuffle_buffer_size=1))
    )

    def model_fn():
        layers = keras.layers
        hidden = [layers.Dense(6), layers.BatchNormalization(momentum=0.5), layers.Dropout(0.1)]
        return from_keras_model(
            keras.Sequential([keras.Input((4,)), *hidden, layers.Dense(3)]),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            datasets.element_type_structure,
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
        )

    return BaselineTask(datasets, model_fn)


def experiment(folder, **settings):
    from fedsuite.simulation import Experiment

    usual = {"clients_per_round": 5, "client_batch_size": 8, "total_rounds": 4, "devices": "cpu:2"}
    return Experiment(**{"task": NAME, "output_dir": str(folder), **usual, **settings})


def results(folder):
    """What must be the same in two runs: `metrics.csv` without timings, and the last state."""
    rows = [line.split(",") for line in (Path(folder) / "metrics.csv").read_text().splitlines()]
    with np.load(max(Path(folder).glob("checkpoints/round_*.npz"))) as state:
        arrays = {name: state[name].tobytes() for name in state if name.startswith("state/")}
    return [row[:1] + row[2:] for row in rows], arrays
