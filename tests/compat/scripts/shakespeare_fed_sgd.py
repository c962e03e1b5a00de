"""Weights set by hand, FedSGD on text, and a forward pass of one's own on the result."""

import sys

import numpy as np

from fedsuite import compat as tff

spec = tff.simulation.baselines.ClientSpec(1, 4, max_elements=5, shuffle_buffer_size=1)
task = tff.simulation.baselines.shakespeare.create_character_prediction_task(
    spec, sequence_length=12, cache_dir=sys.argv[1]
)
process = tff.learning.algorithms.build_fed_sgd(
    task.model_fn, tff.learning.optimizers.build_sgdm(1.0)
)
state = process.initialize()
rng = np.random.RandomState(0)
shapes = [weight.shape for weight in process.get_model_weights(state).trainable]
weights = [rng.normal(0, 0.05, shape).astype("float32") for shape in shapes]
state = process.set_model_weights(state, tff.learning.models.ModelWeights(weights, []))
clients = task.datasets.sample_train_clients(3, random_seed=5)
for _ in range(2):
    state, metrics = process.next(state, clients)
    print("RESULT", *metrics["client_work"]["train"].values())

model = task.model_fn()
process.get_model_weights(state).assign_weights_to(model)
print("RESULT", float(model.forward_pass(next(iter(clients[0])), training=False).loss))
