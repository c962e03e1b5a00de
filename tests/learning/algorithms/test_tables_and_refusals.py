import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning
from fedsuite.baselines import NumTokensCounter
from fedsuite.learning import ClientWeighting, aggregators, algorithms
from fedsuite.learning.optimizers import build_adam, build_adamw, build_sgdm, schedule_learning_rate
from fedsuite.models import from_keras_model
from support import toy

SGD, MEAN = build_sgdm(0.3, 0.5), aggregators.MeanFactory()
WORDS = 40


def language_model():
    layers = [keras.layers.Embedding(WORDS, 3), keras.layers.Dense(4, "softmax")]
    model = keras.Sequential([keras.Input((2,), dtype="int64"), *layers])
    spec = (tf.TensorSpec([None, 2], tf.int64),) * 2
    loss = keras.losses.SparseCategoricalCrossentropy()
    return from_keras_model(model, loss, spec, metrics=[NumTokensCounter([0])])


def speakers():
    rng = np.random.default_rng(0)
    return [
        [(rng.integers(WORDS, size=(3, 2)), rng.integers(4, size=(3, 2))) for _ in range(count)]
        for count in (1, 3, 4)
    ]


ROW_SPARSE = {
    "fed_prox": algorithms.fed_prox(SGD, None, MEAN, proximal_strength=1.0),
    "fed_sgd": algorithms.fed_sgd(None, MEAN),
    "q_fed_avg": algorithms.q_fed_avg(SGD, None, MEAN),
    "schedule": algorithms.fed_avg_with_optimizer_schedule(
        build_adam, None, MEAN, learning_rate_fn=lambda r: 0.1
    ),
}


@pytest.mark.parametrize("name", ROW_SPARSE)
def test_fetching_only_a_clients_rows_is_exact(name, monkeypatch):
    assert ROW_SPARSE[name].row_sparse
    results = []
    for kernels in "10":
        monkeypatch.setenv("FEDSUITE_KERNELS", kernels)
        process = learning.build_process(language_model, ROW_SPARSE[name], seed=0)
        results.append(toy.flat(toy.run(process, speakers(), 2)[0]))
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-6)


def test_weight_decay_needs_every_row():
    assert not algorithms.fed_prox(build_adamw(0.1), None, MEAN, proximal_strength=1).row_sparse


def test_clients_can_be_weighted_by_tokens():
    seen, tokens = {}, ClientWeighting.NUM_TOKENS
    process = learning.build_weighted_fed_avg(
        language_model,
        SGD,
        client_weighting=tokens,
        client_hook=lambda update: seen.update({update.client: update.weight}),
    )
    toy.run(process, speakers())
    counts = [sum(np.count_nonzero(y) for _, y in batches) for batches in speakers()]
    assert seen == {f"#{place}": count for place, count in enumerate(counts)}
    with pytest.raises(ValueError, match="needs a metric named `num_tokens`"):
        learning.build_weighted_fed_avg(toy.model_fn, SGD, client_weighting=tokens)


PRIVATE = aggregators.DifferentiallyPrivateFactory.gaussian_fixed(1.0, 10, 1.0)
MEDIAN = aggregators.coordinate_median()
DISGUISED = aggregators.as_weighted_aggregator(MEDIAN)
SCHEDULED = schedule_learning_rate(SGD, lambda step: 0.1)


@pytest.mark.parametrize(
    ("builder", "arguments", "options", "reason"),
    [
        ("fed_nova", [SGD], {"model_aggregator": PRIVATE}, "numbers of steps"),
        ("q_fed_avg", [SGD], {"model_aggregator": PRIVATE}, "losses, which are private"),
        ("scaffold", [SGD], {"model_aggregator": PRIVATE, "num_clients": 9}, "control variates"),
        ("mime", [SGD], {"model_aggregator": PRIVATE}, "full gradients"),
        ("mime", [SGD], {"full_gradient_aggregator": PRIVATE}, "twice a round"),
        ("mime", [SGD], {"full_gradient_aggregator": aggregators.top_k()}, "cannot keep memory"),
        ("fed_buff", [SGD], {"model_aggregator": PRIVATE}, "how stale"),
        ("q_fed_avg", [SGD], {"model_aggregator": MEDIAN}, "ignores weights"),
        ("q_fed_avg", [SGD], {"model_aggregator": DISGUISED}, "ignores weights"),
        (
            "fed_nova",
            [SGD],
            {"model_aggregator": MEDIAN, "client_weighting": ClientWeighting.NUM_EXAMPLES},
            "would have no effect",
        ),
        ("fed_nova", [build_adam(0.1)], {}, "must be `build_sgdm`"),
        ("fed_nova", [build_sgdm(0.1, 1.0)], {}, "momentum below 1"),
        ("scaffold", [SCHEDULED], {"num_clients": 9}, "no schedule of its own"),
        ("q_fed_avg", [SCHEDULED], {}, "one client rate"),
        ("q_fed_avg", [SGD], {"q": -1}, "q must be a nonnegative"),
        ("scaffold", [SGD], {"num_clients": 0}, "num_clients must be a positive"),
        ("fed_buff", [SGD], {"concurrency": 0.5}, "concurrency must be a positive"),
        ("weighted_fed_prox", [-1.0, SGD], {}, "proximal_strength must be a nonnegative float"),
        ("fed_sgd", [SGD, "a distributor"], {}, "model_distributor"),
        ("mime_lite_with_optimizer_schedule", [lambda r: 0.1, SCHEDULED], {}, "no client rate"),
        ("mime_lite_with_optimizer_schedule", [lambda r: -0.5, SGD], {}, "-0.5 for round 0"),
    ],
)
def test_what_does_not_suit_is_refused_with_the_reason(builder, arguments, options, reason):
    with pytest.raises(ValueError, match=reason):
        getattr(learning, f"build_{builder}")(toy.model_fn, *arguments, **options)


def test_q_fed_avg_takes_any_aggregator_that_heeds_weights():
    weighted_median = aggregators.geometric_median(weighted=True)
    for each in (aggregators.robust_aggregator(), aggregators.top_k(), weighted_median):
        assert algorithms.q_fed_avg(SGD, None, each).aggregators["update"] is each
