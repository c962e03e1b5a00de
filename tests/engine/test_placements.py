"""The same round on other devices. `benchmarks/test_meshes.py` compiles all six tasks."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning, mesh
from fedsuite.engine.round_work import deal
from fedsuite.learning.optimizers import build_adam, build_sgdm
from fedsuite.models import from_keras_model
from support import small_tasks, toy


@pytest.mark.parametrize("name", small_tasks.NAMES)
def test_four_logical_devices_give_the_result_of_one_lane(name):
    strategy = tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(4)])
    assert len(mesh.place(strategy).table_devices) == 4
    small_tasks.assert_like_one_lane(name, strategy)


@pytest.mark.parametrize("name", ["shakespeare_character", "stackoverflow_tag"])
def test_one_compiled_program_gives_that_result_and_passes_the_tpu_bridge(name):
    (shapes,) = small_tasks.compiled_shapes_while(
        lambda: small_tasks.assert_like_one_lane(name, "xla:1")
    )
    assert shapes.graph.model.vectorized
    small_tasks.assert_passes_tpu_bridge(shapes)


class Counting(keras.layers.Layer):
    calls = 0

    def call(self, inputs):
        Counting.calls += 1
        return inputs


@pytest.mark.parametrize("devices", ["cpu:3", "xla:2"])
def test_nothing_is_traced_again_for_other_clients_or_cohorts(devices):
    process = learning.build_weighted_fed_avg(
        lambda: toy.wrap(Counting(), keras.layers.Dense(1)), build_adam(0.01), devices=devices
    )
    state, _ = toy.run(process, toy.datasets())
    traced = Counting.calls
    for sizes in [(1,), (200, 2), range(19)]:
        state, _ = process.next(state, toy.datasets(toy.arrays(sizes)))
    assert Counting.calls == traced


def test_padded_steps_leave_optimizer_counters_alone_for_any_number_of_slots():
    def trained(devices):
        process = learning.build_weighted_fed_avg(
            toy.model_fn, build_adam(0.1), seed=0, devices=devices
        )
        return toy.flat(toy.run(process, toy.datasets())[0])

    expected = trained("cpu:1")
    for slots in (1, 3):
        compiled = trained(mesh.place("xla:2", clients_per_core=slots))
        np.testing.assert_allclose(compiled, expected, atol=1e-5)


class Centring(keras.layers.Layer):
    def call(self, inputs):
        return inputs - keras.ops.mean(inputs, axis=0)


class Careless(keras.metrics.Sum):
    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(y_pred)


@pytest.mark.parametrize(
    ("model_fn", "what"),
    [
        (lambda: toy.wrap(Centring(), keras.layers.Dense(1)), "outputs"),
        (lambda: toy.wrap(keras.layers.Dense(1), metrics=[Careless("total")]), "metric 'total'"),
    ],
)
def test_a_model_that_notices_padding_is_refused_on_accelerators(model_fn, what):
    process = learning.build_weighted_fed_avg(model_fn, build_sgdm(), devices="xla:1", seed=0)
    with pytest.raises(ValueError, match=f"padding changes this model's {what}"):
        toy.run(process, toy.datasets())


def test_batches_of_changing_shape_train_on_lanes_and_are_refused_on_accelerators():
    def model_fn():
        model = keras.Sequential([keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)])
        spec = {"x": tf.TensorSpec([None, None, 3]), "y": toy.BATCH_SPEC[1]}
        return from_keras_model(model, keras.losses.MeanSquaredError(), spec)

    x, y = toy.arrays()["c0"]
    pairs = enumerate(toy.batches(x, y), start=1)
    client = [{"x": np.repeat(rows[:, None], n, 1), "y": labels} for n, (rows, labels) in pairs]
    process = learning.build_weighted_fed_avg(model_fn, build_sgdm(0.1))
    expected = toy.local_sgd(toy.flat(process.initialize()), x, y, 0.1)
    np.testing.assert_allclose(toy.flat(toy.run(process, [client])[0]), expected, atol=1e-5)
    with pytest.raises(ValueError, match="shape is fixed"):
        toy.run(learning.build_weighted_fed_avg(model_fn, build_sgdm(), devices="xla:1"), [client])


class Noisy(keras.layers.Layer):
    def call(self, inputs):
        return inputs + keras.random.normal(keras.ops.shape(inputs))


def test_a_layers_unseeded_draws_follow_the_state():
    process = learning.build_weighted_fed_avg(
        lambda: toy.wrap(Noisy(), keras.layers.Dense(1)), build_sgdm(0.1), seed=0
    )
    first = process.initialize()
    once, twice, later = (
        toy.flat(process.next(state, toy.datasets()).state)
        for state in (first, first, first._replace(round_num=1))
    )
    assert np.array_equal(once, twice) and not np.allclose(once, later)


@pytest.mark.parametrize("seed", range(5))
def test_dealing_uses_every_item_once_and_evens_out_the_load(seed):
    costs = sorted(np.random.default_rng(seed).lognormal(size=40), reverse=True)
    hands = deal(costs, 3)
    loads = [sum(costs[item] for item in hand) for hand in hands]
    assert sorted(item for hand in hands for item in hand) == list(range(40))
    assert max(loads) <= 4 / 3 * max(sum(costs) / 3, costs[0])
