"""The same round on one lane, and as the accelerator program on a mesh of two logical CPUs."""

import numpy as np

import fedsuite as fs

fs.configure(logical_cpus=2)
task = fs.tasks.create_tag_prediction_task(fs.baselines.ClientSpec(1, 50), use_synthetic_data=True)
cohort = task.datasets.sample_train_clients(7, random_seed=0)
tables = []
for devices in ("cpu:1", "xla:2"):  # On hardware: "gpu", "tpu:local", or a tf.distribute strategy.
    print(fs.mesh.place(devices).describe())
    sgd = fs.learning.optimizers.build_sgdm(1.0)
    process = fs.learning.build_weighted_fed_avg(task.model_fn, sgd, seed=0, devices=devices)
    state, _ = process.next(process.initialize(), cohort)
    tables.append(process.get_model_weights(state).trainable[0])
print(f"The largest difference in the trained table: {np.abs(tables[0] - tables[1]).max():.1e}")
