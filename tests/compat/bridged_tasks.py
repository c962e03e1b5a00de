"""Runs under real TFF: each task's loss on one client, in two rounds of TFF's own FedAvg."""

import tensorflow_federated as tff

import fedsuite as fs

SPEC = fs.baselines.ClientSpec(1, 2, max_elements=2, shuffle_buffer_size=1)
SYNTHETIC = {"use_synthetic_data": True}
TASKS = [
    fs.tasks.create_character_recognition_task(SPEC, model_id="2nn", **SYNTHETIC),
    fs.tasks.create_autoencoder_task(SPEC, **SYNTHETIC),
    fs.tasks.create_character_prediction_task(SPEC, sequence_length=60, **SYNTHETIC),
    fs.tasks.create_word_prediction_task(SPEC, sequence_length=4, **SYNTHETIC),
    fs.tasks.create_tag_prediction_task(SPEC, **SYNTHETIC),
    fs.tasks.create_image_classification_task(SPEC, crop_height=8, crop_width=8, **SYNTHETIC),
    fs.tasks.create_tabular_task(SPEC),
]
for task in map(fs.compat.to_tff, TASKS):
    assert type(task) is tff.simulation.baselines.BaselineTask
    next(iter(task.datasets.get_centralized_test_data()))
    sgd = tff.learning.optimizers.build_sgdm(0.002)
    process = tff.learning.algorithms.build_weighted_fed_avg(task.model_fn, sgd)
    state, clients = process.initialize(), task.datasets.sample_train_clients(1, random_seed=0)
    for _ in range(2):
        state, metrics = process.next(state, clients)
        print("RESULT", metrics["client_work"]["train"]["loss"])
