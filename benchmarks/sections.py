"""The measurements of `width.py`: each section is a function from workloads to a table."""

import contextlib
import dataclasses
import functools
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from export import synthetic_pool
from tables import table
from workloads import CLIENTS_PER_ROUND, SEED, WORKLOADS, Workload, round_seed

import fedsuite as fs
from fedsuite.learning import aggregators, optimizers

Step = Callable[[int, int], int]
"""Does the work of (a round's number, a cohort's size), and returns its count of examples."""


class Timing(NamedTuple):
    """The median round, and the median of the rounds' microseconds an example."""

    seconds: float
    micros: float


@dataclasses.dataclass(frozen=True, eq=False)
class Bench:
    """A workload on clients held in memory, so that generating them is never timed."""

    workload: Workload
    clients: Any
    words: list[str]
    tags: list[str]
    rounds: int
    max_elements: int | None = None

    @functools.cached_property
    def task(self) -> Any:
        spec = fs.baselines.ClientSpec(1, self.workload.batch_size, self.max_elements)
        return self.workload.build(fs.tasks, spec, self.clients, self.words, self.tags)

    @functools.cached_property
    def process(self) -> Any:
        return self.fed_avg()

    @functools.cached_property
    def plain(self) -> Timing:
        return self.time(self.training())

    def fed_avg(self, model_fn: Any = None, optimizer: Any = None, **options: Any) -> Any:
        optimizer = optimizer or optimizers.build_sgdm(self.workload.learning_rate)
        build = fs.learning.build_weighted_fed_avg
        if "model_aggregator" in options:  # Noise is for an unweighted mean.
            build = fs.learning.build_unweighted_fed_avg
        return build(model_fn or self.task.model_fn, optimizer, seed=SEED, **options)

    def training(self, process: Any = None, **changes: Any) -> Step:
        """Rounds of `process`, with `changes` to the task's datasets."""
        process, datasets = process or self.process, self.datasets(**changes)
        state = process.initialize()

        def step(round_num: int, size: int) -> int:
            nonlocal state
            state, metrics = process.next(state, _sample(datasets, round_num, size))
            return metrics["client_work"]["train"]["num_examples"]

        return step

    def datasets(self, **changes: Any) -> Any:
        return dataclasses.replace(self.task.datasets, **changes)

    def time(self, step: Step, size: int = CLIENTS_PER_ROUND, work: float = 1) -> Timing:
        """Times fewer rounds when each is `work` times the plain one."""
        step(0, 2)
        seconds, micros = [], []
        for round_num in range(max(min(2, self.rounds), int(self.rounds / max(1, work)))):
            began = time.perf_counter()
            examples = step(round_num + 1, size)
            seconds.append(time.perf_counter() - began)
            micros.append(1e6 * seconds[-1] / int(examples))
        return Timing(statistics.median(seconds), statistics.median(micros))

    def resized(self, sizes: Sequence[int]) -> Any:
        """Clients of these sizes, cut from the pool's records end to end, round and round."""
        records = self.clients.create_tf_dataset_from_all_clients(seed=SEED)
        columns, ends = records.read(), itertools.accumulate(sizes)
        rows = (np.arange(end - n, end) % records.count for n, end in zip(sizes, ends, strict=True))
        return fs.datasets.TestClientData(
            {str(place): fs.datasets.take_rows(columns, own) for place, own in enumerate(rows)}
        )


@functools.cache
def bench_of(name: str, rounds: int | None) -> Bench:
    workload = WORKLOADS[name]
    return _bench(workload, synthetic_pool(workload), rounds or max(2, workload.rounds // 2))


def _bench(workload: Workload, data: Any, rounds: int, max_elements: int | None = None) -> Bench:
    clients = {client.client_id: client.read() for client in data.train.datasets(seed=SEED)}
    held = fs.datasets.TestClientData({name: clients[name] for name in data.train.client_ids})
    return Bench(workload, held, list(data.words), list(data.tags), rounds, max_elements)


def _sample(datasets: Any, round_num: int, size: int) -> list[tf.data.Dataset]:
    too_few = size > len(datasets.train_data.client_ids)
    return datasets.sample_train_clients(size, too_few, round_seed(round_num))


def _own_model(bench: Bench) -> Any:
    """The 2nn as a user might write it: a subclass that gives logits."""

    class Classifier(keras.Model):
        def __init__(self) -> None:
            super().__init__()
            self.hidden = [keras.layers.Dense(200) for _ in range(2)]
            self.head = keras.layers.Dense(62)

        def call(self, images: tf.Tensor) -> tf.Tensor:
            x = tf.reshape(images, [-1, 784])
            for layer in self.hidden:
                x = tf.nn.relu(layer(x))
            return self.head(x)

    def model_fn() -> Any:
        model = Classifier()
        model(tf.zeros([1, 28, 28, 1]))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        spec = bench.task.datasets.element_type_structure
        metrics = [keras.metrics.SparseCategoricalAccuracy()]
        return fs.models.from_keras_model(model, loss, spec, metrics=metrics)

    return bench.fed_avg(model_fn)


def _own_pipeline(bench: Bench) -> Callable[[tf.data.Dataset], tf.data.Dataset]:
    """Plain `tf.data` operations: a user's own for the 2nn, else the task's."""
    if bench.workload is not WORKLOADS["2nn"]:
        return bench.task.datasets.train_preprocess_fn.stream

    def pair(batch: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        return batch["pixels"][..., None], batch["label"]

    return lambda records: records.shuffle(418).batch(bench.workload.batch_size).map(pair)


def _cases_of(bench: Bench) -> dict[str, Callable[..., Step]]:
    """Each case, as a function of `train_data`. Processes serve both sizes, and trace once."""
    task, rate = bench.task, bench.workload.learning_rate
    evaluator = fs.learning.Evaluator(task.model_fn, seed=SEED)
    weights = bench.process.initialize().global_model_weights

    def pooled(train_data: Any) -> Step:
        test = bench.datasets(test_data=train_data).get_centralized_test_data
        return lambda *_: evaluator.centralized(weights, test())["num_examples"]

    def per_client(train_data: Any) -> Step:
        preprocess = task.datasets.eval_preprocess_fn
        datasets = bench.datasets(train_data=train_data, train_preprocess_fn=preprocess)
        return lambda round_num, size: sum(
            scores["num_examples"]
            for scores in evaluator.per_client(weights, _sample(datasets, round_num, size))
        )

    def plain_clients(train_data: Any) -> Step:
        def records(name: str) -> tf.data.Dataset:
            columns = train_data.create_tf_dataset_for_client(name).read()
            return tf.data.Dataset.from_tensor_slices(columns)

        clients = fs.datasets.ClientData.from_clients_and_tf_fn(train_data.client_ids, records)
        return bench.training(train_data=clients)

    noise = aggregators.DifferentiallyPrivateFactory.gaussian_fixed(0.1, CLIENTS_PER_ROUND, 1.0)
    processes = {
        "plain round": bench.process,
        "client momentum": bench.fed_avg(optimizer=optimizers.build_sgdm(rate / 10, 0.9)),
        "client Adam": bench.fed_avg(optimizer=optimizers.build_adam(0.001)),
        "clipping with noise": bench.fed_avg(model_aggregator=noise),
    }
    if bench.workload is WORKLOADS["2nn"]:
        processes["own Keras model"] = _own_model(bench)
    return {name: functools.partial(bench.training, p) for name, p in processes.items()} | {
        "clients as tf.data datasets": plain_clients,
        "own tf.data pipeline": functools.partial(
            bench.training, train_preprocess_fn=_own_pipeline(bench)
        ),
        "pooled evaluation": pooled,
        "per-client evaluation": per_client,
    }


def cases(benches: Sequence[Bench]) -> str:
    rows = []
    for bench in benches:
        larger = bench.resized([10 * bench.workload.mean_records] * CLIENTS_PER_ROUND)
        for name, case in _cases_of(bench).items():
            usual = bench.time(case(train_data=bench.clients))
            tenfold = bench.time(case(train_data=larger), work=10)
            if name == "plain round":
                plain = usual, tenfold
            cells = map(_against, (usual, tenfold), plain)
            rows.append([f"{bench.workload.title}: {name}", *itertools.chain(*cells)])
    header = ["case", "µs an example", "over plain", "with clients 10x the size", "over plain"]
    return table("Cases", header, rows)


def cohorts(benches: Sequence[Bench]) -> str:
    def timing(bench: Bench, size: int) -> Timing:
        even = bench.resized([bench.workload.mean_records] * len(bench.clients.client_ids))
        return bench.time(bench.training(train_data=even), size, size / CLIENTS_PER_ROUND)

    return _growth("Clients a round", benches, [2, 10, 100, 1000], timing)


def client_sizes(benches: Sequence[Bench]) -> str:
    def timing(bench: Bench, size: int) -> Timing:
        step = bench.training(train_data=bench.resized([size] * CLIENTS_PER_ROUND))
        return bench.time(step, work=size / bench.workload.mean_records)

    return _growth("Records a client", benches, [1, 10, 100, 1000, 10_000], timing)


def _growth(
    title: str, benches: Sequence[Bench], sizes: list[int], timing: Callable[[Bench, int], Timing]
) -> str:
    """Time is linear in size where the slope, from each row to the next, stays the same."""
    rows = []
    for bench in benches:
        times = [timing(bench, size) for size in sizes]
        slopes = 1e6 * np.diff([t.seconds for t in times]) / np.diff(sizes)
        for size, t, slope in zip(sizes, times, ["", *map(_number, slopes)], strict=True):
            label = f"{bench.workload.title}: {size:,}"
            rows.append([label, _number(t.seconds), *_against(t, bench.plain), slope])
    header = ["size", "seconds a round", "µs an example", "over plain", "µs for one more"]
    return table(title, header, rows)


def vocabulary(benches: Sequence[Bench]) -> str:
    """The same clients and tokens, with nine words that never occur after each one that may."""

    def seconds_a_client(bench: Bench) -> tuple[float, float]:
        even = bench.resized([bench.workload.mean_records] * 50)
        few, many = (bench.time(bench.training(train_data=even), n).seconds for n in (10, 50))
        return few, (many - few) / 40

    rows = []
    for bench in benches:
        padded = [word + "#" * copy for word in bench.words for copy in range(10)]
        both = [bench, dataclasses.replace(bench, words=padded)] if padded else []
        times = list(map(seconds_a_client, both))
        for each, (whole, client) in zip(both, times, strict=True):
            label = f"{bench.workload.title}: {len(each.words):,}"
            rows.append(
                [label, *map(_number, (whole, 1e3 * client)), f"{client / times[0][1]:.2f}x"]
            )
    header = ["words", "seconds a round of 10", "ms for one more client", "over the smaller"]
    return table("Vocabulary", header, rows)


@contextlib.contextmanager
def _on_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)

    def confine_threads(allowed: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), allowed)

    confine_threads({min(cores)})
    yield
    confine_threads(cores)


def lanes(benches: Sequence[Bench]) -> str:
    """A lone lane may borrow the idle core, so it is also timed without one."""

    rows = []
    for bench in benches:
        lone, pair = (bench.fed_avg(devices=devices) for devices in ("cpu:1", "cpu:2"))
        one, two = (bench.time(bench.training(process)).seconds for process in (lone, pair))
        with _on_one_core():
            confined = bench.time(bench.training(lone)).seconds
        rows.append(
            [bench.workload.title, _number(two), f"{one / two:.2f}x", f"{confined / two:.2f}x"]
        )
    header = ["workload", "seconds a round", "over one lane", "over one lane on one core"]
    return table("Two lanes", header, rows)


def real_data(benches: Sequence[Bench], folder: Path) -> str:
    """A client uses at most the workload's mean number of records, to keep rounds as short."""
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for bench in benches:
            workload = bench.workload
            source = getattr(fs.datasets, workload.dataset)
            data = source.load(folder, cache_dir=cache, **workload.options)
            real = _bench(workload, data, bench.rounds, workload.mean_records)
            same_model = (len(real.words), len(real.tags)) == (len(bench.words), len(bench.tags))
            timing = real.time(real.training(bench.process if same_model else None))
            sizes = f"{len(real.words):,} words, {len(real.tags)} tags" if real.words else ""
            rows.append([workload.title, *_against(timing, bench.plain), sizes])
    return table("Real data", ["workload", "µs an example", "over synthetic", "vocabulary"], rows)


def _against(timing: Timing, plain: Timing) -> list[str]:
    return [_number(timing.micros), f"{timing.micros / plain.micros:.2f}x"]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"
