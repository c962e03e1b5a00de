"""fedsuite as a library, with `sample_train_clients`; and the task for its command line."""

import sys
from typing import Any

from workloads import SEED, Job, round_seed

import fedsuite as fs


def task(spec: Any, folder: str) -> Any:
    return Job.load(folder).task(fs.tasks, spec, fs.datasets.TestClientData)


def main(folder: str) -> None:
    job = Job.load(folder)
    baseline = task(fs.baselines.ClientSpec(1, job.workload.batch_size), folder)
    optimizer = fs.learning.optimizers.build_sgdm(job.workload.learning_rate)
    process = fs.learning.build_weighted_fed_avg(baseline.model_fn, optimizer, seed=SEED)
    state = process.initialize()

    def run_round(round_num: int) -> int:
        nonlocal state
        clients = baseline.datasets.sample_train_clients(
            job.clients_per_round, random_seed=round_seed(round_num)
        )
        state, metrics = process.next(state, clients)
        return metrics["client_work"]["train"]["num_examples"]

    job.time_rounds(run_round)
    job.log_model(parameters=sum(w.size for w in process.get_model_weights(state).trainable))


if __name__ == "__main__":
    if "--configure" in sys.argv:
        fs.configure()
    main(sys.argv[1])
