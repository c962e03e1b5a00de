"""What holds for every algorithm and every aggregator."""

import functools
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning
from fedsuite.learning import ClientMemory, ClientWeighting, aggregators, algorithms, conditions
from fedsuite.learning.optimizers import build_sgdm
from fedsuite.learning.privacy import Sampling
from fedsuite.models import ModelWeights
from support import toy

SGD, MOMENTUM, MEAN = build_sgdm(0.05), build_sgdm(0.03, 0.5), aggregators.MeanFactory()
BY_ROWS = (None, MEAN, ClientWeighting.NUM_EXAMPLES)
SHUFFLED = toy.pipeline(epochs=2, shuffle=8)
LAST_LAYER = ModelWeights([False, False, True, True], [])
PRIVATE = aggregators.DifferentiallyPrivateFactory


def model_fn():
    return toy.wrap(keras.layers.Dense(4, "tanh"), keras.layers.Dropout(0.2), keras.layers.Dense(1))


def in_trouble(algorithm):
    algorithm = conditions.with_stragglers(conditions.with_dropouts(algorithm, 0.2), 0.5)
    return conditions.with_scaled_updates(conditions.with_flipped_labels(algorithm, 0.3, 1), 0.3)


ALGORITHMS = {
    "fed_avg": algorithms.fed_avg(SGD, *BY_ROWS),
    "fed_avg_with_optimizer_schedule": algorithms.fed_avg_with_optimizer_schedule(
        build_sgdm, *BY_ROWS, learning_rate_fn=lambda r: 0.05 / (1 + int(r))
    ),
    "fed_sgd": algorithms.fed_sgd(*BY_ROWS),
    "fed_prox": algorithms.fed_prox(SGD, *BY_ROWS, proximal_strength=0.5),
    "fed_nova": algorithms.fed_nova(MOMENTUM, *BY_ROWS),
    "scaffold": algorithms.scaffold(SGD, *BY_ROWS, num_clients=20),
    "mime": algorithms.mime(MOMENTUM, *BY_ROWS),
    "mime_lite": algorithms.mime_lite(MOMENTUM, *BY_ROWS),
    "q_fed_avg": algorithms.q_fed_avg(SGD, None, MEAN),
    "fed_buff": algorithms.fed_buff(SGD, *BY_ROWS, concurrency=10),
    "centralized": algorithms.centralized(MOMENTUM),
    "ditto": algorithms.ditto(SGD, *BY_ROWS, proximal_strength=0.5),
    "fed_per": algorithms.fed_per(SGD, *BY_ROWS, local=LAST_LAYER),
    "fed_recon": algorithms.fed_recon(SGD, *BY_ROWS, local=LAST_LAYER),
}
AGGREGATORS = {
    "unweighted_mean": aggregators.UnweightedMeanFactory(),
    "zeroing_and_clipping": aggregators.robust_aggregator(),
    "coordinate_median": aggregators.coordinate_median(),
    "trimmed_mean": aggregators.trimmed_mean(),
    "geometric_median": aggregators.geometric_median(),
    "multi_krum": aggregators.multi_krum(),
    "quantization": aggregators.stochastic_quantization(),
    "top_k": aggregators.top_k(0.3),
    "secure_sum": aggregators.simulated_secure_sum(100.0, bits=24),
    "adaptive_gaussian": aggregators.dp_aggregator(0.1, 7, privacy_seed=0),
    "tree": PRIVATE.tree_aggregation(0.1, 7, 1.0, noise_seed=0, sampling=Sampling("epochs", 7, 7)),
}
CASES = {
    **ALGORITHMS,
    "conditions": in_trouble(ALGORITHMS["scaffold"]),
    **{name: algorithms.fed_avg(SGD, None, each) for name, each in AGGREGATORS.items()},
}

# Between them: client memory, inputs, two messages, two passes, and a stacking aggregator.
ALWAYS_COMPILED = ("conditions", "fed_recon", "coordinate_median")


@functools.cache
def process(name, devices="cpu:3"):
    return learning.build_process(model_fn, CASES[name], seed=0, devices=devices)


def cohort():
    return toy.datasets(preprocess=SHUFFLED)


def extra(client):
    return SHUFFLED(client.records)


def everything(state):
    """Every number in a state, clients' memory included."""
    parts = []
    for leaf in tf.nest.flatten(state._replace(privacy=())):
        nested = [leaf.get(key) for key in sorted(leaf)] if isinstance(leaf, ClientMemory) else leaf
        parts += [np.ravel(part).astype(np.float64) for part in tf.nest.flatten(nested)]
    return np.concatenate(parts)


def test_the_table_has_every_algorithm():
    others = {"fine_tuning", "local_weights", "reconstruction"}
    names = {name for name in algorithms.__all__ if not name.startswith(("build_", "with_"))}
    assert names - others == set(ALGORITHMS)


@pytest.mark.parametrize("name", CASES)
def test_an_old_state_repeats_bit_for_bit_in_any_order_of_clients(name):
    old, _ = toy.run(process(name), cohort())
    before = everything(old)
    first, second = (toy.run(process(name), c, 2, old)[0] for c in (cohort(), cohort()[::-1]))
    afresh, _ = toy.run(process(name), cohort(), 3)
    np.testing.assert_array_equal(everything(old), before)
    np.testing.assert_array_equal(everything(first), everything(second))
    np.testing.assert_array_equal(everything(first), everything(afresh))
    assert not np.allclose(toy.flat(first), toy.flat(old))


@pytest.mark.parametrize("devices", ["cpu:1", "xla:2"])
@pytest.mark.parametrize("name", CASES)
def test_devices_do_not_change_the_result(name, devices):
    if devices == "xla:2" and name not in ALWAYS_COMPILED and not os.getenv("FEDSUITE_SLOW_TESTS"):
        pytest.skip("compiling takes seconds for each case; FEDSUITE_SLOW_TESTS=1 runs them all")
    expected, expected_metrics = toy.run(process(name), cohort(), 2)
    state, metrics = toy.run(process(name, devices), cohort(), 2)
    np.testing.assert_allclose(everything(state), everything(expected), rtol=1e-3, atol=1e-4)
    train = expected_metrics["client_work"]["train"]
    assert metrics["client_work"]["train"] == pytest.approx(train, rel=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_non_finite_client_does_no_harm(name):
    first = process(name).initialize()
    state, metrics = process(name).next(first, [extra(toy.non_finite_client()), *cohort()])
    # Pooled data has no client to leave out, so the round is.
    expected = first if name == "centralized" else process(name).next(first, cohort()).state
    np.testing.assert_allclose(toy.flat(state), toy.flat(expected), rtol=1e-5, atol=1e-6)
    assert metrics["clients"]["non_finite"] == 1 and "broken" not in state.client_memory
    assert np.isfinite(everything(state._replace(distributor=()))).all()


@pytest.mark.parametrize("name", CASES)
def test_an_empty_client_or_cohort_does_no_harm(name):
    first, empty = process(name).initialize(), extra(toy.empty_client())
    clean, state = (process(name).next(first, c).state for c in (cohort(), [empty, *cohort()]))
    step, expected = toy.flat(state) - toy.flat(first), toy.flat(clean) - toy.flat(first)
    if name == "unweighted_mean":  # As in TFF, it counts as an update of zero.
        expected *= 7 / 8
    np.testing.assert_allclose(step, expected, rtol=1e-4, atol=1e-6)
    for nobody in ([], [empty]):
        after, _ = process(name).next(clean, nobody)
        assert np.isfinite(everything(after._replace(distributor=()))).all()
        noised = CASES[name].aggregators["update"].private
        assert np.array_equal(toy.flat(after), toy.flat(clean)) != noised


AS_FED_AVG = {
    "FedProx at 0": algorithms.fed_prox(SGD, *BY_ROWS, proximal_strength=0),
    "q-FedAvg at 0": algorithms.q_fed_avg(SGD, *BY_ROWS, q=0),
    "FedNova on equal clients": algorithms.fed_nova(SGD, *BY_ROWS),
    "MimeLite on plain SGD": algorithms.mime_lite(SGD, *BY_ROWS),
    "FedBuff, one client at a time": algorithms.fed_buff(SGD, *BY_ROWS, concurrency=1),
    "SCAFFOLD on one client": algorithms.scaffold(SGD, *BY_ROWS, num_clients=1),
    "conditions that nobody meets": conditions.with_scaled_updates(
        conditions.with_stragglers(ALGORITHMS["fed_avg"], 0), 0
    ),
}


@functools.cache
def linear(name):
    algorithm = AS_FED_AVG.get(name, ALGORITHMS["fed_avg"])
    return learning.build_process(toy.model_fn, algorithm, seed=0)


@pytest.mark.parametrize("name", AS_FED_AVG)
def test_it_reduces_to_fed_avg(name):
    sizes = {"FedNova on equal clients": (9, 10, 12), "SCAFFOLD on one client": (14,)}
    clients = toy.datasets(toy.arrays(sizes.get(name, toy.SIZES)))
    found, expected = (toy.flat(toy.run(linear(each), clients, 3)[0]) for each in (name, "FedAvg"))
    np.testing.assert_allclose(found, expected, rtol=1e-4)
