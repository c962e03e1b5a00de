"""Times a round of every algorithm on EMNIST's cnn_dropout, relative to FedAvg's.

    python benchmarks/algorithms.py [--rounds 5] [--clients 10] [NAME ...]

The measure is CPU time on one lane, and the algorithms take turns, so other load matters little.
`passes` is the work that the paper needs for each batch, counting a gradient as 1 and a forward
pass as 1/3. The goal is a `ratio` of at most 1.5 times that.
"""

from __future__ import annotations

import argparse
import statistics
import time

import fedsuite as fs


def algorithms(task: fs.baselines.BaselineTask) -> dict[str, tuple[fs.learning.Algorithm, float]]:
    learning = fs.learning
    sgd, momentum = (learning.optimizers.build_sgdm(0.01, each) for each in (None, 0.9))
    parts = None, learning.aggregators.MeanFactory()
    local = learning.local_weights(task.model_fn, -1)
    population = len(task.datasets.train_data.client_ids)
    fed_avg = learning.fed_avg(sgd, *parts)
    return {
        "fed_avg": (fed_avg, 1),
        "schedule": (learning.with_client_schedule(fed_avg, lambda r: 0.01), 1),
        "fed_sgd": (learning.fed_sgd(*parts), 1),
        "fed_prox": (learning.fed_prox(sgd, *parts, proximal_strength=0.1), 1),
        "fed_nova": (learning.fed_nova(sgd, *parts), 1),
        "scaffold": (learning.scaffold(sgd, *parts, num_clients=population), 1),
        "mime_lite": (learning.mime_lite(momentum, *parts), 2),
        "mime": (learning.mime(momentum, *parts), 3),
        "q_fed_avg": (learning.q_fed_avg(sgd, *parts), 4 / 3),
        "fed_buff": (learning.fed_buff(sgd, *parts), 1),
        "centralized": (learning.centralized(sgd), 1),
        "ditto": (learning.ditto(sgd, *parts, proximal_strength=0.1), 2),
        "fed_per": (learning.fed_per(sgd, *parts, local=local), 1),
        "fed_recon": (learning.fed_recon(sgd, *parts, local=local), 2 / 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("names", nargs="*", help="all of them if none is named")
    arguments = parser.parse_args()
    fs.configure()
    spec = fs.baselines.ClientSpec(num_epochs=1, batch_size=20)
    task = fs.tasks.create_character_recognition_task(
        spec, model_id="cnn_dropout", use_synthetic_data=True
    )
    table = algorithms(task)
    if unknown := set(arguments.names) - set(table):
        parser.error(f"unknown algorithms {sorted(unknown)}; there are {list(table)}")
    processes = {
        name: fs.learning.build_process(task.model_fn, table[name][0], seed=0, devices="cpu:1")
        for name in dict.fromkeys(["fed_avg", *(arguments.names or table)])
    }
    states = {name: process.initialize() for name, process in processes.items()}
    seconds = {name: [] for name in processes}
    for number in range(1 + arguments.rounds):  # The first round traces, and is not counted.
        cohort = task.datasets.sample_train_clients(arguments.clients, random_seed=number)
        for name, process in processes.items():
            start = time.process_time()
            states[name], _ = process.next(states[name], cohort)
            seconds[name] += [time.process_time() - start] if number else []

    print(f"{'':12}{'seconds':>9}{'ratio':>7}{'passes':>8}{'ratio / passes':>16}")
    for name, times in seconds.items():
        ratio = statistics.median(a / b for a, b in zip(times, seconds["fed_avg"], strict=True))
        passes, median = table[name][1], statistics.median(times)
        print(f"{name:12}{median:9.3f}{ratio:7.2f}{passes:8.2f}{ratio / passes:16.2f}")


if __name__ == "__main__":
    main()
