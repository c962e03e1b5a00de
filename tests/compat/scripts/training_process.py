"""TFF's own loop with a rate schedule, saved states and a CSV file, stopped and resumed."""

import csv
import sys

import tensorflow as tf

from fedsuite import compat as tff

spec = tff.simulation.baselines.ClientSpec(1, 10, max_elements=30, shuffle_buffer_size=1)
task = tff.simulation.baselines.emnist.create_character_recognition_task(
    spec, model_id="2nn", cache_dir=sys.argv[1], debug_seed=1
)
process = tff.learning.algorithms.build_weighted_fed_avg_with_optimizer_schedule(
    task.model_fn,
    lambda round_num: 0.1 / tf.cast(round_num + 1, tf.float32),
    tff.learning.optimizers.build_sgdm,
)
for total_rounds in (2, 3):
    tff.simulation.run_training_process(
        process,
        lambda round_num: task.datasets.sample_train_clients(2, random_seed=round_num),
        total_rounds,
        program_state_manager=tff.program.FileProgramStateManager("states"),
        metrics_managers=[tff.program.CSVFileReleaseManager("metrics.csv")],
    )
with open("metrics.csv") as file:
    for row in csv.DictReader(file):
        names = "key", "client_work/train/loss", "client_work/client_learning_rate"
        print("RESULT", *map(row.get, names))
