"""A TensorFlow Federated script in which only the import has changed."""

from fedsuite import compat as tff  # was: import tensorflow_federated as tff

task = tff.simulation.baselines.stackoverflow.create_tag_prediction_task(
    tff.simulation.baselines.ClientSpec(num_epochs=1, batch_size=100), use_synthetic_data=True
)
training = tff.learning.algorithms.build_weighted_fed_avg(
    task.model_fn,
    client_optimizer_fn=tff.learning.optimizers.build_sgdm(1.0),
    server_optimizer_fn=tff.learning.optimizers.build_adam(0.1),
)
state = training.initialize()
for _ in range(10):
    state, metrics = training.next(state, task.datasets.sample_train_clients(5))

evaluation = tff.learning.algorithms.build_fed_eval(task.model_fn)
scoring = evaluation.set_model_weights(evaluation.initialize(), training.get_model_weights(state))
_, metrics = evaluation.next(scoring, [task.datasets.get_centralized_test_data()])
print(dict(metrics["client_work"]["eval"]["current_round_metrics"]))
