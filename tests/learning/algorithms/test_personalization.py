import keras
import numpy as np
import pytest

from fedsuite import learning
from fedsuite.learning import algorithms
from fedsuite.learning.aggregators import MeanFactory
from fedsuite.learning.optimizers import build_sgdm
from fedsuite.models import ModelWeights
from support import toy

RATE = 0.05
TRAIN, TEST = toy.arrays(), toy.arrays((5, 9, 3, 6, 10, 2, 7), seed=1)
COHORTS = [["c0", "c3"], ["c3", "c6", "c1"], ["c6", "c0"]]
OPTIONS = {"seed": 0, "devices": "cpu:2"}


def datasets(cohort):
    return toy.datasets({name: TRAIN[name] for name in cohort})


def check_scores(scores, loss_before, loss_after, test=TEST):
    rows = [len(x) for x, _ in test.values()]
    assert [each["client"] for each in scores.per_client] == list(test)
    for when, loss in (("before", loss_before), ("after", loss_after)):
        expected = [loss(name) if count else 0 for name, count in zip(test, rows, strict=True)]
        found = [each[when]["loss"] for each in scores.per_client]
        np.testing.assert_allclose(found, expected, rtol=1e-4)
        pooled = np.average(expected, weights=rows)
        assert getattr(scores, when)["loss"] == pytest.approx(pooled, rel=1e-4)


def test_fine_tuning_scores_before_and_after():
    evaluate = learning.build_fine_tuning_eval(toy.model_fn, build_sgdm(RATE), **OPTIONS)
    weights = ModelWeights([np.ones((3, 1)), np.zeros(1)], [])
    w = toy.flat(weights)
    scores = evaluate(weights, toy.datasets(TEST), toy.datasets(TRAIN))
    check_scores(
        scores,
        lambda k: toy.loss(w, *TEST[k]),
        lambda k: toy.loss(toy.local_sgd(w, *TRAIN[k], RATE), *TEST[k]),
    )

    broken = [toy.non_finite_client()]
    again = evaluate(weights, toy.datasets(TEST) + broken, toy.datasets(TRAIN) + broken)
    assert again.non_finite == ["broken"] and again.after == pytest.approx(scores.after)
    with pytest.raises(ValueError, match="client c6 but the test data of client c0"):
        evaluate(weights, toy.datasets(TEST), toy.datasets(TRAIN)[::-1])

    def half(name, odd):
        return tuple(part[np.arange(len(part)) // 4 % 2 == odd] for part in TRAIN[name])

    check_scores(
        evaluate(weights, toy.datasets(TRAIN)),
        lambda k: toy.loss(w, *half(k, 1)),
        lambda k: toy.loss(toy.local_sgd(w, *half(k, 0), RATE), *half(k, 1)),
        {name: half(name, 1) for name in TRAIN},
    )


def test_ditto_and_fine_tuning_on_top_of_it():
    process = learning.build_ditto(toy.model_fn, 1.5, build_sgdm(RATE), **OPTIONS)
    state, own = process.initialize(), {}
    w = toy.flat(state)
    for cohort in COHORTS:
        for name in cohort:
            v = own.get(name, w)
            for batch in toy.batches(*TRAIN[name]):
                v = v - RATE * (toy.gradient(v, *batch) + 1.5 * (v - w))
            own[name] = v
        ends = [toy.local_sgd(w, *TRAIN[name], RATE) for name in cohort]
        w = np.average(ends, axis=0, weights=[len(TRAIN[name][0]) for name in cohort])
        state, metrics = process.next(state, datasets(cohort))
    assert list(metrics["client_work"]) == ["train", "personal"]
    scores = process.evaluate_personalized(state, toy.datasets(TEST))
    check_scores(
        scores, lambda k: toy.loss(w, *TEST[k]), lambda k: toy.loss(own.get(k, w), *TEST[k])
    )
    with pytest.raises(ValueError, match="Client #0 has no id"):
        process.evaluate_personalized(state, [toy.batches(*TEST["c0"])])

    ditto = algorithms.ditto(build_sgdm(RATE), None, MeanFactory(), proximal_strength=1.5)
    tuned = learning.build_process(
        toy.model_fn, algorithms.with_fine_tuning(ditto, build_sgdm(0.01)), **OPTIONS
    )
    check_scores(
        tuned.evaluate_personalized(state, toy.datasets(TEST), toy.datasets(TRAIN)),
        lambda k: toy.loss(w, *TEST[k]),
        lambda k: toy.loss(toy.local_sgd(own.get(k, w), *TRAIN[k], 0.01), *TEST[k]),
    )


def two_layers():
    """`(x @ u + b) * head`, with the weights `[u, b, head]`."""
    head = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", name="head")
    return toy.wrap(keras.layers.Dense(1, name="body"), head)


def two_layer_loss(w, x, y):
    return toy.loss(w[:4] * w[4], x, y)


def two_layer_sgd(w, batches, rate, trains=1):
    for batch in batches:
        g = toy.gradient(w[:4] * w[4], *batch)
        w = w - rate * np.append(g * w[4], g @ w[:4]) * trains
    return w


def test_fed_per_keeps_the_head_and_does_not_send_it():
    process = learning.build_fed_per(two_layers, build_sgdm(RATE), **OPTIONS)
    state, heads = process.initialize(), dict.fromkeys(TRAIN, 1.0)
    body = toy.flat(state)[:4]
    for cohort in COHORTS:
        ends = [
            two_layer_sgd(np.append(body, heads[k]), toy.batches(*TRAIN[k]), RATE) for k in cohort
        ]
        heads.update({name: end[4] for name, end in zip(cohort, ends, strict=True)})
        body = np.average(ends, axis=0, weights=[len(TRAIN[k][0]) for k in cohort])[:4]
        state, metrics = process.next(state, datasets(cohort))
    np.testing.assert_allclose(toy.flat(state), np.append(body, 1), rtol=1e-4)
    assert metrics["bytes"]["up"] == 2 * 4 * 4
    check_scores(
        process.evaluate_personalized(state, toy.datasets(TEST)),
        lambda k: two_layer_loss(np.append(body, 1), *TEST[k]),
        lambda k: two_layer_loss(np.append(body, heads[k]), *TEST[k]),
    )


def test_fed_recon_and_its_evaluation():
    head = np.array([0, 0, 0, 0, 1])
    options = {"local_layers": "head", "reconstruction_optimizer_fn": build_sgdm(0.02), **OPTIONS}
    process = learning.build_fed_recon(two_layers, build_sgdm(RATE), **options)
    state = process.initialize()
    w = toy.flat(state)
    for cohort in COHORTS:
        ends, rows = [], []
        for name in cohort:
            batches = toy.batches(*TRAIN[name])
            rebuilt = two_layer_sgd(w, batches[::2], 0.02, head)
            ends.append(two_layer_sgd(rebuilt, batches[1::2], RATE, 1 - head))
            rows.append(sum(len(x) for x, _ in batches[1::2]))
        w = np.append(np.average(ends, axis=0, weights=rows)[:4], 1)
        state, _ = process.next(state, datasets(cohort))
    np.testing.assert_allclose(toy.flat(state), w, rtol=1e-4)
    assert len(state.client_memory) == 0
    data = toy.datasets(TEST), toy.datasets(TRAIN)
    for scores in (
        process.evaluate_personalized(state, *data),
        learning.build_fed_recon_eval(two_layers, **options)(state.global_model_weights, *data),
    ):
        check_scores(
            scores,
            lambda k: two_layer_loss(w, *TEST[k]),
            lambda k: two_layer_loss(
                two_layer_sgd(w, toy.batches(*TRAIN[k]), 0.02, head), *TEST[k]
            ),
        )


def normalized():
    norm = keras.layers.BatchNormalization(momentum=0.5, name="norm")
    return toy.wrap(norm, keras.layers.Dense(1, name="head"))


def test_fed_bn_keeps_each_clients_statistics():
    process = learning.build_fed_bn(normalized, build_sgdm(RATE), **OPTIONS)
    first = process.initialize()
    state, _ = toy.run(process, datasets(["c0", "c3"]), rounds=2, state=first)
    for name in ("c0", "c3"):
        moments = np.array([np.zeros(3), np.ones(3)])
        for x, _ in 2 * toy.batches(*TRAIN[name]):
            moments = (moments + np.array([x.mean(0), x.var(0)])) / 2
        gamma, _, *statistics = state.client_memory.get(name)
        np.testing.assert_allclose(statistics, moments, rtol=1e-4, atol=1e-6)
        assert not np.allclose(gamma, 1)
    np.testing.assert_array_equal(state.global_model_weights.non_trainable, [[0] * 3, [1] * 3])
    assert list(toy.flat(state) == toy.flat(first)) == [True] * 6 + [False] * 4


@pytest.mark.parametrize(
    "layers",
    [
        "norm",
        "BatchNormalization",
        keras.layers.BatchNormalization,
        0,
        [-2],
        lambda x: "or" in x.name,
    ],
)
def test_ways_to_choose_local_layers(layers):
    assert algorithms.local_weights(normalized, layers) == ([True, True, False, False], [True] * 2)


@pytest.mark.parametrize(
    ("layers", "message"),
    [("tail", r"'tail'.* norm \(BatchNorm"), (2, "matches 2"), ([0, 1], "not all"), ([], "some")],
)
def test_a_bad_choice_of_local_layers_is_named(layers, message):
    with pytest.raises(ValueError, match=message):
        algorithms.local_weights(normalized, layers)
