"""Times a round of EMNIST's cnn_dropout with each aggregator, relative to the mean.

python benchmarks/aggregators.py [--clients 10] [--repeats 3] [--devices cpu:1] [NAME ...]

The time is the process's CPU time: the least of a few rounds on one cohort of synthetic clients.
"""

import argparse
import time
from typing import Any

import fedsuite as fs


def catalog(clients: int) -> dict[str, Any]:
    agg, private = fs.learning.aggregators, fs.learning.aggregators.DifferentiallyPrivateFactory
    poisson = fs.learning.privacy.Sampling("poisson", 100 * clients, clients)
    epochs = fs.learning.privacy.Sampling("epochs", 100 * clients, clients)
    return {
        "mean": agg.MeanFactory(),
        "clipping": agg.clipping_factory(1.0, agg.MeanFactory()),
        "zeroing": agg.zeroing_factory(10.0, agg.MeanFactory()),
        "robust": agg.robust_aggregator(),
        "coordinate_median": agg.coordinate_median(),
        "trimmed_mean": agg.trimmed_mean(),
        "geometric_median": agg.geometric_median(),
        "krum": agg.krum(),
        "multi_krum": agg.multi_krum(),
        "quantization": agg.stochastic_quantization(),
        "top_k": agg.top_k(),
        "secure_sum": agg.simulated_secure_sum(100.0),
        "gaussian_fixed": private.gaussian_fixed(0.5, clients, 1.0, sampling=poisson),
        "gaussian_adaptive": agg.dp_aggregator(0.05 * clients, clients, sampling=poisson),
        "tree_aggregation": private.tree_aggregation(0.5, clients, 1.0, sampling=epochs),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all aggregators if none is named")
    parser.add_argument("--clients", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--devices", default="cpu:1")
    parser.add_argument("--model", default="cnn_dropout")
    flags = parser.parse_args()
    fs.configure()
    aggregators = catalog(flags.clients)
    if unknown := set(flags.names) - set(aggregators):
        parser.error(f"unknown aggregators {sorted(unknown)}; there are {list(aggregators)}")
    task = fs.tasks.create_character_recognition_task(
        fs.baselines.ClientSpec(1, 20), model_id=flags.model, use_synthetic_data=True
    )
    cohort = task.datasets.sample_train_clients(flags.clients, random_seed=0)
    print(f"{'aggregator':20}{'seconds':>9}{'vs mean':>9}{'MB up':>9}")
    seconds = {}
    for name in dict.fromkeys(["mean", *(flags.names or aggregators)]):
        process = fs.learning.build_weighted_fed_avg(
            task.model_fn,
            fs.learning.optimizers.build_sgdm(0.05),
            model_aggregator=fs.learning.aggregators.as_weighted_aggregator(aggregators[name]),
            devices=flags.devices,
            seed=0,
        )
        state, times = process.initialize(), []
        megabytes = process.next(state, cohort).metrics["bytes"]["up"] / 1e6  # Also traces.
        for _ in range(flags.repeats):
            start = time.process_time()
            process.next(state, cohort)
            times.append(time.process_time() - start)
        seconds[name] = min(times)
        ratio = seconds[name] / seconds["mean"]
        print(f"{name:20}{seconds[name]:9.3f}{ratio:9.2f}{megabytes:9.2f}", flush=True)


if __name__ == "__main__":
    main()
