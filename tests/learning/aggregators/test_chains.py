import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning
from fedsuite.learning import aggregators as agg
from fedsuite.learning.optimizers import build_sgdm
from fedsuite.models import from_keras_model
from support import toy
from support.aggregation import aggregate

MEAN, ADAPTIVE = agg.MeanFactory(), agg.PrivateQuantileEstimationProcess.no_noise
REMEMBERS = agg.wrap(MEAN, lambda *_: None, init_memory=lambda specs: tf.zeros(1))
CHAINS = {
    "zeroed, clipped and summed securely": lambda: agg.simulated_secure_sum(
        50.0, agg.robust_aggregator()
    ),
    "clipped top-k": lambda: agg.clipping_factory(ADAPTIVE(0.5, 0.5, 0.2), agg.top_k(0.5)),
    "quantized median": lambda: agg.stochastic_quantization(
        16, agg.geometric_median(weighted=True)
    ),
}


def fed_avg(aggregator, model_fn=toy.model_fn, **options):
    return learning.build_weighted_fed_avg(
        model_fn, build_sgdm(0.05), model_aggregator=aggregator, seed=0, **options
    )


@pytest.mark.parametrize("devices", ["cpu:2", "xla:2"])
@pytest.mark.parametrize("name", CHAINS)
def test_a_round_on_any_device_applies_what_the_chain_gives_alone(name, devices):
    process, clients = fed_avg(CHAINS[name](), devices=devices), toy.arrays().values()
    state, alone = process.initialize(), None
    for _ in range(2):
        w = toy.flat(state)
        updates = [w - toy.local_sgd(w, x, y, 0.05) for x, y in clients]
        alone = aggregate(CHAINS[name](), updates, toy.SIZES, after=alone)
        state, _ = process.next(state, toy.datasets())
        np.testing.assert_allclose(w - toy.flat(state), alone.value, atol=1e-4)
    assert process.next(state, []).state.global_model_weights is state.global_model_weights


def test_a_median_leaves_out_an_empty_client_whatever_its_weight():
    process = fed_avg(
        agg.as_weighted_aggregator(agg.coordinate_median()),
        client_weighting=learning.ClientWeighting.UNIFORM,
    )
    w = toy.flat(process.initialize())
    expected = np.median([toy.local_sgd(w, x, y, 0.05) for x, y in toy.arrays().values()], 0)
    state, _ = toy.run(process, [toy.empty_client(), toy.non_finite_client(), *toy.datasets()])
    np.testing.assert_allclose(toy.flat(state), expected, atol=1e-6)


def test_bounds_give_the_same_on_a_clients_own_rows_as_on_the_whole_table():
    spec = tf.TensorSpec([None, 2], tf.int64), tf.TensorSpec([None, 1], tf.float32)

    def model_fn():
        layers = [keras.layers.Embedding(5000, 3), keras.layers.Flatten(), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((2,), dtype="int64"), *layers])
        return from_keras_model(model, keras.losses.MeanSquaredError(), spec)

    rng, chain = np.random.default_rng(0), agg.zeroing_factory(1.0, agg.clipping_factory(0.2, MEAN))
    cohort = [[(rng.integers(5000, size=(4, 2)), np.full((4, 1), y, "f4"))] for y in (1, 4, 30)]
    assert chain.keeps_zero_rows
    sparse, metrics = toy.run(fed_avg(chain, model_fn), cohort)
    dense, _ = toy.run(fed_avg(chain, model_fn, client_hook=lambda update: None), cohort)
    np.testing.assert_allclose(toy.flat(sparse), toy.flat(dense), atol=1e-7)
    counts = (
        metrics["aggregator"]["zeroed_count"],
        metrics["aggregator"]["zeroing"]["clipped_count"],
    )
    assert counts == (1, 1)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: agg.simulated_secure_sum(1.0, agg.krum()), "only the total"),
        (lambda: agg.simulated_secure_sum(1.0, agg.top_k()), "one format"),
        (lambda: agg.top_k(0.1, agg.clipping_factory(1.0, agg.top_k())), "one format"),
        (lambda: agg.stochastic_quantization(8, agg.simulated_secure_sum(1.0)), "one format"),
        (lambda: agg.stochastic_quantization(8, REMEMBERS), "no longer line up"),
        (lambda: agg.clipping_factory(0.0, MEAN), "`clipping_norm` must be positive"),
        (lambda: agg.zeroing_factory(math.nan, MEAN), "`zeroing_norm` must be positive"),
        (lambda: agg.zeroing_factory(1.0, MEAN, 3.0), "`norm_order`"),
        (lambda: ADAPTIVE(1.0, 1.5, 0.2), "`target_quantile` must be from 0 to 1"),
        (lambda: agg.trimmed_mean(0.6), "`fraction`"),
        (lambda: agg.top_k(0), "`fraction`"),
        (lambda: agg.krum(0.2), "`num_faulty` must be a whole number"),
        (lambda: agg.stochastic_quantization(0), "`bits`"),
        (lambda: agg.simulated_secure_sum(1.0, modulus_bits=8), "`modulus_bits`"),
        (lambda: agg.MeanFactory(MEAN), "`value_sum_factory` must be None"),
    ],
)
def test_wrong_chains_and_arguments_are_refused_with_the_reason(build, reason):
    with pytest.raises(ValueError, match=reason):
        build()
