"""Training within a privacy budget: the noise is solved for, and cohorts are drawn in secret."""

import fedsuite as fs

fs.configure()
ROUNDS, COHORT = 5, 20
data = fs.datasets.emnist.synthetic(2000, only_digits=True, mean_examples=20)
task = fs.tasks.create_character_recognition_task_from_datasets(
    fs.baselines.ClientSpec(1, 20), None, "2nn", True, data.train, data.test
)
clients = task.datasets.preprocessed_train_data
sampling = fs.learning.privacy.Sampling("poisson", len(clients.client_ids), COHORT)
noise = fs.learning.privacy.noise_multiplier_for(8.0, ROUNDS, sampling)
process = fs.learning.build_unweighted_fed_avg(
    task.model_fn,
    fs.learning.optimizers.build_sgdm(0.1),
    model_aggregator=fs.learning.aggregators.DifferentiallyPrivateFactory.gaussian_fixed(
        noise, COHORT, clip=0.1, sampling=sampling
    ),
)
state = process.initialize()
for _ in range(ROUNDS):
    cohort = fs.simulation.next_cohort(sampling, state, clients.client_ids)
    state, metrics = process.next(state, map(clients.create_tf_dataset_for_client, cohort))
    print(f"round {state.round_num}: epsilon {metrics['privacy']['epsilon']:.2f}")
