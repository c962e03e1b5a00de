import dataclasses
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning, mesh, simulation
from fedsuite.learning import aggregators as agg
from fedsuite.learning.optimizers import build_sgdm
from fedsuite.learning.privacy import Accountant, Sampling, guard
from support import toy

PRIVATE = agg.DifferentiallyPrivateFactory
CLIP, COHORT = 0.05, 4
POISSON, UNIFORM, EPOCHS = (Sampling(kind, 7, 2) for kind in ("poisson", "uniform", "epochs"))


def with_batch_norm():
    layers = keras.layers
    return toy.wrap(layers.BatchNormalization(momentum=0.5), layers.Dropout(0.2), layers.Dense(1))


def fed_avg(aggregator, model_fn=toy.model_fn, devices="cpu:2"):
    return learning.build_unweighted_fed_avg(
        model_fn, build_sgdm(0.05), model_aggregator=aggregator, devices=devices, seed=0
    )


@functools.cache
def adaptive(devices="cpu:2"):
    options = {"initial_l2_norm_clip": CLIP, "clipped_count_stddev": 0.5}
    return fed_avg(agg.dp_aggregator(0.5, COHORT, **options), with_batch_norm, devices)


@functools.cache
def ftrl():
    return fed_avg(PRIVATE.tree_aggregation(1.0, 2, CLIP, sampling=EPOCHS))


def everything(state):
    return np.concatenate([np.ravel(w) for w in tf.nest.flatten(state.global_model_weights)])


@pytest.mark.parametrize("devices", ["cpu:2", "xla:2"])
def test_one_client_moves_weights_statistics_and_count_by_at_most_the_sensitivity(devices):
    """One state has one noise, so the difference of two rounds from it is that before noise."""
    process, others = adaptive(devices), toy.datasets()[:3]
    state, (x, y) = process.initialize(), toy.arrays()["c6"]

    def released(cohort):
        after, metrics = process.next(state, cohort)
        clip = metrics["aggregator"]["zeroing"]["dp_query_metrics"]["clip"]
        assert after.privacy.rounds == 1 and not metrics["finalizer"]["update_non_finite"]
        return everything(after) * COHORT / CLIP, np.log(clip) / 0.2 * COHORT

    extras = [toy.dataset("new", x * scale, y) for scale in (1, 5, 1e4, 1e19)]
    for cohort in (others, []):
        weights, count = released(cohort)
        moves = [
            released([extra, *cohort])
            for extra in (*extras, toy.empty_client(), toy.non_finite_client())
        ]
        distances = [np.linalg.norm(each - weights) for each, _ in moves]
        assert 0.999 < max(distances) < 1.0001 and max(distances[-2:]) < 1e-4
        assert max(abs(each - count) for _, each in moves) < 0.5001
        assert np.linalg.norm((moves[1][0] - weights)[-6:]) > 0.5  # Statistics are within it.


def test_an_empty_round_adds_noise_to_every_weight_and_statistic():
    process, changes = adaptive(), []
    first = process.initialize()
    for number in range(60):
        ledger = first.privacy._replace(noise_key=np.array([number, 0]))
        changes.append(everything(process.next(first._replace(privacy=ledger), []).state))
    stddev = (0.5**-2 - 1) ** -0.5 * CLIP / COHORT
    changes = (np.array(changes) - everything(first)) / stddev
    assert changes.std() == pytest.approx(1, abs=0.08) and changes.std(0).min() > 0.7


def test_epsilon_is_reported_for_each_round_and_claims_no_amplification_unless_told():
    _, metrics = toy.run(adaptive(), toy.datasets()[:2], rounds=3)
    expected = {"epsilon": Accountant(0.5).epsilon(3), "delta": 1e-5, "epsilon_is_nominal": 0}
    assert metrics["privacy"] == expected


def test_keys_are_secret_whatever_the_seeds():
    ledgers = []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        ledgers.append(adaptive().initialize().privacy)
    words = np.ravel([(ledger.noise_key, ledger.sampling_key) for ledger in ledgers])
    assert len(set(words)) == 8 and words.dtype == np.int64


def test_another_host_takes_the_chiefs_keys(monkeypatch):
    chiefs = np.array([[1, 2], [3, 2**62]])
    monkeypatch.setattr(guard, "sum_across_hosts", lambda placement, own: own + chiefs)
    monkeypatch.setattr(mesh.Placement, "is_chief", False)
    ledger = adaptive().initialize().privacy
    np.testing.assert_array_equal([ledger.noise_key, ledger.sampling_key], chiefs)


def test_a_privacy_seed_repeats_a_run_and_makes_epsilon_nominal():
    process = fed_avg(PRIVATE.gaussian_fixed(1.0, 2, CLIP, sampling=POISSON, privacy_seed=5))
    (first, metrics), (second, _) = (toy.run(process, toy.datasets()[:2]) for _ in range(2))
    np.testing.assert_array_equal(toy.flat(first), toy.flat(second))
    np.testing.assert_array_equal(*map(simulation.sampling_key, (first, second)))
    assert metrics["privacy"]["epsilon_is_nominal"] == 1
    assert metrics["privacy"]["epsilon"] == Accountant(1.0, POISSON).epsilon(1)


def test_a_state_restored_from_plain_arrays_goes_on_with_the_same_cohorts_and_noise():
    def run(state, rounds):
        for _ in range(rounds):
            state, _ = ftrl().next(state, simulation.next_cohort(EPOCHS, state, toy.datasets()))
        return state

    middle = run(ftrl().initialize(), 2)
    arrays = tf.nest.map_structure(np.array, middle.privacy)
    assert all(array.dtype != object for array in arrays)
    restored = middle._replace(privacy=arrays)
    np.testing.assert_array_equal(toy.flat(run(middle, 6)), toy.flat(run(restored, 6)))


def test_compression_goes_before_the_clip():
    process = fed_avg(
        agg.stochastic_quantization(1, PRIVATE.gaussian_fixed(1.0, 1, CLIP)), with_batch_norm
    )
    state = process.initialize()
    without, with_one = (process.next(state, each).state for each in ([], toy.datasets()[:1]))
    assert np.linalg.norm(everything(with_one) - everything(without)) == pytest.approx(CLIP, 1e-4)


def test_cohorts_outside_the_accounting_are_refused():
    (a, b, *_), plain = toy.datasets(), toy.batches(*toy.arrays()["c0"])
    uniform = fed_avg(PRIVATE.gaussian_fixed(1.0, 2, CLIP, sampling=UNIFORM))
    used, _ = toy.run(ftrl(), [a])
    for process, state, cohort, reason in [
        (adaptive(), None, [a, b, toy.datasets()[0]], "c0 is in the cohort 2 times"),
        (adaptive(), None, [plain, a, plain], "#0 is in the cohort 2 times"),
        (uniform, None, [a], "cohorts of 2 clients, but this one has 1"),
        (uniform, None, [a, plain], "#1 has no id"),
        (uniform, used, [a, b], "other noise or sampling"),
        (ftrl(), used, [b, a], "c0 has already taken part"),
    ]:
        with pytest.raises(ValueError, match=reason):
            toy.run(process, cohort, state=state)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (
            {
                "aggregators": {
                    "update": agg.top_k(0.5, PRIVATE.gaussian_fixed(1, 2, 1, sampling=POISSON))
                }
            },
            "keep memory",
        ),
        ({"init_memory": lambda weights: tf.zeros(1)}, "keep memory"),
        ({"pools": True}, "pools"),
        ({"init_plan": lambda: np.zeros(1)}, "earlier cohorts"),
        (
            {"aggregators": {"update": agg.MeanFactory(), "more": agg.dp_aggregator(0.1, 9)}},
            "only one",
        ),
    ],
)
def test_algorithms_with_another_way_to_the_model_are_refused(changes, reason):
    private = PRIVATE.gaussian_fixed(1.0, 2, CLIP, sampling=UNIFORM)
    algorithm = learning.algorithms.fed_avg(build_sgdm(), None, private)
    with pytest.raises(ValueError, match=reason):
        learning.build_process(toy.model_fn, dataclasses.replace(algorithm, **changes))
