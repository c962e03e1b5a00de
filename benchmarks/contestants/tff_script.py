"""A TFF script. TFF runs it with `--tff`, and fedsuite without: only the imports differ."""

import sys

from workloads import SEED, Job

if "--configure" in sys.argv:
    import fedsuite

    fedsuite.configure()

if "--tff" in sys.argv:
    import tensorflow_federated as tff

    from . import tff_tasks as tasks
else:
    from fedsuite import compat as tff
    from fedsuite import tasks


def main(folder: str) -> None:
    job = Job.load(folder)
    spec = tff.simulation.baselines.ClientSpec(1, job.workload.batch_size)
    task = job.task(tasks, spec, tff.simulation.datasets.TestClientData)
    clients = task.datasets.train_data.preprocess(task.datasets.train_preprocess_fn)
    sample = tff.simulation.build_uniform_sampling_fn(clients.client_ids, random_seed=SEED)
    optimizer = tff.learning.optimizers.build_sgdm(job.workload.learning_rate)
    options = {}
    if "--iterator" in sys.argv:  # TFF's faster loop. In fedsuite the choice has no effect.
        options["loop_implementation"] = tff.learning.LoopImplementation.DATASET_ITERATOR
    process = tff.learning.algorithms.build_weighted_fed_avg(task.model_fn, optimizer, **options)
    state = process.initialize()

    def run_round(round_num: int) -> int:
        nonlocal state
        ids = sample(round_num, job.clients_per_round)
        state, metrics = process.next(state, [clients.create_tf_dataset_for_client(i) for i in ids])
        return metrics["client_work"]["train"]["num_examples"]

    job.time_rounds(run_round)
    job.log_model(parameters=sum(w.size for w in process.get_model_weights(state).trainable))


if __name__ == "__main__":
    main(sys.argv[1])
