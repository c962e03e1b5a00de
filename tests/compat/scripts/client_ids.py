"""A preprocessing function of one's own, a process that takes ids, and federated evaluation."""

import sys

import numpy as np
import tensorflow as tf

from fedsuite import compat as tff

train, held_out, _ = tff.simulation.datasets.stackoverflow.load_data(cache_dir=sys.argv[1])


def preprocess(records):
    def convert(batch):
        words = tf.strings.to_hash_bucket_fast(tf.strings.split(batch["tokens"]), 32)
        bag = tf.reduce_sum(tf.one_hot(words.to_tensor(-1), 32), axis=1)
        return bag, tf.cast(tf.equal(batch["type"], "question"), tf.float32)[:, None]

    return records.take(60).batch(16).map(convert)


clients = train.preprocess(preprocess)


def model_fn():
    dense = tf.keras.layers.Dense(1, kernel_initializer="zeros")
    return tff.learning.models.from_keras_model(
        tf.keras.Sequential([tf.keras.Input((32,)), dense]),
        loss=tf.keras.losses.BinaryCrossentropy(from_logits=True),
        input_spec=clients.element_type_structure,
        metrics=[tf.keras.metrics.BinaryAccuracy(threshold=0.0)],
    )


training = tff.simulation.compose_dataset_computation_with_learning_process(
    clients.dataset_computation,
    tff.learning.algorithms.build_unweighted_fed_avg(
        model_fn, tff.learning.optimizers.build_adagrad(0.1)
    ),
)
sample = tff.simulation.build_uniform_sampling_fn(clients.client_ids, random_seed=3)
state = training.initialize()
for round_num in range(2):
    state = training.next(state, sample(round_num, 3)).state

evaluation = tff.learning.algorithms.build_fed_eval(model_fn)
scoring = evaluation.set_model_weights(evaluation.initialize(), training.get_model_weights(state))
datasets = [preprocess(held_out.create_tf_dataset_for_client(i)) for i in held_out.client_ids]
metrics = evaluation.next(scoring, datasets).metrics["client_work"]["eval"]
print("RESULT", *metrics["current_round_metrics"].values())
print("RESULT", np.linalg.norm(training.get_model_weights(state).trainable[0]))
