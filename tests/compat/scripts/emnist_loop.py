"""A baseline task on files in the official layout, trained by a plain loop."""

import sys

import numpy as np

from fedsuite import compat as tff

spec = tff.simulation.baselines.ClientSpec(num_epochs=1, batch_size=20, shuffle_buffer_size=1)
task = tff.simulation.baselines.emnist.create_character_recognition_task(
    spec, model_id="2nn", only_digits=True, cache_dir=sys.argv[1], debug_seed=7
)
process = tff.learning.algorithms.build_weighted_fed_avg(
    task.model_fn,
    client_optimizer_fn=tff.learning.optimizers.build_sgdm(0.05),
    server_optimizer_fn=tff.learning.optimizers.build_sgdm(1.0, momentum=0.5),
)
state = process.initialize()
for round_num in range(3):
    result = process.next(state, task.datasets.sample_train_clients(4, random_seed=round_num))
    state = result.state
    print("RESULT", *result.metrics["client_work"]["train"].values())
print("RESULT", *map(np.linalg.norm, process.get_model_weights(state).trainable))
