"""A model and arrays of one's own, dictionary batches, and robust aggregation."""

import collections

import numpy as np
import tensorflow as tf

from fedsuite import compat as tff

rng = np.random.RandomState(0)
data = tff.simulation.datasets.TestClientData(
    {
        str(size): collections.OrderedDict(
            x=rng.randn(size, 5).astype("float32"), y=rng.randint(3, size=size).astype("int32")
        )
        for size in (3, 11, 26)
    }
).preprocess(lambda records: records.repeat(2).batch(4))


def model_fn():
    def dense(units, **options):
        start = tf.keras.initializers.GlorotUniform(seed=units)
        return tf.keras.layers.Dense(units, kernel_initializer=start, **options)

    return tff.learning.models.from_keras_model(
        tf.keras.Sequential([tf.keras.Input((5,)), dense(8, activation="tanh"), dense(3)]),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        data.element_type_structure,
        metrics=[tf.keras.metrics.SparseCategoricalAccuracy()],
    )


process = tff.learning.algorithms.build_weighted_fed_avg(
    model_fn,
    tff.learning.optimizers.build_sgdm(0.3),
    tff.learning.optimizers.build_yogi(0.05),
    model_aggregator=tff.learning.robust_aggregator(),
    loop_implementation=tff.learning.LoopImplementation.DATASET_ITERATOR,
)
state = process.initialize()
for _ in range(3):
    state, metrics = process.next(
        state, list(map(data.create_tf_dataset_for_client, data.client_ids))
    )
    clipping = metrics["aggregator"]["zeroing"]
    print("RESULT", metrics["client_work"]["train"]["loss"], clipping["clipping_norm"])
