import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning
from fedsuite.learning.optimizers import build_adam, build_sgdm
from support import toy

RATE = 0.05
DEVICES = ["cpu:1", "cpu:3", "xla:2"]


@functools.cache
def fed_avg(devices="cpu:2", model_fn=toy.model_fn, seed=0):
    return learning.build_weighted_fed_avg(model_fn, build_sgdm(RATE), devices=devices, seed=seed)


@pytest.mark.parametrize("devices", DEVICES)
def test_weighted_rounds_match_numpy(devices):
    process, clients = fed_avg(devices), toy.arrays()
    w = toy.flat(process.initialize())
    for _ in range(3):
        ends = [toy.local_sgd(w, x, y, RATE) for x, y in clients.values()]
        w = np.average(ends, axis=0, weights=toy.SIZES)
    state, metrics = toy.run(process, toy.datasets(clients), rounds=3)
    np.testing.assert_allclose(toy.flat(state), w, rtol=1e-5)
    assert metrics["client_work"]["train"]["num_examples"] == sum(toy.SIZES)
    assert metrics["client_work"]["train"]["num_batches"] == sum(-(-n // 4) for n in toy.SIZES)


@pytest.mark.parametrize(
    "build",
    [
        learning.build_unweighted_fed_avg,
        functools.partial(
            learning.build_weighted_fed_avg, client_weighting=learning.ClientWeighting.UNIFORM
        ),
    ],
)
def test_uniform_weighting_matches_numpy(build):
    process = build(toy.model_fn, build_sgdm(RATE), build_sgdm(0.5))
    w = toy.flat(process.initialize())
    mean = np.mean([toy.local_sgd(w, x, y, RATE) for x, y in toy.arrays().values()], axis=0)
    state, _ = toy.run(process, toy.datasets())
    np.testing.assert_allclose(toy.flat(state), (w + mean) / 2, rtol=1e-5)


@pytest.mark.parametrize("devices", DEVICES)
def test_training_loss_is_taken_before_each_step_and_weighted_by_rows(devices):
    process, total = fed_avg(devices), 0.0
    for x, y in toy.arrays().values():
        w = toy.flat(process.initialize())
        for batch in toy.batches(x, y):
            total += len(batch[0]) * toy.loss(w, *batch)
            w = w - RATE * toy.gradient(w, *batch)
    train = toy.run(process, toy.datasets())[1]["client_work"]["train"]
    assert list(train) == ["mean_absolute_error", "loss", "num_examples", "num_batches"]
    assert train["loss"] == pytest.approx(total / sum(toy.SIZES), rel=1e-5)


@pytest.mark.parametrize("devices", DEVICES)
def test_any_dataset_or_list_of_batches_trains_like_ours(devices):
    process, clients = fed_avg(devices), list(toy.arrays().values())
    plain = [tf.data.Dataset.from_tensor_slices(pair).batch(toy.BATCH_SIZE) for pair in clients]
    mixed = [plain[0], toy.batches(*clients[1]), *toy.datasets()[2:]]
    expected = toy.flat(toy.run(process, toy.datasets())[0])
    for cohort in (plain, mixed):
        np.testing.assert_allclose(toy.flat(toy.run(process, cohort)[0]), expected, rtol=1e-5)


@pytest.mark.parametrize("devices", DEVICES)
def test_a_non_finite_client_is_left_out_counted_and_logged(devices, caplog):
    process = fed_avg(devices)
    clean, clean_metrics = toy.run(process, toy.datasets())
    state, metrics = toy.run(process, [toy.non_finite_client(), *toy.datasets()])
    np.testing.assert_allclose(toy.flat(state), toy.flat(clean), rtol=1e-6)
    assert metrics["client_work"]["train"] == pytest.approx(clean_metrics["client_work"]["train"])
    assert (metrics["clients"]["non_finite"], metrics["finalizer"]["update_non_finite"]) == (1, 0)
    assert "broken" in caplog.text


@pytest.mark.parametrize(
    "build", [learning.build_weighted_fed_avg, learning.build_unweighted_fed_avg]
)
def test_a_round_without_a_usable_client_changes_neither_model_nor_optimizer(build):
    process = build(toy.model_fn, build_sgdm(RATE), build_adam(0.1))
    before, _ = toy.run(process, toy.datasets())
    for cohort in ([], [toy.non_finite_client()], [toy.empty_client()]):
        after, metrics = process.next(before, cohort)
        assert after.global_model_weights is before.global_model_weights
        assert after.finalizer is before.finalizer
        assert (after.round_num, metrics["finalizer"]["update_non_finite"]) == (2, 1)


def with_batch_norm():
    frozen = keras.layers.Dense(1, trainable=False)
    return toy.wrap(keras.layers.BatchNormalization(momentum=0.5), frozen)


@pytest.mark.parametrize("devices", ["cpu:2", "xla:2"])
def test_statistics_are_a_plain_mean_that_bypasses_the_server_optimizer(devices):
    process = learning.build_weighted_fed_avg(
        with_batch_norm, build_sgdm(RATE), build_sgdm(0.0), devices=devices
    )
    ends = []
    for x, y in toy.arrays().values():
        moments = np.array([np.zeros(3), np.ones(3)])
        for rows, _ in toy.batches(x, y):
            moments = (moments + np.array([rows.mean(0), rows.var(0)])) / 2
        ends.append(moments)
    first = process.initialize()
    state, _ = process.next(first, [*toy.datasets(), toy.empty_client()])
    mean, variance, *frozen = process.get_model_weights(state).non_trainable
    np.testing.assert_allclose([mean, variance], np.mean(ends, axis=0), rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(frozen[0], first.global_model_weights.non_trainable[2])
    np.testing.assert_array_equal(toy.flat(state), toy.flat(first))


def with_dropout():
    return toy.wrap(keras.layers.Dense(5), keras.layers.Dropout(0.3), keras.layers.Dense(1))


def shuffled_cohort():
    return toy.datasets(preprocess=SHUFFLED)


SHUFFLED = toy.pipeline(epochs=2, shuffle=8)


def test_a_seed_fixes_every_bit_whatever_the_order_of_the_cohort():
    again = learning.build_weighted_fed_avg(with_dropout, build_sgdm(RATE), devices="cpu:2", seed=0)
    first, _ = toy.run(fed_avg("cpu:2", with_dropout), shuffled_cohort(), rounds=3)
    second, _ = toy.run(again, shuffled_cohort()[::-1], rounds=3)
    np.testing.assert_array_equal(toy.flat(first), toy.flat(second))


@pytest.mark.parametrize("devices", ["cpu:1", "xla:2"])
def test_shuffles_and_dropout_are_the_same_on_other_devices(devices):
    expected, _ = toy.run(fed_avg("cpu:2", with_dropout), shuffled_cohort(), rounds=2)
    state, _ = toy.run(fed_avg(devices, with_dropout), shuffled_cohort(), rounds=2)
    np.testing.assert_allclose(toy.flat(state), toy.flat(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("model_fn", "cohort"), [(with_dropout, toy.datasets), (toy.model_fn, shuffled_cohort)]
)
def test_draws_differ_by_seed_round_and_client(model_fn, cohort):
    process = fed_avg("cpu:2", model_fn)
    state, (client, *_) = process.initialize(), cohort()
    twin = toy.dataset("twin", *toy.arrays()["c0"], client.pipeline)
    results = [
        process.next(state, [client]),
        process.next(state._replace(seed=1), [client]),
        process.next(state._replace(round_num=1), [client]),
        process.next(state, [twin]),
        process.next(state, [client, client]),
    ]
    assert len({toy.flat(result.state).round(5).tobytes() for result in results}) == len(results)


def test_an_unset_seed_comes_from_the_generator_that_keras_seeds():
    def first_weights():
        return toy.flat(learning.build_weighted_fed_avg(toy.model_fn, build_sgdm()).initialize())

    keras.utils.set_random_seed(3)
    first, second = first_weights(), first_weights()
    keras.utils.set_random_seed(3)
    assert np.array_equal(first, first_weights()) and not np.array_equal(first, second)


def test_a_state_is_a_value():
    process = fed_avg()
    state = process.initialize()
    before = toy.flat(state)
    once, twice = (process.next(state, toy.datasets()).state for _ in range(2))
    weights = process.get_model_weights(state)
    loaded = process.set_model_weights(once, weights)
    weights.trainable[0][:] = 7
    np.testing.assert_array_equal(toy.flat(once), toy.flat(twice))
    np.testing.assert_array_equal(toy.flat(state), before)
    np.testing.assert_array_equal(toy.flat(loaded), before)


def test_hparams_can_be_changed_between_rounds():
    process = fed_avg()
    state = process.set_hparams(process.initialize(), {"client_work": {"learning_rate": 0.01}})
    assert process.get_hparams(state) == {
        "client_work": {"learning_rate": np.float32(0.01)},
        "finalizer": {"learning_rate": 1.0},
    }
    expected = toy.local_sgd(toy.flat(state), *toy.arrays()["c0"], 0.01)
    state, _ = process.next(state, toy.datasets()[:1])
    np.testing.assert_allclose(toy.flat(state), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="Unknown hyperparameter 'momentum'"):
        process.set_hparams(state, {"finalizer": {"momentum": 0.9}})


def test_a_hook_sees_each_usable_update():
    seen = []
    process = learning.build_weighted_fed_avg(
        toy.model_fn, build_sgdm(RATE), client_hook=seen.append
    )
    w, clients = toy.flat(process.initialize()), toy.arrays()
    toy.run(process, [*toy.datasets(), toy.non_finite_client()])
    assert sorted(update.client for update in seen) == list(clients)
    for update in seen:
        x, y = clients[update.client]
        sent = np.concatenate([part.ravel() for part in update.messages["update"]])
        np.testing.assert_allclose(sent, w - toy.local_sgd(w, x, y, RATE), atol=1e-6)
        assert update.weight == update.metrics["train"]["num_examples"] == len(x)


def test_bad_arguments_are_named():
    process, (client, *_) = fed_avg(), toy.datasets()
    state = process.initialize()
    with pytest.raises(TypeError, match="one dataset for each client"):
        process.next(state, client)
    with pytest.raises(TypeError, match=r"Client c0 .* preprocessed"):
        process.next(state, [client.records])
    with pytest.raises(ValueError, match="Client #0 cannot be used: its dataset never ends"):
        process.next(state, [client.repeat()])
    with pytest.raises(ValueError, match=r"Client #0 .* shape \(2, 5\)"):
        process.next(state, [[(np.ones((2, 5)), np.ones((2, 1)))]])
    with pytest.raises(TypeError, match="build_sgdm"):
        learning.build_weighted_fed_avg(toy.model_fn, 0.1)
    with pytest.raises(TypeError, match="unweighted form"):
        plain_mean = learning.aggregators.UnweightedMeanFactory()
        learning.build_weighted_fed_avg(toy.model_fn, build_sgdm(), model_aggregator=plain_mean)
