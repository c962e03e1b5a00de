"""Your own Keras model on your own CSV file, with a client for each clinic.

As a task for the command line: `fedsuite train --task=own_model_and_csv:task --data=visits.csv`.
"""

from pathlib import Path

import keras
import numpy as np

import fedsuite as fs


def task(spec: fs.baselines.ClientSpec, path: str) -> fs.baselines.BaselineTask:
    data = fs.datasets.load(path, client_column="clinic", label_column="outcome")
    preprocess = fs.preprocessing.tabular.create_preprocess_fn
    in_order = fs.baselines.ClientSpec(1, 256, shuffle_buffer_size=1)
    datasets = fs.baselines.BaselineTaskDatasets(
        data.train, data.test, None, preprocess(spec), preprocess(in_order)
    )

    def model_fn() -> fs.models.VariableModel:
        layers = [keras.layers.Dense(16, "tanh"), keras.layers.Dense(len(data.label_names))]
        return fs.models.from_keras_model(
            keras.Sequential(layers),
            keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            datasets.element_type_structure,
            metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
        )

    return fs.baselines.BaselineTask(datasets, model_fn)


if __name__ == "__main__":
    visits = np.random.default_rng(0).integers([12, 90, 40], size=(600, 3))  # Made-up records.
    rows = [f"{c},{age},{dose},{'well' if 2 * dose > age else 'ill'}" for c, age, dose in visits]
    if not Path("visits.csv").exists():
        Path("visits.csv").write_text("\n".join(["clinic,age,dose,outcome", *rows]))

    clinics = task(fs.baselines.ClientSpec(1, 10), "visits.csv")
    process = fs.learning.build_weighted_fed_avg(clinics.model_fn, keras.optimizers.SGD(0.1))
    state = process.initialize()
    for _ in range(20):
        state, _ = process.next(state, clinics.datasets.sample_train_clients(4))
    scores = fs.learning.Evaluator(clinics.model_fn).centralized(
        process.get_model_weights(state), clinics.datasets.get_centralized_test_data()
    )
    print(f"Test accuracy: {scores['accuracy']:.2f}")
