import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning
from fedsuite.datasets import RecordDataset
from support import toy

CLIENTS = toy.arrays((9, 4, 0, 150, 37))
X, Y = (np.concatenate(part) for part in zip(*CLIENTS.values(), strict=True))


@pytest.fixture(scope="module", params=["cpu:2", "xla:2"])
def evaluator(request):
    return learning.Evaluator(toy.model_fn, seed=0, devices=request.param)


def pooled(preprocess):
    parts = [part for client in toy.datasets(CLIENTS) for part in client.records.parts]
    return preprocess(RecordDataset(None, toy.RECORD_SPEC, parts))


@pytest.mark.parametrize(
    ("make_dataset", "epochs"),
    [
        (lambda: pooled(toy.IN_ORDER), 1),
        (lambda: pooled(toy.pipeline(epochs=2, shuffle=9)), 2),
        (lambda: tf.data.Dataset.from_tensor_slices((X, Y)).batch(toy.BATCH_SIZE), 1),
    ],
)
def test_centralized_metrics_are_those_of_one_pass_over_the_batches(
    evaluator, make_dataset, epochs
):
    weights = evaluator.setup.first_weights
    metrics = evaluator.centralized(weights.convert_variables_to_arrays(), make_dataset())
    residuals = toy.residuals(toy.flat(weights), X, Y)
    assert metrics == pytest.approx(
        {
            "mean_absolute_error": np.mean(np.abs(residuals)),
            "loss": np.mean(residuals**2),
            "num_examples": 200 * epochs,
            "num_batches": 50 * epochs,
        },
        rel=1e-5,
    )


def test_each_client_gets_its_own_metrics_in_the_order_given(evaluator):
    weights = evaluator.setup.first_weights
    scores = evaluator.per_client(weights, toy.datasets(CLIENTS))
    expected = [toy.loss(toy.flat(weights), x, y) if len(x) else 0 for x, y in CLIENTS.values()]
    assert [each["loss"] for each in scores] == pytest.approx(expected, rel=1e-5)


def test_federated_evaluation_adds_up_across_rounds_and_hides_no_nan():
    process = learning.build_fed_eval(toy.model_fn)
    zeros = [np.zeros((3, 1)), np.zeros(1)]
    state = process.set_model_weights(process.initialize(), (zeros, []))
    state, _ = process.next(state, toy.datasets(CLIENTS)[:2])
    state, metrics = process.next(state, toy.datasets(CLIENTS)[2:])
    scores = metrics["client_work"]["eval"]
    assert scores["current_round_metrics"]["loss"] == pytest.approx(np.mean(Y[13:] ** 2), rel=1e-5)
    assert scores["total_rounds_metrics"]["loss"] == pytest.approx(np.mean(Y**2), rel=1e-5)
    _, metrics = process.next(state, [toy.non_finite_client()])
    assert np.isnan(metrics["client_work"]["eval"]["current_round_metrics"]["loss"])
    with pytest.raises(ValueError, match=r"weight 0 has shape \(3, 1\), found \(1,\)"):
        process.set_model_weights(state, (zeros[::-1], []))
